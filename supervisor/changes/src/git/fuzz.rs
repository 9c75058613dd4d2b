//! Fuzzes the readers of commits, tags and trees, which a session can write.

use pinfold_fuzz::Target;
use pinfold_workspace::git::refs::is_id;

use super::objects::{find_in_tree, header_ids, parse_commit};

pub const GIT_OBJECTS: Target = Target { name: "git-objects", seeds, check };

fn seeds() -> Vec<Vec<u8>> {
    let id = "ab".repeat(20);
    vec![
        format!("tree {id}\nparent {id}\nauthor A\n\nparent {id}\n").into_bytes(),
        [&b"40000 d\0"[..], &[7; 20], b"100644 name\0", &[9; 20]].concat(),
    ]
}

fn check(input: &[u8]) {
    // An id goes on a line of git's input, so it must be nothing else.
    let commit =
        parse_commit(input).into_iter().flat_map(|it| it.parents.into_iter().chain([it.tree]));
    let entries = [40, 64].into_iter().filter_map(|digits| find_in_tree(input, b"name", digits));
    for id in commit.chain(header_ids(input, "object")).chain(entries.map(|entry| entry.id)) {
        assert!(is_id(&id), "{id:?}");
    }
}

#[test]
fn objects_yield_only_ids() {
    assert_eq!(parse_commit(&seeds()[0]).unwrap().parents.len(), 1);
    assert_eq!(find_in_tree(&seeds()[1], b"name", 40).unwrap().id, "09".repeat(20));
    GIT_OBJECTS.try_mutants(2000);
}
