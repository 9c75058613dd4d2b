//! Starting one command inside a confined process, and staying with it as a shell would.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::{Pid, getpgrp, tcsetpgrp};
use pinfold_policy::os_text::OsText;
use pinfold_policy::{Command, Enforced, ResourceLimit};
use pinfold_sys::limits::RESOURCES;
use rustix::fs::{Access, Mode, OFlags, RawMode};
use rustix::process::{Resource, Rlimit, WaitOptions};

use crate::channel::{Channel, Go, Readiness, Started};
use crate::error::During;
use crate::platform::{self, Children, ProcessTree};
use crate::streams::Connected;
use crate::{Event, LaunchError, Order, Step};

/// What the process that starts a job has made, besides its streams.
pub(crate) struct Setting {
    pub(crate) enforced: Enforced,
    /// Its process id on the host.
    pub(crate) pid: Option<u32>,
    pub(crate) process_tree: ProcessTree,
    /// For the worker, after the ends of the streams.
    pub(crate) descriptors: Vec<OwnedFd>,
}

pub(crate) struct Job<'a> {
    worker: &'a Channel,
    children: Children,
    command: Pid,
    /// The session's side of its terminal.
    terminal: Option<OwnedFd>,
    /// Children that are continued whenever the session stops them.
    pub(crate) exec_helpers: RefCell<BTreeSet<i32>>,
    pub(crate) process_tree: ProcessTree,
    is_terminating: Cell<bool>,
    /// The command's, once it has ended.
    status: Cell<Option<u8>>,
    /// A byte is written here once the session is over.
    pub(crate) end_note: Option<File>,
}

impl<'a> Job<'a> {
    /// Hands the worker all that it needs, and starts the command once the worker has recorded it.
    pub(crate) fn start(
        worker: &'a Channel,
        command: &Command,
        streams: Connected,
        Setting { enforced, pid, mut process_tree, descriptors }: Setting,
    ) -> Result<Self, LaunchError> {
        // `stop` sends SIGTERM to every process, and the job's own status is still wanted.
        let blocked = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTTOU, Signal::SIGTERM]);
        blocked.thread_block().during(Step::Streams)?;
        let children = Children::watch().during(Step::Streams)?;
        let process = process_tree.handle()?;
        std::env::set_current_dir(&command.directory).during(Step::Directory)?;
        platform::seal_descriptors().during(Step::Privileges)?;

        let Connected { standard, terminal, foreground, for_worker } = streams;
        let program = find_program(command);
        let file = program.as_deref().and_then(open_program);
        let mut handed: Vec<BorrowedFd<'_>> = vec![process.as_fd()];
        handed.extend(file.iter().map(AsFd::as_fd));
        handed.extend(for_worker.iter().chain(&descriptors).map(AsFd::as_fd));
        let is_readable = file.is_some();
        let named = program.as_ref().map(OsText::from);
        let readiness = Readiness { enforced, pid, program: named, is_readable };
        worker.send(&Ok::<_, LaunchError>(readiness), &handed).during(Step::Launcher)?;

        let end_note = worker.receive::<Go>().during(Step::Launcher)?.1.pop().map(File::from);
        let command = spawn(command, program, standard, foreground).map_err(|error| {
            LaunchError::Exec(error.raw_os_error().unwrap_or(nix::libc::EINVAL))
        })?;
        worker.send(&Started::Ok(()), &[]).during(Step::Launcher)?;
        Ok(Self {
            worker,
            children,
            command,
            terminal,
            exec_helpers: RefCell::default(),
            process_tree,
            is_terminating: Cell::new(false),
            status: Cell::new(None),
            end_note,
        })
    }

    /// What to wait on: the worker's orders, and the deaths of children.
    pub(crate) fn sources(&self) -> [BorrowedFd<'_>; 2] {
        [self.worker.as_fd(), self.children.as_fd()]
    }

    /// Returns the command's status, once it has one. After an order to terminate, that waits for the
    /// other processes, which were promised some time too.
    pub(crate) fn reap(&self) -> io::Result<Option<u8>> {
        self.children.clear()?;
        loop {
            let (child, status) =
                match rustix::process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                    Ok(Some((child, status))) => (Pid::from_raw(child.as_raw_pid()), status),
                    Ok(None) => return Ok(None),
                    Err(error) => {
                        let status = self.status.get().ok_or(error)?;
                        self.process_tree.await_orphans(self.worker);
                        return Ok(Some(status));
                    }
                };
            let is_command = child == self.command && self.status.get().is_none();
            if is_command && status.terminating_signal() == Some(Signal::SIGINT as i32) {
                self.worker.send(&Event::Interrupted, &[])?;
            }
            let ending =
                status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
            match (ending.map(|status| status as u8), status.stopping_signal()) {
                (Some(status), _) if is_command && !self.is_terminating.get() => {
                    return Ok(Some(status));
                }
                (Some(status), _) if is_command => {
                    self.status.set(Some(status));
                    self.worker.send(&Event::Leaving(status), &[])?;
                }
                (Some(_), _) => drop(self.exec_helpers.borrow_mut().remove(&child.as_raw())),
                (_, Some(signal)) if is_command => {
                    self.worker.send(&Event::Stopped(signal), &[])?
                }
                _ if self.exec_helpers.borrow().contains(&child.as_raw()) => {
                    kill(child, Signal::SIGCONT).unwrap_or(())
                }
                _ => {}
            }
        }
    }

    /// Takes one order. It is an error if the worker has gone.
    pub(crate) fn take_order(&self) -> io::Result<()> {
        // A signal fails only if it is unknown or its target has exited, and neither ends the job.
        let _ = match self.worker.receive()?.0 {
            // A terminal sends these to the whole job. Others are meant for one process.
            Order::Signal(number) => Signal::try_from(number).and_then(|signal| match signal {
                Signal::SIGINT | Signal::SIGQUIT | Signal::SIGTSTP | Signal::SIGHUP => {
                    self.signal(signal)
                }
                Signal::SIGKILL => self.signal(signal).or(kill(self.command, signal)),
                _ => kill(self.command, signal),
            }),
            Order::Resume { foreground } => {
                if let Some(terminal) = &self.terminal {
                    // The command is continued even if its terminal has hung up.
                    let _ = tcsetpgrp(terminal, if foreground { self.command } else { getpgrp() });
                }
                self.signal(Signal::SIGCONT)
            }
            Order::Terminate => {
                self.is_terminating.set(true);
                (self.process_tree.signal(Signal::SIGTERM))
                    .and_then(|()| self.process_tree.signal(Signal::SIGCONT))
            }
        };
        Ok(())
    }

    fn signal(&self, signal: Signal) -> nix::Result<()> {
        kill(Pid::from_raw(-self.command.as_raw()), signal)
    }
}

/// The file that `execvp` would run, so that the one that is recorded is the one that runs.
fn find_program(command: &Command) -> Option<PathBuf> {
    let is_program =
        |path: &PathBuf| path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok();
    candidates(command).into_iter().find(is_program)
}

/// Where the program may be. Each path has a slash.
fn candidates(command: &Command) -> Vec<PathBuf> {
    let typed = &command.program.0;
    if typed.as_encoded_bytes().contains(&b'/') {
        // A script's `$0` is the path that it was run by, so this one stays as it was typed.
        return vec![typed.into()];
    }
    let path = command.environment.get(OsStr::new("PATH")).filter(|_| !typed.is_empty());
    let directories = path.into_iter().flat_map(|path| std::env::split_paths(&path.0));
    let named = |directory: PathBuf| {
        if directory.as_os_str().is_empty() {
            Path::new(".").join(typed)
        } else {
            directory.join(typed)
        }
    };
    directories.map(named).collect()
}

fn open_program(path: &Path) -> Option<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    rustix::fs::open(path, flags, Mode::empty()).ok().map(File::from)
}

fn spawn(
    command: &Command,
    program: Option<PathBuf>,
    standard: [OwnedFd; 3],
    foreground: Option<OwnedFd>,
) -> io::Result<Pid> {
    // If something else has the name, the kernel says what is wrong with it.
    let is_there = |path: &PathBuf| path.as_os_str() == command.program.0 || path.exists();
    let program = program.or_else(|| candidates(command).into_iter().find(is_there));
    rustix::process::umask(Mode::from_raw_mode(command.umask as RawMode));
    let words = [&command.program].into_iter().chain(&command.arguments);
    let variables = command.environment.iter();
    let job = pinfold_sys::Job {
        program: &program.ok_or(rustix::io::Errno::NOENT)?,
        words: words.map(|word| word.0.as_os_str()).collect(),
        environment: variables.map(|(name, value)| (&*name.0, &*value.0)).collect(),
        standard,
        terminal: foreground,
        limits: command.limits.iter().filter_map(within_our_own).collect(),
        niceness: command.niceness,
    };
    job.start()
}

/// No process can raise its hard limit.
fn within_our_own(limit: &ResourceLimit) -> Option<(Resource, Rlimit)> {
    let &(_, resource) = RESOURCES.iter().find(|(name, _)| *name == limit.name)?;
    let lower = |one: Option<u64>, other: Option<u64>| one.into_iter().chain(other).min();
    let own = rustix::process::getrlimit(resource);
    let maximum = lower(limit.hard, own.maximum);
    // macOS refuses to set some limits, even to what they are.
    Some((resource, Rlimit { current: lower(limit.soft, maximum), maximum }))
        .filter(|(_, wanted)| *wanted != own)
}
