//! Letting a session in a review change the files whose secrets it must not see.
//!
//! The private version keeps the real text, so that no stand-in can be applied. The session works on a
//! further copy, whose changes are brought into that version once it has ended.

use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::{Entry, os_text};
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

    /// No session may be working in the review. Returns the files whose changes are left out, because they
    /// would have cost a secret.
    pub fn unmask(&self) -> io::Result<Vec<PathBuf>> {
        let mut left_out = Vec::new();
        for (number, Masked { path, format }) in self.masked()?.into_iter().enumerate() {
            let Ok(edited) = read_real(&self.masked_copy(number, &path), LARGEST_MASKED) else {
                continue;
            };
            let Some(((real, mode), private)) = self.private_text(&path).zip(self.copy_of(&path))
            else {
                continue;
            };
            let shown = format.mask(&real);
            let unmasked =
                format.unmask(&edited, &Originals { base: &real, shown: &shown, meant: &real });
            if edited != shown && unmasked.spoils_secrets {
                left_out.push(path);
            } else if edited != shown {
                let (directory, name) = split(&private)?;
                Directory::open(directory)?.replace(name, &unmasked.text, mode)?;
            }
        }
        remove_tree(&self.directory.join(COPIES)).map(|()| left_out)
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
