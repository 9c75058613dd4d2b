//! The launcher: a small process with one thread, which forks each session's init.
//!
//! Forking it is several times quicker than forking the worker, and what an init inherits from it
//! holds no credential.
//!
//! Given a fanotify group, it becomes PID 1 of a namespace that holds all sessions. The kernel numbers
//! the process in an event as its reader sees it, so for the launcher that is 0 exactly when the process
//! was outside every session, even if it has exited since.

use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::time::{Duration, Instant};

use nix::sched::CloneFlags;
use nix::sys::prctl;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use pinfold_policy::{Entry, Graft, Plan};
use pinfold_sys::linux::fork;
use serde::{Deserialize, Serialize};

use super::identity::Identity;
use super::seccomp::Filters;
use super::view::Premounted;
use super::{confine, view};
use crate::channel::{Channel, Started};
use crate::error::During;
use crate::init::Confined;
use crate::{LaunchError, Step, init};

/// Once open, it has priority data whenever the opener's mounts have changed.
pub(super) const MOUNTS: &str = "/proc/self/mountinfo";

/// From the worker to the launcher. Each comes with a channel for the answer.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Start an init, which mounts `premounted` and waits for its plan. A spare first waits for [`Wake`].
    Session { premounted: Premounted, is_spare: bool },
    /// Start one with no namespaces.
    ReducedSession,
    /// Mount this entry, in the mount namespace that is sent along. The answer is [`Covered`].
    Cover { entry: Entry, only_if_bare: bool },
    /// Mount these entries there.
    Graft(Graft),
    /// Read some of the fanotify group's events. The answer is their bytes, as they are.
    FileEvents,
}

/// Whether a path has its cover.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Covered {
    Now,
    Already,
    No,
}

/// From the launcher to the worker, once.
#[derive(Serialize, Deserialize)]
pub(super) struct Launched {
    /// Why there is no user namespace, if there is none.
    pub(super) lack: Option<LaunchError>,
    /// Whether it is the PID 1 above all sessions. The process that the worker forked has then exited.
    pub(super) encloses_sessions: bool,
}

/// How long the launcher outlives its worker at most, for the inits to end their sessions.
const FOR_INITS_TO_END: Duration = Duration::from_secs(2);

/// One read of a fanotify group gives at most this much.
const EVENT_BYTES: usize = 64 << 10;

/// From the worker to a spare: a plan is on its way.
#[derive(Serialize, Deserialize)]
pub(super) struct Wake;

/// What the launcher prepares once, for every session.
pub(super) struct Prepared {
    pub(super) identity: Identity,
    pub(super) filters: Filters,
}

/// Serves the worker until it goes away.
pub(super) fn run(
    worker: &Channel,
    namespace: Option<BorrowedFd<'_>>,
    file_events: Option<BorrowedFd<'_>>,
) -> i32 {
    let (prepared, lack) = match prepare(namespace) {
        Ok(prepared) => prepared,
        Err(error) => return i32::from(worker.send(&Err::<Launched, _>(error), &[]).is_err()),
    };
    if let Some(group) = file_events.filter(|_| lack.is_none() && can_isolate()) {
        let keep: Vec<_> =
            prepared.identity.id_map().into_iter().chain([worker.as_fd(), group]).collect();
        let launched = Launched { lack: None, encloses_sessions: true };
        let flags = CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_PARENT;
        if fork(flags, &keep, || serve(worker, &prepared, &launched, Some(group))).is_ok() {
            return 0;
        }
    }
    serve(worker, &prepared, &Launched { lack, encloses_sessions: false }, None)
}

/// If not, sessions will be reduced ones, and those must be in the namespace that the host's `/proc` shows.
fn can_isolate() -> bool {
    let namespaces = CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWNET;
    fork(namespaces, &[] as &[RawFd], || i32::from(!view::can_mount_proc()))
        .is_ok_and(|trial| waitpid(trial, None) == Ok(WaitStatus::Exited(trial, 0)))
}

fn serve(
    worker: &Channel,
    prepared: &Prepared,
    launched: &Launched,
    file_events: Option<BorrowedFd<'_>>,
) -> i32 {
    pinfold_sys::process::reap_automatically(true);
    if worker.send(&Ok::<_, LaunchError>(launched), &[]).is_err() {
        return 1;
    }
    while let Ok((request, descriptors)) = worker.receive::<Request>() {
        let mut descriptors = descriptors.into_iter();
        let Some(answer) = descriptors.next().map(Channel::from) else { continue };
        let mut keep: Vec<BorrowedFd<'_>> = prepared.identity.id_map().into_iter().collect();
        keep.push(answer.as_fd());
        let start =
            |flags: CloneFlags, confine: &dyn Fn() -> Result<(Plan, Confined), LaunchError>| {
                let forked = fork(flags, &keep, || init::run(&answer, confine));
                if let Err(error) = forked.during(Step::Namespaces) {
                    // If the worker has gone, there is nobody to tell.
                    let _ = answer.send(&Started::Err(error), &[]);
                }
            };
        match (request, descriptors.next()) {
            (Request::Session { premounted, is_spare }, _) => {
                start(CloneFlags::CLONE_NEWPID, &|| {
                    confine::isolated(&answer, prepared, &premounted, is_spare)
                })
            }
            (Request::ReducedSession, _) => {
                start(CloneFlags::empty(), &|| confine::reduced(&answer, prepared))
            }
            (Request::Cover { entry, only_if_bare }, Some(mounts)) => {
                let keep = [keep.as_slice(), &[mounts.as_fd()]].concat();
                // If this fails, the channel closes unanswered, which the worker takes for a failure.
                let _ = fork(CloneFlags::empty(), &keep, || {
                    let covered =
                        view::cover(&entry, only_if_bare, mounts.as_fd(), &prepared.identity);
                    i32::from(answer.send(&covered.unwrap_or(Covered::No), &[]).is_err())
                });
            }
            (Request::Graft(graft), Some(mounts)) => {
                let keep = [keep.as_slice(), &[mounts.as_fd()]].concat();
                let _ = fork(CloneFlags::empty(), &keep, || {
                    let mounted = view::mount_graft(&graft, mounts.as_fd(), &prepared.identity);
                    i32::from(answer.send(&mounted, &[]).is_err())
                });
            }
            (Request::Cover { .. } | Request::Graft(_), None) => {}
            (Request::FileEvents, _) => {
                let mut bytes = vec![0; EVENT_BYTES];
                let read = file_events.and_then(|group| rustix::io::read(group, &mut bytes).ok());
                // If the worker gets less than was read, it has gone.
                let _ = (&answer.0).write_all(&bytes[..read.unwrap_or(0)]);
            }
        }
    }
    await_inits();
    0
}

/// Each init has lost the worker too. It ends its session and notes the time, unless our exit kills it first.
fn await_inits() {
    let began = Instant::now();
    let every_child = WaitPidFlag::WNOHANG | WaitPidFlag::__WALL;
    while waitpid(None, Some(every_child)).is_ok() && began.elapsed() < FOR_INITS_TO_END {
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Also returns why there is no user namespace, if there is none.
fn prepare(
    namespace: Option<BorrowedFd<'_>>,
) -> Result<(Prepared, Option<LaunchError>), LaunchError> {
    // The name is only for `ps`.
    let _ = prctl::set_name(c"pinfold-launch");
    let identity = Identity::assume(namespace).during(Step::UserNamespace);
    let lack = identity.as_ref().err().cloned();
    let identity = identity.unwrap_or(Identity::User);
    // An init has its session's user and Landlock domain. Only this keeps it from being traced.
    prctl::set_dumpable(false).during(Step::Privileges)?;
    let filters = Filters::compile(
        identity.is_root() || (lack.is_some() && rustix::process::geteuid().is_root()),
    )
    .during(Step::Seccomp)?;
    filters.install_shared().during(Step::Seccomp)?;
    Ok((Prepared { identity, filters }, lack))
}
