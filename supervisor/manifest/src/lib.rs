//! Compiles a world manifest into a [`World`], which decides each of Claude's tool calls.
//!
//! This crate makes no system call. It is apart from `pinfold-policy` because `pinfoldd` links
//! that one, and must link no YAML.
//!
//! | To | Call |
//! |---|---|
//! | read a manifest | [`compile`] |
//! | start Claude with only the tools that exist | [`World::surface`], [`World::offers`] |
//! | confine the session to match | [`World::backing`] |
//! | answer the hook | [`World::decide`], then [`Usage::charge`] and [`Decision::taints`] |
//! | record a call | [`World::redact`] |
//! | show all of that beforehand | [`World::preview`] |
//!
//! ```
//! use std::path::Path;
//!
//! use pinfold_manifest::{Call, Situation, Taint, Usage, Verdict, compile};
//!
//! let manifest = "
//! world_id: browsing
//! capabilities: [{ trust: Trusted, actions: [Web] }]
//! base_actions: [{ name: fetch, action_type: Web, side_effect: Network }]
//! ";
//! let world = compile("world.yaml", manifest.as_bytes())?;
//! assert_eq!(world.surface().tools, ["WebFetch", "WebSearch"]);
//!
//! let input = serde_json::json!({ "url": "https://example.com/" });
//! let call = Call { tool: "WebFetch", input: &input, cwd: Path::new("/project") };
//! let mut situation = Situation {
//!     workspace: Path::new("/project"),
//!     home: Path::new("/home/ada"),
//!     taint: Taint::Clean,
//!     usage: Usage::default(),
//!     unattended: false,
//!     approved: false,
//!     resolve: &Path::to_path_buf,
//!     is_exposed: &|_| false,
//! };
//! let decision = world.decide(&call, &situation);
//! assert_eq!(decision.verdict, Verdict::Allow);
//! situation.usage.charge(&decision);
//! if decision.taints {
//!     situation.taint = Taint::Tainted;
//! }
//! assert_eq!(world.decide(&call, &situation).verdict, Verdict::Deny);
//! # Ok::<(), pinfold_manifest::Problems>(())
//! ```

mod action;
mod admit;
mod argument_names;
mod call;
mod classes;
mod decide;
mod enums;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod guarantees;
mod kernel_rules;
mod link;
mod obstacles;
mod paths;
mod pattern;
mod preview;
mod problem;
mod redact;
mod routes;
mod rules;
mod schema;
mod shell;
mod tools;
mod tree;
mod world;

pub use call::{Arguments, Call, Situation, Usage};
pub use decide::Decision;
pub use enums::{Access, ActionType, DataClass, SideEffect, Taint, Verdict};
pub use guarantees::Guarantee;
pub use kernel_rules::KernelRules;
pub use preview::{ActionRow, Outcome, Preview, ToolRow};
pub use problem::{Problem, Problems};
pub use schema::{Budget, Root, Roots};
pub use tree::{LARGEST, decode};
pub use world::{Mcp, Surface, World, compile, digest};
