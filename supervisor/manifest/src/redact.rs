//! `observability.redact`: which of a call's arguments are kept out of the record.

use serde_json::Value;

use crate::pattern::matches;
use crate::tools::argument_name;
use crate::{Arguments, World};

const MARKER: &str = "[redacted:manifest]";

impl World {
    /// The arguments as they may be recorded. A value is masked if a pattern matches it, or its
    /// dotted name such as `env.API_TOKEN`. The `patch` of a masked `path` is masked with it. Both
    /// also stand for arguments of the call's `input`, and are masked if one of those would be.
    pub fn redact(&self, arguments: &Arguments, input: &Value) -> Arguments {
        let mut kept = arguments.clone();
        for (name, value) in &mut kept {
            self.mask(name, value);
        }
        let mut hides_path = kept.get("path") != arguments.get("path");
        let mut hides_patch = false;
        let given = input.as_object().into_iter().flatten();
        for (name, value) in given.filter(|(name, _)| !arguments.contains_key(*name)) {
            let mut masked = value.clone();
            self.mask(name, &mut masked);
            hides_patch |= masked != *value;
            hides_path |= masked != *value && argument_name(name) == "path";
        }
        for (name, is_hidden) in [("path", hides_path), ("patch", hides_path || hides_patch)] {
            if let Some(value) = kept.get_mut(name).filter(|_| is_hidden) {
                *value = MARKER.into();
            }
        }
        kept
    }

    fn mask(&self, name: &str, value: &mut Value) {
        let is_listed = |text: &str| self.manifest.redact.iter().any(|it| matches(it, text));
        if is_listed(name) || value.as_str().is_some_and(is_listed) {
            *value = MARKER.into();
        }
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask(name, item)),
            Value::Object(fields) => {
                fields.iter_mut().for_each(|(key, it)| self.mask(&format!("{name}.{key}"), it));
            }
            _ => {}
        }
    }
}
