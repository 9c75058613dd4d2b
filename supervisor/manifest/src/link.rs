//! Joins a manifest's names to what they refer to, and each action to the tools that it covers.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use crate::action::{Absence, Action};
use crate::argument_names::{self, mentions};
use crate::enums::ActionType;
use crate::pattern::matches;
use crate::problem::{Findings, quote};
use crate::schema::{BaseAction, Manifest, Name, Scoped, Shape};
use crate::tools::{self, ANY_MCP, MAPPED, Tool};

/// The arguments in which Write, Edit and NotebookEdit take what they write.
const NEW_TEXT: [&str; 3] = ["content", "new_string", "new_source"];

/// Preview weighs every action against every tool. Scoped forms count those they inherit.
const MOST_TOOLS: usize = 1024;
/// Each action with a wildcard can apply to each tool that is named.
const MOST_OVERLAPS: usize = 32_768;
/// Each is tried at every word of every command.
const MOST_CLASS_PATTERNS: usize = 2048;

pub(crate) fn link(manifest: &Manifest, found: &mut Findings) -> Vec<Action> {
    let mut linker = Linker { manifest, found, named: 0 };
    let mut actions: Vec<Action> = manifest.base_actions.iter().map(|it| linker.base(it)).collect();
    let names: Vec<&str> = manifest.base_actions.iter().map(|base| &*base.name).collect();
    let places: HashMap<&str, usize> = names.iter().copied().zip(0..).collect();
    for scoped in &manifest.scoped_capabilities {
        let base = &scoped.base_action;
        let Some(&place) = places.get(&**base) else {
            if !manifest.unread.may_include(base) {
                linker.found.unknown(base.line, "base action", base, &names);
            }
            continue;
        };
        if scoped.tools.is_none() && actions[place].names_tools {
            linker.named += actions[place].tools.len();
        }
        if linker.named > MOST_TOOLS {
            linker.too_many_tools(base.line);
            break;
        }
        let action = linker.scoped(scoped, &actions[place], &manifest.base_actions[place]);
        if actions[place].absence != Some(Absence::NotGranted) {
            actions[place].absence = Some(Absence::ScopedOnly);
        }
        actions.push(action);
    }
    let wild = actions.iter().filter(|it| it.tools.iter().any(|tool| tool.ends_with('*'))).count();
    if wild * linker.named > MOST_OVERLAPS {
        let message = format!("{wild} actions with wildcards overlap {} named tools", linker.named);
        linker.found.add(1, message, "give each MCP action its own `tools`");
    }
    linker.classify(&mut actions);
    actions
}

struct Linker<'a> {
    manifest: &'a Manifest,
    found: &'a mut Findings,
    /// How many tools have been named.
    named: usize,
}

impl Linker<'_> {
    fn base(&mut self, base: &BaseAction) -> Action {
        let is_a_tool = tools::is_mcp(&base.name) || tools::known().any(|it| it == &*base.name);
        let implied = base.mcp_tool().or(is_a_tool.then(|| base.name.text.clone()));
        let implied = implied.map(|text| vec![Name { text, line: base.name.line }]);
        let named = base.tools.as_ref().or(implied.as_ref());
        let tools = match named {
            Some(names) => self.named(names, base.action_type),
            None if base.action_type == ActionType::Mcp => [ANY_MCP.into()].into(),
            None => (MAPPED.iter().filter(|tool| tool.types.contains(&base.action_type)))
                .map(|tool| tool.name.into())
                .collect(),
        };
        let declared: Vec<&str> = base.declared.iter().map(String::as_str).collect();
        let mut names: Vec<_> = base.shapes.iter().flat_map(|shape| mentions(shape)).collect();
        names.extend(base.role_names.iter().map(|name| (&**name, name.line)));
        argument_names::check(self.found, base.action_type, &tools, &declared, &names);
        for shape in &base.shapes {
            argument_names::check_nested(self.found, shape);
        }
        let tools = base.shapes.iter().fold(tools, |tools, shape| self.fitting(tools, shape));
        Action {
            name: base.name.text.clone(),
            base: None,
            kind: base.action_type,
            effect: base.side_effect,
            asks: base.approval_required,
            has_roles: !base.arg_roles.is_empty(),
            shapes: base.shapes.to_vec(),
            absence: (self.absence(base.action_type, &tools))
                .or((!base.exposed).then_some(Absence::NotExposed)),
            tools,
            names_tools: named.is_some(),
            is_class: false,
            classifier: None,
        }
    }

    fn scoped(&mut self, scoped: &Scoped, base: &Action, written: &BaseAction) -> Action {
        let named = scoped.tools.as_ref().map(|names| self.named(names, base.kind));
        for tool in named.iter().flat_map(|tools| tools.iter()) {
            if !base.tools.iter().any(|pattern| matches(pattern, tool)) {
                let message = format!("{} does not cover {}", quote(&base.name), quote(tool));
                self.found.add(scoped.name.line, message, "add the tool to the base action");
            }
        }
        let tools = named.unwrap_or_else(|| base.tools.clone());
        let declared = written.shapes.iter().flat_map(|shape| mentions(shape));
        let declared: Vec<&str> = declared.map(|(name, _)| name).collect();
        argument_names::check(self.found, base.kind, &tools, &declared, &mentions(&scoped.args));
        let tools = self.fitting(tools, &scoped.args);
        Action {
            name: scoped.name.text.clone(),
            base: Some(base.name.clone()),
            shapes: base.shapes.iter().chain([&scoped.args]).cloned().collect(),
            absence: self.absence(base.kind, &tools),
            tools,
            names_tools: base.names_tools || scoped.tools.is_some(),
            ..*base
        }
    }

    fn absence(&self, kind: ActionType, tools: &[String]) -> Option<Absence> {
        let not_granted = (!self.manifest.grants(kind)).then_some(Absence::NotGranted);
        not_granted.or(tools.is_empty().then_some(Absence::NoTool))
    }

    fn named(&mut self, names: &[Name], kind: ActionType) -> Arc<[String]> {
        names.iter().filter_map(|name| self.tool(name, kind)).collect()
    }

    fn tool(&mut self, name: &Name, kind: ActionType) -> Option<String> {
        self.named += 1;
        if self.named > MOST_TOOLS {
            self.too_many_tools(name.line);
            return None;
        }
        let stem = name.strip_suffix('*').filter(|stem| tools::is_mcp(stem)).unwrap_or(name);
        // A tool that pinfold has not heard of may be new. One that is nearly known is a slip.
        let is_near = |known: &str| {
            strsim::osa_distance(&known.to_lowercase(), &name.to_lowercase()) <= known.len() / 4
        };
        let meant = tools::known().find(|it| *it == &**name);
        let meant = meant.or_else(|| tools::known().find(|it| is_near(it)));
        let (message, fix) = if let Some(meant) = meant.filter(|meant| *meant != &**name) {
            (format!("unknown tool {}", quote(name)), format!("did you mean `{meant}`?"))
        } else if !stem.chars().all(tools::fits_a_name) || stem.starts_with('-') {
            let fix = "write a name such as `Bash`, `mcp__SERVER__TOOL` or `mcp__SERVER__*`".into();
            (format!("{} cannot be a tool's name", quote(name)), fix)
        } else if let Some(own) = own_types(name).filter(|own| !own.contains(&kind)) {
            // The kernel's backing is worked out from the types, so they must be true.
            let fix = format!("give it an action of type {}", own[0]);
            (format!("an action of type {kind} cannot cover {}", quote(name)), fix)
        } else if name.strip_prefix("mcp__").is_some_and(|rest| !rest.contains("__"))
            && stem == &**name
        {
            return Some(format!("{stem}__*"));
        } else {
            return Some(tools::tool_name(name).into());
        };
        self.found.add(name.line, message, fix);
        None
    }

    fn too_many_tools(&mut self, line: usize) {
        let message = format!("the manifest's actions name more than {MOST_TOOLS} tools");
        self.found.add(line, message, "name all of a server's tools as `mcp__SERVER__*`");
    }

    /// Drops the tools to which `shape` cannot apply: a limit on `url` must not let WebSearch by.
    fn fitting(&mut self, all: Arc<[String]>, shape: &Shape) -> Arc<[String]> {
        let mapped: Vec<&Tool> = all.iter().filter_map(|name| tools::mapped(name)).collect();
        if mapped.is_empty() {
            return all;
        }
        let narrowed = || shape.properties.iter().filter(|(_, it)| it.narrows()).map(|it| it.0);
        for argument in narrowed().chain(&shape.required) {
            // A name that no tool of this type has is reported by `argument_names`.
            let of_type = || MAPPED.iter().filter(|it| it.types.contains(&mapped[0].types[0]));
            let is_known = |tool: &Tool| {
                tool.takes(argument)
                    || tools::unjudged_arguments(tool.name).any(|it| it == argument)
            };
            if mapped.len() == all.len()
                && !mapped.iter().any(|tool| tool.takes(argument))
                && of_type().any(is_known)
            {
                let names: Vec<&str> = mapped.iter().map(|tool| tool.name).collect();
                let message = format!("cannot limit {} for {}", quote(argument), names.join(", "));
                let known: BTreeSet<&str> = mapped.iter().flat_map(|it| it.arguments()).collect();
                let fix = format!("the choices here are {}", Vec::from_iter(known).join(", "));
                let line = shape.properties.get(argument).map_or(shape.line, |it| it.line);
                self.found.add(line, message, fix);
            }
        }
        // A limit on what one tool writes must not let another write anything.
        let of_new_text = || narrowed().filter(|it| NEW_TEXT.contains(&tools::argument_name(it)));
        let fits = |tool: &Tool| {
            // A scope that does not list what a tool acts on has not opened that to the model.
            let unlisted = |it: &&str| {
                matches!(*it, "command" | "url" | "query") && !shape.properties.contains_key(*it)
            };
            shape.required.iter().all(|argument| tool.takes(argument))
                && (narrowed().next().is_none() || narrowed().any(|it| tool.takes(it)))
                && (of_new_text().next().is_none() || of_new_text().any(|it| tool.takes(it)))
                && !(shape.is_scope() && tool.always.iter().any(unlisted))
        };
        all.iter().filter(|name| tools::mapped(name).is_none_or(fits)).cloned().collect()
    }

    fn classify(&mut self, actions: &mut [Action]) {
        let classifiers = &self.manifest.command_classes;
        let sources: HashMap<&str, usize> =
            classifiers.iter().map(|it| &*it.action).zip(0..).collect();
        let names: Vec<&str> = actions.iter().map(|action| action.name.as_str()).collect();
        let by_name: HashMap<&str, &Action> = names.iter().copied().zip(&*actions).collect();
        // A scoped form whose base is unknown has been reported for that.
        let forms = &self.manifest.scoped_capabilities;
        let is_unlinked = |name: &Name| forms.iter().any(|form| form.name.text == name.text);
        let mut targets = HashSet::new();
        let mut patterns = 0;
        for classifier in classifiers {
            let source = &classifier.action;
            let classes = classifier.classes.iter().map(|class| &class.to);
            for name in classes.chain(&classifier.default_to).chain([source]) {
                match by_name.get(&**name) {
                    None if self.manifest.unread.may_include(name) || is_unlinked(name) => {}
                    None => self.found.unknown(name.line, "action", name, &names),
                    Some(action) if !action.runs_commands() => {
                        let message = format!("{} runs no commands", quote(name));
                        self.found.add(name.line, message, "name an action of type Command");
                    }
                    Some(_) if name.text == source.text => {}
                    Some(_) if sources.contains_key(&**name) => {
                        let message = format!("{} is a class, and has classes too", quote(name));
                        self.found.add(name.line, message, "put all the classes in one list");
                    }
                    Some(_) => drop(targets.insert(&**name)),
                }
            }
            patterns += classifier.classes.iter().map(|class| class.patterns.len()).sum::<usize>();
            if patterns > MOST_CLASS_PATTERNS {
                let message = format!("the classes have more than {MOST_CLASS_PATTERNS} patterns");
                self.found.add(source.line, message, "let `default_to` take the rare commands");
            }
        }
        for action in actions {
            let name = action.name.as_str();
            let base = action.base.as_deref();
            action.is_class = targets.contains(name) || base.is_some_and(|it| targets.contains(it));
            // A scope is no way round its base's classes, unless the author chose each command.
            let inherited =
                base.filter(|_| !action.lists_commands()).and_then(|it| sources.get(it));
            action.classifier = sources.get(name).or(inherited).copied();
        }
    }
}

/// The types of action that may cover a tool, if not all may.
fn own_types(name: &str) -> Option<&'static [ActionType]> {
    match name {
        "Monitor" => Some(&[ActionType::Command, ActionType::Pty]),
        _ => tools::mapped(name).map(|tool| tool.types),
    }
}
