//! Git's hooks, included files and signing, where they depend on what lies outside the workspace.

use pinfold_tests::*;

const COMMIT: &str = "git commit -q --allow-empty -m a";

/// A hook that lets the commit through, and a secret that lies beside it.
const CHECK: &str = "mkdir -p ~/checks; printf '#!/bin/sh\\necho checked >&2\\n' >~/checks/scan; chmod +x ~/checks/scan
    echo $SECRET >~/checks/secret";

const OFFICE: &str =
    "printf '[user]\\nemail = office@example.com\\n[http]\\nextraHeader = %s\\n' $SECRET >~/office";

const SIGNING_KEY: &str = "mkdir ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/sign";

fn outside_hooks_run(world: &TestHost) {
    for setup in [
        "ln -s ~/checks/scan .git/hooks/pre-commit",
        "ln -s ../../../checks/scan .git/hooks/commit-msg; ln -s commit-msg .git/hooks/pre-push",
        "ln -s checks ~/link; ln -s ~/link/scan .git/hooks/pre-commit",
        "mkdir ~/hooks; ln -s ../checks/scan ~/hooks/pre-commit; rm -r .git/hooks; ln -s ~/hooks .git/hooks",
        "mkdir ~/hooks; ln -s ../checks/scan ~/hooks/pre-commit; git config --global core.hooksPath '~/hooks'",
        "cp ~/checks/scan ~/checks/pre-commit; git config core.hooksPath ../checks",
        "mkdir ~/hooks; cp ~/checks/scan ~/hooks/lib; printf '#!/bin/sh\\n. ${0%%/*}/lib\\n' >~/hooks/pre-commit
         chmod +x ~/hooks/*; git config -f ~/more core.hooksPath ~/hooks; git config include.path ~/more",
        "mkdir .git/hooks/pre-commit.d; ln -s ~/checks/scan .git/hooks/pre-commit.d/a
         printf '#!/bin/sh\\nrun-parts $0.d\\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit",
    ] {
        let user = world.user();
        user.ok(&format!("{CHECK}; {setup}"));
        assert_eq!(user.run(COMMIT).err.trim(), "checked", "{setup}");
        let done = user.inside("", &format!("{COMMIT}; test ! -e ~/checks/secret"));
        assert_eq!((done.code, done.err.as_str()), (0, "checked"), "{setup}");
    }
}

#[test]
fn a_hook_outside_the_workspace_runs_and_shows_nothing_beside_it() {
    world(outside_hooks_run);
}

#[test]
#[ignore = "needs root"]
fn so_it_does_under_the_daemon() {
    world(|world| {
        let _daemon = world.daemon();
        outside_hooks_run(world);
    });
}

#[test]
fn it_runs_in_a_review_a_second_session_a_linked_tree_and_a_submodule() {
    world(|world| {
        let user = world.user();
        user.ok(&format!(
            "{CHECK}; git clone -q . ~/lib; git -c protocol.file.allow=always submodule -q add ~/lib; git commit -qm lib
             ln -s ~/checks/scan .git/modules/lib/hooks/pre-commit"
        ));
        assert_eq!(user.inside("", &format!("cd lib; {COMMIT}")).err, "checked");
        user.ok("rm .git/modules/lib/hooks/pre-commit; ln -s ~/checks/scan .git/hooks/pre-commit; git worktree add -q ../tree");
        assert_has(&user.inside("--review", COMMIT).err, &["checked"]);
        user.detach("", "read");
        assert_eq!(user.inside("", COMMIT).err, "checked");
        assert_eq!(user.inside("--workspace ../tree", COMMIT).err, "checked");
    });
}

#[test]
fn the_program_of_a_configured_hook_is_shown() {
    world(|world| {
        // Only a recent git runs these, so the test runs the line as that would.
        let run = "sh -c \"$(git config hook.scan.command)\"; test ! -e ~/checks/secret";
        for setup in [
            "git config hook.scan.command '~/checks/scan ~/checks/secret'",
            "cp ~/checks/scan ~/checks/a.sh; chmod -x ~/checks/a.sh; git config --global hook.scan.command 'sh \"$HOME/checks/a.sh\"'",
        ] {
            let user = world.user();
            user.ok(&format!("{CHECK}; {setup}"));
            let done = user.inside("", run);
            assert_eq!((done.code, done.err.as_str()), (0, "checked"), "{setup}");
        }
    });
}

#[test]
fn a_hook_that_cannot_be_shown_fails_and_names_the_fix() {
    world(|world| {
        for (setup, path) in [
            // The project, and so a session, chooses where this one leads.
            ("ln -s ~/checks/scan tool; ln -s ../../tool .git/hooks/pre-commit", "~/checks/scan"),
            (
                "mkdir .githooks; ln -s ~/checks/scan .githooks/pre-commit; git config core.hooksPath .githooks",
                "~/checks/scan",
            ),
            ("mv ~/checks ~/.ssh; ln -s ~/.ssh/scan .git/hooks/pre-commit", "~/.ssh/scan"),
            ("sed -i 1d ~/checks/scan; ln -s ~/checks/scan .git/hooks/pre-commit", "~/checks/scan"),
            (
                "mv ~/checks/scan ~/checks/pre-commit; git config -f shared core.hooksPath ~/checks; git config include.path ../shared",
                "~/checks/pre-commit",
            ),
        ] {
            let user = world.user();
            user.ok(&format!("{CHECK}; {setup}"));
            assert_eq!(user.inside("", &format!("! grep checked {path}")).err, "", "{setup}");
            let done = user.inside("", COMMIT);
            assert_ne!(done.code, 0, "{setup}");
            assert_has(&done.err, &["pinfold: the git hook", &format!("--read {path}")]);
            let granted = user.inside(&format!("--read {path}"), COMMIT);
            assert_eq!(granted.code, 0, "{setup}");
            assert_has(&granted.err, &["checked"]);
        }
    });
}

#[test]
fn what_a_session_wrote_shows_nothing_until_it_is_kept() {
    world(|world| {
        let user = world.user();
        user.ok(&format!("{CHECK}; {OFFICE}"));
        user.works(
            "",
            "ln -s ~/checks/scan .git/hooks/pre-commit; git config include.path ~/office",
        );
        user.works("", "test ! -e ~/checks/scan; test ! -e ~/office");
        user.ok("pinfold keep --all");
        user.works("", "grep checked ~/checks/scan; grep office ~/office");
    });
}

#[test]
fn nor_does_a_repository_that_a_running_session_has_made() {
    world(|world| {
        let user = world.user();
        user.ok(&format!("{CHECK}; {OFFICE}"));
        let plant = "git init -q a/b; cd a/b; ln -s ~/checks/scan .git/hooks/pre-commit; git config include.path ~/office; cd ../..";
        let session = user.pause("", plant, "");
        // Such a repository is judged when its session ends, so the host has both for now.
        user.ok("test -L a/b/.git/hooks/pre-commit; git -C a/b config include.path");
        let done = user.inside("--workspace a/b", "cat ~/checks/scan ~/office || :");
        assert_lacks(&done.out, &["checked", "office@"]);
        assert_has(&done.err, &["goes without ~/office", "--read ~/office"]);
        assert_eq!(user.resume(session), 0);
        user.ok("pinfold keep --all");
        assert_has(
            &user.works("--workspace a/b", "cat ~/checks/scan ~/office"),
            &["checked", "office@"],
        );
    });
}

#[test]
fn included_files_come_along_without_their_secrets() {
    world(|world| {
        for setup in [
            "git config include.path '~/office'",
            "git config include.path ../../office",
            "git config includeIf.onbranch:main.path ~/office",
            "mkdir ~/dot; git config -f ~/dot/first include.path ../office; ln -s dot ~/link; git config include.path ~/link/first",
            "git config extensions.worktreeConfig true; git config --worktree include.path ~/office",
            "git config --global includeIf.gitdir:./project/.path office",
        ] {
            let user = world.user();
            user.ok(&format!("{OFFICE}; {setup}"));
            assert_eq!(user.ok("git config user.email"), "office@example.com", "{setup}");
            let done =
                user.inside("", "git config user.email; git config --list; cat ~/office 2>&1 || :");
            assert_eq!(
                (done.out.lines().next(), &*done.err),
                (Some("office@example.com"), ""),
                "{setup}"
            );
            assert_lacks(&done.out, &[SECRET]);
        }
    });
}

#[test]
fn an_included_file_that_cannot_come_along_is_told_of() {
    world(|world| {
        for (setup, path) in [
            (
                "git config -f shared include.path ~/office; git config include.path ../shared",
                "~/office",
            ),
            ("ln -s ~/office shared; git config include.path ../shared", "~/office"),
            (
                "mkdir ~/.ssh; mv ~/office ~/.ssh; git config --global include.path ~/.ssh/office",
                "~/.ssh/office",
            ),
            (
                "printf '[default]\\nregion = office@example.com\\n' >~/office; git config include.path ~/office",
                "~/office",
            ),
        ] {
            let user = world.user();
            user.ok(&format!("{OFFICE}; {setup}"));
            let done = user.inside("", "git config --list");
            assert_lacks(&done.out, &["office@"]);
            assert_has(&done.err, &[&format!("--read {path}")]);
            let granted = user.inside(&format!("--read {path}"), "git config --list");
            assert_has(&granted.out, &["office@"]);
            assert_lacks(&granted.err, &["goes without"]);
        }
        // Where git would not read it, there is nothing to tell.
        let user = world.user();
        user.ok(&format!("{OFFICE}; mkdir ~/.ssh; mv ~/office ~/.ssh; git config --global includeIf.gitdir:~/other/.path ~/.ssh/office"));
        assert_eq!(user.inside("", "true").err, "");
    });
}

#[test]
fn a_condition_matches_through_a_link_as_it_does_outside() {
    world(|world| {
        for key in [
            "--global includeIf.gitdir:~/work/",
            "--global includeIf.gitdir/i:WORK/",
            "includeIf.gitdir:~/work/",
        ] {
            let user = world.user();
            user.ok(&format!("{OFFICE}; ln -s project ~/work; git config {key}.path ~/office"));
            for (place, email) in
                [("work", "office@example.com"), ("project", "tester@example.com")]
            {
                let both = format!(
                    "cd ~/{place}; git config user.email; pinfold run -- git config user.email"
                );
                assert_eq!(user.ok(&both), format!("{email}\n{email}"), "{key}");
            }
        }
    });
}

fn signs(user: &User, scope: &str) {
    user.ok(&format!(
        "{SIGNING_KEY}; git config {scope} gpg.format ssh; git config {scope} user.signingKey ~/.ssh/sign
         git config {scope} commit.gpgSign true; git config {scope} tag.gpgSign true"
    ));
}

#[test]
fn unsigned_commits_and_tags_are_named_when_they_are_made() {
    world(|world| {
        for scope in ["--global", "--local"] {
            let user = world.user();
            assert_eq!(user.inside("", COMMIT).err, "");
            signs(&user, scope);
            assert_eq!(user.inside("", "echo a >>README; git stash -q").err, "", "{scope}");

            let done = user.inside("", &format!("{COMMIT}; {COMMIT}; git tag -m v1 v1"));
            let id = &user.ok("git rev-parse HEAD")[..10];
            assert_has(&done.err, &[id, "tag v1 are not signed", "--with ssh-agent"]);
            assert_eq!(user.inside("", "echo b >b; git add b").err, "", "{scope}");

            // The command in the notice signs them.
            let fix = done.err.lines().find_map(|line| line.split_once("branch: ")).unwrap().1;
            user.ok(&format!("git reset -q --hard; {fix}"));
            assert_eq!(user.ok("git log --format=raw | grep -c ^gpgsig"), "2");
            assert_has(&user.inside("--review", COMMIT).err, &["is not signed"]);
        }
    });
}

#[test]
fn commits_that_were_fetched_or_signed_outside_are_not_named() {
    world(|world| {
        let user = world.user();
        signs(&user, "--global");
        user.ok("git clone -q . ~/other; git remote add other ~/other");
        let session = user.pause("--read ~/other", "", "git fetch -q other");
        user.ok(&format!("{COMMIT}; cd ~/other; git -c user.email=other@example.com commit -q --allow-empty --no-gpg-sign -m b"));
        assert_eq!(user.resume(session), 0);
        assert_eq!(user.ok("git log -1 --format=%s other/main; cat ~/session.err"), "b");
    });
}

#[test]
fn with_an_agent_a_repositorys_own_settings_sign() {
    world(|world| {
        let user = world.user();
        signs(&user, "--local");
        let commit =
            format!("pinfold run --with ssh-agent -- {COMMIT} 2>&1; git cat-file commit HEAD");
        let with_agent = format!("ssh-agent bash -ec 'ssh-add -q ~/.ssh/sign; {commit}'");
        let printed = user.ok(&with_agent);
        assert_has(&printed, &["BEGIN SSH SIGNATURE"]);
        assert_lacks(&printed, &["pinfold:"]);

        // An SSH agent is of no use for GnuPG's signatures.
        user.ok("git config gpg.format openpgp");
        assert_has(&user.ok(&with_agent), &["is not signed", "GnuPG"]);
    });
}

#[test]
fn a_session_cannot_switch_its_owners_signing_off() {
    world(|world| {
        let user = world.user();
        assert_eq!(user.inside("", "git config commit.gpgSign true").err, "");
        for change in ["commit.gpgSign false", "--unset commit.gpgSign"] {
            assert_has(
                &user.inside("", &format!("git config {change}")).err,
                &["held", "commit.gpgsign"],
            );
            assert_eq!(user.ok("git config commit.gpgSign; pinfold drop --all >/dev/null"), "true");
        }
    });
}

#[test]
fn all_of_it_holds_without_namespaces() {
    world(|world| {
        crate::reduced::as_a_container(world);
        let user = world.user();
        user.ok(&format!(
            "{CHECK}; {OFFICE}; ln -s ~/checks/scan .git/hooks/pre-commit; git config include.path '~/office'"
        ));
        signs(&user, "--local");
        let done = user.inside("--allow-reduced", COMMIT);
        assert_has(&done.err, &["no namespaces", "checked", "is not signed"]);
        assert_lacks(&done.err, &["private home"]);
        assert_eq!(user.ok("git log -1 --format=%ae"), "office@example.com");
    });
}

#[test]
fn what_a_profile_hides_stays_hidden_and_is_told_of() {
    world(|world| {
        let user = world.user();
        user.ok(&format!(
            "{CHECK}; {OFFICE}; ln -s ~/checks/scan .git/hooks/pre-commit; git config include.path '~/office'"
        ));
        user.write("../p.toml", "[files]\nhide = [\"~/checks\", \"~/office\"]\n");
        let read = "cat ~/checks/scan ~/office || :";
        assert_has(&user.inside("", read).out, &["checked", "office@"]);
        let done = user.inside("--profile ~/p.toml", read);
        assert_eq!(done.out, "");
        assert_has(&done.err, &["goes without ~/checks/scan", "goes without ~/office"]);
    });
}
