//! Counting what keeps the worker from exiting.

use std::time::Duration;

use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Activity(watch::Sender<usize>);

/// The activity lasts until this is dropped.
pub(crate) struct ActivityGuard(watch::Sender<usize>);

impl Activity {
    pub(crate) fn begin(&self) -> ActivityGuard {
        self.0.send_modify(|count| *count += 1);
        ActivityGuard(self.0.clone())
    }

    pub(crate) fn changes(&self) -> watch::Receiver<usize> {
        self.0.subscribe()
    }

    /// Returns once there is no activity but that which `part` counts too.
    pub(crate) async fn none_but(&self, part: &Self) {
        // We hold the sender, so this cannot fail.
        let _ = self.0.subscribe().wait_for(|count| *count <= *part.0.borrow()).await;
    }

    /// Returns once there has been no activity for this long.
    pub(crate) async fn none_for(&self, idle: Duration) {
        let mut count = self.0.subscribe();
        loop {
            // We hold the sender, so this cannot fail.
            let _ = count.wait_for(|count| *count == 0).await;
            if idle.is_zero() || tokio::time::timeout(idle, count.changed()).await.is_err() {
                return;
            }
        }
    }
}

impl Drop for ActivityGuard {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}
