//! Hides variables and headers in settings that are written on a command line.
//!
//! An MCP server's token may have any name, so every value goes, whatever it is called.

use serde_json::Value;

use super::marker;

/// A key that ends so, in any case, holds variables or headers.
const TABLES: [&str; 3] = ["env", "environment", "headers"];

/// JSON may be quoted inside JSON. Past this depth, a string is only searched as text.
const DEEPEST_QUOTING: usize = 4;

/// Each is followed by `NAME=VALUE` or `NAME: VALUE`. `claude mcp add` takes any number of those.
const PAIR_OPTIONS: [&str; 4] = ["-e", "-H", "--env", "--header"];

pub(super) fn hide(words: &[String]) -> Vec<String> {
    let adds_a_server = words.windows(2).any(|pair| pair[0] == "mcp" && pair[1] == "add");
    let mut pairs = Pairs::default();
    let hide_word = |word: &String| {
        let pair = pairs.hide(word).filter(|_| adds_a_server);
        pair.or_else(|| hide_dotted(word)).unwrap_or_else(|| hide_in_text(word, 0))
    };
    words.iter().map(hide_word).collect()
}

/// Follows the arguments that define or start a server, word by word.
#[derive(Default)]
struct Pairs {
    is_in_list: bool,
}

impl Pairs {
    /// Returns `None` if the word is no variable or header.
    fn hide(&mut self, word: &str) -> Option<String> {
        if word.starts_with('-') {
            self.is_in_list = PAIR_OPTIONS.iter().any(|option| word.starts_with(option));
        }
        let start = if word.starts_with("--") { word.find('=')? + 1 } else { 0 };
        let end = start + word[start..].find(['=', ':']).filter(|_| self.is_in_list)?;
        Some(format!("{}{}", &word[..=end], marker("value")))
    }
}

/// Codex takes one setting as `mcp_servers.NAME.env.KEY=VALUE`.
fn hide_dotted(word: &str) -> Option<String> {
    let setting = word.strip_prefix("--config=").unwrap_or(word);
    let (key, value) = setting.split_once('=').filter(|(key, _)| !key.contains(' '))?;
    let kept = word.strip_suffix(value)?;
    key.rsplit('.').skip(1).any(is_table).then(|| format!("{kept}{}", marker("value")))
}

fn is_table(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    TABLES.iter().any(|table| key.ends_with(table))
}

/// The text may be JSON, an option with JSON as its value, or a script.
fn hide_in_text(mut text: &str, depth: usize) -> String {
    let mut shown = String::new();
    while depth < DEEPEST_QUOTING
        && let Some(start) = text.find('{')
        && start_of_table(&text[..=start]).is_none()
        && let Some((original, length)) = leading_json(&text[start..])
    {
        let (done, rest) = text.split_at(start + length);
        let mut settings = original.clone();
        hide_in_json(&mut settings, false, depth);
        // Of two tables with one name, the parser has kept only the last.
        if settings == original && start_of_table(done).is_none() {
            shown += done;
        } else {
            shown += &format!("{}{settings}", &done[..start]);
        }
        text = rest;
    }
    // Under a shell's quoting, or in broken JSON, there is no telling where the table ends.
    match start_of_table(text) {
        Some(start) => shown + &text[..start] + &marker("value"),
        None => shown + text,
    }
}

/// Also returns the length of its text.
fn leading_json(text: &str) -> Option<(Value, usize)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    Some((values.next()?.ok()?, values.byte_offset()))
}

fn hide_in_json(value: &mut Value, is_in_table: bool, depth: usize) {
    match value {
        Value::Object(entries) => {
            for (key, inner) in entries {
                hide_in_json(inner, is_in_table || is_table(key), depth);
            }
        }
        Value::Array(items) => {
            let mut pairs = Pairs::default();
            for item in items {
                if let Some(pair) = item.as_str().and_then(|word| pairs.hide(word)) {
                    *item = pair.into();
                }
                hide_in_json(item, is_in_table, depth);
            }
        }
        _ if is_in_table => *value = marker("value").into(),
        Value::String(text) => *text = hide_in_text(text, depth + 1),
        _ => {}
    }
}

/// Where the first table's content begins, under any amount of a shell's quoting.
fn start_of_table(text: &str) -> Option<usize> {
    let is_quoting = |character: char| character.is_whitespace() || "\"'\\".contains(character);
    let text = text.to_ascii_lowercase();
    let keys = TABLES.iter().flat_map(|table| text.match_indices(table));
    keys.filter_map(|(at, key)| {
        let rest =
            text[at + key.len()..].trim_start_matches(is_quoting).strip_prefix([':', '='])?;
        let content = rest.trim_start_matches(is_quoting).strip_prefix(['{', '['])?;
        Some(text.len() - content.len())
    })
    .min()
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_value_is_left_in_any_form() {
        for line in [
            r#"--mcp-config|{"mcpServers":{"kept":{"env":{"A":"plum"},"headers":{"B":"plum"}}}}"#,
            r#"--settings={"kept":1,"\u0065nv":{"A":["plum"]}}"#,
            r#"--agents|{"kept":{"args":["{\"env\":{\"A\":\"plum\"}}"]}}"#,
            r#"{"kept":1,"env":{"A":"plum"},"env":{}}"#,
            r#"sh|-c|kept --mcp-config "{\"env\" : {\"A\":\"} plum\"}}" -p go"#,
            r#"-c|kept.http_headers={"A":"plum"}"#,
            r#"sh|-c|a --settings '{"env":{"A":"plum"}}' --mcp-config '{"env":{"B":"plum"}}' kept"#,
            r#"{"kept":{"args":["run","-e","A=plum","--header","B: plum"]}}"#,
            "-c|kept.env.A=plum|--config=kept.http_headers.B=plum",
            "mcp|add|kept|-e|A=plum|B=plum|--header=C: plum|-HD:plum",
        ] {
            let words: Vec<String> = line.split('|').map(Into::into).collect();
            let shown = super::hide(&words).join("|");
            assert!(shown.contains("kept") && !shown.contains("plum"), "{shown}");
        }
        let plain = ["env", "A=b", "-e", "c:d", r#"{"z": 1, "a": "env"}"#].map(String::from);
        assert_eq!(super::hide(&plain), plain);
    }
}
