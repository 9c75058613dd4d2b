//! The commits that the user had when a session began, by the tips from which they are reached.
//!
//! A tip that appeared while a session ran is not among them, in that session or in a later one. If it
//! were, one session could commit a hook, and the next could check it out unasked.

use std::collections::{BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::PathBuf;

use pinfold_workspace::autorun::Repository;
use pinfold_workspace::git::refs;
use serde::{Deserialize, Serialize};

use super::state::State;
use crate::git::{self, Ancestry, Mirror};
use crate::node::{Found, Stamp};
use crate::{Blob, Git};

/// So many contents of the past are remembered.
const MOST_REMEMBERED: usize = 256;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tips {
    /// Stands for the files that the list was read from. `None` if they must be read again.
    fingerprint: Option<String>,
    /// The ids that the references named when they were last read, one a line.
    list: Option<Blob>,
    /// The tips that appeared while a session ran, in the same form.
    from_sessions: Option<Blob>,
    /// The tips that the user had at those times. Their earlier commits may be reached from these alone.
    past: Option<Blob>,
    /// Contents that the user gave to guarded files while a session ran, or kept. These pass from any
    /// commit, since the user may have made that commit while a session ran.
    users_contents: Vec<Blob>,
}

impl Tips {
    pub(super) fn blobs(&self) -> impl Iterator<Item = Blob> {
        [self.list, self.from_sessions, self.past].into_iter().flatten()
    }

    pub(super) fn note_users_content(&mut self, blob: Blob) {
        if !self.is_users_content(blob) {
            self.users_contents.push(blob);
            self.users_contents.drain(..self.users_contents.len().saturating_sub(MOST_REMEMBERED));
        }
    }

    pub(super) fn is_users_content(&self, blob: Blob) -> bool {
        self.users_contents.contains(&blob)
    }
}

/// When the references have been changing since they were last read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Changed {
    BetweenSessions,
    DuringSessions,
}

impl State {
    pub(super) fn update_tips(
        &mut self,
        repository: &Repository,
        changed: Changed,
    ) -> io::Result<()> {
        let (fingerprint, is_settled) = fingerprint(repository)?;
        if self.record.tips.fingerprint.as_ref() == Some(&fingerprint) {
            return Ok(());
        }
        let earlier = self.load_ids(self.record.tips.list)?;
        let now = self.read_tips(repository)?;
        if changed == Changed::DuringSessions && earlier != now {
            let mut from_sessions = self.load_ids(self.record.tips.from_sessions)?;
            let mut past = self.load_ids(self.record.tips.past)?;
            past.extend(earlier.difference(&from_sessions).cloned());
            from_sessions.extend(now.difference(&past).cloned());
            self.record.tips.from_sessions = Some(self.store_ids(&from_sessions)?);
            self.record.tips.past = Some(self.store_ids(&past)?);
        }
        if earlier != now || self.record.tips.list.is_none() {
            self.record.tips.list = Some(self.store_ids(&now)?);
        }
        self.record.tips.fingerprint = Some(fingerprint).filter(|_| is_settled);
        Ok(())
    }

    pub(super) fn users_ancestry(&self) -> io::Result<Ancestry> {
        let Tips { list, from_sessions, past, .. } = self.record.tips;
        let from_sessions: HashSet<String> = self.load_ids(from_sessions)?.into_iter().collect();
        let listed = self.load_ids(list)?.into_iter().filter(|id| !from_sessions.contains(id));
        Ok(Ancestry { tips: listed.chain(self.load_ids(past)?).collect(), from_sessions })
    }

    fn load_ids(&self, list: Option<Blob>) -> io::Result<BTreeSet<String>> {
        let Some(list) = list else { return Ok(BTreeSet::new()) };
        Ok(git::ids_in(&self.store.read(list)?).collect())
    }

    fn store_ids(&self, ids: &BTreeSet<String>) -> io::Result<Blob> {
        let text = ids.iter().map(String::as_str).collect::<Vec<_>>().join("\n");
        self.with_room(|| self.store.add_bytes(text.as_bytes()))
    }

    /// The ids that the references name now, whoever made them.
    pub(super) fn read_tips(&self, repository: &Repository) -> io::Result<BTreeSet<String>> {
        let storage = Mirror::storage_of(repository)?;
        if !storage.has_reftable {
            return Ok(refs::ids_in(files_of(repository)?));
        }
        let scratch = self.scratch()?;
        let mirror = Mirror::create(scratch.path(), storage)?;
        mirror.copy_references(repository)?;
        // With no objects to look at, git prints the ids and reads nothing else.
        let runner = mirror.runner(&Git::or_the_systems(self.run.git.as_ref())?);
        let runner = runner.with("GIT_REF_PARANOIA", "1");
        let mut ids: BTreeSet<String> =
            git::ids_in(&runner.run(&["rev-parse", "--glob=refs/*"])?).collect();
        let head = runner.ask(&["rev-parse", "--quiet", "--verify", "HEAD"])?;
        ids.extend(head.and_then(|id| id.0.into_string().ok()));
        Ok(ids)
    }
}

fn files_of(repository: &Repository) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for directory in BTreeSet::from([&repository.common, &repository.own]) {
        files.extend(refs::ref_files(directory)?.into_iter().map(|name| directory.join(name)));
    }
    Ok(files)
}

/// It differs whenever a reference does. Also returns whether the next change is sure to show in it.
pub(super) fn fingerprint(repository: &Repository) -> io::Result<(String, bool)> {
    let mut hash = DefaultHasher::new();
    let mut is_settled = true;
    for file in files_of(repository)? {
        let stamp = Found::at(&file)?.map(|found| Stamp::of(&found.stat));
        is_settled &= stamp.and_then(Stamp::if_settled).is_some();
        (file, stamp).hash(&mut hash);
    }
    Ok((format!("{:x}", hash.finish()), is_settled))
}
