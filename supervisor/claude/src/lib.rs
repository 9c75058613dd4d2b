//! All that pinfold knows of Claude Code: its flags, its settings, its login and its first run.
//!
//! The planner and the worker see it only as [`Claude`], through `pinfold-agent`.

mod agent;
mod all_settings;
mod api;
mod briefing;
mod command_line;
mod conversation;
mod crossing;
pub mod enforcement;
pub mod events;
mod first_run;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod hook;
mod ide;
mod json;
mod keychain;
pub mod login;
mod main_checkout;
mod mcp;
mod mock_api;
mod permissions;
mod provider;
mod provision;
mod scripts;
mod settings;
mod settings_flag;
mod setup;
pub mod stream;
mod tier;
mod unattended;
mod variables;

pub use agent::Claude;
pub use command_line::CommandLine;
use serde_json::{Map, Value};

type Object = Map<String, Value>;

/// The object in a JSON file. Anything else is an empty one.
fn object(bytes: &[u8]) -> Object {
    json::parse_object(bytes).unwrap_or_default()
}

/// Changes the object at `key`, in the place of whatever else may be there.
fn edit<T>(outer: &mut Object, key: &str, change: impl FnOnce(&mut Object) -> T) -> T {
    let mut inner = match outer.remove(key) {
        Some(Value::Object(inner)) => inner,
        _ => Object::new(),
    };
    let result = change(&mut inner);
    outer.insert(key.into(), inner.into());
    result
}

/// Adds to the list at `key` those of `items` that it lacks.
fn extend_list(outer: &mut Object, key: &str, items: impl IntoIterator<Item = Value>) {
    let mut list = outer.get(key).and_then(Value::as_array).cloned().unwrap_or_default();
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
    outer.insert(key.into(), list.into());
}

/// As Claude merges its settings: lists grow, objects merge, and other values are replaced.
fn merge(into: &mut Object, later: Object) {
    for (key, value) in later {
        match value {
            Value::Object(inner) => edit(into, &key, |into| merge(into, inner)),
            Value::Array(items) => extend_list(into, &key, items),
            other => drop(into.insert(key, other)),
        }
    }
}
