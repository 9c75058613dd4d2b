//! The workspace: finding it, checking it, masking its secrets, and telling which files in it run later,
//! outside.

pub mod autorun;
mod dots;
mod files;
mod find;
pub mod git;
mod memo;
mod names;
pub mod secret_files;
mod shell;
pub mod survey;

pub use dots::without_dots;
pub use files::{HostFiles, account};
pub use find::{Furnished, Workspace};
pub use git::masks::{GitMasks, IndexWatch};
pub use git::outside::personal::PatternFiles;
pub use memo::TICK;
pub use names::{is_dot_git, is_package_directory};
pub use survey::Survey;
#[cfg(any(test, fuzzing))]
pub use {
    autorun::fuzz::{NAMED_SCRIPTS, PACKAGE_SCRIPTS, RECIPES},
    git::fuzz::{GIT, GIT_CONFIG_EDITS},
    git::outside::fuzz::INCLUDE_CONDITIONS,
    secret_files::fuzz::{MASKS, SECRETS},
};
