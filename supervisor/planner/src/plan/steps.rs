//! The steps that build a session's view and its variables.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use pinfold_agent::{
    Agent, Direction, Invocation, NamedPath, Project, ServerKey, Servers, Setup, Showing,
};
use pinfold_policy::network::{HostRule, Mode};
use pinfold_policy::os_text::OsText;
use pinfold_policy::profile::{AgentLogin, Profile};
use pinfold_policy::{Access, Origin, Refusal, Resolved, Streams, Variables, View, environment};
use pinfold_records::Remembered;
use pinfold_tools::Carried;
use pinfold_workspace::Furnished;

use crate::context::RequestContext;
use crate::host_command::{HostCommand, refuse_if_helper_misses_its_account};
use crate::lasting::Lasting;
use crate::manifest::ActiveManifest;
use crate::request::{Machine, Platform, Request};
use crate::routes::RegistryLogins;
use crate::settings::Settings;
use crate::spec::{AgentSpec, NetworkSpec, Preparation, TurnSpec};
use crate::{PlannedCredential, ca_bundle, codex_login, java_trust, named_paths, network, routes};

/// What has been decided so far.
pub(super) struct Planner<'a> {
    pub(super) context: &'a RequestContext,
    pub(super) request: Request<'a>,
    pub(super) machine: Machine,
    pub(super) profile: &'a Profile,
    pub(super) remembered: &'a Remembered,
    pub(super) lasting: Lasting,
    pub(super) manifest: Option<&'a ActiveManifest>,
    pub(super) view: View<'a>,
    pub(super) variables: Variables,
    pub(super) notices: Vec<String>,
    pub(super) preparation: Preparation,
}

/// The profile's agent, while the session is planned.
pub(super) struct PlannedAgent<'a> {
    agent: &'static dyn Agent,
    setup: Box<dyn Setup>,
    /// Its program, if that is the command.
    command: Option<&'a Resolved>,
    tools: Option<Vec<String>>,
    provisioned: Option<PathBuf>,
    keys: Vec<ServerKey>,
}

impl Planner<'_> {
    /// Shows the system, the private home, the workspace and what is granted.
    pub(super) fn show_files(
        &mut self,
        about_the_profile: Option<String>,
    ) -> Result<Furnished, Refusal> {
        let named_paths = self.named_paths();
        let Self { context, profile, manifest, view, request, .. } = self;
        let RequestContext { caller, workspace, repo_state, .. } = context;
        view.add_system(profile);
        // Until a first session makes the private home, any directory serves to explain one.
        let home = if request.command.is_empty() { caller.home.clone() } else { repo_state.home() };
        view.add_home(&view.fs_cache.resolve(&home).map_err(|error| repo_state.refusal(error))?);

        let is_read_only =
            profile.last(|file| file.files.read_only_workspace).is_some_and(|(is_so, _)| is_so);
        view.work = if is_read_only { Access::Read } else { Access::Write };
        let around = manifest.and_then(|manifest| manifest.limit_work(context, view));
        workspace.add_to(view);
        let absolute = |paths: &[OsText]| -> Vec<PathBuf> {
            paths
                .iter()
                .map(|path| caller.absolute(Path::new(&path.0), &caller.directory))
                .collect()
        };
        let options = request.options;
        self.notices = view.add_grants(
            profile,
            workspace.root(),
            &absolute(&options.read),
            &absolute(&options.write),
        )?;
        named_paths::grant(&named_paths, workspace.start(), view)?;

        for (pattern, _) in profile.each(|file| &file.files.missed) {
            for path in pattern.paths(caller, workspace.root(), view.fs_cache) {
                if view.fs_cache.resolve(&path).is_ok_and(|found| !view.shows(&found.real)) {
                    let fix = format!("if it holds none: --read {}", caller.show(&path));
                    view.note_left_out(&path, "it may hold keys", &fix);
                }
            }
        }

        let signs = profile.last(|file| file.git.ssh_signing).is_some_and(|(signs, _)| signs);
        let mut furnished =
            workspace.furnish(view, signs, &|path, seen| repo_state.is_accepted(path, seen));
        self.notices.append(&mut furnished.notices);
        self.notices.extend(about_the_profile);
        if let Some(manifest) = manifest {
            self.notices.extend(manifest.add_roots(context, around, is_read_only, view)?);
        }
        Ok(furnished)
    }

    /// Those in the command's flags, if it is the profile's agent.
    fn named_paths(&self) -> Vec<NamedPath> {
        let words: Vec<OsString> = self.request.command.iter().map(|word| word.0.clone()).collect();
        let agent = self.machine.agents.of(self.profile).filter(|_| !self.request.is_running);
        let Some((agent, (typed, arguments))) = agent.zip(words.split_first()) else {
            return Vec::new();
        };
        let name = Path::new(typed).file_name().and_then(OsStr::to_str);
        let is_the_agent =
            self.profile.agent().program.is_some_and(|program| name == Some(&*program));
        if is_the_agent { agent.named_paths(arguments) } else { Vec::new() }
    }

    /// Reads the user's own set-up of the profile's agent.
    pub(super) fn read_agent<'p>(
        &mut self,
        program: Option<&'p Resolved>,
        command: &[OsString],
    ) -> Result<Option<PlannedAgent<'p>>, Refusal> {
        let agents = self.machine.agents;
        let agent = agents.of(self.profile);
        let program =
            program.filter(|program| command.first().is_some_and(|run| *run == program.real));
        let runs_the_usual =
            program.is_some() && agent.is_some_and(|agent| agent.kind() == agents.usual.kind());
        if self.request.needs_the_agent && !runs_the_usual {
            return Err(Refusal::new(
                format!(
                    "a conversation and a model are for {}, and this is not it",
                    agents.usual.name()
                ),
                format!(
                    "use a profile that extends `{}`; or give a command, and no model",
                    agents.usual.program()
                ),
            ));
        }
        let Some(agent) = agent else { return Ok(None) };
        if self.request.keychain.is_empty() {
            for words in agent.keychain_commands(&self.context.caller) {
                self.preparation.keychain.push(HostCommand::new(
                    words,
                    &self.view,
                    &self.context.repo_state,
                )?);
            }
        }
        let invocation = Invocation {
            start: self.context.workspace.start(),
            arguments: command.get(1..).filter(|_| program.is_some()).unwrap_or_default(),
            has_mounts: super::has_mounts(self.request, self.machine),
        };
        let setup = agent.read_setup(&self.view, self.profile, self.request.keychain, invocation);
        Ok(Some(PlannedAgent {
            agent,
            setup,
            command: program,
            tools: None,
            provisioned: None,
            keys: Vec::new(),
        }))
    }

    pub(super) fn choose_variables(
        &mut self,
        agent: Option<&PlannedAgent<'_>>,
    ) -> Result<(), Refusal> {
        let (caller, options) = (&self.context.caller, self.request.options);
        let routes = self.profile.routes();
        let brokered = routes::variables(&routes);
        let secret: Vec<&OsStr> =
            options.secret_env.iter().map(|text| text.0.as_os_str()).collect();
        let mut plain: Vec<&OsStr> = options.env.iter().map(|text| text.0.as_os_str()).collect();
        let passed = self.request.passed.iter().filter(|name| !brokered.contains(&name.as_str()));
        plain.extend(passed.map(OsStr::new).filter(|name| !secret.contains(name)));
        self.variables = environment::select(caller, self.profile, &plain, &secret, &brokered)?;
        let Some(agent) = agent else { return Ok(()) };
        agent.setup.adjust_variables(&self.view, &mut self.variables);
        // A running session has its provider, and may itself have changed the settings since.
        if self.request.is_running {
            return Ok(());
        }
        let project = project(self.context);
        agent.setup.check_provider(&self.view, project, &brokered, &self.variables)?;
        let Some(helper) = brokered.iter().find_map(|name| agent.setup.key_helper(name)) else {
            return Ok(());
        };
        let missed = agent.setup.variables_of_the_project(&self.view, project);
        refuse_if_helper_misses_its_account(helper, &missed, &self.view, &self.context.repo_state)
    }

    /// If the agent is the command, gives it its arguments, and finds its plugins.
    pub(super) fn direct_agent(
        &mut self,
        agent: Option<&mut PlannedAgent<'_>>,
        command: &mut Vec<OsString>,
        has_masked_files: bool,
    ) -> Result<(), Refusal> {
        let Some(agent) = agent else { return Ok(()) };
        let Some(program) = agent.command else { return Ok(()) };
        let routes = self.profile.routes();
        let direction = Direction {
            handled: &handled_by_the_worker(&routes::variables(&routes)),
            is_unattended: self.request.options.unattended,
            is_reviewed: self.request.options.review,
            has_masked_files,
            has_mounts: super::has_mounts(self.request, self.machine),
            manifest: self.manifest.map(|manifest| &*manifest.world),
        };
        agent.tools =
            agent.setup.direct(&mut self.view, command, &direction, &mut self.variables)?;

        let Some(provisioning) = agent.setup.provisioning(program, &self.view)? else {
            return Ok(());
        };
        let stamp = self.view.fs_cache.read(&provisioning.directory.join(Preparation::STAMP));
        if stamp.is_ok_and(|stamp| stamp == provisioning.digest.as_bytes()) {
            agent.provisioned = Some(provisioning.directory);
            return Ok(());
        }
        let mut commands = Vec::new();
        for step in &provisioning.steps {
            let words = [&[program.real.clone().into()], &step[..]].concat();
            let mut command = HostCommand::new(words, &self.view, &self.context.repo_state)?;
            command.variables.extend(provisioning.variables.clone());
            commands.push(command);
        }
        self.preparation.provisioning = Some((provisioning, commands));
        Ok(())
    }

    pub(super) fn bind_server_keys(
        &mut self,
        agent: &mut PlannedAgent<'_>,
        command: &mut [OsString],
    ) {
        let repo_state = &self.context.repo_state;
        let of_the_agent = agent.setup.variables();
        let servers = Servers {
            project: project(self.context),
            arguments: command.get_mut(1..).filter(|_| agent.command.is_some()).unwrap_or_default(),
            variables: &self.variables,
            may_run: &|view, words| {
                HostCommand::helper(words.into(), of_the_agent.clone(), view, repo_state).is_ok()
            },
        };
        agent.keys = agent.setup.bind_server_keys(&mut self.view, servers);
    }

    /// Also returns the proxies that the worker would connect through.
    pub(super) fn plan_network(
        &mut self,
        mut agent: Option<&mut PlannedAgent<'_>>,
        program: Option<&Resolved>,
        gits_authorities: &str,
    ) -> Result<(NetworkSpec, Vec<HostRule>), Refusal> {
        let Self { context, profile, view, variables, .. } = self;
        let keys = agent.as_mut().map(|it| std::mem::take(&mut it.keys)).unwrap_or_default();
        let setup = agent.as_ref().map(|agent| &*agent.setup);
        let settings = Settings { caller: &context.caller, setup, chosen: variables.clone() };
        let remembered = self.lasting.hosts(context, view);
        let login = match profile.agent().login {
            Some(AgentLogin::Codex) => codex_login::show(view),
            None => {
                setup.and_then(|it| it.login(&context.caller, &|name| settings.get(name).is_some()))
            }
        };
        let written = profile.routes();
        for name in routes::variables(&written) {
            variables.remove(OsStr::new(name));
        }
        let finder = routes::Sources {
            view,
            settings: &settings,
            program,
            repo_state: &context.repo_state,
            workspace: context.workspace.root(),
            login,
        };
        let (mut routes, mut hosts) = (Vec::new(), Vec::new());
        for (route, origin) in &written {
            let planned = finder.plan(route, origin)?;
            if !route.optional
                || planned.credentials.iter().any(PlannedCredential::may_have_a_value)
            {
                hosts.push((&route.host, *origin));
                if let Some(alias) =
                    route.upstream_alias.as_ref().filter(|_| planned.alias.is_some())
                {
                    hosts.push((alias, *origin));
                    variables.extend(routes::base_urls(route, alias));
                }
                routes.push(planned);
            }
        }
        let rules = network::rules(profile, &hosts, self.request.options, remembered)?;
        let publications = network::publications(self.request.options, &rules)?;
        let keys: Vec<_> = keys.into_iter().map(|key| finder.plan_key(key)).collect();
        let has_routes = !routes.is_empty() || !keys.is_empty();
        for certificate in routes.iter().filter_map(|route| route.client_certificate.as_ref()) {
            let origin = Origin::Automatic("the key of your client certificate");
            view.stand_in(&certificate.key, None, &certificate.key, &origin);
        }

        let handled = [&routes::variables(&written)[..], &ca_bundle::VARIABLES].concat();
        let has_mounts = super::has_mounts(self.request, self.machine);
        let tools = pinfold_tools::Session {
            has_mounts,
            home: if has_mounts {
                context.caller.named_home.clone()
            } else {
                context.repo_state.home()
            },
            private_home: context.repo_state.home(),
            is_online: rules.mode != Mode::Off,
            has_routes,
            handled: &handled,
            routes: &routes::stand_ins(&routes),
        };
        variables.entry("PATH".into()).or_insert(super::DEFAULT_PATH.into());
        let Carried { registries, logins, authorities } =
            pinfold_tools::carry(view, profile, &tools, variables);
        if let Some(program) = program {
            crate::program::keep_first_on_path(profile, program, view, variables);
        }

        let ends_a_registrys_tls = logins.iter().any(|login| login.tls);
        let has_routes = ends_a_registrys_tls || has_routes;
        let trusted =
            ca_bundle::add(view, &settings, has_routes, &authorities, gits_authorities, variables)?;
        let own = authorities.iter().filter(|authority| authority.is_own);
        let mut further: String = own.map(|authority| authority.pem.as_str()).collect();
        if ends_a_registrys_tls {
            further += &java_trust::add(view, &trusted, variables)?;
        }
        let registry_logins = RegistryLogins { logins, authorities: further.into_bytes().into() };
        let proxies = network::point_at_the_worker(view, &settings, variables);
        let proxy_rules = proxies.addresses().iter().map(network::rule_for_only).collect();
        let network = NetworkSpec {
            rules,
            routes,
            keys,
            proxies,
            trusted,
            publications,
            registries,
            registry_logins,
        };
        Ok((network, proxy_rules))
    }

    pub(super) fn show_agent(&mut self, planned: PlannedAgent<'_>) -> AgentSpec {
        let routes = self.profile.routes();
        let handled = handled_by_the_worker(&routes::variables(&routes));
        let showing = Showing {
            project: project(self.context),
            has_mounts: self.machine.platform == Platform::Linux,
            provisioned: planned.provisioned.as_deref(),
            handled: &handled,
            answers: &self.remembered.agent_answers,
        };
        let (first_run, notice) = planned.setup.show(&mut self.view, &showing);
        self.notices.extend(notice);
        // The administrator's managed settings may run it as a hook.
        if let Ok(own) = crate::program::own_program(self.view.fs_cache)
            && !own.real.starts_with(&self.context.caller.home)
            && !self.view.shows(&own.real)
        {
            self.view.show_if_safe(&own.real, &Origin::Automatic("pinfold's own program"));
        }
        let state = &self.context.repo_state;
        // A manifest follows what a conversation has read, and cannot know that of words from outside.
        let conversations = self.manifest.is_none().then(|| {
            planned.setup.conversations(
                &self.view,
                showing.project,
                &state.home(),
                &state.directory,
            )
        });
        AgentSpec {
            editors: planned.setup.connect_editor(
                &mut self.view,
                showing.project,
                &mut self.variables,
            ),
            conversations: conversations.flatten(),
            agent: planned.agent,
            is_the_command: planned.command.is_some(),
            tools: planned.tools,
            first_run,
        }
    }

    pub(super) fn plan_turns(
        &self,
        is_the_agent: bool,
        network: &NetworkSpec,
    ) -> Result<TurnSpec, Refusal> {
        let options = self.request.options;
        if options.review && options.checkpoints == Some(true) {
            return Err(Refusal::new(
                "a review changes nothing until you apply it, so it has no checkpoints",
                "leave out --review, or --checkpoints",
            ));
        }
        let agent = self.profile.agent();
        let written = self.profile.last(|file| file.files.checkpoints).map(|(is_so, _)| is_so);
        let is_wanted = options.checkpoints.or(written).unwrap_or(agent.program.is_some());
        Ok(TurnSpec {
            has_checkpoints: is_wanted && !options.review,
            follows_its_model: is_the_agent && network.routes.iter().any(|route| route.is_model),
            acts_on_text: agent.acts_on_text.unwrap_or(false),
        })
    }

    /// A detached agent gets a screen, since someone will come to it.
    pub(super) fn choose_streams(
        &mut self,
        agent: Option<&AgentSpec>,
        command: &[OsString],
    ) -> Streams {
        let is_interactive =
            agent.is_some_and(|it| it.is_the_command && it.agent.is_interactive(command));
        if !self.request.is_detached || self.request.streams.terminal.is_some() || !is_interactive {
            return self.request.streams;
        }
        self.variables.entry("TERM".into()).or_insert("xterm-256color".into());
        Streams::on_terminal(Default::default())
    }
}

fn project(RequestContext { workspace, .. }: &RequestContext) -> Project<'_> {
    Project {
        workspace: workspace.root(),
        start: workspace.start(),
        main_checkout: workspace.repository(),
    }
}

/// The variables that an agent's settings must not have in a session.
fn handled_by_the_worker<'a>(of_routes: &[&'a str]) -> Vec<&'a str> {
    [of_routes, &network::VARIABLES, &ca_bundle::VARIABLES].concat()
}
