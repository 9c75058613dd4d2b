//! What pinfold keeps for one repository, outside it. `docs/sessions.md` lists the files.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use pinfold_changes::FileId;
use pinfold_policy::network::HostRule;
use pinfold_policy::os_text::OsText;
use pinfold_policy::{Caller, FsCache, Refusal};
use pinfold_sys::Directory;
use pinfold_workspace::Workspace;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

const VERSION: u32 = 1;
const MEMORY: &str = "remembered.json";
/// Beside the repositories' directories.
const WRITABLE: &str = "writable.v1.jsonl";
/// Has a link to each repository's directory, named for the inode of the project, which a rename keeps.
const BY_FILE_ID: &str = "repository-ids";

#[derive(Clone, Debug)]
pub(crate) struct Repository {
    pub(crate) directory: PathBuf,
    /// The link that should lead here, if it is missing.
    missing_link: Option<PathBuf>,
}

/// What lasts from one session to the next, and that no session can write.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Memory {
    version: u32,
    pub(crate) allowed_hosts: BTreeSet<HostRule>,
    /// The user was asked about these once, and is not asked again.
    pub(crate) declined_hosts: BTreeSet<HostRule>,
    /// The hashes of the project's `.pinfold.toml` that the user has trusted.
    pub(crate) trusted: BTreeSet<String>,
    /// "Don't ask again", in the form of Claude's settings.
    pub(crate) claude_answers: Map<String, Value>,
    /// Relative to the private home.
    pub(crate) mount_points: BTreeSet<OsText>,
    /// Notices that no client was there to hear.
    pub(crate) untold: Vec<String>,
    /// Whether changes were held with no client there to hear of them.
    pub(crate) has_untold_holds: bool,
    /// Claude's ids of those that a manifest's session left untainted, the oldest first.
    pub(crate) clean_conversations: Vec<String>,
}

impl Repository {
    pub(crate) fn of(workspace: &Workspace, caller: &Caller, fs_cache: &FsCache<'_>) -> Self {
        let path = workspace.repository();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let name: String =
            name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(32).collect();
        let digest = pinfold_audit::hex(&Sha256::digest(path.as_os_str().as_encoded_bytes())[..16]);
        let state = fs_cache.locate(&caller.state_directory());
        let link = FileId::at(path)
            .filter(FileId::is_unique)
            .map(|id| state.join(BY_FILE_ID).join(id.to_string()));
        let linked =
            link.as_ref().and_then(|link| Some(link.read_link().ok()?.file_name()?.to_owned()));
        let missing_link = link.filter(|_| linked.is_none());
        let name = linked.unwrap_or_else(|| format!("{name}-{digest}").into());
        Self { directory: state.join("repositories").join(name), missing_link }
    }

    /// From now on, the project finds this directory even after it has been renamed.
    pub(crate) fn follow_renames(&self) -> io::Result<()> {
        let Some(link) = &self.missing_link else { return Ok(()) };
        link.parent().map(fs::create_dir_all).transpose()?;
        let target =
            Path::new("../repositories").join(self.directory.file_name().unwrap_or_default());
        match std::os::unix::fs::symlink(target, link) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            made => made,
        }
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.directory.join("home")
    }

    /// Makes the private home, or takes back what an earlier session did to its mode.
    pub(crate) fn open_home(&self) -> io::Result<Directory> {
        let home = self.home();
        Directory::reclaim(&home)
            .or_else(|_| fs::create_dir_all(&home).and_then(|()| Directory::open(&home)))
    }

    pub(crate) fn recall(&self) -> io::Result<Memory> {
        let path = self.directory.join(MEMORY);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Memory::default()),
            read => (serde_json::from_slice::<Memory>(&read?).ok())
                .filter(|memory| memory.version == VERSION)
                .ok_or_else(|| {
                    io::Error::other(format!("{MEMORY} is damaged, or from a later pinfold"))
                }),
        }
    }

    pub(crate) fn remember<T>(&self, change: impl FnOnce(&mut Memory) -> T) -> io::Result<T> {
        fs::create_dir_all(&self.directory)?;
        let turn = File::options()
            .append(true)
            .create(true)
            .open(self.directory.join("remembered.lock"))?;
        turn.lock()?;
        let mut memory = Memory { version: VERSION, ..self.recall()? };
        let result = change(&mut memory);
        let content = serde_json::to_vec_pretty(&memory)?;
        Directory::open(&self.directory)?
            .replace(OsStr::new(MEMORY), &content, 0o600)
            .map(|()| result)
    }

    /// Every place that a session of the user's, in any repository, has been able to write. A link
    /// in one of them may have been planted.
    pub(crate) fn ever_writable(&self) -> io::Result<Vec<PathBuf>> {
        let listed = match fs::read(self.directory.with_file_name(WRITABLE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read?,
        };
        let paths = listed
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok());
        Ok(paths.map(|OsText(path)| path.into()).collect())
    }

    pub(crate) fn note_writable(&self, paths: &[PathBuf]) -> io::Result<()> {
        paths.iter().try_for_each(|path| {
            // The newline comes first, so that a torn line spoils no other.
            let line = format!("\n{}", serde_json::to_string(&OsText::from(path))?);
            let mut list = File::options()
                .append(true)
                .create(true)
                .open(self.directory.with_file_name(WRITABLE))?;
            list.write_all(line.as_bytes())
        })
    }

    pub(crate) fn refusal(&self, error: io::Error) -> Refusal {
        Refusal::new(
            format!("cannot use pinfold's state in {}: {error}", self.directory.display()),
            "mend or free that directory, or name another with XDG_STATE_HOME",
        )
    }
}
