//! Letting a session in a review change the files whose secrets it must not see.
//!
//! The private version keeps the real text, so that no stand-in can be applied. The session works on a
//! further copy, whose changes are brought into that version once it has ended.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use pinfold_policy::Entry;
use pinfold_policy::os_text::{self, OsText};
use pinfold_sys::{Directory, read_real};
use pinfold_workspace::autorun::{Layer, LayerKind};
use pinfold_workspace::secret_files::{Format, LARGEST_MASKED, Originals, SecretFile};
use serde::{Deserialize, Serialize};

use super::Review;
use crate::guard::{Mount, add_mounts};
use crate::node::{Found, permissions, split};
use crate::state_file;
use crate::tree::remove_tree;

const LIST: &str = "masked.v2.json";
const COPIES: &str = "masked";

/// The files whose edits were left out, until the user has been told.
const LEFT_OUT: &str = "left-out.v2.json";

#[derive(PartialEq, Serialize, Deserialize)]
struct Masked {
    /// The host's path.
    #[serde(with = "os_text")]
    path: PathBuf,
    format: Format,
}

impl Review {
    /// Call it after [`Self::redirect`]. A file that an earlier session had masked stays so, unless it is
    /// granted by name now.
    pub fn mask(&self, secret_files: &[SecretFile], view: &mut Vec<Entry>) -> io::Result<()> {
        self.unmask()?;
        let mut all = self.masked()?;
        all.retain(|masked| view.iter().all(|entry| entry.at != masked.path));
        let editable = secret_files.iter().filter(|file| file.is_editable);
        all.extend(editable.map(|file| Masked { path: file.path.clone(), format: file.format }));
        state_file::save(&self.directory.join(LIST), &all)?;

        let mut mounts = Vec::new();
        for (number, Masked { path, format }) in all.iter().enumerate() {
            let around =
                view.iter().rfind(|entry| path.starts_with(&entry.at) && entry.at != *path);
            let is_writable = around
                .and_then(Entry::bind)
                .is_some_and(|it| it.access == pinfold_policy::Access::Write);
            // One that lies in an overlay, or outside the review, stays read-only.
            let Some((text, mode)) = self.private_text(path).filter(|_| is_writable) else {
                continue;
            };
            let source = self.masked_copy(number, path);
            let (directory, name) = split(&source)?;
            std::fs::create_dir_all(directory)?;
            Directory::open(directory)?.replace(name, &format.mask(&text), mode)?;
            let kind =
                if *format == Format::GitConfig { LayerKind::GitConfig } else { LayerKind::File };
            mounts.push(Mount { layer: Layer { path: path.clone(), kind }, source });
        }
        add_mounts(&mounts, &all.iter().map(|masked| &*masked.path).collect::<Vec<_>>(), view)
    }

    /// Brings a session's edits into the private version. No session may be working in the review.
    pub fn unmask(&self) -> io::Result<()> {
        let mut left_out = self.left_out()?;
        let known = left_out.len();
        for (number, masked) in self.masked()?.into_iter().enumerate() {
            if !self.take_edit(number, &masked)? && !left_out.contains(&masked.path) {
                left_out.push(masked.path);
            }
        }
        if left_out.len() > known {
            let paths: Vec<OsText> = left_out.iter().map(OsText::from).collect();
            state_file::save(&self.directory.join(LEFT_OUT), &paths)?;
        }
        remove_tree(&self.directory.join(COPIES))
    }

    /// Whether a session is working on masked copies, or was lost while it did.
    pub fn has_masked_copies(&self) -> bool {
        self.directory.join(COPIES).exists()
    }

    /// The files whose edits [`Self::unmask`] could not take, and of which nobody has been told.
    pub fn left_out(&self) -> io::Result<Vec<PathBuf>> {
        let paths: Option<Vec<OsText>> = state_file::load(&self.directory.join(LEFT_OUT))?;
        Ok(paths.into_iter().flatten().map(|path| path.0.into()).collect())
    }

    /// Call it once the user has been told of them.
    pub fn forget_left_out(&self) -> io::Result<()> {
        state_file::remove(&self.directory.join(LEFT_OUT))
    }

    /// Returns false if there is an edit that would cost a secret, or of which that cannot be told.
    fn take_edit(&self, number: usize, Masked { path, format }: &Masked) -> io::Result<bool> {
        let edited = match read_real(&self.masked_copy(number, path), LARGEST_MASKED) {
            Ok(edited) => edited,
            Err(error) => match error.kind() {
                ErrorKind::NotFound => return Ok(true),
                ErrorKind::FileTooLarge | ErrorKind::PermissionDenied => return Ok(false),
                _ => return Err(error),
            },
        };
        let Some(((real, mode), private)) = self.private_text(path).zip(self.copy_of(path)) else {
            return Ok(false);
        };
        let shown = format.mask(&real);
        if edited == shown {
            return Ok(true);
        }
        let unmasked =
            format.unmask(&edited, &Originals { base: &real, shown: &shown, meant: &real });
        if !unmasked.spoils_secrets {
            let (directory, name) = split(&private)?;
            Directory::open(directory)?.replace(name, &unmasked.text, mode)?;
        }
        Ok(!unmasked.spoils_secrets)
    }

    fn masked(&self) -> io::Result<Vec<Masked>> {
        Ok(state_file::load(&self.directory.join(LIST))?.unwrap_or_default())
    }

    fn masked_copy(&self, number: usize, path: &Path) -> PathBuf {
        self.directory
            .join(COPIES)
            .join(number.to_string())
            .join(path.file_name().unwrap_or_default())
    }

    /// The private version's text and mode for the host's `path`.
    fn private_text(&self, path: &Path) -> Option<(Vec<u8>, u32)> {
        let private = self.copy_of(path)?;
        let mode = permissions(&Found::at(&private).ok()??.stat);
        Some((read_real(&private, LARGEST_MASKED).ok()?, mode))
    }
}
