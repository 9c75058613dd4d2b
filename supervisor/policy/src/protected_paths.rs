//! The places that are never a workspace, and never shown unless someone names them.

use std::path::{Path, PathBuf};

use crate::{Caller, Ceiling, FsCache};

/// Nothing at or in these is a workspace, but for [`SOURCE_TREES`].
const SYSTEM: &[&str] = &[
    "/bin",
    "/boot",
    "/dev",
    "/etc",
    "/gnu",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix",
    "/proc",
    "/run",
    "/sbin",
    "/snap",
    "/sys",
    "/usr",
    "/var/log",
    "/var/spool",
    "/opt/homebrew",
    "/home/linuxbrew",
    "/Applications",
    "/Library",
    "/System",
    "/private/etc",
    "/private/var/db",
    "/private/var/log",
    "/private/var/run",
];

/// Where people keep projects within [`SYSTEM`].
const SOURCE_TREES: &[&str] =
    &["/usr/src", "/usr/local/src", "/usr/home", "/run/media", "/dev/shm"];

/// These may hold a workspace, but not be one.
const SHARED: &[&str] = &[
    "/home",
    "/media",
    "/mnt",
    "/opt",
    "/root",
    "/srv",
    "/tmp",
    "/var/cache",
    "/var/lib",
    "/var/tmp",
    "/Users",
    "/Volumes",
    "/private/tmp",
    "/private/var/folders",
    "/private/var/tmp",
];

/// Secrets are kept at these paths in the home directory.
const SECRETS: &[(&str, &str)] = &[
    (".ssh", "your SSH keys"),
    (".gnupg", "your GnuPG keys"),
    (".aws", "your AWS credentials"),
    (".azure", "your Azure credentials"),
    (".config/gcloud", "your Google Cloud credentials"),
    (".kube", "your Kubernetes credentials"),
    (".docker", "your Docker credentials"),
    (".config/gh", "your GitHub login"),
    (".password-store", "your passwords"),
    (".local/share/keyrings", "your keyring"),
    (".mozilla", "your browser's data"),
    (".config/google-chrome", "your browser's data"),
    (".config/chromium", "your browser's data"),
    ("Library/Application Support/BraveSoftware", "your browser's data"),
    ("Library/Application Support/Chromium", "your browser's data"),
    ("Library/Application Support/Firefox", "your browser's data"),
    ("Library/Application Support/Google/Chrome", "your browser's data"),
    ("Library/Application Support/Microsoft Edge", "your browser's data"),
    ("Library/Containers/com.apple.Safari", "your browser's data"),
    ("Library/Cookies", "your browser's data"),
    ("Library/Safari", "your browser's data"),
    ("Library/Keychains", "your keychain"),
    (".netrc", "your passwords"),
    (".git-credentials", "your git passwords"),
    (".cargo/credentials.toml", "your registry token"),
    (".claude/.credentials.json", "your Claude login"),
    (".config/anthropic", "your Anthropic credentials"),
    (".codex/auth.json", "your Codex login"),
    (".gemini/oauth_creds.json", "your Gemini login"),
    (".aider/oauth-keys.env", "your Aider login"),
];

/// What lies at these paths in the home directory runs outside any session, without being asked for.
const TRUSTED: &[(&str, &str)] = &[
    (".claude", "your Claude set-up"),
    (".local/bin", "programs on your PATH"),
    (".config/git", "your git configuration"),
    (".config/systemd", "your services"),
    (".config/autostart", "programs that start when you log in"),
    ("Library/LaunchAgents", "programs that start when you log in"),
];

/// A real path, and what is kept there.
type ProtectedPath = (PathBuf, &'static str);

/// The real paths that are protected for one caller.
#[derive(Debug, Clone)]
pub struct ProtectedPaths {
    /// The home directory, and the account's own if HOME names another.
    homes: Vec<PathBuf>,
    /// Pinfold's state and configuration.
    directories: Vec<PathBuf>,
    sockets: Vec<PathBuf>,
    secrets: Vec<ProtectedPath>,
    trusted: Vec<ProtectedPath>,
    /// What the policy keeps from every session, each with the file that says so.
    pub(crate) never: Vec<(PathBuf, String)>,
}

impl ProtectedPaths {
    /// `sockets` are the paths through which pinfold may be reached.
    pub fn new(
        caller: &Caller,
        sockets: &[PathBuf],
        ceiling: &Ceiling,
        fs_cache: &FsCache<'_>,
    ) -> Self {
        let mut homes = vec![caller.home.clone()];
        homes.extend(caller.account.home.iter().map(|home| fs_cache.locate(home)));
        homes.retain(|home| home.parent().is_some());
        homes.dedup();
        let in_homes = |table: &[(&str, &'static str)]| -> Vec<ProtectedPath> {
            let pairs = homes.iter().flat_map(|home| table.iter().map(move |row| (home, row)));
            pairs.map(|(home, &(path, what))| (fs_cache.locate(&home.join(path)), what)).collect()
        };
        let mut secrets = in_homes(SECRETS);
        let mut trusted = in_homes(TRUSTED);
        if let Some(directory) = caller.path_variable("XDG_CONFIG_HOME") {
            for (path, what) in SECRETS {
                let moved = path.strip_prefix(".config/").map(|name| directory.join(name));
                secrets.extend(moved.map(|path| (fs_cache.locate(&path), *what)));
            }
        }
        if let Some(directory) = caller.path_variable("ANTHROPIC_CONFIG_DIR") {
            secrets.push((fs_cache.locate(directory), "your Anthropic credentials"));
        }
        if let Some(directory) = caller.path_variable("CLAUDE_CONFIG_DIR") {
            secrets
                .push((fs_cache.locate(&directory.join(".credentials.json")), "your Claude login"));
            trusted.push((fs_cache.locate(directory), "your Claude set-up"));
        }

        let mut own = vec![caller.state_directory(), caller.config_directory()];
        for home in &homes {
            own.extend([".local/state/pinfold", ".config/pinfold"].map(|path| home.join(path)));
        }
        let real = |paths: &[PathBuf]| paths.iter().map(|path| fs_cache.locate(path)).collect();
        let never = ceiling.never(caller, fs_cache);
        Self { directories: real(&own), sockets: real(sockets), homes, secrets, trusted, never }
    }

    /// Everything of pinfold's that a session must not reach.
    pub(crate) fn own(&self) -> impl Iterator<Item = &PathBuf> {
        self.directories.iter().chain(&self.sockets)
    }

    pub(crate) fn own_directories(&self) -> impl Iterator<Item = &PathBuf> {
        self.directories.iter()
    }

    /// Why the real path `directory` cannot be a workspace, if it cannot.
    pub fn objection_to_workspace(&self, directory: &Path) -> Option<String> {
        let lies_in = |roots: &[&str]| roots.iter().any(|root| directory.starts_with(root));
        let holds = |roots: &[&str]| roots.iter().any(|r| Path::new(r).starts_with(directory));
        if directory.parent().is_none() {
            return Some("it is the whole file system".into());
        }
        if let Some(objection) = self.holds_home(directory) {
            return Some(objection.into());
        }
        let ordinary = lies_in(SOURCE_TREES) || self.homes.iter().any(|h| directory.starts_with(h));
        if holds(SYSTEM) || holds(SHARED) || holds(SOURCE_TREES) || (lies_in(SYSTEM) && !ordinary) {
            return Some("it is a system directory".into());
        }
        let own = self.own().map(|path| (path, "pinfold's own files"));
        let others = self.trusted.iter().chain(&self.secrets).map(|(path, what)| (path, *what));
        own.chain(others).find_map(|(place, what)| {
            if place.starts_with(directory) {
                Some(format!("it holds {what}"))
            } else {
                directory.starts_with(place).then(|| format!("it lies among {what}"))
            }
        })
    }

    /// Why nobody can grant the real path `path`, if they cannot.
    pub fn objection_to_grant(&self, path: &Path) -> Option<&'static str> {
        let holds_private = ["/run", "/dev/shm"].iter().any(|own| Path::new(own).starts_with(path));
        let lies_in_private = ["/proc", "/dev/pts"].iter().any(|own| path.starts_with(own));
        (self.holds_home(path))
            .or(self.is_own(path).then_some("it is among pinfold's own files"))
            .or((holds_private || lies_in_private).then_some("each session has its own"))
    }

    /// Whether pinfold may show the real path `path` without having been asked to.
    pub fn may_offer(&self, path: &Path) -> bool {
        let overlaps = |place: &Path| place.starts_with(path) || path.starts_with(place);
        self.holds_home(path).is_none()
            && !SHARED.iter().chain(&["/run"]).any(|shared| Path::new(shared).starts_with(path))
            && !["/proc", "/sys", "/dev"].iter().any(|kernel| path.starts_with(kernel))
            && !self.secrets.iter().any(|(place, _)| overlaps(place))
            && !self.own().any(|place| overlaps(place))
            && !self.never.iter().any(|(place, _)| overlaps(place))
    }

    pub(crate) fn is_never(&self, path: &Path) -> bool {
        self.never.iter().any(|(place, _)| path.starts_with(place))
    }

    fn holds_home(&self, path: &Path) -> Option<&'static str> {
        let home = self.homes.iter().find(|home| home.starts_with(path))?;
        Some(if home == path {
            "it is your home directory"
        } else {
            "it holds your home directory"
        })
    }

    pub(crate) fn is_own(&self, path: &Path) -> bool {
        self.own().any(|place| path.starts_with(place))
    }
}
