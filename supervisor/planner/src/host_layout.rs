//! The directories and grants of a session that has no namespaces.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use pinfold_policy::seatbelt::Seatbelt;
use pinfold_policy::{Reduction, SUPPLIED};

use crate::context::RequestContext;
use crate::request::Platform;

/// What a session has in the place of namespaces.
pub struct HostLayout {
    pub directories: SessionDirectories,
    /// What it is granted, and what must be written out or linked to.
    pub reduction: Reduction,
    /// It has no network yet, since the proxy's port is not known until that listens.
    pub seatbelt: Option<Seatbelt>,
}

/// The directories that last as long as one session.
pub struct SessionDirectories {
    /// It is among the repository's state, and has the others unless the platform needs them elsewhere.
    pub own: PathBuf,
    pub temporary: PathBuf,
    /// It has what a session with mounts finds in [`SUPPLIED`].
    pub supplied: PathBuf,
}

impl SessionDirectories {
    /// The directory that has each session's own.
    pub fn all(context: &RequestContext) -> PathBuf {
        context.repo_state.directory.join("scratch")
    }

    pub fn of(context: &RequestContext, session_id: &str, platform: Platform) -> Self {
        let own = Self::all(context).join(session_id);
        let temporary = match platform {
            Platform::MacOs => Self::temporary_on_macos(context.caller.account.uid, session_id),
            Platform::Linux | Platform::LinuxWithoutNamespaces => own.join("tmp"),
        };
        Self { supplied: own.join("supplied"), temporary, own }
    }

    /// A socket's path may have 103 bytes, which a directory among pinfold's state would use up.
    pub fn temporary_on_macos(uid: u32, session_id: &str) -> PathBuf {
        let real = if cfg!(target_os = "macos") { "/private/tmp" } else { "/tmp" };
        format!("{real}/pinfold-{uid}/{session_id}").into()
    }

    /// `text`, with the paths of supplied files as they are in this session.
    pub fn relocate(&self, text: &[u8]) -> Vec<u8> {
        replace_bytes(text, SUPPLIED.as_bytes(), self.supplied.as_os_str().as_bytes())
    }
}

pub fn replace_bytes(text: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut replaced = Vec::new();
    let mut copied = 0;
    for at in memchr::memmem::find_iter(text, old) {
        replaced.extend([&text[copied..at], new].concat());
        copied = at + old.len();
    }
    [&replaced, &text[copied..]].concat()
}
