//! Puts together the calls whose arguments are spread over many events.

use std::collections::VecDeque;
use std::mem;

use crate::call::{Arguments, Call, Syntax};
use crate::json::Token;
use crate::progress::{Progress, Stage};

/// Calls nearly always arrive one after another. Beyond this many, the oldest is taken as it is.
const MAX_CALLS: usize = 64;

/// How much of the arguments can wait for the index, which may come later in the same event.
const MAX_HELD: usize = 64 * 1024;

/// What one event adds to one call.
#[derive(Default)]
pub(super) struct Delta {
    pub(super) index: Option<u64>,
    pub(super) call: Call,
    syntax: Syntax,
    held: Vec<u8>,
    /// Whether `call` has all of the arguments so far, and not just this event's part.
    replaces_arguments: bool,
}

impl Delta {
    pub(super) fn visit_arguments(
        &mut self,
        syntax: Syntax,
        path: &str,
        token: Token,
        calls: &StreamedCalls,
    ) {
        let ("", Token::Text(text)) = (path, token) else {
            self.replaces_arguments |= !path.is_empty();
            return self.call.arguments.visit(syntax, path, token);
        };
        self.syntax = syntax;
        if !self.replaces_arguments {
            if self.held.len() + text.len() <= MAX_HELD {
                return self.held.extend_from_slice(text);
            }
            // If the index has not come yet, this is taken to continue the latest call.
            self.call.arguments = calls.arguments_so_far(self);
            self.call.arguments.read(syntax, &mem::take(&mut self.held));
            self.replaces_arguments = true;
        }
        self.call.arguments.read(syntax, text);
    }
}

struct Entry {
    index: Option<u64>,
    call: Call,
    /// The entry outlives its report, so that a late delta is not taken for another call.
    is_reported: bool,
}

impl Entry {
    fn report(&mut self, progress: &mut Progress) {
        if !mem::replace(&mut self.is_reported, true) {
            progress.report(self.call.describe());
            self.call.arguments = Arguments::default();
        }
    }
}

#[derive(Default)]
pub(super) struct StreamedCalls(VecDeque<Entry>);

impl StreamedCalls {
    /// Whether `delta` belongs to a call that has begun.
    pub(super) fn is_continued_by(&self, delta: &Delta) -> bool {
        self.position(delta).is_some()
    }

    pub(super) fn begin(&mut self, delta: Delta, progress: &mut Progress) {
        // Some clients take the start of one call for the end of the last.
        progress.reach(if self.0.is_empty() { Stage::CallBegun } else { Stage::MayAct });
        if self.0.len() == MAX_CALLS
            && let Some(mut oldest) = self.0.pop_front()
        {
            oldest.report(progress);
        }
        self.0.push_back(Entry { index: delta.index, call: Call::default(), is_reported: false });
        self.add(self.0.len() - 1, delta, progress);
    }

    pub(super) fn extend(&mut self, delta: Delta, progress: &mut Progress) {
        if let Some(position) = self.position(&delta) {
            self.add(position, delta, progress);
        }
    }

    pub(super) fn end(&mut self, delta: &Delta, progress: &mut Progress) {
        if let Some(position) = self.position(delta) {
            self.0[position].report(progress);
        }
    }

    pub(super) fn end_all(&mut self, progress: &mut Progress) {
        for entry in &mut self.0 {
            entry.report(progress);
        }
    }

    pub(super) fn end_all_but_cut_off(&mut self, progress: &mut Progress) {
        self.0.retain(|entry| !entry.call.arguments.is_cut_off());
        self.end_all(progress);
    }

    fn position(&self, delta: &Delta) -> Option<usize> {
        // Some servers give every call the same index, or none, so a new id also means a new call.
        self.0.iter().rposition(|entry| {
            let id = &entry.call.id;
            let has_id = delta.call.id.is_empty() || id.is_empty() || *id == delta.call.id;
            has_id && (delta.index.is_none() || delta.index == entry.index)
        })
    }

    fn arguments_so_far(&self, delta: &Delta) -> Arguments {
        self.position(delta).map(|at| self.0[at].call.arguments.clone()).unwrap_or_default()
    }

    fn add(&mut self, position: usize, delta: Delta, progress: &mut Progress) {
        let Entry { call, is_reported: false, .. } = &mut self.0[position] else { return };
        if call.id.is_empty() {
            call.id = delta.call.id;
        }
        if call.name.is_empty() {
            call.name = delta.call.name;
        }
        if delta.replaces_arguments {
            call.arguments = delta.call.arguments;
        } else if !delta.held.is_empty() {
            call.arguments.read(delta.syntax, &delta.held);
        }
        // Some clients run a call as soon as its arguments parse.
        if call.arguments.may_be_whole() {
            progress.reach(Stage::MayAct);
        }
        if call.arguments.is_whole() && !call.name.is_empty() {
            // Earlier calls with empty arguments go first, to keep the model's order.
            for entry in self.0.range_mut(..=position) {
                if entry.call.arguments.may_be_whole() {
                    entry.report(progress);
                }
            }
        }
    }
}
