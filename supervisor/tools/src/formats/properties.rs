//! `gradle.properties`, and the properties of Maven's profiles.

use pinfold_policy::registries::STAND_IN;

use crate::names::{self, Meaning};
use crate::reader::Reader;
use crate::values;

/// Properties that start with these are the tools' own. Any other is a build's, and may be anything.
const KNOWN: [&str; 6] =
    ["org.gradle.", "kotlin.", "android.", "systemProp.", "maven.", "project."];

pub(super) fn copy(reader: &mut Reader<'_, '_, '_>, text: &str) -> String {
    let mut copy = String::new();
    for line in logical_lines(text) {
        let (name, written) = split(&line);
        // An IDE writes a URL as `https\://`.
        let value = written.replace("\\:", ":").replace("\\=", "=").replace("\\/", "/");
        if let Some(clean) = property(reader, name, &value) {
            copy.extend([name, "=", if clean == value { written } else { &clean }, "\n"]);
        }
    }
    copy
}

/// A build may well stop if a property is missing, so one that is not plainly harmless gets a stand-in.
pub(super) fn property(reader: &mut Reader<'_, '_, '_>, name: &str, value: &str) -> Option<String> {
    let is_a_builds = name.starts_with("org.gradle.project.")
        || !KNOWN.iter().any(|start| name.starts_with(start));
    let meaning = match names::meaning(name) {
        _ if !is_a_builds => return reader.setting(name, value),
        Meaning::Secret => Meaning::Secret,
        _ if value.starts_with("http") && value.contains("://") => Meaning::Registry,
        _ if is_plainly_harmless(value) => Meaning::Other,
        _ => Meaning::Secret,
    };
    Some(reader.setting_as(meaning, name, value).unwrap_or(STAND_IN.into()))
}

/// A small number, a version or a path.
fn is_plainly_harmless(value: &str) -> bool {
    let is_small = |part: &str| part.parse::<u8>().is_ok();
    let is_a_path = value.starts_with('/') && !value.split('/').any(values::is_random);
    value.split('.').all(is_small) || is_a_path
}

/// The lines that are not comments. One that ends in an odd number of backslashes goes on in the next.
fn logical_lines(text: &str) -> Vec<String> {
    let mut lines = Vec::new();
    let mut pending = String::new();
    for line in text.replace("\r\n", "\n").split(['\r', '\n']).map(str::trim_start) {
        if pending.is_empty() && (line.is_empty() || line.starts_with(['#', '!'])) {
            continue;
        }
        pending.push_str(line);
        if (line.len() - line.trim_end_matches('\\').len()) % 2 == 1 {
            pending.pop();
        } else {
            lines.push(std::mem::take(&mut pending));
        }
    }
    lines.extend(Some(pending).filter(|line| !line.is_empty()));
    lines
}

/// A name ends at the first `=`, `:` or blank that is not escaped.
fn split(line: &str) -> (&str, &str) {
    let mut is_escaped = false;
    for (at, character) in line.char_indices() {
        if !is_escaped && (character.is_whitespace() || matches!(character, '=' | ':')) {
            let rest = line[at..].trim_start();
            return (&line[..at], rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start());
        }
        is_escaped = !is_escaped && character == '\\';
    }
    (line, "")
}

#[cfg(test)]
mod tests {
    #[test]
    fn lines_are_read_as_java_reads_them() {
        let lines = super::logical_lines("# a\\\r\n a = 1 \\\r\n   #2\r!b\nc:d=\\\\\ne\\ f g\nh");
        let pairs: Vec<_> = lines.iter().map(|line| super::split(line)).collect();
        assert_eq!(pairs, [("a", "1 #2"), ("c", "d=\\\\"), ("e\\ f", "g"), ("h", "")]);
    }
}
