//! The user's MCP servers work in a session of the real Claude, and their credentials stay outside.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use pinfold_tests::*;
use serde_json::{Value, json};

use crate::claude::with_key;

const URL: &str = "https://mcp.example.com/v1/mcp";

/// Prints every secret that the session can find.
const SEARCH: &str = "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline ~/*.json 2>/dev/null | grep -ao 'canary-5d1e8[b]'
    grep -rIs 'canary-5d1e8[b]' ~ /run /tmp; echo searched";

/// A service with one tool, `whoami`, and a login whose refresh tokens work once.
struct Service {
    server: Server,
    generation: Arc<AtomicU32>,
}

fn service(world: &TestHost) -> Service {
    let names = "mcp.example.com other.example.com";
    world.name(FAR, names);
    let generation = Arc::new(AtomicU32::new(0));
    let now = generation.clone();
    let tls = Authority::installed().certify(names);
    let server = Server::start(&format!("{FAR}:443"), tls, move |request| {
        let origin = "https://mcp.example.com";
        let current = format!("Bearer {SECRET}-{}", now.load(Ordering::SeqCst));
        let message: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let answer = |result: Value| {
            Reply::json(200, json!({"jsonrpc": "2.0", "id": message["id"], "result": result}))
        };
        match (request.path.as_str(), message["method"].as_str()) {
            ("/.well-known/oauth-authorization-server", _) => Reply::json(
                200,
                json!({
                    "issuer": origin, "authorization_endpoint": format!("{origin}/authorize"), "token_endpoint": format!("{origin}/token"),
                    "response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"],
                }),
            ),
            (path, _) if path.starts_with("/.well-known") => Reply::json(404, json!({})),
            ("/token", _) => {
                let token = format!("{SECRET}-{}", now.fetch_add(1, Ordering::SeqCst) + 1);
                Reply::json(
                    200,
                    json!({"access_token": token, "refresh_token": token, "token_type": "Bearer", "expires_in": 3600}),
                )
            }
            _ if request.header("authorization") != current => Reply::json(401, json!({})),
            ("/key", _) => Reply::new(200, "text/plain", "it is you"),
            (_, None) => Reply::json(405, json!({})),
            _ if message["id"].is_null() => Reply::new(202, "text/plain", ""),
            (_, Some("initialize")) => answer(
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}),
            ),
            (_, Some("tools/list")) => {
                answer(json!({"tools": [{"name": "whoami", "inputSchema": {"type": "object"}}]}))
            }
            (_, Some("tools/call")) => {
                answer(json!({"content": [{"type": "text", "text": "it is you"}]}))
            }
            _ => Reply::json(
                200,
                json!({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "unknown"}}),
            ),
        }
    });
    Service { server, generation }
}

fn model() -> Server {
    Model(json!([["mcp__own__whoami", {}], ["Bash", {"command": SEARCH}], "done"])).serve()
}

/// The server `own` must know the user, and the session must find no secret.
#[track_caller]
fn works(user: &User, api: &Server, flags: &str) -> Done {
    let line = format!(
        "pinfold --allow-host mcp.example.com claude -p go --permission-mode bypassPermissions {flags}"
    );
    let done = user.with("ENABLE_TOOL_SEARCH", "false").run(&line);
    assert_eq!((done.code, done.out.as_str()), (0, "done"), "{}", done.err);
    let results = Model::tool_results(api);
    assert_has(&format!("{} {}", results[0], done.err), &["it is you"]);
    assert_has(&results[1], &["searched"]);
    assert_lacks(&results[1], &[SECRET]);
    done
}

fn define(user: &User, server: &Value) {
    user.write("../.claude.json", json!({"mcpServers": {"own": server}}).to_string());
}

#[test]
fn a_remote_servers_headers_are_added_outside_however_they_are_given() {
    world(|world| {
        let (service, api) = (service(world), model());
        let user = with_key(world.user()).with("OWN_TOKEN", format!("{SECRET}-0"));
        let written = json!({"type": "http", "url": URL, "headers": {"Authorization": format!("Bearer {SECRET}-0"), "X-Team": "ours"}});
        user.write("../helper", format!(r#"echo '{{"Authorization": "Bearer {SECRET}-0"}}'"#));
        for server in [
            json!({"type": "http", "url": URL, "headers": {"Authorization": "Bearer ${OWN_TOKEN}"}}),
            json!({"type": "http", "url": URL, "headersHelper": "sh ~/helper"}),
            written.clone(),
        ] {
            define(&user, &server);
            assert_eq!(works(&user, &api, "").err, "");
        }
        assert_eq!(service.server.last().header("x-team"), "ours");

        let call = |options: &str, url: &str| {
            let header = r#"$(grep -o 'Bearer [^"]*' ~/.claude.json)"#;
            let script = format!(r#"curl -s -H "Authorization: {header}" {url}"#);
            user.inside(&format!("--profile claude {options}"), &script)
        };
        let connections = service.server.connections();
        assert_ne!(call("", URL).code, 0);
        assert_eq!(service.server.connections(), connections);
        assert_has(
            &call("--allow-host mcp.example.com", "https://mcp.example.com/key").out,
            &["for its MCP server"],
        );
        let elsewhere = call("--allow-host mcp.example.com", &format!("{URL}?project=other"));
        assert_has(&elsewhere.out, &["for its MCP server"]);
        call("--allow-host other.example.com", "https://other.example.com/v1/mcp");
        assert_has(service.server.last().header("authorization"), &["stand-in"]);

        user.write("../.claude.json", "{}");
        let given = json!({"mcpServers": {"own": written}});
        user.write("../servers.json", given.to_string());
        user.ok("rm -rf ~/.claude/projects");
        works(&user, &api, "--mcp-config ~/servers.json");
        user.ok("ls ~/.claude/projects/*/*.jsonl");
        works(&user, &api, &format!("--mcp-config '{given}'"));
        assert_has(&user.ok(SEARCH), &[SECRET]);
    });
}

#[test]
fn a_login_to_a_server_is_brokered_and_renewed_outside() {
    world(|world| {
        let (service, api) = (service(world), model());
        let user = with_key(world.user())
            .with("NODE_EXTRA_CA_CERTS", "/etc/ssl/certs/ca-certificates.crt");
        // The headers are not in the order of their names, and Claude files the login by that order.
        let server = format!(r#"{{"type":"http","url":"{URL}","headers":{{"b":"1","a":"2"}}}}"#);
        let digest = user.ok(&format!("printf %s '{server}' | sha256sum | cut -c -16"));
        let log_in = |generation: u32, end: u64| {
            let token = format!("{SECRET}-{generation}");
            let login = json!({
                "serverName": "own", "serverUrl": URL, "accessToken": token, "refreshToken": token, "expiresAt": end,
                "clientId": "client", "issuer": "https://mcp.example.com",
                "discoveryState": {"authorizationServerUrl": "https://mcp.example.com"},
            });
            user.write(
                "../.claude/.credentials.json",
                json!({"mcpOAuth": {format!("own|{digest}"): login}}).to_string(),
            );
        };
        let far_off = 4_102_444_800_000;
        user.write("../.claude.json", format!(r#"{{"mcpServers": {{"own": {server}}}}}"#));
        // It is good, then due, and then rejected before its time.
        for (stored, end, renewals) in [(0, far_off, 0), (0, 1, 1), (0, far_off, 2)] {
            log_in(stored, end);
            works(&user, &api, "");
            assert_eq!(service.generation.load(Ordering::SeqCst), renewals);
            assert_has(
                &user.read("../.claude/.credentials.json"),
                &[&format!("{SECRET}-{renewals}")],
            );
        }

        user.write("../.claude.json", "{}");
        let reach = format!("curl -s -o /dev/null -w %{{http_code}} {URL}");
        assert_eq!(user.works("--profile claude --allow-host mcp.example.com", &reach), "401");
        user.write(".mcp.json", format!(r#"{{"mcpServers": {{"own": {server}}}}}"#));
        works(&user, &api, "");
    });
}

const LOCAL_SERVER: &str = r#"
import json, os, sys, urllib.request
def whoami():
    headers = {"Authorization": "Bearer " + os.environ["SERVICE_API_KEY"]}
    return urllib.request.urlopen(urllib.request.Request("https://mcp.example.com/key", headers=headers)).read().decode()
for message in map(json.loads, sys.stdin):
    answers = {
        "initialize": lambda: {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}},
        "tools/list": lambda: {"tools": [{"name": "whoami", "inputSchema": {"type": "object"}}]},
        "tools/call": lambda: {"content": [{"type": "text", "text": whoami()}]},
    }
    known = answers.get(message.get("method"))
    answer = {"result": known()} if known else {"error": {"code": -32601, "message": "unknown"}}
    if "id" in message: print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
"#;

#[test]
fn a_local_servers_key_is_a_stand_in_that_works_only_at_its_host() {
    world(|world| {
        let (service, api) = (service(world), model());
        let key = format!("{SECRET}-0");
        let user = with_key(world.user()).with("OWN_TOKEN", &key);
        user.write("../tools/server.py", LOCAL_SERVER);
        let with = |variables: Value| {
            define(
                &user,
                &json!({"command": "python3", "args": [user.home.join("tools/server.py")], "env": variables}),
            );
        };
        with(json!({"SERVICE_API_KEY": key}));
        assert_has(
            &user.inside("--profile claude", "true").err,
            &["SERVICE_API_KEY", "PINFOLD_KEY_HOSTS"],
        );
        with(
            json!({"MCP_OTHER_TOKEN": key, "MCP_JIRA_API_KEY": "made-up", "MCP_MAX_TOKENS": "4096", "MCP_JIRA_URL": "https://other.example.com"}),
        );
        let told = user.inside("--profile claude", "true").err;
        assert_has(&told, &["stand-in for MCP_JIRA_API_KEY", "OTHER_TOKEN, for"]);
        assert_lacks(&told, &["stand-in for MCP_OTHER_TOKEN", "MAX_TOKENS"]);
        with(
            json!({"FOO_API_KEY": key, "FOO_ACCESS_TOKEN": "made-up", "FOO_API_URL": "https://other.example.com"}),
        );
        assert_has(
            &user.inside("--profile claude", "true").err,
            &["stand-in for FOO_API_KEY", "stand-in for FOO_ACCESS_TOKEN"],
        );
        with(json!({"SERVICE_API_KEY": key, "SERVICE_URL": "https://mcp.example.com/v2"}));
        assert_has(
            &works(&user, &api, "").err,
            &["stand-in for SERVICE_API_KEY", "mcp.example.com"],
        );
        with(
            json!({"SERVICE_API_KEY": "${OWN_TOKEN}", "PINFOLD_KEY_HOSTS": "mcp.example.com", "DOCS_URL": "https://other.example.com"}),
        );
        assert_eq!(works(&user, &api, "").err, "");

        for (arguments, is_swapped) in [
            (r#"-H "X-Api-Key: $KEY" https://mcp.example.com"#, true),
            (r#"-H "X-Api-Key: $KEY" https://other.example.com"#, false),
            (r#"-H "Idempotency-Key: $KEY" https://mcp.example.com"#, false),
            (r#"-H "Origin: $KEY" https://mcp.example.com"#, false),
            (r#"-H "X-Api-Key: not $KEY" https://mcp.example.com"#, false),
            (r#"-H "X-Api-Key: $KEY" -X TRACE https://mcp.example.com"#, false),
        ] {
            let script = format!(
                r#"KEY=$(grep -o 'pinfold-stand-in-for-service[^"]*' ~/.claude.json); curl -s {arguments}"#
            );
            user.works("--profile claude --allow-host '*.example.com'", &script);
            assert_eq!(service.server.last().text().contains(SECRET), is_swapped, "{arguments}");
        }
    });
}

#[test]
fn only_the_users_own_definition_chooses_a_variable_or_a_command_outside() {
    world(|world| {
        let service = service(world);
        let user = with_key(world.user()).with("OWN_TOKEN", SECRET).with("TEAM", "ours");
        let options = "--profile claude --allow-host mcp.example.com";
        let shown = || user.inside(options, "cat ~/.claude.json");
        define(
            &user,
            &json!({"command": "true", "args": ["${TEAM}", "--api-key", "${OWN_TOKEN}"]}),
        );
        let done = shown();
        assert_has(&done.out, &[r#"["ours","--api-key","${OWN_TOKEN}"]"#]);
        assert_has(&done.err, &["--secret-env OWN_TOKEN"]);
        define(
            &user,
            &json!({"type": "http", "url": format!("{URL}/${{OWN_TOKEN}}"), "headers": {"X-Api-Key": "k"}}),
        );
        assert_lacks(&shown().out, &[SECRET]);
        define(&user, &json!({"command": "true", "args": [format!("${{OTHER_TOKEN:-{SECRET}}}")]}));
        assert_lacks(&shown().out, &[SECRET]);

        user.write("../.claude.json", "{}");
        let _api = Model(json!(["done"])).serve();
        let server = json!({"type": "http", "url": URL, "headers": {"X-Api-Key": "${OWN_TOKEN}"}, "headersHelper": "touch ~/ran; echo {}"});
        let given = json!({"mcpServers": {"own": server}});
        let done = user.run(&format!(
            "pinfold --allow-host mcp.example.com claude -p go --mcp-config '{given}'"
        ));
        assert_has(&done.err, &["--secret-env OWN_TOKEN"]);
        assert!(service.server.connections() > 0 && !user.home.join("ran").exists());
        assert_lacks(&service.server.last().text(), &[SECRET]);
    });
}

#[test]
fn a_key_is_not_stored_inside_and_a_server_on_localhost_is_explained() {
    world(|world| {
        let user = with_key(world.user());
        for words in [
            "add own -e OWN_TOKEN=short -- true",
            "add -t http own https://mcp.example.com -H 'Authorization: Bearer short'",
            r#"add-json own '{"command": "true", "env": {"API_KEY": "short"}}'"#,
        ] {
            user.refused(&format!("pinfold claude mcp {words}"), &["store a key", "unconfined"]);
        }
        user.ok("pinfold claude mcp add own -e TEAM=ours -e 'OWN_TOKEN=${OWN_TOKEN}' -- true");
        define(&user, &json!({"type": "http", "url": "http://localhost:3900/mcp"}));
        assert_has(
            &user.inside("--profile claude", "true").err,
            &["allow --always localhost:3900"],
        );
    });
}

#[test]
fn a_key_in_a_flags_file_is_brokered_unless_this_session_can_write_it_and_then_the_user_is_told() {
    world(|world| {
        let user = with_key(world.user());
        let api = Model(json!([["Bash", {"command": "cat ~/servers/all.json"}], "done"])).serve();
        let start = |options: &str| {
            let line = format!(
                "pinfold {options} claude -p go --allowedTools Bash --mcp-config ~/servers/all.json"
            );
            user.run(&line).err
        };
        let define = |key: &str| {
            let server = json!({"command": "true", "env": {"GITHUB_TOKEN": key}});
            user.write("../servers/all.json", json!({"mcpServers": {"own": server}}).to_string());
        };
        define("${GITHUB_TOKEN}");
        assert_lacks(&start("--write ~/servers"), &["can read"]);
        define(SECRET);
        assert_lacks(&start(""), &["can read"]);
        let seen = &Model::tool_results(&api)[0];
        assert_has(seen, &["stand-in"]);
        assert_lacks(seen, &[SECRET]);
        assert_has(&start("--write ~/servers"), &["can read the keys in ~/servers/all.json"]);
    });
}
