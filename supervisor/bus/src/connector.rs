//! Reaching a caller's worker, and making a Varlink call on it.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use pinfold_policy::Refusal;
use pinfold_protocol::{Context, Failure, Method, varlink};
use pinfold_sys::{Pollable, passing};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::UnixStream;
use tokio::sync::Mutex;

/// A worker is its user's to tamper with. A true one sends no more than a conversation's backlog,
/// escaped twice.
const LONGEST_REPLY: u64 = 64 << 20;

/// Of one user's replies that are longer than this, one is read at a time.
const LONGEST_SHORT_REPLY: u64 = 1 << 20;

/// A worker that runs greets at once. A caller on the bus usually gives up after 25 seconds.
const LONGEST_GREETING: Duration = Duration::from_secs(10);

/// As many as the daemon reads.
const MOST_GROUPS: usize = 1022;

/// The caller, as the bus reports it.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    pub(crate) groups: Vec<u32>,
    /// Whoever reads a long reply of this user's holds it.
    pub(crate) long_reply: Arc<Mutex<()>>,
}

pub(crate) enum Connector {
    /// The daemon hands a connection to the worker of whoever we name.
    Daemon(Pollable),
    Own {
        connect: fn() -> Result<std::os::unix::net::UnixStream, Refusal>,
        context: Context,
    },
}

/// A call that awaits its replies.
pub(crate) struct Replies {
    worker: BufReader<UnixStream>,
    long_reply: Arc<Mutex<()>>,
}

impl Connector {
    pub(crate) fn through_daemon(channel: OwnedFd) -> io::Result<Self> {
        let channel = std::os::unix::net::UnixStream::from(channel);
        channel.set_nonblocking(true)?;
        Pollable::new(channel.into()).map(Self::Daemon)
    }

    /// The daemon never writes, so this is its end.
    pub(crate) async fn closed(&self) {
        match self {
            Self::Daemon(channel) => drop(channel.readable().await),
            Self::Own { .. } => std::future::pending().await,
        }
    }

    pub(crate) fn context(&self) -> Option<Context> {
        if let Self::Own { context, .. } = self { Some(context.clone()) } else { None }
    }

    pub(crate) async fn call<M: Method>(
        &self,
        caller: &Caller,
        parameters: &M,
    ) -> Result<Replies, Failure> {
        let call = varlink::call(parameters);
        if call.len() > varlink::LARGEST_REQUEST {
            return Err(varlink::too_large().into());
        }
        let hello =
            varlink::call(&pinfold_protocol::Hello { protocol: pinfold_protocol::PROTOCOL });
        // With no greeting, the call was never read, as when the worker was retiring.
        for _ in 0..3 {
            let worker = BufReader::new(self.open(caller).await?);
            let mut replies = Replies { worker, long_reply: caller.long_reply.clone() };
            let greeted = async {
                // If the worker has hung up, no greeting comes.
                let _ = replies.worker.write_all(&[&hello[..], &call].concat()).await;
                replies.next::<pinfold_protocol::Hello>().await.is_ok()
            };
            let is_greeted = tokio::time::timeout(LONGEST_GREETING, greeted).await;
            if is_greeted.map_err(|_| pinfold_protocol::stopped::unresponsive())? {
                return Ok(replies);
            }
        }
        Err(Refusal::new("no worker answered", "call less often, or try `pinfold doctor`").into())
    }

    async fn open(&self, caller: &Caller) -> Result<UnixStream, Refusal> {
        let failed =
            |error: io::Error| Refusal::new(format!("cannot reach a worker: {error}"), "try again");
        let stream = match self {
            Self::Own { connect, .. } => {
                tokio::task::spawn_blocking(*connect).await.map_err(|e| failed(e.into()))??
            }
            Self::Daemon(channel) => {
                let (ours, theirs) = std::os::unix::net::UnixStream::pair().map_err(failed)?;
                let ids = [caller.uid, caller.gid]
                    .into_iter()
                    .chain(caller.groups.iter().copied().take(MOST_GROUPS));
                let ids: Vec<u8> = ids.flat_map(u32::to_ne_bytes).collect();
                let send = |channel: &OwnedFd| passing::send(channel, &ids, &[theirs.as_fd()]);
                channel.async_io(Interest::WRITABLE, send).await.map_err(failed)?;
                ours
            }
        };
        stream.set_nonblocking(true).and_then(|()| UnixStream::from_std(stream)).map_err(failed)
    }
}

impl Replies {
    /// Returns the next, and whether another follows.
    pub(crate) async fn next<M: Method>(&mut self) -> Result<(M::Reply, bool), Failure> {
        let mut message = Vec::new();
        // A failed read leaves the message unfinished, which counts as no answer.
        let _ = (&mut self.worker).take(LONGEST_SHORT_REPLY).read_until(0, &mut message).await;
        if message.last().is_some_and(|&last| last != 0) {
            let _only_one = self.long_reply.lock().await;
            let _ = (&mut self.worker).take(LONGEST_REPLY).read_until(0, &mut message).await;
        }
        varlink::read_reply(&message)
            .ok_or(Failure::Unanswered)?
            .map(|reply| (reply.parameters, reply.continues))
    }
}
