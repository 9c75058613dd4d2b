//! Standard input, when it is not the terminal.

use std::io;
use std::sync::Arc;

use rustix::event::PollFlags;
use rustix::fs::{FileType, SeekFrom};
use rustix::stdio::stdin;

use super::link::Link;
use super::retry::retry_when_ready;
use crate::clipboard::Keyboard;

const CHUNK: usize = 64 << 10;

/// Where reading began, if the input is a file.
pub(super) struct Position(Option<u64>);

impl Position {
    /// Leaves the file just after what the command took, as the command itself would have. A loop
    /// such as `while read line; do pinfold run ...; done <file` depends on it.
    pub(super) fn advance(&self, read: u64) {
        if let Some(start) = self.0 {
            // The command has ended, and its status matters more than the offset.
            let _ = rustix::fs::seek(stdin(), SeekFrom::Start(start + read));
        }
    }
}

pub(super) fn forward(link: Arc<Link>, keyboard: Arc<Keyboard>) -> io::Result<Position> {
    let input = rustix::fs::fstat(stdin())?;
    let kind = FileType::from_raw_mode(input.st_mode);
    let is_file = kind == FileType::RegularFile;
    // It is one when `attach` leaves the editing of lines to the caller's terminal.
    let is_terminal = rustix::termios::isatty(stdin());
    let start = rustix::fs::tell(stdin()).ok().filter(|_| is_file);
    std::thread::Builder::new().spawn(move || {
        let mut chunk = vec![0; CHUNK];
        let mut offset = start;
        loop {
            let read = || match offset {
                Some(offset) => rustix::io::pread(stdin(), &mut chunk[..], offset),
                None => rustix::io::read(stdin(), &mut chunk[..]),
            };
            let length = retry_when_ready(stdin(), PollFlags::IN, read).unwrap_or(0);
            if is_terminal && length > 0 {
                let typed = keyboard.watch(&chunk[..length]);
                // An empty frame would end the input.
                if !typed.is_empty() {
                    link.input(&typed);
                }
                continue;
            }
            link.input(&chunk[..length]);
            if length == 0 {
                return;
            }
            offset = offset.map(|offset| offset + length as u64);
        }
    })?;
    Ok(Position(start))
}
