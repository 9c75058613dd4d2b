//! The caller's own git files: where they are, and where a session finds its copies.

use std::path::{Path, PathBuf};

use pinfold_policy::{Caller, Entry, View};

use super::ORIGIN;
use super::conditions::Condition;
use super::found::Configuration;
use crate::autorun::{LAYER_MARKER, SHARED};
use crate::git::config::{self, Setting};

/// `git gc` would fail on the read-only logs of the work trees that a session cannot see.
const SPARE_OTHER_TREES: &str = "[gc]\n\treflogExpire = never\n\treflogExpireUnreachable = never\n\tworktreePruneExpire = never\n";

/// The caller's files, in the order that git reads them.
pub(crate) fn files(caller: &Caller) -> Vec<PathBuf> {
    match caller.path_variable("GIT_CONFIG_GLOBAL") {
        Some(file) => vec![file.into()],
        None => vec![xdg(caller).join("config"), caller.home.join(".gitconfig")],
    }
}

fn xdg(caller: &Caller) -> PathBuf {
    caller.directory_for("XDG_CONFIG_HOME", ".config").join("git")
}

/// Where the caller keeps the ignore patterns and the attributes that apply to every repository.
pub struct PatternFiles {
    pub(crate) ignore: PathBuf,
    pub(crate) attributes: PathBuf,
}

/// Each such file that the caller's settings name, in their order, and the conditions under which it applies.
#[derive(Default)]
pub(super) struct NamedPatternFiles {
    pub(super) ignore: Vec<(PathBuf, Vec<Condition>)>,
    pub(super) attributes: Vec<(PathBuf, Vec<Condition>)>,
}

impl NamedPatternFiles {
    /// Those that git reads in a repository that has this configuration.
    pub(super) fn chosen_in(&self, found: &Configuration<'_>, view: &View<'_>) -> PatternFiles {
        let choose = |named: &[(PathBuf, Vec<Condition>)], default: PathBuf| {
            let [usual, on_a_branch] = [false, true].map(|is_on_the_branch| {
                let holds = |conditions| found.all_hold(conditions, is_on_the_branch);
                named.iter().rfind(|(_, conditions)| holds(conditions)).map(|(path, _)| path)
            });
            if let Some(path) = on_a_branch.filter(|_| on_a_branch != usual) {
                let fix =
                    "if it matters, put its lines in `.git/info/exclude` or `.git/info/attributes`";
                view.note_left_out(path, "git reads it only on some branches", fix);
            }
            usual.cloned().unwrap_or(default)
        };
        let PatternFiles { ignore, attributes } = PatternFiles::by_default(view.caller);
        PatternFiles {
            ignore: choose(&self.ignore, ignore),
            attributes: choose(&self.attributes, attributes),
        }
    }
}

impl PatternFiles {
    /// Those that git reads unless a setting names others.
    pub(super) fn by_default(caller: &Caller) -> Self {
        Self { ignore: xdg(caller).join("ignore"), attributes: xdg(caller).join("attributes") }
    }

    /// The caller's patterns, and those that keep `git clean` and `git stash` from trying to remove a layer.
    pub(crate) fn ignore_text(&self, view: &View<'_>) -> Vec<u8> {
        let mut text = format!("/{SHARED}/\n{LAYER_MARKER}\n").into_bytes();
        text.extend(lines_of(view, &self.ignore, |line| !line.starts_with(b"#")));
        text
    }

    /// The caller's attributes. Unlike in an ignore file, a comment may be indented.
    pub(crate) fn attributes_text(&self, view: &View<'_>) -> Vec<u8> {
        lines_of(view, &self.attributes, |line| !line.trim_ascii_start().starts_with(b"#"))
    }
}

fn lines_of(view: &View<'_>, file: &Path, is_kept: fn(&[u8]) -> bool) -> Vec<u8> {
    let text = view.read_for_copy(file).unwrap_or_default();
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    lines.filter(|line| is_kept(line)).flatten().copied().collect()
}

/// Supplies `settings` as the session's global configuration.
pub(super) fn supply(
    view: &mut View<'_>,
    settings: &[Setting],
    patterns: &PatternFiles,
    other_trees: bool,
) {
    let caller = view.caller;
    let ignore = patterns.ignore_text(view);
    let attributes = patterns.attributes_text(view);

    let inside = caller.home.join(".config/git");
    // A caller who has no settings may make some in a session, and those must not be covered.
    let global =
        if settings.is_empty() { inside.join("config") } else { caller.home.join(".gitconfig") };
    let mut config = config::render(settings);
    config.extend(if other_trees { SPARE_OTHER_TREES } else { "" }.bytes());
    for (at, content) in
        [(global, config), (inside.join("ignore"), ignore), (inside.join("attributes"), attributes)]
    {
        if !content.is_empty() {
            view.supply(&at, content, &ORIGIN);
        }
    }
}

/// `git lfs install` and its like write to the global configuration, and fail if they cannot. It needs mounts.
pub fn make_global_config_editable(view: &mut [Entry], caller: &Caller) {
    let global = caller.home.join(".gitconfig");
    for entry in view.iter_mut().filter(|entry| entry.at == global && entry.origin == Some(ORIGIN))
    {
        entry.make_editable();
    }
}
