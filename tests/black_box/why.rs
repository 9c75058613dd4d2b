//! `pinfold why` says what a session finds.

use pinfold_tests::*;

#[test]
fn it_names_the_rule_or_the_option_that_would_allow_it() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/data ~/.ssh; echo a | tee ~/data/a ~/.ssh/id .env vault");
        user.write(
            "../p.toml",
            "[files]\nread = ['~/data']\nhide = ['vault']\n[network]\nallow = ['*.example.com']",
        );
        for (question, status, words) in [
            ("README", 0, &["to read and write", "the workspace"][..]),
            ("/etc/passwd", 0, &["read-only", "built-in `base`"]),
            (".git/hooks/pre-commit", 0, &["runs outside", "held"]),
            ("~/.gitconfig", 0, &["a copy"]),
            ("~/.ssh/id", 1, &["--read ~/.ssh/id"]),
            (".env", 0, &["stand-ins", "--read"]),
            ("~/.local/state/pinfold", 1, &["nothing can grant it"]),
            ("--profile ~/p.toml ~/data/a", 0, &["~/data: ~/p.toml", "--write ~/data/a"]),
            ("--profile ~/p.toml vault", 1, &["`hide` in ~/p.toml"]),
            ("--profile ~/p.toml https://A.example.com/path", 0, &["*.example.com: ~/p.toml"]),
            ("--profile ~/p.toml a.example.com:22", 1, &["--allow-host a.example.com:22"]),
            ("api.anthropic.com", 1, &["the profile `base`"]),
            ("--profile claude api.anthropic.com", 0, &["built-in `claude`"]),
            ("--network off example.com", 1, &["the network is off (--network)"]),
            ("--network public localhost:5432", 1, &["--allow-host localhost:5432"]),
        ] {
            let done = user.run(&format!("pinfold why {question}"));
            assert_eq!(done.code, status, "{question}: {}{}", done.out, done.err);
            assert_has(&done.out, words);
        }
        assert_has(
            &user.ok("pinfold why --json README"),
            &["\"allowed\": true", "\"access\": \"write\""],
        );
        user.ok("test ! -e ~/.local/state");

        for path in ["README", "~/data/a", "~/.ssh/id", ".env", "vault", "~/.gitconfig"] {
            let said = user.run(&format!("pinfold why --profile ~/p.toml {path}")).code;
            assert_eq!(
                said,
                user.inside("--profile ~/p.toml", &format!("test -s {path}")).code,
                "{path}"
            );
        }
    });
}
