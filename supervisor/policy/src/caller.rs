//! Who asked for a session, and from where.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::{FsCache, Kind, Refusal, printable};

pub type Variables = BTreeMap<OsString, OsString>;

/// The caller's entry in the user database, which may be a remote one.
#[derive(Clone, Debug)]
pub struct Account {
    pub uid: u32,
    pub gid: u32,
    pub name: Option<String>,
    pub group: Option<String>,
    pub home: Option<PathBuf>,
    pub shell: PathBuf,
}

#[derive(Clone, Debug)]
pub struct Caller {
    pub account: Account,
    pub variables: Variables,
    /// The current directory.
    pub directory: PathBuf,
    /// The real path of the home directory.
    pub home: PathBuf,
    /// The home directory as the caller spells it.
    pub named_home: PathBuf,
    /// The state directory, if the policy names one.
    pub assigned_state: Option<PathBuf>,
}

impl Caller {
    pub fn new(
        account: Account,
        variables: Variables,
        directory: PathBuf,
        fs_cache: &FsCache<'_>,
    ) -> Result<Self, Refusal> {
        let named = variables.get(OsStr::new("HOME")).map(PathBuf::from);
        let named = named.filter(|home| home.is_absolute()).or_else(|| account.home.clone());
        let named_home = named.unwrap_or_default();
        let home = (fs_cache.resolve(&named_home).ok())
            .filter(|home| home.status.kind == Kind::Directory && home.real.parent().is_some())
            .ok_or_else(|| {
                Refusal::new(
                    format!("cannot use {named_home:?} as your home directory"),
                    "set HOME to a directory of your own",
                )
            })?;
        Ok(Self {
            account,
            variables,
            directory,
            home: home.real,
            named_home,
            assigned_state: None,
        })
    }

    /// A variable that is set and not empty.
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str).filter(|v| !v.is_empty())
    }

    /// A variable that holds an absolute path.
    pub fn path_variable(&self, name: &str) -> Option<&Path> {
        self.variable(name).map(Path::new).filter(|path| path.is_absolute())
    }

    /// The directory that `variable` names, else `default` in the home directory.
    pub fn directory_for(&self, variable: &str, default: &str) -> PathBuf {
        self.path_variable(variable).map_or_else(|| self.home.join(default), Path::to_owned)
    }

    pub fn state_directory(&self) -> PathBuf {
        let chosen = || self.directory_for("XDG_STATE_HOME", ".local/state").join("pinfold");
        self.assigned_state.clone().unwrap_or_else(chosen)
    }

    pub(crate) fn config_directory(&self) -> PathBuf {
        self.directory_for("XDG_CONFIG_HOME", ".config").join("pinfold")
    }

    /// The directories on PATH, made absolute.
    pub fn search_path(&self) -> impl Iterator<Item = PathBuf> {
        let path = self.variable("PATH").into_iter().flat_map(std::env::split_paths);
        path.map(|directory| self.directory.join(directory))
    }

    /// `path` made absolute: `~` is the home directory, and a relative path starts at `base`.
    pub fn absolute(&self, path: &Path, base: &Path) -> PathBuf {
        let whole = path.strip_prefix("~").map_or_else(|_| base.join(path), |p| self.home.join(p));
        whole.components().collect()
    }

    /// `path` as it should read in a message.
    pub fn show(&self, path: &Path) -> String {
        let short = path.strip_prefix(&self.home).map(|rest| Path::new("~").join(rest));
        let path: PathBuf = short.as_deref().unwrap_or(path).components().collect();
        printable(&path.to_string_lossy())
    }
}
