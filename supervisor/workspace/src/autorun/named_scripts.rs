//! Visiting the scripts that auto-run files name.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::{Kind, Refusal, printable};

use super::commands::{self, Limit, MOST_NAMED, Named, Places, Runner, Tasks};
use super::everyday_code::{is_a_test, is_everyday_code, is_part_of_the_tool};
use super::walk::{Reach, Visit, Walk};
use super::{Route, Rule, WorkTree};
use crate::names::lies_among_packages;

const SCRIPT_ENDINGS: &str = "cjs js mjs py pyz ts";

/// An interpreter that is given a directory runs one of these.
const ENTRY_POINTS: [&str; 2] = ["__main__.py", "index.js"];

/// What has been named and not yet visited.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Lead {
    Script(PathBuf),
    Tasks(Tasks),
}

/// How far a script is from an auto-run file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Way {
    /// Only commands lead to it.
    Direct,
    /// A task or an import is on the way to the command that names it.
    Indirect,
    Imported,
}

/// How a script comes to run.
#[derive(Clone)]
pub(super) struct Origin {
    pub(super) named_by: PathBuf,
    /// The directory that it runs in, if that is known.
    project: Option<PathBuf>,
    tree: Option<WorkTree>,
    is_urgent: bool,
    way: Way,
    /// For an imported module, the directories in which Python looks for what that imports in turn.
    pub(super) python_roots: Vec<PathBuf>,
}

impl Origin {
    pub(super) fn route(&self, rule: Rule) -> Route {
        let reach = Reach::Named(self.named_by.clone());
        Route { rule, is_urgent: self.is_urgent, tree: self.tree.clone(), reach }
    }

    /// That of what a task in `file` names, which runs in `directory`.
    pub(super) fn of_a_task(&self, file: &Path, directory: &Path) -> Self {
        Self { project: Some(directory.into()), way: Way::Indirect, ..self.within(file) }
    }

    /// That of what a command in `file` names.
    fn within(&self, file: &Path) -> Self {
        let way = if self.way == Way::Direct { Way::Direct } else { Way::Indirect };
        Self {
            named_by: file.into(),
            is_urgent: false,
            way,
            python_roots: Vec::new(),
            ..self.clone()
        }
    }
}

impl Walk<'_> {
    /// Notes what the accepted files at or beneath a real path name. `project` is where they run.
    pub(super) fn note_scripts_in(&mut self, real: &Path, project: Option<&Path>) {
        let files = if self.scope.exposes(real) {
            self.inspector.recorded_files(real, commands::may_name_scripts)
        } else {
            commands::may_name_scripts(real).then(|| real.to_owned()).into_iter().collect()
        };
        for file in files {
            if let Some(text) = self.accepted_text(&file) {
                let origin = self.origin(&file, project, false);
                self.note_scripts_of(&file, &text, &origin);
            }
        }
    }

    /// Notes what a command line in git's `config` names.
    pub(super) fn note_scripts_in_line(
        &mut self,
        line: &[u8],
        config: &Path,
        project: &Path,
        is_urgent: bool,
    ) {
        self.note_line(line, &self.origin(config, Some(project), is_urgent));
    }

    pub(super) fn note_line(&mut self, line: &[u8], origin: &Origin) {
        let project = origin.project.as_deref();
        let beside = project.unwrap_or(&origin.named_by);
        self.note(
            commands::in_line(line, Places { project, beside, home: &self.scope.home }),
            origin,
        );
    }

    fn origin(&self, named_by: &Path, project: Option<&Path>, is_urgent: bool) -> Origin {
        Origin {
            named_by: named_by.into(),
            project: project.map(Into::into),
            tree: self.tree.clone(),
            is_urgent,
            way: Way::Direct,
            python_roots: Vec::new(),
        }
    }

    /// `origin` is the file's own.
    fn note_scripts_of(&mut self, file: &Path, text: &[u8], origin: &Origin) {
        let beside = file.parent().unwrap_or(file);
        let project = origin.project.as_deref();
        let places = Places { project, beside, home: &self.scope.home };
        let inner = origin.within(file);
        self.note(commands::in_file(file, text, places), &inner);

        let imports = commands::imports_of(file, text);
        if imports.is_empty() || is_a_test(file, self.top_of(origin)) {
            return;
        }
        let mut python_roots = origin.python_roots.clone();
        if python_roots.is_empty() {
            python_roots.push(beside.into());
            // It may have been started with `-m`, from the project's directory.
            python_roots.extend(project.filter(|it| *it != beside).map(Into::into));
        }
        let of_modules = Origin { way: Way::Imported, python_roots, ..inner };
        for import in &imports {
            self.note_import(import, &of_modules);
        }
    }

    fn note(&mut self, named: Result<Vec<Named>, Limit>, origin: &Origin) {
        let named = match named {
            Ok(named) => named,
            Err(limit) => return self.give_up(&origin.named_by, limit),
        };
        for named in named {
            match named {
                Named::File(path) => self.note_script(path, origin),
                Named::Tasks(tasks) => self.leads.push((Lead::Tasks(tasks), origin.clone())),
            }
        }
    }

    pub(super) fn note_script(&mut self, path: PathBuf, origin: &Origin) {
        if !is_installed(&path) {
            self.leads.push((Lead::Script(path), origin.clone()));
        }
    }

    /// Fails the walk, since what `file` names would otherwise go unguarded.
    pub(super) fn give_up(&mut self, file: &Path, limit: Limit) {
        let cause =
            format!("cannot tell what {} runs: {limit}", printable(&file.to_string_lossy()));
        let refusal = Refusal::new(cause, "simplify that file or split it, outside any session");
        self.inspector.fail(io::Error::other(refusal));
    }

    /// It comes last, so that a file which is guarded in its own right keeps its own rule.
    pub(super) fn visit_scripts(&mut self) {
        let mut seen = HashSet::new();
        while let Some((lead, origin)) = self.leads.pop() {
            self.tree.clone_from(&origin.tree);
            self.reach = Reach::Named(origin.named_by.clone());
            let lead = match lead {
                Lead::Script(path) => match self.follow_for(&path, origin.is_urgent) {
                    Some(real) if self.is_left_to_sessions(&real, &origin) => {
                        self.guard_against_a_new_package(&real, &origin);
                        continue;
                    }
                    Some(real) => Lead::Script(real),
                    None => continue,
                },
                Lead::Tasks(tasks) => match self.follow_for(&tasks.directory, false) {
                    Some(directory) => Lead::Tasks(Tasks { directory, ..tasks }),
                    None => continue,
                },
            };
            let Origin { project, is_urgent, way, python_roots, .. } = origin.clone();
            if !seen.insert((lead.clone(), project, is_urgent, way, python_roots)) {
                continue;
            }
            if seen.len() > MOST_NAMED {
                self.give_up(&origin.named_by, Limit::Scripts);
                break;
            }
            match lead {
                Lead::Script(real) => self.visit_script(&real, &origin),
                Lead::Tasks(tasks) if matches!(tasks.runner, Runner::Make | Runner::Just) => {
                    self.visit_recipes(&tasks, &origin);
                }
                Lead::Tasks(tasks) => self.visit_package_scripts(&tasks, &origin),
            }
        }
        self.guard_package_scripts();
    }

    fn visit_script(&mut self, real: &Path, origin: &Origin) {
        if !self.scope.exposes(real) || self.is_guarded_whole(real) {
            return;
        }
        // An environment's `activate` goes when that is removed or made anew.
        let route =
            origin.route(if is_in_an_environment(real) { Rule::Program } else { Rule::Exact });
        if self.kind(real) == Some(Kind::Directory) {
            return self.visit_named_directory(real, origin, &route);
        }
        let Some(text) = self.visit_named_file(real, &route) else { return };
        self.note_scripts_of(real, &text, origin);
        // Some tools go to a script's directory to run it, as direnv does.
        if origin.project.as_deref() != real.parent() && !commands::has_imports(real, &text) {
            let project = real.parent().map(Into::into);
            self.note_scripts_of(real, &text, &Origin { project, ..origin.clone() });
        }
    }

    /// Guards a file, unless that is done already, and returns its accepted text.
    pub(super) fn visit_named_file(&mut self, real: &Path, route: &Route) -> Option<Vec<u8>> {
        if !self.is_guarded_whole(real) {
            self.guard_file(real, route);
        }
        self.accepted_text(real)
    }

    pub(super) fn is_guarded_whole(&self, real: &Path) -> bool {
        real.ancestors().any(|outer| {
            let visit = |is_urgent| Visit::All { path: outer.into(), is_urgent };
            self.visited.contains(&visit(true)) || self.visited.contains(&visit(false))
        })
    }

    /// Whether it is the project's own code, and no auto-run file names it itself.
    pub(super) fn is_left_to_sessions(&self, real: &Path, origin: &Origin) -> bool {
        let Origin { named_by, project, way, .. } = origin;
        let top = self.top_of(origin);
        match way {
            Way::Direct => false,
            Way::Imported if !is_part_of_the_tool(real, named_by, project.as_deref(), top) => true,
            _ => is_everyday_code(real, named_by, top),
        }
    }

    fn top_of<'o>(&'o self, origin: &'o Origin) -> &'o Path {
        origin.tree.as_ref().map_or(self.scope.workspace(), |tree| &tree.top)
    }

    /// One that has taken a script's place is guarded whole. Any other may hold all of the project.
    fn visit_named_directory(&mut self, real: &Path, origin: &Origin, route: &Route) {
        // A project may itself be called `next.js`.
        let is_named_as_a_script =
            real.extension().is_some_and(|it| SCRIPT_ENDINGS.split(' ').any(|ending| it == ending))
                && !origin.project.as_ref().is_some_and(|project| project.starts_with(real));
        if is_named_as_a_script || self.inspector.open_accepted(real).is_some() {
            return self.visit_all(real, route);
        }
        for name in ENTRY_POINTS {
            self.note_script(real.join(name), origin);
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
