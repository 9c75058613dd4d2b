//! Reading, writing and locking the small files in which this crate keeps its state.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use pinfold_sys::Directory;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::node::{naming, split};

/// The record of a million files is smaller than this.
const LARGEST: u64 = 1 << 30;

/// `None` if there is no such file.
pub(crate) fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    // Its size is asked for first, since reading up to the limit would itself take a gigabyte.
    check_size(path, path.symlink_metadata().map_or(0, |status| status.len()))?;
    match pinfold_sys::read_real(path, LARGEST) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(|error| naming(path, error)),
    }
}

/// Refuses a file of this crate's state that is too large to hold in memory.
pub(crate) fn check_size(path: &Path, size: u64) -> io::Result<()> {
    if size <= LARGEST {
        return Ok(());
    }
    let message =
        format!("it is larger than {} GiB, so it is damaged: move it away", LARGEST >> 30);
    Err(naming(path, io::Error::new(ErrorKind::FileTooLarge, message)))
}

pub(crate) fn parse<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> io::Result<T> {
    serde_json::from_slice(bytes).map_err(|_| damaged(path))
}

pub(crate) fn damaged(path: &Path) -> io::Error {
    naming(path, io::Error::other("it is damaged, or from a later pinfold"))
}

pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    read(path)?.map(|bytes| parse(path, &bytes)).transpose()
}

/// Replaces the file in one step.
pub(crate) fn save(path: &Path, value: &impl Serialize) -> io::Result<()> {
    write(path, &serde_json::to_vec(value)?)
}

pub(crate) fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let (directory, name) = split(path)?;
    Directory::open(directory)?.replace(name, bytes, 0o600).map_err(|error| naming(path, error))
}

/// It is no error if the file is gone already.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(naming(path, error)),
        _ => Ok(()),
    }
}

/// Opens a file that serves as a lock, and makes it and its directory if need be.
pub(crate) fn open_lock(path: &Path) -> io::Result<File> {
    let open = || File::options().read(true).write(true).create(true).truncate(false).open(path);
    let opened = match open() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            fs::create_dir_all(split(path)?.0).and_then(|()| open())
        }
        opened => opened,
    };
    opened.map_err(|error| naming(path, error))
}
