//! The plan: all that a back end needs to confine one command, and what it reports back.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::os_text::{self, OsText};
use crate::{Identity, Kind, Origin, Resolved, Streams};

/// Where a session's editable texts are kept, each under its file's name.
pub const EDITABLE: &str = "/run/pinfold-session/editable";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub command: Command,
    pub streams: Streams,
    /// All that the session can see. An entry comes after the one that encloses it.
    pub view: Vec<Entry>,
    /// Where the worker listens inside the session, before the command starts.
    pub listeners: Vec<Listener>,
    /// Whether to start on a kernel that has no Landlock.
    pub allow_reduced: bool,
    /// Whether the worker hears of each path that is used.
    pub is_watched: bool,
    /// Set if it is to have no namespaces. The view is then a [`Reduction`](crate::Reduction)'s.
    pub reduced: Option<Reduced>,
    /// What confines it on macOS, where it is always laid out as a reduced one.
    pub seatbelt: Option<crate::seatbelt::Seatbelt>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Reduced {
    /// On the host's loopback.
    pub proxy_port: u16,
}

impl Plan {
    /// The entry that decides what the session finds at `path`.
    pub fn entry_for(&self, path: &Path) -> Option<&Entry> {
        self.view.iter().rfind(|entry| path.starts_with(&entry.at))
    }

    /// Like [`Self::entry_for`] for the directory that an entry lies in, and quicker for many.
    pub(crate) fn outer_entries<'p>(&'p self) -> impl Fn(&Entry) -> Option<&'p Entry> {
        let positions: HashMap<&Path, usize> =
            self.view.iter().map(|it| &*it.at).zip(0..).collect();
        move |entry| {
            let around = entry.at.ancestors().skip(1).filter_map(|outer| positions.get(outer));
            around.max().map(|&position| &self.view[position])
        }
    }

    /// The entries that hide or guard something in a directory of the host's. The kernel drops
    /// such a mount when the host replaces the file under it.
    pub fn covers(&self) -> impl Iterator<Item = (usize, &Entry)> {
        let outer_of = self.outer_entries();
        self.view.iter().enumerate().filter(|_| self.reduced.is_none()).filter(move |(_, entry)| {
            let Some(Entry { content: Content::Host(outer), .. }) = outer_of(entry) else {
                return false;
            };
            outer.role != Role::Home
                && match &entry.content {
                    Content::Hidden(_) | Content::Text(_) => true,
                    Content::Host(bind) => bind.access < outer.access || bind.role == Role::Layer,
                    Content::Link(_) => true,
                    Content::Scratch | Content::EditableText(_) => false,
                }
        })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Command {
    /// A path, or a name to look for on the session's PATH.
    pub program: OsText,
    pub arguments: Vec<OsText>,
    pub environment: BTreeMap<OsText, OsText>,
    #[serde(with = "os_text")]
    pub directory: PathBuf,
    pub umask: u32,
    pub limits: Vec<ResourceLimit>,
    pub niceness: i32,
}

/// One of the caller's `ulimit` settings. `None` is no limit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResourceLimit {
    pub name: String,
    pub soft: Option<u64>,
    pub hard: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    #[serde(with = "os_text")]
    pub at: PathBuf,
    pub content: Content,
    /// The rule or reason behind it. A back end is not sent it.
    #[serde(skip)]
    pub origin: Option<Origin>,
}

impl Entry {
    /// A directory of pinfold's, at its own path.
    pub fn private(found: &Resolved, access: Access) -> Self {
        Self::showing(&found.real, found, access, Role::Home)
    }

    pub fn showing(at: &Path, found: &Resolved, access: Access, role: Role) -> Self {
        Self {
            at: at.into(),
            content: Content::Host(crate::view::bind(found, access, role)),
            origin: None,
        }
    }

    /// Lets the session change it, if it is a file that pinfold wrote.
    pub fn make_editable(&mut self) {
        if let Content::Text(text) = &mut self.content {
            self.content = Content::EditableText(std::mem::take(text));
        }
    }

    pub fn bind(&self) -> Option<&Bind> {
        if let Content::Host(bind) = &self.content { Some(bind) } else { None }
    }

    /// Its bind, unless that is the private home, in which a session and pinfold may make and move names.
    pub fn bind_unless_home(&self) -> Option<&Bind> {
        self.bind().filter(|bind| bind.role != Role::Home)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    /// A file or a tree of the host's.
    Host(Bind),
    /// An empty, writable directory that ends with the session.
    Scratch,
    /// A read-only file that pinfold wrote. It is executable if it starts with `#!`.
    Text(#[serde(with = "os_text::content")] OsText),
    /// A file that the session may change, for as long as it runs. No two have the same name.
    EditableText(OsText),
    /// A symbolic link. In a directory of the host's, it is mounted over a file.
    Link(OsText),
    /// An empty, read-only stand-in for what the host has here.
    Hidden(Kind),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bind {
    /// A real path, which must still lead to `identity` when it is opened.
    #[serde(with = "os_text")]
    pub source: PathBuf,
    pub identity: Identity,
    pub kind: Kind,
    pub access: Access,
    pub role: Role,
    /// Paths within, relative, that cannot be renamed or removed.
    pub pins: Vec<OsText>,
    /// If set, the source stays as it is. What is written goes to `upper` in this directory, beside `work`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layer: Option<OsText>,
}

impl Bind {
    /// Whether it is a package cache of the user's. The other layered binds are a review's, and are writable.
    pub fn is_a_cache(&self) -> bool {
        self.access == Access::Read && self.layer.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// Not the caller's own. Even root reads only what every user may.
    System,
    /// The caller's own, such as the workspace or a toolchain.
    Personal,
    /// Named by the caller. Only here can a socket of the host's be reached.
    Granted,
    /// The private home. It is pinfold's, so a back end may make and clear names in it.
    Home,
    /// A private copy of auto-run files, which covers the host's.
    Layer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Listener {
    Tcp(SocketAddr),
    Udp(SocketAddr),
}

/// What a back end really put in force.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enforced {
    pub layers: Vec<String>,
    /// The Landlock ABI whose rights and scopes are handled.
    pub landlock_abi: Option<u32>,
    /// The promises that these layers do not keep whole.
    #[serde(default)]
    pub lost: Vec<String>,
}
