//! A worker that is stopped is named, and one that is only busy is waited for.

use pinfold_tests::*;

fn every_command_names_it(user: &User) {
    let id = user.detach("", "cat");
    let worker = user.worker();
    user.ok(&format!("kill -STOP {worker}"));
    let large = "run -- true $(head -c 600000 /dev/zero | tr '\\0' x | fold -w 1000)";
    let commands = ["ps", "doctor", "run --detach -- touch ran", "attach ID", "stop ID", large];
    std::thread::scope(|scope| {
        for command in commands {
            let line = format!("pinfold {}", command.replace("ID", &id));
            let fix = format!("kill -CONT {worker}");
            scope.spawn(move || user.refused(&line, &["is stopped", &fix]));
        }
    });
    // The calls that gave up are not carried out later.
    user.ok(&format!("kill -CONT {worker}"));
    user.works("", "test ! -e ran");
    assert_eq!(user.state(&id), "running null");
    assert_eq!(user.json("pinfold ps --all").as_array().unwrap().len(), 2);
}

#[test]
fn a_command_names_a_stopped_worker() {
    world(|world| every_command_names_it(&world.user()));
}

#[test]
#[ignore = "needs root"]
fn a_command_names_a_stopped_worker_behind_the_daemon() {
    world(|world| {
        let _daemon = world.daemon();
        every_command_names_it(&world.user());
    });
}

fn wait_for_text(user: &User, path: &str, text: &str) {
    wait_until(&format!("{path} has {text}"), || user.read(path).contains(text));
}

#[test]
fn an_attached_client_says_so_and_goes_on_or_can_be_ended() {
    world(|world| {
        let user = world.user();
        let mut impatient =
            user.start("exec pinfold run -- sh -c 'echo up; sleep 600' >~/other 2>&1");
        wait_for_text(&user, "../other", "up");
        let session = user.pause("--name s", "echo up", "exit 4");
        let mut follower = user.start("exec pinfold logs --follow s >~/log 2>&1");
        wait_for_text(&user, "../log", "up");
        let worker = user.worker();
        user.ok(&format!("kill -STOP {worker}; kill {}", impatient.id()));

        assert_eq!(impatient.wait().unwrap().code(), Some(143));
        assert_eq!(follower.wait().unwrap().code(), Some(125));
        for path in ["../session.err", "../other", "../log"] {
            wait_for_text(&user, path, &format!("kill -CONT {worker}"));
        }
        user.ok(&format!("kill -CONT {worker}"));
        assert_eq!(user.resume(session), 4);
        assert_eq!(user.read("../session.err").matches("is stopped").count(), 1);
    });
}

#[test]
fn a_client_gives_the_terminal_back_while_the_worker_is_stopped() {
    world(|world| {
        let user = world.user();
        let mut pty = Pty::start(&user, "exec pinfold run -- sh -c 'echo up; cat'");
        pty.expect("up");
        let worker = user.worker();
        user.ok(&format!("kill -STOP {worker}"));
        pty.expect("kill -CONT");
        assert!(!pty.is_raw());
        user.ok(&format!("kill -CONT {worker}"));
        wait_until("the terminal is taken again", || pty.is_raw());
        user.ok(&format!("kill -STOP {worker}"));
        wait_until("the terminal is given back", || !pty.is_raw());
        pty.send("\x03");
        assert_eq!(pty.status(), 130);
    });
}

#[test]
fn only_the_worker_that_has_the_session_counts() {
    world(|world| {
        let first = world.user().with("PINFOLD_SOCKET", "/tmp/first");
        let second = first.with("PINFOLD_SOCKET", "/tmp/second");
        first.detach("--name far", "echo up; cat");
        let stopped = first.worker();
        let mut guest = second.start("exec pinfold attach far >~/guest 2>&1");
        let mut follower = second.start("exec pinfold logs --follow far >~/log 2>&1");
        wait_for_text(&first, "../guest", "up");
        wait_for_text(&first, "../log", "up");
        second.detach("--name near", "cat");
        let mut waiter = second.start("exec pinfold wait near");
        first.ok(&format!("kill -STOP {stopped}"));

        let fix = format!("kill -CONT {stopped}");
        assert_eq!(follower.wait().unwrap().code(), Some(125));
        wait_for_text(&first, "../log", &fix);
        wait_for_text(&first, "../guest", &fix);
        for command in ["inspect far", "attach far", "stop far"] {
            second.refused(&format!("pinfold {command}"), &[&fix]);
        }
        // The wait has been silent for longer than it took the others to give up.
        second.ok("pinfold send near --close");
        assert!(waiter.wait().unwrap().success());
        second.ok(&format!("{fix}; pinfold send far --close"));
        assert!(guest.wait().unwrap().success());
    });
}
