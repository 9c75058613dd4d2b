//! One visit to every auto-run file of a scope.
//!
//! The walk follows only the version of a link or a setting that its [`Inspector`] accepts. So a
//! session cannot aim it at other files, and have them taken for new hooks.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

use pinfold_policy::{Files, Kind, Listing};

use super::commands::{LARGEST_READ, Limit};
use super::named_scripts::{Lead, Origin};
use super::package_scripts::Manifests;
use super::sites::Names;
use super::{Destinations, LARGEST_JUDGED, Rule, Scope};
use crate::HostFiles;

/// The kernel gives up after this many too.
const MOST_LINKS: usize = 40;

/// The kernel takes none that is longer. Twice its limit leaves room for one that git gives as relative.
const LONGEST_PATH: usize = 8192;

/// A file with a zero among this many of its first bytes is no text.
const START: usize = 8192;

/// Why a path is guarded.
#[derive(Clone, Debug)]
pub struct Route {
    pub rule: Rule,
    /// Whether git could run it at any moment, as when an editor asks for the status.
    pub is_urgent: bool,
    /// The work tree that it was reached from.
    pub tree: Option<WorkTree>,
    pub reach: Reach,
}

impl Route {
    /// Where two routes meet, a change must satisfy both.
    pub fn with(self, other: &Self) -> Self {
        let rule = self.rule.clone().with(&other.rule);
        let deciding = if rule == self.rule || rule.grows() { self } else { other.clone() };
        Self { rule, ..deciding }
    }
}

/// How the walk came to a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reach {
    /// It has a fixed place, or a link or a setting of git's leads to it.
    Fixed,
    /// It was found by its name, from this directory. So it has been guarded for as long as it has been there.
    Found(PathBuf),
    /// A command in this other auto-run file names it.
    Named(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkTree {
    pub top: PathBuf,
    /// The directory that holds its `HEAD`.
    pub git: Option<PathBuf>,
}

/// Which changes in a directory would make a walk go otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Interest {
    /// The making of an entry named `.git`.
    NewRepository,
    /// The making of any entry.
    NewEntry,
    AnyChange,
}

/// What records or checks the files. Every path that it is given is real, and one that a session could
/// write.
pub trait Inspector {
    /// The walk is about to depend on this directory.
    fn watch(&mut self, directory: &Path, interest: Interest);
    /// Opens a directory again that a session may have closed, so that it can hide nothing by `chmod`.
    fn reclaim(&mut self, directory: &Path) -> io::Result<()>;
    /// This path is guarded, with all that lies beneath it.
    fn guard(&mut self, path: &Path, route: &Route);
    /// Compares one path with its record.
    fn inspect(&mut self, path: &Path, route: &Route);
    /// Compares a path and all that lies beneath it. Returns the accepted links there.
    fn inspect_all(&mut self, path: &Path, route: &Route) -> Vec<PathBuf>;
    /// Whether anything is on record at a path, or beneath it.
    fn has_record(&self, path: &Path) -> bool;
    /// The target of the accepted version, if that is a link.
    fn accepted_link(&self, path: &Path) -> Option<PathBuf>;
    /// The content of the accepted version, if that is a file of moderate size.
    fn accepted_file(&mut self, path: &Path) -> Option<Vec<u8>>;
    /// The accepted version, if that is a file of any size.
    fn open_accepted(&mut self, path: &Path) -> Option<File>;
    /// The names that are on record in a directory.
    fn recorded_names(&self, directory: &Path) -> BTreeSet<OsString>;
    /// The work trees whose `.git` an earlier walk has guarded.
    fn recorded_trees(&self) -> Vec<PathBuf>;
    /// The files and links that are on record at or beneath a path, as far as they are wanted.
    fn recorded_files(&self, path: &Path, is_wanted: fn(&Path) -> bool) -> Vec<PathBuf>;
    /// The walk cannot be finished.
    fn fail(&mut self, error: io::Error);
    /// What the surveys of the tree have found, each directory before those within it.
    fn sites(&self) -> Vec<PathBuf>;
    /// This is where git's accepted settings lead, of which the file at `path` is a part.
    fn note_destinations(&mut self, path: &Path, destinations: &Destinations);
}

pub fn walk(scope: &Scope, inspector: &mut dyn Inspector) {
    let scope = scope.current();
    let mut sites = inspector.sites();
    sites.retain(|site| scope.exposes(site));
    let mut walk = Walk {
        scope: &scope,
        inspector,
        tree: None,
        reach: Reach::Fixed,
        trees: HashMap::new(),
        leads: Vec::new(),
        manifests: Manifests::new(),
        visited: HashSet::new(),
        names: HashMap::new(),
        kinds: HashMap::new(),
    };
    walk.visit_repositories(&sites);
    walk.visit_sites(&sites);
    walk.visit_program_directories();
    for path in &scope.elsewhere {
        walk.visit_elsewhere(Path::new(&path.0));
    }
    walk.visit_scripts();
}

/// The ways in which a path can be visited. Each is done once.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Visit {
    All { path: PathBuf, is_urgent: bool },
    Site(PathBuf),
    Tree(PathBuf),
    Repository { git: PathBuf, top: PathBuf },
    Hooks { directory: PathBuf, top: PathBuf },
    Modules(PathBuf),
    LinkedTrees(PathBuf),
    OwnFiles(PathBuf),
}

pub(super) struct Walk<'a> {
    pub(super) scope: &'a Scope,
    pub(super) inspector: &'a mut dyn Inspector,
    /// The work tree that is being visited.
    pub(super) tree: Option<WorkTree>,
    pub(super) reach: Reach,
    /// The work trees that have been visited, by their tops.
    pub(super) trees: HashMap<PathBuf, WorkTree>,
    pub(super) leads: Vec<(Lead, Origin)>,
    pub(super) manifests: Manifests,
    pub(super) visited: HashSet<Visit>,
    pub(super) names: HashMap<PathBuf, Names>,
    /// What the host has at each path that was passed through.
    kinds: HashMap<OsString, Option<Kind>>,
}

impl Walk<'_> {
    /// The route of a file that runs only when its owner starts or continues something.
    pub(super) fn route(&self, rule: Rule) -> Route {
        Route { rule, is_urgent: false, tree: self.tree.clone(), reach: self.reach.clone() }
    }

    pub(super) fn urgent_route(&self, rule: Rule) -> Route {
        Route { is_urgent: true, ..self.route(rule) }
    }

    /// Visits one of the user's own files, such as `~/.bashrc`.
    fn visit_elsewhere(&mut self, path: &Path) {
        (self.tree, self.reach) = (None, Reach::Fixed);
        let Some(real) = self.follow_for(path, false) else { return };
        if self.scope.exposes(&real) {
            self.visit_all(&real, &self.route(Rule::Listed(path.into())));
        }
        // An agent runs its hooks in the project. A shell reads its files wherever it starts.
        let project = path.extension().map(|_| self.scope.workspace());
        self.tree = self.trees.get(self.scope.workspace()).cloned();
        self.note_scripts_in(&real, project);
    }

    /// Visits a file, or every file beneath a directory, and whatever links there lead to.
    pub(super) fn visit_all(&mut self, path: &Path, route: &Route) {
        let mut pending = vec![path.to_owned()];
        while let Some(path) = pending.pop() {
            let Some(real) = self.follow_for(&path, route.is_urgent) else { continue };
            let visit = Visit::All { path: real.clone(), is_urgent: route.is_urgent };
            if !self.scope.exposes(&real) || !self.visited.insert(visit) {
                continue;
            }
            self.inspector.guard(&real, route);
            if self.kind(&real).is_some() || self.inspector.has_record(&real) {
                pending.extend(self.inspector.inspect_all(&real, route));
            }
        }
    }

    /// Visits one file at a real path, and returns its accepted content.
    pub(super) fn visit_file(&mut self, real: &Path, route: &Route) -> Option<Vec<u8>> {
        if !self.scope.exposes(real) {
            return self.read(real);
        }
        self.guard_file(real, route);
        self.inspector.accepted_file(real)
    }

    pub(super) fn guard_file(&mut self, real: &Path, route: &Route) {
        if !self.scope.exposes(real) {
            return;
        }
        // A directory in the place of a file that is on record must not make the next check forget that file.
        if self.kind(real) != Some(Kind::Directory) || self.inspector.accepted_file(real).is_some()
        {
            self.inspector.guard(real, route);
        }
        if self.kind(real).is_some() || self.inspector.has_record(real) {
            self.inspector.inspect(real, route);
        }
    }

    /// The accepted content of a file that may name others. If it is too large to read, the walk fails.
    pub(super) fn accepted_text(&mut self, real: &Path) -> Option<Vec<u8>> {
        let file = if !self.scope.exposes(real) {
            self.is_file(real).then(|| pinfold_sys::open_real_file(real).ok())??
        } else if let Some(text) = self.inspector.accepted_file(real) {
            return Some(text);
        } else {
            self.inspector.open_accepted(real)?
        };
        let mut text = Vec::with_capacity(START);
        let mut read = (&file).take(START as u64).read_to_end(&mut text);
        // Of a compiled program, or an archive behind a script, no more is wanted.
        if read.is_ok() && text.len() == START && !text.contains(&0) {
            read = file.take(LARGEST_READ).read_to_end(&mut text);
        }
        match read {
            Ok(_) if text.len() as u64 > LARGEST_READ => self.give_up(real, Limit::Size),
            Ok(_) => {}
            Err(error) => self.inspector.fail(error),
        }
        Some(text)
    }

    /// What the host has in a file, whether or not that is accepted.
    pub(super) fn read(&mut self, real: &Path) -> Option<Vec<u8>> {
        self.is_file(real).then(|| pinfold_sys::read_real(real, LARGEST_JUDGED).ok())?
    }

    pub(super) fn list(&mut self, real: &Path) -> Listing {
        if self.kind(real) != Some(Kind::Directory) {
            return Listing::default();
        }
        if !self.scope.exposes(real) {
            return HostFiles.list(real).unwrap_or_default();
        }
        self.inspector.watch(real, Interest::AnyChange);
        let reclaimed = |_| self.inspector.reclaim(real).and_then(|()| HostFiles.list(real));
        HostFiles.list(real).or_else(reclaimed).unwrap_or_default()
    }

    /// Resolves one of git's paths, whether or not it exists.
    pub(super) fn follow(&mut self, path: &Path) -> Option<PathBuf> {
        self.follow_for(path, true)
    }

    pub(super) fn follow_for(&mut self, path: &Path, is_urgent: bool) -> Option<PathBuf> {
        let mut real = PathBuf::new();
        let mut path = path.to_owned();
        'path: for _ in 0..=MOST_LINKS {
            let mut rest = path.components();
            while let Some(component) = rest.next() {
                match component {
                    Component::ParentDir => drop(real.pop()),
                    Component::CurDir => {}
                    _ => {
                        real.push(component);
                        if real.as_os_str().len() > LONGEST_PATH {
                            return None;
                        }
                        if let Some(target) = self.link_at(&real, is_urgent) {
                            real.pop();
                            path = target.components().chain(rest).collect();
                            continue 'path;
                        }
                    }
                }
            }
            return Some(real);
        }
        None
    }

    /// The target of the link that is accepted at a real path.
    fn link_at(&mut self, real: &Path, is_urgent: bool) -> Option<PathBuf> {
        let is_link = self.kind(real) == Some(Kind::Link);
        if !self.scope.exposes(real) {
            return is_link.then(|| real.read_link().ok())?;
        }
        if is_link || self.inspector.accepted_link(real).is_some() {
            let route = Route { is_urgent, ..self.route(Rule::Exact) };
            self.inspector.guard(real, &route);
            self.inspector.inspect(real, &route);
            return self.inspector.accepted_link(real);
        }
        None
    }

    /// Whether the host has something other than a directory at a real path.
    pub(super) fn is_file(&mut self, real: &Path) -> bool {
        self.kind(real).is_some_and(|kind| kind != Kind::Directory)
    }

    /// What the host has at a real path.
    pub(super) fn kind(&mut self, real: &Path) -> Option<Kind> {
        if let Some(known) = self.kinds.get(real.as_os_str()) {
            return *known;
        }
        let kind = match real.parent() {
            Some(parent) if self.kind(parent) == Some(Kind::Directory) => {
                if self.scope.exposes(parent) {
                    self.inspector.watch(parent, Interest::AnyChange);
                }
                self.look_in(parent, real)
            }
            Some(_) => None,
            None => Some(Kind::Directory),
        };
        self.kinds.insert(real.into(), kind);
        kind
    }

    /// Whether the real `directory` has a `.git`.
    pub(super) fn has_dot_git(&mut self, directory: &Path) -> bool {
        if self.scope.exposes(directory) {
            self.inspector.watch(directory, Interest::NewRepository);
        }
        self.look_in(directory, &directory.join(".git")).is_some()
    }

    /// What the host has at `real`, which is an entry of the real `directory`.
    fn look_in(&mut self, directory: &Path, real: &Path) -> Option<Kind> {
        let status = match HostFiles.status(real) {
            // A session must not be able to hide a file with `chmod`.
            Err(error)
                if error.kind() == ErrorKind::PermissionDenied && self.scope.exposes(directory) =>
            {
                self.inspector.reclaim(directory).and_then(|()| HostFiles.status(real))
            }
            status => status,
        };
        status.ok().map(|status| status.kind)
    }
}
