//! Judging a change to an agent's or an editor's settings by `profiles/harmless-settings.toml`.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use super::json::{self, Object};

/// If the table could not be read, nothing would be harmless. A test shows that it can.
static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../../profiles/harmless-settings.toml")).unwrap_or_default()
});

#[derive(Default, Deserialize)]
struct Table {
    files: Vec<HarmlessKeys>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HarmlessKeys {
    names: Vec<PathBuf>,
    has_comments: bool,
    sections: Vec<String>,
    any: Vec<String>,
    text: Vec<String>,
    flag: Vec<String>,
    grow: Vec<String>,
    shrink: Vec<String>,
}

/// Whether only harmless keys differ in the file that is listed as `name`.
pub(super) fn is_harmless(name: &Path, before: &[u8], after: &[u8]) -> bool {
    let names_it = |keys: &&HarmlessKeys| keys.names.iter().any(|known| name.ends_with(known));
    let Some(keys) = TABLE.files.iter().find(names_it) else { return false };
    match (json::parse(before, keys.has_comments), json::parse(after, keys.has_comments)) {
        (Some(before), Some(after)) => keys.allow_object(&[], &before, &after),
        _ => false,
    }
}

impl HarmlessKeys {
    fn allow_object(&self, at: &[&str], before: &Object, after: &Object) -> bool {
        before.keys().chain(after.keys()).all(|key| {
            let (before, after) = (before.get(key), after.get(key));
            before == after || self.allow_value(&[at, &[key]].concat(), before, after)
        })
    }

    fn allow_value(&self, at: &[&str], before: Option<&Value>, after: Option<&Value>) -> bool {
        let is_in = |patterns: &[String]| {
            patterns.iter().any(|pattern| matches(pattern, at) && depth(pattern) == at.len())
        };
        if is_in(&self.any) {
            return true;
        }
        if is_in(&self.text) {
            return after.is_none_or(Value::is_string);
        }
        if is_in(&self.flag) {
            return after.is_none_or(Value::is_boolean);
        }
        if let (Some(before), Some(after)) = (json::as_list(before), json::as_list(after)) {
            let mut added = after.iter().filter(|item| !before.contains(item));
            if is_in(&self.grow) {
                return before.iter().all(|item| after.contains(item))
                    && added.all(|item| item.as_str().is_some_and(is_plain_permission_rule));
            }
            if is_in(&self.shrink) {
                return added.next().is_none();
            }
        }
        let (Some(before), Some(after)) = (json::as_object(before), json::as_object(after)) else {
            return false;
        };
        if is_in(&self.sections) {
            return self.allow_object(&[], &before, &after);
        }
        let all = [&self.sections, &self.any, &self.text, &self.flag, &self.grow, &self.shrink];
        let leads_on = |pattern: &String| matches(pattern, at) && depth(pattern) > at.len();
        all.into_iter().flatten().any(leads_on) && self.allow_object(at, &before, &after)
    }
}

fn depth(pattern: &str) -> usize {
    pattern.split('/').count()
}

/// Whether they agree as far as the shorter one goes.
fn matches(pattern: &str, keys: &[&str]) -> bool {
    pattern.split('/').zip(keys).all(|(part, key)| match part.strip_suffix('*') {
        Some(start) => key.starts_with(start),
        None => part == *key,
    })
}

/// A tool's name, or a simple pattern for a command or a file. A malformed rule could get the whole
/// file ignored.
fn is_plain_permission_rule(rule: &str) -> bool {
    let Some((tool, pattern)) = rule.split_once('(') else {
        return rule.starts_with(|first: char| first.is_ascii_uppercase())
            && rule.chars().all(|character| character.is_ascii_alphabetic());
    };
    let Some(pattern) = pattern.strip_suffix(')') else { return false };
    let pattern = match tool {
        "Bash" => pattern.strip_suffix(":*").unwrap_or(pattern),
        "Read" | "Edit" | "Write" => pattern,
        _ => return false,
    };
    let is_plain = |character: char| character.is_alphanumeric() || " *-./=_~".contains(character);
    !pattern.trim().is_empty() && pattern.chars().all(is_plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn harmless(name: &str, before: &str, after: &str) -> bool {
        is_harmless(Path::new(name), before.as_bytes(), after.as_bytes())
    }

    #[test]
    fn an_editors_settings_are_judged_key_by_key() {
        let before = "\u{feff}{\r\n// mine\r\n\"git.path\": \"/usr/bin/git\",\r\n}";
        let with = |more: &str| {
            let after = format!("{{\"git.path\": \"/usr/bin/git\", {more}\n}}");
            harmless(".vscode/settings.json", before, &after)
        };
        assert!(with(r#""editor.tabSize": 2, /* why */ "[rust]": {"editor.rulers": [100]},"#));
        for more in [
            r#""python.defaultInterpreterPath": "x""#,
            r#""[rust]": {"editor.defaultFormatter": "x"}"#,
            r#""editor": {"tabSize": 2}"#,
            r#""git.path": "x""#,
            r#""a.key.of.the.future": {}"#,
            "// hidden\r\"git.path\": \"x\"",
            "// hidden\u{2028}\"git.path\": \"x\"",
            "broken",
        ] {
            assert!(!with(more), "{more}");
        }
        assert!(!harmless(".vscode/settings.json", before, "{}"));
        assert!(!harmless(".vscode/tasks.json", "", "{}"));
    }

    #[test]
    fn claudes_rules_may_only_tighten() {
        let before = r#"{"permissions": {"allow": ["Read"], "deny": ["WebFetch"]}}"#;
        let to = |after: &str| harmless("/a/.claude/settings.json", before, after);
        assert!(to(r#"{"model": "m", "permissions": {"deny": ["WebFetch", "Bash(curl:*)"]}}"#));
        for after in [
            r#"{"permissions": {"allow": ["Read"]}}"#,
            r#"{"permissions": {"allow": ["Read", "Bash"], "deny": ["WebFetch"]}}"#,
            r#"{"permissions": {"deny": ["WebFetch", "Bash(:*x"]}}"#,
            r#"{"permissions": {"deny": ["WebFetch"]}, "model": 5}"#,
            r#"{"permissions": {"deny": ["WebFetch"]}, "hooks": {}}"#,
            r#"{"permissions": {"deny": ["WebFetch"]}} // Claude could not read this"#,
            "",
        ] {
            assert!(!to(after), "{after}");
        }
    }
}
