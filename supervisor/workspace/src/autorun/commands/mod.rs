//! Which scripts an auto-run file names. They run whenever it does, so they are guarded with it.
//!
//! Only what is written out is found. A path that a script computes, or a module that it imports, is not.

mod documents;
mod keys;
mod line;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use self::line::Finder;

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
}

/// Whether a file of this name could name a script.
pub(crate) fn may_name_scripts(path: &Path) -> bool {
    syntax_of(path).is_some()
}

/// The absolute paths that the file at `path` names. A text that its own tool could not read names none.
pub(crate) fn in_file(path: &Path, text: &[u8], places: Places<'_>) -> Vec<PathBuf> {
    let mut finder = Finder::new(places);
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let document = match syntax_of(path) {
        None => None,
        Some(Syntax::Json) => documents::json(text),
        Some(Syntax::Toml) => documents::toml(text),
        Some(Syntax::Yaml) => documents::yaml(text),
        Some(Syntax::FrontMatter) => documents::front_matter(text),
        Some(Syntax::Mercurial) => Some(documents::mercurial(text)),
        Some(Syntax::Shell) => {
            if is_a_shell_script(text) {
                finder.script(text);
            }
            None
        }
    };
    if let Some(document) = document {
        keys::visit_document(path, &document, &mut finder);
    }
    finder.into_found()
}

/// The absolute paths that one command line names.
pub(crate) fn in_line(line: &[u8], places: Places<'_>) -> Vec<PathBuf> {
    let mut finder = Finder::new(places);
    finder.script(line);
    finder.into_found()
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
        Some(_) => None,
    }
}

fn is_a_shell_script(text: &[u8]) -> bool {
    let first_line = text.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let names_a_shell =
        |line: &[u8]| line.split(u8::is_ascii_whitespace).any(|word| word.ends_with(b"sh"));
    !text.contains(&0) && first_line.strip_prefix(b"#!").is_none_or(names_a_shell)
}
