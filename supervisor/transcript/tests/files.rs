//! Both formats, from the writer through the file to the reader.

#![cfg(test)]

use std::fs::File;
use std::io::{Read, Write};
use std::time::Duration;

use pinfold_transcript::Stream::{Error, Input, Output};
use pinfold_transcript::{Entry, Reader, Seal, Secrets, Stream, Writer};

const TERMINAL: Option<(u16, u16)> = Some((24, 80));
const NOW: Duration = Duration::ZERO;
const SAMPLES: [&[u8]; 2] =
    [include_bytes!("../samples/version-1.cast"), include_bytes!("../samples/version-1.log")];

fn create(terminal: Option<(u16, u16)>, largest: u64) -> (File, Writer) {
    let file = tempfile::tempfile().unwrap();
    let secrets = Secrets::new([b"open sesame".to_vec()]);
    (file.try_clone().unwrap(), Writer::create(file, terminal, secrets, largest).unwrap())
}

fn holding(bytes: &[u8]) -> File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    file
}

fn rest(reader: &mut Reader) -> Vec<Entry> {
    std::iter::from_fn(|| reader.read().unwrap()).collect()
}

fn entries(file: &File) -> Vec<Entry> {
    rest(&mut Reader::new(file.try_clone().unwrap()).unwrap())
}

fn data(file: &File, wanted: Stream) -> Vec<u8> {
    let bytes = |entry| match entry {
        Entry::Data(stream, bytes) if stream == wanted => bytes,
        _ => Vec::new(),
    };
    entries(file).into_iter().flat_map(bytes).collect()
}

fn text(mut file: &File) -> String {
    let mut text = String::new();
    file.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn a_log_is_lossless_and_keeps_streams_apart() {
    let (file, mut writer) = create(None, u64::MAX);
    let binary: Vec<u8> = (0..=255).cycle().take(500_000).collect();
    writer.write(NOW, Input, b"open se");
    writer.write(NOW, Output, &binary);
    writer.write(NOW, Error, b"same");
    writer.write(NOW, Input, b"same");
    assert_eq!(writer.finish(), Seal::of(&file).unwrap());
    assert_eq!(data(&file, Output), binary);
    assert_eq!(data(&file, Input), b"[redacted:secret]");
    assert_eq!(data(&file, Error), b"same");
}

#[test]
fn a_cast_keeps_characters_whole_and_replaces_invalid_bytes() {
    let (file, mut writer) = create(Some((0, 0)), u64::MAX);
    for byte in "é🦀".bytes().chain([0xff, b' ', 0xc3]) {
        writer.write(NOW, Error, &[byte]);
    }
    assert_eq!(writer.finish(), Seal::of(&file).unwrap());
    assert_eq!(data(&file, Output), "é🦀\u{fffd} \u{fffd}".as_bytes());
    assert!(text(&file).starts_with(r#"{"version":2,"width":80,"height":24,"#));
}

#[test]
fn the_echo_of_a_typed_word_keeps_its_times() {
    let (file, mut writer) = create(TERMINAL, u64::MAX);
    for (second, byte) in (1..).zip(*b"ls ") {
        writer.write(Duration::from_secs(second), Input, &[byte]);
        writer.write(Duration::from_secs(second), Output, &[byte]);
    }
    writer.resize(NOW, 30, 100);
    writer.finish();
    let end = "[1.000000,\"o\",\"l\"]\n[2.000000,\"o\",\"s\"]\n[3.000000,\"o\",\" \"]\n[3.000000,\"r\",\"100x30\"]\n";
    assert!(text(&file).ends_with(end));
}

#[test]
fn settling_releases_what_was_held_and_redaction_goes_on() {
    let (file, mut writer) = create(None, u64::MAX);
    writer.write(NOW, Output, b"a word");
    writer.flush();
    assert_eq!((data(&file, Output), writer.pending()), (b"a ".into(), b"word".into()));
    writer.settle(Output);
    writer.write(NOW, Output, b" open sesame\n");
    writer.flush();
    assert_eq!(data(&file, Output), b"a word [redacted:secret]\n");
}

#[test]
fn the_cap_keeps_the_start_and_accounts_for_the_rest() {
    let line = "é and so on\n".repeat(100);
    for terminal in [None, TERMINAL] {
        for largest in (300..4000).step_by(97) {
            let (file, mut writer) = create(terminal, largest);
            (0..5).for_each(|_| writer.write(NOW, Output, line.as_bytes()));
            assert!(writer.trouble().unwrap().contains("limit"));
            let seal = writer.finish();
            assert!(seal.size <= largest);
            assert_eq!(Seal { dropped: 0, ..seal.clone() }, Seal::of(&file).unwrap());
            let kept = data(&file, Output);
            assert!(!kept.is_empty() && line.repeat(5).as_bytes().starts_with(&kept));
            assert_eq!(kept.len() as u64 + seal.dropped, 5 * line.len() as u64);
            let gap = |entry| if let Entry::Gap(bytes) = entry { bytes } else { 0 };
            assert_eq!(entries(&file).into_iter().map(gap).sum::<u64>(), seal.dropped);
        }
    }
}

#[test]
fn a_file_that_cannot_be_written_is_refused() {
    let named = tempfile::NamedTempFile::new().unwrap();
    let create = |file| Writer::create(file, None, Secrets::default(), u64::MAX);
    assert!(create(File::open(named.path()).unwrap()).is_err());
    assert!(create(named.reopen().unwrap()).is_ok());
}

#[test]
fn the_samples_of_version_1_can_be_read() {
    let data = |stream, bytes: &[u8]| Entry::Data(stream, bytes.into());
    let input = data(Input, b"hello\n");
    let output = data(Output, "hé [redacted:email]\n".as_bytes());
    let common = [input, output, Entry::Resize(30, 100), Entry::Gap(512)];
    assert_eq!(entries(&holding(SAMPLES[0])), common);
    assert_eq!(entries(&holding(SAMPLES[1])), [&common[..], &[data(Error, b"\0\xff")]].concat());
}

#[test]
fn a_file_torn_anywhere_is_read_on_when_it_grows() {
    for sample in SAMPLES {
        for cut in 0..sample.len() {
            let mut file = holding(&sample[..cut]);
            let mut reader = Reader::new(file.try_clone().unwrap()).unwrap();
            let mut read = rest(&mut reader);
            file.write_all(&sample[cut..]).unwrap();
            read.extend(rest(&mut reader));
            assert_eq!(read, entries(&file));
        }
    }
}

#[test]
fn damage_and_later_versions_are_named() {
    let error = |text: &str| {
        let first = Reader::new(holding(text.as_bytes())).and_then(|mut reader| reader.read());
        first.unwrap_err().to_string()
    };
    assert!(error("pinfold-log 2\n").contains("version 2"));
    assert!(error("{\"version\":2,\"pinfold\":2}\n").contains("version 2"));
    assert!(error("something else").contains("not a pinfold transcript"));
    assert!(error("pinfold-log 1\nout 0.1 2\nabc\n").contains("at byte 14"));
    assert!(error("pinfold-log 1\nout 0.1 99999999999\n").contains("at byte 14"));
    assert!(error("{\"pinfold\":1}\n[0.1,\n[0.2,\"o\",\"a\"]\n").contains("at byte 14"));
    assert!(error(&format!("{{\"pinfold\":1}}\n{}", "a".repeat(2 << 20))).contains("at byte 14"));
}
