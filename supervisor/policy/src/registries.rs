//! Package registries, and the logins to them that the worker holds for a session.

use crate::network::{Destination, HostRule};

/// This takes the place of a URL that has a token in its path or query. It leads nowhere, which is
/// better than to the public registry.
pub const WITHHELD: &str = "https://url-withheld-by-pinfold.invalid/";

/// A session has this in the place of a registry's token. Every other stand-in starts with it too.
pub const STAND_IN: &str = "pinfold-stand-in";

/// A registry, and the file or variable that names it.
#[derive(Clone, Debug)]
pub struct Registry {
    pub rule: HostRule,
    pub named_in: String,
}

/// A login from the user's own configuration. It has no `Debug`, so that no log can show it.
#[derive(Clone)]
pub struct Login {
    pub destination: Destination,
    pub tls: bool,
    /// The registry's path on its host, with no final slash.
    pub prefix: String,
    pub kind: RegistryKind,
    /// The value of the `Authorization` header.
    pub authorization: String,
    /// Each form of the secret, none of which may reach a record.
    pub secrets: Vec<String>,
    pub named_in: String,
}

/// It decides which requests count as downloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegistryKind {
    /// Anything under the prefix is read with GET or HEAD.
    Files,
    /// An install also posts what it has installed, for an audit.
    Npm,
    /// Bundler keeps a login by its host alone, which may serve much besides gems.
    Gems,
}
