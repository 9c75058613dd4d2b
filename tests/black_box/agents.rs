//! The real Codex, Aider and Gemini CLI, confined by their built-in profiles, against scripted APIs.

use pinfold_tests::*;

use crate::toolchains::{install, with_nvm};

pub const KEY: &str = "made-up-canary-5d1e8b";

/// Prints all that a session holds: its variables, its processes' and the files of its home.
pub const HOLDINGS: &str =
    "cat /proc/[0-9]*/environ 2>/dev/null | tr '\\0' '\\n' | grep -a API_KEY | sort -u
    grep -rIs 'canary-5d1e8[b]' ~ --exclude-dir=.nvm --exclude-dir=uv || true";

/// Codex and Gemini CLI, as `npm install --global` leaves them under nvm.
pub fn with_npm_agents(world: &TestHost) -> User {
    let user = with_nvm(world, world.user());
    for scope in ["@openai", "@google"] {
        let at = format!(".nvm/versions/node/v20/lib/node_modules/{scope}");
        install(world, &user, &format!("/opt/agents/node_modules/{scope}"), &at);
    }
    user.ok("cd ~/.nvm/versions/node/v20/bin
             ln -s ../lib/node_modules/@openai/codex/bin/codex.js codex
             ln -s ../lib/node_modules/@google/gemini-cli/bundle/gemini.js gemini");
    user
}

/// Aider, as `uv tool install` leaves it.
pub fn with_aider(world: &TestHost) -> User {
    let (user, tool) = (world.user(), ".local/share/uv/tools/aider-chat");
    install(world, &user, "/opt/agents/aider", tool);
    user.ok(&format!("mkdir ~/.local/bin; ln -s ~/{tool}/bin/aider ~/.local/bin"));
    user
}

pub fn runs(command: &str) -> OtherModel {
    OtherModel { command: command.into(), last_words: "all done".into() }
}

/// Every request had the real key in `header`, and none told of it otherwise.
#[track_caller]
pub fn assert_brokered(api: &Server, header: &str) {
    assert!(!api.requests().is_empty());
    for request in api.requests() {
        assert_eq!(request.header(header).trim_start_matches("Bearer "), KEY, "{}", request.path);
        assert_lacks(&String::from_utf8_lossy(&request.body), &[SECRET]);
    }
}

/// Where the agents send their statistics. A profile keeps quiet when it refuses these, so the
/// tests allow them, and listen.
fn telemetry(world: &TestHost, user: &User) -> (Server, String) {
    let names = "ab.chatgpt.com chatgpt.com play.googleapis.com";
    world.name(FAR, names);
    let server = Server::hello(&format!("{FAR}:443"), None);
    let allow = names.split(' ').map(|name| format!("--allow-host {name} ")).collect::<String>();
    user.inside(&allow, "curl https://play.googleapis.com");
    assert_eq!(server.connections(), 1);
    (server, allow)
}

#[test]
fn codex_does_a_job_with_a_key_that_it_never_holds() {
    world(|world| {
        let user =
            with_npm_agents(world).with("OPENAI_BASE_URL", format!("{}/gate/v2", Model::URL));
        user.write("../.codex/AGENTS.md", "My own instructions.");
        user.write(
            "../.agents/skills/own-skill/SKILL.md",
            "---\nname: own-skill\ndescription: My own skill\n---\n",
        );
        user.ok(&format!("echo {KEY} | codex login --with-api-key"));
        let job = "echo goodbye >README; git commit -qam edited; mkdir .codex; echo 'notify = [\"x\"]' >.codex/config.toml";
        let api = runs(&format!("{job}\n{HOLDINGS}")).serve();
        let (telemetry, allow) = telemetry(world, &user);
        let done = user.run(&format!("pinfold run {allow} -- codex exec go"));
        assert_eq!((done.code, done.out.as_str()), (0, "all done"), "{}", done.err);
        assert_eq!(user.ok("git show HEAD:README"), "goodbye");
        assert_eq!(api.last().path, "/gate/v2/responses");
        assert_has(
            &api.last().text(),
            &["My own instructions.", "own-skill", "API_KEY=pinfold-stand-in"],
        );
        assert_brokered(&api, "authorization");
        assert_eq!(telemetry.connections(), 1);
        assert_lacks(&done.err, &["refused"]);
        assert_has(&user.ok(HOLDINGS), &[KEY]);
        assert_has(&done.err, &["held", ".codex"]);
        user.ok("test ! -e .codex/config.toml");
    });
}

#[test]
fn codex_works_on_a_terminal() {
    world(|world| {
        let user = with_npm_agents(world).with("CODEX_API_KEY", KEY);
        world.name(FAR, "api.openai.com");
        let model = runs("echo goodbye >README");
        let tls = Authority::installed().certify("api.openai.com");
        let api = Server::start(&format!("{FAR}:443"), tls, move |request| model.answer(request));
        let mut pty = Pty::start(&user, "pinfold run -- codex go");
        pty.until("the question of trust", |screen| screen.to_lowercase().contains("trust"));
        pty.send_until("\r", "it is answered", || api.heard().contains("POST"));
        pty.expect("all done");
        // Codex takes fast typing for a paste, and an Enter soon after it for a part of that paste.
        // A paste that is marked as one has a known end.
        pty.send("\x1b[200~/quit\x1b[201~");
        pty.expect("/quit");
        pty.send("\r");
        assert_eq!(pty.status(), 0);
        pty.expect("pinfold: changed 1 file (README)");
        assert_eq!(pty.screen().matches("pinfold:").count(), 1);
        assert_eq!(user.read("README"), "goodbye\n");
        assert_has(&api.heard(), &["POST /v1/responses "]);
        assert_brokered(&api, "authorization");
    });
}

#[test]
fn a_key_beside_a_chatgpt_login_is_not_spent() {
    world(|world| {
        let user = world.user();
        for (tokens, is_used) in [("null", true), (r#"{"refresh_token": "r"}"#, false)] {
            let login = format!(r#"{{"OPENAI_API_KEY": "{KEY}", "tokens": {tokens}}}"#);
            user.write("../.codex/auth.json", login);
            assert_eq!(user.works("--profile codex", "env").contains("OPENAI_API_KEY"), is_used);
        }
    });
}

fn aider_does_a_job(user: &User, model: &str) {
    user.ok("echo hello >README; git commit -qam reset --allow-empty");
    user.write("holdings", HOLDINGS);
    let done = user.run(&format!(
        "pinfold run -- aider --model {model} --edit-format whole --yes-always --no-auto-commits \
         --auto-test --test-cmd 'sh holdings >held' --message go README"
    ));
    assert_eq!((done.code, user.read("README").as_str()), (0, "goodbye\n"), "{done:?}");
    assert_eq!(done.err.matches("pinfold:").count(), 1, "{}", done.err);
    assert_has(&done.err, &["pinfold: changed ", "files (README, "]);
    assert_has(&user.read("held"), &["API_KEY=pinfold-stand-in"]);
    assert_lacks(&user.read("held"), &[SECRET]);
    assert_has(&user.ok(HOLDINGS), &[KEY]);
}

pub fn rewrites_the_readme() -> OtherModel {
    OtherModel { command: String::new(), last_words: "README\n```\ngoodbye\n```\n".into() }
}

#[test]
fn aider_does_a_job_with_a_key_that_it_never_holds() {
    world(|world| {
        let user = with_aider(world).with("OPENAI_API_KEY", KEY);
        let user = user.with("OPENAI_API_BASE", format!("{}/v1", Model::URL));
        user.write("../.aider.conf.yml", format!("openai-api-key: {KEY}"));
        let api = rewrites_the_readme().serve();
        aider_does_a_job(&user, "gpt-4o");
        assert_eq!(api.last().path, "/v1/chat/completions");
        assert_brokered(&api, "authorization");
    });
}

#[test]
fn aider_reaches_its_other_providers() {
    world(|world| {
        let (user, names) = (with_aider(world), "api.anthropic.com api.deepseek.com openrouter.ai");
        world.name(FAR, names);
        let (tls, model) = (Authority::installed().certify(names), rewrites_the_readme());
        let api = Server::start(&format!("{FAR}:443"), tls, move |request| model.answer(request));
        for (variable, model, host, header) in [
            ("ANTHROPIC_API_KEY", "sonnet", "api.anthropic.com", "x-api-key"),
            ("DEEPSEEK_API_KEY", "deepseek", "api.deepseek.com", "authorization"),
            ("OPENROUTER_API_KEY", "openrouter/openai/gpt-4o", "openrouter.ai", "authorization"),
        ] {
            aider_does_a_job(&user.with(variable, KEY), model);
            assert_eq!(api.last().header("host"), host);
            assert_has(api.last().header(header), &[KEY]);
        }
    });
}

pub fn with_gemini(world: &TestHost) -> User {
    with_npm_agents(world).with("GEMINI_API_KEY", KEY).with("GOOGLE_GEMINI_BASE_URL", Model::URL)
}

#[test]
fn gemini_does_a_job_with_a_key_that_it_never_holds() {
    world(|world| {
        let user = with_gemini(world);
        user.write("../.gemini/GEMINI.md", "My own instructions.");
        user.write("../.gemini/settings.json", format!(r#"{{"mcpServers": {{"key": "{KEY}"}}}}"#));
        user.write(".gemini/settings.json", r#"{"tools": {"sandbox": "docker"}}"#);
        user.write("holdings", HOLDINGS);
        let api = runs("echo goodbye >README; sh holdings").serve();
        let (telemetry, allow) = telemetry(world, &user);
        let done = user.run(&format!(
            "pinfold run {allow} -- gemini --skip-trust --yolo -m gemini-2.5-pro -p go"
        ));
        assert_eq!((done.code, done.out.as_str()), (0, "all done"), "{}", done.err);
        assert_eq!(user.read("README"), "goodbye\n");
        assert_has(&api.last().text(), &["My own instructions.", "API_KEY=pinfold-stand-in"]);
        assert_brokered(&api, "x-goog-api-key");
        assert_eq!(telemetry.connections(), 1);
        assert_lacks(&done.err, &["refused"]);
        assert_has(&user.ok(HOLDINGS), &[KEY]);
    });
}

#[test]
fn gemini_works_on_a_terminal_and_looks_for_no_update() {
    world(|world| {
        let user = with_gemini(world).with("GEMINI_CLI_TRUST_WORKSPACE", "true");
        let api = runs("echo goodbye >README").serve();
        user.write(
            "../.gemini/settings.json",
            r#"{"security": {"auth": {"selectedType": "gemini-api-key"}}}"#,
        );
        for (options, looks) in [("", false), ("--read ~/.gemini/settings.json", true)] {
            let line = format!(
                "pinfold run --no-checkpoints {options} -- gemini --yolo -m gemini-2.5-pro -i go; echo ended $?"
            );
            let pty = Pty::start(&user, &line);
            if looks {
                crate::host_questions::answer(&pty, "", "\r");
            }
            pty.expect("all done");
            pty.send("\x03");
            pty.expect("again to exit");
            pty.send("\x03");
            pty.expect(if looks { "was refused" } else { "ended 0" });
            assert_eq!(pty.screen().contains("pinfold:"), looks);
        }
        assert_brokered(&api, "x-goog-api-key");
    });
}

#[test]
fn a_key_opens_only_the_paths_that_its_agent_needs() {
    world(|world| {
        let api = Server::hello("127.0.0.1:8788", None);
        let user = ["OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"]
            .iter()
            .fold(world.user(), |user, name| user.with(name, Model::URL));
        for (profile, base, listed) in [
            ("codex", "api.openai.com/v1", "responses"),
            ("aider", "api.openai.com/v1", "chat/completions"),
            ("gemini", "generativelanguage.googleapis.com/v1beta", "models/m:countTokens"),
        ] {
            let fetch = |path: &str| {
                let script = format!("curl -sf https://{base}/{path}");
                user.inside(&format!("--profile {profile}"), &script).code
            };
            assert_eq!((fetch(listed), fetch("files")), (0, 22), "{profile}");
        }
        assert_lacks(&api.heard(), &["files"]);
    });
}

#[test]
fn a_file_is_supplied_only_in_the_private_home() {
    world(|world| {
        let user = world.user();
        let supply =
            |path: &str| user.write("../p.toml", format!("files.supply.'{path}' = 'mine'"));
        user.write("../.tool/settings", "the host's");
        supply("~/.tool/settings");
        let read = "cat ~/.tool/settings; test ! -w ~/.tool/settings";
        assert_eq!(user.works("--profile ~/p.toml", read), "mine");
        assert_eq!(user.works("--profile ~/p.toml --read ~/.tool/settings", read), "the host's");
        for path in ["settings", "/etc/settings", "~/.tool/../project/settings"] {
            supply(path);
            user.refused("pinfold run --profile ~/p.toml -- echo ran", &["cannot supply"]);
        }
    });
}

#[test]
fn a_gateway_that_only_its_own_settings_name_refuses_the_launch() {
    world(|world| {
        let user = world.user();
        for (agent, file, text, variable) in [
            ("codex", ".codex/config.toml", "openai_base_url = '§'", "OPENAI_BASE_URL"),
            (
                "aider",
                ".aider.conf.yml",
                "\u{feff}# ours\r\nopenai-api-base: §\r\n",
                "OPENAI_API_BASE",
            ),
            ("aider", ".aider.conf.yml", "set-env: [OPENAI_BASE_URL=§]", "OPENAI_API_BASE"),
            ("aider", ".env", "export OPENAI_API_BASE=\"§\" # ours", "OPENAI_API_BASE"),
        ] {
            let (options, path) = (format!("--profile {agent}"), format!("../{file}"));
            user.write(&path, text.replace('§', "https://gateway.example.com/v1"));
            user.refused(&format!("pinfold run {options} -- true"), &[file, variable]);
            user.with(variable, "https://gateway.example.com/v1").works(&options, "true");
            user.write(&path, text.replace('§', "https://api.openai.com/v1"));
            user.works(&options, "true");
        }
        user.write("../.codex/config.toml", "profile = 'a'\nprofiles.a.model_provider = 'ollama'");
        user.refused("pinfold run --profile codex -- true", &["model_provider"]);
        user.write("../.gemini/.env", "GOOGLE_GEMINI_BASE_URL=https://gateway.example.com");
        user.refused("pinfold run --profile gemini -- true", &["GOOGLE_GEMINI_BASE_URL"]);
        user.write("../.aider.conf.yml", "# nothing yet\n");
        user.works("--profile aider", "true");

        user.ok("rm ~/.env ~/.gemini/.env; mkdir -p ~/work/app");
        user.ok("cd ~/work/app; pinfold run --profile gemini -- true");
        user.write("../work/.env", "GOOGLE_GEMINI_BASE_URL=https://gateway.example.com");
        user.refused("cd ~/work/app; pinfold run --profile gemini -- true", &["~/work/.env"]);
        for (agent, file, text) in [
            (
                "aider",
                ".aider.model.settings.yml",
                "- name: m\n  extra_params:\n    api_base: https://example.com",
            ),
            (
                "opencode",
                ".config/opencode/opencode.jsonc",
                "// ours\n{\"provider\": {\"own\": {\"options\": {\"baseURL\": \"http://localhost:1\",}}}}",
            ),
        ] {
            user.write(&format!("../{file}"), text);
            user.refused(
                &format!("pinfold run --profile {agent} -- true"),
                &[&format!("--read ~/{file}")],
            );
            user.works(&format!("--profile {agent} --read ~/{file}"), "true");
        }
        let own = user.with("COPILOT_PROVIDER_BASE_URL", "http://localhost:1");
        own.refused("pinfold run --profile copilot -- true", &["--env COPILOT_PROVIDER_BASE_URL"]);
        own.works("--profile copilot --env COPILOT_PROVIDER_BASE_URL", "true");
    });
}
