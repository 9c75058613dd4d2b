//! How a tree is stored: each directory as a listing of its entries, which is itself content in the store.
//!
//! So a checkpoint is one [`Blob`], and two checkpoints share every directory in which nothing differs.

use std::ffi::OsStr;
use std::io;

use pinfold_policy::os_text::OsText;
use serde::{Deserialize, Serialize};

use crate::node::Stamp;
use crate::{Blob, Node, Store};

/// Postcard writes fields and variants by their order, so here a variant may only be added at the end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) name: OsText,
    pub(super) stamp: Stamp,
    /// Whether any later change is sure to show in the stamp.
    pub(super) is_settled: bool,
    pub(super) item: Item,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Item {
    Directory {
        mode: u32,
        listing: Blob,
        coverage: Coverage,
    },
    File {
        mode: u32,
        blob: Blob,
    },
    /// Git rewrites its index whenever it has looked at the work tree, so this is compared by what is staged.
    Index {
        mode: u32,
        blob: Blob,
        staged: [u8; 32],
    },
    Link(OsText),
    /// A FIFO, a socket or a device.
    Special,
    LeftOut {
        reason: Reason,
        is_directory: bool,
    },
    /// No session can change it, or it is one of git's locks. Only its name is kept, and it counts as absent.
    Passing,
}

/// How much of a directory is covered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Coverage {
    Whole,
    /// Git ignores it, and it is small.
    SmallFiles,
    /// Git ignores it, but tracks some files in it.
    TrackedFiles,
}

/// Why something is not in the checkpoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    IgnoredAndLarge,
    IgnoredCache,
    Unreadable,
    NoRoom,
    TooDeep,
}

impl Reason {
    pub fn words(self) -> &'static str {
        match self {
            Self::IgnoredAndLarge => "ignored and large",
            Self::IgnoredCache => "an ignored cache",
            Self::Unreadable => "cannot be read",
            Self::NoRoom => "no room for it",
            Self::TooDeep => "nested too deeply",
        }
    }
}

impl Entry {
    /// One for `item` that is yet to be written.
    pub(super) fn unwritten(name: &OsStr, item: Item) -> Self {
        Self { name: name.into(), stamp: Stamp::unwritten(), is_settled: false, item }
    }

    pub(super) fn listing(&self) -> Option<Blob> {
        if let Item::Directory { listing, .. } = self.item { Some(listing) } else { None }
    }

    pub(super) fn is_directory(&self) -> bool {
        matches!(self.item, Item::Directory { .. } | Item::LeftOut { is_directory: true, .. })
    }

    /// Whether its mode keeps its owner from reading it.
    pub(super) fn is_closed(&self) -> bool {
        match self.item {
            Item::File { mode, .. } => mode & 0o400 == 0,
            Item::Directory { mode, .. } => mode & 0o500 != 0o500,
            _ => false,
        }
    }

    pub(super) fn left_out(&self) -> Option<Reason> {
        if let Item::LeftOut { reason, .. } = self.item { Some(reason) } else { None }
    }

    /// Whether the two are the same to their user. What lies in a directory is not compared.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        match (&self.item, &other.item) {
            (Item::Directory { mode, .. }, Item::Directory { mode: other, .. }) => mode == other,
            (Item::Index { staged, .. }, Item::Index { staged: other, .. }) => staged == other,
            (Item::LeftOut { .. }, Item::LeftOut { .. }) => {
                self.stamp == other.stamp || (self.is_directory() && other.is_directory())
            }
            (one, other) => one == other,
        }
    }
}

impl Item {
    /// `None` if the content is not known.
    pub(super) fn node(&self) -> Option<Node> {
        Some(match *self {
            Self::Directory { mode, .. } => Node::Directory { mode },
            Self::File { mode, blob } | Self::Index { mode, blob, .. } => Node::File { mode, blob },
            Self::Link(ref target) => Node::Link(target.clone()),
            Self::Special => Node::Special,
            Self::LeftOut { .. } | Self::Passing => return None,
        })
    }

    pub(super) fn content(&self) -> Option<Blob> {
        match self {
            Self::File { blob, .. } | Self::Index { blob, .. } => Some(*blob),
            _ => None,
        }
    }

    /// A directory gets no entries.
    pub(super) fn of(node: Node) -> Self {
        match node {
            Node::Directory { mode } => {
                Self::Directory { mode, listing: empty(), coverage: Coverage::Whole }
            }
            Node::File { mode, blob } => Self::File { mode, blob },
            Node::Link(target) => Self::Link(target),
            Node::Special => Self::Special,
        }
    }
}

/// The listing with no entries. It need not be in the store.
pub(super) fn empty() -> Blob {
    Blob::of_small(&[0])
}

/// The entries are in the order of their names.
pub(super) fn load(store: &Store, listing: Blob) -> io::Result<Vec<Entry>> {
    if listing.size == 1 {
        return Ok(Vec::new());
    }
    postcard::from_bytes(&store.read(listing)?)
        .map_err(|_| io::Error::other("a checkpoint is damaged, or from a later pinfold"))
}

pub(super) fn save(store: &Store, entries: &[Entry]) -> io::Result<Blob> {
    store.add_bytes(&postcard::to_stdvec(entries).map_err(io::Error::other)?)
}

pub(super) fn find<'e>(entries: &'e [Entry], name: &OsStr) -> Option<&'e Entry> {
    let found = entries.binary_search_by(|entry| entry.name.0.as_os_str().cmp(name));
    found.ok().map(|position| &entries[position])
}
