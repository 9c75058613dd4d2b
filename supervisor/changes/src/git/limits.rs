//! Running git on what a session wrote. A few small trees can name a billion paths.

use std::io::{self, Read};
use std::process::{Command, Output, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

/// That is about half a million paths or references.
const MOST_PRINTED: u64 = 64 << 20;
const LONGEST_MESSAGE: u64 = 64 << 10;
const TIME_LIMIT: Duration = Duration::from_secs(300);

/// Like [`Command::output`], but git is ended if it prints too much or takes too long.
pub(super) fn output_of(command: &mut Command) -> io::Result<Output> {
    let mut git = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (printed, mut said) =
        git.stdout.take().zip(git.stderr.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    // Git is not waited for until the threads below have ended, so its id stays its own.
    let pid = Pid::from_child(&git);
    limit_memory(pid);
    let (reading, done) = mpsc::channel::<()>();
    let read = std::thread::scope(|scope| {
        let watch = move || {
            let is_late = done.recv_timeout(TIME_LIMIT) == Err(RecvTimeoutError::Timeout);
            is_late.then(|| kill_process(pid, Signal::KILL))
        };
        let listen = move || {
            let mut message = Vec::new();
            (&mut said).take(LONGEST_MESSAGE).read_to_end(&mut message)?;
            io::copy(&mut said, &mut io::sink()).map(|_| message)
        };
        std::thread::Builder::new().spawn_scoped(scope, watch)?;
        let listener = std::thread::Builder::new().spawn_scoped(scope, listen)?;
        let mut stdout = Vec::new();
        if printed.take(MOST_PRINTED).read_to_end(&mut stdout)? as u64 == MOST_PRINTED {
            kill_process(pid, Signal::KILL)?;
            return Err(io::Error::other("git has more to list than any real repository would"));
        }
        let stderr = listener.join().unwrap_or(Ok(Vec::new()))?;
        drop(reading);
        Ok((stdout, stderr))
    });
    if read.is_err() {
        git.kill()?;
    }
    let status = git.wait()?;
    read.map(|(stdout, stderr)| Output { status, stdout, stderr })
}

/// Git gathers a whole diff or index before it prints any of it.
#[cfg(target_os = "linux")]
fn limit_memory(git: Pid) {
    use rustix::process::{Resource, Rlimit, prlimit};

    const MOST_MEMORY: Option<u64> = Some(2 << 30);
    // This fails if git has ended already, or has a lower limit.
    let _ =
        prlimit(Some(git), Resource::Data, Rlimit { current: MOST_MEMORY, maximum: MOST_MEMORY });
}

/// There are no reviews here, and only a review has git expand a session's trees.
#[cfg(not(target_os = "linux"))]
fn limit_memory(_git: Pid) {}
