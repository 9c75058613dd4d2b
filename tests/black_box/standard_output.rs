//! Output that cannot be written is an error, for every command.

use pinfold_tests::*;

const INITIALIZE: &str = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}"#;

/// Runs its arguments with a pipe whose reader has already gone.
const WITH_NO_READER: &str = "python3 -c '
import os, sys
reader, writer = os.pipe(); os.close(reader); os.dup2(writer, 1); os.execvp(sys.argv[1], sys.argv[1:])'";

#[test]
fn every_command_fails_when_its_output_cannot_be_written() {
    world(|world| {
        let user = world.user();
        user.ok("pinfold run --review --name r -- sh -c 'echo a | tee a'");
        user.write("../initialize", format!("{INITIALIZE}\n"));
        for command in [
            "pinfold --help",
            "pinfold --version",
            "pinfold run --help",
            "pinfold completions bash",
            "pinfold diff r",
            "pinfold diff r --json",
            "pinfold ps",
            "pinfold inspect r",
            "pinfold logs r",
            "pinfold audit show",
            "pinfold audit verify",
            "pinfold why README",
            "pinfold profile list",
            "pinfold policy check",
            "pinfold run --detach -- true",
            "pinfold mcp <~/initialize",
            "pinfoldd --help",
        ] {
            let cause = "cannot write to standard output";
            user.refused(&format!("{command} >/dev/full"), &[cause, "No space left"]);
            user.refused(&format!("{command} 1<README"), &[cause, "Bad file descriptor"]);
            assert_ne!(user.ok(command), "", "{command}");
            let unread = user.run(&format!("{WITH_NO_READER} {command}"));
            assert_eq!((unread.code, unread.err.as_str()), (0, ""), "{command}");
        }
        user.refused("pinfold manifest serve --port 0 >/dev/full", &["No space left"]);
        user.refused("pinfold run --detach -- true >/dev/full", &["did start", "pinfold stop"]);
        user.refused("pinfold run -- yes >/dev/full", &["No space left", "free some space"]);
    });
}

#[test]
fn a_file_size_limit_is_an_error_and_no_signal() {
    world(|world| {
        let user = world.user();
        user.ok("pinfold ps");
        for command in ["pinfold completions bash", "pinfold run -- seq 100000"] {
            user.refused(&format!("ulimit -f 1; {command} >out"), &["too large", "ulimit -f"]);
            user.ok(&format!("ulimit -f 10000; {command} >out"));
        }
    });
}

#[test]
fn a_full_pipe_that_does_not_block_gets_every_byte() {
    world(|world| {
        let user = world.user();
        user.write(
            "../slow.py",
            r#"
import fcntl, os, select, subprocess, sys
reader, writer = os.pipe()
fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096); os.set_blocking(writer, False)
child = subprocess.Popen(sys.argv[1:], stdout=writer)
while select.select([], [writer], [], 0)[1]: pass
os.close(writer)
sys.stdout.buffer.write(os.fdopen(reader, "rb").read())
sys.exit(child.wait())"#,
        );
        let command = "pinfold completions bash";
        assert_eq!(user.ok(&format!("python3 ~/slow.py {command}")), user.ok(command));
    });
}

#[test]
fn a_hook_that_cannot_write_its_verdict_blocks_the_call() {
    world(|world| {
        let user = crate::gate::governed(world, "");
        let ask = |to: &str| {
            user.inside(
                "--manifest ~/m.yaml",
                &format!("echo {{}} | /run/pinfold-session/pinfold-gate >{to}"),
            )
        };
        let unwritten = ask("/dev/full");
        assert_eq!(unwritten.code, 2);
        assert_has(&unwritten.err, &["cannot write to standard output"]);
        assert_eq!(ask("/dev/null").code, 0);
    });
}
