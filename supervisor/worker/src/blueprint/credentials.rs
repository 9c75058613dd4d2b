//! Finding the real credential for each of a profile's routes, and giving the session a stand-in.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use pinfold_claude::{HELPER_STAND_IN, Setup, login};
use pinfold_egress::{Route, Secret, Swap, Upstream};
use pinfold_policy::profile::{self, Credential, Source};
use pinfold_policy::{Origin, Refusal, Resolved, Variables, View};

use super::outside::Outside;
use super::secrets::{Printed, Subscription, keychain};
use super::{reach, trust};
use crate::repository::Repository;

pub(crate) const API_KEY: &str = "ANTHROPIC_API_KEY";

type Found = Option<Arc<dyn Secret>>;

/// The variables whose values are the worker's alone.
pub(super) fn variables<'a>(routes: &'a [(profile::Route, &Origin)]) -> Vec<&'a str> {
    let mut names = Vec::new();
    for (route, _) in routes {
        names.extend(route.upstream_variable.iter().map(String::as_str));
        for credential in &route.credentials {
            names.extend(credential.variable.as_deref());
            names.extend(credential.source.iter().filter_map(|source| match source {
                Source::Env(name) => Some(name.as_str()),
                _ => None,
            }));
        }
    }
    names
}

pub(super) struct Broker<'a, 'v> {
    view: &'a View<'v>,
    setting: &'a dyn Fn(&str) -> Option<String>,
    claude: Option<&'a Setup>,
    program: Option<&'a Resolved>,
    repository: &'a Repository,
    /// Routes often share a source, and a command should run once.
    found: Vec<(Source, Found)>,
}

impl<'a, 'v> Broker<'a, 'v> {
    pub(super) fn new(
        view: &'a View<'v>,
        setting: &'a dyn Fn(&str) -> Option<String>,
        claude: Option<&'a Setup>,
        program: Option<&'a Resolved>,
        repository: &'a Repository,
    ) -> Self {
        Self { view, setting, claude, program, repository, found: Vec::new() }
    }

    pub(super) fn routes(
        mut self,
        routes: &[(profile::Route, &Origin)],
        session: &mut Variables,
    ) -> Result<Vec<Route>, Refusal> {
        for name in variables(routes) {
            session.remove(&OsString::from(name));
        }
        let mut brokered = Vec::new();
        for (route, origin) in routes {
            let mut swaps = Vec::new();
            for credential in &route.credentials {
                let Some(secret) = self.first_of(credential, origin)? else { continue };
                let stand_in = stand_in(credential);
                session.extend(
                    credential.variable.iter().map(|name| (name.into(), stand_in.clone().into())),
                );
                swaps.push(Swap { header: credential.header.to_lowercase(), stand_in, secret });
            }
            if route
                .credentials
                .iter()
                .any(|credential| credential.variable.as_deref() == Some(API_KEY))
            {
                swaps.extend(self.key_helper()?);
            }
            let (host, paths) = (route.host.clone(), route.paths.clone());
            brokered.push(Route {
                host,
                paths,
                upstream: self.upstream(route)?,
                swaps,
                is_model: route.model,
            });
        }
        Ok(brokered)
    }

    fn upstream(&self, route: &profile::Route) -> Result<Option<Upstream>, Refusal> {
        let mut names = route.upstream_variable.iter();
        let set = names.find_map(|name| Some((name, (self.setting)(name)?)));
        let Some((name, url)) = set else { return Ok(None) };
        Upstream::parse(&url, route.base_path.as_deref().unwrap_or("")).map(Some).map_err(|why| {
            Refusal::new(
                format!("cannot use {name}: {why}"),
                "write it like https://gateway.example.com/prefix",
            )
        })
    }

    fn first_of(&mut self, credential: &Credential, origin: &Origin) -> Result<Found, Refusal> {
        let own =
            credential.variable.clone().filter(|_| credential.source.is_empty()).map(Source::Env);
        let sources: Vec<&Source> = credential.source.iter().chain(&own).collect();
        for &source in &sources {
            let known = self
                .found
                .iter()
                .find(|(known, _)| known == source)
                .map(|(_, found)| found.clone());
            let found = known.map_or_else(|| self.look_in(source), Ok)?;
            self.found.push((source.clone(), found.clone()));
            if found.is_some() {
                return Ok(found);
            }
        }
        if !credential.required {
            return Ok(None);
        }
        let ways = sources.iter().map(|source| match source {
            Source::Env(name) => format!("set {name}"),
            Source::File(path) => format!("put it in {path}"),
            Source::Command(words) => format!("make `{}` work", words.join(" ")),
            Source::Login => "log in to Claude outside".into(),
        });
        Err(Refusal::new(
            format!("{origin} needs a credential, and found none"),
            ways.collect::<Vec<_>>().join(", or "),
        ))
    }

    fn look_in(&self, source: &Source) -> Result<Found, Refusal> {
        let (caller, fs_cache) = (self.view.caller, self.view.fs_cache);
        let fixed =
            |value: Option<String>| value.map(|value| Arc::new(value.trim().to_owned()) as _);
        Ok(match source {
            Source::Env(name) => {
                let console = self.claude.and_then(Setup::console_key).filter(|_| name == API_KEY);
                fixed((self.setting)(name).or(console.map(String::from)))
            }
            Source::File(pattern) => {
                let paths = pattern.paths(caller, Path::new("/"), fs_cache);
                let file = paths
                    .iter()
                    .filter_map(|path| fs_cache.resolve(path).ok())
                    .find(|f| !self.view.is_tainted(f));
                fixed(file.and_then(|file| String::from_utf8(fs_cache.read(&file.real).ok()?).ok()))
            }
            Source::Command(words) => {
                let command = self.outside(words.iter().map(OsString::from).collect())?;
                Printed::new(command).ok().map(|printed| Arc::new(printed) as _)
            }
            Source::Login => {
                // With another credential, the upstream may be a gateway that should never see the login.
                let has_rival =
                    login::RIVAL_VARIABLES.iter().any(|name| (self.setting)(name).is_some());
                let setup = self.claude.filter(|setup| !has_rival && setup.key_helper().is_none());
                let Some(setup) = setup else { return Ok(None) };
                let words = |program: &Resolved| {
                    [vec![program.real.clone().into()], login::RENEW.map(OsString::from).into()]
                        .concat()
                };
                let renewal =
                    self.program.map(|program| self.outside(words(program))).transpose()?;
                let item = keychain::Item::login(self.view, self.repository)?;
                Subscription::new(setup.login_file(), item, renewal)
                    .map(|login| Arc::new(login) as _)
            }
        })
    }

    /// Claude sends what its helper prints in both headers.
    fn key_helper(&self) -> Result<Vec<Swap>, Refusal> {
        let Some(line) = self.claude.and_then(Setup::key_helper) else { return Ok(Vec::new()) };
        let command = self.outside(["/bin/sh", "-c", line].map(OsString::from).into())?;
        let secret: Arc<dyn Secret> = Arc::new(Printed::new(command).map_err(|error| {
            Refusal::new(
                format!("your apiKeyHelper gave no key: {error}"),
                "run it yourself, to see what it says",
            )
        })?);
        let swap = |header: &str| Swap {
            header: header.into(),
            stand_in: HELPER_STAND_IN.into(),
            secret: secret.clone(),
        };
        Ok(["x-api-key", "authorization"].map(swap).into())
    }

    fn outside(&self, words: Vec<OsString>) -> Result<Outside, Refusal> {
        let mut outside = Outside::new(words, self.view, self.repository)?;
        // A company's proxy may be named only in Claude's settings.
        let set = |name: &'static str| Some((name.into(), self.claude?.variable(name)?.into()));
        outside
            .variables
            .extend(reach::VARIABLES.into_iter().chain(trust::VARIABLES).filter_map(set));
        Ok(outside)
    }
}

fn stand_in(credential: &Credential) -> String {
    match (&credential.stand_in, &credential.variable) {
        (Some(written), _) => written.clone(),
        _ if credential.source.contains(&Source::Login) => login::STAND_IN.into(),
        (None, name) => {
            let name = name.as_ref().unwrap_or(&credential.header);
            format!("pinfold-stand-in-for-{}", name.to_lowercase().replace('_', "-"))
        }
    }
}
