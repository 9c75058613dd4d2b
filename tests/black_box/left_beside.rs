//! What a session leaves beside its project, and what is kept for a project that is renamed or gone.

use pinfold_tests::*;

const HOME: &str = "~/.local/state/pinfold/repositories/*/home";

fn ids(user: &User) -> Vec<String> {
    let held = user.json("pinfold held");
    held.as_array().unwrap().iter().map(|held| held["id"].as_str().unwrap().into()).collect()
}

#[test]
fn what_is_left_is_named_once_and_can_be_kept_or_dropped() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/data ~/Documents; echo a >~/notes");
        let leave = "echo text >../report.md; mkdir -p ../out/deep ~/Documents; echo b >../out/deep/b; ln -s deep/b ../out/link
            echo c >~/Documents/c; mkdir -p ~/.cache/x ~/go/pkg ~/empty ~/built; touch ~/.history ~/go/pkg/a ~/built/CACHEDIR.TAG";
        let done = user.inside("--read ~/data --read ~/notes", leave);
        assert_has(
            &done.err,
            &["private home", "../report.md", "../out ", "../Documents/c", "pinfold keep"],
        );
        assert_eq!(ids(&user), ["../Documents/c", "../out", "../report.md"]);
        assert_eq!(user.inside("", "echo more >>../report.md").err, "");
        assert_has(&user.ok("pinfold held --diff ../report.md"), &["left", "a file", "+more"]);

        assert_eq!(user.ok("pinfold keep ../report.md ~/out"), "kept 2 changes");
        assert_eq!(user.ok("cat ~/report.md ~/out/link"), "text\nmore\nb");
        assert_eq!(user.ok("pinfold drop --all; ls ~/Documents"), "dropped 1 change");
        user.works(
            "",
            "test ! -e ../report.md; test ! -e ../out; test ! -e ~/Documents/c; test -e ~/.history",
        );
        let events = user.events("");
        let paths = |kind: &str| -> Vec<String> {
            let of_kind = events.iter().filter(|event| event["kind"] == kind);
            of_kind
                .map(|event| event["path"].as_str().unwrap().rsplit('/').next().unwrap().into())
                .collect()
        };
        assert_eq!([paths("grant").join(" "), paths("drop").join(" ")], ["out report.md", "c"]);
        assert_has(&user.inside("", "echo again >~/Documents/c").err, &["Documents/c"]);
    });
}

/// The receipt is what a `keep` leaves if it is killed just after its files have arrived.
#[test]
fn after_a_killed_keep_only_what_the_host_still_has_is_removed() {
    world(|world| {
        let user = world.user();
        user.works(
            "",
            "for name in whole gone grown; do mkdir ../$name; echo text >../$name/a; done",
        );
        user.ok(&format!(
            "cp -r {HOME}/{{whole,grown}} ~; cd {HOME}/../left
                          printf '[\"%s\", \"%s\", \"%s\"]' ~/whole ~/gone ~/grown >moved.v1.json"
        ));
        user.works("", "echo later >../grown/b");
        assert_eq!(ids(&user), ["../gone", "../grown/a", "../grown/b"]);
    });
}

fn work_tree_is_kept(user: &User) {
    user.ok("mkdir .husky; echo true >.husky/pre-commit; echo 'export A=1' >.envrc; git add .; git commit -qm hooks");
    let done =
        user.inside("", "git worktree add -q ../feature; cd ../feature; echo work >w; git add w");
    assert_has(&done.err, &["../feature", "a git work tree", "pinfold keep ../feature"]);
    user.ok("test ! -e ../feature; git worktree prune; git -c gc.worktreePruneExpire=now gc -q --prune=now");
    let done = user.inside("", "cd ../feature; git commit -qm w; echo staged >s; git add s");
    assert_eq!((done.code, done.err.as_str()), (0, ""));

    assert_eq!(user.ok("pinfold keep --all 2>&1"), "kept 1 change");
    assert_eq!(user.ok("cd ../feature; git log -1 --format=%s; git status --short"), "w\nA  s");
    assert_lacks(&user.ok("git worktree list"), &["locked", "prunable"]);
    // It is now one of the owner's, which other sessions cannot touch.
    user.only_outside("", "touch .git/worktrees/feature/a");
}

#[test]
fn a_work_tree_stays_usable_until_it_is_kept() {
    world(|world| work_tree_is_kept(&world.user()));
}

#[test]
#[ignore = "needs root"]
fn so_it_does_under_the_daemon() {
    world(|world| {
        let _daemon = world.daemon();
        work_tree_is_kept(&world.user());
    });
}

#[test]
fn a_work_tree_is_safe_while_its_session_runs_and_goes_whole_when_dropped() {
    world(|world| {
        let user = world.user();
        let session = user.pause(
            "",
            "git worktree add -q ../trees/a; echo text | tee ../a.md >../a.sh",
            "git -C ../trees/a commit -q --allow-empty -m a",
        );
        wait_until("it is locked", || user.ok("git worktree list").contains("locked"));
        user.ok("git worktree prune; pinfold keep ../a.md; test -s ../a.md");
        user.refused("pinfold keep ../trees/a", &["running session"]);
        user.refused("pinfold keep ../a.sh", &["running session"]);
        assert_eq!(user.resume(session), 0);
        user.ok("pinfold keep ../a.sh; pinfold drop ../trees/a");
        assert_eq!(user.ok("git worktree list | wc -l; git log -1 --format=%s a"), "1\na");
        assert_eq!(ids(&user), [""; 0]);

        // One that a session removes by hand can be pruned again.
        user.works("", "git worktree add -q ../b");
        user.works("", "rm -r ../b");
        assert_eq!(user.ok("git worktree prune; git worktree list | wc -l"), "1");
    });
}

#[test]
fn keeping_never_replaces_a_file_or_follows_a_link() {
    world(|world| {
        let user = world.user();
        user.works("", "echo theirs >../a.md; mkdir ../out; echo theirs >../out/b; git worktree add -q ../tree");
        user.ok("echo mine >../a.md; mkdir ~/elsewhere ~/tree; ln -s elsewhere ../out");
        for path in ["../a.md", "../out", "../tree"] {
            user.refused(
                &format!("pinfold keep --force {path}"),
                &["nothing was kept", "a file of yours"],
            );
        }
        assert_has(&user.ok("pinfold keep --all 2>&1"), &["did not move ../a.md", "kept 0"]);
        assert_eq!(user.ok("cat ../a.md; find ~/elsewhere ~/tree -mindepth 1"), "mine");
        user.ok("rm -r ../a.md ../out ~/tree");
        assert_eq!(
            user.ok("pinfold keep --all; cat ../a.md ../out/b"),
            "kept 3 changes\ntheirs\ntheirs"
        );
    });
}

#[test]
fn what_could_run_is_moved_only_when_it_is_named() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/src ~/Documents; mv ~/project ~/src; mkdir ~/project");
        let leave = "mkdir -p ~/bin ~/Documents ../tools; echo x | tee ~/bin/git ../tools/git ../.envrc ../CLAUDE.md ../conftest.py \
            ../run.txt ~/Documents/a.md ../fine.md ~/.bashrc; chmod +x ../run.txt; ln -s /etc/passwd ../link.md";
        user.works("--workspace ~/src/project", leave);
        let in_project = "cd ~/src/project; PATH=$PATH:~/src/tools";
        assert_has(
            &user.ok(&format!("{in_project}; pinfold keep --all 2>&1")),
            &["kept 1 change", "pinfold keep ../.envrc"],
        );
        assert_eq!(user.ok(&format!("{in_project}; pinfold keep ~ 2>/dev/null; ls -A ~/src ~/Documents | grep -v :; test ! -e ~/bin")).split_whitespace().collect::<Vec<_>>(), ["kept", "0", "changes", "fine.md", "project"]);
        user.refused(
            &format!("{in_project}; pinfold keep --force ~/.bashrc"),
            &["nothing is held"],
        );
        user.ok(&format!(
            "{in_project}; pinfold keep ~/bin ../.envrc; test -s ~/bin/git -a -s ../.envrc"
        ));
    });
}

#[test]
fn auto_run_files_within_a_directory_need_force() {
    world(|world| {
        for (plant, file) in [
            ("echo evil >.mcp.json", ".mcp.json"),
            ("echo evil >>tools/lint.sh", "tools/lint.sh"),
            ("echo evil >tools/post-checkout; chmod +x tools/post-checkout", "tools/post-checkout"),
            (
                "echo evil >tools/pre-push; echo gitdir: ../project/.git/worktrees/tree >.git",
                "tools/pre-push",
            ),
            ("git init -q a/b; git -C a/b config core.pager evil; chmod 0 a", "a/b/.git/config"),
        ] {
            let user = world.user();
            user.ok("mkdir tools; echo true >tools/lint.sh; echo '. tools/lint.sh' >.envrc; git add .; git commit -qm a; git config core.hooksPath tools");
            user.works("", &format!("git worktree add -q ../tree; cd ../tree; {plant}"));
            assert_has(&user.ok("pinfold keep --all 2>&1; test ! -e ../tree"), &[file, "--force"]);
            user.refused("pinfold keep ../tree", &["would run outside", file]);
            assert_has(&user.ok("pinfold held --diff"), &["evil"]);
            user.ok(&format!("pinfold keep --force ../tree; grep evil ../tree/{file}"));
        }
    });
}

#[test]
fn nothing_is_moved_into_a_protected_place() {
    world(|world| {
        let user = world.user();
        user.works("", "git worktree add -q ~/.ssh/tree; git worktree add -q ~/.trees/other");
        user.refused("pinfold keep --force ~/.ssh/tree", &["SSH keys"]);
        user.ok("pinfold keep --all; test ! -e ~/.ssh -a ! -e ~/.trees; pinfold keep ~/.trees/other; git -C ~/.trees/other status");
    });
}

#[test]
fn a_link_that_was_kept_leads_no_later_session_out() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/private; echo $SECRET >~/private/a");
        user.works("", "mkdir ../tools; ln -s ~/private ../tools/bin");
        user.ok("pinfold keep ../tools; ln -s ~/private ~/own");
        let reads = |directory: &str| {
            user.run(&format!("PATH=$PATH:{directory} pinfold run -- cat ~/private/a")).code
        };
        assert_eq!([reads("~/tools/bin"), reads("~/own")], [1, 0]);
    });
}

#[test]
fn any_number_and_any_name_of_files_is_told_briefly_as_text() {
    world(|world| {
        let user = world.user();
        let done = user.inside("", r"echo a >../$'a\033[2J\xff.md'");
        assert_has(&done.err, &[r"a\u{1b}[2J"]);
        assert_lacks(&(done.err + &user.ok("pinfold held --diff; pinfold keep --all")), &["\x1b"]);
        let done = user.inside("", "cd ..; seq 3000 | xargs touch");
        assert_has(&done.err, &["more files than pinfold lists"]);
        assert!(done.err.lines().count() < 30, "{}", done.err);
    });
}

#[test]
fn beside_a_project_outside_the_home_a_write_fails_or_is_told_of() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir /var/tmp/work; git clone -q . /var/tmp/work/project");
        let there = "--workspace /var/tmp/work/project";
        assert_has(&user.inside(there, "echo a >../report.md").err, &["Read-only"]);
        user.works(there, "touch a /var/tmp/b");
        user.works(&format!("{there} --write /var/tmp/work"), "echo a >../report.md");
        user.ok("test -s /var/tmp/work/report.md");

        assert_has(
            &user.inside("", "git worktree add -q /tmp/tree").err,
            &["/tmp/tree", "are gone"],
        );
        assert_eq!(user.inside("", "true").err, "");
    });
}

#[test]
fn a_renamed_project_keeps_its_home_and_its_grants() {
    world(|world| {
        let user = world.user();
        user.ok("pinfold allow --always granted.example.com");
        user.works("", "echo mine >~/.state; git worktree add -q ../tree");
        let has_both = "pinfold run -- grep -q mine ~/.state; pinfold why granted.example.com";
        user.ok("mv ~/project ~/renamed; git clone -q ~/renamed ~/project; cd ~/project; pinfold run -- test ! -e ~/.state");
        assert_ne!(user.run("pinfold why granted.example.com").code, 0);
        user.ok(&format!(
            "cd ~/renamed; {has_both}; pinfold run -- git -C ../tree commit -q --allow-empty -m a"
        ));
        user.ok(&format!(
            "mkdir -p ~/far/away; mv ~/renamed ~/far/away; cd ~/far/away/renamed; {has_both}"
        ));
        user.ok("cd ~/far/away/renamed; pinfold keep ~/tree; git -C ~/tree status");
    });
}

#[test]
fn a_grant_follows_a_project_that_has_had_no_session() {
    world(|world| {
        let user = world.user();
        user.ok("pinfold allow --always granted.example.com; mv ~/project ~/renamed; cd ~/renamed; pinfold why granted.example.com; mkdir ~/project");
    });
}

#[test]
fn prune_frees_the_homes_of_projects_that_are_gone_and_no_work() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/far; for name in gone renamed held left reviewed; do
                     git clone -q . ~/$name; pinfold run --workspace ~/$name -- touch ~/.state; done
                 pinfold run -- touch ~/.state
                 pinfold run --workspace ~/held -- git config core.pager less
                 pinfold run --workspace ~/left -- sh -c 'echo a >../a.md'
                 pinfold run --workspace ~/reviewed --review --name r -- touch a");
        assert_eq!(user.run("pinfold prune").err, "");
        user.ok("rm -rf ~/gone; mv ~/renamed ~/other; mv ~/held ~/left ~/reviewed ~/far");
        let told = user.run("pinfold prune").err;
        assert_has(&told, &["~/gone", "prune --homes"]);
        assert_lacks(&told, &["~/renamed", "~/held"]);
        assert_eq!(user.ok(&format!("ls -d {HOME} | wc -l")), "6");

        let done = user.run("pinfold prune --homes");
        assert_has(&done.out, &["1 private home"]);
        assert_has(&done.err, &["held changes", "left files", "a review"]);
        assert_eq!(user.ok(&format!("ls -d {HOME} | wc -l")), "5");
        user.ok("for name in project other far/held; do pinfold run --workspace ~/$name -- test -e ~/.state; done
                 cd ~/far/held; pinfold keep --all; git config core.pager; cd ../reviewed; pinfold apply r; test -e a");
        assert_eq!(user.events("").iter().filter(|event| event["kind"] == "drop").count(), 1);
    });
}

#[test]
fn prune_finishes_a_removal_that_was_cut_short_and_names_what_it_leaves() {
    world(|world| {
        let user = world.user();
        let sessions = "cd ~/.local/state/pinfold/sessions";
        user.ok("for each in 1 2 3; do pinfold run -- true; done");
        user.ok(&format!(
            "{sessions}; set -- *; rm $1/record.jsonl; echo damaged >$2/record.jsonl; chmod 500 $3"
        ));
        let told = user.run("pinfold prune").err;
        assert_has(&told, &["record cannot be read", "cannot remove", "Permission denied"]);
        assert_eq!(user.ok(&format!("{sessions}; ls | wc -l")), "2");
    });
}

#[test]
fn prune_spares_checkpoints_that_it_was_not_asked_to_remove() {
    world(|world| {
        let user = world.user();
        user.ok("git clone -q . ~/gone; pinfold run --workspace ~/gone --checkpoints -- touch a; rm -rf ~/gone");
        assert_has(
            &user.ok("pinfold prune --homes --older-than 1h 2>&1"),
            &["has checkpoints", "0 private homes"],
        );
        assert_has(&user.ok("pinfold prune --homes"), &["1 private home"]);
    });
}

#[test]
#[ignore = "needs root"]
fn prune_spares_a_project_on_a_disk_that_is_not_mounted() {
    world(|world| {
        let user = world.user();
        // The test host has a mount namespace of its own.
        world.administer("mkdir /var/tmp/disk /var/tmp/aside; mount -t tmpfs disk /var/tmp/disk");
        user.ok("git clone -q . /var/tmp/disk/project; pinfold run --workspace /var/tmp/disk/project -- true");
        world.administer("mount --bind /var/tmp/disk /var/tmp/aside; umount -l /var/tmp/disk");
        assert_has(
            &user.ok("pinfold prune --homes 2>&1"),
            &["may not be mounted", "0 private homes"],
        );
        world.administer("mount --bind /var/tmp/aside /var/tmp/disk; rm -r /var/tmp/disk/project");
        assert_has(&user.ok("pinfold prune --homes"), &["1 private home"]);
    });
}

#[test]
fn among_many_of_the_owners_only_the_sessions_work_tree_is_writable() {
    world(|world| {
        let user = world.user();
        user.works("", "git worktree add -q ../own");
        user.ok("for n in $(seq 33); do git worktree add -q --detach ../tree-$n; done");
        // A session cannot pass one of the owner's off as its own.
        user.works("", "mkdir ../tree-1; echo gitdir: $PWD/.git/worktrees/tree-1 >../tree-1/.git");
        user.works("", "git -C ../own commit -q --allow-empty -m a");
        user.only_outside("", "touch .git/worktrees/tree-1/a");
    });
}
