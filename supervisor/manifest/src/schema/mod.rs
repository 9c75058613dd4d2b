//! The schema of a manifest, and reading one from a tree. Its serialisation is what is hashed.

mod actions;
mod channels;
mod limits;
mod reader;
mod shape;

use serde::Serialize;

pub(crate) use self::actions::{BaseAction, Classifier, Scoped};
pub(crate) use self::channels::{Channel, Source};
pub(crate) use self::limits::Policy;
pub use self::limits::{Budget, Root, Roots};
pub(crate) use self::reader::Name;
use self::reader::{Keys, Reader, Unread};
pub(crate) use self::shape::{Context, Shape};
use crate::enums::{ActionType, ActorKind, DataClass, Trust};
use crate::problem::Findings;
use crate::tree::Node;

#[derive(Debug, Serialize)]
pub(crate) struct Manifest {
    pub(crate) world_id: Name,
    actors: Vec<(Name, ActorKind)>,
    pub(crate) channels: Vec<Channel>,
    data_classes: Vec<DataClass>,
    capabilities: Vec<Capability>,
    pub(crate) base_actions: Vec<BaseAction>,
    pub(crate) scoped_capabilities: Vec<Scoped>,
    pub(crate) command_classes: Vec<Classifier>,
    pub(crate) transition_policies: Vec<Policy>,
    pub(crate) roots: Option<Roots>,
    pub(crate) budget: Budget,
    pub(crate) redact: Vec<String>,
    #[serde(skip)]
    pub(crate) unread: Unread,
}

#[derive(Debug, Serialize)]
struct Capability {
    trust: Trust,
    actions: Vec<ActionType>,
    #[serde(skip)]
    line: usize,
}

const MANIFEST: Keys = Keys {
    of: "a manifest",
    known: &[
        "world_id",
        "actors",
        "channels",
        "data_classes",
        "capabilities",
        "base_actions",
        "scoped_capabilities",
        "command_classes",
        "transition_policies",
        "roots",
        "budget",
        "observability",
    ],
    refused: &[("mcp_surface", "it is not an MCP gateway, and renames no server")],
};

impl Manifest {
    /// Reads as much as it can. The result is fit only for further checks unless `found` is empty.
    pub(crate) fn read(node: &Node, found: &mut Findings) -> Option<Self> {
        let mut reader = Reader { found: std::mem::take(found), ..Reader::default() };
        let manifest = manifest(&mut reader, node);
        *found = reader.found;
        manifest
    }

    /// Whether a session, which acts as Trusted, may perform actions of this type.
    pub(crate) fn grants(&self, kind: ActionType) -> bool {
        let mut rows = self.capabilities.iter();
        rows.any(|row| row.trust == Trust::Trusted && row.actions.contains(&kind))
    }
}

fn manifest(reader: &mut Reader, node: &Node) -> Option<Manifest> {
    if node.is_null() {
        reader.found.add(1, "the manifest is empty", "begin with `world_id: NAME`");
        return None;
    }
    let fields = reader.fields(node, &MANIFEST)?;
    let world_id = fields.required(reader, "world_id", Reader::name);
    let actors = fields.list(reader, "actors", actor);
    let channels = fields.list(reader, "channels", channels::channel);
    let data_classes = fields.list(reader, "data_classes", Reader::keyword);
    let capabilities = fields.list(reader, "capabilities", capability);
    let base_actions = fields.list(reader, "base_actions", actions::base_action);
    let scoped_capabilities = fields.list(reader, "scoped_capabilities", actions::scoped);
    let command_classes = fields.list(reader, "command_classes", actions::classifier);
    let transition_policies = fields.list(reader, "transition_policies", limits::policy);
    let roots = fields.optional(reader, "roots", limits::roots);
    let budget = fields.optional(reader, "budget", limits::budget).unwrap_or_default();
    let redact = fields.optional(reader, "observability", observability).unwrap_or_default();

    reader.distinct("actor", actors.iter().map(|(name, _)| name));
    reader.distinct("channel", channels.iter().map(|channel| &channel.name));
    reader.distinct("classified action", command_classes.iter().map(|it| &it.action));
    let row = |row: &Capability| Name { text: row.trust.to_string(), line: row.line };
    reader.distinct("trust level", capabilities.iter().map(row).collect::<Vec<_>>().iter());
    let scoped_names = scoped_capabilities.iter().map(|scoped| &scoped.name);
    reader.distinct("action", base_actions.iter().map(|action| &action.name).chain(scoped_names));
    if fields.hides_list("base_actions") || fields.hides_list("scoped_capabilities") {
        reader.unread.add(None);
    }
    Some(Manifest {
        unread: std::mem::take(&mut reader.unread),
        world_id: world_id.unwrap_or(Name { text: String::new(), line: 1 }),
        actors,
        channels,
        data_classes,
        capabilities,
        base_actions,
        scoped_capabilities,
        command_classes,
        transition_policies,
        roots,
        budget,
        redact,
    })
}

fn actor(reader: &mut Reader, node: &Node) -> Option<(Name, ActorKind)> {
    let fields = reader.fields(node, &Keys::new("an actor", &["name", "kind"]))?;
    fields.required(reader, "name", Reader::name).zip(fields.required(
        reader,
        "kind",
        Reader::keyword,
    ))
}

fn capability(reader: &mut Reader, node: &Node) -> Option<Capability> {
    let fields = reader.fields(node, &Keys::new("a capability", &["trust", "actions"]))?;
    let actions = fields.list(reader, "actions", Reader::keyword);
    let trust = fields.required(reader, "trust", Reader::keyword)?;
    Some(Capability { trust, actions, line: node.line })
}

fn observability(reader: &mut Reader, node: &Node) -> Option<Vec<String>> {
    let fields = reader.fields(node, &Keys::new("`observability`", &["redact"]))?;
    Some(fields.list(reader, "redact", |reader, node| Some(reader.name(node)?.text)))
}
