//! Reading and merging files of settings in JSON, which editors allow to have comments.

use std::borrow::Cow;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use serde_json::{Map, Value};

use super::{Format, OnConflict};

pub(super) type Object = Map<String, Value>;

/// Lists are merged item by item only up to this length, since each item is looked for in the others.
const LONGEST_MERGED_LIST: usize = 2000;

/// The lists in this object of an agent's settings are sets of rules.
const PERMISSIONS: &str = "permissions";

const WITH_COMMENTS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// Returns the text without its byte order mark, or `None` if it is not UTF-8. UTF-16 is not read:
/// the programs that use these files would not read it the same way.
pub(super) fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, is_malformed) = encoding_rs::UTF_8.decode_with_bom_removal(bytes);
    (!is_malformed).then_some(text)
}

/// An empty file has no settings. `None` if the text is no JSON object.
pub(super) fn parse(bytes: &[u8], has_comments: bool) -> Option<Object> {
    let text = &*decode(bytes)?;
    if text.trim_ascii().is_empty() {
        return Some(Object::new());
    }
    if !has_comments {
        return serde_json::from_str(text).ok();
    }
    // Parsers disagree on whether these end a comment, so a key after one could go unjudged.
    if text.replace("\r\n", "\n").contains(['\r', '\u{2028}', '\u{2029}', '\u{85}']) {
        return None;
    }
    let root = CstRootNode::parse(text, &WITH_COMMENTS).ok()?;
    match root.value().map(|value| value.to_serde_value()) {
        None => Some(Object::new()),
        Some(Some(Value::Object(object))) => Some(object),
        Some(_) => None,
    }
}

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
        merge_objects(&target, "", [&self.base, &self.ours, &self.theirs], on_conflict)?;
        Some(format!("{mark}{root}").into_bytes())
    }
}

/// `name` is the key that the objects have in their parents.
fn merge_objects(
    target: &CstObject,
    name: &str,
    [base, ours, theirs]: [&Object; 3],
    on_conflict: OnConflict,
) -> Option<()> {
    // With `KeepOurs`, each item that they removed must go, wherever it now is. It may be a session's hook.
    let has_sets = name == PERMISSIONS || on_conflict == OnConflict::KeepOurs;
    let removed = base.keys().filter(|key| !theirs.contains_key(*key));
    for key in theirs.keys().chain(removed) {
        let (base, ours, theirs) = (base.get(key), ours.get(key), theirs.get(key));
        if theirs == base || theirs == ours {
            continue;
        }
        remove_overridden(target, key);
        // An object is changed key by key, so that its order, comments and layout stay.
        let are_objects = [ours, theirs].iter().all(|it| it.is_some_and(Value::is_object));
        if ours == base && !are_objects {
            set(target, key, theirs);
        } else if theirs.is_none() && on_conflict == OnConflict::Fail {
            return None;
        } else if let Some(Value::Object(ours)) = ours
            && let (Some(base), Some(theirs)) = (as_object(base), as_object(theirs))
        {
            merge_objects(&target.object_value(key)?, key, [&base, ours, &theirs], on_conflict)?;
        } else if let Some(merged) = merge_lists([base, ours, theirs], has_sets) {
            set(target, key, Some(&merged));
        } else if on_conflict == OnConflict::Fail {
            return None;
        }
    }
    Some(())
}

/// `None` if they are not lists, or conflict. Order counts unless they are sets, as it does among arguments.
fn merge_lists([base, ours, theirs]: [Option<&Value>; 3], are_sets: bool) -> Option<Value> {
    let (base, ours, theirs) = (as_list(base)?, as_list(Some(ours?))?, as_list(theirs)?);
    if are_sets {
        let kept = ours.iter().filter(|item| theirs.contains(item) || !base.contains(item));
        let added = theirs.iter().filter(|item| !base.contains(item) && !ours.contains(item));
        return Some(kept.chain(added).cloned().collect());
    }
    // A hook or a task that both have added is wanted once. A word such as `-e` may be wanted twice.
    let (added_by_both, theirs): (Vec<Value>, Vec<Value>) =
        theirs.iter().cloned().partition(|item| ours.contains(item) && !base.contains(item));
    if !added_by_both.iter().all(Value::is_object) {
        return None;
    }
    let [base, ours, theirs] = [base, ours, &theirs].map(|list| {
        list.iter().flat_map(|item| format!("{item}\n").into_bytes()).collect::<Vec<_>>()
    });
    let merged = Format::Lines.merge(&base, &ours, &theirs, OnConflict::Fail)?;
    serde_json::Deserializer::from_slice(&merged).into_iter::<Value>().map(Result::ok).collect()
}

/// The tools take the last copy of a key, and an edit finds the first.
fn remove_overridden(target: &CstObject, key: &str) {
    let has_the_key = |property: &CstObjectProp| {
        property.name().is_some_and(|name| name.decoded_value().is_ok_and(|name| name == key))
    };
    let copies = target.properties().into_iter().filter(has_the_key);
    copies.rev().skip(1).for_each(CstObjectProp::remove);
}

/// An absent value counts as an empty object.
pub(super) fn as_object(value: Option<&Value>) -> Option<Object> {
    value.map_or(Some(Object::new()), |value| value.as_object().cloned())
}

/// An absent value counts as an empty list.
pub(super) fn as_list(value: Option<&Value>) -> Option<&[Value]> {
    let list = value.map_or(Some(&[][..]), |value| Some(value.as_array()?));
    list.filter(|list| list.len() <= LONGEST_MERGED_LIST)
}

fn set(target: &CstObject, key: &str, value: Option<&Value>) {
    match (target.get(key), value) {
        (Some(property), Some(value)) => property.set_value(input(value)),
        (Some(property), None) => property.remove(),
        (None, Some(value)) => drop(target.append(key, input(value))),
        (None, None) => {}
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(object) => CstInputValue::Object(
            object.iter().map(|(key, value)| (key.clone(), input(value))).collect(),
        ),
    }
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
            let users = Format::Json.merge(planted, saved, accepted, OnConflict::KeepOurs).unwrap();
            let users = String::from_utf8(users).unwrap();
            assert!(users.contains("mine") && !users.contains("planted"), "{users}");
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
