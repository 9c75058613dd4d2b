//! Masks the files of secrets in a directory that is granted for reading, such as another project.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use pinfold_policy::{FsCache, Kind, View};

use super::{Format, LARGEST_MASKED, MASKED, MOST_MASKS, needs_a_mask};
use crate::is_package_directory;

/// Such a directory may be a data set of millions of files, and secrets lie near the top.
const MOST_NAMES: usize = 100_000;

pub(super) fn mask(view: &mut View<'_>) {
    for top in view.directories_granted_for_reading() {
        let (found, is_whole) =
            search(&top, view.fs_cache, &|it| !view.is_writable(it) && view.shows(it));
        let name = view.caller.show(&top);
        for (path, format) in found {
            let text = pinfold_sys::read_real(&path, LARGEST_MASKED).ok();
            let is_new = match text.filter(|text| format.can_read(text)) {
                Some(text) => view.mask_by_default(&path, format.mask(&text), &MASKED),
                None => view.hide_by_default(&path, &MASKED),
            };
            if is_new {
                let path = view.caller.show(&path);
                view.tell_once(format!(
                    "the session does not see the secrets in {path}\n  to show it as it is: --read {path}"
                ));
            }
        }
        if !is_whole {
            view.add_notice(format!(
                "{name} is too large to be searched whole, so a file of secrets deep in it can be read\n  grant less of it"
            ));
        }
    }
}

/// The files of secrets under `top`, among the paths that are `to_be_searched`. It looks at the shallowest first,
/// and also returns whether it has looked at all of them.
pub fn search(
    top: &Path,
    fs_cache: &FsCache<'_>,
    to_be_searched: &dyn Fn(&Path) -> bool,
) -> (Vec<(PathBuf, Format)>, bool) {
    let mut found = Vec::new();
    let mut pending = VecDeque::from([top.to_owned()]);
    let mut names = 0;
    while let Some(directory) = pending.pop_front() {
        if !to_be_searched(&directory) {
            continue;
        }
        for (name, kind) in fs_cache.list(&directory).iter() {
            names += 1;
            if names > MOST_NAMES || found.len() == MOST_MASKS {
                return (found, false);
            }
            let path = directory.join(name);
            let candidate = match kind {
                Kind::Directory if name == ".git" => Some((path.join("config"), Format::GitConfig)),
                Kind::Directory => {
                    pending.extend((!is_package_directory(name)).then_some(path));
                    None
                }
                Kind::File => Format::of_path(&path).map(|format| (path, format)),
                _ => None,
            };
            found.extend(
                candidate
                    .filter(|(path, format)| to_be_searched(path) && needs_a_mask(path, *format)),
            );
        }
    }
    (found, true)
}
