//! What a session changed in the private version, and whether the host still has what it started from.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use pinfold_sys::Directory;
use pinfold_workspace::git::staged;
use rustix::fs::Stat;

use super::Review;
use super::apply::Progress;
use super::base::{Base, Content, Original};
use crate::ignored::Ignored;
use crate::node::{Found, Stamp, naming};
use crate::tree::scan;
use crate::{Blob, Change, Node, Placement};

#[derive(Clone, Debug)]
pub(super) struct Difference {
    /// On the host.
    pub(super) path: PathBuf,
    /// Where the host has it now. That differs if an overlay has moved.
    pub(super) origin: PathBuf,
    /// Where the new content is.
    pub(super) source: PathBuf,
    /// What the host has now.
    pub(super) before: Option<Node>,
    pub(super) after: Option<Node>,
    /// Whether the host has changed it too.
    pub(super) conflicts: bool,
    /// Whether it is the move of a whole overlay.
    pub(super) is_move: bool,
    /// The outermost path that git ignores, if it is or lies in one.
    pub(super) ignored: Option<PathBuf>,
}

impl Difference {
    pub(super) fn new(
        path: PathBuf,
        source: PathBuf,
        before: Option<Node>,
        after: Option<Node>,
    ) -> Self {
        Self {
            origin: path.clone(),
            path,
            source,
            before,
            after,
            conflicts: false,
            is_move: false,
            ignored: None,
        }
    }

    pub(super) fn was_directory(&self) -> bool {
        self.before.as_ref().is_some_and(Node::is_directory)
    }

    pub(super) fn is_directory(&self) -> bool {
        self.after.as_ref().is_some_and(Node::is_directory)
    }

    /// Whether there is anything but a directory, before or after.
    pub(super) fn is_of_a_file(&self) -> bool {
        [&self.before, &self.after].into_iter().flatten().any(|node| !node.is_directory())
    }

    /// The changes within an overlay are made where it is now, and it is moved after them.
    pub(super) fn to_change(&self) -> Change {
        let (before, after) = (self.before.clone(), self.after.clone());
        if self.is_move {
            let placement = Placement::Move { from: self.origin.as_path().into() };
            return Change { placement, ..Change::new(self.path.clone(), before, after) };
        }
        let mut change = Change::new(self.origin.clone(), before, after);
        if self.after.as_ref().and_then(Node::blob).is_some() {
            // A source must be newer than what the host has built from it, and a product no newer than it was.
            let keeps_time = self.ignored.is_some();
            change.placement =
                Placement::FromFile { source: self.source.as_path().into(), keeps_time };
        }
        change
    }
}

pub(super) fn look(path: &Path) -> io::Result<Option<(Node, Stat)>> {
    let found = Found::at(path)
        .and_then(|found| found.map(|it| Ok((it.node(Blob::of)?, it.stat))).transpose());
    found.map_err(|error| naming(path, error))
}

/// All that differs, with git's own data apart.
#[derive(Default)]
pub(super) struct Differences {
    /// A directory comes before what it holds.
    pub(super) files: Vec<Difference>,
    /// The paths that the session has changed, and that the host has in just the same way.
    pub(super) on_the_host_too: Vec<PathBuf>,
    /// The numbers of the checkouts whose references or index may have changed.
    pub(super) checkouts: BTreeSet<usize>,
}

impl Review {
    pub(super) fn differences(&self, base: &Base) -> io::Result<Differences> {
        let mut differences = Differences::default();
        let mut points = Vec::new();
        let is_half_applied =
            Progress::load(&self.directory)? == Some(Progress::CutShortByVersion1);
        let checkouts = self.usable_checkouts();
        let nothing = Default::default();
        for (number, tree) in self.trees.iter().enumerate() {
            let (top, originals) =
                (self.tree_directory(number), base.0.get(number).unwrap_or(&nothing));
            let mut present = HashSet::with_capacity(originals.len());
            let mut suspects = Vec::new();
            Directory::reclaim(&top)?;
            scan(&top, |entry| {
                let within =
                    &entry.path.as_os_str().as_encoded_bytes()[top.as_os_str().len() + 1..];
                let within = Path::new(
                    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(within),
                );
                if let Some(overlay) =
                    self.overlays.iter().position(|it| it.inode == entry.stat.st_ino)
                {
                    points.push((overlay, tree.path.join(within)));
                    return Ok(false);
                }
                let original = originals.get_key_value(within.as_os_str());
                present.extend(original.map(|(key, _)| key));
                if original.is_none_or(|(_, it)| it.copy != Some(Stamp::of(entry.stat))) {
                    suspects.push(within.to_owned());
                }
                Ok(true)
            })?;
            suspects.extend(
                originals
                    .keys()
                    .filter(|key| !present.contains(key))
                    .map(|key| PathBuf::from(&key.0)),
            );

            for within in suspects {
                let (path, source) = (tree.path.join(&within), top.join(&within));
                match checkouts.iter().find(|(_, checkout, _)| checkout.is_carried_by_git(&path)) {
                    Some((number, checkout, is_whole)) => {
                        let may_matter = *is_whole
                            && self.may_have_changed_git(*number, checkout, &path, &source);
                        differences.checkouts.extend(may_matter.then_some(*number));
                    }
                    None => {
                        let original = originals.get(within.as_os_str());
                        match compare(path, source, original, is_half_applied)? {
                            Some(it) if it.before == it.after => {
                                differences.on_the_host_too.push(it.path)
                            }
                            difference => differences.files.extend(difference),
                        }
                    }
                }
            }
        }
        for (number, point) in points {
            if !checkouts.iter().any(|(_, checkout, _)| checkout.is_carried_by_git(&point)) {
                differences.files.extend(self.differences_in_overlay(number, &point)?);
            }
        }
        differences.files.retain(|difference| self.is_worth_carrying(difference));
        differences.files.sort_by(|one, other| one.path.cmp(&other.path));
        self.drop_unneeded_directories(&mut differences.files, base);
        let mut ignored = Ignored::new(self.workspace());
        for difference in differences.files.iter_mut().filter(|it| !self.is_gits(&it.path)) {
            let is_directory = difference.is_directory() || difference.was_directory();
            difference.ignored = ignored.around(&difference.path, is_directory).map(Into::into);
        }
        Ok(differences)
    }

    /// In a repository that goes as plain files, an object is only ever added. The host may need one that
    /// the session's `git gc` dropped, and `info` has only caches and the way to other stores.
    fn is_worth_carrying(&self, difference: &Difference) -> bool {
        let path = &difference.path;
        if !self.is_gits(path) {
            return true;
        }
        let has_head = |beside: &Path| {
            self.copy_of(&beside.with_file_name("HEAD")).is_some_and(|it| it.exists())
        };
        if let Some(store) = path.ancestors().find(|it| it.ends_with("objects") && has_head(it)) {
            let info = store.join("info");
            return difference.before.is_none() && (*path == info || !path.starts_with(info));
        }
        // Git rewrites an index whenever it has merely looked at the work tree.
        let is_refreshed = path.ends_with("index")
            && staged(path).is_some_and(|it| Some(it) == staged(&difference.source));
        !is_refreshed
    }

    /// A directory that was made for a held change is the review's only if the session put more in it.
    fn drop_unneeded_directories(&self, files: &mut Vec<Difference>, base: &Base) {
        let is_for_a_held_change = |it: &Difference| {
            let original = self.place_of(&it.path).and_then(|place| base.get(place));
            it.is_directory() && original.is_some_and(|it| matches!(it.content, Content::Absent))
        };
        let needed = directories_above(files.iter().filter(|it| !is_for_a_held_change(it)));
        files.retain(|it| !is_for_a_held_change(it) || needed.contains(&it.path));
    }
}

/// `None` if the session has not changed the path.
fn compare(
    path: PathBuf,
    source: PathBuf,
    original: Option<&Original>,
    is_half_applied: bool,
) -> io::Result<Option<Difference>> {
    let is_original = |now: Option<&(Node, Stat)>| original.map_or(now.is_none(), |it| it.is(now));
    let copy = look(&source)?.filter(|(node, _)| *node != Node::Special);
    if is_original(copy.as_ref()) {
        return Ok(None);
    }
    let host = look(&path)?;
    let is_as_it_was = is_original(host.as_ref());
    let mut difference = Difference::new(path, source, host.map(|it| it.0), copy.map(|it| it.0));
    // Two directories do not conflict. Their entries may.
    let are_directories = difference.was_directory()
        && (original.is_some_and(Original::is_directory)
            || (original.is_none() && difference.is_directory()));
    // Where one kind replaces another, an apply of version 1 that was cut short may have left neither.
    let is_half_done = is_half_applied
        && (difference.before.is_none()
            || (difference.was_directory() && difference.is_directory()));
    difference.conflicts = !(is_as_it_was || are_directories || is_half_done);
    Ok(Some(difference))
}

fn directories_above<'d>(differences: impl Iterator<Item = &'d Difference>) -> HashSet<PathBuf> {
    let mut above = HashSet::new();
    for difference in differences {
        for directory in difference.path.ancestors().skip(1) {
            if !above.insert(directory.to_owned()) {
                break;
            }
        }
    }
    above
}

/// Keeps those that lie under `paths`, and the new directories above them.
pub(super) fn keep_named(differences: &mut Vec<Difference>, paths: &[PathBuf]) {
    keep_with_directories(differences, |it| {
        paths.iter().any(|path| it.path.starts_with(path) || it.origin.starts_with(path))
    });
}

pub(super) fn keep_with_directories(
    differences: &mut Vec<Difference>,
    is_wanted: impl Fn(&Difference) -> bool,
) {
    let above = directories_above(differences.iter().filter(|it| is_wanted(it)));
    differences.retain(|it| is_wanted(it) || (it.is_directory() && above.contains(&it.path)));
}

/// Takes out the differences at `skipped`, and those of directories that made sense only with them.
pub(super) fn leave_out(differences: &mut Vec<Difference>, skipped: &HashSet<PathBuf>) {
    if skipped.is_empty() {
        return;
    }
    let above_skipped =
        directories_above(differences.iter().filter(|it| skipped.contains(&it.path)));
    differences.retain(|it| !skipped.contains(&it.path));
    let is_only_a_directory = |it: &Difference| {
        above_skipped.contains(&it.path)
            && ((it.before.is_none() && it.is_directory()) || it.after.is_none())
    };
    let above_arriving = directories_above(
        differences.iter().filter(|it| it.after.is_some() && !is_only_a_directory(it)),
    );
    differences.retain(|it| !is_only_a_directory(it) || above_arriving.contains(&it.path));
}

/// Marks each difference that the host's directories leave no room for.
pub(super) fn find_obstacles(differences: &mut [Difference]) {
    let made: HashSet<PathBuf> =
        differences.iter().filter(|it| it.is_directory()).map(|it| it.path.clone()).collect();
    let leaving = differences.iter().filter(|it| it.after.is_none() || it.is_move);
    let gone: HashSet<PathBuf> = leaving.map(|it| it.origin.clone()).collect();
    let has_parent = |path: &Path| {
        path.parent().is_some_and(|parent| made.contains(parent) || Directory::open(parent).is_ok())
    };
    for difference in differences {
        let has_no_place = difference.after.is_some()
            && !has_parent(&difference.path)
            && (difference.is_move || !has_parent(&difference.origin));
        let holds_more = difference.was_directory() && !difference.is_directory() && {
            let entries =
                Directory::open(&difference.origin).and_then(|directory| directory.entries());
            entries
                .unwrap_or_default()
                .iter()
                .any(|(name, _)| !gone.contains(&difference.origin.join(name)))
        };
        difference.conflicts |= has_no_place || holds_more;
    }
}
