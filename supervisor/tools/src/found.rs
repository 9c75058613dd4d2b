//! What the settings have named so far.
//!
//! Whatever says where a login goes is noted here only if no session could have written it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pinfold_policy::registries::{Login, Registry, RegistryKind};
use url::Url;

use crate::credential::Credential;

#[derive(Default)]
pub(crate) struct Found {
    pub(crate) registries: Vec<Registry>,
    pub(crate) logins: Vec<Login>,
    pub(crate) authorities: Vec<Authority>,
    pub(crate) named_by_originals: Vec<NamedByOriginal>,
    pub(crate) own_registries: Vec<OwnRegistry>,
    pub(crate) without_scheme: Vec<LoginWithoutScheme>,
    /// By the registry's name, as a variable spells it.
    pub(crate) cargo_indexes: BTreeMap<String, Url>,
    pub(crate) cargo_tokens: BTreeMap<String, CargoToken>,
    pub(crate) uv_indexes: BTreeMap<String, Url>,
    /// The settings that have a secret in a registry's URL, which their tool may record in its cache.
    pub(crate) with_a_secret_url: Option<String>,
    /// The `npmRegistryServer` in Yarn's settings.
    pub(crate) yarn_registry: Option<String>,
    /// The `prefix` in npm's settings.
    pub(crate) npm_prefix: Option<PathBuf>,
}

/// A file of certificate authorities that a setting names.
pub struct Authority {
    /// Where the session finds its copy, if it does not read the original.
    pub at: Option<PathBuf>,
    pub pem: String,
    /// Whether no session could have written it, or the setting that names it.
    pub is_own: bool,
}

/// A file of authorities that the session looks for at its original place.
pub(crate) struct NamedByOriginal {
    pub(crate) path: PathBuf,
    pub(crate) is_own: bool,
}

pub(crate) struct OwnRegistry {
    pub(crate) url: Url,
    /// A variable may be a project's: `npm run` exports the project's settings.
    pub(crate) is_from_a_file: bool,
    pub(crate) uses_netrc: bool,
}

/// npm, Yarn and Bundler keep a login by its host, and leave the scheme to whoever names the registry.
pub(crate) struct LoginWithoutScheme {
    /// `HOST[:PORT][/PATH]`
    pub(crate) place: String,
    pub(crate) credential: Credential,
    pub(crate) kind: RegistryKind,
    pub(crate) named_in: String,
}

pub(crate) struct CargoToken {
    pub(crate) token: String,
    pub(crate) named_in: String,
}
