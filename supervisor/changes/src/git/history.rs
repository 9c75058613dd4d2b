//! Whether a file's content comes from a commit that can be reached from some tips.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::Path;

use super::Runner;
use super::objects::{self, Commit, Objects, TreeEntry};
use crate::Node;

/// So many commits are searched, the tips first and then their parents in turn.
const MOST_COMMITS: usize = 10_000;

/// So many commits of a session's own are passed on the way from `HEAD` to the user's.
const MOST_NEW_COMMITS: usize = 1000;

const DIRECTORY_MODE: u32 = 0o40_000;

pub(crate) struct History {
    objects: Objects,
    /// How many digits an id has.
    digits: usize,
    unread: VecDeque<String>,
    /// Each id that is or was in `unread`.
    reached: HashSet<String>,
    /// The top tree of each commit that has been read.
    trees: Vec<String>,
    /// What each tree that was looked in has under a name.
    entries: HashMap<(String, OsString), Option<TreeEntry>>,
}

impl History {
    pub(crate) fn open(runner: &Runner, tips: Vec<String>) -> io::Result<Self> {
        Ok(Self {
            objects: Objects::open(runner)?,
            digits: tips.first().map_or(0, String::len),
            reached: tips.iter().cloned().collect(),
            unread: tips.into(),
            trees: Vec::new(),
            entries: HashMap::new(),
        })
    }

    /// Whether some commit has `node` at `path`. `open` gives a file's content.
    pub(crate) fn has(
        &mut self,
        path: &Path,
        node: &Node,
        open: &dyn Fn() -> io::Result<File>,
    ) -> io::Result<bool> {
        let mut wanted = Vec::new();
        for entry in objects::entries_for(node, open, self.digits)? {
            if self.objects.describe(&entry.id)?.is_some() {
                wanted.push(entry);
            }
        }
        let mut next = 0;
        while !wanted.is_empty() && (next < self.trees.len() || self.read_one_more()?) {
            let tree = self.trees[next].clone();
            if self.entry_at(&tree, path)?.is_some_and(|entry| wanted.contains(&entry)) {
                return Ok(true);
            }
            next += 1;
        }
        Ok(false)
    }

    /// Whether `head` lacks `path`, and has that lack from one of these commits.
    pub(crate) fn explains_absence(&mut self, path: &Path, head: &str) -> io::Result<bool> {
        let mut pending = vec![head.to_owned()];
        for _ in 0..MOST_NEW_COMMITS {
            let Some(id) = pending.pop() else { break };
            let Some(commit) = self.commit(&id)? else { continue };
            if self.entry_at(&commit.tree, path)?.is_some() {
                continue;
            }
            while !self.reached.contains(&id) && self.read_one_more()? {}
            if self.reached.contains(&id) {
                return Ok(true);
            }
            pending.extend(commit.parents);
        }
        Ok(false)
    }

    /// Returns whether there was a further commit.
    fn read_one_more(&mut self) -> io::Result<bool> {
        while self.trees.len() < MOST_COMMITS
            && let Some(id) = self.unread.pop_front()
        {
            let Some((kind, content)) = self.objects.read(&id)? else { continue };
            let commit = objects::parse_commit(&content).filter(|_| kind == "commit");
            let further = match &commit {
                Some(commit) => commit.parents.clone(),
                None if kind == "tag" => objects::header_ids(&content, "object"),
                None => Vec::new(),
            };
            self.unread.extend(further.into_iter().filter(|id| self.reached.insert(id.clone())));
            if let Some(commit) = commit {
                self.trees.push(commit.tree);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn commit(&mut self, id: &str) -> io::Result<Option<Commit>> {
        let object = self.objects.read(id)?.filter(|(kind, _)| kind == "commit");
        Ok(object.and_then(|(_, content)| objects::parse_commit(&content)))
    }

    /// It is an error if a tree on the way cannot be read: that must not pass for a missing file.
    fn entry_at(&mut self, tree: &str, path: &Path) -> io::Result<Option<TreeEntry>> {
        let mut entry = Some(TreeEntry { mode: DIRECTORY_MODE, id: tree.into() });
        for name in path {
            let Some(TreeEntry { mode: DIRECTORY_MODE, id }) = entry else { return Ok(None) };
            let key = (id, name.to_owned());
            if !self.entries.contains_key(&key) {
                let (_, tree) = self.objects.read(&key.0)?.ok_or(io::ErrorKind::InvalidData)?;
                let found = objects::find_in_tree(&tree, name.as_encoded_bytes(), key.0.len());
                self.entries.insert(key.clone(), found);
            }
            entry = self.entries[&key].clone();
        }
        Ok(entry)
    }
}
