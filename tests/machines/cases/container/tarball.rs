//! The tarball's `install` and `uninstall`.

use super::*;

const UNPACKED: &str = "/tmp/tarball";

fn unpacked() -> [User; 2] {
    let users = reset();
    let tarball = built("test-packages/*.tar.gz");
    administer(&format!(
        "mkdir -p {UNPACKED}; tar -C {UNPACKED} --strip-components 1 -xf {tarball}"
    ));
    users
}

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn it_installs_upgrades_and_uninstalls_under_any_prefix() {
    for (argument, prefix) in [("", "/usr/local"), ("/opt/pinfold", "/opt/pinfold")] {
        let [alice, bob] =
            unpacked().map(|user| user.with("PATH", format!("{prefix}/bin:/usr/bin")));
        administer(&format!("{UNPACKED}/install {argument}"));
        let id = create(&alice, "system");
        answers(&alice, &id, "hello");
        assert_has(&cgroups(&alice), &["pinfold-worker@1000.service"]);
        assert_has(&property("pinfoldd", "ExecStart"), &[&format!("{prefix}/bin/pinfoldd")]);
        answers(&bob, &create(&bob, "user"), "hello");

        administer(&format!(
            "{prefix}/bin/pinfold-shim on --everyone; {prefix}/bin/pinfold enforce report"
        ));
        bob.ok("install -D /dev/null ~/.local/bin/claude
                printf '#!/bin/sh\\nprintenv PINFOLD_SESSION' >~/.local/bin/claude; bash -lc claude");

        let daemon = property("pinfoldd", "MainPID");
        administer(&format!("{UNPACKED}/install {argument}"));
        assert_ne!(property("pinfoldd", "MainPID"), daemon);
        answers(&alice, &id, "upgraded");

        administer(&format!("{UNPACKED}/uninstall {argument}; rm -r /var/log/pinfold"));
        assert_eq!(changes(), [""; 0]);
        wait_until("nothing of it runs", || alice.run("pgrep pinfold").code == 1);
    }
}

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn it_installs_where_there_is_no_systemd() {
    let [alice, _] = unpacked();
    let without = |script: &str| {
        administer(&format!(
            "unshare --mount sh -ec 'mount -t tmpfs none /run; mkdir /run/bin; ln -s /usr/bin/* /run/bin
                                     rm /run/bin/systemctl; PATH=/run/bin; {script}'"
        ))
    };
    assert_has(&without(&format!("{UNPACKED}/install")), &["/usr/local/bin/pinfoldd"]);
    alice.with("PINFOLD_SOCKET", "/run/user/1000/own").works("", "true");
    alice.kill_workers();
    without("/usr/local/lib/pinfold/uninstall");
    assert_eq!(changes(), [""; 0]);
}

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn a_user_installs_it_at_home_and_it_touches_no_file_but_its_own() {
    let [alice, _] = unpacked();
    let install = format!("{UNPACKED}/install ~/.local");
    alice.ok("mkdir -p ~/.local/bin; echo mine | tee ~/.local/bin/{other,pinfold}");
    assert_has(&alice.run(&install).err, &["another installation"]);
    alice.ok("grep mine ~/.local/bin/pinfold; rm ~/.local/bin/pinfold");

    alice.ok(&install);
    alice.ok("systemctl --user daemon-reload; systemctl --user start pinfold.socket");
    answers(&alice, &create(&alice, "user"), "hello");
    alice.ok("systemctl --user stop pinfold{-bus.service,.socket,.service}; rm -r ~/.local/state");
    alice.ok("~/.local/lib/pinfold/uninstall; systemctl --user daemon-reload");
    assert_eq!(alice.ok("cd ~/.local; find"), ".\n./bin\n./bin/other");

    // Root must not come to run a program that a user can replace.
    let refusal = administer(&format!("! {UNPACKED}/install /var/tmp/pinfold 2>&1"));
    assert_has(&refusal, &["a user could replace"]);
    assert_eq!(changes(), [""; 0]);
}
