//! Telling the worker of each path that a session uses. It decides nothing: every call goes on as it is.

use std::ffi::OsStr;
use std::fs;
use std::io::IoSliceMut;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;

use std::path::{Path, PathBuf};

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use pinfold_policy::Access;
use syscalls::Sysno;

use crate::channel::{Channel, Started};
use crate::error::During;
use crate::{LaunchError, Preparing, Step};

#[derive(Clone, Copy)]
enum Use {
    Reads,
    Writes,
    /// The argument after the path says which.
    Opens,
}

/// Each call, whether a directory's descriptor comes before its path, and what it does.
const CALLS: [(&str, bool, Use); 15] = [
    ("open", false, Use::Opens),
    ("openat", true, Use::Opens),
    ("openat2", true, Use::Reads),
    ("creat", false, Use::Writes),
    ("mkdir", false, Use::Writes),
    ("mkdirat", true, Use::Writes),
    ("stat", false, Use::Reads),
    ("lstat", false, Use::Reads),
    ("newfstatat", true, Use::Reads),
    ("statx", true, Use::Reads),
    ("access", false, Use::Reads),
    ("faccessat", true, Use::Reads),
    ("faccessat2", true, Use::Reads),
    ("chdir", false, Use::Reads),
    ("execve", false, Use::Reads),
];

/// Those that this architecture has.
fn calls() -> impl Iterator<Item = (u32, bool, Use)> {
    CALLS.into_iter().filter_map(|(name, is_at, usage)| {
        Some((name.parse::<Sysno>().ok()?.id() as u32, is_at, usage))
    })
}

/// For an init that is confined. Its own next use of a path waits for the worker too.
pub(super) fn begin(worker: &Channel) -> Result<(), LaunchError> {
    let listener =
        pinfold_sys::linux::report_calls(&calls().map(|(number, ..)| number).collect::<Vec<_>>())
            .during(Step::Seccomp)?;
    worker.send(&Started::Ok(()), &[listener.as_fd()]).during(Step::Launcher)
}

impl Preparing<'_> {
    /// For a plan that is watched, before [`Self::ready`]. `hear` is called on a thread of its own.
    pub fn watch(
        &self,
        mut hear: impl FnMut(PathBuf, Access) + Send + 'static,
    ) -> Result<(), LaunchError> {
        let (started, mut sent) = self.channel.receive::<Started>().during(Step::Launcher)?;
        let listener = started.and(
            sent.pop().ok_or_else(|| Step::Seccomp.failed("the worker has too many open files")),
        )?;
        let calls: Vec<_> = calls().collect();
        let hear = move |thread: u32, number: u32, arguments: [u64; 6]| {
            let Some(&(_, is_at, usage)) = calls.iter().find(|(known, ..)| *known == number) else {
                return;
            };
            let (start, [address, flags]) = if is_at {
                (arguments[0] as i32, [arguments[1], arguments[2]])
            } else {
                (libc::AT_FDCWD, [arguments[0], arguments[1]])
            };
            let writes = matches!(usage, Use::Writes)
                || (matches!(usage, Use::Opens)
                    && flags as i32 & libc::O_ACCMODE != libc::O_RDONLY);
            path_in(thread, start, address)
                .into_iter()
                .for_each(|path| hear(path, if writes { Access::Write } else { Access::Read }));
        };
        std::thread::Builder::new()
            .spawn(move || pinfold_sys::linux::hear_calls(listener, hear))
            .map(drop)
            .during(Step::Seccomp)
    }
}

/// The absolute path at `address` in a thread's memory.
fn path_in(thread: u32, start: i32, address: u64) -> Option<PathBuf> {
    let mut bytes = [0; libc::PATH_MAX as usize];
    // It may end just before a page that is not there.
    let base = usize::try_from(address).ok()?;
    let first = bytes.len() - address as usize % bytes.len();
    let parts = [
        RemoteIoVec { base, len: first },
        RemoteIoVec { base: base.checked_add(first)?, len: bytes.len() - first },
    ];
    let length =
        process_vm_readv(Pid::from_raw(thread as i32), &mut [IoSliceMut::new(&mut bytes)], &parts)
            .ok()?;
    let path = Path::new(OsStr::from_bytes(
        bytes[..length].split(|&byte| byte == 0).next().filter(|text| !text.is_empty())?,
    ));
    match start {
        _ if path.is_absolute() => Some(path.into()),
        libc::AT_FDCWD => Some(fs::read_link(format!("/proc/{thread}/cwd")).ok()?.join(path)),
        _ => Some(fs::read_link(format!("/proc/{thread}/fd/{start}")).ok()?.join(path))
            .filter(|path| path.is_absolute()),
    }
}
