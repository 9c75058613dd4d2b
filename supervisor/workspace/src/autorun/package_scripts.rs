//! The scripts in `package.json` that a guarded command runs. Only their keys are guarded, so the rest of
//! the file can be changed with no question.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use pinfold_policy::{Kind, wildcard};
use serde_json::{Value, json};

use super::commands::{self, Runner, Tasks};
use super::json::{self, Object};
use super::named_scripts::Origin;
use super::walk::Walk;
use super::{Format, OnConflict, Route, Rule, Verdict};
use crate::names::is_package_directory;

const MANIFEST: &str = "package.json";

/// The manifests that one walk has come to, by their real paths.
pub(super) type Manifests = BTreeMap<PathBuf, Manifest>;

pub(super) struct Manifest {
    /// `None` if there is no such file.
    accepted: Option<Rc<Object>>,
    route: Route,
    /// The scripts that are guarded so far.
    names: BTreeSet<String>,
}

impl Walk<'_> {
    pub(super) fn visit_package_scripts(&mut self, tasks: &Tasks, origin: &Origin) {
        // A package manager goes up to the nearest manifest, and further for that of the workspace.
        for directory in tasks.directory.ancestors().take_while(|it| self.scope.exposes(it)) {
            let Some(manifest) = self.visit_scripts_of(directory, &tasks.names, origin) else {
                continue;
            };
            if tasks.runner == Runner::Package {
                return;
            }
            let members = self.members(directory, &manifest);
            for member in &members {
                self.visit_scripts_of(member, &tasks.names, origin);
            }
            if !members.is_empty() {
                return;
            }
        }
    }

    /// Call it once no more scripts can be found.
    pub(super) fn guard_package_scripts(&mut self) {
        for (path, Manifest { route, names, .. }) in std::mem::take(&mut self.manifests) {
            if !self.is_guarded_whole(&path) {
                self.inspector.guard(&path, &Route { rule: Rule::PackageScripts(names), ..route });
            }
        }
    }

    /// Returns the accepted manifest of `directory`, if it has one.
    fn visit_scripts_of(
        &mut self,
        directory: &Path,
        names: &[String],
        origin: &Origin,
    ) -> Option<Rc<Object>> {
        let real = self.follow_for(&directory.join(MANIFEST), false)?;
        if !self.manifests.contains_key(&real) {
            let route = origin.route(Rule::PackageScripts(BTreeSet::new()));
            let accepted = self.visit_named_file(&real, &route).map(|text| {
                Rc::new(match commands::json(&text) {
                    Ok(Some(Value::Object(manifest))) => manifest,
                    Ok(_) => Object::new(),
                    Err(limit) => {
                        self.give_up(&real, limit);
                        Object::new()
                    }
                })
            });
            self.manifests
                .insert(real.clone(), Manifest { accepted, route, names: BTreeSet::new() });
        }
        let manifest = self.manifests.get_mut(&real)?;
        let with_hooks =
            names.iter().flat_map(|name| ["", "pre", "post"].map(|hook| format!("{hook}{name}")));
        let new: Vec<String> =
            with_hooks.filter(|name| manifest.names.insert(name.clone())).collect();
        let accepted = manifest.accepted.clone()?;
        let inner = origin.of_a_task(&real, directory);
        for line in scripts_among(&accepted, &new).into_values().filter_map(Value::as_str) {
            self.note_line(line.as_bytes(), &inner);
        }
        Some(accepted)
    }

    /// The directories of the packages of the workspace at `top`.
    fn members(&mut self, top: &Path, manifest: &Object) -> Vec<PathBuf> {
        let for_pnpm = self.follow_for(&top.join("pnpm-workspace.yaml"), false);
        let for_pnpm = for_pnpm.filter(|real| self.is_file(real)).map(|real| {
            // If the list cannot be read, any directory may be on it.
            let document = self.read(&real).and_then(|text| commands::yaml(&text).ok());
            document.map_or_else(|| json!([{ "packages": ["**"] }]), Option::unwrap_or_default)
        });
        let workspaces = manifest.get("workspaces").unwrap_or(&Value::Null);
        let lists =
            [workspaces, &workspaces["packages"], &for_pnpm.unwrap_or_default()[0]["packages"]];
        let patterns =
            lists.into_iter().filter_map(Value::as_array).flatten().filter_map(Value::as_str);

        let mut members = Vec::new();
        for pattern in patterns.filter(|pattern| !pattern.starts_with('!')) {
            let parts = parts_of(pattern);
            let mut pending = vec![(top.to_owned(), 0)];
            let mut seen = HashSet::new();
            while let Some((directory, depth)) = pending.pop() {
                let Some(real) = self.follow_for(&directory, false) else { continue };
                if !self.scope.exposes(&real) || !seen.insert((real.clone(), depth)) {
                    continue;
                }
                let Some(&part) = parts.get(depth) else {
                    members.push(real);
                    continue;
                };
                let is_any_depth = part == "**";
                if is_any_depth || !part.contains('*') {
                    pending.push((real.join(if is_any_depth { "." } else { part }), depth + 1));
                }
                for (name, kind) in self.list(&real).iter().filter(|_| part.contains('*')) {
                    let is_passed_over =
                        is_package_directory(name) || name.as_encoded_bytes().starts_with(b".");
                    if *kind == Kind::Directory
                        && !is_passed_over
                        && (is_any_depth || wildcard::matches(part, name))
                    {
                        pending.push((real.join(name), depth + usize::from(!is_any_depth)));
                    }
                }
            }
        }
        members
    }
}

/// The parts of a pattern for a workspace's packages. One with more syntax than `*` is widened to match any name.
fn parts_of(pattern: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for part in pattern.split('/').filter(|part| !matches!(*part, "" | ".")) {
        let has_a_slash_in_braces = part.matches('{').count() > part.matches('}').count();
        if has_a_slash_in_braces {
            parts.push("**");
            break;
        }
        parts.push(if part.contains(['{', '[', '(', '?']) { "*" } else { part });
    }
    parts
}

/// The scripts that have one of these names. A name may have a `*`.
fn scripts_among<'m, 'n>(
    manifest: &'m Object,
    names: impl IntoIterator<Item = &'n String>,
) -> BTreeMap<&'m String, &'m Value> {
    let Some(Value::Object(scripts)) = manifest.get("scripts") else { return BTreeMap::new() };
    let mut found = BTreeMap::new();
    for name in names {
        if name.contains('*') {
            found.extend(scripts.iter().filter(|(key, _)| wildcard::matches(name, key)));
        } else {
            found.extend(scripts.get_key_value(name));
        }
    }
    found
}

/// All of a change passes, but for what it does to the scripts of these `names`.
pub(super) fn judge(names: &BTreeSet<String>, before: &[u8], after: &[u8]) -> Verdict {
    let (Some(old), Some(new)) = (json::parse(before, false), json::parse(after, false)) else {
        return Verdict::Held;
    };
    let (old_scripts, new_scripts) = (scripts_among(&old, names), scripts_among(&new, names));
    if old_scripts == new_scripts {
        return Verdict::Passes;
    }
    let mut passing = new.clone();
    let Some(Value::Object(scripts)) = passing.get_mut("scripts") else { return Verdict::Held };
    scripts.retain(|name, _| !new_scripts.contains_key(name));
    scripts.extend(old_scripts.iter().map(|(name, line)| ((*name).clone(), (*line).clone())));
    if passing == old {
        return Verdict::Held;
    }
    // Merging keeps the layout. The result is read again, since a key may have been given twice.
    let wanted = Value::Object(passing).to_string();
    let text = Format::Json.merge(after, after, wanted.as_bytes(), OnConflict::Fail);
    let has_old_scripts = |text: &Vec<u8>| {
        json::parse(text, false).is_some_and(|it| scripts_among(&it, names) == old_scripts)
    };
    text.filter(has_old_scripts).map_or(Verdict::Held, Verdict::Partly)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_scripts_are_held() {
        let names = ["lint", "prelint", "check:*"].map(String::from).into();
        let verdict =
            |after: &str| judge(&names, br#"{"scripts": {"lint": "a"}}"#, after.as_bytes());
        assert_eq!(verdict(r#"{"v": 1, "scripts": {"lint": "a", "dev": "b"}}"#), Verdict::Passes);
        for after in [
            r#"{"scripts": {"lint": "b"}}"#,
            r#"{"scripts": {"lint": "a", "prelint": "b"}}"#,
            r#"{"scripts": {"lint": "a", "check:b": "b"}}"#,
            r#"{"scripts": {"lint": "a"},}"#,
            "",
        ] {
            assert_eq!(verdict(after), Verdict::Held, "{after}");
        }
        let twice = r#"{"v": 1, "scripts": {"lint": "a"}, "scripts": {"lint": "b"}}"#;
        assert_eq!(
            verdict(twice),
            Verdict::Partly(br#"{"v": 1, "scripts": {"lint": "a"}}"#.into())
        );
        let rest = br#"{"v": 1,  "scripts": {"lint": "a"}}"#;
        assert_eq!(verdict(r#"{"v": 1,  "scripts": {"lint": "b"}}"#), Verdict::Partly(rest.into()));
    }
}
