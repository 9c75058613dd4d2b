//! How much of the worker's time, threads and memory one session's traffic may take.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

/// Further connections wait in the kernel's queue until one of these ends.
pub(crate) const MOST_CONNECTIONS: usize = 512;

/// The worker holds at most this many whole bodies for one session.
pub(crate) const MOST_AMENDMENTS: usize = 4;

/// A peer has this long for each step, such as connecting, a TLS handshake or a request's head.
pub(crate) const STEP_TIMEOUT: Duration = Duration::from_secs(30);

/// One pool keeps at most this many of the worker's threads waiting.
const MOST_THREADS: usize = 8;

/// A share of the worker's threads, for calls that block. Its clones draw on the same share.
#[derive(Clone)]
pub(crate) struct BlockingPool(Arc<Semaphore>);

impl BlockingPool {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Semaphore::new(MOST_THREADS)))
    }

    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let permit = self.0.clone().acquire_owned().await;
        tokio::task::spawn_blocking(move || {
            // The thread keeps the permit, since it goes on even if this future is dropped.
            let _permit = permit;
            work()
        })
        .await?
    }
}
