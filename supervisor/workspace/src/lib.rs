//! The workspace: finding it, checking it, and guarding the files in it that run later, outside.

pub mod autorun;
mod dotenv;
mod files;
mod find;
mod git;
mod memo;
pub mod review;

pub use files::{HostFiles, account};
pub use find::Workspace;
pub use git::masks::{GitMasks, IndexWatch};
pub use git::personal::PatternFiles;
#[cfg(any(test, fuzzing))]
pub use {autorun::fuzz::AUTORUN, git::fuzz::GIT, review::fuzz::REVIEW};
