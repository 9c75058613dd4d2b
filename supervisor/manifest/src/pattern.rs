//! Matching the patterns that name tools, such as `mcp__docs__*`, and arguments to redact.

/// `*` stands for any run of characters, and nothing else is special.
pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    let found =
        |text| middle.split('*').try_fold(text, |it: &str, part| Some(it.split_once(part)?.1));
    inner.and_then(found).is_some()
}
