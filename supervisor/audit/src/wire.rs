//! How a worker reaches the log that the daemon keeps: a line of JSON, and one in answer.
//!
//! This is all that root reads from a user. The kernel says whose log it is.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use pinfold_sys::{passing, peer};
use serde::{Deserialize, Serialize};

use crate::chain::Head;
use crate::{Event, Log, Snapshot};

pub const LARGEST_REQUEST: u64 = 256 << 10;

/// A daemon that takes longer is taken to be away.
const DAEMON_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request<E> {
    Append(E),
    /// Only root may name another user.
    Read(u32),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Appended,
    /// The files come with it, open for reading.
    Snapshot {
        place: String,
        head: Option<Head>,
        sizes: Vec<u64>,
    },
    Failed(String),
}

/// The daemon's side. `logs` has a directory for each user. `charge` hears the size of each request.
pub fn serve(worker: &UnixStream, logs: &Path, mut charge: impl FnMut(usize)) -> io::Result<()> {
    let uid = peer::ids(worker)?.0;
    let mut lines = BufReader::new(worker);
    let log = |uid: u32| Log::new(logs.join(uid.to_string()), uid);
    loop {
        let mut line = Vec::new();
        charge((&mut lines).take(LARGEST_REQUEST).read_until(b'\n', &mut line)?);
        let mut files = Vec::new();
        let answer = match serde_json::from_slice(line.strip_suffix(b"\n").unwrap_or_default())? {
            Request::Append(event) => log(uid).append(event).map(|()| Answer::Appended),
            Request::Read(owner) if owner == uid || uid == 0 => log(owner).snapshot().map(|log| {
                let sizes;
                (files, sizes) = log.segments.into_iter().unzip();
                Answer::Snapshot { place: log.place, head: log.head, sizes }
            }),
            Request::Read(_) => Err(io::Error::other("only root may read another user's log")),
        };
        let answer = answer.unwrap_or_else(|error| Answer::Failed(error.to_string()));
        send(worker, &answer, &files.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
    }
}

/// The worker's side. An outer error means that the daemon is away, and an inner that it refused.
#[derive(Debug)]
pub struct Keeper(UnixStream);

impl Keeper {
    pub fn connect(socket: &Path) -> io::Result<Self> {
        let daemon = UnixStream::connect(socket)?;
        if peer::ids(&daemon)?.0 != 0 {
            return Err(io::Error::other("it is not root who listens"));
        }
        daemon.set_read_timeout(Some(DAEMON_TIMEOUT))?;
        daemon.set_write_timeout(Some(DAEMON_TIMEOUT))?;
        Ok(Self(daemon))
    }

    pub fn append(&self, event: &Event) -> io::Result<io::Result<()>> {
        Ok(self.ask(&Request::Append(event))?.map(drop))
    }

    pub fn snapshot(&self, uid: u32) -> io::Result<io::Result<Snapshot>> {
        Ok(self.ask(&Request::Read(uid))?.and_then(|answer| match answer {
            (Answer::Snapshot { place, head, sizes }, files) if files.len() == sizes.len() => {
                Ok(Snapshot { place, head, segments: files.into_iter().zip(sizes).collect() })
            }
            _ => Err(io::Error::other("the log's files did not arrive")),
        }))
    }

    fn ask(&self, request: &Request<&Event>) -> io::Result<io::Result<(Answer, Vec<File>)>> {
        send(&self.0, request, &[])?;
        let (mut line, mut files, mut part) = (Vec::new(), Vec::new(), [0; 1024]);
        while !line.ends_with(b"\n") {
            let (length, descriptors) = passing::receive(&self.0, &mut part)?;
            if length == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            line.extend(&part[..length]);
            files.extend(descriptors.into_iter().map(File::from));
        }
        Ok(match serde_json::from_slice(&line)? {
            Answer::Failed(why) => Err(io::Error::other(why)),
            answer => Ok((answer, files)),
        })
    }
}

fn send(mut to: &UnixStream, message: &impl Serialize, with: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    let sent = passing::send(to, &line, with)?;
    to.write_all(&line[sent..])
}
