//! P1: a session reads only its workspace, system files, toolchains and what it was granted.

use pinfold_tests::*;

#[test]
fn the_rest_of_the_host_is_absent_until_granted() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/.ssh ~/other; echo $SECRET | tee ~/.ssh/id ~/other/notes /tmp/note /var/tmp/note /dev/shm/note
                 ln -s ~/other link");
        for path in ["~/.ssh/id", "~/other/notes", "/tmp/note", "/var/tmp/note", "/dev/shm/note"] {
            user.needs(&format!("--read {path}"), &format!("grep -q {SECRET} {path}"));
            user.needs(&format!("--read {path}"), &format!("stat {path}"));
        }
        user.needs("--read ~/other", "cat link/notes");
    });
}

#[test]
fn toolchains_come_along_read_only_and_without_their_tokens() {
    world(|world| {
        let user = world.user();
        user.ok(r#"tool() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\n%s\n' "$2" >"$1"; chmod +x "$1"; }
            cd ~
            tool .rustup/toolchains/x/bin/cargo 'echo cargo'; tool .cargo/bin/rustup 'exec ~/.rustup/toolchains/x/bin/cargo'
            ln -s rustup .cargo/bin/cargo
            tool .pyenv/versions/3/bin/python 'echo python'; tool .pyenv/shims/python 'exec ~/.pyenv/versions/3/bin/python'
            tool .nvm/versions/node/v1/lib/node 'echo node'; mkdir .nvm/versions/node/v1/{bin,etc}
            ln -s ../lib/node .nvm/versions/node/v1/bin/node
            tool .local/share/pipx/venvs/lint/bin/lint 'echo lint'; mkdir .local/bin .local/share/keyrings
            ln -s ~/.local/share/pipx/venvs/lint/bin/lint .local/bin/lint
            echo $SECRET | tee .cargo/credentials.toml .pyenv/versions/3/pip.conf .nvm/versions/node/v1/etc/npmrc .local/share/keyrings/login"#);
        let home = user.home.display();
        let path = format!(
            "{home}/.cargo/bin:{home}/.pyenv/shims:{home}/.nvm/versions/node/v1/bin:{home}/.local/bin:{home}"
        );
        let user = user.with("PATH", format!("{path}:/opt/pinfold:/usr/bin:/bin"));
        assert_eq!(user.works("", "cargo; python; node; lint"), "cargo\npython\nnode\nlint");
        user.only_outside("", &format!("grep -r {SECRET} ~"));
        user.only_outside("", "touch ~/.cargo/bin/new");
        user.only_outside("", "touch ~/.pyenv/versions/new");
        user.works("", "mkdir ~/.cargo/registry");
    });
}

#[test]
fn a_link_planted_on_the_path_shows_nothing() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p ~/private .venv; echo $SECRET >~/private/tool; chmod +x ~/private/tool; ln -s ~/private .venv/bin");
        let with = |first: &str| {
            user.with("PATH", format!("{}/{first}:/opt/pinfold:/usr/bin", user.home.display()))
        };
        assert_ne!(with("project/.venv/bin").inside("", "cat ~/private/tool").code, 0);
        // Nor to a later session in another workspace.
        user.ok("mkdir ~/other");
        assert_ne!(
            with("project/.venv/bin").inside("--workspace ~/other", "cat ~/private/tool").code,
            0
        );
        with("private").works("", "cat ~/private/tool");
    });
}

#[test]
fn git_configuration_comes_along_without_its_credentials() {
    world(|world| {
        let user = world.user();
        user.ok(r#"git config --global http.extraHeader "Authorization: $SECRET"; git config --global github.token $SECRET
            git config --global gitlab.pat $SECRET
            git config --global "url.https://$SECRET@example.com/.insteadOf" https://example.com/
            git config --global commit.gpgsign true; git config --global core.excludesFile '~/ignored'; echo '*.log' >~/ignored
            git config --global includeIf.gitdir:~/project/.path '~/work.inc'
            git config -f ~/work.inc user.email work@example.com; git config -f ~/work.inc sendemail.smtpPass $SECRET"#);
        user.only_outside("", &format!("git config --list | grep {SECRET}"));
        assert_eq!(
            user.works(
                "",
                "touch a b.log; git add -A; git commit -qm a; git show --format=%ae --name-only"
            ),
            "work@example.com\n\na"
        );
    });
}

#[test]
fn git_ignores_what_the_include_that_applies_here_says() {
    world(|world| {
        let user = world.user();
        user.ok("echo '*.mine' >~/ignored; echo '*.work' >~/work-ignored; touch a.mine b.work
            git config --global core.excludesFile '~/ignored'; git config --global trailer.sign.key Signed
            git config -f ~/work.inc core.excludesFile '~/work-ignored'");
        for (directory, untracked) in [("work", "?? b.work"), ("project", "?? a.mine")] {
            user.ok(&format!(
                "git config --global includeIf.gitdir:~/{directory}/.path '~/work.inc'"
            ));
            assert_eq!(user.ok("git status --porcelain"), untracked);
            assert_eq!(user.works("", "git status --porcelain"), untracked);
        }
        assert_eq!(user.works("", "git config trailer.sign.key"), "Signed");

        user.ok("git config --global includeIf.onbranch:other.path '~/other.inc'
            git config -f ~/other.inc core.excludesFile '~/ignored'");
        assert_has(&user.inside("", "true").err, &["~/ignored", "only on some branches"]);
    });
}

#[test]
fn an_untracked_env_file_is_hidden_with_a_notice() {
    world(|world| {
        let user = world.user();
        user.ok("echo A=$SECRET | tee .env .env.local; echo A=1 | tee .env.example .env.test; git add .env.test");
        assert_has(&user.inside("", "true").err, &[".env.local", "--read .env"]);
        user.needs("--read .env", &format!("grep {SECRET} .env"));
        user.works("", "grep A .env.example; grep A .env.test; git add -A; git commit -qm all");
        assert_lacks(&user.ok("git ls-files"), &[".env\n", ".env.local"]);
        // Tracking the empty stand-in does not reveal the file to the next session.
        user.works("", "git update-index --add --cacheinfo 100644,$(git hash-object -w --stdin </dev/null),.env");
        user.only_outside("", &format!("grep {SECRET} .env"));
    });
}

#[test]
fn a_mask_comes_back_when_the_host_replaces_the_file() {
    world(|world| {
        let user = world.user();
        user.ok("echo OLD=old >.env");
        let session = user.pause("", "", "until grep -q NEW=pinfold .env; do sleep 0.02; done");
        user.ok("echo NEW=$SECRET >new; mv new .env");
        assert_eq!(user.resume(session), 0);
        assert_has(&user.read(".env"), &[SECRET]);
        assert_has(&user.read("../session.err"), &[".env was replaced from outside"]);
    });
}

#[test]
fn a_mask_comes_back_behind_a_directory_that_the_session_has_closed() {
    world(|world| {
        let user = world.user();
        user.ok("echo OLD=old >.env");
        let wait = "until grep -q NEW=pinfold .env; do sleep 0.02; done";
        let session = user.pause("", "chmod 000 ~", wait);
        user.ok("echo NEW=$SECRET >new; mv new .env");
        assert_eq!(user.resume(session), 0);
        assert_has(&user.read("../session.err"), &["is masked again"]);
    });
}

#[test]
#[ignore = "needs root"]
fn roots_mask_comes_back_and_root_is_told_if_a_closed_directory_prevents_that() {
    world(|world| {
        let root = world.root();
        for (before, notice) in [("", "is masked again"), ("chmod 000 ~", "closed directory")] {
            root.ok("echo OLD=old >.env");
            let session = root.pause("", before, "");
            root.ok("echo NEW=$SECRET >new; mv new .env");
            wait_until(notice, || root.read("../session.err").contains(notice));
            assert_eq!(root.resume(session), 0);
        }
    });
}

#[test]
fn a_mask_comes_back_after_the_init_was_slow_to_answer() {
    world(|world| {
        let user = world.user();
        user.ok("echo OLD=old >.env");
        let wait = "until grep -q NEW=pinfold .env; do sleep 0.02; done";
        let session = user.pause(
            "",
            "if prlimit --pid 1 --nofile=3:3; then exit 1; fi; prlimit --pid $$",
            wait,
        );
        let init = user.ok("pgrep -ou $UID pinfold-init");
        user.ok(&format!("kill -STOP {init}; echo NEW=$SECRET >new; mv new .env"));
        wait_until("it is told", || user.read("../session.err").contains("slow to answer"));
        user.ok(&format!("kill -CONT {init}"));
        assert_eq!(user.resume(session), 0);
    });
}

#[test]
fn a_deep_mask_costs_one_mount_for_each_directory_above_it() {
    world(|world| {
        let user = world.user();
        let count = || user.works("", "wc -l </proc/self/mountinfo").parse::<usize>().unwrap();
        user.ok("echo A=$SECRET >.env");
        let shallow = count();
        let deep = "d/".repeat(40);
        user.ok(&format!("mkdir -p {deep}; mv .env {deep}"));
        assert!(count() <= shallow + 40, "{} beside {shallow}", count());
        user.only_outside("", &format!("grep {SECRET} {deep}.env"));
        for directory in ["d", "d/d/d", &deep] {
            assert_has(&user.inside("", &format!("mv {directory} moved")).err, &["busy"]);
        }
    });
}

#[test]
fn a_running_session_keeps_its_toolchain_when_a_link_to_it_is_switched() {
    world(|world| {
        let user = world.user();
        user.ok(r#"for version in 1 2; do
                bin=~/.nvm/versions/node/v$version/bin; mkdir -p $bin
                printf '#!/bin/sh\necho v%s\n' $version >$bin/node; chmod +x $bin/node
            done
            ln -s ~/.nvm/versions/node/v1 ~/current"#);
        let path = format!("{}/current/bin:/opt/pinfold:/usr/bin:/bin", user.home.display());
        let user = user.with("PATH", path);
        let session = user.pause("", "", "node >first");
        user.ok("ln -sfn ~/.nvm/versions/node/v2 ~/current");
        assert_eq!(user.works("", "node"), "v2");
        assert_eq!(user.resume(session), 0);
        assert_eq!(user.read("first"), "v1\n");
    });
}

#[test]
fn what_a_profile_hides_cannot_be_renamed_into_view() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p config/deep vault; echo $SECRET | tee config/deep/secrets.yml vault/key");
        user.write("../p.toml", "[files]\nhide = ['config/deep/secrets.yml', 'vault/']");
        let options = "--profile ~/p.toml";
        user.only_outside(options, &format!("grep -r {SECRET} ."));
        for attempt in [
            "mv config moved",
            "mv config/deep moved",
            "rm config/deep/secrets.yml",
            "touch vault/new",
        ] {
            assert_ne!(user.inside(options, attempt).code, 0, "{attempt}");
        }
        user.works(
            options,
            "touch config/a; python3 -c 'import os; os.rename(\"config/a\", \"a\")'",
        );
        user.works("", "mv config moved");
    });
}

#[test]
fn a_grant_does_not_follow_a_link_that_a_session_planted() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/private");
        user.works("", "ln -s ~/private out");
        user.refused(
            "pinfold run --write out -- echo ran",
            &["~/project/out", "a link that a session could have made"],
        );
        user.works("--write ~/private", "touch out/a");
    });
}

#[test]
fn a_git_directory_is_given_only_if_it_points_back() {
    world(|world| {
        let user = world.user();
        user.ok("git worktree add -q ../linked; mkdir ~/forged ~/forged2
                 echo \"gitdir: $HOME/project/.git\" >~/forged/.git; cp ../linked/.git ~/forged2/.git");
        let read = "cat ~/project/.git/config";
        user.works("--workspace ~/linked", read);
        for forged in ["forged", "forged2"] {
            let done = user.inside(&format!("--workspace ~/{forged}"), read);
            assert_ne!(done.code, 0);
            assert_has(&done.err, &["does not point back"]);
        }
    });
}

#[test]
fn borrowed_objects_are_named_and_not_granted() {
    world(|world| {
        let user = world.user();
        user.ok("git clone -q --shared . ~/borrower");
        let done = user.inside("--workspace ~/borrower", "git log");
        assert_ne!(done.code, 0);
        assert_has(&done.err, &["--read ~/project/.git/objects"]);
        assert_eq!(
            user.inside("--workspace ~/borrower --read ~/project/.git/objects", "git log").err,
            ""
        );
    });
}

#[test]
fn configuration_that_a_session_can_write_shows_nothing_and_runs_nothing() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/.claude ~/private; echo $SECRET | tee ~/private/a.sh ~/private/pem
                 ln -s ~/project/settings.json ~/.claude; ln -s ~/project/npmrc ~/.npmrc; echo cafile=$HOME/private/pem >npmrc");
        user.write("settings.json", r#"{"apiKeyHelper": "touch ~/ran; echo k", "statusLine": {"command": "sh ~/private/a.sh"}}"#);
        let read = format!("grep -r {SECRET} ~/private");
        assert_ne!(user.inside("--profile claude", &read).code, 0);
        user.ok("test ! -e ~/ran; cp --remove-destination settings.json ~/.claude");
        user.works("--profile claude", &read);
        user.ok("test -e ~/ran");
    });
}
