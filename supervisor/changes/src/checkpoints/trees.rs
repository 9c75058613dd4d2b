//! Reading, comparing and editing stored trees, by the paths that their entries have on the host.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use pinfold_policy::os_text::OsText;

use super::listing::{self, Entry, Item};
use super::setting::Setting;
use crate::{Blob, Store};

pub(super) struct Trees<'a> {
    pub(super) store: &'a Store,
    pub(super) setting: &'a Setting,
    listings: RefCell<HashMap<Blob, Rc<[Entry]>>>,
}

/// One path in two states.
#[derive(Clone, Debug)]
pub(super) struct Difference<V = Option<Entry>> {
    pub(super) path: PathBuf,
    pub(super) before: V,
    pub(super) after: V,
}

/// What is to be at some paths.
pub(super) type Wanted = BTreeMap<PathBuf, Option<Entry>>;

impl<'a> Trees<'a> {
    pub(super) fn new(store: &'a Store, setting: &'a Setting) -> Self {
        Self { store, setting, listings: RefCell::default() }
    }

    pub(super) fn entries(&self, listing: Blob) -> io::Result<Rc<[Entry]>> {
        if let Some(known) = self.listings.borrow().get(&listing) {
            return Ok(known.clone());
        }
        let entries: Rc<[Entry]> = listing::load(self.store, listing)?.into();
        self.listings.borrow_mut().insert(listing, entries.clone());
        Ok(entries)
    }

    pub(super) fn entry_at(&self, tree: Blob, path: &Path) -> io::Result<Option<Entry>> {
        let mut listing = Some(tree);
        let mut found = None;
        for name in self.setting.way_to(path).unwrap_or_default() {
            let Some(entries) = listing.map(|it| self.entries(it)).transpose()? else {
                return Ok(None);
            };
            found = listing::find(&entries, &name).cloned();
            listing = found.as_ref().and_then(Entry::listing);
        }
        Ok(found.filter(is_present))
    }

    /// The content of a file of at most `largest` bytes. Anything else has none.
    pub(super) fn content(
        &self,
        entry: Option<&Entry>,
        largest: u64,
    ) -> io::Result<Option<Vec<u8>>> {
        let blob = entry.and_then(|entry| entry.item.content()).filter(|blob| blob.size <= largest);
        blob.map(|blob| self.store.read(blob)).transpose()
    }

    /// In the order of the paths. It reads only the directories that differ.
    pub(super) fn differences(&self, from: Blob, to: Blob) -> io::Result<Vec<Difference>> {
        self.differences_by(from, to, |before, after| !are_same(before, after))
    }

    /// `counts` is asked about each path whose entries differ in anything, even in their stamps.
    pub(super) fn differences_by(
        &self,
        from: Blob,
        to: Blob,
        counts: impl Fn(&Option<Entry>, &Option<Entry>) -> bool,
    ) -> io::Result<Vec<Difference>> {
        let mut differences = Vec::new();
        let mut pending = vec![(None::<PathBuf>, from, to)];
        while let Some((directory, from, to)) = pending.pop() {
            let [from, to] = [self.entries(from)?, self.entries(to)?];
            let (from, to) = without_equal_ends(&from, &to);
            let gone = from.iter().filter(|it| listing::find(to, &it.name.0).is_none());
            let pairs = to.iter().map(|it| (&it.name, listing::find(from, &it.name.0), Some(it)));
            for (name, before, after) in pairs.chain(gone.map(|it| (&it.name, Some(it), None))) {
                if before == after {
                    continue;
                }
                let path = match &directory {
                    Some(directory) => directory.join(&name.0),
                    None => self.setting.top_named(&name.0).unwrap_or(Path::new("/")).into(),
                };
                let [before, after] = [before, after].map(|it| it.cloned().filter(is_present));
                let [old, new] = [&before, &after].map(|it| it.as_ref().and_then(Entry::listing));
                if old != new {
                    let [old, new] = [old, new].map(|it| it.unwrap_or_else(listing::empty));
                    pending.push((Some(path.clone()), old, new));
                }
                if counts(&before, &after) && !self.setting.is_a_mount_point(&path) {
                    differences.push(Difference { path, before, after });
                }
            }
        }
        differences.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(differences)
    }

    /// Every path that is left out.
    pub(super) fn left_out(&self, tree: Blob) -> io::Result<Vec<(PathBuf, Entry)>> {
        let mut left_out = Vec::new();
        let mut pending = vec![(None::<PathBuf>, tree)];
        while let Some((directory, listing)) = pending.pop() {
            for entry in listing::load(self.store, listing)? {
                let path = || match &directory {
                    Some(directory) => directory.join(&entry.name.0),
                    None => self.setting.top_named(&entry.name.0).unwrap_or(Path::new("/")).into(),
                };
                match entry.item {
                    Item::Directory { listing, .. } => pending.push((Some(path()), listing)),
                    Item::LeftOut { .. } => left_out.push((path(), entry)),
                    _ => {}
                }
            }
        }
        left_out.sort_by(|(one, _), (other, _)| one.cmp(other));
        Ok(left_out)
    }

    /// Stores the tree that `tree` would be with these changes. A directory that stays keeps its entries.
    pub(super) fn edit(&self, tree: Blob, wanted: &Wanted) -> io::Result<Blob> {
        let mut edited = BTreeMap::from([(Vec::new(), self.by_name(tree)?)]);
        for (path, entry) in wanted {
            let Some(mut way) = self.setting.way_to(path) else { continue };
            let Some(name) = way.pop() else { continue };
            let Some(entries) = self.open(&mut edited, &way)? else { continue };
            let old = entries.remove(name.as_os_str()).and_then(|old| old.listing());
            if let Some(Entry { item, stamp, .. }) = entry {
                let mut new = Entry::unwritten(&name, item.clone());
                match &mut new.item {
                    Item::Directory { listing, .. } => {
                        *listing = old.unwrap_or_else(listing::empty)
                    }
                    // Nothing else is known of it.
                    Item::LeftOut { .. } => new.stamp = *stamp,
                    _ => {}
                }
                entries.insert(OsText(name), new);
            }
        }
        // A directory's way sorts after that of the one which holds it.
        while let Some((mut way, entries)) = edited.pop_last() {
            let saved = listing::save(self.store, &entries.into_values().collect::<Vec<_>>())?;
            let Some(name) = way.pop() else { return Ok(saved) };
            let entry = edited.get_mut(&way).and_then(|outer| outer.get_mut(name.as_os_str()));
            if let Some(Entry { item: Item::Directory { listing, .. }, is_settled, .. }) = entry {
                *listing = saved;
                *is_settled = false;
            }
        }
        Ok(tree)
    }

    /// The entries of the directory at `way`, to be changed. `None` if there is no such directory.
    fn open<'e>(
        &self,
        edited: &'e mut BTreeMap<Vec<OsString>, BTreeMap<OsText, Entry>>,
        way: &[OsString],
    ) -> io::Result<Option<&'e mut BTreeMap<OsText, Entry>>> {
        for (depth, name) in way.iter().enumerate() {
            let entry = edited.get(&way[..depth]).and_then(|outer| outer.get(name.as_os_str()));
            let Some(listing) = entry.and_then(Entry::listing) else { return Ok(None) };
            if !edited.contains_key(&way[..=depth]) {
                edited.insert(way[..=depth].into(), self.by_name(listing)?);
            }
        }
        Ok(edited.get_mut(way))
    }

    fn by_name(&self, listing: Blob) -> io::Result<BTreeMap<OsText, Entry>> {
        Ok(self.entries(listing)?.iter().map(|entry| (entry.name.clone(), entry.clone())).collect())
    }
}

pub(super) fn are_same(one: &Option<Entry>, other: &Option<Entry>) -> bool {
    match (one, other) {
        (Some(one), Some(other)) => one.is_same_as(other),
        _ => one.is_none() && other.is_none(),
    }
}

/// A turn changes few of a large directory's entries, and the rest need not be searched.
fn without_equal_ends<'e>(one: &'e [Entry], other: &'e [Entry]) -> (&'e [Entry], &'e [Entry]) {
    let is_equal = |(one, other): &(&Entry, &Entry)| one == other;
    let start = one.iter().zip(other).take_while(is_equal).count();
    let (one, other) = (&one[start..], &other[start..]);
    let end = one.iter().rev().zip(other.iter().rev()).take_while(is_equal).count();
    (&one[..one.len() - end], &other[..other.len() - end])
}

fn is_present(entry: &Entry) -> bool {
    entry.item != Item::Passing
}
