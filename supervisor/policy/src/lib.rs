//! Compiles profiles and a request into a [`Plan`].
//!
//! This crate makes no system call. What it must know of the host, it asks through [`Files`].

mod caller;
mod ceiling;
mod config;
mod document;
pub mod dotenv;
pub mod empty_host;
pub mod environment;
mod fs_cache;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod graft;
pub mod ini;
mod letter_case;
mod limits;
pub mod network;
pub mod os_text;
mod plan;
pub mod profile;
pub mod program;
mod protected_paths;
mod refusal;
pub mod registries;
pub mod seatbelt;
pub mod secret_files;
pub mod secrets;
mod streams;
mod suggestions;
mod toolchains;
mod view;
pub mod wildcard;

pub use caller::{Account, Caller, Variables};
pub use ceiling::{AgentRequest, Ceiling, CeilingRequest, Named, POLICY};
pub use config::{CheckpointRetention, Config, Retention};
pub use document::LARGEST_DOCUMENT;
pub use fs_cache::{Files, FsCache, Identity, Kind, Listing, Resolved, Status};
pub use graft::{Graft, REVOKED};
pub use limits::{Cpus, Limits, Size, Span};
pub use plan::{
    Access, Bind, Command, Content, EDITABLE, Enforced, Entry, Listener, Plan, Reduced,
    ResourceLimit, Role,
};
pub use protected_paths::ProtectedPaths;
pub use refusal::{Origin, Refusal, is_printable, printable};
pub use streams::{Stream, Streams, Terminal, WindowSize};
pub use suggestions::{GrantSuggester, Suggestions};
pub use view::{Mask, Reduction, SUPPLIED, View};
