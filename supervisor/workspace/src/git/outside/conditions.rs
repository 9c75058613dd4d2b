//! The conditions of `includeIf`, read as `include_condition_is_true` in git's `config.c` reads them.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use globset::GlobBuilder;

use super::repositories::Repository;
use crate::git::{as_path, quoting};

/// No real pattern is longer, and each is compiled.
const LONGEST_PATTERN: usize = 1024;

#[derive(Clone, Debug)]
pub(super) enum Condition {
    /// On the git directory or on the work tree. The pattern is whole: it has no `~/` or `./` any more.
    Place {
        of_work_tree: bool,
        ignores_case: bool,
        pattern: Vec<u8>,
    },
    /// A session can switch branch, so this may hold at any time.
    Branch,
    RemoteUrl(Vec<u8>),
    /// Git takes one that it does not know to be false.
    Unknown,
}

/// What conditions are held against.
#[derive(Clone, Copy)]
pub(super) struct Circumstances<'a> {
    pub(super) repository: &'a Repository,
    pub(super) remote_urls: &'a [&'a [u8]],
    pub(super) is_on_the_branch: bool,
}

impl Condition {
    /// `file` is the real path of the file that has it.
    pub(super) fn parse(text: &[u8], file: &Path, home: &Path) -> Self {
        if let Some(pattern) = text.strip_prefix(b"hasconfig:remote.*.url:") {
            return Self::RemoteUrl(pattern.into());
        }
        let Some((kind, written)) = split(text) else { return Self::Unknown };
        let (of_work_tree, ignores_case) = match kind {
            b"gitdir" => (false, false),
            b"gitdir/i" => (false, true),
            b"worktree" => (true, false),
            b"worktree/i" => (true, true),
            b"onbranch" => return Self::Branch,
            _ => return Self::Unknown,
        };
        let mut pattern = match written {
            [b'~', rest @ ..] if rest.starts_with(b"/") => [&quoting::glob(home), rest].concat(),
            [b'.', rest @ ..] if rest.starts_with(b"/") => {
                [&quoting::glob(file.parent().unwrap_or(file)), rest].concat()
            }
            [b'/', ..] => written.into(),
            _ => [b"**/", written].concat(),
        };
        if pattern.ends_with(b"/") {
            pattern.extend(b"**");
        }
        Self::Place { of_work_tree, ignores_case, pattern }
    }

    /// `text`, which this was parsed from, for a copy of its file that lies elsewhere.
    pub(super) fn for_a_copy(&self, text: &[u8]) -> Vec<u8> {
        match (self, split(text)) {
            (Self::Place { pattern, .. }, Some((kind, [b'.', b'/', ..]))) => {
                [kind, b":", pattern].concat()
            }
            _ => text.into(),
        }
    }

    pub(super) fn holds(&self, now: Circumstances<'_>) -> bool {
        match self {
            Self::Place { .. } => {
                self.matches_place(&now.repository.own, &now.repository.work_tree)
                    || self.matches_as_spelt(now.repository)
            }
            Self::Branch => now.is_on_the_branch,
            Self::RemoteUrl(pattern) => {
                now.remote_urls.iter().any(|url| matches(pattern, url, false))
            }
            Self::Unknown => false,
        }
    }

    /// Git also tries the path by which the shell came to the work tree. A session is at the real one. So if
    /// only that path matches, this returns a condition that holds inside.
    pub(super) fn without_links(&self, repository: &Repository) -> Option<Vec<u8>> {
        let is_needed = self.matches_as_spelt(repository)
            && !self.matches_place(&repository.own, &repository.work_tree);
        is_needed.then(|| repository.condition())
    }

    fn matches_as_spelt(&self, repository: &Repository) -> bool {
        // Git makes the work tree's path real before it tries `worktree:`.
        matches!(self, Self::Place { of_work_tree: false, .. })
            && (repository.spelling.as_ref())
                .is_some_and(|top| self.matches_place(&top.join(".git"), top))
    }

    fn matches_place(&self, git_directory: &Path, work_tree: &Path) -> bool {
        let Self::Place { of_work_tree, ignores_case, pattern } = self else { return false };
        let path = if *of_work_tree { work_tree } else { git_directory };
        matches(pattern, path.as_os_str().as_bytes(), *ignores_case)
    }
}

fn split(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let colon = text.iter().position(|&byte| byte == b':')?;
    Some((&text[..colon], &text[colon + 1..]))
}

/// As git's `wildmatch` with `WM_PATHNAME`.
fn matches(pattern: &[u8], text: &[u8], ignores_case: bool) -> bool {
    // Most patterns are a directory and all beneath it, and need not be compiled.
    let plain = pattern.iter().take_while(|byte| !b"*?[\\".contains(byte)).count();
    let (start, rest) = pattern.split_at(plain);
    if !ignores_case && !text.starts_with(start) {
        return false;
    }
    if !ignores_case && rest == b"**" && start.ends_with(b"/") {
        return true;
    }
    let Some(pattern) = str::from_utf8(pattern).ok().filter(|it| it.len() <= LONGEST_PATTERN)
    else {
        return false;
    };
    let pattern = pattern.replace('{', r"\{").replace('}', r"\}");
    let mut glob = GlobBuilder::new(&pattern);
    glob.literal_separator(true).backslash_escape(true).case_insensitive(ignores_case);
    glob.build().is_ok_and(|glob| glob.compile_matcher().is_match(as_path(text)))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_condition_holds_where_it_does_for_git() {
        let home = tempfile::tempdir().unwrap();
        let home = home.path().canonicalize().unwrap();
        let top = home.join("Work/{a}/project");
        std::fs::create_dir_all(&top).unwrap();
        let git = |arguments: &[&str]| {
            let mut git = Command::new("git");
            git.args(arguments)
                .current_dir(&top)
                .env("HOME", &home)
                .env_remove("GIT_CONFIG_GLOBAL");
            git.output().unwrap().status.success()
        };
        let url = "https://example.com/team/project";
        assert!(git(&["init", "-q"]) && git(&["remote", "add", "origin", url]));
        std::fs::write(home.join("included"), "[a]\nb = c\n").unwrap();
        let repository = Repository::at(&top, &top.join(".git"));
        let now = Circumstances {
            repository: &repository,
            remote_urls: &[url.as_bytes()],
            is_on_the_branch: false,
        };
        let file = home.join(".gitconfig");
        let mut held = 0;
        let conditions = "gitdir:~/Work/ gitdir:~/work/ gitdir/i:~/work/ gitdir:~/Work gitdir:./Work/ \
            gitdir:./Other/ gitdir:project/ gitdir:project/.git gitdir:~/*/project/ gitdir:~/**/project/ \
            gitdir:{a}/ gitdir:W?rk/ gitdir:[V-X]ork/ gitdir:ject/ other:x \
            hasconfig:remote.*.url:https://example.com/** hasconfig:remote.*.url:https://example.com/*";
        for text in conditions.split(' ') {
            std::fs::write(&file, format!("[includeIf \"{text}\"]\npath = included\n")).unwrap();
            let holds = Condition::parse(text.as_bytes(), &file, &home).holds(now);
            assert_eq!(holds, git(&["config", "a.b"]), "{text}");
            held += usize::from(holds);
        }
        assert_eq!(held, 10);
    }
}
