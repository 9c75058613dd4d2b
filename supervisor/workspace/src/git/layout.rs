//! Where a work tree's git directories are, and how a session gets them.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_policy::{
    Access, Bind, Content, Entry, FsCache, Kind, Origin, Plan, ProtectedPaths, Resolved, Role, View,
};
use pinfold_sys::Directory;

use super::{as_path, config, path_in, pointer_in};
use crate::HostFiles;
use crate::memo::Memo;

/// Each of the other work trees costs a mount. Past this many, one mount covers them all, and
/// `git worktree add` fails for it.
const MOST_SEPARATE_MOUNTS: usize = 32;

pub(crate) const HOOKS_ARE_READ_ONLY: Origin = Origin::Automatic("git runs its hooks outside");

const OTHER_TREE: Origin = Origin::Automatic("it belongs to another work tree");

/// The name of each linked work tree's git directory, and where the tree is.
type Linked = Arc<[(OsString, PathBuf)]>;

static LINKED: Memo<Linked> = Memo::new();

#[derive(Debug)]
pub(crate) struct Layout {
    /// Holds this work tree's `HEAD` and index.
    pub(crate) own: Resolved,
    /// Holds the objects, references and configuration. Often the same.
    pub(crate) common: Resolved,
    linked: Linked,
}

/// A repository can say anything, so a git directory outside `root` counts only if it points back.
/// The error is one that does not.
pub(crate) fn find(
    root: &Path,
    places: &ProtectedPaths,
    fs_cache: &FsCache<'_>,
) -> Result<Option<Layout>, PathBuf> {
    let Ok(dot_git) = fs_cache.resolve(&root.join(".git")) else { return Ok(None) };
    let own = match dot_git.status.kind {
        Kind::Directory => Some(dot_git),
        _ => (fs_cache.read(&dot_git.real).ok())
            .and_then(|content| fs_cache.resolve(&root.join(pointer_in(&content)?)).ok()),
    };
    let Some(own) = own.filter(|own| own.status.kind == Kind::Directory) else { return Ok(None) };

    let common = if own.real.starts_with(root) || is_submodule_of(root, &own.real, fs_cache) {
        Some(own.clone())
    } else {
        common_of_linked(root, &own.real, fs_cache)
    };
    let common = common.filter(|common| places.objection_to_workspace(&common.real).is_none());
    let common = common.ok_or_else(|| own.real.clone())?;
    let linked = linked_trees(&common.real.join("worktrees"), fs_cache).unwrap_or_default();
    Ok(Some(Layout { own, common, linked }))
}

fn is_submodule_of(root: &Path, git_directory: &Path, fs_cache: &FsCache<'_>) -> bool {
    let settings =
        fs_cache.read(&git_directory.join("config")).ok().and_then(|c| config::parse(&c));
    let work_tree = settings.into_iter().flatten().rfind(|setting| setting.is("core", "worktree"));
    work_tree
        .is_some_and(|path| fs_cache.locate(&git_directory.join(as_path(path.bytes()))) == root)
}

/// Goes by where the directory really lies, not by what its `commondir` claims.
fn common_of_linked(root: &Path, own: &Path, fs_cache: &FsCache<'_>) -> Option<Resolved> {
    let common = own.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?;
    fs_cache
        .status(&common.join("HEAD"))
        .and_then(|_| fs_cache.status(&common.join("objects")))
        .ok()?;
    (tree_of(own, fs_cache)? == root).then(|| fs_cache.resolve(common).ok())?
}

fn tree_of(linked: &Path, fs_cache: &FsCache<'_>) -> Option<PathBuf> {
    let dot_git = linked.join(path_in(&fs_cache.read(&linked.join("gitdir")).ok()?));
    Some(fs_cache.locate(dot_git.parent()?))
}

fn linked_trees(worktrees: &Path, fs_cache: &FsCache<'_>) -> std::io::Result<Linked> {
    LINKED.get(Directory::open(worktrees)?.as_fd(), || {
        let listing = fs_cache.list(worktrees);
        let tree =
            |name: &OsString| Some((name.clone(), tree_of(&worktrees.join(name), fs_cache)?));
        Ok(listing.iter().filter_map(|(name, _)| tree(name)).collect())
    })
}

/// A read-only mount for the git directory of each work tree outside `root` that `plan` lets a session write.
pub fn unprotected_work_trees(plan: &Plan, root: &Path) -> Vec<Entry> {
    let fs_cache = FsCache::new(&HostFiles);
    let is_writable = |path: &Path| {
        let bind = plan
            .entry_for(path)
            .and_then(|entry| entry.bind().filter(|bind| bind.source == entry.at));
        bind.is_some_and(|bind| bind.access == Access::Write)
    };
    let own = fs_cache
        .read(&root.join(".git"))
        .ok()
        .and_then(|pointer| Some(root.join(pointer_in(&pointer)?)));
    let worktrees = own
        .and_then(|own| Some(fs_cache.locate(&own).parent()?.to_owned()))
        .unwrap_or_else(|| root.join(".git/worktrees"));
    let protection = |name: &OsString| {
        let found = fs_cache
            .resolve(&worktrees.join(name))
            .ok()
            .filter(|found| found.hops.is_empty() && is_writable(&found.real))?;
        let tree = tree_of(&found.real, &fs_cache).filter(|tree| !is_writable(tree))?;
        let pointer = fs_cache.read(&tree.join(".git")).ok()?;
        let bind = Bind {
            source: found.real.clone(),
            identity: found.status.identity,
            kind: found.status.kind,
            access: Access::Read,
            role: Role::Personal,
            pins: Vec::new(),
            layer: None,
        };
        let points_back = fs_cache.locate(&tree.join(pointer_in(&pointer)?)) == found.real;
        points_back.then_some(Entry {
            at: found.real,
            content: Content::Host(bind),
            origin: Some(OTHER_TREE),
        })
    };
    fs_cache.list(&worktrees).iter().filter_map(|(name, _)| protection(name)).collect()
}

/// Lets a session write the git directories of the work trees that are in its private home.
pub fn open_work_trees(view: &mut Vec<Entry>, git_directories: &[PathBuf]) {
    let fs_cache = FsCache::new(&HostFiles);
    for git in git_directories {
        view.retain(|entry| entry.at != *git || entry.origin != Some(OTHER_TREE));
        let mut enclosing = view.iter().rev().filter(|entry| git.starts_with(&entry.at));
        let is_covered_with_all = enclosing.next().is_some_and(|it| it.origin == Some(OTHER_TREE))
            && enclosing.next().and_then(Entry::bind).is_some_and(|it| it.access == Access::Write);
        let found = fs_cache.resolve(git).ok().filter(|found| found.hops.is_empty());
        if let Some(found) = found.filter(|_| is_covered_with_all) {
            view.push(Entry::showing(git, &found, Access::Write, Role::Personal));
            view.sort_by(|one, other| one.at.cmp(&other.at));
        }
    }
}

impl Layout {
    pub(crate) fn has_linked_trees(&self) -> bool {
        !self.linked.is_empty()
    }

    /// The other stores of objects that `git clone --shared` or `--reference` relies on.
    pub(crate) fn alternates(&self, fs_cache: &FsCache<'_>) -> Vec<PathBuf> {
        let objects = self.common.real.join("objects");
        let listed = fs_cache.read(&objects.join("info/alternates")).unwrap_or_default();
        let lines = listed.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).take(8);
        let found = lines.filter_map(|line| fs_cache.resolve(&objects.join(as_path(line))).ok());
        found.map(|found| found.real).filter(|real| real.ends_with("objects")).collect()
    }

    pub(crate) fn trees_within(&self, root: &Path) -> impl Iterator<Item = &Path> {
        let trees = self.linked.iter().map(|(_, tree)| tree.as_path());
        trees.filter(move |tree| tree.starts_with(root) && *tree != root)
    }

    pub(crate) fn add_to(&self, root: &Path, view: &mut View<'_>) {
        let fs_cache = view.fs_cache;
        let plain = |path: &Path| fs_cache.resolve(path).ok().filter(|found| found.hops.is_empty());
        if !self.common.real.starts_with(root) {
            view.add_work(&self.common, &Origin::Automatic("the workspace's git directory"));
        }
        view.pin(&root.join(".git"));
        view.pin(&self.own.real);
        if let Some(pointer) = plain(&root.join(".git")).filter(|p| p.status.kind == Kind::File) {
            view.protect_by_default(&pointer, &Origin::Automatic("it says where git's files are"));
        }
        if let Some(hooks) = plain(&self.common.real.join("hooks")) {
            view.protect_by_default(&hooks, &HOOKS_ARE_READ_ONLY);
        }

        // The session cannot see the other work trees, so `git worktree prune` would delete them.
        let origin = OTHER_TREE;
        let worktrees = self.common.real.join("worktrees");
        let (ours, others): (Vec<_>, Vec<_>) =
            self.linked.iter().partition(|(_, tree)| tree.starts_with(root));
        if others.len() <= MOST_SEPARATE_MOUNTS {
            for found in others.iter().filter_map(|(name, _)| plain(&worktrees.join(name))) {
                view.protect_by_default(&found, &origin);
            }
        } else if let Some(all) = plain(&worktrees) {
            view.protect_by_default(&all, &origin);
            for found in ours.iter().filter_map(|(name, _)| plain(&worktrees.join(name))) {
                view.add_work(&found, &Origin::Automatic("the workspace's git directory"));
            }
        }
    }
}
