//! Fuzzes what a session sends to the resolver, the proxy, a tunnel and the broker.
//!
//! The session has its network off and can make no socket, so nothing leaves the process.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};

use base64::prelude::{BASE64_STANDARD, Engine};
use hickory_proto::op::{Message, MessageType};
use hickory_proto::rr::RData;
use pinfold_fuzz::{Target, pieces, texts};
use pinfold_policy::Origin;
use pinfold_policy::network::{CAPTURE_ADDRESS, CAPTURE_MASK, Destination, Mode, Network};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, ReadBuf};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

use crate::credential::HeaderFormat;
use crate::forwarder::Forwarder;
use crate::proxies::Proxies;
use crate::route::Route;
use crate::session_network::{SessionNetwork, Slot};
use crate::settings::Settings;
use crate::{http, proxy, resolver, tunnel};

pub const DNS: Target = Target { name: "dns", seeds: queries, check: check_query };
pub const EGRESS: Target = Target { name: "egress", seeds: openings, check: check_opening };

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().expect("a runtime"));

fn offline_session() -> Arc<SessionNetwork> {
    let mode_origin = Origin::Option("--network");
    let settings = Settings {
        network: Network { mode: Mode::Off, mode_origin, rules: Vec::new(), intranet: Vec::new() },
        routes: Vec::new(),
        proxies: Proxies::new(|_| None),
        trusted: Vec::new(),
        login: None,
        quarantine: None,
        interceptor: None,
        observer: crate::observer::Observer::new(false).0,
        waiting: tokio::sync::mpsc::unbounded_channel().0,
    };
    Arc::new(SessionNetwork::new(
        settings,
        Arc::new(|_| Err(ErrorKind::Unsupported.into())),
        Box::new(|_| ()),
    ))
}

fn queries() -> Vec<Vec<u8>> {
    let head = b"\x12\x34\x01\0\0\x01\0\0\0\0\0";
    let options = b"\0\0\x29\x04\xd0\0\0\0\0\0\0";
    vec![
        [&head[..], b"\x01\x07example\x03com\0\0\x01\0\x01", options].concat(),
        [&head[..], b"\0\x01a\x09localhost\0\0\x01\0\x01"].concat(),
        [&head[..], b"\0\x011\x07in-addr\x04arpa\0\0\x0c\0\x01"].concat(),
    ]
}

fn check_query(packet: &[u8]) {
    let Some(answer) = RUNTIME.block_on(resolver::answer(&offline_session(), packet)) else {
        return;
    };
    assert!(answer.len() <= 512, "too long for a client that offers no more");
    assert_eq!(answer[..2], packet[..2]);
    let answer = Message::from_vec(&answer).expect("a well-formed answer");
    assert_eq!(answer.metadata.message_type, MessageType::Response);
    for record in &answer.answers {
        let RData::A(address) = &record.data else { panic!("not an address: {record}") };
        assert!(
            address.is_loopback() || address.0 & CAPTURE_MASK == CAPTURE_ADDRESS & CAPTURE_MASK
        );
    }
}

fn openings() -> Vec<Vec<u8>> {
    let mut seeds = texts(&[
        "CONNECT example.com:443 HTTP/1.1\r\nHost: example.com\r\n\r\n",
        "GET http://[::1]:80/a?b HTTP/1.1\r\nConnection: upgrade\r\n\r\nHEAD / HTTP/1.0\r\n\r\n",
        "POST https://example.org/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
        "SSH-2.0-OpenSSH\r\n",
        "Bearer stand-in",
        "Basic Z2l0OnN0YW5kLWlu",
        "/listed/a/%41/.b",
    ]);
    seeds.push(client_hello());
    seeds
}

/// The least that names example.com.
fn client_hello() -> Vec<u8> {
    let extensions = b"\0\x1c\0\0\0\x10\0\x0e\0\0\x0bexample.com\0\x0d\0\x04\0\x02\x04\x03";
    let body = [&[3, 3][..], &[7; 32], b"\0\0\x02\xc0\x2b\x01\0", extensions].concat();
    let length = body.len() as u8;
    [&[0x16, 3, 1, 0, length + 4, 1, 0, 0, length][..], &body].concat()
}

fn check_opening(input: &[u8]) {
    RUNTIME.block_on(async {
        assert_eq!(sniff(vec![input]).await, sniff(pieces(input)).await);
        check_proxy(input).await;
    });
    if let Ok(text) = str::from_utf8(input) {
        check_credential(text);
        check_path(text);
    }
}

/// A client that sends these pieces, one for each read.
struct Client<'a>(std::collections::VecDeque<&'a [u8]>);

impl AsyncRead for Client<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let piece = self.0.pop_front().unwrap_or_default();
        let (now, later) = piece.split_at(piece.len().min(into.remaining()));
        into.put_slice(now);
        if !later.is_empty() {
            self.0.push_front(later);
        }
        Poll::Ready(Ok(()))
    }
}

/// The TLS name that a tunnel finds, and whether it finds HTTP. No byte may be lost on the way.
async fn sniff(pieces: Vec<&[u8]>) -> (Option<Option<String>>, bool) {
    let whole = pieces.concat();
    let mut client = Client(pieces.into());
    let mut seen = Vec::new();
    client.read_buf(&mut seen).await.expect("a first read");
    let found = match seen.first() {
        Some(0x16) => (tunnel::tls_name(&mut client, &mut seen).await.ok(), false),
        _ => (None, tunnel::is_http(&mut client, &mut seen).await),
    };
    client.read_to_end(&mut seen).await.expect("the rest");
    assert_eq!(seen, whole);
    found
}

/// Every answer is a refusal, and the request cannot write a line of it.
async fn check_proxy(input: &[u8]) {
    let slot = Arc::new(Semaphore::new(1)).try_acquire_owned().expect("a free slot");
    let forwarder = Forwarder::new(offline_session(), Slot::new(slot, 0));
    let (mut client, server) = tokio::io::duplex(usize::MAX);
    client.write_all(input).await.and(client.shutdown().await).expect("room for the request");
    http::serve(server, http::EndOfInput::MayBeAHalfClose, move |request| {
        proxy::handle(forwarder.clone(), request)
    })
    .await;
    let mut answers = Vec::new();
    client.read_to_end(&mut answers).await.expect("the answers");
    for line in String::from_utf8_lossy(&answers).lines() {
        let starts = ["HTTP/1.0 4", "HTTP/1.1 4", "pinfold: ", "content-", "connection: "];
        let is_ours = starts.iter().any(|start| line.starts_with(start));
        assert!((is_ours || line.is_empty()) && !line.contains(char::is_control), "{line:?}");
    }
}

/// Nothing that could be a credential of the session's own travels beside the real one.
fn check_credential(value: &str) {
    let Some(format) = HeaderFormat::of(value, "stand-in") else { return };
    let sent = format.with("real");
    assert_eq!(HeaderFormat::of(&sent, "real").as_ref(), Some(&format));
    match format {
        HeaderFormat::Plain(scheme) => assert!(scheme.trim_end().chars().all(char::is_alphabetic)),
        HeaderFormat::Basic(..) => {
            let login = BASE64_STANDARD.decode(&sent["Basic ".len()..]).expect("Base64");
            assert!(login.len() < 32 + ":real".len());
        }
    }
}

/// A path that is listed is still under its listing once a server has resolved it.
fn check_path(text: &str) {
    let Ok(uri) = text.parse::<hyper::Uri>() else { return };
    let destination = Destination::parse("example.com", 443).expect("a name");
    if (Route { paths: vec!["/listed/*".into()], ..Route::to(destination) }).lists(uri.path()) {
        let resolved = url::Url::parse(&format!("https://example.com{}", uri.path()));
        assert!(resolved.is_ok_and(|url| url.path().starts_with("/listed/")));
    }
}

#[test]
fn queries_survive_mutation() {
    DNS.try_mutants(2000);
}

#[test]
fn openings_survive_mutation() {
    assert_eq!(RUNTIME.block_on(sniff(vec![&client_hello()])).0, Some(Some("example.com".into())));
    EGRESS.try_mutants(2000);
}
