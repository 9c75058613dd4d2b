//! Running a command that the planner has checked, unconfined.

mod repeated;

use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use pinfold_planner::HostCommand;
use pinfold_policy::{FsCache, printable};
use pinfold_records::Stores;
use pinfold_workspace::HostFiles;

pub(crate) use self::repeated::{RepeatedCommand, RepeatedCommands};

/// This is long enough to unlock a password manager.
const PATIENCE: Duration = Duration::from_secs(120);

const LARGEST_OUTPUT: u64 = 64 << 10;

/// How often its output is read, so that it never waits long on a full pipe.
const BETWEEN_READS: Duration = Duration::from_millis(10);

/// A command that no running session can change.
pub(crate) struct Runnable(HostCommand);

impl Runnable {
    /// The planner knows only what the command's own session can write, and the user may have others. If one of
    /// those could change it, the error is of the kind [`io::ErrorKind::ResourceBusy`].
    pub(crate) fn check(command: &HostCommand, stores: &Stores) -> io::Result<Self> {
        let fs_cache = FsCache::new(&HostFiles);
        let sessions = stores.writable_now()?;
        let roots: BTreeSet<&PathBuf> = sessions.iter().flat_map(|(_, roots)| roots).collect();
        let roots: Vec<PathBuf> = roots.into_iter().cloned().collect();
        command.checked_against(&roots, &fs_cache).map(Self).map_err(|path| {
            let writer = sessions.iter().find(|(_, roots)| fs_cache.leads_into(roots, &path));
            let id = writer.map_or("", |(id, _)| id.as_str());
            let path = printable(&path.to_string_lossy()).to_string();
            let why = format!("its command is not run while session {id} could change {path}");
            io::Error::new(io::ErrorKind::ResourceBusy, why)
        })
    }

    #[cfg(test)]
    pub(crate) fn unchecked(command: HostCommand) -> Self {
        Self(command)
    }
}

/// What the user can do about a command's `error`: the `usual` advice, unless another session is in the way.
pub(crate) fn fix_for<'a>(error: &io::Error, usual: &'a str) -> &'a str {
    if error.kind() == io::ErrorKind::ResourceBusy {
        "end that session and check what it has changed, or keep that file where no session works"
    } else {
        usual
    }
}

/// Returns what it prints, trimmed. What it says on standard error might reach the session, so it is lost.
pub(crate) fn run(Runnable(host): &Runnable) -> io::Result<String> {
    let (program, arguments) = host.words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    std::fs::create_dir_all(&host.directory)?;
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(&host.variables).current_dir(&host.directory);
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut output = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    rustix::io::ioctl_fionbio(&output, true)?;

    // Its end counts, not its output's: it may leave an agent running. One that is late is left
    // to finish, since a renewal that is killed midway loses the login.
    let (ended, end) = mpsc::channel();
    std::thread::Builder::new().spawn(move || ended.send(child.wait()))?;
    let began = Instant::now();
    let mut printed = Vec::new();
    let status = loop {
        let status = end.recv_timeout(BETWEEN_READS);
        // The pipe does not block, so each of these ends with an error once it is empty.
        let _ =
            (&mut output).take(LARGEST_OUTPUT + 1 - printed.len() as u64).read_to_end(&mut printed);
        if printed.len() as u64 > LARGEST_OUTPUT {
            let _ = io::copy(&mut (&mut output).take(LARGEST_OUTPUT), &mut io::sink());
        }
        match status {
            Ok(status) => break status?,
            Err(_) if began.elapsed() < PATIENCE => {}
            Err(_) => return Err(io::Error::other("its command did not finish")),
        }
    };
    if printed.len() as u64 > LARGEST_OUTPUT {
        return Err(io::Error::other("its command printed more than 64 KiB"));
    }
    match String::from_utf8(printed) {
        Ok(text) if status.success() && !text.trim().is_empty() => Ok(text.trim().into()),
        _ if status.success() => Err(io::Error::other("its command printed nothing")),
        _ => Err(io::Error::other(Failed(status))),
    }
}

#[derive(Debug)]
struct Failed(ExitStatus);

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "its command ended with {}", self.0)
    }
}

impl std::error::Error for Failed {}

/// The status with which the command ended, if that is the error.
pub(crate) fn status_in(error: &io::Error) -> Option<i32> {
    error.get_ref()?.downcast_ref::<Failed>()?.0.code()
}
