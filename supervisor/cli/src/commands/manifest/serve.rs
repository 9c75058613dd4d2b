//! The page's server: who may ask, and how much.
//!
//! Any web site that the user visits can send requests here, and so can any local user.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use pinfold_manifest::{LARGEST, digest};
use pinfold_policy::Refusal;
use subtle::ConstantTimeEq;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::page_api::{self, Documents};
use crate::output::{json, print};

/// A browser takes a port for a site. Whoever held a known port earlier could have left a service worker there, which
/// would read the key.
pub(super) const ANY_PORT: u16 = 0;

/// With [`LARGEST`], this bounds the server's memory. A browser opens six.
const MOST_CONNECTIONS: usize = 32;
/// Cookies that other programs on 127.0.0.1 have set come along too.
const LARGEST_HEAD: usize = 64 << 10;
/// A connection carries one request, over loopback.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(20);
/// How long to leave a failing `accept`, as when descriptors have run out.
const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(100);

/// With no Trusted Types policy allowed, the browser refuses to turn any string into markup.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";

const ASSETS: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/page.css", STYLE, include_str!("page/page.css")),
    ("/editor.css", STYLE, include_str!("page/editor.css")),
    ("/report.css", STYLE, include_str!("page/report.css")),
    ("/page.js", SCRIPT, include_str!("page/page.js")),
    ("/chooser.js", SCRIPT, include_str!("page/chooser.js")),
    ("/compiler.js", SCRIPT, include_str!("page/compiler.js")),
    ("/drafts.js", SCRIPT, include_str!("page/drafts.js")),
    ("/manifests.js", SCRIPT, include_str!("page/manifests.js")),
    ("/saving.js", SCRIPT, include_str!("page/saving.js")),
    ("/server.js", SCRIPT, include_str!("page/server.js")),
    ("/status.js", SCRIPT, include_str!("page/status.js")),
    ("/storage.js", SCRIPT, include_str!("page/storage.js")),
    ("/editor.js", SCRIPT, include_str!("page/editor.js")),
    ("/report.js", SCRIPT, include_str!("page/report.js")),
    ("/elements.js", SCRIPT, include_str!("page/elements.js")),
];

type Reply = Response<Full<Bytes>>;

struct Site {
    port: u16,
    /// It is in the printed link, and keeps other local users from the file and the drafts.
    key: String,
    documents: Arc<Documents>,
}

pub(super) fn run(file: Option<PathBuf>, port: u16) -> Result<(), Refusal> {
    let failed = |error: &dyn std::error::Error| {
        Refusal::new(format!("cannot start the page's server: {error}"), "try again")
    };
    let mut key = [0; 16];
    getrandom::fill(&mut key).map_err(|error| failed(&std::io::Error::other(error.to_string())))?;
    let key = hex::encode(key);
    let documents = Arc::new(Documents::open(file.as_deref())?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| failed(&error))?.block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|error| {
            let cause = format!("cannot listen on 127.0.0.1:{port}: {error}");
            Refusal::new(cause, "choose another, or leave --port out")
        })?;
        let port = listener.local_addr().map_err(|error| failed(&error))?.port();
        print(format!("http://127.0.0.1:{port}/#{key}"))?;
        listen(listener, Arc::new(Site { port, key, documents })).await;
        Ok(())
    })
}

async fn listen(listener: TcpListener, site: Arc<Site>) {
    let permits = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_FAULT).await;
            continue;
        };
        let site = site.clone();
        tokio::spawn(async move {
            // A client that is slow or malformed loses only its own connection.
            let _ = tokio::time::timeout(CONNECTION_TIMEOUT, serve_connection(stream, &site)).await;
            drop(permit);
        });
    }
}

async fn serve_connection(stream: TcpStream, site: &Site) -> hyper::Result<()> {
    let service = service_fn(|request| async { Ok::<_, Infallible>(site.answer(request).await) });
    let mut server = http1::Builder::new();
    server
        .timer(TokioTimer::new())
        .keep_alive(false)
        .half_close(true)
        .max_header_size(LARGEST_HEAD);
    server.serve_connection(TokioIo::new(stream), service).await
}

impl Site {
    async fn answer(&self, request: Request<Incoming>) -> Reply {
        let (head, body) = request.into_parts();
        if let Err(why) = self.admit(&head.method, &head.headers) {
            return plain(StatusCode::FORBIDDEN, why);
        }
        let query = head.uri.query().unwrap_or_default().to_owned();
        let given = head.headers.get("pinfold-key").map(HeaderValue::as_bytes);
        let has_key = given.is_some_and(|it| it.ct_eq(self.key.as_bytes()).into());
        let documents = self.documents.clone();
        let answer = match (head.method, head.uri.path()) {
            // The page sends neither the key nor any text to a server that cannot show that it knows the key.
            (Method::GET, "/proof") => {
                return plain(StatusCode::OK, &digest(format!("{query} {}", self.key).as_bytes()));
            }
            (Method::GET, "/documents") if has_key => spawn_blocking(move || documents.list()),
            (Method::GET, "/documents") => spawn_blocking(page_api::public_documents),
            (_, "/file" | "/save" | "/draft") if !has_key => {
                let why = "this needs the key in the link that pinfold printed; open that link";
                return plain(StatusCode::FORBIDDEN, why);
            }
            (Method::GET, "/file") => spawn_blocking(move || documents.file()),
            (Method::POST, path @ ("/compile" | "/save" | "/draft")) => {
                let text = match manifest(body).await {
                    Ok(text) => text,
                    Err(status) => return plain(status, "send a whole manifest of at most 1 MiB"),
                };
                match path {
                    "/save" => spawn_blocking(move || documents.save(text, &query)),
                    "/draft" => spawn_blocking(move || documents.keep_draft(text, &query)),
                    _ => spawn_blocking(move || page_api::compiled(&text, &query)),
                }
            }
            (Method::GET | Method::HEAD, path) => {
                return match ASSETS.iter().find(|(name, ..)| *name == path) {
                    Some((_, kind, content)) => reply(StatusCode::OK, kind, *content),
                    None => plain(StatusCode::NOT_FOUND, "there is no such page; go to /"),
                };
            }
            _ => {
                return plain(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "this address does not take that method",
                );
            }
        };
        match answer.await {
            Ok(value) => reply(StatusCode::OK, "application/json", json(&value, false)),
            Err(_) => plain(StatusCode::INTERNAL_SERVER_ERROR, "pinfold failed; report this"),
        }
    }

    /// Host stops a name that was rebound to 127.0.0.1. Origin stops another site's script.
    fn admit(&self, method: &Method, headers: &HeaderMap) -> Result<(), &'static str> {
        let all =
            |name| headers.get_all(name).iter().map(HeaderValue::as_bytes).collect::<Vec<_>>();
        let port = if self.port == 80 { String::new() } else { format!(":{}", self.port) };
        let ours = ["127.0.0.1", "localhost"].map(|name| format!("{name}{port}"));
        let Some(host) = ours.iter().find(|host| all(header::HOST) == [host.as_bytes()]) else {
            return Err("this is not the Host that pinfold serves; use the link that it printed");
        };
        match all(header::ORIGIN)[..] {
            [] if method.is_safe() => Ok(()),
            [origin] if origin == format!("http://{host}").as_bytes() => Ok(()),
            _ => Err("only the page itself may ask this; its Origin is needed"),
        }
    }
}

async fn manifest(mut body: Incoming) -> Result<Vec<u8>, StatusCode> {
    let mut text = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| StatusCode::BAD_REQUEST)?;
        text.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        // One byte too many is let through, for the compiler to refuse in its own words.
        if text.len() > LARGEST + 1 {
            return Err(StatusCode::PAYLOAD_TOO_LARGE);
        }
    }
    Ok(text)
}

fn plain(status: StatusCode, text: &str) -> Reply {
    reply(status, "text/plain; charset=utf-8", format!("{text}\n"))
}

fn reply(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(body.into()));
    *reply.status_mut() = status;
    for (name, value) in [
        ("content-type", kind),
        ("content-security-policy", CONTENT_POLICY),
        ("x-content-type-options", "nosniff"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        reply.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    reply
}
