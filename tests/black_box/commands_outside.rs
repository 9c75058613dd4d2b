//! No running session can change a command that the worker runs outside, and a later grant uncovers no brokered key.

use pinfold_tests::*;
use serde_json::json;

use crate::claude::with_key;
use crate::live_grants::{can, idle, within};
use crate::p12_agents::turns;

/// Asks for write access to `~/dotfiles`, which must be refused because of `name`, and then to another directory.
#[track_caller]
fn is_refused_because_of(user: &User, name: &str) {
    let done = user.run("pinfold allow --write ~/dotfiles");
    assert_has(&done.err, &[name, "move that file"]);
    within(user, "touch ~/dotfiles/new");
    assert!(!user.home.join("dotfiles/new").exists());
    user.ok("mkdir -p ~/other; pinfold allow --write ~/other; pinfold allow --read ~/dotfiles");
    can(user, "touch ~/other/new; ls ~/dotfiles");
}

#[test]
fn a_helper_that_is_kept_with_its_settings_does_not_become_writable() {
    world(|world| {
        let user = world.user().with_claude();
        user.write("../dotfiles/settings.json", r#"{"apiKeyHelper": "sh ~/dotfiles/key.sh"}"#);
        user.write("../dotfiles/key.sh", "echo key");
        user.ok("mkdir -p ~/.claude; ln -s ~/dotfiles/settings.json ~/.claude");
        idle(&user, "--profile claude");
        is_refused_because_of(&user, "~/dotfiles/key.sh");
    });
}

#[test]
fn a_servers_helper_does_not_become_writable() {
    world(|world| {
        let user = with_key(world.user());
        let server = json!({"type": "http", "url": "https://mcp.example.com", "headersHelper": "sh ~/dotfiles/headers.sh"});
        user.write("../.claude.json", json!({"mcpServers": {"own": server}}).to_string());
        user.write("../dotfiles/headers.sh", "echo {}");
        idle(&user, "--profile claude");
        is_refused_because_of(&user, "~/dotfiles/headers.sh");
    });
}

#[test]
fn a_helper_or_a_git_that_is_found_on_the_path_does_not_become_writable() {
    world(|world| {
        let user = world.user().with_claude();
        user.write("../.claude/settings.json", r#"{"apiKeyHelper": "print-key || echo key"}"#);
        for (program, target) in [("print-key", "/bin/false"), ("git", "/usr/bin/git")] {
            user.ok(&format!(
                "mkdir ~/dotfiles; ln -s {target} ~/dotfiles/{program}
                 PATH=~/dotfiles:$PATH pinfold run --detach --name s --profile claude -- sleep 600"
            ));
            is_refused_because_of(&user, &format!("~/dotfiles/{program}"));
            user.ok("pinfold stop s; rm -r ~/dotfiles");
        }
    });
}

fn with_a_rejecting_api(world: &TestHost) -> (User, Server) {
    let api = Server::start("127.0.0.1:9099", None, |_| Reply::json(401, json!({})));
    (world.user().with_claude().with("ANTHROPIC_BASE_URL", "http://127.0.0.1:9099"), api)
}

/// The worker runs the helper again before it passes the rejection on.
fn is_rejected(user: &User) {
    let key = "x-api-key: sk-ant-api03-pinfold-stand-in-for-a-helper";
    let call = format!(
        "curl -s -w %{{http_code}} -d {{}} -H '{key}' https://api.anthropic.com/v1/messages"
    );
    assert_has(&can(user, &call), &["401"]);
}

#[test]
fn a_helper_does_not_run_while_another_session_could_change_it() {
    world(|world| {
        let (user, _api) = with_a_rejecting_api(world);
        user.write(
            "../.claude/settings.json",
            r#"{"apiKeyHelper": "sh ~/keys/print.sh 2>/dev/null"}"#,
        );
        user.write("../keys/print.sh", "touch ~/ran; echo key");
        user.ok("mkdir ~/library");
        for (workspace, may_run) in [("~/keys", false), ("~/library", true)] {
            idle(&user, "--profile claude");
            user.detach(&format!("--name other --workspace {workspace}"), "sleep 600");
            user.ok("rm ~/ran");
            is_rejected(&user);
            assert_eq!(user.home.join("ran").exists(), may_run, "{workspace}");
            let later = "pinfold run --profile claude -- true";
            if !may_run {
                let other = user.json("pinfold inspect other");
                user.refused(
                    later,
                    &["could change", "keys/print.sh", other["id"].as_str().unwrap()],
                );
            }
            user.ok(&format!("pinfold stop other; pinfold stop s; {later}"));
        }
    });
}

#[test]
fn a_directory_that_becomes_writable_leaves_the_helpers_variables() {
    world(|world| {
        let (user, _api) = with_a_rejecting_api(world);
        let helper = "echo \"$PATH $PYTHONPATH\" >~/seen; echo key";
        user.write("../.claude/settings.json", json!({"apiKeyHelper": helper}).to_string());
        user.ok("mkdir -p ~/library/bin ~/own/bin
                 PATH=~/library/bin:~/own/bin:$PATH PYTHONPATH=~/library pinfold run --detach --name s --profile claude -- sleep 600
                 pinfold allow --write ~/library");
        assert_has(&user.ok("cat ~/seen; rm ~/seen"), &["library/bin", "own/bin"]);
        is_rejected(&user);
        let seen = user.ok("cat ~/seen");
        assert_has(&seen, &["own/bin"]);
        assert_lacks(&seen, &["library"]);
    });
}

#[test]
fn the_brokered_keys_in_a_flags_file_stay_covered() {
    world(|world| {
        let user = with_key(world.user());
        let _api = turns(&["sleep 600"]);
        let server = json!({"type": "http", "url": "https://mcp.example.com", "headers": {"Authorization": format!("Bearer {SECRET}")}});
        let settings = json!({"mcpServers": {"own": server}, "env": {"ANTHROPIC_API_KEY": SECRET}});
        user.write("../dotfiles/work.json", settings.to_string());
        user.ok("mkdir -p ~/.claude; ln -s ~/dotfiles/work.json ~/.claude");
        for (flag, key) in [("--mcp-config", "Bearer canary"), ("--settings", "ANTHROPIC_API_KEY")]
        {
            user.ok(&format!("pinfold --detach --name s claude -p go --allowedTools Bash {flag} ~/.claude/work.json"));
            is_refused_because_of(&user, "~/dotfiles/work.json");
            assert_lacks(&can(&user, "cat ~/dotfiles/work.json"), &[key]);
            user.ok("pinfold revoke ~/dotfiles");
            user.refused("pinfold allow --write ~/dotfiles", &["real keys"]);
            user.ok("pinfold stop s");
        }
    });
}

#[test]
fn what_a_session_writes_in_the_projects_settings_blocks_no_grant() {
    world(|world| {
        let user = with_key(world.user());
        let _api = turns(&["sleep 600"]);
        user.write("own.json", "{}");
        user.ok("mkdir ~/other; pinfold --detach --name s claude -p go --allowedTools Bash --settings own.json");
        can(
            &user,
            r#"echo '{"apiKeyHelper": "true", "env": {"CLAUDE_CODE_USE_VERTEX": "1"}}' >own.json"#,
        );
        user.ok("pinfold allow --write ~/other");
        can(&user, "touch ~/other/new");
        user.refused("pinfold claude -p go --settings own.json", &["own.json"]);
    });
}

#[test]
fn a_session_counts_with_all_that_it_was_ever_granted_and_in_any_worker() {
    world(|world| {
        let user = world.user().with_claude();
        user.write("../.claude/settings.json", r#"{"apiKeyHelper": "sh ~/keys/print.sh"}"#);
        user.write("../keys/print.sh", "echo key");
        let later = "pinfold run --profile claude -- true";
        user.ok("ulimit -t 1000; pinfold run --detach --name s -- sleep 600");
        // This client is less limited, so it starts a second worker.
        user.ok(later);
        assert_eq!(user.count_workers(), 2);
        user.ok("pinfold allow --session s --write ~/keys; pinfold revoke ~/keys");
        user.refused(later, &["could change", "keys/print.sh"]);
        user.ok(&format!("pinfold stop s; {later}"));

        user.ok("XDG_STATE_HOME=~/elsewhere pinfold run --detach --write ~/keys -- sleep 600");
        user.refused(later, &["could change", "keys/print.sh"]);
    });
}

#[test]
fn a_key_in_linked_settings_and_a_client_certificate_stay_out_of_a_grant() {
    world(|world| {
        let user = world.user().with_claude();
        let settings = |env| json!({"model": "mine", "env": env}).to_string();
        user.write(
            "../dotfiles/settings.json",
            settings(json!({"ANTHROPIC_API_KEY": SECRET, "OWN_TOKEN": SECRET})),
        );
        user.ok("mkdir -p ~/.claude; ln -s ~/dotfiles/settings.json ~/.claude");
        idle(&user, "--profile claude");
        is_refused_because_of(&user, "~/dotfiles/settings.json");
        let seen = can(&user, "cat ~/dotfiles/settings.json");
        assert_has(&seen, &["mine"]);
        assert_lacks(&seen, &[SECRET]);
        assert_eq!(
            user.works("--profile consult --read ~/dotfiles", "cat ~/dotfiles/settings.json"),
            "{}"
        );

        user.ok("pinfold stop s; cd ~/dotfiles
                 openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=me -keyout me -out me.pem");
        let [certificate, key] = ["me.pem", "me"].map(|name| user.home.join("dotfiles").join(name));
        user.write(
            "../dotfiles/settings.json",
            settings(
                json!({"CLAUDE_CODE_CLIENT_CERT": certificate, "CLAUDE_CODE_CLIENT_KEY": key}),
            ),
        );
        let user = user.with("ANTHROPIC_API_KEY", "made-up");
        idle(&user, "--profile claude");
        is_refused_because_of(&user, "~/dotfiles/me");
        assert_eq!(can(&user, "cat ~/dotfiles/me"), "");
    });
}

#[test]
fn a_helper_never_falls_back_on_its_default_account() {
    world(|world| {
        let user = world.user().with_claude();
        user.write("../bin/aws", "#!/bin/sh\ncat ${AWS_CONFIG_FILE:-~/default} | tee ~/used");
        user.write("../key.sh", "~/bin/aws secretsmanager get-secret-value");
        user.write("../outer.sh", ". $HOME/key.sh");
        user.write("../plain.sh", "tee ~/used <~/default");
        user.ok("chmod +x ~/bin/aws; cp /bin/cat ~/bin/compiled; mkdir ~/work
                 echo default >~/default; echo work | tee account >~/work/account");
        world.administer("echo '~/bin/aws' >/opt/company-key; chmod 755 /opt/company-key");
        let start = |helper: &str, variable: &str| {
            user.write("../.claude/settings.json", json!({"apiKeyHelper": helper}).to_string());
            format!("{variable} pinfold run --profile claude -- true")
        };
        for (helper, name) in [
            ("~/bin/aws", "AWS_CONFIG_FILE"),
            ("sh ~/key.sh", "AWS_CONFIG_FILE"),
            ("sh ~/outer.sh", "AWS_CONFIG_FILE"),
            ("/opt/company-key", "AWS_CONFIG_FILE"),
            ("cat ${KEY_FILE:-~/default} | tee ~/used", "KEY_FILE"),
            ("~/bin/compiled ~/work/account | tee ~/used", "KUBECONFIG"),
        ] {
            user.refused(&start(helper, &format!("{name}=$PWD/account")), &["/account", name]);
            let elsewhere = start(helper, &format!("{name}=~/work/account"));
            user.ok(&elsewhere);
            assert_eq!(user.ok("cat ~/used; rm ~/used"), "work", "{helper}");

            user.detach("--name other --workspace ~/work", "sleep 600");
            user.refused(&elsewhere, &["could change", "work/account", "end that session"]);
            user.ok("pinfold stop other; test ! -e ~/used");
        }
        // These helpers do not read those variables.
        user.ok(&start("sh ~/plain.sh", "AWS_CONFIG_FILE=$PWD/account KEY_FILE=$PWD/account"));
        user.ok(&start("sh ~/key.sh", "KUBECONFIG=$PWD/account"));
        user.ok("cp /bin/cat ~/bin/python3.13; cp /bin/cat ~/bin");
        user.ok(&start("python3.13 ~/default | cat", "PATH=$PATH:~/bin KUBECONFIG=$PWD/account"));

        start("sh ~/key.sh", "");
        user.ok(
            "AWS_CONFIG_FILE=~/work/account pinfold run --detach --profile claude -- sleep 600",
        );
        user.refused("pinfold allow --always --write ~/work", &["~/work/account"]);
        assert_eq!(user.json("pinfold allow --list"), json!([]));
    });
}

#[test]
fn no_other_source_takes_the_place_of_a_file_that_the_session_could_change() {
    world(|world| {
        let user = world.user();
        user.write("../keys/token", "mine");
        user.write("../keys/token.json", r#"{"token": "mine"}"#);
        for source in [
            r#"{ file = "~/keys/token" }"#,
            r#"{ json = { file = "~/keys/token.json", key = "token" } }"#,
        ] {
            user.write(
                "../.config/pinfold/profiles/own.toml",
                format!(
                    r#"extends = "base"
                       [network]
                       mode = "allowlist"
                       [[routes]]
                       host = "api.example.com"
                       paths = ["/*"]
                       credentials = [{{ header = "authorization", source = [{source}, {{ env = "OTHER" }}] }}]"#
                ),
            );
            user.refused(
                "OTHER=theirs pinfold run --profile own --write ~/keys -- true",
                &["will not use ~/keys/token"],
            );
            user.ok("OTHER=theirs pinfold run --profile own -- true");
            user.ok("pinfold run --profile own --write ~/keys -- true");
        }
    });
}

#[test]
fn a_helper_gets_the_variables_of_the_users_settings_and_never_a_projects() {
    world(|world| {
        let user = world.user().with_claude();
        let helper = "echo $AWS_PROFILE $TEAM | tee ~/used";
        let settings = json!({"apiKeyHelper": helper, "env": {"AWS_PROFILE": "work"}});
        user.write("../.claude/settings.json", settings.to_string());
        let start = "pinfold run --profile claude -- true";
        assert_eq!(user.ok(&format!("AWS_PROFILE=shell {start}; cat ~/used")), "work");

        let project = |env| user.write(".claude/settings.json", json!({"env": env}).to_string());
        project(json!({"AWS_PROFILE": "other"}));
        user.refused(start, &["AWS_PROFILE", ".claude/settings.json"]);
        project(json!({"AWS_PROFILE": "work", "TEAM": "red", "KUBECONFIG": "other"}));
        user.refused(start, &["TEAM", "export it"]);
        assert_eq!(user.ok(&format!("TEAM=red {start}; cat ~/used")), "work red");
    });
}

#[test]
fn a_session_in_the_repository_of_its_settings_gets_neither_their_key_nor_another_gateway() {
    world(|world| {
        let user = with_key(world.user());
        let api = turns(&[]);
        let settings = |env| user.write("settings.json", json!({"env": env}).to_string());
        user.ok("mkdir -p ~/.claude; ln -s ~/project/settings.json ~/.claude");
        settings(json!({"ANTHROPIC_API_KEY": "made-up", "ANTHROPIC_BASE_URL": Model::URL}));
        user.refused("pinfold claude -p go", &["could read ANTHROPIC_API_KEY", "export it"]);
        settings(json!({"ANTHROPIC_BASE_URL": Model::URL}));
        user.refused("env -u ANTHROPIC_BASE_URL pinfold claude -p go", &["ANTHROPIC_BASE_URL"]);
        assert!(api.requests().is_empty());
        assert_eq!(user.ok("pinfold claude -p go"), "all done");
    });
}
