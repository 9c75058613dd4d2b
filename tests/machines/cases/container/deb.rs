//! The Debian package: its form, and what its scripts do.

use super::*;

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn installing_starts_the_daemon_and_brings_the_manual() {
    let [alice, _] = installed();
    administer(
        "for unit in pinfoldd.{service,socket}; do systemctl is-enabled $unit; systemctl is-active $unit; done
         systemctl is-system-running",
    );
    for page in ["pinfold", "pinfold-run", "pinfold-shim", "pinfoldd"] {
        assert_has(&alice.ok(&format!("man {page}")), &["SYNOPSIS"]);
    }
    alice.ok("source /usr/share/bash-completion/completions/pinfold; complete -p pinfold");
    alice.ok("zsh -c 'autoload compinit; compinit -D; [[ $_comps[pinfold] ]]'");

    // The example is not in force, and is sound with every setting in it switched on.
    alice.works("--network public", "true");
    administer(
        r"cd /usr/share/doc/pinfold/examples
          sed -E 's/^# (\[|\w+ = )/\1/' policy.toml >/etc/pinfold/policy.toml; pinfold policy check
          sed -e /^report_only/d -e s,~/src,~/project, policy.toml >/etc/pinfold/policy.toml",
    );
    alice.refused("pinfold run --network public -- true", &["/etc/pinfold/policy.toml"]);
    alice.works("", "true");
}

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn systemd_finds_no_fault_in_any_unit() {
    let [alice, _] = installed();
    let verify = "systemd-analyze verify --recursive-errors=no";
    let units = |kind: &str| format!("$(dpkg -L pinfold | grep systemd/{kind}/)");
    assert_eq!(administer(&format!("{verify} {} 2>&1", units("system"))), "");
    assert_eq!(alice.ok(&format!("{verify} --user {} 2>&1", units("user"))), "");
    administer("systemd-analyze security --threshold=25 pinfoldd.service");

    alice.ok("sed s/Delegate/Delegat/ /usr/lib/systemd/user/pinfold.service >misspelt.service");
    assert_ne!(alice.run(&format!("{verify} --user ./misspelt.service")).code, 0);
}

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn lintian_has_no_errors_or_warnings() {
    let [alice, _] = reset();
    administer(&format!("cp {} /home/alice/project/pinfold.deb", deb("1.0")));
    alice.ok("lintian --fail-on error,warning pinfold.deb");
}

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn removing_ends_sessions_and_purging_leaves_only_what_is_not_ours() {
    let [alice, _] = installed();
    administer("pinfold-shim on --everyone; echo '# ours' >/etc/pinfold/policy.d/site.toml");
    let id = alice.detach("", ECHO);
    answers(&alice, &id, "hello");
    assert_has(&changes().join("\n"), &["/usr/bin/pinfold", "/var/log/pinfold", "bash.bashrc"]);

    administer("dpkg --remove pinfold; ls /var/log/pinfold/1000");
    wait_until("nothing of it runs", || alice.run("pgrep pinfold").code == 1);
    assert_eq!(alice.ok("bash -lc 'type -t claude || true' 2>&1"), "");

    administer(&format!("dpkg -i {}; systemctl is-active pinfoldd", deb("1.0")));
    assert_eq!(alice.state(&id), "stopped 143");
    assert_eq!(alice.ok("bash -lc 'type -t claude'"), "function");

    administer("dpkg --purge pinfold");
    let kept = ["/etc/pinfold", "/etc/pinfold/policy.d", "/etc/pinfold/policy.d/site.toml"];
    assert_eq!(changes(), kept);
    alice.ok(&format!("ls ~/.local/state/pinfold/sessions/{id}"));
    let units = "list-units --all --no-legend '*pinfold*'";
    assert_eq!(administer(&format!("systemctl {units}")), "");
    assert_eq!(alice.ok(&format!("systemctl --user {units}")), "");
}

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn the_apparmor_profile_is_installed_only_for_a_parser_that_takes_it() {
    reset();
    let (tools, install) = (built("test-machines/tools"), format!("dpkg -i {}", deb("1.0")));
    let profile = || administer("cat /etc/apparmor.d/pinfold || true");
    // Debian 12's parser, which takes the profile once all that is new in version 4 is out of it.
    administer(&format!(
        "cp -r {tools}/etc/apparmor.d/{{abi,tunables}} /etc/apparmor.d
         cp {tools}/sbin/apparmor_parser /usr/local/sbin; {install}
         sed -e s/4.0/3.0/ -e /userns,/d /usr/share/pinfold/apparmor/pinfold | apparmor_parser -QK"
    ));
    assert_eq!(profile(), "");

    // It stands in for version 4.
    administer(&format!("ln -sf /bin/true /usr/local/sbin/apparmor_parser; {install}"));
    assert_has(&profile(), &["/usr/bin/pinfold", "userns,"]);
    administer("dpkg --remove pinfold");
    assert_eq!(profile(), "");

    administer(&format!("echo '# ours' >/etc/apparmor.d/pinfold; {install}; dpkg --purge pinfold"));
    assert_eq!(profile(), "# ours");
}
