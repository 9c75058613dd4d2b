//! `pinfold mcp`, driven by the official Python SDK's client, with the real CLI.

use pinfold_tests::*;
use serde_json::json;

use crate::claude::with_key;

const PRELUDE: &str = r#"
import asyncio, os, subprocess
from mcp import Client, StdioServerParameters
def server(*options):
    return Client(StdioServerParameters(command="pinfold", args=["mcp", *options], env=dict(os.environ)))
async def call(tool, **arguments):
    answer = await client.call_tool("claude_" + tool, arguments)
    assert not answer.is_error, answer
    return answer.structured_content
async def refused(words, tool, **arguments):
    answer = await client.call_tool("claude_" + tool, arguments)
    assert answer.is_error and words in answer.structured_content["error"] and answer.structured_content["fix"], answer
async def run(tier, prompt="go", **more):
    return await call("run", tier=tier, prompt=prompt, workspace=".", **{"waitSeconds": 45, **more})
async def until(path):
    while not os.path.exists(path): await asyncio.sleep(0.02)
"#;

/// Runs `body` with `client` connected to a server that has these options.
#[track_caller]
fn client(user: &User, options: &str, body: &str) -> String {
    let body: String = body
        .trim()
        .lines()
        .map(|line| format!("        {}\n", line.strip_prefix("            ").unwrap_or(line)))
        .collect();
    let main = format!(
        "async def main():\n    global client\n    async with server(*'{options}'.split()) as client:\n{body}asyncio.run(main())"
    );
    user.write("../client.py", format!("{PRELUDE}{main}"));
    user.ok("PYTHONPATH=/opt/python python3 ~/client.py")
}

const KEYED: &str = "--use-api-key";

#[test]
fn both_tiers_work_and_a_reply_goes_on() {
    world(|world| {
        let user = with_key(world.user());
        let work = "echo made >made; git add made; git commit -qm made; curl -s example.com; echo touch .mcp.json | sh";
        let api =
            Model(json!([["Bash", {"command": work}], "first answer", "second answer"])).serve();
        client(
            &user,
            KEYED,
            r#"
            names = [tool.name for tool in (await client.list_tools()).tools]
            assert names == ["claude_run", "claude_status", "claude_reply", "claude_cancel", "claude_undo"]
            job = await run("consult", "-p is no option", model="haiku")
            assert (job["status"], job["result"]) == ("completed", "first answer"), job
            assert not os.path.exists("made")
            job = await run("execute", "remember this", effort="low", waitSeconds=0)
            assert job["status"] == "running" and job["sessionId"], job
            done = await call("status", jobId=job["jobId"], waitSeconds=1000)
            assert (done["status"], done["result"]) == ("completed", "first answer"), done
            assert [e["tool"] for e in done["events"] if e["type"] == "tool_use"] == ["Bash"], done
            assert {"by": "pinfold", "host": "example.com:80"} in done["permissionDenials"], done
            assert {"by": "pinfold", "held": os.path.abspath(".mcp.json")} in done["permissionDenials"], done
            assert (await call("status", jobId=job["jobId"], cursor=done["cursor"]))["events"] == []
            reply = await call("reply", jobId=job["jobId"], prompt="and then", waitSeconds=45)
            assert reply["result"] == "second answer" and reply["jobId"] != job["jobId"], reply
            assert reply["sessionId"] == job["sessionId"]
        "#,
        );
        assert_eq!(user.ok("git log -1 --format=%s"), "made");
        let last = Model::last_turn(&api);
        assert_has(&last.to_string(), &["remember this", r#""effort":"low""#]);
        assert_has(&api.heard(), &["-p is no option", "claude-haiku"]);
        let mut tools: Vec<_> = last["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap())
            .collect();
        tools.sort();
        assert_eq!(tools, ["Bash", "Edit", "Glob", "Grep", "Read", "Write"]);
    });
}

#[test]
fn a_job_reports_its_changes_and_is_undone() {
    world(|world| {
        let user = with_key(world.user());
        let work = "echo more >>README; git commit -qam more; echo new >new";
        let _api = Model(json!([["Bash", {"command": work}], "done"])).serve();
        client(
            &user,
            KEYED,
            r#"
            job = await run("execute")
            assert job["changedFiles"] == [{"path": "README", "status": "changed"}, {"path": "new", "status": "added"}], job
            assert any(what.startswith("main: ") for what in job["gitChanges"]), job
            open("new", "w").write("mine")
            answer = await call("undo", jobId=job["jobId"])
            assert (answer["undone"], answer["conflicts"]) == (False, ["new"]), answer
            open("new", "w").write("new\n")
            assert not (await call("undo", jobId=job["jobId"], dryRun=True))["undone"] and os.path.exists("new")
            assert (await call("undo", jobId=job["jobId"]))["undone"]
            await refused("without checkpoints", "undo", jobId=(await run("consult"))["jobId"])
        "#,
        );
        assert_eq!(user.ok("git log --format=%s; git status --short; ls"), "first\nREADME");
    });
}

#[test]
fn a_job_gives_its_own_warnings_and_a_reply_can_have_more_turns() {
    world(|world| {
        let user = with_key(world.user());
        user.ok("echo mine >notes");
        let call = |command| json!(["Bash", {"command": command}]);
        let _api =
            Model(json!([call("rm notes"), call("ls"), call("ls"), call("ls"), "done"])).serve();
        client(
            &user,
            KEYED,
            r#"
            job = await run("execute", maxTurns=1)
            assert job["status"] == "failed" and any("WARNING" in it and "notes" in it for it in job["notices"]), job
            assert (await call("undo", jobId=job["jobId"]))["undone"]
            reply = await call("reply", jobId=job["jobId"], prompt="go on", maxTurns=9, waitSeconds=45)
            assert reply["status"] == "completed" and "WARNING" not in str(reply.get("notices")), reply
        "#,
        );
    });
}

#[test]
fn a_job_outlives_its_server_and_can_be_cancelled_or_taken_up_again() {
    world(|world| {
        let user = with_key(world.user());
        let _api =
            Model(json!([["Bash", {"command": "touch began; sleep 600"}], "ok", "ok"])).serve();
        let start = "job = await run('execute', waitSeconds=0)\nawait until('began')\nos.remove('began')\nprint(job['jobId'])";
        let id = client(&user, KEYED, start);
        client(
            &user,
            KEYED,
            &format!(
                r#"
            assert (await call("status", jobId="{id}", waitSeconds=0.1))["status"] == "running"
            await refused("still going on", "reply", jobId="{id}", prompt="more")
            for _ in range(2): assert (await call("cancel", jobId="{id}"))["status"] == "cancelled"
        "#
            ),
        );
        let id = client(&user, KEYED, start);
        user.kill_workers();
        client(
            &user,
            KEYED,
            &format!(
                r#"
            job = await call("status", jobId="{id}")
            assert job["status"] == "interrupted" and job["events"][0]["type"] == "init", job
        "#
            ),
        );
    });
}

#[test]
fn a_failure_has_its_reason() {
    world(|world| {
        let user = with_key(world.user());
        let model = Model(
            json!([["Glob", {"pattern": "*"}], ["Glob", {"pattern": "*"}], ["Glob", {"pattern": "*"}]]),
        );
        let _api = Server::start("127.0.0.1:8788", None, move |request| {
            match request.text().contains("please fail") {
                true => Reply::json(
                    400,
                    json!({"type": "error", "error": {"type": "invalid_request_error", "message": "as asked"}}),
                ),
                false => model.answer(request),
            }
        });
        let fails = "async def fails(why, *given, **more):\n    job = await run('consult', *given, **more)\n    assert job['status'] == 'failed' and why in job['error'], job\n";
        client(
            &user,
            KEYED,
            &format!(
                "{fails}await fails('as asked', 'please fail')\nawait fails('max_turns', maxTurns=1)\nawait fails('budget', maxBudgetUsd=1e-9)"
            ),
        );
        // The key that worked above is not used unasked.
        client(&user, "", &format!("{fails}await fails('Not logged in')"));
        user.ok("rm ~/.local/bin/claude; printf '#!/bin/sh\\nread prompt\\n' >~/.local/bin/claude; chmod +x ~/.local/bin/claude");
        client(&user, "", &format!("{fails}await fails('gave no result')"));
    });
}

#[test]
fn old_events_are_compacted_and_the_caller_is_told() {
    world(|world| {
        let user = with_key(world.user());
        let _api =
            Model((0..55).map(|n| json!(["Glob", {"pattern": format!("{n}*")}])).collect()).serve();
        client(
            &user,
            KEYED,
            r#"
            job = await run("consult")
            assert job["status"] == "completed" and job["cursorResetTo"] + len(job["events"]) == job["cursor"] > 110, job
            assert "cursorResetTo" not in await call("status", jobId=job["jobId"], cursor=job["cursorResetTo"])
        "#,
        );
    });
}

#[test]
fn bad_input_is_refused_and_the_server_lives_on() {
    world(|world| {
        let user = with_key(world.user());
        let _api = Model(json!(["x".repeat(5 << 20)])).serve();
        user.ok("mkdir ~/other; ln -s ~/other escape");
        let other = user.detach("", "sleep 600");
        client(
            &user,
            KEYED,
            &format!(
                r#"
            good = dict(tier="consult", prompt="go", workspace=".")
            for words, change in [
                ("unknown variant", dict(tier="claude")), ("unknown field", dict(sessionId="x")),
                ("roots", dict(workspace="../other")), ("roots", dict(workspace="escape")), ("roots", dict(workspace="")),
                ("empty", dict(prompt=" ")), ("longer", dict(prompt="x" * 5_000_000)), ("effort", dict(effort="all")),
                ("model", dict(model="a --tools")), ("limit", dict(maxTurns=0)), ("negative", dict(waitSeconds=-1)),
            ]:
                await refused(words, "run", **{{**good, **change}})
            for id in ["", "0" * 12, "../..", "{other}"]:
                for tool in ["status", "cancel"]: await refused("no job", tool, jobId=id)
            job = await run("consult")
            assert len(job["result"]) == 5 << 20, job["status"]
            await refused("cursor", "status", jobId=job["jobId"], cursor=10**9)
            await refused("unknown field", "reply", jobId=job["jobId"], prompt="go", workspace="/")
        "#
            ),
        );
        assert_eq!(user.state(&other), "running null");
        client(
            &user,
            "--use-api-key --root ../other",
            "assert (await call('run', tier='consult', prompt='go', workspace='escape'))['jobId']",
        );
    });
}

#[test]
fn the_manuals_example_works() {
    world(|world| {
        let user = with_key(world.user());
        let _api = Model(json!(["first", "second"])).serve();
        let example = include_str!("../../docs/examples/delegate.py");
        user.write(
            "../example.py",
            example.replace(
                r#"["mcp"]"#,
                r#"["mcp", "--use-api-key"], env=dict(__import__("os").environ)"#,
            ),
        );
        assert_eq!(user.ok("PYTHONPATH=/opt/python python3 ~/example.py task"), "second");
    });
}
