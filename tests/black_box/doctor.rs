//! `pinfold doctor`: what the machine can enforce.

use pinfold_tests::*;
use serde_json::Value;

use crate::p8_failing_closed::{with_answer, with_fault};

fn failing(diagnosis: &Value) -> Vec<&str> {
    let checks =
        diagnosis["checks"].as_array().unwrap().iter().filter(|check| check["ok"] == false);
    let named = checks
        .inspect(|check| assert!(check["fix"].is_string()))
        .map(|check| check["id"].as_str().unwrap());
    named.filter(|id| *id != "sockets").collect()
}

#[test]
fn a_fault_that_stops_nothing_is_in_the_log_that_doctor_names() {
    world(|world| {
        let user = world.user();
        let log = "~/.local/state/pinfold/worker.log";
        assert_has(&user.ok("pinfold doctor"), &[log]);
        user.refused("pinfold run --read ~/.ssh/../missing -- true", &["missing"]);
        user.ok(&format!("test ! -e {log}"));

        // The refusal is the user's to act on. That it cannot be audited is a fault.
        user.ok("chmod -R a-w ~/.local/state/pinfold/audit");
        user.refused("pinfold run --read ~/.ssh/../missing -- true", &["missing"]);
        assert_has(&user.ok(&format!("cat {log}")), &["cannot audit a refusal"]);
    });
}

#[test]
fn each_gap_is_found_by_trying_and_has_its_fix() {
    world(|world| {
        let user = world.user();
        let diagnosis = user.json("pinfold doctor");
        assert_eq!(failing(&diagnosis), ["memory", "pids", "cpus", "journal"]);
        assert_eq!(
            (&diagnosis["ok"], &diagnosis["daemon"], &diagnosis["policy_sha256"]),
            (&true.into(), &false.into(), &Value::Null)
        );
        assert_eq!(user.ok("pinfold ps --all | wc -l"), "1");

        for (call, gap) in [
            (libc::SYS_landlock_create_ruleset, "landlock"),
            (libc::SYS_pivot_root, "confinement"),
            (libc::SYS_seccomp, "confinement"),
        ] {
            let done = with_fault(&user, call, "pinfold doctor --json");
            assert_eq!(
                (done.code, failing(&serde_json::from_str(&done.out).unwrap())[0]),
                (1, gap)
            );
        }
        assert_has(
            &with_fault(&user, libc::SYS_setns, "pinfold doctor").out,
            &["FAIL", "fix: have root start pinfoldd", "--allow-reduced works"],
        );
    });
}

#[test]
#[ignore = "needs root"]
fn it_names_the_daemon_and_the_policy() {
    world(|world| {
        let (_daemon, user) = (world.daemon(), world.user());
        world.administer("mkdir /etc/pinfold; echo '[ceiling]' >/etc/pinfold/policy.toml");
        let diagnosis = user.json("pinfold doctor");
        assert_eq!(diagnosis["daemon"], true);
        assert_eq!(
            diagnosis["policy_sha256"],
            user.ok("sha256sum </etc/pinfold/policy.toml | cut -c-64")
        );
        world.root().ok("pinfold doctor");
    });
}

#[test]
#[ignore = "needs root"]
fn the_self_test_passes_under_any_policy_and_fails_when_a_layer_is_taken_away() {
    world(|world| {
        let user = world.user();
        let failed = |done: &Done| {
            let diagnosis: Value = serde_json::from_str(&done.out).unwrap();
            let checks = diagnosis["checks"].as_array().unwrap().iter();
            let failed = checks.filter(|check| check["ok"] == false);
            failed.map(|check| check["id"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
        };
        let line = "pinfold doctor --self-test --json";
        for (call, promise) in
            [(libc::SYS_mount_setattr, "P2-outside"), (libc::SYS_seccomp, "P8-layers")]
        {
            let done = with_answer(&user, call, 0, line);
            assert!(done.code == 1 && failed(&done).contains(&promise.into()), "{}", done.out);
        }

        let _daemon = world.daemon();
        let policy = r#"ceiling = { workspace_roots = ["~/src"], network_modes = ["off"], add_ons = false }"#;
        world.administer(&format!("mkdir /etc/pinfold; echo '{policy}' >/etc/pinfold/policy.toml"));
        let done = user.run(line);
        assert_eq!((done.code, failed(&done)), (0, Vec::new()), "{}", done.out);
        assert_lacks(&done.out, &[user.home.to_str().unwrap()]);
        assert_eq!(user.ok("find /var/tmp -name 'pinfold-self-test*'"), "");
    });
}
