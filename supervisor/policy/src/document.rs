//! Strict reading of TOML, with errors that name the file, the line and the nearest key.

use std::io::{self, ErrorKind};

use serde::de::DeserializeOwned;

use crate::{Refusal, printable};

/// The most bytes in a profile, a policy or a configuration. Parsing one takes many times its size
/// in memory.
pub const LARGEST_DOCUMENT: usize = 1 << 20;

/// A message repeats what the file says, which can be very long, so it is cut at this many characters.
const LONGEST_MESSAGE: usize = 500;

/// No known word is longer, and comparing two takes the product of their lengths in memory.
const LONGEST_WORD: usize = 64;

/// Reads `bytes`, which came from the file that people know as `name`.
pub(crate) fn parse<T: DeserializeOwned>(name: &str, bytes: &[u8]) -> Result<T, Refusal> {
    if bytes.len() > LARGEST_DOCUMENT {
        return Err(too_large(name));
    }
    // A byte order mark can select UTF-16, which Windows programs write.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        return Err(Refusal::new(format!("{name} is not valid UTF-8"), "save it as UTF-8 text"));
    }
    toml::from_str(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        let (problem, fix) = explain(error.message());
        Refusal::new(format!("{name}:{line}: {}", quotable(&problem)), quotable(&fix))
    })
}

/// Explains a failure to read the document `name`. `otherwise` explains any cause but its size.
pub(crate) fn unreadable(
    name: &str,
    error: io::Error,
    otherwise: impl FnOnce(io::Error) -> Refusal,
) -> Refusal {
    if error.kind() == ErrorKind::FileTooLarge { too_large(name) } else { otherwise(error) }
}

fn too_large(name: &str) -> Refusal {
    Refusal::new(
        format!("{name} is larger than {} MiB", LARGEST_DOCUMENT >> 20),
        "check that it is the right file, and shorten it",
    )
}

fn quotable(text: &str) -> String {
    match text.char_indices().nth(LONGEST_MESSAGE) {
        Some((end, _)) => printable(&text[..end]) + "…",
        None => printable(text),
    }
}

fn explain(message: &str) -> (String, String) {
    // Serde quotes the word that it did not know, then those that it does.
    let (what, rest) = match message.split_once(" `") {
        Some(("unknown field", rest)) => ("key", rest),
        Some(("unknown variant", rest)) => ("value", rest),
        _ => return (message.trim().into(), "correct that line".into()),
    };
    // The split is made from the end, since the unknown word may hold anything.
    let split = rest.rsplit_once("`, expected ").or(rest.rsplit_once('`'));
    let (unknown, expected) = split.unwrap_or((rest, ""));
    let known: Vec<&str> = expected.split('`').skip(1).step_by(2).collect();
    let fix = match nearest(unknown, known.iter().copied()) {
        // In TOML, a key belongs to the table whose heading is above it.
        _ if unknown == "report_only" => "in a policy, move it above the first [table]".into(),
        Some(word) => format!("did you mean `{word}`? The choices here are {}", known.join(", ")),
        None => "remove it".into(),
    };
    (format!("unknown {what} `{unknown}`"), fix)
}

pub(crate) fn nearest<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.chars().take(LONGEST_WORD).collect::<String>().to_lowercase();
    known.min_by_key(|candidate| strsim::damerau_levenshtein(&word, candidate))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::ProfileFile;

    fn refusal(text: &str) -> Refusal {
        parse::<ProfileFile>("p.toml", text.as_bytes()).unwrap_err()
    }

    #[test]
    fn a_key_cannot_write_the_advice() {
        let Refusal { cause, fix } = refusal(r#""file` `\u001b[2J`, expected `run this" = 1"#);
        assert!(cause.contains("\\u{1b}[2J"), "{cause}");
        assert!(!fix.contains("[2J") && !fix.contains("run this"), "{fix}");
    }

    #[test]
    fn a_document_is_read_up_to_the_limit_and_no_further() {
        let largest = "#".repeat(LARGEST_DOCUMENT);
        assert!(parse::<ProfileFile>("p.toml", largest.as_bytes()).is_ok());
        assert_eq!(refusal(&(largest + "#")).cause, "p.toml is larger than 1 MiB");
    }

    #[test]
    fn malformed_text_is_refused_in_each_encoding() {
        for bytes in [&b"#\xff"[..], b"\xff\xfe#\0\n", b"\xfe\xff\0#\xd8\0"] {
            let refusal = parse::<ProfileFile>("p.toml", bytes).unwrap_err();
            assert_eq!(refusal.cause, "p.toml is not valid UTF-8");
        }
    }

    #[test]
    fn a_long_key_or_value_gets_a_short_refusal() {
        for text in ["@ = 1", "limits.pids = '@'", "network.mode = '@'"] {
            let refusal = refusal(&text.replace('@', &"a".repeat(100_000)));
            assert!(refusal.to_string().len() < 3 * LONGEST_MESSAGE);
        }
    }
}
