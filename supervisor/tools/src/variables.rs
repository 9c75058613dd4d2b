//! A tool's variables, which are judged as the settings in its files are.

use pinfold_policy::environment::steers_a_loader;
use pinfold_policy::profile::Tool;
use pinfold_policy::registries::RegistryKind;

use crate::context::Context;
use crate::formats::{bundler, cargo, npm, uv, yarn};
use crate::names::{self, Meaning};
use crate::reader::Reader;

pub(crate) fn pass(context: &mut Context<'_, '_>, tool: &Tool) {
    let caller = context.view.caller;
    for (name, value) in &caller.variables {
        let (Some(name), Some(value)) = (name.to_str(), value.to_str()) else { continue };
        if !tool.variables.iter().any(|pattern| pattern.matches(name))
            || context.session.handled.contains(&name)
            || steers_a_loader(name)
            || names_a_file(tool, name)
        {
            continue;
        }
        let mut reader = Reader::of_variable(context, tool, name);
        let passed = judge(&mut reader, name, value);
        reader.finish();
        if let Some(passed) = passed {
            // What the user asked for by name wins.
            context.variables.entry(name.into()).or_insert(passed.into());
        }
    }
    tell_of_the_missed(context, tool);
}

/// These do not pass, and a program that lacks one may quietly do something else.
fn tell_of_the_missed(context: &Context<'_, '_>, tool: &Tool) {
    for (name, value) in &context.view.caller.variables {
        let text = name.to_string_lossy();
        if tool.missed.iter().any(|it| it.matches(&text)) && !context.variables.contains_key(name) {
            context.view.note_missed_variable(name, value);
        }
    }
}

/// The session finds the copy of such a file at its usual place.
fn names_a_file(tool: &Tool, name: &str) -> bool {
    tool.files.iter().flat_map(|row| &row.paths).any(|path| path.variable() == Some(name))
}

fn judge(reader: &mut Reader<'_, '_, '_>, name: &str, value: &str) -> Option<String> {
    let upper = name.to_ascii_uppercase();
    if ["NPM_", "PNPM_", "YARN_"].iter().any(|start| upper.starts_with(start)) {
        reader.kind = RegistryKind::Npm;
    }
    if let Some((_, key)) = name.split_once("_//") {
        npm::login_in_variable(reader, key, value);
        return None;
    }
    if upper == "NPM_CONFIG_PREFIX" {
        reader.context.found.npm_prefix = Some(reader.path(value));
    }
    if name.starts_with("YARN_NPM_AUTH_") {
        return yarn::login_in_variable(reader, name);
    }
    if bundler::take_login(reader, name, value) {
        return None;
    }
    cargo::note_variable(reader, name, value);
    uv::note_variable(reader, name, value);
    match names::meaning(name) {
        // That no credential passes needs no notice.
        Meaning::Secret => None,
        meaning => reader.setting_as(meaning, name, value),
    }
}
