//! `pinfold exec` runs a further command in a session.

use std::ffi::OsString;
use std::sync::Arc;

use pinfold_policy::os_text::OsText;
use pinfold_protocol::{Exec, Failure};

use crate::connect::call;
use crate::detach_key::DetachDetector;
use crate::relay::{self, RelayOptions, Terminal, own_streams};

pub(super) fn run(session: String, command: Vec<OsString>) -> Result<u8, Failure> {
    let terminal = Terminal::find().map(Arc::new);
    let streams = own_streams(terminal.as_deref());
    let command = command.into_iter().map(OsText).collect();
    let (executing, mut client) =
        call(|context| Exec { context: Some(context), session, command, streams })?;
    client.worker_pid = executing.worker_pid;
    let detector = DetachDetector::off();
    relay::run(
        client,
        RelayOptions { id: executing.id, is_guest: false, detector, terminal, streams },
    )
}
