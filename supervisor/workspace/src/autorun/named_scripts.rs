//! Visiting the scripts that auto-run files name.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use pinfold_policy::Kind;

use super::commands::{self, Places};
use super::walk::{Reach, Visit, Walk};
use super::{Route, Rule};
use crate::names::lies_among_packages;

/// A script may name further scripts, without end.
const MOST_SCRIPTS: usize = 4096;

/// A script that has been named and not yet visited.
pub(super) struct Script {
    path: PathBuf,
    /// The directory that it runs in, if that is known.
    project: Option<PathBuf>,
    route: Route,
}

impl Walk<'_> {
    /// Notes what the accepted files at or beneath a real path name. `project` is where they run.
    pub(super) fn note_scripts_in(&mut self, real: &Path, project: Option<&Path>) {
        if !self.scope.exposes(real) {
            if let Some(text) = commands::may_name_scripts(real).then(|| self.read(real)).flatten()
            {
                self.note_scripts_of(real, &text, project);
            }
            return;
        }
        for file in self.inspector.recorded_files(real, commands::may_name_scripts) {
            let text = self.inspector.accepted_file(&file).unwrap_or_default();
            self.note_scripts_of(&file, &text, project);
        }
    }

    /// Notes what one command line names.
    pub(super) fn note_scripts_in_line(&mut self, line: &[u8], project: &Path, is_urgent: bool) {
        let places = Places { project: Some(project), beside: project, home: &self.scope.home };
        self.note(commands::in_line(line, places), Some(project), is_urgent);
    }

    fn note_scripts_of(&mut self, file: &Path, text: &[u8], project: Option<&Path>) {
        let beside = file.parent().unwrap_or(file);
        let places = Places { project, beside, home: &self.scope.home };
        self.note(commands::in_file(file, text, places), project, false);
    }

    fn note(&mut self, paths: Vec<PathBuf>, project: Option<&Path>, is_urgent: bool) {
        let route = Route { is_urgent, reach: Reach::Named, ..self.route(Rule::Exact) };
        let script = |path| Script { path, project: project.map(Into::into), route: route.clone() };
        self.scripts.extend(paths.into_iter().filter(|path| !is_installed(path)).map(script));
    }

    /// It comes last, so that a file which is guarded in its own right keeps its own rule.
    pub(super) fn visit_scripts(&mut self) {
        let mut seen = HashSet::new();
        while let Some(Script { path, project, route }) = self.scripts.pop() {
            self.tree.clone_from(&route.tree);
            self.reach = Reach::Named;
            let Some(real) = self.follow_for(&path, route.is_urgent) else { continue };
            let is_guarded_already = real.ancestors().any(|outer| {
                let visit = |is_urgent| Visit::All { path: outer.into(), is_urgent };
                self.visited.contains(&visit(true)) || self.visited.contains(&visit(false))
            });
            if !self.scope.exposes(&real)
                || is_guarded_already
                || self.kind(&real) == Some(Kind::Directory)
                || seen.len() == MOST_SCRIPTS
                || !seen.insert((real.clone(), project.clone(), route.is_urgent))
            {
                continue;
            }
            if let Some(text) = self.visit_file(&real, &route) {
                self.note_scripts_of(&real, &text, project.as_deref());
                // Some tools go to a script's directory to run it, as direnv does.
                self.note_scripts_of(&real, &text, real.parent());
            }
        }
    }
}

/// Whether it is a package's program, which every install may write again. This goes by names alone,
/// since a session can make any directory look like a virtual environment.
fn is_installed(path: &Path) -> bool {
    let mut names = path.iter().rev().map(OsStr::to_string_lossy);
    let is_in_an_environment = names.next().is_some_and(|name| !name.starts_with("activate"))
        && names.next().is_some_and(|name| name == "bin")
        && names.next().is_some_and(|name| name.contains("venv"));
    is_in_an_environment || lies_among_packages(path)
}
