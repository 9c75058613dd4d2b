//! Keeping the stand-ins for masked files out of git's index, and so out of commits.
//!
//! Git would take a stand-in for the file, and a later checkout would write it over the real one.
//! There are three defences, and each covers the gap of the one before:
//!
//! 1. `wrapper.sh` comes first on the session's PATH, and makes git pass over the masked paths.
//! 2. For a git that is run without the wrapper, the session's git configuration ignores the masked
//!    files and sends them through `clean.sh`.
//! 3. For what neither stops, [`IndexWatch`] compares the index at the session's end.
//!
//! The first two are files, which PATH and the configuration name from the start. They exist only once something is
//! masked, which may be while the session runs.

mod configuration;
mod watch;

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use pinfold_policy::os_text::OsText;
use pinfold_policy::{Content, Entry, FsCache, Kind, Mask, Origin, Plan, Role, SUPPLIED, View};

use self::configuration::configuration;
pub use self::watch::IndexWatch;
use super::config::{self, Setting};
use super::outside::personal::PatternFiles;
use super::pointer_in;
use super::quoting;
use crate::HostFiles;

const ORIGIN: Origin = Origin::Automatic("it keeps hidden files out of git's index");

/// Its path and its text.
type SuppliedFile = (PathBuf, Vec<u8>);

/// The masks that git could pick up.
#[derive(Debug, Default, Clone)]
pub struct GitMasks {
    repositories: Vec<Repository>,
    /// The text of the caller's global ignore and attributes files.
    own_patterns: (Vec<u8>, Vec<u8>),
    /// The directory that must come first on the session's PATH. It exists only once something is masked.
    /// `None` where there is no git, which a wrapper would make seem installed.
    pub wrapper_directory: Option<PathBuf>,
}

#[derive(Debug, Clone)]
struct Repository {
    work_tree: PathBuf,
    /// The directory that holds this work tree's index.
    git_directory: PathBuf,
    masks: Vec<Mask>,
}

impl GitMasks {
    /// Has the session's git include the configuration. Adds that and the wrapper to `view`, if it has a mask that
    /// git could pick up. Only a session that `has_mounts` can gain a mask later.
    pub(crate) fn supply(
        view: &mut View<'_>,
        workspace: &Path,
        personal: &PatternFiles,
        has_mounts: bool,
    ) -> Self {
        let masks = view.masks();
        let repositories =
            group_by_repository(masks, workspace, |path| view.shows(path), view.fs_cache);
        let masks = Self {
            repositories,
            own_patterns: (personal.ignore_text(view), personal.attributes_text(view)),
            wrapper_directory: has_git(view).then(|| supplied("bin")),
        };
        for (at, text) in masks.files() {
            view.supply(&at, text, &ORIGIN);
        }
        // The last setting wins, so this follows the caller's own. If there is no copy of those,
        // `~/.gitconfig` is the session's own or a grant, and must not be covered.
        let include =
            config::render(&[Setting::new("include", None, "path", bytes(&supplied("config")))]);
        let home = &view.caller.home;
        let fallback = home.join(".config/git/config");
        let is_included = view.append_to_supplied(&home.join(".gitconfig"), &include)
            || view.append_to_supplied(&fallback, &include);
        if !is_included && (has_mounts || !masks.repositories.is_empty()) {
            view.supply(&fallback, include, &ORIGIN);
        }
        masks
    }

    /// Those of the files that are about to be masked in the running session of `plan`.
    pub fn of_files(files: Vec<PathBuf>, workspace: &Path, plan: &Plan) -> Self {
        let masks = files.into_iter().map(|path| Mask {
            is_directory: path.is_dir(),
            path,
            granted: Vec::new(),
        });
        let shows = |path: &Path| {
            plan.entry_for(path).and_then(Entry::bind).is_some_and(|it| it.role != Role::Home)
        };
        let fs_cache = FsCache::new(&HostFiles);
        let repositories = group_by_repository(masks.collect(), workspace, shows, &fs_cache);
        Self { repositories, ..Self::default() }
    }

    /// Those that are among `entries`.
    pub fn among(mut self, entries: &[Entry]) -> Self {
        let paths: HashSet<&PathBuf> = entries.iter().map(|entry| &entry.at).collect();
        for repository in &mut self.repositories {
            repository.masks.retain(|mask| paths.contains(&mask.path));
        }
        self.repositories.retain(|repository| !repository.masks.is_empty());
        self
    }

    /// Returns the files that a running session now needs, in the order in which to mount them.
    pub fn extend(&mut self, more: &Self) -> Vec<Entry> {
        let before = self.files();
        for new in &more.repositories {
            match self.repositories.iter_mut().find(|it| it.work_tree == new.work_tree) {
                Some(known) => known.masks.extend(new.masks.iter().cloned()),
                None => self.repositories.push(new.clone()),
            }
        }
        let entry = |(at, text)| {
            let content = Content::Text(OsText(OsString::from_vec(text)));
            Entry { at, content, origin: Some(ORIGIN) }
        };
        self.files().into_iter().filter(|file| !before.contains(file)).map(entry).collect()
    }

    /// Each comes after those that it names.
    fn files(&self) -> Vec<SuppliedFile> {
        if self.repositories.is_empty() {
            return Vec::new();
        }
        let mut files = configuration(&self.repositories, &self.own_patterns);
        files.extend(self.wrapper());
        files
    }

    fn wrapper(&self) -> Option<SuppliedFile> {
        let masks = self.repositories.iter().flat_map(|repository| &repository.masks);
        let (before, after) = include_str!("wrapper.sh").split_once("    : THE_MASKS\n")?;
        let script = [before.as_bytes(), &list_commands(masks), after.as_bytes()].concat();
        Some((self.wrapper_directory.as_ref()?.join("git"), script))
    }
}

fn supplied(name: &str) -> PathBuf {
    Path::new(SUPPLIED).join("git").join(name)
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

fn group_by_repository(
    masks: Vec<Mask>,
    workspace: &Path,
    shows: impl Fn(&Path) -> bool,
    fs_cache: &FsCache<'_>,
) -> Vec<Repository> {
    let mut groups: BTreeMap<PathBuf, Vec<Mask>> = BTreeMap::new();
    // Git stages nothing from its own directory.
    let can_be_staged = |mask: &Mask| mask.path.iter().all(|name| name != ".git");
    for mask in masks.into_iter().filter(can_be_staged) {
        let mut above = mask.path.ancestors().skip(1).take_while(|path| shows(path));
        // The session may yet run `git init` in its workspace.
        let work_tree =
            above.find(|path| *path == workspace || fs_cache.status(&path.join(".git")).is_ok());
        if let Some(work_tree) = work_tree {
            groups.entry(work_tree.into()).or_default().push(mask);
        }
    }
    let repository = |(work_tree, masks): (PathBuf, Vec<Mask>)| Repository {
        git_directory: git_directory_of(&work_tree, fs_cache),
        work_tree,
        masks,
    };
    groups.into_iter().map(repository).collect()
}

pub(crate) fn git_directory_of(work_tree: &Path, fs_cache: &FsCache<'_>) -> PathBuf {
    let dot_git = work_tree.join(".git");
    let is_pointer = fs_cache.resolve(&dot_git).is_ok_and(|found| found.status.kind == Kind::File);
    let content = is_pointer.then(|| fs_cache.read(&dot_git).ok()).flatten();
    let pointed_at = content.as_deref().and_then(pointer_in).map(|path| work_tree.join(path));
    fs_cache.locate(&pointed_at.unwrap_or(dot_git))
}

fn has_git(view: &View<'_>) -> bool {
    let usual = ["/usr/local/bin", "/usr/bin", "/bin"].map(PathBuf::from);
    let mut directories = view.caller.search_path().chain(usual);
    directories.any(|directory| view.fs_cache.resolve(&directory.join("git")).is_ok())
}

/// The body of the wrapper's `list_masked_files`. Git applies an excluding pathspec to all the
/// others, so a directory with grants in it gets a command of its own.
fn list_commands<'a>(masks: impl Iterator<Item = &'a Mask>) -> Vec<u8> {
    let mut plain = Vec::new();
    let mut groups = Vec::new();
    for mask in masks {
        if mask.granted.is_empty() {
            plain.push(quoting::shell_word(&mask.path));
        } else {
            let granted = mask.granted.iter().map(|path| [b"!".into(), quoting::shell_word(path)]);
            let granted = granted.map(|parts: [Vec<u8>; 2]| parts.concat());
            groups.push([quoting::shell_word(&mask.path)].into_iter().chain(granted).collect());
        }
    }
    groups.push(plain);
    let command =
        |words: &Vec<Vec<u8>>| [b"    list_files ", &*words.join(&b' '), b" &&\n"].concat();
    groups.iter().flat_map(command).chain(*b"    true\n").collect()
}
