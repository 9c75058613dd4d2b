//! Reading and writing a tree as TOML. The order of keys is kept: to mise, it is the order of PATH.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Node, quoted};
use crate::text::Unusable;

pub(crate) fn parse(text: &str) -> Result<Node, Unusable> {
    let invalid = Unusable { why: "it is not valid TOML", fix: "mend it; its tool names the line" };
    Ok(table(DeTable::parse(text).map_err(|_| invalid)?.get_ref(), text))
}

fn table(read: &DeTable<'_>, text: &str) -> Node {
    let mut entries: Vec<_> = read.iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    let entries = entries.into_iter();
    Node::Map(entries.map(|(key, it)| (key.get_ref().to_string(), value(it, text))).collect())
}

fn value(read: &Spanned<DeValue<'_>>, text: &str) -> Node {
    match read.get_ref() {
        DeValue::String(string) => Node::Text(string.to_string()),
        DeValue::Array(items) => Node::List(items.iter().map(|item| value(item, text)).collect()),
        DeValue::Table(entries) => table(entries, text),
        _ => Node::Bare(text.get(read.span()).unwrap_or_default().into()),
    }
}

pub(crate) fn write(whole: &Node) -> String {
    let mut text = String::new();
    write_table(whole, &[], &mut text);
    text
}

fn write_table(node: &Node, path: &[String], text: &mut String) {
    let entries = node.entries();
    let is_a_table = |node: &Node| matches!(node, Node::Map(_));
    // Only the tables after the last value can have headers and keep their place.
    let values = entries.iter().rposition(|(_, node)| !is_a_table(node)).map_or(0, |last| last + 1);
    if !path.is_empty() && (values > 0 || entries.is_empty()) {
        text.extend(["[", &path.join("."), "]\n"]);
    }
    for (name, node) in &entries[..values] {
        text.extend([&key(name), " = ", &inline(node), "\n"]);
    }
    for (name, node) in &entries[values..] {
        write_table(node, &[path, &[key(name)]].concat(), text);
    }
}

fn inline(node: &Node) -> String {
    match node {
        Node::Text(text) => quoted(text),
        Node::Bare(text) => text.clone(),
        Node::List(items) => {
            format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", "))
        }
        Node::Map(entries) => {
            let pairs =
                entries.iter().map(|(name, node)| format!("{} = {}", key(name), inline(node)));
            format!("{{ {} }}", pairs.collect::<Vec<_>>().join(", "))
        }
    }
}

fn key(name: &str) -> String {
    let is_bare = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    if !name.is_empty() && name.bytes().all(is_bare) { name.into() } else { quoted(name) }
}

#[cfg(test)]
mod tests {
    use super::{parse, write};

    #[test]
    fn a_copy_has_the_same_values_in_the_same_order() {
        let text = "z = 0x1f # old\n[tools]\nnode = { version = '22' }\n'a:b' = [1.5, \"\\u007f\\n\"]\n\
            [[index]]\nurl = 'a'\n[[index]]\nwhen = 2020-01-02\n[b.c]\nd = true\n[empty]\n";
        let tree = parse(text).ok().unwrap();
        let copy = write(&tree);
        assert_eq!(copy.parse::<toml::Table>(), text.parse());
        assert_eq!(parse(&copy).ok(), Some(tree));
        assert!(copy.find("node") < copy.find("a:b") && !copy.contains("old"), "{copy}");
    }
}
