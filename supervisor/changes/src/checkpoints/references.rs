//! Git's references by their values, whether each is a file of its own, a line in `packed-refs` or a row of a table.
//!
//! Git moves them from the one form to the other when it likes, which changes nothing for its user.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use pinfold_workspace::autorun::LARGEST_JUDGED;
use pinfold_workspace::git::refs::{LARGEST_TABLE_LIST, Storage, TABLE_LIST, table_names};

use super::git_parts::{Part, Place, common_of};
use super::listing::Entry;
use super::reftable::Tables;
use super::trees::{Difference, Trees};
use crate::Blob;

pub(super) const PACKED: &str = "packed-refs";

/// The reference names only the newest stash, and its log names them all.
pub(super) const STASH: &str = "refs/stash";
pub(super) const STASH_LOG: &str = "logs/refs/stash";

/// An id, or `ref: ` and a name. `None` if there is no such reference.
pub(super) type Value = Option<Vec<u8>>;

/// A file that is longer holds no reference.
const LARGEST_LOOSE: u64 = 4096;

/// A million references take less.
pub(super) const LARGEST_PACKED: u64 = 256 << 20;

/// Each reference's value, by its name from the git directory.
pub(super) type Values = BTreeMap<PathBuf, Vec<u8>>;

/// Gives what is at a path, in some state of the tree.
pub(super) type Lookup<'a> = &'a dyn Fn(&Path) -> io::Result<Option<Entry>>;

pub(super) struct References<'a> {
    trees: &'a Trees<'a>,
    packed: RefCell<HashMap<Option<Blob>, Rc<Values>>>,
    in_tables: RefCell<HashMap<Tables, Rc<Values>>>,
    /// What each version of a repository's configuration says.
    storages: RefCell<HashMap<Option<Blob>, Storage>>,
}

impl<'a> References<'a> {
    pub(super) fn new(trees: &'a Trees<'a>) -> Self {
        Self {
            trees,
            packed: RefCell::default(),
            in_tables: RefCell::default(),
            storages: RefCell::default(),
        }
    }

    /// `path` is where the reference's own file would be.
    pub(super) fn value(&self, path: &Path, lookup: Lookup<'_>) -> io::Result<Value> {
        let Some(Place { directory, .. }) = self.trees.setting.place_of(path) else {
            return Ok(None);
        };
        let values = if let Some(tables) = self.tables(directory, lookup)? {
            self.values_in(Some(tables))
        } else if let Some(loose) = self.trees.content(lookup(path)?.as_ref(), LARGEST_LOOSE)? {
            return Ok(Some(loose.trim_ascii_end().into()));
        } else {
            self.packed(lookup(&directory.join(PACKED))?.as_ref())?
        };
        Ok(path.strip_prefix(directory).ok().and_then(|name| values.get(name)).cloned())
    }

    /// The references whose values these differences may change.
    pub(super) fn touched_by(
        &self,
        differences: &[Difference],
        earlier: Lookup<'_>,
        later: Lookup<'_>,
    ) -> io::Result<BTreeSet<PathBuf>> {
        let mut touched = BTreeSet::new();
        let mut with_other_tables = BTreeSet::new();
        for Difference { path, before, after } in differences {
            let Some(place) = self.trees.setting.place_of(path) else { continue };
            let has_a_file = [before, after].into_iter().flatten().any(|it| !it.is_directory());
            let [old, new] = match place.part {
                _ if place.is_of_the_tables(path) && with_other_tables.insert(place.directory) => [
                    self.values_in(self.tables(place.directory, earlier)?),
                    self.values_in(self.tables(place.directory, later)?),
                ],
                Part::PackedReferences if path.ends_with(PACKED) => {
                    [self.packed(before.as_ref())?, self.packed(after.as_ref())?]
                }
                part => {
                    touched.extend((part == Part::Reference && has_a_file).then(|| path.clone()));
                    continue;
                }
            };
            let names = old.keys().chain(new.keys());
            let differing = names.filter(|name| old.get(*name) != new.get(*name));
            touched.extend(differing.map(|name| place.directory.join(name)));
        }
        Ok(touched)
    }

    /// `None` unless the git directory keeps its references in tables.
    pub(super) fn tables(
        &self,
        directory: &Path,
        lookup: Lookup<'_>,
    ) -> io::Result<Option<Tables>> {
        let list = directory.join(TABLE_LIST);
        let Some(names) = self.trees.content(lookup(&list)?.as_ref(), LARGEST_TABLE_LIST)? else {
            return Ok(None);
        };
        let Storage { has_sha256, has_reftable: true } =
            self.storage(lookup(&common_of(directory).join("config"))?.as_ref())?
        else {
            return Ok(None);
        };
        let mut files = BTreeMap::new();
        for name in table_names(&names).map(OsStr::new).chain(list.file_name()) {
            let content = lookup(&list.with_file_name(name))?.and_then(|it| it.item.content());
            files.extend(content.map(|content| (name.into(), content)));
        }
        Ok(Some(Tables { has_sha256, objects: common_of(directory).join("objects"), files }))
    }

    fn storage(&self, config: Option<&Entry>) -> io::Result<Storage> {
        let content = config.and_then(|file| file.item.content());
        if let Some(known) = self.storages.borrow().get(&content) {
            return Ok(*known);
        }
        let storage = Storage::of(&self.trees.content(config, LARGEST_JUDGED)?.unwrap_or_default());
        self.storages.borrow_mut().insert(content, storage);
        Ok(storage)
    }

    /// Tables that git cannot read hold nothing, as when a session has damaged them.
    fn values_in(&self, tables: Option<Tables>) -> Rc<Values> {
        let Some(tables) = tables else { return Rc::default() };
        let read = |tables: &Tables| Rc::new(tables.read(self.trees).unwrap_or_default());
        self.in_tables.borrow_mut().entry(tables).or_insert_with_key(read).clone()
    }

    /// What has become of the references, given what has become of the files.
    pub(super) fn differences(
        &self,
        files: &[Difference],
        before: Lookup<'_>,
        after: Lookup<'_>,
    ) -> io::Result<Vec<Difference<Value>>> {
        let mut differences = Vec::new();
        for path in self.touched_by(files, before, after)? {
            let [before, after] = [self.value(&path, before)?, self.value(&path, after)?];
            if before != after {
                differences.push(Difference { path, before, after });
            }
        }
        Ok(differences)
    }

    fn packed(&self, file: Option<&Entry>) -> io::Result<Rc<Values>> {
        let content = file.and_then(|file| file.item.content());
        if let Some(known) = self.packed.borrow().get(&content) {
            return Ok(known.clone());
        }
        let text = self.trees.content(file, LARGEST_PACKED)?.unwrap_or_default();
        let packed = Rc::new(parse_packed(&text));
        self.packed.borrow_mut().insert(content, packed.clone());
        Ok(packed)
    }
}

pub(super) fn parse_packed(text: &[u8]) -> Values {
    let lines = text.split(|&byte| byte == b'\n');
    lines.filter_map(parse_line).map(|(id, name)| (name.into(), id.into())).collect()
}

fn parse_line(line: &[u8]) -> Option<(&[u8], &Path)> {
    let (id, name) = line.split_at(line.iter().position(|&byte| byte == b' ')?);
    Some((id, name_in(&name[1..])?)).filter(|_| id.iter().all(u8::is_ascii_hexdigit))
}

/// A session writes these names, and each becomes a path. So it must be one that git would take.
pub(super) fn name_in(text: &[u8]) -> Option<&Path> {
    let is_a_name = |part: &[u8]| !part.is_empty() && !part.starts_with(b".") && !part.contains(&0);
    let is_valid = text.starts_with(b"refs/") && text.split(|&it| it == b'/').all(is_a_name);
    is_valid.then(|| Path::new(OsStr::from_bytes(text)))
}

/// The whole name of the branch that a `HEAD` names.
pub(super) fn branch_in(head: &Value) -> Option<PathBuf> {
    name_in(head.as_ref()?.strip_prefix(b"ref: ")?).map(PathBuf::from)
}

/// The text of `packed-refs` without these references. A line that begins with `^` belongs to the one before.
pub(super) fn without(text: &[u8], names: &BTreeSet<PathBuf>) -> Vec<u8> {
    let mut rest = Vec::new();
    let mut is_kept = true;
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        if !line.starts_with(b"^") {
            let named = parse_line(line.strip_suffix(b"\n").unwrap_or(line));
            is_kept = named.is_none_or(|(_, name)| !names.contains(name));
        }
        if is_kept {
            rest.extend(line);
        }
    }
    rest
}
