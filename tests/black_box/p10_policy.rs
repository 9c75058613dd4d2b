//! P10: a session never gets more than the administrator's policy allows.

use pinfold_tests::*;
use serde_json::json;

use crate::claude::with_key;

pub const FILE: &str = "/etc/pinfold/policy.toml";

pub fn set(world: &TestHost, name: &str, text: &str) {
    world.administer("mkdir -p /etc/pinfold/policy.d");
    std::fs::write(format!("/etc/pinfold/{name}"), text).unwrap();
}

pub fn ceiling(world: &TestHost, keys: &str) {
    set(world, "policy.toml", &format!("[ceiling]\n{keys}"));
}

fn each_key_binds(world: &TestHost) {
    let user = world.user().with("GH_TOKEN", "made-up");
    user.ok("mkdir -p ~/src/a ~/data/{secret,open}; ln -s ~/project ~/src/escape; ln -s ~/data/secret ~/link");
    user.write("../wide.toml", "[system]\nread = ['~/data']");
    user.write("../secret.toml", "[env]\nsecret = ['SECRET']");
    let hosts = "hosts = ['*.example.com', 'example.org:22']";
    for (key, within, above) in [
        (
            "workspace_roots = ['~/src']",
            "--workspace ~/src/a",
            &["", "--workspace ~/src/escape"][..],
        ),
        (
            "never = ['~/data/secret']",
            "--read ~/data/open",
            &[
                "--read ~/data/secret",
                "--read ~/data",
                "--write ~/link",
                "--workspace ~/data",
                "--profile ~/wide.toml",
            ],
        ),
        (
            hosts,
            "--allow-host a.example.com:443 --allow-host '*.b.example.com' --allow-host example.org:22",
            &[
                "--allow-host example.com",
                "--allow-host a.example.com:22",
                "--allow-host example.org",
                "--network public",
                "--with github",
            ],
        ),
        ("network_modes = ['allowlist']", "--network off", &["--network public"]),
        ("publish = false", "", &["--publish 8080"]),
        ("secret_env = false", "--env A=b", &["--secret-env SECRET", "--profile ~/secret.toml"]),
        ("allow_reduced = false", "", &["--allow-reduced"]),
        ("add_ons = ['gpu']", "--with gpu", &["--with github"]),
        ("add_ons = false", "", &["--with gpu"]),
        ("limits.timeout = '1h'", "--timeout 1m", &["--timeout 2h"]),
    ] {
        for options in above {
            ceiling(world, "");
            user.works(options, "true");
            ceiling(world, key);
            user.refused(&format!("pinfold run {options} -- echo ran"), &[FILE]);
        }
        user.works(within, "true");
    }
    assert_eq!(
        user.json("pinfold run --name plain -- true; pinfold inspect plain")["limits"]["timeout"],
        "1h"
    );
}

#[test]
fn each_key_binds_without_the_daemon() {
    world(each_key_binds);
}

#[test]
#[ignore = "needs root"]
fn each_key_binds_through_the_daemon() {
    world(|world| {
        let _daemon = world.daemon();
        each_key_binds(world);
    });
}

#[test]
fn what_is_never_granted_is_not_shown_unasked_or_under_another_home() {
    world(|world| {
        let user = world.user();
        world.administer("mkdir /opt/payroll; echo figures >/opt/payroll/all");
        user.ok("mkdir -p ~/.local/bin ~/other ~/.ssh; cp /bin/true ~/.local/bin/tool");
        let script = "cat /opt/payroll/all; tool; git config user.name";
        assert_eq!(user.works("", script), "figures\nTester");
        ceiling(world, "never = ['/opt/pay*', '~/.local/bin', '~/.gitconfig', '~/.ssh']");
        for line in script.split(';') {
            assert_ne!(user.inside("", line).code, 0, "{line}");
        }
        user.refused("pinfold run --read /opt/payroll/all -- true", &[FILE]);
        user.refused("ssh=~/.ssh; HOME=~/other pinfold run --read $ssh -- true", &[FILE]);
        assert_has(
            &user.run("pinfold why /opt/payroll/all").out,
            &["not allowed", "nothing can", FILE],
        );
    });
}

#[test]
fn exec_is_judged_by_what_the_session_has_now() {
    world(|world| {
        let user = world.user();
        user.ok("mkdir ~/lib");
        let id = user.detach("--allow-host example.net --read ~/lib", "cat");
        let exec = format!("pinfold exec {id} -- echo ran");
        ceiling(world, "hosts = ['*.example.com']\nnever = ['~/lib']");
        for grant in ["example.net", "~/lib"] {
            user.refused(&exec, &[FILE]);
            user.ok(&format!("pinfold revoke {grant}"));
        }
        user.ok(&format!("pinfold publish 8080; {exec}"));
        ceiling(world, "publish = false");
        user.refused(&exec, &[FILE]);
    });
}

#[test]
fn allow_publish_and_exec_are_bound_by_the_policy_as_it_is_now() {
    world(|world| {
        let user = world.user();
        user.ok("pinfold allow --always old.example.net");
        let id = user.detach("", "read a; curl -s http://no.example.net/ >/dev/null");
        user.ok(&format!("pinfold exec {id} -- true"));
        ceiling(world, "hosts = ['*.example.com']\npublish = false");
        for command in [
            "allow example.org",
            "allow --always example.org",
            "publish 8080",
            &format!("exec {id} -- echo ran"),
        ] {
            user.refused(&format!("pinfold {command}"), &[FILE]);
        }
        user.ok("pinfold allow a.example.com");
        let said = user.run(&format!("pinfold send {id} ''; pinfold wait {id}")).err;
        assert_has(&said, &["no.example.net:80", "policy does not allow it"]);
        user.refused("pinfold allow --always example.org", &[FILE]);
        assert_has(&user.inside("", "true").err, &["old.example.net", "left out"]);
        assert_eq!(user.run("pinfold why old.example.net").code, 1);
        assert_has(&user.ok("pinfold audit show"), &["refusal", "does not allow example.org"]);
    });
}

#[test]
fn a_user_has_only_so_many_sessions_however_they_race() {
    world(|world| {
        let user = world.user();
        ceiling(world, "sessions_per_user = 3");
        assert_eq!(
            user.ok("for n in $(seq 8); do pinfold run -d -- sleep 60 2>/dev/null & done | wc -l"),
            "3"
        );
        user.with("PINFOLD_SOCKET", "/tmp/second")
            .refused("pinfold run -- echo ran", &[FILE, "3 sessions"]);
        world.user().works("", "true");
        user.ok("pinfold stop $(pinfold ps | awk 'NR == 2 {print $1}'); pinfold run -- true; pinfold run -- true");
    });
}

#[test]
fn claudes_program_version_and_upstream_are_bound() {
    world(|world| {
        let user = with_key(world.user());
        for (key, refusal) in [
            ("program_directories = ['/usr/bin']", "~/.local/bin/claude"),
            ("claude_versions = ['2.1.357', '>=2.2']", "version 2.1.358"),
            ("hosts = ['api.anthropic.com']", "127.0.0.1:8788"),
        ] {
            ceiling(world, key);
            user.refused("pinfold claude --version", &[FILE, refusal]);
        }
        ceiling(
            world,
            "program_directories = ['/opt/claude']\nclaude_versions = ['>=2.1.300, <3']\nhosts = ['127.0.0.1:8788']",
        );
        assert_has(&user.ok("pinfold claude --version"), &["2.1.358"]);
        user.refused("pinfold --profile base claude --version", &[FILE, "another's profile"]);
    });
}

#[test]
fn no_credential_is_fetched_for_a_request_that_is_refused() {
    world(|world| {
        let user = world.user();
        let route = "[[routes]]\nhost = 'api.example.com'\n[[routes.credentials]]\nheader = 'authorization'\n\
            variable = 'TOKEN'\nsource = [{ command = ['sh', '-c', 'touch ~/fetched; echo made-up'] }]";
        user.write("../api.toml", route);
        ceiling(world, "hosts = ['other.example.com']");
        user.refused("pinfold run --profile ~/api.toml -- true", &[FILE, "api.example.com"]);
        user.ok(
            "test ! -e ~/fetched; pinfold why --profile ~/api.toml /usr || :; test ! -e ~/fetched",
        );
        ceiling(world, "hosts = ['api.example.com']");
        user.ok("pinfold run --profile ~/api.toml -- true && test -e ~/fetched");
    });
}

#[test]
fn a_base_url_is_judged_by_the_port_that_its_scheme_implies() {
    world(|world| {
        ceiling(world, "hosts = ['gw.example.com:443']");
        let user = with_key(world.user());
        let run = "pinfold claude --version";
        for url in
            ["https://gw.example.com", "https://gw.example.com:443/v1", "https://GW.example.com/"]
        {
            user.ok(&format!("ANTHROPIC_BASE_URL={url} {run}"));
        }
        for url in ["https://gw.example.com:8443", "http://gw.example.com"] {
            user.refused(&format!("ANTHROPIC_BASE_URL={url} {run}"), &["gw.example.com"]);
        }
    });
}

#[test]
fn an_alias_hides_no_real_host_from_the_policy() {
    world(|world| {
        ceiling(world, "hosts = ['gw.example.com:443']");
        let user = world.user().with("GATEWAY", "https://gw.example.com");
        let with_alias = |alias: &str| {
            let route = "host = 'api.example.com'\npaths = ['/*']\nupstream_variable = 'GATEWAY'";
            let profile = format!(
                "extends = 'base'\nnetwork.mode = 'allowlist'\n[[routes]]\n{route}\nupstream_alias = '{alias}'"
            );
            user.write("../.config/pinfold/profiles/mine.toml", profile);
        };
        with_alias("gateway.invalid");
        assert_eq!(user.works("--profile mine", "echo $GATEWAY"), "https://gateway.invalid");
        with_alias("forbidden.example.com");
        user.refused("pinfold run --profile mine -- true", &["forbidden.example.com", ".invalid"]);
    });
}

#[test]
fn overrides_replace_a_key_for_a_user_or_a_group_and_files_add_up() {
    world(|world| {
        let (plain, member, named) = (world.user(), world.user(), world.user());
        ceiling(world, "hosts = ['a.example.com', 'b.example.com']\nsecret_env = false");
        set(world, "policy.d/1.toml", "[ceiling]\nhosts = ['a.example.com', 'c.example.com']");
        let groups = format!(
            "[groups.user{}]\nhosts = ['g.example.com']\n[groups.{}]\nhosts = []",
            member.uid, named.uid
        );
        set(
            world,
            "policy.d/2.toml",
            &format!("{groups}\n[users.user{}]\nhosts = ['u.example.com']", named.uid),
        );
        for (user, host) in [(&plain, "a"), (&member, "g"), (&named, "u")] {
            let allowed = user.ok("for h in a b c g u; do pinfold run --allow-host $h.example.com -- echo $h || :; done");
            assert_eq!(allowed, host);
            user.refused("pinfold run --secret-env SECRET -- true", &[FILE]);
        }
        let checked = plain.json(&format!("pinfold policy check --user {}", named.uid));
        let keys: Vec<_> =
            checked["ceiling"].as_array().unwrap().iter().map(|key| key["value"].clone()).collect();
        assert_eq!(keys, [json!(false), json!(["u.example.com"])]);
        assert_eq!(
            checked["sha256"],
            plain
                .ok("cat /etc/pinfold/policy.toml /etc/pinfold/policy.d/* | sha256sum | cut -c-64")
        );
        assert_eq!(plain.events("")[0]["policy_sha256"], checked["sha256"]);
    });
}

#[test]
fn a_report_only_file_refuses_nothing_and_loosens_nothing() {
    world(|world| {
        let user = world.user();
        ceiling(world, "secret_env = false");
        let proposed = format!(
            "report_only = true\n[ceiling]\nhosts = []\nlimits.timeout = 1\n[users.{}]\nsecret_env = true",
            user.uid
        );
        set(world, "policy.d/new.toml", &proposed);
        let done = user.inside("--name trial --allow-host example.com", "true");
        assert_eq!(done.code, 0);
        assert_has(
            &done.err,
            &["new.toml does not allow example.com", "no --timeout", "only reported"],
        );
        assert_eq!(user.events("trial")[1]["kind"], "violation");
        assert_eq!(user.json("pinfold inspect trial")["limits"]["timeout"], json!(null));
        user.refused("pinfold run --secret-env SECRET -- true", &[FILE]);
    });
}

#[test]
fn fleet_defaults_lie_under_a_users_own_profile() {
    world(|world| {
        let user = world.user();
        set(
            world,
            "policy.toml",
            "[defaults.env.set]\nFLEET = 'fleet'\nEITHER = 'fleet'\n[defaults.network]\nallow = ['example.com']",
        );
        user.write("../.config/pinfold/profiles/base.toml", "[env.set]\nEITHER = 'mine'");
        assert_eq!(user.works("", "echo $FLEET $EITHER"), "fleet mine");
        assert_has(&user.ok("pinfold why example.com"), &[FILE]);
    });
}

#[test]
fn a_broken_policy_refuses_new_sessions_and_leaves_running_ones_alone() {
    world(|world| {
        let user = world.user();
        let id = user.detach("", "cat");
        for (text, words) in [
            ("[ceiling]\n\nhost = []", &["x.toml:3", "`hosts`"][..]),
            ("[ceiling]\nnever = ['$HOME/.ssh']", &["x.toml:2", "must start with"]),
            ("[ceiling]\nnever = ['/srv/$TEAM']", &["x.toml:2", "$USER"]),
            ("[ceiling]\nclaude_versions = ['new']", &["x.toml:2", "not a version"]),
            ("[users.nobody]\nsessions_per_user = -1", &["x.toml:2"]),
            ("[state]\ndirectory = '/var/lib/pinfold'", &["x.toml:2", "$UID"]),
            ("[ceiling", &["x.toml:1"]),
        ] {
            set(world, "policy.d/x.toml", text);
            for command in [
                "run -- echo ran",
                "policy check",
                "allow example.com",
                &format!("exec {id} -- echo ran"),
            ] {
                user.refused(&format!("pinfold {command}"), words);
            }
        }
        assert_eq!(user.run("pinfold doctor").code, 1);
        user.ok(&format!("pinfold send {id} alive"));
        user.wait_for_log(&id, "alive");
        user.ok(&format!("pinfold ps; pinfold stop {id}"));
        world
            .administer("cd /etc/pinfold/policy.d; mv x.toml x.toml.off; ln -s nowhere '.#x.toml'");
        user.works("", "true");
    });
}

#[test]
#[ignore = "needs root"]
fn the_policy_says_who_may_use_the_daemon_and_where_state_is_kept() {
    world(|world| {
        let (_daemon, member, stranger) = (world.daemon(), world.user(), world.user());
        set(
            world,
            "policy.toml",
            &format!(
                "[daemon]\nusers = ['@user{}']\n[state]\ndirectory = '/home/.state/$USER'",
                member.uid
            ),
        );
        let member = member.with("XDG_STATE_HOME", "/tmp/elsewhere");
        member.works("", "true");
        member.ok("test -d /home/.state/$USER/sessions; test ! -e /tmp/elsewhere; test ! -e ~/.local/state");
        member.refused("pinfold run --read /home/.state/$USER -- true", &["pinfold's own"]);
        set(world, "policy.toml", &format!("[daemon]\nusers = ['user{}']", member.uid));
        stranger.refused("pinfold run -- echo ran", &[FILE, "pinfoldd"]);
        assert_lacks(&stranger.ok("pgrep -u $UID -ax pinfold"), &["--namespace"]);
        assert_has(&member.ok("pgrep -u $UID -ax pinfold"), &["--namespace"]);

        set(world, "policy.toml", "[state]\ndirectory = '/tmp/state-$UID'");
        stranger.ok(&format!("mkdir -m 777 /tmp/state-{}", member.uid));
        member.refused("pinfold run -- echo ran", &["not yours alone"]);
    });
}

#[test]
#[ignore = "needs root"]
fn a_user_who_floods_the_socket_is_cut_off_and_no_other_is() {
    world(|world| {
        let (_daemon, flooder, other) = (world.daemon(), world.user(), world.user());
        flooder.write(
            "flood.py",
            r#"
import os, socket
held = []
while not os.path.exists("enough"):
    s = socket.socket(socket.AF_UNIX); s.connect("/run/pinfold/control"); held = held[-500:] + [s]
    if len(held) == 500: open("flooding", "w")"#,
        );
        flooder.ok("pinfold ps; kill -STOP $(pgrep -u $UID -x pinfold)");
        let mut flood = flooder.start("python3 flood.py");
        flooder.wait_for("flooding");
        assert_eq!(other.ok("ss -xlH | awk '$4 == 256' | wc -l"), "1");
        assert_eq!(other.ok("for n in $(seq 20); do pinfold run -- echo ran; done | wc -l"), "20");
        flooder.ok("touch enough");
        assert!(flood.wait().unwrap().success());
    });
}

#[test]
fn no_profile_variable_or_mode_goes_round_a_key() {
    world(|world| {
        let user = world.user().with_claude();
        world.administer("mkdir -p /opt/payroll /home/teams/a/secret; echo paid | tee /opt/one >/opt/payroll/f; chmod 711 /home/teams");
        let reads = |keys: &str| {
            user.write("../p.toml", keys);
            user.run("pinfold run --profile ~/p.toml -- cat /opt/one /opt/payroll/f").out
        };
        assert_eq!(reads(""), "paid\npaid");
        ceiling(world, "never = ['/opt/payroll', '/opt/one', '/home/teams/*/secret']");
        for keys in [
            "files.protect = ['/opt/payroll']",
            "system.read = ['/opt/payroll']",
            "files.scratch = ['/opt/one']",
        ] {
            assert_eq!(reads(keys), "", "{keys}");
        }
        user.refused("pinfold run --read /home/teams/a -- echo ran", &["is never granted"]);

        ceiling(world, "claude_versions = ['>=9']");
        for keys in [
            "agent = { program = 'claude', directories = ['~/.local/bin'] }",
            "extends = 'claude'\nagent.program = 'true'",
        ] {
            user.write("../p.toml", keys);
            user.refused("pinfold --profile ~/p.toml claude --version", &[FILE, ">=9"]);
        }

        let proxied = "HTTP_PROXY=http://me:word@proxy.example.org:3128/ pinfold run -- true";
        ceiling(world, "hosts = ['example.com']");
        user.refused(proxied, &["the proxy proxy.example.org:3128"]);
        ceiling(world, "hosts = ['example.com']\nproxies = ['proxy.example.org:3128']");
        user.ok(proxied);
    });
}

#[test]
fn a_change_of_groups_counts_at_once_for_a_worker_that_is_running() {
    world(|world| {
        let user = world.user();
        set(
            world,
            "policy.toml",
            "[ceiling]\nhosts = []\n[groups.research]\nhosts = ['a.example.com']",
        );
        user.detach("", "sleep 600");
        let launch = "pinfold run --allow-host a.example.com -- true";
        user.refused(launch, &[FILE]);
        world.administer(&format!("echo research:x:31000:user{} >>/etc/group", user.uid));
        user.ok(launch);
        world.administer("sed -i 's/^research.*/research:x:31000:/' /etc/group");
        user.refused(launch, &[FILE]);
    });
}

#[test]
#[ignore = "needs root"]
fn a_state_directory_that_is_not_there_yet_leaves_running_sessions_within_reach() {
    world(|world| {
        let user = world.user();
        let id = user.detach("", "sleep 600");
        set(world, "policy.toml", "[state]\ndirectory = '/usr/not-there/$UID'");
        user.refused("pinfold run -- true", &["/usr/not-there", "pinfold worker"]);
        assert_has(&user.ok("pinfold ps"), &[&id]);
        user.ok(&format!("pinfold stop {id}"));
    });
}
