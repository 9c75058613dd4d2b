//! What the guard keeps for one repository, from one session to the next.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use pinfold_policy::os_text::{self, OsText};
use pinfold_workspace::autorun::{Destinations, Format, Layer};
use pinfold_workspace::secret_files;
use serde::{Deserialize, Serialize};

use super::Author;
use super::tips::Tips;
use crate::node::{Stamp, Time};
use crate::path_map::PathMap;
use crate::{Blob, Location, Node};

const MOST_REPLACED: usize = 512;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    /// The directories that the paths below lie in, so that those can follow a rename.
    pub(super) locations: Vec<Location>,
    /// The accepted version of each of the host's files that is guarded or under a layer. A path with no
    /// entry is absent.
    pub(super) files: PathMap<Known>,
    pub(super) layers: Vec<PrivateLayer>,
    /// The oldest comes first.
    pub(super) held: Vec<Held>,
    /// The number of the last held change or layer that was made.
    pub(super) last_number: u64,
    pub(super) tips: Tips,
    /// Accepted versions that a session has replaced with no question, the newest last. A session may put one
    /// back, as `git stash pop` does.
    #[serde(default)]
    pub(super) replaced: Vec<(OsText, Node)>,
    /// For each file of git's configuration, where its repository's remotes lead or have led.
    #[serde(default)]
    pub(super) destinations: PathMap<Destinations>,
    /// When the store was last swept, and how many bytes it has gained since.
    pub(super) swept: (Time, u64),
}

/// What was at a path when it was last looked at.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Known {
    pub(super) node: Node,
    /// `None` if it must be read again next time.
    pub(super) stamp: Option<Stamp>,
    /// Whether it has a hard link, through which it can be written from elsewhere.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_other_names: bool,
    /// Whether a change to it was taken away, and the disk had no room to bring this back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) awaits_room: bool,
    /// It is set for a layer's copy that has stand-ins. `node` is then what that stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) masked: Option<Masked>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Masked {
    pub(super) format: secret_files::Format,
    pub(super) shown: Blob,
}

impl Known {
    pub(super) fn unread(node: Node) -> Self {
        Self { node, stamp: None, has_other_names: false, awaits_room: false, masked: None }
    }

    /// What is really at its path.
    pub(super) fn on_disk(&self) -> Node {
        match (&self.node, self.masked) {
            (&Node::File { mode, .. }, Some(masked)) => Node::File { mode, blob: masked.shown },
            (node, _) => node.clone(),
        }
    }
}

/// The guard compares files and links. A directory counts as nothing, and its entries by themselves.
pub(super) fn file_of(known: Option<&Known>) -> Option<Node> {
    known.map(|known| known.node.clone()).filter(|node| !node.is_directory())
}

/// The sessions' copy of some of the host's files.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct PrivateLayer {
    #[serde(flatten)]
    pub(super) layer: Layer,
    /// It names the directory that holds the copy.
    pub(super) number: u64,
    /// What the copy has, by the host's paths.
    pub(super) copies: PathMap<Known>,
    /// Directories that running sessions have made in it. They stay, whether or not the host gets them.
    pub(super) new_directories: PathMap<()>,
    /// Directories that sessions have removed from it, and in which the host still has files.
    pub(super) removed_directories: PathMap<()>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Held {
    /// It is new whenever `after` changes, so it names exactly what a person was shown.
    pub(super) number: u64,
    #[serde(with = "os_text")]
    pub(super) path: PathBuf,
    /// The version that the change was made to.
    pub(super) before: Option<Node>,
    pub(super) after: Option<Node>,
    pub(super) format: Format,
    /// The skill or the directory of hooks that it belongs to, else its own path.
    #[serde(with = "os_text")]
    pub(super) group: PathBuf,
    pub(super) author: Author,
    pub(super) time: Time,
    pub(super) stage: Stage,
    /// Whether a session has since changed its own copy of the file to something else, or a newer change was kept.
    #[serde(default)]
    pub(super) is_superseded: bool,
    /// Whether a person has answered no to keeping it.
    #[serde(default)]
    pub(super) was_declined: bool,
    /// Whether a person has been shown an earlier version of it, and not this one.
    #[serde(default)]
    pub(super) changed_since_shown: bool,
    /// Whether it drops or replaces a secret that the session could not see, or has a stand-in in it.
    #[serde(default)]
    pub(super) spoils_secrets: bool,
    /// The auto-run file whose command names it, if that is why it is guarded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) named_by: Option<OsText>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    /// It was found in a layer, and may yet pass to the host.
    Unjudged,
    /// It is held, and the end of a session has yet to say so.
    Untold,
    /// `pinfold held` has listed it, and the end of a session has yet to say so.
    Listed,
    Told,
}

impl Record {
    pub(super) fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub(super) fn note_replaced(&mut self, path: &Path, earlier: Option<Node>) {
        if let Some(earlier) = earlier.filter(|node| !self.was_replaced(path, node)) {
            self.replaced.push((path.into(), earlier));
            self.replaced.drain(..self.replaced.len().saturating_sub(MOST_REPLACED));
        }
    }

    pub(super) fn was_replaced(&self, path: &Path, node: &Node) -> bool {
        self.replaced.iter().any(|(own, earlier)| own.0 == path.as_os_str() && earlier == node)
    }

    /// The layer that has a copy of `path`.
    pub(super) fn layer_over(&self, path: &Path) -> Option<&PrivateLayer> {
        self.layers.iter().find(|private| private.layer.covers(path))
    }

    pub(super) fn relocate(&mut self, moved: &dyn Fn(&Path) -> PathBuf) {
        self.files.relocate(moved);
        self.destinations.relocate(moved);
        for private in &mut self.layers {
            private.layer.path = moved(&private.layer.path);
            private.copies.relocate(moved);
            private.new_directories.relocate(moved);
            private.removed_directories.relocate(moved);
        }
        for held in &mut self.held {
            held.path = moved(&held.path);
            held.group = moved(&held.group);
        }
        for location in &mut self.locations {
            location.path = moved(&location.path);
        }
        for (path, _) in &mut self.replaced {
            path.0 = moved(Path::new(&path.0)).into();
        }
    }

    /// The contents that the store must keep for it.
    pub(super) fn blobs(&self) -> HashSet<Blob> {
        let copies = || self.layers.iter().flat_map(|private| private.copies.values());
        let shown = copies().filter_map(|copy| Some(copy.masked?.shown));
        let known = self.files.values().chain(copies()).map(|known| &known.node);
        let held = self.held.iter().flat_map(|held| held.before.iter().chain(&held.after));
        let replaced = self.replaced.iter().map(|(_, node)| node);
        known
            .chain(held)
            .chain(replaced)
            .filter_map(Node::blob)
            .chain(shown)
            .chain(self.tips.blobs())
            .collect()
    }
}
