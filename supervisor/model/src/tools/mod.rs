//! Turns a call of one of the agents' tools into the command that stands for it.

mod describe;
mod fields;
mod patch;
mod script;

pub(crate) use describe::edits_one_file;
pub(crate) use fields::Fields;
use patch::Patch;
use script::Script;

use crate::text::MAX_COMMAND;

/// The input of a custom tool. It is read in both ways, since the tool's name may come after it.
#[derive(Clone, Default)]
pub(crate) struct FreeText {
    patch: Patch,
    script: Script,
}

impl FreeText {
    pub(crate) fn read(&mut self, text: &[u8]) {
        self.patch.read(text);
        self.script.read(text);
    }
}

pub(crate) fn command(tool: &str, fields: &Fields, free: Option<&FreeText>) -> String {
    let mut command = match (tool, free) {
        ("apply_patch", Some(free)) => describe::line(tool, &free.patch.files()),
        ("exec", Some(free)) => free.script.command(),
        _ => describe::call(tool, fields),
    };
    command.truncate(command.floor_char_boundary(MAX_COMMAND));
    command
}
