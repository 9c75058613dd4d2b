//! What is wrong with a manifest: where, what, and how to mend it.

use std::fmt::{self, Display};

use pinfold_policy::{Refusal, printable};
use serde::Serialize;

/// More than this many help nobody, and each suggestion costs a search.
const MOST: usize = 50;

/// One mistake. Its text is safe to print on a terminal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    /// Counted from 1.
    pub line: usize,
    pub message: String,
    pub suggestion: String,
}

impl Problem {
    pub(crate) fn new(line: usize, message: impl AsRef<str>, suggestion: impl AsRef<str>) -> Self {
        let message = printable(message.as_ref());
        let suggestion = printable(suggestion.as_ref());
        Self { line: line.max(1), message, suggestion }
    }
}

/// The mistakes of one file, in the order of their lines. There is at least one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problems {
    pub file: String,
    pub problems: Vec<Problem>,
}

impl From<Problems> for Refusal {
    fn from(all: Problems) -> Self {
        let file = printable(&all.file);
        let mut refusal = Refusal::new("", "");
        for Problem { line, message, suggestion } in all.problems {
            if !refusal.cause.is_empty() {
                refusal.cause += &format!("\n  {}\n", refusal.fix);
            }
            refusal.cause += &format!("{file}:{line}: {message}");
            refusal.fix = suggestion;
        }
        refusal
    }
}

impl Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Refusal::from(self.clone()).fmt(f)
    }
}

impl std::error::Error for Problems {}

/// Collects problems, so that one run shows them all.
#[derive(Default)]
pub(crate) struct Findings {
    problems: Vec<Problem>,
    /// How many pairs of names have been compared in the search for near misses.
    pub(crate) comparisons: usize,
}

impl Findings {
    pub(crate) fn is_full(&self) -> bool {
        self.problems.len() >= MOST
    }

    pub(crate) fn add(&mut self, line: usize, message: impl AsRef<str>, fix: impl AsRef<str>) {
        if self.is_full() {
            return;
        }
        let problem = Problem::new(line, message, fix);
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    /// Reports that `word` is none of the `known` ones, and suggests the nearest.
    pub(crate) fn unknown(&mut self, line: usize, what: &str, word: &str, known: &[&str]) {
        if self.is_full() {
            return;
        }
        let choices = match known.len() {
            0 => "declare it first".into(),
            1..=16 => format!("the choices here are {}", known.join(", ")),
            _ => "check its spelling".into(),
        };
        let fix = match nearest(word, known) {
            Some(near) => format!("did you mean `{near}`?"),
            None => choices,
        };
        self.add(line, format!("unknown {what} {}", quote(word)), fix);
    }

    pub(crate) fn push(&mut self, Problem { line, message, suggestion }: Problem) {
        self.add(line, message, suggestion);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.problems.is_empty()
    }

    pub(crate) fn in_order(mut self) -> Vec<Problem> {
        self.problems.sort_by_key(|problem| problem.line);
        self.problems
    }
}

/// The known word that `word` is probably a slip for.
pub(crate) fn nearest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    let word = word.chars().take(64).collect::<String>().to_lowercase();
    let distance = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let part = word.len() >= 4 && candidate.contains(&word);
        strsim::osa_distance(&word, &candidate).min(if part { 2 } else { usize::MAX })
    };
    let (distance, near) = known.iter().map(|near| (distance(near), *near)).min()?;
    (distance <= (word.len() / 3).max(2)).then_some(near)
}

/// Outside text as a message shows it: in backquotes, printable and short.
pub(crate) fn quote(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("`{}…`", printable(&text[..end])),
        None => format!("`{}`", printable(text)),
    }
}
