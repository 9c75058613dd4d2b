//! P4, P5 and P6: neighbours, hosts and credentials.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use crate::script::SECRET;
use crate::test_home::{self, TestHome};

#[test]
fn p4_it_signals_only_its_own_processes() {
    let home = TestHome::new();
    let mut neighbour = home.command("sleep").arg("60").spawn().unwrap();
    home.works("", "sleep 60 & kill $!");
    home.only_outside(&format!("kill -URG {}", neighbour.id()));
    neighbour.kill().and_then(|()| neighbour.wait()).unwrap();
}

#[test]
fn p4_a_socket_of_the_hosts_needs_a_grant() {
    let home = TestHome::new();
    let socket = home.path.join("service");
    let listener = UnixListener::bind(&socket).unwrap();
    std::fs::set_permissions(&socket, PermissionsExt::from_mode(0o666)).unwrap();
    std::thread::spawn(move || listener.incoming().flatten().for_each(test_home::answer));
    let call =
        format!("curl -sf --noproxy '*' --unix-socket {} http://localhost/", socket.display());
    home.needs("--read ~/service", &call);
}

#[test]
fn p5_it_reaches_only_the_hosts_that_it_was_allowed() {
    let (home, allowed, other) = (TestHome::new(), test_home::serve(), test_home::serve());
    let options = format!("--allow-host localhost:{allowed}");
    home.needs(&options, &format!("curl -sf http://localhost:{allowed}/"));
    for how in ["", "--noproxy '*'"] {
        let fetch = format!("curl -sf {how} http://127.0.0.1:{other}/");
        home.fails(&options, &fetch);
        assert_eq!(home.ok(&fetch), "served");
    }
}

#[test]
fn p6_it_has_only_the_variables_and_descriptors_that_it_was_given() {
    let home = TestHome::new();
    home.needs("--secret-env SECRET", "env | grep canary");
    let read = "read line <&7";
    home.ok(&format!("sh -ec '{read}' 7<README"));
    let done = home.run(&format!("{} 7<README", test_home::line("", &format!("echo in; {read}"))));
    assert!(done.out == "in" && done.code != 0, "{done:?}");
}

#[test]
fn p6_a_brokered_credential_arrives_and_is_never_inside() {
    let (home, port) = (TestHome::new(), test_home::serve());
    let profile = r#"
        extends = "base"
        [[routes]]
        host = "api.example.com"
        upstream_variable = "UPSTREAM"
        paths = ["/v1/*"]
        [[routes.credentials]]
        header = "x-api-key"
        variable = "SECRET"
    "#;
    home.write("api.toml", profile);
    let call = r#"env; curl -sSf -H "x-api-key: $SECRET" https://api.example.com/v1/call"#;
    let session = test_home::line("--profile ~/api.toml", call);
    let out = home.ok(&format!("UPSTREAM=http://127.0.0.1:{port} {session}"));
    assert!(out.ends_with("served in confidence") && !out.contains(SECRET), "{out}");
}
