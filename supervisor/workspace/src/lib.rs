//! The workspace: finding it, checking it, and telling which files in it run later, outside.

pub mod autorun;
mod dotenv;
mod files;
mod find;
pub mod git;
mod memo;

pub use files::{HostFiles, account};
pub use find::{Furnished, Workspace};
#[cfg(any(test, fuzzing))]
pub use git::fuzz::GIT;
pub use git::masks::{GitMasks, IndexWatch};
pub use git::personal::PatternFiles;
