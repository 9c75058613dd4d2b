//! Masking the project's files of secrets: a session sees each with stand-ins for its values.

mod format;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod json;
mod passwords;
mod read_grants;
#[cfg(test)]
mod tests;
mod text;
mod values;

use std::path::{Path, PathBuf};

use pinfold_policy::{Entry, FsCache, Kind, Origin, Refusal, View};

use self::format::LOCAL_SETTINGS;
pub use self::format::{Format, LARGEST_MASKED, Originals, Unmasked};
pub use self::read_grants::search as search_read_grant;
use crate::autorun::{Layer, LayerKind};
use crate::git::index;
use crate::git::masks::git_directory_of;
use crate::{HostFiles, Survey};

/// The origin of every such mask.
pub const MASKED: Origin = Origin::Automatic("it holds secrets, so a session sees stand-ins");

const CLOSED: Origin =
    Origin::Automatic("you cannot read it either, so nobody knows what it holds");

const TOO_DEEP: Origin =
    Origin::Automatic("paths in it are too long to be named, so nobody knows what it holds");

/// Each costs a mount.
const MOST_MASKS: usize = 1000;

#[derive(Clone, Debug)]
pub struct SecretFile {
    /// A real path.
    pub path: PathBuf,
    pub format: Format,
    pub shown: Shown,
    /// Whether the session may change its copy.
    pub is_editable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shown {
    WithStandIns,
    /// It is too large or malformed, or is no regular file.
    Empty,
    /// The session can have no mounts, and needs the file.
    Whole,
}

/// Masks each file that has something to mask, unless it is granted by name or git has its content anyway.
///
/// The `remembered` files count too, since a session could have undone what marked one, such as a link to it.
pub(crate) fn mask(
    survey: &Survey,
    remembered: Vec<(PathBuf, Format)>,
    can_mount: bool,
    view: &mut View<'_>,
) -> Result<Vec<SecretFile>, Refusal> {
    for directory in survey.closed() {
        view.hide_by_default(directory, &CLOSED);
    }
    for directory in survey.too_deep() {
        if view.hide_by_default(directory, &TOO_DEEP) {
            view.add_notice(format!(
                "the far end of {:.100}… is hidden, since paths there are too long to be checked\n  remove it, or move it up",
                view.caller.show(directory)
            ));
        }
    }
    let mut candidates: Vec<(PathBuf, Format)> = survey.secret_files().chain(remembered).collect();
    candidates.sort_by(|one, other| one.0.cmp(&other.0));
    let mut masked: Vec<SecretFile> = Vec::new();
    for (path, format) in candidates {
        let Ok(found) = view.fs_cache.resolve(&path) else { continue };
        let is_a_file = matches!(found.status.kind, Kind::File | Kind::Fifo);
        let path = found.real;
        if !is_a_file
            || !view.is_writable(&path)
            || !view.shows(&path)
            || masked.iter().any(|it| it.path == path)
        {
            continue;
        }
        let text = pinfold_sys::read_real(&path, LARGEST_MASKED).ok();
        let stand_in =
            text.as_ref().filter(|text| format.can_read(text)).map(|text| format.mask(text));
        if text.as_ref().is_some_and(|text| {
            stand_in.as_ref() == Some(text) || is_staged(&path, text, view.fs_cache)
        }) {
            continue;
        }
        let is_restricted = view.has_rule_at(&path);
        let (shown, is_new) = match stand_in {
            _ if !can_mount && !matches!(format, Format::Dotenv | Format::Shell) => {
                (Shown::Whole, true)
            }
            Some(text) if can_mount => {
                (Shown::WithStandIns, view.mask_by_default(&path, text, &MASKED))
            }
            _ => (Shown::Empty, view.hide_by_default(&path, &MASKED)),
        };
        let is_editable = shown == Shown::WithStandIns && !is_restricted;
        masked.extend(is_new.then_some(SecretFile { path, format, shown, is_editable }));
        if let Some(last) = masked.get(MOST_MASKS) {
            return Err(Refusal::new(
                format!(
                    "cannot mask more than {MOST_MASKS} files of secrets, such as {}",
                    view.caller.show(&last.path)
                ),
                "remove some, list their directory under `files.hide` in a profile, or choose a smaller workspace",
            ));
        }
    }
    if can_mount {
        read_grants::mask(view);
    }
    Ok(masked)
}

/// The files that the layers' copies are to have with stand-ins. Besides those that hold secrets now, these
/// are the ones that have a layer anyway, and to which the user may add one while the session runs.
pub fn in_layers(
    layers: &[Layer],
    secret_files: &[SecretFile],
    view: &[Entry],
) -> Vec<(PathBuf, Format)> {
    let masked = secret_files.iter().filter(|it| it.shown == Shown::WithStandIns);
    let mut all: Vec<_> = masked.map(|it| (it.path.clone(), it.format)).collect();
    for Layer { path, kind } in layers {
        let (path, format) = match kind {
            LayerKind::GitConfig => (path.clone(), Some(Format::GitConfig)),
            LayerKind::File => (path.clone(), Format::of_path(path)),
            LayerKind::Directory => {
                // One with secrets that is not masked already is tracked, and git must find it as it is.
                let path = path.join(LOCAL_SETTINGS);
                let text = || pinfold_sys::read_real(&path, LARGEST_MASKED).unwrap_or_default();
                let format = Format::of_path(&path).filter(|format| format.mask(&text()) == text());
                (path, format)
            }
        };
        let is_granted = view.iter().any(|entry| entry.at == path && entry.bind().is_some());
        all.extend(format.filter(|_| !is_granted).map(|format| (path, format)));
    }
    all
}

/// Whether the file at a real path has secrets that git's index lacks, or is too large to tell.
pub fn needs_a_mask(path: &Path, format: Format) -> bool {
    match pinfold_sys::read_real(path, LARGEST_MASKED) {
        Ok(text) => {
            format.mask(&text) != text && !is_staged(path, &text, &FsCache::new(&HostFiles))
        }
        Err(error) => error.kind() == std::io::ErrorKind::FileTooLarge,
    }
}

/// Whether git's index has this very text. A session can write the index, but not the id of a text that it
/// has never seen.
fn is_staged(path: &Path, text: &[u8], fs_cache: &FsCache<'_>) -> bool {
    let mut above = path.ancestors().skip(1);
    let Some(top) = above.find(|top| fs_cache.status(&top.join(".git")).is_ok()) else {
        return false;
    };
    let summary = index::summarize(&git_directory_of(top, fs_cache).join("index"));
    path.strip_prefix(top).is_ok_and(|within| summary.has_secret_file(within, text))
}
