//! The network as people use it: their tools, their servers and their company's proxy.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use pinfold_tests::*;

use crate::host_questions::answer;

/// Serves the repositories under `root` by git's smart protocol.
pub fn git_backend(root: &std::path::Path, request: &Request) -> Reply {
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let mut body = tempfile::tempfile().unwrap();
    body.write_all(&request.body).and_then(|()| std::io::Seek::rewind(&mut body)).unwrap();
    let mut git = std::process::Command::new("git");
    git.args(["-c", "safe.directory=*", "http-backend"]).stdin(body).env("GIT_PROJECT_ROOT", root);
    git.envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "u"),
        ("PATH_INFO", path),
        ("QUERY_STRING", query),
    ]);
    git.envs([
        ("REQUEST_METHOD", request.method.as_str()),
        ("CONTENT_TYPE", request.header("content-type")),
    ]);
    let output = git.output().unwrap().stdout;
    let head = output.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 2;
    let headers = String::from_utf8_lossy(&output[..head]).into();
    Reply { status: 200, headers, parts: Box::new([output[head + 2..].to_vec()].into_iter()) }
}

/// Starts OpenSSH's server as `user` at git.example.com, with `~/.ssh/id_ed25519` authorized.
pub fn sshd(world: &TestHost, user: &User) {
    world.name(FAR, "git.example.com");
    world.administer("echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start");
    user.ok(&format!("mkdir -p ~/.ssh; cd ~/.ssh; ssh-keygen -qt ed25519 -N '' -f id_ed25519; ssh-keygen -qt ed25519 -N '' -f host
        echo git.example.com $(cat host.pub) >known_hosts; git init -q --bare ~/remote.git
        $(ls /usr/sbin/sshd /opt/sshd/usr/sbin/sshd 2>/dev/null | head -1) -f /dev/null -h $PWD/host -o ListenAddress={FAR} \
            -o PidFile=none -o StrictModes=no -o AuthorizedKeysFile=$PWD/id_ed25519.pub"));
    wait_until("sshd listens", || TcpStream::connect((FAR, 22)).is_ok());
}

#[test]
fn everyday_tools_reach_an_allowed_host_with_no_set_up() {
    world(|world| {
        let (user, company) = (world.user(), Authority::default());
        world.name(FAR, "web.example.com");
        user.write("../company.pem", company.pem());
        user.ok("git clone -q --bare . ~/served/r.git");
        let served = user.home.join("served");
        let _secure = Server::start(
            &format!("{FAR}:443"),
            company.certify("web.example.com"),
            move |request| {
                if request.path.contains(".git") {
                    git_backend(&served, request)
                } else {
                    Reply::new(200, "text/plain", "served")
                }
            },
        );
        let _plain = [80, 7000].map(|port| Server::hello(&format!("{FAR}:{port}"), None));
        user.write("Get.java", r#"public class Get { public static void main(String[] a) throws Exception {
            System.out.write(new java.net.URL(a[0]).openStream().readAllBytes()); System.out.flush(); } }"#);
        user.ok("javac Get.java");
        let authority = user.home.join("company.pem");
        let user = ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"]
            .iter()
            .fold(user, |u, name| u.with(name, authority.display()));

        for fetch in [
            "curl -sf https://web.example.com",
            "curl -sf --noproxy '*' https://web.example.com",
            "git clone -q https://web.example.com/r.git /tmp/r && echo served",
            "node -e 'fetch(\"https://web.example.com\").then(r => r.text()).then(console.log)'",
            "python3 -c 'import urllib.request as r; print(r.urlopen(\"https://web.example.com\").read())'",
            "java -cp . Get http://web.example.com",
        ] {
            user.needs("--allow-host web.example.com", &format!("{fetch} | grep served"));
        }
        for host in ["web.example.com", FAR] {
            let raw = format!(
                "exec 3<>/dev/tcp/{host}/7000; printf 'RAW / x\\r\\n\\r\\n' >&3; head -1 <&3 | grep 200"
            );
            user.needs(&format!("--allow-host {host}:7000"), &raw);
        }
    });
}

#[test]
fn ssh_reaches_an_allowed_host_and_is_told_why_not() {
    world(|world| {
        let user = world.user();
        sshd(world, &user);
        let keys = "--read ~/.ssh/id_ed25519 --read ~/.ssh/known_hosts";
        let refused = user
            .inside(&format!("{keys} --allow-host git.example.com"), "ssh git.example.com true");
        assert_has(
            &refused.err,
            &[
                "Received disconnect",
                "pinfold allow git.example.com:22",
                "--always git.example.com:22",
            ],
        );
        user.works(
            &format!("{keys} --allow-host git.example.com:22"),
            "git push -q git.example.com:remote.git main",
        );
        user.ok("git -C ~/remote.git rev-parse main");
    });
}

#[test]
fn a_refusal_names_the_command_and_that_takes_effect_at_once() {
    world(|world| {
        let user = world.user();
        world.name(FAR, "web.example.com");
        let _servers = [format!("{FAR}:80"), format!("{FAR}:7000"), "[::1]:7001".into()]
            .map(|at| Server::hello(&at, None));
        let before = "curl -si http://web.example.com >proxied; curl -si --noproxy '*' http://web.example.com >captured";
        let after = "curl -sf --noproxy '*' http://web.example.com http://web.example.com:7000 http://127.0.0.1:7001 >/dev/null";
        let session = user.pause("", before, after);
        for answer in ["proxied", "captured"] {
            assert_has(
                &user.read(answer),
                &["HTTP/1.1 403", "web.example.com:80", "pinfold allow web.example.com\n"],
            );
        }
        user.refused(
            "mkdir ~/other; cd ~/other; pinfold allow web.example.com",
            &["no session", "--always"],
        );
        user.refused("pinfold allow --session zz web.example.com", &["no session `zz`"]);
        user.ok("mkdir src; cd src; for rule in web.example.com web.example.com:7000 localhost:7001; do pinfold allow $rule; done");
        assert_eq!(user.resume(session), 0);
        assert_eq!(user.read("../session.err"), "");

        let fetch = "curl -sf http://web.example.com";
        assert_has(
            &user.inside("", fetch).err,
            &["1 host was refused", "web.example.com:80", "pinfold allow --always web.example.com"],
        );
        user.ok("pinfold allow --always web.example.com; test -z \"$(grep -rl web.example . --exclude=proxied --exclude=captured)\"");
        user.works("", fetch);
        assert_ne!(user.inside("--workspace ~/other", fetch).code, 0);
        assert_ne!(user.inside("--network off", fetch).code, 0);
    });
}

#[test]
fn on_a_terminal_a_refused_registry_is_one_key_away() {
    world(|world| {
        let user = world.user();
        world.name(FAR, "npm.example.com");
        let package = serde_json::json!({"name": "p", "dist-tags": {"latest": "1.2.3"}, "versions": {"1.2.3": {"name": "p", "version": "1.2.3"}}});
        let registry =
            Server::start(&format!("{FAR}:80"), None, move |_| Reply::json(200, package.clone()));
        user.write("../.npmrc", format!("registry=http://npm.example.com/\n//npm.example.com/:_authToken={SECRET}\n; {SECRET}\nupdate-notifier=false"));
        user.write("../.config/pip/pip.conf", format!("[global]\nindex-url = https://me:{SECRET}@pip.example.com/simple\nextra-index-url =\n  https://{SECRET}@more.example.com:8443/x"));
        user.write("../.cargo/config.toml", format!("[registries.private]\nindex = 'sparse+https://cargo.example.com/'\ntoken = '{SECRET}'"));
        let carried = user
            .with("PIP_INDEX_URL", format!("https://a:{SECRET}@env.example.com/"))
            .works("", "cat ~/.npmrc ~/.config/pip/pip.conf ~/.cargo/config.toml; env");
        assert_has(
            &carried,
            &[
                "registry=http://npm.example.com/",
                "https://pip.example.com/simple",
                "[registries.private]",
                "=https://env.example.com/",
            ],
        );
        assert_lacks(&carried, &[SECRET]);

        let line = User::line("", "curl -s http://nag.example.com; npm view p version");
        let mut pty = Pty::start(&user, &line);
        answer(&pty, "nag.example.com", "n\r");
        pty.expect("npm.example.com    the registry in ~/.npmrc");
        assert_eq!(registry.connections(), 0);
        answer(&pty, "npm.example.com", "p\r");
        assert_eq!(pty.status(), 0);
        pty.expect("--always pip.example.com");
        assert_has(
            &pty.screen(),
            &["1.2.3", "--always more.example.com:8443", "--always cargo.example.com"],
        );

        // What was declined is not asked again.
        let mut pty = Pty::start(&user, &line);
        assert_eq!(pty.status(), 0);
        pty.expect("1.2.3");
        assert_has(&registry.heard(), &[SECRET]);
    });
}

#[test]
fn a_published_port_is_on_loopback_unless_an_address_is_given() {
    world(|world| {
        let user = world.user();
        let serve = "for at in '3000 -b 127.0.0.1' '3001 -b ::1' 3002; do python3 -m http.server $at 2>/dev/null >&2 & done
                     for port in 3000 3001 3002; do until curl -sf localhost:$port >/dev/null; do sleep 0.05; done; done";
        let session = user.pause(&format!("--publish 3000 --publish {NEAR}:3002"), serve, "");
        let answers = |at: &str| user.run(&format!("curl -sf http://{at}/README")).out == "hello";
        assert!(
            answers("127.0.0.1:3000") && answers("[::1]:3000") && answers(&format!("{NEAR}:3002"))
        );
        assert!(
            !answers(&format!("{NEAR}:3000"))
                && !answers("127.0.0.1:3002")
                && !answers("127.0.0.1:3001")
        );
        assert_has(&user.ok("pinfold publish 3001"), &["127.0.0.1:3001"]);
        assert!(answers("127.0.0.1:3001"));

        user.refused("pinfold run --publish 3000 -- echo ran", &["127.0.0.1:3000", "in use"]);
        user.refused("pinfold allow localhost:3001", &["in use"]);
        user.refused("pinfold allow localhost:3001", &["in use"]);
        user.refused("pinfold run --publish 8080:80 -- echo ran", &["the same inside and outside"]);
        user.refused(
            "pinfold run --publish 4000 --allow-host localhost:4000 -- echo ran",
            &["localhost:4000"],
        );
        assert_eq!(user.resume(session), 0);
        user.works("--publish 3000", "true");
    });
}

#[test]
fn events_arrive_one_by_one() {
    world(|world| {
        let user = world.user().with("ANTHROPIC_BASE_URL", "http://events.example.com");
        world.name(FAR, "events.example.com");
        let project = user.project.clone();
        // Each event is sent only once the one before it has been read.
        let _server = Server::start(&format!("{FAR}:80"), None, move |_| {
            let project = project.clone();
            let parts = (1..4).map(move |n| {
                let read = project.join(format!("read-{}", n - 1));
                wait_until("the last event is read", || {
                    n == 1 || std::fs::remove_file(&read).is_ok()
                });
                format!("{n}\n").into_bytes()
            });
            Reply { status: 200, headers: String::new(), parts: Box::new(parts) }
        });
        for way in [
            "http://events.example.com",
            "-p http://events.example.com",
            "https://api.anthropic.com/v1/messages",
        ] {
            let script =
                format!("curl -sN {way} | while read n; do touch read-$n; echo $n; done | xargs");
            assert_eq!(
                user.works("--profile claude --allow-host events.example.com", &script),
                "1 2 3"
            );
        }
    });
}

#[test]
fn a_large_transfer_arrives_whole_and_a_half_close_is_kept() {
    world(|world| {
        let echo = TcpListener::bind("127.0.0.1:7000").unwrap();
        std::thread::spawn(move || {
            let (mut all, mut client) = (Vec::new(), echo.accept().unwrap().0);
            std::io::copy(&mut client, &mut all).and_then(|_| client.write_all(&all)).unwrap();
        });
        world.user().works(
            "--allow-host localhost:7000",
            r#"python3 -c "
import os, socket
sent, s = os.urandom(30_000_000), socket.create_connection(('localhost', 7000))
s.sendall(sent); s.shutdown(socket.SHUT_WR)
assert s.makefile('rb').read() == sent""#,
        );
    });
}

#[test]
fn a_companys_proxy_is_used_and_its_password_stays_outside() {
    world(|world| {
        // These names resolve nowhere: only the proxy knows the way.
        let company = Authority::installed();
        let web = Server::hello(
            &format!("{FAR}:443"),
            company.certify("web.example.com api.anthropic.com direct.example.com"),
        );
        let _plain = Server::hello(&format!("{FAR}:80"), None);
        world.name(FAR, "direct.example.com");
        let (proxy, heard) =
            (TcpListener::bind((NEAR, 3128)).unwrap(), Arc::new(Mutex::new(Vec::new())));
        let log = heard.clone();
        std::thread::spawn(move || {
            for mut client in proxy.incoming().flatten() {
                let lines = BufReader::new(&client)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty());
                let head: String = lines.map(|line| line + "\r\n").collect();
                log.lock().unwrap().push(head.clone());
                let is_tunnel = head.starts_with("CONNECT");
                let mut server =
                    TcpStream::connect((FAR, if is_tunnel { 443 } else { 80 })).unwrap();
                if is_tunnel {
                    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")
                } else {
                    write!(server, "{head}\r\n")
                }
                .unwrap();
                for (mut from, mut to) in [(&client, &server), (&server, &client)]
                    .map(|(a, b)| (a.try_clone().unwrap(), b.try_clone().unwrap()))
                {
                    std::thread::spawn(move || std::io::copy(&mut from, &mut to));
                }
            }
        });
        let url = format!("http://me:{SECRET}@{NEAR}:3128");
        let user = world
            .user()
            .with("https_proxy", &url)
            .with("HTTP_PROXY", &url)
            .with("NO_PROXY", "direct.example.com");
        let options = "--profile claude --allow-host '*.example.com' --env https_proxy";
        let seen = user.with("ANTHROPIC_API_KEY", "real-key").works(options, "env; curl -s https://refused.example.org || true
            curl -sf https://web.example.com; curl -sf http://web.example.com; curl -sf --noproxy '*' https://web.example.com
            curl -sf https://direct.example.com; curl -sf -H \"x-api-key: $ANTHROPIC_API_KEY\" https://api.anthropic.com/v1/messages");
        assert_lacks(&seen, &[SECRET]);
        assert_eq!(web.last().header("x-api-key"), "real-key");

        let heard = heard.lock().unwrap();
        let asked: Vec<&str> =
            heard.iter().map(|head| head.split(" HTTP").next().unwrap()).collect();
        let tunnel = "CONNECT web.example.com:443";
        assert_eq!(
            asked,
            [tunnel, "GET http://web.example.com/", tunnel, "CONNECT api.anthropic.com:443"]
        );
        let login =
            base64::Engine::encode(&base64::prelude::BASE64_STANDARD, format!("me:{SECRET}"));
        assert!(heard.iter().all(|head| head.contains(&login)));
    });
}
