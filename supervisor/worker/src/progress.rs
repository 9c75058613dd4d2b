//! Telling the clients that watch how far a slow step of a launch has come.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pinfold_policy::Caller;
use pinfold_sys::lock;
use serde_json::json;

use crate::services::Services;

const BETWEEN_REPORTS: Duration = Duration::from_millis(100);

/// The function that is told how many files are done, and of how many.
pub(crate) fn reporter<'a>(
    services: &'a Services,
    caller: &'a Caller,
    step: &'static str,
) -> impl Fn(usize, usize) + Sync + 'a {
    let reported = Mutex::new(Instant::now());
    move |done, total| {
        let mut reported = lock(&reported);
        if reported.elapsed() > BETWEEN_REPORTS {
            *reported = Instant::now();
            let event = json!({
                "kind": "progress",
                "time": pinfold_audit::now(),
                "directory": caller.directory.to_string_lossy(),
                "step": step,
                "done": done,
                "total": total,
            });
            // This fails only when nobody is watching.
            let _ = services.events.send(Arc::new(event.as_object().cloned().unwrap_or_default()));
        }
    }
}
