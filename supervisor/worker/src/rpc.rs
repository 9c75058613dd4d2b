//! Reading a client's calls, and passing on those that are about another worker's session.

use std::io;
use std::sync::Arc;

use pinfold_policy::Refusal;
use pinfold_protocol::stopped::{SILENCE, StoppedWorker};
use pinfold_protocol::varlink::{self, Call, LARGEST_REQUEST, Reply};
use pinfold_protocol::{Hello, Method, PROTOCOL};
use pinfold_records::Peer;
use serde::de::IgnoredAny;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::connection::Connection;
use crate::methods::{self, Outcome};
use crate::worker::Worker;

pub(crate) async fn serve(worker: Arc<Worker>, stream: UnixStream, caller: u32) -> io::Result<()> {
    let (reader, writer) = stream.into_split();
    let mut connection = Connection { worker, caller, reader: BufReader::new(reader), writer };
    loop {
        let mut message = Vec::new();
        (&mut connection.reader).take(LARGEST_REQUEST as u64).read_until(0, &mut message).await?;
        let call = match message.strip_suffix(&[0]) {
            Some(json) => serde_json::from_slice::<Call>(json).map_err(|error| {
                let fix = "send one JSON object with a `method`, then a NUL";
                Refusal::new(format!("the request is not a Varlink call: {error}"), fix)
            }),
            None if message.len() < LARGEST_REQUEST => return Ok(()),
            None => Err(varlink::too_large()),
        };
        // After such a request, nothing says where the next would begin.
        let call = match call {
            Ok(call) => call,
            Err(refusal) => {
                return connection.writer.write_all(&varlink::failure(&refusal.into())).await;
            }
        };
        let (oneway, upgrade) = (call.oneway, call.upgrade);
        let is_last = call.method == Hello::NAME && call.parameters["protocol"] != PROTOCOL;
        let answer = match methods::dispatch(&mut connection, call).await {
            Ok(Outcome::Reply(reply)) => reply,
            Ok(Outcome::Upgrade(reply, attachment)) => {
                // If the client has gone, serving it finds that out, and ends what it owns.
                let _ = connection.writer.write_all(&reply).await;
                return attachment.serve(connection.reader, connection.writer).await;
            }
            Err(CallError::Failure(failure)) => varlink::failure(&failure),
            Err(CallError::Gone) => return Ok(()),
            Err(CallError::Elsewhere(peer)) => match connect_to(peer).await {
                Ok(other) if upgrade => return connection.splice(other, &message).await,
                Ok(other) => connection.forward(other, &message, oneway).await?,
                Err(refusal) => varlink::failure(&refusal.into()),
            },
        };
        if !oneway {
            connection.writer.write_all(&answer).await?;
        }
        if is_last {
            return Ok(());
        }
    }
}

async fn connect_to(peer: Peer) -> Result<UnixStream, Refusal> {
    let connected = blocking(move || peer.connect()).await;
    let other = connected
        .and_then(|other| other.set_nonblocking(true).and_then(|()| UnixStream::from_std(other)))
        .map_err(|error| {
            Refusal::new(
                format!("another of your workers has that session, and cannot be reached: {error}"),
                "if your home is shared, ask on the machine where the session runs",
            )
        })?;
    match find_stopped(pid_of(&other)).await {
        Some(stopped) => Err(stopped.refusal()),
        None => Ok(other),
    }
}

fn pid_of(other: &UnixStream) -> Option<i32> {
    other.peer_cred().ok()?.pid()
}

async fn find_stopped(pid: Option<i32>) -> Option<StoppedWorker> {
    let pid = pid?;
    blocking(move || StoppedWorker::find(Some(pid))).await
}

/// The client watches only this worker, so this worker watches the one that it passes a call to.
async fn until_stopped(pid: Option<i32>) -> StoppedWorker {
    loop {
        tokio::time::sleep(SILENCE).await;
        if let Some(stopped) = find_stopped(pid).await {
            return stopped;
        }
    }
}

impl Connection {
    /// Has another worker answer a call. Returns its last reply.
    async fn forward(
        &mut self,
        mut other: UnixStream,
        call: &[u8],
        oneway: bool,
    ) -> io::Result<Vec<u8>> {
        other.write_all(call).await?;
        let pid = pid_of(&other);
        let mut other = BufReader::new(other);
        loop {
            let mut reply = Vec::new();
            if oneway {
                return Ok(reply);
            }
            let read = tokio::select! {
                read = self.while_connected(other.read_until(0, &mut reply)) => read,
                stopped = until_stopped(pid) => return Ok(varlink::failure(&stopped.interruption().into())),
            };
            read.unwrap_or(Ok(0))?;
            match varlink::read_reply::<IgnoredAny>(&reply) {
                Some(Ok(Reply { continues: true, .. })) => self.writer.write_all(&reply).await?,
                Some(_) => return Ok(reply),
                None => return Err(io::ErrorKind::UnexpectedEof.into()),
            }
        }
    }

    /// Joins the client to another worker, until that hangs up. It does so once it hears that the client has.
    async fn splice(mut self, mut other: UnixStream, call: &[u8]) -> io::Result<()> {
        other.write_all(call).await?;
        let (mut from, mut to) = other.split();
        let pass_on_input = async {
            // If the other has stopped listening, its last frames have still to reach the client.
            let _ = tokio::io::copy_buf(&mut self.reader, &mut to).await;
            let _ = to.shutdown().await;
            std::future::pending().await
        };
        tokio::select! {
            copied = tokio::io::copy(&mut from, &mut self.writer) => copied.map(drop),
            never = pass_on_input => never,
        }
    }
}
