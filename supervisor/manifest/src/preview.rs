//! What a world would do, worked out beforehand by the gate's own rules.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::Serialize;

use crate::action::Action;
use crate::enums::{ActionType, SideEffect, Taint, Verdict};
use crate::guarantees::{Guarantee, kernel};
use crate::problem::quote;
use crate::rules::{Moment, Ruled};
use crate::schema::Budget;
use crate::{KernelRules, Surface, World, tools};

/// Its verdicts are the widest that any call can get while the budget is whole and someone can be
/// asked. All of its text is printable.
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

/// An action's verdicts, clean and tainted.
type Verdicts = [Ruled; 2];

/// Of two verdicts, the stricter. The first wins a tie.
fn stricter(own: Ruled, other: Option<Ruled>) -> Ruled {
    other.filter(|other| other.verdict > own.verdict).unwrap_or(own)
}

/// What the rows of tools have in common, and what they leave for the rows of actions.
struct Survey<'a> {
    /// The actions that the command classes send no command to.
    starved: HashSet<&'a str>,
    /// For each action, the widest verdicts that a call of any tool gets as that action.
    widest: HashMap<&'a str, Verdicts>,
}

impl<'a> Survey<'a> {
    fn note(&mut self, action: &'a Action, verdicts: &Verdicts) {
        let widest = self.widest.entry(&action.name).or_insert_with(|| verdicts.clone());
        for (old, new) in widest.iter_mut().zip(verdicts) {
            if new.verdict < old.verdict {
                old.clone_from(new);
            }
        }
    }
}

impl World {
    pub fn preview(&self) -> Preview {
        let reached = self.reached();
        let backing = self.kernel_rules();
        let classes = self.classes_in_use();
        let starved = self.actions.iter().filter(|it| self.is_starved(it, &classes));
        let mut survey =
            Survey { starved: starved.map(|it| &*it.name).collect(), widest: HashMap::new() };
        let tools =
            self.tool_names().into_iter().map(|it| self.tool_row(it, &mut survey)).collect();
        Preview {
            id: self.id().into(),
            sha256: self.sha256().into(),
            surface: self.surface().clone(),
            actions: self
                .actions
                .iter()
                .map(|it| self.action_row(it, reached.get(&*it.name), &survey))
                .collect(),
            tools,
            kernel: kernel(&backing),
            hook_only: self.hook_only(&backing),
            backing,
            budget: self.manifest.budget,
        }
    }

    fn action_row(
        &self,
        action: &Action,
        tools: Option<&BTreeSet<&str>>,
        survey: &Survey,
    ) -> ActionRow {
        let name = quote(&action.name);
        let unreached = |rule, why: String| TAINTS.map(|_| Ruled::new(Verdict::Absent, rule, &why));
        let verdicts = match survey.widest.get(&*action.name) {
            _ if action.absence.is_some() => {
                TAINTS.map(|taint| self.rule(action, None, Moment::fresh(taint)))
            }
            None => {
                let rule = if action.classifier.is_some() { "classified" } else { "unreached" };
                unreached(rule, format!("other actions take every call that {name} could"))
            }
            Some(_) if survey.starved.contains(&*action.name) => {
                unreached("unreached", format!("the command classes send no command to {name}"))
            }
            Some(widest) => widest.clone(),
        };
        let [clean, tainted] = verdicts.map(Outcome::from);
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

    /// The widest verdicts that `action` gives to any call of `tool`.
    fn verdicts(&self, action: &Action, tool: &str) -> Verdicts {
        let obstacle = self.obstacle(action, tool);
        TAINTS.map(|taint| {
            let rule = |limit| self.rule(action, limit, Moment::fresh(taint));
            let ruled = stricter(rule(None), Some(rule(obstacle.clone())));
            // A class that does not exist denies the call. It does not take the tool away.
            let class = self.class_floor(action, taint);
            let class = class.map(|it| Ruled { verdict: it.verdict.min(Verdict::Deny), ..it });
            // Whatever side effect the action declares, WebFetch connects from inside the session.
            let offline = (tool == "WebFetch" && taint == Taint::Tainted).then(|| {
                let why = "the gate passes the call, but a tainted session has no network";
                Ruled::new(Verdict::Deny, "network_closed", why)
            });
            stricter(stricter(ruled, class), offline)
        })
    }

    /// What every call that comes in through `action` meets, whichever class it then falls in.
    fn entrance_limits(&self, action: &Action, tool: &str) -> [Option<Ruled>; 2] {
        let obstacle = self.obstacle(action, tool).filter(|it| it.verdict == Verdict::Deny);
        let contradiction = obstacle.filter(|it| matches!(&*it.rule, "schema" | "scope"));
        TAINTS.map(|taint| {
            let class = self.class_floor(action, taint).filter(|it| it.verdict != Verdict::Absent);
            contradiction.clone().or(class)
        })
    }

    fn tool_row<'a>(&'a self, tool: &str, survey: &mut Survey<'a>) -> ToolRow {
        let routes = self.routes(tool);
        let actions = || routes.actions();
        let general: Vec<_> = routes.general.iter().map(|it| self.verdicts(it, tool)).collect();
        let strictest = [0, 1]
            .map(|column| general.iter().rev().map(|it| &it[column]).max_by_key(|it| it.verdict));
        let joined = |own: Verdicts| {
            let [clean, tainted] = own;
            [stricter(clean, strictest[0].cloned()), stricter(tainted, strictest[1].cloned())]
        };
        let mut all: Vec<Verdicts> = Vec::new();
        for (action, joins) in &routes.special {
            let own = self.verdicts(action, tool);
            let verdicts = if *joins { joined(own) } else { own };
            survey.note(action, &verdicts);
            if !survey.starved.contains(&*action.name) {
                all.push(verdicts);
            }
        }
        for (action, own) in routes.general.iter().zip(&general) {
            survey.note(action, &joined(own.clone()));
        }
        if let [Some(clean), Some(tainted)] = strictest
            && routes.general_alone
        {
            all.push([clean.clone(), tainted.clone()]);
        }
        let limits: Vec<_> =
            self.entrances(tool).map(|it| self.entrance_limits(it, tool)).collect();
        let mut varies = false;
        let [clean, tainted] = [0, 1].map(|column| {
            varies |= all.windows(2).any(|it| it[0][column].verdict != it[1][column].verdict);
            let widest = all.iter().map(|it| &it[column]).min_by_key(|it| it.verdict).cloned();
            let widest = widest.unwrap_or_else(|| {
                if limits.is_empty() {
                    return self.why_absent(tool);
                }
                Ruled::new(Verdict::Deny, "scope", "no command fits the class that it falls in")
            });
            let limit = limits.iter().map(|it| it[column].as_ref());
            let mildest = limit.min_by_key(|it| it.map(|it| it.verdict)).flatten();
            Outcome::from(stricter(widest, mildest.cloned()))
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
