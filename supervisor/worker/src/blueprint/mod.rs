//! From a request to all that a session will be: its view, its variables and its way out.
//!
//! `run` and `why` both come through here, so what is explained is what is enforced.

mod agent;
mod choice;
mod claude;
mod credentials;
mod demand;
mod manifest;
mod outside;
mod reach;
mod scratch;
mod secrets;
mod site;
mod trust;

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use pinfold_changes::Git;
use pinfold_claude::{Briefing, FirstRun, Setup, Wanted, provision};
use pinfold_egress::{Publication, Settings};
use pinfold_policy::os_text::OsText;
use pinfold_policy::profile::{AgentKind, Profile};
use pinfold_policy::registries::{self, Registry};
use pinfold_policy::{
    Access, CeilingRequest, Entry, FsCache, Limits, Variables, View, environment,
};
use pinfold_protocol::{Failure, Options};
use pinfold_transcript::Secrets;
use pinfold_workspace::GitMasks;
use pinfold_workspace::autorun::Scope;

pub(crate) use self::agent::own_program;
use self::choice::Choice;
pub(crate) use self::credentials::API_KEY;
use self::credentials::Broker;
pub(crate) use self::manifest::{Governance, no_ports};
pub(crate) use self::reach::parse_rule;
pub(crate) use self::scratch::make_private;
pub(crate) use self::site::Site;
use crate::repository::Memory;

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub(crate) struct Blueprint {
    pub(crate) profile: Profile,
    pub(crate) view: Vec<Entry>,
    pub(crate) git_masks: GitMasks,
    /// The caller's git, which the worker runs for them.
    pub(crate) git: Option<Git>,
    pub(crate) variables: Variables,
    /// Empty when there is no command, and the session is only to be explained.
    pub(crate) command: Vec<OsString>,
    pub(crate) egress: Settings,
    pub(crate) publications: Vec<Publication>,
    pub(crate) registries: Vec<Registry>,
    pub(crate) first_run: Option<FirstRun>,
    /// Whether the command is Claude itself.
    pub(crate) runs_claude: bool,
    /// Those of its tier.
    pub(crate) tools: Option<Vec<String>>,
    pub(crate) governance: Option<Governance>,
    /// Something of it that a session with no mounts cannot have.
    pub(crate) needs_mounts: Option<&'static str>,
    pub(crate) limits: Limits,
    /// Drawing it does not hold it against the policy.
    pub(crate) demand: CeilingRequest,
    secret_names: Vec<OsString>,
    pub(crate) notices: Vec<String>,
    /// What earlier sessions of the user's could write.
    pub(crate) ever_writable: Vec<PathBuf>,
    /// What no session of the user's could write before.
    pub(crate) newly_writable: Vec<PathBuf>,
}

impl Blueprint {
    /// With no `command`, no credential is fetched and nothing is run. Each of the caller's variables
    /// in `passed` is passed as by `--env`, unless it is brokered or asked for as a secret.
    pub(crate) fn draw(
        site: &Site,
        options: &Options,
        passed: &[String],
        command: &[OsText],
        memory: &Memory,
        fs_cache: &FsCache<'_>,
    ) -> Result<Self, Failure> {
        let Site { caller, workspace, repository, places, ceiling, .. } = site;
        let Choice { profile, is_trusted, notice } =
            choice::choose(site, options, command.first(), memory, fs_cache)?;
        let limits = Limits::choose(options.limits(), &profile)?.or(ceiling.limits());

        let written = repository.ever_writable().map_err(|error| repository.refusal(error))?;
        let mut view = View::new(caller, fs_cache, places, &written);
        view.add_system(&profile);
        // Until a first session makes the private home, any directory serves to explain one.
        let home = if command.is_empty() { caller.home.clone() } else { repository.home() };
        view.add_home(&fs_cache.resolve(&home).map_err(|error| repository.refusal(error))?);
        let is_read_only =
            profile.last(|file| file.files.read_only_workspace).is_some_and(|(is_so, _)| is_so);
        view.work = if is_read_only { Access::Read } else { Access::Write };
        let governance = Governance::find(site, options, &profile, fs_cache)?;
        let around =
            governance.as_ref().and_then(|governance| governance.limit_work(site, &mut view));
        workspace.add_to(&mut view);
        let absolute = |paths: &[OsText]| -> Vec<PathBuf> {
            paths
                .iter()
                .map(|path| caller.absolute(Path::new(&path.0), &caller.directory))
                .collect()
        };
        let mut notices = view.add_grants(
            &profile,
            workspace.root(),
            &absolute(&options.read),
            &absolute(&options.write),
        )?;
        let signing = profile.last(|file| file.git.ssh_signing).is_some_and(|(signing, _)| signing);
        let (about_workspace, git_patterns) = workspace.furnish(&mut view, signing);
        notices.extend(about_workspace);
        notices.extend(notice);
        if let Some(governance) = &governance {
            notices.extend(governance.add_roots(site, around, is_read_only, &mut view)?);
        }

        let typed = command.first().map(|typed| Path::new(&typed.0));
        let (program, mut command) = agent::resolve(&profile, command, &view)?;
        let agent =
            typed.map(|typed| demand::agent(site, &profile, program.as_ref(), typed, &view));
        let mut demand = CeilingRequest {
            agent: agent.transpose()?.flatten(),
            project_trust: is_trusted,
            ..site.demand.clone()
        };
        view.add_toolchains(&profile, program.as_ref());

        let mut claude =
            (profile.agent().kind == Some(AgentKind::Claude)).then(|| Setup::read(&view));
        if let Some(setup) = claude.as_mut().filter(|_| !command.is_empty()) {
            secrets::keychain::consult(setup, &view, repository)?;
        }
        let runs_claude = claude.is_some()
            && program
                .as_ref()
                .is_some_and(|found| command.first().is_some_and(|run| *run == found.real));
        let routes = profile.routes();
        let brokered = credentials::variables(&routes);
        let [mut env, secret_env] = [&options.env, &options.secret_env]
            .map(|requests| requests.iter().map(|text| text.0.as_os_str()).collect::<Vec<_>>());
        let passed =
            passed.iter().filter(|name| !brokered.contains(&name.as_str())).map(OsStr::new);
        env.extend(passed.filter(|name| !secret_env.contains(name)));
        let mut variables = environment::select(caller, &profile, &env, &secret_env, &brokered)?;
        if claude.is_some() {
            agent::check_provider(caller, &variables)?;
            agent::pass_limits(caller, &mut variables);
        }
        let mut wanted = profile.claude();
        let mut provisioned = None;
        if let Some((setup, program)) =
            claude.as_ref().zip(program.as_ref()).filter(|_| runs_claude)
        {
            let narrowed = governance.iter().flat_map(|governance| governance.narrow(&mut wanted));
            command.splice(1..1, narrowed.collect::<Vec<_>>());
            let briefing =
                Briefing { has_manifest: governance.is_some(), is_reviewed: options.review };
            claude::direct(
                &mut command,
                &wanted,
                setup,
                options.unattended,
                briefing,
                &mut variables,
            )?;
            // Before the program is run for it.
            ceiling.judge(&demand, caller, fs_cache)?;
            provisioned = claude::provision(site, &wanted, program, &view)?;
        }
        let needs_mounts = (!provision::managed_settings(&wanted).is_empty())
            .then_some("a profile with managed settings");
        let needs_mounts = governance
            .as_ref()
            .map(|_| "a manifest")
            .or(options.review.then_some("--review"))
            .or(options.learn.then_some("--learn"))
            .or(needs_mounts);
        if let Some(governance) = &governance {
            governance.add_hook(&wanted, &variables, &mut view)?;
        }
        demand.manifest =
            Some(governance.as_ref().map(|governance| governance.world.sha256().into()));

        // Claude's settings win over its environment, so the worker reads them the same way.
        let chosen = variables.clone();
        let setting = |name: &str| -> Option<String> {
            let given =
                chosen.get(OsStr::new(name)).map(OsString::as_os_str).or(caller.variable(name));
            let set = claude.as_ref().and_then(|setup| setup.variable(name));
            set.or(given.and_then(OsStr::to_str))
                .filter(|value| !value.is_empty())
                .map(String::from)
        };

        let network = reach::network(
            &profile,
            options,
            reach::remembered(site, memory, fs_cache, &mut notices),
        )?;
        let publications = reach::publications(options, &network)?;
        let broker = Broker::new(&view, &setting, claude.as_ref(), program.as_ref(), repository);
        let routes =
            if command.is_empty() { Vec::new() } else { broker.routes(&routes, &mut variables)? };
        let trusted = trust::add(&mut view, &setting, !routes.is_empty(), &mut variables)?;
        let proxies = reach::add(&mut view, &setting, &mut variables);
        demand.proxies = reach::proxies(&setting);
        let registries = registries::carry(&mut view, &mut variables);

        let first_run = claude.as_ref().map(|setup| {
            let handled = [&brokered[..], &reach::VARIABLES, &trust::VARIABLES].concat();
            let (answers, mut left) = (memory.claude_answers.clone().into(), Vec::new());
            let wanted = Wanted {
                workspace: workspace.root(),
                profile: &wanted,
                provisioned: provisioned.as_deref(),
                handled: &handled,
                answers: &answers,
            };
            let first_run = setup.add_to(&mut view, &wanted, &mut left);
            if !left.is_empty() {
                notices.push(format!(
                    "some of your Claude set-up stays outside\n  {}",
                    left.join("\n  ")
                ));
            }
            first_run
        });
        let git_masks = workspace.keep_masks_out_of_git(&mut view, &git_patterns);
        add_own_variables(site, &profile, &view, &git_masks, &mut variables);

        let (quarantine, interceptor) =
            governance.as_ref().map(|it| (it.quarantine.clone(), it.traffic.clone() as _)).unzip();
        let egress =
            Settings { network, routes, proxies, trusted, login: None, quarantine, interceptor };
        let newly_writable =
            view.writable().iter().filter(|root| !written.contains(root)).cloned().collect();
        let git = Git::find(&view);
        let view = view.resolve();
        let mut blueprint = Self {
            limits,
            demand,
            profile,
            view,
            git_masks,
            git,
            variables,
            command,
            egress,
            publications,
            registries,
            first_run,
            runs_claude,
            tools: wanted.tools.filter(|_| runs_claude),
            governance,
            needs_mounts,
            secret_names: secret_env.into_iter().map(OsStr::to_owned).collect(),
            notices,
            ever_writable: written,
            newly_writable,
        };
        blueprint.complete_demand(options);
        Ok(blueprint)
    }

    /// What the session could change as its view is now, and where its auto-run files are.
    pub(crate) fn scope(&self, site: &Site, fs_cache: &FsCache<'_>) -> Scope {
        Scope::new(
            &site.workspace,
            &self.view,
            &self.profile,
            &site.caller,
            &self.ever_writable,
            fs_cache,
        )
    }

    /// The values that must never reach a record: those that the session is given as secrets, and
    /// the brokered ones, which someone may yet paste into it.
    pub(crate) fn secrets(&self) -> Secrets {
        let swaps = || self.egress.routes.iter().flat_map(|route| &route.swaps);
        let given = self.given_secrets().map(|(_, value)| value.as_encoded_bytes().into());
        let brokered = swaps().filter_map(|swap| swap.secret.at_hand()).map(String::into_bytes);
        // As part of a refused host's name, one would be in lower case.
        let values: BTreeSet<Vec<u8>> =
            given.chain(brokered).flat_map(|value| [value.to_ascii_lowercase(), value]).collect();
        Secrets::new(values)
    }

    fn given_secrets(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.variables.iter().filter(|(name, _)| {
            let mut rules = self.profile.each(|file| &file.env.secret);
            self.secret_names.contains(name)
                || rules.any(|(rule, _)| rule.matches(&name.to_string_lossy()))
        })
    }
}

fn add_own_variables(
    site: &Site,
    profile: &Profile,
    view: &View<'_>,
    git_masks: &GitMasks,
    variables: &mut Variables,
) {
    let defaults: [(&str, OsString); 3] = [
        ("PATH", DEFAULT_PATH.into()),
        ("PWD", site.workspace.start().into()),
        ("XDG_RUNTIME_DIR", view.runtime_directory().into()),
    ];
    for (name, value) in defaults {
        variables.entry(name.into()).or_insert(value);
    }
    let home = variables.entry("HOME".into()).or_default();
    if !Path::new(home).is_absolute() {
        *home = site.caller.named_home.clone().into();
    }
    // The git wrapper ends up first, and goes on to a profile's wrapper for git if there is one.
    for wrappers in View::wrappers(profile).iter().chain(&git_masks.wrapper_directory) {
        let path = variables.entry("PATH".into()).or_default();
        *path = [wrappers.as_os_str(), path].join(OsStr::new(":"));
    }
}
