//! Fuzzes the request of `pinfold ask`, and the quoting of its words in the user's question.

use pinfold_fuzz::{Target, texts};
use pinfold_planner::parse_rule;
use pinfold_policy::is_printable;
use pinfold_protocol::ask::{Ask, Subject};

use super::quote;

pub const ASK: Target = Target { name: "ask", seeds, check };

fn seeds() -> Vec<Vec<u8>> {
    let long = "é and more ".repeat(12);
    texts(&[
        r#"{"host":"Example.com:22","reason":"the tests need it"}"#,
        r#"{"read":"/data/a\nAllow it? [y/N]","reason":"\u001b[2K\r\u202e"}"#,
        &format!(r#"{{"write":"/data/{long}","reason":"{long}"}}"#),
        r#"{"host":"https://me:x@bücher.example.com/\u0007","reason":null}"#,
    ])
}

fn check(input: &[u8]) {
    assert_stays_quoted(&String::from_utf8_lossy(input));
    let Ok(Ask { subject, reason }) = serde_json::from_slice(input) else { return };
    assert_stays_quoted(&reason.unwrap_or_default());
    match subject {
        Subject::Read(path) | Subject::Write(path) => {
            assert_stays_quoted(&path.0.to_string_lossy())
        }
        // A host is shown with no quoting, and what is shown is what a yes grants.
        Subject::Host(text) => match parse_rule(&text) {
            Ok(rule) => {
                let shown = rule.to_string();
                assert!(shown.bytes().all(|byte| byte.is_ascii_graphic()), "{shown:?}");
                assert_eq!(parse_rule(&shown).ok(), Some(rule));
            }
            Err(refusal) => assert!(refusal.cause.chars().all(is_printable)),
        },
    }
}

/// No row can move the cursor, wrap, or pass for one of pinfold's own.
fn assert_stays_quoted(words: &str) {
    let quoted = quote("reason", words);
    for (number, row) in quoted.split('\n').skip(1).enumerate() {
        let marks: &[&str] = if number == 0 { &["  reason:"] } else { &["  | ", "  > "] };
        assert!(marks.iter().any(|mark| row.starts_with(mark)), "{row:?}");
        assert!(row.len() <= 80 && row.chars().all(is_printable), "{row:?}");
    }
}

#[test]
fn a_sessions_words_cannot_pass_for_the_question() {
    assert!(seeds().iter().all(|seed| serde_json::from_slice::<Ask>(seed).is_ok()));
    ASK.try_mutants(3000);
}
