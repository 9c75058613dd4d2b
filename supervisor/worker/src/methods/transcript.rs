//! Reading a session's transcript, as it is or as it grows.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;
use std::time::Duration;

use pinfold_agent::Message;
use pinfold_policy::Refusal;
use pinfold_protocol::frame::Kind;
use pinfold_protocol::{Excerpt, GetTranscript, Output, Piece, State};
use pinfold_records::{Record, transcript_in};
use pinfold_transcript::{Entry, Reader, Stream};

use crate::agents::AGENTS;
use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::connection::Connection;
use crate::lookup::{self, Found};

/// About as much as goes in one reply of several.
const EXCERPT: usize = 256 << 10;

/// As much of its end as `GetOutput` gives.
const TAIL: usize = 16 << 20;

/// How long a follower waits for output before it looks at the file anyway, for input.
const BETWEEN_LOOKS: Duration = Duration::from_millis(250);

pub(super) async fn get(
    connection: &mut Connection,
    request: GetTranscript,
) -> Result<Excerpt, CallError> {
    let GetTranscript { context, session, exec, follow, verbatim } = request;
    let found = lookup::find(&connection.worker, context, &session).await?;
    let job = match &found {
        Found::Running(session) => session.job_numbered(exec),
        Found::Ended(_) => None,
    };
    let directory = found.record().directory;
    let mut source = blocking(move || {
        let terminal = transcript_in(&directory, exec, true).exists();
        Source::open(transcript_in(&directory, exec, terminal), verbatim, terminal)
    })
    .await?;
    let mut output = job.as_ref().map(|job| job.backlog.subscribe());
    loop {
        let before = output.as_mut().map(|output| {
            let backlog = output.borrow_and_update();
            (backlog.outcome.is_some(), backlog.end())
        });
        let unrecorded = match &job {
            Some(job) => job.unrecorded().await,
            None => Vec::new(),
        };
        loop {
            let next;
            (next, source) = blocking(move || (source.next(), source)).await;
            let Some(excerpt) = next? else { break };
            connection.stream(&excerpt).await?;
        }
        let Some((output, (false, end))) = output.as_mut().zip(before) else {
            return Ok(Excerpt::default());
        };
        if !follow {
            // A prompt with no newline is worth seeing, unless the file may have it by now.
            let is_current =
                !verbatim && output.borrow().end() == end && output.borrow().outcome.is_none();
            return Ok(Excerpt {
                output: Piece::join(is_current.then_some((source.output, unrecorded))),
                dropped: 0,
            });
        }
        // The transcript is read again, whether it has grown or the time is up.
        let _ = connection
            .while_connected(tokio::time::timeout(BETWEEN_LOOKS, output.changed()))
            .await?;
    }
}

/// Redaction moves every later byte, so of a cursor only this is known: whether it is at the end.
pub(super) fn as_output(
    record: &Record,
    cursor: Option<u64>,
    was_read: bool,
) -> Result<Output, Refusal> {
    let (state, exit_code) =
        record.end.as_ref().map_or((State::Lost, None), |end| (end.state, end.exit_code));
    let known_end = record.end.as_ref().and_then(|end| end.output);
    let (mut tail, mut kept, mut total, mut missed) = (VecDeque::new(), 0, 0, 0);
    let mut source = Source::open(record.transcript(), false, record.start.terminal)?;
    while let Some(excerpt) = source.next()? {
        for piece in excerpt.output.into_iter().filter(|piece| piece.stream != Kind::Stdin) {
            let (kind, bytes) = (piece.stream, piece.into_bytes());
            (kept, total) = (kept + bytes.len(), total + bytes.len() as u64);
            tail.push_back((kind, bytes));
        }
        missed += excerpt.dropped;
        while let Some((_, bytes)) = tail.pop_front_if(|_| kept > TAIL) {
            (kept, missed) = (kept - bytes.len(), missed + bytes.len() as u64);
        }
    }
    let end = known_end.unwrap_or(total);
    if was_read || cursor == Some(end) {
        (tail, missed) = Default::default();
    }
    let mut reader = AGENTS.usual.stream_reader(None);
    let messages = tail
        .iter()
        .filter(|(kind, _)| *kind == Kind::Stdout)
        .flat_map(|(_, bytes)| reader.read(bytes));
    let answer = |message| match message {
        Message::Answer { answer, .. } => Some(answer),
        Message::OutsideItsTier(_) => None,
    };
    let answers = messages.filter_map(answer).collect();
    Ok(Output {
        output: Piece::join(tail),
        answers,
        cursor: end,
        missed,
        redacted: true,
        busy: false,
        state,
        exit_code,
    })
}

struct Source {
    path: PathBuf,
    content: Content,
    /// What its output is called.
    output: Kind,
}

enum Content {
    Entries(Box<Reader>),
    Verbatim(File),
}

impl Source {
    fn open(path: PathBuf, verbatim: bool, terminal: bool) -> Result<Self, Refusal> {
        let content = File::open(&path).and_then(|file| match verbatim {
            true => Ok(Content::Verbatim(file)),
            false => Reader::new(file).map(Box::new).map(Content::Entries),
        });
        let output = if terminal { Kind::Terminal } else { Kind::Stdout };
        Ok(Self { content: content.map_err(|error| unreadable(&path, &error))?, path, output })
    }

    /// `None` at the end of what there is so far.
    fn next(&mut self) -> Result<Option<Excerpt>, Refusal> {
        let (mut parts, mut size, mut dropped) = (Vec::new(), 0, 0);
        while size < EXCERPT && dropped == 0 {
            match self.content.read() {
                Ok(Some(Entry::Data(stream, bytes))) => {
                    let kind = match stream {
                        Stream::Input => Kind::Stdin,
                        Stream::Output => self.output,
                        Stream::Error => Kind::Stderr,
                    };
                    size += bytes.len() + 1;
                    parts.push((kind, bytes));
                }
                Ok(Some(Entry::Gap(bytes))) => dropped = bytes,
                Ok(Some(Entry::Resize(..))) => {}
                Err(error) if size == 0 => return Err(unreadable(&self.path, &error)),
                // What came before the damage is sent first.
                Ok(None) | Err(_) => break,
            }
        }
        Ok((size > 0 || dropped > 0).then(|| Excerpt { output: Piece::join(parts), dropped }))
    }
}

impl Content {
    fn read(&mut self) -> io::Result<Option<Entry>> {
        match self {
            Self::Entries(reader) => reader.read(),
            Self::Verbatim(file) => {
                let mut bytes = Vec::new();
                let length = file.take(EXCERPT as u64).read_to_end(&mut bytes)?;
                Ok((length > 0).then_some(Entry::Data(Stream::Output, bytes)))
            }
        }
    }
}

fn unreadable(path: &std::path::Path, error: &io::Error) -> Refusal {
    let fix = match error.kind() {
        ErrorKind::NotFound => "`pinfold audit show ID` lists the commands that the session ran",
        _ => "`pinfold audit verify` says whether it was changed",
    };
    Refusal::new(format!("cannot read {}: {error}", path.display()), fix)
}
