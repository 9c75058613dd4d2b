//! P6: the files of secrets that the owner makes or moves while a session runs.

use pinfold_tests::*;
use serde_json::json;

use crate::claude::{choose, trust_the_project, with_key};

#[test]
fn a_mask_follows_a_directory_that_the_owner_renames() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p apps/a; echo KEY=$SECRET >apps/a/.env");
        let session = user.pause("", "", "cp apps/z/.env seen");
        user.ok("pinfold held; mv apps/a apps/z; pinfold held; sed -i '1i PORT=2' apps/z/.env; pinfold held");
        assert_eq!(user.resume(session), 0);
        assert_has(&user.read("seen"), &["PORT=2", "KEY=pinfold-stand-in"]);
        assert_has(&user.read("../session.err"), &["apps/z/.env gained secrets or moved"]);
    });
}

/// The owner and a session each make a file of secrets. Returns what the session then reads, and is told.
fn make_new_files(user: &User) -> (String, String) {
    user.ok("mkdir a b");
    let session = user.pause("", "", "cat a/.env b/.env >seen");
    user.ok("pinfold held; pinfold exec $(pinfold ps --json | grep -om1 '\"id\": \"[^\"]*' | cut -c8-) -- sh -c 'echo B=sessions >b/.env'
             echo A=$SECRET >a/.env");
    wait_until("it is noticed", || user.read("../session.err").contains("a/.env"));
    assert_eq!(user.resume(session), 0);
    (user.read("seen"), user.read("../session.err"))
}

#[test]
fn a_new_file_of_secrets_is_named_if_nobody_can_say_whose_it_is() {
    world(|world| {
        assert_has(
            &make_new_files(&world.user()).1,
            &["a/.env gained secrets", "not masked", "restart"],
        )
    });
}

#[test]
#[ignore = "needs root"]
fn under_the_daemon_the_owners_new_file_is_masked_and_the_sessions_is_not() {
    world(|world| {
        let _daemon = world.daemon();
        let (seen, told) = make_new_files(&world.user());
        assert_has(&seen, &["A=pinfold-stand-in", "B=sessions"]);
        assert_lacks(&told, &["b/.env"]);
    });
}

#[test]
#[ignore = "needs root"]
fn no_git_stages_a_later_mask_for_a_user_who_has_no_git_configuration() {
    world(|world| {
        let (_daemon, user) = (world.daemon(), world.user());
        user.ok("rm ~/.gitconfig; mkdir a");
        let session = user.pause("", "git config --global user.name A", "/usr/bin/git add a");
        user.ok("echo A=$SECRET >a/.env; touch a/plain");
        wait_until("it is masked", || user.read("../session.err").contains("was masked"));
        assert_eq!(user.resume(session), 0);
        assert_eq!(user.ok("git ls-files a"), "a/plain");
        assert_eq!(user.works("", "git config user.name"), "A");
        user.ok("git worktree add -q ../tree");
        let settings = "git config user.name; git config gc.reflogExpire; git check-ignore a/.env";
        assert_eq!(user.works("", settings), "A\nnever\na/.env");
    });
}

#[test]
fn what_the_owner_adds_while_claude_waits_is_safe_before_its_next_tool() {
    world(|world| {
        let user = with_key(world.user());
        user.ok("mkdir own filled made named ~/moved; echo C=$SECRET >~/moved/.env; echo stored >~/stored");
        let [first, second] = [
            "echo A=itsown | tee own/.env >filled/.env",
            "cat */.env >~/seen; git add -A; git commit -qm all; /usr/bin/git add -A; cp ~/seen .; echo A=changed >own/.env; echo changed >linked",
        ]
        .map(|command| json!(["Bash", {"command": command}]));
        let _api = Model(json!([first, "add your key", second, "done"])).serve();
        let prompt = json!({"type": "user", "message": {"role": "user", "content": "go"}});
        let mut claude = user.start(&format!(
            "(echo '{prompt}'; until [ -e ~/added ]; do sleep 0.02; done; echo '{prompt}') |
             pinfold claude -p --input-format stream-json --output-format stream-json --verbose \
                 --permission-mode bypassPermissions >~/out 2>~/err"
        ));
        wait_until("it waits", || user.read("../out").contains("add your key"));
        // `history` returns once the turn is over. A link is left alone in its first second.
        user.ok("pinfold history; ln ~/stored linked
                 echo B=$SECRET >made/.env; echo D=$SECRET >>filled/.env; mv ~/moved .
                 echo E=$SECRET >named/dev; ln -s dev named/.env; sleep 1.1; touch ~/added");
        assert!(claude.wait().unwrap().success());
        let seen = user.read("seen");
        assert_has(
            &seen,
            &[
                "A=itsown",
                "B=pinfold-",
                "C=pinfold-",
                "D=pinfold-",
                "E=pinfold-",
                "read-only until",
            ],
        );
        assert_lacks(&seen, &[SECRET]);
        assert_has(
            &user.read("../err"),
            &["made/.env gained secrets or moved", "filled/.env gained secrets or moved"],
        );
        assert_eq!(user.ok("cat own/.env linked ~/stored"), "A=changed\nchanged\nstored");
        assert_eq!(user.ok("git ls-files | xargs"), "README linked named/.env own/.env");
    });
}

#[test]
fn a_prompt_that_names_the_new_file_gets_it_masked() {
    world(|world| {
        let user = with_key(world.user());
        let api = Model(json!(["add your key", "done"])).serve();
        let prompt = |text| json!({"type": "user", "message": {"role": "user", "content": text}});
        let (first, second) = (prompt("go"), prompt("see @.env now"));
        user.ok(&format!(
            "(echo '{first}'; until grep -qs 'add your key' ~/out; do sleep 0.02; done; sleep 0.3
              echo A=$SECRET >.env; echo '{second}') |
             pinfold claude -p --input-format stream-json --output-format stream-json --verbose >~/out"
        ));
        assert_has(&api.heard(), &["A=pinfold-stand-in"]);
        assert_lacks(&api.heard(), &[&format!("A={SECRET}")]);
    });
}

#[test]
fn what_the_owner_adds_while_claude_asks_for_permission_is_masked() {
    world(|world| {
        let user = with_key(world.user());
        let command = "python3 -c 'import shutil; shutil.copy(\".env\", \"seen\")'";
        let _api = Model(json!([["Bash", {"command": command}], "it is done"])).serve();
        let pty = Pty::start(&user, "pinfold claude --permission-mode manual");
        trust_the_project(&pty);
        pty.send("go");
        pty.expect("go");
        pty.send("\r");
        pty.expect("ask again");
        wait_until("it counts as waiting", || user.run("pinfold undo").code == 0);
        // The clock that stamps files is a little behind.
        user.ok("sleep 0.05; echo A=$SECRET >.env");
        choose(&pty, "ask again");
        pty.expect("it is done");
        assert_has(&user.read("seen"), &["A=pinfold-stand-in"]);
    });
}

#[test]
#[ignore = "needs root"]
fn a_link_brings_no_file_from_outside_into_a_mask() {
    world(|world| {
        let (_daemon, user) = (world.daemon(), world.user());
        user.ok("mkdir a b; printf 'PORT=4711\nA=%s\n' $SECRET >~/outside");
        let session = user.pause("", "touch ~/outside", "cat ~/outside a/.env b/.env >seen");
        user.ok("ln -s ~/outside a/.env; sed s/4711/80/ ~/outside >b/.env");
        wait_until("it is noticed", || user.read("../session.err").contains("b/.env"));
        assert_eq!(user.resume(session), 0);
        assert_has(&user.read("seen"), &["PORT=80"]);
        assert_lacks(&user.read("seen"), &["4711"]);
    });
}

/// Has Claude read a file that the user makes while the model thinks. Returns all that the model was sent.
fn read_after_a_thought(user: &User, options: &str, file: &'static str, port: u16) -> String {
    let read = |name: &str| json!(["Read", {"file_path": user.project.join(name)}]);
    let (model, editor) = (Model(json!([read("README"), read(file), "done"])), user.clone());
    let api = Server::start(&format!("127.0.0.1:{port}"), None, move |request| {
        if request.text().matches("\"tool_use_id\"").count() == 1 {
            editor.ok(&format!("sleep 0.3; echo KEY=$SECRET >{file}; sleep 0.4"));
        }
        model.answer(request)
    });
    let user = user.with("ANTHROPIC_BASE_URL", format!("http://127.0.0.1:{port}"));
    let done = user.run(&format!("pinfold {options} claude -p go"));
    assert_has(&done.err, &["gained secrets"]);
    api.heard()
}

#[test]
fn what_the_owner_adds_while_the_model_thinks_is_masked_before_the_next_tool() {
    world(|world| {
        let cases = [
            ("", ".env"),
            ("", "large/.env"),
            ("--no-checkpoints", ".env"),
            ("--profile consult", ".env"),
        ];
        for (port, (options, file)) in (8788..).zip(cases) {
            let user = with_key(world.user());
            user.ok("echo large >.gitignore; mkdir large; cd large; seq 1001 | xargs touch");
            let heard = read_after_a_thought(&user, options, file, port);
            assert_has(&heard, &["KEY=pinfold-stand-in"]);
            assert_lacks(&heard, &[&format!("KEY={SECRET}")]);
        }
    });
}

#[test]
fn a_new_file_is_masked_in_a_directory_that_a_profile_grants() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/other");
        user.write("../more.toml", "extends = 'base'\nfiles.read = ['~/other']\n");
        let session = user.pause("--profile ~/more.toml", "true", "cp ~/other/.env seen");
        user.ok("echo KEY=$SECRET >~/other/.env");
        wait_until("it is masked", || user.read("../session.err").contains("gained secrets"));
        assert_eq!(user.resume(session), 0);
        assert_has(&user.read("seen"), &["KEY=pinfold-stand-in"]);
    });
}

#[test]
fn a_file_of_secrets_that_comes_during_a_short_command_is_named() {
    world(|world| {
        let user = with_key(world.user());
        let _api = crate::p12_agents::turns(&["echo KEY=$RANDOM-abcdef >.env"]);
        let told = user.run("pinfold claude -p go --permission-mode bypassPermissions").err;
        assert_has(&told, &[".env gained secrets", "was not masked"]);
    });
}

#[test]
fn what_the_owner_adds_under_a_rule_that_hides_it_is_hidden_before_the_next_tool() {
    world(|world| {
        let user = with_key(world.user());
        user.write(".pinfold.toml", "files.hide = ['keys/*.pem', 'private']");
        let read = json!(["Bash", {"command": "cat keys/* private/* >seen; git add -A; true"}]);
        let (model, editor) =
            (Model(json!([["Bash", {"command": "true"}], read, "done"])), user.clone());
        let _api = Server::start("127.0.0.1:8788", None, move |request| {
            if request.text().matches("\"tool_use_id\"").count() == 1 {
                editor.ok("sleep 0.3; mkdir keys private; echo $SECRET | tee keys/a.pem >private/b; echo open >keys/a.txt; sleep 0.4");
            }
            model.answer(request)
        });
        let told = user.run("pinfold claude -p go --permission-mode bypassPermissions").err;
        assert_has(
            &told,
            &["match nothing now: keys/*.pem, private", "a.pem came after", "private came after"],
        );
        assert_eq!(user.read("seen"), "open\n");
        assert_eq!(user.ok("git ls-files keys private"), "keys/a.txt");
    });
}
