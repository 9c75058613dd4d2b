//! The messages between the worker, the launcher and a session's init.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use pinfold_policy::os_text::OsText;
use pinfold_policy::{Command, Enforced, Streams};
use pinfold_sys::passing;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::LaunchError;

/// From an init or an exec helper, in a `Result`, when only the command is left to start. With it come a
/// handle on the process, the program if it is readable, and the ends of the streams; then, from an init, a channel
/// for [`Question`]s and the listeners.
#[derive(Serialize, Deserialize)]
pub(crate) struct Readiness {
    pub(crate) enforced: Enforced,
    pub(crate) pid: Option<u32>,
    pub(crate) program: Option<OsText>,
    pub(crate) is_readable: bool,
}

/// From the worker, in answer: the command may start. An init is sent a file in which to note its end.
#[derive(Serialize, Deserialize)]
pub(crate) struct Go;

/// The answer to that.
pub(crate) type Started = Result<(), LaunchError>;

/// From the worker to an init, which alone is inside the session.
#[derive(Serialize, Deserialize)]
pub(crate) enum Question {
    /// The answer is the indices of those paths that may have no mount on them, and the mount namespace.
    #[cfg(back_end = "linux")]
    Bare(Vec<OsText>),
    /// The answer is the index of the first path that no longer leads to its file, if any.
    #[cfg(back_end = "linux")]
    FirstMoved(Vec<(OsText, pinfold_policy::Identity)>),
    /// The answer is the name of the program that has this local TCP port, if one is found.
    #[cfg(back_end = "linux")]
    ProgramAt { port: u16 },
    /// The answer is a new TCP socket in the session's network.
    Socket { ipv6: bool },
    /// The answer is this file as the session sees it, open for reading, or the number of the error.
    Open(pinfold_policy::os_text::OsText),
    /// Start an exec helper for this command, on the channel that is sent along.
    ExecHelper(Command, Streams),
}

/// A socket that carries JSON messages, each after its length, and descriptors.
#[derive(Debug)]
pub(crate) struct Channel(pub(crate) UnixStream);

impl Channel {
    pub(crate) fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(one, other)| (Self(one), Self(other)))
    }

    pub(crate) fn send(&self, message: &impl Serialize, with: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut bytes = vec![0; 4];
        serde_json::to_writer(&mut bytes, message)?;
        let length = u32::try_from(bytes.len() - 4).map_err(io::Error::other)?;
        bytes[..4].copy_from_slice(&length.to_ne_bytes());
        let sent = passing::send(&self.0, &bytes, with)?;
        (&self.0).write_all(&bytes[sent..])
    }

    pub(crate) fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let mut length = [0; 4];
        let (received, descriptors) = passing::receive(&self.0, &mut length)?;
        (&self.0).read_exact(&mut length[received..])?;
        let mut bytes = vec![0; u32::from_ne_bytes(length) as usize];
        (&self.0).read_exact(&mut bytes)?;
        Ok((serde_json::from_slice(&bytes)?, descriptors))
    }
}

impl From<OwnedFd> for Channel {
    fn from(socket: OwnedFd) -> Self {
        Self(socket.into())
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
