//! What pinfold keeps for one repository, outside it. `docs/sessions.md` lists the files.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use pinfold_changes::FileId;
use pinfold_changes::guard::accepted;
use pinfold_changes::left::PrivateHome;
use pinfold_policy::network::HostRule;
use pinfold_policy::os_text::OsText;
use pinfold_policy::{Access, Caller, FsCache, Refusal};
use pinfold_sys::Directory;
use pinfold_workspace::git::Seen;
use pinfold_workspace::{Workspace, secret_files};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::project::{self, Project};

const VERSION: u32 = 1;
/// The file grows by no more than a line for a session.
const LARGEST: u64 = 64 << 20;
const REMEMBERED: &str = "remembered.json";
/// Has a link to each repository's directory, named for the inode of the project, which a rename keeps.
pub(crate) const BY_FILE_ID: &str = "repository-ids";

#[derive(Clone, Debug)]
pub struct RepoState {
    pub directory: PathBuf,
    /// Where the repository is now.
    project: PathBuf,
    home_of_owner: PathBuf,
    /// The link that should lead here, if it is missing.
    missing_link: Option<PathBuf>,
}

/// What lasts from one session to the next, and that no session can write.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Remembered {
    version: u32,
    pub allowed_hosts: BTreeSet<HostRule>,
    /// A path that lies in the workspace is relative to it, so that it follows a rename.
    pub allowed_paths: BTreeMap<OsText, Access>,
    /// The user was asked about these once, and is not asked again.
    pub declined_hosts: BTreeSet<HostRule>,
    /// The hashes of the project's `.pinfold.toml` that the user has trusted.
    pub trusted: BTreeSet<String>,
    /// "Don't ask again", in the form of the agent's settings.
    #[serde(rename = "claude_answers")]
    pub agent_answers: Map<String, Value>,
    /// Relative to the private home.
    pub mount_points: BTreeSet<OsText>,
    /// Notices that no client was there to hear.
    #[serde(rename = "untold")]
    pub pending_notices: Vec<String>,
    /// The same for warnings of lost work, by their session's id.
    pub pending_warnings: BTreeMap<String, Vec<String>>,
    /// Whether changes were held with no client there to hear of them.
    pub has_unreported_holds: bool,
    /// The files that have been masked, relative to the workspace. The user has been told of each.
    pub masked: BTreeMap<OsText, secret_files::Format>,
    /// The ids of the conversations that a manifest's session left untainted, the oldest first.
    pub clean_conversations: Vec<String>,
    /// The notices that are given only once, and have been.
    pub told: BTreeSet<String>,
}

impl RepoState {
    /// That of a project which is no longer at `project`.
    pub(crate) fn at(directory: PathBuf, project: PathBuf, home_of_owner: PathBuf) -> Self {
        Self { directory, project, home_of_owner, missing_link: None }
    }

    pub fn of(workspace: &Workspace, caller: &Caller, fs_cache: &FsCache<'_>) -> Self {
        let path = workspace.repository();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let name: String =
            name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(32).collect();
        let digest = &pinfold_audit::sha256(path.as_os_str().as_encoded_bytes())[..32];
        let state = fs_cache.locate(&caller.state_directory());
        let link = FileId::at(path)
            .filter(FileId::is_unique)
            .map(|id| state.join(BY_FILE_ID).join(id.to_string()));
        let linked =
            link.as_ref().and_then(|link| Some(link.read_link().ok()?.file_name()?.to_owned()));
        let missing_link = link.filter(|_| linked.is_none());
        let repositories = state.join(crate::record::REPOSITORIES);
        let directory = linked.map(|name| repositories.join(name)).unwrap_or_else(|| {
            let usual = repositories.join(format!("{name}-{digest}"));
            // A project that had this path may have been renamed, and has taken its state along.
            match FileId::at(path).filter(|_| project::has_moved_on(&usual, path)) {
                Some(id) => usual.with_file_name(format!("{name}-{digest}-{id}")),
                None => usual,
            }
        });
        Self { directory, project: path.into(), home_of_owner: caller.home.clone(), missing_link }
    }

    /// Where the grants for every project are kept. No repository's directory has a name without a hash.
    pub fn everywhere(caller: &Caller, fs_cache: &FsCache<'_>) -> Self {
        let repositories =
            fs_cache.locate(&caller.state_directory()).join(crate::record::REPOSITORIES);
        Self::at(repositories.join("everywhere"), caller.home.clone(), caller.home.clone())
    }

    /// From now on, the project finds this directory even after it has been renamed.
    pub fn follow_renames(&self) -> io::Result<()> {
        Project::note(&self.directory, &self.project)?;
        let Some(link) = &self.missing_link else { return Ok(()) };
        link.parent().map(fs::create_dir_all).transpose()?;
        let target =
            Path::new("../repositories").join(self.directory.file_name().unwrap_or_default());
        match std::os::unix::fs::symlink(target, link) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            made => made,
        }
    }

    pub fn home(&self) -> PathBuf {
        self.directory.join("home")
    }

    /// For finding what sessions have left there. `git` is the repository's common git directory.
    pub fn private_home(
        &self,
        workspace: &Path,
        git: Option<&Path>,
        mount_points: &BTreeSet<OsText>,
    ) -> PrivateHome {
        PrivateHome {
            repository: self.directory.clone(),
            directory: self.home(),
            home: self.home_of_owner.clone(),
            workspace: workspace.into(),
            git: git.map(PathBuf::from),
            mount_points: mount_points.iter().map(|point| PathBuf::from(&point.0)).collect(),
        }
    }

    /// Whether what was seen of one of git's files is its owner's. If a guard cannot be read, it is not known to be.
    pub fn is_accepted(&self, path: &Path, seen: Seen<'_>) -> bool {
        let repositories = self.directory.parent().unwrap_or(&self.directory);
        accepted::is_accepted(repositories, path, seen).unwrap_or(false)
    }

    /// Makes the private home, or takes back what an earlier session did to its mode.
    pub fn open_home(&self) -> io::Result<Directory> {
        let home = self.home();
        Directory::reclaim(&home)
            .or_else(|_| fs::create_dir_all(&home).and_then(|()| Directory::open(&home)))
    }

    pub fn load(&self) -> io::Result<Remembered> {
        let path = self.directory.join(REMEMBERED);
        match crate::file::read_at_most(&path, LARGEST) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Remembered::default()),
            read => (serde_json::from_slice::<Remembered>(&read?).ok())
                .filter(|remembered| remembered.version == VERSION)
                .ok_or_else(|| {
                    io::Error::other(format!("{REMEMBERED} is damaged, or from a later pinfold"))
                }),
        }
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut Remembered) -> T) -> io::Result<T> {
        fs::create_dir_all(&self.directory)?;
        // A grant may come before the project's first session.
        if self.missing_link.as_ref().is_some_and(|link| link.symlink_metadata().is_err()) {
            self.follow_renames()?;
        }
        let turn = File::options()
            .append(true)
            .create(true)
            .open(self.directory.join("remembered.lock"))?;
        turn.lock()?;
        let mut remembered = Remembered { version: VERSION, ..self.load()? };
        let result = change(&mut remembered);
        let content = serde_json::to_vec_pretty(&remembered)?;
        Directory::open(&self.directory)?
            .replace(OsStr::new(REMEMBERED), &content, 0o600)
            .map(|()| result)
    }

    /// Every place that a session of the user's, in any repository, has been able to write. A link
    /// in one of them may have been planted.
    pub fn ever_writable(&self) -> io::Result<Vec<PathBuf>> {
        crate::writable::read(&self.directory.with_file_name(""))
    }

    pub fn note_writable(&self, paths: &[PathBuf]) -> io::Result<()> {
        crate::writable::add(&self.directory.with_file_name(""), paths)
    }

    pub fn refusal(&self, error: io::Error) -> Refusal {
        Refusal::new(
            format!("cannot use pinfold's state in {}: {error}", self.directory.display()),
            "mend or free that directory, or name another with XDG_STATE_HOME",
        )
    }
}
