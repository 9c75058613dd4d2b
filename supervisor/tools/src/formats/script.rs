//! Settings that are a program: Gradle's init scripts, and direnv's functions.
//!
//! Pinfold runs neither, so it goes line by line, by a secret's name and by its shape.

use pinfold_policy::registries::STAND_IN;
use pinfold_policy::secret_files::{has_private_key, line_holds_secret};

use crate::names::Meaning;
use crate::reader::Reader;
use crate::text::Unusable;
use crate::values;

const HAS_A_SECRET: Unusable = Unusable {
    why: "it has a secret that no stand-in can take the place of",
    fix: "move the secret to a variable, or to a file of its own",
};

/// A line that starts with `comment` is left out.
pub(super) fn copy(
    reader: &mut Reader<'_, '_, '_>,
    text: &str,
    comment: &str,
) -> Result<String, Unusable> {
    if has_private_key(text) {
        return Err(HAS_A_SECRET);
    }
    let mut copy = String::new();
    for (number, line) in text.lines().enumerate() {
        // An empty line stays, so that an error names the same line as outside.
        let line = if line.trim_start().starts_with(comment) { "" } else { line };
        if comment == "//" && ["url", "Url", "uri", "maven"].iter().any(|it| line.contains(it)) {
            for url in values::urls(line) {
                reader.setting_as(Meaning::Registry, &format!("line {}", number + 1), url);
            }
        }
        let mut clean = values::with_clean_urls(line);
        if holds_a_secret(&clean) {
            clean = with_stand_ins(&clean).ok_or(HAS_A_SECRET)?;
        }
        if clean != line {
            reader.leave_out(&format!("line {}", number + 1));
        }
        copy.extend([&clean, "\n"]);
    }
    Ok(copy)
}

fn holds_a_secret(line: &str) -> bool {
    // `password("x")` and `setPassword("x")` are settings too.
    values::may_hold_a_secret(line) || line_holds_secret(&line.replace('(', " "))
}

/// Replaces each quoted string, or else the value of a shell's assignment.
fn with_stand_ins(line: &str) -> Option<String> {
    let mut clean = String::new();
    let mut rest = line;
    while let Some(open) = rest.find(['"', '\'']) {
        let quote = &rest[open..=open];
        let (inner, after) = rest[open + 1..].split_once(quote)?;
        if inner.ends_with('\\') {
            return None;
        }
        let is_a_url = inner.contains("://") && !holds_a_secret(inner);
        clean.extend([&rest[..=open], if is_a_url { inner } else { STAND_IN }, quote]);
        rest = after;
    }
    if clean.is_empty() {
        let (name, value) = line.split_once('=')?;
        // Groovy puts blanks around an `=`, and with no quotes its value is a reference.
        if name.ends_with(' ') && !values::is_random(value.trim()) {
            return Some(line.into());
        }
        clean = format!("{name}={STAND_IN}");
        rest = "";
    }
    clean.push_str(rest);
    // What is still there lies outside the quotes, as in a comment at the end.
    let outside = clean.replace(STAND_IN, "$");
    (!outside.split_whitespace().any(values::is_random) && !line_holds_secret(rest))
        .then_some(clean)
}

#[cfg(test)]
mod tests {
    use super::{holds_a_secret, with_stand_ins};

    #[test]
    fn a_secret_gets_a_stand_in_or_the_line_is_refused() {
        for (line, expected) in [
            (
                "credentials { username 'me'; password \"x\" }",
                Some("credentials { username '@'; password \"@\" }"),
            ),
            ("  setPassword(\"x\")", Some("  setPassword(\"@\")")),
            ("export API_TOKEN=x # y", Some("export API_TOKEN=@")),
            ("password = repoPassword", Some("password = repoPassword")),
            ("login a1b2c3d4e5f6a7b8c9d0e1", None),
            ("password 'x", None),
        ] {
            assert!(holds_a_secret(line), "{line}");
            let expected = expected.map(|it| it.replace('@', "pinfold-stand-in"));
            assert_eq!(with_stand_ins(line), expected);
        }
    }
}
