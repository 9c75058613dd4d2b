//! Keeping git from staging the stand-ins of files that are masked after a session's start.

use std::sync::Arc;

use pinfold_policy::{Graft, Plan};
use pinfold_sys::lock;
use pinfold_workspace::{GitMasks, IndexWatch};

use super::Session;
use crate::blocking::blocking;
use crate::diagnostics::OrLog;

impl Session {
    /// Call it before the masks are mounted. `plan` has the mounts that they lie in. Blocks.
    pub(super) fn keep_out_of_git(&self, masks: GitMasks, plan: &Plan) {
        let mut all = lock(&self.git_masks);
        if let (Some(wrapper), Ok(launcher)) = (all.extend(&masks), &self.services.launcher) {
            let graft = Graft::onto(&self.plan(), vec![wrapper]);
            // If this fails, the watch still tells of a stand-in that is staged.
            let mounted = launcher.add_graft(&self.job.init, &graft);
            mounted.map_err(|error| format!("{error:?}")).or_log("replace the wrapper of git");
        }
        lock(&self.state.index_watches).push(IndexWatch::start(masks, plan));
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
