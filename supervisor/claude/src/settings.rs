//! One file of Claude's settings: what the worker takes from it, and what a session gets.

use std::collections::BTreeSet;
use std::path::Path;

use pinfold_policy::secrets::may_be_secret;
use pinfold_policy::{View, printable};
use serde_json::Value;

use crate::{Object, object, scripts};

/// What Claude's `apiKeyHelper` prints inside a session.
pub(crate) const HELPER_STAND_IN: &str = "sk-ant-api03-pinfold-stand-in-for-a-helper";

/// These two are a project's files of settings.
pub(crate) const SHARED_SETTINGS: &str = ".claude/settings.json";
pub(crate) const LOCAL_SETTINGS: &str = ".claude/settings.local.json";

const KEY_HELPER: &str = "apiKeyHelper";

/// Other settings that run a program to get a credential.
const CREDENTIAL_COMMANDS: [&str; 4] =
    ["awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "otelHeadersHelper"];

/// A number of tokens is no credential, whatever its name suggests.
pub(crate) fn is_harmless_limit(name: &str, value: &str) -> bool {
    name.contains("MAX_") && name.ends_with("_TOKENS") && value.parse::<u32>().is_ok()
}

/// What the user is told if a session has changed its copy of their settings.
pub(crate) fn about_change(before: &[u8], after: &[u8]) -> Option<String> {
    let (before, after) = (object(before), object(after));
    let keys: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    let changed = keys.into_iter().filter(|key| before.get(*key) != after.get(*key));
    let names: Vec<String> =
        changed.take(10).map(|key| format!("{:.60}", printable(key))).collect();
    (!names.is_empty()).then(|| {
        format!(
            "Claude's change to {} in your settings lasted only for this session\n  to keep it, make it outside, or in ~/.claude/settings.json",
            names.join(", ")
        )
    })
}

pub(crate) struct Settings {
    pub(crate) all: Object,
    pub(crate) is_broken: bool,
    /// Whether a session could have written the file, as in a repository of dotfiles.
    pub(crate) is_suspect: bool,
}

impl Settings {
    pub(crate) fn read(view: &View<'_>, path: &Path) -> Self {
        Self::parse(&view.read_for_copy(path).unwrap_or_default(), view.is_suspect(path))
    }

    pub(crate) fn parse(file: &[u8], is_suspect: bool) -> Self {
        let all = object(file);
        Self { is_broken: all.is_empty() && file.contains(&b'"'), all, is_suspect }
    }

    /// The caller decides for itself whether to take a login from these.
    pub(crate) fn of(all: Object) -> Self {
        Self { all, is_broken: false, is_suspect: false }
    }

    /// An empty value counts: it is how settings take back a key that the shell exports.
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.believed(self.all.get("env")?.get(name)?)
    }

    pub(crate) fn variable_names(&self) -> impl Iterator<Item = &str> {
        let variables = self.all.get("env").and_then(Value::as_object);
        variables.into_iter().flat_map(|variables| variables.keys().map(String::as_str))
    }

    /// A variable's value, whoever may have written it.
    pub(crate) fn written(&self, name: &str) -> Option<&str> {
        self.all.get("env")?.get(name)?.as_str()
    }

    /// An empty one counts too, and turns off that of weaker settings.
    pub(crate) fn key_helper(&self) -> Option<&str> {
        self.believed(self.all.get(KEY_HELPER)?)
    }

    /// The name of a setting that chooses a login: the key helper, or one of the `brokered` variables.
    pub(crate) fn login<'a>(&self, brokered: &[&'a str]) -> Option<&'a str> {
        let is_set = |text: Option<&str>| text.is_some_and(|text| !text.trim().is_empty());
        let helper = is_set(self.all.get(KEY_HELPER).and_then(Value::as_str)).then_some(KEY_HELPER);
        brokered.iter().copied().find(|name| is_set(self.written(name))).or(helper)
    }

    /// Whether the worker takes a secret from these, in one of the `handled` variables.
    pub(crate) fn has_a_brokered_key(&self, handled: &[&str]) -> bool {
        !self.is_suspect && self.key_among(handled).is_some()
    }

    /// The first of the variables `names` to which these settings give a secret.
    pub(crate) fn key_among<'a>(&self, names: &[&'a str]) -> Option<&'a str> {
        let is_a_key = |name: &&str| {
            let value = self.written(name).unwrap_or_default().trim();
            !value.is_empty() && !value.starts_with('/') && may_be_secret(name, value)
        };
        names.iter().copied().find(is_a_key)
    }

    pub(crate) fn has_permission_mode(&self) -> bool {
        self.all
            .get("permissions")
            .is_some_and(|permissions| permissions["defaultMode"].is_string())
    }

    fn believed<'a>(&self, value: &'a Value) -> Option<&'a str> {
        let text = value.as_str().filter(|_| !self.is_suspect)?;
        Some(if text.trim().is_empty() { "" } else { text })
    }

    /// The settings with a stand-in for the key helper, and without the `handled` variables.
    /// `None` if that changes nothing.
    pub(crate) fn without_what_the_worker_does(&self, handled: &[&str]) -> Option<Object> {
        let mut settings = self.all.clone();
        match self.key_helper() {
            Some("") => {}
            Some(_) => settings[KEY_HELPER] = format!("echo {HELPER_STAND_IN}").into(),
            None => drop(settings.remove(KEY_HELPER)),
        }
        if let Some(Value::Object(variables)) = settings.get_mut("env") {
            variables
                .retain(|name, _| !handled.iter().any(|known| known.eq_ignore_ascii_case(name)));
        }
        Some(settings).filter(|settings| *settings != self.all)
    }

    /// The user's settings as a session gets them. What stays outside is added to `left`.
    pub(crate) fn for_session(
        &self,
        view: &mut View<'_>,
        handled: &[&str],
        left: &mut Vec<String>,
    ) -> Object {
        let changed = self.without_what_the_worker_does(handled);
        if self.is_broken {
            left.push("your settings.json, which is not valid JSON".into());
        } else if self.is_suspect && changed.is_some() {
            left.push(
                "the helper, gateway and proxy in your settings.json, since this session can write that file; export what you need in your shell"
                    .into(),
            );
        }
        let mut settings = changed.unwrap_or_else(|| self.all.clone());
        for name in CREDENTIAL_COMMANDS {
            left.extend(settings.remove(name).map(|_| format!("the setting {name}")));
        }
        if let Some(Value::Object(variables)) = settings.get_mut("env") {
            variables.retain(|name, value| {
                let value = value.as_str().map_or_else(|| value.to_string(), String::from);
                let stays = may_be_secret(name, &value) && !is_harmless_limit(name, &value);
                let name = printable(name);
                left.extend(stays.then(|| {
                    format!("{name}, in your settings; export it and use --secret-env {name}")
                }));
                !stays
            });
        }
        if !self.is_suspect {
            scripts::offer_for_settings(view, &settings, left);
        }
        settings
    }
}
