//! One check of the host's auto-run files against the record.
//!
//! A change of the user's becomes the accepted version. Any other is judged: at once if git could run
//! it at any moment, and otherwise when a session ends.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use pinfold_sys::Directory;
use pinfold_workspace::autorun::{self, Content, Destinations, Inspector, Interest, Route, Scope};

use super::author::Attribution;
use super::hold::Hold;
use super::judge::Judge;
use super::look::at_path;
use super::places::Places;
use super::state::State;
use crate::Node;
use crate::node::{Time, naming};
use crate::path_map::PathMap;
use crate::tree::scan;

/// A session can make directories without end. Beyond this many for one interest, a change has no known author.
const MOST_WITNESSED: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Occasion {
    /// The sessions go on.
    Periodic,
    /// One has ended. Changes made since this time are settled.
    End { since: Time },
}

pub(super) struct Check<'a> {
    pub(super) state: &'a mut State,
    pub(super) occasion: Occasion,
    pub(super) attribution: Attribution<'a>,
    pub(super) judge: Judge,
    /// Whether paths that no check has guarded yet are taken as they are, for a session that is starting.
    pub(super) accepts_new_paths: bool,
    /// Whether it is for a session that is starting while no other runs.
    pub(super) is_first_of_a_run: bool,
    /// Whether the user has changed a guarded file, which may lead to further files.
    pub(super) user_changed_a_route: bool,
    /// Whether it has paused for an event that may have been late. It does so once.
    pub(super) has_waited: bool,
    /// If a review is being applied, whether that wrote a path. Any other change is then left as it is.
    pub(super) applied: Option<&'a dyn Fn(&Path) -> bool>,
    /// Why each path is guarded.
    pub(super) routes: PathMap<Route>,
    /// The pending changes that are still on the host.
    pub(super) still_pending: HashSet<PathBuf>,
    /// The pending changes that are judged once the walks are over, since their rules may still grow.
    pub(super) undecided: BTreeSet<PathBuf>,
    pub(super) to_hold: PathMap<Hold>,
    /// The files that await room on the disk.
    pub(super) to_restore: BTreeSet<PathBuf>,
    pub(super) outcome: Outcome,
}

#[derive(Default)]
pub(super) struct Outcome {
    /// The numbers of the changes that were taken off the host.
    pub(super) held: Vec<u64>,
    /// The places where a change calls for another check.
    pub(super) watched: Places,
    /// Whether another is needed soon, even if nothing changes.
    pub(super) is_unfinished: bool,
    /// Whether something has passed that the walk did not read. It may lead to further files.
    pub(super) has_passed_a_route: bool,
    /// The files whose earlier content could not come back, because the disk is full.
    pub(super) awaiting_room: Vec<PathBuf>,
    pub(super) faults: Vec<io::Error>,
}

impl<'a> Check<'a> {
    pub(super) fn new(
        state: &'a mut State,
        occasion: Occasion,
        attribution: Attribution<'a>,
    ) -> Self {
        Self {
            state,
            occasion,
            attribution,
            judge: Judge::default(),
            accepts_new_paths: false,
            is_first_of_a_run: false,
            user_changed_a_route: false,
            has_waited: false,
            applied: None,
            routes: PathMap::default(),
            still_pending: HashSet::new(),
            undecided: BTreeSet::new(),
            to_hold: PathMap::default(),
            to_restore: BTreeSet::new(),
            outcome: Outcome::default(),
        }
    }

    pub(super) fn walk(&mut self, scope: &Scope) {
        autorun::walk(scope, self);
    }

    /// Records the files of a scope that is new, as far as those of the running sessions lack them.
    pub(super) fn walk_new(&mut self, scope: &Scope) {
        for (path, _) in self.routes.iter() {
            self.state.run.guarded.insert(path, ());
        }
        self.accepts_new_paths = true;
        self.walk(scope);
        self.accepts_new_paths = false;
    }

    /// Holds what the walks have found, and brings the layers and the host into step.
    pub(super) fn finish(mut self) -> (Outcome, PathMap<Route>) {
        self.decide_the_rest();
        self.state.run.guarded = self.routes.iter().map(|(path, _)| (path.into(), ())).collect();
        if self.applied.is_none() {
            self.state.run.pending.retain(|path, _| self.still_pending.contains(path));
        }
        self.hold_all();
        self.synchronise_layers();
        // Otherwise a write that raises no event, as through a mapping, could pass for the user's.
        if let Some(witness) = self.attribution.witness {
            witness.disregard_own_writes(&std::mem::take(&mut self.state.written));
        }
        (self.outcome, self.routes)
    }

    pub(super) fn note_fault(&mut self, result: io::Result<()>) {
        self.outcome.faults.extend(result.err());
    }

    /// Compares all that lies beneath a directory, and what the record has there.
    pub(super) fn inspect_beneath(&mut self, directory: &Path, is_there: bool, route: &Route) {
        let mut present = HashSet::new();
        if is_there {
            self.watch(directory, Interest::AnyChange);
            let scanned = scan(directory, |entry| {
                present.insert(entry.path.as_os_str().to_owned());
                if entry.kind().is_dir() {
                    self.watch(entry.path, Interest::AnyChange);
                }
                self.compare(entry.path, Some(entry), route).map(|()| true)
            });
            if scanned.is_err() {
                // What could not be listed must not be taken for removed.
                return self.note_fault(scanned);
            }
        }
        let recorded = self.state.record.files.beneath(directory).map(|(path, _)| path);
        let gone: Vec<PathBuf> = recorded
            .filter(|path| !present.contains(path.as_os_str()))
            .map(PathBuf::from)
            .collect();
        for path in gone {
            let compared = self.compare(&path, None, route);
            self.note_fault(compared.map_err(|error| naming(&path, error)));
        }
    }

    /// Returns whether a directory is there.
    fn inspect_one(&mut self, path: &Path, route: &Route) -> bool {
        let mut is_directory = false;
        let compared = at_path(path, |entry| {
            is_directory = entry.is_some_and(|entry| entry.kind().is_dir());
            self.compare(path, entry, route)
        });
        self.note_fault(compared.map_err(|error| naming(path, error)));
        is_directory
    }

    fn accepted(&self, path: &Path) -> Option<&Node> {
        match self.to_hold.get(path) {
            Some(hold) => hold.replacement.as_ref(),
            None => self.state.record.files.get(path).map(|known| &known.node),
        }
    }
}

impl Inspector for Check<'_> {
    fn watch(&mut self, directory: &Path, interest: Interest) {
        let is_new = self.outcome.watched.add(directory, interest);
        if let Some(witness) = self.attribution.witness
            && is_new
            && witness.names_authors()
            && self.outcome.watched.with(interest).len() <= MOST_WITNESSED
        {
            witness.watch(directory);
        }
    }

    fn reclaim(&mut self, directory: &Path) -> io::Result<()> {
        Directory::reclaim(directory).map(drop)
    }

    fn guard(&mut self, path: &Path, route: &Route) {
        let known = self.routes.get(path).cloned();
        self.routes.insert(path, known.map_or_else(|| route.clone(), |known| known.with(route)));
    }

    fn inspect(&mut self, path: &Path, route: &Route) {
        self.inspect_one(path, route);
    }

    fn inspect_all(&mut self, path: &Path, route: &Route) -> Vec<PathBuf> {
        let is_directory = self.inspect_one(path, route);
        self.inspect_beneath(path, is_directory, route);
        let recorded = self.state.record.files.beneath(path);
        let links = recorded.filter(|(_, known)| matches!(known.node, Node::Link(_)));
        links.map(|(path, _)| path.into()).collect()
    }

    fn has_record(&self, path: &Path) -> bool {
        self.state.record.files.within(path).next().is_some()
    }

    fn accepted_link(&self, path: &Path) -> Option<PathBuf> {
        match self.accepted(path)? {
            Node::Link(target) => Some(target.0.clone().into()),
            _ => None,
        }
    }

    fn accepted_file(&mut self, path: &Path) -> Option<Vec<u8>> {
        match self.state.content(self.accepted(path)) {
            Ok(Content::File(bytes)) => Some(bytes),
            Ok(_) => None,
            Err(error) => {
                self.outcome.faults.push(error);
                None
            }
        }
    }

    fn open_accepted(&mut self, path: &Path) -> Option<File> {
        let opened = self.state.store.open(self.accepted(path)?.blob()?);
        opened.map_err(|error| self.outcome.faults.push(error)).ok()
    }

    fn recorded_names(&self, directory: &Path) -> BTreeSet<OsString> {
        self.state.record.files.names_in(directory)
    }

    fn recorded_files(&self, path: &Path, is_wanted: fn(&Path) -> bool) -> Vec<PathBuf> {
        let recorded = self.state.record.files.within(path);
        let files = recorded.filter(|(path, known)| !known.node.is_directory() && is_wanted(path));
        files.map(|(path, _)| path.into()).collect()
    }

    fn fail(&mut self, error: io::Error) {
        self.outcome.faults.push(error);
    }

    fn sites(&self) -> Vec<PathBuf> {
        self.state.run.sites.iter().map(|(site, ())| site.into()).collect()
    }

    fn note_destinations(&mut self, path: &Path, now: &Destinations) {
        let all = &mut self.state.record.destinations;
        match all.get_mut(path) {
            Some(known) => known.update(now),
            None => all.set(path, Some(now.clone()).filter(|now| *now != Destinations::default())),
        }
    }

    fn recorded_trees(&self) -> Vec<PathBuf> {
        let guarded = self.state.run.guarded.iter().map(|(path, ())| path);
        let ends_with_dot_git =
            |path: &&Path| path.as_os_str().as_encoded_bytes().ends_with(b"/.git");
        let dot_gits = guarded.filter_map(|path| path.ancestors().find(ends_with_dot_git));
        let trees: BTreeSet<&Path> = dot_gits.filter_map(Path::parent).collect();
        trees.into_iter().map(PathBuf::from).collect()
    }
}
