//! A company's gateways, proxies and intranet. Each set-up works for Claude outside, and so must inside.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use pinfold_tests::*;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use serde_json::json;

use crate::claude::with_key;

const NEW_KEY: &str = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";

/// Serves the model as `gateway.example.com`. Returns a user whose Claude goes there.
fn gateway(
    world: &TestHost,
    user: User,
    port: u16,
    tls: Option<Arc<ServerConfig>>,
) -> (User, Server) {
    world.name(FAR, "gateway.example.com");
    let model = Model(json!(["done"]));
    let server = Server::start(&format!("{FAR}:{port}"), tls, move |request| model.answer(request));
    let url = format!("https://gateway.example.com:{port}");
    (user.with("ANTHROPIC_BASE_URL", url).with("CLAUDE_CODE_MAX_RETRIES", "0"), server)
}

/// Whether Claude gets its answer, outside and inside.
fn is_answered(user: &User) -> [bool; 2] {
    ["", "pinfold"].map(|before| user.run(&format!("{before} claude -p go")).out == "done")
}

/// A server's side of TLS, from files in the user's home. With `clients`, it demands a certificate from that authority.
fn server_tls(user: &User, name: &str, clients: Option<&str>) -> Option<Arc<ServerConfig>> {
    let certificate =
        |name: &str| CertificateDer::from_pem_file(user.home.join(format!("{name}.pem"))).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = clients.map_or(WebPkiClientVerifier::no_client_auth(), |authority| {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(certificate(authority)).unwrap();
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
    });
    let key = PrivateKeyDer::from_pem_file(user.home.join(format!("{name}.key"))).unwrap();
    let builder = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap();
    Some(Arc::new(
        builder
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![certificate(name)], key)
            .unwrap(),
    ))
}

#[test]
fn a_client_certificate_is_shown_and_its_key_stays_outside() {
    world(|world| {
        let user = with_key(world.user());
        let signed =
            format!("{NEW_KEY} -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE");
        user.ok(&format!(
            "cd; {NEW_KEY} -keyout ca.key -out ca.pem -subj /CN=company
             {signed} -keyout server.key -out server.pem -subj /CN=server -addext subjectAltName=DNS:gateway.example.com
             {signed} -keyout me.key -out me.pem -subj /CN=me
             openssl pkey -in me.key -aes256 -passout pass:$SECRET -out locked.key; cat me.pem me.key >both.pem"
        ));
        let tls = server_tls(&user, "server", Some("ca"));
        let (user, _server) = gateway(
            world,
            user.with("NODE_EXTRA_CA_CERTS", user.home.join("ca.pem").display()),
            443,
            tls,
        );
        assert_eq!(is_answered(&user), [false, false]);

        let with = |certificate: &str, key: &str| {
            let path = |name| user.home.join(name).display().to_string();
            user.with("CLAUDE_CODE_CLIENT_CERT", path(certificate))
                .with("CLAUDE_CODE_CLIENT_KEY", path(key))
        };
        let locked = with("me.pem", "locked.key").with("CLAUDE_CODE_CLIENT_KEY_PASSPHRASE", SECRET);
        for user in [&with("me.pem", "me.key"), &with("both.pem", "both.pem"), &locked] {
            assert_eq!(is_answered(user), [true, true]);
        }
        let held = locked.inside("--profile claude --read ~/locked.key", "env; cat ~/locked.key");
        assert_lacks(&format!("{held:?}"), &[SECRET, "PRIVATE KEY", "CLIENT_KEY"]);
        with("me.pem", "server.key").refused("pinfold claude -p go", &["client certificate"]);
        with("me.pem", "missing").refused("pinfold claude -p go", &["CLAUDE_CODE_CLIENT_KEY"]);
    });
}

#[test]
fn a_self_signed_gateway_is_trusted_once_it_is_named() {
    world(|world| {
        let user = with_key(world.user());
        for (port, (names, is_right)) in (8443..).zip([
            ("/CN=x -addext subjectAltName=DNS:gateway.example.com", true),
            ("/CN=gateway.example.com", true),
            ("/CN=gateway.example.com -addext subjectAltName=DNS:other.example.com", false),
        ]) {
            user.ok(&format!("cd; {NEW_KEY} -keyout own.key -out own.pem -subj {names}"));
            let (user, _server) =
                gateway(world, user.clone(), port, server_tls(&user, "own", None));
            let trusting = user.with("NODE_EXTRA_CA_CERTS", user.home.join("own.pem").display());
            assert_eq!(is_answered(&trusting), [is_right; 2], "{names}");
            assert_has(&user.run("pinfold claude -p go").out, &["SSL_CERT_FILE"]);
        }
    });
}

/// A proxy that tunnels everything to `port` of the far address. Returns how many tunnels to the gateway it has made.
fn proxy(port: u16) -> Arc<AtomicUsize> {
    let (listener, tunnels) =
        (TcpListener::bind((NEAR, 3128)).unwrap(), Arc::<AtomicUsize>::default());
    let count = tunnels.clone();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            if !head.starts_with("CONNECT gateway") {
                continue;
            }
            count.fetch_add(1, Ordering::SeqCst);
            let server = TcpStream::connect((FAR, port)).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    tunnels
}

#[test]
fn the_proxy_is_used_where_claude_uses_it() {
    world(|world| {
        let tls = Authority::installed().certify("gateway.example.com");
        let user = with_key(world.user())
            .with("NODE_EXTRA_CA_CERTS", "/etc/ssl/certs/ca-certificates.crt");
        let (user, _server) = gateway(world, user, 8443, tls);
        let (tunnels, address) = (proxy(8443), format!("http://{NEAR}:3128"));
        for (variable, exceptions, is_used) in [
            ("HTTP_PROXY", "", true),
            ("HTTPS_PROXY", "localhost gateway.example.com", false),
            ("HTTPS_PROXY", "*.example.com", false),
            ("HTTPS_PROXY", "gateway.example.com:8443", false),
            ("HTTPS_PROXY", "gateway.example.com:443", true),
        ] {
            let user = user.with(variable, &address).with("NO_PROXY", exceptions);
            for before in ["", "pinfold"] {
                assert_eq!(user.ok(&format!("{before} claude -p go")), "done");
                assert_eq!(
                    tunnels.swap(0, Ordering::SeqCst) > 0,
                    is_used,
                    "{before} {variable} {exceptions}"
                );
            }
        }

        // Outside, curl does not use this variable for HTTPS, so the proxy's refusal must not stop it inside.
        world.name(FAR, "web.example.com");
        let _web =
            Server::hello(&format!("{FAR}:443"), Authority::installed().certify("web.example.com"));
        user.with("HTTP_PROXY", &address)
            .needs("--allow-host web.example.com", "curl -sf https://web.example.com");
    });
}

#[test]
fn gits_own_authority_holds_in_a_session_with_routes() {
    world(|world| {
        let (user, company) = (world.user(), Authority::default());
        world.name(FAR, "git.example.com");
        let listing = |_: &Request| {
            Reply::new(200, "text/plain", format!("{}\trefs/heads/main\n", "1".repeat(40)))
        };
        let _server =
            Server::start(&format!("{FAR}:443"), company.certify("git.example.com"), listing);
        user.write("../certificates/company.pem", company.pem());
        let script = "git ls-remote https://git.example.com/a.git";
        let inside =
            || user.inside("--profile claude --allow-host git.example.com", script).code == 0;
        assert!(!inside());
        for setting in [
            "--global http.sslCAInfo",
            "--global http.https://git.example.com.sslCAInfo",
            "--local http.sslCAInfo",
        ] {
            user.ok(&format!("git config {setting} ~/certificates/company.pem; {script}"));
            assert!(inside(), "{setting}");
            user.ok(&format!("git config --unset {setting}"));
        }
    });
}

#[test]
fn doctor_says_when_there_is_no_authority() {
    world(|world| {
        let user = world.user();
        let is_fine = |user: &User| {
            let checks = user.json("pinfold doctor")["checks"].take();
            checks.as_array().unwrap().iter().find(|it| it["id"] == "authorities").unwrap()["ok"]
                == true
        };
        assert!(is_fine(&user));
        world.administer(": >/etc/ssl/certs/ca-certificates.crt");
        assert!(!is_fine(&user));
        user.write("../own.pem", Authority::default().pem());
        assert!(is_fine(&user.with("SSL_CERT_FILE", user.home.join("own.pem").display())));
    });
}

#[test]
fn names_under_a_wildcard_reach_the_ranges_that_are_given_for_them() {
    world(|world| {
        let user = world.user();
        world.name(NEAR, "wiki.corp.example.com wiki.example.org");
        world.name("127.0.0.1", "near.corp.example.com");
        let _server = Server::hello("0.0.0.0:80", None);
        let reaches = |options: &str, host: &str| {
            user.inside(options, &format!("curl -sf http://{host}")).code == 0
        };
        let allowed = "--allow-host '*.corp.example.com' --allow-host '*.example.org'";
        let policy = |text: &str| {
            world.administer(&format!(
                "mkdir -p /etc/pinfold; echo '{text}' >/etc/pinfold/policy.toml"
            ))
        };
        assert!(!reaches(allowed, "wiki.corp.example.com"));
        policy(r#"defaults.network.intranet."*.corp.example.com" = ["10.98.0.0/16"]"#);
        assert!(!reaches(allowed, "wiki.corp.example.com"));
        policy(r#"defaults.network.intranet."*.corp.example.com" = ["10.0.0.0/8"]"#);
        assert!(reaches(allowed, "wiki.corp.example.com"));
        assert!(!reaches("", "wiki.corp.example.com"));
        assert!(
            !reaches(allowed, "wiki.example.org") && !reaches(allowed, "near.corp.example.com")
        );

        policy(r#"ceiling.hosts = ["localhost:80"]"#);
        assert!(reaches("--allow-host 127.0.0.1:80", "127.0.0.1"));
        user.refused(
            "pinfold run --allow-host 127.0.0.2:80 -- true",
            &["/etc/pinfold/policy.toml"],
        );
    });
}

#[test]
fn a_gateway_gets_the_same_request_from_claude_as_it_does_outside() {
    world(|world| {
        let api = Model(serde_json::json!(["done"])).serve();
        let user = world.user().with_claude().with("ANTHROPIC_API_KEY", "made-up");
        let user = user.with("ANTHROPIC_BASE_URL", Model::URL);
        let shape_of_a_turn = |start: &str| {
            user.ok(&format!("{start} claude -p go"));
            let request = api.requests().into_iter().rfind(Model::is_turn).unwrap();
            let body = Model::last_turn(&api);
            let fields: Vec<String> = body.as_object().unwrap().keys().cloned().collect();
            let caching =
                body["system"].as_array().unwrap().iter().map(|it| it["cache_control"].clone());
            (request.header("anthropic-beta").to_owned(), fields, caching.collect::<Vec<_>>())
        };
        let outside = shape_of_a_turn("");
        assert_eq!(shape_of_a_turn("pinfold"), outside);
        assert_ne!(
            shape_of_a_turn("pinfold run --profile claude -- env -u ANTHROPIC_BASE_URL"),
            outside
        );
    });
}
