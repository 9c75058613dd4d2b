//! `pinfold run` and `pinfold claude` start a session, and stand in for its command.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use pinfold_claude::CommandLine;
use pinfold_policy::os_text::OsText;
use pinfold_policy::{Refusal, Stream, Streams};
use pinfold_protocol::limits::{own_limits, own_niceness};
use pinfold_protocol::{CreateSession, Failure, Run};

use crate::arguments::RunOptions;
use crate::connect::call;
use crate::detach_key::{DetachDetector, DetachKey};
use crate::output::{print, say, say_all};
use crate::progress::Progress;
use crate::relay::{self, RelayOptions, Terminal, is_a_screen, is_attended, own_streams};

pub(super) fn run(mut options: RunOptions, mut command: Vec<OsString>) -> Result<u8, Failure> {
    follow_the_agents_flags(&mut options, &mut command);
    let terminal = Terminal::find().map(Arc::new);
    let streams = own_streams(terminal.as_deref());
    let command = command.into_iter().map(OsText).collect();
    if options.detach {
        return run_detached(options, command, streams).map(|()| 0);
    }
    let umask = own_umask();
    let progress = Progress::show();
    let attended = is_attended(&streams) && !options.unattended;
    // With a pipe at either end, there would be nothing to come back to.
    let detector = if is_a_screen(&streams) {
        DetachDetector::new(DetachKey::choose(options.detach_key)?)
    } else {
        DetachDetector::off()
    };
    let (running, client) = call(|context| Run {
        context,
        name: options.name.clone(),
        options: options.into(),
        command,
        streams,
        umask: Some(umask),
        limits: own_limits(),
        niceness: own_niceness(),
        attended,
    })?;
    drop(progress);
    say_all(&running.notices);
    relay::run(
        client,
        RelayOptions { id: running.id, is_guest: false, detector, terminal, streams },
    )
}

/// Some of an agent's flags say what kind of session it needs.
fn follow_the_agents_flags(options: &mut RunOptions, command: &mut Vec<OsString>) {
    let Some((program, arguments)) = command.split_first() else { return };
    let name = Path::new(program).file_name().unwrap_or_default();
    if name != "claude" {
        let is_an_agent = pinfold_policy::profile::OTHER_AGENTS.iter().any(|agent| name == *agent);
        if is_an_agent && matches!(arguments, [only] if only == "--version" || only == "--help") {
            options.do_without_a_project();
        }
        return;
    }
    let line = CommandLine::read(arguments);
    if line.only_describes_itself() {
        options.do_without_a_project();
    } else if let Some(arguments) = line.without_background() {
        options.detach = true;
        command.splice(1.., arguments);
    }
}

fn run_detached(options: RunOptions, command: Vec<OsText>, own: Streams) -> Result<(), Failure> {
    let umask = own_umask();
    let progress = Progress::show();
    let streams = match own.terminal.filter(|_| own.stdin == Stream::Terminal) {
        Some(terminal) => Streams::on_terminal(terminal.size),
        None if options.tty => Streams::on_terminal(Default::default()),
        None => Streams::default(),
    };
    let (running, _) = call(|context| CreateSession {
        context: Some(context),
        name: options.name.clone(),
        command,
        options: options.into(),
        streams,
        umask: Some(umask),
        limits: own_limits(),
        niceness: own_niceness(),
        ..Default::default()
    })?;
    drop(progress);
    say_all(&running.notices);
    let id = &running.id;
    let has_input = rustix::io::ioctl_fionread(std::io::stdin()).is_ok_and(|waiting| waiting > 0);
    if streams.terminal.is_none() && has_input {
        say(&format!(
            "a detached session does not read this input\n  pipe it to: pinfold send {id}"
        ));
    }
    print(id).map_err(|Refusal { cause, fix }| {
        Refusal::new(
            cause,
            format!("{fix}\n  session {id} did start; to end it: pinfold stop {id}"),
        )
    })?;
    Ok(())
}

/// The only way to read the mask is to set it, so call this before starting a thread.
fn own_umask() -> u32 {
    let umask = rustix::process::umask(rustix::fs::Mode::empty());
    rustix::process::umask(umask);
    umask.bits() as _
}
