//! Relaying streams, keys and signals between the caller and a command in a session.
//!
//! This thread writes the output. Others read standard input, the keyboard and signals.

mod input;
mod link;
mod retry;
mod signals;
mod streams;
mod terminal;

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::sync::Arc;

use pinfold_policy::{Refusal, Stream, Streams};
use pinfold_protocol::frame::{self, Control, HEADER, Kind, PLAIN_MODES, Report};
use pinfold_protocol::stopped::{StoppedWorker, is_silence};
use pinfold_protocol::{Client, Failure, REFUSED};
use pinfold_sys::write_all;
use rustix::stdio::{stderr, stdout};

use self::input::Position;
use self::link::Link;
use self::signals::Signals;
pub(crate) use self::streams::{is_a_screen, is_attended, own_streams};
pub(crate) use self::terminal::Terminal;
use crate::clipboard::{Keyboard, OutputGuard};
use crate::detach_key::DetachDetector;
use crate::output::{say, say_all};

pub(crate) struct RelayOptions {
    /// The session's id.
    pub(crate) id: String,
    /// A guest's signals detach it, and do not reach the command.
    pub(crate) is_guest: bool,
    pub(crate) detector: DetachDetector,
    pub(crate) terminal: Option<Arc<Terminal>>,
    pub(crate) streams: Streams,
}

/// Returns the command's status, or 0 after detaching.
pub(crate) fn run(client: Client, options: RelayOptions) -> Result<u8, Failure> {
    let terminal = options.terminal.clone();
    let id = options.id.clone();
    let mut has_ended = false;
    let mut deferred = Vec::new();
    let outcome = Relay::start(client, options).and_then(|mut relay| {
        let relayed = relay.receive_frames();
        has_ended = relay.signals.has_command_ended();
        deferred = relay.deferred;
        relayed
    });
    if let Some(terminal) = terminal {
        if outcome.is_err() && terminal.is_held() {
            // This undoes the modes that the command set. A terminal that has gone needs no reset.
            let _ = write_all(
                terminal.screen(),
                format!("{PLAIN_MODES}\x1b[<8u\x1b[?1049l\x1b[<8u\r\n").as_bytes(),
            );
        }
        terminal.finish();
    }
    say_all(&deferred);
    outcome.map_err(|error| {
        if has_ended {
            let cause = "the session has ended, and its worker exited before it gave the status";
            return Refusal::new(cause, format!("`pinfold wait {id}` gives it")).into();
        }
        let cause = format!("the session was lost, and its processes have been ended: {error}");
        let fix = format!(
            "`pinfold logs {id}` shows how far it got; the next session here checks what it left"
        );
        Refusal::new(cause, fix).into()
    })
}

struct Relay {
    id: String,
    client: Client,
    link: Arc<Link>,
    terminal: Option<Arc<Terminal>>,
    signals: Arc<Signals>,
    position: Option<Position>,
    keyboard: Arc<Keyboard>,
    guard: OutputGuard,
    /// Notices that would have been drawn over the command's screen.
    deferred: Vec<String>,
    /// Whether some output could not be written, other than because its reader had gone.
    lost_output: bool,
    /// Whether the next question is about a grant that can last.
    can_last: bool,
    /// Whether the worker accepts [`Control::Dismiss`] for the next question. An older one would end the session.
    can_dismiss: bool,
}

impl Relay {
    fn start(client: Client, options: RelayOptions) -> io::Result<Self> {
        let RelayOptions { id, is_guest, detector, terminal, streams } = options;
        let link = Arc::new(Link::new(client.connection.get_ref().try_clone()?));
        // This comes first, so that every other thread inherits the blocked signals.
        let signals = Signals::forward(link.clone(), terminal.clone(), is_guest)?;
        let keyboard = Arc::new(Keyboard::default());
        let position = (streams.stdin == Stream::Pipe)
            .then(|| input::forward(link.clone(), keyboard.clone()))
            .transpose()?;
        if let Some(terminal) = &terminal {
            terminal.start(&link, keyboard.clone(), streams.terminal, detector)?;
        }
        Ok(Self {
            id,
            client,
            link,
            terminal,
            signals,
            position,
            keyboard,
            guard: OutputGuard::default(),
            deferred: Vec::new(),
            lost_output: false,
            can_last: false,
            can_dismiss: false,
        })
    }

    fn receive_frames(&mut self) -> io::Result<u8> {
        let mut body = Vec::new();
        loop {
            let mut header = [0; HEADER];
            self.receive(&mut header)?;
            let (kind, length) = frame::read_header(header)?;
            body.resize(length, 0);
            self.receive(&mut body)?;
            if kind != Kind::Message {
                self.write(kind, &body);
            } else if let Some(status) =
                serde_json::from_slice(&body).ok().and_then(|report| self.handle_report(report))
            {
                return Ok(status);
            }
        }
    }

    /// Fills `buffer` from the connection.
    fn receive(&mut self, mut buffer: &mut [u8]) -> io::Result<()> {
        while !buffer.is_empty() {
            match self.client.connection.read(buffer) {
                Ok(length @ 1..) => buffer = &mut buffer[length..],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) if is_silence(&error) => self.wait_while_worker_is_stopped(),
                _ => return Err(io::Error::other("its worker died")),
            }
            self.signals.worker_is_running();
        }
        Ok(())
    }

    /// If the worker is stopped, says so and waits until it continues. Giving up would end the
    /// session, so that is left to the user, who gets the terminal back for Ctrl-C.
    fn wait_while_worker_is_stopped(&self) {
        let find = || StoppedWorker::find(self.client.worker_pid);
        let Some(stopped) = find() else { return };
        let held = self.terminal.as_deref().filter(|terminal| terminal.is_held());
        if let Some(terminal) = held {
            terminal.release();
            // The line end only keeps the message off the command's line.
            let _ = write_all(terminal.screen(), b"\n");
        }
        say(&stopped.with_consequence("so this session's input and output wait").to_string());
        // Each look at a worker that is still stopped takes half a second.
        while find().is_some() {
            self.signals.exit_if_asked();
        }
        if let Some(terminal) = held {
            terminal.take();
        }
    }

    fn write(&mut self, kind: Kind, bytes: &[u8]) {
        let to = match (kind, &self.terminal) {
            (Kind::Terminal, Some(terminal)) => terminal.screen(),
            (Kind::Stdout | Kind::Terminal, _) => stdout(),
            _ => stderr(),
        };
        let bytes = self.guard.pass(to, bytes, self.keyboard.was_just_used());
        let written = self.signals.while_writing(|| write_all(to, &bytes));
        if let Err(error) = written {
            if error.kind() != io::ErrorKind::BrokenPipe
                && !std::mem::replace(&mut self.lost_output, true)
            {
                let fix = crate::stdout::fix_for(&error);
                say(&format!("cannot write the command's output: {error}\n  {fix}"));
            }
            self.link.control(&Control::Close(kind));
        }
        if let Some(notice) = self.guard.take_notice() {
            self.handle_report(Report::Notice(notice.into()));
        }
    }

    /// Returns the exit status, with the last report.
    fn handle_report(&mut self, report: Report) -> Option<u8> {
        let terminal = self.terminal.as_deref();
        match report {
            Report::Taken(kind) => self.link.taken(kind),
            Report::Stopped { wants_terminal } => self.signals.command_stopped(wants_terminal),
            Report::Notice(notice) if terminal.is_some_and(Terminal::is_held) => {
                self.deferred.push(notice)
            }
            Report::Notice(notice) => say(&notice),
            Report::ShowNotices => {
                for notice in std::mem::take(&mut self.deferred) {
                    terminal?.say(&notice);
                }
            }
            Report::Ended | Report::Detached => {
                self.signals.command_ended();
                if let Some(terminal) = terminal {
                    terminal.finish();
                }
                say_all(&std::mem::take(&mut self.deferred));
                if matches!(report, Report::Detached) {
                    say(&format!("the session goes on; to come back: pinfold attach {}", self.id));
                    return Some(if self.lost_output { REFUSED } else { 0 });
                }
            }
            Report::CanLast => self.can_last = true,
            Report::CanDismiss => self.can_dismiss = true,
            Report::Question(question) => {
                let can_dismiss = std::mem::take(&mut self.can_dismiss);
                let can_last = std::mem::take(&mut self.can_last);
                let connection = &self.client.connection;
                let answer =
                    terminal.filter(|_| connection.buffer().is_empty()).and_then(|terminal| {
                        terminal.ask(&question, can_last, connection.get_ref().as_fd())
                    });
                let answer = answer.filter(|it| can_dismiss || !matches!(it, Control::Dismiss));
                self.link.control(&answer.unwrap_or(Control::Answer(None)));
            }
            Report::Withdrawn => {}
            Report::Exit { status, input_read, interrupted } => {
                if let Some(position) = &self.position {
                    position.advance(input_read);
                }
                if interrupted {
                    self.signals.command_interrupted();
                }
                return Some(if self.lost_output { REFUSED } else { status });
            }
        }
        None
    }
}
