//! The profile's routes: where each leads, and where the real credential for it is to be looked for.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_agent::{KeyHelper, Login};
use pinfold_egress::Upstream;
use pinfold_policy::network::{Destination, Host, HostName};
use pinfold_policy::profile::{self, ClientCertificate, Credential, PathPattern, Source};
use pinfold_policy::{Origin, Refusal, Resolved, Variables, View, registries};
use pinfold_records::RepoState;
use pinfold_tools::gateways;

use crate::host_command::{HostCommand, could_be_changed};
use crate::settings::Settings;
use crate::{ca_bundle, network};

pub struct PlannedRoute {
    pub host: HostName,
    pub paths: Vec<String>,
    pub quiet_paths: Vec<String>,
    /// Where requests go, if not to `host` itself.
    pub upstream: Option<Upstream>,
    /// A second name that leads there, by which the session can tell that there is a gateway.
    pub alias: Option<HostName>,
    pub is_model: bool,
    pub credentials: Vec<PlannedCredential>,
    pub key_helper: Option<KeyHelperSpec>,
    pub client_certificate: Option<PlannedCertificate>,
}

/// The user's own logins to package registries. Each is used only once its host is allowed.
pub struct RegistryLogins {
    pub logins: Vec<registries::Login>,
    /// The further authorities, in PEM, that the user's tools trust. They vouch only for registries.
    pub authorities: Arc<[u8]>,
}

pub struct PlannedCredential {
    pub header: String,
    pub stand_in: String,
    /// The variable in which the session gets the stand-in.
    pub variable: Option<String>,
    /// The first that has a value is used. Each comes with the source that the profile wrote.
    pub sources: Vec<(Source, CredentialSource)>,
    /// If the credential is required, the refusal for when none has a value.
    pub if_missing: Option<Refusal>,
}

impl PlannedCredential {
    pub(crate) fn may_have_a_value(&self) -> bool {
        self.sources.iter().any(|(_, source)| !matches!(source, CredentialSource::Untrusted(_)))
    }
}

/// A command that may not be run is a refusal only if it comes to be needed.
type CheckedCommand = Result<HostCommand, Refusal>;

pub enum CredentialSource {
    Value(String),
    /// A real path.
    File(PathBuf),
    /// A file that the session could change. No later source may take its place, since that may be another account.
    Untrusted(Refusal),
    Command(CheckedCommand),
    Login {
        login: Box<Login>,
        keychain: Option<CheckedCommand>,
        renewal: Option<CheckedCommand>,
    },
}

/// Both paths are real ones. The files are read again for each request, since such certificates are often short-lived.
pub struct PlannedCertificate {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// It prints the key, if that has a passphrase.
    pub decryption: Option<HostCommand>,
}

pub struct KeyHelperSpec {
    pub helper: KeyHelper,
    pub command: HostCommand,
}

/// The variables whose values are the worker's alone.
pub(crate) fn variables<'a>(routes: &'a [(profile::Route, &Origin)]) -> Vec<&'a str> {
    let mut names = Vec::new();
    for (route, _) in routes {
        names.extend(route.upstream_variable.iter().map(String::as_str));
        if let Some(ClientCertificate { certificate, key, passphrase }) = &route.client_certificate
        {
            names.extend([certificate, key].into_iter().chain(passphrase).map(String::as_str));
        }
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

/// The variables in which the session finds the route's alias.
pub(crate) fn base_urls(route: &profile::Route, alias: &HostName) -> Variables {
    let url = format!("https://{alias}{}", route.base_path.as_deref().unwrap_or(""));
    route.upstream_variable.iter().map(|name| (name.into(), url.clone().into())).collect()
}

/// For each route that takes a token as npm sends it, its host and its stand-in.
pub(crate) fn stand_ins(routes: &[PlannedRoute]) -> Vec<(HostName, String)> {
    let of_route = |route: &PlannedRoute| {
        let mut credentials = route.credentials.iter();
        let credential = credentials.find(|credential| credential.header == "authorization")?;
        Some((route.host.clone(), credential.stand_in.clone()))
    };
    routes.iter().filter(|route| !route.is_model).filter_map(of_route).collect()
}

/// What is needed to say where credentials are.
pub(crate) struct Sources<'a, 'v> {
    pub(crate) view: &'a View<'v>,
    pub(crate) settings: &'a Settings<'a>,
    /// The agent's program, which renews its login.
    pub(crate) program: Option<&'a Resolved>,
    pub(crate) repo_state: &'a RepoState,
    pub(crate) workspace: &'a Path,
    /// The login that the agent would use.
    pub(crate) login: Option<Login>,
}

impl Sources<'_, '_> {
    pub(crate) fn plan(
        &self,
        route: &profile::Route,
        origin: &Origin,
    ) -> Result<PlannedRoute, Refusal> {
        let mut variables =
            route.credentials.iter().filter_map(|credential| credential.variable.as_deref());
        let helper = variables.find_map(|variable| self.settings.setup?.key_helper(variable));
        let with_command = |helper: KeyHelper| {
            self.helper(helper.command.clone()).map(|command| KeyHelperSpec { helper, command })
        };
        let certificate = route.client_certificate.as_ref().map(|it| self.client_certificate(it));
        // The policy does not judge an alias, so it must not be the name of a real host.
        if let Some(alias) =
            route.upstream_alias.as_ref().filter(|it| !it.to_string().ends_with(".invalid"))
        {
            return Err(Refusal::new(
                format!("{origin} has the upstream_alias {alias}, which could be a real host"),
                "choose a name that ends in .invalid",
            ));
        }
        let upstream = self.upstream(route)?;
        let own = Destination { host: Host::Name(route.host.clone()), port: 443 };
        let is_a_gateway = upstream.as_ref().is_some_and(|it| *it.destination() != own);
        Ok(PlannedRoute {
            host: route.host.clone(),
            paths: route.paths.clone(),
            quiet_paths: route.quiet_paths.clone(),
            upstream,
            alias: route.upstream_alias.clone().filter(|_| is_a_gateway),
            is_model: route.model,
            credentials: route
                .credentials
                .iter()
                .map(|credential| self.credential(credential, origin))
                .collect(),
            client_certificate: certificate.transpose()?.flatten(),
            key_helper: helper.map(with_command).transpose()?,
        })
    }

    fn upstream(&self, route: &profile::Route) -> Result<Option<Upstream>, Refusal> {
        let set =
            route.upstream_variable.iter().find_map(|name| Some((name, self.settings.get(name)?)));
        gateways::check(route, set.is_some(), self.view, self.workspace)?;
        let Some((name, url)) = set else { return Ok(None) };
        Upstream::parse(&url, route.base_path.as_deref().unwrap_or("")).map(Some).map_err(|why| {
            Refusal::new(
                format!("cannot use {name}: {why}"),
                "write it like https://gateway.example.com/prefix",
            )
        })
    }

    fn credential(&self, credential: &Credential, origin: &Origin) -> PlannedCredential {
        let own =
            credential.variable.clone().filter(|_| credential.source.is_empty()).map(Source::Env);
        let written: Vec<Source> = credential.source.iter().cloned().chain(own).collect();
        let sources: Vec<_> = written
            .iter()
            .filter_map(|source| Some((source.clone(), self.locate(source)?)))
            .collect();
        let of_a_login = sources.iter().find_map(|(_, source)| match source {
            CredentialSource::Login { login, .. } => Some(login.stand_in.clone()),
            _ => None,
        });
        let name = credential.variable.as_ref().unwrap_or(&credential.header);
        let plain = format!("pinfold-stand-in-for-{}", name.to_lowercase().replace('_', "-"));
        PlannedCredential {
            header: credential.header.to_lowercase(),
            stand_in: credential.stand_in.clone().or(of_a_login).unwrap_or(plain),
            variable: credential.variable.clone(),
            sources,
            if_missing: credential.required.then(|| missing(&written, origin)),
        }
    }

    /// `None` if it plainly has no value.
    fn locate(&self, source: &Source) -> Option<CredentialSource> {
        match source {
            Source::Env(name) => {
                let stored = || self.settings.setup?.stored_key(name).map(String::from);
                self.settings.get(name).or_else(stored).map(CredentialSource::Value)
            }
            Source::File(pattern) => Some(match self.trusted_file(pattern)? {
                Ok(file) => CredentialSource::File(file),
                Err(refusal) => CredentialSource::Untrusted(refusal),
            }),
            Source::Json { file, key } => match self.trusted_file(file)? {
                Ok(file) => {
                    let stored = self.view.fs_cache.read(&file).ok()?;
                    gateways::text_in_json(&stored, key).map(CredentialSource::Value)
                }
                Err(refusal) => Some(CredentialSource::Untrusted(refusal)),
            },
            Source::Command(words) => {
                let words = words.iter().map(OsString::from).collect();
                let command = HostCommand::helper(
                    words,
                    self.proxy_of_the_agent(),
                    self.view,
                    self.repo_state,
                );
                Some(CredentialSource::Command(command))
            }
            Source::Login => self.login.clone().map(|login| self.renewable(login)),
        }
    }

    /// The real path of the first file that `pattern` stands for. `None` if there is no such file.
    fn trusted_file(&self, pattern: &PathPattern) -> Option<Result<PathBuf, Refusal>> {
        let View { caller, fs_cache, .. } = self.view;
        let paths = pattern.paths(caller, Path::new("/"), fs_cache);
        let found = paths.iter().find_map(|path| fs_cache.resolve(path).ok())?;
        Some(if self.view.is_tainted(&found) {
            Err(could_be_changed(&found.real, caller))
        } else {
            Ok(found.real)
        })
    }

    pub(crate) fn renewable(&self, login: Login) -> CredentialSource {
        let renew_with = |program: &Resolved| {
            let words = [&[program.real.clone().into()], &login.renewal_arguments[..]].concat();
            self.command_with(words, login.renewal_variables.clone())
        };
        CredentialSource::Login {
            keychain: login.keychain_command.clone().map(|words| self.command(words)),
            renewal: self.program.map(renew_with),
            login: Box::new(login),
        }
    }

    pub(crate) fn command_with(
        &self,
        words: Vec<OsString>,
        variables: Variables,
    ) -> CheckedCommand {
        let mut command = self.command(words)?;
        command.variables.extend(variables);
        Ok(command)
    }

    fn command(&self, words: Vec<OsString>) -> CheckedCommand {
        let mut command = HostCommand::new(words, self.view, self.repo_state)?;
        command.variables.extend(self.proxy_of_the_agent());
        Ok(command)
    }

    /// A company's proxy may be named only in the agent's settings.
    fn proxy_of_the_agent(&self) -> Variables {
        let set =
            |name: &'static str| Some((name.into(), self.settings.setup?.variable(name)?.into()));
        network::VARIABLES.into_iter().chain(ca_bundle::VARIABLES).filter_map(set).collect()
    }

    /// For a helper that the agent itself would run outside.
    pub(crate) fn helper(&self, words: Vec<OsString>) -> CheckedCommand {
        let of_the_agent = self.settings.setup.map(|setup| setup.variables()).unwrap_or_default();
        HostCommand::helper(words, of_the_agent, self.view, self.repo_state)
    }
}

fn missing(sources: &[Source], origin: &Origin) -> Refusal {
    let ways = sources.iter().map(|source| match source {
        Source::Env(name) => format!("set {name}"),
        Source::File(path) => format!("put it in {path}"),
        Source::Json { file, .. } => format!("have the agent store it in {file}"),
        Source::Command(words) => format!("make `{}` work", words.join(" ")),
        Source::Login => "log in to the agent outside".into(),
    });
    Refusal::new(
        format!("{origin} needs a credential, and found none"),
        ways.collect::<Vec<_>>().join(", or "),
    )
}
