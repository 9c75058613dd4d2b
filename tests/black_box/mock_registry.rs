//! A private registry that wants a login, and packages for it to serve.

use base64::prelude::{BASE64_STANDARD, Engine};
use pinfold_tests::*;

pub const HOST: &str = "registry.example.com:8443";

pub fn basic() -> String {
    BASE64_STANDARD.encode(format!("me:{SECRET}"))
}

/// Serves `~/served` to those who have the login, under an authority that only `~/ca.pem` names.
pub fn registry(world: &TestHost, user: &User, port: u16) -> Server {
    let authority = Authority::default();
    user.write("../ca.pem", authority.pem());
    world.name(NEAR, "registry.example.com");
    let served = user.home.join("served");
    let logins = [SECRET.into(), format!("Bearer {SECRET}"), format!("Basic {}", basic())];
    Server::start(
        &format!("{NEAR}:{port}"),
        authority.certify("registry.example.com"),
        move |request| {
            if !logins.iter().any(|login| login == request.header("authorization")) {
                let headers = "www-authenticate: Basic realm=\"a\"\r\n".into();
                return Reply { headers, ..Reply::new(401, "", "") };
            }
            if request.path.ends_with("/moved") {
                let headers = "location: http://files.example.com/file\r\n".into();
                return Reply { headers, ..Reply::new(302, "", "") };
            }
            let path = served
                .join(request.path.trim_start_matches('/').replace("%2F", "/").replace("%2f", "/"));
            match std::fs::read(&path).or_else(|_| std::fs::read(path.join("index.html"))) {
                _ if request.method != "GET" => Reply::json(200, serde_json::json!({})),
                Ok(content) => Reply::new(200, "text/html", content),
                Err(_) => Reply::new(404, "text/plain", ""),
            }
        },
    )
}

pub fn add_npm_package(user: &User, host: &str) {
    user.ok(&format!(r#"mkdir -p ~/served/npm/@ours ~/served/files ~/package; cd ~
        echo '{{"name": "@ours/answer", "version": "1.0.0"}}' >package/package.json
        echo 'module.exports = 42' >package/index.js; tar czf served/files/answer.tgz package
        echo '{{"name": "@ours/answer", "dist-tags": {{"latest": "1.0.0"}}, "time": {{"1.0.0": "2020-01-01T00:00:00Z"}}, "versions": {{"1.0.0":
            {{"name": "@ours/answer", "version": "1.0.0", "dist": {{"shasum": "'$(sha1sum <served/files/answer.tgz | cut -c-40)'", "tarball": "https://{host}/files/answer.tgz"}}}}}}}}' >served/npm/@ours/answer"#));
    user.write("package.json", r#"{"name": "@ours/app", "version": "1.0.0", "license": "MIT"}"#);
}

/// `downloads` is the start of the address of its file.
pub fn add_wheel(user: &User, downloads: &str) {
    user.ok(&format!(
        r#"mkdir -p ~/served/{{simple/answer,files}} ~/wheel/answer-1.0.dist-info
        cd ~/wheel; echo 'IT = 42' >answer.py; cd *-info; touch RECORD
        printf 'Metadata-Version: 2.1\nName: answer\nVersion: 1.0\n' >METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >WHEEL
        cd ..; wheel=answer-1.0-py3-none-any.whl; python3 -m zipfile -c ~/served/files/$wheel *
        echo "<a href='{downloads}/files/$wheel'>$wheel</a>" >~/served/simple/answer/index.html"#
    ));
}

/// Also makes the project one that depends on it.
pub fn add_crate(user: &User, downloads: &str) {
    user.ok(&format!(r#"mkdir -p ~/served/index/an/sw ~/served/crates/answer ~/answer-1.0.0/src; cd ~
        printf '[package]\nname = "answer"\nversion = "1.0.0"\n' >answer-1.0.0/Cargo.toml
        echo 'pub const IT: u8 = 42;' >answer-1.0.0/src/lib.rs; tar czf served/crates/answer/download answer-1.0.0
        echo '{{"dl": "{downloads}/crates/{{crate}}/download", "auth-required": true}}' >served/index/config.json
        printf '{{"name": "answer", "vers": "1.0.0", "deps": [], "features": {{}}, "cksum": "%s"}}' \
            $(sha256sum <served/crates/answer/download | cut -c-64) >served/index/an/sw/answer
        cd project; cargo init -q --name tool; echo 'answer = {{ version = "1", registry = "our-own" }}' >>Cargo.toml"#));
}

pub fn npmrc(user: &User, login: &str) -> String {
    let home = user.home.display();
    format!(
        "registry=https://{HOST}/npm/\ncafile={home}/ca.pem\nfetch-retries=0\nupdate-notifier=false\n{login}\n"
    )
}
