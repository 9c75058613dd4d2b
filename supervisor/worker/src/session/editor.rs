//! Stands between the agent and its user's editor. The agent's own filter decides on each message.

use std::io::{self, Read};
use std::net::Ipv4Addr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use pinfold_agent::{Editor, Passage, SessionFiles};
use pinfold_sys::lock;
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::handshake::server::{
    Callback, ErrorResponse, Request, Response,
};
use tokio_tungstenite::tungstenite::http::{HeaderValue, header};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Error, Message};

use super::Session;
use crate::blocking::blocking;

/// This bounds a message, and a file that is shown in a diff.
const LARGEST: usize = 4 << 20;

const MOST_CONNECTIONS: usize = 4;

/// Each connection may open tabs, so a session must not be able to make them without end.
const MOST_CONNECTIONS_EVER: usize = 64;

/// Only so many copies are kept for one connection. The oldest goes first.
const MOST_COPIES: usize = 16;

const TO_CONNECT: Duration = Duration::from_secs(5);

const SUBPROTOCOL: HeaderValue = HeaderValue::from_static("mcp");

/// Serves until it is dropped.
pub(super) async fn serve(
    session: Arc<Session>,
    listener: std::net::TcpListener,
    editors: Vec<Editor>,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let editors = Arc::new(editors);
    let mut connections = JoinSet::new();
    let is_reported = Arc::new(Once::new());
    for _ in 0..MOST_CONNECTIONS_EVER {
        let (agent, _) = listener.accept().await?;
        while connections.try_join_next().is_some() {}
        if connections.len() < MOST_CONNECTIONS {
            connections.spawn(relay(session.clone(), agent, editors.clone(), is_reported.clone()));
        }
    }
    drop(listener);
    session.job.tell(format!(
        "the session has connected to the editor {MOST_CONNECTIONS_EVER} times, and may not again\n  start it anew to reconnect"
    ));
    connections.join_all().await;
    Ok(())
}

async fn relay(
    session: Arc<Session>,
    agent: TcpStream,
    editors: Arc<Vec<Editor>>,
    is_reported: Arc<Once>,
) -> Option<()> {
    let config = WebSocketConfig::default().max_message_size(Some(LARGEST));
    let greeting = tokio_tungstenite::accept_hdr_async_with_config(agent, Greeting, Some(config));
    let Some((mut editor, found)) = reach_one_of(&editors).await else {
        let notice = "the editor did not answer, so the session went without\n  check that it runs, and start again";
        is_reported.call_once(|| session.job.tell(notice.into()));
        return None;
    };
    let mut agent = timeout(TO_CONNECT, greeting).await.ok()?.ok()?;
    let mut filter = (found.filter)();
    let files = Arc::new(Files { session, copies: Mutex::default() });
    loop {
        let (message, is_from_agent) = tokio::select! {
            message = agent.next() => (message?.ok()?, true),
            message = editor.next() => (message?.ok()?, false),
        };
        let Message::Text(text) = message else { continue };
        let files = files.clone();
        let decide = move || {
            let passage = if is_from_agent {
                filter.filter_from_agent(&text, &*files)
            } else {
                filter.filter_from_editor(&text, &*files)
            };
            (filter, passage)
        };
        let passage;
        (filter, passage) = blocking(decide).await;
        match passage {
            Passage::ToEditor(text) => editor.send(text.into()).await.ok()?,
            Passage::ToAgent(text) => agent.send(text.into()).await.ok()?,
            Passage::Dropped => {}
        }
    }
}

async fn reach_one_of(editors: &[Editor]) -> Option<(WebSocketStream<TcpStream>, &Editor)> {
    for editor in editors {
        if let Ok(Ok(connection)) = timeout(TO_CONNECT, reach(editor)).await {
            return Some((connection, editor));
        }
    }
    None
}

async fn reach(editor: &Editor) -> Result<WebSocketStream<TcpStream>, Error> {
    let mut request = format!("ws://127.0.0.1:{}", editor.port).into_client_request()?;
    let (name, value) = &editor.login;
    request.headers_mut().insert(*name, value.parse()?);
    let connect = || TcpStream::connect((Ipv4Addr::LOCALHOST, editor.port));
    // Some editors insist on the subprotocol, and others do not confirm it, which fails the handshake.
    let mut with_protocol = request.clone();
    with_protocol.headers_mut().insert(header::SEC_WEBSOCKET_PROTOCOL, SUBPROTOCOL);
    match tokio_tungstenite::client_async(with_protocol, connect().await?).await {
        Err(Error::Protocol(_)) => {
            Ok(tokio_tungstenite::client_async(request, connect().await?).await?.0)
        }
        connected => Ok(connected?.0),
    }
}

/// Confirms the subprotocol, if the agent asks for one.
struct Greeting;

impl Callback for Greeting {
    fn on_request(
        self,
        request: &Request,
        mut response: Response,
    ) -> Result<Response, ErrorResponse> {
        if request.headers().contains_key(header::SEC_WEBSOCKET_PROTOCOL) {
            response.headers_mut().insert(header::SEC_WEBSOCKET_PROTOCOL, SUBPROTOCOL);
        }
        Ok(response)
    }
}

struct Files {
    session: Arc<Session>,
    copies: Mutex<Vec<TempDir>>,
}

impl SessionFiles for Files {
    fn is_shared(&self, path: &Path) -> bool {
        let compare = || {
            let inside = self.session.job.init.open(path)?;
            let outside = pinfold_sys::open_real_file(&path.canonicalize()?)?;
            let [one, other] = [inside.metadata()?, outside.metadata()?];
            if (one.dev(), one.ino()) == (other.dev(), other.ino()) {
                return Ok(true);
            }
            // A session has private copies of some of the workspace's files.
            io::Result::Ok(
                path.starts_with(&self.session.workspace)
                    && path.canonicalize()? == path
                    && content(inside)? == content(outside)?,
            )
        };
        path.is_absolute() && compare().unwrap_or(false)
    }

    fn copy_for_the_editor(&self, path: &Path) -> io::Result<PathBuf> {
        let bytes = match self.session.job.init.open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            opened => content(opened?)?,
        };
        let mut builder = tempfile::Builder::new();
        let directory = builder.prefix("diff-").tempdir_in(&self.session.repo_state.directory)?;
        // The ending chooses the colours. The whole name could be one that an editor loads, such as `.nvim.lua`.
        let ending = path.extension().and_then(|it| it.to_str()).unwrap_or_default();
        let is_plain = ending.len() < 16 && ending.bytes().all(|it| it.is_ascii_alphanumeric());
        let copy =
            directory.path().join("proposal").with_extension(if is_plain { ending } else { "" });
        std::fs::write(&copy, bytes)?;
        let mut copies = lock(&self.copies);
        if copies.len() >= MOST_COPIES {
            copies.remove(0);
        }
        copies.push(directory);
        Ok(copy)
    }
}

/// It goes by the size, so a file of the kernel's is empty.
fn content(file: std::fs::File) -> io::Result<Vec<u8>> {
    let status = file.metadata()?;
    if !status.is_file() || status.len() > LARGEST as u64 {
        return Err(io::Error::other("it is not a file of at most 4 MiB"));
    }
    let mut bytes = Vec::new();
    file.take(status.len()).read_to_end(&mut bytes).map(|_| bytes)
}
