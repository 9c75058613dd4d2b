//! The real Claude, under another `HOME`, against a scripted API. `PINFOLD_TEST_CLAUDE` names the program.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::script::SECRET;
use crate::test_home::{self, TestHome};

/// The head and the body of each request for a turn.
type Heard = Arc<Mutex<Vec<(String, String)>>>;

/// The model runs `command` once, and then says `done`. Returns the start of a command line that uses it.
fn model(command: &'static str) -> (String, Heard) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let heard = Heard::default();
    let noted = heard.clone();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let noted = noted.clone();
            std::thread::spawn(move || answer(client, command, &noted));
        }
    });
    (format!("ANTHROPIC_BASE_URL={url} CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"), heard)
}

fn answer(mut client: TcpStream, command: &str, heard: &Heard) -> Option<()> {
    let mut reader = BufReader::new(&client);
    let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head: Vec<String> = lines.collect();
    let length = head
        .iter()
        .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = String::new();
    reader.take(length.unwrap_or(0)).read_to_string(&mut body).ok()?;
    let (block, delta, stop) =
        if body.contains(r#""name":"Bash""#) && !body.contains(r#""type":"tool_result""#) {
            let input = json!({"command": command}).to_string();
            (
                json!({"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}),
                json!({"type": "input_json_delta", "partial_json": input}),
                "tool_use",
            )
        } else {
            (
                json!({"type": "text", "text": ""}),
                json!({"type": "text_delta", "text": "done"}),
                "end_turn",
            )
        };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let id = format!("msg_{}", body.len());
    let events = [
        json!({"type": "message_start", "message": {"id": id, "role": "assistant", "content": [], "usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
        json!({"type": "message_stop"}),
    ];
    if body.contains(r#""name":"Bash""#) {
        heard.lock().unwrap().push((head.join("\n"), body));
    }
    let event =
        |event: Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    let text = events.map(event).concat();
    write!(
        client,
        "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n{text}"
    )
    .ok()
}

fn with_claude() -> TestHome {
    let program =
        std::env::var_os("PINFOLD_TEST_CLAUDE").expect("PINFOLD_TEST_CLAUDE names the program");
    let home = TestHome::new();
    home.ok("mkdir -p ~/.local/bin");
    test_home::install(program.as_ref(), &home.path.join(".local/bin/claude"));
    home
}

const JOB: &str =
    "PATH=$HOME/.local/bin:$PATH pinfold claude -p --permission-mode bypassPermissions";

#[test]
#[ignore = "needs PINFOLD_TEST_CLAUDE"]
fn it_does_a_job_that_can_be_undone_and_continued() {
    let home = with_claude();
    let (variables, heard) = model("rm README; env; echo in $HOME");
    let job = format!("{variables} ANTHROPIC_API_KEY={SECRET} {JOB}");
    assert_eq!(home.ok(&format!("{job} first-words")), "done");
    let (head, body) = heard.lock().unwrap().pop().unwrap();
    assert!(head.contains(SECRET) && !body.contains(SECRET));
    assert!(body.contains(&format!("in {}/.local/state/pinfold", home.path.display())), "{body}");
    assert!(body.contains("but not /tmp") && !body.contains("look absent"));

    assert!(home.ok("pinfold history").contains("rm README"));
    home.ok("test ! -e README; pinfold undo --yes; test -e README");
    home.ok("grep -rq first-words ~/.claude/projects");
    home.ok(&format!("{job} --continue again"));
    assert!(heard.lock().unwrap().pop().unwrap().1.contains("first-words"));
}

#[test]
#[ignore = "needs PINFOLD_TEST_CLAUDE"]
fn it_takes_the_stand_in_for_a_login_from_its_file() {
    let home = with_claude();
    let (variables, heard) = model("cat ~/.claude/.credentials.json");
    let login = json!({"accessToken": SECRET, "refreshToken": SECRET, "expiresAt": 4_102_444_800_000_u64, "scopes": ["user:inference"]});
    home.write(".claude/.credentials.json", &json!({"claudeAiOauth": login}).to_string());
    assert_eq!(home.ok(&format!("{variables} {JOB} go")), "done");
    let (head, body) = heard.lock().unwrap().pop().unwrap();
    assert!(head.contains(SECRET) && body.contains("stand-in") && !body.contains(SECRET));
}
