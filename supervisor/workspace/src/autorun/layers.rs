//! Which auto-run files and files of secrets a session gets private copies of.
//!
//! A private layer is a mount, so it needs something to be mounted on, and that cannot be removed from
//! inside. So there is none for a tracked file at the top, which git replaces to switch branch.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use pinfold_policy::os_text;
use pinfold_policy::profile::{Profile, is_in_a_mixed_directory};
use pinfold_policy::{Access, Entry, FsCache, Kind};
use serde::{Deserialize, Serialize};

use super::Listed;
use super::git_routes::is_only_for_hooks;
use crate::Workspace;
use crate::git::layout::{HOOKS_ARE_READ_ONLY, Layout};
use crate::git::{as_path, config, index};
use crate::secret_files::{Format, MASKED, SecretFile};

/// Claude Code makes whole work trees here. They are the host's, as any other directory is.
pub(crate) const SHARED: &str = ".claude/worktrees";
const SHARED_NAME: &str = "worktrees";

/// An empty file at the top of a layer, which the session's git ignores. Git does not try to remove a
/// directory that holds one. It would fail to, and so would `git stash --include-untracked`.
pub const LAYER_MARKER: &str = ".pinfold-layer";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer {
    #[serde(with = "os_text")]
    pub path: PathBuf,
    pub kind: LayerKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LayerKind {
    Directory,
    File,
    /// Git replaces this file by renaming, so the session sees a link to its copy.
    GitConfig,
}

impl Layer {
    /// Whether a session has its own copy of `path`.
    pub fn covers(&self, path: &Path) -> bool {
        // This is asked for every file of a layer, and comparing bytes is much quicker than components.
        let rest = path
            .as_os_str()
            .as_encoded_bytes()
            .strip_prefix(self.path.as_os_str().as_encoded_bytes());
        match rest {
            Some([]) => true,
            Some([b'/', within @ ..]) => {
                !within.starts_with(SHARED_NAME.as_bytes())
                    || !self.shared_directory().is_some_and(|it| path.starts_with(it))
            }
            _ => false,
        }
    }

    /// Whether its copy gets a [`LAYER_MARKER`]. A shared directory serves as one.
    pub fn needs_a_marker(&self) -> bool {
        self.kind == LayerKind::Directory
            && self.shared_directory().is_none()
            && self.path.iter().all(|name| name != ".git")
    }

    /// The directory within it that stays the host's.
    pub fn shared_directory(&self) -> Option<PathBuf> {
        let (outer, inner) = SHARED.split_once('/')?;
        (self.kind == LayerKind::Directory && self.path.ends_with(outer))
            .then(|| self.path.join(inner))
    }
}

impl Workspace {
    /// Lets the session write git's hooks. Only for one that has a private copy of them.
    pub fn unprotect_hooks(view: &mut Vec<Entry>) {
        view.retain(|entry| entry.origin != Some(HOOKS_ARE_READ_ONLY));
    }

    /// Lets the session write git's hooks, if they are in `directory`. The guard still holds a change.
    pub fn unprotect_hooks_in(directory: &Path, view: &mut Vec<Entry>) {
        view.retain(|entry| {
            entry.origin != Some(HOOKS_ARE_READ_ONLY) || !entry.at.starts_with(directory)
        });
    }

    /// The layers that a session with this view could have. A directory is listed even if it is absent.
    pub fn layers(
        &self,
        view: &[Entry],
        profile: &Profile,
        secret_files: &[SecretFile],
        fs_cache: &FsCache<'_>,
    ) -> Vec<Layer> {
        let git = self.git_layout();
        let mut names: BTreeSet<PathBuf> = BTreeSet::new();
        for (pattern, _) in profile.each(|file| &file.autorun.files) {
            // A name with an extension is that of a file, and is found below if it is there.
            let top = pattern.relative().and_then(top_to_cover);
            names.extend(top.filter(|top| top.extension().is_none()));
        }
        let listing = fs_cache.list(self.root());
        let listed = Listed::of(profile);
        let present = listing.iter().map(|(name, _)| Path::new(name));
        names.extend(present.filter(|name| listed.naming(name).is_some()).filter_map(top_to_cover));
        names.extend(git.and_then(|git| hooks_at_the_top(git, fs_cache)));

        let is_tracked = |name: &Path| {
            git.is_some_and(|git| {
                let index = index::summarize(&git.own.real.join("index"));
                index.incomplete || index.top_files.contains(name.as_os_str())
            })
        };
        let kind_at = |path: &Path| fs_cache.status(path).ok().map(|status| status.kind);
        let mut layers = Vec::new();
        for name in names {
            let path = self.root().join(&name);
            match kind_at(&path) {
                None | Some(Kind::Directory) => {
                    layers.push(Layer { path, kind: LayerKind::Directory })
                }
                Some(Kind::File) if !is_tracked(&name) => {
                    layers.push(Layer { path, kind: LayerKind::File })
                }
                Some(_) => {}
            }
        }
        if let Some(git) = git {
            let config = git.common.real.join("config");
            if kind_at(&config) == Some(Kind::File) {
                layers.push(Layer { path: config, kind: LayerKind::GitConfig });
            }
            let hooks = git.common.real.join("hooks");
            if matches!(kind_at(&hooks), None | Some(Kind::Directory)) {
                layers.push(Layer { path: hooks, kind: LayerKind::Directory });
            }
        }
        for SecretFile { path, format, .. } in secret_files.iter().filter(|it| it.is_editable) {
            if !layers.iter().any(|layer| layer.covers(path)) {
                let is_gits = *format == Format::GitConfig;
                let kind = if is_gits { LayerKind::GitConfig } else { LayerKind::File };
                layers.push(Layer { path: path.clone(), kind });
            }
        }
        // A layer takes the place of a mask, unless a rule has made the file read-only too.
        let yields = |entry: &Entry| {
            entry.origin == Some(MASKED)
                && secret_files.iter().any(|it| it.is_editable && it.path == entry.at)
        };
        layers.retain(|layer| {
            let deciding =
                view.iter().rfind(|entry| layer.path.starts_with(&entry.at) && !yields(entry));
            deciding.and_then(Entry::bind).is_some_and(|bind| bind.access == Access::Write)
        });
        layers
    }
}

/// Whether a directory that is made for this path of the workspace's gets a layer in the next session.
pub fn would_get_a_layer(within: &Path) -> bool {
    top_to_cover(within).is_some_and(|top| top != within)
}

/// A tool's own directory, such as `.vscode`, is covered whole. One such as `src` is not.
fn top_to_cover(listed: &Path) -> Option<PathBuf> {
    let Some(Component::Normal(top)) = listed.components().next() else { return None };
    let is_a_tools = top.as_encoded_bytes().starts_with(b".");
    (!is_in_a_mixed_directory(listed) && (is_a_tools || listed == top)).then(|| top.into())
}

fn hooks_at_the_top(git: &Layout, fs_cache: &FsCache<'_>) -> Option<PathBuf> {
    let settings = config::parse(&fs_cache.read(&git.common.real.join("config")).ok()?)?;
    let setting = settings.iter().rfind(|setting| setting.is("core", "hookspath"))?;
    let path = as_path(setting.bytes());
    let path = path.strip_prefix(".").unwrap_or(path);
    top_to_cover(path).filter(|top| top == path && is_only_for_hooks(top))
}
