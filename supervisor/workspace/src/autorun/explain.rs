//! Asking why one path is guarded, by a walk that takes the host's files as they are and changes nothing.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::{Files, Kind};

use super::{Destinations, Inspector, LARGEST_JUDGED, Route, Scope, walk};
use crate::{HostFiles, Survey};

/// The route by which a session that started now would have the real path `path` guarded.
pub fn route_now(scope: &Scope, survey: &Survey, path: &Path) -> io::Result<Option<Route>> {
    let routes = routes_now(scope, survey, &|guarded| path.starts_with(guarded))?;
    Ok(routes.into_iter().map(|(_, route)| route).reduce(|known, route| known.with(&route)))
}

/// The guarded paths that are wanted, each with all that lies beneath it. A path may come more than once.
pub(super) fn routes_now(
    scope: &Scope,
    survey: &Survey,
    is_wanted: &dyn Fn(&Path) -> bool,
) -> io::Result<Vec<(PathBuf, Route)>> {
    let sites = scope.sites_in(survey);
    let mut asking = Asking { is_wanted, sites, routes: Vec::new(), error: None };
    walk(scope, &mut asking);
    asking.error.map_or(Ok(asking.routes), Err)
}

struct Asking<'a> {
    is_wanted: &'a dyn Fn(&Path) -> bool,
    sites: Vec<PathBuf>,
    routes: Vec<(PathBuf, Route)>,
    error: Option<io::Error>,
}

/// All but the directories, at or beneath `top`.
pub(super) fn files_within(top: &Path) -> Vec<(PathBuf, Kind)> {
    let mut files = Vec::new();
    let mut pending = Vec::from_iter(HostFiles.status(top).map(|it| (top.to_owned(), it.kind)));
    while let Some((path, kind)) = pending.pop() {
        if kind == Kind::Directory {
            let listing = HostFiles.list(&path).unwrap_or_default();
            pending.extend(listing.iter().map(|(name, kind)| (path.join(name), *kind)));
        } else {
            files.push((path, kind));
        }
    }
    files
}

impl Inspector for Asking<'_> {
    fn watch(&mut self, _: &Path, _: super::Interest) {}

    fn reclaim(&mut self, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::PermissionDenied.into())
    }

    fn guard(&mut self, path: &Path, route: &Route) {
        if (self.is_wanted)(path) {
            self.routes.push((path.into(), route.clone()));
        }
    }

    fn inspect(&mut self, _: &Path, _: &Route) {}

    fn inspect_all(&mut self, path: &Path, _: &Route) -> Vec<PathBuf> {
        let links = files_within(path).into_iter().filter(|(_, kind)| *kind == Kind::Link);
        links.map(|(path, _)| path).collect()
    }

    fn has_record(&self, _: &Path) -> bool {
        false
    }

    fn accepted_link(&self, path: &Path) -> Option<PathBuf> {
        path.read_link().ok()
    }

    fn accepted_file(&mut self, path: &Path) -> Option<Vec<u8>> {
        pinfold_sys::read_real(path, LARGEST_JUDGED).ok()
    }

    fn open_accepted(&mut self, path: &Path) -> Option<File> {
        pinfold_sys::open_real_file(path).ok()
    }

    fn recorded_names(&self, _: &Path) -> BTreeSet<OsString> {
        BTreeSet::new()
    }

    fn recorded_trees(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    fn recorded_files(&self, path: &Path, is_wanted: fn(&Path) -> bool) -> Vec<PathBuf> {
        files_within(path).into_iter().map(|(path, _)| path).filter(|it| is_wanted(it)).collect()
    }

    fn fail(&mut self, error: io::Error) {
        self.error = Some(error);
    }

    fn sites(&self) -> Vec<PathBuf> {
        let mut sites = self.sites.clone();
        sites.sort();
        sites
    }

    fn note_destinations(&mut self, _: &Path, _: &Destinations) {}
}
