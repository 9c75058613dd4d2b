//! A day's work in a session, with real toolchains in the home directory.

use pinfold_tests::*;

/// Shows the directory `source` at a path in the user's home, as if it were installed there.
pub fn install(world: &TestHost, user: &User, source: &str, at: &str) {
    let is_there = std::fs::read_dir(source).is_ok_and(|mut names| names.next().is_some());
    assert!(is_there, "{source} is needed: use tests/run");
    user.ok(&format!("mkdir -p ~/{at}"));
    world.administer(&format!("mount --bind -o ro {source} {}", user.home.join(at).display()));
}

pub fn first_on_path(user: &User, directory: &str) -> User {
    user.with("PATH", format!("{}:{}", user.home.join(directory).display(), user.ok("echo $PATH")))
}

/// The same user, with Node and npm where nvm puts them.
pub fn with_nvm(world: &TestHost, user: User) -> User {
    let prefix = ".nvm/versions/node/v20";
    let npm = user.ok("dirname $(dirname $(realpath $(command -v npm)))");
    install(world, &user, &npm, &format!("{prefix}/lib/node_modules/npm"));
    user.ok(&format!(
        "mkdir ~/{prefix}/bin; cd ~/{prefix}/bin; cp $(command -v node) .
         ln -s ../lib/node_modules/npm/bin/npm-cli.js npm; ln -s ../lib/node_modules/npm/bin/npx-cli.js npx"
    ));
    first_on_path(&user, &format!("{prefix}/bin"))
}

/// Serves `~/served` as registry.example.com.
fn registry(world: &TestHost, user: &User) -> Server {
    let served = user.home.join("served");
    world.name(FAR, "registry.example.com");
    let tls = Authority::installed().certify("registry.example.com");
    Server::start(&format!("{FAR}:443"), tls, move |request| {
        let path = served.join(request.path.trim_start_matches('/'));
        match std::fs::read(&path).or_else(|_| std::fs::read(path.join("index.html"))) {
            Ok(content) => Reply::new(200, "text/html", content),
            Err(_) => Reply::new(404, "text/plain", ""),
        }
    })
}

const ALLOW: &str = "--allow-host registry.example.com";

#[test]
fn a_rust_project_fetches_builds_and_tests() {
    world(|world| {
        let user = world.user();
        install(world, &user, "/opt/rust", ".rustup/toolchains/stable");
        user.ok("mkdir -p ~/.cargo/bin; ln -s ~/.rustup/toolchains/stable/bin/{cargo,rustc,rustdoc} ~/.cargo/bin");
        let user = first_on_path(&user, ".cargo/bin");
        user.ok(r#"mkdir -p ~/served/an/sw ~/answer-1.0.0/src; cd ~
            printf '[package]\nname = "answer"\nversion = "1.0.0"\n' >answer-1.0.0/Cargo.toml
            echo 'pub const IT: u8 = 42;' >answer-1.0.0/src/lib.rs; tar czf served/answer.crate answer-1.0.0
            echo '{"dl": "https://registry.example.com/{crate}.crate"}' >served/config.json
            printf '{"name": "answer", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%s"}' \
                $(sha256sum <served/answer.crate | cut -c-64) >served/an/sw/answer
            printf '[registries.ours]\nindex = "sparse+https://registry.example.com/"\n[net]\nretry = 0\n' >.cargo/config.toml"#);
        let _registry = registry(world, &user);
        user.works("", "cargo init -q --name tool
            echo 'answer = { version = \"1\", registry = \"ours\" }' >>Cargo.toml
            echo 'fn main() { println!(\"{}\", answer::IT) } #[test] fn it() { main() }' >src/main.rs");
        user.needs(ALLOW, "cargo fetch");
        assert_has(&user.works("--network off", "cargo test"), &["1 passed"]);
        user.ok("test ! -e ~/.cargo/registry");

        user.works("", "cargo install --offline --debug --path .");
        assert_eq!(user.works("", "tool"), "42");
        user.ok("test ! -e ~/.cargo/bin/tool");
    });
}

#[test]
fn a_node_project_installs_tests_and_serves() {
    world(|world| {
        let user = with_nvm(world, world.user());
        let user = user.with("NODE_EXTRA_CA_CERTS", "/etc/ssl/certs/ca-certificates.crt");
        user.ok(r#"mkdir -p ~/served ~/package; cd ~
            echo '{"name": "answer", "version": "1.0.0", "bin": "cli.js"}' >package/package.json
            echo 'module.exports = 42' >package/index.js; printf '#!/usr/bin/env node\nconsole.log(42)' >package/cli.js
            tar czf served/answer.tgz package
            echo '{"name": "answer", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "answer", "version": "1.0.0",
                "bin": {"answer": "cli.js"}, "dist": {"tarball": "https://registry.example.com/answer.tgz"}}}}' >served/answer
            printf 'registry=https://registry.example.com/\naudit=false\nupdate-notifier=false\n' >.npmrc"#);
        let _registry = registry(world, &user);
        user.write(
            "package.json",
            r#"{"scripts": {"test": "node --test", "dev": "node --watch dev.js"}}"#,
        );
        user.write("it.test.js", "require('assert').equal(require('answer'), 42)");
        user.needs(ALLOW, "npm install answer");
        assert_has(&user.works("", "command -v node; npm test"), &["/.nvm/", "pass 1"]);

        user.works(ALLOW, "npm install --global answer");
        assert_eq!(user.works("", "answer"), "42");

        // An edit outside restarts the server inside.
        let serve = |text: &str| {
            let answer = format!("(_, reply) => reply.end('{text}')");
            user.write(
                "dev.js",
                format!("require('http').createServer({answer}).listen(5173, 'localhost')"),
            );
        };
        let served = |text: &str| user.run("curl -sf localhost:5173").out == text;
        serve("first");
        let session = user.detach("--publish 5173", "npm run dev");
        wait_until("it serves", || served("first"));
        serve("second");
        wait_until("it restarts", || served("second"));
        user.ok(&format!("pinfold stop {session}"));
        assert!(!served("second"));
    });
}

#[test]
fn a_python_project_makes_an_environment_installs_and_tests() {
    world(|world| {
        let user = world.user().with("SSL_CERT_FILE", "/etc/ssl/certs/ca-certificates.crt");
        user.ok(r#"mkdir -p ~/.local/bin ~/served/answer ~/wheel/answer-1.0.dist-info; cp /opt/agents/uv/bin/uv ~/.local/bin
            cd ~/wheel; echo 'IT = 42' >answer.py; cd *-info; touch RECORD
            printf 'Metadata-Version: 2.1\nName: answer\nVersion: 1.0\n' >METADATA
            printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >WHEEL
            cd ..; wheel=answer-1.0-py3-none-any.whl; python3 -m zipfile -c ~/served/$wheel *
            echo "<a href='/$wheel'>$wheel</a>" >~/served/answer/index.html"#);
        let _registry = registry(world, &user);
        user.write("test_it.py", "import answer, unittest\nclass It(unittest.TestCase):\n  def test(self): assert answer.IT == 42");
        user.works("", "uv init -q --bare");
        let add = "UV_HTTP_RETRIES=0 uv add --default-index https://registry.example.com answer";
        user.needs(ALLOW, add);
        let test = "python -m unittest 2>&1";
        assert_has(&user.works("", &format!("uv run {test}")), &["Ran 1 test", "OK"]);

        // The environment works outside too, and when it was activated there.
        assert_has(&user.ok(&format!(". .venv/bin/activate; {test}")), &["OK"]);
        assert_has(&user.ok(&format!(". .venv/bin/activate; pinfold run -- {test}")), &["OK"]);
        user.ok("mkdir ~/envs; mv .venv ~/envs/mine");
        assert_has(&first_on_path(&user, "envs/mine/bin").works("", test), &["OK"]);
    });
}

#[test]
fn work_trees_share_their_commits_and_their_home() {
    world(|world| {
        let user = world.user();
        user.ok("git worktree add -q ../feature");
        let work =
            "echo cached >~/.cache-file; echo new >file; git add file; git commit -qm feature";
        let done = user.inside("--workspace ~/feature", work);
        assert_eq!((done.code, done.err.as_str()), (0, ""));
        assert_eq!(user.works("", "git merge -q feature; cat file ~/.cache-file"), "new\ncached");

        // One that a session makes lasts if it is in the workspace.
        let done = user.inside(
            "",
            "git worktree add -q .trees/fix; cd .trees/fix; git commit -qm fix --allow-empty",
        );
        assert_eq!((done.code, done.err.as_str()), (0, ""));
        assert_eq!(user.ok("git -C .trees/fix log -1 --format=%s"), "fix");
        user.works("", "git worktree remove .trees/fix");
        assert_lacks(&user.ok("git worktree list"), &["fix"]);
    });
}
