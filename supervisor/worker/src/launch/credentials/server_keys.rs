//! Puts the credentials of MCP servers on their hosts' routes. Nothing is run until a request needs it.

use std::collections::BTreeMap;
use std::sync::Arc;

use pinfold_egress::{BoundKey, HeaderSource, Route};
use pinfold_planner::{PlannedKey, PlannedKeySource};
use pinfold_policy::Refusal;

use super::CredentialFinder;
use super::renewal::CommandSecret;

pub(super) fn add(
    keys: &[PlannedKey],
    finder: &mut CredentialFinder<'_>,
    routes: &mut Vec<Route>,
) -> Result<(), Refusal> {
    for PlannedKey { endpoints, source } in keys {
        let key = bind(source, finder)?;
        for endpoint in endpoints {
            let destination = &endpoint.destination;
            if routes.iter().all(|route| route.destination != *destination) {
                routes.push(Route::open(destination.clone(), endpoint.tls));
            }
            // No key travels in the clear because another setting names the same port without TLS.
            let fits = |route: &&mut Route| {
                route.destination == *destination && (route.tls || !endpoint.tls)
            };
            routes.iter_mut().filter(fits).for_each(|route| route.keys.push(key.clone()));
        }
    }
    Ok(())
}

fn bind(source: &PlannedKeySource, finder: &mut CredentialFinder<'_>) -> Result<BoundKey, Refusal> {
    Ok(match source {
        PlannedKeySource::Variable { stand_in, value } => {
            BoundKey::InPlace { stand_in: stand_in.clone(), value: value.clone() }
        }
        PlannedKeySource::Headers { stand_in, paths, fixed, helper, login } => {
            let login = login.as_deref().map(|login| finder.look_in(login)).transpose()?.flatten();
            let login = login.map(|secret| HeaderSource { secret, headers: as_bearer });
            let helper = helper.as_ref().map(|command| HeaderSource {
                secret: Arc::new(CommandSecret::when_needed(finder.commands.add(command))),
                headers: from_json,
            });
            BoundKey::Added {
                stand_in: stand_in.clone(),
                paths: paths.clone(),
                fixed: fixed.clone(),
                renewed: login.into_iter().chain(helper).collect(),
            }
        }
    })
}

fn as_bearer(token: &str) -> Option<Vec<(String, String)>> {
    Some(vec![("authorization".into(), format!("Bearer {token}"))])
}

fn from_json(printed: &str) -> Option<Vec<(String, String)>> {
    serde_json::from_str::<BTreeMap<String, String>>(printed).ok().map(Vec::from_iter)
}
