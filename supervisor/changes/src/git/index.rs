//! Carrying a change of what is staged into the user's index, entry by entry.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::Duration;

use super::{Runner, input_file, text_of};

/// An editor's `git status` locks the index for a moment. So many tries are made, this far apart.
const TRIES: (usize, Duration) = (20, Duration::from_millis(100));

const GITLINK: &str = "160000";
const EMPTY_BLOBS: [&str; 2] = ["e69de29bb2d1d643", "473a0f4c3be8a936"];

#[derive(Clone, Debug, PartialEq, Eq)]
struct Staged {
    /// Whether a sparse checkout leaves it out of the work tree.
    is_skipped: bool,
    mode: String,
    id: String,
    /// It is 0, but for the sides of a conflict.
    stage: String,
}

/// For each path, what it is to have in the index. One that has nothing is removed.
#[derive(Default)]
pub(crate) struct IndexChanges(BTreeMap<Vec<u8>, Vec<Staged>>);

impl IndexChanges {
    /// Where the user has staged something too, theirs stays. `size_of` gives a file's size in the private
    /// version.
    pub(crate) fn between(
        base: &Runner,
        session: &Runner,
        host: &Runner,
        size_of: impl Fn(&Path) -> Option<u64>,
    ) -> io::Result<Self> {
        let (base, theirs, users) = (read(base)?, read(session)?, read(host)?);
        let mut changes = BTreeMap::new();
        for path in base.keys().chain(theirs.keys()) {
            let wanted = theirs.get(path);
            if wanted == base.get(path) || users.get(path) != base.get(path) {
                continue;
            }
            // `git add --intent-to-add` shows as an empty file, which must not be staged as one.
            let is_empty = |it: &Vec<Staged>| {
                it.iter().any(|it| EMPTY_BLOBS.iter().any(|id| it.id.starts_with(id)))
            };
            let is_only_intended = !base.contains_key(path)
                && wanted.is_some_and(is_empty)
                && size_of(Path::new(&text_of(path).0)).is_some_and(|size| size > 0);
            if !is_only_intended {
                changes.insert(path.clone(), wanted.cloned().unwrap_or_default());
            }
        }
        Ok(Self(changes))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The objects that the new entries need.
    pub(crate) fn ids(&self) -> impl Iterator<Item = &String> {
        self.0.values().flatten().filter(|staged| staged.mode != GITLINK).map(|staged| &staged.id)
    }

    /// `digits` is the length of the repository's ids.
    pub(crate) fn write(&self, host: &Runner, scratch: &Path, digits: usize) -> io::Result<()> {
        let mut entries = Vec::new();
        let mut skipped = Vec::new();
        // Removals come first, since a file may be taking the place of a directory.
        for path in self.0.keys() {
            entries.extend([format!("0 {:0digits$}\t", 0).as_bytes(), path, b"\0"].concat());
        }
        for (path, wanted) in &self.0 {
            for Staged { is_skipped, mode, id, stage } in wanted {
                entries.extend([format!("{mode} {id} {stage}\t").as_bytes(), path, b"\0"].concat());
                skipped.extend(is_skipped.then(|| [path, &b"\0"[..]].concat()).unwrap_or_default());
            }
        }
        update(host, scratch, &["--index-info"], &entries)?;
        update(host, scratch, &["--skip-worktree", "--stdin"], &skipped)
    }
}

fn update(host: &Runner, scratch: &Path, options: &[&str], input: &[u8]) -> io::Result<()> {
    if input.is_empty() {
        return Ok(());
    }
    let arguments = [&["update-index", "-z"], options].concat();
    let run = || host.run_on(&arguments, input_file(scratch, input)?).map(drop);
    for _ in 1..TRIES.0 {
        if run().is_ok() {
            return Ok(());
        }
        std::thread::sleep(TRIES.1);
    }
    run()
}

fn read(git: &Runner) -> io::Result<BTreeMap<Vec<u8>, Vec<Staged>>> {
    let mut entries: BTreeMap<Vec<u8>, Vec<Staged>> = BTreeMap::new();
    // An entry is "TAG MODE ID STAGE", a tab, and its path.
    for entry in git.run(&["ls-files", "-z", "--stage", "-t"])?.split(|&byte| byte == 0) {
        let Some(tab) = entry.iter().position(|&byte| byte == b'\t') else { continue };
        let fields = String::from_utf8_lossy(&entry[..tab]);
        let [tag, mode, id, stage] = fields.split(' ').collect::<Vec<_>>()[..] else { continue };
        let staged = Staged {
            is_skipped: tag == "S",
            mode: mode.into(),
            id: id.into(),
            stage: stage.into(),
        };
        entries.entry(entry[tab + 1..].into()).or_default().push(staged);
    }
    Ok(entries)
}
