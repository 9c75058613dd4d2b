//! The servers in `--mcp-config`, where the SDKs put theirs.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use pinfold_agent::{WITH_STAND_INS, names_a_descriptor};
use pinfold_policy::Resolved;
use serde_json::Value;

use super::{Author, Carrier, has_a_literal_key};
use crate::{CommandLine, json, object};

const FLAG: &str = "--mcp-config";

impl Carrier<'_, '_> {
    /// Puts stand-ins in the JSON among the `arguments`, and in the files that they name.
    pub(crate) fn carry_flags(&mut self, arguments: &mut [OsString], start: &Path) {
        let given: Vec<OsString> =
            CommandLine::read(arguments).values(&[FLAG]).into_iter().map(OsString::from).collect();
        let mut files = BTreeSet::new();
        for (index, value) in given.iter().enumerate() {
            let scope = format!("flag {index}");
            let path = self.view.caller.absolute(Path::new(value), start);
            if let Some(changed) = self.carry_text(value.as_encoded_bytes(), &scope) {
                let changed =
                    CommandLine::read(arguments).with_value_replaced(FLAG, value, &changed);
                arguments.clone_from_slice(&changed);
            } else if !names_a_descriptor(&path) && files.insert(self.view.fs_cache.locate(&path)) {
                self.carry_file(&path, &scope);
            }
        }
    }

    fn carry_file(&mut self, path: &Path, scope: &str) {
        // A cover would keep the session from editing a file that it can write, and its git would commit the stand-ins.
        let is_beyond_its_reach =
            |found: &Resolved| !self.view.is_tainted(found) && !self.view.is_kept_back(&found.real);
        let Some(Resolved { real, .. }) =
            self.view.fs_cache.resolve(path).ok().filter(is_beyond_its_reach)
        else {
            return self.tell_of_keys_in(path);
        };
        // `--settings` may have covered the same file.
        if let Some(text) = self.view.content_seen_at(&real)
            && let Some(changed) = self.carry_text(&text, scope)
        {
            self.view.cover(&real, changed, &WITH_STAND_INS);
        }
    }

    fn tell_of_keys_in(&self, path: &Path) {
        let real = self.view.fs_cache.locate(path);
        let file = object(&self.view.content_seen_at(&real).unwrap_or_default());
        let servers = file.get("mcpServers").and_then(Value::as_object);
        let mut servers = servers.into_iter().flatten().filter_map(|(_, it)| it.as_object());
        if servers.any(has_a_literal_key) {
            let path = self.view.caller.show(path);
            self.view.tell_once(format!(
                "the session can read the keys in {path}, which are not brokered since it can write that file\n  move the file out of the workspace, and out of what you grant for writing"
            ));
        }
    }

    /// `None` if nothing in it changes.
    fn carry_text(&mut self, text: &[u8], scope: &str) -> Option<String> {
        let mut whole = json::parse_object(text)?;
        let servers = whole.get_mut("mcpServers")?;
        let carried = Value::from(self.carry(servers, scope, Author::Caller));
        (std::mem::replace(servers, carried.clone()) != carried)
            .then(|| Value::from(whole).to_string())
    }
}
