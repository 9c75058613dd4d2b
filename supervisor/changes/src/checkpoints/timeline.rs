//! One session's checkpoints, open for reading and for adding to.

use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::os_text::OsText;

use super::course::StepChanges;
use super::listing::{self, Entry};
use super::log::{Author, Line, Log};
use super::look::{Look, Manner, Occasion};
use super::references::References;
use super::shelf::{self, Shelf};
use super::trees::{Difference, Trees};
use crate::guard::gone_by;
use crate::{Blob, state_file};

/// In a session's directory, a second name for the guard's file, which says when a lost session was gone.
pub(super) const ALIVE: &str = "alive";

/// While it exists, nobody else can use the repository's checkpoints.
pub struct Timeline {
    pub(super) shelf: Shelf,
    pub(super) id: String,
    pub(super) log: Log,
}

impl Timeline {
    /// `repository` is the repository's directory in pinfold's state. If the project has been renamed, it is
    /// looked for at and above `hint`. Returns `None` if the session has no checkpoints, or no longer.
    ///
    /// A session that was lost gets its last checkpoint now.
    pub fn open(repository: &Path, id: &str, hint: &Path) -> io::Result<Option<Self>> {
        if !shelf::session_directory(repository, id).exists() {
            return Ok(None);
        }
        let Some(mut timeline) = Self::as_it_is(Shelf::open(repository)?, id, hint)? else {
            return Ok(None);
        };
        if timeline.log.steps_at_the_end.is_none() && !shelf::is_running(repository, id)? {
            timeline.end_as_lost()?;
        }
        Ok(Some(timeline).filter(|timeline| !timeline.log.steps.is_empty()))
    }

    pub(super) fn as_it_is(shelf: Shelf, id: &str, hint: &Path) -> io::Result<Option<Self>> {
        let Some(mut log) = Log::read(&shelf::session_directory(&shelf.repository, id))? else {
            return Ok(None);
        };
        log.setting.follow_renames(&[hint.into()]);
        Ok(Some(Self { shelf, id: id.into(), log }))
    }

    /// Where that session's workspace is now. It takes no lock.
    pub fn workspace_of(repository: &Path, id: &str, hint: &Path) -> Option<PathBuf> {
        let mut setting = Log::read(&shelf::session_directory(repository, id)).ok()??.setting;
        setting.follow_renames(&[hint.into()]);
        Some(setting.scope.workspace().into())
    }

    /// When the latest undo of that session that can be redone was made. It takes no lock.
    pub fn undone_at(repository: &Path, id: &str) -> Option<i64> {
        let log = Log::read(&shelf::session_directory(repository, id)).ok()??;
        log.standing_undos().last().map(|&number| log.steps[number].time)
    }

    /// Whether all of that session has been undone. It takes no lock.
    pub fn is_undone(repository: &Path, id: &str) -> bool {
        let Ok(Some(log)) = Log::read(&shelf::session_directory(repository, id)) else {
            return false;
        };
        let mut undos = log.standing_undos().into_iter().map(|number| log.steps[number].by);
        undos.any(|by| matches!(by, Author::Undo { turns: (1, _), is_whole: true }))
    }

    pub fn sessions(repository: &Path) -> Vec<String> {
        shelf::sessions(repository)
    }

    pub fn workspace(&self) -> &Path {
        self.log.setting.scope.workspace()
    }

    /// The workspace, and its git directory if that lies elsewhere.
    pub fn directories(&self) -> Vec<PathBuf> {
        let git = self.log.setting.scope.repository.iter().map(|it| it.common.clone());
        let elsewhere = git.filter(|git| !git.starts_with(self.workspace()) && git.exists());
        [self.workspace().into()].into_iter().chain(elsewhere).collect()
    }

    /// If an undo had been cut short and has just been taken back, the paths that stay as they are because
    /// someone has changed them since.
    pub fn rolled_back(&self) -> Option<&[PathBuf]> {
        self.shelf.rolled_back.as_deref()
    }

    pub(super) fn trees(&self) -> Trees<'_> {
        Trees::new(&self.shelf.store, &self.log.setting)
    }

    pub(super) fn last_tree(&self) -> io::Result<Blob> {
        let last = self.log.steps.last().map(|step| step.tree);
        last.ok_or_else(|| io::Error::other("the first checkpoint is missing"))
    }

    /// One for each step but the first.
    pub(super) fn changes(&self, trees: &Trees<'_>) -> io::Result<Vec<StepChanges>> {
        let references = References::new(trees);
        let pairs = self.log.steps.windows(2);
        let changes = pairs.map(|pair| StepChanges::of(&references, trees, pair[0].tree, &pair[1]));
        let mut changes = changes.collect::<io::Result<Vec<_>>>()?;
        self.share_with_company(&references, &mut changes)?;
        Ok(changes)
    }

    /// Stores what the host has now. `allowance` is how much all of the session's checkpoints may take.
    pub(super) fn look(
        &self,
        occasion: Occasion,
        allowance: u64,
        manner: Manner<'_>,
    ) -> io::Result<Blob> {
        let Self { shelf, log, .. } = self;
        let earlier = if occasion == Occasion::First {
            let mut latest = shelf.latest();
            let known = |(name, path): (_, &Path)| {
                Some(Entry { name: OsText(name), ..latest.remove(path.as_os_str())? })
            };
            log.setting.tops().filter_map(known).collect()
        } else {
            listing::load(&shelf.store, self.last_tree()?)?
        };
        let disk = rustix::fs::statvfs(shelf.directory())?;
        let used: u64 = log.steps.iter().map(|step| step.added).sum();
        // Checkpoints must never be what fills the disk.
        let room =
            allowance.saturating_sub(used).min(disk.f_bavail.saturating_mul(disk.f_frsize) / 2);
        Look { store: &shelf.store, setting: &log.setting, occasion, room, manner }.take(earlier)
    }

    /// Lets the next session start from the last checkpoint.
    pub(super) fn share_last_tree(&self) -> io::Result<()> {
        let tops = listing::load(&self.shelf.store, self.last_tree()?)?.into_iter();
        let by_path =
            |entry: Entry| Some((self.log.setting.top_named(&entry.name.0)?.into(), entry));
        self.shelf.update_latest(tops.filter_map(by_path).collect())
    }

    pub(super) fn end(&mut self) -> io::Result<()> {
        self.log.add(Line::End {})?;
        state_file::remove(
            &shelf::session_directory(&self.shelf.repository, &self.id).join(ALIVE),
        )?;
        state_file::remove(&shelf::marker(&self.shelf.repository, &self.id))
    }

    /// What was written after the session was gone is its user's. When a file was removed cannot be told, but
    /// to bring one back loses nothing.
    fn end_as_lost(&mut self) -> io::Result<()> {
        let alive = shelf::session_directory(&self.shelf.repository, &self.id).join(ALIVE);
        let gone_by = alive.metadata().and_then(|status| gone_by(&status)).unwrap_or(0);
        let is_later = |entry: &Entry| !entry.is_directory() && entry.stamp.changed_at() > gone_by;
        let author_of =
            |it: &Difference| it.after.as_ref().filter(|it| is_later(it)).map(|_| Author::User);
        if !self.log.steps.is_empty() {
            self.advance(self.log.next, u64::MAX, None, &author_of)?;
        }
        self.end()
    }
}
