//! Listing, keeping and dropping the changes to auto-run files that wait for their owner.

use pinfold_policy::os_text::OsText;
use serde::{Deserialize, Serialize};

use crate::{Context, declare};

declare! {
    ListHeld -> HeldList;
    KeepHeld -> HeldDecided;
    DropHeld -> HeldDecided;
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ListHeld {
    pub context: Option<Context>,
    pub workspace: Option<OsText>,
    pub paths: Vec<OsText>,
    /// Whether each change is to have its `patch`.
    pub diff: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct HeldList {
    pub changes: Vec<Held>,
    pub notices: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Held {
    /// Its path in the workspace. An older change to the same path has `~1` after it, and so on.
    pub id: OsText,
    pub path: OsText,
    /// The skill or the directory of hooks that it belongs to, else its own path in the workspace.
    pub group: OsText,
    pub status: String,
    /// `session`, or `unknown` if it may be the user's own.
    pub by: String,
    pub time: String,
    /// Whether this repository's sessions see it.
    pub in_effect: bool,
    /// For git's configuration, a line for each setting.
    pub settings: Vec<String>,
    /// What it is, such as `a git work tree`, if its status is `left`: a session left it in the private home.
    pub kind: Option<String>,
    pub patch: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KeepHeld {
    pub context: Option<Context>,
    pub workspace: Option<OsText>,
    pub paths: Vec<OsText>,
    pub all: bool,
    /// Whether a held version replaces a file in which the user has changed the same lines.
    pub force: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DropHeld {
    pub context: Option<Context>,
    pub workspace: Option<OsText>,
    pub paths: Vec<OsText>,
    pub all: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct HeldDecided {
    pub changes: Vec<Held>,
    pub notices: Vec<String>,
}
