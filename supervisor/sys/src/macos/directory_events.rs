//! macOS cannot say which entries of a tree have changed up to this very moment: FSEvents reports them late, and
//! kqueue needs a descriptor for each file. So there is never such a value there.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use crate::Directory;

pub enum DirectoryEvents {}

impl DirectoryEvents {
    pub fn open() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn watch(&self, _directory: &Directory, _path: &Path) -> io::Result<()> {
        match *self {}
    }

    pub fn changed(&self) -> Option<HashSet<PathBuf>> {
        match *self {}
    }
}
