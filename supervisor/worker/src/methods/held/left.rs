//! `held`, `keep` and `drop`, for what sessions have left in their private home.
//!
//! The further a thing could reach once it is on the host, the more plainly its owner must ask for it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use pinfold_changes::WriteError;
use pinfold_changes::left::{Keeping, Left, LeftError, LeftKind};
use pinfold_policy::profile::Catalog;
use pinfold_policy::{CeilingRequest, FsCache, Origin, Refusal, printable};
use pinfold_protocol::Held;
use pinfold_records::{AuditEvent, Grant};
use pinfold_workspace::HostFiles;
use pinfold_workspace::autorun::Listed;

use super::OpenChanges;
use crate::held;
use crate::table::MOST_ROWS;

/// No tool looks for a file of these kinds in the directories above a project.
const DOCUMENTS: [&str; 22] = [
    "csv", "diff", "docx", "gif", "gz", "htm", "html", "jpeg", "jpg", "log", "md", "out", "patch",
    "pdf", "png", "svg", "tar", "tgz", "tsv", "txt", "xlsx", "zip",
];

/// But shells and tools load these from the home, or from each directory above a project. Case is ignored.
const LOADED_FROM_ABOVE: [&str; 13] = [
    "agents.md",
    "agents.override.md",
    "applications",
    "bin",
    "claude.local.md",
    "claude.md",
    "cmakelists.txt",
    "gemini.md",
    "go",
    "library",
    "node_modules",
    "perl5",
    "sbin",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Consent {
    /// By `--all`, or by a directory above it.
    AmongOthers,
    ByName,
}

impl OpenChanges {
    pub(super) fn describe_left(&self, left: &Left) -> Held {
        let name = self.wording().name_of_left(&left.path);
        Held {
            id: name.as_path().into(),
            path: left.path.as_path().into(),
            group: name.as_path().into(),
            status: "left".into(),
            by: "session".into(),
            time: humantime::format_rfc3339_millis(left.time).to_string(),
            in_effect: true,
            settings: Vec::new(),
            kind: Some(left.kind.name().into()),
            patch: None,
        }
    }

    /// That of a file, or those of the auto-run files in a directory. It stops once it is longer than `room`.
    pub(super) fn patch_of_left(&self, left: &Left, room: usize) -> Result<String, Refusal> {
        let is_directory = left.kind.is_directory();
        let files = if is_directory { self.auto_run_files(left)? } else { vec![left.path.clone()] };
        let mut patches = String::new();
        for file in &files {
            if patches.len() < room {
                let patch = self.home.patch(file, &self.wording().name_of_left(file));
                patches += &patch.map_err(|error| self.refusal(error))?;
            }
        }
        Ok(patches)
    }

    /// Reads what is to be moved. What was named and cannot be moved refuses the request. Any other stays, with
    /// a notice.
    pub(super) fn prepare_left(
        &mut self,
        chosen: Vec<(Left, Consent)>,
        force: bool,
    ) -> Result<Vec<Keeping>, Refusal> {
        let mut moving: Vec<Keeping> = Vec::new();
        let mut staying = Vec::new();
        for (left, consent) in chosen {
            match self.prepare_one(&left, consent, force) {
                Ok(keeping) => moving.push(keeping),
                Err(refusal) if consent == Consent::ByName => {
                    let name = self.wording().show_left(&left.path);
                    let cause = format!("nothing was kept: {name} {}", refusal.cause);
                    return Err(Refusal { cause, ..refusal });
                }
                Err(Refusal { cause, fix, .. }) => {
                    let name = self.wording().show_left(&left.path);
                    staying.push(format!("did not move {name}: it {cause}\n  {fix}"));
                }
            }
        }
        if staying.len() > MOST_ROWS {
            let more = staying.split_off(MOST_ROWS).len();
            staying.push(format!("did not move {more} more\n  `pinfold held` lists them"));
        }
        self.notices.append(&mut staying);
        Ok(moving)
    }

    /// The refusal's cause is what follows the thing's name.
    fn prepare_one(&self, left: &Left, consent: Consent, force: bool) -> Result<Keeping, Refusal> {
        let name = self.wording().argument_for_left(&left.path);
        let by_hand =
            || format!("copy it yourself from {}", self.context.caller.show(&left.source));
        if let Some(why) = self.objection_to(&left.path) {
            return Err(Refusal::new(format!("may not be written by pinfold ({why})"), by_hand()));
        }
        let unasked = || {
            Refusal::new(
                "could be run or loaded outside, or is not beside the project",
                format!(
                    "read it with `pinfold held --diff {name}`, then name it: pinfold keep {name}"
                ),
            )
        };
        if consent == Consent::AmongOthers && !self.is_plainly_beside(left) {
            return Err(unasked());
        }
        let is_running = self.held.has_sessions();
        let in_use = || {
            let fix = "keep it once this project's sessions have ended; `pinfold ps` lists them";
            Refusal::new("is no plain document, and a running session can still change it", fix)
        };
        if is_running && !is_a_document(left) {
            return Err(in_use());
        }
        let keeping = self.home.prepare(left).map_err(|error| match error {
            LeftError::Taken => Refusal::new(
                "would replace a file of yours, or pass through a link",
                format!("move yours away, or {}", by_hand()),
            ),
            LeftError::TooLarge => Refusal::new("is too large or too deep to move", by_hand()),
            LeftError::Failed(error) => Refusal::new(
                format!("cannot be read: {}", printable(&error.to_string())),
                "mend that, and use `pinfold keep`",
            ),
        })?;
        // A running session may have put something else there since it was listed.
        if is_running && !keeping.is_plain_file() {
            return Err(in_use());
        }
        if consent == Consent::AmongOthers && !left.kind.is_directory() && !keeping.is_plain_file()
        {
            return Err(unasked());
        }
        if consent == Consent::AmongOthers || !force {
            let files = self.auto_run_files(left)?;
            if !files.is_empty() {
                let within = files.iter().filter_map(|file| file.strip_prefix(&left.path).ok());
                let list = self.wording().list(&within.map(PathBuf::from).collect::<Vec<_>>());
                return Err(Refusal::new(
                    format!("has files that would run outside{list}"),
                    format!(
                        "read them with `pinfold held --diff {name}`, then: pinfold keep --force {name}"
                    ),
                ));
            }
        }
        Ok(keeping)
    }

    fn objection_to(&self, path: &Path) -> Option<String> {
        let request = CeilingRequest {
            through_the_daemon: self.context.is_through_the_daemon,
            ..CeilingRequest::of_path(path, Origin::Automatic("pinfold keep"))
        };
        let by_the_policy = || self.context.judge(&request, &FsCache::new(&HostFiles)).err();
        let objection = self.context.protected.objection_to_workspace(path);
        objection.or_else(|| by_the_policy().map(|refusal| refusal.cause))
    }

    /// Whether it is a document or a directory beside the project, where nothing looks for it by its name.
    fn is_plainly_beside(&self, left: &Left) -> bool {
        let beside = self.context.workspace.root().parent();
        let Some(within) = beside.and_then(|it| left.path.strip_prefix(it).ok()) else {
            return false;
        };
        let is_in_a_project = || left.path.with_file_name(".git").symlink_metadata().is_ok();
        let is_placed_well = match (&left.kind, within.iter().count()) {
            (LeftKind::File, 1) => is_a_document(left),
            (LeftKind::Directory | LeftKind::WorkTree(_), 1) => true,
            // Some keep their work trees together, as in `../project.trees/fix`.
            (LeftKind::WorkTree(_), 2) => !is_in_a_project(),
            _ => false,
        };
        let fs_cache = FsCache::new(&HostFiles);
        let mut on_path = self.context.caller.search_path().map(|it| fs_cache.locate(&it));
        is_placed_well
            && within.iter().all(is_plain)
            && !on_path.any(|programs| programs.starts_with(&left.path))
    }

    fn auto_run_files(&self, left: &Left) -> Result<Vec<PathBuf>, Refusal> {
        let caller = &self.context.caller;
        let unchecked = |cause: &str| {
            Refusal::new(
                format!("cannot be checked for files that run outside: {}", printable(cause)),
                format!(
                    "look through {} yourself, then use `pinfold keep --force`",
                    caller.show(&left.source)
                ),
            )
        };
        // A session that was lost has not noted its profile's list.
        let usual = Catalog::profiles(caller, &FsCache::new(&HostFiles)).load(Path::new("base"));
        let usual = Listed::of(&usual.map_err(|refusal| unchecked(&refusal.cause))?);
        let files = (self.home.listed())
            .and_then(|listed| self.home.auto_run_files(left, &listed.with(&usual), caller));
        files.map_err(|error| unchecked(&error.to_string()))
    }

    /// `has_kept_others` says that held changes have just been made, for the same request.
    pub(super) fn keep_left(
        &self,
        moving: Vec<Keeping>,
        has_kept_others: bool,
    ) -> Result<Vec<Left>, Refusal> {
        let left: Vec<Left> = moving.iter().map(|keeping| keeping.left.clone()).collect();
        if left.is_empty() {
            return Ok(left);
        }
        self.audit_left(&left, |path| AuditEvent::Grant(Grant::Change { path }))?;
        // A session made the links in these, so no later launch may follow one out.
        let with_links =
            left.iter().filter(|it| it.kind.is_directory() || it.kind == LeftKind::Link);
        let written: Vec<PathBuf> = with_links.map(|left| left.path.clone()).collect();
        self.context.repo_state.note_writable(&written).map_err(|error| self.refusal(error))?;
        let start = if has_kept_others {
            "the held changes were kept, but nothing was moved"
        } else {
            "nothing was kept"
        };
        self.home.keep(&moving).map_err(|error| match error {
            WriteError::Conflicts(paths) => Refusal::new(
                format!(
                    "{start}: these have just been made outside{}",
                    self.wording().list(&paths)
                ),
                "move yours away, and use `pinfold keep`",
            ),
            WriteError::Failed(error) => {
                Refusal::new(format!("{start}: {error}"), "mend that, and use `pinfold keep`")
            }
            WriteError::Interrupted(error) => Refusal::new(
                format!("the move was not finished: {error}"),
                "mend that; `pinfold held` then lists what is still in the private home",
            ),
        })?;
        Ok(left)
    }

    pub(super) fn drop_left(&self, left: &[Left]) -> Result<(), Refusal> {
        if left.is_empty() {
            return Ok(());
        }
        self.audit_left(left, |path| AuditEvent::Drop { path })?;
        self.home.drop(left).map_err(|error| {
            let home = self.context.caller.show(&self.home.directory);
            Refusal::new(
                format!("not all was removed: {error}"),
                format!("remove the rest from {home}"),
            )
        })
    }

    fn audit_left(&self, left: &[Left], event: fn(String) -> AuditEvent) -> Result<(), Refusal> {
        left.iter().try_for_each(|left| {
            let event = event(held::redact(&left.path.to_string_lossy()));
            self.store.auditor.write_or_refuse(self.store.log_owner, None, event)
        })
    }
}

fn is_a_document(Left { path, kind, .. }: &Left) -> bool {
    *kind == LeftKind::File
        && path.extension().is_some_and(|extension| is_among(&DOCUMENTS, extension))
        && path.file_name().is_some_and(is_plain)
}

/// Whether no tool looks for this name.
fn is_plain(name: &OsStr) -> bool {
    !name.as_encoded_bytes().starts_with(b".") && !is_among(&LOADED_FROM_ABOVE, name)
}

fn is_among(names: &[&str], name: &OsStr) -> bool {
    names.iter().any(|known| name.eq_ignore_ascii_case(known))
}
