//! `observability.redact`: which of a call's arguments are kept out of the record.

use serde_json::Value;

use crate::pattern::matches;
use crate::{Arguments, World};

const MARKER: &str = "[redacted:manifest]";

impl World {
    /// The arguments as they may be recorded. A value is masked if a pattern matches it, or its
    /// dotted name such as `env.API_TOKEN`. The `patch` of a masked `path` is masked with it.
    pub fn redact(&self, arguments: &Arguments) -> Arguments {
        let mut kept = arguments.clone();
        for (name, value) in &mut kept {
            self.mask(name, value);
        }
        if kept.get("path") != arguments.get("path")
            && let Some(patch) = kept.get_mut("patch")
        {
            *patch = MARKER.into();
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
