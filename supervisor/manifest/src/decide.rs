//! The gate's decision: which action a call is, and what the rules say of it.
//!
//! Of the actions whose schema and scope the arguments fit, the most specific takes the call. If
//! several are as specific, or a command falls in several classes, the strictest verdict holds.
//! Taint has no part in that choice, and so cannot widen it.

use serde::Serialize;
use serde_json::Value;

use crate::action::{Absence, Action};
use crate::call::{Arguments, Call, Mapped, Situation, Usage};
use crate::enums::{Access, ActionType, SideEffect, Verdict};
use crate::paths::Standing;
use crate::problem::quote;
use crate::rules::{Moment, Ruled};
use crate::world::World;

/// The most that Linux passes to a shell as one argument.
const LONGEST_COMMAND: usize = 128 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Decision {
    pub verdict: Verdict,
    /// The action that the call counts as, unless no action offers the tool.
    pub action: Option<String>,
    /// A transition policy's name, a budget's key, or one of pinfold's own, such as `scope`.
    pub rule: String,
    /// A sentence for the model, which names the rule. It is printable.
    pub reason: String,
    pub side_effect: Option<SideEffect>,
    /// What a person is shown: `path` (absolute and resolved), `patch`, `command`, `url`, `query`,
    /// and the rest of the input as it was given. The values are the model's, and not printable.
    pub arguments: Arguments,
    /// Whether performing the call taints the session. Never, if it is denied or absent.
    pub taints: bool,
    /// Whether any action that the call counts as uses the network.
    #[serde(skip)]
    pub connects: bool,
    #[serde(skip)]
    pub(crate) cost: Usage,
}

/// An action that a call counts as, and what its arguments have against it.
type Reading<'a> = (&'a Action, Option<Ruled>);

impl World {
    pub fn decide(&self, call: &Call, situation: &Situation) -> Decision {
        let mut call = Mapped::raw(call);
        let understood = call.map(situation);
        let entrances: Vec<&Action> = self.entrances(call.tool).collect();
        let readings = match understood {
            Ok(()) => self.readings(&entrances, &call, situation),
            Err(why) => {
                let denial = Ruled::new(Verdict::Deny, "malformed_call", why);
                entrances.first().map(|action| (*action, Some(denial))).into_iter().collect()
            }
        };
        let standing = (self.manifest.roots.as_ref().zip(call.path.as_ref()))
            .map(|(roots, path)| roots.at(path, call.searches(), situation));
        let Situation { taint, usage, unattended, approved, .. } = *situation;
        let moment = Moment { taint, usage, unattended, approved };

        let ruled = readings.iter().map(|(action, misfit)| {
            let limit = (misfit.clone().or_else(|| self.outlasts(action, &call)))
                .or_else(|| bounds(standing.as_ref()?, action, &call));
            (Some(*action), self.rule(action, limit, moment))
        });
        // Reversed, since the last of equals wins and the first declared should.
        let strictest = ruled.rev().max_by_key(|(_, it)| (it.verdict, it.rule == "approved"));
        let (action, ruled) = strictest.unwrap_or_else(|| (None, self.why_absent(call.tool)));

        let actions = || readings.iter().map(|(action, _)| *action);
        let reads_a_source = standing.is_some_and(|it| it.taints) && call.tool != "Write";
        let taints = reads_a_source || actions().any(|it| self.always_taints(it, call.tool));
        let costs = actions().filter(|_| ruled.verdict == Verdict::Allow).map(Action::cost);
        Decision {
            verdict: ruled.verdict,
            action: action.map(|action| action.name.clone()),
            reason: self.sentence(&ruled),
            rule: ruled.rule,
            side_effect: action.map(|action| action.effect),
            arguments: call.arguments,
            taints: taints && ruled.verdict <= Verdict::Ask,
            connects: actions().any(Action::connects),
            cost: costs.fold(Usage::default(), |all, one| Usage {
                commands: all.commands.max(one.commands),
                network_calls: all.network_calls.max(one.network_calls),
                file_writes: all.file_writes.max(one.file_writes),
                tokens: 0,
            }),
        }
    }

    /// The actions that take the call, with each classified one replaced by its classes.
    fn readings<'a>(
        &'a self,
        entrances: &[&'a Action],
        call: &Mapped,
        situation: &Situation,
    ) -> Vec<Reading<'a>> {
        let mut readings = Vec::new();
        for (action, misfit) in choose(entrances, call, situation) {
            let Some(classifier) = action.classifier.filter(|_| misfit.is_none()) else {
                readings.push((action, misfit));
                continue;
            };
            let command = call.argument("command").and_then(Value::as_str).unwrap_or_default();
            if command.len() > LONGEST_COMMAND {
                let why = "the command is too long to classify; write a script to a file";
                return vec![(action, Some(Ruled::new(Verdict::Deny, "malformed_call", why)))];
            }
            for class in self.manifest.command_classes[classifier].classify(command) {
                readings.extend(choose(&self.forms(class, action), call, situation));
            }
        }
        readings
    }

    /// The forms in which a class of `source` can be called: itself, or its scoped forms.
    pub(crate) fn forms<'a>(&'a self, class: &str, source: &'a Action) -> Vec<&'a Action> {
        if source.answers_to(class) {
            return vec![source];
        }
        let forms = self.actions.iter().filter(|action| action.answers_to(class));
        forms.filter(|action| action.absence != Some(Absence::ScopedOnly)).collect()
    }

    /// The denial of a command that asks to run for longer than the budget allows.
    pub(crate) fn outlasts(&self, action: &Action, call: &Mapped) -> Option<Ruled> {
        let most = self.manifest.budget.command_timeout_ms.filter(|_| action.runs_commands())?;
        let given = |name| call.argument(name).filter(|value| !value.is_null());
        let too_long = |it: &Value| it.as_f64().is_none_or(|it| it > most as f64 || it <= 0.0);
        let outlasts = given("timeout").is_some_and(too_long)
            || given("run_in_background").is_some_and(|it| *it != false)
            || call.tool != "Bash" && given("command").is_some();
        let why = format!("a command must run in Bash, in the foreground, for at most {most} ms");
        outlasts.then(|| Ruled::new(Verdict::Deny, "command_timeout_ms", why))
    }

    fn sentence(&self, Ruled { verdict, rule, why }: &Ruled) -> String {
        let done = match verdict {
            Verdict::Allow => "Allowed",
            Verdict::Ask => "Held for approval",
            Verdict::Deny => "Denied",
            Verdict::Absent => "Absent",
        };
        format!("{done} by the rule `{rule}` of the manifest `{}`: {why}.", self.id())
    }
}

/// The most specific of the `candidates` that admit the call; if none does, one that says why.
fn choose<'a>(candidates: &[&'a Action], call: &Mapped, situation: &Situation) -> Vec<Reading<'a>> {
    let mut fitting = Vec::new();
    let mut misfits = Vec::new();
    for action in candidates {
        match action.admit(call, situation) {
            Ok(()) => fitting.push((action.specificity(call.tool), *action)),
            Err(denial) => misfits.push((*action, denial)),
        }
    }
    if let Some(best) = fitting.iter().map(|(rank, _)| *rank).max() {
        return fitting.into_iter().filter(|it| it.0 == best).map(|it| (it.1, None)).collect();
    }
    let reasons: Vec<&str> = misfits.iter().take(8).map(|(_, it)| it.why.as_str()).collect();
    let why = reasons.join("; ");
    let first = misfits.into_iter().next();
    first.map(|(action, denial)| (action, Some(Ruled { why, ..denial }))).into_iter().collect()
}

/// What the roots have against the call.
fn bounds(standing: &Standing, action: &Action, call: &Mapped) -> Option<Ruled> {
    let path = quote(&call.path.as_ref()?.to_string_lossy());
    let place = match standing.root {
        Some(root) => {
            let class = root.class.map(|class| format!(" ({class})")).unwrap_or_default();
            format!("{path} touches the root {}{class}, which", quote(&root.path))
        }
        None => format!("{path} is outside every root, and such a path"),
    };
    let (verdict, rule, says) = match standing.access {
        Access::ReadWrite => return None,
        Access::Read if action.kind == ActionType::Read => return None,
        Access::Read => (Verdict::Deny, "root_read_only", "is read-only"),
        Access::Ask => (Verdict::Ask, "root_asks", "needs approval"),
        Access::Deny => (Verdict::Deny, "root_denied", "is out of bounds"),
    };
    Some(Ruled::new(verdict, rule, format!("{place} {says}")))
}
