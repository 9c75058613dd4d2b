//! Whether a file's content comes from a commit of the user's.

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

/// So many commits are passed on the way from `HEAD` to the user's, or to where a file got its content.
const MOST_NEW_COMMITS: usize = 1000;

const DIRECTORY_MODE: u32 = 0o40_000;

/// Which commits count.
#[derive(Default)]
pub(crate) struct Ancestry {
    /// These do, and their ancestors.
    pub(crate) tips: Vec<String>,
    /// These do not, nor an ancestor that is reached only through one, nor what a later commit has from one.
    pub(crate) from_sessions: HashSet<String>,
}

pub(crate) struct History {
    tips: HashSet<String>,
    from_sessions: HashSet<String>,
    objects: Objects,
    /// How many digits an id has.
    digits: usize,
    unread: VecDeque<String>,
    /// Each id that is or was in `unread`.
    reached: HashSet<String>,
    /// The commits that count, as far as they have been read.
    counted: Vec<String>,
    commits: HashMap<String, Option<Commit>>,
    /// What each tree that was looked in has under a name.
    entries: HashMap<(String, OsString), Option<TreeEntry>>,
}

impl History {
    pub(crate) fn open(
        runner: &Runner,
        Ancestry { tips, from_sessions }: Ancestry,
    ) -> io::Result<Self> {
        Ok(Self {
            tips: tips.iter().cloned().collect(),
            from_sessions,
            objects: Objects::open(runner)?,
            digits: tips.first().map_or(0, String::len),
            reached: tips.iter().cloned().collect(),
            unread: tips.into(),
            counted: Vec::new(),
            commits: HashMap::new(),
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
        let mut tainted = HashSet::new();
        while !wanted.is_empty() && (next < self.counted.len() || self.read_one_more()?) {
            let id = self.counted[next].clone();
            if self.entry_in(&id, path)?.flatten().is_some_and(|entry| wanted.contains(&entry))
                && self.is_users_own(&id, path, &mut tainted)?
            {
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
                return self.is_users_own(&id, path, &mut HashSet::new());
            }
            pending.extend(commit.parents);
        }
        Ok(false)
    }

    /// Follows what a commit has at `path` back to where it came from. A commit that the user makes on top of a
    /// session's has that session's files. `tainted` are commits for which the answer has been no.
    fn is_users_own(
        &mut self,
        id: &str,
        path: &Path,
        tainted: &mut HashSet<String>,
    ) -> io::Result<bool> {
        if self.from_sessions.is_empty() {
            return Ok(true);
        }
        let entry = self.entry_in(id, path)?;
        let mut passed = vec![id.to_owned()];
        let mut is_users = true;
        while let Some(id) = passed.last().cloned().filter(|_| passed.len() <= MOST_NEW_COMMITS) {
            is_users = !tainted.contains(&id)
                && !self.from_sessions.contains(&id)
                && (is_users || self.tips.contains(&id));
            let mut source = None;
            for parent in self.commit(&id)?.map(|commit| commit.parents).unwrap_or_default() {
                if source.is_none() && self.entry_in(&parent, path)? == entry {
                    source = Some(parent);
                }
            }
            let Some(source) = source.filter(|_| !tainted.contains(&id)) else { break };
            passed.push(source);
        }
        if !is_users {
            tainted.extend(passed);
        }
        Ok(is_users)
    }

    /// Returns whether there was a further commit.
    fn read_one_more(&mut self) -> io::Result<bool> {
        while self.counted.len() < MOST_COMMITS
            && let Some(id) = self.unread.pop_front()
        {
            let Some((kind, content)) = self.objects.read(&id)? else { continue };
            let commit = objects::parse_commit(&content).filter(|_| kind == "commit");
            let further = match &commit {
                Some(commit) => commit.parents.clone(),
                None if kind == "tag" => objects::header_ids(&content, "object"),
                None => Vec::new(),
            };
            let further = further.into_iter().filter(|id| !self.from_sessions.contains(id));
            self.unread.extend(further.filter(|id| self.reached.insert(id.clone())));
            if commit.is_some() {
                self.commits.insert(id.clone(), commit);
                self.counted.push(id);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn commit(&mut self, id: &str) -> io::Result<Option<Commit>> {
        if !self.commits.contains_key(id) {
            let object = self.objects.read(id)?.filter(|(kind, _)| kind == "commit");
            self.commits
                .insert(id.into(), object.and_then(|(_, content)| objects::parse_commit(&content)));
        }
        Ok(self.commits[id].clone())
    }

    /// The outer `None` is a commit that is not there, as beyond the end of a shallow clone.
    fn entry_in(&mut self, id: &str, path: &Path) -> io::Result<Option<Option<TreeEntry>>> {
        self.commit(id)?.map(|commit| self.entry_at(&commit.tree, path)).transpose()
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
