//! Reading the arguments of a task runner, such as `npm run lint` or `make -C docs`.
//!
//! A word that may be a task's name or an option's value is taken for a name, which only guards more.

use std::path::PathBuf;

use crate::shell::Word;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Runner {
    /// It runs scripts of the nearest `package.json`.
    Package,
    /// It may run them in each package of the workspace too.
    Packages,
    Make,
    Just,
}

/// One call of a task runner.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Tasks {
    pub(crate) runner: Runner,
    pub(crate) directory: PathBuf,
    /// The file of recipes, if the command chooses one.
    pub(crate) file: Option<PathBuf>,
    /// With none, the first recipe runs. A package's may have a `*`.
    pub(crate) names: Vec<String>,
}

/// The same, before its words have been made into paths.
pub(super) struct Call<'w> {
    pub(super) runner: Runner,
    pub(super) directory: Option<&'w Word<'w>>,
    pub(super) file: Option<&'w Word<'w>>,
    pub(super) names: Vec<String>,
}

const PACKAGE_MANAGERS: [&str; 4] = ["bun", "npm", "pnpm", "yarn"];

/// Each word that these are given names scripts.
const SCRIPT_LISTS: [&str; 4] = ["npm-run-all", "npm-run-all2", "run-p", "run-s"];

/// These run a script in each package that has it.
const FOR_EACH_PACKAGE: [&str; 3] = ["lerna", "nx", "turbo"];

/// With one of these, a package manager chooses among the packages.
const CHOOSING: &str = "--filter --recursive --workspace --workspaces --ws -F -r -w -ws recursive \
    workspace workspaces";

/// An install runs these scripts of the project's own.
const INSTALL_SCRIPTS: [&str; 4] = ["dependencies", "install", "prepare", "prepublish"];

pub(super) fn is_a_runner(program: &str) -> bool {
    matches!(program, "make" | "gmake" | "just")
        || [&PACKAGE_MANAGERS[..], &SCRIPT_LISTS, &FOR_EACH_PACKAGE]
            .iter()
            .any(|programs| programs.contains(&program))
}

/// `None` if the command runs no task.
pub(super) fn read<'w>(program: &str, arguments: &'w [Word<'w>]) -> Option<Call<'w>> {
    match program {
        "make" | "gmake" => Some(recipes(Runner::Make, arguments)),
        "just" => Some(recipes(Runner::Just, arguments)),
        "node" if arguments.first()?.whole == b"--run" => scripts(program, arguments),
        _ if is_a_runner(program) => scripts(program, arguments),
        _ => None,
    }
}

fn recipes<'w>(runner: Runner, arguments: &'w [Word<'w>]) -> Call<'w> {
    let mut call = Call { runner, directory: None, file: None, names: Vec::new() };
    let mut arguments = arguments.iter();
    while let Some(word) = arguments.next() {
        match (runner, &*String::from_utf8_lossy(&word.whole)) {
            (Runner::Make, "-C" | "--directory") => call.directory = arguments.next(),
            (Runner::Just, "-d" | "--working-directory") => call.directory = arguments.next(),
            (_, "-f" | "--file" | "--makefile" | "--justfile") => call.file = arguments.next(),
            (_, text) if text.starts_with('-') || word.is_an_assignment => {}
            // It is the number of jobs.
            (_, text) if text.bytes().all(|byte| byte.is_ascii_digit()) => {}
            (_, text) => call.names.push(text.into()),
        }
    }
    call
}

fn scripts<'w>(program: &str, arguments: &'w [Word<'w>]) -> Option<Call<'w>> {
    let runner =
        if FOR_EACH_PACKAGE.contains(&program) { Runner::Packages } else { Runner::Package };
    let mut call = Call { runner, directory: None, file: None, names: Vec::new() };
    let takes_many = !PACKAGE_MANAGERS.contains(&program) && program != "node";
    let mut may_be_a_value = false;
    let mut has_its_script = false;
    let mut arguments = arguments.iter().take_while(|word| word.whole != b"--");
    while let Some(word) = arguments.next() {
        let text = &*String::from_utf8_lossy(&word.whole);
        // Only npm takes options of its own after the script's name.
        if has_its_script && program != "npm" {
            break;
        }
        if CHOOSING.split_ascii_whitespace().any(|known| known == text) {
            call.runner = Runner::Packages;
        }
        match text {
            "--cwd" | "--dir" | "--prefix" | "-C" => call.directory = arguments.next(),
            "workspace" => may_be_a_value = true,
            _ if text.starts_with('-') => may_be_a_value = true,
            _ if has_its_script => {}
            "foreach" | "recursive" | "run" | "run-many" | "run-script" | "workspaces" => {
                may_be_a_value = false;
            }
            "dlx" | "exec" | "x" => return None,
            _ => {
                call.names.extend(scripts_named(text));
                has_its_script = !std::mem::take(&mut may_be_a_value) && !takes_many;
            }
        }
    }
    if call.names.is_empty() && program == "yarn" {
        call.names.extend(scripts_named("install"));
    }
    Some(call).filter(|call| !call.names.is_empty())
}

fn scripts_named(word: &str) -> Vec<String> {
    match word {
        "ci" | "i" | "install" => {
            INSTALL_SCRIPTS.into_iter().chain([word]).map(Into::into).collect()
        }
        "t" => vec![word.into(), "test".into()],
        // This is pnpm's regular expression.
        _ if word.starts_with('/') && word.ends_with('/') => vec!["*".into()],
        // A script's own arguments may follow in the same word, as in `run-s "lint -- --fix"`.
        _ => {
            let name = word.split(" -").next().unwrap_or(word);
            vec![name.split_once('*').map_or(name.into(), |(start, _)| format!("{start}*"))]
        }
    }
}
