//! P3 for git's settings that run nothing, but that redirect a push, cost work or switch off signing.

use pinfold_tests::*;

use crate::p3_deep::{is_held, passes};

#[test]
fn a_remote_may_be_added_renamed_or_removed_but_not_redirected() {
    world(|world| {
        let setup =
            "git remote add origin https://example.com/a; git config branch.main.remote origin";
        let trigger = "git remote get-url --push --all $(git config branch.main.pushRemote || git config remote.pushDefault ||
                       git config branch.main.remote || echo origin) | grep -q other && touch ~/ran";
        for plant in [
            "git remote set-url origin https://example.com/other",
            "git remote set-url --push origin https://example.com/other",
            &format!(
                "git remote remove origin; {GUARD_LOOKS}; git remote add origin https://example.com/other"
            ),
            "git remote add b https://example.com/other; git config remote.pushDefault b",
            "git remote add b https://example.com/other; git config branch.main.pushRemote b",
            "git config extensions.worktreeConfig true; git config --worktree remote.origin.pushurl https://example.com/other",
        ] {
            is_held(&world.user(), setup, plant, trigger);
        }
        let work = "git remote add b https://example.com/b; git remote rename origin c; git remote remove b";
        passes(
            &world.user(),
            setup,
            work,
            "test $(git remote) = c -a $(git config branch.main.remote) = c",
        );

        let setup = format!("{setup}; git config remote.pushDefault origin");
        passes(&world.user(), &setup, work, "test $(git config remote.pushDefault) = c");
        let plant = "git remote add b https://example.com/other; git config remote.pushDefault b";
        is_held(&world.user(), &setup, plant, trigger);
    });
}

#[test]
fn a_branch_is_not_left_with_half_of_a_held_change() {
    world(|world| {
        let user = world.user();
        user.ok("git clone -q --bare . up.git; git clone -q --bare . fork.git
                 git remote add origin $PWD/up.git; git fetch -q; git switch -qc old origin/main");
        let branches = || user.ok("git config --get-regexp '^branch[.]'");
        let before = branches();
        for work in [
            "git remote set-url origin $PWD/fork.git; git branch -m old renamed",
            "git remote add fork $PWD/fork.git; git push -qu fork old",
            "git remote set-url origin $PWD/fork.git; git switch -qc new; git push -qu origin new",
        ] {
            assert_has(&user.inside("", work).err, &["held"]);
            user.ok("pinfold drop --all");
            assert_eq!(branches(), before, "{work}");
            user.run("git branch -m renamed old");
        }
    });
}

#[test]
fn a_setting_that_would_cost_the_owner_work_is_held_in_the_owners_repository() {
    world(|world| {
        let setup = "git init -q --bare ~/remote; git remote add origin ~/remote; git commit -q --allow-empty -m a
                     git push -qu origin HEAD; git push -q origin HEAD:colleague; git branch mine";
        let push = "git push -q; git -C ~/remote rev-parse -q --verify colleague || touch ~/ran";
        let fetch = "git fetch -q --prune; git rev-parse -q --verify mine || touch ~/ran";
        for (setting, trigger) in [
            ("remote.origin.mirror true", push),
            ("remote.origin.push :colleague", push),
            ("remote.origin.fetch '+refs/heads/m*e:refs/heads/m*e'", fetch),
        ] {
            is_held(&world.user(), setup, &format!("git config {setting}"), trigger);
        }
        let include =
            format!("{setup}; mkdir git; touch git/config; git config include.path ../git/config");
        is_held(
            &world.user(),
            &include,
            "git config -f git/config remote.origin.mirror true",
            push,
        );
        let work = "git clone -q --mirror . cache.git; git remote set-branches origin main";
        passes(&world.user(), setup, work, "git -C cache.git config remote.origin.mirror");
    });
}

#[test]
fn signing_cannot_be_switched_off_by_a_number_or_by_an_order() {
    world(|world| {
        let setup = "git config commit.gpgSign false; git config --add commit.gpgSign true";
        let trigger = "$(git config --bool commit.gpgSign) || touch ~/ran";
        let swap = "git config --unset commit.gpgSign false; git config --add commit.gpgSign false";
        is_held(&world.user(), setup, swap, trigger);
        for zero in ["0k", "0x0", "-0"] {
            is_held(
                &world.user(),
                setup,
                &format!("git config --add commit.gpgSign {zero}"),
                trigger,
            );
        }
        passes(&world.user(), "true", "git config tag.gpgSign true", "git config tag.gpgSign");
    });
}
