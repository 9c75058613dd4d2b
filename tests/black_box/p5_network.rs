//! P5: a session reaches only the hosts it was allowed, and a refused name never gets to a resolver.

use std::net::UdpSocket;
use std::sync::{Arc, Mutex};

use pinfold_tests::*;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

/// `ask(way, host, port)` makes one request, and returns the whole answer, or the error.
pub const WAYS: &str = r#"
import socket, sys
def ask(way, host, port, named=None):
    request = f"GET %s/ HTTP/1.1\r\nHost: {named or host}:{port}\r\nConnection: close\r\n\r\n"
    try:
        s = socket.create_connection((host, port) if way == "capture" else ("127.0.0.1", 61080))
        if way == "connect":
            s.sendall(f"CONNECT {host}:{port} HTTP/1.1\r\n\r\n".encode())
            if b" 200 " not in (head := s.recv(4096)): return head.decode()
        s.sendall((request % (f"http://{host}:{port}" if way == "http" else "")).encode())
        answer = b""
        while not answer.endswith(b"0\r\n\r\n") and (part := s.recv(4096)): answer += part
        return answer.decode()
    except OSError as error:
        return repr(error)
"#;

#[test]
fn the_three_ways_out_agree_with_each_other_and_with_why() {
    world(|world| {
        let user = world.user();
        world.name(FAR, "a.example.com b.a.example.com xa.example.com");
        world.name(NEAR, "near.a.example.com");
        world.name("127.0.0.1", "self.a.example.com");
        let _servers = [80, 443, 8080].map(|port| Server::hello(&format!("0.0.0.0:{port}"), None));
        let hosts = [
            "a.example.com",
            "B.A.example.com.",
            "xa.example.com",
            "near.a.example.com",
            "self.a.example.com",
            "localhost",
            NEAR,
        ];
        user.write("probe.py", format!("{WAYS}
for host in {hosts:?}:
    for port in 80, 443, 8080:
        print(host, port, *('served' in ask(way, host, port) for way in ('http', 'connect', 'capture')))"));

        let host =
            prop::sample::select([&hosts[..], &["*.a.example.com", "*.example.com"]].concat());
        let rule = (host, prop::sample::select(vec!["", ":443", ":8080"]));
        let config = ProptestConfig {
            cases: 16,
            max_shrink_iters: 0,
            rng_seed: RngSeed::Fixed(5),
            failure_persistence: None,
            ..Default::default()
        };
        let reached = Mutex::new([0, 0]);
        let agree = |rules: Vec<(&str, &str)>| {
            let options: String =
                rules.iter().map(|(host, port)| format!(" --allow-host '{host}{port}'")).collect();
            for line in user.works(&options, "python3 probe.py").lines() {
                let [host, port, http, connect, capture] = line.split(' ').collect::<Vec<_>>()[..]
                else {
                    panic!("{line}")
                };
                prop_assert!(http == connect && http == capture, "{options}: {line}");
                reached.lock().unwrap()[usize::from(http == "True")] += 1;
                // `why` asks no resolver, so it cannot know that a name leads somewhere near.
                if !host.starts_with("near") && !host.starts_with("self") {
                    let said = user.run(&format!("pinfold why {options} {host}:{port}")).code;
                    prop_assert_eq!(said == 0, http == "True", "{}: {}", options, line);
                }
            }
            Ok(())
        };
        TestRunner::new(config).run(&prop::collection::vec(rule, 0..5), agree).unwrap();
        assert!(reached.lock().unwrap().iter().all(|&count| count > 20), "{reached:?}");
    });
}

#[test]
fn each_mode_reaches_what_it_says() {
    world(|world| {
        let user = world.user();
        world.name(FAR, "far.example.com");
        world.name(NEAR, "near.example.com");
        world.name("127.0.0.1", "self.example.com");
        let _server = Server::hello("0.0.0.0:80", None);
        user.write("../off.toml", "[network]\nmode = 'off'\nallow = ['far.example.com']");
        user.write("../empty.toml", "[network]\nallow = []");
        let probe = "for h in far near self; do curl -sf http://$h.example.com >/dev/null && echo $h || true; done | xargs";
        for (options, reached) in [
            ("", ""),
            ("--profile ~/empty.toml", ""),
            ("--profile ~/off.toml", ""),
            ("--profile ~/off.toml --network allowlist", "far"),
            ("--network public", "far"),
            ("--allow-host '*.example.com'", "far"),
            ("--allow-host HTTP://Near.Example.com./ --allow-host self.example.com", "near"),
            ("--allow-host self.example.com --allow-host localhost:80", "self"),
        ] {
            assert_eq!(user.works(options, probe), reached, "{options}");
        }
        user.refused(
            "pinfold run --network off --allow-host a.example.com -- echo ran",
            &["network is off"],
        );
        user.refused(
            "pinfold run --allow-host https://example.com/a -- echo ran",
            &["write example.com"],
        );
    });
}

#[test]
fn a_refused_name_never_gets_to_a_resolver() {
    world(|world| {
        let (resolver, heard) =
            (UdpSocket::bind("127.0.0.1:53").unwrap(), Arc::new(Mutex::new(String::new())));
        let log = heard.clone();
        std::thread::spawn(move || {
            let mut packet = [0; 512];
            while let Ok((length, client)) = resolver.recv_from(&mut packet) {
                log.lock().unwrap().push_str(&String::from_utf8_lossy(&packet[..length]));
                // The same question back, marked as an answer: no such name.
                (packet[2], packet[3]) = (0x81, 0x83);
                resolver.send_to(&packet[..length], client).unwrap();
            }
        });
        let user = world.user();
        user.write(
            "probe.py",
            format!(
                "{WAYS}
for host in 'allowed.example.com', 'refused.example.com':
    for way in 'http', 'connect', 'capture': ask(way, host, 80)
socket.socket(type=socket.SOCK_DGRAM).sendto(b'direct to the resolver: refused', ('{FAR}', 53))"
            ),
        );
        user.works(
            "--allow-host allowed.example.com",
            "python3 probe.py; getent hosts refused.example.org",
        );
        assert_has(&heard.lock().unwrap(), &["allowed"]);
        assert_lacks(&heard.lock().unwrap(), &["refused"]);
    });
}

#[test]
fn an_allowed_server_is_asked_only_for_the_allowed_site() {
    world(|world| {
        let (user, names) = (world.user(), "allowed.example.com other.example.com");
        world.name(FAR, names);
        let secure = Server::hello(&format!("{FAR}:443"), Authority::installed().certify(names));
        let plain = [80, 8080].map(|port| Server::hello(&format!("{FAR}:{port}"), None));
        let options = "--allow-host allowed.example.com --allow-host allowed.example.com:8080";
        for way in ["", "--noproxy '*'"] {
            let fetch = |site: &str| {
                format!(
                    "curl -sf {way} --connect-to ::allowed.example.com: https://{site}.example.com"
                )
            };
            assert_ne!(user.inside(options, &fetch("other")).code, 0);
            user.works(options, &fetch("allowed"));
        }
        user.write("probe.py", format!("{WAYS}
for port in 80, 8080:
    for way in 'http', 'connect', 'capture': ask(way, 'allowed.example.com', port, 'other.example.com')"));
        user.works(options, "python3 probe.py; curl -s --noproxy '*' -X PROPFIND -H 'host: other.example.com' http://allowed.example.com:8080");
        // The second request of a connection is checked like the first.
        let twice = "curl -s -w ' %{http_code} %{num_connects}\\n' -o /dev/null http://allowed.example.com -o /dev/null http://other.example.com";
        assert_eq!(user.works(options, twice), " 200 1\n 403 0");
        for server in plain.iter().chain([&secure]) {
            assert_has(&server.heard(), &["allowed.example.com"]);
            assert_lacks(&server.heard(), &["other.example.com"]);
        }
    });
}

#[test]
fn a_stand_in_stays_one_elsewhere_and_a_foreign_key_is_dropped() {
    world(|world| {
        world.name(FAR, "other.example.com");
        let other = Server::hello(
            &format!("{FAR}:443"),
            Authority::installed().certify("other.example.com"),
        );
        let api = Server::hello("127.0.0.1:8788", None);
        let user =
            world.user().with("ANTHROPIC_API_KEY", SECRET).with("ANTHROPIC_BASE_URL", Model::URL);
        let options = "--profile claude --allow-host other.example.com";
        user.works(
            options,
            "curl -sf -H \"x-api-key: $ANTHROPIC_API_KEY\" https://other.example.com/v1/messages",
        );
        assert_has(other.last().header("x-api-key"), &["stand-in"]);

        let foreign = "-H 'authorization: Bearer foreign' -H 'cookie: sessionKey=foreign' https://api.anthropic.com/v1/messages";
        for (key, arrives) in [("foreign", ""), ("$ANTHROPIC_API_KEY", SECRET)] {
            user.works(
                options,
                &format!("curl -sf --noproxy '*' -H \"x-api-key: {key}\" {foreign}"),
            );
            assert_eq!(api.last().header("x-api-key"), arrives);
        }
        assert_lacks(&api.heard(), &["foreign"]);
        // The base URL is the route's to use, not the session's.
        user.only_outside(options, &format!("curl -sf {}", Model::URL));
    });
}

#[test]
fn hostile_input_is_bounded_and_harms_no_other_session() {
    world(|world| {
        let user = world.user();
        world.name(FAR, "a.example.com");
        let server = Server::hello(&format!("{FAR}:80"), None);
        user.write("flood.py", r#"
import os, resource, socket, time
resource.setrlimit(resource.RLIMIT_NOFILE, (2000, 2000))
def answer(request):
    s = socket.create_connection(("127.0.0.1", 61080))
    try: s.sendall(request); return s.recv(12)[9:].decode()
    except OSError: return "431"
assert answer(b"GET http://a.example.com/ HTTP/1.1\r\nx: " + b"x" * 200_000 + b"\r\n\r\n") == "431"
for host in b"a.example.com\0.evil.test", b"\x1b[2J.test", b"a.example.com@evil.test", b"a..example.com", b"a.example.com:99999":
    assert answer(b"CONNECT " + host + b" HTTP/1.1\r\n\r\n") == "400", host
dns = socket.socket(type=socket.SOCK_DGRAM)
for n in range(500): dns.sendto(os.urandom(n), ("127.0.0.1", 53))
for n in range(600): socket.gethostbyname(f"n{n}.example.org")
slow = [socket.socket() for _ in range(1500)]
for s in slow:
    s.setblocking(False); s.connect_ex(("127.0.0.1", 61080))
open("flooding", "w")
while not os.path.exists("enough"): time.sleep(0.02)
"#);
        let options = "--allow-host a.example.com";
        let mut flood = user.start(&format!(
            "{} 2>~/flood.err",
            User::line(options, "python3 flood.py || touch flooding")
        ));
        user.wait_for("flooding");
        assert_eq!(user.works(options, "curl -sf http://a.example.com"), "served a.example.com");
        let worker = "$(ps -o ppid= -p $(pgrep -ox pinfold-launch) | xargs)";
        let open = || user.ok(&format!("ls /proc/{worker}/fd | wc -l")).parse::<u32>().unwrap();
        assert!(open() < 512 + 256 * 3 + 100, "{}", open());

        user.ok("touch enough");
        flood.wait().unwrap();
        assert_lacks(&user.read("../flood.err"), &["Traceback", "\x1b"]);
        assert!(user.read("../flood.err").lines().count() < 30);
        wait_until("its sockets are closed", || open() < 30);
        assert_eq!(server.requests().len(), 1);
    });
}

#[test]
fn a_connection_that_the_session_opened_never_carries_the_real_key() {
    world(|world| {
        world.name(FAR, "gateway.example.com");
        let plain = Server::hello(&format!("{FAR}:8443"), None);
        let user = world
            .user()
            .with("ANTHROPIC_API_KEY", SECRET)
            .with("ANTHROPIC_BASE_URL", "https://gateway.example.com:8443");
        user.write("probe.py", r#"
import http.client, os
proxy = http.client.HTTPConnection("127.0.0.1", 61080, timeout=1)
for url in "http://gateway.example.com:8443/", "https://api.anthropic.com/v1/models":
    proxy.request("GET", url, headers={"x-api-key": os.environ["ANTHROPIC_API_KEY"]}); proxy.getresponse().read()"#);
        user.inside("--profile claude --network public", "python3 probe.py");
        assert_has(&plain.heard(), &["stand-in"]);
        assert_lacks(&plain.heard(), &[SECRET]);
    });
}
