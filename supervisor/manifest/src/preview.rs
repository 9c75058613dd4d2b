//! What a world would do, worked out beforehand by the gate's own rules.

use std::collections::{BTreeSet, HashSet};

use serde::Serialize;

use crate::action::Action;
use crate::enums::{ActionType, SideEffect, Taint, Verdict};
use crate::guarantees::{Guarantee, kernel};
use crate::problem::quote;
use crate::rules::{Moment, Ruled};
use crate::schema::Budget;
use crate::{KernelRules, Surface, World, tools};

/// Its verdicts are for a call whose arguments fit and whose path the roots allow, while the
/// budget is whole and someone can be asked. All of its text is printable.
#[derive(Clone, Debug, Serialize)]
pub struct Preview {
    pub id: String,
    pub sha256: String,
    pub surface: Surface,
    pub actions: Vec<ActionRow>,
    pub tools: Vec<ToolRow>,
    pub backing: KernelRules,
    pub budget: Budget,
    /// What holds even if a process inside lies to the gate or goes round it.
    pub kernel: Vec<Guarantee>,
    /// What holds only for calls that come to the gate.
    pub hook_only: Vec<Guarantee>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Outcome {
    pub verdict: Verdict,
    pub rule: String,
    pub why: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct ActionRow {
    pub name: String,
    /// The base action, if this is a scoped form.
    pub base: Option<String>,
    pub action_type: ActionType,
    pub side_effect: SideEffect,
    /// The tools whose calls can count as this action.
    pub tools: Vec<String>,
    /// What its arguments must be, in words.
    pub conditions: Vec<String>,
    pub clean: Outcome,
    pub tainted: Outcome,
}

/// A tool's outcomes are the widest that any call of it can get.
#[derive(Clone, Debug, Serialize)]
pub struct ToolRow {
    pub name: String,
    /// The actions that its calls can count as.
    pub actions: Vec<String>,
    pub clean: Outcome,
    pub tainted: Outcome,
    /// Whether some arguments get a stricter verdict.
    pub depends_on_arguments: bool,
    /// Whether every call taints the session.
    pub taints: bool,
}

impl From<Ruled> for Outcome {
    fn from(Ruled { verdict, rule, why }: Ruled) -> Self {
        Self { verdict, rule, why }
    }
}

const TAINTS: [Taint; 2] = [Taint::Clean, Taint::Tainted];

impl World {
    pub fn preview(&self) -> Preview {
        let reached = self.reached();
        let backing = self.kernel_rules();
        Preview {
            id: self.id().into(),
            sha256: self.sha256().into(),
            surface: self.surface().clone(),
            actions: self
                .actions
                .iter()
                .map(|it| self.action_row(it, reached.get(&*it.name)))
                .collect(),
            tools: self.tool_names().into_iter().map(|tool| self.tool_row(tool)).collect(),
            kernel: kernel(&backing),
            hook_only: self.hook_only(&backing),
            backing,
            budget: self.manifest.budget,
        }
    }

    fn action_row(&self, action: &Action, tools: Option<&BTreeSet<&str>>) -> ActionRow {
        let [clean, tainted] = TAINTS.map(|taint| match (tools, action.absence) {
            (None, None) => {
                let why =
                    format!("other actions take every call that {} could", quote(&action.name));
                let rule = if action.classifier.is_some() { "classified" } else { "unreached" };
                Ruled::new(Verdict::Absent, rule, why).into()
            }
            _ => self.rule(action, None, Moment::fresh(taint)).into(),
        });
        let arguments = action.shapes.iter().flat_map(|shape| &shape.properties);
        let pinned = arguments
            .filter_map(|(name, it)| Some(format!("{} must {}", quote(name), it.expectation()?)));
        let roles = (action.has_roles)
            .then(|| "taint counts for every argument, whatever its role in `arg_roles`".into());
        ActionRow {
            name: action.name.clone(),
            base: action.base.clone(),
            action_type: action.kind,
            side_effect: action.effect,
            tools: tools.into_iter().flatten().map(|tool| tool.to_string()).collect(),
            conditions: pinned.take(8).chain(self.class_condition(action)).chain(roles).collect(),
            clean,
            tainted,
        }
    }

    fn class_condition(&self, action: &Action) -> Option<String> {
        let classifiers = self.manifest.command_classes.iter();
        let classes = classifiers.clone().flat_map(|classifier| &classifier.classes);
        let patterns = classes.filter(|it| action.answers_to(&it.to)).flat_map(|it| &it.patterns);
        let mut shown: Vec<String> = patterns.take(9).map(|it| quote(it.trim_end())).collect();
        if let Some(ninth) = shown.get_mut(8) {
            *ninth = "…".into();
        }
        let is_fallback = classifiers.into_iter().any(|it| action.answers_to(it.fallback()));
        match (shown.join(", "), is_fallback) {
            (patterns, false) if patterns.is_empty() => None,
            (patterns, false) => Some(format!("commands with {patterns}")),
            (_, true) => Some("commands of no other class".into()),
        }
    }

    fn tool_row(&self, tool: &str) -> ToolRow {
        let routes = self.routes(tool);
        let actions = || routes.actions();
        let mut varies = false;
        let [clean, tainted] = TAINTS.map(|taint| {
            let rule = |action: &Action| self.rule(action, None, Moment::fresh(taint));
            let general =
                routes.general.iter().rev().map(|it| rule(it)).max_by_key(|it| it.verdict);
            let special = routes.special.iter().map(|(action, joins)| {
                let own = rule(action);
                general.clone().filter(|it| *joins && it.verdict > own.verdict).unwrap_or(own)
            });
            let all: Vec<Ruled> =
                special.chain(general.clone().filter(|_| routes.general_alone)).collect();
            varies |= all.windows(2).any(|pair| pair[0].verdict != pair[1].verdict);
            let widest = all.into_iter().min_by_key(|ruled| ruled.verdict);
            Outcome::from(widest.unwrap_or_else(|| Ruled::undeclared(tool)))
        });
        let rooted =
            self.manifest.roots.is_some() && tools::mapped(tool).is_some_and(|it| it.takes("path"));
        let narrow = !actions().all(|action| action.takes_all(tool));
        let passes = clean.verdict <= Verdict::Ask;
        let mut seen = HashSet::new();
        ToolRow {
            name: tool.into(),
            actions: actions()
                .filter(|it| seen.insert(&it.name))
                .map(|it| it.name.clone())
                .collect(),
            depends_on_arguments: passes && (varies || rooted || narrow),
            taints: passes && actions().all(|action| self.always_taints(action, tool)),
            clean,
            tainted,
        }
    }
}
