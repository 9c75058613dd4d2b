//! Finding the editor that Claude would connect to outside, and showing the session the worker in its place.

mod filter;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;

use std::path::Path;

use pinfold_agent::Editor;
use pinfold_policy::{Origin, Variables, View};
use pinfold_protocol::editor::ADDRESS;
use serde_json::{Value, json};

pub(crate) use self::filter::Filter;
use crate::object;

const ORIGIN: Origin = Origin::Option("--with ide");

const PORT_VARIABLE: &str = "CLAUDE_CODE_SSE_PORT";

/// Claude also goes by these, to tell that it runs in an editor's terminal.
const TERMINAL_VARIABLES: [&str; 4] =
    ["ENABLE_IDE_INTEGRATION", "FORCE_CODE_TERMINAL", "TERMINAL_EMULATOR", "TERM_PROGRAM"];

/// Each editor leaves `PORT.lock` in `directory`. Returns those that have `start` open, the best first. One that has
/// crashed leaves its file behind, so only a connection tells which is there.
pub(crate) fn connect(
    directory: &Path,
    start: &Path,
    view: &mut View<'_>,
    variables: &mut Variables,
) -> Vec<Editor> {
    let own_terminal = view.caller.variable(PORT_VARIABLE).and_then(|it| it.to_str()?.parse().ok());
    let mut found: Vec<(u16, Value)> = Vec::new();
    for (name, _) in view.fs_cache.list(directory).iter() {
        let port = name.to_str().and_then(|name| name.strip_suffix(".lock")?.parse().ok());
        let path = directory.join(name);
        let Some(port) = port.filter(|_| !view.was_ever_suspect(&path)) else { continue };
        let lock = Value::from(object(&view.fs_cache.read(&path).unwrap_or_default()));
        let folders = lock["workspaceFolders"].as_array().into_iter().flatten();
        let mut folders = folders.filter_map(Value::as_str).map(Path::new);
        let has_it_open =
            folders.any(|it| it.is_absolute() && start.starts_with(view.fs_cache.locate(it)));
        if lock["transport"] == "ws" && (has_it_open || own_terminal == Some(port)) {
            found.push((port, lock));
        }
    }
    if found.iter().any(|(port, _)| own_terminal == Some(*port)) {
        found.retain(|(port, _)| own_terminal == Some(*port));
    }
    let Some((_, first)) = found.first() else {
        view.add_notice(
            "no editor with Claude's integration has this project open, so the session goes without\n  \
             open the project there, and start again"
                .into(),
        );
        return Vec::new();
    };

    // With no `pid` in it, Claude does not take the file for a stale one.
    let lock = json!({
        "workspaceFolders": [start],
        "ideName": first["ideName"],
        "transport": "ws",
        "authToken": "pinfold-stand-in-for-an-editor",
    });
    let at = view.caller.home.join(format!(".claude/ide/{}.lock", ADDRESS.port()));
    view.supply(&at, lock.to_string(), &ORIGIN);
    let passed =
        TERMINAL_VARIABLES.map(|name| Some((name.into(), view.caller.variable(name)?.into())));
    variables.extend(passed.into_iter().flatten());
    variables.insert(PORT_VARIABLE.into(), ADDRESS.port().to_string().into());
    variables.insert("CLAUDE_CODE_IDE_SKIP_AUTO_INSTALL".into(), "1".into());
    let editor = |(port, lock): (u16, Value)| Editor {
        port,
        login: (
            "x-claude-code-ide-authorization",
            lock["authToken"].as_str().unwrap_or_default().into(),
        ),
        filter: || Box::new(Filter::default()),
    };
    found.into_iter().map(editor).collect()
}
