//! The parts of the schema that declare actions: base actions, scoped forms and command classes.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::reader::{Keys, Name, Reader};
use super::shape::{self, Context, Shape};
use crate::enums::{ActionType, Role, SideEffect};
use crate::problem::quote;
use crate::tree::Node;

#[derive(Debug, Serialize)]
pub(crate) struct BaseAction {
    pub(crate) name: Name,
    pub(crate) action_type: ActionType,
    pub(crate) side_effect: SideEffect,
    /// `schema`, then `arg_constraints`.
    #[serde(serialize_with = "shared")]
    pub(crate) shapes: [Arc<Shape>; 2],
    /// These ask that no tainted value steer a call. Taint already counts for every argument.
    pub(crate) arg_roles: BTreeMap<String, Role>,
    pub(crate) backing: Option<Backer>,
    pub(crate) approval_required: bool,
    pub(crate) exposed: bool,
    pub(crate) tools: Option<Vec<Name>>,
    description: Option<String>,
    /// The names under `properties` in its `schema`.
    #[serde(skip)]
    pub(crate) declared: Vec<String>,
    /// The keys of `arg_roles`, with their lines.
    #[serde(skip)]
    pub(crate) role_names: Vec<Name>,
}

fn shared<S: Serializer>(shapes: &[Arc<Shape>; 2], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(shapes.iter().map(Arc::as_ref))
}

#[derive(Debug, Serialize)]
pub(crate) enum Backer {
    /// Descriptive: Claude's own tools are the handlers.
    LocalHandler(String),
    McpServer {
        server: Name,
        tool: Name,
    },
}

impl BaseAction {
    /// The name that Claude gives to the MCP tool behind this action.
    pub(crate) fn mcp_tool(&self) -> Option<String> {
        let Some(Backer::McpServer { server, tool }) = &self.backing else { return None };
        let plain = |name: &str| name.replace(|c: char| !crate::tools::fits_a_name(c), "_");
        Some(format!("mcp__{}__{}", plain(server), plain(tool)))
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Scoped {
    pub(crate) name: Name,
    pub(crate) base_action: Name,
    #[serde(serialize_with = "Shape::serialize")]
    pub(crate) args: Arc<Shape>,
    pub(crate) tools: Option<Vec<Name>>,
    description: Option<String>,
}

/// Sends each command of `action` to the action of its class.
#[derive(Debug, Serialize)]
pub(crate) struct Classifier {
    pub(crate) action: Name,
    pub(crate) default_to: Option<Name>,
    pub(crate) classes: Vec<Class>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Class {
    pub(crate) to: Name,
    pub(crate) patterns: Vec<String>,
}

const BASE_ACTION: Keys = Keys {
    of: "a base action",
    known: &[
        "name",
        "action_type",
        "side_effect",
        "schema",
        "arg_constraints",
        "arg_roles",
        "backing",
        "approval_required",
        "exposed",
        "tools",
        "description",
    ],
    refused: &[("flow_contract", "it tracks taint for a whole session, not for each value")],
};

pub(super) fn base_action(reader: &mut Reader, node: &Node) -> Option<BaseAction> {
    let Some(fields) = reader.fields(node, &BASE_ACTION) else {
        reader.unread.add(None);
        return None;
    };
    let name = fields.required(reader, "name", Reader::name);
    let action_type = fields.required(reader, "action_type", Reader::keyword);
    let side_effect = fields.required(reader, "side_effect", Reader::keyword);
    let mut schema = fields.optional(reader, "schema", shape::schema).unwrap_or_default();
    let properties = fields.optional(reader, "arg_constraints", shape::properties);
    let properties = properties.unwrap_or_default();
    if name.is_none() || action_type.is_none() {
        reader.unread.add(name.as_ref());
    }
    let declared = schema.properties.keys().cloned().collect();
    if !schema.properties.is_empty() {
        // A constraint declares its argument, as far as a closed schema goes.
        for (name, shape) in &properties {
            let declared = || Shape { line: shape.line, ..Shape::default() };
            schema.properties.entry(name.clone()).or_insert_with(declared);
        }
    }
    let constraints = Shape { properties, open: Some(true), ..Shape::default() };
    let roles = fields.optional(reader, "arg_roles", Reader::entries).unwrap_or_default().iter();
    Some(BaseAction {
        declared,
        role_names: roles.clone().map(|it| Name { text: it.key.clone(), line: it.line }).collect(),
        arg_roles: roles
            .filter_map(|it| Some((it.key.clone(), reader.keyword(&it.value)?)))
            .collect(),
        shapes: [schema.into(), constraints.into()],
        backing: fields.optional(reader, "backing", backer),
        approval_required: fields.optional(reader, "approval_required", Reader::flag) == Some(true),
        exposed: fields.optional(reader, "exposed", Reader::flag) != Some(false),
        tools: fields.given("tools").and_then(|node| tools(reader, node)),
        description: fields.optional(reader, "description", Reader::text),
        name: name?,
        action_type: action_type?,
        // The mistake is reported, and the action's tools and arguments can still be checked.
        side_effect: side_effect.unwrap_or(SideEffect::None),
    })
}

fn tools(reader: &mut Reader, node: &Node) -> Option<Vec<Name>> {
    let tools = reader.list(node, Reader::name)?;
    reader.distinct("tool", tools.iter());
    Some(tools)
}

fn backer(reader: &mut Reader, node: &Node) -> Option<Backer> {
    let fix = "write `!McpServer { server: NAME, tool: NAME }`";
    let (tag, node) = reader.tagged(node, &["LocalHandler", "McpServer"], fix)?;
    if tag == "LocalHandler" {
        return reader.text(node).map(Backer::LocalHandler);
    }
    let fields = reader.fields(node, &Keys::new("`McpServer`", &["server", "tool"]))?;
    let server = fields.required(reader, "server", Reader::name);
    let tool = fields.required(reader, "tool", Reader::name);
    Some(Backer::McpServer { server: server?, tool: tool? })
}

pub(super) fn scoped(reader: &mut Reader, node: &Node) -> Option<Scoped> {
    const KEYS: &[&str] = &["name", "base_action", "args", "tools", "description"];
    let fields = reader.fields(node, &Keys::new("a scoped capability", KEYS))?;
    let name = fields.required(reader, "name", Reader::name);
    let base_action = fields.required(reader, "base_action", Reader::name);
    if name.is_none() || base_action.is_none() {
        reader.unread.add(name.as_ref());
    }
    let mut args = Shape { scope: true, ..Shape::default() };
    for entry in fields.optional(reader, "args", Reader::entries).unwrap_or_default() {
        // A mistake in the value is reported, and the name can still be checked.
        let shape = argument(reader, &entry.value).unwrap_or_default();
        // Left out, an argument would take the tool's default, which the scope has not allowed.
        if shape.narrows() {
            args.required.insert(entry.key.clone());
        }
        args.properties.insert(entry.key.clone(), Shape { line: entry.line, ..shape });
    }
    Some(Scoped {
        args: args.into(),
        tools: fields.given("tools").and_then(|node| tools(reader, node)),
        description: fields.optional(reader, "description", Reader::text),
        name: name?,
        base_action: base_action?,
    })
}

/// One argument of a scope, as the shape that its value must have.
fn argument(reader: &mut Reader, node: &Node) -> Option<Shape> {
    const INPUT: Keys = Keys {
        of: "`Input`",
        known: &["one_of", "prefix"],
        refused: &[("as", "it cannot rename the arguments of Claude's tools")],
    };
    let mut shape = Shape::default();
    if node.scalar().is_some_and(|word| word == "ActorInput") {
        return Some(shape);
    }
    let fix = "write `ActorInput`, or `!Literal VALUE` (in TOML, `{ Literal = VALUE }`)";
    match reader.tagged(node, &["ActorInput", "Literal", "Input", "ContextRef"], fix)? {
        ("Literal", value) => shape.constant = Some([value.to_json()]),
        ("ContextRef", key) => shape.context = Some(context(reader, key)?),
        ("Input", limits) => {
            let fields = reader.fields(limits, &INPUT)?;
            let one_of = fields.list(reader, "one_of", |_, value| Some(value.to_json()));
            shape.one_of = Some(one_of).filter(|values| !values.is_empty());
            shape.prefix = fields.optional(reader, "prefix", Reader::text);
        }
        (_, value) if value.is_null() => {}
        (_, value) => {
            reader.found.add(value.line, "`ActorInput` takes no value", "use `!Input` for limits");
        }
    }
    Some(shape)
}

fn context(reader: &mut Reader, node: &Node) -> Option<Context> {
    match reader.text(node)?.as_str() {
        "workspace" | "workspace_root" => Some(Context::Workspace),
        "home" => Some(Context::Home),
        "cwd" => Some(Context::Cwd),
        key => {
            let message = format!("pinfold cannot enforce `ContextRef` of {}", quote(key));
            let fix = "it knows workspace, home and cwd; use `!Literal VALUE` for anything else";
            reader.found.add(node.line, message, fix);
            None
        }
    }
}

pub(super) fn classifier(reader: &mut Reader, node: &Node) -> Option<Classifier> {
    let keys = Keys::new("a command classifier", &["action", "arg", "default_to", "classes"]);
    let fields = reader.fields(node, &keys)?;
    if let Some(arg) = fields.optional(reader, "arg", Reader::name)
        && &*arg != "command"
    {
        let what = format!("`arg` {}", quote(&arg));
        reader.unenforceable(arg.line, &what, "it classifies only `command`");
    }
    Some(Classifier {
        default_to: fields.optional(reader, "default_to", Reader::name),
        classes: fields.list(reader, "classes", class),
        action: fields.required(reader, "action", Reader::name)?,
    })
}

fn class(reader: &mut Reader, node: &Node) -> Option<Class> {
    let fields = reader.fields(node, &Keys::new("a command class", &["to", "patterns"]))?;
    let patterns = fields.list(reader, "patterns", |reader, node| {
        // Commands are compared with one space between their words.
        let pattern = reader.name(node)?;
        let end = if pattern.ends_with(' ') { " " } else { "" };
        Some(pattern.split_whitespace().collect::<Vec<_>>().join(" ") + end)
    });
    Some(Class { to: fields.required(reader, "to", Reader::name)?, patterns })
}
