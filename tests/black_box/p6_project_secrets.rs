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
            user.refused("pinfold keep --all", &["secrets", "--force"]);
            user.ok("pinfold keep --force --all");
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

#[test]
fn one_session_cannot_unmask_a_file_for_the_next() {
    world(|world| {
        let remote = "remote add a https://me:$SECRET@example.com/a";
        for (setup, disguise, path) in [
            (
                &*format!("git init -q v; git -C v {remote}"),
                "mv v/.git/objects v/.git/o",
                "v/.git/config",
            ),
            (
                &*format!("git init -q --bare m.git; git -C m.git {remote}"),
                "rm m.git/HEAD",
                "m.git/config",
            ),
            ("mkdir conf; echo A=$SECRET >conf/dev; ln -s conf/dev .env", "rm .env", "conf/dev"),
        ] {
            let user = world.user();
            user.ok(setup);
            user.works("", disguise);
            user.needs(&format!("--read {path}"), &format!("grep {SECRET} {path}"));
        }
    });
}

#[test]
fn in_a_review_an_edit_waits_with_its_secrets_in_place() {
    world(|world| {
        let user = world.user();
        user.ok(&format!("{DOTENV} | tee .env >.env.b; git remote add origin https://me:$SECRET@example.com/a
                          echo big >.gitignore; mkdir big; (cd big; seq 1100 | xargs touch); cp .env big"));
        let edit = format!(
            "echo A=1 >>.env; echo PAY_KEY= >.env.b; git config pull.rebase true; ! grep -r {SECRET} ."
        );
        let done = user.inside("--review --name r", &edit);
        assert_eq!(done.code, 0, "{}{}", done.out, done.err);
        assert_has(&done.err, &["leaves out the changes", ".env.b"]);
        assert_lacks(&user.read(".env"), &["A=1"]);
        user.works("--name r", &format!("grep A=1 .env; ! grep -r {SECRET} ."));
        user.ok(
            "pinfold apply r; git config pull.rebase; git remote get-url origin | grep $SECRET",
        );
        assert_eq!(user.read(".env"), user.read(".env.b") + "A=1\n");
        assert_has(&user.read(".env"), &[SECRET]);
    });
}

#[test]
fn a_review_tells_once_of_each_edit_that_it_leaves_out() {
    world(|world| {
        let edit = "echo A=1 >>.env; echo PAY_KEY= >.env.b; seq -f A%g=1 600000 >>.env.c";
        let told = ["leaves out the changes", ".env.b", ".env.c"];
        let with_secrets = || {
            let user = world.user();
            user.ok(&format!("{DOTENV} | tee .env .env.b >.env.c"));
            user
        };
        assert_has(&with_secrets().inside("--review", edit).err, &told);

        for is_continued in [false, true] {
            let user = with_secrets();
            let script = format!("{edit}; echo edited; sleep 600");
            let line = User::line("--review --name r", &script);
            let mut session = user.start(&format!("exec {line} >~/out 2>&1"));
            wait_until("it has edited", || user.read("../out").contains("edited"));
            user.kill_workers();
            session.wait().unwrap();
            if is_continued {
                assert_has(&user.inside("--name r", "true").err, &told);
                assert_lacks(&user.run("pinfold apply r").err, &told);
            } else {
                assert_has(&user.ok("pinfold diff r"), &["+A=1"]);
                assert_has(&user.run("pinfold apply r").err, &told);
            }
            assert_eq!(user.read(".env"), user.read(".env.b") + "A=1\n");
            user.ok("cmp .env.b .env.c; grep $SECRET .env.b");
        }
    });
}

#[test]
fn what_lies_too_deep_to_be_named_is_hidden() {
    world(|world| {
        let descend = |levels: u32| {
            format!("for _ in {{1..{levels}}}; do mkdir -p {0}; cd {0}; done", "d".repeat(200))
        };
        let user = world.user();
        user.ok(&format!("{}; echo plain >a; echo A=$SECRET >.env", descend(12)));
        assert_eq!(user.works("", "find . -name a -execdir cat {} +"), "plain");

        user.ok(&format!("{}; echo A=$SECRET >.env", descend(22)));
        let search = "find . -name .env -execdir cat {} +";
        assert_eq!(user.ok(search).matches(SECRET).count(), 2);
        let done = user.inside("", search);
        assert_lacks(&done.out, &[SECRET]);
        assert_has(&done.err, &["too long to be checked"]);

        // A link is a short way to what a session leaves there.
        let user = world.user();
        let plant = format!(
            "top=$PWD; {}; ln -s $PWD $top/short; {}; touch .envrc",
            descend(12),
            descend(10)
        );
        assert_has(&user.inside("", &plant).err, &["held", "short"]);
        user.ok("test ! -e short");
    });
}

#[test]
fn git_does_not_put_work_away_that_it_could_not_bring_back() {
    world(|world| {
        let user = world.user();
        user.ok("echo a=1 >.npmrc; git add .; git commit -qm a; git switch -qc o; git commit -qm o --allow-empty
                 git switch -q main; git commit -qm b --allow-empty; echo _authToken=$SECRET >>.npmrc; echo wip >>README");
        for rebase in ["git rebase --autostash o", "git -c rebase.autoStash=true rebase o"] {
            assert_has(&user.inside("", rebase).err, &["not bring them back", ".npmrc"]);
            user.ok("grep wip README; test ! -e .git/rebase-merge");
        }
        user.ok("git rebase --autostash o; grep wip README");
    });
}

#[test]
fn a_key_for_a_cipher_keeps_its_length_and_encoding() {
    world(|world| {
        let user = world.user();
        user.ok("echo ENCRYPTION_KEY=$(head -c 32 /dev/urandom | od -An -tx1 | tr -d ' \\n') >.env
                 echo APP_KEY=base64:$(head -c 32 /dev/urandom | base64) >>.env; echo CIPHER_IV=$(head -c 16 /dev/urandom | base64) >>.env");
        let real = user.read(".env");
        let start = r#"set -a; . ./.env; node -e 'const { env } = process, iv = Buffer.from(env.CIPHER_IV, "base64")
            for (const key of [Buffer.from(env.ENCRYPTION_KEY, "hex"), Buffer.from(env.APP_KEY.slice(7), "base64")])
                console.log(crypto.createCipheriv("aes-256-cbc", key, iv) && `${key} ${iv}`)'; echo PORT=1 >>.env"#;
        assert_eq!(user.works("", start).matches("pinfold-stand-in").count(), 6);
        assert_eq!(user.read(".env"), format!("{real}PORT=1\n"));
    });
}

#[test]
fn a_forced_keep_spares_the_secrets_that_the_user_has_added_since() {
    world(|world| {
        let user = world.user();
        user.ok(&format!("{DOTENV} >.env; printf 'A=1\\nB=2\\n' >>.env"));
        user.works(
            "",
            "sed 's/3000/4000/; s/PAY_KEY=.*/PAY_KEY=test/' .env >/tmp/new; cat /tmp/new >.env",
        );
        user.ok("sed -i s/3000/5000/ .env; echo NEW_KEY=$SECRET-new >>.env");
        user.refused("pinfold keep .env", &["replace secrets", "what you have changed since"]);
        user.ok("pinfold keep --force .env");
        assert_has(
            &user.read(".env"),
            &["PORT=4000", "PAY_KEY=test", &format!("NEW_KEY={SECRET}-new")],
        );

        user.works("", "sed s/NEW_KEY=.*/NEW_KEY=test/ .env >/tmp/new; cat /tmp/new >.env");
        user.ok("sed -i s/-new/-newer/ .env");
        user.refused("pinfold keep --force .env", &["remove a secret", ".env"]);
        assert_has(&user.read(".env"), &[&format!("NEW_KEY={SECRET}-newer")]);
        user.ok("git add .env; pinfold keep --force .env");

        user.ok("git remote add origin https://example.com/a");
        user.works("", "git remote set-url origin https://example.com/b");
        user.ok("git remote set-url origin https://me:$SECRET@example.com/a");
        user.refused("pinfold keep --force .git/config", &["remove a secret"]);
    });
}
