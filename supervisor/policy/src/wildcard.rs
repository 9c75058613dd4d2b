//! Matching a name against a pattern with a `*`, for a path's components and for variables alike.

use std::ffi::OsStr;

/// The first `*` in `pattern` stands for any bytes, or for none. All else must be the same.
pub fn matches(pattern: impl AsRef<OsStr>, name: impl AsRef<OsStr>) -> bool {
    let pattern = pattern.as_ref().as_encoded_bytes();
    let name = name.as_ref().as_encoded_bytes();
    let Some(star) = pattern.iter().position(|&byte| byte == b'*') else { return pattern == name };
    name.strip_prefix(&pattern[..star]).is_some_and(|rest| rest.ends_with(&pattern[star + 1..]))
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
