//! Reading one client's frames: its input for the job, and its orders and replies.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use pinfold_protocol::Extent;
use pinfold_protocol::frame::{self, Control, HEADER, Kind, WINDOW};
use pinfold_sandbox::Order;
use tokio::io::{AsyncReadExt, BufReader};
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::pump::PumpCommand;
use super::question::Reply;
use super::{Answer, ClientRole, Job};

/// From the tasks that read and feed, to the one that writes.
pub(super) enum RelayEvent {
    Taken(Kind),
    Reply(Reply),
    Detach,
    Gone,
}

/// Dropping a set ends its tasks.
pub(super) struct Tasks {
    pub(super) events: mpsc::Receiver<RelayEvent>,
    pub(super) feeders: JoinSet<()>,
    _reader: JoinSet<()>,
}

pub(super) fn start(role: &Arc<ClientRole>, reader: BufReader<OwnedReadHalf>) -> Tasks {
    let (post, events) = mpsc::channel(WINDOW);
    let mut feeders = JoinSet::new();
    let [stdin, keys] = [Kind::Stdin, Kind::Terminal].map(|kind| {
        let (sender, frames) = mpsc::channel(WINDOW + 1);
        feeders.spawn(feed(role.clone(), kind, frames, post.clone()));
        sender
    });
    let mut input = Input { role: role.clone(), reader, stdin, keys, post };
    let reader = JoinSet::from_iter([async move {
        // A client that breaks the protocol is treated as one that has gone. The relay may have ended first.
        let _ = input.run().await;
        input.role.leave();
        let _ = input.post.send(RelayEvent::Gone).await;
    }]);
    Tasks { events, feeders, _reader: reader }
}

struct Input {
    role: Arc<ClientRole>,
    reader: BufReader<OwnedReadHalf>,
    stdin: mpsc::Sender<Vec<u8>>,
    keys: mpsc::Sender<Vec<u8>>,
    post: mpsc::Sender<RelayEvent>,
}

impl Input {
    async fn run(&mut self) -> io::Result<()> {
        loop {
            let mut header = [0; HEADER];
            self.reader.read_exact(&mut header).await?;
            let (kind, length) = frame::read_header(header)?;
            let mut body = vec![0; length];
            self.reader.read_exact(&mut body).await?;
            let queued = match kind {
                Kind::Stdin => self.stdin.try_send(body),
                Kind::Terminal => self.keys.try_send(body),
                Kind::Message => {
                    self.obey(serde_json::from_slice(&body)?).await;
                    continue;
                }
                Kind::Stdout | Kind::Stderr => return Err(ErrorKind::InvalidData.into()),
            };
            if let Err(mpsc::error::TrySendError::Full(_)) = queued {
                return Err(io::Error::other("the client sent more than its window"));
            }
        }
    }

    async fn reply(&self, reply: Reply) {
        // The relay may have ended first.
        let _ = self.post.send(RelayEvent::Reply(reply)).await;
    }

    async fn obey(&self, control: Control) {
        let job: &Job = &self.role.job;
        match control {
            Control::Signal(signal) => job.init.order(Order::Signal(signal)),
            Control::Resume { foreground } => {
                job.resume(foreground || !self.role.is_owner());
            }
            Control::Resize(size) => job.resize(size),
            // The terminal stays open for input, so a command whose output was not read would wait for ever.
            Control::Close(kind) if self.role.is_owner() && kind != Kind::Terminal => {
                drop(job.pump_commands.send(PumpCommand::Close(kind)).await)
            }
            Control::Close(_) => {}
            Control::Answer(Some(true)) => {
                self.reply(Reply::Given(Answer::Yes(Extent::Session))).await
            }
            Control::Answer(Some(false)) => self.reply(Reply::Given(Answer::No)).await,
            Control::Answer(None) => self.reply(Reply::NotAsked).await,
            Control::Dismiss => self.reply(Reply::Dismissed).await,
            Control::AllowFor(extent) => self.reply(Reply::Given(Answer::Yes(extent))).await,
            Control::Detach => {
                self.role.disown();
                // The relay may have ended first.
                let _ = self.post.send(RelayEvent::Detach).await;
            }
        }
    }
}

/// Writes one of the client's inputs to the job. Only the owner can close the job's.
async fn feed(
    role: Arc<ClientRole>,
    kind: Kind,
    mut frames: mpsc::Receiver<Vec<u8>>,
    post: mpsc::Sender<RelayEvent>,
) {
    let job = &role.job;
    let to = if role.is_owner() { kind } else { job.usual_input() };
    while let Some(body) = frames.recv().await {
        if body.is_empty() && kind == Kind::Stdin && role.is_owner() {
            return job.close_input().await;
        }
        // A stray line would end a conversation.
        if job.prompts.is_none() && job.feed(to, &body).await.is_err() {
            return;
        }
        // The relay may have ended first.
        let _ = post.send(RelayEvent::Taken(kind)).await;
    }
}
