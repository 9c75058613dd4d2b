//! The packages, installed under a real systemd, journald and D-Bus.

mod daemon;
mod deb;
mod enforcement;
mod rpm;
mod shim;
mod tarball;
mod user_units;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::LazyLock;

use pinfold_tests::*;
use serde_json::Value;

use crate::administer;

/// Answers each line that it is sent.
const ECHO: &str = "while read -r line; do echo \"heard $line\"; done";

/// The machine's files before any test has run.
static PRISTINE: LazyLock<BTreeSet<String>> = LazyLock::new(files);

/// All but users' files, and the records that dpkg, man and journald keep for themselves.
fn files() -> BTreeSet<String> {
    let listing = administer(
        "find / -xdev -regextype egrep -regex '/(home|root|tmp|var/(tmp|cache|lib/dpkg|log/(journal|dpkg.log)))' -prune -o -print
         md5sum /etc/bash.bashrc /etc/zsh/*; find /run -xdev -name '*pinfold*' ! -path '/run/user/*'",
    );
    listing.lines().map(Into::into).collect()
}

/// The files that have come, gone or changed since the machine started.
fn changes() -> Vec<String> {
    files().symmetric_difference(&PRISTINE).cloned().collect()
}

/// A path in cargo's target directory.
fn built(path: &str) -> String {
    let program: PathBuf = std::env::current_exe().unwrap();
    format!("'{}'/{path}", program.ancestors().nth(3).unwrap().display())
}

fn deb(version: &str) -> String {
    built(&format!("test-packages/pinfold_{version}_*.deb"))
}

/// Takes away what an earlier test left, even one that failed.
fn reset() -> [User; 2] {
    LazyLock::force(&PRISTINE);
    administer(
        "for prefix in /usr/local /opt/pinfold; do $prefix/lib/pinfold/uninstall || true; done
         dpkg --purge pinfold
         rm -rf /etc/pinfold /var/log/pinfold /usr/local/sbin/apparmor_parser
         rm -rf /etc/apparmor.d/{abi,tunables,pinfold}
         rm -rf /run/systemd/system/pinfoldd.service.d /home/*/{.local,.vscode,.zshenv,project}
         for user in alice bob; do cp /etc/skel/.{bashrc,profile} /home/$user; done",
    );
    ["alice", "bob"].map(User::of_machine)
}

/// A machine on which the package has just been installed, and two of its users.
fn installed() -> [User; 2] {
    let users = reset();
    administer(&format!("dpkg -i {}", deb("1.0")));
    users
}

/// One of a system unit's properties.
fn property(unit: &str, name: &str) -> String {
    administer(&format!("systemctl show --value -p {name} {unit}"))
}

/// The line that calls a method on the `system` or the `user` bus.
fn busctl(bus: &str, call: &str) -> String {
    format!(
        "busctl --{bus} --json=short -- call io.pinfold.Supervisor1 /io/pinfold/Supervisor1 io.pinfold.Supervisor1 {call}"
    )
}

#[track_caller]
fn call(user: &User, bus: &str, call: &str) -> Value {
    serde_json::from_str::<Value>(&user.ok(&busctl(bus, call))).unwrap()["data"].take()
}

/// Starts [`ECHO`] by the bus, and returns its id.
#[track_caller]
fn create(user: &User, bus: &str) -> String {
    let line = format!(
        "CreateSession 'ssasssa{{ss}}a{{sv}}' $PWD '' 3 bash -c '{ECHO}' '' '' 1 PATH /usr/bin 0"
    );
    call(user, bus, &line)[0].as_str().unwrap().into()
}

/// The session must be running [`ECHO`].
#[track_caller]
fn answers(user: &User, session: &str, word: &str) {
    user.ok(&format!("pinfold send {session} {word}"));
    user.wait_for_log(session, &format!("heard {word}"));
}

/// The cgroups of a user's sessions.
fn cgroups(user: &User) -> String {
    administer(&format!(
        "for pid in $(pgrep -u {} -f '^bash -e?c while read'); do grep ^0:: /proc/$pid/cgroup; done",
        user.uid
    ))
}
