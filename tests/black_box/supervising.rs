//! Sessions that are left running, driven, and ended from outside.

use pinfold_tests::*;
use serde_json::json;

#[test]
fn a_detached_session_takes_input_until_it_is_closed() {
    world(|world| {
        let user = world.user();
        let id =
            user.detach("--name echo", "while read -r line; do echo \"got $line\"; done; exit 3");
        let listed = &user.json("pinfold ps")[0];
        assert_eq!((&listed["id"], &listed["name"]), (&json!(id), &json!("echo")));
        assert_eq!(
            (&listed["workspace"], &listed["profile"]),
            (&json!(user.project), &json!("base"))
        );
        assert_has(&listed["enforced"].to_string(), &["landlock", "seccomp"]);
        user.ok(&format!(
            "pinfold send echo one; pinfold send --no-enter {} -tw; echo o | pinfold send {id}",
            &id[..5]
        ));
        user.wait_for_log("echo", "got -two");
        assert_eq!(user.state("echo"), "running null");
        assert_eq!(user.run("pinfold send echo --close; pinfold wait echo").code, 3);
        assert_eq!(
            user.ok("pinfold logs echo; pinfold logs --input echo"),
            "got one\ngot -two\none\n-two"
        );
        assert_eq!((user.json("pinfold ps"), user.state(&id)), (json!([]), "exited 3".into()));
        assert_has(&user.ok("pinfold ps --all"), &[&id, "exited (3)", "~/project"]);
        user.refused("pinfold send echo late", &["has ended"]);
    });
}

#[test]
fn a_name_belongs_to_one_running_session_and_then_to_the_newest() {
    world(|world| {
        let user = world.user();
        let started =
            "for n in 1 2 3 4; do pinfold run -d --name job -- sleep 60 2>/dev/null & done | wc -l";
        assert_eq!(user.ok(started), "1");
        user.refused(
            "pinfold run --name job -- echo ran",
            &["already running", "pinfold stop job"],
        );
        assert_eq!(
            user.ok("pinfold stop job; pinfold run --name job -- echo new; pinfold logs job"),
            "new\nnew"
        );
        for name in ["''", "../x", "$'a\\e[2J'", "0123456789ab", &"x".repeat(65)] {
            user.refused(&format!("pinfold run --name={name} -- echo ran"), &["cannot name"]);
        }
        for command in ["inspect", "logs", "attach", "wait", "stop"] {
            user.refused(&format!("pinfold {command} ../sessions"), &["no session", "ps --all"]);
        }
        user.refused("pinfold stop ''", &["no session"]);
    });
}

#[test]
fn stop_asks_every_process_first_and_then_kills() {
    world(|world| {
        let user = world.user();
        let child = "(trap 'sleep 0.3; echo child >heard; exit' TERM; echo ready; while :; do sleep 0.05 || :; done) &";
        let polite = user.detach("", &format!("trap 'exit 4' TERM; {child} wait"));
        let stubborn = user.detach("", "trap '' TERM; echo ready; exec -a stubborn sleep 60");
        for session in [&polite, &stubborn] {
            user.wait_for_log(session, "ready");
        }
        user.ok(&format!(
            "pinfold stop {polite}; pinfold stop --grace 0.1 {stubborn}; pinfold stop {polite}"
        ));
        assert_eq!([user.state(&polite), user.state(&stubborn)], ["stopped 4", "stopped 137"]);
        assert_eq!((user.read("heard").trim(), user.run("pgrep -f ^stubborn").code), ("child", 1));
    });
}

#[test]
fn a_timeout_stops_the_session_and_says_so() {
    world(|world| {
        let user = world.user();
        let done = user.run("pinfold run --name slow --timeout 0.2 -- sleep 60");
        assert_eq!(done.code, 124);
        assert_has(&done.err, &["timeout of 200ms", "--timeout"]);
        assert_eq!(user.json("pinfold inspect slow")["limits_reached"], json!(["timeout"]));
        user.write("../p.toml", "[limits]\ntimeout = '200ms'");
        let done = user.run("pinfold wait $(pinfold run -d --profile ~/p.toml -- sleep 60)");
        assert_eq!((done.code, done.err.contains("timeout")), (124, true));
        user.works("--profile ~/p.toml --timeout 1h", "sleep 0.4");
        for bad in ["--timeout soon", "--timeout 0", "--pids 0", "--cpus 0", "--memory 512"] {
            user.refused(&format!("pinfold run {bad} -- echo ran"), &[]);
        }
    });
}

#[test]
fn exec_is_in_the_session_and_confined_with_it() {
    world(|world| {
        let user = world.user();
        user.ok("echo $SECRET >~/private; echo shown >~/granted; mkdir sub");
        let probe = "grep -E '^(Cap|Seccomp|NoNewPrivs)' /proc/self/status; readlink /proc/self/ns/{pid,net,mnt}; env -u _ | sort; ls /proc/self/fd";
        let id = user.detach(
            "--read ~/granted",
            &format!("touch /tmp/mine; ({probe}) >own; echo ready; sleep 60"),
        );
        user.wait_for_log(&id, "ready");
        let exec = |script: &str| {
            user.run(&User::line("", script).replacen("run ", &format!("exec {id}"), 1))
        };
        let settled =
            |text: &str| text.lines().filter(|line| !line.starts_with("SHLVL")).collect::<String>();
        assert_eq!(settled(&exec(probe).out), settled(&user.read("own")));
        assert_eq!(exec("test -e /tmp/mine; cat ~/granted").out, "shown");
        for forbidden in
            ["cat ~/private", "echo >~/granted", "unshare -U true", "cat /proc/$PPID/environ"]
        {
            assert_ne!(exec(forbidden).code, 0, "{forbidden}");
        }
        assert_eq!(exec("kill -STOP $PPID; exit 9").code, 9);
        assert_eq!(
            user.ok(&format!(
                "cd sub; echo piped | pinfold exec {id} -- sh -c 'cat; basename $PWD'"
            )),
            "piped\nsub"
        );
        assert_eq!(user.run(&format!("pinfold exec {id} -- absent")).code, 127);
        assert_eq!(user.ok(&format!("pinfold logs --exec 2 {id}")), "shown");

        let mut client = user.start(&format!(
            "exec pinfold exec {id} -- bash -c 'touch in; exec -a guest sleep 60'"
        ));
        user.wait_for("in");
        client.kill().and_then(|()| client.wait()).unwrap();
        wait_until("its command goes with it", || user.run("pgrep -f ^guest").code == 1);
        assert_eq!(user.state(&id), "running null");

        let mut client = user.start(&format!(
            "exec pinfold exec {id} -- bash -c 'touch again; trap \"\" TERM; sleep 60'"
        ));
        user.wait_for("again");
        user.ok(&format!("pinfold stop {id}; pinfold audit verify"));
        assert_eq!(client.wait().unwrap().code(), Some(137));
    });
}

#[test]
fn logs_follow_a_session_to_its_end() {
    world(|world| {
        let user = world.user();
        let id = user.detach("", "echo first; printf unfinished; read a; echo; echo last >&2");
        user.wait_for_log(&id, "first\nunfinished");
        let mut follower = user.start(&format!("pinfold logs --follow {id} >followed"));
        wait_until("it has the start", || user.read("followed").contains("first"));
        user.ok(&format!("pinfold send {id} ''"));
        assert!(follower.wait().unwrap().success());
        assert_has(&user.read("followed"), &["first\n", "unfinished\n", "last\n"]);
    });
}

#[test]
fn a_detached_sessions_changes_are_held_and_whoever_waits_is_told() {
    world(|world| {
        let user = world.user();
        let done =
            user.run(&format!("pinfold wait $({})", User::line("-d", "echo new >.mcp.json")));
        assert_has(&done.err, &["pinfold keep .mcp.json"]);
        assert_eq!(user.read(".mcp.json"), "");
    });
}

#[test]
fn prune_and_retention_remove_only_what_has_ended() {
    world(|world| {
        let user = world.user();
        let count = || user.json("pinfold ps --all").as_array().unwrap().len();
        let running = user.detach("", "sleep 60");
        user.ok("pinfold run --name old -- true; pinfold run -- true");
        assert_eq!((user.json("pinfold prune --older-than 1d"), count()), (json!([]), 3));

        let record = user.ok("dirname $(pinfold inspect old | awk '/^transcript/ {print $2}')");
        user.ok(&format!(
            "sed -i -E '3s/\"time\":\"[0-9]{{4}}/\"time\":\"2001/' {record}/record.jsonl
                          touch -d '2 hours ago' ~/.local/state/pinfold/swept; pinfold run -- true"
        ));
        wait_until("the old one goes", || user.run("pinfold inspect old").code != 0);
        assert_eq!(count(), 3);

        user.write("../.config/pinfold/config.toml", "[records]\ntotal = '1M'");
        user.ok("for n in 1 2 3; do pinfold run --name n$n -- seq 70000 >/dev/null; done");
        wait_until("the oldest go", || count() == 3 && user.run("pinfold inspect n2").code == 0);
        assert_has(&user.ok("pinfold prune"), &["removed 2 sessions"]);
        assert_eq!((count(), user.state(&running)), (1, "running null".into()));
        user.ok("pinfold audit verify");
        user.write("../.config/pinfold/config.toml", "[records]\nkep = '1d'");
        user.refused("pinfold run -- echo ran", &["config.toml:2", "`keep`"]);
    });
}

#[test]
fn text_from_inside_is_never_printed_live() {
    world(|world| {
        let user = world.user();
        let odd = r"$'a\e[2J\u009b1m\u202e\nb'";
        user.ok(&format!("mkdir ~/{odd}; cd ~/{odd}; mkdir -p .claude/agents
                          pinfold run --name odd -- bash -c 'echo \"$0\"; touch \".claude/agents/$0\"' {odd} >~/live 2>~/said"));
        assert_has(&user.read("../live"), &["\x1b[2J"]);
        assert_has(&user.ok("pinfold logs --raw odd"), &["\x1b[2J"]);
        for command in ["ps --all", "inspect odd", "logs odd", "wait odd", "audit show"] {
            let printed = user
                .ok(&format!("cat ~/said; pinfold {command} 2>&1; pinfold {command} --json 2>&1"));
            assert_lacks(&printed, &["\x1b", "\u{9b}", "\u{202e}"]);
        }
        assert_eq!(user.ok("pinfold ps --all | wc -l"), "2");
    });
}

#[test]
fn a_session_cannot_swell_or_stall_the_worker_with_its_output() {
    world(|world| {
        let user = world.user();
        let jerky = "yes a@example.com & while :; do kill -STOP $$; done & while :; do kill -CONT $$; done & wait";
        user.run(&format!("{} >/dev/null", User::line("--timeout 2", jerky)));
        let peak = user.ok("awk '/^VmHWM/ {print $2}' /proc/$(pgrep -x pinfold)/status");
        assert!(peak.parse::<u32>().unwrap() < 100 << 10, "{peak} KiB");

        let costly = r"printf 'x\033[65535b%.0s' $(seq 200000); echo drawn; sleep 60";
        let id = user.detach("--tty", costly);
        user.wait_for_log(&id, "drawn");
        user.ok(&format!("pinfold stop {id}"));
    });
}
