//! One command in a session, with its streams. It needs no client, and may have several.
//!
//! The `pump` reads its output into a `backlog`, from which each `attendance` sends to one client,
//! and gives it to the `scribe`, who writes the transcript and keeps the `screen`.

mod attendance;
mod backlog;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod input;
mod pump;
mod question;
mod screen;
mod scribe;
mod seat;

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use nix::sys::signal::Signal;
use pinfold_claude::stream::Lines;
use pinfold_policy::{Stream, Streams, WindowSize};
use pinfold_protocol::State;
use pinfold_protocol::frame::Kind;
use pinfold_sandbox::{Ends, Event, Init, Order};
use pinfold_sys::Pollable;
use pinfold_transcript::{Seal, Writer};
use tokio::sync::{Mutex, mpsc, oneshot, watch};
use tokio::time::Instant;

pub(crate) use self::attendance::Attendance;
pub(crate) use self::backlog::Backlog;
pub(crate) use self::pump::answer;
use self::pump::{End, Errand, Pump};
pub(crate) use self::question::Question;
use self::scribe::Scribe;
pub(crate) use self::seat::Seat;

/// How much of the latest output is kept. One of Claude's answers can be two lines of 5 MB.
const BACKLOG: usize = 2 << 20;
const CONVERSATION_BACKLOG: usize = 16 << 20;

pub(crate) const KILLED: u8 = 128 + Signal::SIGKILL as u8;

/// Why pinfold ends a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Request,
    Timeout,
    /// Its owner went away without detaching.
    Client,
    /// It kept changing what runs outside.
    Guard,
    /// Claude had tools that its tier does not.
    Tier,
    /// The worker is exiting.
    Shutdown,
}

impl Cause {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Request => "request",
            Self::Timeout => "timeout",
            Self::Client => "client",
            Self::Guard => "guard",
            Self::Tier => "tier",
            Self::Shutdown => "shutdown",
        }
    }
}

/// All that a client is told besides the output.
#[derive(Debug, Default)]
struct Progress {
    notices: Vec<String>,
    /// How many of them some client has been sent.
    heard: usize,
    /// How often the command has stopped, and whether it last did so to wait for the terminal.
    stops: (u64, bool),
    /// Why it is being ended, and when it is to be killed.
    doom: Option<(Cause, Instant)>,
    questions: Vec<question::Asked>,
    /// When Ctrl-V was last pressed.
    pasted: Option<Instant>,
    was_attended: bool,
    status: Option<u8>,
}

impl Progress {
    fn end(&mut self, cause: Cause, grace: Duration) {
        let at = Instant::now() + grace;
        let doom = self.doom.get_or_insert((cause, at));
        doom.1 = doom.1.min(at);
    }
}

pub(crate) struct Job {
    pub(crate) init: Arc<Init>,
    pub(crate) backlog: watch::Sender<Backlog>,
    /// Whether its output is a screen.
    pub(crate) has_screen: bool,
    progress: watch::Sender<Progress>,
    scribe: Arc<Scribe>,
    errands: mpsc::Sender<Errand>,
    terminal: Option<End>,
    reads_terminal: bool,
    stdin: Mutex<Option<End>>,
    keys: Mutex<Option<End>>,
    fed: AtomicU64,
    unread: Option<OwnedFd>,
    prompts: Option<mpsc::Sender<Option<Vec<u8>>>>,
    is_tier: bool,
}

#[derive(Default)]
pub(crate) struct Parting {
    /// The command's, if it has exited.
    pub(crate) status: Option<u8>,
    /// If not, processes may be left.
    pub(crate) is_over: bool,
}

/// Who is there at the start.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Company {
    /// A client that is sent every byte, and whose going ends the command.
    Owner,
    Nobody,
    /// Nobody, and the command is Claude, in conversation.
    Prompts,
}

/// The size of the screen, if these streams make one.
pub(crate) fn screen_size(streams: &Streams) -> Option<WindowSize> {
    streams.terminal.filter(|_| streams.stdout == Stream::Terminal).map(|terminal| terminal.size)
}

impl Job {
    pub(crate) fn start(
        init: Arc<Init>,
        ends: Ends,
        streams: &Streams,
        transcript: Writer,
        company: Company,
        tier: Option<Vec<String>>,
    ) -> Arc<Self> {
        let [stdin, stdout, stderr, terminal] =
            [ends.stdin, ends.stdout, ends.stderr, ends.terminal].map(|end| {
                let end = end.filter(|end| rustix::io::ioctl_fionbio(end, true).is_ok())?;
                Pollable::new(end).ok().map(Arc::new)
            });
        let converses = company == Company::Prompts;
        let capacity = if converses { CONVERSATION_BACKLOG } else { BACKLOG };
        let backlog = watch::Sender::new(Backlog::new(capacity, company == Company::Owner));
        let (progress, size) = (watch::Sender::default(), screen_size(streams));
        let scribe = Scribe::new(transcript, size, progress.clone());
        let (errands, to_run) = mpsc::channel(1);
        let outputs =
            [(Kind::Stdout, stdout), (Kind::Stderr, stderr), (Kind::Terminal, terminal.clone())];
        let is_tier = tier.is_some();
        let lines = (converses || is_tier).then(Lines::default);
        tokio::spawn(
            Pump {
                outputs,
                backlog: backlog.clone(),
                scribe: scribe.clone(),
                progress: progress.clone(),
                lines,
                tier,
            }
            .run(to_run),
        );

        let (prompts, queued) = converses.then(|| mpsc::channel(input::MOST_PROMPTS)).unzip();
        let job = Arc::new(Self {
            init,
            backlog,
            has_screen: size.is_some(),
            progress,
            scribe,
            errands,
            reads_terminal: stdin.is_none() && terminal.is_some(),
            stdin: Mutex::new(stdin),
            keys: Mutex::new(terminal.clone()),
            terminal,
            fed: AtomicU64::new(0),
            unread: ends.unread,
            prompts,
            is_tier,
        });
        queued.into_iter().for_each(|queued| drop(tokio::spawn(job.clone().converse(queued))));
        job
    }

    /// Returns once the command is over, or its init has died, or it is now to be killed. `first` is
    /// the order that it gets when it is asked to end.
    pub(crate) async fn supervise(&self, first: Order) -> Parting {
        let mut parting = Parting::default();
        let Ok(events) = self.init.as_fd().try_clone_to_owned().and_then(Pollable::new) else {
            return parting;
        };
        let doomed = async {
            let mut progress = self.progress.subscribe();
            let _ = progress.wait_for(|progress| progress.doom.is_some()).await;
            let deadline = |progress: &mut watch::Receiver<Progress>| {
                progress
                    .borrow_and_update()
                    .doom
                    .map(|(_, at)| at)
                    .filter(|at| *at > Instant::now())
            };
            if deadline(&mut progress).is_some() {
                self.init.order(first);
            }
            // A later request may be less patient.
            while let Some(at) = deadline(&mut progress) {
                let _ = tokio::time::timeout_at(at, progress.changed()).await;
            }
        };
        let exited = async {
            loop {
                let mut ready = events.readable().await.ok()?;
                if !self.init.has_event() {
                    ready.clear_ready();
                    continue;
                }
                match self.init.next_event()? {
                    Event::Exited(status) => return Some(status),
                    Event::Leaving(status) => parting.status = Some(status),
                    Event::Stopped(signal) => self.progress.send_modify(|progress| {
                        let for_terminal = [Signal::SIGTTIN as i32, Signal::SIGTTOU as i32];
                        progress.stops = (progress.stops.0 + 1, for_terminal.contains(&signal));
                    }),
                }
                tokio::task::coop::consume_budget().await;
            }
        };
        let over = tokio::select! {
            status = exited => status,
            () = doomed => None,
        };
        Parting { status: over.or(parting.status), is_over: over.is_some() }
    }

    /// Asks the command to end, and has it killed after `grace`. The first cause is the one kept.
    pub(crate) fn end(&self, cause: Cause, grace: Duration) {
        self.progress.send_modify(|progress| progress.end(cause, grace));
    }

    pub(crate) fn cause(&self) -> Option<Cause> {
        self.progress.borrow().doom.map(|(cause, _)| cause)
    }

    /// Takes the last output, and finishes the transcript.
    pub(crate) async fn seal(&self) -> Option<Seal> {
        self.drain().await;
        for kind in [Kind::Stdout, Kind::Stderr, Kind::Terminal] {
            let _ = self.errands.send(Errand::Close(kind)).await;
        }
        self.scribe.seal().await
    }

    async fn drain(&self) {
        // A command can stop and continue itself at will, and each stop asks for a drain.
        self.scribe.room().await;
        let (done, drained) = oneshot::channel();
        let _ = self.errands.send(Errand::Drain(done)).await;
        let _ = drained.await;
    }

    /// Lets every client go.
    pub(crate) fn conclude(&self, status: u8, state: State) {
        let exit_code = Some(status).filter(|_| state != State::Lost);
        self.backlog.send_modify(|backlog| backlog.outcome = Some((state, exit_code)));
        self.progress.send_modify(|progress| progress.status = Some(status));
    }

    /// Waits until it has been concluded.
    pub(crate) async fn status(&self) -> u8 {
        let mut progress = self.progress.subscribe();
        let concluded = progress.wait_for(|progress| progress.status.is_some()).await;
        concluded.ok().and_then(|progress| progress.status).unwrap_or(KILLED)
    }

    pub(crate) fn tell(&self, notice: String) {
        self.progress.send_modify(|progress| progress.notices.push(notice));
    }

    pub(crate) fn notices(&self) -> Vec<String> {
        self.progress.borrow().notices.clone()
    }

    /// The notices that no client has been sent.
    pub(crate) fn unheard(&self) -> Vec<String> {
        let progress = self.progress.borrow();
        progress.notices[progress.heard..].into()
    }

    pub(crate) fn has_owner(&self) -> bool {
        self.backlog.borrow().held_at.is_some()
    }

    /// Whether a person who could answer questions has been at it.
    pub(crate) fn was_attended(&self) -> bool {
        self.progress.borrow().was_attended
    }

    /// Whether `text` is on its screen.
    pub(crate) async fn shows(&self, text: &'static str) -> bool {
        self.scribe
            .ask(move |desk| desk.screen.as_ref().is_some_and(|screen| screen.shows(text)))
            .await
            == Some(true)
    }

    /// Has the transcript catch up. Returns the output that it holds back, as the start of a secret.
    pub(crate) async fn unrecorded(&self) -> Vec<u8> {
        let pending = self.scribe.ask(|desk| desk.writer.as_ref().map(Writer::pending)).await;
        pending.flatten().unwrap_or_default()
    }
}
