//! Paths, arguments and variables in JSON, whether or not they are UTF-8.
//!
//! None of them can hold a NUL, so that is the escape: each byte that is not UTF-8 is written as
//! a NUL and two hexadecimal digits. Ordinary text is unchanged.

use std::borrow::Borrow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An `OsString` that serde writes as a string.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OsText(pub OsString);

impl<T: AsRef<OsStr> + ?Sized> From<&T> for OsText {
    fn from(text: &T) -> Self {
        Self(text.as_ref().to_owned())
    }
}

impl Borrow<OsStr> for OsText {
    fn borrow(&self) -> &OsStr {
        &self.0
    }
}

impl Serialize for OsText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize(&self.0, serializer)
    }
}

impl<'de> Deserialize<'de> for OsText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize(deserializer).map(Self)
    }
}

/// For `#[serde(with = "os_text")]`.
pub fn serialize<S: Serializer>(text: &impl AsRef<OsStr>, to: S) -> Result<S::Ok, S::Error> {
    let bytes = text.as_ref().as_bytes();
    if let Ok(plain) = str::from_utf8(bytes)
        && !plain.contains('\0')
    {
        return to.serialize_str(plain);
    }
    let mut escaped = String::new();
    for chunk in bytes.utf8_chunks() {
        escaped.push_str(&chunk.valid().replace('\0', "\u{fffd}"));
        for byte in chunk.invalid() {
            escaped.push('\0');
            escaped.push_str(&hex::encode([*byte]));
        }
    }
    to.serialize_str(&escaped)
}

/// For `#[serde(with = "os_text")]`.
pub fn deserialize<'de, D: Deserializer<'de>, T: From<OsString>>(from: D) -> Result<T, D::Error> {
    let escaped = String::deserialize(from)?;
    if !escaped.contains('\0') {
        return Ok(OsString::from(escaped).into());
    }
    let mut parts = escaped.split('\0');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        let (byte, rest) = part
            .split_at_checked(2)
            .and_then(|(digits, rest)| Some((u8::from_str_radix(digits, 16).ok()?, rest)))
            .filter(|(byte, _)| !byte.is_ascii())
            .ok_or_else(|| D::Error::custom("a path, argument or variable cannot hold a NUL"))?;
        bytes.push(byte);
        bytes.extend(rest.as_bytes());
    }
    Ok(OsString::from_vec(bytes).into())
}

/// For a file's content, which may hold a NUL. What is not plain text is written as a NUL and then in hex.
pub mod content {
    use super::*;

    pub fn serialize<S: Serializer>(content: &OsText, to: S) -> Result<S::Ok, S::Error> {
        match content.0.to_str().filter(|plain| !plain.contains('\0')) {
            Some(plain) => to.serialize_str(plain),
            None => to.serialize_str(&format!("\0{}", hex::encode(content.0.as_bytes()))),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<OsText, D::Error> {
        let text = String::deserialize(from)?;
        let Some(digits) = text.strip_prefix('\0') else { return Ok(OsText(text.into())) };
        hex::decode(digits).map(|bytes| OsText(OsString::from_vec(bytes))).map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_bytes_survive(bytes in proptest::collection::vec(1..=255_u8, 0..40)) {
            let text = OsText(OsString::from_vec(bytes));
            let json = serde_json::to_string(&text).unwrap();
            prop_assert_eq!(serde_json::from_str::<OsText>(&json).unwrap(), text);
        }
    }

    #[test]
    fn a_nul_cannot_be_smuggled_in() {
        for json in [r#""a\u0000""#, r#""a\u000000""#, r#""a\u00002f""#] {
            assert!(serde_json::from_str::<OsText>(json).is_err(), "{json}");
        }
    }
}
