//! Changing values in a file of JSON, and leaving its comments and layout as they are.

use jsonc_parser::cst::{CstArray, CstInputValue, CstObject, CstObjectProp};
use serde_json::Value;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::json::{Object, as_list, keys_of_both};

/// Removing one copy of a key takes a step for every other key.
const MOST_COPIES: usize = 8;

/// Makes `target`, which holds `old`, hold `new`. `None` if a key is repeated too often.
pub(super) fn update_object(target: &CstObject, old: &Object, new: &Object) -> Option<()> {
    for key in keys_of_both(old, new).filter(|key| old.get(*key) != new.get(*key)) {
        remove_overridden(target, key)?;
        match (old.get(key), new.get(key)) {
            (Some(Value::Object(old)), Some(Value::Object(new))) => {
                update_object(&target.object_value(key)?, old, new)?;
            }
            (Some(old), Some(new)) => match as_list(Some(old)).zip(as_list(Some(new))) {
                Some((old, new)) => update_list(&target.array_value(key)?, old, new)?,
                None => target.get(key)?.set_value(input(new)),
            },
            (None, Some(new)) => drop(target.append(key, input(new))),
            (_, None) => target.get(key)?.remove(),
        }
    }
    Some(())
}

fn update_list(target: &CstArray, old: &[Value], new: &[Value]) -> Option<()> {
    let [old_texts, new_texts] =
        [old, new].map(|list| list.iter().map(Value::to_string).collect::<Vec<_>>());
    let elements = target.elements();
    for step in capture_diff_slices(Algorithm::Myers, &old_texts, &new_texts) {
        let (tag, removed, added) = step.as_tag_tuple();
        if tag == DiffTag::Equal {
            continue;
        }
        let elements = elements.get(removed.clone())?;
        if let ([element], [Value::Object(old)], [Value::Object(new)]) =
            (elements, &old[removed], &new[added.clone()])
        {
            update_object(&element.as_object()?, old, new)?;
            continue;
        }
        elements.iter().for_each(|element| element.clone().remove());
        for index in added {
            target.insert(index, input(&new[index]));
        }
    }
    Some(())
}

/// The tools take the last copy of a key, and an edit finds the first.
fn remove_overridden(target: &CstObject, key: &str) -> Option<()> {
    let mut copies = target.properties();
    copies.retain(|property| property.decoded_name().is_some_and(|name| name == key));
    copies.pop();
    (copies.len() < MOST_COPIES).then(|| copies.into_iter().for_each(CstObjectProp::remove))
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
    use jsonc_parser::cst::CstRootNode;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::autorun::json::{WITH_COMMENTS, parse};

    fn object() -> impl Strategy<Value = Object> {
        let in_an_object =
            |value| prop::collection::btree_map("[a-c]", value, 0..4).prop_map(Object::from_iter);
        let value = (0..3).prop_map(Value::from).prop_recursive(3, 24, 5, move |inner| {
            let list = prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from);
            prop_oneof![list, in_an_object(inner).prop_map(Value::from)]
        });
        in_an_object(value.boxed())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(1000) })]

        #[test]
        fn any_object_can_be_edited_into_any_other(old in object(), new in object(), is_pretty: bool) {
            let value = Value::from(old.clone());
            let text = if is_pretty { format!("{value:#}") } else { value.to_string() };
            let root = CstRootNode::parse(&text, &WITH_COMMENTS).unwrap();
            update_object(&root.object_value().unwrap(), &old, &new).unwrap();
            prop_assert_eq!(parse(root.to_string().as_bytes(), false), Some(new));
        }
    }
}
