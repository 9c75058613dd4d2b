//! Whether a call's arguments fit an action's schema, constraints and scope.

use serde_json::{Map, Value};
use url::Url;

use crate::action::Action;
use crate::call::{Mapped, Situation};
use crate::enums::Verdict;
use crate::problem::quote;
use crate::rules::Ruled;
use crate::schema::{Context, Shape};
use crate::{paths, shell, tools};

/// What a value means, which decides how it is compared.
#[derive(Clone, Copy, PartialEq)]
enum Sense {
    Path,
    Command,
    Url,
    Plain,
}

struct Fitting<'a> {
    call: &'a Mapped<'a>,
    situation: &'a Situation<'a>,
}

impl Action {
    pub(crate) fn admit(&self, call: &Mapped, situation: &Situation) -> Result<(), Ruled> {
        let fitting = Fitting { call, situation };
        // The scope is last, and says most about what to do instead.
        self.shapes.iter().rev().try_for_each(|shape| {
            fitting.arguments(shape).map_err(|why| {
                let rule = if shape.is_scope() { "scope" } else { "schema" };
                Ruled::new(Verdict::Deny, rule, format!("for {}, {why}", quote(&self.name)))
            })
        })
    }
}

/// Whether `value` would fit as the argument `name` of `call`.
pub(crate) fn fits(
    shape: &Shape,
    name: &str,
    value: &Value,
    call: &Mapped,
    situation: &Situation,
) -> bool {
    Fitting { call, situation }.value(shape, value, sense_of(name, call)).is_ok()
}

fn sense_of(argument: &str, call: &Mapped) -> Sense {
    match call.name_of(argument) {
        "path" if call.path.is_some() => Sense::Path,
        "command" => Sense::Command,
        "url" => Sense::Url,
        _ => Sense::Plain,
    }
}

impl Fitting<'_> {
    fn arguments(&self, shape: &Shape) -> Result<(), String> {
        let call = self.call;
        if let Some(name) = shape.required.iter().find(|name| call.argument(name).is_none()) {
            let expected = shape.properties.get(name).and_then(Shape::expectation);
            return Err(format!("{} must {}", quote(name), expected.unwrap_or("be given".into())));
        }
        for (name, shape) in &shape.properties {
            let sense = sense_of(name, call);
            let Some(value) = call.argument(name) else { continue };
            self.value(shape, value, sense).map_err(|why| format!("{} must {why}", quote(name)))?;
        }
        let open = shape.is_open(call.tool);
        let always = tools::mapped(call.tool).map_or(&[][..], |tool| tool.always);
        let declared = || shape.properties.keys().chain(&shape.required).map(|it| call.name_of(it));
        let is_extra =
            |key: &&String| !declared().chain(always.iter().copied()).any(|it| it == *key);
        if let Some(extra) = call.arguments.keys().filter(|_| !open).find(is_extra) {
            return Err(format!("{} must not be given", quote(extra)));
        }
        if shape.pins() || !(shape.types.is_empty() || shape.types.contains("object")) {
            let whole = Value::Object(call.arguments.clone());
            self.itself(shape, &whole, Sense::Plain)
                .map_err(|why| format!("the input must {why}"))?;
        }
        Ok(())
    }

    /// The error completes "it must".
    fn value(&self, shape: &Shape, value: &Value, sense: Sense) -> Result<(), String> {
        self.itself(shape, value, sense)?;
        match value {
            Value::String(text) => self.text(shape, text, sense),
            Value::Number(number) => within(number.as_f64().unwrap_or(0.0), shape.range, "be", ""),
            Value::Array(items) => {
                within(items.len() as u64, shape.count, "have", " items")?;
                let Some(each) = &shape.items else { return Ok(()) };
                let fits = items.iter().try_for_each(|item| self.value(each, item, Sense::Plain));
                fits.map_err(|why| format!("have items that each {why}"))
            }
            Value::Object(fields) => self.fields(shape, fields),
            Value::Null | Value::Bool(_) => Ok(()),
        }
    }

    /// The checks that apply to a value of any type.
    fn itself(&self, shape: &Shape, value: &Value, sense: Sense) -> Result<(), String> {
        if !shape.types.is_empty() && !shape.types.iter().any(|name| is_of_type(value, name)) {
            return Err(format!("be of type {}", Vec::from_iter(shape.types.clone()).join(" or ")));
        }
        let among = |all: &[Value]| all.iter().any(|it| self.same(it, value, sense));
        let context = shape.context.map(|context| match context {
            Context::Workspace => self.situation.workspace,
            Context::Home => self.situation.home,
            Context::Cwd => self.call.cwd,
        });
        let begins = |it| value.as_str().is_some_and(|text| self.begins(text, it, sense));
        let fits = shape.constant.as_ref().is_none_or(|it| among(it))
            && shape.one_of.as_deref().is_none_or(among)
            && context.is_none_or(|path| among(&[path.to_string_lossy().into()]))
            && shape.prefix.as_deref().is_none_or(begins);
        if fits { Ok(()) } else { Err(shape.expectation().unwrap_or_default()) }
    }

    fn text(&self, shape: &Shape, text: &str, sense: Sense) -> Result<(), String> {
        if sense == Sense::Command
            && (shape.prefix.is_some() || shape.pattern.is_some())
            && !shell::split(text).is_simple()
        {
            return Err("be one plain command, without operators, redirections or `$`".into());
        }
        let text = match (sense, &self.call.path) {
            (Sense::Path, Some(path)) if shape.narrows() => {
                let inside = path.strip_prefix(paths::place(".", self.situation));
                inside.unwrap_or(path).to_string_lossy()
            }
            (Sense::Url, _) => Url::parse(text).map_or(text.into(), |it| String::from(it).into()),
            _ => text.into(),
        };
        within(text.chars().count() as u64, shape.length, "have", " characters")?;
        match &shape.pattern {
            Some(it) if !it.is_match(&text) => Err(format!("match {}", quote(it.as_str()))),
            _ => Ok(()),
        }
    }

    fn fields(&self, shape: &Shape, fields: &Map<String, Value>) -> Result<(), String> {
        if let Some(name) = shape.required.iter().find(|name| !fields.contains_key(*name)) {
            return Err(format!("have {}", quote(name)));
        }
        fields.iter().try_for_each(|(name, value)| match shape.properties.get(name) {
            Some(shape) => (self.value(shape, value, Sense::Plain))
                .map_err(|why| format!("have {} {why}", quote(name))),
            None if shape.open == Some(false) => Err(format!("not have {}", quote(name))),
            None => Ok(()),
        })
    }

    fn same(&self, allowed: &Value, given: &Value, sense: Sense) -> bool {
        match (allowed, given, sense) {
            (Value::String(allowed), _, Sense::Path) => {
                self.call.path == Some(paths::place(allowed, self.situation))
            }
            (Value::String(allowed), Value::String(given), Sense::Command) => {
                allowed.trim_matches([' ', '\n']) == given.trim_matches([' ', '\n'])
            }
            _ => allowed == given,
        }
    }

    fn begins(&self, text: &str, prefix: &str, sense: Sense) -> bool {
        match sense {
            Sense::Path => (self.call.path.as_ref())
                .is_some_and(|path| path.starts_with(paths::place(prefix, self.situation))),
            Sense::Command => format!("{text} ").starts_with(&format!("{} ", prefix.trim_end())),
            // Parsed, a host ends in `/` and a path has no `..`, so neither can be extended.
            Sense::Url => match (Url::parse(text), Url::parse(prefix)) {
                (Ok(url), Ok(prefix)) => url.as_str().starts_with(prefix.as_str()),
                (_, Ok(_)) => false,
                (_, Err(_)) => text.starts_with(prefix),
            },
            Sense::Plain => text.starts_with(prefix),
        }
    }
}

impl Shape {
    /// The values that it singles out, in words that complete "it must".
    pub(crate) fn expectation(&self) -> Option<String> {
        let show = |value: &Value| value.as_str().map_or_else(|| quote(&value.to_string()), quote);
        let list = |values: &[Value]| {
            let shown: Vec<String> = values.iter().take(8).map(show).collect();
            format!("be one of {}{}", shown.join(", "), if values.len() > 8 { ", …" } else { "" })
        };
        let context = |context| match context {
            Context::Workspace => "be the workspace".into(),
            Context::Home => "be the home directory".into(),
            Context::Cwd => "be the current directory".into(),
        };
        let parts = [
            self.constant.as_ref().map(|[value]| format!("be {}", show(value))),
            self.one_of.as_deref().map(list),
            self.context.map(context),
            self.prefix.as_ref().map(|prefix| format!("begin with {}", quote(prefix))),
            self.pattern.as_ref().map(|pattern| format!("match {}", quote(pattern.as_str()))),
        ];
        parts.into_iter().flatten().reduce(|all, part| format!("{all} and {part}"))
    }
}

fn within<T>(value: T, bounds: [Option<T>; 2], verb: &str, unit: &str) -> Result<(), String>
where
    T: PartialOrd + std::fmt::Display,
{
    match bounds {
        [Some(least), _] if value < least => Err(format!("{verb} at least {least}{unit}")),
        [_, Some(most)] if value > most => Err(format!("{verb} at most {most}{unit}")),
        _ => Ok(()),
    }
}

fn is_of_type(value: &Value, name: &str) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => name == "number" || name == "integer" && !number.is_f64(),
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}
