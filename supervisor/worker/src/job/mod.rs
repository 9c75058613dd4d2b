//! One command in a session, with its streams. It needs no client, and may have several.
//!
//! The `pump` reads its output into a `backlog`, from which each `client_relay` sends to one client,
//! and gives it to the `recorder`, which writes the transcript and keeps the `screen`.

mod backlog;
mod client_input;
mod client_relay;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod input;
mod navigation;
mod pump;
mod question;
mod recorder;
mod role;
mod screen;

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use nix::sys::signal::Signal;
use pinfold_agent::Agent;
use pinfold_policy::Streams;
use pinfold_protocol::State;
use pinfold_protocol::frame::Kind;
use pinfold_sandbox::{Ends, Event, Init, Order};
use pinfold_sys::Pollable;
use pinfold_transcript::{Seal, Writer};
use tokio::sync::{Mutex, mpsc, oneshot, watch};
use tokio::time::Instant;

pub(crate) use self::backlog::Backlog;
pub(crate) use self::client_relay::ClientRelay;
pub(crate) use self::input::HeldInput;
use self::pump::{End, Pump, PumpCommand};
pub(crate) use self::question::{Answer, Question};
use self::recorder::Recorder;
pub(crate) use self::role::ClientRole;

/// How much of the latest output is kept. One of an agent's answers can be two lines of 5 MB.
const BACKLOG: usize = 2 << 20;
const CONVERSATION_BACKLOG: usize = 16 << 20;

/// The usual time between SIGTERM and SIGKILL.
pub(crate) const GRACE: Duration = Duration::from_secs(5);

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
    /// It has moved a mount, whose masks could then not be kept up.
    Mounts,
    /// The agent had tools that its tier does not.
    Tier,
    /// Its first checkpoint could not be taken.
    Checkpoint,
    /// The worker is exiting.
    Shutdown,
}

impl Cause {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Request => "request",
            Self::Timeout => "timeout",
            Self::Client => "client",
            Self::Guard | Self::Mounts => "guard",
            Self::Tier => "tier",
            Self::Checkpoint => "checkpoint",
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
    kill_at: Option<(Cause, Instant)>,
    questions: Vec<question::Asked>,
    /// When Ctrl-V was last pressed.
    pasted: Option<Instant>,
    was_attended: bool,
    /// How many of its clients have a person who could answer a question.
    attendants: usize,
    /// Whether SIGINT has ended the command.
    interrupted: bool,
    status: Option<u8>,
}

impl Progress {
    fn end(&mut self, cause: Cause, grace: Duration) {
        let at = Instant::now() + grace;
        let kill_at = self.kill_at.get_or_insert((cause, at));
        kill_at.1 = kill_at.1.min(at);
    }
}

pub(crate) struct Job {
    pub(crate) init: Arc<Init>,
    pub(crate) backlog: watch::Sender<Backlog>,
    /// Whether its output is a screen.
    pub(crate) has_screen: bool,
    progress: watch::Sender<Progress>,
    recorder: Arc<Recorder>,
    pump_commands: mpsc::Sender<PumpCommand>,
    terminal: Option<End>,
    reads_terminal: bool,
    stdin: Mutex<Option<End>>,
    keys: Mutex<Option<End>>,
    fed: AtomicU64,
    /// How often it has been given input, other than navigation.
    writes: AtomicU64,
    navigations: AtomicU64,
    /// How often it has been given the end of its input.
    closings: AtomicU64,
    /// Whoever is to hear of the next input before the command does.
    before_input: std::sync::Mutex<Option<oneshot::Sender<HeldInput>>>,
    /// The tool of each call that waits for its user's approval.
    pub(crate) awaited_approvals: watch::Sender<Vec<String>>,
    /// Whether it has stopped, as by Ctrl-Z, and no client has resumed it since.
    pub(crate) is_suspended: watch::Sender<bool>,
    /// Whoever is to hear of every line before the command does.
    before_line: std::sync::Mutex<Option<input::LineListener>>,
    unread: Option<OwnedFd>,
    prompts: Option<mpsc::Sender<Option<Vec<u8>>>>,
    stream: Option<AgentStream>,
}

#[derive(Default)]
pub(crate) struct Exit {
    /// The command's, if it has exited.
    pub(crate) status: Option<u8>,
    /// If not, processes may be left.
    pub(crate) is_over: bool,
}

/// Who is there at the start.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StartMode {
    /// A client that is sent every byte, and whose going ends the command.
    Owner,
    Nobody,
    /// Nobody, and the command is an agent, in conversation.
    Prompts,
}

/// For a command that is an agent whose output is a stream of messages.
pub(crate) struct AgentStream {
    pub(crate) agent: &'static dyn Agent,
    /// The tools that its tier allows; `None` outside a tier.
    pub(crate) tier: Option<Vec<String>>,
}

impl Job {
    pub(crate) fn start(
        init: Arc<Init>,
        ends: Ends,
        streams: &Streams,
        transcript: Writer,
        start_mode: StartMode,
        stream: Option<AgentStream>,
    ) -> Arc<Self> {
        let [stdin, stdout, stderr, terminal] =
            [ends.stdin, ends.stdout, ends.stderr, ends.terminal].map(|end| {
                let end = end.filter(|end| rustix::io::ioctl_fionbio(end, true).is_ok())?;
                Pollable::new(end).ok().map(Arc::new)
            });
        let converses = start_mode == StartMode::Prompts;
        let capacity = if converses { CONVERSATION_BACKLOG } else { BACKLOG };
        let backlog = watch::Sender::new(Backlog::new(capacity, start_mode == StartMode::Owner));
        let progress = watch::Sender::default();
        let size = streams.screen_size();
        let recorder = Recorder::new(transcript, size, progress.clone());
        let (pump_commands, to_run) = mpsc::channel(1);
        let outputs =
            [(Kind::Stdout, stdout), (Kind::Stderr, stderr), (Kind::Terminal, terminal.clone())];
        let reader = stream.as_ref().map(|stream| stream.agent.stream_reader(stream.tier.clone()));
        tokio::spawn(
            Pump {
                outputs,
                backlog: backlog.clone(),
                recorder: recorder.clone(),
                progress: progress.clone(),
                reader,
            }
            .run(to_run),
        );

        let (prompts, queued) = converses.then(|| mpsc::channel(input::MOST_PROMPTS)).unzip();
        let job = Arc::new(Self {
            init,
            backlog,
            has_screen: size.is_some(),
            progress,
            recorder,
            pump_commands,
            reads_terminal: stdin.is_none() && terminal.is_some(),
            stdin: Mutex::new(stdin),
            keys: Mutex::new(terminal.clone()),
            terminal,
            fed: AtomicU64::new(0),
            writes: AtomicU64::new(0),
            navigations: AtomicU64::new(0),
            closings: AtomicU64::new(0),
            before_input: Default::default(),
            awaited_approvals: watch::Sender::default(),
            is_suspended: watch::Sender::default(),
            before_line: Default::default(),
            unread: ends.unread,
            prompts,
            stream,
        });
        if let Some(queued) = queued {
            tokio::spawn(job.clone().converse(queued));
        }
        job
    }

    /// Returns once the command is over, or its init has died, or it is now to be killed. `first` is
    /// the order that it gets when it is asked to end.
    pub(crate) async fn supervise(&self, first: Order) -> Exit {
        let mut exit = Exit::default();
        let Ok(events) = self.init.as_fd().try_clone_to_owned().and_then(Pollable::new) else {
            return exit;
        };
        let asked_to_end = async {
            let mut progress = self.progress.subscribe();
            // We hold the sender, so this cannot fail.
            let _ = progress.wait_for(|progress| progress.kill_at.is_some()).await;
            let deadline = |progress: &mut watch::Receiver<Progress>| {
                progress
                    .borrow_and_update()
                    .kill_at
                    .map(|(_, at)| at)
                    .filter(|at| *at > Instant::now())
            };
            if deadline(&mut progress).is_some() {
                self.init.order(first);
            }
            // A later request may be less patient, so this waits for the deadline or for a change of it.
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
                    Event::Interrupted => {
                        self.progress.send_modify(|progress| progress.interrupted = true)
                    }
                    Event::Leaving(status) => exit.status = Some(status),
                    Event::Stopped(signal) => self.note_stop(signal),
                }
                tokio::task::coop::consume_budget().await;
            }
        };
        let over = tokio::select! {
            status = exited => status,
            () = asked_to_end => None,
        };
        Exit { status: over.or(exit.status), is_over: over.is_some() }
    }

    fn note_stop(&self, signal: i32) {
        let wants_the_terminal = [Signal::SIGTTIN as i32, Signal::SIGTTOU as i32].contains(&signal);
        self.is_suspended
            .send_if_modified(|it| !wants_the_terminal && !std::mem::replace(it, true));
        self.progress
            .send_modify(|progress| progress.stops = (progress.stops.0 + 1, wants_the_terminal));
    }

    fn resume(&self, foreground: bool) {
        self.is_suspended.send_if_modified(std::mem::take);
        self.init.order(Order::Resume { foreground });
    }

    /// Asks the command to end, and has it killed after `grace`. The first cause is the one kept.
    pub(crate) fn end(&self, cause: Cause, grace: Duration) {
        self.progress.send_modify(|progress| progress.end(cause, grace));
    }

    pub(crate) fn cause(&self) -> Option<Cause> {
        self.progress.borrow().kill_at.map(|(cause, _)| cause)
    }

    /// Takes the last output, and finishes the transcript.
    pub(crate) async fn seal(&self) -> Option<Seal> {
        self.drain().await;
        for kind in [Kind::Stdout, Kind::Stderr, Kind::Terminal] {
            // The pump lasts as long as the job does.
            let _ = self.pump_commands.send(PumpCommand::Close(kind)).await;
        }
        self.recorder.seal().await
    }

    async fn drain(&self) {
        // A command can stop and continue itself at will, and each stop asks for a drain.
        self.recorder.room().await;
        let (done, drained) = oneshot::channel();
        // The pump answers by dropping `done`, so the error is the answer.
        let _ = self.pump_commands.send(PumpCommand::Drain(done)).await;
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

    /// The tools that its tier allows; `None` outside a tier.
    pub(crate) fn tier(&self) -> Option<Vec<String>> {
        self.stream.as_ref()?.tier.clone()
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
        self.recorder
            .ask(move |state| state.screen.as_ref().is_some_and(|screen| screen.shows(text)))
            .await
            == Some(true)
    }

    /// Has the transcript catch up. Returns the output that it holds back, as the start of a secret.
    pub(crate) async fn unrecorded(&self) -> Vec<u8> {
        let pending = self.recorder.ask(|state| state.writer.as_ref().map(Writer::pending)).await;
        pending.flatten().unwrap_or_default()
    }
}
