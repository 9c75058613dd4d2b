//! Copies of the caller's files: showing one in its original's place, and saying when there is none.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::View;
use crate::environment::objection;
use crate::secrets::may_be_secret;
use crate::{Origin, Resolved, printable};

impl View<'_> {
    /// Shows `text` in the place of the file `found`, unless someone grants that by name.
    pub(crate) fn replace_by_default(&mut self, found: &Resolved, text: String, origin: &Origin) {
        // With no mounts, a file outside the home that has a copy is shown as it is.
        let is_replaced = found.real.starts_with(&self.caller.home)
            && self.mask_by_default(&found.real, text.into(), origin);
        if !is_replaced {
            self.hide_by_default(&found.real, origin);
        }
    }

    /// Reads a file that a session can do without. The user is told if it is too large.
    pub fn read_optional(&self, path: &Path) -> Option<Vec<u8>> {
        let content = self.fs_cache.read(path);
        if content.as_ref().is_err_and(|error| error.kind() == ErrorKind::FileTooLarge) {
            self.note_left_out(path, "it is too large", "make it smaller");
        }
        content.ok()
    }

    /// Like [`Self::read_for_copy`], for a file that may have up to `limit` bytes.
    pub fn read_large_for_copy(&self, path: &Path, limit: u64) -> Option<Vec<u8>> {
        let content = self.fs_cache.read_start(&self.safe_to_show(path)?.real, limit + 1).ok()?;
        if content.len() as u64 > limit {
            self.note_left_out(path, "it is too large", "make it smaller");
            return None;
        }
        Some(content)
    }

    /// The file at `path`, if no session could ever have written it, and nothing keeps it from this one. Only such
    /// a file may be covered with a changed copy. Read it by its real path, which is the one that was judged.
    pub fn trusted_file(&self, path: &Path) -> Option<PathBuf> {
        let found = self.fs_cache.resolve(path).ok()?;
        (!self.was_ever_tainted(&found) && !self.is_kept_back(&found.real)).then_some(found.real)
    }

    /// Whether any session of the user's, now or earlier, could have written the file at `path`.
    pub fn was_ever_suspect(&self, path: &Path) -> bool {
        self.fs_cache.resolve(path).is_ok_and(|found| self.was_ever_tainted(&found))
    }

    /// Tells the user that the session does not have the settings in `path`.
    pub fn note_left_out(&self, path: &Path, why: &str, fix: &str) {
        let path = self.caller.show(path);
        self.tell_once(format!("the session goes without {path}: {why}\n  {fix}"));
    }

    /// Tells the user that the session does not have one of their variables.
    pub fn note_missed_variable(&self, name: &OsStr, value: &OsStr) {
        let name = printable(&name.to_string_lossy());
        let is_secret = objection(&name).is_some()
            || name.ends_with("_HEADERS")
            || may_be_secret(&name, &value.to_string_lossy());
        let option = if is_secret { "--secret-env" } else { "--env" };
        self.tell_once(format!("the session goes without {name}\n  to pass it: {option} {name}"));
    }

    /// Adds a notice that the user gets in this repository when it first holds, and not at each start.
    pub fn tell_once(&self, notice: String) {
        self.notices_once.borrow_mut().insert(notice);
    }

    pub fn take_notices_once(&self) -> BTreeSet<String> {
        self.notices_once.take()
    }

    pub fn add_notice(&self, notice: String) {
        self.notices.borrow_mut().insert(notice);
    }

    /// What the user should be told of the files that were copied or searched.
    pub fn take_notices(&self) -> impl Iterator<Item = String> + use<> {
        self.notices.take().into_iter()
    }
}
