//! The launch, from top to bottom. `docs/architecture.md` lists the same steps.

use std::fs::File;

use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use pinfold_policy::{Enforced, Plan};
use rustix::event::{PollFd, PollFlags, poll};

use super::launcher::{MOUNTS, Prepared, Wake};
use super::view::{Premounted, View};
use super::{ProcessTree, landlock, network, privileges, reduced};
use crate::channel::Channel;
use crate::error::During;
use crate::init::Confined;
use crate::{LaunchError, Step, streams};

/// When an isolated init exits, the kernel kills whatever is left of its session.
pub(super) fn isolated(
    worker: &Channel,
    prepared: &Prepared,
    premounted: &Premounted,
    is_spare: bool,
) -> Result<(Plan, Confined), LaunchError> {
    let pid = name_process();
    prctl::set_pdeathsig(Signal::SIGKILL).during(Step::Namespaces)?;
    let namespaces = CloneFlags::CLONE_NEWNET
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS
        | CloneFlags::CLONE_NEWCGROUP;
    unshare(namespaces).during(Step::Namespaces)?;
    network::raise().during(Step::Network)?;
    let hosts_mounts = is_spare.then(|| File::open(MOUNTS)).transpose().during(Step::Mounts)?;
    let view = View::frame(premounted, &prepared.identity)?;
    if let Some(mounts) = hosts_mounts {
        stand_by(worker, mounts)?;
    }

    let (plan, _) = worker.receive::<Plan>().during(Step::Launcher)?;
    let confined = confine(view, premounted, &plan, prepared)?;
    finish(worker, plan, Confined { pid, ..confined })
}

pub(super) fn reduced(
    worker: &Channel,
    prepared: &Prepared,
) -> Result<(Plan, Confined), LaunchError> {
    let pid = name_process();
    let (plan, _) = worker.receive::<Plan>().during(Step::Launcher)?;
    let layout = plan.reduced.ok_or_else(wrong_kind_of_plan)?;
    let confined = reduced::confine(&plan, layout, prepared)?;
    finish(worker, plan, Confined { pid, ..confined })
}

/// Names this process, and returns its id on the host, whose `/proc` this still is.
fn name_process() -> Option<u32> {
    // The name is only for `ps`.
    let _ = prctl::set_name(c"pinfold-init");
    std::fs::read_link("/proc/self").ok()?.to_str()?.parse().ok()
}

/// Waits to be woken. Once the host's mounts change, a spare is of no use, and may be in the way.
fn stand_by(worker: &Channel, mounts: File) -> Result<(), LaunchError> {
    let mut news = [PollFd::new(worker, PollFlags::IN), PollFd::new(&mounts, PollFlags::PRI)];
    rustix::io::retry_on_intr(|| poll(&mut news, None)).during(Step::Launcher)?;
    if news[0].revents().is_empty() {
        return Err(Step::Mounts.failed("the host's mounts have changed"));
    }
    worker.receive::<Wake>().map(drop).during(Step::Launcher)
}

fn wrong_kind_of_plan() -> LaunchError {
    Step::Launcher.failed("the plan is for another kind of init")
}

fn finish(
    worker: &Channel,
    plan: Plan,
    confined: Confined,
) -> Result<(Plan, Confined), LaunchError> {
    if plan.is_watched {
        super::watch::begin(worker)?;
    }
    Ok((plan, confined))
}

fn confine<'a>(
    mut view: View<'a>,
    premounted: &Premounted,
    plan: &'a Plan,
    prepared: &Prepared,
) -> Result<Confined, LaunchError> {
    let rest = premounted.rest_of(&plan.view).filter(|_| plan.reduced.is_none());
    view.add_all(&rest.ok_or_else(wrong_kind_of_plan)?, &prepared.identity)?;
    view.allow_later_grants(plan).during(Step::Mounts)?;
    view.enter()?;
    let listeners = network::listen(&plan.listeners).during(Step::Network)?;
    prepared.identity.become_session().during(Step::Privileges)?;
    privileges::drop_all().during(Step::Privileges)?;
    // A change of user clears it.
    prctl::set_pdeathsig(Signal::SIGKILL).during(Step::Privileges)?;
    // Made as the session's user, or `/dev/stdout` could not be opened.
    let streams = streams::connect(&plan.streams).during(Step::Streams)?;
    // After the mounts: a Landlock domain forbids changing them.
    let landlock_abi = landlock::restrict(view.into_grants(), plan.allow_reduced)?;
    prepared.filters.install_own().during(Step::Seccomp)?;

    let layers = ["mounts", "pid", "network", "capabilities", "seccomp"].into_iter();
    let layers = layers.chain(landlock_abi.map(|_| "landlock")).map(String::from).collect();
    Ok(Confined {
        enforced: Enforced { layers, landlock_abi, lost: Vec::new() },
        streams,
        listeners,
        process_tree: ProcessTree::Namespace,
        pid: None,
    })
}
