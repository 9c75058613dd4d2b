//! Signals and job control: what is done to `pinfold` is done to the command, and the reverse.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use nix::sys::signal::Signal::{
    self, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH,
};
use nix::sys::signal::{SigSet, kill};
use nix::unistd::Pid;
use pinfold_protocol::frame::Control;

use super::link::Link;
use super::terminal::Terminal;

const CAUGHT: [Signal; 9] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT, SIGWINCH];

/// Once told to end, we wait this long for a reader that takes none of our output.
const STUCK: Duration = Duration::from_secs(2);

pub(super) struct Signals {
    link: Arc<Link>,
    terminal: Option<Arc<Terminal>>,
    is_guest: bool,
    /// Whether a SIGTSTP has been passed on, and the command has not stopped yet.
    suspending: AtomicBool,
    ended: AtomicBool,
    got_an_interrupt: AtomicBool,
    /// A signal to end that has come since the worker was last seen running, or 0.
    undelivered: AtomicI32,
    /// It goes up before and after each write, so it is odd during one.
    writes: AtomicU64,
}

impl Signals {
    pub(super) fn forward(
        link: Arc<Link>,
        terminal: Option<Arc<Terminal>>,
        is_guest: bool,
    ) -> io::Result<Arc<Self>> {
        let caught: SigSet = CAUGHT
            .into_iter()
            .filter(|&signal| !pinfold_sys::process::is_ignored(signal))
            .filter(|signal| !is_guest || ![SIGUSR1, SIGUSR2, SIGTSTP].contains(signal))
            .collect();
        caught.thread_block()?;
        pinfold_sys::process::keep_pending(SIGCONT);
        pinfold_sys::process::keep_pending(SIGWINCH);
        let signals = Arc::new(Self {
            link,
            terminal,
            is_guest,
            suspending: AtomicBool::new(false),
            ended: AtomicBool::new(false),
            got_an_interrupt: AtomicBool::new(false),
            undelivered: AtomicI32::new(0),
            writes: AtomicU64::new(0),
        });
        let waiter = signals.clone();
        std::thread::Builder::new().spawn(move || {
            while let Ok(signal) = caught.wait() {
                waiter.handle(signal);
            }
        })?;
        Ok(signals)
    }

    fn handle(self: &Arc<Self>, signal: Signal) {
        let is_fatal = matches!(signal, SIGHUP | SIGINT | SIGQUIT | SIGTERM);
        if is_fatal {
            self.undelivered.store(signal as i32, Relaxed);
        }
        self.got_an_interrupt.fetch_or(signal == SIGINT, Relaxed);
        match (signal, self.terminal.as_deref()) {
            _ if is_fatal && self.ended.load(Relaxed) => self.die(signal),
            _ if is_fatal && self.is_guest => self.link.control(&Control::Detach),
            (SIGWINCH, Some(terminal)) => self.link.control(&Control::Resize(terminal.size())),
            (SIGWINCH | SIGCONT, None) if self.is_guest => {}
            (SIGCONT, _) => self.resume(false),
            _ => {
                self.suspending.fetch_or(signal == SIGTSTP, Relaxed);
                self.link.control(&Control::Signal(signal as i32));
            }
        }
        let during = self.writes.load(Relaxed);
        if matches!(signal, SIGHUP | SIGTERM) && during % 2 == 1 {
            let signals = self.clone();
            // With no thread to spare, we go on waiting for the reader.
            let _ = std::thread::Builder::new().spawn(move || {
                std::thread::sleep(STUCK);
                if signals.writes.load(Relaxed) == during {
                    signals.die(signal);
                }
            });
        }
    }

    pub(super) fn while_writing<T>(&self, write: impl FnOnce() -> T) -> T {
        self.writes.fetch_add(1, Relaxed);
        let result = write();
        self.writes.fetch_add(1, Relaxed);
        result
    }

    /// Call it on the main thread, which the kernel prefers for a signal that it does not block.
    pub(super) fn command_stopped(&self, wants_terminal: bool) {
        let terminal = self.terminal.as_deref();
        if wants_terminal {
            return self.resume(true);
        }
        let held = terminal.is_some_and(Terminal::is_held);
        // Any other stop is the session's own affair.
        if self.suspending.swap(false, Relaxed) || held {
            if let Some(terminal) = terminal {
                terminal.release();
            }
            // In raw mode the terminal told nobody of the Ctrl-Z, so the rest of our job must hear too.
            let target = if held { Pid::from_raw(0) } else { Pid::this() };
            let stop = SigSet::from(SIGTSTP);
            // If we cannot stop, the command is resumed at once.
            let _ = stop
                .thread_unblock()
                .and_then(|()| kill(target, SIGTSTP))
                .and_then(|()| stop.thread_block());
            self.resume(false);
        }
    }

    /// SIGINT has ended the command. If that was the user's Ctrl-C, it ends us too.
    /// Call it on the main thread, last.
    pub(super) fn command_interrupted(&self) {
        let terminal = self.terminal.as_deref().filter(|it| it.is_foreground() && !self.is_guest);
        let target = match terminal {
            // In raw mode the terminal told nobody of the key, so the rest of our job must hear too.
            Some(terminal) if terminal.was_interrupt_typed() => Pid::from_raw(0),
            Some(_) if self.got_an_interrupt.load(Relaxed) => Pid::this(),
            _ => return,
        };
        interrupt(target);
    }

    fn resume(&self, wants_terminal: bool) {
        let Some(terminal) = self.terminal.as_deref() else {
            return self.link.control(&Control::Resume { foreground: false });
        };
        if wants_terminal || terminal.is_ours_alone() {
            terminal.take();
        }
        self.link.control(&Control::Resize(terminal.size()));
        self.link.control(&Control::Resume { foreground: wants_terminal || terminal.is_held() });
    }

    pub(super) fn command_ended(&self) {
        self.ended.store(true, Relaxed);
    }

    pub(super) fn has_command_ended(&self) -> bool {
        self.ended.load(Relaxed)
    }

    pub(super) fn worker_is_running(&self) {
        self.undelivered.store(0, Relaxed);
    }

    /// A stopped worker passes no signal on to the command, so one that asks to end is for us.
    pub(super) fn exit_if_asked(&self) {
        if let Ok(signal) = Signal::try_from(self.undelivered.load(Relaxed)) {
            self.die(signal);
        }
    }

    fn die(&self, signal: Signal) -> ! {
        if let Some(terminal) = &self.terminal {
            terminal.finish();
            if signal == SIGINT && terminal.is_foreground() {
                interrupt(Pid::this());
            }
        }
        std::process::exit(128 + signal as i32)
    }
}

/// Ends this process, or its group, by SIGINT. A shell stops its script or loop only if its command has ended so.
fn interrupt(target: Pid) {
    // If this fails, the status still tells.
    let _ = SigSet::from(SIGINT).thread_unblock().and_then(|()| kill(target, SIGINT));
}
