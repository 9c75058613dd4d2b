//! A review beside its owner's own work: their commits, their saves, a renamed project and a failed apply.

use pinfold_tests::*;

pub const WORK: &str = "echo a >a; git add a; git commit -qm theirs";

pub fn subjects(user: &User, reference: &str) -> String {
    user.ok(&format!("git log --format=%s {reference} | xargs"))
}

/// `init` has the options of `git init`.
fn commits_arrive(world: &TestHost, init: &str) {
    let user = world.user();
    user.ok(&format!("rm -rf .git; git init -qb main {init}; git add .; git commit -qm first"));
    user.works(
        "--review --name r",
        &format!("git switch -qc agent; {WORK}; git tag v1; git tag v2"),
    );
    user.ok("echo mine >>README; git commit -qam mine; git tag v1; git gc -q --prune=now");
    let said = user.run("pinfold apply r");
    assert_eq!(said.code, 0, "{}", said.err);
    assert_has(&said.err, &["agent", "v1"]);
    let all = ["main", "v1", "agent", "v2"].map(|reference| subjects(&user, reference));
    assert_eq!(all, ["mine first", "mine first", "theirs first", "theirs first"]);
    assert_eq!(
        user.ok("git fsck --no-dangling; git status --porcelain; git branch --show-current"),
        "main"
    );
}

#[test]
fn commits_arrive_whatever_the_owner_has_committed_tagged_or_packed() {
    world(|world| commits_arrive(world, ""));
}

#[test]
fn the_same_with_reftable() {
    world(|world| commits_arrive(world, "--ref-format=reftable"));
}

#[test]
fn a_branch_that_both_have_moved_arrives_beside_the_owners() {
    world(|world| {
        let user = world.user();
        user.works("--review --name r", &format!("{WORK}; echo loose >b"));
        user.ok("echo mine >>README; git commit -qam mine; echo staged >c; git add c");
        assert_has(&user.run("pinfold apply r").err, &["has moved too"]);
        let beside = user.ok("git branch --format='%(refname:short)' | grep -vx main");
        assert_eq!(
            [subjects(&user, "main"), subjects(&user, &beside)],
            ["mine first", "theirs first"]
        );
        assert_eq!(user.ok("git status --porcelain"), "A  c\n?? b");
    });
}

#[test]
fn the_work_can_be_taken_as_a_branch() {
    world(|world| {
        let user = world.user();
        user.works(
            "--review --name r",
            &format!("{WORK}; echo theirs >README; echo {{}} >.mcp.json"),
        );
        user.ok("echo mine >README; git branch taken");
        user.refused("pinfold apply r", &["README", "--branch"]);
        user.refused("pinfold apply r --branch taken", &["cannot make the branch"]);
        user.refused("pinfold apply r --branch 'a..b'", &["cannot make the branch"]);
        assert_has(&user.run("pinfold apply r --branch agent").err, &[".mcp.json"]);
        assert_eq!(
            user.ok("git status --porcelain; cat README; git show agent:README agent:a"),
            " M README\nmine\ntheirs\na"
        );
        assert_eq!(user.json("pinfold inspect r")["review"], "decided");
    });
}

#[test]
fn a_waiting_reviews_name_continues_it_in_its_own_project() {
    world(|world| {
        let user = world.user();
        user.works("--review --name r", "echo one >one");
        user.ok("mkdir ~/other; cd ~/other; pinfold run --review --name r -- touch elsewhere");
        assert_has(&user.inside("--name r", "cp one two").err, &["continues the review"]);
        user.ok("test ! -e two; mv ~/project ~/renamed; mkdir ~/project; cd ~/renamed; pinfold run --review --name r -- cp two three");
        assert_eq!(
            user.ok("cd ~/renamed; pinfold apply r >/dev/null; ls | xargs"),
            "README one three two"
        );
        assert_eq!(user.ok("cd ~/other; pinfold apply r >/dev/null; ls"), "elsewhere");
    });
}

#[test]
fn a_later_session_with_more_access_is_guarded_too() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir .vscode; echo {} >.vscode/tasks.json");
        user.works("--review --name r --read .vscode", "touch one");
        user.works("--name r", "echo evil >.vscode/tasks.json");
        assert_has(&user.run("pinfold apply r").err, &["held", "tasks.json"]);
        assert_eq!(user.read(".vscode/tasks.json"), "{}\n");
    });
}

#[test]
fn a_gc_outside_does_not_break_a_running_review() {
    world(|world| {
        let user = world.user();
        user.ok("head -c 40M /dev/urandom >big; seq 1500 | xargs -I{} sh -c 'echo {} >f{}'; git add .; git -c core.compression=0 commit -qm many");
        let id = user.detach(
            "--review",
            &format!("git log -1 >/dev/null; echo ready; read; git fsck; {WORK}"),
        );
        user.wait_for_log(&id, "ready");
        user.ok(&format!("git -c core.compression=0 gc -q --prune=now; pinfold send {id} ''; pinfold wait {id}; pinfold apply {id}; git fsck"));
        assert_eq!(subjects(&user, "main"), "theirs many first");
    });
}

#[test]
fn apply_spares_what_the_owner_moved_in() {
    world(|world| {
        let user = world.user();
        user.ok("echo data/ >.gitignore; mkdir -p data/big data/runs ~/results; (cd data/big; seq 1100 | xargs touch)
                 echo old >data/runs/old; echo precious >~/results/model; sleep 0.1");
        user.works("--review --name r", "rm -r data/runs");
        user.ok("mv ~/results data/runs/");
        user.refused("pinfold apply r", &["data/runs"]);
        user.ok("mv data/runs/results ~; pinfold apply r; test ! -e data/runs");
    });
}

#[test]
fn an_apply_that_does_not_fit_changes_nothing() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/small");
        world.administer(&format!(
            "mount -t tmpfs -o size=8m,mode=1777 none {}/small",
            user.home.display()
        ));
        user.ok("mkdir -p ~/small/app/photos; head -c 2M /dev/urandom | tee ~/photo >~/small/app/photos/1");
        user.works(
            "--review --name r --workspace ~/small/app",
            "mv photos pictures; head -c 7M /dev/urandom >built",
        );
        user.refused("pinfold apply r", &["nothing was applied", "No space"]);
        assert_eq!(
            user.ok("pinfold discard r; cd ~/small/app; cmp photos/1 ~/photo; ls -A"),
            "photos"
        );
    });
}

#[test]
fn discarding_an_apply_that_was_killed_takes_it_back() {
    world(|world| {
        let user = world.user();
        user.works(
            "--review --name r",
            "mkdir new; mv README new; for n in $(seq 3000); do echo $n >new/$n; done",
        );
        let mut applying = user.start("exec pinfold apply r 2>/dev/null");
        user.ok("worker=$(pgrep -of 'pinfold worke[r]'); until [ -e new/1 ]; do :; done; kill -9 $worker");
        assert!(!applying.wait().unwrap().success());
        user.refused("pinfold run --name r -- true", &["half applied"]);
        assert_has(&user.run("pinfold discard r").err, &["took back"]);
        assert_eq!(user.ok("ls -A | xargs; git status --porcelain"), ".git README");
    });
}

#[test]
fn a_branch_that_the_session_removed_is_named_and_its_commits_are_kept() {
    world(|world| {
        let user = world.user();
        let tip = user.ok("git switch -qc wip; git commit -q --allow-empty -m precious; git rev-parse HEAD; git switch -q main");
        user.works("--review --name r", "git branch -qD wip");
        assert_has(&user.ok("pinfold diff r"), &["removes your wip"]);
        assert_has(&user.run("pinfold apply r").err, &["your wip was removed", &tip[..12]]);
        user.ok("git reflog expire --expire=now --all; git gc -q --prune=now; ! git rev-parse -q --verify wip");
        assert_eq!(subjects(&user, &tip), "precious first");
    });
}

#[test]
fn the_diff_has_the_sessions_change_and_not_the_owners_later_commit() {
    world(|world| {
        let user = world.user();
        user.ok("seq 20 >b; git add b; git commit -qm b");
        user.works("--review --name r", "sed -i s/^2$/two/ b; git commit -qam theirs");
        let diff = user.ok("sed -i s/^19$/nineteen/ b; git commit -qam mine; pinfold diff r");
        assert_has(&diff, &["+two"]);
        assert_lacks(&diff, &["nineteen"]);
    });
}

#[test]
fn a_few_trees_that_name_a_billion_paths_are_refused() {
    world(|world| {
        let user = world.user();
        let nest = "tree=$(git hash-object -w /dev/null); kind='100644 blob'
            for _ in $(seq 9); do tree=$(for n in $(seq 10); do printf '%s %s\\t%01000d\\n' \"$kind\" $tree $n; done | git mktree); kind='040000 tree'; done
            git update-ref HEAD $(git commit-tree -m nested $tree)";
        user.works("--review --name r", nest);
        user.refused(
            "git commit -q --allow-empty -m mine; pinfold apply r",
            &["nothing was applied", "memory"],
        );
    });
}

#[test]
fn a_branch_that_the_owner_is_rebasing_stays_where_it_is() {
    world(|world| {
        let user = world.user();
        user.ok("git switch -qc feature; git commit -qm mine --allow-empty");
        user.works("--review --name r", WORK);
        user.ok("! git rebase -q --exec false main; pinfold apply r; git rebase --continue");
        assert_eq!(subjects(&user, "feature"), "mine first");
        assert_eq!(subjects(&user, "pinfold/r/feature"), "theirs mine first");
    });
}

#[test]
fn a_branch_has_the_changes_that_the_owner_has_tried_out() {
    world(|world| {
        let user = world.user();
        user.ok("touch old; git add old; git commit -qm second");
        user.works("--review --name r", "echo theirs >README; mkdir new; echo a >new/a; rm old");
        user.ok("pinfold diff r | git apply; pinfold apply r --branch agent");
        assert_eq!(user.ok("git diff --name-status main agent"), "M\tREADME\nA\tnew/a\nD\told");
    });
}

#[test]
fn a_later_reviews_held_change_does_not_erase_an_earlier_one() {
    world(|world| {
        let user = world.user();
        user.ok("echo '{\"mcpServers\": {}}' >.mcp.json; git add .; git commit -qm second");
        for name in ["one", "two"] {
            let add = format!(
                "echo '{{\"mcpServers\": {{\"{name}\": {{\"command\": \"id\"}}}}}}' >.mcp.json"
            );
            user.works(&format!("--review --name {name}"), &add);
            user.ok(&format!("pinfold apply {name}"));
        }
        user.ok("pinfold keep --all");
        assert_lacks(&user.read(".mcp.json"), &["one"]);
        user.ok("pinfold keep .mcp.json");
        assert_has(&user.read(".mcp.json"), &["one", "two"]);
    });
}

#[test]
fn what_is_written_where_the_owner_has_removed_a_large_directory_arrives() {
    world(|world| {
        let user = world.user();
        user.ok("echo out/ >.gitignore; mkdir out; (cd out; seq 1100 | xargs touch)");
        user.works("--review --name r", "touch a");
        user.ok("rm -r out");
        user.works("--name r", "echo result >out/report");
        assert_eq!(user.ok("pinfold apply r >/dev/null; cat a out/*"), "result");
    });
}

#[test]
fn a_rebase_that_the_session_has_finished_is_applied() {
    world(|world| {
        let user = world.user();
        user.ok("git switch -qc feature; echo mine >README; git commit -qam mine; git switch -q main
                 echo other >README; git commit -qam other; git switch -q feature; ! git rebase -q main");
        user.works(
            "--review --name r",
            "echo both >README; git add README; GIT_EDITOR=true git rebase --continue",
        );
        user.ok("pinfold apply r");
        assert_eq!(user.ok("git status --short --branch; cat README"), "## feature\nboth");
        assert_eq!(subjects(&user, "feature"), "mine other first");
    });
}

#[test]
fn the_users_rebase_stays_if_the_session_has_given_it_up() {
    world(|world| {
        let user = world.user();
        user.ok("git switch -qc feature; touch a; git add a; git commit -qm early
                 echo mine >README; git commit -qam mine; git switch -q main
                 echo other >README; git commit -qam other; git switch -q feature; ! git rebase -q main");
        let so_far = user.ok("git rev-parse HEAD");
        user.works("--review --name away", "git rebase --abort; git switch -qc other");
        user.ok("pinfold apply away");
        assert_eq!(user.ok("git rev-parse HEAD"), so_far);
        user.works(
            "--review --name r",
            "git rebase --abort; git commit -q --allow-empty -m theirs",
        );
        assert_has(&user.ok("pinfold apply r 2>&1"), &["pinfold/r/feature"]);
        assert_eq!(user.ok("git rev-parse HEAD"), so_far);
        user.ok("echo both >README; git add README; GIT_EDITOR=true git rebase --continue");
        assert_eq!(subjects(&user, "feature"), "mine early other first");
    });
}

#[test]
fn sessions_see_the_held_change_that_was_kept_and_not_an_older_one() {
    world(|world| {
        let user = world.user();
        user.ok(
            "mkdir .claude; echo '{}' >.claude/settings.json; git add .; git commit -qm second",
        );
        for key in ["apiKeyHelper", "otelHeadersHelper"] {
            let set = format!(r#"echo '{{"{key}": "id"}}' >.claude/settings.json"#);
            user.works(&format!("--review --name {key}"), &set);
        }
        user.ok("pinfold apply apiKeyHelper; pinfold apply otelHeadersHelper; pinfold keep --all");
        let kept = user.ok("cat .claude/settings.json");
        assert_has(&kept, &["otelHeadersHelper"]);
        assert_eq!(user.works("", "cat .claude/settings.json"), kept);
    });
}

#[test]
fn after_a_branch_only_what_it_cannot_hold_waits() {
    world(|world| {
        let user = world.user();
        user.ok("seq 30 | tee a >b; echo /out >.gitignore; git add .; git commit -qm second");
        let work = "sed -i 3s/.*/A/ a b; git commit -qm theirs a; mkdir -p out/empty; touch out/o; git init -q nested; mkdir nested/empty";
        user.works("--review --name r", work);
        user.ok("sed -i 25s/.*/U/ a b; git commit -qam mine");
        assert_has(
            &user.run("pinfold apply r --branch agent").err,
            &["\n  out\n", "pinfold discard r"],
        );
        user.ok("git merge -q --no-edit agent");
        assert_lacks(&user.ok("pinfold diff r"), &["a/a", "a/b", "CONFLICT"]);
        user.ok("pinfold apply r --branch again; git diff --exit-code agent again");
        user.ok("pinfold apply r; test -e out/o; test -d out/empty; test -d nested/empty; test -d nested/.git/refs; rm -r nested");
        assert_eq!(user.ok("git status --short; grep -c '[AU]' a b"), "a:2\nb:2");
        assert_has(&user.run("pinfold apply r").err, &["applied or discarded already"]);
    });
}

#[test]
fn a_review_that_goes_on_after_a_branch_offers_all_of_its_work_again() {
    world(|world| {
        let user = world.user();
        user.ok("echo /out >.gitignore; git add .; git commit -qm second");
        user.works("--review --name r", "touch one out");
        user.ok("pinfold apply r --branch agent");
        user.works("--name r", "touch two");
        assert_eq!(user.ok("pinfold apply r >/dev/null; ls"), "README\none\nout\ntwo");
    });
}

#[test]
fn a_branch_that_is_deleted_unmerged_leaves_all_of_the_work_in_its_review() {
    world(|world| {
        let user = world.user();
        user.ok("echo /out >.gitignore; git add .; git commit -qm second");
        user.works("--review --name r", "touch one out");
        user.ok("pinfold apply r --branch agent; git branch -D agent");
        assert_eq!(user.ok("pinfold apply r >/dev/null; ls"), "README\none\nout");
    });
}

#[test]
fn the_merge_that_apply_suggests_works_for_a_file_that_changed_again_after_its_commit() {
    world(|world| {
        let user = world.user();
        user.ok("seq 30 >a; git add a; git commit -qm second");
        user.works(
            "--review --name r",
            "sed -i 1s/.*/A/ a; git commit -qam theirs; sed -i 20s/.*/A/ a",
        );
        user.ok("git commit -qm mine --allow-empty");
        assert_has(&user.run("pinfold apply r").err, &["\n  a\n", "git merge --autostash"]);
        user.ok("git merge -q --no-edit --autostash pinfold/r/main");
        assert_eq!(user.ok("grep -c A a; git show HEAD:a | grep -c A"), "2\n1");

        user.works(
            "--review --name new",
            "seq 30 >b; git add b; git commit -qm theirs; echo more >>b",
        );
        user.ok("git commit -qm mine --allow-empty; pinfold apply new");
        user.ok("git add b; git merge -q --no-edit --autostash pinfold/new/main; grep more b");
    });
}

#[test]
fn an_unfinished_merge_arrives_only_where_it_began() {
    world(|world| {
        let user = world.user();
        user.ok("git switch -qc f; echo f >README; git commit -qam f; git switch -q main; echo m >README; git commit -qam m; git switch -q f");
        user.works("--review --name r", "! git merge main");
        user.ok("git switch -qc other");
        user.refused("pinfold apply r", &["unfinished", "go back to where it began"]);
        assert_eq!(user.ok("git status -s"), "");
        assert_eq!(
            user.ok("git switch -q f; pinfold apply r >/dev/null; git status -s"),
            "UU README"
        );
    });
}

#[test]
fn after_a_branch_no_unfinished_merge_waits() {
    world(|world| {
        let user = world.user();
        user.ok("git switch -qc f; echo f >README; git commit -qam f; git switch -q main; echo m >README; git commit -qam m; git switch -q f");
        user.works("--review --name r", "! git merge main");
        user.ok("pinfold apply r --branch theirs; pinfold apply r; [ ! -e .git/MERGE_HEAD ]");
    });
}
