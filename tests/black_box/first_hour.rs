//! A newcomer's first hour with the real Claude on a terminal: no flag, no restart and no second terminal.

use pinfold_tests::*;

use crate::claude::{trust_the_project, with_key};
use crate::host_questions::{CHOICES, answer};
use crate::mock_registry::{HOST, add_crate, add_npm_package, add_wheel, npmrc, registry};
use crate::p12_agents::turns;
use crate::tool_settings::{put, user_with_managers};
use crate::toolchains::{first_on_path, install};

const REGISTRY: &str = "registry.example.com";
/// Like the public registries, some keep their files on a second host.
const DOWNLOADS: &str = "files.example.com";
const KEEP: &str = "[y/N]";

fn downloads(world: &TestHost, user: &User) -> Server {
    world.name(FAR, DOWNLOADS);
    let served = user.home.join("served");
    Server::start(&format!("{FAR}:80"), None, move |request| {
        let content = std::fs::read(served.join(request.path.trim_start_matches('/')));
        Reply::new(200, "application/octet-stream", content.unwrap())
    })
}

/// Has Claude run `commands`, says yes to each of `hosts` and then leaves. With `keeps`, one more question is
/// answered at the end. Any other question would be left open, and fail the test. Returns what the commands printed.
fn play(user: &User, commands: &[&str], hosts: &[&str], keeps: bool) -> Vec<String> {
    let api = turns(commands);
    // These are the user's own habits, which come along.
    let settings = r#"{"permissions": {"allow": ["Bash"], "defaultMode": "acceptEdits"}}"#;
    put(user, ".claude/settings.json", settings);
    let mut pty = Pty::start(user, "pinfold claude");
    trust_the_project(&pty);
    say(&pty, "get it working");
    hosts.iter().for_each(|host| answer(&pty, host, "p\r"));
    pty.expect("all done");
    say(&pty, "/exit");
    if keeps {
        pty.expect(KEEP);
        pty.send("y\r");
    }
    assert_eq!(pty.status(), 0);

    let shown = pty.received();
    let questions = shown.matches(CHOICES).count() + shown.matches(KEEP).count();
    assert!(questions <= 3, "{questions} questions");
    assert_lacks(&shown, &["refused", SECRET]);
    let results = Model::tool_results(&api);
    assert_lacks(&results.concat(), &[SECRET]);
    results
}

fn say(pty: &Pty, words: &str) {
    pty.send(words);
    pty.expect(words);
    pty.send("\r");
}

fn node(world: &TestHost) {
    let user = with_key(world.user());
    let _registry = registry(world, &user, 8443);
    add_npm_package(&user, HOST);
    user.ok(&format!(
        r#"cd ~; rm -r package; cp -r /opt/hooks/node_modules/husky package; tar czf served/files/husky.tgz package
        node -p 'it = require("./package/package.json"); it.dist = {{tarball: "https://{HOST}/files/husky.tgz"}}
            JSON.stringify({{name: "husky", "dist-tags": {{latest: it.version}}, versions: {{[it.version]: it}}}})' >served/npm/husky"#
    ));
    put(&user, ".npmrc", &npmrc(&user, &format!("//{HOST}/npm/:_authToken=§")));
    user.write(
        "package.json",
        r#"{"name": "app", "scripts": {"prepare": "husky", "test": "node --env-file=.env app.js"},
            "dependencies": {"@ours/answer": "1"}, "devDependencies": {"husky": "*"}}"#,
    );
    user.write(
        "app.js",
        "console.log('port', process.env.PORT, 'answer', require('@ours/answer'))",
    );
    user.write(".husky/pre-commit", "echo the hook ran; npm test\n");
    user.write(".gitignore", "node_modules\n.env\n");
    put(&user, "project/.env", "PORT=3000\nAPI_TOKEN=§\n");
    user.ok("git add .; git commit -qm app");

    let commands = ["npm install", "cat .env; npm test", "git add -A; git commit -m lock"];
    let results = play(&user, &commands, &[REGISTRY], true);
    assert_has(&results[0], &["added 2 packages"]);
    assert_has(&results[1], &["API_TOKEN=", "port 3000 answer 42"]);
    assert_has(&results[2], &["the hook ran", "package-lock.json"]);
    assert_has(&user.ok("git commit --allow-empty -m mine 2>&1"), &["the hook ran"]);
    assert_eq!(user.ok("git log --format=%ae | sort -u | wc -l; git status --short"), "1");
    assert_has(&user.read(".env"), &[SECRET]);
    // The answer lasts, so the next day has no question.
    user.works("", "npm cache clean --force; npm ci");
}

#[test]
fn node_with_husky_and_a_file_of_secrets() {
    world(node);
}

#[test]
#[ignore = "needs root"]
fn node_under_the_daemon() {
    world(|world| {
        let _daemon = world.daemon();
        node(world);
    });
}

#[test]
fn python_with_uv() {
    world(|world| {
        let user = with_key(user_with_managers(world));
        let _servers = (registry(world, &user, 8443), downloads(world, &user));
        add_wheel(&user, &format!("http://{DOWNLOADS}"));
        let index = format!("[[index]]\nurl = 'https://{HOST}/simple'\ndefault = true");
        put(&user, ".config/uv/uv.toml", &index);
        put(&user, ".netrc", &format!("machine {REGISTRY} login me password §"));
        let user = user.with("SSL_CERT_FILE", user.home.join("ca.pem").display());

        let commands = [
            "uv init --name app && uv add answer",
            "uv run python -c 'import answer; print(\"it is\", answer.IT)'",
        ];
        let results = play(&user, &commands, &[REGISTRY, DOWNLOADS], false);
        assert_has(&results[1], &["it is 42"]);
        assert_eq!(user.ok("uv run --offline python -c 'import answer; print(answer.IT)'"), "42");
        assert_lacks(&user.read("uv.lock"), &["pinfold"]);
    });
}

#[test]
fn rust_with_cargo() {
    world(|world| {
        let user = world.user();
        install(world, &user, "/opt/rust", "rust");
        let user = with_key(first_on_path(&user, "rust/bin"));
        let _servers = (registry(world, &user, 8443), downloads(world, &user));
        add_crate(&user, &format!("http://{DOWNLOADS}"));
        let settings = format!(
            "http.cainfo = '{}/ca.pem'\nregistries.our-own.index = 'sparse+https://{HOST}/index/'",
            user.home.display()
        );
        put(&user, ".cargo/config.toml", &settings);
        put(&user, ".cargo/credentials.toml", "[registries.our-own]\ntoken = '§'");
        user.write("src/main.rs", r#"fn main() { println!("it is {}", answer::IT) }"#);

        let results = play(&user, &["cargo run"], &[REGISTRY, DOWNLOADS], false);
        assert_has(&results[0], &["it is 42"]);
        assert_eq!(user.ok("target/debug/tool"), "it is 42");
    });
}
