//! What stands in the way of every call of an action, whatever its arguments.
//!
//! The preview uses this so as not to show ALLOW for what can never succeed. Each check reports an
//! obstacle only if it is certain: to show DENY for a call that can pass would be the worse error.

use std::collections::{BTreeSet, HashSet};
use std::path::{Component, Path};

use serde_json::{Value, json};

use crate::action::Action;
use crate::admit::fits;
use crate::call::{Call, Mapped, Situation, Usage};
use crate::enums::{Access, ActionType, Taint, Verdict};
use crate::problem::quote;
use crate::rules::{Moment, Ruled};
use crate::schema::{Context, Roots, Shape};
use crate::{World, paths, shell, tools};

/// A longer list of values is taken to hold one that passes. This bounds the preview's work.
const MOST_VALUES_TRIED: usize = 64;

/// A preview has no session, so the workspace and the home are placeholders that hold nothing else.
fn anywhere() -> Situation<'static> {
    Situation {
        workspace: Path::new("/\0workspace"),
        home: Path::new("/\0home"),
        taint: Taint::Clean,
        usage: Usage::default(),
        unattended: false,
        approved: false,
        is_exposed: &|_| false,
        resolve: &Path::to_path_buf,
    }
}

/// What a path starts from. Two paths can be compared only if they start from the same place.
#[derive(Clone, Copy, PartialEq)]
enum Anchor {
    Workspace,
    Home,
    Top,
}

/// `None` for a path with `..`, which may lead anywhere.
fn anchor(text: &str) -> Option<Anchor> {
    let path = Path::new(text);
    if path.components().any(|part| part == Component::ParentDir) {
        None
    } else if path.starts_with("~") {
        Some(Anchor::Home)
    } else if path.is_absolute() {
        Some(Anchor::Top)
    } else {
        Some(Anchor::Workspace)
    }
}

/// One argument of one tool, with all that an action asks of it.
struct Argument<'a> {
    tool: &'a str,
    name: &'a str,
    shapes: Vec<&'a Shape>,
}

fn name_for<'n>(tool: &str, name: &'n str) -> &'n str {
    if tools::mapped(tool).is_some() { tools::argument_name(name) } else { name }
}

impl<'a> Argument<'a> {
    fn of(action: &'a Action, tool: &'a str, name: &'a str) -> Self {
        let properties = action.shapes.iter().flat_map(|shape| &shape.properties);
        let shapes = properties.filter(|(key, _)| name_for(tool, key) == name).map(|it| it.1);
        Self { tool, name, shapes: shapes.collect() }
    }

    /// The values that it can have, if they are listed and few.
    fn listed(&self) -> Option<&'a [Value]> {
        let lists = self.shapes.iter().flat_map(|shape| shape.lists());
        lists.min_by_key(|list| list.len()).filter(|list| list.len() <= MOST_VALUES_TRIED)
    }

    fn prefix(&self) -> Option<&'a str> {
        self.shapes.iter().find_map(|shape| shape.prefix.as_deref())
    }

    fn is_path(&self) -> bool {
        self.name == "path" && tools::mapped(self.tool).is_some()
    }

    /// Whether its limits mean the same wherever the workspace and the home are.
    fn is_comparable(&self) -> bool {
        let values = self.shapes.iter().flat_map(|shape| shape.lists()).flatten();
        let mut texts = values.filter_map(Value::as_str).chain(self.prefix());
        let may_be_a_path = self.name == "path" && !tools::is_mcp(self.tool);
        self.shapes.iter().all(|shape| shape.context.is_none())
            && (!may_be_a_path
                || self.is_path() && texts.all(|text| anchor(text) == Some(Anchor::Workspace)))
    }

    fn accepts(&self, value: &Value) -> bool {
        let situation = anywhere();
        let input = json!({});
        let mut call =
            Mapped::raw(&Call { tool: self.tool, input: &input, cwd: situation.workspace });
        if self.is_path() {
            call.path = value.as_str().map(|text| paths::place(text, &situation));
        }
        self.shapes.iter().all(|shape| fits(shape, self.name, value, &call, &situation))
    }

    fn is_impossible(&self) -> bool {
        let known_type = tools::type_of(self.tool, self.name);
        let is_typed = |value: &Value| known_type != Some("string") || value.is_string();
        if let Some(values) = self.listed().filter(|_| self.is_comparable()) {
            return !values.iter().any(|value| is_typed(value) && self.accepts(value));
        }
        if self.name == "command" && self.prefix().is_some_and(is_compound) {
            return true;
        }
        let may_be = |kind: &&str| {
            known_type.is_none_or(|known| known == *kind)
                && self.shapes.iter().all(|shape| shape.allows_type(kind))
        };
        let has_room = |kind: &str| match kind {
            "string" => overlap(self.shapes.iter().map(|shape| shape.length)),
            "number" => overlap(self.shapes.iter().map(|shape| shape.range)),
            "array" => overlap(self.shapes.iter().map(|shape| shape.count)),
            _ => true,
        };
        let kinds = ["string", "number", "array", "boolean", "object", "null"];
        !kinds.into_iter().filter(may_be).any(has_room)
    }
}

/// Whether no command that begins so is one plain command.
fn is_compound(prefix: &str) -> bool {
    let script = shell::split(prefix);
    script.commands.len() > 1 || script.computed
}

/// Whether some value lies within every pair of bounds.
fn overlap<T: PartialOrd + Copy>(bounds: impl Iterator<Item = [Option<T>; 2]> + Clone) -> bool {
    let mut floors = bounds.clone().filter_map(|[least, _]| least);
    floors.all(|least| bounds.clone().filter_map(|[_, most]| most).all(|most| least <= most))
}

/// The arguments that every call of `tool` as `action` has.
fn given<'a>(action: &'a Action, tool: &str) -> BTreeSet<&'a str> {
    let required = action.shapes.iter().flat_map(|shape| &shape.required);
    let always = tools::mapped(tool).map_or(&[][..], |tool| tool.always);
    // The gate does not insist on the others, such as WebFetch's `prompt`.
    let checked = always.iter().copied().filter(|name| tools::type_of(tool, name).is_some());
    required.map(|name| name_for(tool, name)).chain(checked).collect()
}

/// The denial of every call, if the action's schema and scope contradict each other or the tool.
fn contradiction(action: &Action, tool: &str) -> Option<Ruled> {
    let deny = |why: String| {
        let rule = if action.base.is_some() { "scope" } else { "schema" };
        Some(Ruled::new(Verdict::Deny, rule, format!("for {}, {why}", quote(&action.name))))
    };
    if !action.shapes.iter().all(|shape| shape.allows_type("object")) {
        return deny("the schema's `type` must be `object`, as every call's input is".into());
    }
    let always = tools::mapped(tool).map_or(&[][..], |tool| tool.always);
    for name in given(action, tool) {
        if Argument::of(action, tool, name).is_impossible() {
            return deny(format!("no value of {} fits all of its limits", quote(name)));
        }
        let forbids = |shape: &Shape| {
            let mut listed = shape.properties.keys().chain(&shape.required);
            !shape.is_open(tool) && !listed.any(|it| name_for(tool, it) == name)
        };
        // Another built-in tool's path goes by several names.
        let is_certain = tools::mapped(tool).is_some() || tools::is_mcp(tool);
        if is_certain && !always.contains(&name) && action.shapes.iter().any(|it| forbids(it)) {
            return deny(format!("{} is required, but the schema or scope omits it", quote(name)));
        }
    }
    None
}

/// Every access that the roots may give to the path `text`, or with `below` to a path under it.
fn accesses(roots: &Roots, text: &str, below: bool) -> Vec<Access> {
    let situation = anywhere();
    let Some(start) = anchor(text) else { return all_accesses(roots) };
    let path = paths::place(text, &situation);
    let holder = roots.at(&path, false, &situation);
    let is_exact = holder.root.is_some_and(|root| paths::place(&root.path, &situation) == path);
    let others = roots.rules.iter().filter(|root| {
        if anchor(&root.path) == Some(start) {
            below && paths::place(&root.path, &situation).starts_with(&path)
        } else {
            // It may hold the path, depending on where the workspace is.
            below || !is_exact
        }
    });
    others.map(|root| root.access).chain([holder.access]).collect()
}

fn all_accesses(roots: &Roots) -> Vec<Access> {
    let covers_all = roots.rules.iter().any(|root| Path::new(&root.path) == Path::new("/"));
    let default = (!covers_all).then_some(roots.default);
    roots.rules.iter().map(|root| root.access).chain(default).collect()
}

impl World {
    /// The mildest DENY or ASK that the arguments of every call of `tool` as `action` lead to.
    pub(crate) fn obstacle(&self, action: &Action, tool: &str) -> Option<Ruled> {
        contradiction(action, tool)
            .or_else(|| self.always_outlasts(action, tool))
            .or_else(|| self.always_out_of_bounds(action, tool))
    }

    fn always_outlasts(&self, action: &Action, tool: &str) -> Option<Ruled> {
        self.manifest.budget.command_timeout_ms?;
        given(action, tool).into_iter().find_map(|name| {
            let outlasts = |value: &Value| {
                let input = json!({ name: value });
                self.outlasts(
                    action,
                    &Mapped::raw(&Call { tool, input: &input, cwd: "/".as_ref() }),
                )
            };
            let argument = Argument::of(action, tool, name);
            if let Some(values) = argument.listed() {
                return values.iter().map(outlasts).collect::<Option<Vec<_>>>()?.pop();
            }
            let floors = argument.shapes.iter().filter_map(|shape| shape.range[0]);
            floors.filter(|least| *least > 0.0).find_map(|least| outlasts(&least.into()))
        })
    }

    fn always_out_of_bounds(&self, action: &Action, tool: &str) -> Option<Ruled> {
        let roots = self.manifest.roots.as_ref()?;
        tools::mapped(tool).filter(|tool| tool.takes("path"))?;
        let path = Argument::of(action, tool, "path");
        let context = path.shapes.iter().find_map(|shape| shape.context);
        let possible = match (path.listed(), path.prefix(), context) {
            (Some(values), ..) => (values.iter().filter_map(Value::as_str))
                .flat_map(|text| accesses(roots, text, false))
                .collect(),
            (_, Some(prefix), _) => accesses(roots, prefix, true),
            (.., Some(Context::Workspace)) => accesses(roots, ".", false),
            (.., Some(Context::Home)) => accesses(roots, "~", false),
            _ => all_accesses(roots),
        };
        let has = |access| possible.contains(&access);
        let (verdict, rule, says) =
            if has(Access::ReadWrite) || has(Access::Read) && action.kind == ActionType::Read {
                return None;
            } else if has(Access::Ask) {
                (Verdict::Ask, "root_asks", "can use no path without approval")
            } else if has(Access::Read) {
                (Verdict::Deny, "root_read_only", "can write to no path")
            } else {
                (Verdict::Deny, "root_denied", "can use no path")
            };
        Some(Ruled::new(
            verdict,
            rule,
            format!("under these roots, {} {says}", quote(&action.name)),
        ))
    }

    /// The classes that some command falls in. An earlier class may take all of a later one's.
    pub(crate) fn classes_in_use(&self) -> HashSet<&str> {
        let mut used = HashSet::new();
        for classifier in &self.manifest.command_classes {
            used.insert(classifier.fallback());
            for class in &classifier.classes {
                // After `true`, even a pattern that begins with an operator is in a command line.
                let leads_here = |pattern: &String| {
                    classifier.classify(&format!("true {pattern}")).contains(&&*class.to)
                        || classifier.classify(pattern).contains(&&*class.to)
                };
                if !used.contains(&*class.to) && class.patterns.iter().any(leads_here) {
                    used.insert(&*class.to);
                }
            }
        }
        used
    }

    /// Whether the command classes send no plain command to `action`.
    pub(crate) fn is_starved(&self, action: &Action, classes_in_use: &HashSet<&str>) -> bool {
        if !action.is_class && action.classifier.is_none() {
            return false;
        }
        let is_used = |name: &str| classes_in_use.contains(name);
        if !is_used(&action.name) && !action.base.as_deref().is_some_and(is_used) {
            return true;
        }
        Argument::of(action, "Bash", "command").listed().is_some_and(|commands| {
            let classes = commands.iter().filter_map(Value::as_str).flat_map(|command| {
                self.manifest.command_classes.iter().flat_map(|it| it.classify(command))
            });
            !commands.is_empty() && !classes.into_iter().any(|class| action.answers_to(class))
        })
    }

    /// The mildest verdict of the classes that the commands of a classified action must fall in.
    pub(crate) fn class_floor(&self, action: &Action, taint: Taint) -> Option<Ruled> {
        let classifier = &self.manifest.command_classes[action.classifier?];
        let command = Argument::of(action, "Bash", "command");
        let commands: Vec<&str> = match (command.listed(), command.prefix()) {
            (Some(values), _) => values.iter().filter_map(Value::as_str).collect(),
            (None, Some(prefix)) if classifier.is_settled_by(prefix) => vec![prefix],
            _ => return None,
        };
        let of_class = |class| {
            let forms = self.forms(class, action).into_iter();
            forms.map(|it| self.rule(it, None, Moment::fresh(taint))).min_by_key(|it| it.verdict)
        };
        let of_command = |command| {
            classifier
                .classify(command)
                .into_iter()
                .filter_map(of_class)
                .max_by_key(|it| it.verdict)
        };
        commands.into_iter().filter_map(of_command).min_by_key(|it| it.verdict)
    }
}
