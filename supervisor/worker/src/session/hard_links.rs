//! Keeping a session's writes from reaching other places through hard links. All of this blocks.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use pinfold_changes::hard_links::{Separated, SharedFiles};
use pinfold_policy::{Access, Caller, Entry, FsCache, Plan, Refusal, Role, printable};
use pinfold_workspace::{HostFiles, Survey, survey};

use super::Session;
use crate::progress;
use crate::services::Services;
use crate::table::table;

/// Each costs a mount.
const MOST_MADE_READ_ONLY: usize = 64;

/// Copies of git's objects are mentioned only if they take this much room.
const WORTH_A_NOTICE: u64 = 10_000_000;

/// While a session runs, the tree is looked at this often, unless that would take more than a hundredth
/// of the time.
const BETWEEN_LOOKS: Duration = Duration::from_secs(5);
const PAUSE_FOR_EACH_SECOND: u32 = 100;

/// A link that is younger may be a step in some program's work.
const TO_FINISH_LINKING: Duration = Duration::from_secs(1);

/// Gives each shared file its own copy, or else makes it read-only in `plan`. Returns what the user is told.
pub(crate) fn separate_at_launch(
    services: &Services,
    caller: &Caller,
    survey: &Survey,
    plan: &mut Plan,
) -> Result<Vec<String>, Refusal> {
    let progress = progress::reporter(services, caller, "hard_links");
    let separated = SharedFiles::find(survey, &plan.view).separate(&lock_of(caller), &progress);
    let Separated { count, bytes, has_project_files, failed } = separated.map_err(|error| {
        Refusal::new(
            format!("cannot copy the files that are hard links to files elsewhere: {error}"),
            "free some space; without its own copy, a write to such a file would change the others",
        )
    })?;
    let mut notices = Vec::new();
    if has_project_files || bytes > WORTH_A_NOTICE {
        let files = if count == 1 {
            "1 file was a hard link".into()
        } else {
            format!("{count} files were hard links")
        };
        notices.push(format!(
            "{files} to elsewhere, where a session's write would have shown; each now has its own copy ({:.1} MB)",
            bytes as f64 / 1e6
        ));
    }
    if failed.is_empty() {
        return Ok(notices);
    }
    let rows = rows(caller, &failed);
    if failed.len() > MOST_MADE_READ_ONLY || plan.reduced.is_some() {
        return Err(Refusal::new(
            format!("cannot copy these files, which are hard links to files elsewhere{rows}"),
            "mend that, or list their directory under `files.protect` in a profile",
        ));
    }
    plan.view.extend(failed.iter().filter_map(|(path, _)| read_only(path)));
    plan.view.sort_by(|one, other| one.at.cmp(&other.at));
    notices.push(format!(
        "these files are read-only in the session, as they are hard links to files elsewhere and cannot be copied{rows}"
    ));
    Ok(notices)
}

/// Looks for the links that are made from outside while a session runs, as by `pnpm install`.
pub(super) struct LinkWatch {
    due: Instant,
}

impl LinkWatch {
    pub(super) fn new() -> Self {
        Self { due: Instant::now() + BETWEEN_LOOKS }
    }

    /// Returns the names that the session can still write, and that lead to a shared file.
    pub(super) fn look_if_due(
        &mut self,
        session: &Session,
    ) -> io::Result<Vec<(PathBuf, io::Error)>> {
        let began = Instant::now();
        if began < self.due {
            return Ok(Vec::new());
        }
        let scope = session.guard.scope();
        let settled = survey::now().saturating_sub(TO_FINISH_LINKING);
        let survey = Survey::take(&scope.extent(), scope.listed());
        self.due = began + BETWEEN_LOOKS.max(began.elapsed() * PAUSE_FOR_EACH_SECOND);
        let survey = survey?;
        let shared = SharedFiles::find(&survey, &session.plan.view).unchanged_since(settled);
        Ok(shared.separate(&lock_of(&session.caller), &|_, _| {})?.failed)
    }
}

fn lock_of(caller: &Caller) -> PathBuf {
    caller.state_directory().join("hard-links.lock")
}

fn read_only(path: &std::path::Path) -> Option<Entry> {
    let found = FsCache::new(&HostFiles).resolve(path).ok().filter(|it| it.hops.is_empty())?;
    Some(Entry::showing(path, &found, Access::Read, Role::Personal))
}

pub(super) fn rows(caller: &Caller, failed: &[(PathBuf, io::Error)]) -> String {
    let row =
        |(path, error): &(PathBuf, io::Error)| (caller.show(path), printable(&error.to_string()));
    table(&failed.iter().map(row).collect::<Vec<_>>())
}
