//! P12 with the real agents: their turns are found, parted from their user's work, and undone.

use pinfold_tests::*;
use serde_json::{Value, json};

use crate::agents::{rewrites_the_readme, runs, with_aider, with_gemini, with_npm_agents};
use crate::claude::{choose, trust_the_project, with_key};
use crate::p12_undo::{PROJECT, state};

const WRECK: &str = "git reset -q --hard HEAD~; git clean -qfdx; git stash clear; find .git/objects -type f -delete";
pub const CLAUDE: &str = "pinfold claude -p go --allowedTools Bash";

/// Has Claude run each command in a turn of its own.
pub fn turns(commands: &[&str]) -> Server {
    let calls = commands.iter().map(|command| json!(["Bash", {"command": command}]));
    Model(calls.chain(["all done".into()]).collect()).serve()
}

/// The files of each turn.
pub fn files(user: &User) -> Vec<Vec<String>> {
    let names = |turn: &Value| {
        let files = turn["files"].as_array().unwrap().iter();
        files.map(|file| file["id"].as_str().unwrap().into()).collect()
    };
    user.json("pinfold history").as_array().unwrap().iter().map(names).collect()
}

#[track_caller]
fn wrecks_and_it_comes_back(user: &User, line: &str) {
    user.ok(PROJECT);
    let before = state(user);
    let done = user.run(line);
    assert_eq!((done.code, done.out.as_str()), (0, "all done"), "{}", done.err);
    assert_has(&done.err, &["WARNING", "local.db", "pinfold undo"]);
    user.ok("! git log 2>/dev/null");
    assert_has(&user.json("pinfold history")[0]["commands"].to_string(), &[WRECK]);
    user.ok("pinfold undo");
    assert_eq!(state(user), before);
}

#[test]
fn claude_wrecks_a_project_and_it_comes_back() {
    world(|world| {
        let _api = turns(&[WRECK]);
        wrecks_and_it_comes_back(&with_key(world.user()), CLAUDE);
    });
}

/// The guard checks after a tool call only if the kernel has reported a change that matters.
#[test]
fn what_git_could_run_is_gone_before_the_next_tool_call() {
    world(|world| {
        let plant = |place: &str| format!("mkdir -p {place}; cp -r ~/planted {place}/.git");
        let _api = turns(&[
            "git init -q ~/new; git -C ~/new config core.fsmonitor ./run; mv ~/new/.git ~/planted; chmod 300 closed",
            "echo text >src/plain",
            &plant("src"),
            "cat src/.git/config >>~/seen; ln -sf ../../../../README .git/logs/refs/heads/main",
            "readlink .git/logs/refs/heads/main >>~/seen; echo text >src/plain",
            &plant("closed"),
            "cat closed/.git/config >>~/seen; cp ~/seen src; cat ~/planted/config >src/control",
        ]);
        let user = with_key(world.user());
        user.ok("mkdir src closed; pinfold claude -p go --permission-mode bypassPermissions");
        assert_has(&user.read("src/control"), &["fsmonitor"]);
        assert_has(&user.read("src/seen"), &["[core]"]);
        assert_lacks(&user.read("src/seen"), &["fsmonitor", "README"]);
    });
}

#[test]
fn codex_wrecks_a_project_and_it_comes_back() {
    world(|world| {
        let user = with_npm_agents(world).with("CODEX_API_KEY", "made-up");
        let user = user.with("OPENAI_BASE_URL", format!("{}/v1", Model::URL));
        let _api = runs(WRECK).serve();
        wrecks_and_it_comes_back(&user, "pinfold run -- codex exec go");
    });
}

#[test]
fn gemini_wrecks_a_project_and_it_comes_back() {
    world(|world| {
        let _api = runs(WRECK).serve();
        let line = "pinfold run -- gemini --skip-trust --yolo -m gemini-2.5-pro -p go";
        wrecks_and_it_comes_back(&with_gemini(world), line);
    });
}

#[test]
fn what_aider_makes_of_a_text_is_undone() {
    world(|world| {
        let user = with_aider(world).with("OPENAI_API_KEY", "made-up");
        let user = user.with("OPENAI_API_BASE", format!("{}/v1", Model::URL));
        let _api = rewrites_the_readme().serve();
        user.ok("pinfold run -- aider --model gpt-4o --edit-format whole --yes-always --no-auto-commits --message go README");
        assert_eq!(user.read("README"), "goodbye\n");
        user.ok("pinfold undo");
        assert_eq!(user.read("README"), "hello\n");
    });
}

#[test]
fn each_turn_has_its_own_changes() {
    world(|world| {
        let user = with_key(world.user());
        let _api = turns(&["echo 1 >one", "ls", "echo 2 >two", "echo 3 >>one"]);
        user.ok(CLAUDE);
        assert_eq!(files(&user), [&["one"][..], &[], &["two"], &["one"]]);
        assert_eq!(user.ok("pinfold diff --turn 4 | grep '^[+-][0-9]'"), "+3");
        assert_eq!(user.ok("pinfold undo --from 3 >/dev/null; cat one; ls"), "1\nREADME\none");
        assert_has(&user.ok("pinfold history | grep undone"), &["Turn 3", "Turn 4"]);
        assert_eq!(user.ok("pinfold redo >/dev/null; cat one two"), "1\n3\n2");

        user.ok("rm one two; pinfold --no-checkpoints claude -p go --allowedTools Bash");
        assert_eq!(user.json("pinfold history")[2]["commands"], json!(["echo 2 >two"]));
        user.refused("pinfold undo", &["without checkpoints"]);
    });
}

#[test]
fn a_write_that_raises_no_event_is_undone_with_its_turn() {
    world(|world| {
        let user = with_key(world.user());
        user.ok("mkdir a b; echo old | tee a/linked >a/mapped");
        let map = "import mmap, os, time; m = mmap.mmap(os.open('a/mapped', os.O_RDWR), 0); m[:3] = b'new'; print(flush=True); time.sleep(600)";
        let _api = turns(&[
            "ln a/linked b/link; echo new >b/link; rm b/link",
            &format!("(setsid python3 -c \"{map}\" 2>&- &) | head -1"),
            "echo 3 >three",
        ]);
        user.ok("pinfold claude -p go --permission-mode bypassPermissions");
        assert_eq!(files(&user), [["a/linked"], ["a/mapped"], ["three"]]);
        assert_eq!(user.ok("pinfold undo --from 2 >/dev/null; cat a/linked a/mapped"), "new\nold");
    });
}

#[test]
fn what_the_user_does_while_claude_waits_is_theirs() {
    world(|world| {
        let user = with_key(world.user());
        let work = json!(["Bash", {"command": "python3 -c 'open(\"theirs\", \"w\")'"}]);
        let _api = Model(json!([work, "the first is done", "the second is done"])).serve();
        let pty = Pty::start(&user, "pinfold claude --permission-mode manual");
        trust_the_project(&pty);
        user.ok("touch before-the-prompt");
        pty.send("go");
        pty.expect("go");
        pty.send("\r");
        pty.expect("ask again");
        wait_until("it counts as waiting", || user.run("pinfold undo").code == 0);
        user.ok("touch at-the-question");
        choose(&pty, "ask again");
        pty.expect("the first is done");
        user.ok("touch after-the-answer");

        assert_has(&user.run("pinfold undo").err, &["the agent does not know"]);
        assert_eq!(user.ok("ls"), "README\nafter-the-answer\nat-the-question\nbefore-the-prompt");
        pty.send("more");
        pty.expect("more");
        pty.send("\r");
        pty.expect("the second is done");
    });
}

#[test]
#[ignore = "needs root"]
fn under_the_daemon_what_the_user_does_during_a_command_is_theirs_too() {
    world(|world| {
        let (_daemon, user) = (world.daemon(), with_key(world.user()));
        let _api =
            turns(&["echo theirs | tee theirs >>both; until [ -e mine ]; do sleep 0.02; done"]);
        let mut claude = user.start(&format!("{CLAUDE} >/dev/null 2>&1"));
        user.wait_for("both");
        user.ok("echo mine >>both; echo mine >mine");
        assert!(claude.wait().unwrap().success());
        user.refused("pinfold undo", &["both"]);
        assert_eq!(user.ok("pinfold undo --skip-conflicts >/dev/null; ls"), "README\nboth\nmine");
    });
}

#[test]
fn no_tool_runs_without_a_first_checkpoint() {
    world(|world| {
        let user = with_key(world.user());
        let _api = turns(&["rm README"]);
        user.write("../.config/pinfold/config.toml", "checkpoints.total = '1M'");
        user.ok("head -c 3000000 /dev/urandom >large");
        user.refused(CLAUDE, &["first checkpoint", "--no-checkpoints"]);
        user.ok("test -e README; pinfold --no-checkpoints claude -p go --allowedTools Bash; test ! -e README");
    });
}

#[test]
fn a_later_failure_is_told_and_does_not_stop_the_agent() {
    world(|world| {
        let user = with_key(world.user());
        let _api =
            turns(&["touch waiting; until [ -e broken ]; do sleep 0.02; done", "touch last"]);
        let mut claude = user.start(&format!("{CLAUDE} >~/out 2>~/err"));
        user.wait_for("waiting");
        user.ok("chmod -R a-w ~/.local/state/pinfold/repositories/*/checkpoints; touch broken");
        assert!(claude.wait().unwrap().success());
        assert_eq!(
            user.ok("grep -c 'cannot take a checkpoint' ~/err; cat ~/out; test -e last"),
            "1\nall done"
        );
        user.ok("chmod -R u+w ~/.local/state/pinfold; pinfold undo; test ! -e last");
    });
}

#[test]
fn throwing_away_what_the_user_saved_between_turns_is_a_warning() {
    world(|world| {
        let user = with_key(world.user());
        let calls = ["echo theirs >>README", "git checkout README"]
            .map(|it| json!(["Bash", {"command": it}]));
        let (model, editor) = (Model(json!([calls[0], calls[1], "done"])), user.clone());
        let _api = Server::start("127.0.0.1:8788", None, move |request| {
            if request.text().contains("toolu_0000") && !request.text().contains("toolu_0001") {
                // Each `history` has a checkpoint taken, so the edit falls between the turns.
                editor.ok("pinfold history; echo mine >README; pinfold history");
            }
            model.answer(request)
        });
        assert_has(&user.run(CLAUDE).err, &["what you saved while it ran, in README", "--from 2"]);
        assert_eq!(user.ok("pinfold undo --from 2 >/dev/null; cat README"), "mine");
    });
}

#[test]
fn what_the_user_saves_while_the_last_answer_is_written_is_not_undone() {
    world(|world| {
        let user = crate::claude::with_key(world.user());
        let model = Model(serde_json::json!([["Bash", {"command": "touch its"}], "done"]));
        let saver = user.clone();
        let _api = Server::start("127.0.0.1:8788", None, move |request| {
            if request.text().contains("tool_result") {
                std::thread::sleep(std::time::Duration::from_millis(1500));
                saver.write("mine", "");
            }
            model.answer(request)
        });
        user.ok("pinfold claude -p go --permission-mode bypassPermissions; test -e its; pinfold undo --yes");
        user.ok("test -e mine; test ! -e its");
    });
}

#[test]
fn history_lists_the_users_change_after_the_turn_that_it_followed() {
    world(|world| {
        let user = with_key(world.user());
        let call = json!(["Bash", {"command": "ls"}]);
        let (model, editor) = (Model(json!([call, call, call, "done"])), user.clone());
        let _api = Server::start("127.0.0.1:8788", None, move |request| {
            if request.text().matches("\"tool_use_id\"").count() == 2 {
                editor.ok("pinfold history; touch mine; git branch my-work; pinfold history");
            }
            model.answer(request)
        });
        user.ok(CLAUDE);
        let history = user.json("pinfold history");
        let others = [0, 1, 2].map(|turn| history[turn]["other_files"][0]["id"].as_str());
        assert_eq!(others, [None, Some("mine"), None]);
        let branches = [0, 1, 2].map(|turn| history[turn]["other_git"][0]["id"].as_str());
        assert_eq!(branches, [None, Some(".git/refs/heads/my-work"), None]);
        assert_has(&user.ok("pinfold history"), &["taken to be yours", "my-work: none -> "]);
    });
}

#[test]
fn what_the_user_saves_during_a_quick_answer_is_not_undone() {
    world(|world| {
        let user = with_key(world.user());
        let call = |command: &str| json!(["Bash", {"command": command}]);
        let model = Model(json!([call("touch first"), call("touch second"), "done"]));
        let saver = user.clone();
        let _api = Server::start("127.0.0.1:8788", None, move |request| {
            if request.text().matches("\"tool_use_id\"").count() == 1 {
                // The first turn's files are on record once its checkpoint is done.
                wait_until("the turn is over", || {
                    saver.ok("pinfold audit show").contains("changed")
                });
                saver.write("mine", "");
                std::thread::sleep(std::time::Duration::from_millis(350));
            }
            model.answer(request)
        });
        user.ok("pinfold claude -p go --permission-mode bypassPermissions; test -e second");
        assert_eq!(user.ok("pinfold undo >/dev/null; ls"), "README\nmine");
    });
}

/// Has Claude run two commands, while the user runs a script `between` them.
fn with_the_user_between(user: &User, first: &str, between: &'static str, second: &str) {
    let call = |command: &str| json!(["Bash", {"command": command}]);
    let (model, editor) = (Model(json!([call(first), call(second), "done"])), user.clone());
    let _api = Server::start("127.0.0.1:8788", None, move |request| {
        if request.text().matches("\"tool_use_id\"").count() == 1 {
            editor.ok(&format!("pinfold history; {between}; sleep 0.1; pinfold history"));
        }
        model.answer(request)
    });
    user.ok("pinfold claude -p go --permission-mode bypassPermissions");
}

#[test]
fn a_commit_that_the_user_made_between_turns_comes_back_with_its_objects() {
    world(|world| {
        let user = with_key(world.user());
        let commit = "echo mine >mine; git add mine; git commit -qm mine";
        let wreck = "git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now";
        with_the_user_between(&user, "touch theirs", commit, wreck);
        user.ok("pinfold undo; git fsck; test ! -e theirs");
        assert_eq!(user.ok("git log --format=%s; git status --short"), "mine\nfirst");
    });
}

#[test]
fn data_that_the_user_unpacked_between_turns_survives_being_moved_and_undone() {
    world(|world| {
        let user = with_key(world.user());
        user.ok("printf '/data\\n/more\\n' >.gitignore");
        let unpack = "mkdir data more; for n in $(seq 1100); do echo >data/$n; echo >more/$n; done";
        let moves = "mv data data.old; mv more/1 taken; mv theirs renamed";
        with_the_user_between(&user, "echo text >theirs", unpack, moves);
        assert_has(&user.ok("pinfold undo"), &["taken (it was moved here"]);
        assert_eq!(user.ok("ls; ls data | wc -l"), "README\ndata\nmore\ntaken\n1100");
    });
}

pub fn prompt(pty: &Pty, text: &str) {
    pty.send(text);
    pty.expect(text);
    pty.send("\r");
}

#[test]
fn what_the_user_did_before_a_waiting_agent_was_killed_is_theirs() {
    world(|world| {
        let ask = json!(["Bash", {"command": "python3 -c pass"}]);
        let work = json!(["Bash", {"command": "touch theirs"}]);
        for (port, last, shown) in
            [(8001, json!("it is done"), "it is done"), (8002, ask, "ask again")]
        {
            let user = with_key(world.user())
                .with("ANTHROPIC_BASE_URL", format!("http://127.0.0.1:{port}"));
            let _api = Model(json!([work, last])).serve_at(&format!("127.0.0.1:{port}"));
            let line = "echo $$ >~/client; exec pinfold claude --permission-mode manual --allowedTools 'Bash(touch *)'";
            let mut pty = Pty::start(&user, line);
            trust_the_project(&pty);
            prompt(&pty, "begin");
            pty.expect(shown);
            wait_until("it waits", || user.run("pinfold undo -- theirs").code == 0);
            user.ok("touch mine; kill $(cat ~/client)");
            pty.status();
            user.ok("pinfold undo; rm mine");
        }
    });
}

#[test]
fn an_interrupted_command_ends_with_the_next_prompt_of_a_new_conversation() {
    world(|world| {
        let user = with_key(world.user());
        let work =
            json!(["Bash", {"command": "touch theirs; python3 -c 'import time; time.sleep(600)'"}]);
        let (first, second) = (Model(json!([work])), Model(json!(["it is done"])));
        let saver = user.clone();
        let _api = Server::start("127.0.0.1:8788", None, move |request| {
            if !request.text().contains("begin anew") {
                return first.answer(request);
            }
            if request.text().contains("input_schema") {
                saver.ok("pinfold history; touch mine; pinfold history");
            }
            second.answer(request)
        });
        let pty = Pty::start(&user, "pinfold claude --permission-mode manual --allowedTools Bash");
        trust_the_project(&pty);
        prompt(&pty, "begin");
        wait_until("the command runs", || user.project.join("theirs").exists());
        pty.send("\x1b");
        pty.expect("Interrupted");
        wait_until("it waits", || user.run("pinfold undo").code == 0);
        prompt(&pty, "/clear");
        pty.until("it is clear", |screen| !screen.contains("Interrupted"));
        prompt(&pty, "begin anew");
        pty.expect("it is done");
        wait_until("it waits", || user.run("pinfold undo").code == 0);
        assert_eq!(user.ok("ls"), "README\nmine");
    });
}
