//! `pinfold revoke`: a session is left with what it would have had without the grant.

use pinfold_tests::*;
use serde_json::json;

use crate::faults::Moments;
use crate::live_grants::{can, cannot, idle, within};

#[test]
fn what_is_revoked_is_out_of_reach_and_can_be_granted_again() {
    world(|world| {
        let user = world.user();
        let _server = Server::hello("127.0.0.1:8000", None);
        user.ok("mkdir ~/first ~/later; touch ~/first/a ~/later/a");
        idle(&user, "--read ~/first");
        user.ok("pinfold allow --write ~/later; pinfold allow localhost:8000");
        let listed = user.ok("pinfold allow --list");
        assert_has(
            &listed,
            &[
                "read   /home/user30000/first",
                "write  /home/user30000/later",
                "host   localhost:8000",
            ],
        );
        for (subject, option, script) in [
            ("~/first", "--read", "cat ~/first/a"),
            ("~/later", "--write", "touch ~/later/a"),
            ("localhost:8000", "", "curl -sf http://localhost:8000/"),
        ] {
            can(&user, script);
            user.ok(&format!("pinfold revoke {subject}"));
            cannot(&user, script);
            user.refused(&format!("pinfold revoke {subject}"), &["has not been granted"]);
            user.ok(&format!("pinfold allow {option} {subject}"));
            can(&user, script);
        }
        assert_eq!(user.events("s").iter().filter(|it| it["kind"] == "revoke").count(), 3);
    });
}

fn with_a_hook_in_dotfiles(world: &TestHost) -> User {
    let user = world.user().with_claude();
    let hook = json!([{"hooks": [{"type": "command", "command": "sh ~/dotfiles/guard.sh"}]}]);
    user.write("../.claude/settings.json", json!({"hooks": {"PreToolUse": hook}}).to_string());
    user
}

#[test]
fn a_revoke_gives_back_what_the_session_had_before_the_grant() {
    world(|world| {
        let user = with_a_hook_in_dotfiles(world);
        user.ok("mkdir -p ~/dotfiles ~/tools/bin ~/data/out; touch ~/dotfiles/{guard.sh,notes} ~/data/out/a
                 cp /bin/true ~/tools/bin/own; echo TOKEN=$SECRET >~/data/out/.env");
        let path = format!("{}/tools/bin:/opt/pinfold:/usr/bin:/bin", user.home.display());
        idle(&user.with("PATH", path), "--profile claude --read ~/data");
        let usual = "cat ~/dotfiles/guard.sh ~/data/out/a ~/data/out/.env; own";
        for (place, script) in [
            ("~/tools", "touch ~/tools/bin/new"),
            ("~/dotfiles", "cat ~/dotfiles/notes"),
            ("~/tools/bin", "touch ~/tools/bin/own"),
            ("~/data/out", "touch ~/data/out/a"),
        ] {
            user.ok(&format!("pinfold allow --write {place}"));
            can(&user, script);
            assert_has(
                &user.run(&format!("pinfold allow --read {place}")).err,
                &["can still write"],
            );
            assert_lacks(&revoke(&user, place), &["empty"]);
            cannot(&user, script);
            assert_lacks(&can(&user, usual), &[SECRET]);
        }
        assert_eq!(user.json("pinfold allow --list").as_array().unwrap().len(), 1);
        user.refused("pinfold allow --read ~/tools --read ~/dotfiles", &["once for each"]);
        assert_has(&user.run("pinfold revoke ~/data").err, &["finds ~/data empty"]);
        user.ok("pinfold allow --write ~/data/out; pinfold revoke ~/data/out");
        cannot(&user, "cat ~/data/out/a");
    });
}

#[test]
fn a_session_cannot_choose_what_a_revoke_gives_back() {
    world(|world| {
        let user = with_a_hook_in_dotfiles(world);
        user.ok("mkdir -p ~/dotfiles/skills; touch ~/dotfiles/{guard.sh,notes}; ln -s ~/dotfiles/skills ~/.claude");
        user.ok("echo TOKEN=$SECRET >~/dotfiles/.env");
        idle(&user, "--profile claude");
        for (plant, is_told) in [("ln -s .. skills/all", false), ("ln -sf .env guard.sh", true)] {
            user.ok("pinfold allow --write ~/dotfiles");
            can(&user, &format!("cd ~/dotfiles; cat notes; {plant}"));
            assert_eq!(
                user.run("pinfold revoke ~/dotfiles").err.contains("empty"),
                is_told,
                "{plant}"
            );
            cannot(&user, "cat ~/dotfiles/notes || cat ~/dotfiles/skills/all/notes");
            assert_lacks(&within(&user, "cat ~/dotfiles/guard.sh ~/dotfiles/.env").out, &[SECRET]);
        }
    });
}

/// Returns what the user is told.
#[track_caller]
fn revoke(user: &User, path: &str) -> String {
    let done = user.run(&format!("pinfold revoke {path}"));
    assert_eq!(done.code, 0, "{path}\n{}", done.err);
    done.err
}

fn listed(user: &User) -> Vec<String> {
    let grants = user.json("pinfold allow --list");
    let home = user.home.to_str().unwrap();
    let path = |grant: &serde_json::Value| grant["id"].as_str().unwrap().replace(home, "~");
    grants.as_array().unwrap().iter().map(path).collect()
}

#[test]
fn nothing_is_left_of_nested_grants_above_the_workspace() {
    world(|world| {
        let mut user = world.user();
        user.ok("mkdir -p ~/src/org/other; touch ~/src/org/other/a; git init -q ~/src/org/app");
        user.project = user.home.join("src/org/app");
        user.write(
            "../../../.config/pinfold/profiles/still.toml",
            "extends = 'base'\nfiles.read_only_workspace = true",
        );
        for options in ["", "--profile still"] {
            idle(&user, &format!("{options} --read ~/src"));
            user.ok("pinfold allow --write ~/src/org");
            can(&user, "touch ../other/a");
            assert_has(&revoke(&user, "~/src/org"), &["can still read ~/src/org", "has ~/src"]);
            can(&user, "cat ../other/a");
            cannot(&user, "touch ../other/a");
            revoke(&user, "~/src");
            cannot(&user, "cat ~/src/org/other/a || cat ../other/a");
            can(&user, "test -d ~/src/org/app/.git");
            user.ok("pinfold stop s");
        }
    });
}

#[test]
fn a_grant_that_was_moved_aside_stays_listed() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p ~/data/sets; touch ~/data/sets/a");
        for path in ["~/data/sets", "~/data/sets/a"] {
            idle(&user, "");
            user.ok(&format!("pinfold allow --always --read {path}"));
            can(&user, "mv ~/data ~/moved");
            user.refused("pinfold allow --read ~/data", &["has been moved"]);
            user.refused(&format!("pinfold revoke {path}"), &["pinfold stop", "everywhere else"]);
            assert_eq!(listed(&user), [path]);
            can(&user, "mv ~/moved ~/data");
            user.ok("pinfold allow --read ~/data; pinfold stop s");
        }
    });
}

#[test]
fn a_secret_in_a_granted_directory_is_granted_and_revoked_by_itself() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/other; printf 'PORT=1\\nTOKEN=%s\\n' $SECRET >~/other/.env");
        idle(&user, "--read ~/other --read ~/other/.env");
        for save in ["true", "sed -i s/T=1/T=2/ ~/other/.env", "true"] {
            assert_eq!(listed(&user), ["~/other", "~/other/.env"]);
            user.ok(save);
            assert_has(&can(&user, "cat ~/other/.env"), &[SECRET]);
            revoke(&user, "--read ~/other/.env");
            let seen = can(&user, "cat ~/other/.env");
            assert_has(&seen, &["PORT="]);
            assert_lacks(&seen, &[SECRET]);
            user.ok("pinfold allow --read ~/other/.env");
        }
    });
}

#[test]
fn the_projects_secrets_are_masked_again() {
    world(|world| {
        let user = world.user();
        user.ok("printf 'PORT=1\\nTOKEN=%s\\n' $SECRET >.env");
        idle(&user, "");
        for save in ["true", "sed -i s/T=1/T=2/ .env; pinfold held"] {
            user.ok(&format!("pinfold allow --read .env; {save}"));
            wait_until("it has the file", || can(&user, "cat .env").contains(SECRET));
            revoke(&user, ".env");
            let seen = can(&user, "echo MORE=1 >>.env; cat .env");
            assert_has(&seen, &["PORT=", "stand-in", "MORE=1"]);
            assert_lacks(&seen, &[SECRET]);
        }
        user.ok("sed -i s/T=2/T=3/ .env; pinfold held");
        assert_lacks(&can(&user, "cat .env"), &[SECRET]);
        user.ok("pinfold stop s");
        assert_has(&user.read(".env"), &["PORT=3", SECRET]);

        idle(&user, "--read .env");
        assert_has(&can(&user, "cat .env"), &[SECRET]);
        revoke(&user, ".env");
        assert_lacks(&can(&user, "cat .env"), &[SECRET]);
    });
}

#[test]
#[ignore = "needs root"]
fn a_file_that_was_masked_late_can_be_granted_and_stays_masked_otherwise() {
    world(|world| {
        let _daemon = world.daemon();
        let user = world.user();
        user.ok("mkdir -p ~/data/out");
        idle(&user, "--read ~/data");
        user.ok("pinfold allow --write ~/data/out; echo TOKEN=$SECRET | tee .env >~/data/out/.env");
        wait_until("both are masked", || !can(&user, "cat .env ~/data/out/.env").contains(SECRET));
        user.ok("pinfold allow --read .env; echo MORE=1 >>.env; pinfold held");
        assert_has(&can(&user, "cat .env"), &[SECRET, "MORE=1"]);
        revoke(&user, ".env");
        revoke(&user, "~/data/out");
        assert_lacks(&can(&user, "cat .env ~/data/out/.env"), &[SECRET]);
    });
}

#[test]
#[ignore = "needs root"]
fn a_new_secret_in_the_place_of_a_revoked_one_is_masked() {
    world(|world| {
        let _daemon = world.daemon();
        let user = world.user();
        user.ok("mkdir web; echo TOKEN=$SECRET >web/.env");
        idle(&user, "");
        user.ok("pinfold allow --read web/.env");
        can(&user, "chmod 0 web");
        revoke(&user, "web/.env");
        assert_has(&can(&user, "chmod 755 web; cat web/.env"), &["stand-in"]);
        user.ok(
            "pinfold allow --read web/.env; rm web/.env; pinfold revoke web/.env; echo TOKEN=$SECRET-2 >web/.env",
        );
        wait_until("it is masked", || can(&user, "cat web/.env").contains("stand-in"));
    });
}

#[test]
fn a_saved_grant_is_taken_from_the_projects_other_work_trees() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/data ~/apart; git worktree add -q ../fix; echo TOKEN=$SECRET | tee .env >../fix/.env
                 pinfold allow --always --write ~/data; pinfold allow --always --read .env");
        idle(&user, "--workspace ~/fix");
        user.detach("--name apart --workspace ~/apart --write ~/data", "sleep 600");
        assert_has(&can(&user, "touch ~/data/a; cat ~/fix/.env"), &[SECRET]);
        user.ok("pinfold revoke ~/data; pinfold revoke .env");
        cannot(&user, "touch ~/data/a");
        assert_lacks(&can(&user, "cat ~/fix/.env"), &[SECRET]);
        user.ok("pinfold exec apart -- touch ~/data/a");
    });
}

#[test]
fn a_directory_that_the_user_has_replaced_can_be_granted_again_and_revoked() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p ~/data/out ~/build; touch ~/data/log");
        idle(&user, "--read ~/data --write ~/data/out --write ~/data/log --write ~/build");
        user.ok("mkdir ~/new; rmdir ~/build; mv ~/new ~/build; pinfold allow --write ~/build");
        can(&user, "touch ~/build/a");
        user.ok("rm ~/build/a; rmdir ~/build; pinfold revoke ~/build");

        user.ok("sed -i s/a/b/ ~/data/log");
        wait_until("it can write the new file", || within(&user, "echo a >>~/data/log").code == 0);
        user.ok("pinfold revoke ~/data/log; rmdir ~/data/out; mkdir ~/data/more; pinfold allow --write ~/data/more; rmdir ~/data/more");
        assert_has(&revoke(&user, "~/data/more"), &["is gone"]);
        cannot(&user, "echo a >>~/data/log");
        assert_has(&revoke(&user, "~/data"), &["also lost its grant of ~/data/out"]);
        cannot(&user, "cat ~/data/log");
        assert_eq!(listed(&user), [""; 0]);
    });
}

#[test]
fn nothing_under_a_revoked_repository_stays_writable() {
    world(|world| {
        let user = world.user();
        user.ok("git init -q ~/other; mkdir ~/other/.claude; echo TOKEN=$SECRET >~/other/.env");
        idle(&user, "--write ~/other");
        can(&user, "touch ~/other/.claude/notes.md");
        revoke(&user, "~/other");
        assert_eq!(can(&user, "find ~/other -mindepth 1"), "");
    });
}

#[test]
fn the_mount_that_is_left_behind_shows_no_secret() {
    world(|world| {
        let mut user = world.user();
        user.ok("git init -q ~/src/org/app; echo TOKEN=$SECRET >~/src/org/app/.env; touch ~/src/a");
        user.project = user.home.join("src/org/app");
        for change in ["revoke ~/src", "allow --write ~/src"] {
            let look = "cat /dev/fd/7/a; cat /dev/fd/7/org/app/.env .env >seen || true";
            let session = user.pause("--read ~/src --read ~/src/org", "exec 7<~/src", look);
            user.ok(&format!("pinfold {change}"));
            assert_eq!(user.resume(session), 0);
            assert_has(&user.read("seen"), &["stand-in"]);
            assert_lacks(&user.read("seen"), &[SECRET]);
        }
    });
}

#[test]
fn what_was_kept_from_a_session_stays_so_where_a_new_plan_does_not_look() {
    world(|world| {
        let user = world.user();
        let uid = if user.is_real() { user.uid } else { 0 };
        world.administer(&format!("install -d -o {uid} /opt/app"));
        user.ok("mkdir /opt/app/tmp; echo TOKEN=$SECRET | tee /opt/app/.env >/opt/app/tmp/a; touch /opt/app/a");
        user.write(
            "../.config/pinfold/profiles/own.toml",
            "extends = 'base'\nfiles.scratch = ['/opt/app/tmp']",
        );
        idle(&user, "--profile own --write /opt/app");
        revoke(&user, "/opt/app");
        assert_eq!(can(&user, "cat /opt/app/a /opt/app/.env; ls /opt/app/tmp"), "");
    });
}

#[test]
fn a_private_copy_does_not_come_back_after_its_directory_was_revoked() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p ~/d/a; echo TOKEN=$SECRET >~/d/a/.env");
        idle(&user, "--read ~/d --write ~/d/a");
        can(&user, "echo MORE=1 >>~/d/a/.env");
        user.ok("pinfold revoke ~/d/a; pinfold allow --read ~/d/a/.env; pinfold revoke ~/d/a/.env");
        cannot(&user, "echo MORE=2 >>~/d/a/.env");
        assert_lacks(&can(&user, "cat ~/d/a/.env"), &[SECRET]);
    });
}

/// The session has the access of the innermost listed grant around each place, whatever came before.
#[test]
fn any_order_of_grants_and_revokes_leaves_just_what_is_listed() {
    const PLACES: [&str; 5] = ["~/d", "~/d/a", "~/d/a/deep", "~/d/a/deep/file", "~/d/b"];
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p ~/d/a/deep ~/d/b; for it in ~/d{,/a,/a/deep,/b}; do
                   touch $it/file; echo TOKEN=$SECRET >$it/.env; done");
        let files = PLACES.map(|it| format!("{}/file", it.trim_end_matches("/file")));
        let probe = format!(
            "for it in {}; do if ! grep -qs '' $it; then echo none; elif echo 2>/dev/null >>$it; then echo write;
             else echo read; fi; done; cat ~/d{{,/a,/a/deep,/b}}/.env 2>/dev/null | grep -v stand-in || true",
            files.join(" ")
        );
        user.ok(&format!("echo | tee {}", files.join(" ")));
        let mut random = Moments::default();
        for start in ["", "--read ~/d --write ~/d/a/deep", "--write ~/d --read ~/d/a --read ~/d/b"]
        {
            idle(&user, start);
            let mut steps = vec![start.to_string()];
            for _ in 0..25 {
                let place = PLACES[random.below(PLACES.len())];
                let step = match random.below(3) {
                    _ if listed(&user).iter().any(|it| it == place) && random.below(3) > 0 => {
                        "revoke"
                    }
                    0 => "allow --write",
                    _ => "allow --read",
                };
                steps.push(format!("{step} {place}"));
                let others = || listed(&user).into_iter().filter(|it| it != place);
                let before: Vec<String> = others().collect();
                let done = user.run(&format!("pinfold {step} {place}"));
                assert_eq!(others().collect::<Vec<_>>(), before, "{steps:?}");
                assert_eq!(done.code, 0, "{steps:?}\n{}", done.err);

                let grants = user.json("pinfold allow --list");
                let seen = can(&user, &probe);
                assert_eq!(seen.lines().count(), files.len(), "{steps:?}\n{seen}");
                for (file, access) in files.iter().zip(seen.lines()) {
                    let file = user.home.join(&file[2..]);
                    let mut around = grants.as_array().unwrap().iter();
                    let innermost = around.rfind(|it| file.starts_with(it["id"].as_str().unwrap()));
                    let granted = innermost.map_or("none", |it| it["kind"].as_str().unwrap());
                    // A revoke never gives more: what was read-only in a writable directory stays so.
                    let may_stay_read_only = granted == "write"
                        && steps.iter().filter_map(|it| it.strip_prefix("revoke ~/")).any(|it| {
                            let revoked = user.home.join(it);
                            let outer = innermost.unwrap()["id"].as_str().unwrap();
                            file.starts_with(&revoked)
                                && revoked.parent().unwrap().starts_with(outer)
                        });
                    let is_right = access == granted || (access == "read" && may_stay_read_only);
                    assert!(is_right, "{file:?}: {access}, and not {granted}, after {steps:?}");
                }
            }
            user.ok("pinfold stop s");
        }
    });
}

#[test]
fn why_and_revoke_name_the_grant_that_covers_a_path_or_a_host() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/lib ~/library; touch ~/lib/a");
        idle(&user, "");
        user.ok("pinfold allow --read ~/lib; pinfold allow a.example.com");
        let why = |subject: &str| user.run(&format!("pinfold why {subject}")).out;
        for subject in ["~/lib/a", "../lib", "a.example.com", "https://a.example.com/page"] {
            assert_has(&why(subject), &["not allowed", "the running session"]);
        }
        for subject in ["~/library", "b.example.com", "a.example.com:22"] {
            assert_lacks(&why(subject), &["the running session"]);
        }
        user.refused("pinfold revoke ~/lib/a", &["as a part of", "/lib\n"]);
        user.refused("pinfold revoke ~/library", &["has not been granted here"]);
        assert_lacks(
            &user.run("cd ~/lib; pinfold why --workspace ~/project b.example.com").out,
            &["running"],
        );
        user.ok("pinfold allow --always b.example.com");
        assert_has(&why("b.example.com"), &["you have allowed it"]);
    });
}
