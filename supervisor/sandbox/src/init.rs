//! A session's first process. It confines itself, starts the command, and watches over it.
//!
//! A further command gets an exec helper: a fork of the init, and so confined in the very same way.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use pinfold_policy::{Command, Enforced, Plan, Streams};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, SocketType};

use crate::channel::{Channel, Question, Started};
use crate::error::During;
use crate::job::{Job, Setting};
use crate::platform::{self, ProcessTree};
use crate::streams::{self, Connected};
use crate::{Event, LaunchError, Order, Step};

/// What a back end has made, once all of a plan is in force.
pub(crate) struct Confined {
    pub(crate) enforced: Enforced,
    pub(crate) streams: Connected,
    pub(crate) listeners: Vec<OwnedFd>,
    pub(crate) process_tree: ProcessTree,
    /// Its process id on the host.
    pub(crate) pid: Option<u32>,
}

/// `confine` takes the plan from the worker, and puts it in force.
pub(crate) fn run(
    worker: &Channel,
    confine: impl FnOnce() -> Result<(Plan, Confined), LaunchError>,
) -> i32 {
    report_outcome(worker, Session::start(worker, confine).map(Session::run_to_end))
}

fn report_outcome(worker: &Channel, outcome: Result<io::Result<u8>, LaunchError>) -> i32 {
    let told = match outcome {
        Ok(status) => status.and_then(|status| worker.send(&Event::Exited(status), &[])),
        // It does not stay, since it may still have a copy of the host's mounts.
        Err(error) => return i32::from(worker.send(&Started::Err(error), &[]).is_err()),
    };
    // A cgroup may go with its last process, and the worker has yet to read what was used.
    while told.is_ok() && worker.receive::<Order>().is_ok() {}
    i32::from(told.is_err())
}

struct Session<'a> {
    job: Job<'a>,
    questions: Channel,
    #[cfg_attr(back_end = "macos", expect(dead_code, reason = "it has no covers to look after"))]
    is_isolated: bool,
    enforced: Enforced,
}

impl<'a> Session<'a> {
    fn start(
        worker: &'a Channel,
        confine: impl FnOnce() -> Result<(Plan, Confined), LaunchError>,
    ) -> Result<Self, LaunchError> {
        pinfold_sys::process::reap_automatically(false);
        let (questions, asker) = Channel::pair().during(Step::Streams)?;
        let (plan, Confined { enforced, streams, mut listeners, process_tree, pid }) = confine()?;
        listeners.insert(0, asker.0.into());
        let setting =
            Setting { enforced: enforced.clone(), pid, process_tree, descriptors: listeners };
        let job = Job::start(worker, &plan.command, streams, setting)?;
        Ok(Self { job, questions, is_isolated: plan.reduced.is_none(), enforced })
    }

    fn run_to_end(self) -> io::Result<u8> {
        let status = self.watch();
        self.job.process_tree.end()?;
        if let Some(note) = &self.job.end_note {
            // Without it, the guard goes by the last time that the worker noted.
            let _ = note.write_all_at(b"\n", 0);
        }
        status
    }

    fn watch(&self) -> io::Result<u8> {
        let mut sources = [&self.job.sources()[..], &[self.questions.as_fd()]].concat();
        loop {
            let ready = wait_for(&sources)?;
            // The worker comes first, so that no stream of dying children can hide that it is gone.
            if ready[0] {
                self.job.take_order()?;
            }
            if ready.get(2) == Some(&true) && self.answer().is_err() {
                sources.pop();
            }
            if ready[1]
                && let Some(status) = self.job.reap()?
            {
                return Ok(status);
            }
        }
    }

    fn answer(&self) -> io::Result<()> {
        let (question, descriptors) = self.questions.receive()?;
        match question {
            Question::Socket { ipv6 } => {
                // A socket stays in the network in which it was made, whoever binds or connects it.
                let domain = if ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
                let socket = rustix::net::socket(domain, SocketType::STREAM, None).ok();
                self.questions.send(&(), socket.as_ref().map(AsFd::as_fd).as_slice())
            }
            #[cfg(back_end = "linux")]
            Question::Bare(paths) => {
                // A reduced session is in the host's namespace, where nothing is ever mounted.
                let mounts = self.is_isolated.then(platform::own_mounts).flatten();
                self.questions.send(
                    &platform::bare_among(&paths),
                    mounts.as_ref().map(AsFd::as_fd).as_slice(),
                )
            }
            #[cfg(back_end = "linux")]
            Question::FirstMoved(mounts) => {
                self.questions.send(&platform::first_moved(&mounts), &[])
            }
            #[cfg(back_end = "linux")]
            Question::ProgramAt { port } => self
                .questions
                .send(&self.is_isolated.then(|| platform::program_at(port)).flatten(), &[]),
            Question::Open(path) => {
                let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
                match rustix::fs::open(&path.0, flags, Mode::empty()) {
                    Ok(file) => self.questions.send(&0, &[file.as_fd()]),
                    Err(error) => self.questions.send(&error.raw_os_error(), &[]),
                }
            }
            Question::ExecHelper(command, streams) => {
                for worker in descriptors.into_iter().map(Channel::from) {
                    let exec_helper = || {
                        report_outcome(&worker, self.run_exec_helper(&worker, &command, &streams))
                    };
                    match platform::fork_exec_helper(worker.as_fd(), exec_helper)
                        .during(Step::ExecHelper)
                    {
                        Ok(exec_helper) => {
                            self.job.exec_helpers.borrow_mut().insert(exec_helper.as_raw());
                        }
                        Err(error) => drop(worker.send(&Started::Err(error), &[])),
                    }
                }
                self.questions.send(&(), &[])
            }
        }
    }

    /// This is all that an exec helper does. What its command leaves running stays in the session.
    fn run_exec_helper(
        &self,
        worker: &Channel,
        command: &Command,
        streams: &Streams,
    ) -> Result<io::Result<u8>, LaunchError> {
        let streams = streams::connect(streams).during(Step::Streams)?;
        let setting = Setting {
            enforced: self.enforced.clone(),
            pid: None,
            process_tree: self.job.process_tree.of_exec_helper(),
            descriptors: Vec::new(),
        };
        let job = Job::start(worker, command, streams, setting)?;
        let watch = || loop {
            let ready = wait_for(&job.sources())?;
            if ready[0] {
                job.take_order()?;
            }
            if ready[1]
                && let Some(status) = job.reap()?
            {
                return Ok(status);
            }
        };
        Ok(watch())
    }
}

/// Returns which of `sources` can be read.
pub(crate) fn wait_for(sources: &[BorrowedFd<'_>]) -> io::Result<Vec<bool>> {
    let mut ready: Vec<_> = sources.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    rustix::io::retry_on_intr(|| poll(&mut ready, None))?;
    Ok(ready.iter().map(|fd| !fd.revents().is_empty()).collect())
}
