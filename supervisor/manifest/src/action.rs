//! An action as the gate uses it, and how specific it is to a call.

use std::sync::Arc;

use crate::enums::{ActionType, SideEffect};
use crate::pattern::matches;
use crate::schema::Shape;
use crate::tools;

/// A base action, or one scoped form of it.
#[derive(Debug)]
pub(crate) struct Action {
    pub(crate) name: String,
    /// The base action, if this is a scoped form.
    pub(crate) base: Option<String>,
    pub(crate) kind: ActionType,
    pub(crate) effect: SideEffect,
    pub(crate) asks: bool,
    pub(crate) has_roles: bool,
    pub(crate) shapes: Vec<Arc<Shape>>,
    /// Names, and patterns of the form `mcp__…*`.
    pub(crate) tools: Arc<[String]>,
    /// Whether it names those tools, rather than having them by its type.
    pub(crate) names_tools: bool,
    pub(crate) absence: Option<Absence>,
    /// Whether only a command class leads to it.
    pub(crate) is_class: bool,
    /// Its place in `command_classes`.
    pub(crate) classifier: Option<usize>,
}

/// Why an action that is declared cannot be called.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Absence {
    NotGranted,
    NotExposed,
    ScopedOnly,
    NoTool,
}

impl Action {
    pub(crate) fn runs_commands(&self) -> bool {
        matches!(self.kind, ActionType::Command | ActionType::Pty)
    }

    pub(crate) fn connects(&self) -> bool {
        self.kind == ActionType::Web
            || matches!(self.effect, SideEffect::Network | SideEffect::External)
    }

    pub(crate) fn answers_to(&self, name: &str) -> bool {
        self.name == name || self.base.as_deref() == Some(name)
    }

    /// How closely it is aimed at `tool`, if it covers that: by name, by a pattern's length, by
    /// the tool's own type, or least by the other type that covers it.
    pub(crate) fn aim(&self, tool: &str) -> Option<usize> {
        let patterns = self.tools.iter().filter(|pattern| matches(pattern, tool));
        let aim = |pattern: &String| match (self.names_tools, pattern.ends_with('*')) {
            (true, false) => usize::MAX,
            (true, true) => pattern.len(),
            (false, _) => tools::mapped(tool).is_none_or(|it| it.types[0] == self.kind).into(),
        };
        patterns.map(aim).max()
    }

    /// How many of its arguments are held to certain values.
    fn pins(&self) -> usize {
        self.shapes
            .iter()
            .flat_map(|shape| shape.properties.values())
            .filter(|it| it.pins())
            .count()
    }

    /// Of the actions that admit a call, the one for which this is greatest takes it.
    pub(crate) fn specificity(&self, tool: &str) -> (usize, Option<usize>) {
        (self.pins(), self.aim(tool))
    }

    /// Whether the manifest spells out each command that it runs.
    pub(crate) fn lists_commands(&self) -> bool {
        let mut commands = self.shapes.iter().filter_map(|shape| shape.properties.get("command"));
        commands.any(|command| command.constant.is_some() || command.one_of.is_some())
    }
}
