//! Keeping one user of the system bus from delaying another.
//!
//! It sits between the socket and zbus, since zbus answers some calls itself, as for introspection.

mod accounts;
mod wire;

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use pinfold_protocol::{Failure, varlink};
use pinfold_sys::RateLimiter;
use tokio::sync::Mutex;
use zbus::connection::socket::{BoxedSplit, ReadHalf, Split, WriteHalf};
use zbus::message::{Flags, Header, Type};
use zbus::names::{BusName, UniqueName};
use zbus::{Connection, DBusError, Message};

use self::accounts::Accounts;
use self::wire::{Reader, Writer};
use crate::values::Error;
use crate::{NAME, PATH};

const THE_BUS: &str = "org.freedesktop.DBus";

/// A user gets 2,000 calls or 50 MB a second, and a quarter of that again in a burst.
const FOR_A_CALL: Duration = Duration::from_micros(500);
const FOR_A_BYTE: Duration = Duration::from_nanos(20);
const BURST: Duration = Duration::from_millis(250);

/// Padding can make a call larger here than it is in Varlink.
const LARGEST_CALL: usize = 4 * varlink::LARGEST_REQUEST;

#[derive(Debug)]
struct Limits {
    accounts: Accounts,
    rate_limiter: RateLimiter,
    writer: Mutex<Writer>,
}

#[derive(Debug)]
struct LimitedReader(Arc<Limits>, Reader);

#[derive(Debug)]
struct LimitedWriter(Arc<Limits>);

/// `questions` is another connection to the same bus.
pub(crate) fn wrap(socket: UnixStream, questions: Connection) -> io::Result<BoxedSplit> {
    let (reader, writer) = wire::split(socket)?;
    let limits = Arc::new(Limits {
        accounts: Accounts::new(questions),
        rate_limiter: RateLimiter::new(BURST),
        writer: Mutex::new(writer),
    });
    Ok(Split::new(Box::new(LimitedReader(limits.clone(), reader)), Box::new(LimitedWriter(limits))))
}

impl Limits {
    /// A call that is not admitted is answered here.
    async fn admits(&self, message: &Message) -> zbus::Result<bool> {
        let header = message.header();
        let size = message.data().len();
        let Some(sender) = header.sender().filter(|sender| *sender != THE_BUS) else {
            self.close_account_if_gone(message);
            return Ok(true);
        };
        if message.message_type() != Type::MethodCall {
            return Ok(false);
        }
        let Some(uid) = self.accounts.user_of(sender).await else { return Ok(false) };
        let refusal = if !self.rate_limiter.admits(uid, FOR_A_CALL + FOR_A_BYTE * size as u32) {
            Error::Busy("you call too often; wait a moment".into())
        } else if size > LARGEST_CALL {
            Error::from(Failure::from(varlink::too_large()))
        } else {
            return Ok(true);
        };
        if !header.primary().flags().contains(Flags::NO_REPLY_EXPECTED) {
            self.send(&refusal.create_reply(&header)?).await?;
        }
        Ok(false)
    }

    /// The bus says so after the last message that the connection sent.
    fn close_account_if_gone(&self, message: &Message) {
        if message.header().member().is_some_and(|member| member == "NameOwnerChanged")
            && let Ok((name, _, "")) = message.body().deserialize::<(&str, &str, &str)>()
        {
            self.accounts.close(name);
        }
    }

    async fn send(&self, message: &Message) -> zbus::Result<()> {
        let mut writer = self.writer.lock().await;
        let header = message.header();
        let to = match header.destination() {
            Some(BusName::Unique(to)) if to != THE_BUS => to,
            _ => return writer.send_message(message).await,
        };
        if !self.accounts.charge(to, message.data().len()).await {
            return self.drop_outgoing(message, &header, to, &mut writer).await;
        }
        if let missed @ 1.. = self.accounts.take_missed(to) {
            let notice = Message::signal(PATH, NAME, "Missed").destination(to).build(&missed)?;
            writer.send_message(&notice).await?;
        }
        writer.send_message(message).await
    }

    /// A reply that there is no room for becomes a short error, and an event is counted as missed.
    async fn drop_outgoing(
        &self,
        message: &Message,
        header: &Header<'_>,
        to: &UniqueName<'_>,
        writer: &mut Writer,
    ) -> zbus::Result<()> {
        let Some(call) = header.reply_serial() else {
            let events = match header.member().map(|member| member.as_str()) {
                Some("Event") => 1,
                Some("Missed") => message.body().deserialize()?,
                _ => 0,
            };
            self.accounts.note_missed(to, events);
            return Ok(());
        };
        let busy = Error::Busy("the answer was dropped; read those that wait for you".into());
        let busy = Message::error_for_serial(to, call, busy.name())
            .build(&busy.description().unwrap_or_default())?;
        if self.accounts.charge_refusal(to, busy.data().len()) {
            writer.send_message(&busy).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl ReadHalf for LimitedReader {
    async fn receive_message(
        &mut self,
        sequence: u64,
        bytes: &mut Vec<u8>,
        descriptors: &mut Vec<OwnedFd>,
    ) -> zbus::Result<Message> {
        loop {
            let message = self.1.receive_message(sequence, bytes, descriptors).await?;
            if self.0.admits(&message).await? {
                return Ok(message);
            }
        }
    }

    async fn recvmsg(&mut self, room: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
        self.1.recvmsg(room).await
    }
}

#[async_trait]
impl WriteHalf for LimitedWriter {
    async fn send_message(&mut self, message: &Message) -> zbus::Result<()> {
        self.0.send(message).await
    }

    async fn sendmsg(&mut self, bytes: &[u8], with: &[BorrowedFd<'_>]) -> io::Result<usize> {
        self.0.writer.lock().await.sendmsg(bytes, with).await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.0.writer.lock().await.close().await
    }
}
