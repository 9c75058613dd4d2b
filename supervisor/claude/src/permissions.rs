//! "Don't ask again", which Claude writes to the project's `settings.local.json`.
//!
//! An answer that was given for a confined Claude must not reach one that runs outside. So it is
//! taken out of the project, and given to later sessions with the user's settings.

use std::path::Path;

use serde_json::Value;

use crate::settings::LOCAL_SETTINGS;
use crate::{Object, edit, extend_list};

/// The lists that Claude's questions add to.
const IN_PERMISSIONS: [&str; 4] = ["allow", "ask", "deny", "additionalDirectories"];
const AT_THE_TOP: [&str; 2] = ["enabledMcpjsonServers", "disabledMcpjsonServers"];

/// No person answers this much. The lists are searched item by item.
const LARGEST_FILE: usize = 64 << 10;
const MOST_REMEMBERED: usize = 2000;

pub(crate) fn is_answers_file(path: &Path) -> bool {
    path.ends_with(LOCAL_SETTINGS)
}

/// The answers that `change` adds to `earlier`, if it does nothing else.
pub(crate) fn added(earlier: &[u8], change: &[u8]) -> Option<Value> {
    if change.len() > LARGEST_FILE {
        return None;
    }
    let parse = |file: &[u8]| {
        if file.is_empty() { Some(Object::new()) } else { serde_json::from_slice(file).ok() }
    };
    let (mut earlier, mut change) = (parse(earlier)?, parse(change)?);
    let mut answers = take_lists(&mut earlier, &mut change, &AT_THE_TOP)?;
    let permissions = edit(&mut earlier, "permissions", |earlier| {
        edit(&mut change, "permissions", |change| take_lists(earlier, change, &IN_PERMISSIONS))
    })?;
    let is_something = !answers.is_empty() || !permissions.is_empty();
    answers.insert("permissions".into(), permissions.into());
    (earlier == change && is_something).then(|| answers.into())
}

/// Removes the lists from both, and returns what is new in them. `None` if something was dropped.
fn take_lists(earlier: &mut Object, change: &mut Object, keys: &[&str]) -> Option<Object> {
    let mut added = Object::new();
    for &key in keys {
        let list = |from: &mut Object| {
            from.remove(key).map_or(Some(Vec::new()), |list| list.as_array().cloned())
        };
        let (before, mut after) = (list(earlier)?, list(change)?);
        if !before.iter().all(|item| after.contains(item)) || !after.iter().all(Value::is_string) {
            return None;
        }
        after.retain(|item| !before.contains(item));
        if !after.is_empty() {
            added.insert(key.into(), after.into());
        }
    }
    Some(added)
}

/// Adds `answers` to some settings, or to earlier answers.
pub(crate) fn merge(settings: &mut Object, answers: &Value) {
    let add = |to: &mut Object, from: &Value, keys: &[&str]| {
        for (key, items) in keys.iter().filter_map(|key| Some((key, from[key].as_array()?))) {
            let room = MOST_REMEMBERED
                .saturating_sub(to.get(*key).and_then(Value::as_array).map_or(0, Vec::len));
            extend_list(to, key, items.iter().take(room).cloned());
        }
    };
    add(settings, answers, &AT_THE_TOP);
    edit(settings, "permissions", |to| add(to, &answers["permissions"], &IN_PERMISSIONS));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::added;

    #[test]
    fn only_added_answers_are_taken_for_answers() {
        let earlier = br#"{"model":"m","permissions":{"allow":["A"],"deny":["D"]}}"#;
        let more = br#"{"model":"m","permissions":{"allow":["A","B"],"deny":["D"]}}"#;
        assert_eq!(added(earlier, more), Some(json!({"permissions": {"allow": ["B"]}})));
        for change in [
            r#"{"model":"m","permissions":{"allow":["A","B"]}}"#,
            r#"{"model":"m","permissions":{"allow":["A","B"],"deny":["D"]},"hooks":{}}"#,
            r#"{"model":"m","permissions":{"allow":["A","B"],"deny":["D"],"defaultMode":"x"}}"#,
            "not JSON",
        ] {
            assert_eq!(added(earlier, change.as_bytes()), None, "{change}");
        }
    }
}
