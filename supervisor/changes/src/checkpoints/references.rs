//! Git's references by their values, whether each is a file of its own or a line in `packed-refs`.
//!
//! Git moves them from the one form to the other when it likes, which changes nothing for its user.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::git_parts::{Part, Place};
use super::listing::Entry;
use super::trees::{Difference, Trees};
use crate::Blob;

pub(super) const PACKED: &str = "packed-refs";

/// An id, or `ref: ` and a name. `None` if there is no such reference.
pub(super) type Value = Option<Vec<u8>>;

/// A file that is longer holds no reference.
const LARGEST_LOOSE: u64 = 4096;

/// A million references take less.
pub(super) const LARGEST_PACKED: u64 = 256 << 20;

/// Each reference's value, by its name from the git directory.
type Packed = BTreeMap<PathBuf, Vec<u8>>;

/// Gives what is at a path, in some state of the tree.
pub(super) type Lookup<'a> = &'a dyn Fn(&Path) -> io::Result<Option<Entry>>;

pub(super) struct References<'a> {
    trees: &'a Trees<'a>,
    packed: RefCell<HashMap<Option<Blob>, Rc<Packed>>>,
}

impl<'a> References<'a> {
    pub(super) fn new(trees: &'a Trees<'a>) -> Self {
        Self { trees, packed: RefCell::default() }
    }

    /// `path` is where the reference's own file would be.
    pub(super) fn value(&self, path: &Path, lookup: Lookup<'_>) -> io::Result<Value> {
        if let Some(loose) = self.trees.content(lookup(path)?.as_ref(), LARGEST_LOOSE)? {
            return Ok(Some(loose.trim_ascii_end().into()));
        }
        let Some(Place { directory, .. }) = self.trees.setting.place_of(path) else {
            return Ok(None);
        };
        let packed = self.packed(lookup(&directory.join(PACKED))?.as_ref())?;
        Ok(path.strip_prefix(directory).ok().and_then(|name| packed.get(name)).cloned())
    }

    /// The references whose values these differences may change.
    pub(super) fn touched_by<'d>(
        &self,
        differences: impl IntoIterator<Item = &'d Difference>,
    ) -> io::Result<BTreeSet<PathBuf>> {
        let mut touched = BTreeSet::new();
        for Difference { path, before, after } in differences {
            let has_a_file = [before, after].into_iter().flatten().any(|it| !it.is_directory());
            match self.trees.setting.place_of(path) {
                Some(Place { part: Part::Reference, .. }) if has_a_file => {
                    touched.insert(path.clone());
                }
                Some(Place { part: Part::PackedReferences, directory, .. }) => {
                    let [old, new] = [self.packed(before.as_ref())?, self.packed(after.as_ref())?];
                    let names = old.keys().chain(new.keys());
                    let differing = names.filter(|name| old.get(*name) != new.get(*name));
                    touched.extend(differing.map(|name| directory.join(name)));
                }
                _ => {}
            }
        }
        Ok(touched)
    }

    /// What has become of the references, given what has become of the files.
    pub(super) fn differences(
        &self,
        files: &[Difference],
        before: Lookup<'_>,
        after: Lookup<'_>,
    ) -> io::Result<Vec<Difference<Value>>> {
        let mut differences = Vec::new();
        for path in self.touched_by(files)? {
            let [before, after] = [self.value(&path, before)?, self.value(&path, after)?];
            if before != after {
                differences.push(Difference { path, before, after });
            }
        }
        Ok(differences)
    }

    fn packed(&self, file: Option<&Entry>) -> io::Result<Rc<Packed>> {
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

pub(super) fn parse_packed(text: &[u8]) -> Packed {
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
