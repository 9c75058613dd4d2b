//! A server, a client or a company's proxy that fails looks inside as it does outside, and costs no login.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use pinfold_tests::*;

const ALLOW: &str = "--allow-host web.example.com";

/// A proxy that gives every request the status line and headers in `answer`, and the request's own head as a body.
/// Returns the heads that it has heard.
fn echoing_proxy(port: u16, answer: &'static str) -> Arc<Mutex<String>> {
    let listener = TcpListener::bind((NEAR, port)).unwrap();
    let heard = Arc::<Mutex<String>>::default();
    let log = heard.clone();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            log.lock().unwrap().push_str(&head);
            write!(client, "HTTP/1.1 {answer}\r\nconnection: close\r\n\r\n{head}").unwrap();
        }
    });
    heard
}

fn reset(stream: TcpStream) {
    rustix::net::sockopt::set_socket_linger(stream, Some(Duration::ZERO)).unwrap();
}

#[test]
fn a_reset_is_not_taken_for_the_end_of_an_answer() {
    world(|world| {
        let listener = TcpListener::bind("127.0.0.1:7000").unwrap();
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let mut wish = [0];
                client.write_all(b"part").and_then(|()| client.read_exact(&mut wish)).unwrap();
                if wish == *b"r" {
                    reset(client);
                }
            }
        });
        let script = r#"python3 -c "
import socket
for wish in b'c', b'r':
    s = socket.create_connection(('localhost', 7000))
    print(s.recv(4).decode()); s.send(wish)
    try: print(len(s.recv(1)))
    except ConnectionResetError: print('reset')" | xargs"#;
        let user = world.user();
        assert_eq!(user.ok(script), "part 0 part reset");
        assert_eq!(user.works("--allow-host localhost:7000", script), "part 0 part reset");
    });
}

#[test]
fn a_request_to_the_model_ends_when_its_client_gives_up() {
    world(|world| {
        world.name(FAR, "api.anthropic.com");
        let tls = Authority::installed().certify("api.anthropic.com").unwrap();
        let listener = TcpListener::bind((FAR, 443)).unwrap();
        let user = world.user();
        let project = user.project.clone();
        let (ended, has_ended) = mpsc::channel();
        std::thread::spawn(move || {
            let connection = rustls::ServerConnection::new(tls).unwrap();
            let mut client = rustls::StreamOwned::new(connection, listener.accept().unwrap().0);
            client.read_exact(&mut [0]).unwrap();
            std::fs::write(project.join("asked"), "").unwrap();
            let _ = std::io::copy(&mut client, &mut std::io::sink());
            ended.send(()).unwrap();
        });
        let ask = "curl -s https://api.anthropic.com/v1/messages &
            until [ -e asked ]; do sleep 0.02; done; kill $!";
        let session = user.pause("--profile claude", ask, "");
        wait_until("the server sees the hang-up", || has_ended.try_recv().is_ok());
        assert_eq!(user.resume(session), 0);
    });
}

#[test]
fn a_proxy_cannot_be_made_to_repeat_its_login() {
    world(|world| {
        let login = BASE64_STANDARD.encode(format!(r"CORP\me:{SECRET}"));
        for (port, answer, method, said) in [
            (3128, "200 OK", "TRACE", "TRACE would"),
            (3131, "200 OK", "trace", "TRACE would"),
            (3129, "503 No\r\nX-Squid-Error: ERR_DNS_FAIL 0", "GET", "ERR_DNS_FAIL"),
            (3130, "407 No", "GET", "rejected the login"),
        ] {
            echoing_proxy(port, answer);
            let url = format!(r"http://CORP%5Cme:{SECRET}@{NEAR}:{port}");
            let ask = format!("curl -s -X {method} http://web.example.com");
            let user = world.user_with_uid(port.into());
            assert_has(&user.with("http_proxy", &url).ok(&ask), &[&login]);
            let seen = user.with("http_proxy", url.replace("%5C", r"\")).works(ALLOW, &ask);
            assert_has(&seen, &["pinfold: ", said]);
            assert_lacks(&seen, &[&login]);
        }
    });
}

#[test]
fn a_proxy_that_cannot_be_used_is_named_and_not_passed_by() {
    world(|world| {
        world.name(FAR, "web.example.com");
        let _web = Server::hello(&format!("{FAR}:80"), None);
        let (user, ask) = (world.user(), "curl -s http://web.example.com");
        assert_eq!(user.works(ALLOW, ask), "served web.example.com");
        for (url, said) in [("socks://proxy:1080", "only an http://"), ("proxy:port", "URL must")] {
            assert_has(&user.with("ALL_PROXY", url).works(ALLOW, ask), &[said]);
        }
    });
}

#[test]
fn a_client_that_knows_no_proxy_goes_round_its_refusal_or_the_user_is_told_why_not() {
    world(|world| {
        world.name(FAR, "web.example.com");
        let heard = echoing_proxy(3128, "403 No");
        let user = world.user().with("HTTPS_PROXY", format!("{NEAR}:3128"));
        let ask = "curl -sSf --noproxy '*' https://web.example.com";
        let failed = user.inside(ALLOW, ask);
        assert_has(&failed.err, &["cannot reach web.example.com:443", "answered 403", "refused"]);
        assert_lacks(&failed.err, &["access denied", "pinfold allow"]);

        let tls = Authority::installed().certify("web.example.com");
        let _web = Server::hello(&format!("{FAR}:443"), tls);
        assert_eq!(user.works(ALLOW, ask), "served web.example.com");
        assert_has(&heard.lock().unwrap(), &["CONNECT web.example.com:443"]);
        assert_has(&user.inside(ALLOW, "curl -sf https://web.example.com").err, &["answered 403"]);
    });
}

#[test]
fn behind_a_proxy_a_silent_resolver_is_asked_only_once_for_a_name() {
    world(|world| {
        let resolver = UdpSocket::bind("127.0.0.1:53").unwrap();
        resolver.set_nonblocking(true).unwrap();
        echoing_proxy(3128, "200 OK");
        let user = world.user().with("http_proxy", format!("{NEAR}:3128"));
        let ask = "for n in 1 2 3; do curl -sf http://web.example.com & done; wait
            curl -sf http://web.example.com";
        assert_eq!(user.works(ALLOW, ask).matches("GET http://web.example.com").count(), 4);
        // Each look-up has a socket of its own.
        let senders = std::iter::from_fn(|| Some(resolver.recv_from(&mut [0; 512]).ok()?.1));
        assert_eq!(senders.collect::<std::collections::BTreeSet<_>>().len(), 1);
    });
}

#[test]
fn behind_a_proxy_a_slow_answer_still_keeps_a_wildcard_from_the_intranet() {
    world(|world| {
        let resolver = UdpSocket::bind("127.0.0.1:53").unwrap();
        std::thread::spawn(move || {
            let mut packet = [0; 512];
            while let Ok((length, client)) = resolver.recv_from(&mut packet) {
                let mut answer = packet[..length].to_vec();
                (answer[2], answer[3]) = (0x81, 0x80);
                // A question for an IPv4 address ends with type 1 and class 1. It gets 10.0.0.7, late.
                if answer.ends_with(&[0, 1, 0, 1]) {
                    answer[7] = 1;
                    answer.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 10, 0, 0, 7]);
                    std::thread::sleep(Duration::from_millis(2200));
                }
                resolver.send_to(&answer, client).unwrap();
            }
        });
        echoing_proxy(3128, "200 OK");
        let user = world.user().with("http_proxy", format!("{NEAR}:3128"));
        let ask = "curl -s http://web.example.com";
        assert_has(&user.works("--allow-host '*.example.com'", ask), &["not a public address"]);
        assert_has(&user.works(ALLOW, ask), &["GET http://web.example.com"]);
    });
}

#[test]
fn only_a_name_that_was_refused_is_recorded_as_refused() {
    world(|world| {
        let user = world.user();
        user.works(&format!("--name s {ALLOW}"), "getent hosts web.example.com other.example.com");
        let recorded = serde_json::Value::from(user.events("s")).to_string();
        assert_has(&recorded, &["\"other.example.com\""]);
        assert_lacks(&recorded, &["\"web.example.com\""]);
    });
}
