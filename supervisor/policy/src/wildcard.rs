//! Matching a name against a pattern with a `*`, for a path's components and for variables alike.

use std::ffi::OsStr;

/// The first `*` in `pattern` stands for any bytes, or for none. All else must be the same.
pub fn matches(pattern: impl AsRef<OsStr>, name: impl AsRef<OsStr>) -> bool {
    let pattern = pattern.as_ref().as_encoded_bytes();
    let name = name.as_ref().as_encoded_bytes();
    let Some(star) = pattern.iter().position(|&byte| byte == b'*') else { return pattern == name };
    name.strip_prefix(&pattern[..star]).is_some_and(|rest| rest.ends_with(&pattern[star + 1..]))
}

/// Refuses what a shell or git would take for a pattern, and [`matches`] would not. A rule that restricts would
/// otherwise protect nothing, in silence.
pub(crate) fn check(path: &str) -> Result<(), String> {
    for name in path.split('/') {
        let has_choices =
            name.split_once('{').is_some_and(|(_, rest)| rest.contains(',') && rest.contains('}'));
        let problem = if name.contains("**") {
            "`**` is not understood; name a whole directory, or give each depth, as in `*.pem` and `*/*.pem`"
        } else if name.matches('*').count() > 1 {
            "a name may have only one `*`"
        } else if name.contains('?') || has_choices || has_a_class(name) {
            "only `*` is understood, and not `?`, `[a-z]` or `{a,b}`; list each path"
        } else if name.starts_with("${") {
            "write a variable without braces, as in `$HOME`"
        } else {
            continue;
        };
        return Err(format!("{path:?}: {problem}"));
    }
    Ok(())
}

/// Brackets are common in real names too, as in `[id].tsx` or `Photos [old]`.
fn has_a_class(name: &str) -> bool {
    let Some((before, rest)) = name.split_once('[') else { return false };
    let inner = rest.split_once(']').map_or("", |(inner, _)| inner).as_bytes();
    let has_only_ranges = !inner.is_empty() && inner.chunks(3).all(|it| matches!(it, [_, b'-', _]));
    has_only_ranges || name.contains('*') || before.ends_with(char::is_alphanumeric)
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn one_star_stands_for_any_part_of_a_name() {
        for (pattern, name, expected) in [
            ("LANG", "LANG", true),
            ("LANG", "LANGUAGE", false),
            ("LC_*", "LC_", true),
            ("LC_*", "XLC_ALL", false),
            ("*.pem", "a.pem", true),
            ("ab*ba", "aba", false),
            ("a*b*", "axbx", false),
            ("a*b*", "axb*", true),
        ] {
            assert_eq!(matches(pattern, name), expected, "{pattern} {name}");
        }
    }
}
