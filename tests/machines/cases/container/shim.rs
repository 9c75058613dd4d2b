//! The script that makes `claude` run confined. A stand-in plays Claude, and says where it runs.

use super::*;

const SHIM: &str = "/usr/lib/pinfold/shim/claude";
const EXTENSION: &str = "~/.vscode/extensions/anthropic.claude-code-2.1.0/resources/native-binary";

fn stand_in(user: &User, directory: &str, name: &str) {
    user.ok(&format!(
        r#"mkdir -p {directory}; cd {directory}; cat >claude <<'END'; chmod +x claude
#!/bin/sh
[ -e ~/.profile ] && where=outside || where=inside
for last; do :; done
[ "$last" != again ] || exec {SHIM} nested
echo "{name} $where: $last"
END"#
    ));
}

fn with_stand_ins() -> [User; 2] {
    let users = installed();
    users.iter().for_each(|user| stand_in(user, "~/.local/bin", "claude"));
    users
}

/// Every way of typing `claude` must run it `inside` or `outside`. `~/.local/bin` is first on PATH.
#[track_caller]
fn runs(user: &User, place: &str) {
    user.ok("echo 'PATH=~/.local/bin:$PATH' | tee -a ~/.bashrc >~/.zshrc");
    let expected = format!("claude {place}: a b");
    for shell in ["bash -l", "bash -i", "sh -l", "zsh", "zsh -i"] {
        assert_has(&user.ok(&format!("{shell} -c 'claude \"a b\"'")), &[&expected]);
    }
    // A program that the shell starts sees PATH, and no function.
    for shell in ["bash", "zsh"] {
        let terminal = Pty::start(user, &format!("exec {shell}"));
        terminal.send("env claude 'a b' </dev/null; exit\r");
        terminal.expect(&expected);
    }
}

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn it_is_turned_on_and_off_for_everyone_or_by_one_user() {
    let [alice, bob] = with_stand_ins();
    runs(&alice, "outside");
    let in_etc = || administer("find /etc -type f -exec md5sum {} + | sort");
    let before = in_etc();
    assert_has(&alice.run("pinfold-shim on --everyone").err, &["needs root"]);
    administer("pinfold-shim on --everyone; pinfold-shim on --everyone");
    runs(&alice, "inside");
    runs(&bob, "inside");
    administer("pinfold-shim off --everyone");
    assert_eq!(in_etc(), before);

    alice.ok("pinfold-shim on");
    runs(&alice, "inside");
    runs(&bob, "outside");
    alice.ok("pinfold-shim off; cmp ~/.profile /etc/skel/.profile");
    runs(&alice, "outside");
}

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn inside_a_session_it_runs_the_real_one_and_never_loops() {
    let [alice, _] = with_stand_ins();
    let alice = alice.with("PATH", "/usr/lib/pinfold/shim:/home/alice/.local/bin:/usr/bin");
    assert_eq!(alice.ok("claude again"), "claude inside: nested");
    assert_eq!(alice.json("pinfold ps --all").as_array().unwrap().len(), 1);

    alice.ok(&format!("printf '#!/bin/sh\\n{SHIM}\\n' >~/.local/bin/claude"));
    alice.refused("claude", &["leads back to the shim"]);
    alice.ok(&format!("ln -sf {SHIM} ~/.local/bin/claude"));
    assert_eq!(alice.inside("", "claude").code, 127);
    assert_ne!(alice.run("claude").code, 0);
}

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn each_agent_with_a_profile_has_one() {
    let [alice, _] = with_stand_ins();
    alice.ok("pinfold-shim on");
    for agent in ["aider", "codex", "copilot", "gemini", "opencode"] {
        alice.ok(&format!("cp ~/.local/bin/claude ~/.local/bin/{agent}"));
        assert_eq!(alice.ok(&format!("~/.local/bin/{agent} go")), "claude outside: go");
        for line in [format!("bash -lc '{agent} go'"), format!("cd; zsh -c '{agent} --version'")] {
            assert_has(&alice.ok(&line), &["claude inside"]);
        }
        assert_eq!(
            alice
                .json("pinfold ps --all")
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it["profile"] == agent)
                .count(),
            2
        );
    }
    alice.refused("sh -lc 'codex login'", &["/home/alice/.local/bin/codex login"]);
    alice.ok("pinfold-shim off");
}

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn it_wraps_the_copy_that_an_editors_extension_names() {
    let [alice, _] = with_stand_ins();
    stand_in(&alice, EXTENSION, "extension");
    assert_eq!(alice.ok(&format!("{SHIM} {EXTENSION}/claude -p go")), "extension inside: go");
    assert_eq!(alice.json("pinfold ps --all")[0]["profile"], "claude");

    stand_in(&alice, "planted", "planted");
    alice.refused(&format!("{SHIM} $PWD/planted/claude"), &["will not run"]);
}

#[test]
#[ignore = "needs the container: use tests/machines/run"]
fn it_says_how_to_log_in_or_update_and_runs_nothing_unconfined() {
    let [alice, _] = with_stand_ins();
    for words in ["update", "auth login"] {
        let line = format!("{SHIM} {words}");
        alice.refused(&line, &[&format!("/home/alice/.local/bin/claude {words}")]);
        let advice = alice.run(&line).err;
        assert_has(&alice.ok(advice.rsplit_once(": ").unwrap().1), &["claude outside"]);
    }
    assert_eq!(alice.ok(&format!("{SHIM} auth status")), "claude inside: status");
    alice.refused(&format!("cd; {SHIM}"), &["workspace"]);
}
