//! The page's unsaved texts. They are in the state directory, since a browser's storage belongs
//! to one port, and any other program that later listens there can read it.

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use pinfold_manifest::{LARGEST, digest};
use pinfold_policy::{Caller, Ceiling, FsCache, Refusal, printable};
use pinfold_sys::{Directory, make_private_directory};
use pinfold_workspace::HostFiles;
use rustix::fs::{AtFlags, FlockOperation};
use serde::{Deserialize, Serialize};

use super::edited_file::Replacement;

const DIRECTORY: &str = "manifest-drafts.v1";
/// JSON takes six bytes for a control character.
const LARGEST_STORED: u64 = 7 * LARGEST as u64;

#[derive(Serialize, Deserialize)]
pub(super) struct Draft {
    pub(super) text: String,
    /// The version of the file that the text began from.
    pub(super) base: String,
    /// The tab that wrote it, and how many drafts that tab had written by then.
    pub(super) tab: String,
    pub(super) sequence: u64,
}

impl Draft {
    fn revision(&self) -> String {
        format!("{}-{}", self.tab, self.sequence)
    }
}

pub(super) struct Drafts {
    directory: PathBuf,
    /// The state directory, if the policy names one. Another user may have made it first.
    assigned: Option<PathBuf>,
    uid: u32,
}

impl Drafts {
    pub(super) fn locate() -> Result<Self, Refusal> {
        let fs_cache = FsCache::new(&HostFiles);
        let account = pinfold_workspace::account();
        // The state directory does not depend on groups.
        let ceiling = Ceiling::parse(Ceiling::read(&fs_cache)?, &account, &|_| false)?;
        let uid = account.uid;
        let mut caller =
            Caller::new(account, std::env::vars_os().collect(), "/".into(), &fs_cache)?;
        caller.assigned_state.clone_from(&ceiling.state);
        let directory = caller.state_directory().join(DIRECTORY);
        Ok(Self { directory, assigned: caller.assigned_state, uid })
    }

    /// `id` is a name for the manifest that no other has, such as its file's real path.
    pub(super) fn read(&self, id: &[u8]) -> Result<Option<Draft>, Refusal> {
        self.locked(|directory| stored(directory, id))
    }

    /// Keeps `draft`, or with `discard` removes the one that is kept. If another tab has kept a
    /// draft that is not the revision `seen`, this changes nothing and returns that draft.
    pub(super) fn write(
        &self,
        id: &[u8],
        draft: &Draft,
        discard: bool,
        seen: &str,
    ) -> Result<Option<Draft>, Refusal> {
        self.locked(|directory| {
            match stored(directory, id)? {
                // A tab that is closing does not wait for its last request but one.
                Some(old) if old.tab == draft.tab && old.sequence > draft.sequence => {
                    return Ok(None);
                }
                Some(old)
                    if old.tab != draft.tab && old.revision() != seen && old.text != draft.text =>
                {
                    return Ok(Some(old));
                }
                Some(_) if discard => {
                    rustix::fs::unlinkat(directory, file_name(id), AtFlags::empty())?;
                }
                None if discard => {}
                _ => {
                    let mut replacement = Replacement::create(directory)?;
                    replacement.file.write_all(&serde_json::to_vec(draft)?)?;
                    replacement.file.sync_all()?;
                    replacement.rename(file_name(id).as_ref())?;
                }
            }
            Ok(None)
        })
    }

    /// Several servers may share the directory.
    fn locked<T>(&self, work: impl FnOnce(&Directory) -> io::Result<T>) -> Result<T, Refusal> {
        let open = || {
            for path in self.assigned.iter().chain([&self.directory]) {
                make_private_directory(path, self.uid).map_err(io::Error::other)?;
            }
            let directory = Directory::open(&self.directory.canonicalize()?)?;
            rustix::fs::flock(&directory, FlockOperation::LockExclusive)?;
            Ok(directory)
        };
        open().and_then(|directory| work(&directory)).map_err(|error| {
            let shown = printable(&self.directory.to_string_lossy());
            Refusal::new(
                format!("cannot keep drafts in {shown}: {error}"),
                "mend or free that directory, and until then save or download your text",
            )
        })
    }
}

fn file_name(id: &[u8]) -> String {
    format!("{}.json", digest(id))
}

fn stored(directory: &Directory, id: &[u8]) -> io::Result<Option<Draft>> {
    let name = file_name(id);
    match directory.read(name.as_ref(), LARGEST_STORED) {
        Ok(bytes) => serde_json::from_slice(&bytes)
            .map_err(|error| io::Error::other(format!("{name} is damaged: {error}"))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
