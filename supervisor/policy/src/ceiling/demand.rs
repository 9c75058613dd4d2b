//! What a request asks for, and what the policy has against it.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::schema::{PolicyPath, Rules, Selection};
use super::{Tables, real_paths};
use crate::network::{HostRule, Mode};
use crate::profile::AgentKind;
use crate::{Caller, FsCache, Limits, Origin, Refusal};

/// All that the policy can have a view on.
///
/// It has no default, so that a whole session cannot be judged with a field forgotten. The constructors are for
/// questions about one thing.
#[derive(Clone, Debug)]
pub struct CeilingRequest {
    pub through_the_daemon: bool,
    pub workspace: Option<PathBuf>,
    /// The real paths of the host's that are shown whole.
    pub paths: Vec<(PathBuf, Origin)>,
    pub network: Option<Mode>,
    pub hosts: Vec<(HostRule, Origin)>,
    /// Those that the worker would connect through.
    pub proxies: Vec<HostRule>,
    /// Whether it would be on the host's network, and so reach every host on one port.
    pub shares_the_network: bool,
    pub publishes: bool,
    pub agent: Option<AgentRequest>,
    pub limits: Option<Limits>,
    /// How many sessions the user would then have.
    pub sessions: Option<usize>,
    /// The name of a variable that is passed as a secret.
    pub secret: Option<String>,
    pub allow_reduced: bool,
    pub add_ons: Vec<String>,
    pub project_trust: bool,
    /// For a whole session: the hash of its manifest, if it has one.
    pub manifest: Option<Option<String>>,
}

impl CeilingRequest {
    /// Only whether the user may have a session at all.
    pub fn of_nothing() -> Self {
        Self {
            through_the_daemon: false,
            workspace: None,
            paths: Vec::new(),
            network: None,
            hosts: Vec::new(),
            proxies: Vec::new(),
            shares_the_network: false,
            publishes: false,
            agent: None,
            limits: None,
            sessions: None,
            secret: None,
            allow_reduced: false,
            add_ons: Vec::new(),
            project_trust: false,
            manifest: None,
        }
    }

    pub fn of_workspace(root: &Path, through_the_daemon: bool) -> Self {
        let shown = Self::of_path(root, Origin::Automatic("the workspace"));
        Self { through_the_daemon, workspace: Some(root.into()), ..shown }
    }

    pub fn of_path(real: &Path, origin: Origin) -> Self {
        Self { paths: vec![(real.into(), origin)], ..Self::of_nothing() }
    }

    pub fn of_host(rule: &HostRule, origin: Origin) -> Self {
        Self { hosts: vec![(rule.clone(), origin)], ..Self::of_nothing() }
    }

    pub fn of_project_trust() -> Self {
        Self { project_trust: true, ..Self::of_nothing() }
    }

    pub fn of_publishing() -> Self {
        Self { publishes: true, ..Self::of_nothing() }
    }
}

#[derive(Clone, Debug)]
pub struct AgentRequest {
    /// Its real path, and that of the link by which it was found. Empty if it was not looked for.
    pub paths: Vec<PathBuf>,
    /// `None` leaves its version unjudged.
    pub kind: Option<AgentKind>,
    pub version: Option<String>,
}

struct CeilingCheck<'a> {
    tables: &'a Tables,
    caller: &'a Caller,
    fs_cache: &'a FsCache<'a>,
    objections: Vec<Refusal>,
}

impl Tables {
    pub(super) fn objections(
        &self,
        request: &CeilingRequest,
        caller: &Caller,
        fs_cache: &FsCache<'_>,
    ) -> Vec<Refusal> {
        let mut check = CeilingCheck { tables: self, caller, fs_cache, objections: Vec::new() };
        for file in self.denying_daemon.iter().filter(|_| request.through_the_daemon) {
            check.object(
                file,
                "you to use pinfoldd",
                "ask your administrator to add you to its [daemon] users",
            );
        }
        check.paths(request);
        check.options(request);
        check.network(request);
        check.detours(request);
        if let Some(hash) = &request.manifest {
            check.manifest(hash.as_ref());
        }
        if let Some(agent) = &request.agent {
            check.agent(agent);
        }
        if let Some(limits) = &request.limits {
            check.limits(limits);
        }
        for (most, file) in self.each(|rules| rules.sessions_per_user) {
            if request.sessions.is_some_and(|count| count > most.get() as usize) {
                check.object(
                    file,
                    format!("more than {most} sessions at once"),
                    "end one first; `pinfold ps` lists them",
                );
            }
        }
        check.objections
    }
}

impl CeilingCheck<'_> {
    fn object(&mut self, file: &str, what: impl Display, fix: impl Into<String>) {
        self.objections.push(Refusal::new(format!("{file} does not allow {what}"), fix));
    }

    /// Where a place permits something, `~` is the account's home alone.
    fn is_among(&self, paths: &[PathBuf], places: &[PolicyPath]) -> bool {
        let (account, home) =
            (&self.caller.account, self.caller.account.home.as_ref().unwrap_or(&self.caller.home));
        real_paths(places, Path::new("/"), account, home, self.fs_cache)
            .iter()
            .any(|root| paths.iter().any(|path| path.starts_with(root)))
    }

    fn paths(&mut self, request: &CeilingRequest) {
        for (roots, file) in self.tables.each(|rules| rules.workspace_roots.as_ref()) {
            if let Some(workspace) = &request.workspace
                && !self.is_among(request.workspace.as_slice(), roots)
            {
                let what = format!("{} as a workspace", self.caller.show(workspace));
                self.object(
                    file,
                    what,
                    format!("work under one of its workspace_roots: {}", list(roots)),
                );
            }
        }
        for (path, origin) in &request.paths {
            let never = self.tables.never(path, self.caller, self.fs_cache);
            if let Some((place, file)) =
                never.iter().find(|(place, _)| place.starts_with(path) || path.starts_with(place))
            {
                let (path, place) = (self.caller.show(path), self.caller.show(place));
                self.object(
                    file,
                    format!("{path} ({origin}): {place} is never granted"),
                    "leave it out, or name something that does not overlap it",
                );
            }
        }
    }

    fn options(&mut self, request: &CeilingRequest) {
        let mut switch = |key: fn(&Rules) -> Option<bool>, asked: Option<String>| {
            for (_, file) in self.tables.each(key).into_iter().filter(|(is_allowed, _)| !is_allowed)
            {
                if let Some(what) = &asked {
                    self.object(file, what, "go without it, or ask your administrator");
                }
            }
        };
        switch(
            |rules| rules.secret_env,
            request.secret.as_ref().map(|name| format!("--secret-env, as for {name}")),
        );
        switch(
            |rules| rules.allow_reduced,
            request.allow_reduced.then(|| "--allow-reduced".into()),
        );
        switch(|rules| rules.publish, request.publishes.then(|| "a port to be published".into()));
        switch(
            |rules| rules.project_trust,
            request.project_trust.then(|| "a project's .pinfold.toml to be trusted".into()),
        );
        for (allowed, file) in self.tables.each(|rules| rules.add_ons.as_ref()) {
            let only = match allowed {
                Selection::All(true) => continue,
                Selection::All(false) => &[][..],
                Selection::Only(names) => names,
            };
            for add_on in request.add_ons.iter().filter(|add_on| !only.contains(add_on)) {
                self.object(
                    file,
                    format!("the add-on `{add_on}`"),
                    format!("it allows these: {}", list(only)),
                );
            }
        }
    }

    fn network(&mut self, request: &CeilingRequest) {
        for (modes, file) in self.tables.each(|rules| rules.network_modes.as_ref()) {
            // To have no network is never too much.
            if let Some(mode) =
                request.network.filter(|mode| *mode != Mode::Off && !modes.contains(mode))
            {
                self.object(
                    file,
                    format!("the network mode `{mode}`"),
                    format!("use --network off, or one of: {}", list(modes)),
                );
            }
        }
        for (hosts, file) in self.tables.each(|rules| rules.hosts.as_ref()) {
            let fix = || format!("ask your administrator; it allows these hosts: {}", list(hosts));
            if request.network == Some(Mode::Public) {
                self.object(file, "the network mode `public`", fix());
            }
            for (rule, origin) in request.hosts.iter().filter(|(rule, _)| !rule.is_within(hosts)) {
                self.object(file, format!("{rule} ({origin})"), fix());
            }
        }
    }

    fn manifest(&mut self, hash: Option<&String>) {
        for (required, file) in self.tables.each(|rules| rules.require_manifest.as_ref()) {
            match (required, hash) {
                (Selection::All(true) | Selection::Only(_), None) => {
                    self.object(file, "a session with no manifest", "name one with --manifest")
                }
                (Selection::Only(hashes), Some(hash)) if !hashes.contains(hash) => {
                    self.object(
                        file,
                        format!("the manifest {hash}"),
                        "ask your administrator for one that it lists",
                    );
                }
                _ => {}
            }
        }
    }

    /// The ways round `hosts`.
    fn detours(&mut self, request: &CeilingRequest) {
        let hosts = self.tables.each(|rules| rules.hosts.as_ref());
        let proxies =
            Some(self.tables.each(|rules| rules.proxies.as_ref())).filter(|set| !set.is_empty());
        for (allowed, file) in proxies.as_ref().unwrap_or(&hosts) {
            for proxy in request.proxies.iter().filter(|proxy| !proxy.is_within(allowed)) {
                self.object(file, format!("the proxy {proxy}"), "unset HTTPS_PROXY and the like, or ask your administrator to list it in `proxies`, with its port");
            }
        }
        let modes = self.tables.each(|rules| {
            rules.network_modes.as_ref().filter(|modes| !modes.contains(&Mode::Public))
        });
        let permissions = self.tables.each(|rules| rules.allow_reduced);
        let is_permitted = !permissions.is_empty() && permissions.iter().all(|(is_so, _)| *is_so);
        if request.shares_the_network && !is_permitted {
            for file in hosts.iter().map(|(_, file)| file).chain(modes.iter().map(|(_, file)| file))
            {
                self.object(file, "a session that shares the host's network, as one with no namespaces or with the `localhost` add-on does", "leave that out, use --network off, or ask your administrator to set allow_reduced = true");
            }
        }
    }

    fn agent(&mut self, agent: &AgentRequest) {
        let program = agent
            .paths
            .last()
            .map_or_else(|| "Claude under another's profile".into(), |path| self.caller.show(path));
        for (directories, file) in self.tables.each(|rules| rules.program_directories.as_ref()) {
            if !self.is_among(&agent.paths, directories) {
                self.object(
                    file,
                    &program,
                    format!("use the agent's own profile, and a program in: {}", list(directories)),
                );
            }
        }
        for (versions, file) in self.tables.each(|rules| {
            rules.claude_versions.as_ref().filter(|_| agent.kind == Some(AgentKind::Claude))
        }) {
            if !agent
                .version
                .as_ref()
                .is_some_and(|version| versions.iter().any(|range| range.include(version)))
            {
                let version = agent.version.as_deref().unwrap_or("unknown");
                self.object(
                    file,
                    format!("{program}, of version {version}"),
                    format!("install one of: {}", list(versions)),
                );
            }
        }
    }

    fn limits(&mut self, asked: &Limits) {
        self.limit("--memory", asked.memory, |rules| rules.limits.memory);
        self.limit("--pids", asked.pids, |rules| rules.limits.pids);
        self.limit("--cpus", asked.cpus, |rules| rules.limits.cpus);
        self.limit("--timeout", asked.timeout, |rules| rules.limits.timeout);
    }

    fn limit<T: Ord + Display>(
        &mut self,
        option: &str,
        asked: Option<T>,
        key: fn(&Rules) -> Option<T>,
    ) {
        for (most, file) in self.tables.each(key) {
            let what = match &asked {
                Some(asked) if *asked <= most => continue,
                Some(asked) => format!("{option} {asked}"),
                None => format!("a session with no {option}"),
            };
            self.object(file, what, format!("ask for at most {most}"));
        }
    }
}

fn list(items: &[impl Display]) -> String {
    match items {
        [] => "none".into(),
        _ => items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
    }
}
