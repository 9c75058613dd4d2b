//! The keys of a profile's file. `docs/profiles.md` says what each means.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::values::{PathPattern, Plugin, VariablePattern};
use crate::Limits;
use crate::network::{HostName, HostRule, Mode, PrivateRange};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProfileFile {
    pub description: Option<String>,
    pub extends: Option<String>,
    pub manifest: Option<PathPattern>,
    pub files: FileRules,
    pub network: NetworkRules,
    pub env: EnvRules,
    pub limits: Limits,
    pub autorun: AutoRun,
    pub agent: Agent,
    pub claude: Claude,
    pub routes: Vec<Route>,
    pub system: System,
    pub toolchains: Toolchains,
    pub tools: BTreeMap<String, Tool>,
    pub git: Git,
    pub arguments: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FileRules {
    pub read: Vec<PathPattern>,
    pub write: Vec<PathPattern>,
    #[serde(deserialize_with = "super::values::restricting")]
    pub hide: Vec<PathPattern>,
    #[serde(deserialize_with = "super::values::restricting")]
    pub protect: Vec<PathPattern>,
    pub scratch: Vec<PathPattern>,
    pub missed: Vec<PathPattern>,
    pub caches: Vec<Vec<PathPattern>>,
    pub supply: BTreeMap<PathPattern, String>,
    pub read_only_workspace: Option<bool>,
    pub checkpoints: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkRules {
    pub mode: Option<Mode>,
    pub allow: Vec<HostRule>,
    pub quiet: Vec<HostRule>,
    pub intranet: BTreeMap<HostRule, Vec<PrivateRange>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EnvRules {
    #[serde(deserialize_with = "super::values::ordinary_variables")]
    pub pass: Vec<VariablePattern>,
    pub secret: Vec<VariablePattern>,
    pub require: Vec<VariablePattern>,
    pub decisive: Vec<VariablePattern>,
    pub set: BTreeMap<VariablePattern, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AutoRun {
    #[serde(deserialize_with = "super::values::restricting")]
    pub files: Vec<PathPattern>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    pub program: Option<String>,
    pub kind: Option<AgentKind>,
    pub login: Option<AgentLogin>,
    /// They follow its other arguments when that login is used.
    pub login_arguments: Vec<String>,
    pub acts_on_text: Option<bool>,
    pub directories: Vec<PathPattern>,
}

/// An agent whose personal set-up pinfold knows how to bring along.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AgentKind {
    Claude,
}

/// A login that pinfold knows how to broker, of an agent that has no `kind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AgentLogin {
    Codex,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Claude {
    /// With these, the profile is a tier.
    pub tools: Option<Vec<String>>,
    pub marketplaces: Vec<String>,
    pub plugins: Vec<Plugin>,
    pub enable_plugins: Vec<Plugin>,
    pub channels: Vec<Plugin>,
    pub hooks: toml::Table,
    pub managed_settings: toml::Table,
    pub ide: Option<bool>,
}

/// A host whose requests the worker reads, so that it can put real credentials in them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Route {
    pub host: HostName,
    #[serde(default)]
    pub paths: Vec<String>,
    /// These are refused like any other that is not listed, but are not reported.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quiet_paths: Vec<String>,
    /// The first that the caller has set applies.
    #[serde(default, deserialize_with = "super::values::one_or_more")]
    pub upstream_variable: Vec<String>,
    /// If that leads to another host, the session is told this name in its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream_alias: Option<HostName>,
    /// Where the agent's own settings may name such a base URL.
    #[serde(default)]
    pub gateway_settings: Vec<GatewaySettings>,
    /// The start of each path that such a base URL already includes.
    pub base_path: Option<String>,
    #[serde(default)]
    pub model: bool,
    /// Whether the route is left out, and its host not allowed, if none of its credentials can have a value.
    #[serde(default)]
    pub optional: bool,
    /// It also has the credentials of the route for this host.
    pub credentials_of: Option<HostName>,
    #[serde(default)]
    pub credentials: Vec<Credential>,
    pub client_certificate: Option<ClientCertificate>,
}

/// The names of the user's variables. The first two hold the paths of files in PEM.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClientCertificate {
    pub certificate: String,
    pub key: String,
    pub passphrase: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GatewaySettings {
    pub format: GatewayFormat,
    /// The first whose variable is set is read.
    #[serde(default)]
    pub paths: Vec<PathPattern>,
    /// Relative paths that are read in each directory above the workspace.
    #[serde(default)]
    pub above: Vec<String>,
    /// Whether the agent follows the file in a session that is granted it.
    #[serde(default)]
    pub works_if_shown: bool,
    #[serde(default)]
    pub keys: Vec<String>,
    /// Values of those keys that mean the route's own host.
    #[serde(default)]
    pub usual: Vec<String>,
    /// Keys whose values set variables, as `NAME=VALUE`.
    #[serde(default)]
    pub assignments: Vec<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GatewayFormat {
    Dotenv,
    Json,
    Toml,
    Yaml,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Credential {
    pub header: String,
    /// The variable in which the session finds the stand-in.
    pub variable: Option<String>,
    pub stand_in: Option<String>,
    /// Tried in order. With none, the source is the caller's own `variable`.
    #[serde(default)]
    pub source: Vec<Source>,
    #[serde(default)]
    pub required: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Env(String),
    File(PathPattern),
    /// The first text that `key` finds in a JSON file.
    Json {
        file: PathPattern,
        key: String,
    },
    Command(Vec<String>),
    /// The agent's own subscription login.
    Login,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Git {
    pub ssh_signing: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct System {
    pub read: Vec<PathPattern>,
    pub copy: Vec<PathPattern>,
    #[serde(deserialize_with = "super::values::restricting")]
    pub hide: Vec<PathPattern>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Toolchains {
    pub secrets: Vec<PathPattern>,
    pub needs: BTreeMap<PathPattern, Vec<PathPattern>>,
    pub always: Vec<PathPattern>,
    pub private: Vec<PathPattern>,
    pub interpreters: Vec<PathPattern>,
}

/// Where a tool keeps its settings. `docs/tools.md` says what each key means.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tool {
    pub files: Vec<SettingsFile>,
    pub variables: Vec<VariablePattern>,
    pub missed: Vec<VariablePattern>,
    pub left_out: Vec<String>,
    pub logins: Option<bool>,
    pub netrc: Option<bool>,
    pub installs: BTreeMap<VariablePattern, String>,
    pub installs_unless: Vec<PathPattern>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SettingsFile {
    pub format: SettingsFormat,
    /// The first whose variable is set is read. The last is where a session finds the copy.
    pub paths: Vec<PathPattern>,
    /// Whether a path that leads to no file is passed over too.
    #[serde(default)]
    pub skip_absent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SettingsFormat {
    Bundler,
    Cargo,
    Go,
    GradleScript,
    Maven,
    Mercurial,
    Npm,
    Pip,
    Properties,
    Rustup,
    Shell,
    Toml,
    Uv,
    Yaml,
    Yarn,
    YarnClassic,
}
