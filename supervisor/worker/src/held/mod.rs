//! What the user and the audit log are told of held changes.

pub(crate) mod left;
mod notice;
mod question;

use std::path::{Path, PathBuf};

use pinfold_changes::guard::{Author, HeldChange, KeepError, Report};
use pinfold_policy::{Caller, Refusal, printable};
use pinfold_records::AuditEvent;
use pinfold_transcript::Secrets;

pub(crate) use self::notice::unchecked;

/// A session can make files without end. Beyond these, a group stands for its files in the audit log.
const MOST_AUDITED: usize = 200;

/// Puts things into words for one caller in one workspace.
#[derive(Clone, Copy)]
pub(crate) struct Wording<'a> {
    pub(crate) caller: &'a Caller,
    pub(crate) workspace: &'a Path,
}

/// What the user can do about a change that `keep` has refused.
const BY_HAND_OR_BY_FORCE: &str = "`pinfold held --diff` shows what would be replaced; make the change by hand, or use `pinfold keep --force PATH`";

impl Wording<'_> {
    pub(crate) fn show(&self, path: &Path) -> String {
        self.caller.show(path.strip_prefix(self.workspace).unwrap_or(path))
    }

    /// `path` as one word of a command that the user may copy.
    fn argument(&self, path: &Path) -> String {
        let within = path.strip_prefix(self.workspace).unwrap_or(path);
        let text = printable(&within.to_string_lossy());
        let text = if text.starts_with('-') { format!("./{text}") } else { text };
        shlex::try_quote(&text).map(String::from).unwrap_or_default()
    }

    /// All that a check has found.
    pub(crate) fn report(&self, report: &Report) -> Vec<String> {
        self.held(&report.held).into_iter().chain(self.troubles(report)).collect()
    }

    pub(crate) fn not_kept(&self, error: KeepError) -> Refusal {
        match error {
            KeepError::Conflicts(paths) => Refusal::new(
                format!(
                    "nothing was kept: you have changed the same lines since, or their neighbours{}",
                    self.list(&paths)
                ),
                BY_HAND_OR_BY_FORCE,
            ),
            KeepError::SpoilsSecrets(paths, conflicts) => {
                let mut cause = format!(
                    "nothing was kept: that would drop or replace secrets which the session could not see{}",
                    self.list(&paths)
                );
                if !conflicts.is_empty() {
                    cause += &format!(
                        "\n  it would also replace what you have changed since in{}",
                        self.list(&conflicts)
                    );
                }
                Refusal::new(cause, BY_HAND_OR_BY_FORCE)
            }
            KeepError::DropsANewSecret(path) => Refusal::new(
                format!(
                    "nothing was kept: that could remove a secret which you have since put in {}",
                    self.show(&path)
                ),
                "`pinfold held --diff` shows the held change, to make by hand; then `pinfold drop` it",
            ),
            KeepError::Outdated => Refusal::new(
                "nothing was kept: a running session has changed it since it was shown",
                "read it again with `pinfold held --diff`",
            ),
            KeepError::Failed(error) => Refusal::new(
                format!("nothing was kept: {error}"),
                "mend that, and use `pinfold keep`",
            ),
        }
    }
}

/// The changes that are decided together, in the order of their paths.
pub(crate) fn groups(mut changes: Vec<HeldChange>) -> Vec<Vec<HeldChange>> {
    changes.sort_by(|one, other| (&one.group, &one.path).cmp(&(&other.group, &other.path)));
    changes.chunk_by(|one, other| one.group == other.group).map(Vec::from).collect()
}

/// An older change to a path has `~1` after it, and so on.
pub(crate) fn id_of(path: &Path, newer: usize) -> PathBuf {
    let mut id = path.as_os_str().to_owned();
    if newer > 0 {
        id.push(format!("~{newer}"));
    }
    id.into()
}

pub(crate) fn author_name(author: Author) -> &'static str {
    match author {
        Author::Session => "session",
        Author::User | Author::Unknown => "unknown",
    }
}

/// The paths by which the audit log names the changes, each with one of its changes.
pub(crate) fn audited(changes: &[HeldChange]) -> Vec<(&Path, &HeldChange)> {
    if changes.len() <= MOST_AUDITED {
        return changes.iter().map(|change| (change.path.as_path(), change)).collect();
    }
    let groups: std::collections::BTreeMap<&Path, &HeldChange> =
        changes.iter().map(|change| (change.group.as_path(), change)).collect();
    groups.into_iter().take(MOST_AUDITED).collect()
}

/// The audit events for changes that have just been held.
pub(crate) fn events(changes: &[HeldChange], redact: impl Fn(&str) -> String) -> Vec<AuditEvent> {
    let event = |(path, change): (&Path, &HeldChange)| AuditEvent::Held {
        path: redact(&path.to_string_lossy()),
        by: author_name(change.author),
        kept_as: (),
    };
    audited(changes).into_iter().map(event).collect()
}

/// For text that belongs to no running session, whose own secrets are therefore unknown.
pub(crate) fn redact(text: &str) -> String {
    pinfold_transcript::redact(text, &Secrets::default())
}
