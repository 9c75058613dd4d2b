//! P7: a session ends whole.

use pinfold_tests::*;

/// Leaves processes that have left their session, ignore signals, and keep forking.
const STRAGGLERS: &str = "for n in 1 2 3; do
    setsid bash -c 'trap \"\" TERM HUP; while :; do (exec -a straggler sleep 5) & sleep 0.05; done' >/dev/null 2>&1 &
done; until pgrep -f ^straggler >/dev/null; do sleep 0.01; done";

fn stragglers(user: &User) -> bool {
    user.run("pgrep -f 'straggle[r]'").code == 0
}

#[test]
fn nothing_outlives_the_command() {
    world(|world| {
        let user = world.user();
        let session = user.pause("", STRAGGLERS, "exit 7");
        assert!(stragglers(&user));
        assert_eq!(user.resume(session), 7);
        assert!(!stragglers(&user));
    });
}

#[test]
fn nothing_outlives_the_client_the_worker_or_the_launcher() {
    world(|world| {
        let user = world.user();
        let launcher = &format!("$({LAUNCHERS})");
        for victim in ["$CLIENT", &format!("$(ps -o ppid= -p {launcher})"), launcher] {
            let mut session = user.pause("", STRAGGLERS, "");
            assert!(stragglers(&user));
            user.with("CLIENT", session.id()).ok(&format!("kill -9 {victim}"));
            wait_until("they are gone", || !stragglers(&user));
            assert!(!session.wait().unwrap().success());
            assert_eq!(user.works("", "echo next"), "next");
        }
    });
}

#[test]
fn a_killed_clients_changes_are_held_and_the_next_session_says_so() {
    world(|world| {
        let user = world.user();
        let mut session = user.pause("", "echo new >.mcp.json", "");
        session.kill().and_then(|()| session.wait()).unwrap();
        wait_until("it is held", || !user.project.join(".mcp.json").exists());
        wait_until("the user is told", || {
            user.inside("", "true").err.contains("pinfold keep .mcp.json")
        });
        assert_eq!(user.inside("", "true").err, "");
    });
}
