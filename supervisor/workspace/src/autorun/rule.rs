//! Whether a change to an auto-run file runs nothing and weakens no rule.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::git_routes::is_a_hooks_name;
use super::{Destinations, Format, Goals, Scope, git_config, package_scripts, settings};
use crate::git::keys;

/// A larger file is not read to be judged or merged. A change to it is held.
pub const LARGEST_JUDGED: u64 = 4 << 20;

/// What is at a path, as far as a rule looks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    /// Nothing is there, or a directory, whose entries are judged by themselves.
    NoFile,
    File(Vec<u8>),
    /// A link, a special file, or a file that is too large.
    Other,
}

impl Content {
    /// The text of a file. An absent file has an empty one.
    pub fn text(&self) -> Option<&[u8]> {
        match self {
            Self::NoFile => Some(&[]),
            Self::File(bytes) => Some(bytes),
            Self::Other => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Every change is held.
    Exact,
    /// The profile lists the file under this name, by which some of its keys may be known as harmless.
    Listed(PathBuf),
    /// It lies in a directory of git's hooks.
    Hook,
    /// It is shared if any repository may read it, as with an included or a global one.
    GitConfig { is_shared: bool },
    /// It is a program that may be removed, as with the environment that holds it.
    Program,
    /// It may be changed or removed, but not made.
    NotNew,
    /// It may be absent, or hold exactly these bytes.
    AbsentOr(Option<Vec<u8>>),
    /// It names the merge strategy of an unfinished rebase.
    RebaseStrategy,
    /// It lists the steps of an unfinished rebase.
    RebaseSteps,
    /// It is a `package.json`, of which these scripts run. A name may have a `*`.
    PackageScripts(BTreeSet<String>),
    /// It is a Makefile or a justfile, of which these recipes run.
    Recipes(Goals),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passes,
    Held,
    /// This content has the harmless part of the change. The rest is held.
    Partly(Vec<u8>),
}

/// `git init` writes these. Deeper down, a hook may run every file of a directory.
fn is_a_sample_hook(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "sample")
        && path.file_name().is_some_and(is_a_hooks_name)
        && path.parent().is_some_and(|parent| parent.ends_with("hooks"))
}

impl Rule {
    /// For git's configuration, `former` says where its remotes have led until now.
    pub fn judge(
        &self,
        path: &Path,
        [before, after]: [&Content; 2],
        scope: &Scope,
        former: Option<&Destinations>,
    ) -> Verdict {
        let passes = match (self, before.text(), after.text()) {
            (Self::Listed(name), Some(before), Some(after)) => {
                settings::is_harmless(name, before, after)
            }
            (Self::Hook, _, Some(_)) => is_a_sample_hook(path),
            (Self::GitConfig { is_shared }, Some(before), Some(after)) => {
                return git_config::judge(path, *is_shared, [before, after], scope, former);
            }
            (Self::Program, ..) => *after == Content::NoFile,
            (Self::NotNew, ..) => *before != Content::NoFile,
            (Self::AbsentOr(allowed), _, text) => {
                *after == Content::NoFile || (text.is_some() && text == allowed.as_deref())
            }
            (Self::RebaseStrategy, _, Some(after)) => keys::is_plain_word(after),
            (Self::RebaseSteps, before, Some(after)) => {
                return without_new_commands(before.unwrap_or_default(), after);
            }
            (Self::PackageScripts(names), Some(before), Some(after)) => {
                // A package may be removed whole.
                if after.is_empty() && path.parent().is_some_and(|package| !package.exists()) {
                    return Verdict::Passes;
                }
                return package_scripts::judge(names, before, after);
            }
            (Self::Recipes(goals), Some(before), Some(after)) => goals.are_untouched(before, after),
            _ => false,
        };
        if passes { Verdict::Passes } else { Verdict::Held }
    }

    /// The rule that allows only what both do.
    pub(super) fn with(self, other: &Self) -> Self {
        match (self, other) {
            (Self::PackageScripts(mut names), Self::PackageScripts(others)) => {
                names.extend(others.iter().cloned());
                Self::PackageScripts(names)
            }
            (Self::Recipes(goals), Self::Recipes(others)) => {
                goals.with(others).map_or(Self::Exact, Self::Recipes)
            }
            (Self::GitConfig { is_shared }, Self::GitConfig { is_shared: other }) => {
                Self::GitConfig { is_shared: is_shared || *other }
            }
            (rule, other) if rule == *other => rule,
            _ => Self::Exact,
        }
    }

    pub fn is_for_git_config(&self) -> bool {
        matches!(self, Self::GitConfig { .. })
    }

    /// Whether it guards a part of a file, which grows as the walk finds more commands. A change must not be
    /// judged by it until the walk is over.
    pub fn grows(&self) -> bool {
        matches!(self, Self::PackageScripts(_) | Self::Recipes(_))
    }

    /// Whether the change only takes guarded settings away. That runs nothing, and a later step of the
    /// same command may bring them back.
    pub fn only_removes(&self, before: &Content, after: &Content) -> bool {
        match (self, before.text(), after.text()) {
            (Self::GitConfig { .. }, Some(before), Some(after)) => {
                git_config::only_removes(before, after)
            }
            _ => false,
        }
    }

    pub fn format(&self, path: &Path) -> Format {
        let name = match self {
            Self::GitConfig { .. } => return Format::GitConfig,
            Self::Listed(name) if name.extension().is_some() => name,
            _ => path,
        };
        Format::of(name)
    }
}

/// A rebase in the session may use `exec`. One that it leaves for its owner to continue may not.
fn without_new_commands(before: &[u8], after: &[u8]) -> Verdict {
    let is_new_command = |line: &[u8]| {
        let word = line.trim_ascii().split(u8::is_ascii_whitespace).next();
        matches!(word, Some(b"x" | b"exec")) && !lines(before).any(|known| known == line)
    };
    let rest: Vec<u8> =
        lines(after).filter(|line| !is_new_command(line)).flatten().copied().collect();
    if rest == after { Verdict::Passes } else { Verdict::Partly(rest) }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}
