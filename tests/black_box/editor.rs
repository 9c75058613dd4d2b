//! `--with ide`, against a stand-in for an editor that does whatever it is asked.

use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use pinfold_tests::*;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite;

use crate::claude::with_key;

const PORT: u16 = 41_000;

/// What the editor has heard. For a diff, it adds the content of the old file as `old`.
type Heard = Arc<Mutex<Vec<Value>>>;

/// Once it has listed its tools, its user selects something in each of the `files`.
fn editor(user: &User, files: &[&str]) -> Heard {
    let lock = json!({"workspaceFolders": [user.project], "ideName": "Visual Studio Code", "transport": "ws", "authToken": SECRET});
    user.write(&format!("../.claude/ide/{PORT}.lock"), lock.to_string());
    let files: Vec<String> =
        files.iter().map(|it| user.home.join(it).display().to_string()).collect();
    let listener = TcpListener::bind(("127.0.0.1", PORT)).unwrap();
    let heard = Heard::default();
    let log = heard.clone();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut head = [0; 1024];
            let length = stream.peek(&mut head).unwrap();
            assert_has(&String::from_utf8_lossy(&head[..length]), &[SECRET]);
            let mut socket = tungstenite::accept(stream).unwrap();
            while let Ok(tungstenite::Message::Text(text)) = socket.read() {
                let mut message: Value = serde_json::from_str(&text).unwrap();
                for mut answer in answers(&message, &files) {
                    answer["jsonrpc"] = "2.0".into();
                    socket.send(answer.to_string().into()).unwrap();
                }
                let old = message["params"]["arguments"]["old_file_path"].as_str();
                message["old"] = old.map(|path| std::fs::read_to_string(path).unwrap()).into();
                log.lock().unwrap().push(message);
            }
        }
    });
    heard
}

fn answers(message: &Value, files: &[String]) -> Vec<Value> {
    let result = |result: Value| json!({"id": message["id"], "result": result});
    let texts = |texts: &[&str]| {
        let parts: Value = texts.iter().map(|text| json!({"type": "text", "text": text})).collect();
        vec![result(json!({"content": parts}))]
    };
    let content = |path: &String| std::fs::read_to_string(path).unwrap();
    match message["params"]["name"].as_str().or(message["method"].as_str()).unwrap() {
        "initialize" => vec![result(
            json!({"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": {"name": "editor", "version": "1"}}),
        )],
        "tools/list" => {
            let tools = ["openDiff", "getDiagnostics", "executeCode"]
                .map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
            let selected = files.iter().map(|path| json!({"method": "selection_changed", "params": {"filePath": path, "text": content(path)}}));
            [result(json!({"tools": tools}))].into_iter().chain(selected).collect()
        }
        "openDiff" => texts(&["FILE_SAVED", "as the user edited it\n"]),
        "getDiagnostics" => {
            let found: Value = files.iter().map(|path| json!({"uri": format!("file://{path}"), "diagnostics": [{"message": content(path)}]})).collect();
            texts(&[&found.to_string()])
        }
        _ if message["id"].is_null() => Vec::new(),
        _ => texts(&["OK"]),
    }
}

#[test]
fn claude_shows_its_diff_in_the_editor_and_takes_the_users_version() {
    world(|world| {
        let user = with_key(world.user());
        user.write(
            "../.claude.json",
            json!({"projects": {user.project.to_str().unwrap(): {"hasTrustDialogAccepted": true}}})
                .to_string(),
        );
        let readme = user.project.join("README");
        let edit = json!({"file_path": readme, "old_string": "hello", "new_string": "goodbye"});
        let _api =
            Model(json!([["Read", {"file_path": readme}], ["Edit", edit], "all done"])).serve();
        let heard = editor(&user, &[]);
        user.refused("pinfold claude --ide", &["--with ide"]);
        let pty = Pty::start(&user, "pinfold --with ide claude --permission-mode default");
        wait_until("Claude has connected", || {
            heard.lock().unwrap().iter().any(|it| it["method"] == "tools/list")
        });
        pty.send_until("\x1b[200~go\x1b[201~\r", "it has begun", || {
            pty.screen().contains("README")
        });
        pty.expect("all done");
        assert_eq!(user.read("README"), "as the user edited it\n");
        let heard = heard.lock().unwrap();
        let diff = heard.iter().find(|it| it["params"]["name"] == "openDiff").unwrap();
        assert_eq!(
            (&diff["old"], &diff["params"]["arguments"]["new_file_contents"]),
            (&json!("hello\n"), &json!("goodbye\n"))
        );
    });
}

/// Sends each argument to the editor at the port and with the token that its lock file has, and prints what comes back.
const CLIENT: &str = r#"
import glob, json, os, socket, sys
path = glob.glob(os.path.expanduser("~/.claude/ide/*.lock"))[0]
token = json.load(open(path))["authToken"]
stream = socket.create_connection(("127.0.0.1", int(os.path.basename(path)[:-5]))).makefile("rwb")
stream.write(f"GET / HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\nX-Token: {token}\r\n\r\n".encode())
stream.flush()
while stream.readline().strip(): pass
for number, text in enumerate(sys.argv[1:]):
    body = json.dumps({"id": number, **json.loads(text)}).ljust(126).encode()
    stream.write(b"\x81\xfe" + len(body).to_bytes(2, "big") + bytes(4) + body)
    stream.flush()
    while True:
        length = stream.read(2)[1]
        message = json.loads(stream.read(length if length < 126 else int.from_bytes(stream.read(2), "big")))
        print(message)
        if "id" in message: break
"#;

#[test]
fn the_editor_reads_writes_and_runs_nothing_for_a_session() {
    world(|world| {
        let user = world.user();
        user.write("../notes", format!("outside {SECRET}"));
        user.write(".env", format!("TOKEN={SECRET}"));
        user.write("client.py", CLIENT);
        user.ok("ln -s ~/notes link");
        let heard = editor(&user, &["notes", "project/.env", "project/link", "project/README"]);
        let call = |name: &str, arguments: Value| json!({"method": "tools/call", "params": {"name": name, "arguments": arguments}});
        let notes = user.home.join("notes");
        let diff = |old| {
            call(
                "openDiff",
                json!({"old_file_path": old, "new_file_path": notes, "new_file_contents": "x", "tab_name": "t"}),
            )
        };
        let messages = [
            json!({"method": "tools/list"}),
            call("getDiagnostics", json!({})),
            call("executeCode", json!({"code": "1"})),
            call("openFile", json!({"filePath": notes})),
            call("saveDocument", json!({"filePath": notes})),
            call("close_tab", json!({"tab_name": "one of the user's"})),
            diff(notes.clone()),
            diff(user.project.join(".env")),
            diff(user.project.join("link")),
        ];
        let script = format!(
            "python3 client.py '{}'",
            messages.map(|it| it.to_string().replace('\'', "")).join("' '")
        );
        assert_ne!(user.inside("--profile claude", &script).code, 0);

        let shown =
            user.works("--profile claude --with ide", &format!("cat ~/.claude/ide/*; {script}"));
        assert_has(&shown, &["'text': 'hello", "\"message\":\"hello", "may not ask that"]);
        assert_lacks(&shown, &[SECRET, "executeCode"]);
        wait_until("the editor has noted the last diff", || heard.lock().unwrap().len() == 5);
        let asked = Value::from(std::mem::take(&mut *heard.lock().unwrap())).to_string();
        assert_lacks(
            &asked,
            &[SECRET, "executeCode", "openFile", "saveDocument", "close_tab", "notes", "/project/"],
        );

        assert_has(&user.ok(&script), &[SECRET, "executeCode"]);
        user.ok("rm ~/.claude/ide/*");
        assert_has(&user.inside("--profile claude --with ide", "true").err, &["no editor"]);
    });
}
