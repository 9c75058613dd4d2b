//! The hook that runs inside a session, and asks the worker's gate about one tool call.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::ExitCode;

use pinfold_protocol::gate::{ADDRESS, HEARTBEAT, LARGEST_CALL, PROGRAM};

/// With this status Claude blocks the call, and tells the model what is on standard error.
const BLOCK: u8 = 2;

/// After this many missed heartbeats, the gate is dead.
const MOST_MISSED_HEARTBEATS: u32 = 10;

/// Returns `None` if the program was not started as the hook.
pub(crate) fn run_if_called() -> Option<ExitCode> {
    std::env::args_os().next().filter(|name| Path::new(name).ends_with(PROGRAM))?;
    let verdict = match ask() {
        Ok(verdict) => verdict,
        Err(error) => return Some(deny(&format!("its gate did not answer: {error}"))),
    };
    // Claude lets the call through on any status but BLOCK, so 125 is not used here.
    if let Err(error) = pinfold_sys::write_all(io::stdout(), format!("{verdict}\n").as_bytes()) {
        let fix = crate::stdout::fix_for(&error);
        return Some(deny(&format!("cannot write to standard output: {error}\n  {fix}")));
    }
    Some(ExitCode::SUCCESS)
}

fn deny(why: &str) -> ExitCode {
    // The status blocks the call, even if the reason cannot be written.
    let _ = writeln!(io::stderr(), "pinfold denied this call: {why}");
    ExitCode::from(BLOCK)
}

/// Returns the gate's verdict, as a line of JSON.
fn ask() -> io::Result<String> {
    let mut call = Vec::new();
    io::stdin().take(LARGEST_CALL - 1).read_to_end(&mut call)?;
    call.retain(|&byte| byte != b'\n');
    call.push(b'\n');
    let mut gate = TcpStream::connect_timeout(&ADDRESS, HEARTBEAT * MOST_MISSED_HEARTBEATS)?;
    gate.set_read_timeout(Some(HEARTBEAT * MOST_MISSED_HEARTBEATS))?;
    gate.set_write_timeout(Some(HEARTBEAT * MOST_MISSED_HEARTBEATS))?;
    gate.write_all(&call)?;
    let line = BufReader::new(gate).lines().find(|line| !line.as_ref().is_ok_and(String::is_empty));
    let line = line.ok_or(io::ErrorKind::UnexpectedEof)??;
    // Claude lets a call through if the output is cut short.
    serde_json::from_str::<serde::de::IgnoredAny>(&line)?;
    Ok(line)
}
