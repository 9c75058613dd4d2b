//! What some turns have done to each path, and whether taking that back would cost anyone else their work.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::os_text::OsText;
use pinfold_workspace::git::refs::TABLE_LIST;

use super::listing::Entry;
use super::log::{Author, Step};
use super::references::{PACKED, References, Value};
use super::trees::{Difference, Trees, are_same};
use crate::Blob;

/// The changes of one step, each with its author.
pub(super) struct StepChanges {
    pub(super) files: Vec<(Difference, Author)>,
    pub(super) references: Vec<(Difference<Value>, Author)>,
}

/// How a change counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Chosen,
    /// It is the session's, from before the chosen ones.
    Earlier,
    Undo,
    Redo,
    Other,
}

pub(super) trait Version: Clone {
    fn is(&self, other: &Self) -> bool;
}

pub(super) struct Course<V> {
    /// What the path held before the first of the chosen changes, and after each.
    versions: Vec<V>,
    earlier: Vec<V>,
    /// The place among the steps of the first chosen change.
    pub(super) first_step: usize,
    /// Whether the latest undo took it all the way back.
    is_undone: bool,
    /// Whether someone else changed it between two of them.
    pub(super) is_mixed: bool,
    /// The last such version, and the turn that replaced it.
    pub(super) overwritten: Option<(V, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// There is nothing to take back.
    Done,
    /// It holds nothing that the chosen changes did not put there.
    Safe,
    Conflict,
}

#[derive(Default)]
pub(super) struct Courses {
    pub(super) files: BTreeMap<PathBuf, Course<Option<Entry>>>,
    pub(super) references: BTreeMap<PathBuf, Course<Value>>,
}

impl Version for Option<Entry> {
    fn is(&self, other: &Self) -> bool {
        are_same(self, other)
    }
}

impl Version for Value {
    fn is(&self, other: &Self) -> bool {
        self == other
    }
}

impl StepChanges {
    /// `before` is the checkpoint that the step follows.
    pub(super) fn of(
        references: &References<'_>,
        trees: &Trees<'_>,
        before: Blob,
        step: &Step,
    ) -> io::Result<Self> {
        let except: HashMap<OsText, Author> = match step.except {
            Some(blob) => serde_json::from_slice(&trees.store.read(blob)?)?,
            None => HashMap::new(),
        };
        let locate =
            |(name, author): (OsText, _)| (trees.setting.path_named(name.0.as_ref()), author);
        let except: HashMap<PathBuf, Author> = except.into_iter().map(locate).collect();
        let named = |path: &Path| except.get(path).copied();
        let files = trees.differences(before, step.tree)?;
        let moved =
            references.differences(&files, &|path| trees.entry_at(before, path), &|path| {
                trees.entry_at(step.tree, path)
            })?;
        let of_reference = |path: &Path| {
            let has_own_file = files.binary_search_by(|it| it.path.as_path().cmp(path)).is_ok();
            match trees.setting.place_of(path).filter(|_| !has_own_file) {
                Some(place) => {
                    [PACKED, TABLE_LIST].iter().find_map(|it| named(&place.directory.join(it)))
                }
                None => named(path),
            }
        };
        let within = |path: &Path| trees.setting.way_to(path).is_some();
        let with_author = |it: Difference<Value>| {
            let author = of_reference(&it.path).unwrap_or(step.by);
            (it, author)
        };
        let references = moved.into_iter().filter(|it| within(&it.path)).map(with_author).collect();
        let files = files.into_iter().map(|it| (named(&it.path).unwrap_or(step.by), it));
        Ok(Self { files: files.map(|(author, it)| (it, author)).collect(), references })
    }
}

impl Courses {
    /// `role` is given each change's author, and the place of its step among `steps`.
    pub(super) fn of(steps: &[StepChanges], role: impl Fn(Author, usize) -> Role) -> Self {
        Self {
            files: follow(steps.iter().map(|step| &step.files[..]), &role),
            references: follow(steps.iter().map(|step| &step.references[..]), &role),
        }
    }
}

fn follow<'s, V: Version + 's>(
    steps: impl Iterator<Item = &'s [(Difference<V>, Author)]>,
    role: &impl Fn(Author, usize) -> Role,
) -> BTreeMap<PathBuf, Course<V>> {
    let mut courses: BTreeMap<PathBuf, Course<V>> = BTreeMap::new();
    let mut earlier: HashMap<&Path, Vec<V>> = HashMap::new();
    for (number, step) in steps.enumerate() {
        for (Difference { path, before, after }, author) in step {
            match role(*author, number) {
                Role::Earlier => earlier.entry(path).or_default().push(before.clone()),
                Role::Chosen => {
                    let course = courses.entry(path.clone()).or_insert_with(|| Course {
                        versions: vec![before.clone()],
                        earlier: earlier.remove(path.as_path()).unwrap_or_default(),
                        first_step: number,
                        is_undone: false,
                        is_mixed: false,
                        overwritten: None,
                    });
                    let is_known = has(&course.versions, before) || has(&course.earlier, before);
                    course.is_mixed |= !is_known || matches!(author, Author::Both(_));
                    if let Some(turn) = author.turn().filter(|_| !is_known) {
                        course.overwritten = Some((before.clone(), turn));
                    }
                    course.versions.push(after.clone());
                }
                Role::Undo => {
                    if let Some(course) = courses.get_mut(path) {
                        course.is_undone = after.is(course.first());
                    }
                }
                // A forced redo has replaced what the user made of the undone file. That is now where an undo leads.
                Role::Redo => {
                    let course = courses.get_mut(path).filter(|course| course.is_undone);
                    if let Some(course) = course.filter(|course| !has(&course.versions, before)) {
                        course.versions.insert(0, before.clone());
                    }
                }
                Role::Other => {
                    let course = courses.get_mut(path).filter(|_| *author == Author::Pinfold);
                    if let Some(course) = course.filter(|course| has(&course.versions, before)) {
                        course.versions.push(after.clone());
                    }
                }
            }
        }
    }
    courses
}

fn has<V: Version>(versions: &[V], wanted: &V) -> bool {
    versions.iter().rev().any(|version| version.is(wanted))
}

impl<V: Version> Course<V> {
    pub(super) fn first(&self) -> &V {
        &self.versions[0]
    }

    pub(super) fn last(&self) -> &V {
        &self.versions[self.versions.len() - 1]
    }

    pub(super) fn standing(&self, now: &V) -> Standing {
        // An undo of earlier turns has already gone further back.
        let is_further_back = !now.is(self.last()) && has(&self.earlier, now);
        if now.is(self.first()) || is_further_back {
            Standing::Done
        } else if !self.is_mixed && has(&self.versions, now) {
            Standing::Safe
        } else if self.first().is(self.last()) {
            Standing::Done
        } else {
            Standing::Conflict
        }
    }
}

impl Course<Option<Entry>> {
    /// The inodes that have left this path, and so may have come to another.
    pub(super) fn departures(&self) -> impl Iterator<Item = u64> {
        let inode = |version: &Option<Entry>| Some(version.as_ref()?.stamp.inode());
        let pairs = self.versions.windows(2);
        pairs.filter_map(move |pair| inode(&pair[0]).filter(|it| Some(*it) != inode(&pair[1])))
    }
}

/// The paths that end otherwise than they began.
pub(super) fn net<V: Version>(courses: &BTreeMap<PathBuf, Course<V>>) -> Vec<Difference<V>> {
    let changed = courses.iter().filter(|(_, course)| !course.first().is(course.last()));
    changed
        .map(|(path, course)| Difference {
            path: path.clone(),
            before: course.first().clone(),
            after: course.last().clone(),
        })
        .collect()
}
