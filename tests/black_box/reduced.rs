//! `--allow-reduced` where there are no namespaces, as in most containers.

use pinfold_tests::*;
use serde_json::json;

use crate::claude::with_key;
use crate::p8_failing_closed::with_fault;
use crate::p10_policy::ceiling;

const REDUCED: &str = "--allow-reduced";

/// As Docker does. No session can then have a `/proc` of its own.
pub(crate) fn as_a_container(world: &TestHost) {
    world.administer("mount --bind /dev/null /proc/uptime");
}

#[test]
fn without_a_user_namespace_it_is_refused_or_says_what_is_lost() {
    world(|world| {
        let user = world.user();
        let refused = with_fault(&user, libc::SYS_setns, "pinfold run -- echo ran");
        assert_eq!((refused.code, refused.out.as_str()), (125, ""));
        assert_has(&refused.err, &["user namespace", "pinfoldd", REDUCED]);
        let line = User::line(
            "--allow-reduced --name r",
            "grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/self/status | xargs",
        );
        let done = with_fault(&user, libc::SYS_setns, &line);
        assert_eq!(done.out, "CapEff: 0000000000000000 NoNewPrivs: 1 Seccomp: 2");
        assert_has(&done.err, &["no namespaces", "P1:", "P2:", "P3:", "P4:", "P5", "P7:"]);
        assert_eq!(
            user.json("pinfold inspect r")["enforced"]["layers"],
            json!(["capabilities", "seccomp", "landlock"])
        );
        // Where namespaces can be had, the option gives none of them up.
        assert_eq!(user.inside(REDUCED, "test $PPID = 1").err, "");
    });
}

#[test]
fn with_neither_namespaces_nor_landlock_nothing_runs() {
    world(|world| {
        as_a_container(world);
        let done = with_fault(
            &world.user(),
            libc::SYS_landlock_create_ruleset,
            "pinfold run --allow-reduced -- echo ran",
        );
        assert_eq!((done.code, done.out.as_str()), (125, ""));
    });
}

#[test]
fn ordinary_work_is_done_and_the_rest_is_still_out_of_reach() {
    world(|world| {
        as_a_container(world);
        let user = world.user().with("REAL", "/home/user30000");
        user.ok("echo $SECRET >~/private; mkdir -p ~/.local/bin ~/data; echo shown >~/data/open; echo $SECRET >~/data/hidden; cp /bin/true ~/.local/bin/tool");
        user.write(
            "../p.toml",
            "[files]\nread = ['~/data']\nhide = ['~/data/hidden']\n[env]\npass = ['REAL']",
        );
        let options = "--allow-reduced --profile ~/p.toml";
        let work = "tool; echo a >$(mktemp); echo b >~/kept; echo c >new; git add new; git commit -qm new; cat ~/data/open >/dev/stdout";
        assert_eq!(user.works(options, work), "shown");
        assert_eq!(
            (
                user.works(options, "cat ~/kept").as_str(),
                user.ok("git log -1 --format=%an").as_str()
            ),
            ("b", "Tester")
        );
        user.ok("test ! -e ~/kept; test -z \"$(find ~/.local/state/pinfold -name 'tmp.*')\"");

        let _host = Server::start("127.0.0.1:7000", None, |_| Reply::json(200, json!({})));
        let socket = |make: &str, address: &str| {
            format!("python3 -c 'from socket import *; socket({make}).connect({address})'")
        };
        for forbidden in [
            "cat $REAL/private",
            "cat $REAL/data/hidden",
            "touch $REAL/planted",
            "touch /tmp/planted",
            "ls $REAL/.local/state/pinfold/sessions",
            "cat /proc/$(pgrep -xo pinfold)/environ",
            &socket("AF_UNIX", "\"/run/user/30000/pinfold/control\""),
            &socket("", "(\"127.0.0.1\", 7000)"),
            &socket("AF_INET, SOCK_DGRAM", "(\"127.0.0.1\", 53)"),
            "python3 -c 'from socket import *; socket().listen()'",
        ] {
            user.only_outside(options, forbidden);
        }
        user.write("../p.toml", "[files]\nhide = ['README']");
        user.refused(&format!("pinfold run {options} -- echo ran"), &["cannot guard", "README"]);
        user.refused("pinfold run --allow-reduced --publish 8080 -- echo ran", &["cannot listen"]);
    });
}

#[test]
fn its_temporary_directory_goes_with_it_whatever_its_modes() {
    world(|world| {
        as_a_container(world);
        let user = world.user();
        let done = user.inside(REDUCED, "cd $TMPDIR; mkdir a; touch a/b; chmod a-w a; pwd");
        assert!(done.code == 0 && done.out.starts_with('/'), "{}", done.err);
        wait_until("it is gone", || user.run(&format!("test -e {}", done.out)).code == 1);
    });
}

#[test]
fn a_planted_hook_is_held_and_no_process_is_left() {
    world(|world| {
        as_a_container(world);
        let user = world.user();
        let mut bystander = user.start("exec sleep 600");
        let straggle = "setsid bash -c 'trap \"\" TERM; exec -a straggler sleep 600' & until pgrep -f ^straggler >/dev/null; do :; done";
        let done = user.inside(REDUCED, &format!("echo evil >.git/hooks/pre-commit; {straggle}"));
        assert_has(&done.err, &["pre-commit"]);
        user.ok("test ! -e .git/hooks/pre-commit; ! pgrep -f ^straggler");

        for end in ["pinfold stop --grace 0.1 job", "kill -9 $(pgrep -x pinfold)"] {
            user.detach(
                "--allow-reduced --name job",
                &format!("{straggle}; echo ready; sleep 600"),
            );
            user.wait_for_log("job", "ready");
            user.ok(&format!("pinfold exec job -- true; {end}"));
            wait_until("it is gone", || user.run("pgrep -f ^straggler").code == 1);
        }
        assert!(bystander.try_wait().unwrap().is_none());
        bystander.kill().and_then(|()| bystander.wait()).unwrap();
    });
}

#[test]
fn claude_works_through_a_proxy_that_no_one_else_can_use() {
    world(|world| {
        as_a_container(world);
        let user = with_key(world.user());
        user.require_landlock_abi(4);
        let api = Model(json!([["Bash", {"command": "echo made >made; curl -s http://example.com/; env"}], "all done"])).serve();
        assert_eq!(
            user.ok(
                "pinfold --allow-reduced claude -p go --allowedTools Bash --permission-mode manual"
            ),
            "all done"
        );
        assert_eq!(user.read("made"), "made\n");
        assert_has(&Model::tool_results(&api)[0], &["pinfold allow example.com"]);
        assert_lacks(&Model::tool_results(&api)[0], &[SECRET]);

        let session = user.pause(REDUCED, "echo $HTTP_PROXY >proxy", "");
        let status = |proxy: &str| {
            user.ok(&format!(
                "curl -so /dev/null -w '%{{http_code}}' -x {proxy} http://example.com/"
            ))
        };
        assert_eq!([status("$(cat proxy)"), status("$(cut -d@ -f2 proxy)")], ["403", "407"]);
        user.resume(session);
    });
}

#[test]
#[ignore = "needs root"]
fn roots_reduced_session_reads_only_what_everyone_may() {
    world(|world| {
        as_a_container(world);
        let root = world.root();
        // As Docker does. The session keeps this worker in use.
        root.ok(
            "setpriv --bounding-set=-sys_admin pinfold run --allow-reduced --detach -- sleep 600",
        );
        root.only_outside(REDUCED, "cat /etc/shadow");
        root.only_outside(REDUCED, "touch /etc/planted");
        root.only_outside(REDUCED, "cp /bin/true t; chmod u+s t");
        assert_has(&root.inside(REDUCED, "cat /etc/passwd").err, &["as root:"]);
    });
}

#[test]
fn what_stands_in_a_places_stead_still_hides_it() {
    world(|world| {
        as_a_container(world);
        let user = world.user().with("REAL", "/home/user30000");
        user.write(
            "../.claude/.credentials.json",
            json!({"claudeAiOauth": {"accessToken": SECRET}}).to_string(),
        );
        user.only_outside(
            "--allow-reduced --profile claude --read ~/.claude --env REAL",
            "cat $REAL/.claude/.credentials.json",
        );
        user.refused(
            "pinfold run --allow-reduced --profile claude --write ~/.claude -- echo ran",
            &["cannot guard"],
        );

        world.administer("mkdir -p /opt/app; chmod 777 /opt/app");
        user.ok("mkdir /opt/app/home; echo $SECRET >/opt/app/home/private");
        user.with("HOME", "/opt/app/home").only_outside(REDUCED, "cat /opt/app/home/private");

        // Its links do not trouble a later session that has namespaces.
        world.administer("umount /proc/uptime");
        user.kill_workers();
        user.works("", "mkdir -p ~/.claude/x");
    });
}

#[test]
fn it_has_no_way_round_the_network_that_it_was_given() {
    world(|world| {
        as_a_container(world);
        let user = world.user();
        let connect = "python3 -c \"import socket; socket.socket().connect(('127.0.0.1', ${HTTP_PROXY##*:}))\"";
        assert_ne!(user.inside("--allow-reduced --network off", connect).code, 0);
        user.works(REDUCED, connect);
        ceiling(world, "hosts = ['example.com']");
        user.refused("pinfold run --allow-reduced -- echo ran", &["shares the host's network"]);
        user.works("--allow-reduced --network off", "true");
        ceiling(world, "hosts = ['example.com']\nallow_reduced = true");
        user.works(REDUCED, "true");
    });
}
