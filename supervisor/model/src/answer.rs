//! Reads one response body, from its bytes to its calls.

use crate::api::{self, Reader};
use crate::format::Format;
use crate::framing::{Framing, Piece};
use crate::json::{Parser, Token, within};
use crate::progress::{Progress, Stage, ToolCall};

/// Reads one response body, in chunks that may be split anywhere.
pub struct Answer {
    format: Format,
    /// Whether the content type leaves it open that the body is a stream of events.
    may_be_stream: bool,
    first_byte: Option<u8>,
    framing: Framing,
    parser: Parser,
    reader: Box<dyn Reader>,
    progress: Progress,
}

impl Answer {
    /// `content_type` is the response's header, or "".
    pub fn new(format: Format, content_type: &str) -> Self {
        let media_type = content_type.split(';').next().unwrap_or_default().trim();
        let streams = ["", "text/event-stream", "application/vnd.amazon.eventstream"];
        Self {
            format,
            may_be_stream: streams.iter().any(|stream| stream.eq_ignore_ascii_case(media_type)),
            first_byte: None,
            framing: Framing::new(),
            parser: Parser::default(),
            reader: api::reader(format),
            progress: Progress::new(),
        }
    }

    /// Returns the calls that these bytes complete.
    pub fn read(&mut self, bytes: &[u8]) -> Vec<ToolCall> {
        let Self { format, framing, parser, reader, progress, .. } = self;
        let Some(&first) = bytes.first() else { return Vec::new() };
        let first_byte = *self.first_byte.get_or_insert(first);
        framing.read(bytes, &mut |piece| match piece {
            Piece::Data(json) => {
                parser.read(json, &mut |path, token| visit(reader.as_mut(), path, token, progress));
                if parser.has_failed() {
                    progress.reach(Stage::MayAct);
                }
            }
            Piece::EventEnd if parser.is_between_values() => {}
            Piece::EventEnd => {
                *parser = Parser::default();
                progress.reach(Stage::MayAct);
            }
            Piece::Malformed => progress.reach(Stage::MayAct),
        });
        let is_plain = !self.may_be_stream || matches!(framing, Framing::Unframed);
        // Gemini can stream one JSON array, which has the content type of a plain body.
        let is_streamed_array = *format == Format::Gemini && first_byte == b'[';
        if is_plain && !is_streamed_array {
            progress.reach(Stage::MayAct);
        }
        progress.take_calls()
    }

    /// At the end of the body: the calls that only the end completes. The stage may not have
    /// reached [`Stage::MayAct`] for them. A call that was cut off cannot be run, and is left out.
    pub fn finish(mut self) -> Vec<ToolCall> {
        self.reader.finish(&mut self.progress);
        self.progress.take_calls()
    }

    /// Whether the API has reported an error in the middle of it. An agent may then drop its calls.
    pub fn has_failed(&self) -> bool {
        self.progress.has_failed
    }

    pub fn stage(&self) -> Stage {
        self.progress.stage()
    }
}

/// Gives the reader the tokens of each event, with paths that start at the event.
fn visit(reader: &mut dyn Reader, path: &str, token: Token, progress: &mut Progress) {
    match (path, token) {
        // OpenAI's `[DONE]` is not JSON, but parses as an array of one word.
        ("[]", Token::Word(b"DONE")) => reader.end_stream(progress),
        ("" | "[]", Token::Word(_) | Token::StringStart) => progress.reach(Stage::MayAct),
        ("" | "[]", Token::ObjectStart) => reader.begin_event(),
        ("" | "[]", Token::ObjectEnd) => reader.end_event(progress),
        (".error" | ".response.error", Token::ObjectStart) => progress.has_failed = true,
        _ => reader.visit(within(path, "[]").unwrap_or(path), token, progress),
    }
}
