//! Auto-run files: those that git, an agent or an editor runs later, outside the session.
//!
//! This module says where they are, and which changes to them are harmless. It changes nothing. The
//! guard in `pinfold-changes` acts on what it says.

mod arriving;
mod assignments;
mod cargo_options;
pub(crate) mod commands;
mod destinations;
mod everyday_code;
mod explain;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod git_config;
mod git_routes;
mod imported_modules;
mod json;
mod json_edit;
mod json_merge;
mod layers;
mod listed;
mod loaded;
mod merge;
mod named_scripts;
mod package_scripts;
mod plain_values;
mod recipes;
mod rule;
mod safeguards;
mod scope;
mod settings;
mod shadows;
mod sites;
mod syntax;
mod walk;
mod withdrawal;

pub use arriving::would_be_held;
pub use destinations::Destinations;
pub use explain::route_now;
pub use git_config::{changed_settings, hooks_path};
pub(crate) use git_routes::{is_a_hooks_name, is_only_for_hooks};
pub(crate) use layers::SHARED;
pub use layers::{LAYER_MARKER, Layer, LayerKind, would_get_a_layer};
pub use listed::Listed;
pub use loaded::{show_its_environment, show_what_it_loads};
pub use merge::{Format, OnConflict};
pub use recipes::Goals;
pub use rule::{Content, LARGEST_JUDGED, Rule, Verdict};
pub use scope::{Repository, Scope};
pub use walk::{Inspector, Interest, Reach, Route, WorkTree, walk};
