//! What pinfold keeps on disk for one user: sessions' records, audit events and each repository's state.
//!
//! `docs/sessions.md` lists the files. Nothing here knows of the worker, or of a running session.

mod audit_event;
mod auditor;
mod file;
mod id;
mod log_owner;
mod presence;
mod programs;
mod project;
mod record;
mod repo_state;
mod session_store;
mod store;
mod stores;
pub mod turns;
mod verify;
mod writable;

pub use audit_event::{AuditEvent, Grant, Sealed};
pub use auditor::Auditor;
pub use id::{SessionId, check_name};
pub use log_owner::LogOwner;
pub use presence::Peer;
pub use record::{End, Record, Start, VERSION, transcript_in};
pub use repo_state::{Remembered, RepoState};
pub use session_store::SessionStore;
pub use store::{Gone, Location, Store};
pub use stores::Stores;
pub use verify::{read_audit_log, verify_audit_log};
