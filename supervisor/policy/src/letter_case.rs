//! Names on a file system that ignores case, where one file has many spellings.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;

/// `name` with the case of each ASCII letter changed. `None` if it has no such letter.
pub(crate) fn swapped(name: &OsStr) -> Option<OsString> {
    let swap = |&byte: &u8| if byte.is_ascii_alphabetic() { byte ^ 0x20 } else { byte };
    let swapped = OsString::from_vec(name.as_encoded_bytes().iter().map(swap).collect());
    (swapped != name).then_some(swapped)
}

/// The form that two names share if they differ only in case.
pub(crate) fn folded(name: &OsStr) -> String {
    // Upper case comes first, since some letters have two forms in lower case.
    name.to_string_lossy().to_uppercase().to_lowercase()
}

/// If `name` matches `pattern` but for case, returns it with the pattern's own letters around the `*`.
pub(crate) fn as_in_pattern(pattern: &OsStr, name: &OsStr) -> Option<OsString> {
    let (before, after) = pattern.to_str()?.split_once('*')?;
    let name = name.to_str()?;
    // Most names are ruled out here, at no cost.
    let is_ascii = name.is_ascii() && pattern.is_ascii();
    let start = name.as_bytes().iter().zip(before.as_bytes());
    let end = name.as_bytes().iter().rev().zip(after.as_bytes().iter().rev());
    if is_ascii && !start.chain(end).all(|(one, other)| one.eq_ignore_ascii_case(other)) {
        return None;
    }
    let letters: Vec<char> = name.chars().collect();
    let (start, rest) = letters.split_at_checked(before.chars().count())?;
    let (middle, end) = rest.split_at(rest.len().checked_sub(after.chars().count())?);
    let is_same = |letters: &[char], text: &str| {
        folded(String::from_iter(letters).as_ref()) == folded(text.as_ref())
    };
    (is_same(start, before) && is_same(end, after))
        .then(|| format!("{before}{}{after}", String::from_iter(middle)).into())
}

#[cfg(test)]
mod tests;
