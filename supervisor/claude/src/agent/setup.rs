//! What one session needs because its agent is Claude: its credentials, a tier, an unattended start and plugins.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::sync::Arc;

use pinfold_agent::{
    Conversations, Direction, Editor, Invocation, KeyHelper, Login, Project, Provisioning,
    ServerKey, Servers, Showing, Token,
};
use pinfold_policy::profile::{self, Profile};
use pinfold_policy::secrets::has_login;
use pinfold_policy::{Caller, Refusal, Resolved, Variables, View};
use pinfold_sys::Directory;
use sha2::{Digest, Sha256};

use super::gate;
use crate::all_settings::ProjectSettings;
use crate::briefing::Briefing;
use crate::crossing::{self, Crossing};
use crate::first_run::FirstRun;
use crate::settings::HELPER_STAND_IN;
use crate::setup::{Setup, Wanted};
use crate::{
    CommandLine, Object, ide, keychain, login, provider, provision, tier, unattended, variables,
};

const API_KEY: &str = "ANTHROPIC_API_KEY";

pub(super) struct SessionSetup {
    users: Setup,
    /// What the profile asks of Claude.
    wanted: profile::Claude,
    /// The caller's own, if Claude is the command.
    arguments: Vec<OsString>,
    /// The user's MCP servers and the project's, with stand-ins.
    servers: [Object; 2],
    /// What of those cannot come along.
    left: Vec<String>,
}

impl SessionSetup {
    pub(super) fn read(
        view: &View<'_>,
        profile: &Profile,
        keychain: &[Option<String>],
        invocation: Invocation<'_>,
    ) -> Self {
        let mut users = Setup::read(view, invocation);
        if let [key, login] = keychain {
            let [key, login] = [key, login]
                .map(|item| item.as_ref().map(|item| keychain::decode(item.as_bytes())));
            users.adopt(login, key.and_then(|key| String::from_utf8(key).ok()));
        }
        Self {
            users,
            wanted: profile.claude(),
            arguments: invocation.arguments.into(),
            servers: Default::default(),
            left: Vec::new(),
        }
    }

    /// Whether a variable or a helper gives Claude a credential, which it prefers to a stored login.
    fn has_a_key(&self, is_set: impl Fn(&'static str) -> bool) -> bool {
        login::RIVAL_VARIABLES.into_iter().any(is_set) || self.users.settings.key_helper().is_some()
    }
}

impl pinfold_agent::Setup for SessionSetup {
    fn variable(&self, name: &str) -> Option<&str> {
        self.users.settings.variable(name)
    }

    fn variables(&self) -> Variables {
        self.users.settings.variables()
    }

    fn adjust_variables(&self, view: &View<'_>, chosen: &mut Variables) {
        variables::adjust(view, chosen);
    }

    fn check_provider(
        &self,
        view: &View<'_>,
        project: Project<'_>,
        brokered: &[&str],
        variables: &Variables,
    ) -> Result<(), Refusal> {
        let project = ProjectSettings::read(view, project);
        let mut sources = vec![self.users.state_as_a_source()];
        sources.extend(self.users.settings.sources(view, &project));
        provider::check_variables(view.caller, &sources, variables)?;
        self.users.settings.flag.check(view, brokered)?;
        self.users.settings.check_the_users_file(view, brokered)?;
        // A tier reads none of the project's settings.
        if self.wanted.tools.is_none() {
            self.users.settings.tell_of_logins_in(&project, view, brokered);
        }
        let is_set = |name| match self.variable(name) {
            Some(value) => !value.is_empty(),
            None => view.caller.variable(name).is_some(),
        };
        if self.has_a_key(is_set) {
            return Ok(());
        }
        provider::check_active_profile(view, variables)
    }

    fn variables_of_the_project(
        &self,
        view: &View<'_>,
        project: Project<'_>,
    ) -> Vec<(String, String)> {
        if self.wanted.tools.is_some() {
            return Vec::new();
        }
        self.users.settings.unused_variables_in(&ProjectSettings::read(view, project), view)
    }

    fn stored_key(&self, variable: &str) -> Option<&str> {
        self.users.console_key().filter(|_| variable == API_KEY)
    }

    fn key_helper(&self, variable: &str) -> Option<KeyHelper> {
        let line = self.users.settings.key_helper().filter(|_| variable == API_KEY)?;
        Some(KeyHelper {
            name: "apiKeyHelper",
            command: ["/bin/sh", "-c", line].map(OsString::from).into(),
            stand_in: HELPER_STAND_IN,
            headers: &["x-api-key", "authorization"],
        })
    }

    fn login(&self, caller: &Caller, is_set: &dyn Fn(&str) -> bool) -> Option<Login> {
        // With another credential, the upstream may be a gateway that should never see the login.
        if self.has_a_key(is_set) {
            return None;
        }
        let parse = |stored: &[u8]| {
            let login = login::Login::parse(&keychain::decode(stored))?;
            Some(Token { is_due: login.is_due(), value: login.token })
        };
        Some(Login {
            fix: "claude auth login",
            file: self.users.login_file(),
            keychain_command: keychain::command(keychain::LOGIN, caller),
            parse: Arc::new(parse),
            renewal_arguments: login::RENEW.map(OsString::from).into(),
            renewal_variables: Variables::new(),
            stand_in: login::STAND_IN.into(),
        })
    }

    /// Our arguments come before the caller's own.
    fn direct(
        &mut self,
        view: &mut View<'_>,
        command: &mut Vec<OsString>,
        direction: &Direction<'_>,
        variables: &mut Variables,
    ) -> Result<Option<Vec<String>>, Refusal> {
        let mut own = command.split_off(1);
        CommandLine::read(&own).check(Path::new(&command[0]))?;
        if CommandLine::read(&own).has(&["--ide"]) && self.wanted.ide != Some(true) {
            return Err(Refusal::new(
                "`claude --ide` needs a way to your editor, which this session does not have",
                "start it with: pinfold run --with ide -- claude",
            ));
        }
        match (direction.manifest, &mut self.wanted.tools) {
            (Some(world), Some(tools)) => tools.retain(|tool| world.offers(tool)),
            (Some(world), None) => own = [gate::arguments(world), own].concat(),
            (None, _) => {}
        }
        let mut settings = provision::settings(&self.wanted);
        let mut ours: Vec<OsString> = provision::arguments(&self.wanted).collect();
        if let Some(tools) = &self.wanted.tools {
            ours.extend(tier::arguments(tools, &own)?);
            variables.extend(tier::VARIABLES.map(|(name, value)| (name.into(), value.into())));
            // The settings that name the helper are not loaded.
            if self.users.settings.key_helper().is_some() {
                variables.insert(API_KEY.into(), HELPER_STAND_IN.into());
            }
        } else if direction.is_unattended {
            ours.extend(unattended::arguments(
                &own,
                self.users.settings.has_permission_mode(),
                &mut settings,
            ));
        }
        let briefing = Briefing {
            has_mounts: direction.has_mounts,
            can_ask: !direction.is_unattended && self.wanted.tools.is_none(),
            has_manifest: direction.manifest.is_some(),
            is_reviewed: direction.is_reviewed,
            has_masked_files: direction.has_masked_files,
        };
        let arguments = briefing.add_to([ours, own].concat());
        command.extend(self.users.settings.flag.confine(arguments, &settings, direction, view));
        Ok(self.wanted.tools.clone())
    }

    fn bind_server_keys(&mut self, view: &mut View<'_>, servers: Servers<'_>) -> Vec<ServerKey> {
        let is_a_tier = self.wanted.tools.is_some();
        let (servers, keys) = self.users.carry_servers(view, servers, is_a_tier, &mut self.left);
        self.servers = servers;
        keys
    }

    fn connect_editor(
        &self,
        view: &mut View<'_>,
        project: Project<'_>,
        variables: &mut Variables,
    ) -> Vec<Editor> {
        if self.wanted.ide != Some(true) || self.wanted.tools.is_some() {
            return Vec::new();
        }
        ide::connect(&self.users.editors(), project.start, view, variables)
    }

    fn provisioning(
        &self,
        program: &Resolved,
        view: &View<'_>,
    ) -> Result<Option<Provisioning>, Refusal> {
        let View { caller, fs_cache, .. } = view;
        if self.wanted.marketplaces.iter().any(|source| has_login(source)) {
            return Err(Refusal::new(
                "a marketplace's address has a login in it, which a session would see",
                "leave it out, and give git a credential helper",
            ));
        }
        let absolute = |source: &String| {
            if source.starts_with("~/") {
                caller.absolute(Path::new(source), &caller.home).into()
            } else {
                OsString::from(source)
            }
        };
        let sources: Vec<OsString> = self.wanted.marketplaces.iter().map(absolute).collect();
        let steps = provision::steps(&self.wanted, &sources);
        if steps.is_empty() {
            return Ok(None);
        }
        let local = sources.iter().map(Path::new).filter(|source| source.is_absolute());
        let catalogues: Vec<_> = local
            .map(|source| fs_cache.read(&source.join(".claude-plugin/marketplace.json")).ok())
            .collect();
        let inputs = (&program.real, program.status.identity, &steps, catalogues);
        let digest = hex::encode(Sha256::digest(format!("{inputs:?}")));
        let directory =
            fs_cache.locate(&caller.state_directory()).join("provisioned").join(&digest[..32]);
        let variables = Variables::from([
            ("CLAUDE_CONFIG_DIR".into(), directory.clone().into()),
            (tier::VARIABLES[1].0.into(), "1".into()),
        ]);
        Ok(Some(Provisioning { directory, digest, steps, variables }))
    }

    fn show(
        &self,
        view: &mut View<'_>,
        showing: &Showing<'_>,
    ) -> (Box<dyn pinfold_agent::FirstRun>, Option<String>) {
        let &Showing { project, has_mounts, provisioned, handled, answers } = showing;
        let wanted = Wanted {
            project,
            has_mounts,
            profile: &self.wanted,
            provisioned,
            handled,
            answers: &answers.clone().into(),
            arguments: &self.arguments,
            servers: &self.servers,
        };
        CommandLine::read(&self.arguments).notice().into_iter().for_each(|it| view.add_notice(it));
        let mut left = self.left.clone();
        let first_run = self.users.add_to(view, &wanted, &mut left);
        let notice = format!("some of your Claude set-up stays outside\n  {}", left.join("\n  "));
        (Box::new(first_run), (!left.is_empty()).then_some(notice))
    }

    fn conversations(
        &self,
        view: &View<'_>,
        project: Project<'_>,
        private_home: &Path,
        state: &Path,
    ) -> Option<Arc<dyn Conversations>> {
        let line = CommandLine::read(&self.arguments);
        let projects = self.users.projects();
        let outside = view.fs_cache.locate(&projects);
        if self.wanted.tools.is_some()
            || line.only_describes_itself()
            || view.is_kept_back(&outside)
        {
            return None;
        }
        if projects.ancestors().any(|directory| view.was_ever_suspect(directory)) {
            let why = "a session could have planted links there, so no conversation crosses";
            view.note_left_out(&projects, why, "keep Claude's directory where no session works");
            return None;
        }
        Some(Arc::new(Crossing {
            outside,
            private_home: view.fs_cache.locate(private_home),
            state: view.fs_cache.locate(state),
            main_checkout: project.main_checkout.into(),
            start: project.start.into(),
            wanted: crossing::Wanted::by(&line),
            seen: Default::default(),
            places: Default::default(),
        }))
    }
}

impl pinfold_agent::FirstRun for FirstRun {
    fn apply(
        &self,
        home: &Directory,
        variables: &Variables,
        is_vouched_for: bool,
    ) -> io::Result<bool> {
        let key = variables.get(OsStr::new(API_KEY)).and_then(|key| key.to_str());
        FirstRun::apply(self, home, key, is_vouched_for)
    }
}
