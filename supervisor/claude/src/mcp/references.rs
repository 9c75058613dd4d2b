//! `${NAME}` and `${NAME:-default}` in a server's definition, which Claude fills in from its variables.

use std::ffi::OsStr;

use pinfold_policy::printable;
use pinfold_policy::secrets::{holds_secret, is_opaque, looks_like_credential, may_be_secret};
use serde_json::Value;

use super::{Author, Carrier, label};
use crate::Object;

#[derive(Clone, Copy)]
enum Piece<'a> {
    Text(&'a str),
    Reference { name: &'a str, default: Option<&'a str>, whole: &'a str },
}

fn pieces(mut text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some(start) = text.find("${")
        && let Some(end) = text[start..].find('}').map(|length| start + length)
    {
        let within = &text[start + 2..end];
        let (name, default) =
            within.split_once(":-").map_or((within, None), |(name, it)| (name, Some(it)));
        let whole = &text[start..=end];
        pieces.extend([Piece::Text(&text[..start]), Piece::Reference { name, default, whole }]);
        text = &text[end + 1..];
    }
    pieces.push(Piece::Text(text));
    pieces
}

fn names(text: &str) -> impl Iterator<Item = &str> {
    pieces(text).into_iter().filter_map(|piece| match piece {
        Piece::Reference { name, .. } => Some(name),
        Piece::Text(_) => None,
    })
}

impl Carrier<'_, '_> {
    /// The text as Claude has it outside. `None` if a variable is not set, or is not this `author`'s to choose.
    pub(super) fn expand(&self, text: &str, author: Author) -> Option<String> {
        let value = |piece| match piece {
            Piece::Text(text) => Some(text.into()),
            Piece::Reference { name, default, .. } => {
                let may_choose = author == Author::User || self.has_inside(name);
                (self.outside)(name).filter(|_| may_choose).or(default.map(String::from))
            }
        };
        pieces(text).into_iter().map(value).collect()
    }

    /// Whether `text` takes its value from variables, and the session has each of them.
    pub(super) fn is_handed_over(&self, text: &str) -> bool {
        names(text).next().is_some() && names(text).all(|name| self.has_inside(name))
    }

    /// Fills in the variables that the session lacks and that hold no secret. Names the others, unless they are
    /// where a stand-in will go.
    pub(super) fn fill_in_what_is_harmless(
        &mut self,
        name: &str,
        server: &mut Object,
        author: Author,
    ) {
        let mut texts: Vec<&mut Value> = Vec::new();
        for (field, value) in server {
            match (field.as_str(), value) {
                ("command" | "url", word) => texts.push(word),
                ("args", Value::Array(words)) => texts.extend(words),
                (field @ ("env" | "headers"), Value::Object(all)) => {
                    let is_plain = |key: &str| field == "env" && !may_be_secret(key, "");
                    let chosen =
                        all.iter_mut().filter(|(key, _)| author == Author::Caller || is_plain(key));
                    texts.extend(chosen.map(|(_, it)| it));
                }
                _ => {}
            }
        }
        for value in texts {
            let Some(text) = value.as_str() else { continue };
            let filled = pieces(text).into_iter().map(|piece| self.fill_in(piece, name, author));
            *value = filled.collect::<String>().into();
        }
    }

    fn fill_in(&mut self, piece: Piece<'_>, server: &str, author: Author) -> String {
        let (name, whole) = match piece {
            Piece::Text(text) => return text.into(),
            Piece::Reference { name, whole, .. } => (name, whole),
        };
        match (self.outside)(name).filter(|_| !self.has_inside(name)) {
            Some(value) if author == Author::User && !may_be_secret(name, &value) => return value,
            Some(_) => self.name_the_variable(name, server),
            None => {}
        }
        whole.into()
    }

    /// Names each variable in `text` that is set outside and not in the session.
    pub(super) fn name_what_is_missing(&mut self, text: &str, server: &str) {
        for name in names(text) {
            if (self.outside)(name).is_some() && !self.has_inside(name) {
                self.name_the_variable(name, server);
            }
        }
    }

    fn name_the_variable(&mut self, name: &str, server: &str) {
        let option = if looks_like_credential(name) { "--secret-env" } else { "--env" };
        let name = printable(name);
        let line = format!("{name}, for {}; use {option} {name}", label(server));
        if !self.left.contains(&line) {
            self.left.push(line);
        }
    }

    fn has_inside(&self, name: &str) -> bool {
        self.inside.contains_key(OsStr::new(name))
    }
}

/// Whether a value is written in the definition itself, if only as a default.
pub(super) fn is_literal(text: &str) -> bool {
    !text.contains("${") || text.contains(":-")
}

/// Whether a secret is written among a command's `words`. After a flag such as `--api-key`, the next word is one.
pub(super) fn has_secret(words: &[&str]) -> bool {
    let is_flag = |word: &str| word.starts_with('-') && looks_like_credential(word);
    let is_written_in = |piece| match piece {
        Piece::Text(text) => {
            !text.starts_with('/')
                && text.split(|it: char| !it.is_ascii_alphanumeric()).any(is_opaque)
        }
        Piece::Reference { name, default, .. } => {
            default.is_some_and(|it| !it.is_empty() && may_be_secret(name, it))
        }
    };
    words.iter().enumerate().any(|(index, word)| {
        if word.contains("${") {
            return pieces(word).into_iter().any(is_written_in);
        }
        let takes_a_variable =
            !word.contains('=') && words.get(index + 1).is_some_and(|next| !is_literal(next));
        holds_secret(word) || (is_flag(word) && !takes_a_variable)
    })
}
