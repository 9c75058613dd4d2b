//! The third step of a launch: fetching the real credential for each route. The session gets only stand-ins.

mod client_certificate;
mod renewal;
mod server_keys;

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use pinfold_egress::{BoundKey, Downloads, Route, Secret, Swap};
use pinfold_planner::{
    CredentialSource, KeyHelperSpec, PlannedCredential, PlannedRoute, RegistryLogins, SessionSpec,
};
use pinfold_policy::network::{Destination, Host};
use pinfold_policy::profile::Source;
use pinfold_policy::{FsCache, Refusal, Variables};
use pinfold_transcript::Secrets;

use self::renewal::{CommandSecret, LoginSecret};
use super::admit::Admitted;
use crate::diagnostics::OrLog;
use crate::host_command::{self, RepeatedCommands};
use crate::services::Services;

type Found = Option<Arc<dyn Secret>>;

pub(super) struct Credentials {
    pub(super) routes: Vec<Route>,
    /// The variables in which the session gets its stand-ins.
    pub(super) stand_ins: Variables,
    pub(super) commands: RepeatedCommands,
}

pub(super) fn fetch(
    services: &Arc<Services>,
    admitted: &Admitted,
    fs_cache: &FsCache<'_>,
) -> Result<Credentials, Refusal> {
    let commands = RepeatedCommands::new(services.clone());
    let mut finder = CredentialFinder { fs_cache, found: Vec::new(), commands };
    let mut routes = Vec::new();
    let mut stand_ins = Variables::new();
    let network = &admitted.spec().network;
    for route in &network.routes {
        let mut swaps = Vec::new();
        for credential in &route.credentials {
            let Some(secret) = finder.first_of(credential)? else { continue };
            let PlannedCredential { header, stand_in, variable, .. } = credential;
            stand_ins.extend(variable.as_ref().map(|name| (name.into(), stand_in.into())));
            swaps.push(Swap { header: header.clone(), stand_in: stand_in.clone(), secret });
        }
        if let Some(helper) = &route.key_helper {
            swaps.extend(run_key_helper(helper, &mut finder.commands)?);
        }
        let PlannedRoute { host, paths, quiet_paths, upstream, alias, is_model, .. } = route;
        let host = Host::Name(host.clone());
        let is_a_registry = !is_model && network.registries.iter().any(|it| it.rule.covers(&host));
        let further = is_a_registry.then(|| network.registry_logins.authorities.clone());
        let brokered = Route {
            authorities: further.unwrap_or_default(),
            paths: paths.clone(),
            quiet_paths: quiet_paths.clone(),
            upstream: upstream.clone(),
            swaps,
            identity: route
                .client_certificate
                .as_ref()
                .map(|planned| client_certificate::load(planned, &mut finder.commands))
                .transpose()?,
            is_model: *is_model,
            ..Route::to(Destination { host, port: 443 })
        };
        routes.extend(alias.iter().map(|alias| Route {
            destination: Destination { host: Host::Name(alias.clone()), port: 443 },
            ..brokered.clone()
        }));
        routes.push(brokered);
    }
    add_registries(&network.registry_logins, &mut routes);
    server_keys::add(&network.keys, &mut finder, &mut routes)?;
    Ok(Credentials { routes, stand_ins, commands: finder.commands })
}

/// Adds a route for each registry's host. It allows nothing, and a profile's own route for that host wins.
fn add_registries(
    RegistryLogins { logins, authorities }: &RegistryLogins,
    routes: &mut Vec<Route>,
) {
    for login in logins {
        match routes.iter_mut().find(|route| route.destination == login.destination) {
            Some(Route { downloads: Some(known), tls, .. }) => {
                known.logins.push(login.clone());
                // If the settings disagree, no login travels in the clear.
                *tls |= login.tls;
            }
            Some(_) => {}
            None => {
                routes.push(Route {
                    downloads: Some(Downloads { logins: vec![login.clone()] }),
                    authorities: authorities.clone(),
                    ..Route::open(login.destination.clone(), login.tls)
                });
            }
        }
    }
}

impl Credentials {
    /// The values that must never reach a record: those that the session is given as secrets, and the brokered
    /// ones, which someone may yet paste into it.
    pub(super) fn secrets(&self, spec: &SessionSpec) -> Secrets {
        let given = spec.secret_variables.iter().filter_map(|name| spec.variables.get(name));
        let given = given.map(|value| value.as_encoded_bytes().into());
        let swaps = self.routes.iter().flat_map(|route| &route.swaps);
        let brokered = swaps.filter_map(|swap| swap.secret.at_hand());
        let keys = self.routes.iter().flat_map(|route| &route.keys);
        let brokered = brokered.chain(keys.flat_map(BoundKey::known_values));
        let logins = spec.network.registry_logins.logins.iter();
        let brokered =
            brokered.chain(logins.flat_map(|login| login.secrets.clone())).map(String::into_bytes);
        // As part of a refused host's name, one would be in lower case.
        let values: BTreeSet<Vec<u8>> =
            given.chain(brokered).flat_map(|value| [value.to_ascii_lowercase(), value]).collect();
        Secrets::new(values)
    }
}

struct CredentialFinder<'a> {
    fs_cache: &'a FsCache<'a>,
    /// Routes often share a source, and a command should run once.
    found: Vec<(Source, Found)>,
    commands: RepeatedCommands,
}

impl CredentialFinder<'_> {
    fn first_of(&mut self, credential: &PlannedCredential) -> Result<Found, Refusal> {
        let mut untrusted = None;
        for (written, source) in &credential.sources {
            if let CredentialSource::Untrusted(refusal) = source {
                untrusted.get_or_insert(refusal.clone());
            }
            let known = self
                .found
                .iter()
                .find(|(other, _)| other == written)
                .map(|(_, found)| found.clone());
            let found = known.map_or_else(|| self.look_in(source), Ok)?;
            self.found.push((written.clone(), found.clone()));
            if found.is_some() {
                return untrusted.map_or(Ok(found), Err);
            }
        }
        match &credential.if_missing {
            Some(missing) => Err(untrusted.unwrap_or(missing.clone())),
            None => Ok(None),
        }
    }

    fn look_in(&mut self, source: &CredentialSource) -> Result<Found, Refusal> {
        let fixed = |value: &str| Arc::new(value.trim().to_owned()) as Arc<dyn Secret>;
        Ok(match source {
            CredentialSource::Value(value) => Some(fixed(value)),
            CredentialSource::File(path) => {
                let bytes = self.fs_cache.read(path).or_log("read a credential's file");
                bytes.and_then(|bytes| str::from_utf8(&bytes).ok().map(fixed))
            }
            CredentialSource::Untrusted(_) => None,
            CredentialSource::Command(command) => {
                let command = self.commands.add(&command.clone()?);
                match CommandSecret::new(command) {
                    // The next source may be another account.
                    Err(error) if error.kind() == ErrorKind::ResourceBusy => {
                        return Err(no_credential("a route's source", &error));
                    }
                    secret => secret.or_log("get a credential").map(|secret| Arc::new(secret) as _),
                }
            }
            CredentialSource::Login { login, keychain, renewal } => {
                let secret = LoginSecret::new(
                    (**login).clone(),
                    keychain.clone().transpose()?.map(|command| self.commands.add(&command)),
                    renewal.clone().transpose()?.map(|command| self.commands.add(&command)),
                );
                secret.map(|secret| Arc::new(secret) as _)
            }
        })
    }
}

fn run_key_helper(
    KeyHelperSpec { helper, command }: &KeyHelperSpec,
    commands: &mut RepeatedCommands,
) -> Result<Vec<Swap>, Refusal> {
    let secret = CommandSecret::new(commands.add(command));
    let secret: Arc<dyn Secret> =
        Arc::new(secret.map_err(|error| no_credential(&format!("your {}", helper.name), &error))?);
    let swap = |&header: &&str| Swap {
        header: header.into(),
        stand_in: helper.stand_in.into(),
        secret: secret.clone(),
    };
    Ok(helper.headers.iter().map(swap).collect())
}

fn no_credential(source: &str, error: &io::Error) -> Refusal {
    let fix = host_command::fix_for(error, "run it yourself, to see what it says");
    Refusal::new(format!("{source} gave no key: {error}"), fix)
}
