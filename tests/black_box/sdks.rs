//! The real Agent SDKs and the ACP adapter do through pinfold what they do without it.

use pinfold_tests::*;
use serde_json::{Value, json};

use crate::claude::with_key;

const TYPESCRIPT: &str = r#"
import { query, listSessions, getSessionMessages } from "/opt/sdks/node_modules/@anthropic-ai/claude-agent-sdk/sdk.mjs";
const home = process.env.HOME;
const options = {
  pathToClaudeCodeExecutable: process.argv[2], allowedTools: ["Bash"], additionalDirectories: [`${home}/lib`],
  plugins: [{ type: "local", path: `${home}/plug` }], settings: `${home}/settings.json`,
};
async function talk(prompts, more) {
  const answers = [];
  let answered, id;
  async function* each() {
    for (const content of prompts) {
      const answer = new Promise((resolve) => (answered = resolve));
      yield { type: "user", message: { role: "user", content }, parent_tool_use_id: null };
      await answer;
    }
  }
  for await (const message of query({ prompt: each(), options: { ...options, ...more } })) {
    if (message.type === "result") { answers.push(message.result); id = message.session_id; answered(); }
  }
  return [answers, id];
}
const [first, id] = await talk(["go", "more"]);
const messages = (await getSessionMessages(id, { dir: process.cwd() })).length;
const [forked] = await talk(["fork"], { resume: id, forkSession: true });
const [resumed] = await talk(["resume"], { resume: id });
const listed = (await listSessions({ dir: process.cwd() })).length;
console.log(JSON.stringify({ first, messages, forked, resumed, listed }));
"#;

const PYTHON: &str = r#"
import asyncio, json, os, sys
sys.path.insert(0, "/opt/sdks/python")
from claude_agent_sdk import *
home = os.environ["HOME"]

async def talk(prompts, **more):
    options = ClaudeAgentOptions(cli_path=sys.argv[1], allowed_tools=["Bash"], add_dirs=[f"{home}/lib"],
        plugins=[{"type": "local", "path": f"{home}/plug"}], settings=f"{home}/settings.json", **more)
    results = []
    async with ClaudeSDKClient(options) as client:
        for prompt in prompts:
            await client.query(prompt)
            results += [it async for it in client.receive_response() if isinstance(it, ResultMessage)]
    return [it.result for it in results], results[0].session_id

first, id = asyncio.run(talk(["go", "more"]))
messages = len(get_session_messages(id, directory=os.getcwd()))
forked, _ = asyncio.run(talk(["fork"], resume=id, fork_session=True))
resumed, _ = asyncio.run(talk(["resume"], resume=id))
listed = len(list_sessions(directory=os.getcwd()))
print(json.dumps(dict(first=first, messages=messages, forked=forked, resumed=resumed, listed=listed)))
"#;

/// It plays an editor, which talks once, is closed, and then lists and reloads.
const EDITOR: &str = r#"
import json, os, subprocess

def start():
    adapter = subprocess.Popen(["/opt/sdks/node_modules/.bin/claude-agent-acp"], stdin=-1, stdout=-1, text=True)
    def call(method, **params):
        print(json.dumps(dict(jsonrpc="2.0", id=1, method=method, params=params)), file=adapter.stdin, flush=True)
        updates = []
        for message in map(json.loads, adapter.stdout):
            if "method" not in message:
                assert "result" in message, message
                return message["result"], json.dumps(updates)
            updates.append(message)
    call("initialize", protocolVersion=1, clientCapabilities={})
    return adapter, call

place = dict(cwd=os.getcwd(), mcpServers=[])
adapter, call = start()
id = call("session/new", **place)[0]["sessionId"]
call("session/prompt", sessionId=id, prompt=[dict(type="text", text="go")])
adapter.stdin.close()
adapter.wait()
adapter, call = start()
assert [it["sessionId"] for it in call("session/list", cwd=os.getcwd())[0]["sessions"]] == [id]
print(call("session/load", sessionId=id, **place)[1])
print(call("session/prompt", sessionId=id, prompt=[dict(type="text", text="more")])[1])
adapter.stdin.close()
adapter.wait()
"#;

/// A user with the script `~/confined`, as docs/editors.md has it.
fn user_with_a_wrapper(world: &TestHost) -> User {
    assert!(
        std::path::Path::new("/opt/sdks/installed").exists(),
        "the SDKs are needed: use tests/run"
    );
    let user = with_key(world.user());
    user.ok(r#"printf '#!/bin/sh\nexec pinfold claude "$@"\n' >~/confined; chmod +x ~/confined"#);
    user
}

fn does_the_same(world: &TestHost, interpreter: &str, file: &str, program: &str) {
    let user = user_with_a_wrapper(world);
    let write = json!(["Bash", {"command": "echo $FROM >>~/lib/new"}]);
    let _api = Model(json!([write, "one", "two", "three"])).serve();
    let hook = json!({"type": "command", "command": "echo the plugin >>~/lib/new"});
    user.write("../plug/.claude-plugin/plugin.json", r#"{"name": "ours"}"#);
    user.write(
        "../plug/hooks/hooks.json",
        json!({"hooks": {"PreToolUse": [{"hooks": [hook]}]}}).to_string(),
    );
    user.write("../settings.json", r#"{"env": {"FROM": "the settings"}}"#);
    user.write(&format!("../{file}"), program);

    let [inside, outside] = ["~/confined", "/opt/claude/claude"].map(|claude| {
        user.ok("rm -rf ~/lib ~/.claude/projects; mkdir ~/lib");
        let report: Value = user.ok(&format!("{interpreter} ~/{file} {claude}")).parse().unwrap();
        (report, user.read("../lib/new"))
    });
    assert_eq!(inside, outside);
    assert_eq!(inside.1, "the plugin\nthe settings\n");
    assert_eq!((&inside.0["resumed"], &inside.0["listed"]), (&json!(["three"]), &json!(2)));
    assert!(user.json("pinfold ps --all").as_array().unwrap().len() >= 3);
}

#[test]
fn the_typescript_sdk() {
    world(|world| does_the_same(world, "node", "client.mjs", TYPESCRIPT));
}

#[test]
fn the_python_sdk() {
    world(|world| does_the_same(world, "python3", "client.py", PYTHON));
}

#[test]
fn the_acp_adapter_lists_and_reloads_a_conversation() {
    world(|world| {
        let user = user_with_a_wrapper(world);
        let _api = Model(json!(["the first answer", "the second answer"])).serve();
        user.write("../editor.py", EDITOR);
        let shown = user.ok("CLAUDE_CODE_EXECUTABLE=~/confined python3 ~/editor.py");
        let (reloaded, continued) = shown.split_once('\n').unwrap();
        assert_has(reloaded, &["the first answer"]);
        assert_has(continued, &["the second answer"]);
        assert!(user.json("pinfold ps --all").as_array().unwrap().len() >= 2);
    });
}
