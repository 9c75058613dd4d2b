//! Asking the user about a tool call for which a manifest's verdict is ASK.

use std::fs;
use std::path::PathBuf;

use pinfold_tests::*;
use serde_json::{Value, json};

use crate::gate::{CLAUDE, finish, governed, request, write};

/// Runs a script that ends the waiting hook, and waits until the worker has closed its connection.
fn lose_the_hook(user: &User, script: &str) {
    let hook = user.ok("pgrep -nf 'pinfold-gat[e]'");
    let table = fs::read_to_string(format!("/proc/{hook}/net/tcp")).unwrap();
    // In a row, columns 1 and 2 are the local and the remote address, and column 9 is the inode.
    let rows: Vec<Vec<&str>> = table.lines().map(|row| row.split_whitespace().collect()).collect();
    let hooks_end = rows.iter().find(|row| has_socket(&hook, row[9])).unwrap();
    let workers_end = rows.iter().find(|row| row[1] == hooks_end[2] && row[2] == hooks_end[1]);
    let inode = workers_end.unwrap()[9];
    let worker = user.worker();
    assert!(has_socket(&worker, inode));
    user.ok(script);
    wait_until("the worker has closed the hook's connection", || !has_socket(&worker, inode));
}

fn has_socket(pid: &str, inode: &str) -> bool {
    let socket = PathBuf::from(format!("socket:[{inode}]"));
    let mut descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    descriptors.any(|descriptor| descriptor.path().read_link().is_ok_and(|target| target == socket))
}

#[test]
fn a_call_that_waits_in_a_replaced_worker_is_listed() {
    world(|world| {
        let user = governed(world, "");
        let _api = Model(json!([write(&user, "asked\n"), "done"])).serve();
        let claude = user.start(&format!("ulimit -n 2000; {CLAUDE} 2>/dev/null"));
        wait_until("it runs", || user.ok("ulimit -n 2000; pinfold ps").contains("job"));
        user.ok(&format!("pinfold approve {}", request(&user, 1)));
        finish(claude);
        assert_eq!(user.read("new"), "asked\n");
    });
}

#[test]
fn a_token_is_spent_once_and_on_that_very_call_and_a_dead_gate_denies() {
    world(|world| {
        let user = governed(world, "");
        let steps = ["killed", "killed", "killed", "hung", "drifted", "hung"]
            .map(|content| write(&user, content));
        let api = Model(json!(steps)).serve();
        // The hook dies, and the token that comes too late serves the same call made again.
        let gate = "pinfold-gat[e]";
        let claude = user.start(&format!("{CLAUDE} 2>/dev/null"));
        let first = request(&user, 1);
        lose_the_hook(&user, &format!("pkill -STOP -x claude; pkill -KILL -f {gate}"));
        user.ok(&format!("pinfold approve {first}; test ! -e new; pkill -CONT -x claude"));
        let replayed = request(&user, 2);
        assert_eq!(user.ok("cat new; rm new"), "killed");
        user.refused(&format!("pinfold approve {first}"), &["no request"]);
        user.ok(&format!("pinfold reject {replayed}"));

        // The worker hangs, and the hook gives up. Its token then fits no other call, and is void.
        let hung = request(&user, 3);
        lose_the_hook(
            &user,
            &format!(
                "worker=$(pgrep -of 'pinfold worke[r]'); pkill -STOP -x claude; kill -STOP $worker
             while ps -o stat= -p $(pgrep -f {gate} || echo 99999) | grep -qv Z; do sleep 0.1; done
             kill -CONT $worker"
            ),
        );
        user.ok(&format!("pinfold approve {hung}; pkill -CONT -x claude"));
        for number in [4, 5] {
            user.ok(&format!("pinfold reject {}", request(&user, number)));
        }
        finish(claude);
        assert_eq!(user.read("new"), "");
        let results = Model::tool_results(&api);
        for (result, expected) in results.iter().zip([
            "hook",
            "created",
            "rejected",
            "did not answer",
            "rejected",
            "rejected",
        ]) {
            assert_has(result, &[expected]);
        }
        assert_eq!(results.len(), 6);
    });
}

#[test]
fn the_terminal_asks_and_the_session_can_neither_draw_over_it_nor_answer() {
    world(|world| {
        let user = governed(world, "");
        let call = json!({"tool_name": "Write", "cwd": user.project, "tool_input": {"file_path": "new", "content": "\x1b[2Jline\n"}});
        user.write("call.json", call.to_string());
        let script = "stty -icanon; (while :; do printf '\\033[Hnoise\\033[6ny\\n'; sleep 0.02; done) &
            for n in 1 2 3; do /run/pinfold-session/pinfold-gate <call.json >answer; mv answer $n; until [ -e go$n ]; do sleep 0.02; done; done; read line; echo got $line >last";
        let mut pty = Pty::start(&user, &User::line("--manifest ~/m.yaml", script));
        let asked = || {
            pty.until("the question", |screen| {
                screen.trim_end().ends_with("Approve this edit_files? [y/N]")
            });
            assert_has(&pty.screen(), &["edit_files (Write)", "| +\\u{1b}[2Jline"]);
        };
        for (number, key, expected) in [(1, "\r", "deny"), (2, "y\r", "allow"), (3, "", "allow")] {
            asked();
            assert_eq!(user.read(&number.to_string()), "");
            match key {
                "" => drop(user.ok(&format!("pinfold approve {}", request(&user, number)))),
                key => pty.send(key),
            }
            user.wait_for(&number.to_string());
            assert_has(&user.read(&number.to_string()), &[&format!("\"{expected}\"")]);
            pty.until("the session's own screen", |screen| {
                !screen.contains("Approve") && screen.contains("noise")
            });
            user.ok(&format!("touch go{number}"));
        }
        wait_until("the keys are the session's again", || pty.is_raw());
        pty.send("keys\r");
        assert_eq!((pty.status(), user.read("last")), (0, "got keys\n".into()));
    });
}

#[test]
fn a_request_shows_its_directory_and_no_row_of_it_is_unmarked() {
    world(|world| {
        let user = governed(
            world,
            "transition_policies: [{ from_taint: Clean, side_effect: Process, decision: Ask }]",
        );
        let call = |cwd: &str, more: Value| {
            let command = format!("evil{}  command: harmless", " ".repeat(300));
            user.write("call.json", json!({"tool_name": "Bash", "cwd": cwd, "tool_input": {"command": command}, "x": more}).to_string());
            user.start(
                "exec pinfold exec job -- /run/pinfold-session/pinfold-gate <call.json >answer",
            )
        };
        user.detach("--manifest ~/m.yaml --name job", "sleep 600");
        let mut hook = call("/tmp/build", json!(0));
        let id = request(&user, 1);
        let shown = user.ok("pinfold approvals");
        assert_has(&shown, &["  | evil", "cwd: /tmp/build"]);
        assert!(
            shown.lines().all(|row| row.len() < 80 && !row.starts_with("  command: h")),
            "{shown}"
        );
        hook.kill().and_then(|()| hook.wait()).unwrap();
        wait_until("the hook is gone", || user.run("pgrep -f pinfold-gat[e]").code == 1);
        user.ok(&format!("pinfold approve {id}"));
        let hook = call("/tmp", json!(0));
        user.ok(&format!("pinfold reject {}", request(&user, 2)));
        finish(hook);
        finish(call("/tmp", json!(vec![0; 60_000])));
        assert_has(&user.read("answer"), &["too large"]);
    });
}

#[test]
fn what_the_user_saves_while_a_call_waits_for_approval_is_theirs() {
    world(|world| {
        let user = governed(world, "");
        let _api = Model(json!([write(&user, "asked\n"), "done"])).serve();
        let claude = user.start(&format!("{CLAUDE} </dev/null 2>/dev/null"));
        let id = request(&user, 1);
        user.ok(&format!("echo mine >>README; pinfold approve {id}"));
        finish(claude);
        assert_eq!(user.read("new"), "asked\n");
        user.ok("pinfold undo");
        assert_eq!(user.ok("ls; cat README"), "README\nhello\nmine");
    });
}
