//! Telling whether a file that the user has saved over a session's change may still hold a part of that change.
//!
//! The session's version is the planted one, the user's is the saved one, and the accepted one is from before both.

use std::collections::HashMap;

/// Lines and rules that have nothing else in common often begin with one of these.
const OPENINGS: [&str; 2] = ["export ", "Bash("];

/// The user's lines without the session's, where the two changes touch. `None` if they cannot be told apart.
pub(super) fn users_lines<'a>(
    planted: &[&'a str],
    saved: Vec<&'a str>,
    accepted: &[&'a str],
) -> Option<Vec<&'a str>> {
    let without_last = planted.strip_prefix(accepted).and_then(|added| saved.strip_suffix(added));
    let without_first = || saved.strip_prefix(planted.strip_suffix(accepted)?);
    if let Some(users) = without_last.or_else(without_first) {
        return Some(users.to_vec());
    }
    let texts = [planted, &saved, accepted].map(<[_]>::concat);
    let [planted, _, accepted] = texts.each_ref().map(|text| filled_lines(text).count());
    let has_removed_a_line = planted < accepted;
    (!has_removed_a_line && !may_be_an_edit_of_planted(texts)).then_some(saved)
}

/// Whether the saved line or value may have been made from the planted one.
pub(super) fn may_be_an_edit_of_planted(versions: [String; 3]) -> bool {
    let counts = count(versions.each_ref().map(|text| words(text)));
    let mut added = counts.iter().filter(|[planted, _, accepted]| planted > accepted).peekable();
    // A session that only removes a word or a comment's mark leaves no word to look for.
    if added.peek().is_none() {
        return !versions[0].is_empty() && !versions[1].is_empty();
    }
    added.any(|[_, saved, accepted]| saved > accepted)
}

/// Whether `merged` still has a planted line, as it does if the user has moved one.
pub(super) fn keeps_a_planted_line(versions: [&str; 3], merged: &str) -> bool {
    let [planted, saved, accepted] = versions;
    let counts = count([planted, saved, accepted, merged].map(filled_lines));
    counts.into_iter().any(|[planted, saved, accepted, merged]| {
        let withdrawn = saved.saturating_sub(merged);
        merged > accepted && planted > accepted + withdrawn
    })
}

/// An editor may change the indentation and the ends of lines.
fn filled_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty())
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    filled_lines(text)
        .map(|line| OPENINGS.iter().find_map(|opening| line.strip_prefix(opening)).unwrap_or(line))
        .flat_map(|line| line.split(|letter: char| !letter.is_alphanumeric()))
        .filter(|word| !word.is_empty())
}

/// For each piece, how often it is in each version.
fn count<'a, const N: usize>(versions: [impl Iterator<Item = &'a str>; N]) -> Vec<[usize; N]> {
    let mut counts: HashMap<&str, [usize; N]> = HashMap::new();
    for (version, pieces) in versions.into_iter().enumerate() {
        for piece in pieces {
            counts.entry(piece).or_insert([0; N])[version] += 1;
        }
    }
    counts.into_values().collect()
}

#[cfg(test)]
mod tests {
    use crate::autorun::{Format, OnConflict};

    fn withdrawn(format: Format, versions: [&str; 3]) -> Option<String> {
        let [planted, saved, accepted] = versions.map(str::as_bytes);
        String::from_utf8(format.merge(planted, saved, accepted, OnConflict::Withdraw)?).ok()
    }

    #[test]
    fn a_planted_line_does_not_become_the_users_by_lying_next_to_their_edit() {
        let lines = |planted, saved| withdrawn(Format::Lines, [planted, saved, "a\nb\n"]);
        assert_eq!(lines("a\nb\nplanted\n", "a\nmine\nplanted\n").unwrap(), "a\nmine\n");
        assert_eq!(lines("planted\na\nb\n", "planted\nmine\nb\n").unwrap(), "mine\nb\n");
        assert_eq!(lines("a\nplanted\n", "a\nmine\n").unwrap(), "a\nmine\n");
        assert_eq!(lines("a\nplanted\n", "mine\nplanted\n"), None);
        assert_eq!(lines("a\nb\nplanted\n", "a\r\nb\r\n  planted\r\n"), None);
    }

    #[test]
    fn an_edited_or_moved_planted_line_and_a_planted_removal_do_not_become_the_users() {
        let lines = |planted, saved| withdrawn(Format::Lines, [planted, saved, "a\nb\nc\n"]);
        assert_eq!(lines("a\nb;./planted\nc\n", "a\nmine;./planted\nc\n"), None);
        assert_eq!(lines("planted\na\nb\nc\n", "a\nb\nc\nplanted\n"), None);
        assert_eq!(lines("a\nc\n", "A\nC\n"), None);
    }

    #[test]
    fn a_planted_change_that_adds_no_word_does_not_become_the_users() {
        assert_eq!(withdrawn(Format::Lines, ["./a\n", "./a --mine\n", "# ./a\n"]), None);
        let json = [r#"{"c":"a"}"#, r#"{"c":"a --mine"}"#, r#"{"c":"a --sandbox"}"#];
        assert_eq!(withdrawn(Format::Json, json), None);
    }

    #[test]
    fn the_users_edit_stays_if_it_shares_only_syntax_with_a_planted_one() {
        let lines = |planted, saved| withdrawn(Format::Lines, [planted, saved, "a\nb\n"]).unwrap();
        assert_eq!(lines("if x\nfi\na\nb\n", "if x\nfi\na\nb\nif y\nfi\n"), "a\nb\nif y\nfi\n");
        assert_eq!(lines("a\nb\nexport X=1\n", "a\nb\nexport Y=2\n"), "a\nb\nexport Y=2\n");
        for (planted, saved) in [
            (r#"{"l":["Bash(curl:*)"]}"#, r#"{"l":["Bash(make)"]}"#),
            (
                r#"{"l":[{"type":"command","command":"x"}]}"#,
                r#"{"l":[{"type":"command","command":"y"}]}"#,
            ),
        ] {
            assert_eq!(withdrawn(Format::Json, [planted, saved, r#"{"l":[]}"#]).unwrap(), saved);
        }
    }

    #[test]
    fn a_value_is_the_users_only_if_nothing_planted_is_left_in_it() {
        let git = |saved| withdrawn(Format::GitConfig, ["[a]\nb=planted\n", saved, ""]);
        assert_eq!(git("[a]\nb=mine\n").unwrap(), "[a]\nb=mine\n");
        assert_eq!(git("[a]\nb=planted\nb=mine\n"), None);
        assert_eq!(git("[a]\nb=planted --mine\n"), None);

        let json =
            |saved| withdrawn(Format::Json, [r#"{"c":"lint; planted"}"#, saved, r#"{"c":"lint"}"#]);
        assert_eq!(json(r#"{"c":"lint --fix"}"#).unwrap(), r#"{"c":"lint --fix"}"#);
        assert_eq!(json(r#"{"c":"lint --fix; planted"}"#), None);
    }
}
