//! Telling whether a file that the user has saved over a session's change may still hold a part of that change.
//!
//! Each function takes three versions: the session's, the user's, and the accepted one from before both.

use std::collections::HashMap;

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
    (!has_removed_a_line && !keeps_a_planted_word(texts)).then_some(saved)
}

/// This finds what is left of a planted line or value that the user has edited.
pub(super) fn keeps_a_planted_word(versions: [String; 3]) -> bool {
    let is_a_gap = |letter: char| !letter.is_alphanumeric();
    both_add_one(versions.each_ref().map(|text| text.split(is_a_gap).filter(|it| !it.is_empty())))
}

/// This finds a planted line that the user has moved.
pub(super) fn keeps_a_planted_line(versions: [&str; 3]) -> bool {
    both_add_one(versions.map(filled_lines))
}

/// An editor may change the indentation and the ends of lines.
fn filled_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty())
}

/// Whether some piece is more frequent in each of the first two versions than in the accepted one.
fn both_add_one<'a>(versions: [impl Iterator<Item = &'a str>; 3]) -> bool {
    let mut counts: HashMap<&str, [usize; 3]> = HashMap::new();
    for (version, pieces) in versions.into_iter().enumerate() {
        for piece in pieces {
            counts.entry(piece).or_default()[version] += 1;
        }
    }
    counts.values().any(|[planted, saved, accepted]| planted > accepted && saved > accepted)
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
    fn nor_by_being_edited_or_moved_and_a_planted_removal_does_not_either() {
        let lines = |planted, saved| withdrawn(Format::Lines, [planted, saved, "a\nb\nc\n"]);
        assert_eq!(lines("a\nb;./planted\nc\n", "a\nmine;./planted\nc\n"), None);
        assert_eq!(lines("planted\na\nb\nc\n", "a\nb\nc\nplanted\n"), None);
        assert_eq!(lines("a\nc\n", "A\nC\n"), None);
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
