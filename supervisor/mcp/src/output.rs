//! Carrying the server's replies to standard output.
//!
//! The SDK only logs a failed write and goes on serving. So it writes to a pipe in memory, and this
//! module does the real writing and returns the failure.

use pinfold_policy::Refusal;
use tokio::io::{AsyncReadExt, DuplexStream};

/// Writes to standard output, and returns whether anyone still reads. It may block.
pub type WriteOutput = fn(Vec<u8>) -> Result<bool, Refusal>;

/// The most that is written at once.
pub(crate) const CHUNK: usize = 64 << 10;

/// Returns once `replies` has ended, the reader has gone, or a write has failed.
pub(crate) async fn forward(mut replies: DuplexStream, write: WriteOutput) -> Result<(), Refusal> {
    loop {
        let mut chunk = Vec::with_capacity(CHUNK);
        if replies.read_buf(&mut chunk).await.map_err(crate::failed)? == 0 {
            return Ok(());
        }
        let written = tokio::task::spawn_blocking(move || write(chunk)).await;
        let has_reader = written.map_err(crate::failed)??;
        if !has_reader {
            return Ok(());
        }
    }
}
