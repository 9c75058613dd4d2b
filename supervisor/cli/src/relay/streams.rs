//! Telling what the caller's standard streams are connected to.

use std::os::fd::BorrowedFd;

use pinfold_policy::{Stream, Streams};
use rustix::stdio::{stderr, stdin, stdout};

use super::terminal::Terminal;

/// Whether someone is there to be asked a question.
pub(crate) fn is_attended(streams: &Streams) -> bool {
    streams.stdin == Stream::Terminal && streams.stderr == Stream::Terminal
}

pub(crate) fn is_a_screen(streams: &Streams) -> bool {
    streams.stdin == Stream::Terminal && streams.stdout == Stream::Terminal
}

pub(crate) fn own_streams(terminal: Option<&Terminal>) -> Streams {
    let kind = |stream: BorrowedFd<'_>| {
        if terminal.is_some_and(|terminal| terminal.is(stream)) {
            Stream::Terminal
        } else {
            Stream::Pipe
        }
    };
    let identity =
        |stream: BorrowedFd<'_>| rustix::fs::fstat(stream).ok().map(|s| (s.st_dev, s.st_ino));
    Streams {
        stdin: kind(stdin()),
        stdout: kind(stdout()),
        stderr: kind(stderr()),
        merged: identity(stdout()) == identity(stderr()),
        terminal: terminal.map(Terminal::describe),
    }
}
