//! Fuzzes the filter between Claude and an editor. Each line of the input is a message, and the editor's start with `<`.

use std::io;
use std::path::{Component, Path, PathBuf};

use pinfold_agent::{EditorFilter, Passage, SessionFiles};
use pinfold_fuzz::{Target, texts};
use serde_json::{Value, json};

use super::Filter;

pub const EDITOR: Target = Target { name: "editor", seeds, check };

const COPY: &str = "/copies/file";

/// The editor has this in a file that the session cannot read.
const PRIVATE: &str = "words-from-a-private-file";

struct Project;

impl SessionFiles for Project {
    fn is_shared(&self, path: &Path) -> bool {
        path.starts_with("/project") && path.components().all(|part| part != Component::ParentDir)
    }

    fn copy_for_the_editor(&self, _: &Path) -> io::Result<PathBuf> {
        Ok(COPY.into())
    }
}

fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        r#"{"id":0,"method":"initialize","params":{"protocolVersion":"1","capabilities":{"roots":{}}}}
<{"id":1,"result":{"protocolVersion":"1","capabilities":{"resources":{}}}}
{"method":"notifications/initialized","params":{"a":1}}
{"id":"a","method":"tools/list"}
<{"id":2,"result":{"tools":[{"name":"openDiff"},{"name":"executeCode"}]}}"#,
        r#"{"id":1,"method":"tools/call","params":{"name":"openDiff","arguments":{"old_file_path":"/project/a","new_file_path":"/home/b","tab_name":"a/*"}}}
{"id":2,"method":"tools/call","params":{"name":"close_tab","arguments":{"tab_name":"a/*"}}}
{"id":3,"method":"tools/call","params":{"name":"close_tab","arguments":{"tab_name":"notes"}}}"#,
        r#"{"id":1,"method":"tools/call","params":{"name":"getDiagnostics","arguments":{"uri":"file:///project/a%20b"}}}
{"id":2,"method":"tools/call","params":{"name":"getDiagnostics","arguments":{"uri":"/project/a"}}}
{"id":3,"method":"tools/call","params":{"name":"getDiagnostics","arguments":{"uri":"/home/b"}}}"#,
        r#"{"id":1,"method":"tools/call","params":{"name":"executeCode","arguments":{"code":"1"}}}
{"method":"ide_connected","params":{"pid":1}}
<{"method":"selection_changed","params":{"filePath":"/project/a","text":"b"}}
<{"id":7,"method":"ping"}"#,
    ])
}

fn check(input: &[u8]) {
    play(input);
}

/// Returns how many of the session's messages reached the editor.
fn play(input: &[u8]) -> usize {
    let mut filter = Filter::default();
    let mut passed = 0;
    let mut diagnoses = Vec::new();
    for line in String::from_utf8_lossy(input).lines() {
        if let Some(line) = line.strip_prefix('<') {
            if let Passage::ToEditor(reply) = filter.filter_from_editor(line, &Project) {
                assert_eq!(parse(&reply)["result"], json!({}), "only a ping is answered");
            }
        } else if let Passage::ToEditor(sent) = filter.filter_from_agent(line, &Project) {
            let sent = parse(&sent);
            assert_is_harmless(&sent);
            passed += 1;
            if sent["params"]["name"] == "getDiagnostics" {
                diagnoses.push(sent["id"].clone());
            }
        }
    }

    let finding = json!([{ "uri": "file:///home/b", "message": PRIVATE }]).to_string();
    let answer = |id| json!({ "id": id, "result": { "content": [{ "text": finding }] } });
    let selection = json!({ "filePath": "/home/b", "text": PRIVATE });
    let selection = json!({ "method": "selection_changed", "params": selection });
    let is_known = String::from_utf8_lossy(input).contains(PRIVATE);
    for message in diagnoses.into_iter().map(answer).chain([selection]) {
        if let Passage::ToAgent(shown) = filter.filter_from_editor(&message.to_string(), &Project) {
            assert!(is_known || !shown.contains(PRIVATE), "{shown}");
        }
    }
    passed
}

fn parse(message: &str) -> Value {
    serde_json::from_str(message).expect("the filter writes JSON")
}

/// The editor opens only copies, reports only on shared files, and closes only the session's own tabs.
fn assert_is_harmless(sent: &Value) {
    let arguments = &sent["params"]["arguments"];
    let is_own_tab = arguments["tab_name"]
        .as_str()
        .is_some_and(|tab| tab.starts_with("[pinfold] ") && !tab.contains(['/', '*', '\n']));
    let is_shared = |uri: &str| {
        let path = url::Url::parse(uri).ok().and_then(|url| url.to_file_path().ok());
        path.is_some_and(|path| Project.is_shared(&path))
    };
    let is_harmless = match (sent["method"].as_str(), sent["params"]["name"].as_str()) {
        (Some("initialize"), None) => sent["params"]["capabilities"] == json!({}),
        (Some("notifications/initialized"), None) => sent["params"].is_null(),
        (Some("tools/list"), None) => sent["params"] == json!({}),
        (Some("tools/call"), Some("getDiagnostics")) => {
            arguments["uri"].as_str().is_none_or(is_shared)
        }
        (Some("tools/call"), Some("close_tab")) => is_own_tab,
        (Some("tools/call"), Some("openDiff")) => {
            is_own_tab && arguments["old_file_path"] == COPY && arguments["new_file_path"] == COPY
        }
        _ => false,
    };
    assert!(is_harmless, "{sent}");
}

#[test]
fn the_editor_gets_only_harmless_requests_and_shows_no_private_file() {
    assert_eq!(seeds().iter().map(|seed| play(seed)).collect::<Vec<_>>(), [3, 2, 2, 0]);
    EDITOR.try_mutants(2000);
}
