//! Pipes, terminals and signals behave as they do with no sandbox.

use pinfold_tests::*;

#[test]
fn bytes_pass_unchanged_and_in_order() {
    world(|world| {
        let user = world.user();
        user.ok(
            "head -c 5000000 /dev/urandom >~/blob; cat ~/blob | pinfold run -- cat | cmp - ~/blob",
        );
        let both = "for n in $(seq 200); do echo $n; echo -$n >&2; done";
        assert_eq!(
            user.ok(&format!("{} 2>&1", User::line("", both))),
            user.ok(&format!("({both}) 2>&1"))
        );
        let done = user.inside("", "echo out >/dev/stdout; echo err >/dev/stderr");
        assert_eq!((done.out.as_str(), done.err.as_str()), ("out", "err"));
    });
}

#[test]
fn either_side_of_a_pipe_may_end_first() {
    world(|world| {
        let user = world.user();
        assert_eq!(user.ok("pinfold run -- yes | head -1; echo ${PIPESTATUS[0]}"), "y\n141");
        assert_eq!(user.ok("yes | pinfold run -- head -1"), "y");
        assert_eq!(user.run("pinfold run -- sh -c 'cat; sleep 0.1; exit 5' <&-").code, 5);
        assert_has(&user.run("pinfold run -- echo a >/dev/full").err, &["cannot write"]);
    });
}

#[test]
fn a_file_as_input_is_left_where_the_command_stopped_reading() {
    world(|world| {
        let script =
            "seq 4 >n; while read a; do pinfold run -- sh -c 'read b; echo $0$b' $a; done <n";
        assert_eq!(world.user().ok(script), "12\n34");
    });
}

#[test]
fn a_signal_reaches_a_command_that_reads_none_of_its_input() {
    world(|world| {
        let script = "yes | pinfold run -- sh -c 'trap \"exit 9\" TERM; touch ready; while :; do sleep 0.05; done' &
                      until [ -e ready ]; do sleep 0.02; done; kill $!; wait $!";
        assert_eq!(world.user().run(script).code, 9);
    });
}

#[test]
fn the_umask_and_limits_are_each_callers_own() {
    world(|world| {
        let user = world.user();
        let ask = "pinfold run -- bash -c 'umask; ulimit -n; trap -p'";
        let first = user.ok(&format!("umask 027; ulimit -Sn 300; trap '' INT HUP; {ask}"));
        assert!(first.starts_with("0027\n300"), "{first}");
        assert_eq!(user.ok(&format!("umask 002; ulimit -Sn 400; {ask}")), "0002\n400");
    });
}

#[test]
fn a_terminal_resizes_interrupts_and_is_left_as_it_was() {
    world(|world| {
        let script = "trap 'stty size' WINCH; read -p 'name? ' name </dev/tty; echo hello $name; stty size; while :; do sleep 0.05; done";
        let mut pty = Pty::start(
            &world.user(),
            &format!("trap : INT; {}; echo status $?; read", User::line("", script)),
        );
        pty.expect("name?");
        pty.send("worle\x7fd\r");
        pty.expect("hello world\n50 120");
        pty.resize(40, 100);
        pty.expect("40 100");
        assert!(pty.is_raw());
        pty.send("\x03");
        pty.expect("status 130");
        assert!(!pty.is_raw());
        pty.send("\r");
        assert_eq!(pty.status(), 0);
    });
}

#[test]
fn ctrl_c_stops_a_script_where_it_would_outside() {
    world(|world| {
        let user = world.user();
        let by_itself = "trap 'exit 130' INT; ";
        for (before, after, goes_on) in
            [("", "", false), ("", "</dev/null", false), (by_itself, "", true)]
        {
            user.write("waits.sh", format!("{before}echo waiting; while :; do sleep 0.05; done"));
            for runner in ["", "pinfold run --"] {
                let mut pty =
                    Pty::start(&user, &format!("{runner} bash waits.sh {after}; echo went on"));
                pty.expect("waiting");
                pty.send("\x03");
                pty.status();
                assert_eq!(pty.screen().contains("went on"), goes_on, "{runner} {before}{after}");
            }
        }
    });
}

#[test]
fn a_command_does_not_hang_once_its_terminal_has_gone() {
    world(|world| {
        let user = world.user();
        user.write("terminal.py", r#"
import os, pty, subprocess
master, side = pty.openpty()
script = "echo begun; until [ -e gone ]; do sleep 0.02; done; seq 200000; touch finished"
subprocess.Popen(["pinfold", "run", "--", "sh", "-c", script], stdin=side, stdout=side, stderr=side, start_new_session=True)
os.read(master, 1); os.close(master); open("gone", "w")"#);
        user.ok("python3 terminal.py");
        user.wait_for("finished");
    });
}

#[test]
fn ctrl_z_gives_the_shell_back_and_fg_resumes() {
    world(|world| {
        let pty = Pty::shell(&world.user());
        pty.send("pinfold run -- sh -c 'echo $((6*7)); read a; echo got $a'\r");
        pty.expect("42");
        pty.send("\x1a");
        pty.expect("Stopped");
        pty.send("echo $((8*8))\r");
        pty.expect("64");
        pty.send("fg\r");
        wait_until("the terminal is taken again", || pty.is_raw());
        pty.send("it\r");
        pty.expect("got it");
    });
}

#[test]
fn the_keyboard_is_taken_only_when_the_command_wants_it() {
    world(|world| {
        let user = world.user();
        let pty = Pty::shell(&user);
        pty.send("pinfold run -- sh -c 'touch a; until [ -e b ]; do sleep 0.02; done' | { read k </dev/tty; echo pager got $k; touch b; }\r");
        user.wait_for("a");
        pty.send("q\r");
        pty.expect("pager got q\noutside>");
        pty.send("echo piped | pinfold run -- sh -c 'read a; read b </dev/tty; echo $a-$b'\r");
        wait_until("the terminal is taken", || pty.is_raw());
        pty.send("typed\r");
        pty.expect("piped-typed\noutside>");
        pty.send("pinfold run -- sh -c 'echo in-$((1+1)); read c; echo late-$c' &\r");
        pty.expect("in-2");
        // A shell does not continue a job that stops at the very moment of `fg`.
        pty.send("until [ \"$(jobs -s)\" ]; do sleep 0.02; done; fg\r");
        wait_until("the terminal is taken", || pty.is_raw());
        pty.send("comer\r");
        pty.expect("late-comer");
    });
}
