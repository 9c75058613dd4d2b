//! The worker's handle on the launcher.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Mutex;

use nix::sched::CloneFlags;
use pinfold_policy::{Command, Entry, Graft, Plan};
use pinfold_sys::linux::fanotify;
use pinfold_sys::lock;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::launcher::{self, Covered, Launched, MOUNTS, Request, Wake};
use super::view::Premounted;
use super::{limits, privileges};
use crate::channel::{Channel, Question};
use crate::error::During;
use crate::handle::INIT_TIMEOUT;
use crate::{GraftError, Init, LaunchError, Preparing, Step};

/// Readable once the launcher has died, which ends every session.
#[derive(Debug)]
pub struct Launcher {
    channel: Channel,
    /// An init that is waiting to be woken. The lock also orders requests.
    spare: Mutex<Option<WaitingInit>>,
    recent_views: Mutex<RecentViews>,
    /// Why it has no user namespace, if it has none. It can then start only reduced sessions.
    lack: Option<LaunchError>,
    file_events: Option<OwnedFd>,
}

/// What the latest views had that can be mounted ahead.
#[derive(Debug, Default)]
struct RecentViews {
    last: Option<Premounted>,
    /// What the last two shared, so that taking turns between two profiles wastes no init.
    usual: Premounted,
}

/// An init that is started before its plan is made. Dropping it ends that init.
#[derive(Debug, Default)]
pub struct HeadStart(Option<WaitingInit>);

#[derive(Debug)]
struct WaitingInit {
    init: Channel,
    /// Opened before the init copied them.
    mounts: File,
    premounted: Premounted,
}

impl WaitingInit {
    /// `None` if the init has failed, or if the host's mounts have changed since it copied them, as
    /// when planning has set off an automount.
    fn if_still_good(self) -> Option<Self> {
        let mut news =
            [PollFd::new(&self.init, PollFlags::IN), PollFd::new(&self.mounts, PollFlags::PRI)];
        (poll(&mut news, Some(&Timespec::default())) == Ok(0)).then_some(self)
    }
}

impl Launcher {
    /// Forks the launcher, then drops this process's capabilities. Call it before starting a
    /// thread or reading a credential. Root has made the user namespace and the fanotify group for us.
    pub fn start(
        namespace: Option<OwnedFd>,
        file_events: Option<OwnedFd>,
    ) -> Result<Self, LaunchError> {
        limits::prepare();
        let (channel, theirs) = Channel::pair().during(Step::Launcher)?;
        let namespace = namespace.as_ref().map(AsFd::as_fd);
        let group = file_events.as_ref().map(AsFd::as_fd);
        let keep: Vec<BorrowedFd<'_>> =
            namespace.into_iter().chain(group).chain([theirs.as_fd()]).collect();
        let forked = pinfold_sys::linux::fork(CloneFlags::empty(), &keep, || {
            launcher::run(&theirs, namespace, group)
        })
        .during(Step::Launcher)?;
        drop(theirs);
        let Launched { lack, encloses_sessions } =
            channel.receive::<Result<Launched, LaunchError>>().during(Step::Launcher)?.0?;
        if encloses_sessions {
            nix::sys::wait::waitpid(forked, None).during(Step::Launcher)?;
        }
        privileges::keep_only(&[]).during(Step::Privileges)?;
        let file_events = file_events.filter(|_| encloses_sessions);
        Ok(Self {
            channel,
            spare: Mutex::new(None),
            recent_views: Mutex::default(),
            lack,
            file_events,
        })
    }

    /// The fanotify group whose events [`Self::read_file_events`] gives, if there is one.
    pub fn file_events(&self) -> Option<BorrowedFd<'_>> {
        self.file_events.as_ref().map(AsFd::as_fd)
    }

    /// Some of the events that are waiting. Each says whether its process was in a session. Blocks.
    pub fn read_file_events(&self) -> io::Result<Vec<fanotify::Event>> {
        let answer = self.request(&Request::FileEvents, None)?;
        answer.0.set_read_timeout(Some(INIT_TIMEOUT))?;
        let mut bytes = Vec::new();
        (&answer.0).read_to_end(&mut bytes)?;
        Ok(fanotify::parse(&bytes))
    }

    /// Whether a new one might do better.
    pub fn is_impaired(&self) -> bool {
        self.lack.is_some()
    }

    /// Finds out by trying whether this machine withholds namespaces. Blocks.
    pub fn lacks_namespaces(&self) -> Option<LaunchError> {
        let command = Command { directory: "/".into(), ..Command::default() };
        let plan = Plan { command, allow_reduced: true, ..Plan::default() };
        let needs_namespaces = |step: Step| {
            matches!(
                step,
                Step::UserNamespace | Step::Namespaces | Step::Network | Step::Mounts | Step::Proc
            )
        };
        let tried = self.prepare(&plan, HeadStart::default()).and_then(Preparing::ready);
        tried.err().filter(
            |error| matches!(error, LaunchError::Step { step, .. } if needs_namespaces(*step)),
        )
    }

    /// For a caller that is about to make a plan.
    pub fn head_start(&self) -> HeadStart {
        let spare = lock(&self.spare).take().and_then(WaitingInit::if_still_good);
        // If this fails the mounts have changed, or the init has said why. `prepare` sees either.
        let spare = spare.inspect(|spare| drop(spare.init.send(&Wake, &[])));
        HeadStart(spare.or_else(|| self.start_ahead(false)))
    }

    /// Has an init confine itself as `plan` says. The caller can work meanwhile.
    pub fn prepare<'a>(
        &self,
        plan: &'a Plan,
        ahead: HeadStart,
    ) -> Result<Preparing<'a>, LaunchError> {
        let channel = match (plan.reduced, &self.lack) {
            (Some(_), _) => self.request(&Request::ReducedSession, None),
            (None, Some(lack)) => return Err(lack.clone()),
            (None, None) => {
                let ahead = ahead.0.filter(|ahead| ahead.premounted.rest_of(&plan.view).is_some());
                let plain = Request::Session { premounted: Premounted::default(), is_spare: false };
                let init = ahead.and_then(WaitingInit::if_still_good).map(|ahead| ahead.init);
                init.map_or_else(|| self.request(&plain, None), Ok)
            }
        };
        let channel = channel.during(Step::Launcher)?;
        // If this fails, the init has already said why.
        let _ = channel.send(plan, &[]);
        Ok(Preparing { plan, channel })
    }

    /// Starts an init for a session like that of `last`, unless one is waiting. Call it when nothing
    /// else is urgent: it takes a core for some milliseconds.
    pub fn make_spare(&self, last: &Plan) {
        let latest = Premounted::of(&last.view);
        let mut recent_views = lock(&self.recent_views);
        recent_views.usual = latest.shared_with(recent_views.last.as_ref().unwrap_or(&latest));
        recent_views.last = Some(latest);
        drop(recent_views);
        let waiting = lock(&self.spare).take().and_then(WaitingInit::if_still_good);
        let spare = waiting.or_else(|| self.start_ahead(true));
        *lock(&self.spare) = spare;
    }

    /// Puts back the plan's chosen covers that have fallen off. Returns each, and whether it is back.
    pub fn restore_covers<'a>(
        &self,
        init: &Init,
        plan: &'a Plan,
        is_chosen: fn(&Entry) -> bool,
    ) -> io::Result<Vec<(&'a Entry, bool)>> {
        let covers: Vec<&Entry> =
            plan.covers().map(|(_, entry)| entry).filter(|it| is_chosen(it)).collect();
        let paths = covers.iter().map(|entry| (&entry.at).into()).collect();
        let (fallen, namespace) = init.ask::<Vec<usize>>(&Question::Bare(paths), &[])?;
        let fallen = fallen.into_iter().filter_map(|index| covers.get(index).copied());
        let restore = |entry: &'a Entry| {
            let request = Request::Cover { entry: entry.clone(), only_if_bare: true };
            let covered = self.cover(&request, namespace.first()).unwrap_or(Covered::No);
            (covered != Covered::Already).then_some((entry, covered == Covered::Now))
        };
        Ok(fallen.filter_map(restore).collect())
    }

    /// Mounts a further cover in a running session. Returns whether that worked.
    pub fn add_cover(&self, init: &Init, entry: &Entry) -> io::Result<bool> {
        let request = Request::Cover { entry: entry.clone(), only_if_bare: false };
        Ok(self.cover(&request, Some(&mounts_of(init)?))? == Covered::Now)
    }

    /// Blocks.
    pub fn add_graft(&self, init: &Init, graft: &Graft) -> Result<(), GraftError> {
        let answer = mounts_of(init)
            .and_then(|mounts| self.request(&Request::Graft(graft.clone()), Some(&mounts)))
            .map_err(|error| GraftError::NothingChanged(error.to_string()))?;
        answer.receive().map_err(|error| GraftError::Unfinished(error.to_string()))?.0
    }

    /// The first of the plan's mounts with covers on it that the session has moved. A cover is put back by its
    /// path, so those can no longer be. Blocks.
    pub fn find_moved<'a>(&self, init: &Init, plan: &'a Plan) -> Option<&'a Entry> {
        let movable: Vec<_> = plan.movable().collect();
        let planned = movable.iter().map(|(entry, identity)| ((&entry.at).into(), *identity));
        let question =
            Question::FirstMoved(Some(planned.collect::<Vec<_>>()).filter(|it| !it.is_empty())?);
        let index = init.ask::<Option<usize>>(&question, &[]).ok()?.0?;
        movable.get(index).map(|(entry, _)| *entry)
    }

    /// The name that the session's program with this local TCP port gives itself. Blocks.
    pub fn program_at(&self, init: &Init, port: u16) -> Option<String> {
        init.ask::<Option<String>>(&Question::ProgramAt { port }, &[]).ok()?.0
    }

    fn cover(&self, request: &Request, namespace: Option<&OwnedFd>) -> io::Result<Covered> {
        self.request(request, namespace)?.receive().map(|(covered, _)| covered)
    }

    fn start_ahead(&self, is_spare: bool) -> Option<WaitingInit> {
        let mounts = File::open(MOUNTS).ok().filter(|_| self.lack.is_none())?;
        let premounted = lock(&self.recent_views).usual.clone();
        let init =
            self.request(&Request::Session { premounted: premounted.clone(), is_spare }, None);
        Some(WaitingInit { init: init.ok()?, mounts, premounted })
    }

    /// Returns the channel on which the answer will come.
    fn request(&self, request: &Request, with: Option<&OwnedFd>) -> io::Result<Channel> {
        let (ours, theirs) = Channel::pair()?;
        let with: Vec<_> = [theirs.as_fd()].into_iter().chain(with.map(AsFd::as_fd)).collect();
        let _in_order = lock(&self.spare);
        self.channel.send(request, &with).map(|()| ours)
    }
}

fn mounts_of(init: &Init) -> io::Result<OwnedFd> {
    let (_, mut namespace) = init.ask::<Vec<usize>>(&Question::Bare(Vec::new()), &[])?;
    namespace.pop().ok_or_else(|| io::Error::other("the session has no mounts of its own"))
}

impl AsFd for Launcher {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}
