//! `run`, `attach` and `exec`: standing in for a command, as far as the caller can tell.

mod detach_key;
#[cfg(test)]
mod fuzz;
mod input;
mod link;
mod signals;
mod stage;
mod terminal;

use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use pinfold_policy::os_text::OsText;
use pinfold_policy::{Refusal, Stream, Streams};
use pinfold_protocol::limits::{own_limits, own_niceness};
use pinfold_protocol::{Attach, CreateSession, Exec, Failure, Run};
use rustix::stdio::{stderr, stdin, stdout};

pub(crate) use self::detach_key::DetachKey;
use self::detach_key::Lookout;
use self::stage::{Part, play};
use self::terminal::Terminal;
use crate::arguments::RunOptions;
use crate::connect::call;
use crate::say::{print, say};

pub(crate) fn run(options: RunOptions, command: Vec<OsString>) -> Result<u8, Failure> {
    let terminal = Terminal::find().map(Arc::new);
    let (streams, command) =
        (streams(terminal.as_deref()), command.into_iter().map(OsText).collect());
    let umask = rustix::process::umask(rustix::fs::Mode::empty());
    rustix::process::umask(umask);
    let (umask, limits, name) = (Some(umask.bits() as _), own_limits(), options.name.clone());
    let progress = options.review.then(crate::review::Progress::show);
    if options.detach {
        let streams = match streams.terminal.filter(|_| streams.stdin == Stream::Terminal) {
            Some(terminal) => Streams::on_terminal(terminal.size),
            None if options.tty => Streams::on_terminal(Default::default()),
            None => Streams::default(),
        };
        let request = CreateSession {
            name,
            command,
            options: options.into(),
            streams,
            umask,
            limits,
            niceness: own_niceness(),
            ..Default::default()
        };
        let (running, _) = call(|context| CreateSession { context: Some(context), ..request })?;
        drop(progress);
        running.notices.iter().for_each(|notice| say(notice));
        if streams.terminal.is_none()
            && rustix::io::ioctl_fionread(stdin()).is_ok_and(|waiting| waiting > 0)
        {
            say(&format!(
                "a detached session does not read this input\n  pipe it to: pinfold send {}",
                running.id
            ));
        }
        print(&running.id).map_err(|Refusal { cause, fix }| {
            let id = &running.id;
            Refusal::new(
                cause,
                format!("{fix}\n  session {id} did start; to end it: pinfold stop {id}"),
            )
        })?;
        return Ok(0);
    }
    let attended = is_attended(&streams) && !options.unattended;
    // With a pipe at either end, there would be nothing to come back to.
    let lookout = match is_a_screen(&streams) {
        true => Lookout::new(DetachKey::choose(options.detach_key)?),
        false => Lookout::off(),
    };
    let (running, client) = call(|context| Run {
        context,
        options: options.into(),
        name,
        command,
        streams,
        umask,
        limits,
        niceness: own_niceness(),
        attended,
    })?;
    drop(progress);
    running.notices.iter().for_each(|notice| say(notice));
    play(client, Part { id: running.id, is_guest: false, lookout, terminal, streams })
}

pub(crate) fn exec(session: String, command: Vec<OsString>) -> Result<u8, Failure> {
    let terminal = Terminal::find().map(Arc::new);
    let (streams, command) =
        (streams(terminal.as_deref()), command.into_iter().map(OsText).collect());
    let (executing, mut client) =
        call(|context| Exec { context: Some(context), session, command, streams })?;
    client.worker_pid = executing.worker_pid;
    play(
        client,
        Part { id: executing.id, is_guest: false, lookout: Lookout::off(), terminal, streams },
    )
}

pub(crate) fn attach(session: String, key: Option<DetachKey>) -> Result<u8, Failure> {
    let (terminal, key) = (Terminal::find().map(Arc::new), DetachKey::choose(key)?);
    let own = streams(terminal.as_deref());
    let size = own.terminal.filter(|_| is_a_screen(&own)).map(|terminal| terminal.size);
    let (attached, mut client) = call(|context| Attach {
        context: Some(context),
        session,
        size,
        attended: is_attended(&own),
    })?;
    client.worker_pid = attached.worker_pid;
    // Without a screen on both sides, the caller's terminal goes on editing lines.
    let (terminal, streams) = match attached.terminal && size.is_some() {
        true => (terminal, own),
        false => (None, Streams::default()),
    };
    if terminal.is_none() && is_attended(&own) {
        say("attached; Ctrl-C leaves the session running");
    }
    play(
        client,
        Part { id: attached.id, is_guest: true, lookout: Lookout::new(key), terminal, streams },
    )
}

fn is_attended(streams: &Streams) -> bool {
    streams.stdin == Stream::Terminal && streams.stderr == Stream::Terminal
}

fn is_a_screen(streams: &Streams) -> bool {
    streams.stdin == Stream::Terminal && streams.stdout == Stream::Terminal
}

fn streams(terminal: Option<&Terminal>) -> Streams {
    let kind = |stream: BorrowedFd<'_>| match terminal.is_some_and(|terminal| terminal.is(stream)) {
        true => Stream::Terminal,
        false => Stream::Pipe,
    };
    let identity =
        |stream: BorrowedFd<'_>| rustix::fs::fstat(stream).ok().map(|s| (s.st_dev, s.st_ino));
    let merged = identity(stdout()) == identity(stderr());
    let (stdin, stdout, stderr) = (kind(stdin()), kind(stdout()), kind(stderr()));
    Streams { stdin, stdout, stderr, merged, terminal: terminal.map(Terminal::describe) }
}
