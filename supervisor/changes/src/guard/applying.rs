//! Holding a review that is applied, or an undo, to the same rules as a session.
//!
//! A change to a file that is known to be guarded is judged before anything is written. What the new
//! files themselves make guarded, such as the hooks of a new repository, is found by a check afterwards.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use pinfold_workspace::Survey;
use pinfold_workspace::autorun::{Reach, Route, Verdict};

use super::author::Attribution;
use super::check::{Check, Occasion};
use super::hold::new_held;
use super::judge::{Case, Judge};
use super::passing::route_of;
use super::record::{Held, Known};
use super::state::State;
use super::{Author, Beginning, Report};
use crate::node::{self, Time};
use crate::path_map::PathMap;
use crate::{Change, Node, Placement, Store};

/// If the worker is killed, changes for this long after the start are not taken for the user's.
const LONGEST_APPLY: Duration = Duration::from_secs(60);

/// While it exists, no session of the repository can start or be checked.
pub(crate) struct Applying {
    state: State,
    id: String,
    began: Time,
    survey: Arc<Survey>,
    routes: PathMap<Route>,
    to_hold: Vec<Held>,
    /// The guarded files that pass, or that the user has named.
    allowed: Vec<Change>,
    /// Directories that arrive whole, with whatever a session has put in them.
    pub(crate) unscreened: Vec<PathBuf>,
    _session_file: File,
}

impl Applying {
    pub(crate) fn begin(beginning: &Beginning<'_>) -> io::Result<Self> {
        let mut state = State::open(beginning.repository, &beginning.directories)?;
        let began = node::now();
        let (session_file, routes) = state.begin_session(beginning)?;
        session_file.set_modified(SystemTime::now() + LONGEST_APPLY)?;
        let id = beginning.id.into();
        Ok(Self {
            state,
            id,
            began,
            survey: beginning.survey.clone(),
            routes,
            to_hold: Vec::new(),
            allowed: Vec::new(),
            unscreened: Vec::new(),
            _session_file: session_file,
        })
    }

    pub(crate) fn store(&self) -> &Store {
        &self.state.store
    }

    /// If no session is running, whatever the host's files hold now has been accepted.
    pub(crate) fn is_alone(&self) -> bool {
        self.state.run.sessions.len() == 1
    }

    /// Whether [`Self::screen`] will judge a change to `path`, and so need its content in [`Self::store`].
    pub(crate) fn guards(&self, path: &Path) -> bool {
        route_of(&self.routes, &self.state.run.scopes, path).is_some()
    }

    /// Returns the changes that are to be written, and the paths of those that are held in full.
    pub(crate) fn screen(
        &mut self,
        changes: Vec<Change>,
        named: &[PathBuf],
    ) -> io::Result<(Vec<Change>, Vec<PathBuf>)> {
        let mut judge = Judge::default();
        let mut to_write = Vec::new();
        let mut withheld = Vec::new();
        let relocated = self.with_their_directories(&changes);
        for mut change in changes {
            let [before, after] = [&change.before, &change.after]
                .map(|it| it.clone().filter(|it| !it.is_directory()));
            let Some(route) = route_of(&self.routes, &self.state.run.scopes, &change.path)
                .filter(|_| before != after && !relocated.contains(&change.path))
            else {
                to_write.push(change);
                continue;
            };
            self.keep_contents(&change)?;
            let case = Case {
                path: &change.path,
                before: before.as_ref(),
                after: after.as_ref(),
                route: &route,
            };
            let verdict = if named.contains(&change.path) {
                Verdict::Passes
            } else {
                judge.verdict(&self.state, case)
            };
            if verdict != Verdict::Passes {
                let passing = self.state.passing_part(&verdict, case)?;
                let held = new_held(
                    &change.path,
                    passing.clone(),
                    after,
                    Author::Session,
                    &self.routes,
                    Some(&route),
                );
                self.to_hold.push(held);
                if passing == before {
                    withheld.push(change.path);
                    continue;
                }
                change.after = passing;
            }
            change.placement = self.state.placement_for(&change);
            self.allowed.push(change.clone());
            to_write.push(change);
        }
        Ok((to_write, withheld))
    }

    /// The files that go with their whole directory, and the new ones that have the same content. The check
    /// afterwards can tell whether those have only moved.
    fn with_their_directories(&self, changes: &[Change]) -> HashSet<PathBuf> {
        let removed = changes.iter().filter(|it| it.was_directory() && it.after.is_none());
        let removed: HashSet<&PathBuf> = removed.map(|change| &change.path).collect();
        let goes_with_its_site = |change: &&Change| {
            let reach = self.routes.nearest(&change.path).map(|(_, route)| &route.reach);
            matches!(reach, Some(Reach::Found(site)) if removed.contains(site))
        };
        let gone: Vec<&Change> = changes.iter().filter(goes_with_its_site).collect();
        let contents: HashSet<_> =
            gone.iter().filter_map(|it| it.before.as_ref()?.blob()).collect();
        let arrives = |change: &&Change| {
            change.before.is_none()
                && self.routes.nearest(&change.path).is_none()
                && change
                    .after
                    .as_ref()
                    .and_then(Node::blob)
                    .is_some_and(|it| contents.contains(&it))
        };
        changes.iter().filter(arrives).chain(gone).map(|change| change.path.clone()).collect()
    }

    fn keep_contents(&self, change: &Change) -> io::Result<()> {
        let keep = |path: &Path| self.state.store.add(&pinfold_sys::open_real_file(path)?);
        if change.before.as_ref().and_then(Node::blob).is_some() {
            keep(&change.path)?;
        }
        if let Placement::FromFile { source, .. } = &change.placement {
            keep(Path::new(&source.0))?;
        }
        Ok(())
    }

    /// `written` are the paths that were changed, or `None` if the apply was given up.
    pub(crate) fn finish(mut self, written: Option<&HashSet<PathBuf>>) -> io::Result<Report> {
        if written.is_some() {
            for Change { path, after, .. } in std::mem::take(&mut self.allowed) {
                if let Some(blob) = after.as_ref().and_then(Node::blob) {
                    self.state.record.tips.note_users_content(blob);
                }
                self.state.record.files.set(&path, after.map(Known::unread));
            }
            for held in std::mem::take(&mut self.to_hold) {
                self.state.record.add_held(held);
            }
        }
        let unscreened = std::mem::take(&mut self.unscreened);
        let is_applied = |path: &Path| {
            let is_unscreened = || unscreened.iter().any(|directory| path.starts_with(directory));
            written.is_some_and(|written| written.contains(path) || is_unscreened())
        };
        let found = self.state.find_sites(Some(&self.survey));
        let scopes = self.state.run.scopes.clone();
        let attribution = Attribution { witness: None, since: 0, ended_by: None };
        let mut check =
            Check::new(&mut self.state, Occasion::End { since: self.began }, attribution);
        check.note_fault(found);
        check.applied = Some(&is_applied);
        for scope in &scopes {
            check.walk(scope);
        }
        let (outcome, routes) = check.finish();
        self.state.conclude(&[self.id], self.began, outcome, &routes)
    }
}
