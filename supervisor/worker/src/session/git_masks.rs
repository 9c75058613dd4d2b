//! Keeping git from staging the stand-ins of files that are masked after a session's start.

use std::io;
use std::sync::Arc;

use pinfold_policy::{Entry, Graft, Plan};
use pinfold_sandbox::GraftError;
use pinfold_sys::lock;
use pinfold_workspace::{GitMasks, IndexWatch};

use super::Session;
use crate::blocking::blocking;
use crate::diagnostics::OrLog;

impl Session {
    /// Call it before the masks are mounted. `plan` has the mounts that they lie in. Blocks.
    pub(super) fn keep_out_of_git(&self, masks: GitMasks, plan: &Plan) {
        let mut all = lock(&self.git_masks);
        for file in all.extend(&masks) {
            // If this fails, the watch still tells of a stand-in that is staged.
            self.supply(file).or_log("keep a mask out of git's index");
        }
        lock(&self.state.index_watches).push(IndexWatch::start(masks, plan));
    }

    fn supply(&self, file: Entry) -> io::Result<()> {
        let launcher = self.services.launcher().map_err(io::Error::other)?;
        launcher.add_graft(&self.job.init, &Graft::onto(&self.plan(), vec![file])).map_err(
            |(GraftError::NothingChanged(why) | GraftError::Unfinished(why))| io::Error::other(why),
        )
    }

    /// For the session's end: whether git has staged one all the same.
    pub(super) async fn tell_of_later_masks_in_indexes(self: &Arc<Self>) {
        let watches = std::mem::take(&mut *lock(&self.state.index_watches));
        for watch in watches {
            let session = self.clone();
            for notice in blocking(move || watch.notices(&session.caller)).await {
                self.job.tell(notice);
            }
        }
    }
}
