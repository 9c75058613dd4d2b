//! A private registry's login is brokered for downloads once its host is allowed, and never enters a session.

use base64::prelude::{BASE64_STANDARD, Engine};
use pinfold_tests::*;

use crate::mock_registry::{HOST, add_crate, add_npm_package, add_wheel, basic, npmrc, registry};
use crate::tool_settings::{ALL_IT_HAS, put, user_with_managers};
use crate::toolchains::{first_on_path, install};

const ALLOW: &str = "--allow-host registry.example.com:8443";

fn with_npm_token(world: &TestHost) -> (User, Server) {
    let user = user_with_managers(world);
    let server = registry(world, &user, 8443);
    add_npm_package(&user, HOST);
    put(&user, ".npmrc", &npmrc(&user, &format!("//{HOST}/npm/:_authToken=§")));
    (user, server)
}

/// It prints the status of a request for a package, or for the given path.
fn status_of(path: &str) -> String {
    format!(
        "curl -s -o /dev/null -w '%{{http_code}}' --cacert \"$(sed -n s/^cafile=//p ~/.npmrc)\" https://{HOST}{path} || true"
    )
}

fn status(user: &User, options: &str) -> String {
    user.works(options, &status_of("/npm/@ours%2fanswer"))
}

#[track_caller]
fn assert_has_no_login(user: &User) {
    assert_lacks(&user.works(ALLOW, ALL_IT_HAS), &[SECRET, &basic()]);
}

#[test]
fn npm_installs_and_audits_and_cannot_publish() {
    world(|world| {
        let (user, server) = with_npm_token(world);
        user.needs(
            ALLOW,
            "npm install @ours/answer; npm audit; node -p 'require(\"@ours/answer\")' | grep 42",
        );
        assert!(
            server.requests().iter().any(|it| it.method == "POST" && it.text().contains(SECRET))
        );
        assert_has_no_login(&user);

        let refused = user.inside(ALLOW, "npm publish");
        assert_has(&refused.err, &["pinfold: the login in ~/.npmrc is used only for downloads"]);
        assert_eq!(server.last().method, "PUT");
        assert_lacks(&server.last().text(), &[SECRET]);
        user.ok("npm publish");
    });
}

#[test]
fn pnpm_and_both_yarns_install() {
    world(|world| {
        let (user, _server) = with_npm_token(world);
        let ca = user.home.join("ca.pem");
        let berry = format!(
            "httpsCaFilePath: {}\nenableTelemetry: false\nnpmScopes:\n  ours:\n    npmRegistryServer: https://{HOST}/npm\n    \
            npmAlwaysAuth: true\n    npmAuthIdent: 'me:${{OUR_PASSWORD}}'\n",
            ca.display()
        );
        for manager in ["pnpm", "yarn", "berry"] {
            if manager == "berry" {
                user.ok("rm ~/.npmrc");
                put(&user, ".yarnrc.yml", &berry);
            }
            let user = user.with("OUR_PASSWORD", SECRET);
            user.works(ALLOW, &format!("cd $(mktemp -d); echo {{}} >package.json; touch yarn.lock; {manager} add @ours/answer"));
            assert_has_no_login(&user);
        }
    });
}

#[test]
fn each_of_npms_forms_of_login_is_read() {
    world(|world| {
        let (user, _server) = with_npm_token(world);
        let user = user.with("OUR_TOKEN", SECRET);
        for login in [
            format!("//{HOST}/:_authToken=\"${{OUR_TOKEN}}\""),
            format!("//{HOST}/npm:_auth={}", basic()),
            format!(
                "//{HOST}/npm/:username=me\n//{HOST}/npm/:_password={}",
                BASE64_STANDARD.encode(SECRET)
            ),
            format!("_auth={}", basic()),
        ] {
            put(&user, ".npmrc", &npmrc(&user, &login));
            assert_eq!(status(&user, ALLOW), "200", "{login}");
            assert_has_no_login(&user);
        }
        put(&user, ".npmrc", &npmrc(&user, ""));
        assert_eq!(status(&user, ALLOW), "401");
        assert_eq!(
            status(&user.with(&format!("npm_config_//{HOST}/:_authToken"), SECRET), ALLOW),
            "200"
        );
    });
}

#[test]
fn a_variable_wins_over_a_file_as_it_does_outside() {
    world(|world| {
        let (user, _server) = with_npm_token(world);
        let url = |password: &str| format!("https://me:{password}@{HOST}/npm/simple");
        let yarnrc = format!("npmRegistryServer: https://{HOST}/npm\nnpmAuthToken: stale");
        for (file, stale, variable, value) in [
            (
                ".npmrc",
                npmrc(&user, &format!("//{HOST}/npm/:_authToken=stale")),
                format!("npm_config_//{HOST}/npm/:_authToken"),
                SECRET.into(),
            ),
            (
                ".config/pip/pip.conf",
                format!("[global]\nindex-url = {}", url("stale")),
                "PIP_INDEX_URL".into(),
                url(SECRET),
            ),
            (".yarnrc.yml", yarnrc, "YARN_NPM_AUTH_TOKEN".into(), SECRET.into()),
        ] {
            put(&user, ".npmrc", &npmrc(&user, ""));
            put(&user, file, &stale);
            assert_eq!(status(&user, ALLOW), "401", "{file}");
            assert_eq!(status(&user.with(&variable, value), ALLOW), "200", "{file}");
            user.ok(&format!("rm ~/{file}"));
        }
        let server = format!("https://{HOST}/npm");
        let nearer = format!(
            "npmRegistryServer: {server}\nnpmRegistries:\n  '{server}':\n    npmAuthToken: §"
        );
        put(&user, ".yarnrc.yml", &nearer);
        assert_eq!(status(&user.with("YARN_NPM_AUTH_TOKEN", "other"), ALLOW), "200");
    });
}

#[test]
fn a_login_allows_nothing_and_follows_a_later_grant() {
    world(|world| {
        let (user, server) = with_npm_token(world);
        let request = status_of("/npm/@ours%2fanswer");
        let session =
            user.pause("", &format!("({request}) >before"), &format!("({request}) >after"));
        assert_eq!((user.read("before").as_str(), server.connections()), ("000", 0));
        user.ok(&format!("pinfold allow {HOST}"));
        assert_eq!(user.resume(session), 0);
        assert_eq!(user.read("after"), "200");

        // The registry is at a private address, which neither of these reaches.
        for options in ["--network public", "--allow-host '*.example.com:8443'"] {
            assert_eq!(status(&user, options), "403");
        }
        put(&user, "off.toml", "tools.npm.logins = false");
        assert_eq!(status(&user, &format!("{ALLOW} --profile ~/off.toml")), "401");
    });
}

#[test]
fn the_administrators_policy_binds_a_login() {
    world(|world| {
        let (user, server) = with_npm_token(world);
        let policy = |rules: &str| {
            world.administer(&format!(
                "mkdir -p /etc/pinfold; echo '[ceiling]\n{rules}' >/etc/pinfold/policy.toml"
            ))
        };
        policy("hosts = [\"example.org\"]");
        user.works("", "true");
        user.refused(&format!("pinfold run {ALLOW} -- true"), &["registry.example.com"]);
        policy("never = [\"~/.npmrc\"]");
        user.works(ALLOW, &format!("curl -sk https://{HOST}/npm/a"));
        assert_lacks(&server.heard(), &[SECRET]);
        policy(&format!("hosts = [\"{HOST}\"]"));
        assert_eq!(status(&user, ALLOW), "200");
    });
}

#[test]
fn a_login_goes_to_no_other_path_host_or_scheme() {
    world(|world| {
        let (user, server) = with_npm_token(world);
        assert_eq!(user.works(ALLOW, &status_of("/account")), "401");
        assert_eq!(user.works(ALLOW, &status_of("/npm/../account --path-as-is")), "401");
        assert_lacks(&server.heard(), &[SECRET]);

        world.name(FAR, "files.example.com");
        let files = Server::hello(&format!("{FAR}:80"), None);
        let follow =
            status_of("/npm/moved --location-trusted -H 'Authorization: Bearer pinfold-stand-in'");
        assert_eq!(user.works(&format!("{ALLOW} --allow-host files.example.com"), &follow), "200");
        assert_has(&server.heard(), &[SECRET]);
        assert_lacks(&files.heard(), &[SECRET]);

        // Only the user's own file can say that a registry has no TLS.
        let login = "//files.example.com/:_authToken=§\n";
        let plain = "curl -fs http://files.example.com/a";
        put(&user, ".npmrc", login);
        user.with("npm_config_registry", "http://files.example.com/")
            .works("--allow-host files.example.com", plain);
        assert_lacks(&files.heard(), &[SECRET]);
        put(&user, ".npmrc", &format!("{login}registry=http://files.example.com/"));
        user.works("--allow-host files.example.com", &format!("{plain} --noproxy '*'"));
        assert_has(&files.heard(), &[SECRET]);
    });
}

#[test]
fn what_a_session_can_write_chooses_neither_a_host_nor_an_authority() {
    world(|world| {
        let (user, server) = with_npm_token(world);
        let user = user.with("OUR_TOKEN", SECRET);
        let settings = npmrc(&user, &format!("//{HOST}/:_authToken=${{OUR_TOKEN}}"));
        let request = format!("curl -sk https://{HOST}/npm/a");
        user.ok("rm ~/.npmrc");
        user.write(".npmrc", &settings);
        user.works(ALLOW, &request);
        let named = user.with("NPM_CONFIG_USERCONFIG", user.project.join(".npmrc").display());
        assert_has(
            &named.inside(ALLOW, &request).err,
            &["are not used: a session could have written"],
        );

        // An earlier session could write this one.
        put(&user, "dotfiles/npmrc", &settings);
        user.ok("ln -s dotfiles/npmrc ~/.npmrc; pinfold run --write ~/dotfiles -- true");
        user.works(ALLOW, &request);

        user.ok("rm ~/.npmrc; cp ~/ca.pem ca.pem");
        put(&user, ".npmrc", &settings.replace("/ca.pem", "/project/ca.pem"));
        assert_has(&user.works(ALLOW, &request), &["pinfold: no TLS with", "name its authority"]);
        assert_lacks(&server.heard(), &[SECRET]);
        put(&user, ".npmrc", &settings);
        assert_eq!(status(&user, ALLOW), "200");
    });
}

#[test]
fn a_profiles_route_works_with_npm() {
    world(|world| {
        let user = world.user();
        let _server = registry(world, &user, 443);
        add_npm_package(&user, "registry.example.com");
        put(&user, ".npmrc", &npmrc(&user, "").replace(":8443", ""));
        put(&user, "token", "§");
        put(
            &user,
            "ours.toml",
            "[[routes]]\nhost = 'registry.example.com'\npaths = ['/npm/*', '/files/*']\n\
            [[routes.credentials]]\nheader = 'authorization'\nvariable = 'OUR_TOKEN'\nsource = [{ file = '~/token' }]",
        );
        user.needs("--profile ~/ours.toml", "npm install --no-audit @ours/answer");
        assert_lacks(&user.works("--profile ~/ours.toml", ALL_IT_HAS), &[SECRET]);
    });
}

#[test]
fn pip_and_uv_install_with_each_kind_of_login() {
    world(|world| {
        let user = user_with_managers(world);
        let server = registry(world, &user, 8443);
        add_wheel(&user, "");
        let ca = user.home.join("ca.pem");
        put(
            &user,
            ".config/pip/pip.conf",
            &format!("[global]\nindex-url = https://me:§@{HOST}/simple\ncert = {}", ca.display()),
        );
        user.works(ALLOW, "pip3 install -q --disable-pip-version-check --target /tmp/a answer");
        assert_has_no_login(&user);

        user.ok("rm ~/.config/pip/pip.conf");
        put(
            &user,
            ".config/uv/uv.toml",
            &format!(
                "[[index]]\nname = 'our-own'\nurl = 'https://{HOST}/simple'\ndefault = true\nauthenticate = 'always'"
            ),
        );
        let user = user.with("SSL_CERT_FILE", ca.display()).with("UV_NO_CACHE", 1);
        let installs = |user: &User| {
            assert_has_no_login(user);
            user.inside(ALLOW, "uv pip install --target /tmp/a answer").code == 0
        };
        assert!(!installs(&user));
        assert!(installs(
            &user.with("UV_INDEX_OUR_OWN_USERNAME", "me").with("UV_INDEX_OUR_OWN_PASSWORD", SECRET)
        ));
        put(
            &user,
            ".netrc",
            "machine other.example.com login me password other-§\nmachine registry.example.com\nlogin me\npassword §\n",
        );
        assert!(installs(&user));
        assert_lacks(&user.works("", "cat ~/.netrc"), &["other.example.com"]);
        user.ok(&format!(
            "rm ~/.netrc; uv auth login https://{HOST}/simple --username me --password $SECRET"
        ));
        assert!(installs(&user));

        // A host that is only in `.netrc` is no registry.
        put(&user, ".netrc", "machine registry.example.com login me password §");
        user.ok("rm ~/.config/uv/uv.toml");
        user.works(ALLOW, &format!("curl -s https://{HOST}/simple/answer/"));
        assert_eq!(server.last().header("authorization"), "");
    });
}

#[test]
fn cargo_fetches_with_its_saved_token() {
    world(|world| {
        let user = world.user();
        install(world, &user, "/opt/rust", "rust");
        let user = first_on_path(&user, "rust/bin");
        let _server = registry(world, &user, 8443);
        add_crate(&user, &format!("https://{HOST}"));
        let index = format!("[registries.our-own]\nindex = 'sparse+https://{HOST}/index/'\n");
        let settings =
            format!("[net]\nretry = 0\n[http]\ncainfo = '{}/ca.pem'\n", user.home.display());
        put(&user, ".cargo/credentials.toml", "[registries.our-own]\ntoken = '§'");
        put(&user, ".cargo/config.toml", &settings);
        user.write(".cargo/config.toml", &index);
        let of_the_project = user.inside(ALLOW, "cargo fetch");
        assert_ne!(of_the_project.code, 0);
        assert_has(&of_the_project.err, &["a project's file cannot choose where a token goes"]);

        put(&user, ".cargo/config.toml", &(settings + &index));
        user.works(ALLOW, "cargo fetch");
        assert_has_no_login(&user);
    });
}

#[test]
fn go_bundler_and_maven_download_with_their_logins() {
    world(|world| {
        let user = world.user();
        let _server = registry(world, &user, 8443);
        user.ok(r#"mkdir -p ~/served/{go/example.org/answer/@v,gems/gems,maven/ours/parent/1}; cd ~/served
            echo v1.2.3 >go/example.org/answer/@v/list; echo '{"Version": "v1.2.3"}' >go/example.org/answer/@v/v1.2.3.info
            echo 'module example.org/answer' >go/example.org/answer/@v/v1.2.3.mod
            echo '<project><modelVersion>4.0.0</modelVersion><groupId>ours</groupId><artifactId>parent</artifactId>
                <version>1</version><packaging>pom</packaging></project>' >maven/ours/parent/1/parent-1.pom
            cd gems/gems; echo 'Gem::Specification.new("answer", "1.0") { _1.summary = _1.author = "a" }' >a.gemspec
            gem build -q a.gemspec 2>&1; cd ..; gem generate_index -q"#);
        let user = user.with("SSL_CERT_FILE", user.home.join("ca.pem").display());
        put(&user, ".netrc", "machine registry.example.com login me password §");
        let go = user.with("GOPROXY", format!("https://{HOST}/go")).with("GOSUMDB", "off");
        assert_has(&go.works(ALLOW, "go list -m -versions example.org/answer"), &["v1.2.3"]);

        user.ok(&format!("bundle config set --global https://{HOST}/gems/ me:$SECRET"));
        user.write("Gemfile", format!("source 'https://{HOST}/gems/'\ngem 'answer'"));
        assert_has(&user.works(ALLOW, "bundle install --full-index"), &["Installing answer 1.0"]);

        put(&user, ".m2/settings.xml", &format!("<settings><servers><server><id>a</id><username>me</username><password>${{env.SECRET}}</password>
            </server></servers><mirrors><mirror><id>a</id><mirrorOf>*</mirrorOf><url>https://{HOST}/maven</url></mirror></mirrors></settings>"));
        user.write("pom.xml", "<project><modelVersion>4.0.0</modelVersion><artifactId>a</artifactId>
            <parent><groupId>ours</groupId><artifactId>parent</artifactId><version>1</version></parent></project>");
        user.works(ALLOW, "mvn -B -q validate");
        assert_has_no_login(&go);
    });
}

#[test]
fn a_registry_on_this_machine_gets_its_token() {
    world(|world| {
        let user = world.user();
        let server = Server::hello("127.0.0.1:4873", None);
        put(&user, ".npmrc", "registry=http://localhost:4873/\n//localhost:4873/:_authToken=§");
        user.needs("--allow-host localhost:4873", "curl -fs http://localhost:4873/a");
        assert_eq!(server.last().header("authorization"), format!("Bearer {SECRET}"));

        // If someone pastes it into a session, it still reaches no record.
        user.write("pasted", format!("token {SECRET} end"));
        assert_has(&user.works("--name pasted", "cat pasted"), &[SECRET]);
        let log = user.ok("pinfold logs pasted");
        assert_has(&log, &["token ", " end"]);
        assert_lacks(&log, &[SECRET]);
    });
}

#[test]
fn the_machines_own_settings_can_name_the_registry_and_its_authority() {
    world(|world| {
        let (user, _server) = with_npm_token(world);
        let ca = "/etc/ssl/linked/ca.pem";
        world.administer(&format!(
            "mkdir /opt/company; cp {}/ca.pem /opt/company; ln -s /opt/company /etc/ssl/linked
             printf 'registry=https://{HOST}/npm/\\ncafile={ca}\\n' >/etc/npmrc; printf '[global]\\ncert={ca}\\n' >/etc/pip.conf",
            user.home.display()
        ));
        put(&user, ".npmrc", &format!("//{HOST}/npm/:_authToken=§\nfetch-retries=0"));
        user.needs(ALLOW, "npm --globalconfig /etc/npmrc view @ours/answer version");

        world.administer("rm /etc/npmrc /etc/pip.conf");
        put(&user, ".npmrc", &npmrc(&user, &format!("//{HOST}/npm/:_authToken=§\ncafile={ca}")));
        user.ok("rm ~/ca.pem");
        user.works(ALLOW, "npm view --prefer-online @ours/answer version");
    });
}

#[test]
fn a_login_is_brokered_for_a_session_with_no_namespaces() {
    world(|world| {
        let (user, _server) = with_npm_token(world);
        crate::reduced::as_a_container(world);
        let options = format!("--allow-reduced {ALLOW}");
        user.works(&options, "npm install --global @ours/answer");
        user.works(&options, "test -e ~/.local/pinfold/lib/node_modules/@ours/answer");
        user.only_outside(
            &options,
            &format!("grep {SECRET} ~/.npmrc {}/.npmrc", user.home.display()),
        );
        user.ok("test ! -e ~/.local/pinfold");
    });
}

#[test]
fn the_user_is_told_why_a_client_could_not_use_the_brokered_host() {
    world(|world| {
        let (user, _server) = with_npm_token(world);
        let url = format!("https://{HOST}/npm/@ours%2fanswer");
        user.write("Get.java", "class Get { public static void main(String[] a) throws Exception { new java.net.URL(a[0]).openStream(); } }");
        user.write("get.js", "require('https').get(process.argv[2], { ca: require('fs').readFileSync(process.argv[3]) }, it => it.resume())");
        user.ok("cp ~/ca.pem own.pem");
        let only_http2 = format!("openssl s_client -connect {HOST} -alpn h2 </dev/null");
        let rejected = "it rejected pinfold's certificate";
        for (client, cause) in [
            (format!("curl -s --cacert own.pem {url}"), rejected),
            (format!("java Get.java {url}"), rejected),
            (format!("node get.js {url} own.pem"), "it hung up during the handshake"),
            (only_http2, "it did not offer HTTP/1.1"),
        ] {
            let failed = user.inside(ALLOW, &client);
            assert_ne!(failed.code, 0, "{client}");
            assert_has(&failed.err, &[&format!("could not reach registry.example.com: {cause}")]);
        }
        // The advice works, and a program that only tries the port is no failure.
        let probe = format!("exec 3<>/dev/tcp/{}", HOST.replace(':', "/"));
        for client in [format!("node get.js {url} $SSL_CERT_FILE"), probe] {
            let done = user.inside(ALLOW, &client);
            assert_eq!(done.code, 0, "{}", done.err);
            assert_lacks(&done.err, &["could not reach"]);
        }
    });
}

#[test]
fn a_login_that_the_registry_rejects_is_named() {
    world(|world| {
        let (user, _server) = with_npm_token(world);
        let request = status_of("/npm/@ours%2fanswer");
        assert_lacks(&user.inside(ALLOW, &request).err, &["rejected"]);
        put(&user, ".npmrc", &npmrc(&user, &format!("//{HOST}/npm/:_authToken=expired")));
        let done = user.inside(ALLOW, &request);
        assert_eq!(done.out, "401");
        assert_has(&done.err, &["rejected the login in ~/.npmrc", "restart"]);
    });
}
