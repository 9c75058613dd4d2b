//! All of Claude's settings together: which of them win, and which may choose a login.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pinfold_agent::{Invocation, Project};
use pinfold_policy::{Refusal, Variables, View};

use crate::provider::Source;
use crate::settings::{LOCAL_SETTINGS, SHARED_SETTINGS, Settings};
use crate::settings_flag::SettingsFlag;
use crate::{CommandLine, Object, object};

pub(crate) const MANAGED: &str = match cfg!(target_os = "macos") {
    true => "/Library/Application Support/ClaudeCode/managed-settings.json",
    false => "/etc/claude-code/managed-settings.json",
};

const BASE_URL: &str = "ANTHROPIC_BASE_URL";

pub(crate) struct AllSettings {
    users_file: PathBuf,
    pub(crate) user: Settings,
    /// The value of `--setting-sources`, which names the only files of settings that Claude reads.
    chosen_sources: Option<String>,
    pub(crate) flag: SettingsFlag,
    /// The administrator's, which win.
    managed: Settings,
}

/// A project's files of settings, by their paths. The worker takes nothing from them.
pub(crate) struct ProjectSettings(Vec<(PathBuf, Settings)>);

impl ProjectSettings {
    pub(crate) fn read(view: &View<'_>, project: Project<'_>) -> Self {
        let mut files = BTreeSet::from([project.main_checkout.join(LOCAL_SETTINGS)]);
        for directory in [project.start, project.workspace] {
            files.extend([SHARED_SETTINGS, LOCAL_SETTINGS].map(|name| directory.join(name)));
        }
        let read = |file: PathBuf| {
            let text = view.fs_cache.read(&file).ok()?;
            Some((file, Settings::parse(&text, true)))
        };
        Self(files.into_iter().filter_map(read).collect())
    }
}

impl AllSettings {
    /// `directory` is Claude's own.
    pub(crate) fn read(view: &View<'_>, invocation: Invocation<'_>, directory: &Path) -> Self {
        let users_file = directory.join("settings.json");
        let sources = CommandLine::read(invocation.arguments).values(&["--setting-sources"]).pop();
        Self {
            user: Settings::read(view, &users_file),
            users_file,
            chosen_sources: sources.map(|list| list.to_string_lossy().into()),
            flag: SettingsFlag::read(view, invocation, directory),
            managed: Settings::read(view, Path::new(MANAGED)),
        }
    }

    /// A variable that the settings give Claude. These win over its environment.
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.strongest_first().find_map(|settings| settings.variable(name))
    }

    pub(crate) fn variables(&self) -> Variables {
        let names = self.strongest_first().flat_map(Settings::variable_names);
        names.filter_map(|name| Some((name.into(), self.variable(name)?.into()))).collect()
    }

    /// The shell command that prints the user's key. Never a project's.
    pub(crate) fn key_helper(&self) -> Option<&str> {
        self.strongest_first().find_map(Settings::key_helper).filter(|line| !line.is_empty())
    }

    pub(crate) fn has_permission_mode(&self) -> bool {
        self.flag.has_permission_mode() || self.strongest_first().any(Settings::has_permission_mode)
    }

    /// The settings that may choose a login.
    fn strongest_first(&self) -> impl Iterator<Item = &Settings> {
        let users = self.reads("user").then_some(&self.user);
        [Some(&self.managed), self.flag.own(), users].into_iter().flatten()
    }

    /// Whether Claude reads the settings that `--setting-sources` calls `source`.
    fn reads(&self, source: &str) -> bool {
        self.chosen_sources
            .as_ref()
            .is_none_or(|list| list.split(',').any(|it| it.trim() == source))
    }

    /// The worker takes nothing from the user's file if the session can write it. That must not show the session
    /// a key, or send the project elsewhere than to the user's gateway.
    pub(crate) fn check_the_users_file(
        &self,
        view: &View<'_>,
        brokered: &[&str],
    ) -> Result<(), Refusal> {
        if !self.user.is_suspect {
            return Ok(());
        }
        let file = view.caller.show(&view.fs_cache.locate(&self.users_file));
        if let Some(name) = self.user.key_among(brokered) {
            return Err(Refusal::new(
                format!("the session could read {name} in {file}, which it can also write"),
                "take the key out of that file, and export it in your shell",
            ));
        }
        if self.reads("user") && self.differs_from_what_is_used(&self.user, BASE_URL, view) {
            return Err(Refusal::new(
                format!("will not take {BASE_URL} from {file}: the session could change it"),
                format!("check that the URL there is your gateway's, and export it as {BASE_URL}"),
            ));
        }
        Ok(())
    }

    /// The variables to which the project's settings give another value than the worker uses, each with the name of its file.
    pub(crate) fn unused_variables_in(
        &self,
        project: &ProjectSettings,
        view: &View<'_>,
    ) -> Vec<(String, String)> {
        let mut unused = Vec::new();
        for (file, settings) in self.files_read_in(project) {
            let names = settings
                .variable_names()
                .filter(|it| self.differs_from_what_is_used(settings, it, view));
            unused.extend(names.map(|name| (name.into(), view.caller.show(file))));
        }
        unused
    }

    /// Whether the `untrusted` settings give the variable a value, and the worker goes by another.
    fn differs_from_what_is_used(&self, untrusted: &Settings, name: &str, view: &View<'_>) -> bool {
        let used = self.variable(name).or_else(|| view.caller.variable(name)?.to_str());
        untrusted.written(name).is_some_and(|value| !value.trim().is_empty() && Some(value) != used)
    }

    fn files_read_in<'p>(
        &self,
        project: &'p ProjectSettings,
    ) -> impl Iterator<Item = &'p (PathBuf, Settings)> {
        let source = |file: &Path| if file.ends_with(LOCAL_SETTINGS) { "local" } else { "project" };
        project.0.iter().filter(move |(file, _)| self.reads(source(file)))
    }

    /// The worker never takes a login from a project. Claude's requests then fail, or go by another of the user's logins.
    pub(crate) fn tell_of_logins_in(
        &self,
        project: &ProjectSettings,
        view: &View<'_>,
        brokered: &[&str],
    ) {
        for (file, settings) in self.files_read_in(project) {
            if let Some(name) = settings.login(brokered) {
                let file = view.caller.show(file);
                view.tell_once(format!(
                    "{name} in {file} is not brokered, since a project could choose it, so Claude may fail or use another login\n  if it is yours, move it to your environment, or to a file in ~/.claude that you name with --settings"
                ));
            }
        }
    }

    /// All that Claude would read outside, the weakest first. That includes what a session goes without.
    pub(crate) fn sources(&self, view: &View<'_>, project: &ProjectSettings) -> Vec<Source> {
        let own_file = |path: &Path| Source {
            name: view.caller.show(path),
            settings: object(&view.fs_cache.read(path).unwrap_or_default()),
            is_trusted: !view.is_suspect(path),
        };
        let mut sources = vec![own_file(&self.users_file)];
        sources.extend(project.0.iter().map(|(file, settings)| Source {
            name: view.caller.show(file),
            settings: settings.all.clone(),
            is_trusted: false,
        }));
        sources.extend(self.flag.sources(view.caller));
        let managed = Path::new(MANAGED);
        let mut drop_ins = view.fs_cache.expand(&managed.with_extension("d").join("*.json"));
        drop_ins.sort();
        sources.push(own_file(managed));
        sources.extend(drop_ins.iter().map(|path| own_file(path)));
        sources
    }

    /// The administrator's settings as a session gets them, over the `added` ones. `None` if the file stays as it is,
    /// which a broken one does, for Claude to refuse.
    pub(crate) fn managed_with(&self, mut added: Object, handled: &[&str]) -> Option<Object> {
        let changed = self.managed.without_what_the_worker_does(handled);
        if self.managed.is_broken || (changed.is_none() && added.is_empty()) {
            return None;
        }
        added.extend(changed.unwrap_or_else(|| self.managed.all.clone()));
        Some(added)
    }
}
