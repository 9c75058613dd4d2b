//! Judging the settings of one file or variable, whatever its format.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pinfold_policy::profile::Tool;
use pinfold_policy::registries::{Registry, RegistryKind, STAND_IN, WITHHELD};
use pinfold_policy::secrets::{has_login, may_be_secret};
use pinfold_policy::{Resolved, printable};
use url::Url;

use crate::context::Context;
use crate::credential::Credential;
use crate::found::{LoginWithoutScheme, NamedByOriginal, OwnRegistry};
use crate::names::{self, Meaning};
use crate::values;

/// A notice names no more settings than this, and no more of each name.
const MOST_NAMED: usize = 8;
const LONGEST_NAME: usize = 60;

pub(crate) struct Reader<'r, 'a, 'v> {
    pub(crate) context: &'r mut Context<'a, 'v>,
    pub(crate) tool: &'r Tool,
    /// The file or the variable, as the user knows it.
    pub(crate) named_in: String,
    /// The real path of the file, if it is one.
    pub(crate) file: Option<PathBuf>,
    /// Whether no session could have written it.
    pub(crate) is_own: bool,
    /// Whether the session reads the original, and so has any login in it.
    pub(crate) is_shown: bool,
    pub(crate) kind: RegistryKind,
    left_out: BTreeSet<String>,
}

impl<'r, 'a, 'v> Reader<'r, 'a, 'v> {
    pub(crate) fn of_variable(
        context: &'r mut Context<'a, 'v>,
        tool: &'r Tool,
        name: &str,
    ) -> Self {
        Self {
            is_shown: context.has_variable(name),
            context,
            tool,
            named_in: printable(name),
            file: None,
            is_own: true,
            kind: RegistryKind::Files,
            left_out: BTreeSet::new(),
        }
    }

    /// `found` is where `path` leads.
    pub(crate) fn of_file(
        context: &'r mut Context<'a, 'v>,
        tool: &'r Tool,
        path: &Path,
        found: &Resolved,
    ) -> Self {
        Self {
            named_in: context.view.caller.show(path),
            file: Some(found.real.clone()),
            is_own: !context.view.was_ever_tainted(found),
            is_shown: false,
            context,
            tool,
            kind: RegistryKind::Files,
            left_out: BTreeSet::new(),
        }
    }

    /// The value that the session gets for a setting, if it gets the setting.
    pub(crate) fn setting(&mut self, name: &str, value: &str) -> Option<String> {
        self.setting_as(names::meaning(name), name, value)
    }

    pub(crate) fn setting_as(
        &mut self,
        meaning: Meaning,
        name: &str,
        value: &str,
    ) -> Option<String> {
        if value.split(':').all(|part| part == STAND_IN) || values::is_a_switch(value) {
            return Some(value.into());
        }
        match meaning {
            Meaning::Secret => return self.leave_out(name),
            Meaning::Registry => return Some(self.registry(name, value)),
            Meaning::Proxy => return self.proxy(name),
            Meaning::Place if self.is_the_hosts(value) => return None,
            Meaning::Authorities => {
                if let Some(copy) = self.authorities(value) {
                    return Some(copy);
                }
            }
            Meaning::Place | Meaning::Other => {}
        }
        let clean = values::with_clean_urls(value);
        if values::may_hold_a_secret(&clean) {
            return self.leave_out(name);
        }
        if clean != value {
            self.leave_out(name);
        }
        Some(clean)
    }

    /// Notes, for the user, that the session does not have this setting as they wrote it.
    pub(crate) fn leave_out(&mut self, name: &str) -> Option<String> {
        let name = values::with_clean_urls(name);
        let name = if values::is_random(&name) { "a random word" } else { &name };
        self.left_out.insert(printable(&name.chars().take(LONGEST_NAME).collect::<String>()));
        None
    }

    /// Whether the profile says never to copy this setting. The user is told if so.
    pub(crate) fn is_never_copied(&mut self, name: &str) -> bool {
        let is_listed = self.tool.left_out.iter().any(|listed| listed == name);
        if is_listed {
            self.leave_out(name);
        }
        is_listed
    }

    /// Notes the registries in `value` and their logins. One that cannot be copied leads nowhere, since
    /// with no setting the tool would use its public registry.
    fn registry(&mut self, name: &str, value: &str) -> String {
        let shown = self.expand(value, false);
        let mut clean = values::with_clean_urls(&shown);
        if values::may_hold_a_secret(&clean) || (self.is_own && self.names_a_secret(&clean)) {
            clean = WITHHELD.into();
        }
        if clean.contains(WITHHELD) {
            self.leave_out(name);
        }
        let whole = self.expand(value, true);
        // The tools that know `.netrc` take a login out of a URL before they record it.
        let records_a_login =
            self.tool.netrc != Some(true) && values::urls(&whole).into_iter().any(has_login);
        if !self.is_shown && (clean.contains(WITHHELD) || records_a_login) {
            self.context.found.with_a_secret_url.get_or_insert_with(|| self.named_in.clone());
        }
        for url in values::urls(&clean).into_iter().filter(|url| *url != WITHHELD) {
            let registries = &mut self.context.found.registries;
            let rule = values::rule_for(url);
            if let Some(rule) = rule.filter(|rule| registries.iter().all(|it| it.rule != *rule)) {
                registries.push(Registry { rule, named_in: self.named_in.clone() });
            }
        }
        for text in values::urls(&whole) {
            let url = values::web_url(text);
            let credential = url.as_ref().and_then(Credential::in_url);
            if let Some((url, credential)) = url.as_ref().zip(credential) {
                self.add_login(url, credential);
            } else if has_login(text) {
                self.leave_out(name);
            }
            if let Some(url) = url.filter(|_| self.may_choose_a_host()) {
                let uses_netrc = self.tool.netrc.unwrap_or(false);
                let own = OwnRegistry { url, is_from_a_file: self.file.is_some(), uses_netrc };
                self.context.found.own_registries.push(own);
            }
        }
        clean
    }

    /// Whether `value` still names a variable that the caller has, and the session has not.
    fn names_a_secret(&self, value: &str) -> bool {
        let kept_back = |name: &str| {
            let is_kept_back = !self.context.has_variable(name);
            self.context.callers_variable(name).filter(|_| is_kept_back).map(|_| String::new())
        };
        values::expand(value, kept_back) != values::expand(value, |_| None)
    }

    /// Replaces the variables in `value`. A file that a session could have written is given none.
    pub(crate) fn expand(&self, value: &str, with_secrets: bool) -> String {
        if !self.is_own {
            return value.into();
        }
        values::expand(value, |name| match self.context.callers_variable(name) {
            Some(value) if with_secrets || !may_be_secret(name, "") => Some(value.into()),
            Some(_) => Some(format!("${{{name}}}")),
            None if name == "user.home" => self.context.view.caller.home.to_str().map(Into::into),
            None => None,
        })
    }

    fn uses_logins(&self) -> bool {
        self.context.session.is_online && self.tool.logins != Some(false)
    }

    /// Whether these settings may say where a login from elsewhere goes.
    pub(crate) fn may_choose_a_host(&self) -> bool {
        self.is_own && self.uses_logins()
    }

    /// Whether a login in these settings may be brokered. The user is told if a session is the reason.
    pub(crate) fn may_broker(&self) -> bool {
        if !self.uses_logins() || self.is_shown {
            return false;
        }
        if !self.is_own {
            self.context.view.tell_once(format!(
                "the logins in {} are not used: a session could have written that file\n  \
                 keep them in a file that is in no workspace, or write a route in a profile",
                self.named_in
            ));
        }
        self.is_own
    }

    /// Returns whether it will be brokered.
    pub(crate) fn add_login(&mut self, url: &Url, credential: Credential) -> bool {
        let login = credential.at(url, self.kind, &self.named_in).filter(|_| self.may_broker());
        let is_brokered = login.is_some();
        self.context.found.logins.extend(login);
        is_brokered
    }

    /// Like [`Self::add_login`], for a `place` that is `HOST[:PORT][/PATH]`.
    pub(crate) fn add_login_by_host(&mut self, place: &str, credential: Credential) -> bool {
        let may_broker = self.may_broker();
        if may_broker {
            self.context.found.without_scheme.push(LoginWithoutScheme {
                place: place.into(),
                credential,
                kind: self.kind,
                named_in: self.named_in.clone(),
            });
        }
        may_broker
    }

    /// A session's way out is the worker, which goes by the caller's variables.
    fn proxy(&mut self, name: &str) -> Option<String> {
        let names = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"];
        let is_known = names.iter().any(|name| self.context.callers_variable(name).is_some());
        if !is_known && !self.is_shown && !name.to_ascii_lowercase().contains("no") {
            self.context.view.tell_once(format!(
                "sessions do not use the proxy in {}\n  if they need it, export it as HTTPS_PROXY and HTTP_PROXY",
                self.named_in
            ));
        }
        None
    }

    pub(crate) fn path(&self, value: &str) -> PathBuf {
        let caller = self.context.view.caller;
        let beside = self.file.as_deref().and_then(Path::parent).unwrap_or(&caller.directory);
        caller.absolute(Path::new(&self.expand(values::unquoted(value.trim()), false)), beside)
    }

    /// Whether `value` is a place that the session cannot write. The tool's default is in the private home.
    fn is_the_hosts(&self, value: &str) -> bool {
        let view = &self.context.view;
        let start = values::unquoted(value.trim());
        let is_a_path =
            start.starts_with('/') || start.starts_with("~/") || start.starts_with("${");
        is_a_path && !view.is_writable(&view.fs_cache.locate(&self.path(value)))
    }

    /// Returns where the session finds the certificates in the file that `value` names.
    fn authorities(&mut self, value: &str) -> Option<String> {
        let path = self.path(value);
        let view = &self.context.view;
        let found = view.fs_cache.resolve(&path).ok()?;
        // The system's bundle is large, and the session has it already.
        if self.is_shown || (view.is_system(&found.real) && self.context.session.has_mounts) {
            let real = found.real.to_str().map(String::from);
            let named = NamedByOriginal { path, is_own: self.is_own };
            self.context.found.named_by_originals.push(named);
            return real;
        }
        let (pem, is_own) = self.context.read_authorities(&path)?;
        self.context.supply_authorities(&pem, self.is_own && is_own)
    }

    /// Tells the user what was left out.
    pub(crate) fn finish(self) {
        if self.left_out.is_empty() || self.is_shown {
            return;
        }
        let source = &self.named_in;
        if self.file.is_none() {
            return self.context.view.tell_once(format!(
                "sessions do not get {source} as you set it, since it may hold a secret\n  \
                 to pass it as it is: --secret-env {source}"
            ));
        }
        let mut names: Vec<&str> = self.left_out.iter().map(String::as_str).collect();
        if names.len() > MOST_NAMED {
            names.splice(MOST_NAMED.., ["and more"]);
        }
        self.context.view.tell_once(format!(
            "sessions get {source} without what may be or need a secret: {}\n  to show it as it is: --read {source}",
            names.join(", ")
        ));
    }
}
