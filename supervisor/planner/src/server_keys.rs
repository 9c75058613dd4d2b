//! The credentials of the agent's MCP servers, with the commands that get or renew them checked.

use pinfold_agent::{Endpoint, KeySource, ServerKey};

use crate::host_command::HostCommand;
use crate::routes::{CredentialSource, Sources};

pub struct PlannedKey {
    pub endpoints: Vec<Endpoint>,
    pub source: PlannedKeySource,
}

/// The fields are those of [`KeySource`].
pub enum PlannedKeySource {
    Variable {
        stand_in: String,
        value: String,
    },
    Headers {
        stand_in: Option<String>,
        paths: Vec<String>,
        fixed: Vec<(String, String)>,
        helper: Option<HostCommand>,
        login: Option<Box<CredentialSource>>,
    },
}

impl Sources<'_, '_> {
    pub(crate) fn plan_key(&self, ServerKey { endpoints, source }: ServerKey) -> PlannedKey {
        let source = match source {
            KeySource::Variable { stand_in, value } => {
                PlannedKeySource::Variable { stand_in, value }
            }
            KeySource::Headers { stand_in, paths, fixed, helper, login } => {
                // The agent has left in the definition any helper that may not run outside.
                let helper = helper.and_then(|(words, variables)| {
                    let mut command = self.helper(words).ok()?;
                    command.variables.extend(variables);
                    Some(command)
                });
                let login = login.map(|login| Box::new(self.renewable(*login)));
                PlannedKeySource::Headers { stand_in, paths, fixed, helper, login }
            }
        };
        PlannedKey { endpoints, source }
    }
}
