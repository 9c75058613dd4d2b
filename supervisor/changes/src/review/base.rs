//! What each of the host's paths held when the private version was made.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use pinfold_policy::os_text::OsText;
use rustix::fs::Stat;
use serde::{Deserialize, Serialize};

use super::version_1::Item;
use crate::node::Stamp;
use crate::{Node, state_file};

const FILE: &str = "base.v2.json";

/// For each tree, the paths within it. What lies in an overlay is not here.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Base(pub(super) Vec<HashMap<OsText, Original>>);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Original {
    #[serde(rename = "was")]
    pub(super) content: Content,
    /// That of the copy as it was made. While it stays, the copy need not be read.
    pub(super) copy: Option<Stamp>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Content {
    Node(Node),
    /// The host had nothing. The copy was given a held change.
    Absent,
    Version1(Item),
}

impl Original {
    pub(super) fn new(node: Node, copy: Option<Stamp>) -> Self {
        Self { content: Content::Node(node), copy }
    }

    /// Whether what is at a path now, on the host or in the copy, is what the host had.
    pub(super) fn is(&self, now: Option<&(Node, Stat)>) -> bool {
        match (&self.content, now) {
            (Content::Node(original), Some((node, _))) => original == node,
            (Content::Version1(item), Some((node, stat))) => item.is(node, stat),
            (content, now) => matches!(content, Content::Absent) && now.is_none(),
        }
    }

    pub(super) fn is_directory(&self) -> bool {
        match &self.content {
            Content::Node(node) => node.is_directory(),
            Content::Version1(item) => item.is_directory(),
            Content::Absent => false,
        }
    }
}

impl Base {
    pub(super) fn load(review: &Path) -> io::Result<Self> {
        let path = review.join(FILE);
        state_file::load(&path)?.ok_or_else(|| state_file::damaged(&path))
    }

    pub(super) fn save(&self, review: &Path) -> io::Result<()> {
        state_file::save(&review.join(FILE), self)
    }

    pub(super) fn set(&mut self, (tree, within): (usize, &Path), original: Option<Original>) {
        if self.0.len() <= tree {
            self.0.resize_with(tree + 1, HashMap::new);
        }
        match original {
            Some(original) => drop(self.0[tree].insert(within.into(), original)),
            None => drop(self.0[tree].remove(within.as_os_str())),
        }
    }

    pub(super) fn get(&self, (tree, within): (usize, &Path)) -> Option<&Original> {
        self.0.get(tree)?.get(within.as_os_str())
    }
}
