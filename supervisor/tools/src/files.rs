//! Finding a tool's files as the tool does, and supplying a copy of each.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use pinfold_policy::profile::{PathPattern, SettingsFile, SettingsFormat, Tool};
use pinfold_policy::{Kind, View, printable};

use crate::context::{Context, ORIGIN};
use crate::formats;
use crate::reader::Reader;
use crate::text::{self, Unusable};

pub(crate) fn copy_all(context: &mut Context<'_, '_>, tool: &Tool) {
    let mut unread = BTreeSet::new();
    let mut read = BTreeSet::new();
    for row in &tool.files {
        let Some((pattern, path)) = choose(context.view, row) else { continue };
        let sources = context.view.fs_cache.expand(&path);
        let mut has_a_file = false;
        for source in sources {
            let Some(at) = place_inside(context, row, pattern, &source) else { continue };
            has_a_file |= copy(context, tool, row.format, &source, &at);
        }
        let whole = pattern.variable().filter(|name| pattern.to_string() == format!("${name}"));
        if has_a_file {
            read.extend(pattern.variable());
        } else {
            unread.extend(whole);
        }
    }
    for name in unread.difference(&read) {
        note_unread(context, name);
    }
}

/// The pattern that the tool would go by, and the absolute one that it stands for.
fn choose<'r>(view: &View<'_>, row: &'r SettingsFile) -> Option<(&'r PathPattern, PathBuf)> {
    let paths = row.paths.iter();
    let mut set = paths.filter_map(|it| Some((it, it.as_a_tool_reads_it(view.caller)?)));
    set.find(|(_, path)| !row.skip_absent || view.fs_cache.resolve(path).is_ok())
}

/// Where the tool looks in the session: at the usual place, unless the variable is passed too.
fn place_inside(
    context: &Context<'_, '_>,
    row: &SettingsFile,
    pattern: &PathPattern,
    source: &Path,
) -> Option<PathBuf> {
    let caller = context.view.caller;
    let is_passed = |name: &str| {
        context.variables.get(OsStr::new(name)) == caller.variables.get(OsStr::new(name))
    };
    if pattern.variable().is_some_and(is_passed) {
        return Some(context.view.fs_cache.locate(source));
    }
    let usual = row.paths.last()?.as_a_tool_reads_it(caller)?;
    let has_wildcard = usual.file_name()?.as_encoded_bytes().contains(&b'*');
    Some(if has_wildcard { usual.with_file_name(source.file_name()?) } else { usual })
}

/// Returns whether there is a file at `source`.
pub(crate) fn copy(
    context: &mut Context<'_, '_>,
    tool: &Tool,
    format: SettingsFormat,
    source: &Path,
    at: &Path,
) -> bool {
    let view = &*context.view;
    let Ok(found) = view.fs_cache.resolve(source) else { return false };
    if found.status.kind != Kind::File {
        return false;
    }
    if view.is_kept_back(&found.real) {
        let why = "a profile or the administrator's policy hides it";
        view.note_left_out(source, why, "its tool uses its own defaults there");
        return true;
    }
    // Such a file is read only for the registries and authorities that it names.
    let is_shown = has_the_original(view, at);
    let text = text::read(view, source, &found);
    let mut reader = Reader::of_file(context, tool, source, &found);
    reader.is_shown = is_shown;
    let copy = text.and_then(|text| formats::copy(format, &mut reader, &text));
    reader.finish();
    if is_shown {
        return true;
    }
    let copy = copy.unwrap_or_else(|Unusable { why, fix }| {
        context.view.note_left_out(source, why, fix);
        formats::dead_end(format, why)
    });
    context.view.supply(at, copy, &ORIGIN);
    true
}

/// Whether the session finds the host's own file at `at`, as in `/etc` or by a grant.
fn has_the_original(view: &View<'_>, at: &Path) -> bool {
    // A grant keeps a link by which its file was named.
    view.shows(at) || (view.has_rule_at(at) && view.shows(&view.fs_cache.locate(at)))
}

/// Tells of a variable that names a directory or a list, where one file was expected.
fn note_unread(context: &Context<'_, '_>, name: &str) {
    let Some(value) = context.callers_variable(name) else { return };
    let found = context.view.fs_cache.resolve(&context.view.caller.directory.join(value));
    let is_a_directory = found.is_ok_and(|found| found.status.kind == Kind::Directory);
    if (is_a_directory || value.contains(':')) && !context.has_variable(name) {
        let name = printable(name);
        context.view.tell_once(format!(
            "sessions go without the settings that {name} names: it is not one file\n  \
             use --env {name}, and --read for each of its paths"
        ));
    }
}
