//! Fanotify, as far as it says which process changed a directory's entries.
//!
//! Only a group that root has made names processes. Anyone who holds it can watch the directories that they
//! may read.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;

const EVENTS: u64 = libc::FAN_MODIFY
    | libc::FAN_ATTRIB
    | libc::FAN_CREATE
    | libc::FAN_DELETE
    | libc::FAN_MOVE
    | libc::FAN_ONDIR
    | libc::FAN_EVENT_ON_CHILD;

/// The size of `fanotify_event_metadata`, and of the start of a record up to its handle.
const EVENT_HEADER: usize = 24;
const RECORD_HEADER: usize = 12;

pub struct Event {
    /// The handle of the directory, as [`watch`] returned it. It is empty if events were lost.
    pub directory: Vec<u8>,
    pub name: OsString,
    /// `FAN_CREATE` and the like. Their values are those of inotify's events.
    pub mask: u64,
    /// Whether the writer is, or was, in the PID namespace of the process that read the event.
    pub is_visible_to_reader: bool,
}

/// Makes a group that names processes, or fails.
pub fn privileged_group() -> io::Result<OwnedFd> {
    // Without privilege the kernel would make a group that reports every process as 0. It refuses to
    // report threads then, so asking for that tells the two apart.
    let flags = libc::FAN_CLASS_NOTIF
        | libc::FAN_CLOEXEC
        | libc::FAN_NONBLOCK
        | libc::FAN_REPORT_DFID_NAME
        | libc::FAN_REPORT_TID;
    // SAFETY: the call takes two numbers, and touches no memory of ours.
    let group = Errno::result(unsafe { libc::fanotify_init(flags, libc::O_RDONLY as u32) })?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(group) })
}

/// Returns the handle by which events name the directory.
pub fn watch(group: BorrowedFd<'_>, directory: BorrowedFd<'_>) -> io::Result<Vec<u8>> {
    mark(group, libc::FAN_MARK_ADD, EVENTS, directory.as_raw_fd())?;
    // Before Linux 6.5 there is no such flag, and every file system that can be watched has real handles.
    handle_of(directory, libc::AT_HANDLE_FID).or_else(|_| handle_of(directory, 0))
}

pub fn forget_all(group: BorrowedFd<'_>) -> io::Result<()> {
    mark(group, libc::FAN_MARK_FLUSH, 0, libc::AT_FDCWD)
}

fn mark(group: BorrowedFd<'_>, flags: libc::c_uint, mask: u64, directory: i32) -> io::Result<()> {
    // SAFETY: with a null path the call acts on the descriptor, and touches no memory of ours.
    let marked =
        unsafe { libc::fanotify_mark(group.as_raw_fd(), flags, mask, directory, std::ptr::null()) };
    Ok(Errno::result(marked).map(drop)?)
}

/// The bytes of a `file_handle`: its length, its type, and the handle itself.
fn handle_of(directory: BorrowedFd<'_>, flags: libc::c_int) -> io::Result<Vec<u8>> {
    const LONGEST: usize = 128;

    let mut words = [0_u32; 2 + LONGEST / 4];
    words[0] = LONGEST as u32;
    let mut mount: libc::c_int = 0;
    // SAFETY: `words` is laid out as a `file_handle` with the room that its first word states, the path is
    // a C string, and `mount` lives through the call.
    Errno::result(unsafe {
        libc::syscall(
            libc::SYS_name_to_handle_at,
            directory.as_raw_fd(),
            c"".as_ptr(),
            words.as_mut_ptr(),
            &raw mut mount,
            flags | libc::AT_EMPTY_PATH,
        )
    })?;
    Ok(words.iter().flat_map(|word| word.to_ne_bytes()).take(8 + words[0] as usize).collect())
}

/// The events in what one `read` of a group gave.
pub fn parse(mut bytes: &[u8]) -> Vec<Event> {
    let mut events = Vec::new();
    while let Some(length) = number::<4>(bytes, 0).map(|length| u32::from_ne_bytes(length) as usize)
        && let Some((event, rest)) = bytes.split_at_checked(length.max(EVENT_HEADER))
    {
        let (directory, name) = directory_and_name(&event[EVENT_HEADER..]).unwrap_or_default();
        events.push(Event {
            directory: directory.into(),
            name: name.into(),
            mask: number(event, 8).map_or(0, u64::from_ne_bytes),
            is_visible_to_reader: number::<4>(event, 20) != Some([0; 4]),
        });
        bytes = rest;
    }
    events
}

fn directory_and_name(record: &[u8]) -> Option<(&[u8], &OsStr)> {
    let handle = record.get(RECORD_HEADER..)?;
    let (handle, name) =
        handle.split_at_checked(8 + u32::from_ne_bytes(number(handle, 0)?) as usize)?;
    Some((handle, OsStr::from_bytes(name.split(|&byte| byte == 0).next()?)))
}

fn number<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}
