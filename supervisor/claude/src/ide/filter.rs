//! Which messages pass between Claude and an editor. docs/editors.md gives the reason for each.
//!
//! No message of the session's is passed on as it came. Each is written anew from the fields that are known, so the
//! editor cannot read anything else in it.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use pinfold_agent::{EditorFilter, Passage, SessionFiles};
use pinfold_policy::printable;
use serde_json::{Value, json};

use crate::json::parse_object;

const TOOLS: [&str; 4] = ["closeAllDiffTabs", "close_tab", "getDiagnostics", "openDiff"];

/// An editor finds a tab by its name. With this in front, the session can close none but its own.
const TAB_PREFIX: &str = "[pinfold] ";

/// A session can make requests faster than an editor answers.
const MOST_WAITING: usize = 64;
const MOST_TABS: usize = 16;
const LONGEST_ID: usize = 128;

#[derive(Default)]
pub(crate) struct Filter {
    /// The session's id for each request that the editor has yet to answer, by our own.
    waiting: HashMap<u64, (Value, Asked)>,
    last_id: u64,
    tabs: Vec<String>,
}

#[derive(Clone, Copy)]
enum Asked {
    Greeting,
    Tools,
    Diagnostics,
    Diff,
    /// Nothing of the answer is needed.
    Action,
}

impl EditorFilter for Filter {
    fn filter_from_agent(&mut self, message: &str, files: &dyn SessionFiles) -> Passage {
        let message = Value::from(parse_object(message.as_bytes()).unwrap_or_default());
        let Some(method) = message["method"].as_str() else { return Passage::Dropped };
        let Some(id) = message.get("id") else {
            // `ide_connected` is not passed: its process id would name a stranger outside.
            return match method {
                "notifications/initialized" => to_editor(json!({ "method": method })),
                _ => Passage::Dropped,
            };
        };
        if !id.is_number() && id.as_str().is_none_or(|id| id.len() > LONGEST_ID) {
            return Passage::Dropped;
        }
        if self.waiting.len() >= MOST_WAITING {
            return refusal(id, "too many requests wait for the editor");
        }
        match self.check_request(method, &message["params"], files) {
            Ok(Some((asked, params))) => {
                self.last_id += 1;
                self.waiting.insert(self.last_id, (id.clone(), asked));
                to_editor(json!({ "id": self.last_id, "method": method, "params": params }))
            }
            Ok(None) if method == "ping" => to_agent(json!({ "id": id, "result": {} })),
            Ok(None) => to_agent(json!({ "id": id, "result": text_result(&["[]"]) })),
            Err(why) => refusal(id, &why),
        }
    }

    fn filter_from_editor(&mut self, message: &str, files: &dyn SessionFiles) -> Passage {
        let message = Value::from(parse_object(message.as_bytes()).unwrap_or_default());
        let params = &message["params"];
        let is_shared =
            || params["filePath"].as_str().is_some_and(|it| files.is_shared(Path::new(it)));
        match (message["method"].as_str(), message.get("id")) {
            (Some("ping"), Some(id)) => to_editor(json!({ "id": id, "result": {} })),
            (Some(method @ ("selection_changed" | "at_mentioned")), None) if is_shared() => {
                to_agent(json!({ "method": method, "params": params }))
            }
            // Neovim names a file of the project's by a relative path. A mention has none of its content.
            (Some(method @ "at_mentioned"), None)
                if params["filePath"].as_str().is_some_and(is_below) =>
            {
                to_agent(json!({ "method": method, "params": params }))
            }
            // The earlier selection would otherwise still count.
            (Some(method @ "selection_changed"), None) => {
                let nowhere = json!({ "line": 0, "character": 0 });
                let selection = json!({ "start": nowhere, "end": nowhere, "isEmpty": true });
                to_agent(
                    json!({ "method": method, "params": { "text": "", "selection": selection } }),
                )
            }
            (None, Some(id)) => match id.as_u64().and_then(|id| self.waiting.remove(&id)) {
                Some((id, _)) if message["result"].is_null() => {
                    refusal(&id, "the editor refused that")
                }
                Some((id, asked)) => {
                    to_agent(json!({ "id": id, "result": shown(asked, &message["result"], files) }))
                }
                None => Passage::Dropped,
            },
            _ => Passage::Dropped,
        }
    }
}

impl Filter {
    /// The parameters that the editor gets. `None` if the editor need not be asked.
    fn check_request(
        &mut self,
        method: &str,
        params: &Value,
        files: &dyn SessionFiles,
    ) -> Result<Option<(Asked, Value)>, String> {
        let text = |key: &str| params["arguments"][key].as_str().unwrap_or_default();
        let tool = params["name"].as_str().unwrap_or_default();
        let call = |asked, arguments: Value| {
            Some((asked, json!({ "name": tool, "arguments": arguments })))
        };
        let tab = format!(
            "{TAB_PREFIX}{:.200}",
            printable(text("tab_name")).replace(['/', '\\', '*', '|'], " ")
        );
        Ok(match (method, tool) {
            ("initialize", _) => {
                let greeting = json!({
                    "protocolVersion": params["protocolVersion"].as_str(),
                    "capabilities": {},
                    "clientInfo": { "name": "claude-code", "version": params["clientInfo"]["version"].as_str() },
                });
                Some((Asked::Greeting, greeting))
            }
            ("ping", _) | ("tools/call", "closeAllDiffTabs") => None,
            ("tools/list", _) => Some((Asked::Tools, json!({}))),
            ("tools/call", "getDiagnostics") => match params["arguments"]["uri"].as_str() {
                None => call(Asked::Diagnostics, json!({})),
                Some(uri) => path_in(uri)
                    .filter(|path| files.is_shared(path))
                    .and_then(|path| url::Url::from_file_path(path).ok())
                    .and_then(|uri| call(Asked::Diagnostics, json!({ "uri": uri.as_str() }))),
            },
            ("tools/call", "openDiff") if self.tabs.len() < MOST_TABS => {
                let copy = files.copy_for_the_editor(Path::new(text("old_file_path")));
                let copy = copy.map_err(|error| format!("cannot show that file: {error}"))?;
                let copy = copy.to_string_lossy();
                self.tabs.push(tab.clone());
                let arguments = json!({
                    "old_file_path": copy,
                    "new_file_path": copy,
                    "new_file_contents": text("new_file_contents"),
                    "tab_name": tab,
                });
                call(Asked::Diff, arguments)
            }
            ("tools/call", "close_tab") => {
                let own = self.tabs.iter().position(|own| *own == tab);
                own.and_then(|own| {
                    call(Asked::Action, json!({ "tab_name": self.tabs.remove(own) }))
                })
            }
            _ => return Err("a session may not ask that of the editor".into()),
        })
    }
}

/// The part of an answer that the session gets.
fn shown(asked: Asked, result: &Value, files: &dyn SessionFiles) -> Value {
    let parts = result["content"].as_array().into_iter().flatten();
    let texts: Vec<&str> = parts.filter_map(|part| part["text"].as_str()).collect();
    match asked {
        Asked::Greeting => json!({
            "protocolVersion": result["protocolVersion"],
            "serverInfo": result["serverInfo"],
            "capabilities": { "tools": {} },
        }),
        Asked::Tools => {
            let tools = result["tools"].as_array().into_iter().flatten();
            let offered = tools.filter(|tool| TOOLS.iter().any(|name| tool["name"] == *name));
            json!({ "tools": offered.collect::<Vec<_>>() })
        }
        Asked::Diagnostics => {
            let is_shared = |entry: &Value| {
                let named = entry["uri"].as_str().or(entry["filePath"].as_str());
                named.and_then(path_in).is_some_and(|path| files.is_shared(&path))
            };
            // VS Code answers with one list of files, and Neovim with one text for each finding.
            let kept = texts.iter().filter_map(|text| match serde_json::from_str(text).ok()? {
                Value::Array(all) => Some(all.into_iter().filter(is_shared).collect::<Value>()),
                one => is_shared(&one).then_some(one),
            });
            let kept: Vec<String> = kept.map(|it| it.to_string()).collect();
            text_result(&kept.iter().map(String::as_str).collect::<Vec<_>>())
        }
        Asked::Diff if result["isError"] != true => text_result(&texts),
        Asked::Diff | Asked::Action => text_result(&[]),
    }
}

fn is_below(path: &str) -> bool {
    Path::new(path)
        .components()
        .all(|part| matches!(part, Component::CurDir | Component::Normal(_)))
}

fn path_in(named: &str) -> Option<PathBuf> {
    match named.strip_prefix('/') {
        Some(_) => Some(named.into()),
        None => {
            url::Url::parse(named).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
        }
    }
}

fn text_result(texts: &[&str]) -> Value {
    let parts: Vec<Value> =
        texts.iter().map(|text| json!({ "type": "text", "text": text })).collect();
    json!({ "content": parts })
}

fn refusal(id: &Value, why: &str) -> Passage {
    to_agent(json!({ "id": id, "error": { "code": -32601, "message": format!("pinfold: {why}") } }))
}

fn to_editor(message: Value) -> Passage {
    Passage::ToEditor(framed(message))
}

fn to_agent(message: Value) -> Passage {
    Passage::ToAgent(framed(message))
}

fn framed(mut message: Value) -> String {
    message["jsonrpc"] = "2.0".into();
    message.to_string()
}
