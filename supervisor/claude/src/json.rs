//! JSON as Claude reads it.

use std::borrow::Cow;

use crate::Object;

/// `None` if the text is not a JSON object.
pub(crate) fn parse_object(bytes: &[u8]) -> Option<Object> {
    // Claude reads settings in UTF-16 too, if they have a byte order mark.
    let text = encoding_rs::UTF_8.decode(bytes).0;
    serde_json::from_str(&without_lone_surrogates(&text)).ok()
}

/// JavaScript writes half of a surrogate pair where it has cut a text short. No Rust string can hold that.
fn without_lone_surrogates(text: &str) -> Cow<'_, str> {
    let unit_at = |start: usize| {
        u16::from_str_radix(text.get(start..start + 6)?.strip_prefix("\\u")?, 16).ok()
    };
    let mut mended = Cow::Borrowed(text);
    let mut next = 0;
    for start in memchr::memchr_iter(b'\\', text.as_bytes()) {
        if start < next {
            continue;
        }
        next = start + 2;
        match (unit_at(start), unit_at(start + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => next = start + 12,
            (Some(0xd800..=0xdfff), _) => {
                mended.to_mut().replace_range(start..start + 6, "\\ufffd")
            }
            _ => {}
        }
    }
    mended
}

#[cfg(test)]
mod tests {
    #[test]
    fn half_a_surrogate_pair_spoils_only_itself() {
        let parsed =
            super::parse_object(br#"{"a": "\ud83d \ud83d\ude00 \ude00 \\ud83d"}"#).unwrap();
        assert_eq!(parsed["a"], "\u{fffd} \u{1f600} \u{fffd} \\ud83d");
    }
}
