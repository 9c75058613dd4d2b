//! `pinfold attach` joins a running session.

use std::sync::Arc;

use pinfold_policy::Streams;
use pinfold_protocol::{Attach, Failure};

use crate::connect::call;
use crate::detach_key::{DetachDetector, DetachKey};
use crate::output::say;
use crate::relay::{self, RelayOptions, Terminal, is_a_screen, is_attended, own_streams};

pub(super) fn run(session: String, key: Option<DetachKey>) -> Result<u8, Failure> {
    let terminal = Terminal::find().map(Arc::new);
    let detector = DetachDetector::new(DetachKey::choose(key)?);
    let own = own_streams(terminal.as_deref());
    let size = own.terminal.filter(|_| is_a_screen(&own)).map(|terminal| terminal.size);
    let (attached, mut client) = call(|context| Attach {
        context: Some(context),
        session,
        size,
        attended: is_attended(&own),
    })?;
    client.worker_pid = attached.worker_pid;
    // Without a screen on both sides, the caller's terminal goes on editing lines.
    let (terminal, streams) = if attached.terminal && size.is_some() {
        (terminal, own)
    } else {
        (None, Streams::default())
    };
    if terminal.is_none() && is_attended(&own) {
        say("attached; Ctrl-C leaves the session running");
    }
    relay::run(
        client,
        RelayOptions { id: attached.id, is_guest: true, detector, terminal, streams },
    )
}
