//! The commits that the user had when a session began, by the tips from which they are reached.
//!
//! A tip that appeared while a session ran is not among them, in that session or in a later one. If it
//! were, one session could commit a hook, and the next could check it out unasked.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::PathBuf;

use pinfold_workspace::autorun::Repository;
use pinfold_workspace::git::refs;
use serde::{Deserialize, Serialize};

use super::state::State;
use crate::git::{self, Mirror};
use crate::node::{Found, Stamp};
use crate::{Blob, Git};

/// So many tips and contents of the past are remembered.
const MOST_REMEMBERED: usize = 256;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Tips {
    /// Stands for the files that the list was read from. `None` if they must be read again.
    fingerprint: Option<String>,
    /// The ids that the references named when they were last read, one a line.
    pub(super) list: Option<Blob>,
    /// The tips that appeared while a session ran.
    from_sessions: BTreeSet<String>,
    /// The user's tips that went while a session ran, the newest last.
    replaced: Vec<String>,
    /// Contents that the user gave to guarded files while a session ran, or kept. These pass from any
    /// commit, since the user may have made that commit while a session ran.
    users_contents: Vec<Blob>,
}

impl Tips {
    pub(super) fn note_users_content(&mut self, blob: Blob) {
        if !self.is_users_content(blob) {
            self.users_contents.push(blob);
            keep_newest(&mut self.users_contents);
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
        let (earlier, now) = (self.listed_tips()?, self.read_tips(repository)?);
        if earlier != now || self.record.tips.list.is_none() {
            let list = now.iter().map(String::as_str).collect::<Vec<_>>().join("\n");
            self.record.tips.list = Some(self.store.add_bytes(list.as_bytes())?);
        }
        let tips = &mut self.record.tips;
        tips.fingerprint = Some(fingerprint).filter(|_| is_settled);
        if changed == Changed::DuringSessions {
            let gone = earlier.difference(&now).filter(|id| !tips.from_sessions.contains(*id));
            tips.replaced.extend(gone.cloned());
            keep_newest(&mut tips.replaced);
            let new = now.difference(&earlier).filter(|id| !tips.replaced.contains(id));
            tips.from_sessions.extend(new.cloned());
        }
        if tips.from_sessions.len() > MOST_REMEMBERED {
            tips.from_sessions.retain(|id| now.contains(id));
        }
        Ok(())
    }

    pub(super) fn users_tips(&self) -> io::Result<Vec<String>> {
        let tips = &self.record.tips;
        let listed = self.listed_tips()?.into_iter().filter(|id| !tips.from_sessions.contains(id));
        Ok(listed.chain(tips.replaced.iter().rev().cloned()).collect())
    }

    fn listed_tips(&self) -> io::Result<BTreeSet<String>> {
        let Some(list) = self.record.tips.list else { return Ok(BTreeSet::new()) };
        Ok(git::ids_in(&self.store.read(list)?).collect())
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

fn keep_newest<T>(items: &mut Vec<T>) {
    items.drain(..items.len().saturating_sub(MOST_REMEMBERED));
}
