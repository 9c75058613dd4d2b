//! Fuzzes the conditions of `includeIf`, which a repository's configuration may have.

use std::path::Path;

use pinfold_fuzz::{Target, fields, joined};

use super::conditions::{Circumstances, Condition};
use super::repositories::Repository;
use crate::git::as_path;

/// The input is a condition, the path of a work tree beneath the home, and the address of its remote.
pub const INCLUDE_CONDITIONS: Target = Target { name: "include-conditions", seeds, check };

fn seeds() -> Vec<Vec<u8>> {
    let url = "https://example.com/team/project";
    let conditions = [
        "gitdir:./work/",
        "gitdir/i:~/W?RK/**/[a-z]roject/.git",
        r"worktree:{a}/\p*",
        "hasconfig:remote.*.url:https://example.com/**",
    ];
    conditions.iter().map(|text| joined(&[text, "work/{a}/project", url])).collect()
}

/// A session gets a copy of the file, in another place. The condition must mean the same there.
fn check(input: &[u8]) {
    let [text, tree, url] = fields(input);
    let (home, top) = (Path::new("/home/a*[b]"), Path::new("/home/a*[b]").join(as_path(tree)));
    let repository = Repository::at(&top, &top.join(".git"));
    let now =
        Circumstances { repository: &repository, remote_urls: &[url], is_on_the_branch: false };
    let condition = Condition::parse(text, &home.join(".gitconfig"), home);
    let copied = Condition::parse(&condition.for_a_copy(text), Path::new("/copies/config"), home);
    assert_eq!(copied.holds(now), condition.holds(now));
}

#[test]
fn a_condition_means_the_same_in_a_copy_of_its_file() {
    INCLUDE_CONDITIONS.try_mutants(1000);
}
