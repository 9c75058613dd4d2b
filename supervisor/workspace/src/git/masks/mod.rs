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
//! A file that is masked while the session runs has the first and the last of them.

mod watch;

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use pinfold_policy::os_text::OsText;
use pinfold_policy::{Content, Entry, FsCache, Kind, Mask, Origin, Plan, Role, SUPPLIED, View};

pub use self::watch::IndexWatch;
use super::config::{self, Setting};
use super::outside::personal::PatternFiles;
use super::pointer_in;
use super::quoting;
use crate::HostFiles;

const ORIGIN: Origin = Origin::Automatic("it keeps hidden files out of git's index");

/// The name of the clean filter, in git's configuration and attributes.
const FILTER: &str = "pinfold-hidden";

/// The masks that git could pick up.
#[derive(Debug, Default, Clone)]
pub struct GitMasks {
    repositories: Vec<Repository>,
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
    /// Adds the wrapper and the configuration to `view`, if it has a mask that git could pick up.
    pub(crate) fn supply(view: &mut View<'_>, workspace: &Path, personal: &PatternFiles) -> Self {
        let masks = view.masks();
        let repositories =
            group_by_repository(masks, workspace, |path| view.shows(path), view.fs_cache);
        let masks =
            Self { repositories, wrapper_directory: has_git(view).then(|| supplied("bin")) };
        if !masks.repositories.is_empty() {
            supply_configuration(view, &masks.repositories, personal);
            if let Some((at, script)) = masks.wrapper() {
                view.supply(&at, script, &ORIGIN);
            }
        }
        masks
    }

    /// Those of the files that are about to be masked in the running session of `plan`.
    pub fn of_files(files: Vec<PathBuf>, workspace: &Path, plan: &Plan) -> Self {
        let masks =
            files.into_iter().map(|path| Mask { path, is_directory: false, granted: Vec::new() });
        let shows = |path: &Path| {
            plan.entry_for(path).and_then(Entry::bind).is_some_and(|it| it.role != Role::Home)
        };
        let fs_cache = FsCache::new(&HostFiles);
        let repositories = group_by_repository(masks.collect(), workspace, shows, &fs_cache);
        Self { repositories, wrapper_directory: None }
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

    /// Returns the wrapper that a running session now needs, if that is a new one.
    pub fn extend(&mut self, more: &Self) -> Option<Entry> {
        self.repositories.extend(more.repositories.iter().cloned());
        let (at, script) = self.wrapper().filter(|_| !more.repositories.is_empty())?;
        let content = Content::Text(OsText(OsString::from_vec(script)));
        Some(Entry { at, content, origin: Some(ORIGIN) })
    }

    /// Its path and its text.
    fn wrapper(&self) -> Option<(PathBuf, Vec<u8>)> {
        let masks = self.repositories.iter().flat_map(|repository| &repository.masks);
        let (before, after) = include_str!("wrapper.sh").split_once("    : THE_MASKS\n")?;
        let script = [before.as_bytes(), &list_commands(masks), after.as_bytes()].concat();
        Some((self.wrapper_directory.as_ref()?.join("git"), script))
    }
}

fn supplied(name: &str) -> PathBuf {
    Path::new(SUPPLIED).join("git").join(name)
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

/// Each repository's settings apply to it alone, so a file of the same name in another is unaffected.
fn supply_configuration(view: &mut View<'_>, repositories: &[Repository], personal: &PatternFiles) {
    let clean = supplied("clean");
    view.supply(&clean, include_str!("clean.sh"), &ORIGIN);
    let clean_command = [&*quoting::shell_word(&clean), b" %f"].concat();
    let filter = || Some(FILTER.as_bytes().into());
    let mut settings = vec![
        Setting::new("filter", filter(), "clean", clean_command),
        Setting::new("filter", filter(), "smudge", "cat"),
        Setting::new("filter", filter(), "required", "true"),
    ];
    for (number, repository) in repositories.iter().enumerate() {
        let [included, ignore, attributes] =
            ["config", "ignore", "attributes"].map(|name| supplied(&format!("{name}-{number}")));
        let (ignore_text, attributes_text) = patterns(view, repository, personal);
        view.supply(&ignore, ignore_text, &ORIGIN);
        view.supply(&attributes, attributes_text, &ORIGIN);
        let files = [
            Setting::new("core", None, "excludesfile", ignore.as_os_str().as_encoded_bytes()),
            Setting::new("core", None, "attributesfile", attributes.as_os_str().as_encoded_bytes()),
        ];
        view.supply(&included, config::render(&files), &ORIGIN);
        let condition = [b"gitdir:", &*quoting::glob(&repository.git_directory)].concat();
        let included = included.as_os_str().as_encoded_bytes();
        settings.push(Setting::new("includeif", Some(condition), "path", included));
    }

    // The last setting wins, so these follow the caller's own. If there is no copy of those,
    // `~/.gitconfig` is the session's own or a grant, and must not be covered.
    let text = config::render(&settings);
    let home = &view.caller.home;
    if !view.append_to_supplied(&home.join(".gitconfig"), &text) {
        view.supply(&home.join(".config/git/config"), text, &ORIGIN);
    }
}

/// The caller's global ignore and attributes files, each with a line for every masked file. A masked
/// directory needs none, since git finds nothing in it to add.
fn patterns(view: &View<'_>, repository: &Repository, own: &PatternFiles) -> (Vec<u8>, Vec<u8>) {
    let mut ignore = own.ignore_text(view);
    let mut attributes = own.attributes_text(view);
    for mask in repository.masks.iter().filter(|mask| !mask.is_directory) {
        let Ok(within) = mask.path.strip_prefix(&repository.work_tree) else { continue };
        let pattern = [b"/", &*quoting::glob(within)].concat();
        ignore.extend([b"\n", &*pattern, b"\n"].concat());
        let quoted = quoting::c_string(&pattern);
        attributes.extend(format!("\n{quoted} filter={FILTER}\n").bytes());
    }
    (ignore, attributes)
}
