//! Finding the files that a command runs: its program, and the script that it gives an interpreter.
//!
//! Any other argument is data. So `eslint src/a.js` does not make `src/a.js` an auto-run file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Limit, MOST_NAMED, Named, Places, Tasks, simple_commands, tasks};
use crate::git::as_path;
use crate::shell::{self, Word};
use crate::without_dots;

/// How deeply one command may be nested in others. Each level reads its text again.
const DEEPEST: usize = 32;

/// In how many directories one command may be thought to run.
const MOST_DIRECTORIES: usize = 256;

/// The command proper comes after these, and after their options.
const PREFIXES: &str = "! { bundle bunx command cross-env do elif else env exec if nice nohup npm npx pipenv \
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
    found: BTreeSet<Named>,
    exceeded: Option<Limit>,
}

fn is_in(words: &str, word: &[u8]) -> bool {
    words.split_ascii_whitespace().any(|known| known.as_bytes() == word)
}

impl<'a> Finder<'a> {
    pub(super) fn new(places: Places<'a>) -> Self {
        let directories = places.project.map(Path::to_owned).into_iter().collect();
        Self { places, directories, depth: 0, found: BTreeSet::new(), exceeded: None }
    }

    pub(super) fn into_found(self) -> Result<Vec<Named>, Limit> {
        self.exceeded.map_or(Ok(self.found.into_iter().collect()), Err)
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
            self.exceeded = Some(Limit::Nesting);
        }
        if self.exceeded.is_some() {
            return;
        }
        self.depth += 1;
        let outer = self.directories.clone();
        for command in simple_commands::split(text) {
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
        let after_the_last_interpreter = words.iter().rev().position(is_an_interpreter);
        let mut has_a_task = false;
        let mut runners = 0;
        let mut words = words.iter();
        let mut is_after_a_runner = false;
        while let Some(word) = words.next() {
            let text = word.tail.as_slice();
            let name = text.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
            let is_a_version =
                |byte: &&u8| byte.is_ascii_digit() || (**byte == b'.' && name != b".");
            let plain_name =
                &name[..name.len() - name.iter().rev().take_while(is_a_version).count()];
            let is_a_number = plain_name.is_empty() && (name.is_empty() || name == text);
            // The words after one runner are read once, however many more of them look like runners.
            let program = String::from_utf8_lossy(name);
            let may_run_tasks = tasks::is_a_runner(&program) || program == "node";
            if may_run_tasks && !has_a_task && !word.is_an_assignment {
                runners += 1;
                if runners > DEEPEST {
                    self.exceeded = Some(Limit::Nesting);
                    return;
                }
                has_a_task = self.task(&program, words.as_slice());
            }
            if name == b"concurrently" {
                return self.concurrently(words.as_slice());
            } else if text == b"cd" {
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
            } else if !word.is_an_assignment && !text.starts_with(b"-") && !is_a_number {
                if text.contains(&b'/') || (is_after_a_runner && text.contains(&b'.')) {
                    self.add(word);
                }
                // The word may have been the value of a runner's option, as in `uv run --with x a.py`.
                if !is_after_a_runner
                    || after_the_last_interpreter.is_none_or(|it| it >= words.len())
                {
                    return;
                }
            }
        }
    }

    /// Notes the tasks that `program` runs, and returns whether there are any.
    fn task(&mut self, program: &str, arguments: &[Word<'_>]) -> bool {
        let arguments: Vec<Word<'_>> = arguments.iter().flat_map(split_option).collect();
        let Some(call) = tasks::read(program, &arguments) else { return false };
        let directories = call.directory.map_or(self.directories.clone(), |it| self.paths_of(it));
        for directory in directories {
            let outer = std::mem::replace(&mut self.directories, vec![directory.clone()]);
            let files = call.file.map(|word| self.paths_of(word).into_iter().map(Some).collect());
            self.directories = outer;
            for file in files.unwrap_or(vec![None]) {
                let (runner, names) = (call.runner, call.names.clone());
                self.note(Named::Tasks(Tasks {
                    runner,
                    directory: directory.clone(),
                    file,
                    names,
                }));
            }
        }
        true
    }

    /// Each of its arguments is a command line, in which `npm:lint` stands for `npm run lint`.
    fn concurrently(&mut self, arguments: &[Word<'_>]) {
        for line in arguments.iter().map(|word| String::from_utf8_lossy(&word.whole)) {
            match line.split_once(':').filter(|(program, _)| tasks::is_a_runner(program)) {
                Some((program, script)) => {
                    self.script(format!("{program} run {script}").as_bytes())
                }
                None => self.script(line.as_bytes()),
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
        for path in entered.iter().map(|path| without_dots(path)) {
            if self.directories.len() == MOST_DIRECTORIES {
                self.exceeded = Some(Limit::Directories);
            }
            if self.exceeded.is_none() && !self.directories.contains(&path) {
                self.directories.push(path);
            }
        }
    }

    fn add(&mut self, word: &Word<'_>) {
        let is_a_pattern = word.tail.iter().any(|byte| b"*?{}\0".contains(byte));
        if word.tail.is_empty() || is_a_pattern {
            return;
        }
        for path in self.paths_of(word) {
            self.note(Named::File(path));
        }
    }

    fn note(&mut self, named: Named) {
        if self.found.len() == MOST_NAMED {
            self.exceeded = Some(Limit::Scripts);
        } else {
            self.found.insert(named);
        }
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
    (is_in(INTERPRETERS, &word.tail) && word.tail != b".")
        || str::from_utf8(&word.tail).is_ok_and(tasks::is_a_runner)
}

/// `--prefix=web` becomes two words.
fn split_option<'w>(word: &Word<'w>) -> Vec<Word<'w>> {
    let text = String::from_utf8_lossy(&word.whole);
    let plain = |text: &str| Word { whole: text.into(), tail: text.into(), ..Word::default() };
    match text.split_once('=').filter(|_| text.starts_with("--")) {
        Some((option, value)) if word.expansions.is_empty() => vec![plain(option), plain(value)],
        Some((option, value)) => vec![plain(option), Word { whole: value.into(), ..word.clone() }],
        None => vec![word.clone()],
    }
}
