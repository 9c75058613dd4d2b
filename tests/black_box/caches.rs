//! `--with caches`: a session installs from the user's package caches, and never changes them.

use pinfold_tests::*;

use crate::mock_registry::{HOST, add_crate, add_npm_package, add_wheel, npmrc, registry};
use crate::tool_settings::{put, user_with_managers};
use crate::toolchains::{first_on_path, install};

const CACHES: &str = "--with caches";

/// Names, sizes, times and counts of links.
const STATE: &str = "cd; find .npm/_cacache .cargo/registry elsewhere/uv -printf '%p %s %T@ %n\\n' | sort | sha256sum";

#[test]
fn npm_uv_and_cargo_install_with_no_network() {
    world(|world| {
        let user = user_with_managers(world);
        install(world, &user, "/opt/rust", "rust");
        let user = first_on_path(&user, "rust/bin")
            .with("XDG_CACHE_HOME", user.home.join("elsewhere").display());
        let _server = registry(world, &user, 8443);
        add_npm_package(&user, HOST);
        add_wheel(&user, "");
        add_crate(&user, &format!("https://{HOST}"));
        let authority = user.home.join("ca.pem").display().to_string();
        put(&user, ".npmrc", &npmrc(&user, &format!("//{HOST}/:_authToken=§")));
        put(&user, ".netrc", "machine registry.example.com login me password §");
        put(
            &user,
            ".cargo/config.toml",
            &format!(
                "http.cainfo = '{authority}'\n[registries.our-own]\nindex = 'sparse+https://{HOST}/index/'\ntoken = '§'\ncredential-provider = 'cargo:token'"
            ),
        );
        user.write("pyproject.toml", format!(
            "project = {{ name = 'a', version = '1', dependencies = ['answer'] }}\n[[tool.uv.index]]\nurl = 'https://{HOST}/simple'\ndefault = true"
        ));
        user.ok(&format!("npm install @ours/answer; cargo fetch; SSL_CERT_FILE={authority} uv sync; rm -r node_modules .venv"));

        let before = user.ok(STATE);
        for line in ["npm ci --offline", "uv sync --offline --frozen", "cargo check --offline"] {
            assert_ne!(user.inside("--network off", line).code, 0, "{line}");
            user.works(&format!("--network off {CACHES}"), line);
        }
        user.ok("node -e 'require(\"@ours/answer\")'; .venv/bin/python -c 'import answer'");
        assert_eq!(user.ok(STATE), before);
    });
}

#[test]
fn npm_resolves_a_package_again_in_any_later_session() {
    world(|world| {
        let user = user_with_managers(world);
        let _server = registry(world, &user, 8443);
        add_npm_package(&user, HOST);
        put(&user, ".npmrc", &npmrc(&user, &format!("//{HOST}/:_authToken=§")));
        user.ok("mkdir -p ~/.npm/_cacache/content-v2");
        let install =
            "rm -rf node_modules package-lock.json; npm install --prefer-offline @ours/answer 2>&1";
        for options in [CACHES, CACHES, "", CACHES] {
            let printed = user.works(&format!("{options} --allow-host {HOST}"), install);
            assert_lacks(&printed, &["corrupted"]);
        }
    });
}

#[test]
fn no_cache_is_shown_that_may_have_recorded_a_secret_url() {
    world(|world| {
        let user = world.user();
        user.write("../.cache/yarn/metadata", SECRET);
        let look = |url: &str| {
            user.write("../.npmrc", format!("registry={url}"));
            user.inside(CACHES, "cat ~/.cache/yarn/metadata")
        };
        assert_eq!(look("https://npm.example.com/").out, SECRET);
        for url in [
            "https://me:word@npm.example.com/",
            "https://npm.example.com/Zx81kQ7pLm3Vb92TcWd5Hs0a/",
        ] {
            let done = look(url);
            assert_eq!(done.out, "", "{url}");
            assert_has(&done.err, &["without your caches", "~/.npmrc"]);
        }
    });
}

#[test]
fn what_a_session_writes_there_ends_with_it() {
    world(|world| {
        let user = world.user();
        let cache = "~/.npm/_cacache/content-v2";
        user.write("../.npm/_cacache/content-v2/package", "the user's");
        user.write("../.npm/_cacache/index-v5/request", SECRET);
        user.needs(CACHES, &format!("cat {cache}/package"));
        user.only_outside(CACHES, "cat ~/.npm/_cacache/index-v5/request");
        assert_has(&user.ok(&format!("pinfold why {CACHES} {cache}")), &["only until it ends"]);

        // Neither a second session nor a later grant disturbs the first.
        let change = format!("cd {cache}; echo changed >package; echo new >added; cd -");
        let first =
            user.pause(CACHES, &change, &format!("grep changed {cache}/package; cat ~/notes"));
        assert_eq!(user.ok(&format!("cat {cache}/*")), "the user's");
        assert_eq!(user.works(CACHES, &format!("cat {cache}/*")), "the user's");
        user.write("../notes", "");
        user.ok("pinfold allow --read ~/notes");
        assert_has(&user.run("pinfold allow --read ~/.npm").err, &["layer over a cache"]);
        assert_eq!(user.resume(first), 0);
        assert_eq!(user.works(CACHES, &format!("cat {cache}/*")), "the user's");
        let left = || user.ok("find ~/.local/state/pinfold/repositories/*/caches -mindepth 1");
        wait_until("no layer is left", || left().is_empty());
    });
}

#[test]
fn a_cache_that_would_show_a_protected_place_is_left_out() {
    world(|world| {
        let user = world.user();
        user.write("../.ssh/key", SECRET);
        user.write("../elsewhere/key", "a package");
        let show = |cache: &str| {
            user.with("UV_CACHE_DIR", user.home.join(cache).display())
                .inside(CACHES, "cat ~/.cache/uv/key ~/.cache/uv/.ssh/key")
        };
        assert_eq!(show("elsewhere").out, "a package");
        for cache in [".ssh", ""] {
            let done = show(cache);
            assert_eq!(done.out, "");
            assert_has(&done.err, &["rules of its own"]);
        }
    });
}

#[test]
fn node_is_given_no_bundle_to_parse() {
    world(|world| {
        let user = world.user();
        user.write("../company.pem", Authority::default().pem());
        let count =
            |user: &User| user.works("--profile claude", "grep -c BEGIN $NODE_EXTRA_CA_CERTS");
        Authority::installed();
        let with_the_systems = user.with("NODE_OPTIONS", "--use-openssl-ca");
        assert_ne!(count(&with_the_systems), "1");
        assert_eq!(count(&user), "1");
        assert_eq!(
            count(&user.with("NODE_EXTRA_CA_CERTS", user.home.join("company.pem").display())),
            "2"
        );
    });
}
