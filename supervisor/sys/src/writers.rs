//! Finding out whether any process has a file open for writing.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::fs::File;
use std::os::unix::fs::MetadataExt;

#[cfg(target_os = "linux")]
use crate::linux::open_files::{ask_by_lease, open_for_writing};
#[cfg(target_os = "macos")]
use crate::macos::open_files::open_for_writing;

/// Where the kernel does not answer for one file, this looks through the descriptors of the processes that this user
/// may inspect. It does that once, so use a new one for each round of questions.
#[derive(Default)]
pub struct OpenFiles {
    /// The device and the inode of each file.
    written: OnceCell<HashSet<(u64, u64)>>,
}

impl OpenFiles {
    /// `file` must be open only for reading.
    pub fn is_being_written(&self, file: &File) -> bool {
        #[cfg(target_os = "linux")]
        if let Some(answer) = ask_by_lease(file) {
            return answer;
        }
        let written = self.written.get_or_init(open_for_writing);
        file.metadata().is_ok_and(|it| written.contains(&(it.dev(), it.ino())))
    }
}
