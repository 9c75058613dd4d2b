//! A session's changes, and how they reach the host.
//!
//! Three parts serve everything here: the [`Store`] of file contents, a set of [`Change`]s between two
//! states of a tree, and the [`Writer`] that makes such a set real. The [`guard`] uses them for auto-run
//! files, a [`review`] for a private version of a workspace, and [`checkpoints`] to undo an agent's turns.
//! What a session has [`left`] in its private home reaches the host through the same writer.

mod blob;
mod change;
pub mod checkpoints;
mod git;
pub mod guard;
pub mod hard_links;
mod ignored;
pub mod left;
mod location;
mod node;
mod patch;
mod path_map;
pub mod review;
mod state_file;
mod store;
mod tree;
mod writer;

pub use blob::Blob;
pub use change::{Change, Placement};
pub use git::{Git, NotSigned, Written};
pub use location::{FileId, Location, after_move};
pub use node::Node;
pub use store::Store;
pub use tree::remove_tree;
pub use writer::{WriteError, Writer};
#[cfg(any(test, fuzzing))]
pub use {
    checkpoints::fuzz::{CHECKPOINTS, PACKED_REFERENCES},
    git::fuzz::GIT_OBJECTS,
    guard::fuzz::AUTORUN,
    guard::fuzz::SETTINGS,
    patch::fuzz::PATCH,
    store::fuzz::STORE,
};
