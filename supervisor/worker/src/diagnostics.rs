//! The worker's own log, for faults and panics: the journal where there is one, else a file in the state directory.

use std::backtrace::Backtrace;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use pinfold_policy::{Refusal, printable};
use pinfold_protocol::Failure;
use pinfold_records::SessionStore;
use pinfold_sys::lock;
use pinfold_transcript::Secrets;
use tracing::Dispatch;
use tracing_subscriber::layer::SubscriberExt;

const FILE: &str = "worker.log";

/// Past this size the file becomes `worker.log.old`, in the place of the one before.
const LARGEST: u64 = 512 << 10;

static JOURNAL: OnceLock<Option<Dispatch>> = OnceLock::new();

/// The state directory that was last used.
static DIRECTORY: Mutex<Option<PathBuf>> = Mutex::new(None);

/// Each session knows which values are its secrets.
static SESSIONS: Mutex<Vec<Weak<SessionStore>>> = Mutex::new(Vec::new());

/// Something that went wrong in pinfold or on the machine. Unlike a refusal, it is not the user's to mend, and
/// it is logged as soon as it is made.
pub(crate) struct Fault(String);

impl Fault {
    /// `what` completes the sentence "cannot ...".
    pub(crate) fn new(what: &str, error: impl Display) -> Self {
        let cause = format!("cannot {what}: {error}");
        log(&cause);
        Self(cause)
    }
}

/// The interface has one error for both.
impl From<Fault> for Refusal {
    fn from(Fault(cause): Fault) -> Self {
        Self::new(
            cause,
            "this is not your request's fault; if it happens again, see the log that `pinfold doctor` names",
        )
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Refused(fault.into())
    }
}

/// For an error that stops nothing, and that nobody is there to be told of.
pub(crate) trait OrLog<T> {
    /// `what` completes the sentence "cannot ...".
    fn or_log(self, what: &str) -> Option<T>;
}

impl<T, E: Display> OrLog<T> for Result<T, E> {
    fn or_log(self, what: &str) -> Option<T> {
        self.map_err(|error| Fault::new(what, error)).ok()
    }
}

pub(crate) fn log_panics() {
    std::panic::set_hook(Box::new(|panic| {
        log(&format!("{panic}\n{}", Backtrace::force_capture()))
    }));
}

pub(crate) fn use_state_directory(directory: &Path) {
    *lock(&DIRECTORY) = Some(directory.into());
}

/// Keeps the session's secrets out of the log, for as long as it lasts.
pub(crate) fn redact_secrets_of(session: &Arc<SessionStore>) {
    let mut sessions = lock(&SESSIONS);
    sessions.retain(|session| session.strong_count() > 0);
    sessions.push(Arc::downgrade(session));
}

/// `None` if the log is the journal.
pub(crate) fn file() -> Option<PathBuf> {
    lock(&DIRECTORY).as_ref().filter(|_| journal().is_none()).map(|directory| directory.join(FILE))
}

fn journal() -> Option<&'static Dispatch> {
    let connect = || {
        let layer = tracing_journald::layer().ok()?.with_syslog_identifier("pinfold-worker".into());
        Some(Dispatch::new(tracing_subscriber::registry().with(layer)))
    };
    JOURNAL.get_or_init(connect).as_ref()
}

fn log(message: &str) {
    let sessions: Vec<_> = lock(&SESSIONS).iter().filter_map(Weak::upgrade).collect();
    let text =
        entry(message, |text| sessions.iter().fold(text, |text, session| session.redact(&text)));
    if let Some(journal) = journal() {
        tracing::dispatcher::with_default(journal, || tracing::error!("{text}"));
    } else if let Some(file) = file() {
        // There is nowhere left to say that this failed.
        let _ = append(&file, &text);
    }
}

/// Each further line is indented, so that text from a session cannot pass for an entry.
fn entry(message: &str, redact_known: impl Fn(String) -> String) -> String {
    let redacted = redact_known(pinfold_transcript::redact(message, &Secrets::default()));
    redacted.lines().map(printable).collect::<Vec<_>>().join("\n    ")
}

fn append(path: &Path, text: &str) -> io::Result<()> {
    if path.metadata().is_ok_and(|file| file.len() >= LARGEST) {
        fs::rename(path, path.with_added_extension("old"))?;
    }
    let line = format!("{} [{}] {text}\n", pinfold_audit::now(), std::process::id());
    File::options().append(true).create(true).open(path)?.write_all(line.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_leaves_its_message_and_its_backtrace_and_no_key() {
        const KEY: &str = "sk-ant-api03-madeupmadeupmadeupmadeupmadeupmadeup";
        let state = tempfile::tempdir().unwrap();
        assert!(JOURNAL.set(None).is_ok(), "no other test logs");
        use_state_directory(state.path());
        let usual = std::panic::take_hook();
        log_panics();
        let panicked = std::panic::catch_unwind(|| panic!("broken by {KEY}\x1b[2J"));
        std::panic::set_hook(usual);

        assert!(panicked.is_err());
        let log = fs::read_to_string(state.path().join(FILE)).unwrap();
        assert!(
            log.contains("broken by [redacted") && log.contains("a_panic_leaves_its_message"),
            "{log}"
        );
        assert!(!log.contains("madeup") && !log.contains('\x1b'), "{log}");
    }

    #[test]
    fn the_file_is_capped() {
        let state = tempfile::tempdir().unwrap();
        for _ in 0..40 {
            append(&state.path().join(FILE), &"x".repeat(100_000)).unwrap();
        }
        let sizes =
            fs::read_dir(state.path()).unwrap().map(|file| file.unwrap().metadata().unwrap().len());
        assert!((LARGEST..3 * LARGEST).contains(&sizes.sum()));
    }
}
