//! The launcher, and the worker's handle on it. It has one thread, and holds no credential.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Mutex;

use pinfold_policy::{Entry, Plan};
use pinfold_sys::lock;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::reaper;
use super::system::fork;
use crate::channel::{Channel, Started};
use crate::error::During;
use crate::handle::INIT_TIMEOUT;
use crate::{Init, LaunchError, Preparing, Step};

/// `OPEN_MAX`, which every release takes as a soft limit. A process starts with 256.
const OPEN_FILES: u64 = 10_240;

/// Readable once the launcher has died, which ends every session.
#[derive(Debug)]
pub struct Launcher {
    channel: Channel,
    in_order: Mutex<()>,
}

/// Nothing can be done before there is a plan.
#[derive(Debug, Default)]
pub struct HeadStart(());

impl Launcher {
    /// Forks the launcher. Call it before starting a thread or reading a credential.
    pub fn start(
        _namespace: Option<OwnedFd>,
        _file_events: Option<OwnedFd>,
    ) -> Result<Self, LaunchError> {
        let files = getrlimit(Resource::Nofile);
        if files.current.is_some_and(|current| current < OPEN_FILES) {
            // If this fails, the worker still runs, with room for fewer sessions.
            let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(OPEN_FILES), ..files });
        }
        let (channel, theirs) = Channel::pair().during(Step::Launcher)?;
        fork(&[theirs.0.as_raw_fd()], || run(&theirs).map_or(1, |()| 0)).during(Step::Launcher)?;
        Ok(Self { channel, in_order: Mutex::default() })
    }

    /// Whether a new one might do better.
    pub fn is_impaired(&self) -> bool {
        false
    }

    /// It needs none, so `--allow-reduced` has nothing to forgive.
    pub fn lacks_namespaces(&self) -> Option<LaunchError> {
        None
    }

    pub fn head_start(&self) -> HeadStart {
        HeadStart::default()
    }

    /// Has an init confine itself as `plan` says. The caller can work meanwhile.
    pub fn prepare<'a>(
        &self,
        plan: &'a Plan,
        _ahead: HeadStart,
    ) -> Result<Preparing<'a>, LaunchError> {
        // With no user namespace, uid 0 would own the system's secrets in whatever it is shown.
        if rustix::process::geteuid().is_root() {
            return Err(Step::Platform.failed("on macOS, root's session would still be root"));
        }
        let channel = self.request().during(Step::Launcher)?;
        // If this fails, the init has already said why.
        let _ = channel.send(plan, &[]);
        Ok(Preparing { plan, channel })
    }

    /// Nothing is done ahead of time: all the work is in compiling a plan's profile.
    pub fn make_spare(&self, _last: &Plan) {}

    /// None ever falls off, since Seatbelt goes by a file's path.
    pub fn restore_covers<'a>(
        &self,
        _init: &Init,
        _plan: &'a Plan,
        _is_chosen: fn(&Entry) -> bool,
    ) -> io::Result<Vec<(&'a Entry, bool)>> {
        Ok(Vec::new())
    }

    /// A profile cannot change while its session runs.
    pub fn add_cover(&self, _init: &Init, _entry: &Entry) -> io::Result<bool> {
        Ok(false)
    }

    pub fn add_graft(
        &self,
        _init: &Init,
        _graft: &pinfold_policy::Graft,
    ) -> Result<(), crate::GraftError> {
        Err(crate::GraftError::NothingChanged(
            "a Seatbelt profile cannot change while its session runs".into(),
        ))
    }

    /// It has no mounts.
    pub fn find_moved<'a>(&self, _init: &Init, _plan: &'a Plan) -> Option<&'a Entry> {
        None
    }

    /// Its sessions share the machine's network, where a port says nothing of them.
    pub fn program_at(&self, _init: &Init, _port: u16) -> Option<String> {
        None
    }

    /// Returns a channel to a new init.
    fn request(&self) -> io::Result<Channel> {
        let (ours, theirs) = Channel::pair()?;
        ours.0.set_read_timeout(Some(INIT_TIMEOUT))?;
        let _in_order = lock(&self.in_order);
        self.channel.send(&(), &[theirs.as_fd()])?;
        // The kernel may collect a socket that is on its way and that no process has open.
        ours.receive::<()>()?;
        ours.0.set_read_timeout(None).map(|()| ours)
    }
}

impl AsFd for Launcher {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

/// Serves the worker until it goes away.
fn run(worker: &Channel) -> io::Result<()> {
    pinfold_sys::process::reap_automatically(true);
    // Only we hold the other end, so each reaper sees this one close when we die.
    let (tether, _held) = Channel::pair()?;
    loop {
        let ((), descriptors) = worker.receive()?;
        for answer in descriptors.into_iter().map(Channel::from) {
            let Ok(own) = answer.send(&(), &[]).and_then(|()| answer.0.try_clone()) else {
                continue;
            };
            let keep = [own.as_raw_fd(), tether.0.as_raw_fd()];
            let forked = fork(&keep, || reaper::run(Channel(own), &tether));
            if let Err(error) = forked.during(Step::Launcher) {
                // If the worker has gone, there is nobody to tell.
                let _ = answer.send(&Started::Err(error), &[]);
            }
        }
    }
}
