//! The jobs for launchd, and the script that installs them.

use serde_json::{Value, json};

use crate::test_home::TestHome;

const AGENT: &str = "Library/LaunchAgents/io.pinfold.worker.plist";

/// Those of launchd.plist(5) that the jobs use. launchd ignores a key that is misspelt.
const KEYS: &str = "AbandonProcessGroup Label ProcessType ProgramArguments Sockets \
                    SoftResourceLimits StandardErrorPath ThrottleInterval inetdCompatibility";

fn with_packaging() -> TestHome {
    let home = TestHome::new();
    for name in ["pinfold-launchd", "io.pinfold.daemon.plist", "io.pinfold.worker.plist"] {
        let source = format!("{}/../../packaging/launchd/{name}", env!("CARGO_MANIFEST_DIR"));
        home.write(&format!("launchd/{name}"), &std::fs::read_to_string(source).unwrap());
    }
    home
}

fn parse(home: &TestHome, path: &str) -> Value {
    let script =
        "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], \"rb\"))))";
    let job: Value =
        serde_json::from_str(&home.ok(&format!("python3 -c '{script}' ~/{path}"))).unwrap();
    for key in job.as_object().unwrap().keys() {
        assert!(KEYS.split_whitespace().any(|known| known == key), "{key}");
    }
    assert!(path.ends_with(&format!("/{}.plist", job["Label"].as_str().unwrap())));
    job
}

#[test]
fn the_daemons_job_has_both_sockets_and_leaves_workers_running() {
    let job = parse(&with_packaging(), "launchd/io.pinfold.daemon.plist");
    for name in ["control", "audit"] {
        let path = format!("/var/db/pinfold/{name}");
        assert_eq!(job["Sockets"][name], json!({ "SockPathName": path, "SockPathMode": 0o666 }));
    }
    assert_eq!(job["AbandonProcessGroup"], true);
}

#[test]
fn a_users_job_is_installed_and_removed() {
    let home = with_packaging();
    home.write("a&b <c>|/pinfold", "");
    home.write("mock/launchctl", "#!/bin/sh\necho \"$1\" >>~/calls\ntest \"$1\" != print\n");
    let script = "PATH=~/mock:$PATH sh ~/launchd/pinfold-launchd";
    assert_eq!(home.run(&format!("{script} install ~/mock")).code, 1);
    assert!(!home.path.join(AGENT).exists());

    home.ok(&format!("{script} install ~/a*"));
    let job = parse(&home, AGENT);
    let home_path = home.path.display();
    assert_eq!(job["ProgramArguments"], json!([format!("{home_path}/a&b <c>|/pinfold"), "worker"]));
    let path = format!("{home_path}/Library/Application Support/pinfold/control");
    assert_eq!(job["Sockets"]["control"], json!({ "SockPathName": path, "SockPathMode": 0o600 }));
    assert_eq!(job["inetdCompatibility"]["Wait"], true);
    assert!(home.ok("ls -ld ~/Library/App*/pinfold").starts_with("drwx------"));
    assert_eq!(home.ok("tail -1 ~/calls"), "bootstrap");

    home.ok(&format!("{script} uninstall; tail -2 ~/calls | grep bootout"));
    assert!(!home.path.join(AGENT).exists());
}
