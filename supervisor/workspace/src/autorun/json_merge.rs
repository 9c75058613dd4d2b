//! Merging two changes to a file of settings in JSON.

use jsonc_parser::cst::CstRootNode;
use serde_json::Value;

use super::json::{Object, WITH_COMMENTS, as_list, as_object, decode, keys_of_both, parse};
use super::{Format, OnConflict, json_edit, withdrawal};

/// In the lists with these keys, order means nothing. Most are an agent's permissions.
const SETS: &str = "additionalDirectories allow ask cSpell.ignoreWords cSpell.words deny \
    disabledMcpjsonServers enabledMcpjsonServers recommendations unwantedRecommendations";

/// The three versions of a file, all of which could be read.
pub(super) struct Versions<'a> {
    ours_text: &'a str,
    base: Object,
    ours: Object,
    theirs: Object,
}

impl<'a> Versions<'a> {
    pub(super) fn read(base: &[u8], ours: &'a [u8], theirs: &[u8]) -> Option<Self> {
        Some(Self {
            ours_text: str::from_utf8(ours).ok()?,
            base: parse(base, true)?,
            ours: parse(ours, true)?,
            theirs: parse(theirs, true)?,
        })
    }

    /// Makes their changes in our text, whose comments and layout stay.
    pub(super) fn merge(&self, on_conflict: OnConflict) -> Option<Vec<u8>> {
        // Editing would give an empty file an object, even with nothing to put in it.
        if self.theirs == self.base {
            return Some(self.ours_text.into());
        }
        let text = &*decode(self.ours_text.as_bytes())?;
        let mark = &self.ours_text[..self.ours_text.len() - text.len()];
        let root = CstRootNode::parse(text, &WITH_COMMENTS).ok()?;
        let target = root.object_value_or_create()?;
        let merged = merge_objects([&self.base, &self.ours, &self.theirs], on_conflict)?;
        json_edit::update_object(&target, &self.ours, &merged)?;
        let edited = format!("{mark}{root}").into_bytes();
        // What reaches the user's file must mean exactly what was merged.
        (parse(&edited, true)? == merged).then_some(edited)
    }
}

fn merge_objects([base, ours, theirs]: [&Object; 3], on_conflict: OnConflict) -> Option<Object> {
    let mut merged = ours.clone();
    for key in keys_of_both(base, theirs) {
        let versions = [base, ours, theirs].map(|it| it.get(key));
        let value = match (merge_values(key, versions, on_conflict), on_conflict) {
            (Some(value), _) => value,
            (None, OnConflict::Fail | OnConflict::Withdraw) => return None,
            (None, OnConflict::TakeTheirs) => theirs.get(key).cloned(),
        };
        match value {
            Some(value) => merged.insert(key.clone(), value),
            None => merged.remove(key),
        };
    }
    Some(merged)
}

/// The outer `None` is a conflict, and the inner one a removal.
fn merge_values(
    key: &str,
    [base, ours, theirs]: [Option<&Value>; 3],
    on_conflict: OnConflict,
) -> Option<Option<Value>> {
    if theirs == base || theirs == ours {
        return Some(ours.cloned());
    }
    if ours == base {
        return Some(theirs.cloned());
    }
    let withdraws = on_conflict == OnConflict::Withdraw;
    if withdraws && !ours.is_some_and(has_parts) {
        let texts = [base, ours, theirs].map(|it| it.map(text_in).unwrap_or_default());
        return (!withdrawal::may_be_an_edit_of_planted(texts)).then(|| ours.cloned());
    }
    if theirs.is_none() && !withdraws {
        return None;
    }
    if let Value::Object(ours) = ours? {
        let merged = merge_objects([&as_object(base)?, ours, &as_object(theirs)?], on_conflict)?;
        return Some(Some(merged.into()));
    }
    let lists = [as_list(base)?, as_list(ours)?, as_list(theirs)?];
    if withdraws && may_have_edited_a_planted_item(lists) {
        return None;
    }
    let is_a_set = withdraws || SETS.split_ascii_whitespace().any(|name| name == key);
    let merged = if is_a_set { merge_sets(lists) } else { merge_lists(lists)? };
    Some(Some(merged.into()))
}

fn has_parts(value: &Value) -> bool {
    value.is_object() || value.is_array()
}

/// Each value in it on a line. The keys and the `type` are left out, since all hooks and tasks share them.
fn text_in(value: &Value) -> String {
    match value {
        Value::Object(object) => {
            object.iter().filter(|(key, _)| *key != "type").map(|(_, it)| text_in(it)).collect()
        }
        Value::Array(items) => items.iter().map(text_in).collect(),
        Value::String(text) => format!("{text}\n"),
        other => format!("{other}\n"),
    }
}

/// Items are compared whole. So if the user has edited one part of an item, the rest may be the session's.
fn may_have_edited_a_planted_item([planted, saved, accepted]: [&[Value]; 3]) -> bool {
    let only_in = |list: &[Value], other: &[Value]| -> String {
        let items = list.iter().filter(|it| !accepted.contains(it) && !other.contains(it));
        items.map(text_in).collect()
    };
    withdrawal::may_be_an_edit_of_planted([
        only_in(planted, saved),
        only_in(saved, planted),
        String::new(),
    ])
}

fn merge_sets([base, ours, theirs]: [&[Value]; 3]) -> Vec<Value> {
    let kept = ours.iter().filter(|item| theirs.contains(item) || !base.contains(item));
    let added = theirs.iter().filter(|item| !base.contains(item) && !ours.contains(item));
    kept.chain(added).cloned().collect()
}

/// For lists whose order counts, as that of arguments does. `None` if they conflict.
fn merge_lists(lists: [&[Value]; 3]) -> Option<Vec<Value>> {
    let [base, ours, theirs] = lists;
    // Hooks, tasks and the like are objects. One that both sides have added is wanted once.
    let has_only_gained = |list: &[Value]| {
        list.iter().all(Value::is_object) && base.iter().all(|it| list.contains(it))
    };
    merge_in_order(lists)
        .or_else(|| (has_only_gained(ours) && has_only_gained(theirs)).then(|| merge_sets(lists)))
}

fn merge_in_order(lists: [&[Value]; 3]) -> Option<Vec<Value>> {
    let [base, ours, theirs] =
        lists.map(|list| list.iter().map(|item| item.to_string() + "\n").collect::<String>());
    let lines = Format::Lines.merge(
        base.as_bytes(),
        ours.as_bytes(),
        theirs.as_bytes(),
        OnConflict::Fail,
    )?;
    let items = serde_json::Deserializer::from_slice(&lines).into_iter();
    let merged: Vec<Value> = items.collect::<Result<_, _>>().ok()?;
    // To a merge of lines, a moved item is a new one. It could come back after a removal, or come twice.
    let has_the_right_count = |item: &Value| {
        let count = |list: &[Value]| list.iter().filter(|other| *other == item).count();
        let [base, ours, theirs] = lists.map(count);
        count(&merged) == if ours == base { theirs } else { ours }
    };
    merged.iter().all(has_the_right_count).then_some(merged)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(versions: [&str; 3]) -> Option<String> {
        let [base, ours, theirs] = versions.map(str::as_bytes);
        let text = Versions::read(base, ours, theirs)?.merge(OnConflict::Fail)?;
        Some(Value::from(parse(&text, true)?).to_string())
    }

    #[test]
    fn a_list_keeps_its_order_unless_it_is_a_set() {
        let arguments = |name: &str, port: u8| format!(r#"{{"args":["{name}","--port",{port}]}}"#);
        let [base, ours, theirs] =
            [("a", 1), ("a", 2), ("b", 1)].map(|(name, port)| arguments(name, port));
        assert_eq!(merged([&base, &ours, &theirs]), Some(arguments("b", 2)));

        let rules = |list: &str| format!(r#"{{"permissions":{{"allow":[{list}]}}}}"#);
        assert_eq!(merged([&rules("1,2,3"), &rules("3,2"), &rules("1,3,4")]), Some(rules("3,4")));
    }

    #[test]
    fn two_changes_to_one_item_conflict_and_so_do_a_removal_and_an_edit() {
        let task =
            |command: &str| format!(r#"{{"tasks":[{{"label":"b","command":"{command}"}}]}}"#);
        assert_eq!(merged([&task("make"), &task("just"), &task("ninja")]), None);
        assert_eq!(merged([r#"{"b":{"c":1}}"#, r#"{"b":{"c":1,"env":2}}"#, "{}"]), None);
    }

    #[test]
    fn what_both_have_added_is_not_doubled() {
        let (both, ours) = (r#"{"l":[{"a":1}]}"#, r#"{"l":[{"a":1},{"b":2}]}"#);
        assert_eq!(merged(["{}", ours, both]).unwrap(), ours);
        assert_eq!(merged(["{}", r#"{"l":["-e","A"]}"#, r#"{"l":["-e","B"]}"#]), None);
    }

    #[test]
    fn a_planted_hook_is_taken_out_of_whatever_was_saved_over_it() {
        for versions in [
            [r#"{"h":{"a":["planted"]}}"#, r#"{"h":{"a":["planted"],"b":["mine"]}}"#, "{}"],
            [r#"{"h":["planted"]}"#, r#"{"h":["planted","mine"]}"#, "{}"],
            [r#"{"h":[1,"planted"]}"#, r#"{"h":["mine","planted"]}"#, r#"{"h":[1]}"#],
            [r#"{"h":[1,2,"planted"]}"#, r#"{"h":["planted",1,2,"mine"]}"#, r#"{"h":[1,2]}"#],
        ] {
            let [planted, saved, accepted] = versions.map(str::as_bytes);
            let users = Format::Json.merge(planted, saved, accepted, OnConflict::Withdraw).unwrap();
            let users = String::from_utf8(users).unwrap();
            assert!(users.contains("mine") && !users.contains("planted"), "{users}");
        }
    }

    #[test]
    fn a_planted_hook_does_not_become_the_users_when_they_edit_its_group() {
        let group =
            |matcher: &str, hooks: &str| format!(r#"{{"m":"{matcher}","hooks":[{hooks}]}}"#);
        let withdrawn = |groups: [String; 3]| {
            let texts = groups.map(|groups| format!(r#"{{"h":[{groups}]}}"#));
            let [planted, saved, accepted] = texts.each_ref().map(String::as_bytes);
            Format::Json.merge(planted, saved, accepted, OnConflict::Withdraw)
        };
        assert_eq!(withdrawn([group("a", "1,666"), group("b", "1,666"), group("a", "1")]), None);

        let beside = |matcher| [group(matcher, "1"), group("c", "666")].join(",");
        let users = withdrawn([beside("a"), beside("b"), group("a", "1")]).unwrap();
        assert_eq!(parse(&users, true).unwrap()["h"].to_string(), r#"[{"hooks":[1],"m":"b"}]"#);
    }

    #[test]
    fn an_item_that_one_side_moved_and_the_other_removed_is_a_conflict() {
        assert_eq!(merged([r#"{"l":[1,2,3]}"#, r#"{"l":[2,3]}"#, r#"{"l":[2,3,1]}"#]), None);
    }

    #[test]
    fn the_comments_in_a_list_stay() {
        let text = |first: &str, command: &str, last: &str| {
            format!(
                r#"{{"l": [{first}/* a */ {{"z": /* b */ 1, "command": "{command}"}}, 2{last}]}}"#
            )
        };
        for theirs in [text("0, ", "make", ""), text("", "just", "")] {
            let [base, ours] = [text("", "make", ""), text("", "make", ", /* c */ 3")];
            let [base, ours, theirs] = [&base, &ours, &theirs].map(String::as_bytes);
            let both = Format::Json.merge(base, ours, theirs, OnConflict::Fail).unwrap();
            let both = String::from_utf8(both).unwrap();
            assert!(
                ["/* a */", r#""z": /* b */ 1"#, "/* c */"].iter().all(|it| both.contains(it)),
                "{both}"
            );
        }
    }

    #[test]
    fn a_change_to_a_repeated_key_takes_effect() {
        let (base, ours) = (r#"{"a":1,"a":2}"#, r#"{"a":1,"a":2,"b":0}"#);
        assert_eq!(merged([base, ours, r#"{"a":1,"a":3}"#]).unwrap(), r#"{"a":3,"b":0}"#);
        assert_eq!(merged([base, ours, "{}"]).unwrap(), r#"{"b":0}"#);
    }

    #[test]
    fn an_empty_file_gets_an_object_only_if_something_is_merged_into_it() {
        let merge = |theirs: &[u8]| Versions::read(b"{}", b"", theirs)?.merge(OnConflict::Fail);
        assert_eq!(merge(b"{}"), Some(Vec::new()));
        assert!(parse(&merge(br#"{"a": 1}"#).unwrap(), true).unwrap().contains_key("a"));
    }
}
