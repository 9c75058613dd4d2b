//! The repositories whose settings and hooks come along: the workspace's, and its submodules'.

use std::path::{Path, PathBuf};

use pinfold_policy::{Kind, View};

use crate::git::layout::Layout;
use crate::git::{as_path, config, quoting};
use crate::without_dots;

/// Each costs a launch a little, and a session can make directories without end.
const MOST_MODULE_DIRECTORIES: usize = 512;

#[derive(Clone, Debug)]
pub(super) struct Repository {
    pub(super) work_tree: PathBuf,
    /// The git directory with this work tree's `HEAD`.
    pub(super) own: PathBuf,
    /// The one with the configuration and the hooks.
    pub(super) common: PathBuf,
    /// The path by which the caller's shell came to the work tree, if that has a link in it.
    pub(super) spelling: Option<PathBuf>,
}

/// The workspace's comes first. It is there even if the session has yet to make it.
pub(super) fn find(view: &View<'_>, workspace: &Path, layout: Option<&Layout>) -> Vec<Repository> {
    let mut first = Repository::at(workspace, &workspace.join(".git"));
    if let Some(layout) = layout {
        first.own.clone_from(&layout.own.real);
        first.common.clone_from(&layout.common.real);
    }
    if first.own == workspace.join(".git") {
        first.spelling = spelling_of(view, workspace);
    }
    let mut pending = vec![first.own.join("modules")];
    let mut repositories = vec![first];
    for _ in 0..MOST_MODULE_DIRECTORIES {
        let Some(directory) = pending.pop() else { return repositories };
        if !view.fs_cache.status(&directory).is_ok_and(|it| it.kind == Kind::Directory) {
            continue;
        }
        // A relative `core.hooksPath` starts there, so a session must not choose a place outside.
        let work_tree =
            work_tree_of_module(view, &directory).filter(|it| it.starts_with(workspace));
        if let Some(work_tree) = work_tree {
            repositories.push(Repository::at(&work_tree, &directory));
            pending.push(directory.join("modules"));
        } else if view.fs_cache.status(&directory.join("HEAD")).is_err() {
            let listing = view.fs_cache.list(&directory);
            pending.extend(listing.iter().map(|(name, _)| directory.join(name)));
        }
    }
    if !pending.is_empty() {
        view.add_notice(
            "the project has too many submodules to bring along the outside hooks and settings of each\n  \
             grant those that they need with --read"
                .into(),
        );
    }
    repositories
}

fn work_tree_of_module(view: &View<'_>, git_directory: &Path) -> Option<PathBuf> {
    let settings = config::parse(&view.fs_cache.read(&git_directory.join("config")).ok()?)?;
    let setting = settings.iter().rfind(|setting| setting.is("core", "worktree"))?;
    Some(without_dots(&git_directory.join(as_path(setting.bytes()))))
}

fn spelling_of(view: &View<'_>, workspace: &Path) -> Option<PathBuf> {
    let current = view.caller.path_variable("PWD").filter(|it| !it.starts_with(workspace))?;
    let leads_there = |above: &&Path| view.fs_cache.locate(above) == workspace;
    current.ancestors().find(leads_there).map(PathBuf::from)
}

impl Repository {
    pub(super) fn at(work_tree: &Path, git_directory: &Path) -> Self {
        Self {
            work_tree: work_tree.into(),
            own: git_directory.into(),
            common: git_directory.into(),
            spelling: None,
        }
    }

    /// The condition of an `includeIf` that holds in this work tree alone.
    pub(super) fn condition(&self) -> Vec<u8> {
        [b"gitdir:", &*quoting::glob(&self.own)].concat()
    }

    /// The conditions that hold in each of the repository's work trees.
    pub(super) fn conditions_for_all_trees(&self) -> [Vec<u8>; 2] {
        let common = [b"gitdir:", &*quoting::glob(&self.common)].concat();
        [[&common, &b"/worktrees/*"[..]].concat(), common]
    }
}
