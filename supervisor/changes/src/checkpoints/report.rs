//! Differences between checkpoints, for a person to read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::git_parts::{Part, Place, operation_of};
use super::listing::{Entry, Item};
use super::references::{STASH, STASH_LOG, Value};
use super::trees::{Difference, Trees};
use crate::patch::{self, Patch, Side};
use crate::review::Shown;

/// Past this, files are still listed, and have no lines.
const LONGEST_PATCH: usize = 32 << 20;

/// Lines are counted in so many files of one report, unless the patches are wanted.
const MOST_COUNTED: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Names,
    Lines,
    Patches,
}

#[derive(Default)]
pub struct Report {
    /// A directory is listed only for its own sake: if it is empty, left out, or a whole repository.
    pub files: Vec<Shown>,
    pub git: Vec<GitChange>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitChange {
    /// The path of a reference's own file, of the index, or of the objects.
    pub path: PathBuf,
    /// Such as `main: 1f2e3d4 -> 9a8b7c6`.
    pub what: String,
}

impl Report {
    pub(super) fn of(
        trees: &Trees<'_>,
        files: &[Difference],
        references: &[Difference<Value>],
        detail: Detail,
    ) -> Self {
        let is_a_whole_repository = |it: &&Difference| {
            it.path.ends_with(".git") && it.before.is_some() != it.after.is_some()
        };
        let whole: Vec<&Path> =
            files.iter().filter(is_a_whole_repository).map(|it| &*it.path).collect();
        let place_of = |path| trees.setting.place_of(path);
        let is_in_one = |place: &Place<'_>| whole.binary_search(&place.repository).is_ok();

        let mut report = Self::default();
        let mut objects: BTreeMap<&Path, (usize, usize)> = BTreeMap::new();
        let mut operations = BTreeSet::new();
        let mut length = 0;
        for (position, difference) in files.iter().enumerate() {
            let Difference { path, before, after } = difference;
            let is_a_directory =
                [before, after].into_iter().flatten().all(|it| it.listing().is_some());
            let holds_others =
                files.get(position + 1).is_some_and(|next| next.path.starts_with(path));
            let has_new_mode = before.is_some() && after.is_some();
            match place_of(path) {
                Some(place) if is_in_one(&place) => {}
                // The lines for the references say enough, if there are any.
                Some(place) if place.is_of_the_tables(path) => {
                    let is_explained =
                        references.iter().any(|it| it.path.starts_with(place.directory));
                    if place.part == Part::PackedReferences && !is_explained {
                        let what = "references: their tables or logs differ";
                        report.git.push(git_change(trees, place, path, what));
                    }
                }
                Some(Place { part: Part::Object, directory, .. }) if !is_a_directory => {
                    let (added, lost) = objects.entry(directory).or_default();
                    *(if before.is_none() { added } else { lost }) += 1;
                }
                Some(place @ Place { part: Part::Index, .. }) => {
                    let what = if after.is_some() { "updated" } else { "removed" };
                    report.git.push(git_change(trees, place, path, &format!("index: {what}")));
                }
                Some(place) if operation_of(place, path).is_some() => {
                    let operation = operation_of(place, path).unwrap_or_default();
                    let what = match (before, after) {
                        (None, _) => "is under way",
                        (_, None) => "is no longer under way",
                        _ => "has moved on",
                    };
                    if operations.insert((place.directory, operation)) {
                        report.git.push(git_change(
                            trees,
                            place,
                            path,
                            &format!("{operation} {what}"),
                        ));
                    }
                }
                Some(place) if path.ends_with(STASH_LOG) => {
                    report.git.extend(about_older_stashes(trees, place, references));
                }
                Some(Place { part, .. }) if part != Part::Other || is_a_directory => {}
                _ if is_a_directory
                    && holds_others
                    && !has_new_mode
                    && !is_a_whole_repository(&difference) => {}
                _ => {
                    let wants_lines = match detail {
                        Detail::Names => false,
                        Detail::Lines => report.files.len() < MOST_COUNTED,
                        Detail::Patches => length < LONGEST_PATCH,
                    };
                    let mut patch =
                        if wants_lines { patch_of(trees, difference) } else { Patch::default() };
                    if detail != Detail::Patches {
                        patch.text.clear();
                    }
                    length += patch.text.len();
                    report.files.push(shown(trees, difference, patch));
                }
            }
        }
        for Difference { path, before, after } in references {
            let Some(place) = place_of(path).filter(|place| !is_in_one(place)) else { continue };
            if path.ends_with(STASH_LOG) {
                report.git.extend(about_older_stashes(trees, place, references));
            } else {
                let name = short_name(path.strip_prefix(place.directory).unwrap_or(path));
                let what = format!("{name}: {} -> {}", short_value(before), short_value(after));
                report.git.push(git_change(trees, place, path, &what));
            }
        }
        // Every commit adds objects, so those are told of only where nothing else explains them.
        let is_explained = !report.git.is_empty();
        for (directory, counts) in objects {
            let what = match counts {
                (_, 0) if is_explained => continue,
                (added, 0) => format!("objects: {added} added"),
                (0, lost) => format!("objects: {lost} removed or overwritten"),
                (added, lost) => format!("objects: {added} added, {lost} removed or overwritten"),
            };
            report.git.push(GitChange { path: directory.join("objects"), what });
        }
        report
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.git.is_empty()
    }
}

/// The line for the stash's reference says enough, if there is one.
fn about_older_stashes(
    trees: &Trees<'_>,
    place: Place<'_>,
    references: &[Difference<Value>],
) -> Option<GitChange> {
    let (stash, log) = (place.directory.join(STASH), place.directory.join(STASH_LOG));
    let is_explained = references.iter().any(|it| it.path == stash);
    (!is_explained).then(|| git_change(trees, place, &log, "stash: its older entries differ"))
}

/// It names the repository, unless that is the workspace's own.
fn git_change(trees: &Trees<'_>, place: Place<'_>, path: &Path, what: &str) -> GitChange {
    let scope = &trees.setting.scope;
    let mut own = scope.repository.iter().flat_map(|it| [&it.own, &it.common]);
    let name = place.directory.strip_prefix(scope.workspace()).unwrap_or(place.directory);
    let what = if name == ".git" || own.any(|it| it == place.directory) {
        what.into()
    } else {
        format!("{what} (in {})", name.display())
    };
    GitChange { path: path.into(), what }
}

fn shown(
    trees: &Trees<'_>,
    Difference { path, before, after }: &Difference,
    patch: Patch,
) -> Shown {
    let is_a_directory = [before, after].into_iter().flatten().all(Entry::is_directory);
    Shown {
        path: if is_a_directory { path.join("") } else { path.clone() },
        status: match (before, after) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        },
        from: None,
        lines: patch.lines,
        is_auto_run: trees.setting.scope.lists(path),
        conflicts: false,
        patch: patch.text,
    }
}

fn patch_of(trees: &Trees<'_>, Difference { path, before, after }: &Difference) -> Patch {
    if [before, after].into_iter().flatten().any(|it| matches!(it.item, Item::LeftOut { .. })) {
        return Patch::default();
    }
    let [before, after] = [before, after].map(|entry| {
        let node = entry.as_ref()?.item.node().filter(|node| !node.is_directory())?;
        Some(Side::of(&node, |blob| trees.store.read(blob).ok()))
    });
    let name = path.strip_prefix(trees.setting.scope.workspace()).unwrap_or(path);
    patch::of(name, before.as_ref(), after.as_ref())
}

/// A reference as git's own commands show it.
pub(super) fn short_name(name: &Path) -> String {
    let name = name.to_string_lossy();
    match name.strip_prefix("refs/tags/") {
        Some(tag) => format!("tag {tag}"),
        None => {
            let prefixes = ["refs/heads/", "refs/remotes/", "refs/"];
            prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(&name).into()
        }
    }
}

fn short_value(value: &Value) -> String {
    let Some(value) = value.as_deref().map(String::from_utf8_lossy) else { return "none".into() };
    match value.strip_prefix("ref: ") {
        Some(name) => format!("{:.200}", short_name(name.as_ref())),
        None if pinfold_workspace::git::refs::is_id(&value) => format!("{value:.7}"),
        None => "damaged".into(),
    }
}
