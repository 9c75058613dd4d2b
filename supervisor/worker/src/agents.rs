//! The agents that this worker knows. No other module names one.

use pinfold_agent::Agents;

pub const AGENTS: Agents = Agents { usual: &pinfold_claude::Claude, others: &[] };
