//! The caller's terminal, which is lent to the session key by key and never by descriptor.
//!
//! While it is held, it is in raw mode, and the session's own terminal does all the editing and
//! signalling. In a pipeline or in the background it is taken only when the command asks for it,
//! so `pinfold run -- make | less` leaves the keyboard to `less`.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use pinfold_policy::WindowSize;
use pinfold_protocol::Extent;
use pinfold_protocol::frame::{Control, PLAIN_MODES};
use pinfold_sys::{lock, wait_until};
use rustix::event::{PollFd, PollFlags};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{self, OptionalActions, QueueSelector, SpecialCodeIndex, Termios};

use super::link::Link;
use super::retry::retry_when_ready;
use crate::clipboard::Keyboard;
use crate::detach_key::DetachDetector;

/// For this long after a question interrupts a session, keys are dropped.
const IGNORE_KEYS_FOR: Duration = Duration::from_millis(500);

const CONTROL_C: u8 = 3;
const CONTROL_Z: u8 = 26;

/// A command has this long after Ctrl-C to tidy up, and its session to end.
const INTERRUPT_COUNTS_FOR: Duration = Duration::from_secs(30);

pub(crate) struct Terminal {
    device: OwnedFd,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// While it is held, the modes to go back to.
    saved: Option<Termios>,
    finished: bool,
    /// When Ctrl-C was last passed on as a key. It is forgotten if the command ends long after that.
    interrupt_typed: Option<Instant>,
}

impl Terminal {
    pub(crate) fn find() -> Option<Self> {
        let device = match [stdin(), stdout(), stderr()]
            .into_iter()
            .find(|&stream| termios::isatty(stream))
        {
            Some(stream) => stream.try_clone_to_owned().ok()?,
            None => std::fs::File::options().read(true).write(true).open("/dev/tty").ok()?.into(),
        };
        Some(Self { device, state: Mutex::default(), changed: Condvar::new() })
    }

    pub(super) fn is(&self, stream: BorrowedFd<'_>) -> bool {
        let number =
            |descriptor: BorrowedFd<'_>| rustix::fs::fstat(descriptor).ok().map(|s| s.st_rdev);
        // `</dev/tty` has a number of its own, and the same session.
        let session = |descriptor: BorrowedFd<'_>| termios::tcgetsid(descriptor).ok();
        let own = self.device.as_fd();
        termios::isatty(stream)
            && (number(stream) == number(own)
                || session(stream).is_some_and(|s| Some(s) == session(own)))
    }

    /// Standard input may have been opened for reading alone.
    pub(super) fn screen(&self) -> BorrowedFd<'_> {
        [stdout(), stderr()]
            .into_iter()
            .find(|&stream| termios::isatty(stream))
            .unwrap_or(self.device.as_fd())
    }

    pub(super) fn describe(&self) -> pinfold_policy::Terminal {
        let erase = termios::tcgetattr(&self.device)
            .ok()
            .map(|m| m.special_codes[SpecialCodeIndex::VERASE]);
        pinfold_policy::Terminal { size: self.size(), erase, foreground: self.is_ours_alone() }
    }

    pub(super) fn size(&self) -> WindowSize {
        let size =
            termios::tcgetwinsize(&self.device).map_or((0, 0), |size| (size.ws_row, size.ws_col));
        WindowSize { rows: size.0, columns: size.1 }
    }

    /// Whether no other program can be expecting the keyboard.
    pub(super) fn is_ours_alone(&self) -> bool {
        self.is(stdin()) && self.is(stdout()) && self.is_foreground()
    }

    /// A terminal that does not control us has no background.
    pub(super) fn is_foreground(&self) -> bool {
        termios::tcgetpgrp(&self.device).map_or(true, |group| group == rustix::process::getpgrp())
    }

    pub(super) fn is_held(&self) -> bool {
        lock(&self.state).saved.is_some()
    }

    pub(super) fn was_interrupt_typed(&self) -> bool {
        lock(&self.state).interrupt_typed.is_some()
    }

    /// Prints a notice while the terminal is held, when a line feed does not return the cursor.
    pub(super) fn say(&self, notice: &str) {
        let text = crate::output::as_a_notice(notice);
        let text = if self.is(stderr()) { text.replace('\n', "\r\n") } else { text };
        // If standard error cannot be written, there is nowhere to say so.
        let _ = pinfold_sys::write_all(stderr(), text.as_bytes());
    }

    /// `described` is what the worker was told.
    pub(super) fn start(
        self: &Arc<Self>,
        link: &Arc<Link>,
        keyboard: Arc<Keyboard>,
        described: Option<pinfold_policy::Terminal>,
        detector: DetachDetector,
    ) -> io::Result<()> {
        if described.is_some_and(|described| described.foreground) {
            self.take();
        }
        if described.is_some_and(|described| described.size != self.size()) {
            link.control(&Control::Resize(self.size()));
        }
        let terminal = self.clone();
        let link = link.clone();
        std::thread::Builder::new()
            .spawn(move || terminal.forward_keys(&link, &keyboard, detector))
            .map(drop)
    }

    /// In the background, this stops the process until it is brought to the foreground.
    pub(super) fn take(&self) {
        // Only the stop is wanted of this call.
        let _ = termios::tcdrain(&self.device);
        let mut state = lock(&self.state);
        let saved = state.saved.clone().or_else(|| termios::tcgetattr(&self.device).ok());
        let Some(saved) = saved.filter(|_| !state.finished) else { return };
        let mut raw = saved.clone();
        raw.make_raw();
        if !self.is(stdout()) {
            // The rest of the pipeline still prints here.
            raw.output_modes = saved.output_modes;
        }
        if termios::tcsetattr(&self.device, OptionalActions::Drain, &raw).is_ok() {
            state.saved = Some(saved);
            self.changed.notify_all();
        }
    }

    pub(super) fn release(&self) {
        if let Some(saved) = lock(&self.state).saved.take().filter(|_| self.is_foreground()) {
            // A terminal that has hung up has no modes to restore.
            let _ = termios::tcsetattr(&self.device, OptionalActions::Drain, &saved);
        }
    }

    /// Releases it for good.
    pub(super) fn finish(&self) {
        let mut state = lock(&self.state);
        state.finished = true;
        state.interrupt_typed.take_if(|when| when.elapsed() > INTERRUPT_COUNTS_FOR);
        drop(state);
        self.release();
    }

    fn forward_keys(&self, link: &Link, keyboard: &Keyboard, mut detector: DetachDetector) {
        let mut keys = [0; 4096];
        loop {
            drop(self.changed.wait_while(lock(&self.state), |state| state.saved.is_none()));
            wait_until(&self.device, PollFlags::IN);
            let mut state = lock(&self.state);
            if state.saved.is_none() {
                continue;
            }
            // Someone else may have taken the keys, and a read must not block with the lock held.
            let length = match rustix::io::ioctl_fionread(&self.device) {
                Ok(0) => continue,
                waiting => {
                    waiting.and_then(|_| rustix::io::read(&self.device, &mut keys)).unwrap_or(0)
                }
            };
            if keys[..length].contains(&CONTROL_C) {
                state.interrupt_typed = Some(Instant::now());
            }
            drop(state);
            if length == 0 {
                return;
            }
            let (keys, detaches) = detector.watch(&keyboard.watch(&keys[..length]));
            link.type_keys(&keys);
            if detaches {
                return link.control(&Control::Detach);
            }
        }
    }

    /// Only a plain yes is yes. `None` if nobody answers before `cancel` has something to read.
    pub(super) fn ask(
        &self,
        question: &str,
        can_last: bool,
        cancel: BorrowedFd<'_>,
    ) -> Option<Control> {
        if !self.is_foreground() {
            return None;
        }
        let was_held = self.is_held();
        let is_sudden = !lock(&self.state).finished;
        self.release();
        let choices = if can_last {
            "[y = this session, p = this project, e = everywhere, N]"
        } else {
            "[y/N]"
        };
        let modes = is_sudden.then(|| self.keep_the_interrupt()).flatten();
        let mut answer = self.prompt(question, choices, cancel, is_sudden);
        // A slip of the finger must not be remembered as a no.
        let is_a_slip =
            |typed: &[u8]| typed.contains(&CONTROL_Z) || (can_last && !is_an_answer(typed));
        while answer.as_deref().is_some_and(is_a_slip) {
            answer = self.prompt("type one of these letters.", choices, cancel, false);
        }
        if let Some(modes) = modes {
            // A terminal that has hung up has no modes to restore.
            let _ = termios::tcsetattr(&self.device, OptionalActions::Now, &modes);
        }
        if was_held {
            self.take();
        }
        Some(match answer?.trim_ascii().to_ascii_lowercase().as_slice() {
            [CONTROL_C] => Control::Dismiss,
            b"p" | b"project" if can_last => Control::AllowFor(Extent::Project),
            b"e" | b"everywhere" if can_last => Control::AllowFor(Extent::Everywhere),
            word => Control::Answer(Some(matches!(word, b"y" | b"yes"))),
        })
    }

    /// Has Ctrl-C end the line, and so the question, and not reach the command. Returns the earlier modes.
    fn keep_the_interrupt(&self) -> Option<Termios> {
        let earlier = termios::tcgetattr(&self.device).ok()?;
        let mut modes = earlier.clone();
        modes.special_codes[SpecialCodeIndex::VINTR] = nix::sys::termios::_POSIX_VDISABLE;
        // The job could stop only after the answer, and the Enter that was meant for the shell would be a no.
        modes.special_codes[SpecialCodeIndex::VSUSP] = nix::sys::termios::_POSIX_VDISABLE;
        modes.special_codes[SpecialCodeIndex::VEOL] = CONTROL_C;
        termios::tcsetattr(&self.device, OptionalActions::Now, &modes).ok().and(Some(earlier))
    }

    /// Returns the line that is typed. Ctrl-C and Ctrl-D both give Ctrl-C alone.
    fn prompt(
        &self,
        question: &str,
        choices: &str,
        cancel: BorrowedFd<'_>,
        is_sudden: bool,
    ) -> Option<Vec<u8>> {
        // The session may have left the text invisible, in another alphabet, or within margins that it scrolls out of.
        let mut screen = io::stderr();
        write!(
            screen,
            "\x1b\\\x1b]104\x07\x1b]110\x07\x1b]111\x07{PLAIN_MODES}\x1b[?69l\x1b[Jpinfold: {}",
            crate::output::lines(question)
        )
        .ok()?;
        // It may also have made the terminal type, since a reply to a query arrives as input, or have
        // drawn a question of its own for the user to be answering.
        // These calls fail only if the terminal has gone, and then no answer can be read.
        let _ = termios::tcdrain(&self.device);
        std::thread::sleep(if is_sudden { IGNORE_KEYS_FOR } else { Duration::ZERO });
        let _ = termios::tcflush(&self.device, QueueSelector::IFlush);
        write!(screen, " {choices} ").ok()?;
        let mut answer = Vec::new();
        while !answer.ends_with(b"\n") && !answer.ends_with(b"\r") {
            let mut byte = [0];
            let mut watched =
                [self.device.as_fd(), cancel].map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN));
            if rustix::event::poll(&mut watched, None).is_err() {
                continue;
            }
            let is_cancelled = !watched[1].revents().is_empty();
            let read = || rustix::io::read(&self.device, &mut byte);
            if is_cancelled
                || retry_when_ready(&self.device, PollFlags::IN, read).ok()? == 0
                || byte == [CONTROL_C]
            {
                // Half an answer is dropped. A terminal that has hung up takes no line break, and gives no answer.
                let _ = termios::tcflush(&self.device, QueueSelector::IFlush);
                return writeln!(screen).ok().and((!is_cancelled).then(|| vec![CONTROL_C]));
            }
            answer.extend(byte);
        }
        Some(answer)
    }
}

fn is_an_answer(typed: &[u8]) -> bool {
    let words = ["", "y", "yes", "p", "project", "e", "everywhere", "n", "no"];
    typed == [CONTROL_C]
        || words.iter().any(|word| typed.trim_ascii().eq_ignore_ascii_case(word.as_bytes()))
}
