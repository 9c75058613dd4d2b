//! The Makefiles and justfiles whose recipes a guarded command runs.
//!
//! Any line outside a recipe can run something, so all of such a file is guarded but the recipes that the
//! command cannot come to.

#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod reading;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use self::reading::Recipes;
use super::Rule;
use super::commands::{Runner, Tasks};
use super::named_scripts::Origin;
use super::walk::Walk;
use crate::names::fold;

/// Make takes the first of these that exists.
const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

/// Just takes these in any case.
const JUSTFILES: [&str; 2] = ["justfile", ".justfile"];

/// The recipes that are asked for. The empty name stands for the first in the file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Goals {
    runner: Runner,
    names: BTreeSet<String>,
}

impl Goals {
    fn of(tasks: &Tasks) -> Self {
        let first = tasks.names.is_empty().then(String::new);
        Self { runner: tasks.runner, names: tasks.names.iter().cloned().chain(first).collect() }
    }

    /// `None` if they are for different programs.
    pub(super) fn with(&self, other: &Self) -> Option<Self> {
        (self.runner == other.runner)
            .then(|| Self { runner: self.runner, names: &self.names | &other.names })
    }

    /// Whether only comments differ, and recipes that these cannot come to.
    pub(super) fn are_untouched(&self, before: &[u8], after: &[u8]) -> bool {
        let guarded = |text| {
            Recipes::read(self.runner, str::from_utf8(text).ok()?).guarded_lines(&self.names)
        };
        guarded(before).is_some_and(|before| Some(before) == guarded(after))
    }
}

impl Walk<'_> {
    pub(super) fn visit_recipes(&mut self, tasks: &Tasks, origin: &Origin) {
        let goals = Goals::of(tasks);
        let start = &tasks.directory;
        if let Some(file) = &tasks.file {
            let is_beside = tasks.runner == Runner::Just;
            let directory = file.parent().filter(|_| is_beside).unwrap_or(start);
            self.visit_recipe_file(file, directory, &goals, origin);
        } else if tasks.runner == Runner::Make {
            for name in MAKEFILES {
                self.visit_recipe_file(&start.join(name), start, &goals, origin);
            }
        } else {
            for directory in start.ancestors().take_while(|it| self.scope.exposes(it)) {
                let mut is_found = false;
                for file in self.justfiles_in(directory) {
                    is_found |= self.visit_recipe_file(&file, directory, &goals, origin);
                }
                if is_found {
                    break;
                }
            }
        }
    }

    fn justfiles_in(&mut self, directory: &Path) -> BTreeSet<PathBuf> {
        let mut names = self.inspector.recorded_names(directory);
        names.extend(self.list(directory).iter().map(|(name, _)| name.clone()));
        names.retain(|name| JUSTFILES.contains(&&*fold(name)));
        names.extend(JUSTFILES.map(Into::into));
        names.iter().map(|name| directory.join(name)).collect()
    }

    /// Visits a file with those that it includes. Returns whether the search for one ends here.
    fn visit_recipe_file(
        &mut self,
        path: &Path,
        directory: &Path,
        goals: &Goals,
        origin: &Origin,
    ) -> bool {
        let mut all = String::new();
        let mut main = None;
        let mut seen = HashSet::new();
        let mut pending = vec![(path.to_owned(), Rule::Recipes(goals.clone()))];
        while let Some((path, rule)) = pending.pop() {
            let Some(real) = self.follow_for(&path, false) else { continue };
            if !seen.insert(real.clone()) || self.is_left_to_sessions(&real, origin) {
                continue;
            }
            let Some(text) = self.visit_named_file(&real, &origin.route(rule)) else { continue };
            let text = String::from_utf8_lossy(&text);
            let start = if goals.runner == Runner::Make {
                directory
            } else {
                real.parent().unwrap_or(directory)
            };
            let included = Recipes::read(goals.runner, &text).included();
            pending.extend(included.iter().map(|name| (start.join(name), Rule::Exact)));
            all.extend([&text, "\n"]);
            main.get_or_insert(real);
        }
        let Some(main) = main else { return false };
        let recipes = Recipes::read(goals.runner, &all);
        let inner = origin.of_a_task(&main, directory);
        for line in recipes.commands(&goals.names) {
            self.note_line(line.as_bytes(), &inner);
        }
        !all.lines().any(|line| line.starts_with("set fallback"))
    }
}
