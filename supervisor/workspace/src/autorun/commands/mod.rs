//! Which scripts an auto-run file names. They run whenever it does, so they are guarded with it.
//!
//! Only what is written out is found. A path that a script computes is not.

mod documents;
mod imports;
mod keys;
mod line;
mod simple_commands;
mod tasks;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

pub(crate) use self::documents::{json, yaml};
pub(crate) use self::imports::Import;
use self::line::Finder;
pub(crate) use self::tasks::{Runner, Tasks};
use crate::names::lies_among_packages;

/// A script may name further scripts, without end.
pub(crate) const MOST_NAMED: usize = 1 << 16;

/// A bundled script can have some tens of megabytes.
pub(crate) const LARGEST_READ: u64 = 64 << 20;

/// Its paths are absolute.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Named {
    File(PathBuf),
    Tasks(Tasks),
}

/// A text is beyond one of these, so not all that it names is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Limit {
    Nesting,
    Directories,
    Scripts,
    Size,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nesting => f.write_str("it is nested too deeply"),
            Self::Directories => f.write_str("it changes directory too often"),
            Self::Scripts => write!(f, "it leads to more than {MOST_NAMED} scripts"),
            Self::Size => write!(f, "it is larger than {} MiB", LARGEST_READ >> 20),
        }
    }
}

/// What a relative path in a command may start from.
#[derive(Clone, Copy)]
pub(crate) struct Places<'a> {
    /// The directory that the command runs in. `None` if that could be any.
    pub(crate) project: Option<&'a Path>,
    /// The directory of the file that holds the command.
    pub(crate) beside: &'a Path,
    pub(crate) home: &'a Path,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Syntax {
    Json,
    Toml,
    Yaml,
    /// Markdown with YAML at its start.
    FrontMatter,
    Mercurial,
    Shell,
    JavaScript,
    Python,
}

/// Whether a file of this name could name a script.
pub(crate) fn may_name_scripts(path: &Path) -> bool {
    syntax_of(path).is_some()
}

/// What the commands in the file at `path` name. A text that its own tool could not read names nothing.
pub(crate) fn in_file(path: &Path, text: &[u8], places: Places<'_>) -> Result<Vec<Named>, Limit> {
    let mut finder = Finder::new(places);
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let document = match syntax_of_text(path, text) {
        None | Some(Syntax::JavaScript | Syntax::Python) => None,
        Some(Syntax::Json) => documents::json(text)?,
        Some(Syntax::Toml) => documents::toml(text)?,
        Some(Syntax::Yaml) => documents::yaml(text)?,
        Some(Syntax::FrontMatter) => documents::front_matter(text)?,
        Some(Syntax::Mercurial) => Some(documents::mercurial(text)),
        Some(Syntax::Shell) => {
            // An installer may have an archive after its last line.
            finder.script(text.split(|&byte| byte == 0).next().unwrap_or_default());
            None
        }
    };
    if let Some(document) = document {
        keys::visit_document(path, &document, &mut finder);
    }
    finder.into_found()
}

/// What one command line names.
pub(crate) fn in_line(line: &[u8], places: Places<'_>) -> Result<Vec<Named>, Limit> {
    let mut finder = Finder::new(places);
    finder.script(line);
    finder.into_found()
}

/// Whether it is in a language whose imports are followed.
pub(crate) fn has_imports(path: &Path, text: &[u8]) -> bool {
    matches!(syntax_of_text(path, text), Some(Syntax::JavaScript | Syntax::Python))
}

pub(crate) fn imports_of(path: &Path, text: &[u8]) -> Vec<Import> {
    let mut imports = match syntax_of_text(path, text) {
        Some(Syntax::JavaScript) => imports::of_javascript(&String::from_utf8_lossy(text)),
        Some(Syntax::Python) => imports::of_python(&String::from_utf8_lossy(text)),
        _ => Vec::new(),
    };
    imports.sort();
    imports.dedup();
    imports
}

fn syntax_of(path: &Path) -> Option<Syntax> {
    let name = path.file_name()?.to_str()?;
    let directory = path.parent().and_then(Path::file_name).and_then(OsStr::to_str);
    let is_under = |wanted: &str| path.iter().any(|part| part == wanted);
    // The rest of a skill is run by the agent, which asks first.
    if is_under("skills") && (is_under(".claude") || is_under(".agents")) {
        return (name == "SKILL.md").then_some(Syntax::FrontMatter);
    }
    match path.extension().and_then(OsStr::to_str) {
        _ if name.starts_with(".envrc") => Some(Syntax::Shell),
        _ if name.starts_with("hgrc") => Some(Syntax::Mercurial),
        None if name == "config" && matches!(directory, Some(".sl" | "sl")) => {
            Some(Syntax::Mercurial)
        }
        None if name == "config" && directory == Some(".cargo") => Some(Syntax::Toml),
        // These name the application, which the user chooses to run.
        _ if name == "launch.json" => None,
        Some("json" | "jsonc" | "code-workspace") => Some(Syntax::Json),
        Some("toml") => Some(Syntax::Toml),
        Some("yml" | "yaml") => Some(Syntax::Yaml),
        Some("md") => Some(Syntax::FrontMatter),
        Some("hgrc") => Some(Syntax::Mercurial),
        None | Some("sh" | "bash" | "zsh") => Some(Syntax::Shell),
        Some(_) if lies_among_packages(path) => None,
        Some("js" | "cjs" | "mjs" | "jsx" | "ts" | "cts" | "mts" | "tsx") => {
            Some(Syntax::JavaScript)
        }
        Some("py") => Some(Syntax::Python),
        Some(_) => None,
    }
}

/// What its name makes a shell script may be for another interpreter, or be a compiled program.
fn syntax_of_text(path: &Path, text: &[u8]) -> Option<Syntax> {
    let by_name = syntax_of(path);
    let first_line = text.split(|&byte| byte == b'\n').next().unwrap_or_default();
    if by_name != Some(Syntax::Shell) {
        return by_name;
    }
    let Some(line) = first_line.strip_prefix(b"#!") else {
        return by_name.filter(|_| !first_line.contains(&0));
    };
    String::from_utf8_lossy(line).split(['/', ' ', '\t', '\r']).rev().find_map(|word| match word {
        "bun" | "deno" | "node" | "ts-node" | "tsx" | "zx" => Some(Syntax::JavaScript),
        _ if word == "uv" || word.starts_with("python") => Some(Syntax::Python),
        _ => word.ends_with("sh").then_some(Syntax::Shell),
    })
}
