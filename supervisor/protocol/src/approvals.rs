//! The tool calls, hosts and paths that wait for their session's owner.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Context, declare};

declare! {
    ListApprovals -> Approvals;
    Approve -> Settled;
    Reject -> Settled;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    pub id: String,
    pub session: String,
    pub tool: String,
    pub action: String,
    pub rule: String,
    /// Exact, and the model's own.
    pub arguments: Map<String, Value>,
    /// The action and its arguments for a person, with no control character but line ends.
    pub text: String,
    pub expires: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListApprovals {
    pub context: Option<Context>,
    pub session: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Approvals {
    pub approvals: Vec<Approval>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Approve {
    pub context: Option<Context>,
    pub request: String,
    /// These are as for `Allow`, and only for a host or a path.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub always: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub everywhere: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reject {
    pub context: Option<Context>,
    pub request: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Settled {
    pub approval: Approval,
}
