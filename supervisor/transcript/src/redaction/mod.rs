//! Replaces secrets in a stream with markers, with the same result however the stream is split.
//!
//! Three finders read the same raw text: for `exact` secrets, for `key_blocks`, and for `patterns`.
//! Each reports spans to hide and a frontier, before which it will start no further span. Text is
//! released up to the earliest frontier, and spans that overlap share one marker.

mod addresses;
mod cards;
mod command;
mod exact;
mod inline_settings;
mod key_blocks;
mod labels;
mod patterns;
mod sieve;
mod tail;
mod text;
mod tokens;

use std::collections::VecDeque;

pub use command::redact_command;
pub use exact::Secrets;

use self::exact::Exact;
use self::key_blocks::KeyBlocks;
use self::patterns::Patterns;
use self::text::Text;

/// Released text that is kept, since what precedes a match decides it. No rule looks further back.
const CONTEXT: usize = 512;

/// Older text is forgotten in pieces of at least this size, so that little is moved for each byte.
const FORGET: usize = 4096;

/// Redacts a whole text.
pub fn redact(text: &str, secrets: &Secrets) -> String {
    let mut redactor = Redactor::new(secrets);
    let mut out = Vec::new();
    redactor.take(text.as_bytes());
    redactor.end();
    redactor.release(usize::MAX, &mut out);
    // An exact secret may begin or end inside a character.
    String::from_utf8_lossy(&out).into_owned()
}

fn marker(kind: &str) -> String {
    format!("[redacted:{kind}]")
}

#[derive(Clone, Copy)]
struct Span {
    start: usize,
    end: usize,
    /// None continues an earlier span, and has no marker of its own.
    kind: Option<&'static str>,
}

#[derive(Clone, Default)]
struct Spans(VecDeque<Span>);

impl Spans {
    fn begin(&mut self, start: usize, end: usize, kind: &'static str) {
        self.0.push_back(Span { start, end, kind: Some(kind) });
    }

    fn extend(&mut self, start: usize, end: usize) {
        match self.0.back_mut() {
            Some(last) if last.end == start => last.end = end,
            _ if start < end => self.0.push_back(Span { start, end, kind: None }),
            _ => {}
        }
    }

    /// The order is total, so that the marker does not depend on which span was found first.
    fn sort(&mut self) {
        let order = |span: &Span| (span.start, span.kind.map(|kind| (kind != exact::KIND, kind)));
        self.0.make_contiguous().sort_by_key(order);
    }
}

/// Every position in here, and in the finders, is an index into `text`.
#[derive(Clone)]
pub(crate) struct Redactor {
    text: Vec<u8>,
    exact: Exact,
    key_blocks: KeyBlocks,
    patterns: Patterns,
    spans: Spans,
    frontier: usize,
    released: usize,
    /// The end of the spans whose marker is out, which may lie beyond `released`.
    hidden: usize,
}

impl Redactor {
    pub(crate) fn new(secrets: &Secrets) -> Self {
        Self {
            // A stream starts like a line.
            text: vec![b'\n'],
            exact: Exact::new(secrets.clone()),
            key_blocks: KeyBlocks::default(),
            patterns: Patterns::default(),
            spans: Spans::default(),
            frontier: 1,
            released: 1,
            hidden: 1,
        }
    }

    pub(crate) fn take(&mut self, bytes: &[u8]) {
        self.forget();
        self.text.extend_from_slice(bytes);
        self.scan(bytes.len(), false);
    }

    /// Decides all that is open, as nothing will follow.
    pub(crate) fn end(&mut self) {
        self.scan(0, true);
        self.frontier = self.text.len();
    }

    /// Makes ready for a new stream, after the end of one was released.
    pub(crate) fn restart(&mut self) {
        *self = Self::new(self.exact.secrets());
    }

    /// Appends the redacted form of up to `most` of the bytes taken, and says of how many.
    pub(crate) fn release(&mut self, most: usize, out: &mut Vec<u8>) -> usize {
        let count = most.min(self.frontier - self.released);
        let end = self.released + count;
        let mut next = self.released.max(self.hidden);
        while let Some(span) = self.spans.0.pop_front_if(|span| span.start < end) {
            if span.start >= next {
                out.extend_from_slice(&self.text[next..span.start]);
                out.extend_from_slice(span.kind.map(marker).unwrap_or_default().as_bytes());
            }
            next = next.max(span.end);
        }
        out.extend_from_slice(&self.text[next.min(end)..end]);
        (self.released, self.hidden) = (end, next);
        count
    }

    fn scan(&mut self, new: usize, ended: bool) {
        let text = Text { bytes: &self.text, ended };
        let known = self.spans.0.len();
        let frontier = (self.exact.scan(&self.text, new, &mut self.spans))
            .min(self.key_blocks.scan(text, &mut self.spans))
            .min(self.patterns.scan(text, &mut self.spans));
        self.frontier = self.frontier.max(frontier);
        if self.spans.0.len() > known {
            self.spans.sort();
        }
    }

    fn forget(&mut self) {
        let count = self.released.saturating_sub(CONTEXT);
        if count < FORGET {
            return;
        }
        self.text.drain(..count);
        self.key_blocks.forget(count);
        self.patterns.forget(count);
        let spans = self.spans.0.iter_mut().flat_map(|span| [&mut span.start, &mut span.end]);
        for position in spans.chain([&mut self.frontier, &mut self.released, &mut self.hidden]) {
            *position = position.saturating_sub(count);
        }
    }
}
