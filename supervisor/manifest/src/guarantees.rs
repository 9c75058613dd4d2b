//! In words: what the kernel backs in a world, and what rests on the hook alone.

use serde::Serialize;

use crate::action::Action;
use crate::enums::{Access, SideEffect, Taint, Verdict};
use crate::rules::Moment;
use crate::schema::Budget;
use crate::{KernelRules, World};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Guarantee {
    pub subject: String,
    pub text: String,
}

impl World {
    pub(crate) fn hook_only(&self, backing: &KernelRules) -> Vec<Guarantee> {
        let live = self.live();
        let any = |test: &dyn Fn(&Action) -> bool| live.iter().any(|action| test(action));
        let both = |action: &Action| {
            [Taint::Clean, Taint::Tainted]
                .map(|it| self.rule(action, None, Moment::fresh(it)).verdict)
        };
        let roots = backing.roots.as_ref();
        let rules = || roots.into_iter().flat_map(|roots| &roots.rules);
        let commands = any(&Action::runs_commands);
        let claims = [
            (true, "tools", "Which tools exist. The kernel sees processes, not tools."),
            (
                any(&|it| both(it).contains(&Verdict::Ask)),
                "approvals",
                "Every ASK. What could be approved is not closed by the kernel.",
            ),
            (
                any(&|it| {
                    it.shapes.iter().any(|shape| shape.properties.values().any(|it| it.narrows()))
                }),
                "arguments",
                "Schemas and scopes: which commands, paths and addresses a call may name.",
            ),
            (
                commands && !self.manifest.command_classes.is_empty(),
                "classes",
                "Command classes. They read a command's text, and cannot see into a script.",
            ),
            (
                commands && !any(&Action::writes),
                "writing",
                "That no action edits files. A command can write to the workspace.",
            ),
            (
                commands && !backing.egress_closed,
                "network",
                "Which action uses the network. Until taint, any command reaches the allowed hosts.",
            ),
            (
                any(&|it| both(it)[1] == Verdict::Deny && it.effect != SideEffect::Network),
                "taint",
                "What taint denies other than the network.",
            ),
            (
                self.offers("WebSearch"),
                "WebSearch",
                "It runs at the model API, which stays open after taint.",
            ),
            (
                rules().any(|root| root.access == Access::Ask)
                    || roots.is_some_and(|roots| roots.default != Access::ReadWrite),
                "roots",
                "Ask roots, and the default for other paths. They bind file tools, not commands.",
            ),
            (self.has_taint_source(), "taint_source", "That reading under such a root taints."),
            (self.manifest.budget != Budget::default(), "budget", "Every budget."),
        ];
        claims
            .into_iter()
            .filter(|it| it.0)
            .map(|(_, subject, text)| guarantee(subject, text))
            .collect()
    }
}

pub(crate) fn kernel(backing: &KernelRules) -> Vec<Guarantee> {
    let workspace = (backing.read_only_workspace)
        .then(|| guarantee("workspace", "Read-only: no action writes or runs commands."));
    let network = if backing.egress_closed {
        "Closed but for the model API: no action uses the network."
    } else {
        "Closed but for the model API once the session is tainted."
    };
    let roots = backing.roots.iter().flat_map(|roots| &roots.rules).filter_map(|root| {
        let text = match root.access {
            Access::Deny => "Hidden by a mount.",
            Access::Read => "Read-only, down to any other root below it.",
            Access::ReadWrite | Access::Ask => return None,
        };
        Some(guarantee(&format!("root {}", root.path), text))
    });
    workspace.into_iter().chain([guarantee("network", network)]).chain(roots).collect()
}

fn guarantee(subject: &str, text: &str) -> Guarantee {
    Guarantee { subject: subject.into(), text: text.into() }
}
