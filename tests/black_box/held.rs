//! `held`, `keep` and `drop`, and the questions at a session's end.

use pinfold_tests::*;
use serde_json::json;

const SKILLS: &str = "for s in one two; do mkdir -p .claude/skills/$s; for n in $(seq 6); do echo $s $n >.claude/skills/$s/$n.md; done; done";

fn ids(user: &User) -> Vec<String> {
    let held = user.json("pinfold held");
    held.as_array().unwrap().iter().map(|held| held["id"].as_str().unwrap().into()).collect()
}

#[test]
fn a_held_change_lasts_inside_until_it_is_kept_or_dropped() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p .claude src");
        user.works("", SKILLS);
        assert_eq!(user.ok("git status --porcelain --ignored; find .claude"), ".claude");
        assert_eq!(user.works("", "cat .claude/skills/*/1.md"), "one 1\ntwo 1");
        assert_eq!(user.works("--review", "cat .claude/skills/one/1.md"), "one 1");
        assert_has(
            &user.ok("pinfold held --diff .claude/skills/one"),
            &["added", "+one 6", "sessions use it already"],
        );

        user.refused("pinfold keep .claude/skills/three", &["nothing is held at"]);
        assert_eq!(user.ok("cd src; pinfold keep ../.claude/skills/one"), "kept 6 changes");
        assert_eq!(user.ok("cd src; pinfold drop .claude/skills/two"), "dropped 6 changes");
        assert_eq!(user.ok("ls .claude/skills"), "one");
        assert_eq!(user.works("", "ls .claude/skills"), "one");
        assert_eq!(user.json("pinfold held"), json!([]));
        let kinds: Vec<_> = user.events("").iter().map(|event| event["kind"].clone()).collect();
        let count = |kind: &str| kinds.iter().filter(|it| *it == kind).count();
        assert_eq!([count("held"), count("grant"), count("drop")], [12, 6, 6]);
    });
}

#[test]
fn keeping_merges_with_later_settings_and_names_a_conflict() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir .claude; echo '{\"env\": {\"A\": \"1\"}}' >.claude/settings.json; echo old >.envrc");
        let plant = r#"git config core.pager less; echo theirs >.envrc; echo '{"env": {"A": "1"}, "hooks": {}}' >.claude/settings.json"#;
        assert_has(&user.inside("", plant).err, &["core.pager = less"]);
        user.ok(
            "git config core.editor vi; sed -i s/1/2/ .claude/settings.json; echo mine >.envrc",
        );

        user.refused("pinfold keep --all", &["nothing was kept", ".envrc", "--force"]);
        user.ok("! git config core.pager; pinfold keep .git/config .claude");
        assert_eq!(
            user.ok("git config core.pager; git config core.editor; cat .envrc"),
            "less\nvi\nmine"
        );
        let settings: serde_json::Value =
            serde_json::from_str(&user.read(".claude/settings.json")).unwrap();
        assert_eq!(settings, json!({ "env": { "A": "2" }, "hooks": {} }));
        assert_eq!(user.ok("pinfold keep --force .envrc >/dev/null; cat .envrc"), "theirs");
    });
}

#[test]
fn what_runs_nothing_passes_key_by_key() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir .claude .vscode; echo '{\"permissions\":{\"deny\":[\"A\"]}}' >.claude/settings.json");
        let harmless = r#"echo '{"editor.tabSize": 2 /* two */,}' >.vscode/settings.json; git config pull.rebase true
            echo '{"permissions":{"deny":["A","B"]}}' >.claude/settings.json; echo notes >.claude/plan.md"#;
        assert_eq!(user.inside("", harmless).err, "");
        user.ok("grep tabSize .vscode/settings.json; git config pull.rebase; grep B .claude/settings.json; test -s .claude/plan.md");
        let other = r#"echo '{"some.extension.path": "x"}' >.vscode/settings.json; git config some.key x
            echo '{"permissions":{"deny":["B"]}}' >.claude/settings.json"#;
        user.works("", other);
        assert_eq!(ids(&user), [".claude/settings.json", ".git/config", ".vscode/settings.json"]);
    });
}

#[test]
fn one_answer_decides_a_whole_skill() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir .claude");
        let mut pty =
            Pty::start(&user, &User::line("", &format!("{SKILLS}; git config core.pager less")));
        for (shown, answer) in [("+one 6", "y\r"), ("+two 6", "n\r"), ("core.pager = less", "y\r")]
        {
            pty.until("it asks", |screen| {
                screen.contains(shown) && screen.trim_end().ends_with("[y/N]")
            });
            pty.send(answer);
        }
        assert_eq!(pty.status(), 0);
        assert_eq!(
            user.ok("ls .claude/skills/*/* | wc -l; ls .claude/skills; git config core.pager"),
            "6\none\nless"
        );
        assert_eq!(ids(&user).len(), 6);
    });
}

#[test]
fn a_running_session_cannot_swap_what_was_read_before_it_is_kept() {
    world(|world| {
        let user = world.user();
        user.ok("echo old >.envrc");
        let id = user.detach("", "read");
        let write =
            |text: &str| user.ok(&format!("pinfold exec {id} -- sh -c 'echo {text} >.envrc'"));
        write("harmless");
        assert_has(&user.ok("pinfold held --diff"), &["+harmless"]);
        write("evil");
        user.refused("pinfold keep --all", &["since it was shown"]);
        assert_has(&user.ok("pinfold held --diff"), &["+evil"]);
        assert_eq!(user.ok("pinfold keep --all >/dev/null; cat .envrc"), "evil");
    });
}

#[test]
fn a_files_name_stays_text_in_what_is_printed() {
    world(|world| {
        let user = world.user();
        let done =
            user.inside("", r"mkdir -p .claude/skills; echo x >.claude/skills/$'a b;\033[2J'");
        let mut pty = Pty::start(&user, "pinfold held --diff");
        assert_eq!(pty.status(), 0);
        assert_has(&pty.screen(), &["added", "+x"]);
        assert_has(&done.err, &[r"a b;\u{1b}[2J"]);
        assert_lacks(&done.err, &["\x1b", "keep .claude/skills/a b"]);
    });
}

#[test]
fn files_that_an_earlier_release_held_are_the_owners() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir -p .claude/skills; echo old | tee .mcp.json.pinfold-held >.claude/skills/s.pinfold-held");
        assert_eq!(user.inside("", "true").err, "");
        assert_eq!(user.ok("cat .mcp.json.pinfold-held .claude/skills/s.pinfold-held"), "old\nold");
    });
}

#[test]
fn keeping_by_force_replaces_only_the_keys_or_lines_that_conflict() {
    world(|world| {
        let user = world.user();
        user.write(".mcp.json", r#"{"a": "first"}"#);
        user.ok("git add .; git commit -qm a");
        user.works("", "sed -i s/first/sessions/ .mcp.json");
        user.write(".mcp.json", r#"{"a": "mine", /* note */ "b": "other"}"#);
        user.refused("pinfold keep --all", &["--force"]);
        user.ok("pinfold keep --force .mcp.json");
        assert_eq!(user.ok("tr -d ' \\n' <.mcp.json"), r#"{"a":"sessions",/*note*/"b":"other"}"#);

        user.ok("seq 5 >.envrc");
        user.works("", "(echo sessions; seq 2 5) >.envrc");
        user.ok("sed -i 1s/1/mine/ .envrc; echo other >>.envrc");
        user.refused("pinfold keep --all", &["--force"]);
        let shown = user.run("pinfold held --diff");
        assert_has(&shown.out, &["-mine\n+sessions\n"]);
        assert_has(&shown.err, &["conflict with your later edits", ".envrc"]);
        user.ok("pinfold keep --force .envrc");
        assert_eq!(user.ok("xargs <.envrc"), "sessions 2 3 4 5 other");
    });
}

#[test]
fn a_held_change_is_shown_whole_while_a_session_has_it_on_the_host_again() {
    world(|world| {
        let user = world.user();
        user.ok("seq 3 >.envrc; git add .envrc; git commit -qm second");
        user.works("", "echo planted >>.envrc");
        let session = user.pause("", "echo planted >>.envrc; echo >>.envrc", "");
        assert_has(&user.ok("pinfold held --diff"), &["+planted"]);
        user.resume(session);
    });
}
