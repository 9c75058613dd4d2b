//! Reading each kind of settings file into keys and values, as its tool does.

use serde::Deserialize;
use serde_json::{Value, json};

use super::json::{self, Object};
use super::plain_values;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Syntax {
    #[default]
    Json,
    JsonWithComments,
    Toml,
    /// A toolchain's name on one line, or else TOML.
    RustToolchain,
    /// Each line has a tool's name and its versions.
    ToolVersions,
}

impl Syntax {
    /// An empty file has no settings. `None` if it is not certain what the tool would read.
    pub(super) fn parse(self, bytes: &[u8]) -> Option<Object> {
        match self {
            Self::Json => json::parse(bytes, false),
            Self::JsonWithComments => json::parse(bytes, true),
            Self::Toml => toml::from_str(&json::decode(bytes)?).ok(),
            Self::RustToolchain => parse_rust_toolchain(&json::decode(bytes)?),
            Self::ToolVersions => parse_tool_versions(&json::decode(bytes)?),
        }
    }
}

fn parse_rust_toolchain(text: &str) -> Option<Object> {
    if text.lines().count() == 1 {
        return Some(Object::from_iter([("toolchain".into(), json!({"channel": text.trim()}))]));
    }
    toml::from_str(text).ok()
}

fn parse_tool_versions(text: &str) -> Option<Object> {
    // mise renders the whole file before it reads it, comments included.
    if plain_values::has_template(text) {
        return None;
    }
    let mut tools = Object::new();
    for line in text.lines() {
        let line = line.split_once('#').map_or(line, |(before_comment, _)| before_comment);
        let mut words = line.split_ascii_whitespace();
        let Some(tool) = words.next() else { continue };
        // A reader may take either of two lines for one tool, so neither can be left unjudged.
        if tools.insert(tool.into(), words.collect::<Value>()).is_some() {
            return None;
        }
    }
    Some(tools)
}
