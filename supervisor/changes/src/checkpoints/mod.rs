//! Checkpoints of what a session can write, from which its turns are shown and undone.
//!
//! A [`Recorder`] takes them while the session runs. Each is a tree of `listing`s in the repository's store, and
//! the session's `log` says who made the changes that lead up to it. A [`Timeline`] reads them back: it follows
//! each path's `course` through the turns, and an `undo` returns the paths whose course nobody else has crossed.
//!
//! `docs/undo.md` describes the files.

mod advance;
mod company;
mod course;
mod coverage;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod git_parts;
mod history;
mod listing;
mod log;
mod look;
mod losses;
mod recorder;
mod references;
mod reftable;
mod report;
mod retention;
mod setting;
mod shelf;
#[cfg(test)]
mod tests;
mod timeline;
mod trees;
mod undo;

pub use self::history::{History, TurnChanges};
pub use self::listing::Reason;
pub use self::log::Author;
pub use self::look::Progress;
pub use self::losses::Losses;
pub use self::recorder::{Depth, Recorder, Taken};
pub use self::report::{Detail, GitChange, Report};
pub use self::retention::{disk_use, sweep};
pub use self::timeline::Timeline;
pub use self::undo::{OnConflict, Outcome, Request, Spared, UndoError, What};
