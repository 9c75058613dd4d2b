//! What pinfold reads and changes in Claude's traffic with its API, for a session with a manifest.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Deserializer, Value};

pub(crate) const SETTINGS: &str = "/api/claude_code/settings";

/// An organisation's server-managed settings take the place of the files, hook and all, unless they
/// say that the two are merged.
pub(crate) fn merging_with_files(response: &[u8]) -> Option<Vec<u8>> {
    let mut response: Value = serde_json::from_slice(response).ok()?;
    let settings =
        response.get_mut("settings")?.as_object_mut().filter(|settings| !settings.is_empty())?;
    settings.insert("managedSourcesBehavior".into(), "merge".into());
    // These would turn the hook off from above.
    settings.retain(|key, _| key != "disableAllHooks" && !key.starts_with("policyHelper"));
    serde_json::to_vec(&response).ok()
}

/// A request without the MCP tools that are not `offered`. Only their servers know their names, so no
/// setting could list them.
pub(crate) fn without_mcp_tools(request: &[u8], offered: impl Fn(&str) -> bool) -> Option<Vec<u8>> {
    let mut request = members(request)?;
    let mut tools: Vec<Value> = serde_json::from_slice(request.get("tools")?).ok()?;
    tools.retain(|tool| {
        tool["name"].as_str().is_none_or(|name| !name.starts_with("mcp__") || offered(name))
    });
    let tools = serde_json::to_vec(&tools).ok()?;
    request.insert("tools".into(), &tools);
    let mut written = Vec::new();
    for (key, value) in request {
        written.push(if written.is_empty() { b'{' } else { b',' });
        serde_json::to_writer(&mut written, &key).ok()?;
        written.push(b':');
        written.extend(value);
    }
    written.push(b'}');
    Some(written)
}

/// The members of an object that has some, each value as it was written.
fn members(json: &[u8]) -> Option<BTreeMap<String, &[u8]>> {
    fn next<'a, T: DeserializeOwned>(rest: &mut &'a [u8], mark: &[u8]) -> Option<(T, &'a [u8])> {
        let text = rest.trim_ascii_start().strip_prefix(mark)?;
        let mut values = Deserializer::from_slice(text).into_iter();
        let (value, own);
        (value, (own, *rest)) = (values.next()?.ok()?, text.split_at(values.byte_offset()));
        Some((value, own))
    }

    let (mut members, mut rest) = (BTreeMap::new(), json);
    while rest.trim_ascii() != b"}" {
        let (key, _) = next(&mut rest, if members.is_empty() { b"{" } else { b"," })?;
        members.insert(key, next::<IgnoredAny>(&mut rest, b":")?.1);
    }
    Some(members)
}

#[cfg(test)]
mod tests {
    #[test]
    fn all_but_the_tools_passes_as_it_was_written() {
        let request = r#" { "a" :{"z":1.0,"b":"\ud800"}, "tools":[{"name":"mcp__x"}], "z":1 } "#;
        let amended = super::without_mcp_tools(request.as_bytes(), |_| false).unwrap();
        assert_eq!(amended, br#"{"a":{"z":1.0,"b":"\ud800"},"tools":[],"z":1}"#);
    }
}
