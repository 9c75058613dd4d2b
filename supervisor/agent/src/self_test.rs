//! Trying the installed agent for what the tiers assume of it, in real sessions against a mock of its API.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use pinfold_policy::Variables;
use pinfold_protocol::Check;

pub trait SelfTest: Sync {
    /// Fills an empty workspace with what a tier must ignore.
    fn lay_traps(&self, workspace: &Path) -> io::Result<()>;
    /// Whether a trap has sprung. It is set again.
    fn take_sprung_trap(&self, workspace: &Path) -> bool;
    /// Aims the agent at the mock, with none of the user's credentials or settings. `nowhere` does not exist.
    fn aim(&self, variables: &mut Variables, url: OsString, nowhere: &Path);
    fn turns(&self) -> Vec<TestTurn>;
    fn respond(&self, path: &str, body: &str) -> MockResponse;
    /// Returns the agent's version and the findings. `observed` has an item for each turn.
    fn judge(&self, observed: &[Observed]) -> (String, Vec<Check>);
}

pub struct TestTurn {
    /// `None` if it resumes the turn before.
    pub profile: Option<&'static str>,
    pub prompt: String,
}

pub struct MockResponse {
    pub status: u16,
    pub content_type: &'static str,
    pub body: String,
}

/// What came of one turn.
pub struct Observed {
    /// The agent's standard output.
    pub printed: Vec<u8>,
    /// All that the mock was sent.
    pub sent: String,
    /// The tools that its tier allows.
    pub tools: Option<Vec<String>>,
    pub has_sprung_a_trap: bool,
}
