//! A review in which the session makes or changes a shallow clone.

use pinfold_tests::*;

use crate::review_git::{WORK, subjects};

#[test]
fn commits_on_top_of_a_shallow_fetch_arrive() {
    world(|world| {
        for (how, branch) in [("", "main"), ("--branch theirs", "theirs")] {
            let user = world.user();
            user.ok(
                "mv .git ../up; git clone -q --depth 1 file://$HOME/up ../copy; mv ../copy/.git .
                for n in 1 2 3; do git --git-dir ../up commit -qm $n --allow-empty; done",
            );
            let work = format!("git fetch -q --depth 1; git reset -q --hard origin/main; {WORK}");
            user.works("--review --name r --read ~/up", &work);
            assert_lacks(&user.ok(&format!("pinfold apply r {how} 2>&1; git fsck")), &["waits"]);
            assert_eq!(subjects(&user, branch), "theirs 3");
        }
    });
}

#[test]
fn a_branch_does_not_cut_the_owners_history_short() {
    world(|world| {
        let user = world.user();
        user.ok("git commit -qm second --allow-empty");
        user.works("--review --name r", &format!("git rev-parse HEAD >.git/shallow; {WORK}"));
        user.ok("pinfold apply r --branch theirs");
        assert_eq!(subjects(&user, "theirs"), "theirs second first");
    });
}

#[test]
fn a_review_cannot_hide_its_commits_behind_a_shallow_boundary() {
    world(|world| {
        let user = world.user();
        let work = format!(
            "git commit -qm hidden --allow-empty; {WORK}; git rev-parse HEAD >.git/shallow"
        );
        user.works("--review --name r", &work);
        assert_has(&user.ok("pinfold diff r 2>&1"), &["hidden"]);
        user.ok("pinfold apply r; [ ! -e .git/shallow ]");
        assert_eq!(subjects(&user, "main"), "theirs hidden first");

        let forged = "id=$(git cat-file commit HEAD | sed \"/^parent/a parent $(printf %040d 1)\" | git hash-object -t commit -w --stdin)
            echo $id | tee .git/shallow >.git/refs/heads/forged";
        user.works("--review --name f", forged);
        assert_has(&user.run("pinfold apply f").err, &["now a shallow clone"]);
    });
}
