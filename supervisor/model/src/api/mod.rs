//! The readers that know where each API puts its calls.
//!
//! None relies on the order of an object's keys, because gateways that encode an event anew often
//! sort them.

mod anthropic;
mod deltas;
mod gemini;
mod openai_chat;
mod openai_responses;

use crate::format::Format;
use crate::json::Token;
use crate::progress::Progress;

/// A plain body is read as a single event.
pub(crate) trait Reader: Send + Sync {
    /// Forgets the last event, which may have broken off before its end.
    fn begin_event(&mut self);

    fn visit(&mut self, path: &str, token: Token, progress: &mut Progress);

    fn end_event(&mut self, progress: &mut Progress);

    /// The server has said that no event follows.
    fn end_stream(&mut self, _progress: &mut Progress) {}

    /// The body has ended, whether or not the server meant it to.
    fn finish(&mut self, _progress: &mut Progress) {}
}

pub(crate) fn reader(format: Format) -> Box<dyn Reader> {
    match format {
        Format::Anthropic => Box::<anthropic::Anthropic>::default(),
        Format::OpenAiChat => Box::<openai_chat::OpenAiChat>::default(),
        Format::OpenAiResponses => Box::<openai_responses::OpenAiResponses>::default(),
        Format::Gemini => Box::<gemini::Gemini>::default(),
    }
}
