//! Safe wrappers of the system calls that no crate wraps for us. The only crate with `unsafe`.

mod account;
mod attributes;
mod directory;
mod job;
pub mod limits;
#[cfg(target_os = "linux")]
pub mod linux;
mod lock;
#[cfg(target_os = "macos")]
pub mod macos;
pub mod passing;
pub mod peer;
#[cfg(feature = "tokio")]
mod pollable;
mod ports;
mod private_directory;
pub mod process;
mod pty;
mod rate_limit;
mod session_mark;
mod waiting;
mod writers;

pub use account::{current_groups, groups_of, is_in_group, own_groups};
pub use attributes::copy_attributes;
pub use directory::{Directory, open_real, open_real_file, read_limited, read_real};
pub use job::Job;
#[cfg(target_os = "linux")]
pub use linux::directory_events::DirectoryEvents;
pub use lock::lock;
#[cfg(target_os = "macos")]
pub use macos::directory_events::DirectoryEvents;
#[cfg(feature = "tokio")]
pub use pollable::Pollable;
pub use ports::listening_ports;
pub use private_directory::make_private_directory;
pub use pty::{open_pty, terminal_of};
pub use rate_limit::RateLimiter;
pub use session_mark::is_in_a_session;
pub use waiting::{wait_until, write_all};
pub use writers::OpenFiles;
