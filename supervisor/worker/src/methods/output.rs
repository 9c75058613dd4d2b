//! Sending to a session, and reading its exact output.

use std::time::Duration;

use pinfold_policy::Refusal;
use pinfold_protocol::{GetOutput, Output, Piece, SendPrompt, Sent, State, Until};
use tokio::sync::watch;

use super::transcript;
use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::connection::Connection;
use crate::job::Backlog;
use crate::lookup::{self, Found};

pub(super) async fn send(
    connection: &mut Connection,
    oneway: bool,
    request: SendPrompt,
) -> Result<Sent, CallError> {
    let session =
        lookup::find(&connection.worker, request.context, &request.session).await?.running()?;
    let cursor = session.job.backlog.borrow().end();
    let sent = session.job.send(request.text, request.enter.unwrap_or(true), request.close);
    if oneway {
        sent.await?
    } else {
        connection.while_connected(sent).await??
    }
    Ok(Sent { cursor })
}

pub(super) async fn get(
    connection: &mut Connection,
    request: GetOutput,
) -> Result<Output, CallError> {
    let worker = connection.worker.clone();
    let backlog = match lookup::find(&worker, request.context, &request.session).await? {
        Found::Running(session) => session.job.backlog.clone(),
        Found::Ended(record) => match worker.sessions.output_of(&record.start.id) {
            Some(backlog) => backlog,
            None => {
                let was_read =
                    worker.sessions.note_read(&record.start.id) && request.cursor.is_none();
                let end = record.end.as_ref().and_then(|end| end.output);
                check_cursor(request.cursor.unwrap_or(0), end.unwrap_or(u64::MAX))?;
                return Ok(blocking(move || {
                    transcript::as_output(&record, request.cursor, was_read)
                })
                .await?);
            }
        },
    };
    let (cursor, end) = (request.cursor.unwrap_or(backlog.borrow().polled), backlog.borrow().end());
    check_cursor(cursor, end)?;
    let is_awaited = |backlog: &Backlog| {
        backlog.outcome.is_some()
            || match request.until {
                Until::Output => whole(backlog, cursor) > cursor,
                Until::Answered => backlog.owed == 0,
                Until::Ended => false,
            }
    };
    let awaited = async { drop(backlog.subscribe().wait_for(is_awaited).await) };
    let longest = request.wait_seconds.map_or(Duration::ZERO, |span| span.0);
    // When the time is up, the reply has what there is.
    let _ = connection.while_connected(tokio::time::timeout(longest, awaited)).await?;
    Ok(take(&backlog, request.cursor))
}

fn check_cursor(cursor: u64, end: u64) -> Result<(), Refusal> {
    let cause = || format!("the cursor {cursor} is past the end of the output, which is {end}");
    (cursor <= end)
        .then_some(())
        .ok_or_else(|| Refusal::new(cause(), "use the one that the last reply gave, or 0"))
}

/// The end of the output, less the start of a character whose rest is still to come.
fn whole(backlog: &Backlog, cursor: u64) -> u64 {
    let last =
        backlog.since(backlog.end().saturating_sub(3).max(cursor)).flat_map(|(_, bytes)| bytes);
    let last: Vec<u8> = last.copied().collect();
    let invalid = last.utf8_chunks().last().map(|chunk| chunk.invalid()).unwrap_or_default();
    let is_unfinished = str::from_utf8(invalid).is_err_and(|error| error.error_len().is_none());
    backlog.end()
        - if is_unfinished && backlog.outcome.is_none() { invalid.len() as u64 } else { 0 }
}

fn take(backlog: &watch::Sender<Backlog>, cursor: Option<u64>) -> Output {
    let output = {
        let backlog = backlog.borrow();
        let cursor = cursor.unwrap_or(backlog.polled);
        let (end, missed) = (whole(&backlog, cursor), backlog.start().saturating_sub(cursor));
        let mut left = end.saturating_sub(cursor + missed) as usize;
        let parts = backlog.since(cursor).map(|(kind, bytes)| {
            let part = &bytes[..bytes.len().min(left)];
            left -= part.len();
            (kind, part)
        });
        let (state, exit_code) = backlog.outcome.unwrap_or((State::Running, None));
        let (answers, busy) =
            (backlog.answers_since(cursor), backlog.owed > 0 && state == State::Running);
        Output {
            output: Piece::join(parts),
            answers,
            cursor: end,
            missed,
            redacted: false,
            busy,
            state,
            exit_code,
        }
    };
    backlog.send_modify(|backlog| backlog.polled = output.cursor);
    output
}
