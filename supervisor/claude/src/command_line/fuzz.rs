//! Fuzzes the reading of Claude's command line. Blanks separate the input's words.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use pinfold_fuzz::{Target, texts};
use pinfold_policy::is_printable;

use super::CommandLine;

pub const COMMAND_LINE: Target = Target { name: "claude-command-line", seeds, check };

fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        "--add-dir a b -p --settings=s.json --mcp-config {} prompt",
        "--append-system-prompt --add-dir -pra --plugin-dir p -- --add-dir c",
        "--add-dir a --bg prompt --resume --background",
        "mcp add -s user --env=API_KEY=x name command",
        r#"mcp add-json name {"headers":{"Authorization":"x"}} --scope project"#,
        "--verbose plugins marketplace add x",
    ])
}

fn check(input: &[u8]) {
    let words: Vec<OsString> =
        input.split(|&byte| byte == b' ').map(|word| OsStr::from_bytes(word).into()).collect();
    let line = CommandLine::read(&words);
    // Each of these is shown to the session, so it must be one that the caller wrote.
    for path in paths(&words) {
        assert!(words.iter().any(|word| word.as_bytes().ends_with(path.as_bytes())), "{path:?}");
    }
    if let Err(refusal) = line.check(Path::new("claude")) {
        assert!((refusal.cause + &refusal.fix).chars().all(is_printable));
    }
    if let Some(others) = line.without_background() {
        assert_eq!(CommandLine::read(&others).without_background(), None);
        assert_eq!(paths(&others), paths(&words));
    }
    // After `--`, it is all a prompt.
    let prompt = [&["--".into()], &words[..]].concat();
    assert!(paths(&prompt).is_empty() && CommandLine::read(&prompt).is_interactive());
}

fn paths(words: &[OsString]) -> Vec<OsString> {
    CommandLine::read(words).paths().into_iter().map(|named| named.path.into()).collect()
}

#[test]
fn a_command_line_names_only_the_paths_that_are_in_it() {
    assert_eq!(paths(&["--add-dir".into(), "a".into()]), ["a"]);
    COMMAND_LINE.try_mutants(3000);
}
