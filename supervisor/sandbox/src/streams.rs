//! The session's own pipes and terminal. It never holds a descriptor of the caller's.

use std::io;
use std::os::fd::OwnedFd;

use pinfold_policy::{Stream, Streams, Terminal};
use rustix::termios::{self, InputModes, OptionalActions, SpecialCodeIndex, Winsize};

use crate::Ends;

pub(crate) struct Connected {
    pub(crate) standard: [OwnedFd; 3],
    pub(crate) terminal: Option<OwnedFd>,
    /// The terminal again, if the command is to start in its foreground.
    pub(crate) foreground: Option<OwnedFd>,
    /// In the order that [`take_ends`] expects.
    pub(crate) for_worker: Vec<OwnedFd>,
}

pub(crate) fn connect(streams: &Streams) -> io::Result<Connected> {
    rustix::process::setsid()?;
    let (master, terminal) = streams.terminal.map(open_terminal).transpose()?.unzip();
    let mut for_worker: Vec<OwnedFd> = master.into_iter().collect();
    let mut open = |stream: Stream, is_input: bool| match (&terminal, stream) {
        (Some(terminal), Stream::Terminal) => terminal.try_clone(),
        _ => {
            let (read, write) = io::pipe()?;
            let read = OwnedFd::from(read);
            let write = OwnedFd::from(write);
            let (ours, theirs) = if is_input { (read, write) } else { (write, read) };
            for_worker.push(theirs);
            for_worker.extend(is_input.then(|| ours.try_clone()).transpose()?);
            Ok(ours)
        }
    };
    let stdin = open(streams.stdin, true)?;
    let stdout = open(streams.stdout, false)?;
    let stderr = if streams.merged { stdout.try_clone()? } else { open(streams.stderr, false)? };
    let foreground = terminal.as_ref().filter(|_| streams.terminal.is_some_and(|t| t.foreground));
    let foreground = foreground.map(OwnedFd::try_clone).transpose()?;
    Ok(Connected { standard: [stdin, stdout, stderr], terminal, foreground, for_worker })
}

/// Sorts out what [`connect`] sent to the worker. `None` if some of it is missing.
pub(crate) fn take_ends(
    streams: &Streams,
    sent: &mut impl Iterator<Item = OwnedFd>,
) -> Option<Ends> {
    let is_pipe = |stream: Stream| stream == Stream::Pipe || streams.terminal.is_none();
    let mut take = |expected: bool| if expected { sent.next().map(Some) } else { Some(None) };
    Some(Ends {
        terminal: take(streams.terminal.is_some())?,
        stdin: take(is_pipe(streams.stdin))?,
        unread: take(is_pipe(streams.stdin))?,
        stdout: take(is_pipe(streams.stdout))?,
        stderr: take(is_pipe(streams.stderr) && !streams.merged)?,
    })
}

/// Returns the master, and the side that is now our controlling terminal.
fn open_terminal(wanted: Terminal) -> io::Result<(OwnedFd, OwnedFd)> {
    let (master, terminal) = pinfold_sys::open_pty()?;
    let mut modes = termios::tcgetattr(&terminal)?;
    modes.input_modes |= InputModes::IUTF8;
    if let Some(erase) = wanted.erase {
        modes.special_codes[SpecialCodeIndex::VERASE] = erase;
    }
    termios::tcsetattr(&terminal, OptionalActions::Now, &modes)?;
    let ws_row = wanted.size.rows;
    let ws_col = wanted.size.columns;
    termios::tcsetwinsize(&terminal, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 })?;
    rustix::process::ioctl_tiocsctty(&terminal)?;
    Ok((master, terminal))
}
