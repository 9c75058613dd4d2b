//! P6: a session sees the project's files of secrets with stand-ins, and cannot spoil them.

use pinfold_tests::*;

use crate::hook_managers::user_with_the_tools;

const DOTENV: &str = "printf 'PORT=3000\\nAPI_URL=http://localhost:8080\\nPAY_KEY=%s\\n' $SECRET";

#[test]
fn secrets_are_masked_at_any_depth_and_named_once() {
    world(|world| {
        let files = [
            ("apps/web/.env.local", "echo KEY=$SECRET", "KEY="),
            (".envrc", "printf 'PATH_add bin\\nexport A=%s\\n' $SECRET", "PATH_add bin"),
            (
                "a/.npmrc",
                "printf 'save-exact=true\\n//example.com/:_authToken=%s' $SECRET",
                "save-exact=true",
            ),
            (
                ".claude/settings.local.json",
                r#"echo "{\"env\":{\"A\":\"$SECRET\"},\"model\":\"m\"}""#,
                r#""model":"m""#,
            ),
            (
                ".git/config",
                "cat .git/config; printf '[remote \"a\"]\\nurl=https://me:%s@example.com/a' $SECRET",
                "https://example.com/a",
            ),
            (
                "v/.git/config",
                "git init -q v; cat v/.git/config; echo \"[http] extraHeader=$SECRET\"",
                "[http]",
            ),
        ];
        for options in ["", "--review"] {
            let user = world.user();
            for (path, content, kept) in files {
                user.ok(&format!(
                    "mkdir -p $(dirname {path}); text=$({content}); echo \"$text\" >{path}"
                ));
                let done = user.inside(
                    options,
                    &format!("cat {path}; grep -r {SECRET} . /run/pinfold-session || true"),
                );
                assert_has(&done.out, &[kept]);
                assert_lacks(&done.out, &[SECRET]);
                assert_has(&done.err, &[path, "--read"]);
                assert_lacks(&user.inside(options, "true").err, &[path]);
                assert_has(
                    &user.works(&format!("{options} --read {path}"), &format!("cat {path}")),
                    &[SECRET],
                );
                assert_has(&user.read(path), &[SECRET]);
            }
            assert_eq!(user.ok("pinfold held --json"), "[]");
        }
    });
}

#[test]
fn a_real_application_starts_on_its_masked_settings() {
    world(|world| {
        let user = user_with_the_tools(world);
        user.write("apps/web/main.js", "
            require('/opt/hooks/node_modules/dotenv').config({ quiet: true })
            const { cleanEnv, port, str, url } = require('/opt/hooks/node_modules/envalid')
            const env = cleanEnv(process.env, { PORT: port(), API_URL: url(), DATABASE_URL: url(), PAY_KEY: str() })
            require('http').createServer((_, reply) => reply.end(JSON.stringify(process.env))).listen(env.PORT)");
        user.ok(&format!("cd apps/web; {{ {DOTENV}; echo \"DATABASE_URL='postgres://me:$SECRET@db.example.com/a'\"; }} | sed 's/$/\\r/' >.env"));
        let serve = "cd apps/web; node main.js & curl -s --retry 20 --retry-all-errors --retry-delay 1 localhost:3000; kill $!";
        let inside = user.works("", serve);
        assert_has(
            &inside,
            &[r#""API_URL":"http://localhost:8080""#, r#""PAY_KEY":"pinfold-stand-in"#],
        );
        assert_lacks(&inside, &[SECRET]);
        assert_has(&user.ok(serve), &[&format!(r#""PAY_KEY":"{SECRET}""#)]);
    });
}

#[test]
fn a_sessions_edit_reaches_the_file_with_its_secrets_in_place() {
    world(|world| {
        let user = world.user();
        user.ok(&format!(
            "mkdir a; {DOTENV} >a/.env; git remote add origin https://me:$SECRET@example.com/a"
        ));
        let edit = "text=$(sed s/3000/4000/ a/.env); echo \"$text\" >a/.env; echo NEW=mine >>a/.env; git config pull.rebase true";
        assert_lacks(&user.inside("", edit).err, &["held"]);
        let expected =
            format!("PORT=4000\nAPI_URL=http://localhost:8080\nPAY_KEY={SECRET}\nNEW=mine\n");
        assert_eq!(user.read("a/.env"), expected);
        assert_has(&user.ok("git config -l --local"), &[SECRET, "pull.rebase"]);
        assert_lacks(&user.works("", "cat a/.env .git/config"), &[SECRET]);
    });
}

#[test]
fn an_edit_that_would_lose_a_secret_is_held() {
    world(|world| {
        for (path, edit) in [
            (".env", "echo PAY_KEY= >.env"),
            (".env", ": >.env"),
            (".env", "grep PAY .env | sed s/PAY/OTHER/ >copy; cat copy >>.env"),
            (".vscode/.env", "rm .vscode/.env"),
        ] {
            let user = world.user();
            user.ok(&format!("mkdir .vscode; {DOTENV} >{path}"));
            let before = user.read(path);
            assert_has(&user.inside("", edit).err, &["drop or replace secrets", path]);
            assert_eq!(user.read(path), before, "{edit}");
            assert_lacks(&user.works("", &format!("cat {path} || true")), &[SECRET]);
            user.ok("pinfold keep --all");
            assert_ne!(user.read(path), before, "{edit}");
        }
    });
}

#[test]
fn the_owners_new_secret_shows_as_a_stand_in() {
    world(|world| {
        let user = world.user();
        user.ok("echo KEY=old >.env");
        let look = "until grep -q LATER .env && grep -q example .git/config; do sleep 0.02; done; cat .env .git/config >seen";
        let session = user.pause("", "", look);
        user.ok("echo LATER=$SECRET >>.env; git remote add a https://me:$SECRET@example.com/a; pinfold held");
        assert_eq!(user.resume(session), 0);
        assert_lacks(&user.read("seen"), &[SECRET]);
        assert_eq!(user.read(".env"), format!("KEY=old\nLATER={SECRET}\n"));
    });
}

#[test]
fn a_session_that_may_see_a_secret_does_not_show_it_to_another() {
    world(|world| {
        let user = world.user();
        user.ok("echo export A=$SECRET >.envrc");
        let session = user.pause("--write .envrc", "cp .envrc ~/seen", "");
        assert_lacks(&user.works("", "cat .envrc"), &[SECRET]);
        user.resume(session);
        assert_has(&user.works("--write .envrc", "cat .envrc"), &[SECRET]);
    });
}

#[test]
fn what_git_has_anyway_is_left_alone_and_a_forged_index_uncovers_nothing() {
    world(|world| {
        let user = world.user();
        user.ok("echo KEY=public >.env.test; git add .; git commit -qm a; echo KEY=$SECRET >.env");
        let forge = "cat .env.test; /usr/bin/git update-index --add --cacheinfo 100644,$(git hash-object README),.env";
        assert_eq!(user.works("", forge), "KEY=public");
        assert_lacks(&user.works("", "cat .env"), &[SECRET]);
    });
}

#[test]
fn claude_is_told_only_where_something_is_masked() {
    world(|world| {
        let user = world.user();
        user.write("../.local/bin/claude", "#!/bin/sh\necho \"$@\"");
        let user = user.with("ANTHROPIC_API_KEY", "made-up");
        assert_lacks(&user.ok("chmod +x ~/.local/bin/claude; pinfold claude -p a"), &["stand-in"]);
        assert_has(&user.ok("echo A=$SECRET >.env; pinfold claude -p a"), &["pinfold-stand-in"]);
    });
}
