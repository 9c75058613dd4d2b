//! The empty files and directories in the private home on which earlier sessions had mounts.
//!
//! Left there, they would make a path that is no longer granted look present and empty.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use pinfold_changes::guard::Guard;
use pinfold_policy::os_text::OsText;
use pinfold_policy::{Content, Plan, Role};
use pinfold_records::RepoState;
use pinfold_sys::Directory;
use rustix::fs::{AtFlags, FileType};

/// Records the plan's mount points, and removes those of `earlier` that it does not need.
pub(super) fn tidy(
    plan: &Plan,
    home: &Path,
    earlier: &BTreeSet<OsText>,
    repo_state: &RepoState,
    guard: &Guard,
) -> io::Result<()> {
    let is_on_home = |at: &Path| {
        let outer = at.parent().and_then(|parent| plan.entry_for(parent));
        matches!(outer.map(|outer| &outer.content), Some(Content::Host(bind)) if bind.role == Role::Home)
    };
    let points = plan.view.iter().map(|entry| &entry.at).filter(|at| is_on_home(at));
    let needed: BTreeSet<OsText> =
        points.filter_map(|at| at.strip_prefix(home).ok()).map(OsText::from).collect();
    if needed == *earlier {
        return Ok(());
    }
    // Removing a name would take a running session's mount with it.
    guard.while_none_starts(|is_alone| {
        repo_state.update(|remembered| {
            if is_alone {
                for unneeded in std::mem::take(&mut remembered.mount_points).difference(&needed) {
                    let mut paths = Path::new(&unneeded.0)
                        .ancestors()
                        .filter(|path| path.file_name().is_some());
                    // This stops at the first that is not empty, which is as it should be.
                    let _ =
                        paths.try_for_each(|path| remove_if_empty(&repo_state.home().join(path)));
                }
            }
            remembered.mount_points.extend(needed);
        })
    })
}

fn remove_if_empty(path: &Path) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let parent = Directory::open(parent)?;
    let found = parent.stat(name)?.ok_or(io::ErrorKind::NotFound)?;
    match FileType::from_raw_mode(found.st_mode) {
        FileType::Directory => Ok(rustix::fs::unlinkat(&parent, name, AtFlags::REMOVEDIR)?),
        FileType::RegularFile if found.st_size > 0 => Err(io::ErrorKind::AlreadyExists.into()),
        _ => parent.remove(name),
    }
}
