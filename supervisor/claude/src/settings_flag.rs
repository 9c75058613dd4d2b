//! The settings that the caller gives with `--settings`, as JSON or in a file.
//!
//! People choose an account or a gateway this way. But the value may well come from a project: an SDK turns a
//! project's file into JSON, and a prompt can look like a flag. So the worker takes a login only from a file that is
//! beside the user's own `settings.json`, and refuses a login anywhere else, which the session could read.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use pinfold_agent::{Direction, Invocation, WITH_STAND_INS, names_a_descriptor};
use pinfold_policy::{Caller, Origin, Refusal, View};
use serde_json::Value;

use crate::provider::Source;
use crate::settings::Settings;
use crate::{CommandLine, Object, edit, json, merge};

const FLAG: &str = "--settings";
const MANAGED_FLAG: &str = "--managed-settings";
const ORIGIN: Origin = Origin::Automatic("your settings for Claude");

pub(crate) struct SettingsFlag {
    /// Claude takes only the last.
    given: Vec<Given>,
    managed: Vec<Given>,
}

struct Given {
    /// As it was typed.
    value: OsString,
    place: Place,
    /// `None` if there is no JSON object.
    settings: Option<Settings>,
    /// Whether it is a file with text in it that is not valid, and that the session has only because of the flag.
    is_broken: bool,
}

enum Place {
    Inline,
    /// The real path of a file that is beside the user's own settings, and may choose a login as they do.
    OwnFile(PathBuf),
    OtherFile(PathBuf),
}

impl SettingsFlag {
    /// `directory` is Claude's own.
    pub(crate) fn read(view: &View<'_>, invocation: Invocation<'_>, directory: &Path) -> Self {
        let line = CommandLine::read(invocation.arguments);
        let read = |flag, own_directory| {
            let values = line.values(&[flag]).into_iter();
            values.map(|value| Given::read(view, invocation, value, own_directory)).collect()
        };
        Self { given: read(FLAG, Some(directory)), managed: read(MANAGED_FLAG, None) }
    }

    /// The settings that Claude takes, if they are the user's own.
    pub(crate) fn own(&self) -> Option<&Settings> {
        self.given.last().filter(|given| given.is_own())?.settings.as_ref()
    }

    /// Claude ignores a mode in `--managed-settings`, which can only restrict it.
    pub(crate) fn has_permission_mode(&self) -> bool {
        let in_effect = self.given.last().and_then(|given| given.settings.as_ref());
        in_effect.is_some_and(Settings::has_permission_mode)
    }

    pub(crate) fn sources(&self, caller: &Caller) -> impl Iterator<Item = Source> {
        self.given.iter().chain(&self.managed).filter_map(move |given| {
            let settings = given.settings.as_ref()?.all.clone();
            Some(Source { name: given.name(caller), settings, is_trusted: false })
        })
    }

    /// Refuses a login that would be neither brokered nor kept from the session.
    pub(crate) fn check(&self, view: &View<'_>, brokered: &[&str]) -> Result<(), Refusal> {
        if let Some(broken) = self.given.iter().find(|given| given.is_broken) {
            return Err(Refusal::new(
                format!(
                    "{} is not valid JSON, so pinfold cannot keep a login in it from the session",
                    broken.name(view.caller)
                ),
                "correct it: look for a comment, or a comma before a closing bracket",
            ));
        }
        for given in self.given.iter().chain(&self.managed).filter(|given| !given.is_own()) {
            let Some(name) = given.settings.as_ref().and_then(|it| it.login(brokered)) else {
                continue;
            };
            let place = given.name(view.caller);
            if let Place::OtherFile(link) = &given.place
                && let Some(real) = view
                    .fs_cache
                    .resolve(link)
                    .ok()
                    .filter(|it| !it.hops.is_empty() && view.was_ever_tainted(it))
            {
                let real = view.caller.show(&real.real);
                return Err(Refusal::new(
                    format!(
                        "{name} is set in {place}, which leads to {real}, and one of your sessions has been able to write there"
                    ),
                    "check the file, and keep a copy of it beside your own settings.json",
                ));
            }
            return Err(Refusal::new(
                format!(
                    "{name} is set in {place}, where pinfold cannot broker it or keep it from the session"
                ),
                format!(
                    "move it to your environment or your own settings.json; on Linux, {FLAG} may also name a file beside that one"
                ),
            ));
        }
        Ok(())
    }

    /// Returns the `arguments` for a session. The `added` settings hold unless the caller's own say otherwise.
    pub(crate) fn confine(
        &self,
        mut arguments: Vec<OsString>,
        added: &Object,
        direction: &Direction<'_>,
        view: &mut View<'_>,
    ) -> Vec<OsString> {
        for given in &self.given {
            let Some(settings) = &given.settings else { continue };
            match &given.place {
                Place::Inline => {
                    let json = for_a_session(settings.all.clone(), added);
                    arguments = CommandLine::read(&arguments).with_value_replaced(FLAG, &given.value, &json);
                }
                // Claude reads a rule's path from the file's directory, so the file keeps its place.
                Place::OwnFile(file) if view.shows(file) => {
                    let without_login = settings.without_what_the_worker_does(direction.handled);
                    let origin = if without_login.is_some() { WITH_STAND_INS } else { ORIGIN };
                    let own = without_login.unwrap_or_else(|| settings.all.clone());
                    view.cover(file, for_a_session(own, added), &origin);
                }
                Place::OtherFile(file) if !added.is_empty() => view.tell_once(format!(
                    "Claude reads {} in the place of the settings that pinfold would give it, such as the profile's hooks\n  give its content to {FLAG} as JSON",
                    view.caller.show(file)
                )),
                _ => {}
            }
        }
        [vec![FLAG.into(), for_a_session(Object::new(), added).into()], arguments].concat()
    }
}

impl Given {
    fn read(
        view: &View<'_>,
        invocation: Invocation<'_>,
        value: &OsStr,
        own_directory: Option<&Path>,
    ) -> Self {
        let parse = |text: &[u8]| json::parse_object(text).map(Settings::of);
        let settings = parse(value.as_encoded_bytes());
        if settings.is_some() {
            return Self { value: value.into(), place: Place::Inline, settings, is_broken: false };
        }
        let path = view.caller.absolute(Path::new(value), invocation.start);
        let locate = |directory| view.fs_cache.locate(directory);
        let is_beside_the_users =
            own_directory.zip(path.parent()).is_some_and(|(own, its)| locate(own) == locate(its));
        // Without mounts, the file cannot be covered.
        let own = view.trusted_file(&path).filter(|_| is_beside_the_users && invocation.has_mounts);
        let text =
            (!names_a_descriptor(&path)).then(|| view.fs_cache.read(own.as_ref().unwrap_or(&path)));
        let text = text.and_then(Result::ok).unwrap_or_default();
        let settings = parse(&text);
        Self {
            value: value.into(),
            is_broken: settings.is_none() && text.contains(&b'"') && !view.is_suspect(&path),
            place: own.map_or(Place::OtherFile(path), Place::OwnFile),
            settings,
        }
    }

    /// What a message calls it.
    fn name(&self, caller: &Caller) -> String {
        match &self.place {
            Place::Inline => "the settings on the command line".into(),
            Place::OwnFile(file) | Place::OtherFile(file) => caller.show(file),
        }
    }

    fn is_own(&self) -> bool {
        matches!(self.place, Place::OwnFile(_))
    }
}

/// Claude's own sandbox cannot nest in ours, and a project that turned it on would make every command fail.
fn for_a_session(own: Object, added: &Object) -> String {
    let mut settings = added.clone();
    merge(&mut settings, own);
    edit(&mut settings, "sandbox", |sandbox| sandbox.insert("enabled".into(), false.into()));
    Value::from(settings).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_callers_own_settings_keep_their_keys() {
        let own = crate::object(br#"{"model":"m","sandbox":{"enabled":true}}"#);
        assert_eq!(
            for_a_session(own, &Object::new()),
            r#"{"model":"m","sandbox":{"enabled":false}}"#
        );
    }
}
