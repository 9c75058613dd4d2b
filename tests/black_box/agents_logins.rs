//! The real Codex, Copilot CLI and opencode with the logins that they store, and Codex as a client of ours.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use pinfold_tests::*;
use serde_json::{Value, json};

use crate::agents::{HOLDINGS, KEY, assert_brokered, runs, with_npm_agents};
use crate::claude::with_key;

fn chatgpt_token(generation: u32, seconds_left: u64) -> String {
    let end = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + seconds_left;
    let account = json!({"chatgpt_plan_type": "plus", "chatgpt_account_id": "account"});
    let claims =
        json!({"exp": end, "email": "me@example.com", "https://api.openai.com/auth": account});
    format!("e30.{}.{SECRET}-{generation}", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()))
}

#[test]
fn a_chatgpt_login_is_brokered_and_renewed_outside() {
    world(|world| {
        let names = "chatgpt.com auth.openai.com";
        world.name(FAR, names);
        let generation = Arc::new(AtomicU32::new(0));
        let (now, model) =
            (generation.clone(), runs(&format!("cat ~/.codex/auth.json; {HOLDINGS}")));
        let tls = Authority::installed().certify(names);
        let api = Server::start(&format!("{FAR}:443"), tls, move |request| {
            let current = format!("{SECRET}-{}", now.load(Ordering::SeqCst));
            if request.path == "/oauth/token" && request.text().contains(&current) {
                let next = now.fetch_add(1, Ordering::SeqCst) + 1;
                let token = chatgpt_token(next, 3600);
                let refresh = format!("{SECRET}-{next}");
                return Reply::json(
                    200,
                    json!({"id_token": token, "access_token": token, "refresh_token": refresh}),
                );
            }
            match request.path.as_str() {
                _ if !request.header("authorization").ends_with(&current) => {
                    Reply::json(401, json!({}))
                }
                "/backend-api/wham/accounts/check" => {
                    let account = json!({"id": "account", "workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT"});
                    Reply::json(200, json!({"accounts": [account]}))
                }
                _ => model.answer(request),
            }
        });
        // Outside too, the login wins over this key.
        let user = with_npm_agents(world).with("OPENAI_API_KEY", "unused");
        for (seconds_left, renewals) in [(3600, 0), (30, 1)] {
            let token = chatgpt_token(0, seconds_left);
            let tokens = json!({"id_token": token, "access_token": token, "refresh_token": format!("{SECRET}-0"), "account_id": "account"});
            user.write(
                "../.codex/auth.json",
                json!({"tokens": tokens, "last_refresh": "2100-01-01T00:00:00Z"}).to_string(),
            );
            let done = user.run("pinfold run -- codex exec go");
            assert_eq!((done.code, done.out.as_str()), (0, "all done"), "{}", done.err);
            assert_lacks(&done.err, &["refused"]);
            assert_eq!(generation.load(Ordering::SeqCst), renewals);
            assert_has(&user.read("../.codex/auth.json"), &[&format!("{SECRET}-{renewals}")]);
            let turn =
                api.requests().into_iter().rfind(|it| it.path.ends_with("/responses")).unwrap();
            assert_has(&String::from_utf8_lossy(&turn.body), &["stand-in-for-a-login"]);
            assert_lacks(&String::from_utf8_lossy(&turn.body), &[SECRET]);
        }
        let fetch = |user: &User, path: &str| {
            user.inside(
                "--profile codex",
                &format!("curl -s https://chatgpt.com/backend-api/{path}"),
            )
        };
        assert_has(&fetch(&user, "conversations").out, &["does not list"]);
        assert_eq!(fetch(&user, "wham/usage").code, 0);
        assert_ne!(fetch(&user.with("CODEX_API_KEY", KEY), "wham/usage").code, 0);
    });
}

/// A program that is one file, as its own installer leaves it.
fn with_program(world: &TestHost, name: &str, in_a_package: &str) -> User {
    let user = world.user();
    user.ok(&format!("mkdir -p ~/.local/bin; ln -s /opt/agents/node_modules/{in_a_package} ~/.local/bin/{name}; test -x ~/.local/bin/{name}"));
    user
}

#[track_caller]
fn assert_did_the_job(user: &User, done: &Done, api: &Server) {
    assert_eq!((done.code, user.read("README").as_str()), (0, "goodbye\n"), "{done:?}");
    assert_has(&done.out, &["all done"]);
    assert_lacks(&done.err, &["refused"]);
    assert_has(&api.heard(), &["My own instructions.", "searched 42"]);
    assert_has(&user.ok("pinfold history"), &["echo goodbye"]);
    assert_has(&user.ok(HOLDINGS), &[KEY]);
}

#[test]
fn copilot_does_a_job_with_a_token_that_opens_nothing_else() {
    world(|world| {
        let names = "api.github.com api.business.githubcopilot.com";
        world.name(FAR, names);
        let model = runs("echo goodbye >README; sh holdings");
        let tls = Authority::installed().certify(names);
        let api = Server::start(&format!("{FAR}:443"), tls, move |request| {
            match request.path.as_str() {
                "/copilot_internal/user" => {
                    let endpoints = json!({"api": "https://api.business.githubcopilot.com"});
                    Reply::json(
                        200,
                        json!({"login": "me", "copilot_plan": "business", "endpoints": endpoints}),
                    )
                }
                "/models" => {
                    let limits = json!({"max_context_window_tokens": 128_000, "max_prompt_tokens": 128_000, "max_output_tokens": 4000});
                    let can = json!({"type": "chat", "limits": limits, "supports": {"tool_calls": true, "streaming": true}});
                    let only = json!({"id": "claude-sonnet-5", "name": "A model", "model_picker_enabled": true, "capabilities": can, "supported_endpoints": ["/chat/completions"]});
                    Reply::json(200, json!({"data": [only]}))
                }
                _ => model.answer(request),
            }
        });
        let user = with_program(world, "copilot", "@github/copilot-linux-*64/copilot");
        let stored = json!({"copilotTokens": {"https://git.example.com:me": "another", "https://github.com:me": KEY}});
        user.write("../.copilot/config.json", format!("// Managed automatically.\n{stored}"));
        user.write("../.copilot/copilot-instructions.md", "My own instructions.");
        user.write("holdings", format!("{HOLDINGS}\necho searched $((6 * 7))"));
        let done = user.run("pinfold run -- copilot -p go --allow-all-tools");
        assert_did_the_job(&user, &done, &api);
        for request in api.requests() {
            assert!(request.header("authorization").ends_with(KEY), "{}", request.path);
            assert_lacks(&String::from_utf8_lossy(&request.body), &[SECRET]);
        }
        let listing = user.works("--profile copilot", "curl -s https://api.github.com/user/repos");
        assert_has(&listing, &["does not list"]);
    });
}

#[test]
fn opencode_does_a_job_and_reaches_only_the_providers_that_have_a_key() {
    world(|world| {
        let names = "openrouter.ai opencode.ai";
        world.name(FAR, names);
        let model = runs("echo goodbye >README; sh holdings");
        let tls = Authority::installed().certify(names);
        let api = Server::start(&format!("{FAR}:443"), tls, move |request| model.answer(request));
        let user = with_program(world, "opencode", "opencode-linux-*64/bin/opencode");
        let stored = json!({"openrouter": {"type": "api", "key": KEY}});
        user.write("../.local/share/opencode/auth.json", stored.to_string());
        user.write("../.config/opencode/AGENTS.md", "My own instructions.");
        user.write("../.config/opencode/opencode.json", "{}");
        user.write("holdings", format!("{HOLDINGS}\necho searched $((6 * 7))"));
        let done = user.run("pinfold run -- opencode run -m openrouter/openai/gpt-4o go");
        assert_did_the_job(&user, &done, &api);
        assert_has(&done.err, &["goes without ~/.config/opencode/opencode.json"]);
        assert_brokered(&api, "authorization");

        let reach = "curl -s https://opencode.ai/zen/v1/models";
        assert_ne!(user.inside("--profile opencode", reach).code, 0);
        user.with("OPENCODE_API_KEY", KEY).works("--profile opencode", reach);
    });
}

#[test]
fn codex_delegates_to_claude_with_the_configuration_in_the_manual() {
    world(|world| {
        let user = with_key(with_npm_agents(world));
        let manual = include_str!("../../docs/headless.md");
        let example =
            manual.split("```toml\n").find(|it| it.starts_with("[mcp_servers.pinfold]")).unwrap();
        let example = example
            .split("```")
            .next()
            .unwrap()
            .replace("/home/alice/src", user.project.to_str().unwrap());
        let provider = "model_provider = 'own'\nmodel_providers.own = { name = 'own', base_url = 'http://127.0.0.1:8789' }";
        user.write(
            "../.codex/config.toml",
            format!("{provider}\nfeatures.plugins = false\n{example}"),
        );
        let claude = Model(json!(["an answer of Claude's"])).serve();
        let job = json!({"tier": "consult", "prompt": "a question of Codex's", "workspace": user.project, "waitSeconds": 45});
        let codex = Server::start("127.0.0.1:8789", None, move |request| {
            let item = if request.text().contains("\"custom_tool_call_output\"") {
                json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]})
            } else {
                let input = format!("text(await tools.mcp__pinfold__claude_run({job}))");
                json!({"type": "custom_tool_call", "call_id": "call_1", "name": "exec", "input": input})
            };
            let events: [Value; 2] = [
                json!({"type": "response.output_item.done", "item": item}),
                json!({"type": "response.completed", "response": {"id": "1"}}),
            ];
            Reply::new(
                200,
                "text/event-stream",
                events.map(|it| format!("data: {it}\n\n")).concat(),
            )
        });
        assert_eq!(user.ok("codex exec go"), "done");
        let body: Value = serde_json::from_slice(&codex.last().body).unwrap();
        assert_has(
            &body["input"].as_array().unwrap().last().unwrap().to_string(),
            &["an answer of Claude's"],
        );
        assert_has(&claude.heard(), &["a question of Codex's"]);
    });
}
