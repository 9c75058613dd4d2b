//! The worker's handle on a session.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Mutex;
use std::time::Duration;

use pinfold_policy::{Command, Plan, Streams};
use pinfold_sys::lock;
use rustix::event::{PollFd, PollFlags, poll};
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::channel::{Channel, Go, Question, Readiness, Started};
use crate::error::During;
use crate::platform::Process;
use crate::{Event, LaunchError, Order, Program, Ready, Step, streams};

/// A session shares its init's user, and can starve it. The worker does not wait for that.
pub(crate) const INIT_TIMEOUT: Duration = Duration::from_secs(5);

/// A session that is being confined. If this is dropped, its command never runs.
#[derive(Debug)]
pub struct Preparing<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) channel: Channel,
}

impl Preparing<'_> {
    /// Blocks until all is in force, and only the command is left to start.
    pub fn ready(self) -> Result<Ready, LaunchError> {
        let mut ready = Init::await_readiness(self.channel, &self.plan.streams)?;
        if ready.listeners.is_empty() {
            return Err(Step::Streams.failed(NO_ROOM));
        }
        let questions = Channel::from(ready.listeners.remove(0));
        questions.0.set_read_timeout(Some(INIT_TIMEOUT)).during(Step::Launcher)?;
        questions.0.set_write_timeout(Some(INIT_TIMEOUT)).during(Step::Launcher)?;
        ready.init.is_isolated = self.plan.reduced.is_none();
        ready.init.questions =
            Mutex::new(Some(Questions { channel: questions, is_answer_late: false }));
        Ok(ready)
    }
}

const NO_ROOM: &str = "the worker has too many open files";

/// A session's first process, or an exec helper of it. Readable when it has an [`Event`]. Dropping it
/// kills it.
#[derive(Debug)]
pub struct Init {
    process: Process,
    #[cfg_attr(back_end = "macos", expect(dead_code, reason = "only a cgroup needs it"))]
    pub(crate) pid: Option<u32>,
    /// If not, its death ends nothing else.
    is_isolated: bool,
    channel: Channel,
    /// `None` once the channel has failed in the middle of a message.
    questions: Mutex<Option<Questions>>,
}

/// The channel on which an init answers.
#[derive(Debug)]
struct Questions {
    channel: Channel,
    /// Whether the last answer did not come in time, and is still to be read.
    is_answer_late: bool,
}

impl Questions {
    /// `None` if the init has not answered in time. It can then be asked again.
    fn ask<T: DeserializeOwned>(
        &mut self,
        question: &Question,
        with: &[BorrowedFd<'_>],
    ) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
        // The guard asks in each of its checks, and must not wait every time.
        if self.is_answer_late && self.receive::<IgnoredAny>(Duration::ZERO)?.is_none() {
            return Ok(None);
        }
        self.channel.send(question, with)?;
        self.receive(INIT_TIMEOUT)
    }

    fn receive<T: DeserializeOwned>(
        &mut self,
        within: Duration,
    ) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
        self.is_answer_late = !is_readable(&self.channel, Some(within));
        if self.is_answer_late { Ok(None) } else { self.channel.receive().map(Some) }
    }
}

impl Init {
    fn await_readiness(channel: Channel, streams: &Streams) -> Result<Ready, LaunchError> {
        let (readiness, descriptors) =
            channel.receive::<Result<Readiness, LaunchError>>().during(Step::Launcher)?;
        let Readiness { enforced, pid, program, is_readable } = readiness?;
        let mut descriptors = descriptors.into_iter();
        let process = descriptors.next().map(Process);
        let file = is_readable.then(|| descriptors.next()).flatten().map(Into::into);
        let (process, ends) = (process.zip(streams::take_ends(streams, &mut descriptors)))
            .ok_or_else(|| Step::Streams.failed(NO_ROOM))?;
        channel.0.set_write_timeout(Some(Duration::from_millis(1))).during(Step::Launcher)?;
        let init = Self { process, pid, is_isolated: true, channel, questions: Mutex::new(None) };
        let program = program.map(|path| Program { path: path.0.into(), file });
        Ok(Ready { init, enforced, program, ends, listeners: descriptors.collect() })
    }

    /// Blocks until the command is running, or has failed to start. The init writes a byte to `end_note`
    /// once the session's last process is gone, even if the worker has died.
    pub fn go(&self, end_note: Option<BorrowedFd<'_>>) -> Result<(), LaunchError> {
        // If the init has gone, the read below says so.
        let _ = self.channel.send(&Go, end_note.as_slice());
        self.channel.receive::<Started>().during(Step::Launcher)?.0
    }

    /// Readies a further command in the session, under an exec helper. Blocks.
    pub fn start_exec_helper(
        &self,
        command: Command,
        streams: Streams,
    ) -> Result<Ready, LaunchError> {
        let (ours, theirs) = Channel::pair().during(Step::ExecHelper)?;
        // Unlike the init, an exec helper can be stopped from inside.
        ours.0.set_read_timeout(Some(INIT_TIMEOUT)).during(Step::ExecHelper)?;
        self.ask::<()>(&Question::ExecHelper(command, streams), &[theirs.as_fd()])
            .during(Step::ExecHelper)?;
        drop(theirs);
        Self::await_readiness(ours, &streams)
    }

    /// Never blocks for long. An init that is not listening misses the order.
    pub fn order(&self, order: Order) {
        let _ = self.channel.send(&order, &[]);
    }

    pub fn has_event(&self) -> bool {
        is_readable(&self.channel, Some(Duration::ZERO))
    }

    /// `None` if the init has died.
    pub fn next_event(&self) -> Option<Event> {
        self.channel.receive().ok().map(|(event, _)| event)
    }

    /// Kills it, and does not wait.
    pub fn dismiss(&self) {
        // Without a namespace it must end the others itself, as it does when the worker hangs up.
        let _ = self.channel.0.shutdown(std::net::Shutdown::Write);
        if self.is_isolated { self.process.kill() } else { self.process.wake_to_exit() }
    }

    /// Blocks until it is gone, and with an init every process of its session.
    pub fn kill(&self) {
        self.dismiss();
        if !is_readable(&self.process.0, Some(INIT_TIMEOUT)) {
            self.process.kill();
            is_readable(&self.process.0, None);
        }
    }

    /// A new TCP socket in the session's network. Blocks.
    pub fn socket(&self, ipv6: bool) -> io::Result<OwnedFd> {
        let ((), mut socket) = self.ask(&Question::Socket { ipv6 }, &[])?;
        socket.pop().ok_or_else(|| io::Error::other("the session cannot make a socket"))
    }

    /// Opens for reading what the session has at `path`. It may be any kind of file. Blocks.
    pub fn open(&self, path: &std::path::Path) -> io::Result<std::fs::File> {
        let (error, mut file) = self.ask(&Question::Open(path.as_os_str().into()), &[])?;
        file.pop().map(Into::into).ok_or_else(|| io::Error::from_raw_os_error(error))
    }

    pub(crate) fn ask<T: DeserializeOwned>(
        &self,
        question: &Question,
        with: &[BorrowedFd<'_>],
    ) -> io::Result<(T, Vec<OwnedFd>)> {
        let mut questions = lock(&self.questions);
        let mut intact = questions.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let answer = intact.ask(question, with)?;
        *questions = Some(intact);
        answer.ok_or_else(|| {
            io::Error::new(io::ErrorKind::TimedOut, "the session's init does not answer")
        })
    }
}

impl AsFd for Init {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

impl Drop for Init {
    fn drop(&mut self) {
        self.dismiss();
    }
}

pub(crate) fn is_readable(descriptor: &impl AsFd, within: Option<Duration>) -> bool {
    let within = within.and_then(|duration| duration.try_into().ok());
    let mut watched = [PollFd::new(descriptor, PollFlags::IN)];
    rustix::io::retry_on_intr(|| poll(&mut watched, within.as_ref())).is_ok_and(|ready| ready > 0)
}
