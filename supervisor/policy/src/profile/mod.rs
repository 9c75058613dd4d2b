//! Profiles: a chain of files, each adding to the one that it extends.

mod catalog;
mod project;
mod schema;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use catalog::{Catalog, Listed, OTHER_AGENTS};
pub use project::{PROJECT_FILE, Project};
pub use schema::{
    Agent, AgentKind, AgentLogin, Claude, ClientCertificate, Credential, GatewayFormat,
    GatewaySettings, ProfileFile, Route, SettingsFile, SettingsFormat, Source, Tool,
};
use serde::{Deserialize, Serialize};
pub use values::{PathPattern, VariablePattern, is_in_a_mixed_directory};

use crate::os_text::OsText;
use crate::{Caller, Ceiling, Origin};

/// One file of a profile.
#[derive(Clone, Debug)]
struct Layer {
    origin: Origin,
    path: Option<PathBuf>,
    file: Arc<ProfileFile>,
}

/// Where one layer of a profile was found, in a form that needs no further look-up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LayerSource {
    BuiltIn(String),
    /// This holds the real path of the file.
    File(OsText),
}

/// A profile with all that it extends, the most basic first.
#[derive(Clone, Debug)]
pub struct Profile {
    pub name: String,
    /// Its own layers, without the add-ons, the policy's defaults and the project's file.
    pub sources: Vec<LayerSource>,
    layers: Vec<Layer>,
    /// What the project's file hides, as it is written there.
    hidden_patterns: Vec<PathPattern>,
}

impl Profile {
    pub fn add(&mut self, add_on: Self) {
        self.layers.extend(add_on.layers);
    }

    /// Adds the arguments that make the agent use its login.
    pub fn use_the_login(&mut self) {
        let Agent { program: Some(program), login_arguments, .. } = self.agent() else { return };
        let earlier = self.last(|file| file.arguments.get(&program)).map(|(all, _)| all.clone());
        let arguments = [(program, [earlier.unwrap_or_default(), login_arguments].concat())].into();
        let file = Arc::new(ProfileFile { arguments, ..ProfileFile::default() });
        self.layers.push(Layer { origin: Origin::Automatic("your login"), path: None, file });
    }

    /// Puts the policy's defaults after the built-in layers, and so under those that a person wrote.
    pub fn add_defaults(&mut self, ceiling: &Ceiling) {
        let at = self.layers.iter().take_while(|layer| layer.path.is_none()).count();
        let layer = |(name, file): &(String, Arc<ProfileFile>)| Layer {
            origin: Origin::File(name.clone()),
            path: None,
            file: file.clone(),
        };
        self.layers.splice(at..at, ceiling.defaults.iter().map(layer));
    }

    /// The items of one list, from every layer, each with where it was written.
    pub fn each<'a, T, List: IntoIterator<Item = T>>(
        &'a self,
        list: impl Fn(&'a ProfileFile) -> List,
    ) -> impl Iterator<Item = (T, &'a Origin)> {
        self.layers.iter().flat_map(move |layer| {
            list(&layer.file).into_iter().map(move |item| (item, &layer.origin))
        })
    }

    /// The value of one key, from the last layer that sets it.
    pub fn last<'a, T>(
        &'a self,
        key: impl Fn(&'a ProfileFile) -> Option<T>,
    ) -> Option<(T, &'a Origin)> {
        self.each(key).last()
    }

    /// Returns its own description, and not that of a profile that it extends.
    pub fn description(&self) -> Option<&str> {
        self.layers.last()?.file.description.as_deref()
    }

    /// The agent that this profile is for, with the directories of every layer.
    pub fn agent(&self) -> Agent {
        Agent {
            program: self.last(|file| file.agent.program.clone()).map(|(name, _)| name),
            kind: self.last(|file| file.agent.kind).map(|(kind, _)| kind),
            login: self.last(|file| file.agent.login).map(|(login, _)| login),
            login_arguments: self
                .each(|f| &f.agent.login_arguments)
                .map(|(it, _)| it.clone())
                .collect(),
            acts_on_text: self.last(|file| file.agent.acts_on_text).map(|(is_so, _)| is_so),
            directories: self.each(|f| &f.agent.directories).map(|(d, _)| d.clone()).collect(),
        }
    }

    /// The `[claude]` tables as one. A later list of tools replaces an earlier.
    pub fn claude(&self) -> Claude {
        let mut whole = Claude::default();
        for layer in self.layers.iter().map(|layer| layer.file.claude.clone()) {
            whole.tools = layer.tools.or(whole.tools);
            whole.ide = layer.ide.or(whole.ide);
            whole.marketplaces.extend(layer.marketplaces);
            whole.plugins.extend(layer.plugins);
            whole.enable_plugins.extend(layer.enable_plugins);
            whole.channels.extend(layer.channels);
            merge(&mut whole.hooks, layer.hooks);
            merge(&mut whole.managed_settings, layer.managed_settings);
        }
        whole
    }

    /// The routes, one for each host. Layers that name the same host add to each other.
    pub fn routes(&self) -> Vec<(Route, &Origin)> {
        let mut routes: Vec<(Route, &Origin)> = Vec::new();
        for (route, origin) in self.each(|file| &file.routes) {
            let mut route = route.clone();
            let earlier =
                routes.iter().find(|(it, _)| Some(&it.host) == route.credentials_of.as_ref());
            route
                .credentials
                .extend(earlier.into_iter().flat_map(|(it, _)| it.credentials.clone()));
            match routes.iter_mut().find(|(known, _)| known.host == route.host) {
                Some((known, _)) => {
                    known.paths.extend(route.paths);
                    known.quiet_paths.extend(route.quiet_paths);
                    known.gateway_settings.extend(route.gateway_settings);
                    known.model |= route.model;
                    known.optional &= route.optional;
                    known.client_certificate =
                        route.client_certificate.or(known.client_certificate.take());
                    known.credentials.extend(route.credentials);
                    known.upstream_variable.splice(..0, route.upstream_variable);
                    known.upstream_alias = route.upstream_alias.or(known.upstream_alias.take());
                    known.base_path = route.base_path.or(known.base_path.take());
                }
                None => routes.push((route, origin)),
            }
        }
        routes
    }

    /// The tools, by name. Layers that name the same tool add to each other.
    pub fn tools(&self) -> BTreeMap<&str, Tool> {
        let mut tools: BTreeMap<&str, Tool> = BTreeMap::new();
        for ((name, layer), _) in self.each(|file| &file.tools) {
            let layer = layer.clone();
            let tool = tools.entry(name).or_default();
            tool.files.extend(layer.files);
            tool.variables.extend(layer.variables);
            tool.missed.extend(layer.missed);
            tool.left_out.extend(layer.left_out);
            tool.logins = layer.logins.or(tool.logins);
            tool.netrc = layer.netrc.or(tool.netrc);
            tool.installs.extend(layer.installs);
            tool.installs_unless.extend(layer.installs_unless);
        }
        tools
    }

    /// The manifest that it names, which is relative to the file that names it.
    pub fn manifest(&self, caller: &Caller) -> Option<PathBuf> {
        let (named, layer) = self
            .layers
            .iter()
            .rev()
            .find_map(|layer| Some((layer.file.manifest.as_ref()?, layer)))?;
        let beside =
            layer.path.as_deref().and_then(Path::parent).unwrap_or(Path::new("/etc/pinfold"));
        // With a variable that is not set, it is a file that cannot be read.
        Some(named.absolute(caller, beside).unwrap_or_else(|| beside.join(named.to_string())))
    }

    /// The files that it was read from.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.layers.iter().filter_map(|layer| layer.path.as_ref())
    }

    /// The whole profile as one table, as it takes effect.
    pub fn flattened(&self) -> Result<toml::Table, toml::ser::Error> {
        let mut whole = toml::Table::new();
        for layer in &self.layers {
            merge(&mut whole, toml::Table::try_from(&*layer.file)?);
        }
        whole.remove("extends");
        if let Some((claude, tools)) =
            whole.get_mut("claude").and_then(toml::Value::as_table_mut).zip(self.claude().tools)
        {
            claude.insert("tools".into(), tools.into());
        }
        Ok(whole)
    }
}

/// Lists grow, tables merge, other values are replaced, and what is empty is left out.
fn merge(into: &mut toml::Table, layer: toml::Table) {
    use toml::Value::{Array, Table};

    for (key, value) in layer {
        let merged = match (into.remove(&key), value) {
            (Some(Array(earlier)), Array(later)) => Array([earlier, later].concat()),
            (earlier, Table(later)) => {
                let mut table = earlier.and_then(|e| e.as_table().cloned()).unwrap_or_default();
                merge(&mut table, later);
                Table(table)
            }
            (_, later) => later,
        };
        if merged != Array(Vec::new()) && merged != Table(toml::Table::new()) {
            into.insert(key, merged);
        }
    }
}
