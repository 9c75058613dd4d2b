//! Opening a pseudo-terminal.

use std::io;
use std::os::fd::OwnedFd;

use rustix::pty::{self, OpenptFlags};

/// Returns the master and the terminal. Both are close-on-exec, and neither controls this process.
pub fn open_pty() -> io::Result<(OwnedFd, OwnedFd)> {
    let master = open_master()?;
    pty::unlockpt(&master)?;
    let terminal = terminal_of(&master)?;
    Ok((master, terminal))
}

#[cfg(target_os = "linux")]
fn open_master() -> io::Result<OwnedFd> {
    Ok(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?)
}

#[cfg(target_os = "macos")]
fn open_master() -> io::Result<OwnedFd> {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC)?;
    pty::grantpt(&master)?;
    Ok(master)
}

/// Opens the side that programs use.
#[cfg(target_os = "linux")]
pub fn terminal_of(master: &OwnedFd) -> io::Result<OwnedFd> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    Ok(pty::ioctl_tiocgptpeer(master, flags)?)
}

/// Opens the side that programs use.
#[cfg(target_os = "macos")]
pub fn terminal_of(master: &OwnedFd) -> io::Result<OwnedFd> {
    use rustix::fs::{Mode, OFlags, open};

    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(open(pty::ptsname(master, Vec::new())?, flags, Mode::empty())?)
}
