//! From a request to all that a session will be: its view, its variables, its command and its ways out.
//!
//! The planner runs no program and writes nothing. Where a launch must do either, the [`SessionSpec`] says
//! what. `run` and `why` both come through [`plan`], so what is explained is what is enforced.

mod account_variables;
mod ask;
mod ca_bundle;
mod ceiling_request;
mod client_certificate;
mod codex_login;
mod context;
mod desktop;
mod host_command;
mod host_layout;
mod java_trust;
mod lasting;
mod live_grant;
mod manifest;
mod named_paths;
mod network;
mod no_namespaces;
mod plan;
mod program;
mod request;
mod revocation;
mod routes;
mod seatbelt;
mod select_profile;
mod server_keys;
mod settings;
mod spec;
#[cfg(test)]
mod tests;
mod why;

pub use ask::{BESIDE_THE_WORKSPACE, may_ask_for};
pub use ca_bundle::{KEYCHAIN_AUTHORITIES, files_of_authorities};
pub use context::{RequestContext, protected_paths, read_ceiling};
pub use host_command::{HostCommand, writable_roots};
pub use host_layout::{HostLayout, SessionDirectories, replace_bytes};
pub use live_grant::{check_path, grafts_to_grant, granted_paths, has_access, is_replaced};
pub use manifest::{APPROVAL_LAPSE, ActiveManifest, refuse_ports};
pub use network::{ALLOWED_LATER, parse_rule};
pub use plan::plan;
pub use request::{Machine, Platform, Request};
pub use revocation::Revocation;
pub use routes::{
    CredentialSource, KeyHelperSpec, PlannedCertificate, PlannedCredential, PlannedRoute,
    RegistryLogins,
};
pub use seatbelt::seatbelt_profile;
pub use server_keys::{PlannedKey, PlannedKeySource};
pub use spec::{
    AgentSpec, Isolation, ListenerKind, NetworkSpec, Preparation, SessionSpec, TurnSpec,
};
pub use why::explain;
