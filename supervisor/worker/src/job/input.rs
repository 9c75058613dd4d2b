//! What goes into a command: a client's frames, sent text, and a conversation's prompts.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use pinfold_policy::{Refusal, WindowSize};
use pinfold_protocol::frame::Kind;
use pinfold_sys::lock;
use pinfold_transcript::Stream;
use rustix::termios::{self, LocalModes, Winsize};
use tokio::io::Interest;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Duration, Instant};

use super::navigation::is_navigation;
use super::{AgentStream, Job};

/// How many prompts may wait for their turns.
pub(super) const MOST_PROMPTS: usize = 64;

/// What Ctrl-D sends.
const END_OF_FILE: &[u8] = b"\x04";

/// Ctrl-V, in each encoding. It counts only by itself, which no reply of a terminal's is.
const PASTE: [&[u8]; 3] = [b"\x16", b"\x1b[118;5u", b"\x1b[27;5;118~"];

/// The command gets the input when this is dropped.
pub(crate) type HeldInput = oneshot::Sender<()>;

/// Nobody can do anything else between two lines that come more quickly than this.
const LULL: Duration = Duration::from_millis(200);

pub(super) struct LineListener {
    listener: mpsc::UnboundedSender<HeldInput>,
    last_line: Instant,
}

/// A call is listed as waiting for approval until this is dropped.
struct Awaited<'a> {
    job: &'a Job,
    tool: &'a str,
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.job.awaited_approvals.send_modify(|tools| {
            if let Some(index) = tools.iter().position(|tool| tool == self.tool) {
                tools.swap_remove(index);
            }
        });
    }
}

/// Returns once the input is released. If its listener has gone, `hand_over` drops it, which releases it too.
async fn hold(hand_over: impl FnOnce(HeldInput)) {
    let (held, released) = oneshot::channel();
    hand_over(held);
    let _ = released.await;
}

impl Job {
    /// Where input goes that does not say: the terminal, if that is the standard input.
    pub(super) fn usual_input(&self) -> Kind {
        if self.reads_terminal { Kind::Terminal } else { Kind::Stdin }
    }

    /// Records `bytes` and writes them. It waits while the command does not read.
    pub(super) async fn feed(&self, kind: Kind, bytes: &[u8]) -> io::Result<()> {
        if kind == Kind::Terminal && PASTE.contains(&bytes) {
            self.progress.send_modify(|progress| progress.pasted = Some(Instant::now()));
        }
        self.recorder.room().await;
        if kind == Kind::Terminal && self.is_asking_for_a_password() {
            let lines = bytes.iter().filter(|byte| b"\r\n".contains(byte));
            self.recorder.input(lines.flat_map(|_| *b"[not echoed]\r").collect());
        } else {
            self.recorder.input(bytes.into());
        }
        self.write(kind, bytes).await
    }

    pub(crate) fn was_asked_to_paste_within(&self, lately: Duration) -> bool {
        self.progress.borrow().pasted.is_some_and(|then| then.elapsed() < lately)
    }

    fn is_asking_for_a_password(&self) -> bool {
        let echo =
            self.terminal_modes().map(|modes| modes & (LocalModes::ECHO | LocalModes::ICANON));
        echo == Some(LocalModes::ICANON)
    }

    pub(crate) fn reads_single_keys(&self) -> bool {
        self.terminal_modes().is_some_and(|modes| !modes.contains(LocalModes::ICANON))
    }

    fn terminal_modes(&self) -> Option<LocalModes> {
        Some(termios::tcgetattr(self.terminal.as_ref()?.get_ref()).ok()?.local_modes)
    }

    /// Whether its standard input is a pipe that more may be written to.
    pub(crate) fn has_an_open_pipe(&self) -> bool {
        self.stdin.try_lock().is_ok_and(|stdin| stdin.is_some())
    }

    /// How often it has been given input, or the end of it.
    pub(crate) fn inputs(&self) -> u64 {
        self.writes() + self.closings.load(Ordering::Relaxed)
    }

    /// How often its user has pressed an arrow key, moved the mouse, or turned to another window or back.
    pub(crate) fn navigations(&self) -> u64 {
        self.navigations.load(Ordering::Relaxed)
    }

    /// How often it has been given input, other than navigation.
    pub(crate) fn writes(&self) -> u64 {
        self.writes.load(Ordering::Relaxed)
    }

    pub(crate) fn hold_next_input(&self) -> oneshot::Receiver<HeldInput> {
        let (sender, receiver) = oneshot::channel();
        *lock(&self.before_input) = Some(sender);
        receiver
    }

    /// Each input that ends a line after a lull waits for the receiver. So a stream of lines is not slowed.
    pub(crate) fn hold_lines(&self) -> mpsc::UnboundedReceiver<HeldInput> {
        let (listener, lines) = mpsc::unbounded_channel();
        *lock(&self.before_line) = Some(LineListener { listener, last_line: Instant::now() });
        lines
    }

    /// Awaits the user's answer about a tool call. That ends a pause as their input does.
    pub(crate) async fn pause_for<T>(&self, tool: &str, approval: impl Future<Output = T>) -> T {
        self.awaited_approvals.send_modify(|tools| tools.push(tool.into()));
        let awaited = Awaited { job: self, tool };
        let answer = approval.await;
        drop(awaited);
        self.announce_answer().await;
        answer
    }

    async fn announce_answer(&self) {
        let listener = lock(&self.before_input).take();
        if let Some(listener) = listener {
            hold(|held| drop(listener.send(held))).await;
        }
    }

    async fn announce_input(&self, input: &[u8]) {
        if is_navigation(input) {
            self.navigations.fetch_add(1, Ordering::Relaxed);
            return;
        }
        self.writes.fetch_add(1, Ordering::Relaxed);
        self.announce_answer().await;
        if memchr::memchr2(b'\r', b'\n', input).is_some() {
            self.announce_line().await;
        }
    }

    async fn announce_line(&self) {
        let listener = (lock(&self.before_line).as_ref())
            .filter(|it| it.last_line.elapsed() > LULL)
            .map(|it| it.listener.clone());
        if let Some(listener) = listener {
            hold(|held| drop(listener.send(held))).await;
        }
        if let Some(it) = &mut *lock(&self.before_line) {
            it.last_line = Instant::now();
        }
    }

    async fn write(&self, kind: Kind, mut rest: &[u8]) -> io::Result<()> {
        let write = async {
            // Held throughout, so that two senders' bytes are not mixed.
            let input =
                (if kind == Kind::Terminal { &self.keys } else { &self.stdin }).lock().await;
            let end = input.as_ref().ok_or(ErrorKind::BrokenPipe)?;
            self.announce_input(rest).await;
            while !rest.is_empty() {
                let write = |end: &_| Ok(rustix::io::write(end, rest)?);
                let written = end.async_io(Interest::WRITABLE, write).await?;
                self.fed.fetch_add(
                    if kind == Kind::Stdin { written as u64 } else { 0 },
                    Ordering::Relaxed,
                );
                rest = &rest[written..];
            }
            Ok(())
        };
        tokio::select! {
            biased;
            written = write => written,
            _ = self.status() => Err(ErrorKind::BrokenPipe.into()),
        }
    }

    pub(super) async fn close_input(&self) {
        self.closings.fetch_add(1, Ordering::Relaxed);
        *self.stdin.lock().await = None;
    }

    /// Whether a line was typed that the command never read. Call it once the command has ended, since it takes them.
    pub(super) fn has_unread_lines(&self) -> bool {
        let side =
            self.terminal.as_ref().and_then(|end| pinfold_sys::terminal_of(end.get_ref()).ok());
        let Some(side) = side.filter(|side| rustix::io::ioctl_fionbio(side, true).is_ok()) else {
            return false;
        };
        let mut line = [0; 4096];
        while let Ok(length @ 1..) = rustix::io::read(&side, &mut line) {
            // A stray Enter is no line, and neither is a terminal's late reply to a query.
            if line[..length].ends_with(b"\n") && !line[..length].trim_ascii().is_empty() {
                return true;
            }
        }
        false
    }

    /// How many bytes of its standard input the command took.
    pub(super) fn input_read(&self) -> u64 {
        let unread = self.unread.as_ref().and_then(|pipe| rustix::io::ioctl_fionread(pipe).ok());
        self.fed.load(Ordering::Relaxed).saturating_sub(unread.unwrap_or(0))
    }

    pub(super) fn resize(&self, size: WindowSize) {
        let Some(terminal) = self.terminal.as_ref().map(|end| end.get_ref()) else { return };
        let known = termios::tcgetwinsize(terminal).map(|size| (size.ws_row, size.ws_col));
        let (ws_row, ws_col) = (size.rows, size.columns);
        if known != Ok((ws_row, ws_col)) {
            self.recorder.resize(size);
            // It fails only once the terminal has hung up.
            let _ = termios::tcsetwinsize(
                terminal,
                Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 },
            );
        }
    }

    /// Returns once `text` is in the transcript, and with the command or queued for it.
    pub(crate) async fn send(
        &self,
        text: Option<String>,
        enter: bool,
        close: bool,
    ) -> Result<(), Refusal> {
        let closed = || Refusal::new("the session's input is closed", "start another session");
        if let (Some(prompts), Some(stream)) = (&self.prompts, &self.stream) {
            if let Some(text) = text {
                self.queue_prompt(prompts, stream, &text)?;
            }
            if close {
                // A conversation that is over is closed already.
                let _ = prompts.send(None).await;
            }
        } else {
            let kind = self.usual_input();
            if let Some(text) = text {
                let typed = self.as_typed(text, enter).await;
                self.feed(kind, typed.as_bytes()).await.map_err(|_| closed())?;
            }
            match kind {
                Kind::Terminal if close => {
                    self.write(kind, END_OF_FILE).await.map_err(|_| closed())?
                }
                _ if close => self.close_input().await,
                _ => {}
            }
        }
        // Unless the input is over, what is held back may be the start of a secret.
        self.recorder
            .ask(move |state| {
                if close && let Some(writer) = &mut state.writer {
                    writer.settle(Stream::Input);
                }
            })
            .await;
        Ok(())
    }

    async fn as_typed(&self, text: String, enter: bool) -> String {
        if !enter || !self.reads_terminal {
            return text + if enter { "\n" } else { "" };
        }
        // A program that asked for pastes to be marked may take a burst of keys for one, and the
        // Enter at its end for a line break.
        let takes_pastes =
            self.recorder.ask(|state| state.screen.as_ref().map(|s| s.takes_pastes()));
        let is_plain =
            !text.is_empty() && !text.contains(|c: char| c.is_control() && !c.is_whitespace());
        if is_plain && takes_pastes.await == Some(Some(true)) {
            format!("\x1b[200~{text}\x1b[201~\r")
        } else {
            text + "\r"
        }
    }

    fn queue_prompt(
        &self,
        prompts: &mpsc::Sender<Option<Vec<u8>>>,
        stream: &AgentStream,
        text: &str,
    ) -> Result<(), Refusal> {
        if text.trim().is_empty() {
            return Err(Refusal::new("the prompt is empty", "give it some text"));
        }
        let place = prompts.try_reserve().map_err(|error| match error {
            mpsc::error::TrySendError::Full(()) => Refusal::new(
                format!("{MOST_PROMPTS} prompts are already waiting"),
                "wait for an answer, and send it again",
            ),
            _ => Refusal::new("the conversation is closed", "start another session"),
        })?;
        let line = stream.agent.prompt(text, stream.tier.is_some());
        self.recorder.input(line.clone());
        self.backlog.send_modify(|backlog| backlog.owed += 1);
        place.send(Some(line));
        Ok(())
    }

    /// Gives the agent one prompt at a time: it answers several that wait together with one result.
    /// `None` ends the conversation.
    pub(super) async fn converse(self: Arc<Self>, mut prompts: mpsc::Receiver<Option<Vec<u8>>>) {
        let mut backlog = self.backlog.subscribe();
        let talk = async {
            while let Some(Some(line)) = prompts.recv().await {
                let answered = backlog.borrow().answered;
                if self.write(Kind::Stdin, &line).await.is_err() {
                    break;
                }
                // The job holds the sender, so the wait cannot fail.
                let _ = backlog.wait_for(|backlog| backlog.answered > answered).await;
            }
            self.close_input().await;
        };
        tokio::select! {
            () = talk => {}
            _ = self.status() => {}
        }
    }
}
