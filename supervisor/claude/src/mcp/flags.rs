//! The servers in `--mcp-config`, where the SDKs put theirs.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use pinfold_agent::names_a_descriptor;
use pinfold_policy::Origin;
use serde_json::Value;

use super::{Author, Carrier};
use crate::{CommandLine, json};

const FLAG: &str = "--mcp-config";
const ORIGIN: Origin = Origin::Automatic("stand-ins for your MCP servers' credentials");

impl Carrier<'_, '_> {
    /// Puts stand-ins in the JSON among the `arguments`, and in the files that they name.
    pub(crate) fn carry_flags(&mut self, arguments: &mut [OsString], start: &Path) {
        let given: Vec<OsString> =
            CommandLine::read(arguments).values(&[FLAG]).into_iter().map(OsString::from).collect();
        for (index, value) in given.iter().enumerate() {
            let scope = format!("flag {index}");
            if let Some(changed) = self.carry_text(value.as_encoded_bytes(), &scope) {
                let joined = [OsStr::new(FLAG), value].join(OsStr::new("="));
                for word in arguments.iter_mut().filter(|it| [value, &joined].contains(&&**it)) {
                    let flag = if word == value { String::new() } else { format!("{FLAG}=") };
                    *word = format!("{flag}{changed}").into();
                }
                continue;
            }
            // A file that a session could have written must not choose where a credential goes.
            let path = self.view.caller.absolute(Path::new(value), start);
            if !names_a_descriptor(&path)
                && let Some(real) = self.view.trusted_file(&path)
                && self.view.shows(&real)
                && let Ok(text) = self.view.fs_cache.read(&real)
                && let Some(changed) = self.carry_text(&text, &scope)
            {
                self.view.cover(&real, changed, &ORIGIN);
            }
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
