//! Keeping a session from the clipboard and the files that the user's terminal can reach.
//!
//! All of it happens in the client, since only the client knows where its output goes and which
//! bytes came from the keyboard.

mod commands;
mod filter;
#[cfg(test)]
mod fuzz;
mod input;

use std::borrow::Cow;
use std::os::fd::BorrowedFd;
use std::sync::Mutex;
use std::time::Instant;

use pinfold_sys::lock;

use self::filter::Filter;
use self::input::InputWatcher;

const NOTICE: &str = "dropped a session's request for your terminal's clipboard or files\n  \
    a session may copy only just after you press a key or click; paste with your terminal's own key";

/// What the threads that read the terminal share with the one that writes to it.
#[derive(Default)]
pub(crate) struct Keyboard(Mutex<InputWatcher>);

impl Keyboard {
    /// Takes what was read from the terminal, and returns what the session may have of it.
    pub(crate) fn watch(&self, read: &[u8]) -> Vec<u8> {
        lock(&self.0).watch(read, Instant::now())
    }

    pub(crate) fn was_just_used(&self) -> bool {
        lock(&self.0).was_just_used(Instant::now())
    }
}

/// Filters whatever of a session's output is written to a terminal, and leaves the rest exact.
#[derive(Default)]
pub(crate) struct OutputGuard {
    /// Output and errors share it, since a command may be split between them.
    filter: Filter,
    has_told: bool,
}

impl OutputGuard {
    /// Returns what to write to `to` in the place of `bytes`.
    pub(crate) fn pass<'a>(
        &mut self,
        to: BorrowedFd<'_>,
        bytes: &'a [u8],
        may_copy: bool,
    ) -> Cow<'a, [u8]> {
        if rustix::termios::isatty(to) {
            self.filter.pass(bytes, may_copy).into()
        } else {
            bytes.into()
        }
    }

    /// Returns what to tell the user, the first time that something has been dropped.
    pub(crate) fn take_notice(&mut self) -> Option<&'static str> {
        let is_due = !self.has_told && self.filter.has_dropped();
        self.has_told |= is_due;
        is_due.then_some(NOTICE)
    }
}
