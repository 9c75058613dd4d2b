//! Finding the values in an agent's local settings.

use jsonc_parser::ast::Value as Node;
use jsonc_parser::{CollectOptions, ParseOptions};
use pinfold_policy::secrets::holds_secret;

use super::format::{Format, Value};
use super::values;

/// With a stand-in in it, such a rule would no longer match, and the session would be the freer for it.
const RESTRICTING: [&str; 2] = ["deny", "ask"];

/// `None` if the text is not JSON.
pub(super) fn settings(text: &[u8]) -> Option<Vec<Value>> {
    let whole = str::from_utf8(text).ok()?;
    let text = whole.strip_prefix('\u{feff}').unwrap_or(whole);
    if text.trim().is_empty() {
        return Some(Vec::new());
    }
    // This refuses comments, which could hold anything, and a depth that would overflow the stack.
    serde_json::from_str::<serde_json::Value>(text).ok()?;
    let parsed =
        jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &ParseOptions::default());
    let mut found = Vec::new();
    visit(&parsed.ok()?.value?, "", "", &mut found);
    let mark = whole.len() - text.len();
    for value in &mut found {
        value.span = mark + value.span.start..mark + value.span.end;
    }
    Some(found)
}

fn visit(node: &Node<'_>, section: &str, key: &str, found: &mut Vec<Value>) {
    let is_a_variable = section == "env" || section == "headers";
    let (range, stand_in) = match node {
        Node::Object(object) => {
            for property in &object.properties {
                visit(&property.value, key, property.name.as_str(), found);
            }
            return;
        }
        Node::Array(array) => {
            return array.elements.iter().for_each(|element| visit(element, section, key, found));
        }
        Node::NumberLit(number) if is_a_variable => {
            (number.range, values::stand_in(key, number.value))
        }
        Node::StringLit(text) if is_a_variable => (text.range, values::stand_in(key, &text.value)),
        Node::StringLit(text) if !RESTRICTING.contains(&key) => (text.range, command(&text.value)),
        _ => return,
    };
    let stand_in = stand_in.map(|text| serde_json::Value::from(text).to_string());
    found.push(Value::new(&format!("{section}/{key}"), range.start..range.end, stand_in));
}

/// A hook, or a rule that was saved from a command, may have a key among its words.
fn command(text: &str) -> Option<String> {
    let has_a_secret = holds_secret(text) || text.split([' ', '(']).any(holds_secret);
    let masked = has_a_secret.then(|| Format::Shell.mask(text.as_bytes()))?;
    Some(String::from_utf8_lossy(&masked).into_owned()).filter(|masked| masked != text)
}
