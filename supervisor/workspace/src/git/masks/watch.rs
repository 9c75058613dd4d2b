//! Telling the user when git's index has changed at a masked path during a session.

use std::path::{Path, PathBuf};

use pinfold_policy::{Access, Caller, Plan, Role};

use super::{GitMasks, Repository};
use crate::git::index::{self, Fingerprints};

/// How many paths one notice names.
const MOST_NAMED: usize = 10;

/// What each repository's index held at the masked paths when a session started.
pub struct IndexWatch(Vec<Watched>);

struct Watched {
    repository: Repository,
    /// The file on the host that the session's git writes. Under review, it is the private version.
    index: PathBuf,
    before: Option<Fingerprints>,
}

impl IndexWatch {
    /// Call it before the session's command starts.
    pub fn start(masks: GitMasks, plan: &Plan) -> Self {
        let watch = |repository: Repository| {
            let index = writable_source(&repository.git_directory.join("index"), plan)?;
            let before = fingerprints(&repository, &index);
            Some(Watched { repository, index, before })
        };
        Self(masks.repositories.into_iter().filter_map(watch).collect())
    }

    /// What the user should be told, now that the session has ended. Blocks.
    pub fn notices(&self, caller: &Caller) -> Vec<String> {
        self.0.iter().filter_map(|watched| watched.notice(caller)).collect()
    }
}

impl Watched {
    fn notice(&self, caller: &Caller) -> Option<String> {
        let work_tree = caller.show(&self.repository.work_tree);
        let after = fingerprints(&self.repository, &self.index);
        let Some((before, after)) = self.before.as_ref().zip(after) else {
            return Some(format!(
                "cannot read git's index in {work_tree}, to check that no hidden file was staged\n  \
                 check with `git status` and `git log --stat` before you reset or check out"
            ));
        };
        let changed: Vec<String> = (self.repository.masks.iter())
            .filter_map(|mask| mask.path.strip_prefix(&self.repository.work_tree).ok())
            .filter(|path| before.get(*path) != after.get(*path))
            .map(|path| caller.show(path))
            .collect();
        let mut names = changed[..changed.len().min(MOST_NAMED)].join(", ");
        if changed.len() > MOST_NAMED {
            names += &format!(" and {} more", changed.len() - MOST_NAMED);
        }
        // The user may have staged the real file outside meanwhile, so this blames nobody.
        (!changed.is_empty()).then(|| {
            format!(
                "git's index in {work_tree} has changed for what the session could not see: {names}\n  \
                 unless you did that, git may have recorded a stand-in, and a checkout or a reset would write it over your file\n  \
                 copy your file elsewhere, then undo that change in the index and in any new commit"
            )
        })
    }
}

/// Where on the host the session's writes to `path` go, if it can write there.
fn writable_source(path: &Path, plan: &Plan) -> Option<PathBuf> {
    let entry = plan.entry_for(path)?;
    let bind =
        entry.bind().filter(|bind| bind.access == Access::Write && bind.role != Role::Home)?;
    Some(bind.source.join(path.strip_prefix(&entry.at).ok()?))
}

/// A granted path has a fingerprint of its own, so that its changes do not count for the mask around it.
fn fingerprints(repository: &Repository, index: &Path) -> Option<Fingerprints> {
    let paths = repository.masks.iter().flat_map(|mask| mask.granted.iter().chain([&mask.path]));
    let relative = paths.filter_map(|path| path.strip_prefix(&repository.work_tree).ok());
    index::fingerprints(index, relative)
}
