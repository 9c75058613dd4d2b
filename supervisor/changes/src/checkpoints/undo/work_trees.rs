//! Leaving alone what belongs to the repository's other work trees, and the branches that are in use.
//!
//! A session can write the branches of other work trees, and nothing shows whether it was the one who did.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use pinfold_sys::Directory;
use pinfold_workspace::autorun::Repository;
use pinfold_workspace::git::work_trees::registered;
use pinfold_workspace::git::{path_in, pointer_in};

use super::Spared;
use super::plan::Planner;
use crate::Blob;
use crate::checkpoints::git_parts::{Place, operation_of};
use crate::checkpoints::listing::{Entry, Item};
use crate::checkpoints::references::{
    self, Lookup, References, STASH, STASH_LOG, Value, branch_in,
};
use crate::git::REBASED_BRANCH;
use crate::left::is_in_a_private_home;

const LONGEST_POINTER: u64 = 4096;
const LARGEST_LOG: u64 = 16 << 20;

/// The main work tree keeps these in the directory that all work trees share.
const OF_THE_MAIN_TREE: [&str; 8] = [
    "HEAD",
    "ORIG_HEAD",
    "config.worktree",
    "index",
    "info/sparse-checkout",
    "logs/HEAD",
    "modules",
    "refs/bisect",
];

/// What the work trees outside the session's reach have.
#[derive(Default)]
pub(super) struct OtherTrees {
    /// Their git directories.
    directories: Vec<PathBuf>,
    /// Their own files among git's, and their branches.
    paths: Vec<PathBuf>,
    /// The stash and its log, if one of them has stashed during the turns.
    doubted: Vec<PathBuf>,
}

impl Planner<'_> {
    pub(super) fn find_other_work_trees(&mut self, references: &References<'_>) -> io::Result<()> {
        let Some(Repository { own, common }) = &self.trees.setting.scope.repository else {
            return Ok(());
        };
        let all = common.join("worktrees");
        let names = Directory::open(&all).and_then(|it| it.entries()).unwrap_or_default();
        let with_a_tree = registered(common);
        let has_a_tree = |git: &Path| with_a_tree.iter().any(|it| it.git == git);
        let mut others = OtherTrees::default();
        for git in names.into_iter().map(|(name, _)| all.join(name)) {
            if self.is_elsewhere(&git) {
                others.directories.push(git.clone());
                others.paths.push(git);
            } else if self.is_new(&git) && has_a_tree(&git) && is_in_a_private_home(&git) {
                // No checkpoint has its files, and they would be useless without this directory.
                if self.is_named(&git) {
                    self.plan.spared.insert(git.clone(), Spared::LeftBeside);
                }
                others.paths.push(git);
            }
        }
        if own != common {
            others.directories.push(common.clone());
            others.paths.extend(OF_THE_MAIN_TREE.map(|it| common.join(it)));
        }
        // A checkpoint has nothing of what the session could not write.
        let on_the_host = |path: &Path| self.on_the_host(path);
        // The `HEAD` of a bare repository names a branch too, which one of its work trees may have.
        let own_branch = branch_in(&references.value(&own.join("HEAD"), &on_the_host)?);
        let mut branches = Vec::new();
        for git in &others.directories {
            let head = branch_in(&references.value(&git.join("HEAD"), &on_the_host)?);
            branches.extend(head);
            branches.extend(self.rebased_in(git, &on_the_host)?);
        }
        branches.retain(|branch| Some(branch) != own_branch.as_ref());
        for branch in &branches {
            others.paths.extend([common.join(branch), common.join("logs").join(branch)]);
        }
        let stash_log = common.join(STASH_LOG);
        if self.has_stashed_on(&branches, &stash_log)? {
            others.doubted = vec![common.join(STASH), stash_log];
        }
        self.others = others;
        Ok(())
    }

    /// Whether the linked work tree with this git directory exists, and lies outside the session's reach.
    fn is_elsewhere(&self, git: &Path) -> bool {
        let read = |path: &Path| pinfold_sys::read_real(path, LONGEST_POINTER).unwrap_or_default();
        let pointer = git.join(path_in(&read(&git.join("gitdir"))));
        let Ok(pointer) = pointer.canonicalize() else { return false };
        // A session can write git's side of this link, and not the work tree's.
        let named = pointer_in(&read(&pointer)).map(|it| pointer.with_file_name(it));
        !pointer.parent().is_some_and(|top| self.trees.setting.scope.exposes(top))
            && named.and_then(|it| it.canonicalize().ok()).is_some_and(|it| it == git)
    }

    fn on_the_host(&self, path: &Path) -> io::Result<Option<Entry>> {
        if let Some(entry) = self.now(path)? {
            return Ok(Some(entry));
        }
        let Ok(file) = pinfold_sys::open_real_file(path) else { return Ok(None) };
        let item = Item::File { mode: 0o644, blob: self.trees.store.add(&file)? };
        Ok(Some(Entry::unwritten(path.as_os_str(), item)))
    }

    fn rebased_in(&self, git: &Path, lookup: Lookup<'_>) -> io::Result<Option<PathBuf>> {
        for file in REBASED_BRANCH {
            if let Some(name) =
                self.trees.content(lookup(&git.join(file))?.as_ref(), LONGEST_POINTER)?
            {
                return Ok(references::name_in(name.trim_ascii_end()).map(PathBuf::from));
            }
        }
        Ok(None)
    }

    /// Whether a stash that came during the turns was made on one of `branches`, as its message says.
    fn has_stashed_on(&self, branches: &[PathBuf], log: &Path) -> io::Result<bool> {
        let Some(course) = self.choice.courses.files.get(log) else { return Ok(false) };
        let text = |entry: &Option<Entry>| {
            let content = self.trees.content(entry.as_ref(), LARGEST_LOG)?.unwrap_or_default();
            io::Result::Ok(String::from_utf8_lossy(&content).into_owned())
        };
        let (earlier, later) = (text(course.first())?, text(course.last())?);
        // Git rewrites a line's first word when the stash before it is dropped.
        let entry_in = |line| str::split_once(line, ' ').map(|(_, entry)| entry);
        let earlier: HashSet<&str> = earlier.lines().filter_map(entry_in).collect();
        let new = later.lines().filter_map(entry_in).filter(|entry| !earlier.contains(entry));
        let mut made_on = new.filter_map(|entry| {
            let (_, message) = entry.split_once('\t')?;
            let rest = message.strip_prefix("WIP on ").or(message.strip_prefix("On "))?;
            Some(Path::new("refs/heads").join(rest.split_once(':')?.0))
        });
        Ok(made_on.any(|branch| branches.contains(&branch)))
    }

    pub(super) fn is_foreign(&self, path: &Path) -> bool {
        self.others.paths.iter().any(|foreign| path.starts_with(foreign))
    }

    /// Whether another work tree may have made what seems to be the turns' change.
    pub(super) fn is_doubted(&self, path: &Path) -> bool {
        self.others.doubted.iter().any(|doubted| doubted == path)
    }

    /// Whether `path` belongs to a rebase, a merge or the like in another work tree, which has not been wiped.
    pub(super) fn is_a_foreign_operation(&self, path: &Path) -> io::Result<bool> {
        let place = self.trees.setting.place_of(path).filter(|place| {
            operation_of(*place, path).is_some()
                && (self.others.directories.iter().any(|git| git == place.directory)
                    || self.is_foreign(path))
        });
        place.map_or(Ok(false), |place| Ok(self.now(&place.directory.join("HEAD"))?.is_some()))
    }

    /// Whether the `HEAD` at `path` would name, with this value, a branch that another work tree has.
    pub(super) fn would_share_a_branch(&self, path: &Path, value: &Value) -> bool {
        let repository = self.trees.setting.scope.repository.as_ref();
        let own = repository.filter(|it| path == it.own.join("HEAD"));
        own.zip(branch_in(value))
            .is_some_and(|(it, branch)| self.is_foreign(&it.common.join(branch)))
    }

    /// The git directory of a work tree that will use the branch at `path`, and did not in the checkpoint `then`. If
    /// the branch moved, that tree's files would no longer be those of its commit, or its rebase could not end.
    pub(super) fn work_tree_taking_up(
        &self,
        path: &Path,
        then: Blob,
        references: &References<'_>,
    ) -> io::Result<Option<PathBuf>> {
        let Some(Place { directory, .. }) = self.trees.setting.place_of(path) else {
            return Ok(None);
        };
        let work_trees = directory.join("worktrees");
        let mut all = vec![directory.to_owned()];
        if let Some(listing) = self.now(&work_trees)?.and_then(|entry| entry.listing()) {
            all.extend(self.trees.entries(listing)?.iter().map(|it| work_trees.join(&it.name.0)));
        }
        let is_it = |branch: Option<PathBuf>| branch.is_some_and(|it| directory.join(it) == path);
        let earlier = |path: &Path| self.trees.entry_at(then, path);
        let planned = |path: &Path| self.plan.entry_at(self.trees, path);
        // The turns themselves may have left the branch or ended its rebase, and the undo returns to that.
        let staying = |path: &Path| {
            if self.plan.wanted.contains_key(path) { Ok(None) } else { self.now(path) }
        };
        for git in all {
            let head = git.join("HEAD");
            let planned_head = match self.values.get(&head) {
                Some(value) => value.clone(),
                None => references.value(&head, &planned)?,
            };
            let course = self.choice.courses.references.get(&head);
            let has_switched = !course.is_some_and(|course| is_it(branch_in(course.first())))
                && is_it(branch_in(&planned_head))
                && !is_it(branch_in(&references.value(&head, &earlier)?));
            let is_rebasing =
                is_it(self.rebased_in(&git, &staying)?) && !is_it(self.rebased_in(&git, &earlier)?);
            if has_switched || is_rebasing {
                return Ok(Some(git));
            }
        }
        Ok(None)
    }
}
