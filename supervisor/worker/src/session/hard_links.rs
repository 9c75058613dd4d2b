//! Keeping a session's writes from reaching other places through hard links. All of this blocks.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use pinfold_changes::hard_links::{Separated, SharedFiles};
use pinfold_policy::{
    Access, Caller, Content, Entry, Files, FsCache, Kind, Plan, Refusal, Role, Size, printable,
};
use pinfold_workspace::autorun::Layer;
use pinfold_workspace::{HostFiles, Survey, survey};

use super::Session;
use crate::progress;
use crate::services::Services;
use crate::table::{MOST_ROWS, table};

/// Each costs a mount.
const MOST_MADE_READ_ONLY: usize = 64;

/// Copies of git's objects are mentioned only if they take this much room.
const WORTH_A_NOTICE: u64 = 10_000_000;

/// Copying this many files takes long enough to need explaining.
const SLOW_TO_COPY: usize = 5000;

/// A link that is younger may be a step in some program's work.
const TO_FINISH_LINKING: Duration = Duration::from_secs(1);

/// Gives each shared file its own copy, or else makes it read-only in `plan`. Returns what the user is told.
pub(crate) fn separate(
    services: &Services,
    caller: &Caller,
    survey: &Survey,
    layers: &[Layer],
    plan: &mut Plan,
) -> Result<Vec<String>, Refusal> {
    let progress = progress::reporter(services, caller, "hard_links");
    let separated =
        SharedFiles::at_launch(survey, &plan.view, layers).separate(&lock_of(caller), &progress);
    let Separated { count, bytes, has_project_files, mut failed } = separated.map_err(|error| {
        Refusal::new(
            format!("cannot copy the files that are hard links to files elsewhere: {error}"),
            "free some space; without its own copy, a write to such a file would change the others",
        )
    })?;
    if count > 0 {
        follow_granted_files(plan);
    }
    // The guard holds a change to such a file in a layer.
    failed.retain(|(path, _)| !layers.iter().any(|layer| layer.covers(path)));
    let mut notices = Vec::new();
    if has_project_files || bytes > WORTH_A_NOTICE {
        let files = if count == 1 {
            "1 file was a hard link".into()
        } else {
            format!("{count} files were hard links")
        };
        notices.push(format!(
            "{files} to elsewhere, where a session's write would have shown; each now has its own copy ({})",
            Size(bytes).roughly()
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
    plan.view.retain(|entry| failed.iter().all(|(path, _)| entry.at != *path));
    plan.view.extend(failed.iter().filter_map(|(path, _)| read_only(path)));
    plan.view.sort_by(|one, other| one.at.cmp(&other.at));
    notices.push(format!(
        "these files are read-only in the session, as they are hard links to files elsewhere and cannot be copied{rows}"
    ));
    Ok(notices)
}

/// For the links that are made from outside meanwhile, as by `pnpm install`. Returns a notice for each name
/// that still leads to a shared file.
pub(super) fn separate_while_running(
    session: &Session,
    survey: &Survey,
) -> io::Result<Vec<(PathBuf, String)>> {
    let settled = survey::now().saturating_sub(TO_FINISH_LINKING);
    let mut view = session.plan().view.clone();
    for entry in &mut view {
        entry.at = session.path_on_the_host(&entry.at);
        if let Content::Host(bind) = &mut entry.content {
            bind.source = session.path_on_the_host(&bind.source);
        }
    }
    let shared = SharedFiles::while_running(survey, &view, settled);
    let notice = |(path, error): (PathBuf, io::Error)| {
        let text = format!(
            "{} has become a hard link to a file elsewhere, and cannot be copied: {}\n  the session's writes will change both; restart it",
            session.caller.show(&path),
            printable(&error.to_string())
        );
        (path, text)
    };
    let progress = |done, total| {
        if done == 0 && total >= SLOW_TO_COPY {
            session.job.tell(format!(
                "{total} files have become hard links to elsewhere, and each is being given its own copy; an agent's next step waits for that"
            ));
        }
    };
    let separated = shared.separate(&lock_of(&session.caller), &progress)?;
    Ok(separated.failed.into_iter().take(MOST_ROWS).map(notice).collect())
}

/// A file that was granted by name is another file, once it has its own copy.
fn follow_granted_files(plan: &mut Plan) {
    for entry in &mut plan.view {
        if let Content::Host(bind) = &mut entry.content
            && (bind.kind, bind.access) == (Kind::File, Access::Write)
            && let Ok(status) = HostFiles.status(&bind.source)
        {
            bind.identity = status.identity;
        }
    }
}

fn lock_of(caller: &Caller) -> PathBuf {
    caller.state_directory().join("hard-links.lock")
}

fn read_only(path: &std::path::Path) -> Option<Entry> {
    let found = FsCache::new(&HostFiles).resolve(path).ok().filter(|it| it.hops.is_empty())?;
    Some(Entry::showing(path, &found, Access::Read, Role::Personal))
}

fn rows(caller: &Caller, failed: &[(PathBuf, io::Error)]) -> String {
    let row =
        |(path, error): &(PathBuf, io::Error)| (caller.show(path), printable(&error.to_string()));
    table(&failed.iter().map(row).collect::<Vec<_>>())
}
