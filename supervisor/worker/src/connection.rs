//! One client's Varlink connection.

use std::sync::Arc;
use std::time::Duration;

use pinfold_protocol::varlink;
use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use crate::call_error::CallError;
use crate::worker::Worker;

/// How often we look for the hang-up of a client that has only finished sending.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

pub(crate) struct Connection {
    pub(crate) worker: Arc<Worker>,
    /// The worker's own user, or root.
    pub(crate) caller: u32,
    pub(crate) reader: BufReader<OwnedReadHalf>,
    pub(crate) writer: OwnedWriteHalf,
}

impl Connection {
    /// Sends one of several replies.
    pub(crate) async fn stream(&mut self, reply: &impl Serialize) -> Result<(), CallError> {
        self.writer.write_all(&varlink::reply(reply, true)).await.map_err(|_| CallError::Gone)
    }

    /// Waits for `wanted`, for as long as the client does.
    pub(crate) async fn while_connected<T>(
        &mut self,
        wanted: impl Future<Output = T>,
    ) -> Result<T, CallError> {
        tokio::select! {
            biased;
            wanted = wanted => Ok(wanted),
            () = self.hung_up() => Err(CallError::Gone),
        }
    }

    async fn hung_up(&mut self) {
        // This returns when the client sends more or stops sending. Either may be a hang-up.
        let _ = self.reader.fill_buf().await;
        loop {
            if pinfold_sys::peer::has_gone(self.writer.as_ref()) {
                return;
            }
            tokio::time::sleep(BETWEEN_LOOKS).await;
        }
    }
}
