//! Visiting the scripts that auto-run files name.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use pinfold_policy::Kind;

use super::commands::{self, Places};
use super::walk::{Reach, Visit, Walk};
use super::{Route, Rule};
use crate::names::lies_among_packages;

/// A script may name further scripts, without end. To pass over any would leave it unguarded.
const MOST_SCRIPTS: usize = 1 << 16;

const SCRIPT_ENDINGS: &str = "cjs js mjs py pyz ts";

/// An interpreter that is given a directory runs one of these.
const ENTRY_POINTS: [&str; 2] = ["__main__.py", "index.js"];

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
    pub(super) fn note_scripts_in_line(
        &mut self,
        line: &[u8],
        config: &Path,
        project: &Path,
        is_urgent: bool,
    ) {
        let places = Places { project: Some(project), beside: project, home: &self.scope.home };
        self.note(commands::in_line(line, places), config, Some(project), is_urgent);
    }

    fn note_scripts_of(&mut self, file: &Path, text: &[u8], project: Option<&Path>) {
        let beside = file.parent().unwrap_or(file);
        let places = Places { project, beside, home: &self.scope.home };
        self.note(commands::in_file(file, text, places), file, project, false);
    }

    fn note(
        &mut self,
        paths: Vec<PathBuf>,
        named_by: &Path,
        project: Option<&Path>,
        is_urgent: bool,
    ) {
        for path in paths.into_iter().filter(|path| !is_installed(path)) {
            // An environment's `activate` goes when that is removed or made anew.
            let rule = if is_in_an_environment(&path) { Rule::Program } else { Rule::Exact };
            let route =
                Route { is_urgent, reach: Reach::Named(named_by.into()), ..self.route(rule) };
            self.scripts.push(Script { path, project: project.map(Into::into), route });
        }
    }

    /// It comes last, so that a file which is guarded in its own right keeps its own rule.
    pub(super) fn visit_scripts(&mut self) {
        let mut seen = HashSet::new();
        while let Some(Script { path, project, route }) = self.scripts.pop() {
            self.tree.clone_from(&route.tree);
            self.reach.clone_from(&route.reach);
            let Some(real) = self.follow_for(&path, route.is_urgent) else { continue };
            let is_guarded_already = real.ancestors().any(|outer| {
                let visit = |is_urgent| Visit::All { path: outer.into(), is_urgent };
                self.visited.contains(&visit(true)) || self.visited.contains(&visit(false))
            });
            let is_new = seen.insert((real.clone(), project.clone(), route.is_urgent));
            if !self.scope.exposes(&real) || is_guarded_already || !is_new {
                continue;
            }
            if seen.len() > MOST_SCRIPTS {
                let cause = format!("they name more than {MOST_SCRIPTS} scripts");
                return self.inspector.fail(std::io::Error::other(cause));
            }
            if self.kind(&real) == Some(Kind::Directory) {
                self.visit_named_directory(&real, project, route);
            } else if let Some(text) = self.visit_file(&real, &route) {
                self.note_scripts_of(&real, &text, project.as_deref());
                // Some tools go to a script's directory to run it, as direnv does.
                self.note_scripts_of(&real, &text, real.parent());
            }
        }
    }

    /// One that has taken a script's place is guarded whole. Any other may hold all of the project.
    fn visit_named_directory(&mut self, real: &Path, project: Option<PathBuf>, route: Route) {
        // A project may itself be called `next.js`.
        let is_named_as_a_script =
            real.extension().is_some_and(|it| SCRIPT_ENDINGS.split(' ').any(|ending| it == ending))
                && !project.as_ref().is_some_and(|project| project.starts_with(real));
        if is_named_as_a_script || self.inspector.accepted_file(real).is_some() {
            return self.visit_all(real, &route);
        }
        for name in ENTRY_POINTS {
            self.scripts.push(Script {
                path: real.join(name),
                project: project.clone(),
                route: route.clone(),
            });
        }
    }
}

/// Whether it is a package's program, which every install may write again.
fn is_installed(path: &Path) -> bool {
    let is_for_the_shell = path.file_stem().is_some_and(|name| name == "activate");
    (is_in_an_environment(path) && !is_for_the_shell) || lies_among_packages(path)
}

/// This goes by names alone, since a session can make any directory look like a virtual environment.
fn is_in_an_environment(path: &Path) -> bool {
    let mut names = path.iter().rev().skip(1).map(OsStr::to_string_lossy);
    names.next().is_some_and(|name| name == "bin")
        && names.next().is_some_and(|name| name.contains("venv"))
}
