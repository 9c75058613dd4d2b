//! Taking a session's checkpoints, and saying who made each change. All of this blocks.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use pinfold_changes::checkpoints::{Author, Depth, Recorder, Taken};
use pinfold_changes::guard::{HeldChange, Witness, Writers};
use pinfold_workspace::autorun::Scope;
use tokio::task::JoinHandle;

use super::Session;
use crate::diagnostics::OrLog;
use crate::turns::{Journal, Summary, later_failure};

/// What the launch hands over.
pub(crate) struct FirstCheckpoint {
    pub(crate) recorder: Arc<Recorder>,
    /// `None` if it has been taken.
    pub(crate) taking: Option<JoinHandle<io::Result<()>>>,
}

pub(super) struct Checkpoints {
    recorder: Arc<Recorder>,
    /// The witness's position when the last one was begun.
    heard_until: Option<u64>,
    /// Whose changes the last one should have had, if it failed.
    missed: Option<Author>,
    expected: Author,
    /// What they cover.
    scope: Arc<Scope>,
}

impl Checkpoints {
    pub(super) fn new(recorder: Arc<Recorder>, session: &Session) -> Self {
        let heard_until = session.guard.naming_witness().map(|it| it.position_in_all());
        Self {
            recorder,
            heard_until,
            missed: None,
            expected: Author::User,
            scope: session.guard.scope(),
        }
    }

    pub(super) fn is_expecting(&self, author: Author) -> bool {
        self.expected == author
    }

    /// Notes whose the changes from now on are, in case the session is lost.
    pub(super) fn expect(&mut self, author: Author) {
        self.expected = author;
        self.recorder.expect(author).or_log("note a turn among the checkpoints");
    }

    /// What has changed since the last one is `by`'s, unless the kernel knows better. The guard has just
    /// held the changes in `held`. Returns whether a file may have gained secrets.
    pub(super) fn take(
        &mut self,
        session: &Session,
        journal: &mut Journal,
        depth: Depth,
        by: Author,
        held: &[HeldChange],
    ) -> bool {
        let turn = journal.turn();
        let by = match self.missed {
            Some(missed) if missed != by && missed.turn().is_none() != by.turn().is_none() => {
                Author::Both(turn)
            }
            Some(Author::Both(_)) => Author::Both(turn),
            _ => by,
        };
        let witness = session.guard.naming_witness();
        let witness = witness.as_deref();
        let position = witness.map(Witness::position_in_all);
        // The kernel says only that a writer was in some session.
        let may_be_this_sessions =
            by != Author::User || !session.state.has_had_company.load(Relaxed);
        let author_of = |path: &Path| match witness?.writers(path, self.heard_until?)? {
            Writers { session: true, user: false } if may_be_this_sessions => {
                Some(Author::Turn(turn))
            }
            Writers { session: true, user: true } if may_be_this_sessions => {
                Some(Author::Both(turn))
            }
            _ => Some(Author::User),
        };
        let workspace = session.workspace_now();
        let reverted: Vec<&Path> = held
            .iter()
            .filter(|change| !change.is_in_a_layer)
            .map(|change| &*change.path)
            .collect();
        let edited = journal.edited(&workspace);
        let taken = self.recorder.take(&workspace, depth, by, &author_of, &reverted, &edited);
        let scope = session.guard.scope();
        let taken = taken.and_then(|taken| {
            if !Arc::ptr_eq(&scope, &self.scope) {
                self.recorder.widen(&workspace, &scope, by)?;
                self.scope = scope;
            }
            Ok(taken)
        });
        match taken {
            Ok(Taken { changed, is_the_turns, may_have_new_secrets, left_out }) => {
                self.missed = None;
                self.heard_until = position;
                if is_the_turns {
                    journal.add_changes(&changed, &workspace);
                }
                if let Some(notice) =
                    session.with_wording(|wording| wording.newly_left_out(&left_out))
                {
                    session.job.tell(notice);
                }
                may_have_new_secrets
            }
            Err(error) => {
                if self.missed.replace(by).is_none() {
                    session.job.tell(later_failure(&error));
                }
                true
            }
        }
    }

    /// Call it after the last one. Returns what the user is told of the session's changes.
    pub(super) fn end(self, session: &Session) -> Summary {
        // The session then counts as lost, and whoever next opens its checkpoints takes the last one.
        if self.missed.is_some() {
            return Summary::default();
        }
        let id = session.records.id.as_str();
        match self.recorder.end(&session.workspace_now()).and_then(|timeline| timeline.summary()) {
            Ok((report, losses)) => {
                session.with_wording(|wording| wording.changes(id, &report, &losses))
            }
            Err(error) => Summary {
                notice: Some(format!(
                    "cannot tell what the session changed: {}\n  `pinfold history {id}` tries again",
                    pinfold_policy::printable(&error.to_string())
                )),
                ..Summary::default()
            },
        }
    }
}

impl Session {
    /// The workspace may have been renamed.
    pub(super) fn workspace_now(&self) -> PathBuf {
        self.guard.workspace().unwrap_or_else(|| self.workspace.clone())
    }

    /// Notes that another session runs in the same repository.
    pub(crate) fn note_company(&self) {
        self.state.has_had_company.store(true, Relaxed);
    }
}
