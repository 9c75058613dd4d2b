//! The launch, from top to bottom. `docs/macos.md` lists the same steps.

use std::io;
use std::os::unix::fs::MetadataExt;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::getppid;
use pinfold_policy::seatbelt::{LAYER, LOST};
use pinfold_policy::{Access, Content, Enforced, Entry, Identity, Plan, Role};

use super::process_tree::ProcessTree;
use super::reaper::ReaperRequest;
use crate::channel::Channel;
use crate::error::During;
use crate::init::Confined;
use crate::{LaunchError, Step, streams};

/// `mark` is the Mach name by which the reaper knows the session's processes.
pub(super) fn as_told(
    worker: &Channel,
    mark: &str,
    process_tree: ProcessTree,
) -> Result<(Plan, Confined), LaunchError> {
    let (plan, _) = worker.receive::<Plan>().during(Step::Launcher)?;
    let seatbelt =
        plan.seatbelt.as_ref().ok_or("the plan has no profile").during(Step::Seatbelt)?;
    plan.view.iter().try_for_each(|entry| check(entry, &plan)).during(Step::Paths)?;
    super::system::enter(seatbelt, mark).during(Step::Seatbelt)?;
    // It would ignore this one.
    if kill(getppid(), Signal::SIGURG) != Err(Errno::EPERM) {
        return Err(Step::Seatbelt.failed("the session could signal its reaper"));
    }
    if !process_tree.ask(&ReaperRequest::Recognise) {
        return Err(Step::Reaper.failed("the kernel does not say which are in its sandbox"));
    }
    // Seatbelt lets a process open only those terminals that were made in its sandbox.
    let streams = streams::connect(&plan.streams).during(Step::Streams)?;

    let layers = vec![LAYER.into()];
    let lost = LOST.map(String::from).into();
    let enforced = Enforced { layers, landlock_abi: None, lost };
    Ok((plan, Confined { enforced, streams, listeners: Vec::new(), process_tree, pid: None }))
}

/// A path must still lead to the file that the plan checked. It must also be spelt as on the disk,
/// which ignores case: the plan's checks do not, and would take `~/.SSH` for an ordinary place.
fn check(entry: &Entry, plan: &Plan) -> io::Result<()> {
    let fault = |what: &str| io::Error::other(format!("{} {what}", entry.at.display()));
    let is_offered = match &entry.content {
        Content::Host(bind) => {
            let found = entry.at.symlink_metadata().map_err(|_| fault("has gone"))?;
            if (Identity { device: found.dev(), inode: found.ino() }) != bind.identity {
                return Err(fault("was replaced"));
            }
            let outer = entry.at.parent().and_then(|parent| plan.entry_for(parent));
            bind.access == Access::Read && bind.role != Role::Granted && outer.is_none()
        }
        _ => false,
    };
    match entry.at.canonicalize() {
        Ok(real) if real != entry.at && !is_offered => {
            Err(fault(&format!("is {} on the disk", real.display())))
        }
        _ => Ok(()),
    }
}
