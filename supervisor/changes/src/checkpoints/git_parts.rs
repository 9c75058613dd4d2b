//! What each file in a git directory is for, which decides how it is undone.

use std::ffi::OsStr;
use std::path::Path;

/// Git writes these as it goes, and loses no work without them.
const NOTES: [&str; 15] = [
    "AUTO_MERGE",
    "COMMIT_EDITMSG",
    "FETCH_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "MERGE_RR",
    "ORIG_HEAD",
    "REBASE_HEAD",
    "SQUASH_MSG",
    "TAG_EDITMSG",
    "gc.log",
    "gitk.cache",
    "lfs",
    "logs",
    "rr-cache",
];

/// After a submodule's name, which may have slashes, comes one of these or one of the notes.
const ENTRIES: [&str; 11] = [
    "HEAD",
    "config",
    "hooks",
    "index",
    "info",
    "modules",
    "objects",
    "packed-refs",
    "refs",
    "reftable",
    "worktrees",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    /// Its name stands for its content, so an extra one does no harm, and a missing one may.
    Object,
    /// The file of one reference, or a directory of those.
    Reference,
    /// `packed-refs`, or the list of the tables that hold all references.
    PackedReferences,
    Index,
    Note,
    Other,
}

/// Where a path lies among git's files.
#[derive(Clone, Copy)]
pub(super) struct Place<'p> {
    /// The outermost git directory.
    pub(super) repository: &'p Path,
    /// That, or the one in it for a submodule or a linked work tree.
    pub(super) directory: &'p Path,
    pub(super) part: Part,
}

/// `repository` is the outermost git directory above `path`.
pub(super) fn place_of<'p>(path: &'p Path, repository: &'p Path) -> Option<Place<'p>> {
    let names: Vec<&OsStr> = path.strip_prefix(repository).ok()?.iter().collect();
    let within = within_its_directory(&names);
    let directory = path.ancestors().nth(within.len())?;
    let words: Vec<&str> = within.iter().map(|name| name.to_str().unwrap_or("?")).collect();
    let part = match words[..] {
        ["objects", "info", "alternates"] | ["logs", "refs", "stash"] => Part::Other,
        ["objects", "info", _, ..] | ["info", "refs"] => Part::Note,
        ["objects", "pack", name] if name.starts_with("multi-pack-index") => Part::Note,
        ["objects", ..] | ["lfs", "objects", ..] => Part::Object,
        [name] if name.starts_with("sharedindex.") => Part::Object,
        ["packed-refs"] | ["reftable", "tables.list"] => Part::PackedReferences,
        // Git reads only the tables that the list names, and never changes one.
        ["reftable", _] => Part::Object,
        ["refs", ..] | ["HEAD"] => Part::Reference,
        ["index"] => Part::Index,
        [name, ..] if NOTES.contains(&name) => Part::Note,
        _ => Part::Other,
    };
    Some(Place { repository, directory, part })
}

fn within_its_directory<'n>(mut names: &'n [&'n OsStr]) -> &'n [&'n OsStr] {
    let is_an_entry = |name: &&OsStr| ENTRIES.iter().chain(&NOTES).any(|entry| name == entry);
    loop {
        names = match names {
            [first, _, rest @ ..] if *first == "worktrees" && !rest.is_empty() => rest,
            [first, _, rest @ ..] if *first == "modules" => match rest.iter().position(is_an_entry)
            {
                Some(start) => &rest[start..],
                None => return names,
            },
            _ => return names,
        };
    }
}

/// The git directory that has the objects and the configuration for `directory`, which may be a linked work tree's.
pub(super) fn common_of(directory: &Path) -> &Path {
    let all =
        directory.parent().filter(|it| it.ends_with("worktrees") && !directory.ends_with(".git"));
    all.and_then(Path::parent).unwrap_or(directory)
}

impl Place<'_> {
    /// Whether `path` is one of the tables of references, or their list.
    pub(super) fn is_of_the_tables(&self, path: &Path) -> bool {
        path.parent()
            .is_some_and(|parent| parent == self.directory.join(super::reftable::DIRECTORY))
    }
}

/// The unfinished command of git's whose state the file at `path` keeps, if it is such a file.
pub(super) fn operation_of(place: Place<'_>, path: &Path) -> Option<&'static str> {
    Some(match path.strip_prefix(place.directory).ok()?.iter().next()?.to_str()? {
        "rebase-merge" | "rebase-apply" => "a rebase",
        "MERGE_HEAD" => "a merge",
        "CHERRY_PICK_HEAD" | "REVERT_HEAD" | "sequencer" => "a cherry-pick or a revert",
        name if name.starts_with("BISECT_") => "a bisection",
        _ => return None,
    })
}

/// Whether git makes a file of this name only for the moment. One that came back would block it.
pub(super) fn is_passing(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    let starts = ["tmp_obj_", "tmp_pack_", "tmp_idx_", "tmp_rev_", ".tmp-", "fsmonitor--daemon"];
    name.ends_with(b".lock")
        || name == b"gc.pid"
        || starts.iter().any(|start| name.starts_with(start.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_belongs_to_the_innermost_git_directory() {
        for (path, directory, part) in [
            ("/p/.git/refs/heads/index", "/p/.git", Part::Reference),
            ("/p/.git/logs/refs/stash", "/p/.git", Part::Other),
            ("/p/.git/logs/HEAD", "/p/.git", Part::Note),
            ("/p/.git/worktrees/w/index", "/p/.git/worktrees/w", Part::Index),
            ("/p/.git/worktrees/w", "/p/.git", Part::Other),
            ("/p/.git/modules/lib/a/objects/ab/cd", "/p/.git/modules/lib/a", Part::Object),
            (
                "/p/.git/modules/a/modules/b/packed-refs",
                "/p/.git/modules/a/modules/b",
                Part::PackedReferences,
            ),
            ("/bare/objects/pack/pack-1.pack", "/bare", Part::Object),
        ] {
            let repository = if path.starts_with("/bare") { "/bare" } else { "/p/.git" };
            let place = place_of(path.as_ref(), repository.as_ref()).unwrap();
            assert_eq!((place.directory, place.part), (directory.as_ref(), part), "{path}");
        }
    }
}
