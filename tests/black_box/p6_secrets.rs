//! P6: a session never holds a brokered credential, nor a variable or descriptor it was not given.

use pinfold_tests::*;

#[test]
fn only_listed_variables_pass() {
    world(|world| {
        let user = world
            .user()
            .with("APP_LOG", "debug")
            .with("LC_SECRET", SECRET)
            .with("GITHUB_TOKEN", SECRET);
        assert_lacks(&user.works("", "env"), &[SECRET, "APP_LOG"]);
        user.needs("--env APP_LOG", "test $APP_LOG = debug");
        user.needs("--env 'A=b=c d'", "test \"$A\" = 'b=c d'");
        user.needs("--secret-env GITHUB_TOKEN", &format!("test $GITHUB_TOKEN = {SECRET}"));
        user.write("../p.toml", "[env]\npass = ['*']");
        let passed = user.with("LD_LIBRARY_PATH", "/x").works("--profile ~/p.toml", "env");
        assert_has(&passed, &["APP_LOG"]);
        assert_lacks(&passed, &[SECRET, "LD_LIBRARY_PATH"]);
    });
}

#[test]
fn asking_for_a_secret_casually_is_an_error_that_names_the_way() {
    world(|world| {
        let user = world.user().with("ANTHROPIC_API_KEY", SECRET);
        for name in
            ["MY_TOKEN", "db_password=x", "DATABASE_URL", "LD_PRELOAD=x", "DYLD_INSERT_LIBRARIES"]
        {
            user.refused(&format!("pinfold run --env {name} -- echo ran"), &["--secret-env"]);
        }
        user.write("../p.toml", "[env]\npass = ['NPM_TOKEN']");
        user.refused("pinfold run --profile ~/p.toml -- echo ran", &["p.toml:2", "--secret-env"]);
        user.refused("pinfold run --secret-env UNSET -- echo ran", &["not set"]);
        user.refused(
            "pinfold run --profile claude --secret-env ANTHROPIC_API_KEY -- echo ran",
            &["brokers it"],
        );
    });
}

#[test]
fn only_three_descriptors_arrive() {
    world(|world| {
        let user = world.user();
        let list = "sh -c 'ls /proc/$$/fd' 9<README | xargs";
        assert_eq!(user.ok(&format!("pinfold run -- {list}")), "0 1 2");
        assert!(user.ok(list).split(' ').any(|number| number == "9"));
        // Nor does the worker that the first client started keep one open.
        assert_eq!(user.ok("for pid in $(pgrep pinfold); do ls -l /proc/$pid/fd 2>/dev/null || true; done | grep -c README || true"), "0");
    });
}

#[test]
fn a_brokered_key_is_nowhere_in_the_session() {
    world(|world| {
        let api = Server::hello("127.0.0.1:8788", None);
        let user = world
            .user()
            .with("ANTHROPIC_API_KEY", SECRET)
            .with("ANTHROPIC_BASE_URL", format!("{}/prefix/", Model::URL));
        user.write(
            "../.claude/settings.json",
            format!(r#"{{"env": {{"ANTHROPIC_AUTH_TOKEN": "{SECRET}-2"}}}}"#),
        );
        let search = "cat /proc/[0-9]*/{environ,cmdline} 2>&1; grep -rh . ~ /run /tmp; true";
        let seen = user.inside("--profile claude", &format!("set +e; {search}")).out;
        assert_has(&seen, &["ANTHROPIC_API_KEY=sk-ant-"]);
        assert_lacks(&seen, &[SECRET]);

        let send = "curl -sf -H \"x-api-key: $ANTHROPIC_API_KEY\" -H \"authorization: Bearer $ANTHROPIC_AUTH_TOKEN\"";
        user.works(
            "--profile claude",
            &format!("{send} 'https://api.anthropic.com/v1/messages?beta=true'"),
        );
        let request = api.last();
        assert_eq!(request.path, "/prefix/v1/messages?beta=true");
        assert_eq!(request.header("x-api-key"), SECRET);
        assert_eq!(request.header("authorization"), format!("Bearer {SECRET}-2"));

        for path in [
            "/v1/files",
            "/v1/models/../files --path-as-is",
            "/api/oauth/claude_cli/create_api_key",
            "/v1/messages -X TRACE",
        ] {
            assert_has(
                &user
                    .inside(
                        "--profile claude",
                        &format!("{send} -S https://api.anthropic.com{path}"),
                    )
                    .err,
                &["403"],
            );
        }
        assert_eq!(api.requests().len(), 1);
    });
}

#[test]
fn the_key_goes_to_the_real_host_only_over_tls_that_verifies() {
    world(|world| {
        let (company, user) =
            (Authority::default(), world.user().with("ANTHROPIC_API_KEY", SECRET));
        world.name(FAR, "api.anthropic.com");
        let api = Server::hello(&format!("{FAR}:443"), company.certify("api.anthropic.com"));
        let send =
            "curl -s -H \"x-api-key: $ANTHROPIC_API_KEY\" https://api.anthropic.com/v1/messages";
        assert_has(&user.works("--profile claude", send), &["no TLS with api.anthropic.com"]);
        // An authority that the session could have written counts for nothing.
        user.write("ca.pem", company.pem());
        assert_has(
            &user.with("SSL_CERT_FILE", "ca.pem").works("--profile claude", send),
            &["no TLS"],
        );
        assert!(api.requests().is_empty());

        user.write("../ca.pem", company.pem());
        let user = user.with("NODE_EXTRA_CA_CERTS", user.home.join("ca.pem").display());
        assert_eq!(user.works("--profile claude", send), "served api.anthropic.com");
        assert_eq!(api.last().header("x-api-key"), SECRET);
    });
}
