//! A caller who is root can use pinfold, and the session gains nothing by it.

use pinfold_tests::*;

fn gains_nothing(world: &TestHost) {
    let root = world.root();
    root.ok("umask 077; echo $SECRET | tee /etc/shadow /opt/private >/etc/group-only; chmod 640 /etc/group-only");
    assert_eq!(
        root.works(
            "",
            "id -un; echo a >a; git add a; git commit -qm a; echo b >/dev/stdout; touch ~/c"
        ),
        "root\nb"
    );
    assert_eq!(root.ok("stat -c %u:%g a"), "0:0");
    for path in ["/etc/shadow", "/etc/group-only", "/opt/private", "/proc/slabinfo"] {
        root.only_outside("", &format!("head -c1 {path}"));
    }
    root.only_outside("", "test -w /proc/sys/kernel/core_pattern");
    root.only_outside("", "test -O /dev/null");
    for make in [
        "touch s; chmod u+s s",
        "touch s; chmod g+s s",
        "python3 -c 'import os; os.open(\"t\", os.O_CREAT, 0o4755)'",
        "mknod n c 1 3",
    ] {
        root.only_outside("", make);
    }
    root.needs("--read /opt/private", "cat /opt/private");

    let session = root.pause("", "", "echo id >.git/hooks/pre-commit; git config alias.a !id");
    root.ok("mv .git/hooks old; mkdir .git/hooks; pinfold held");
    assert_eq!(root.resume(session), 0);
    root.ok("test ! -e .git/hooks/pre-commit; pinfold keep .git/hooks/pre-commit");
    assert_eq!(root.ok("stat -c %u:%g .git/hooks/pre-commit; ! git config alias.a"), "0:0");
}

#[test]
#[ignore = "needs root"]
fn without_the_daemon() {
    world(gains_nothing);
}

#[test]
#[ignore = "needs root"]
fn through_the_daemon() {
    world(|world| {
        let _daemon = world.daemon();
        gains_nothing(world);
    });
}

#[test]
#[ignore = "needs root"]
fn roots_session_with_a_mask_deep_in_the_home_runs_on_and_the_self_test_passes() {
    world(|world| {
        let root = world.root();
        root.write("../src/deep/app/.env", format!("API_TOKEN={SECRET}"));
        let options = "--workspace ~/src/deep/app";
        assert_eq!(
            root.works(options, &format!("{GUARD_LOOKS}; sleep 0.5; echo alive")).lines().last(),
            Some("alive")
        );
        assert_lacks(&root.ok("pinfold doctor --self-test"), &["not so", "FAIL"]);
        root.refused("pinfold run --with caches -- true", &["root"]);
    });
}
