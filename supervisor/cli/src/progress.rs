//! The bar that shows files being copied for a launch.

use std::io::{IsTerminal, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pinfold_protocol::WatchEvents;
use pinfold_sys::lock;

use crate::connect::{call, current_directory};

/// A copy that is done by then needs no bar.
const SHOW_AFTER: Duration = Duration::from_millis(700);
const BAR_WIDTH: u64 = 30;

/// Shows the progress of the copy that this process has asked for, until it is dropped.
pub(crate) struct Progress(Arc<Mutex<Option<bool>>>);

impl Progress {
    pub(crate) fn show() -> Option<Self> {
        let here = current_directory().ok().filter(|_| std::io::stderr().is_terminal())?;
        // While the bar is wanted, this says whether it has been drawn.
        let state = Arc::new(Mutex::new(Some(false)));
        let shared = state.clone();
        let draw = move || {
            // Signals are for the threads that the session is given.
            nix::sys::signal::SigSet::all().thread_block().ok()?;
            std::thread::sleep(SHOW_AFTER);
            (*lock(&shared))?;
            let (_, mut client) =
                call(|context| WatchEvents { context: Some(context), session: None }).ok()?;
            loop {
                let event = serde_json::Value::from(
                    client.more::<WatchEvents>().ok()??.event.unwrap_or_default(),
                );
                let mut state = lock(&shared);
                let is_drawn = state.as_mut()?;
                if let Some((done, total)) = event["done"]
                    .as_u64()
                    .zip(event["total"].as_u64())
                    .filter(|_| event["directory"] == *here.to_string_lossy())
                {
                    *is_drawn = true;
                    let bar = "#".repeat((BAR_WIDTH * done / total.max(1)).min(BAR_WIDTH) as usize);
                    let count = format!("{done} of {total}");
                    let (what, count) = match event["step"].as_str() {
                        Some("checkpoint") => {
                            ("taking a first checkpoint", format!("{}%", 100 * done / total.max(1)))
                        }
                        Some("hard_links") => ("copying hard-linked files", count),
                        _ => ("copying the workspace", count),
                    };
                    write!(
                        std::io::stderr(),
                        "\rpinfold: {what} [{bar:0$}] {count}",
                        BAR_WIDTH as usize
                    )
                    .ok()?;
                }
            }
        };
        std::thread::Builder::new().spawn::<_, Option<()>>(draw).ok().map(|_| Self(state))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if lock(&self.0).take() == Some(true) {
            // If the terminal has gone, there is no bar to erase.
            let _ = write!(std::io::stderr(), "\r\x1b[K");
        }
    }
}
