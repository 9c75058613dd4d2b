//! The list of a writer's steps, which outlasts the writer.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::os_text;
use pinfold_sys::Directory;
use rustix::fs::{Mode, fchmod, fstat};
use serde::{Deserialize, Serialize};

use crate::node::{self, is_absent, naming, permissions, split};
use crate::{Change, Node, Placement, state_file};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Staging,
    Installing,
    Cleaning,
}

impl Phase {
    /// Going to the next phase is a rename, which needs no room on the disk.
    fn file_in(self, directory: &Path) -> PathBuf {
        directory.join(match self {
            Self::Staging => "staging.v1.json",
            Self::Installing => "installing.v1.json",
            Self::Cleaning => "cleaning.v1.json",
        })
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Step {
    pub(super) change: Change,
    /// Where the new content waits. After a swap, the old content is there.
    #[serde(with = "os_text")]
    pub(super) draft: PathBuf,
}

impl Step {
    /// Where the old content goes if it is not swapped with the new.
    pub(super) fn aside(&self) -> PathBuf {
        self.draft.with_extension("old")
    }
}

pub(super) struct Journal {
    directory: PathBuf,
    pub(super) phase: Phase,
    /// A directory comes before what it holds.
    pub(super) steps: Vec<Step>,
}

impl Journal {
    pub(super) fn begin(directory: &Path, changes: Vec<Change>) -> io::Result<Self> {
        let mut changes: BTreeMap<PathBuf, Change> =
            changes.into_iter().map(|change| (change.path.clone(), change)).collect();
        add_read_only_parents(&mut changes)?;
        let began = node::now();
        let steps = changes.values().enumerate().map(|(number, change)| Step {
            change: change.clone(),
            draft: lasting_parent(&change.path, &changes)
                .join(format!(".pinfold-{began:x}-{number}")),
        });
        let journal =
            Self { directory: directory.into(), phase: Phase::Staging, steps: steps.collect() };
        state_file::save(&journal.phase.file_in(directory), &journal.steps)?;
        Ok(journal)
    }

    pub(super) fn find(directory: &Path) -> io::Result<Option<Self>> {
        for phase in [Phase::Staging, Phase::Installing, Phase::Cleaning] {
            if let Some(steps) = state_file::load(&phase.file_in(directory))? {
                return Ok(Some(Self { directory: directory.into(), phase, steps }));
            }
        }
        Ok(None)
    }

    pub(super) fn advance(&mut self, phase: Phase) -> io::Result<()> {
        fs::rename(self.phase.file_in(&self.directory), phase.file_in(&self.directory))?;
        self.phase = phase;
        Ok(())
    }

    /// Removes the drafts, gives each directory its mode, and removes the journal.
    pub(super) fn end(self) -> io::Result<()> {
        for step in
            self.steps.iter().filter(|it| it.change.has_old_file() || it.change.has_new_file())
        {
            for leftover in [step.draft.clone(), step.aside()] {
                let (parent, name) = split(&leftover)?;
                let removed = Directory::open(parent).and_then(|parent| parent.remove(name));
                unless_absent(removed).map_err(|error| naming(&leftover, error))?;
            }
        }
        // Inner directories come first, since an outer one may then be closed to us.
        for Step { change, .. } in self.steps.iter().rev() {
            let node = if self.phase == Phase::Cleaning { &change.after } else { &change.before };
            if let Some(Node::Directory { mode }) = node {
                let set = unless_absent(set_mode(&change.path, *mode));
                set.map_err(|error| naming(&change.path, error))?;
            }
        }
        state_file::remove(&self.phase.file_in(&self.directory))
    }
}

fn unless_absent(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if is_absent(&error) { Ok(()) } else { Err(error) })
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let directory = Directory::open(path)?;
    let stat = fstat(&directory)?;
    if permissions(&stat) == mode {
        return Ok(());
    }
    let inherited = Mode::from_raw_mode(stat.st_mode) & (Mode::SGID | Mode::SVTX);
    Ok(fchmod(directory, inherited | Mode::from_raw_mode(mode as _))?)
}

/// The nearest directory above `path` that is there both before the changes and after them.
fn lasting_parent<'p>(path: &'p Path, changes: &BTreeMap<PathBuf, Change>) -> &'p Path {
    let moves_away = |parent: &Path| {
        parent.ancestors().any(|outer| changes.get(outer).is_some_and(|it| !it.is_directory()))
    };
    let is_new = |parent: &Path| changes.get(parent).is_some_and(|it| !it.was_directory());
    let lasts = |parent: &&Path| !is_new(parent) && !moves_away(parent);
    path.ancestors().skip(1).find(lasts).unwrap_or(Path::new("/"))
}

/// A read-only directory is writable while its entries change. As a step, it gets its mode back.
fn add_read_only_parents(changes: &mut BTreeMap<PathBuf, Change>) -> io::Result<()> {
    let mut parents: Vec<PathBuf> = Vec::new();
    for change in changes.values() {
        parents.extend(change.path.parent().map(PathBuf::from));
        if let Placement::Move { from } = &change.placement {
            parents.extend(Path::new(&from.0).parent().map(PathBuf::from));
        }
    }
    parents.sort_unstable();
    parents.dedup();
    for parent in parents {
        let Ok(directory) = Directory::open(&parent) else { continue };
        let mode = permissions(&fstat(&directory)?);
        if mode & 0o700 != 0o700 {
            let node = Some(Node::Directory { mode });
            changes.entry(parent.clone()).or_insert(Change::new(parent, node.clone(), node));
        }
    }
    Ok(())
}
