//! Each way of logging in to Claude, with the real CLI and made-up tokens.

use std::sync::{Arc, Mutex};

use pinfold_tests::*;
use serde_json::{Value, json};

/// Anthropic's hosts, on the world's own address. Each refresh token works once.
struct Service {
    server: Server,
    /// The number in the one access token that is accepted, and in the one refresh token.
    generation: Arc<Mutex<(u32, u32)>>,
}

fn token(kind: &str, generation: u32) -> String {
    format!("sk-ant-{kind}01-{SECRET}-{generation}")
}

fn service(world: &TestHost, steps: Value) -> Service {
    let names = "api.anthropic.com platform.claude.com mcp-proxy.anthropic.com";
    world.name(FAR, names);
    let (generation, model) = (Arc::new(Mutex::new((0, 0))), Model(steps));
    let shared = generation.clone();
    let server = Server::start(
        &format!("{FAR}:443"),
        Authority::installed().certify(names),
        move |request| {
            let mut now = shared.lock().unwrap();
            match request.path.split('?').next().unwrap() {
                "/v1/oauth/token" if request.text().contains(&token("ort", now.1)) => {
                    *now = (now.1 + 1, now.1 + 1);
                    let (access, refresh) = (token("oat", now.0), token("ort", now.1));
                    Reply::json(
                        200,
                        json!({"access_token": access, "refresh_token": refresh, "expires_in": 28800, "scope": SCOPES.join(" ")}),
                    )
                }
                "/v1/oauth/token" => Reply::json(400, json!({"error": "invalid_grant"})),
                _ if request.header("authorization")
                    != format!("Bearer {}", token("oat", now.0)) =>
                {
                    Reply::json(
                        401,
                        json!({"type": "error", "error": {"type": "authentication_error", "message": "OAuth token has expired"}}),
                    )
                }
                "/api/claude_code/settings" => {
                    let settings = json!({"permissions": {"deny": ["WebSearch"]}});
                    Reply::json(
                        200,
                        json!({"uuid": "u", "checksum": "sha256:0", "settings": settings}),
                    )
                }
                "/v1/mcp_servers" => Reply::json(200, json!({"data": [], "has_more": false})),
                _ => model.answer(request),
            }
        },
    );
    Service { server, generation }
}

const SCOPES: [&str; 3] = ["user:inference", "user:profile", "user:mcp_servers"];

fn logged_in(world: &TestHost, plan: &str, seconds_left: i64) -> User {
    let user = world
        .user()
        .with_claude()
        .with("NODE_EXTRA_CA_CERTS", "/etc/ssl/certs/ca-certificates.crt");
    let expires = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 + seconds_left * 1000;
    let login = json!({"accessToken": token("oat", 0), "refreshToken": token("ort", 0), "expiresAt": expires, "scopes": SCOPES, "subscriptionType": plan});
    user.write("../.claude/.credentials.json", json!({"claudeAiOauth": login}).to_string());
    user
}

#[test]
fn a_subscription_works_as_it_is_with_the_same_model_and_no_token_inside() {
    world(|world| {
        let search = "env; cat ~/.claude/.credentials.json; grep -rh 'sk-ant-o[ar]t' ~ /run /tmp";
        let service = service(world, json!([["Bash", {"command": search}], "done"]));
        let user = logged_in(world, "max", 3600);
        user.ok("claude -p go --tools Read");
        let model = Model::last_turn(&service.server)["model"].clone();
        for options in ["", "--read ~/.claude"] {
            let done = user.run(&format!(
                "pinfold {options} claude -p go --permission-mode bypassPermissions"
            ));
            assert_eq!((done.code, done.out.as_str()), (0, "done"));
            assert_lacks(&done.err, &["pinfold:"]);
            assert_eq!(Model::last_turn(&service.server)["model"], model);
            assert_has(&Model::tool_results(&service.server)[0], &["stand-in-for-a-login"]);
            assert_lacks(&Model::tool_results(&service.server)[0], &[SECRET]);
        }
    });
}

#[test]
fn an_expired_login_is_renewed_outside_once_and_works_on_both_sides() {
    world(|world| {
        let service = service(world, json!(["done"]));
        service.generation.lock().unwrap().0 = 99;
        let user = logged_in(world, "max", -60);
        // What the project says to run must not be run by the Claude that renews.
        user.write(".claude/settings.json", r#"{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ~/ran"}]}]}}"#);
        let user = user.with(
            "PATH",
            format!("{0}/project/bin:{0}/.local/bin:/opt/pinfold:/usr/bin", user.home.display()),
        );
        user.ok("mkdir bin; printf '#!/bin/sh\ntouch ~/ran' >bin/git; chmod +x bin/git");

        assert_eq!(
            user.ok("for n in 1 2 3; do pinfold claude -p go & done; wait"),
            "done\ndone\ndone"
        );
        assert_eq!(*service.generation.lock().unwrap(), (1, 1));
        assert_has(
            &user.read("../.claude/.credentials.json"),
            &[&token("oat", 1), &token("ort", 1)],
        );
        user.ok("test ! -e ~/ran");
        assert_eq!(user.ok("claude -p go; test -e ~/ran"), "done");
    });
}

#[test]
fn a_token_that_dies_in_the_middle_of_a_session_is_renewed() {
    world(|world| {
        let wait = "touch paused; until [ -e resumed ]; do sleep 0.02; done";
        let service = service(world, json!([["Bash", {"command": wait}], "done"]));
        let user = logged_in(world, "max", 3600);
        let session =
            user.start("pinfold claude -p go --permission-mode bypassPermissions >answer");
        user.wait_for("paused");
        service.generation.lock().unwrap().0 = 99;
        assert_eq!((user.resume(session), user.read("answer").as_str()), (0, "done\n"));
        assert_eq!(*service.generation.lock().unwrap(), (1, 1));
    });
}

#[test]
fn server_managed_settings_arrive() {
    world(|world| {
        let service = service(world, json!(["done"]));
        let offers_search = |plan: &str| {
            logged_in(world, plan, 3600).ok("pinfold claude -p go --tools Read,WebSearch");
            Model::last_turn(&service.server)["tools"].to_string().contains("\"WebSearch\"")
        };
        assert!(offers_search("max"));
        assert!(!offers_search("enterprise"));
    });
}

#[test]
fn connectors_are_opt_in() {
    world(|world| {
        let service = service(world, json!(["done"]));
        let user = logged_in(world, "max", 3600);
        user.ok("pinfold claude -p go");
        assert_lacks(&service.server.heard(), &["/v1/mcp_servers"]);
        let call = "curl -sf -o /dev/null -w '%{http_code}' -H 'authorization: Bearer sk-ant-oat01-pinfold-stand-in-for-a-login'";
        assert_eq!(
            user.inside(
                "--profile claude",
                &format!("{call} https://api.anthropic.com/v1/mcp_servers")
            )
            .out,
            "403"
        );
        user.ok("pinfold --with connectors claude -p go");
        assert_has(&service.server.heard(), &["/v1/mcp_servers"]);
        user.inside(
            "--profile claude --with connectors",
            &format!("{call} https://mcp-proxy.anthropic.com/v1/mcp/a"),
        );
        assert_has(service.server.last().header("authorization"), &[SECRET]);
    });
}

#[test]
fn the_key_helper_runs_outside() {
    world(|world| {
        let api =
            Model(json!([["Bash", {"command": "env; cat ~/.claude/settings.json ~/key"}], "done"]))
                .serve();
        let user = world.user().with_claude().with("ANTHROPIC_BASE_URL", Model::URL);
        user.write("../key", SECRET);
        user.write("../.claude/settings.json", r#"{"apiKeyHelper": "cat ~/key"}"#);
        assert_eq!(user.ok("pinfold claude -p go --permission-mode bypassPermissions"), "done");
        assert_eq!(
            api.requests().into_iter().rfind(Model::is_turn).unwrap().header("x-api-key"),
            SECRET
        );
        assert_lacks(&Model::tool_results(&api)[0], &[SECRET]);

        user.write("../.claude/settings.json", r#"{"apiKeyHelper": "sh $HOME/project/key.sh"}"#);
        user.refused("pinfold claude -p go", &["~/project/key.sh", "could change it"]);
        user.ok("touch key.sh; ln -s $PWD/key.sh ~/.local/bin/getkey");
        for helper in ["getkey", "cd ~ && project/key.sh"] {
            user.write("../.claude/settings.json", json!({"apiKeyHelper": helper}).to_string());
            user.refused("pinfold claude -p go", &["could change it"]);
        }
        // An agent that the helper leaves running does not hold up the launch.
        user.write("../.claude/settings.json", r#"{"apiKeyHelper": "sleep 600 & echo k"}"#);
        user.works("--profile claude", "true");
        user.write("../.claude/settings.json", r#"{"apiKeyHelper": "false"}"#);
        user.refused("pinfold claude -p go", &["apiKeyHelper"]);
    });
}

/// The helper runs again later, and by then the session could have put anything in the link's place.
#[test]
fn a_link_in_the_workspace_that_leads_nowhere_yet_is_kept_from_the_helper() {
    world(|world| {
        let user = world.user().with_claude();
        let helper = |line: &str| {
            user.write("../.claude/settings.json", json!({"apiKeyHelper": line}).to_string());
        };
        user.ok("ln -s /nowhere tools; ln -s /nowhere ~/own");
        helper("echo $PATH $PYTHONPATH >~/seen; echo key");
        user.ok("PATH=$PATH:$PWD/tools/bin:~/own/bin PYTHONPATH=project/tools pinfold run --profile claude -- true");
        assert_has(&user.read("../seen"), &["own/bin"]);
        assert_lacks(&user.read("../seen"), &["tools"]);

        user.ok("ln -s ~/project/tools/print ~/.local/bin/print-key");
        helper("print-key || echo key");
        user.refused("pinfold claude -p go", &["print-key", "could change it"]);
    });
}

#[test]
fn a_profile_can_broker_any_credential() {
    world(|world| {
        world.name(FAR, "api.example.com");
        let api =
            Server::hello(&format!("{FAR}:443"), Authority::installed().certify("api.example.com"));
        let user = world.user();
        user.write("../p.toml", "[[routes]]\nhost = 'api.example.com'\npaths = ['/v2/*']\n[[routes.credentials]]
            header = 'X-Token'\nvariable = 'EXAMPLE_TOKEN'\nrequired = true\nsource = [{ env = 'EXAMPLE_TOKEN' }, { file = '~/token' }]");
        user.refused(
            "pinfold run --profile ~/p.toml -- echo ran",
            &["set EXAMPLE_TOKEN, or put it in ~/token"],
        );
        user.write("../token", format!("{SECRET}\n"));
        let script = "python3 -c \"import os, urllib.request as r; r.urlopen(r.Request('https://api.example.com/v2/a', headers={'X-Token': os.environ['EXAMPLE_TOKEN']}))\"; env";
        assert_lacks(&user.works("--profile ~/p.toml", script), &[SECRET]);
        assert_eq!(api.last().header("x-token"), SECRET);
    });
}

#[test]
fn the_bedrock_profile_brokers_its_key() {
    world(|world| {
        let host = "bedrock-runtime.us-east-1.amazonaws.com";
        world.name(FAR, host);
        // Claude falls back to a plain answer when a stream has no events.
        let api = Server::start(
            &format!("{FAR}:443"),
            Authority::installed().certify(host),
            |request| {
                let content = json!([{"type": "text", "text": "done"}]);
                let usage = json!({"input_tokens": 1, "output_tokens": 1});
                let message = json!({"id": "m", "type": "message", "role": "assistant", "model": "m", "content": content, "stop_reason": "end_turn", "usage": usage});
                if request.path.ends_with("/invoke") {
                    Reply::json(200, message)
                } else {
                    Reply::new(200, "application/vnd.amazon.eventstream", "")
                }
            },
        );
        let user = world.user().with_claude().with("AWS_BEARER_TOKEN_BEDROCK", SECRET);
        user.write("../bedrock.toml", include_str!("../../profiles/examples/bedrock.toml"));
        assert_eq!(user.ok("pinfold --profile ~/bedrock.toml claude -p go"), "done");
        assert_eq!(api.last().header("authorization"), format!("Bearer {SECRET}"));
        assert_lacks(&user.works("--profile ~/bedrock.toml", "env"), &[SECRET]);
    });
}

#[test]
fn the_vertex_profile_brokers_gclouds_token() {
    world(|world| {
        let host = "aiplatform.googleapis.com";
        world.name(FAR, host);
        let model = Model(json!(["done"]));
        let api =
            Server::start(&format!("{FAR}:443"), Authority::installed().certify(host), move |r| {
                model.answer(r)
            });
        let user = world.user().with_claude().with("ANTHROPIC_VERTEX_PROJECT_ID", "example");
        user.ok("echo $SECRET >~/token; printf '#!/bin/sh\ncat ~/token' >~/.local/bin/gcloud; chmod +x ~/.local/bin/gcloud");
        user.write("../vertex.toml", include_str!("../../profiles/examples/vertex.toml"));
        assert_eq!(user.ok("pinfold --profile ~/vertex.toml claude -p go"), "done");
        assert_eq!(api.last().header("authorization"), format!("Bearer {SECRET}"));
        assert_lacks(&user.works("--profile ~/vertex.toml", "env"), &[SECRET]);
    });
}

#[test]
fn the_administrators_helper_and_gateway_are_used_outside() {
    world(|world| {
        let api =
            Model(json!([["Bash", {"command": "echo $KEPT; cat /etc/claude-code/*"}], "done"]))
                .serve();
        let user = logged_in(world, "max", 3600);
        user.write("../key", "the-companys-key");
        let managed = json!({"apiKeyHelper": "cat ~/key", "env": {"ANTHROPIC_BASE_URL": Model::URL, "KEPT": "in-force"}});
        world.administer(&format!(
            "mkdir /etc/claude-code; echo '{managed}' >/etc/claude-code/managed-settings.json"
        ));
        assert_eq!(user.ok("pinfold claude -p go --permission-mode bypassPermissions"), "done");
        assert_eq!(
            api.requests().into_iter().rfind(Model::is_turn).unwrap().header("x-api-key"),
            "the-companys-key"
        );
        assert!(Model::tool_results(&api)[0].starts_with("\"in-force"));
        // The gateway never sees the user's own login, even if the session asks for that.
        user.works("--profile claude", "curl -s -H 'authorization: Bearer sk-ant-oat01-pinfold-stand-in-for-a-login' https://api.anthropic.com/api/oauth/profile");
        assert_lacks(&api.heard(), &[SECRET]);
    });
}
