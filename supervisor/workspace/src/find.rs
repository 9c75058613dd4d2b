//! Finding the workspace, without running git, and putting it into a view.

use std::path::{Path, PathBuf};

use pinfold_policy::{Caller, FsCache, Kind, Origin, ProtectedPaths, Refusal, Resolved, View};

use crate::autorun::Listed;
use crate::git::layout::{self, Layout};
use crate::git::masks::GitMasks;
use crate::git::outside::personal::PatternFiles;
use crate::git::{GitSetup, IsAccepted};
use crate::secret_files::{self, SecretFile};
use crate::survey::{Extent, Survey};

const OTHER_DIRECTORY: &str = "run from a project directory, or name one with --workspace";

/// A directory that has been checked and may be a workspace.
#[derive(Debug)]
pub struct Workspace {
    root: Resolved,
    start: PathBuf,
    git: Result<Option<Layout>, PathBuf>,
    /// The work tree that it is only a part of, if it has no repository of its own.
    outer_tree: Option<PathBuf>,
}

/// What comes of [`Workspace::furnish`].
pub struct Furnished {
    pub notices: Vec<String>,
    pub git: GitSetup,
}

impl Workspace {
    /// The directory that was `named`, else the enclosing work tree, else the current directory.
    pub fn find(
        named: Option<&Path>,
        caller: &Caller,
        places: &ProtectedPaths,
        fs_cache: &FsCache<'_>,
    ) -> Result<Self, Refusal> {
        let current = fs_cache.locate(&caller.directory);
        let is_work_tree = |directory: &&Path| {
            // Someone else's `.git` says nothing of where the caller's project ends.
            fs_cache
                .status(&directory.join(".git"))
                .is_ok_and(|git| git.owner == caller.account.uid)
        };
        let enclosing = |inner: &Path| {
            let top = inner.ancestors().find(is_work_tree)?;
            // A home that is itself a repository does not make a project of all that it holds.
            places.objection_to_workspace(top).is_none().then(|| top.to_owned())
        };
        let path = match named {
            Some(named) => caller.absolute(named, &caller.directory),
            None => enclosing(&current).unwrap_or_else(|| current.clone()),
        };

        let refuse = |path: &Path, why: &str| {
            let cause = format!("cannot use {} as a workspace: {why}", caller.show(path));
            Refusal::new(cause, OTHER_DIRECTORY)
        };
        let root = fs_cache.resolve(&path).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => refuse(&path, "it does not exist"),
            _ => refuse(&path, &error.to_string()),
        })?;
        if root.status.kind != Kind::Directory {
            return Err(refuse(&path, "it is not a directory"));
        }
        if let Some(why) = places.objection_to_workspace(&root.real) {
            return Err(refuse(&root.real, &why));
        }
        let start = if current.starts_with(&root.real) { current } else { root.real.clone() };
        let git = layout::find(&root.real, places, fs_cache);
        let outer_tree = enclosing(&root.real).filter(|top| *top != root.real);
        Ok(Self { root, start, git, outer_tree })
    }

    pub fn root(&self) -> &Path {
        &self.root.real
    }

    /// Where the command starts: the current directory, if that lies in the workspace.
    pub fn start(&self) -> &Path {
        &self.start
    }

    /// What the work trees of one repository have in common. They share a private home.
    pub fn repository(&self) -> &Path {
        let Ok(Some(layout)) = &self.git else { return self.root() };
        let common = &layout.common.real;
        common.parent().filter(|_| common.ends_with(".git")).unwrap_or(common)
    }

    /// The workspace, and its git directory if that lies elsewhere.
    pub fn directories(&self) -> Vec<PathBuf> {
        let git = self
            .git
            .iter()
            .flatten()
            .map(|layout| &*layout.common.real)
            .filter(|git| !git.starts_with(self.root()));
        [self.root()].into_iter().chain(git).map(Path::to_owned).collect()
    }

    /// Shows the workspace, and its git directory if that lies elsewhere.
    pub fn add_to(&self, view: &mut View<'_>) {
        view.add_work(&self.root, &Origin::Automatic("the workspace"));
        if let Ok(Some(layout)) = &self.git {
            layout.add_to(self.root(), view);
        }
    }

    /// Looks at all that the session works in, and masks the files of secrets there. Call it once all grants
    /// are in the view.
    pub fn survey(
        view: &mut View<'_>,
        listed: &Listed,
        masked_before: Vec<(PathBuf, secret_files::Format)>,
        can_mount: bool,
    ) -> Result<(Survey, Vec<SecretFile>), Refusal> {
        let hidden = view.masks().into_iter().filter(|mask| mask.is_directory);
        let mut extent = Extent { tops: view.writable().into(), skipped: Vec::new() };
        for mask in hidden {
            extent.skipped.push(mask.path);
            extent.tops.extend(mask.granted);
        }
        let survey = Survey::take(&extent, listed).map_err(|error| {
            Refusal::new(
                format!("cannot look through the workspace: {error}"),
                "mend that, or list the directory under `files.hide` in a profile",
            )
        })?;
        let secret_files = secret_files::mask(&survey, masked_before, can_mount, view)?;
        Ok((survey, secret_files))
    }

    /// Supplies what git uses from outside the workspace. Call it once all grants are in the view.
    pub fn furnish(
        &self,
        view: &mut View<'_>,
        ssh_signing: bool,
        is_accepted: IsAccepted<'_>,
    ) -> Furnished {
        let (caller, git) = (view.caller, self.git_layout());
        let setup = GitSetup::supply(view, self.root(), git, ssh_signing, is_accepted);

        let mut notices = Vec::new();
        if let Some(git) = self.git.as_ref().err().filter(|git| !view.is_writable(git)) {
            let git = caller.show(git);
            notices.push(format!(
                "git will not work here: {git} does not point back at this workspace\n  \
                 if it is this project's git directory, add --write {git}"
            ));
        }
        if let Some(top) = self.outer_tree.as_ref().filter(|top| !view.shows(&top.join(".git"))) {
            let top = caller.show(top);
            view.tell_once(format!(
                "git will not work here: the workspace is only a part of the work tree {top}\n  to use git, make that the workspace"
            ));
        }
        // A session can write this list, so it is never granted unasked.
        for objects in git.map(|layout| layout.alternates(view.fs_cache)).unwrap_or_default() {
            if !view.shows(&objects) {
                let objects = caller.show(&objects);
                notices.push(format!(
                    "git borrows objects from {objects}; if you set that up, add --read {objects}"
                ));
            }
        }
        Furnished { notices, git: setup }
    }

    /// Keeps the session's git from staging a stand-in. Call it once the view is otherwise complete.
    pub fn keep_masks_out_of_git(
        &self,
        view: &mut View<'_>,
        patterns: &PatternFiles,
        has_mounts: bool,
    ) -> GitMasks {
        GitMasks::supply(view, self.root(), patterns, has_mounts)
    }

    /// The git directory that has the repository's objects, references and configuration.
    pub fn git_directory(&self) -> Option<&Path> {
        self.git_layout().map(|layout| &*layout.common.real)
    }

    pub(crate) fn git_layout(&self) -> Option<&Layout> {
        self.git.as_ref().ok()?.as_ref()
    }

    /// The work trees that have auto-run files, whatever else git knows of.
    pub(crate) fn trees(&self) -> Vec<PathBuf> {
        let on_the_way = self.start.ancestors().take_while(|path| *path != self.root());
        let linked = self.git.iter().flatten().flat_map(|layout| layout.trees_within(self.root()));
        [self.root()].into_iter().chain(on_the_way).chain(linked).map(Path::to_owned).collect()
    }
}
