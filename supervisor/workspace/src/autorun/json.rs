//! Reading files of settings in JSON, which editors allow to have comments.

use std::borrow::Cow;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::CstRootNode;
use serde_json::{Map, Value};

pub(super) type Object = Map<String, Value>;

/// Lists are merged item by item only up to this length, since each item is looked for in the others.
const LONGEST_MERGED_LIST: usize = 2000;

pub(super) const WITH_COMMENTS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// Returns the text without its byte order mark, or `None` if it is not UTF-8. UTF-16 is not read:
/// the programs that use these files would not read it the same way.
pub(super) fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, is_malformed) = encoding_rs::UTF_8.decode_with_bom_removal(bytes);
    (!is_malformed).then_some(text)
}

/// An empty file has no settings. `None` if the text is no JSON object.
pub(super) fn parse(bytes: &[u8], has_comments: bool) -> Option<Object> {
    let text = &*decode(bytes)?;
    if text.trim_ascii().is_empty() {
        return Some(Object::new());
    }
    if !has_comments {
        return serde_json::from_str(text).ok();
    }
    // Parsers disagree on whether these end a comment, so a key after one could go unjudged.
    if text.replace("\r\n", "\n").contains(['\r', '\u{2028}', '\u{2029}', '\u{85}']) {
        return None;
    }
    let root = CstRootNode::parse(text, &WITH_COMMENTS).ok()?;
    match root.value().map(|value| value.to_serde_value()) {
        None => Some(Object::new()),
        Some(Some(Value::Object(object))) => Some(object),
        Some(_) => None,
    }
}

/// Each key that either has, once: those of `new`, and then those that only `old` has.
pub(super) fn keys_of_both<'a>(
    old: &'a Object,
    new: &'a Object,
) -> impl Iterator<Item = &'a String> {
    new.keys().chain(old.keys().filter(|key| !new.contains_key(*key)))
}

/// An absent value counts as an empty object.
pub(super) fn as_object(value: Option<&Value>) -> Option<Object> {
    value.map_or(Some(Object::new()), |value| value.as_object().cloned())
}

/// An absent value counts as an empty list.
pub(super) fn as_list(value: Option<&Value>) -> Option<&[Value]> {
    let list = value.map_or(Some(&[][..]), |value| Some(value.as_array()?));
    list.filter(|list| list.len() <= LONGEST_MERGED_LIST)
}
