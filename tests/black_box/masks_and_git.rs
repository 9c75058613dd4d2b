//! What stands in for a masked file never reaches git's index, a commit or the real file.

use pinfold_tests::*;

use crate::reduced::as_a_container;

const HIDING: &str = "--profile ~/p.toml";

/// Runs git as a login shell or a hook finds it, without the wrapper that is first on PATH.
const NO_WRAPPER: &str = "PATH=${PATH#*:}";

/// `.env` is ignored, and `.env.test` is not. Both are untracked, and so are masked.
fn with_untracked_secrets(world: &TestHost) -> User {
    let user = world.user();
    user.ok("printf '.env*\\n!.env.test\\n' >.gitignore; git add -A; git commit -qm ignore
             echo KEY=$SECRET | tee .env .env.test");
    user
}

/// An executable file and a directory are tracked, and [`HIDING`] masks them.
fn with_tracked_secrets(world: &TestHost) -> User {
    let user = world.user();
    user.ok("mkdir -p deep/er vault/open; echo $SECRET | tee deep/er/key vault/key; echo a >vault/open/a
             chmod +x deep/er/key; git add -A; git commit -qm secrets; git tag start");
    user.write("../p.toml", "[files]\nhide = ['deep/er/key', 'vault']");
    user
}

/// The paths that the last commit changed.
fn committed(user: &User) -> String {
    user.ok("git show --format= --name-only | xargs")
}

/// The index has no entry with a flag, no intent to add, and no lock left on it.
fn assert_plain_index(user: &User) {
    assert_eq!(user.ok("git ls-files -v | grep -v ^H || true"), "");
    user.ok("git diff --quiet --diff-filter=A; test ! -e .git/index.lock");
}

#[test]
fn adding_everything_leaves_an_untracked_mask_out() {
    world(|world| {
        let user = with_untracked_secrets(world);
        user.ok("git config --global alias.all 'add -A'; mkdir sub");
        for (number, add) in [
            "git add -A",
            "git add -f .",
            "git add -N .; git add -u",
            "git all",
            "cd sub; git -C .. -c core.abbrev=8 add -- .",
            "GIT_LITERAL_PATHSPECS=1 git add -A",
            "echo . | git add --pathspec-from-file=-",
        ]
        .iter()
        .enumerate()
        {
            let script = format!(
                "grep -q stand-in .env.test; echo a >sub/{number}; {add}; git commit -qm work"
            );
            let done = user.inside("", &script);
            assert_eq!(done.code, 0, "{add}: {}", done.err);
            assert_lacks(&done.err, &["index"]);
            assert_eq!(committed(&user), format!("sub/{number}"), "{add}");
            assert_plain_index(&user);
        }
        user.works("", "echo '!.env*' >.gitignore");
        user.ok("pinfold run -- git add -A; pinfold run -- git commit -qm unignore");
        assert_eq!(committed(&user), ".gitignore");
        user.ok("git reset -q --hard; grep $SECRET .env; grep $SECRET .env.test");

        user.works("--read .env.test", "git add -A; git commit -qm control");
        assert_eq!(committed(&user), ".env.test");
    });
}

#[test]
fn asking_for_an_untracked_mask_fails_and_says_why() {
    world(|world| {
        let user = with_untracked_secrets(world);
        for attempt in [
            "git add -f .env",
            "git add -fN .env",
            "git update-index --add .env",
            "git stash -u",
            &format!("{NO_WRAPPER} git add -f .env"),
            &format!("{NO_WRAPPER} git add -A"),
        ] {
            let done = user.inside("", attempt);
            assert_ne!(done.code, 0, "{attempt}");
            assert_has(&done.err, &["hidden in this session", "pinfold why"]);
            assert_eq!(user.ok("git ls-files '.env*'; git stash list"), "", "{attempt}");
        }
        user.works("--read .env", "git add -f .env");
    });
}

#[test]
fn a_tracked_mask_stays_as_it_was_committed() {
    world(|world| {
        let user = with_tracked_secrets(world);
        user.ok("echo unstaged | tee -a deep/er/key vault/key");
        for commit in ["git add -A; git commit", "git commit -a", "git commit ."] {
            let script = format!("echo a >>README; {commit} -qm work; git status -s; git diff");
            let done = user.inside(HIDING, &script);
            assert_eq!((done.code, &*done.out, &*done.err), (0, "", ""), "{commit}");
            assert_eq!(committed(&user), "README", "{commit}");
            assert_plain_index(&user);
        }
        let stash = "echo b >>README; git stash -q; git stash show --name-only; ! grep b README";
        assert_eq!(user.works(HIDING, stash), "README");
        user.works(HIDING, "git stash pop -q; grep b README");
        assert_plain_index(&user);
        assert_eq!(user.ok("git diff --name-only | xargs"), "README deep/er/key vault/key");

        let rebase = user.inside(HIDING, "git commit -qam b; git rebase -f start");
        assert_ne!(rebase.code, 0);
        assert_has(&rebase.err, &["hidden in this session", "vault/key"]);

        user.works("", "git commit -qam control");
        assert_eq!(committed(&user), "deep/er/key vault/key");
    });
}

#[test]
fn what_the_user_staged_or_marked_stays() {
    world(|world| {
        let user = with_tracked_secrets(world);
        user.ok(
            "echo staged >>deep/er/key; git add deep; git update-index --skip-worktree vault/key",
        );
        let index = "git ls-files -sv deep vault";
        let before = user.ok(index);
        user.works(HIDING, "echo a >>README; git add -A");
        assert_eq!(user.ok(index), before);
        assert_has(&user.inside(HIDING, "git stash").err, &["hidden in this session"]);
        assert_eq!(user.ok(index), before);
        // A hook runs in the middle of the command.
        user.ok("printf '#!/bin/sh\\nenv -u GIT_INDEX_FILE git ls-files -sv deep vault >seen' >.git/hooks/pre-commit
                 chmod +x .git/hooks/pre-commit");
        user.works(HIDING, "git commit -qam work");
        assert_eq!(user.ok("cat seen"), before);
        assert_eq!(user.ok(index), before);
    });
}

#[test]
fn the_users_stash_of_a_masked_file_is_not_lost() {
    world(|world| {
        let user = with_tracked_secrets(world);
        for file in ["deep/er/key", "vault/key"] {
            user.ok(&format!("echo stashed >>{file}; git stash -q"));
            let done = user.inside(HIDING, "git stash pop");
            assert_ne!(done.code, 0, "{file}");
            assert_has(&done.err, &["hidden in this session"]);
            user.ok(&format!(
                "git reset -q --hard; git stash pop; grep stashed {file}; git checkout ."
            ));
        }
    });
}

#[test]
fn an_interrupted_commit_leaves_no_lock_and_no_mark() {
    world(|world| {
        let user = with_tracked_secrets(world);
        let script = "echo a >>README; GIT_EDITOR='kill -INT 0; :' setsid -w git commit -a";
        assert_ne!(user.inside(HIDING, script).code, 0);
        assert_plain_index(&user);
        assert_eq!(user.ok("ls .git | grep index"), "index");
        user.works(HIDING, "git commit -qam work");
    });
}

#[test]
fn every_form_of_index_works() {
    world(|world| {
        for form in [
            "git config core.splitIndex true; git update-index --split-index",
            "git update-index --index-version 4",
            "git sparse-checkout set --sparse-index deep vault",
            "rm -rf .git; git init -q --object-format=sha256; git add -A; git commit -qm again",
        ] {
            let user = with_tracked_secrets(world);
            user.ok(&format!("{form}; echo $SECRET >.env"));
            let done = user.inside(HIDING, "touch a b c; git add -Af; git commit -qam work");
            assert_eq!(done.code, 0, "{form}: {}", done.err);
            assert_lacks(&done.err, &["git's index"]);
            assert_eq!(committed(&user), "a b c", "{form}");
            assert_plain_index(&user);
        }
    });
}

#[test]
fn another_gits_lock_is_respected() {
    world(|world| {
        let user = with_untracked_secrets(world);
        user.ok("touch new .git/index.lock");
        assert_ne!(user.inside("", "git add -A").code, 0);
        user.ok("rm .git/index.lock");
        user.works("", "git add -A; git ls-files --error-unmatch new");
    });
}

#[test]
fn a_grant_within_a_masked_directory_is_committed() {
    world(|world| {
        let user = with_tracked_secrets(world);
        let script = "echo b >vault/open/b; rm vault/open/a; git add -A; git commit -qm work";
        let done = user.inside(&format!("{HIDING} --write vault/open"), script);
        assert_eq!((done.code, &*done.err), (0, ""));
        assert_eq!(committed(&user), "vault/open/a vault/open/b");
    });
}

#[test]
fn without_the_wrapper_the_filter_and_the_ignore_file_hold() {
    world(|world| {
        let user = world.user();
        user.ok("echo $SECRET >tracked; git add -A; git commit -qm secret; echo $SECRET | tee untracked .env
                 mkdir -p ~/.config/git; echo '*.log' >~/.config/git/ignore
                 echo 'new mine' >~/attributes; git config --global core.attributesFile ~/attributes");
        user.write("../p.toml", "[files]\nhide = ['tracked', 'untracked']");
        let script = format!(
            "{NO_WRAPPER}; touch new a.log; git add -A; git commit -qam work; git check-attr mine new"
        );
        assert_eq!(user.works(HIDING, &script), "new: mine: set");
        assert_eq!(committed(&user), "new");
    });
}

#[test]
fn each_repository_has_its_own_masks() {
    world(|world| {
        let user = with_untracked_secrets(world);
        user.ok("git init -q inner; git -C inner commit -qm first --allow-empty; echo $SECRET >inner/key
                 git worktree add -q ../linked; cp .env.test ../linked; mkdir ~/plain; cp .env ~/plain");
        user.write("../p.toml", "[files]\nhide = ['inner/key']");
        let add = "touch new; git add -Af 2>/dev/null; git ls-files | xargs";
        assert_eq!(user.works(HIDING, &format!("cd inner; {add}")), "new");
        assert_eq!(user.works(HIDING, add), ".gitignore README inner new");
        assert_eq!(user.works("--workspace ~/linked", add), ".gitignore README new");
        assert_eq!(user.works("--workspace ~/plain", &format!("git init -q; {add}")), "new");
        let elsewhere = format!("git init -q /tmp/other; cd /tmp/other; touch .env; {add}");
        assert_eq!(user.works("", &elsewhere), ".env new");
    });
}

#[test]
fn a_name_is_only_text() {
    world(|world| {
        let user = world.user();
        user.ok(r#"top=~/$'it\'s [a] "$(touch ran)"\n'; git init -q "$top"; ln -s "$top" ~/odd; cd ~/odd
                   for name in '*' '[a]' 'a b ' '\' '"' "'; touch ran; '" '$(touch ran)' $'a\nnew' $'a\r' é; do
                       echo $SECRET >".env.$name"
                   done
                   mkdir vault; echo $SECRET | tee vault/$'a\nb' vault/$'\xff' 'vault/"'; git add vault
                   touch new .env.example"#);
        user.write("../p.toml", "[files]\nhide = ['vault']");
        let listed = "git ls-files ':!vault' | xargs; git ls-files vault | wc -l; test ! -e ran";
        let options = "--workspace ~/odd --profile ~/p.toml";
        for add in ["git add -Af", &format!("{NO_WRAPPER} git add --no-all .")] {
            user.ok("cd ~/odd; git rm -q --cached --ignore-unmatch new .env.example");
            assert_eq!(user.works(options, &format!("{add}; {listed}")), ".env.example new\n3");
        }
        let forced = format!(
            "{NO_WRAPPER}; for name in .env.*; do git --literal-pathspecs add -f \"$name\" || true; done; {listed}"
        );
        assert_eq!(user.works(options, &forced), ".env.example new\n3");
    });
}

#[test]
fn a_review_brings_no_stand_in() {
    world(|world| {
        let user = with_tracked_secrets(world);
        user.ok("echo '!.env' >.gitignore; echo $SECRET >.env");
        user.works(&format!("--review --name r {HIDING}"), "git add -A; git commit -qam work");
        user.ok("pinfold apply r");
        assert_eq!(committed(&user), ".gitignore");
        assert_plain_index(&user);
        user.ok("git reset -q --hard; for file in .env deep/er/key vault/key; do grep $SECRET $file; done");
    });
}

#[test]
fn the_user_is_told_when_the_index_changes_all_the_same() {
    world(|world| {
        let user = with_tracked_secrets(world);
        user.ok("echo $SECRET >.env");
        // This is what another implementation of git would do.
        let script = "git update-index --add --cacheinfo 100644,$(git hash-object -w --stdin </dev/null),.env
                      git update-index --force-remove vault/key";
        for options in [&format!("--review {HIDING}"), HIDING] {
            assert_lacks(&user.inside(options, "touch new; git add new").err, &["index"]);
            assert_has(
                &user.inside(options, script).err,
                &["index", "could not see: .env, vault\n"],
            );
        }
    });
}

#[test]
fn a_user_with_no_git_configuration_can_make_one_inside() {
    world(|world| {
        let user = with_untracked_secrets(world);
        user.ok("rm ~/.gitconfig");
        user.works(
            "",
            "git config --global user.name A; git config --global user.email a@example.com",
        );
        user.works("", "touch new; git add -A; git commit -qm work");
        assert_eq!(committed(&user), "new");
        assert_has(&user.inside("", &format!("{NO_WRAPPER} git add -A")).err, &["hidden in this"]);
    });
}

#[test]
fn a_session_without_namespaces_commits_the_same() {
    world(|world| {
        as_a_container(world);
        let user = with_untracked_secrets(world);
        user.works("--allow-reduced", "echo a >new; git add -A; git commit -qm work");
        assert_eq!(committed(&user), "new");
    });
}

#[test]
fn with_no_mask_git_is_not_wrapped() {
    world(|world| {
        let user = world.user();
        let probe = "command -v git; git config --get-regexp pinfold || true";
        assert_eq!(user.works("", probe), user.ok(probe));
        user.ok("echo A=$SECRET >.env");
        assert_ne!(user.works("", probe), user.ok(probe));
    });
}
