//! Keeping git from staging the stand-ins of files that are masked after a session's start.

use std::io;

use pinfold_policy::{Entry, Graft, Plan};
use pinfold_sandbox::GraftError;
use pinfold_sys::lock;
use pinfold_workspace::{GitMasks, IndexWatch};

use super::Session;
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

    /// Unlike a grant that fails halfway, a file that is missing here is no reason to end the session.
    fn supply(&self, file: Entry) -> io::Result<()> {
        let launcher = self.services.launcher().map_err(io::Error::other)?;
        launcher.add_graft(&self.job.init, &Graft::onto(&self.plan(), vec![file])).map_err(
            |(GraftError::NothingChanged(why) | GraftError::Unfinished(why))| io::Error::other(why),
        )
    }
}
