//! Taking a checkpoint: finding what has changed since an earlier one, and storing that.
//!
//! A change is found by the inode and its change time, which no program can set. The `walk` only asks for each
//! file's status. So it is known how much is to be stored before the `reader` copies any of it.
//!
//! A glance asks only about the files that the `watch` has heard of. The next whole look finds what it has missed.

mod reader;
mod walk;
mod watch;

use std::io;
use std::path::{Path, PathBuf};

pub(super) use self::watch::{Listening, Watch};
use super::listing::{self, Entry, Item, Reason};
use super::setting::Setting;
use crate::{Blob, Store};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occasion {
    /// A session's first. It decides anew what is covered, and it fails unless all of that can be stored.
    First,
    Later,
    /// It also reads what the others take on trust.
    BeforeUndoing,
}

/// It is told how much is done, and of how much.
pub type Progress<'a> = &'a (dyn Fn(usize, usize) + Sync);

pub(super) struct Look<'a> {
    pub(super) store: &'a Store,
    pub(super) setting: &'a Setting,
    pub(super) occasion: Occasion,
    /// How many bytes may be added to the store.
    pub(super) room: u64,
    pub(super) manner: Manner<'a>,
}

/// How a look goes about its work.
#[derive(Clone, Copy, Default)]
pub(super) struct Manner<'a> {
    pub(super) progress: Option<Progress<'a>>,
    pub(super) listening: Option<&'a Listening<'a>>,
    /// How many cores the walk leaves to an agent that is starting.
    pub(super) spared_cores: usize,
}

/// A directory that the walk has come to.
struct Visited {
    path: PathBuf,
    /// A directory's number is higher than that of the one which holds it.
    number: usize,
    /// That one's number, and this one's place among its entries. The list of the tops has none.
    within: Option<(usize, usize)>,
    /// `None` if it cannot be read.
    entries: Option<Vec<Entry>>,
    /// Its earlier listing, for as long as nothing is known to differ.
    listing: Option<Blob>,
    unread: Vec<Unread>,
    /// Whether it was gone, or was another, by the time that it was opened. The next look must list it again.
    has_moved: bool,
}

/// A file whose entry still says what it held before, if anything.
struct Unread {
    position: usize,
    mode: u32,
    size: u64,
    /// A large sparse file takes less room than its size.
    room: u64,
}

impl Look<'_> {
    /// `earlier` has an entry for each top that an earlier checkpoint had, named by its number.
    pub(super) fn take(&self, earlier: Vec<Entry>) -> io::Result<Blob> {
        let (visited, reopened) = walk::walk(self, earlier);
        let tree = visited.and_then(|mut visited| {
            reader::read(self, &mut visited)?;
            self.save(visited)
        });
        drop(reopened);
        tree.and_then(|tree| self.store.flush().map(|()| tree))
    }

    /// Stores each listing that differs, from the bottom up.
    fn save(&self, mut visited: Vec<Visited>) -> io::Result<Blob> {
        visited.sort_unstable_by_key(|directory| directory.number);
        while let Some(Visited { within, entries, listing, has_moved, .. }) = visited.pop() {
            let saved = match (listing, entries) {
                (_, None) => None,
                (Some(unchanged), _) => Some(unchanged),
                (None, Some(entries)) => Some(listing::save(self.store, &entries)?),
            };
            let Some((number, position)) = within else { return saved.ok_or_else(no_tops) };
            let outer = &mut visited[number];
            let Some(entry) = outer.entries.as_mut().map(|entries| &mut entries[position]) else {
                continue;
            };
            entry.is_settled &= !has_moved;
            match (&mut entry.item, saved) {
                (Item::Directory { listing, .. }, Some(saved))
                    if *listing == saved && !has_moved =>
                {
                    continue;
                }
                (Item::Directory { listing, .. }, Some(saved)) => *listing = saved,
                (item, _) => {
                    *item = Item::LeftOut { reason: Reason::Unreadable, is_directory: true }
                }
            }
            outer.listing = None;
        }
        Err(no_tops())
    }

    /// Where the entry `name` of a directory that was visited is.
    fn path_of(&self, directory: &Path, entry: &Entry) -> PathBuf {
        if directory.as_os_str().is_empty() {
            self.setting.top_named(&entry.name.0).map(PathBuf::from).unwrap_or_default()
        } else {
            directory.join(&entry.name.0)
        }
    }
}

fn no_tops() -> io::Error {
    io::Error::other("there is no directory to look at")
}
