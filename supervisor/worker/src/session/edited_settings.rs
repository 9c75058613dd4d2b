//! An agent can change its copy of the user's settings, as with `/model`. The user is told that this did not last.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use pinfold_policy::{Content, EDITABLE};
use rustix::fs::{Mode, OFlags};

use super::Session;

const LARGEST: u64 = 1 << 20;

/// The directory of the copies. While it is open, it outlives the session's mounts.
pub(super) struct EditedSettings(File);

impl EditedSettings {
    /// Blocks.
    pub(super) fn open(session: &Session) -> Option<Self> {
        session.job.init.open(Path::new(EDITABLE)).ok().map(Self)
    }

    pub(super) fn notices(&self, session: &Session) -> Vec<String> {
        let notice = |entry: &pinfold_policy::Entry| {
            let Content::EditableText(before) = &entry.content else { return None };
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let file = rustix::fs::openat(&self.0, entry.at.file_name()?, flags, Mode::empty());
            let after = pinfold_sys::read_limited(file.ok()?.into(), LARGEST).ok()?;
            session.agent?.about_changed_settings(before.0.as_bytes(), &after)
        };
        session.plan().view.iter().filter_map(notice).collect()
    }
}
