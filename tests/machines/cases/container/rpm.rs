//! What the RPM package's scripts do. The container is Debian's, so no dependency is checked.

use super::*;

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn it_installs_upgrades_and_leaves_nobody_locked_out() {
    let [alice, _] = reset();
    let rpm = |arguments: &str| {
        administer(&format!("rpm --force-debian --nodeps --dbpath /tmp/rpm {arguments}"))
    };
    let package = |version: &str| built(&format!("test-packages/pinfold-{version}-1.*.rpm"));
    rpm(&format!("--install {}", package("1.0")));
    administer("pinfold enforce refuse; pinfold-shim on --everyone");
    let id = create(&alice, "system");
    answers(&alice, &id, "hello");
    assert_has(&cgroups(&alice), &["pinfold-worker@1000.service"]);

    let daemon = property("pinfoldd", "MainPID");
    rpm(&format!("--upgrade {}", package("1.1")));
    assert_ne!(property("pinfoldd", "MainPID"), daemon);
    answers(&alice, &id, "upgraded");
    assert_has(&administer("pinfold doctor"), &["this machine is covered"]);

    rpm("--erase pinfold; rm -r /var/log/pinfold");
    assert_eq!(changes(), [""; 0]);
    wait_until("nothing of it runs", || alice.run("pgrep pinfold").code == 1);
}
