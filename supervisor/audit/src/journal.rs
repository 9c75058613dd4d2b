//! A copy of each record for the system's journal, where there is one.

use std::sync::OnceLock;

use tracing::Dispatch;
use tracing_subscriber::layer::SubscriberExt;

use crate::Record;

pub(crate) fn send(record: &Record, line: &str) {
    // What a test makes up has no place in the machine's journal.
    if cfg!(any(test, fuzzing)) {
        return;
    }
    let Some(journal) = journal() else { return };
    let text = |name: &str| record.event.get(name).and_then(|value| value.as_str());
    let uid = record.uid;
    let kind = text("kind");
    let session = text("session");
    let subject = ["host", "path", "program", "state"].into_iter().find_map(text);
    let message: Vec<&str> = [kind, session, subject].into_iter().flatten().collect();
    tracing::dispatcher::with_default(journal, || {
        tracing::info!(
            event = kind,
            session,
            uid,
            seq = record.seq,
            hash = record.hash,
            workspace = text("workspace"),
            program = text("program"),
            directory = text("directory"),
            host = text("host"),
            path = text("path"),
            state = text("state"),
            exit_code = record.event.get("exit_code").and_then(|code| code.as_u64()),
            record = line,
            "user {uid}: {}",
            message.join(" ").escape_debug()
        );
    });
}

/// It is looked for until it is found: the journal may start after us.
fn journal() -> Option<&'static Dispatch> {
    static JOURNAL: OnceLock<Dispatch> = OnceLock::new();
    JOURNAL.get().or_else(|| {
        let layer = tracing_journald::layer().ok()?.with_field_prefix(Some("PINFOLD".into()));
        let layer = layer.with_syslog_identifier("pinfold".into());
        Some(JOURNAL.get_or_init(|| Dispatch::new(tracing_subscriber::registry().with(layer))))
    })
}
