//! The keys under which tools keep a command, or the path of a file that they load.

use std::path::Path;

use serde_json::{Map, Value};

use super::line::Finder;

/// A key with one of these endings holds a command line, or a list of words.
const COMMAND_ENDINGS: &str = "command cmd helper authrefresh credentialexport wrapper";

/// So does each of these.
const COMMANDS: &str = "bash cd entry enter executable leave linker notify postinstall preinstall \
    program run rustc rustdoc script";

/// Each of these holds a path from the project's directory, or a list of them.
const FILES: &str = "bash_env dotenv env-file env_file envfile extends file plugin rc source";

/// An editor runs what a setting with one of these endings names.
const PROGRAM_ENDINGS: &str = ".path interpreterpath executablepath .runtime";

/// What lies under these is run only when the user chooses, or only inside a container.
const CHOSEN: &str = "alias aliases customcommands launch oncreatecommand postattachcommand \
    postcreatecommand poststartcommand updatecontentcommand";

pub(super) fn visit_document(path: &Path, document: &Value, finder: &mut Finder<'_>) {
    // Zed's file is a list of tasks, none of which runs unasked.
    if !(path.ends_with("tasks.json") && document.is_array()) {
        visit(document, finder);
    }
}

fn is_in(words: &str, key: &str) -> bool {
    words.split_ascii_whitespace().any(|word| word == key)
}

fn ends_in(endings: &str, key: &str) -> bool {
    endings.split_ascii_whitespace().any(|ending| key.ends_with(ending))
}

fn visit(value: &Value, finder: &mut Finder<'_>) {
    match value {
        Value::Array(items) => {
            for item in items {
                visit(item, finder);
            }
        }
        Value::Object(object) => {
            let directory = ["cwd", "root"].iter().find_map(|key| object.get(*key)?.as_str());
            finder.in_directory(directory, |finder| {
                for (key, value) in object {
                    visit_key(&key.to_ascii_lowercase(), value, object, finder);
                }
            });
        }
        // This is how a template of mise's runs a command.
        Value::String(text) => {
            for quoted in text.split("exec(command=").skip(1) {
                let mut characters = quoted.chars();
                let line =
                    characters.next().and_then(|quote| characters.as_str().split(quote).next());
                finder.script(line.unwrap_or_default().as_bytes());
            }
        }
        _ => {}
    }
}

fn visit_key(key: &str, value: &Value, around: &Map<String, Value>, finder: &mut Finder<'_>) {
    if is_in(CHOSEN, key) {
        return;
    }
    if key == "tasks" {
        let tasks = value.as_array().or_else(|| value["tasks"].as_array());
        let is_unasked = |task: &&Value| task["runOptions"]["runOn"] == "folderOpen";
        for task in tasks.into_iter().flatten().filter(is_unasked) {
            visit(task, finder);
        }
        return;
    }
    if is_in(COMMANDS, key) || ends_in(COMMAND_ENDINGS, key) {
        let arguments = ["args", "arguments"].iter().filter_map(|key| around.get(*key));
        let words: Vec<&str> = texts(value).chain(arguments.flat_map(texts)).collect();
        finder.words(&words);
        // One text is a command line, and each item of a list may be one too.
        for line in texts(value).filter(|text| value.is_string() || text.contains(' ')) {
            finder.script(line.as_bytes());
        }
    } else if is_in(FILES, key) {
        // A bare word there is the name of a package.
        for path in texts(value).filter(|text| text.contains('.') && !text.contains(['@', ':'])) {
            finder.file(path);
        }
    } else if ends_in(PROGRAM_ENDINGS, key) {
        finder.words(&texts(value).take(1).collect::<Vec<_>>());
    } else if key == "include" {
        for path in texts(value) {
            finder.file_beside(path);
        }
    }
    visit(value, finder);
}

/// The value itself, or the items of its list. Some tools let a path be written as `{ path = "…" }`.
fn texts(value: &Value) -> impl Iterator<Item = &str> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter_map(|item| item.as_str().or(item["path"].as_str()))
}
