//! The gate's socket in the session.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use pinfold_protocol::gate::{HEARTBEAT, LARGEST_CALL};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::Gate;

/// Further calls wait in the kernel's queue, and their hooks deny them after a while.
const MOST_AT_ONCE: usize = 16;

/// Each call is audited. After a burst, a session gets one in this time.
const PACE: Duration = Duration::from_millis(20);
const BURST: u32 = 500;

/// Each takes far more memory once it is parsed than it does as text.
const MOST_VALUES: usize = 50_000;

const TO_SPEAK: Duration = Duration::from_secs(5);

pub(super) async fn serve(gate: &Arc<Gate>, listener: std::net::TcpListener) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let mut calls = JoinSet::new();
    let mut paid_until = Instant::now();
    loop {
        while calls.try_join_next().is_some() {}
        if calls.len() == MOST_AT_ONCE {
            calls.join_next().await;
        }
        match listener.accept().await {
            Ok((hook, _)) => drop(calls.spawn(answer(gate.clone(), hook))),
            Err(_) => sleep(PACE).await,
        }
        paid_until = paid_until.max(Instant::now()) + PACE;
        if paid_until > Instant::now() + PACE * BURST {
            sleep_until(paid_until - PACE * BURST).await;
        }
    }
}

async fn answer(gate: Arc<Gate>, mut hook: TcpStream) -> io::Result<()> {
    hook.set_nodelay(true)?;
    let (from, mut to) = hook.split();
    let (mut from, mut line) = (BufReader::new(from.take(LARGEST_CALL)), Vec::new());
    timeout(TO_SPEAK, from.read_until(b'\n', &mut line)).await??;
    let input = Some(line)
        .filter(|line| count_values(line) <= MOST_VALUES)
        .and_then(|line| gate.manifest.hook.parse(&line));
    let decided = async {
        match input {
            Some(input) => gate.decide(input).await,
            None => gate
                .manifest
                .hook
                .verdict(false, "pinfold denied this call: it is not JSON, or is too large"),
        }
    };
    let mut decided = std::pin::pin!(decided);
    loop {
        tokio::select! {
            biased;
            output = &mut decided => return to.write_all(format!("{output}\n").as_bytes()).await,
            // The hook says nothing more, so it has gone.
            _ = from.read_u8() => return Ok(()),
            () = sleep(HEARTBEAT) => to.write_all(b"\n").await?,
        }
    }
}

/// Near enough: each but the first follows a comma or an opening bracket that is in no string.
pub(super) fn count_values(json: &[u8]) -> usize {
    let (mut count, mut is_quoted, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => is_quoted = !is_quoted,
            b',' | b'[' | b'{' if !is_quoted => count += 1,
            _ => {}
        }
    }
    count
}
