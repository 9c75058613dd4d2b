//! Starting a program as a shell starts a job: in a process group of its own, with no signal blocked.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use nix::sys::signal::SigSet;
use rustix::process::{Resource, Rlimit};

pub struct Job<'a> {
    /// It has a slash, so that no search is made.
    pub program: &'a Path,
    /// The first is the name that it is called by.
    pub words: Vec<&'a OsStr>,
    pub environment: Vec<(&'a OsStr, &'a OsStr)>,
    pub standard: [OwnedFd; 3],
    /// If set, it starts in this terminal's foreground. The caller must have SIGTTOU blocked, or
    /// that would stop it.
    pub terminal: Option<OwnedFd>,
    pub limits: Vec<(Resource, Rlimit)>,
    /// If this is below the caller's own, it keeps the caller's.
    pub niceness: i32,
}

/// The child's part. Each step is one async-signal-safe system call, and nothing is allocated.
fn settle_in(
    terminal: Option<&OwnedFd>,
    limits: &[(Resource, Rlimit)],
    niceness: i32,
) -> io::Result<()> {
    rustix::process::setpgid(None, None)?;
    if let Some(terminal) = terminal {
        rustix::termios::tcsetpgrp(terminal, rustix::process::getpid())?;
    }
    if niceness > rustix::process::getpriority_process(None)? {
        rustix::process::setpriority_process(None, niceness)?;
    }
    for &(resource, limit) in limits {
        rustix::process::setrlimit(resource, limit)?;
    }
    Ok(SigSet::empty().thread_set_mask()?)
}

#[cfg(target_os = "macos")]
impl Job<'_> {
    pub fn start(self) -> io::Result<nix::unistd::Pid> {
        use std::os::unix::process::CommandExt;

        let Self {
            program,
            words,
            environment,
            standard: [stdin, stdout, stderr],
            terminal,
            limits,
            niceness,
        } = self;
        let (name, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = std::process::Command::new(program);
        command.arg0(name).args(arguments).env_clear().envs(environment);
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        // SAFETY: `settle_in` is async-signal-safe.
        unsafe { command.pre_exec(move || settle_in(terminal.as_ref(), &limits, niceness)) };
        Ok(nix::unistd::Pid::from_raw(command.spawn()?.id() as i32))
    }
}

#[cfg(target_os = "linux")]
mod sharing_memory {
    //! As `posix_spawn` does, which cannot set limits. A fork would add a twentieth to a launch.

    use std::convert::Infallible;
    use std::ffi::{CStr, CString, c_char, c_int, c_void};
    use std::os::unix::ffi::OsStrExt;
    use std::{io, ptr};

    use nix::errno::Errno;
    use nix::unistd::Pid;

    use super::{Job, settle_in};

    /// Far more than the child's few calls need. For a script, `execvpe` also copies the words there.
    const STACK: usize = 64 << 10;

    struct Child<'a> {
        job: &'a Job<'a>,
        program: &'a CStr,
        words: Vec<*const c_char>,
        environment: Vec<*const c_char>,
        failure: Option<io::Error>,
    }

    impl Job<'_> {
        /// The caller must have no signal handler that a child could run.
        pub fn start(self) -> io::Result<Pid> {
            let program = CString::new(self.program.as_os_str().as_bytes())?;
            let words = terminated(self.words.iter().map(|word| word.as_bytes().into()))?;
            let variables = self.environment.iter();
            let environment = terminated(
                variables.map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat()),
            )?;
            let pointed = pointers(&words);
            let environment = pointers(&environment);
            let slots = (STACK + size_of_val(pointed.as_slice())).div_ceil(size_of::<u128>());
            let mut stack: Vec<u128> = Vec::with_capacity(slots);
            let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
            let mut child =
                Child { job: &self, program: &program, words: pointed, environment, failure: None };
            let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
            // SAFETY: the stack is aligned, and used by nothing else. This thread is suspended until
            // the child has left our memory, so `child`, the stack and the strings outlive its use.
            let pid = unsafe { libc::clone(enter, top.cast(), flags, (&raw mut child).cast()) };
            let pid = Pid::from_raw(Errno::result(pid)?);
            let Some(failure) = child.failure else { return Ok(pid) };
            // This only reaps the child, whose failure is already known.
            let _ = nix::sys::wait::waitpid(pid, None);
            Err(failure)
        }
    }

    fn terminated(texts: impl Iterator<Item = Vec<u8>>) -> io::Result<Vec<CString>> {
        texts.map(|text| Ok(CString::new(text)?)).collect()
    }

    fn pointers(texts: &[CString]) -> Vec<*const c_char> {
        texts.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect()
    }

    extern "C" fn enter(child: *mut c_void) -> c_int {
        // SAFETY: it is the `Child` that `start` passed, which waits and does not touch it.
        let child = unsafe { &mut *child.cast::<Child<'_>>() };
        child.failure = child.execute().err();
        libc::EXIT_FAILURE
    }

    impl Child<'_> {
        fn execute(&self) -> io::Result<Infallible> {
            let Job { standard: [stdin, stdout, stderr], terminal, limits, niceness, .. } =
                self.job;
            rustix::stdio::dup2_stdin(stdin)?;
            rustix::stdio::dup2_stdout(stdout)?;
            rustix::stdio::dup2_stderr(stderr)?;
            // SAFETY: the default action runs no code of ours, and the child has its own table of them.
            unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
            settle_in(terminal.as_ref(), limits, *niceness)?;
            // SAFETY: the strings are terminated, and so are both lists.
            unsafe {
                libc::execvpe(self.program.as_ptr(), self.words.as_ptr(), self.environment.as_ptr())
            };
            Err(io::Error::last_os_error())
        }
    }
}
