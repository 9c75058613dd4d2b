//! The verdict on an action once its arguments fit: taint, policies, the budget and approval.
//!
//! The gate and the preview both come here, and neither decides anything of this itself.

use crate::action::{Absence, Action};
use crate::call::Usage;
use crate::enums::{ActionType, Ruling, SideEffect, Taint, Verdict};
use crate::problem::quote;
use crate::schema::{Policy, Source};
use crate::{World, tools};

/// A verdict, the rule that gave it, and why, as a clause.
#[derive(Clone)]
pub(crate) struct Ruled {
    pub(crate) verdict: Verdict,
    pub(crate) rule: String,
    pub(crate) why: String,
}

impl Ruled {
    pub(crate) fn new(verdict: Verdict, rule: &str, why: impl Into<String>) -> Self {
        Self { verdict, rule: rule.into(), why: why.into() }
    }
}

/// The part of a situation that the rules read.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub(crate) taint: Taint,
    pub(crate) usage: Usage,
    pub(crate) unattended: bool,
    pub(crate) approved: bool,
}

impl Moment {
    /// With the budget whole, someone to ask, and no approval.
    pub(crate) fn fresh(taint: Taint) -> Self {
        Self { taint, usage: Usage::default(), unattended: false, approved: false }
    }
}

impl World {
    /// `limit` is what the call's own arguments have led to: a DENY, or a root's ASK.
    pub(crate) fn rule(&self, action: &Action, limit: Option<Ruled>, moment: Moment) -> Ruled {
        if let Some(absence) = action.absence {
            return absent(action, absence);
        }
        if let Some(denial) = limit.as_ref().filter(|limit| limit.verdict == Verdict::Deny) {
            return denial.clone();
        }
        let effect = action.effect;
        let policy = self.policy(effect, moment.taint);
        if moment.taint == Taint::Tainted && effect.is_a_way_out() {
            let why = format!(
                "the session has taken in untrusted content, so the side effect {effect} is \
                 closed to it for good, and no approval lifts that"
            );
            // A manifest that says the same has given the rule a name that its author knows.
            let named = policy.filter(|it| it.decision == Ruling::Deny);
            let rule = named.and_then(|policy| policy.rule.as_deref()).unwrap_or("taint_floor");
            return Ruled::new(Verdict::Deny, rule, why);
        }
        let policy = policy.and_then(Policy::ruled);
        if let Some(denial) = policy.as_ref().filter(|policy| policy.verdict == Verdict::Deny) {
            return denial.clone();
        }
        if let Some(spent) = self.spent(action.cost(), moment.usage) {
            return spent;
        }
        let name = quote(&action.name);
        let own =
            || Ruled::new(Verdict::Ask, "approval_required", format!("{name} needs approval"));
        match action.asks.then(own).or(limit).or(policy) {
            None => {
                Ruled::new(Verdict::Allow, "declared", format!("nothing restricts {name} here"))
            }
            Some(_) if moment.approved => {
                Ruled::new(Verdict::Allow, "approved", "the user has approved this call")
            }
            Some(ask) if moment.unattended => {
                let why = format!("{} (`{}`), and nobody can be asked", ask.why, ask.rule);
                Ruled::new(Verdict::Deny, "unattended", why)
            }
            Some(ask) => ask,
        }
    }

    /// Why no call of `tool` reaches an action: none is declared for it, or what keeps that away.
    pub(crate) fn why_absent(&self, tool: &str) -> Ruled {
        let declared = self.actions.iter().filter(|action| action.aim(tool).is_some());
        let nearest = declared.min_by_key(|action| action.absence != Some(Absence::NotGranted));
        let Some(action) = nearest else {
            let why = format!("no action offers {}", quote(tool));
            return Ruled::new(Verdict::Absent, "not_declared", why);
        };
        let name = quote(&action.name);
        match action.absence {
            Some(Absence::ScopedOnly) => {
                let why = format!("no scoped form of {name} offers {}", quote(tool));
                Ruled::new(Verdict::Absent, "scoped_only", why)
            }
            Some(absence) => absent(action, absence),
            None => {
                let why = format!("{name} is a command class, and nothing sends this tool to it");
                Ruled::new(Verdict::Absent, "unreached", why)
            }
        }
    }

    /// The first policy that matches. One for Clean goes on binding a tainted session if it is
    /// the stricter: otherwise taint could widen a verdict.
    fn policy(&self, effect: SideEffect, taint: Taint) -> Option<&Policy> {
        let first = |from: Taint| {
            let mut policies = self.manifest.transition_policies.iter();
            policies.find(|policy| policy.from_taint == from && policy.side_effect == effect)
        };
        [Taint::Clean, taint].into_iter().filter_map(first).max_by_key(|policy| policy.decision)
    }

    fn spent(&self, cost: Usage, usage: Usage) -> Option<Ruled> {
        let budget = self.manifest.budget;
        let accounts = [
            ("max_commands_per_task", budget.max_commands_per_task, usage.commands, cost.commands),
            (
                "max_network_calls",
                budget.max_network_calls,
                usage.network_calls,
                cost.network_calls,
            ),
            ("max_file_writes", budget.max_file_writes, usage.file_writes, cost.file_writes),
            ("max_tokens_per_session", budget.max_tokens_per_session, usage.tokens, 1),
        ];
        accounts.into_iter().find_map(|(name, limit, used, cost)| {
            let limit = limit.filter(|limit| cost > 0 && used >= *limit)?;
            Some(Ruled::new(Verdict::Deny, name, format!("the budget of {limit} is spent")))
        })
    }

    /// Whether every call of `tool` as `action` taints, wherever it points.
    pub(crate) fn always_taints(&self, action: &Action, tool: &str) -> bool {
        let taints =
            |source| self.manifest.channels.iter().any(|it| it.taint && it.source() == source);
        let reads = matches!(tool, "Read" | "Glob" | "Grep" | "Edit" | "NotebookEdit");
        // The gate cannot see what a command reads.
        let commands =
            || taints(Source::Commands) || taints(Source::Files) || self.has_taint_source();
        tools::fetches(tool)
            || matches!(action.kind, ActionType::Web | ActionType::Mcp)
            || reads && taints(Source::Files)
            || action.runs_commands() && commands()
    }

    pub(crate) fn has_taint_source(&self) -> bool {
        self.manifest.roots.iter().flat_map(|roots| &roots.rules).any(|root| root.taint_source)
    }
}

impl Policy {
    /// What it has against a call, if anything.
    fn ruled(&self) -> Option<Ruled> {
        let (verdict, says) = match self.decision {
            Ruling::Allow => return None,
            Ruling::Ask => (Verdict::Ask, "needs approval"),
            Ruling::Deny => (Verdict::Deny, "is not allowed"),
        };
        let when = match self.from_taint {
            Taint::Clean => "in this world",
            Taint::Tainted => "once the session has taken in untrusted content",
        };
        let why = format!("the side effect {} {says} {when}", self.side_effect);
        Some(Ruled::new(verdict, self.rule.as_deref().unwrap_or("transition_policy"), why))
    }
}

impl Action {
    pub(crate) fn cost(&self) -> Usage {
        Usage {
            commands: self.runs_commands().into(),
            network_calls: (self.kind == ActionType::Web || self.effect == SideEffect::Network)
                .into(),
            file_writes: self.writes().into(),
            tokens: 0,
        }
    }

    pub(crate) fn writes(&self) -> bool {
        matches!(self.kind, ActionType::Write | ActionType::Patch) || self.effect.writes()
    }
}

fn absent(action: &Action, absence: Absence) -> Ruled {
    let (rule, why) = match absence {
        Absence::NotGranted => (
            "not_granted",
            format!(
                "is declared, but `capabilities` does not grant its type, {}, to Trusted",
                action.kind
            ),
        ),
        Absence::NotExposed => ("not_exposed", "is declared with `exposed: false`".into()),
        Absence::ScopedOnly => ("scoped_only", "is callable only through its scoped forms".into()),
        Absence::NoTool => ("no_tool", "covers none of Claude's tools".into()),
    };
    Ruled::new(Verdict::Absent, rule, format!("{} {why}", quote(&action.name)))
}
