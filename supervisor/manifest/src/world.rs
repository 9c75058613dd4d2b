//! A compiled manifest, and the tools that exist in it.

use std::collections::BTreeSet;

use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::action::Action;
use crate::link::link;
use crate::problem::{Findings, Problem, Problems};
use crate::schema::Manifest;
use crate::tools::{self, ANY_MCP};
use crate::tree;

/// What exists for an agent, and when each thing is allowed. It never changes.
#[derive(Debug)]
pub struct World {
    pub(crate) manifest: Manifest,
    pub(crate) actions: Vec<Action>,
    sha256: String,
    surface: Surface,
}

/// The tools that the model is offered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Surface {
    /// Claude's built-in tools, sorted, as `--tools` takes them.
    pub tools: Vec<String>,
    pub mcp: Mcp,
}

/// Which `mcp__*` tools are offered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mcp {
    None,
    /// Whole names such as `mcp__docs__search`, and beginnings such as `mcp__docs__*`.
    Some(Vec<String>),
    All,
}

/// Reads a manifest: as YAML or TOML by the extension of `file_name`, else by how it begins.
pub fn compile(file_name: &str, bytes: &[u8]) -> Result<World, Problems> {
    World::new(file_name, bytes).map_err(|problems| Problems { file: file_name.into(), problems })
}

/// The SHA-256 of `bytes`, in hexadecimal.
pub fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

impl World {
    fn new(file_name: &str, bytes: &[u8]) -> Result<Self, Vec<Problem>> {
        // Each stage goes on with what the one before could read, so that one run shows all.
        let mut found = Findings::default();
        let tree = tree::parse(file_name, bytes, &mut found);
        let manifest = tree.and_then(|tree| Manifest::read(&tree, &mut found));
        let actions = manifest.as_ref().map(|manifest| link(manifest, &mut found));
        let Some((manifest, actions)) = manifest.zip(actions).filter(|_| found.is_empty()) else {
            return Err(found.in_order());
        };
        let canonical = serde_json::to_vec(&manifest).map_err(|error| {
            vec![Problem::new(1, format!("cannot hash the manifest: {error}"), "report this")]
        })?;
        let sha256 = digest(&canonical);
        Ok(Self { surface: Surface::of(&actions), manifest, actions, sha256 })
    }

    /// The manifest's `world_id`: short, printable text.
    pub fn id(&self) -> &str {
        &self.manifest.world_id
    }

    /// The SHA-256 of the parsed form, in hexadecimal. Layout, comments, the order of keys and
    /// the choice of YAML or TOML do not change it.
    pub fn sha256(&self) -> &str {
        &self.sha256
    }

    pub fn surface(&self) -> &Surface {
        &self.surface
    }

    /// Whether the tool exists here. Every call of one that does not is ABSENT.
    pub fn offers(&self, tool: &str) -> bool {
        self.entrances(tools::tool_name(tool)).next().is_some()
    }

    /// The actions that a call of `tool` can start from.
    pub(crate) fn entrances(&self, tool: &str) -> impl Iterator<Item = &Action> {
        self.actions.iter().filter(move |it| it.is_entrance() && it.aim(tool).is_some())
    }
}

impl Action {
    fn is_entrance(&self) -> bool {
        self.absence.is_none() && !self.is_class
    }
}

impl Surface {
    fn of(actions: &[Action]) -> Self {
        let entrances = actions.iter().filter(|action| action.is_entrance());
        let names: BTreeSet<&String> = entrances.flat_map(|action| action.tools.iter()).collect();
        let (mcp, tools): (Vec<_>, _) =
            names.into_iter().cloned().partition(|it| tools::is_mcp(it));
        let mcp = match mcp {
            names if names.is_empty() => Mcp::None,
            names if names.iter().any(|name| name == ANY_MCP) => Mcp::All,
            names => Mcp::Some(names),
        };
        Self { tools, mcp }
    }
}
