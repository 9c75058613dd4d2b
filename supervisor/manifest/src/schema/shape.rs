//! What arguments must look like: the part of JSON Schema that pinfold enforces, and scopes.

use std::collections::{BTreeMap, BTreeSet};

use regex_lite::{Regex, RegexBuilder};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::reader::{Keys, Reader};
use crate::tree::{Content, Node};

/// With [`PATTERN_BYTES`], this bounds the memory that a manifest's patterns can take.
const MOST_PATTERNS: usize = 256;
const PATTERN_BYTES: usize = 64 << 10;

#[derive(Debug, Default, Serialize)]
pub(crate) struct Shape {
    pub(crate) types: BTreeSet<&'static str>,
    /// In an array, so that a constant `null` hashes differently from no constant.
    pub(crate) constant: Option<[Value; 1]>,
    pub(crate) one_of: Option<Vec<Value>>,
    pub(crate) context: Option<Context>,
    pub(crate) prefix: Option<String>,
    #[serde(serialize_with = "source")]
    pub(crate) pattern: Option<Regex>,
    pub(crate) length: [Option<u64>; 2],
    pub(crate) range: [Option<f64>; 2],
    pub(crate) count: [Option<u64>; 2],
    pub(crate) items: Option<Box<Shape>>,
    pub(crate) properties: BTreeMap<String, Shape>,
    pub(crate) required: BTreeSet<String>,
    /// `additionalProperties`.
    pub(crate) open: Option<bool>,
    /// Whether these are the `args` of a scoped capability.
    pub(super) scope: bool,
    pub(super) annotations: BTreeMap<&'static str, Value>,
    #[serde(skip)]
    pub(crate) line: usize,
}

/// What `!ContextRef` can name.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) enum Context {
    Workspace,
    Home,
    Cwd,
}

fn source<S: Serializer>(pattern: &Option<Regex>, to: S) -> Result<S::Ok, S::Error> {
    pattern.as_ref().map(Regex::as_str).serialize(to)
}

impl Shape {
    /// Whether it asks more of a value than its type.
    pub(crate) fn narrows(&self) -> bool {
        self.pins()
            || self.length != [None; 2]
            || self.range != [None; 2]
            || self.count != [None; 2]
    }

    /// Whether it singles out certain values.
    pub(crate) fn pins(&self) -> bool {
        self.constant.is_some()
            || self.one_of.is_some()
            || self.context.is_some()
            || self.prefix.is_some()
            || self.pattern.is_some()
    }

    /// The lists that a value must be in: `const` and `enum`.
    pub(crate) fn lists(&self) -> impl Iterator<Item = &[Value]> {
        self.constant.as_ref().map(|it| &it[..]).into_iter().chain(self.one_of.as_deref())
    }

    /// Whether some value of this JSON type has a type that it allows.
    pub(crate) fn allows_type(&self, name: &str) -> bool {
        self.types.is_empty()
            || self.types.contains(name)
            || name == "number" && self.types.contains("integer")
    }

    /// Whether a call of `tool` may have arguments that it does not list. Claude fixes what its
    /// own tools take, so only an explicit `false` closes those.
    pub(crate) fn is_open(&self, tool: &str) -> bool {
        let declares = self.scope || !self.properties.is_empty() || !self.required.is_empty();
        self.open.unwrap_or(!(declares && crate::tools::is_mcp(tool)))
    }

    pub(crate) fn is_scope(&self) -> bool {
        self.scope
    }
}

const TYPES: &[&str] = &["string", "number", "integer", "boolean", "object", "array", "null"];
const ANNOTATIONS: [&str; 7] =
    ["title", "description", "default", "examples", "format", "$schema", "$comment"];
const UNCHECKED: &str = "it checks only a part of JSON Schema";

const SCHEMA: Keys = Keys {
    of: "a schema",
    known: &[
        "type",
        "properties",
        "required",
        "additionalProperties",
        "enum",
        "const",
        "pattern",
        "minLength",
        "maxLength",
        "minimum",
        "maximum",
        "items",
        "minItems",
        "maxItems",
        "title",
        "description",
        "default",
        "examples",
        "format",
        "$schema",
        "$comment",
    ],
    refused: &[
        ("$ref", UNCHECKED),
        ("$defs", UNCHECKED),
        ("allOf", UNCHECKED),
        ("anyOf", UNCHECKED),
        ("oneOf", UNCHECKED),
        ("not", UNCHECKED),
        ("if", UNCHECKED),
        ("patternProperties", UNCHECKED),
        ("exclusiveMinimum", UNCHECKED),
        ("exclusiveMaximum", UNCHECKED),
        ("multipleOf", UNCHECKED),
        ("uniqueItems", UNCHECKED),
    ],
};

pub(super) fn schema(reader: &mut Reader, node: &Node) -> Option<Shape> {
    let fields = reader.fields(node, &SCHEMA)?;
    let values = |reader: &mut Reader, node| reader.list(node, |_, value| Some(value.to_json()));
    let annotation = |key| Some((key, fields.get(key)?.to_json()));
    Some(Shape {
        types: fields.optional(reader, "type", types).unwrap_or_default(),
        constant: fields.given("const").map(|value| [value.to_json()]),
        one_of: fields.optional(reader, "enum", values),
        pattern: fields.optional(reader, "pattern", pattern),
        length: ["minLength", "maxLength"].map(|key| fields.optional(reader, key, Reader::count)),
        range: ["minimum", "maximum"].map(|key| fields.optional(reader, key, Reader::number)),
        count: ["minItems", "maxItems"].map(|key| fields.optional(reader, key, Reader::count)),
        items: fields.optional(reader, "items", schema).map(Box::new),
        properties: fields.optional(reader, "properties", properties).unwrap_or_default(),
        required: fields.list(reader, "required", Reader::text).into_iter().collect(),
        open: fields.optional(reader, "additionalProperties", Reader::flag),
        annotations: ANNOTATIONS.into_iter().filter_map(annotation).collect(),
        line: node.line,
        ..Shape::default()
    })
}

pub(super) fn properties(reader: &mut Reader, node: &Node) -> Option<BTreeMap<String, Shape>> {
    let entries = reader.entries(node)?.iter().filter_map(|entry| {
        Some((entry.key.clone(), Shape { line: entry.line, ..schema(reader, &entry.value)? }))
    });
    Some(entries.collect())
}

fn types(reader: &mut Reader, node: &Node) -> Option<BTreeSet<&'static str>> {
    let one = |reader: &mut Reader, node: &Node| Some(TYPES[reader.choice(node, "type", TYPES)?]);
    match node.content {
        Content::List(_) => reader.list(node, one).map(BTreeSet::from_iter),
        _ => one(reader, node).map(|name| [name].into()),
    }
}

fn pattern(reader: &mut Reader, node: &Node) -> Option<Regex> {
    let source = reader.text(node)?;
    reader.patterns += 1;
    if reader.patterns > MOST_PATTERNS {
        let message = format!("the manifest has more than {MOST_PATTERNS} patterns");
        reader.found.add(node.line, message, "use `enum` where the values can be listed");
        return None;
    }
    let built = RegexBuilder::new(&source).size_limit(PATTERN_BYTES).build();
    let fix = "write a short regular expression, without look-around or back-references";
    built.map_err(|error| reader.found.add(node.line, format!("bad pattern: {error}"), fix)).ok()
}
