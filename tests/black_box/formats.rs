//! What an earlier release stored opens whole. `tests/samples/N` has each format that is no cache, as
//! version N wrote it. A sample is never changed: a new version gets a new one.

use pinfold_tests::*;
use serde_json::json;

fn with_sample(world: &TestHost) -> User {
    let user = world.user();
    user.ok("mkdir -p ~/.local/state; echo planted >.mcp.json");
    world.administer(
        "cd /home/user30000/.local/state; cp -r /opt/samples/1/pinfold .; chown -hR --reference=. .
         mkdir /var/log/pinfold; cp -r /opt/samples/1/daemon /var/log/pinfold/30000",
    );
    user
}

#[test]
fn the_state_of_version_1_opens() {
    world(|world| {
        let user = with_sample(world);
        let states = ["piped", "screen", "waiting", "lost"].map(|name| user.state(name));
        assert_eq!(states, ["exited 3", "stopped 143", "exited 0", "lost null"]);
        let piped = user.json("pinfold inspect piped");
        assert_eq!(
            (&piped["refused"], &piped["plan"]["hosts"]),
            (&json!(["example.org:80"]), &json!(["example.com"]))
        );
        assert_eq!(piped["limits"]["timeout"], "1h");
        assert_eq!(
            user.ok("pinfold logs piped; pinfold logs --input piped"),
            "question\nanswer\nquestion"
        );
        assert_eq!(
            user.ok("pinfold logs screen; pinfold logs --exec 1 screen; pinfold logs lost"),
            "ready\nfurther\nready"
        );

        user.ok("pinfold why example.com");
        assert_has(&user.inside("", "true").err, &["pinfold keep .mcp.json"]);
        assert_eq!(user.json("pinfold held").as_array().unwrap().len(), 1);
        let verified = user.json("pinfold audit verify");
        assert_eq!((&verified["records"], &verified["transcripts"]), (&json!(14), &json!(5)));
    });
}

#[test]
#[ignore = "needs root"]
fn the_daemons_log_of_version_1_opens_and_gets_what_waited_for_it() {
    world(|world| {
        let (user, _daemon) = (with_sample(world), world.daemon());
        let kinds: Vec<_> =
            user.events("waiting").iter().map(|event| event["kind"].clone()).collect();
        assert_eq!(kinds, ["start", "end"]);
        assert_eq!(user.json("pinfold audit verify")["logs"].as_array().unwrap().len(), 2);
    });
}

#[test]
fn a_review_of_version_1_is_applied() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p ~/.local/state ~/notes; cd ~/notes; echo one >changed; echo two >removed; echo three >same; chmod 644 *
                 cp -r /opt/samples/1/reviewed ~/.local/state/pinfold; chmod 644 ~/.local/state/pinfold/reviews/*/tree-0/*");
        assert_has(&user.ok("pinfold diff undecided"), &["+four", "+more", "-two"]);
        user.ok("pinfold apply undecided");
        assert_eq!(
            user.ok("cd ~/notes; grep . *"),
            "added:four\nchanged:one\nchanged:more\nsame:three"
        );
    });
}

#[test]
fn the_held_changes_and_the_review_of_version_2_open() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p ~/.local/state ~/notes; cd ~/notes; echo one >changed; echo old >.envrc; chmod 644 changed .envrc
                 cp -r /opt/samples/2/pinfold ~/.local/state; cd ~/.local/state/pinfold; chmod 644 reviews/*/tree-0/{changed,.envrc} repositories/*/guard/layer-1/.envrc");
        let held = user.ok("cd ~/notes; pinfold held --diff");
        assert_has(&held, &["+held"]);
        assert_has(&user.ok("pinfold diff undecided"), &["+more"]);
        user.ok("cd ~/notes; pinfold apply undecided; pinfold keep .envrc");
        assert_eq!(user.ok("cd ~/notes; cat changed .envrc"), "one\nmore\nheld");
        assert_eq!(user.state("lost"), "lost null");
    });
}

#[test]
fn the_checkpoints_and_the_lasting_grants_of_version_1_open() {
    world(|world| {
        let mut user = world.user();
        user.ok("mkdir -p ~/.local/state ~/notes; cp -r /opt/samples/1/checkpoints ~/.local/state/pinfold");
        user.project = user.home.join("notes");
        assert_has(
            &user.ok("pinfold history"),
            &["$ sh -c", "removed deep/removed", "changed changed"],
        );
        assert_has(&user.ok("pinfold diff wrecker"), &["+more", "-two", "+three"]);
        user.ok("pinfold undo wrecker deep link");
        assert_eq!(
            user.ok("test -x deep/removed; cat deep/removed; readlink link"),
            "two\nchanged"
        );
        assert_has(&user.ok("pinfold allow --list"), &["example.com", "/usr/share"]);
    });
}
