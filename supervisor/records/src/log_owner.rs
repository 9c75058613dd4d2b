//! Who keeps an audit log.

use serde::{Deserialize, Serialize};

/// Whose log a session's events go to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogOwner {
    Daemon,
    Worker,
}
