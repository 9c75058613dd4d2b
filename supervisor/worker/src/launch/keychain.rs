//! Reading macOS's keychain with `security`: an agent's items, and the certificate authorities that it trusts.

use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use pinfold_planner::KEYCHAIN_AUTHORITIES;
use pinfold_sys::lock;
use tempfile::NamedTempFile;

use crate::host_command::{self, Runnable};

/// Where macOS has `security` and `openssl`.
pub(super) const PROGRAMS: &str = "/usr/bin";

/// With any other status, the keychain is locked or has refused.
const NO_SUCH_ITEM: i32 = 44;

/// A failure that took this long has had the user's attention. For as long again, nothing more is asked.
const A_DIALOG: Duration = Duration::from_secs(3);

const AUTHORITIES_LAST: Duration = Duration::from_secs(60 * 60);

/// When the last slow failure ended.
static DECLINED: Mutex<Option<Instant>> = Mutex::new(None);

/// `None` if there is no such item.
pub(super) fn read(command: &Runnable) -> io::Result<Option<String>> {
    let mut declined = lock(&DECLINED);
    if declined.is_some_and(|then| then.elapsed() < A_DIALOG) {
        return Err(io::Error::other("it was not unlocked"));
    }
    let began = Instant::now();
    match host_command::run(command) {
        Err(error) if host_command::status_in(&error) == Some(NO_SUCH_ITEM) => Ok(None),
        Err(error) => {
            *declined = (began.elapsed() >= A_DIALOG).then(Instant::now);
            Err(error)
        }
        Ok(item) => Ok(Some(item)),
    }
}

/// Writes the authorities that the user or their company have added, unless that was done within the hour.
pub(super) fn keep_authorities(programs: &Path, state: &Path) -> io::Result<()> {
    let kept = state.join(KEYCHAIN_AUTHORITIES);
    let age = kept.metadata().ok().and_then(|found| found.modified().ok()?.elapsed().ok());
    if age.is_some_and(|age| age < AUTHORITIES_LAST) {
        return Ok(());
    }
    let ask = |program: &str, words: &[&str]| {
        let mut command = Command::new(programs.join(program));
        command.args(words).stdin(Stdio::null()).stderr(Stdio::null());
        command
    };
    let listed = ask("security", &["find-certificate", "-a", "-p"]).output()?;
    if !listed.status.success() {
        return Err(io::Error::other(format!("`security` ended with {}", listed.status)));
    }
    std::fs::create_dir_all(state)?;
    let mut trusted = NamedTempFile::new_in(state)?;
    // A keychain also holds certificates that it does not trust. `-L` keeps the check off the network.
    for certificate in
        String::from_utf8_lossy(&listed.stdout).split_inclusive("-----END CERTIFICATE-----\n")
    {
        let mut one = NamedTempFile::new_in(state)?;
        one.write_all(certificate.as_bytes())?;
        // The user may trust one server's own certificate. Its key must not be able to vouch for other hosts.
        let described =
            ask("openssl", &["x509", "-noout", "-text", "-in"]).arg(one.path()).output()?;
        let is_an_authority = String::from_utf8_lossy(&described.stdout)
            .lines()
            .any(|line| line.trim().starts_with("CA:TRUE"));
        let mut verify = ask("security", &["verify-cert", "-p", "ssl", "-l", "-L", "-c"]);
        if is_an_authority && verify.arg(one.path()).output()?.status.success() {
            trusted.write_all(certificate.as_bytes())?;
        }
    }
    trusted.persist(kept).map(drop).map_err(|failed| failed.error)
}

#[cfg(test)]
mod tests {
    use pinfold_planner::HostCommand;

    use super::*;

    #[test]
    fn only_one_status_means_that_there_is_no_such_item() {
        let directory = tempfile::tempdir().unwrap();
        let read = |script: &str| {
            let words = ["/bin/sh", "-c", script].map(Into::into).into();
            let command = HostCommand {
                words,
                variables: Default::default(),
                account_variables: Vec::new(),
                home: "/".into(),
                directory: directory.path().into(),
            };
            read(&Runnable::unchecked(command))
        };
        assert_eq!(read("echo item").unwrap().as_deref(), Some("item"));
        assert_eq!(read("exit 44").unwrap(), None);
        assert!(read("exit 36").is_err());
    }

    #[test]
    fn only_the_trusted_authorities_are_kept_and_they_are_asked_for_once() {
        let state = tempfile::tempdir().unwrap();
        let security = state.path().join("security");
        let script = r#"#!/bin/sh
            test $1 = verify-cert && exec grep -qv -e stranger -e END "$7"
            test $1 = x509 && exec sed -nE 's/company|stranger/CA:TRUE/p' "$5"
            printf '%s\n-----END CERTIFICATE-----\n' stranger server company"#;
        // By a program, since a file that any thread's child has open for writing cannot be run.
        let write = r#"printf %s "$0" >"$1"; chmod +x "$1"; cp "$1" "${1%/*}/openssl""#;
        assert!(
            Command::new("sh")
                .args(["-c", write, script])
                .arg(&security)
                .status()
                .unwrap()
                .success()
        );
        keep_authorities(state.path(), state.path()).unwrap();
        keep_authorities(Path::new("/absent"), state.path()).unwrap();
        let kept = std::fs::read_to_string(state.path().join(KEYCHAIN_AUTHORITIES)).unwrap();
        assert_eq!(kept, "company\n-----END CERTIFICATE-----\n");
    }
}
