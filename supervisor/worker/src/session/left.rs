//! Looking after what a session leaves outside its workspace. This blocks.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use pinfold_changes::left::PrivateHome;
use pinfold_policy::Content;
use pinfold_policy::os_text::OsText;
use pinfold_sys::lock;
use pinfold_workspace::TICK;
use pinfold_workspace::git::work_trees::{Registered, registered};

use super::Session;
use crate::diagnostics::OrLog;
use crate::held::left::{has_more, unlisted};

impl Session {
    /// Keeps the user's `git worktree prune` from dropping a work tree that the session has just made.
    pub(super) fn lock_work_trees(&self) {
        if self.git_directory().join("worktrees").exists() {
            let home = self.repo_state.load().map(|it| self.private_home(&it.mount_points));
            // The session's end tries again, and tells the user.
            home.and_then(|home| home.lock_work_trees()).or_log("lock a new work tree");
        }
    }

    /// The session's processes must all be gone.
    pub(super) fn about_what_is_left(&self) -> Vec<String> {
        let mut notices = self.news().unwrap_or_else(|error| {
            vec![unlisted(&error, &self.private_home(&BTreeSet::new()), &self.caller)]
        });
        notices.extend(self.about_passing_work_trees());
        notices
    }

    fn news(&self) -> io::Result<Vec<String>> {
        let home = self.private_home(&self.repo_state.load()?.mount_points);
        home.lock_work_trees()?;
        let news = home.take_news(self.guard.scope().listed())?;
        let named = self.with_wording(|wording| wording.left(&news.left));
        Ok(named.into_iter().chain(news.has_more.then(|| has_more(&home, &self.caller))).collect())
    }

    /// One that was made in a place such as `/tmp` is gone, though git still lists it.
    fn about_passing_work_trees(&self) -> Option<String> {
        let is_gone = |Registered { git, top }: &Registered| {
            let made = git.join("gitdir").symlink_metadata().and_then(|it| it.modified());
            self.plan().entry_for(top).is_some_and(|entry| entry.content == Content::Scratch)
                && made.is_ok_and(|made| made + TICK >= self.began())
                && !top.exists()
        };
        let trees = registered(&self.git_directory()).into_iter().filter(is_gone);
        let gone: Vec<PathBuf> = trees.map(|tree| tree.top).collect();
        (!gone.is_empty()).then(|| {
            format!(
                "these work trees were in the session's own temporary files, and are gone with it{}\n  what was committed there is on their branches; `git worktree prune` frees those\n  next time, make the work tree within the project or under your home",
                self.with_wording(|wording| wording.list(&gone))
            )
        })
    }

    pub(super) fn began(&self) -> SystemTime {
        humantime::parse_rfc3339(&lock(&self.record).start.time).unwrap_or(SystemTime::UNIX_EPOCH)
    }

    /// The session may have made the repository itself.
    fn git_directory(&self) -> PathBuf {
        let known = self.guard.scope().repository.as_ref().map(|it| it.common.clone());
        self.path_on_the_host(&known.unwrap_or_else(|| self.workspace.join(".git")))
    }

    fn private_home(&self, mount_points: &BTreeSet<OsText>) -> PrivateHome {
        let workspace = self.path_on_the_host(&self.workspace);
        self.repo_state.private_home(&workspace, Some(&self.git_directory()), mount_points)
    }
}
