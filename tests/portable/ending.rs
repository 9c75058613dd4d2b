//! P7: a session ends whole, however it ends.

use crate::script::wait_until;
use crate::test_home::{TestHome, line};

/// Leaves a process that has no parent, group or terminal in common with the command. It is named
/// for its directory, and notes a SIGTERM.
const ORPHAN: &str = r#"
    perl -MPOSIX -e 'fork and exit; setsid; fork and exit;
        $SIG{TERM} = sub { select undef, undef, undef, 0.3; open F, ">tidied"; exit };
        open F, ">ready"; sleep 100' "$PWD/orphan" >/dev/null 2>&1
    until test -e ready; do sleep 0.05; done"#;

fn has_orphan(home: &TestHome) -> bool {
    home.run(r#"pgrep -f "$PWD/[o]rphan""#).code == 0
}

/// Returns the session's id.
fn leave_orphan(home: &TestHome, then: &str) -> String {
    let id = home.works("--detach", &format!("{ORPHAN}; echo left; {then}"));
    home.wait_for_log(&id, "left");
    assert!(has_orphan(home));
    id
}

#[test]
fn p7_nothing_outlives_the_command() {
    let home = TestHome::new();
    let id = leave_orphan(&home, "until test -e go; do sleep 0.05; done");
    home.ok(&format!("touch go; pinfold wait {id}"));
    assert!(!has_orphan(&home));
}

#[test]
fn p7_stop_gives_every_process_its_grace_and_spares_other_sessions() {
    let home = TestHome::new();
    let other = home.works("--detach", "sleep 100");
    let id = leave_orphan(&home, "sleep 100");
    home.ok(&format!("pinfold stop {id}; test -e tidied"));
    assert!(!has_orphan(&home));
    assert_eq!(home.ok(&format!("pinfold exec {other} -- echo alive")), "alive");
}

#[test]
fn p7_nothing_outlives_the_worker() {
    let mut home = TestHome::new();
    leave_orphan(&home, "sleep 100");
    home.kill_worker();
    wait_until("the orphan is gone", || !has_orphan(&home));
}

#[test]
fn p7_a_timeout_ends_it() {
    assert_eq!(TestHome::new().run(&line("--timeout 1s", "sleep 100")).code, 124);
}
