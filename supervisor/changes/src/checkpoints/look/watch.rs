//! Knowing where a tree has changed, so that a glance need not ask for the status of every file.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pinfold_sys::{Directory, DirectoryEvents};

use crate::Blob;
use crate::checkpoints::setting::Setting;
use crate::node::{self, Time};

pub(in crate::checkpoints) struct Watch {
    events: DirectoryEvents,
    /// The checkpoint whose directories are all watched, and where its tops were.
    covers: Option<(Blob, Vec<PathBuf>)>,
    has_failed: AtomicBool,
}

/// One look's use of a [`Watch`].
pub(in crate::checkpoints) struct Listening<'w> {
    watch: &'w Watch,
    /// Whether the directories of the earlier checkpoint are all watched.
    is_unbroken: bool,
    /// With this, the look is a glance.
    heard: Option<HashMap<PathBuf, HeardIn>>,
    began: Time,
}

/// The entries of one directory that have changed themselves, and those under which something has.
#[derive(Default)]
pub(super) struct HeardIn {
    changed: HashSet<OsString>,
    leading_to_changes: HashSet<OsString>,
}

impl Watch {
    pub(in crate::checkpoints) fn open() -> Option<Self> {
        Some(Self { events: DirectoryEvents::open().ok()?, covers: None, has_failed: false.into() })
    }

    /// Begins a look that follows the checkpoint `earlier`. Call [`Self::after`] if it succeeds.
    pub(in crate::checkpoints) fn listen(
        &mut self,
        earlier: Option<Blob>,
        setting: &Setting,
        may_glance: bool,
    ) -> Listening<'_> {
        let now = earlier.map(|tree| (tree, tops_of(setting)));
        let is_unbroken = self.covers.take().is_some_and(|covered| Some(covered) == now);
        let began = node::now();
        let changed = self.events.changed().filter(|_| is_unbroken && may_glance);
        Listening { watch: self, is_unbroken, heard: changed.map(by_directory), began }
    }

    /// `None` if some directory of that checkpoint could not be watched. The others are then let go.
    pub(in crate::checkpoints) fn after(self, tree: Blob, setting: &Setting) -> Option<Self> {
        (!self.has_failed.load(Relaxed))
            .then(|| Self { covers: Some((tree, tops_of(setting))), ..self })
    }
}

impl Listening<'_> {
    /// `None` unless the look is a glance.
    pub(in crate::checkpoints) fn glanced_at(&self) -> Option<Time> {
        self.heard.as_ref().map(|_| self.began)
    }

    /// Call it before the directory is read. `is_unchanged` says that it is just as in the earlier checkpoint.
    pub(super) fn enter(&self, directory: &Directory, path: &Path, is_unchanged: bool) {
        let Watch { events, has_failed, .. } = self.watch;
        let is_watched = self.is_unbroken && is_unchanged;
        if !is_watched && !has_failed.load(Relaxed) && events.watch(directory, path).is_err() {
            has_failed.store(true, Relaxed);
        }
    }

    /// `None` if nothing at all has changed there, or if this is no glance.
    pub(super) fn heard_in(&self, directory: &Path) -> Option<&HeardIn> {
        self.heard.as_ref()?.get(directory)
    }
}

impl HeardIn {
    pub(super) fn has_changed(&self, name: &OsStr) -> bool {
        self.changed.contains(name)
    }

    pub(super) fn concerns(&self, name: &OsStr) -> bool {
        self.has_changed(name) || self.leading_to_changes.contains(name)
    }
}

fn by_directory(changed: HashSet<PathBuf>) -> HashMap<PathBuf, HeardIn> {
    let mut heard: HashMap<PathBuf, HeardIn> = HashMap::new();
    for path in &changed {
        let mut way_up = path.ancestors().filter_map(|it| it.parent().zip(it.file_name()));
        if let Some((directory, name)) = way_up.next() {
            heard.entry(directory.into()).or_default().changed.insert(name.into());
        }
        for (directory, name) in way_up {
            if !heard.entry(directory.into()).or_default().leading_to_changes.insert(name.into()) {
                break;
            }
        }
    }
    heard
}

fn tops_of(setting: &Setting) -> Vec<PathBuf> {
    setting.tops().map(|(_, top)| top.into()).collect()
}
