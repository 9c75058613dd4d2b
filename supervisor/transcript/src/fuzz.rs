//! Fuzzes redaction, and the readers of both formats.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use pinfold_fuzz::{Target, in_scratch, pieces, texts};

use crate::redaction::Redactor;
use crate::{Decoded, Entry, Event, Format, Reader, Secrets, Stream, redact_command};

pub const REDACTION: Target = Target { name: "redaction", seeds: outputs, check: check_output };
pub const TRANSCRIPT: Target = Target { name: "transcript", seeds: files, check: check_file };

const SECRET: &str = "open-sesame";

fn outputs() -> Vec<Vec<u8>> {
    let key = "PRIVATE KEY-----";
    texts(&[
        &format!("a {SECRET}{SECRET} password=\"hunter2 x\" \x1b[1mAPI_KEY\x1b[0m: abc123def\r\n"),
        &format!("-----BEGIN {key}\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\\n\n-----END {key}\nafter"),
        &format!("ghp_{0} sk-ant-api03-{0} eyJ{0}.eyJ{0}.{0}", "aB3".repeat(12)),
        "curl -u ada:pw --token t0ken -H Authorization: Bearer abc https://ada:pw@example.com/?key=1",
        "4111 1111 1111 1111 ada@example.com {\\\"secret\\\":\\\"value\\\"}",
    ])
}

fn check_output(input: &[u8]) {
    let secrets = Secrets::new([SECRET.into()]);
    let redacted = |pieces: Vec<&[u8]>| {
        let mut redactor = Redactor::new(&secrets);
        let mut out = Vec::new();
        for piece in pieces {
            redactor.take(piece);
            redactor.release(usize::MAX, &mut out);
        }
        redactor.end();
        redactor.release(usize::MAX, &mut out);
        out.escape_ascii().to_string()
    };
    let whole = redacted(vec![input]);
    assert_eq!(redacted(pieces(input)), whole);
    assert!(!whole.contains(SECRET));
    assert!(whole.contains("[redacted:") || whole == input.escape_ascii().to_string());

    let words: Vec<String> = String::from_utf8_lossy(input).split(' ').map(Into::into).collect();
    let shown = redact_command(&words, &secrets);
    assert!(shown.len() == words.len() && shown.iter().all(|word| !word.contains(SECRET)));
}

fn files() -> Vec<Vec<u8>> {
    vec![
        include_bytes!("../samples/version-1.cast").into(),
        include_bytes!("../samples/version-1.log").into(),
    ]
}

fn check_file(input: &[u8]) {
    // Output cannot pass for an entry of its own.
    for format in [Format::Log, Format::Cast] {
        let mut written = Vec::new();
        format.encode(Duration::ZERO, Event::Data(Stream::Output, input), &mut written);
        let Decoded::Whole(entry, length) = format.decode(&written) else { panic!("not whole") };
        let lossy = String::from_utf8_lossy(input);
        let kept = if format == Format::Log { input } else { lossy.as_bytes() };
        assert_eq!((entry, length), (Entry::Data(Stream::Output, kept.into()), written.len()));
    }
    let (first, second) = input.split_at(pieces(input).len());
    assert_eq!(follow(&[first, second]), follow(&[input]));
}

/// The entries that a reader finds in a file which grows by these pieces.
fn follow(pieces: &[&[u8]]) -> Vec<Entry> {
    let mut entries = Vec::new();
    in_scratch(|scratch| {
        let path = scratch.join("transcript");
        let mut file = File::create(&path).expect("a new file");
        let mut reader = File::open(&path).and_then(Reader::new).expect("an empty transcript");
        for piece in pieces {
            file.write_all(piece).expect("room for it");
            entries.extend(std::iter::from_fn(|| reader.read().ok()?));
        }
    });
    entries
}

#[test]
fn output_survives_mutation() {
    REDACTION.try_mutants(1500);
}

#[test]
fn transcripts_survive_mutation() {
    TRANSCRIPT.try_mutants(500);
}
