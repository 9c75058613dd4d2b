//! P12: what checkpoints cover, what they leave out, and what they cost.

use pinfold_tests::*;

use crate::p12_undo::{PROJECT, run, state};

#[test]
fn a_plain_command_has_none_unless_it_asks() {
    world(|world| {
        let user = world.user();
        assert_eq!(user.inside("", "rm README").err, "");
        user.refused("pinfold undo", &["without checkpoints", "--checkpoints"]);
        assert_eq!(run(&user, "true").err, "");
    });
}

#[test]
fn a_directory_without_git_and_a_granted_one_are_covered() {
    world(|world| {
        let user = world.user();
        user.ok("rm -rf .git; mkdir ~/out; echo old >~/out/a");
        user.works("--checkpoints --write ~/out", "rm README ~/out/a; git init -q; touch ~/out/b");
        assert_eq!(
            user.ok("pinfold undo >/dev/null; ls -A . ~/out"),
            ".:\nREADME\n\n/home/user30000/out:\na"
        );
    });
}

#[test]
fn neither_a_forged_time_nor_a_new_rule_nor_a_mode_hides_a_change() {
    world(|world| {
        let user = world.user();
        user.ok(PROJECT);
        let before = state(&user);
        run(&user, "true");
        run(
            &user,
            "cp -p README /tmp; echo HELLO >README; touch -r /tmp/README README
             echo src >>.gitignore; echo other >src/deep/b; touch src/CACHEDIR.TAG; chmod 0 src/deep",
        );
        assert_has(&user.ok("pinfold diff"), &["+HELLO", "+other"]);
        user.ok("pinfold undo");
        assert_eq!(state(&user), before);
    });
}

#[test]
fn what_is_left_out_is_named() {
    world(|world| {
        let user = world.user();
        user.ok("printf 'big\\nsmall\\nnode_modules\\n' >.gitignore; truncate -s 17M big kept; echo a >small; mkdir node_modules; touch node_modules/a");
        let said = run(&user, "rm -r big kept small node_modules").err;
        assert_has(&said, &["no checkpoint has", "big"]);
        assert_has(
            &user.ok("pinfold history"),
            &["Not in the checkpoints", "big (", "node_modules/ ("],
        );
        assert_has(
            &user.ok("pinfold undo"),
            &["Left as they are", "big (no checkpoint covers it)"],
        );
        assert_eq!(user.ok("ls"), "README\nkept\nsmall");
    });
}

#[test]
fn a_first_checkpoint_that_fails_refuses_the_launch() {
    world(|world| {
        let user = world.user();
        user.write("../.config/pinfold/config.toml", "checkpoints.total = '1M'");
        user.ok("head -c 3000000 /dev/urandom >large");
        user.refused(
            "pinfold run --checkpoints -- echo ran",
            &["first checkpoint", "--no-checkpoints"],
        );
        user.ok("rm large");
        let said = run(&user, "head -c 3000000 /dev/urandom >large; rm README").err;
        assert_has(&said, &["leave these out", "large"]);
        user.ok("pinfold undo; test -e README");
    });
}

#[test]
fn prune_frees_what_doctor_counts() {
    world(|world| {
        let user = world.user();
        user.ok("head -c 3000000 /dev/urandom >large");
        run(&user, "rm large");
        let line = "pinfold doctor | grep -i checkpoints";
        assert_has(&user.ok(line), &["M"]);
        user.ok("pinfold prune --older-than 1h; pinfold undo --dry-run; pinfold prune");
        let left: u64 = user.ok("du -sk ~/.local/state/pinfold | cut -f1").parse().unwrap();
        assert!(left < 1000, "{left} kB are left");
    });
}

#[test]
fn emptying_what_is_too_large_to_cover_is_a_warning() {
    world(|world| {
        let user = world.user();
        user.ok("echo data >.gitignore; mkdir data; cd data; seq 1100 | xargs touch");
        assert_eq!(run(&user, "touch data/more").err, "");
        assert_has(&run(&user, "rm data/*").err, &["WARNING", "no checkpoint has", "data"]);
    });
}

#[test]
fn neither_deep_directories_nor_sparse_files_cost_without_bound() {
    world(|world| {
        let user = world.user();
        let said = run(&user, "rm README; mkdir -p $(printf 'd/%.0s' $(seq 1500))").err;
        assert_has(&said, &["nested too deeply"]);
        user.ok("pinfold undo; test -e README; rm -r d");
        user.write("../.config/pinfold/config.toml", "checkpoints.total = '5M'");
        let said = run(&user, "for n in $(seq 30); do echo $n >$n; truncate -s 1M $n; done").err;
        assert_has(&said, &["cannot take a checkpoint"]);
    });
}
