//! The note beside a worker's socket that says which limits that worker inherited.
//!
//! A worker has the hard limits and the niceness of the client that started it, and cannot shed them.
//! A client that finds them tighter than its own starts another worker in that one's place. It learns
//! this from a note and not by asking, since a worker that has run into its limits may not answer.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use pinfold_protocol::limits::{is_lower, own_limits};
use pinfold_sys::limits::niceness;
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};

/// With fewer, a worker may start and yet be unable to accept a connection.
const FEWEST_FILES: u64 = 24;

#[derive(Serialize, Deserialize)]
struct Note {
    /// A service manager may have bound another socket there since, of which the note says nothing.
    socket: SocketIdentity,
    /// Only the limits that are finite.
    hard: BTreeMap<String, u64>,
    niceness: i32,
}

/// The inode and when it was made, since its number is used again.
type SocketIdentity = (u64, i64, i64);

/// Fails if a worker that had this process's limits could not even say what is wrong.
pub(crate) fn check_own() -> io::Result<()> {
    if is_lower(getrlimit(Resource::Nofile).maximum, Some(FEWEST_FILES)) {
        return Err(io::Error::new(
            io::ErrorKind::QuotaExceeded,
            "`ulimit -n` is too low to start one",
        ));
    }
    Ok(())
}

/// Notes that the worker on `socket` has this process's limits. Hold the socket's lock.
pub(crate) fn write(socket: &Path) -> io::Result<()> {
    let hard =
        own_limits().into_iter().filter_map(|limit| Some((limit.name, limit.hard?))).collect();
    let note = Note { socket: identify(socket)?, hard, niceness: niceness() };
    // There may be no old note. If one stays, making the link fails.
    let _ = fs::remove_file(path_of(socket));
    // The text of a link can be written even under `ulimit -f 0`.
    std::os::unix::fs::symlink(serde_json::to_string(&note)?, path_of(socket))
}

/// Whether the worker on `socket` could not give a session this process's limits. A worker that no
/// client started has no note, and is never replaced.
pub(crate) fn are_tighter_than_ours(socket: &Path) -> bool {
    let Some(note) = read(socket) else { return false };
    let mut ours = own_limits().into_iter();
    note.niceness > niceness()
        || ours.any(|limit| is_lower(note.hard.get(&limit.name).copied(), limit.hard))
}

fn read(socket: &Path) -> Option<Note> {
    let path = path_of(socket);
    let is_ours = path.symlink_metadata().ok()?.uid() == rustix::process::geteuid().as_raw();
    let note: Note = serde_json::from_str(path.read_link().ok()?.to_str()?).ok()?;
    (is_ours && note.socket == identify(socket).ok()?).then_some(note)
}

fn identify(socket: &Path) -> io::Result<SocketIdentity> {
    let found = socket.symlink_metadata()?;
    Ok((found.ino(), found.mtime(), found.mtime_nsec()))
}

fn path_of(socket: &Path) -> PathBuf {
    socket.with_added_extension("limits")
}
