//! JSON with comments, as agents write their settings.

use serde_json::Value;

use super::Node;

pub(crate) fn parse(text: &str) -> Option<Node> {
    let value: Option<Value> =
        jsonc_parser::parse_to_serde_value(text, &Default::default()).ok()?;
    Some(value.map_or(Node::Map(Vec::new()), node))
}

fn node(value: Value) -> Node {
    match value {
        Value::String(text) => Node::Text(text),
        Value::Array(items) => Node::List(items.into_iter().map(node).collect()),
        Value::Object(members) => {
            Node::Map(members.into_iter().map(|(key, it)| (key, node(it))).collect())
        }
        Value::Null => Node::Bare(String::new()),
        other => Node::Bare(other.to_string()),
    }
}
