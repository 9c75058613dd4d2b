//! TOML into a tree.

use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Content, DEEPEST, Entry, Node, too_deep};
use crate::problem::{Findings, Problem, quote};

pub(super) fn parse(text: &str, found: &mut Findings) -> Result<Node, Problem> {
    let lines = Lines(text.match_indices('\n').map(|(at, _)| at).collect());
    let (table, errors) = DeTable::parse_recoverable(text);
    let explain = |error: &toml::de::Error| {
        let span = error.span().unwrap_or_default();
        let line = lines.at(span.start);
        match error.message().trim() {
            "duplicate key" => {
                let key = quote(text.get(span).unwrap_or_default());
                Problem::new(line, format!("duplicate key {key}"), "keep one of the two")
            }
            message if message.contains("recurs") => too_deep(line),
            message => Problem::new(line, format!("invalid TOML: {message}"), "correct that line"),
        }
    };
    let mut problems: Vec<Problem> = errors.iter().map(explain).collect();
    problems.sort_by_key(|problem| problem.line);
    // The parser's further errors on a line follow from its first.
    problems.dedup_by_key(|problem| problem.line);
    // After a mistake of syntax, the table lacks parts that the text has.
    let is_whole = errors.iter().all(|error| error.message().trim() == "duplicate key");
    let fatal = if is_whole { None } else { problems.pop() };
    for problem in problems {
        found.push(problem);
    }
    if let Some(problem) = fatal {
        return Err(problem);
    }
    Ok(Node { line: 1, content: lines.table(table.get_ref(), 1)? })
}

/// Where each line ends.
struct Lines(Vec<usize>);

impl Lines {
    fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|end| *end < offset) + 1
    }

    fn table(&self, table: &DeTable, depth: usize) -> Result<Content, Problem> {
        let entries = table.iter().map(|(key, value)| {
            let line = self.at(key.span().start);
            let value = self.node(value, depth + 1)?;
            Ok(Entry { key: key.get_ref().to_string(), line, value })
        });
        entries.collect::<Result<_, _>>().map(Content::Map)
    }

    fn node(&self, value: &Spanned<DeValue>, depth: usize) -> Result<Node, Problem> {
        let line = self.at(value.span().start);
        if depth > DEEPEST {
            return Err(too_deep(line));
        }
        let scalar = |value: Option<Value>| {
            let fix = "put it in quotes if it is meant as text";
            let unfit = || Problem::new(line, "a manifest has no use for this value", fix);
            value.map(Content::Scalar).ok_or_else(unfit)
        };
        let content = match value.get_ref() {
            DeValue::String(text) => scalar(Some(text.as_ref().into())),
            DeValue::Boolean(truth) => scalar(Some((*truth).into())),
            DeValue::Integer(whole) => {
                scalar(i64::from_str_radix(whole.as_str(), whole.radix()).ok().map(Value::from))
            }
            DeValue::Float(real) => {
                let real = real.as_str().parse().ok().filter(|real: &f64| real.is_finite());
                scalar(real.map(Value::from))
            }
            DeValue::Datetime(_) => scalar(None),
            DeValue::Array(items) => {
                let items = items.iter().map(|item| self.node(item, depth + 1));
                items.collect::<Result<_, _>>().map(Content::List)
            }
            DeValue::Table(table) => self.table(table, depth),
        }?;
        Ok(Node { line, content })
    }
}
