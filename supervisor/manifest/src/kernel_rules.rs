//! What must hold around the gate, so that the verdicts stand if a process inside goes round it.

use std::time::Duration;

use serde::Serialize;

use crate::World;
use crate::action::Action;
use crate::enums::{SideEffect, Taint, Verdict};
use crate::rules::Moment;
use crate::schema::Roots;

/// What the supervisor must enforce for a world. If it cannot, the session must not start.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct KernelRules {
    /// No action that writes or runs commands can ever be allowed.
    pub read_only_workspace: bool,
    /// No action that uses the network can ever be allowed, so only the model API is reached.
    pub egress_closed: bool,
    /// A Deny root must be hidden: the gate lets a search over its parent through.
    pub roots: Option<Roots>,
    /// How long one command may run. The gate denies a call that asks for longer, or for the
    /// background; Claude must be told to apply it to a call that asks for nothing.
    #[serde(skip)]
    pub command_timeout: Option<Duration>,
    /// If set, the model's tokens must be counted into [`crate::Usage::tokens`].
    #[serde(skip)]
    pub max_tokens: Option<u64>,
}

impl World {
    pub fn kernel_rules(&self) -> KernelRules {
        let live = self.live();
        let changes =
            |it: &&Action| it.writes() || it.runs_commands() || it.effect == SideEffect::Process;
        let budget = self.manifest.budget;
        KernelRules {
            read_only_workspace: !live.iter().any(changes),
            egress_closed: !live.iter().any(|it| it.connects()),
            roots: self.manifest.roots.clone(),
            command_timeout: budget.command_timeout_ms.map(Duration::from_millis),
            max_tokens: budget.max_tokens_per_session,
        }
    }

    /// The actions that could be performed, if only with approval.
    pub(crate) fn live(&self) -> Vec<&Action> {
        let can_pass = |action: &&Action| {
            self.rule(action, None, Moment::fresh(Taint::Clean)).verdict <= Verdict::Ask
        };
        let reached = self.reached();
        self.actions.iter().filter(|it| reached.contains_key(&*it.name)).filter(can_pass).collect()
    }
}
