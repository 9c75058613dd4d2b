//! Visiting the listed files of each site: a directory, at any depth, that has the name of one in it.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use pinfold_policy::{Kind, wildcard};

use super::Rule;
use super::listed::Pattern;
use super::walk::{Reach, Visit, Walk};
use crate::names::fold;

/// An editor asks these for the status by itself, as it does git.
const VERSION_CONTROL: [&str; 3] = [".hg", ".jj", ".sl"];

/// The names that a directory has or has on record, by their folds.
pub(super) type Names = Rc<HashMap<String, Vec<OsString>>>;

/// One pattern, as far as it has been followed from its site.
#[derive(Clone, Copy)]
struct Progress<'a> {
    site: &'a Path,
    pattern: &'a Pattern,
    depth: usize,
}

impl Walk<'_> {
    /// Call it once the work trees have been visited.
    pub(super) fn visit_sites(&mut self, sites: &[PathBuf]) {
        for site in sites {
            self.tree = site.ancestors().find_map(|top| self.trees.get(top)).cloned();
            self.reach = Reach::Found(site.clone());
            // A site may be a link, which this guards.
            let Some(real) = self.follow_for(site, false) else { continue };
            if self.kind(&real) != Some(Kind::Directory) {
                // Its files went with it, which runs nothing. If they come back, they are compared again.
                for file in self.inspector.recorded_files(site, |_| true) {
                    self.inspector.guard(&file, &self.route(Rule::Listed(file.clone())));
                }
            } else if real == *site && self.scope.listing_of(site).is_none() {
                self.visit_site(site, false);
            }
        }
    }

    /// With `guards_absent`, a listed file that is not there is guarded too.
    pub(super) fn visit_site(&mut self, site: &Path, guards_absent: bool) {
        if !self.scope.exposes(site) || !self.visited.insert(Visit::Site(site.into())) {
            return;
        }
        let names = self.names_in(site);
        for pattern in self.scope.listed.patterns() {
            let Some(top) = pattern.folds.first() else { continue };
            if guards_absent || top.contains('*') || names.contains_key(top) {
                self.reach = Reach::Found(site.into());
                self.visit_pattern(site, site, Progress { site, pattern, depth: 0 });
            }
        }
        self.reach = Reach::Fixed;
    }

    /// `directory` is real, and was reached as `spelling`.
    fn visit_pattern(&mut self, directory: &Path, spelling: &Path, progress: Progress<'_>) {
        let Progress { site, pattern, depth } = progress;
        let names = self.names_in(directory);
        let part = &pattern.folds[depth];
        let matching: Vec<&OsString> = if part.contains('*') {
            let all = names.iter().filter(|(name, _)| wildcard::matches(part, name));
            all.flat_map(|(_, spellings)| spellings).collect()
        } else {
            names.get(part).into_iter().flatten().collect()
        };
        let is_urgent = VERSION_CONTROL.contains(&&*pattern.folds[0]);
        let route_to = |walk: &Self, name: PathBuf| super::Route {
            is_urgent,
            ..walk.route(Rule::Listed(name))
        };
        if matching.is_empty() && !pattern.has_a_wildcard() {
            let rest: PathBuf = pattern.names().skip(depth).collect();
            let absent = directory.join(&rest);
            if self.scope.exposes(&absent) {
                self.inspector.guard(&absent, &route_to(self, spelling.join(rest)));
            }
        }
        for name in matching {
            let path = directory.join(name);
            let Some(real) = self.follow_for(&path, is_urgent) else { continue };
            let reach = self.reach.clone();
            // What a link leads to was not looked for by its own name.
            if real != path {
                self.reach = Reach::Fixed;
            }
            if depth + 1 == pattern.folds.len() {
                self.visit_all(&real, &route_to(self, spelling.join(name)));
                self.note_scripts_in(&real, Some(site));
            } else if is_urgent && self.is_file(&real) {
                // Jujutsu takes a file in this place for a pointer to another repository.
                self.visit_file(&real, &self.urgent_route(Rule::Exact));
            } else {
                self.visit_pattern(
                    &real,
                    &spelling.join(name),
                    Progress { depth: depth + 1, ..progress },
                );
            }
            self.reach = reach;
        }
    }

    fn names_in(&mut self, real: &Path) -> Names {
        if let Some(names) = self.names.get(real) {
            return names.clone();
        }
        let mut all = self.inspector.recorded_names(real);
        all.extend(self.list(real).iter().map(|(name, _)| name.clone()));
        let mut names: HashMap<String, Vec<OsString>> = HashMap::new();
        for name in all {
            names.entry(fold(&name)).or_default().push(name);
        }
        self.names.entry(real.into()).or_insert(names.into()).clone()
    }
}
