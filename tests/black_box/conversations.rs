//! Claude's conversations and memory cross between sessions and the user's own directory.

use pinfold_tests::*;
use serde_json::{Value, json};

use crate::claude::with_key;

const STRANGERS: &str = "11111111-2222-4333-8444-555555555555";

/// Its answers count the turns of a conversation.
fn counting() -> Server {
    Model(json!(["one", "two", "three", "four", "five"])).serve()
}

/// Returns the conversation's id.
fn begin(user: &User, claude: &str, prompt: &str) -> String {
    let said = user.ok(&format!("{claude} -p --output-format json {prompt}"));
    serde_json::from_str::<Value>(&said).unwrap()["session_id"].as_str().unwrap().into()
}

/// Where Claude keeps this project's files, inside and outside.
fn directory(user: &User) -> String {
    let name = user.project.to_str().unwrap().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!("~/.claude/projects/{name}")
}

#[test]
fn one_goes_back_and_forth_and_no_other_comes_in() {
    world(|world| {
        let (user, _api) = (with_key(world.user()), counting());
        let id = begin(&user, "claude", "named");
        begin(&user, "claude", "$SECRET");
        assert_eq!(user.ok(&format!("pinfold claude -p --resume {id} more")), "two");
        assert_eq!(user.ok(&format!("claude -p --resume {id} more")), "three");
        assert_eq!(user.ok("pinfold claude -p --continue more"), "four");
        assert_eq!(user.ok("claude -p --continue more"), "five");
        assert_lacks(
            &user.works("--profile claude", "cat ~/.claude/projects/*/*.jsonl"),
            &[SECRET],
        );

        begin(&user, "claude", "--name 'my title' go");
        assert_eq!(user.ok("pinfold claude -p --resume 'my title' more"), "two");
    });
}

#[test]
fn one_appears_outside_while_it_runs() {
    world(|world| {
        let user = with_key(world.user());
        let _api = crate::p12_agents::turns(&["until [ -e seen ]; do sleep 0.05; done"]);
        let mut claude =
            user.start("pinfold claude -p 'find me' --allowedTools Bash >/dev/null 2>&1");
        let search = format!("grep -qs 'find me' {}/*.jsonl", directory(&user));
        wait_until("it is outside", || user.run(&search).code == 0);
        user.ok("touch seen");
        assert!(claude.wait().unwrap().success());
        assert_eq!(
            user.ok(&format!("grep -c '\"text\":\"all done' {}/*.jsonl", directory(&user))),
            "1"
        );
    });
}

#[test]
fn they_survive_a_rename_and_earlier_ones_come_out() {
    world(|world| {
        let (user, _api) = (with_key(world.user()), counting());
        let id = begin(&user, "pinfold claude", "go");
        // This is how a release without the ledger has left things.
        user.ok(
            "rm -r ~/.claude/projects ~/.local/state/pinfold/repositories/*/conversations.v1.json",
        );
        begin(&user, "pinfold claude", "another");
        user.ok(&format!("test -s {}/{id}.jsonl", directory(&user)));

        // Claude shortens the name of the directory for so long a path.
        let far = format!("~/{}é", "long-".repeat(42));
        assert_eq!(
            user.ok(&format!("mv ~/project {far}; mkdir ~/project; cd {far}; pinfold claude -p --resume {id} more")),
            "two"
        );
        user.ok("rm -r ~/.claude/projects/*-project");
        assert_eq!(user.ok(&format!("cd {far}; claude -p --continue more")), "three");
    });
}

#[test]
fn one_that_goes_on_through_a_rename_stays_whole() {
    world(|world| {
        let user = with_key(world.user());
        let wait = "touch ~/flags/waiting; until [ -e ~/flags/go ]; do sleep 0.05; done";
        let api = crate::p12_agents::turns(&[wait]);
        user.ok("mkdir ~/flags");
        let first = format!("claude -p hello --session-id {STRANGERS} --allowedTools Bash");
        let mut claude = user.start(&format!("pinfold --write ~/flags {first} >/dev/null 2>&1"));
        user.wait_for("../flags/waiting");
        let is_out = format!("grep -qs flags/go {}/*.jsonl", directory(&user));
        wait_until("its start is on record", || user.run(&is_out).code == 0);
        user.ok("mv ~/project ~/renamed; mkdir ~/project; cd ~/renamed; pinfold claude -p other; touch ~/flags/go");
        assert!(claude.wait().unwrap().success());
        user.ok(&format!("cd ~/renamed; pinfold claude -p --resume {STRANGERS} more"));
        let asked = api.requests().into_iter().rfind(|it| it.path.starts_with("/v1/messages"));
        assert_has(&asked.unwrap().text(), &["hello", "\"all done", "\"more"]);
    });
}

#[test]
fn a_session_can_only_add_words_to_its_own() {
    world(|world| {
        let (user, _api) = (with_key(world.user()), counting());
        let (theirs, here) = (begin(&user, "claude", "go"), directory(&user));
        let before = user.ok(&format!("cat {here}/{theirs}.jsonl"));
        user.write("../private", format!("{}\n", json!({"type": "user", "text": SECRET})));
        user.works("--profile claude", &format!(r#"mkdir -p {here} {here}-other; cd {here}
            printf '%s\n' '{{"type":"user","uuid":"a","permissionMode":"auto"}}' '{{"type":"worktree-state"}}' |
                tee {theirs}.jsonl {STRANGERS}.jsonl notes.jsonl {here}-other/{STRANGERS}.jsonl
            ln -s ~/private 2{}.jsonl"#, &STRANGERS[1..]));
        assert_eq!(user.ok(&format!("cat {here}/{theirs}.jsonl")), before);
        assert_eq!(user.ok("find ~/.claude/projects -name '*.jsonl' | wc -l"), "2");
        let planted = format!("cat {here}/{STRANGERS}.jsonl");
        let first = r#"{"type":"user","uuid":"a","permissionMode":"default"}"#;
        assert_eq!(user.ok(&planted), first);

        let second = r#"{"type":"user","uuid":"b"}"#;
        user.works("--profile claude", &format!("echo '{second}' >{here}/{STRANGERS}.jsonl"));
        assert_eq!(user.ok(&planted), format!("{first}\n{second}"));
    });
}

#[test]
fn the_projects_memory_comes_in_and_a_sessions_stays() {
    world(|world| {
        let (user, api) = (with_key(world.user()), counting());
        let memory = format!("{}/memory", directory(&user));
        user.ok(&format!(
            "mkdir -p {memory}; cd {memory}; echo '- tabs please' >MEMORY.md; touch old.md"
        ));
        user.ok("pinfold claude -p go");
        assert_has(&Model::last_turn(&api).to_string(), &["tabs please"]);
        user.works(
            "--profile claude",
            &format!("cd {memory}; echo '- from inside' >>MEMORY.md; test -e old.md"),
        );
        user.ok(&format!(
            "cd {memory}; ! grep inside *; rm old.md; echo '- from outside' >>MEMORY.md"
        ));
        let seen = user.works("--profile claude", &format!("cd {memory}; ls; cat *"));
        assert_eq!(seen, "MEMORY.md\n- tabs please\n- from inside\n- from outside");
    });
}

#[test]
fn nothing_crosses_to_a_project_that_claude_files_under_the_same_name() {
    world(|world| {
        let (user, _api) = (with_key(world.user()), counting());
        user.ok("mkdir api ~/project-api; cd ~/project-api; claude -p go");
        let done = user.run("cd api; pinfold claude -p --continue more");
        assert_has(&done.err, &["no conversation or memory crosses", "project-api"]);
        assert_eq!(
            user.ok("cat ~/.claude/projects/*/*.jsonl | grep -c '\"text\":\"[ot][nw]'"),
            "1"
        );
        assert_eq!(user.ok("cd ~/project-api; pinfold claude -p --continue more"), "two");
    });
}

#[test]
fn huge_files_keep_no_other_conversation_from_crossing() {
    world(|world| {
        let (user, _api) = (with_key(world.user()), counting());
        let (id, here) = (begin(&user, "claude", "go"), directory(&user));
        let plant = format!(
            "mkdir -p {here}; truncate -s 1T {here}/{{1000..1999}}{}.jsonl",
            &STRANGERS[4..]
        );
        assert_has(&user.inside("--profile claude", &plant).err, &["could not be copied"]);
        assert_eq!(user.ok(&format!("pinfold claude -p --resume {id} more")), "two");
        assert_eq!(user.ok(&format!("claude -p --resume {id} more")), "three");
    });
}

#[test]
fn one_is_resumed_from_another_directory_of_the_project() {
    world(|world| {
        let (user, _api) = (with_key(world.user()), counting());
        let id = begin(&user, "claude", "go");
        assert_eq!(
            user.ok(&format!("mkdir sub; cd sub; pinfold claude -p --resume {id} more")),
            "two"
        );
        assert_eq!(user.ok(&format!("claude -p --resume {id} more")), "three");
    });
}

#[test]
fn turns_from_both_sides_keep_their_order_and_a_removed_one_stays_removed() {
    world(|world| {
        let (user, _api) = (with_key(world.user()), counting());
        let file = format!("{}/{STRANGERS}.jsonl", directory(&user));
        let add = |id: u8| {
            format!(
                r#"mkdir -p $(dirname {file}); echo '{{"type":"user","uuid":"{id}"}}' >>{file}"#
            )
        };
        user.works("--profile claude", &add(1));
        user.ok(&add(2));
        user.works("--profile claude", &add(3));
        user.run(&format!("pinfold claude -p --no-session-persistence --resume {STRANGERS} more"));
        let order = format!(r#"grep -o '"uuid":"."' {file} | tr -dc 0-9"#);
        assert_eq!(user.works("--profile claude", &order), "123");

        user.ok(&format!("rm {file}; mv ~/project ~/new; mkdir ~/project; cd ~/new; pinfold run --profile claude -- true"));
        assert_eq!(user.ok(&format!("find ~/.claude -name {STRANGERS}.jsonl")), "");
    });
}

#[test]
fn nothing_crosses_if_a_profile_hides_the_directory() {
    world(|world| {
        let (user, _api) = (with_key(world.user()), counting());
        begin(&user, "claude", "go");
        user.write("../hiding.toml", "extends = 'claude'\nfiles.hide = ['~/.claude/projects']");
        assert_eq!(user.ok("pinfold --profile ~/hiding.toml claude -p --continue more"), "one");
        assert_eq!(user.ok("pinfold claude -p --continue more"), "two");
    });
}

#[test]
fn turns_that_only_a_session_has_go_out_once_the_user_names_their_conversation() {
    world(|world| {
        let (user, _api) = (with_key(world.user()), counting());
        let id = begin(&user, "pinfold claude", "go");
        let outside = format!("{}/{id}.jsonl", directory(&user));
        user.ok(&format!(
            "cp {outside} ~/earlier; pinfold claude -p --continue more; cp ~/earlier {outside}
             rm ~/.local/state/pinfold/repositories/*/conversations.v1.json"
        ));
        let inode = || {
            user.ok(&format!("stat -c %i ~/.local/state/pinfold/repositories/*/home/.claude/projects/*/{id}.jsonl"))
        };
        let before = inode();
        assert_eq!(user.ok("pinfold claude -p --continue more"), "three");
        assert_eq!(user.ok("claude -p --continue more"), "four");
        assert_eq!(inode(), before, "a session that was adding to it would have lost lines");
    });
}
