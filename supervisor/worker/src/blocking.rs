//! Keeping work that may block away from the one thread that relays.

/// Runs `work` on another thread. If it panics, so does the caller.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) => {
            std::panic::resume_unwind(error.try_into_panic().unwrap_or_else(|e| Box::new(e)))
        }
    }
}
