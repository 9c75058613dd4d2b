//! A made-up host for other crates' fuzz targets. It has no files, so that no path in an input leads to a real one.

use std::io::{self, ErrorKind::NotFound};
use std::path::{Path, PathBuf};

use crate::{Account, Caller, Files, Listing, Status, Variables};

pub struct EmptyHost;

impl EmptyHost {
    /// A user whose home is `/home/ada`.
    pub fn caller(variables: Variables) -> Caller {
        let home = PathBuf::from("/home/ada");
        let shell = "/bin/sh".into();
        Caller {
            account: Account { uid: 1000, gid: 1000, name: None, group: None, home: None, shell },
            variables,
            directory: home.join("project"),
            named_home: home.clone(),
            home,
            assigned_state: None,
        }
    }
}

impl Files for EmptyHost {
    fn status(&self, _: &Path) -> io::Result<Status> {
        Err(NotFound.into())
    }

    fn link_target(&self, _: &Path) -> io::Result<PathBuf> {
        Err(NotFound.into())
    }

    fn list(&self, _: &Path) -> io::Result<Listing> {
        Err(NotFound.into())
    }

    fn read(&self, _: &Path) -> io::Result<Vec<u8>> {
        Err(NotFound.into())
    }
}
