//! Finding the files that a command runs: its program, and the script that it gives an interpreter.
//!
//! Any other argument is data. So `eslint src/a.js` does not make `src/a.js` an auto-run file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Places;
use crate::git::as_path;
use crate::shell::{self, Kind, Word};

/// How deeply one command may be nested in others.
const DEEPEST: usize = 4;

/// A runner has no more options than this before its command.
const MOST_OPTIONS: usize = 16;

/// The command proper comes after these, and after their options.
const PREFIXES: &str = "! { bundle bunx command do elif else env exec if nice nohup npm npx pipenv \
    pnpm poetry run then time timeout until uv uvx while x yarn";

/// These run the first file among their arguments. A version at the end of the name does not count.
const INTERPRETERS: &str = ". bash bun dash deno dotenv dotenv_if_exists fish go java jiti ksh lua \
    node nu perl php pwsh python ruby sh source source_env source_env_if_exists swift ts-node tsx zsh zx";

/// The value of one of these is a file that is run too.
const LOADING_OPTIONS: &str = "--env-file --import --loader --preload --require -r";
const DIRECTORY_OPTIONS: &str = "--cwd --dir --directory --prefix --project -C";

/// The files that direnv loads for a command, if that is given none.
const IMPLIED: [(&str, &str); 5] = [
    ("dotenv", ".env"),
    ("dotenv_if_exists", ".env"),
    ("use flake", "flake.nix"),
    ("use nix", "shell.nix default.nix"),
    ("use devenv", "devenv.nix"),
];

pub(super) struct Finder<'a> {
    places: Places<'a>,
    /// Where the command may be, after a `cd` or the like.
    directories: Vec<PathBuf>,
    depth: usize,
    found: BTreeSet<PathBuf>,
}

fn is_in(words: &str, word: &[u8]) -> bool {
    words.split_ascii_whitespace().any(|known| known.as_bytes() == word)
}

impl<'a> Finder<'a> {
    pub(super) fn new(places: Places<'a>) -> Self {
        let directories = places.project.map(Path::to_owned).into_iter().collect();
        Self { places, directories, depth: 0, found: BTreeSet::new() }
    }

    pub(super) fn into_found(self) -> Vec<PathBuf> {
        self.found.into_iter().collect()
    }

    pub(super) fn in_directory(&mut self, directory: Option<&str>, work: impl FnOnce(&mut Self)) {
        let Some(directory) = directory else { return work(self) };
        let inner = self.paths_of(&shell::literal(directory));
        let outer = std::mem::replace(&mut self.directories, inner);
        work(self);
        self.directories = outer;
    }

    pub(super) fn file(&mut self, path: &str) {
        self.add(&shell::literal(path));
    }

    pub(super) fn file_beside(&mut self, path: &str) {
        let beside = self.places.beside.to_string_lossy();
        self.in_directory(Some(&beside), |finder| finder.file(path));
    }

    /// A command that no shell reads.
    pub(super) fn words(&mut self, words: &[&str]) {
        let outer = self.directories.clone();
        self.command(&words.iter().map(|word| shell::literal(word)).collect::<Vec<_>>());
        self.directories = outer;
    }

    pub(super) fn script(&mut self, text: &[u8]) {
        if self.depth == DEEPEST {
            return;
        }
        self.depth += 1;
        let outer = self.directories.clone();
        for command in commands(text) {
            let words: Vec<Word<'_>> = command.into_iter().map(shell::unquote).collect();
            for expansion in words.iter().flat_map(|word| &word.expansions) {
                if let [b'$', b'(', inner @ .., b')'] | [b'`', inner @ .., b'`'] = expansion {
                    self.script(inner);
                }
            }
            self.command(&words);
        }
        self.directories = outer;
        self.depth -= 1;
    }

    fn command(&mut self, words: &[Word<'_>]) {
        let mut words = words.iter();
        let mut is_after_a_runner = false;
        while let Some(word) = words.next() {
            let text = word.tail.as_slice();
            let name = text.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
            let is_a_version =
                |byte: &&u8| byte.is_ascii_digit() || (**byte == b'.' && name != b".");
            let plain_name =
                &name[..name.len() - name.iter().rev().take_while(is_a_version).count()];
            if text == b"cd" {
                return self.enter(words.next());
            } else if is_in(DIRECTORY_OPTIONS, text) {
                self.enter(words.next());
            } else if is_in(PREFIXES, word.whole.strip_prefix(b"/usr/bin/").unwrap_or(&word.whole))
            {
                is_after_a_runner |= name == b"run";
            } else if is_in(INTERPRETERS, plain_name) || text == b"use" {
                if text.contains(&b'/') {
                    self.add(word);
                }
                return self.interpreted(plain_name, words.as_slice());
            } else if !word.is_an_assignment && !text.starts_with(b"-") && !plain_name.is_empty() {
                if text.contains(&b'/') || (is_after_a_runner && text.contains(&b'.')) {
                    self.add(word);
                }
                // The word may have been the value of a runner's option, as in `uv run --with x a.py`.
                if !is_after_a_runner || !words.clone().take(MOST_OPTIONS).any(is_an_interpreter) {
                    return;
                }
            }
        }
    }

    fn interpreted(&mut self, interpreter: &[u8], arguments: &[Word<'_>]) {
        let first = arguments.first().map(|word| word.tail.as_slice()).unwrap_or_default();
        let whole = [interpreter, b" ", first].concat();
        for (_, files) in IMPLIED.iter().filter(|(it, _)| it.as_bytes() == whole.trim_ascii()) {
            for file in files.split(' ') {
                self.file(file);
            }
        }
        let mut arguments = arguments.iter().filter(|_| interpreter != b"use");
        let is_a_shell = interpreter.ends_with(b"sh");
        while let Some(word) = arguments.next() {
            let text = word.tail.as_slice();
            if is_a_shell && matches!(text, [b'-', .., b'c']) {
                return self.script(arguments.next().map_or(&[], |word| &word.whole));
            } else if !is_a_shell && is_in("--eval -c -e -p", text) {
                return;
            } else if text == b"-m" {
                let module = arguments.next().map(|word| String::from_utf8_lossy(&word.tail));
                let module = module.unwrap_or_default().replace('.', "/");
                self.file(&format!("{module}.py"));
                return self.file(&format!("{module}/__main__.py"));
            } else if is_in(LOADING_OPTIONS, text) {
                if let Some(file) = arguments.next().filter(|it| it.tail.contains(&b'.')) {
                    self.add(file);
                }
            } else if !text.starts_with(b"-") && !is_in("run watch x pipefail", text) {
                self.add(word);
                if interpreter.starts_with(b"source_env") {
                    self.add(&Word { tail: [text, b"/.envrc"].concat(), ..word.clone() });
                }
                return;
            }
        }
    }

    /// A later command may be there or not, since the `cd` may have been under a condition.
    fn enter(&mut self, directory: Option<&Word<'_>>) {
        let entered = directory.map(|word| self.paths_of(word)).unwrap_or_default();
        self.directories.truncate(1);
        self.directories.extend(entered.into_iter().take(4));
    }

    fn add(&mut self, word: &Word<'_>) {
        let is_a_pattern = word.tail.iter().any(|byte| b"*?{}\0".contains(byte));
        if word.tail.is_empty() || is_a_pattern {
            return;
        }
        self.found.extend(self.paths_of(word));
    }

    /// Each tool has its own variable for the project's directory, so any variable may stand for that.
    fn paths_of(&self, word: &Word<'_>) -> Vec<PathBuf> {
        let Places { project, beside, home } = self.places;
        let Some(expansion) = word.expansions.last() else {
            let path = as_path(&word.tail);
            return match path.strip_prefix("~") {
                Ok(rest) => vec![home.join(rest)],
                Err(_) if path.is_absolute() => vec![path.into()],
                Err(_) => self.directories.iter().map(|start| start.join(path)).collect(),
            };
        };
        let rest = match word.tail.as_slice() {
            [] => Path::new(""),
            [b'/', rest @ ..] => as_path(rest),
            _ => return Vec::new(),
        };
        let starts = match *expansion {
            b"$HOME" | b"${HOME}" | b"${userHome}" => vec![home],
            _ => project.into_iter().chain([beside]).collect(),
        };
        starts.into_iter().map(|start| start.join(rest)).collect()
    }
}

fn is_an_interpreter(word: &Word<'_>) -> bool {
    is_in(INTERPRETERS, &word.tail) && word.tail != b"."
}

/// The words of each simple command. What only looks like one is left out: the target of a redirection,
/// the items of an array, a pattern of `case`, and the lines of a here-document.
fn commands(text: &[u8]) -> Vec<Vec<&[u8]>> {
    let mut commands = Vec::new();
    let mut words: Vec<&[u8]> = Vec::new();
    let mut open_brackets = 0_usize;
    let mut is_in_an_array = false;
    let mut document_ends_at: Option<Vec<u8>> = None;
    let mut resume_at = 0;
    // How many of the commands are on earlier lines.
    let mut settled = 0;
    for (kind, span) in shell::tokens(text) {
        let token = &text[span.clone()];
        let before = if token == b"\n" { &[] } else { text[..span.start].trim_ascii_end() };
        match (kind, token) {
            _ if span.start < resume_at => {}
            (Kind::Comment, _) => {}
            (_, b")") if is_in_an_array => is_in_an_array = false,
            _ if is_in_an_array => {}
            (Kind::Word, _) if before.ends_with(b"<<") && !before.ends_with(b"<<<") => {
                let delimiter = token.strip_prefix(b"-").unwrap_or(token);
                document_ends_at = Some(shell::unquote(delimiter).tail);
            }
            (Kind::Word, _) if before.ends_with(b">") || before.ends_with(b"<") => {}
            (Kind::Word, _) => words.push(token),
            (_, b"(") if before.ends_with(b"=") => is_in_an_array = true,
            (_, b")") if open_brackets == 0 => {
                words.clear();
                commands.truncate(settled);
            }
            (Kind::Separator, _) => {
                commands.push(std::mem::take(&mut words));
                open_brackets =
                    open_brackets + usize::from(token == b"(") - usize::from(token == b")");
                if token != b"|" {
                    settled = commands.len();
                }
                if let Some(delimiter) = document_ends_at.take_if(|_| token == b"\n") {
                    let lines = text[span.end..].split_inclusive(|&byte| byte == b'\n');
                    let document = lines.take_while(|line| line.trim_ascii() != delimiter);
                    resume_at = span.end + document.map(<[u8]>::len).sum::<usize>();
                }
            }
        }
    }
    commands.push(words);
    commands
}
