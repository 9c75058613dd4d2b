//! D-Bus's forms of the interface's values and errors.

use std::collections::HashMap;

use pinfold_policy::os_text::OsText;
use pinfold_policy::{Refusal, Span};
use pinfold_protocol::{Applied, Failure, Held, Options, Output, Session};
use serde::Serialize;
use serde_json::{Value, json};
use zbus::{OwnedVariant, Variant};

/// No string in a reply is longer: the bus drops a service whose message is too large for it.
pub(crate) const LONGEST_TEXT: usize = 1 << 20;

/// Nor is a list, nor a name, a path or an error, which may quote the call.
pub(crate) const LONGEST_LIST: usize = 1000;
const LONGEST_NAME: usize = 1024;

#[derive(Debug, zbus::DBusError)]
#[zbus(prefix = "io.pinfold.Supervisor1.Error")]
pub(crate) enum Error {
    #[zbus(error)]
    Bus(zbus::Error),
    Refused(String),
    NoSuchSession(String),
    CannotExecute(String),
    InvalidArgument(String),
    Busy(String),
    Failed(String),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(refusal) => Self::Refused(name(refusal)),
            Failure::NoSuchSession(refusal) => Self::NoSuchSession(name(refusal)),
            Failure::CannotExecute { cause, fix, .. } => {
                Self::CannotExecute(name(Refusal { cause, fix }))
            }
            Failure::InvalidParameter { parameter } => Self::InvalidArgument(name(parameter)),
            Failure::Unanswered => Self::Failed("the worker did not answer".into()),
            other => Self::Failed(name(format!("the worker answered {other:?}"))),
        }
    }
}

/// A string that the bus will carry. It takes no NUL.
pub(crate) fn text(text: impl ToString) -> String {
    cut(text.to_string(), LONGEST_TEXT)
}

pub(crate) fn name(name: impl ToString) -> String {
    cut(name.to_string(), LONGEST_NAME)
}

fn cut(mut text: String, most: usize) -> String {
    text.truncate(text.floor_char_boundary(most));
    text.replace('\0', "\u{1a}")
}

/// Keeps the end of `text`, and returns how many bytes went.
pub(crate) fn keep_the_end(text: &mut String) -> u64 {
    let excess = text.ceil_char_boundary(text.len().saturating_sub(LONGEST_TEXT));
    text.drain(..excess).as_str().len() as u64
}

/// What a unit variant is called in Varlink.
pub(crate) fn word(value: impl Serialize) -> String {
    json!(value).as_str().unwrap_or_default().into()
}

/// D-Bus has no null, so an empty string stands for none.
pub(crate) fn given(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

pub(crate) fn os(text: String) -> OsText {
    OsText(text.into())
}

/// A negative number of seconds stands for none.
pub(crate) fn span(seconds: f64) -> Result<Option<Span>, Error> {
    (seconds.is_nan() || seconds >= 0.0)
        .then(|| seconds.to_string().parse())
        .transpose()
        .map_err(Error::InvalidArgument)
}

pub(crate) fn exit_code(code: Option<u8>) -> i32 {
    code.map_or(-1, i32::from)
}

/// Id, name, state, exit code, user, workspace, profile and start.
pub(crate) type Row = (String, String, String, i32, u32, String, String, String);

pub(crate) fn row(session: Session) -> Row {
    let Session { id, state, uid, workspace, profile, started, .. } = &session;
    let called = name(session.name.as_deref().unwrap_or_default());
    (
        name(id),
        called,
        word(state),
        exit_code(session.exit_code),
        *uid,
        name(workspace.0.display()),
        name(profile),
        name(started),
    )
}

/// How many changes were made, and the notices.
pub(crate) fn applied(applied: Applied) -> (u64, Vec<String>) {
    (applied.changes as u64, applied.notices.into_iter().take(8).map(text).collect())
}

/// Id, group, status, author, whether sessions see it, and patch.
pub(crate) type HeldRow = (String, String, String, String, bool, String);

/// Once the patches have filled a reply, the further changes have none.
pub(crate) fn held(changes: Vec<Held>) -> Vec<HeldRow> {
    let mut room = 4 * LONGEST_TEXT;
    let row = |held: Held| {
        let patch = held.patch.map(text).filter(|patch| patch.len() <= room).unwrap_or_default();
        room -= patch.len();
        (
            name(held.id.0.display()),
            name(held.group.0.display()),
            held.status,
            held.by,
            held.in_effect,
            patch,
        )
    };
    changes.into_iter().take(LONGEST_LIST).map(row).collect()
}

/// Text, answers (text, and whether it is an error), cursor, bytes missed, busy, state and exit code.
pub(crate) type Printed = (String, Vec<(String, bool)>, u64, u64, bool, String, i32);

pub(crate) fn printed(output: Output) -> Printed {
    let mut all: String = output.output.into_iter().map(|piece| piece.text).collect();
    let missed = output.missed.saturating_add(keep_the_end(&mut all));
    let mut room = 4 * LONGEST_TEXT;
    let answers =
        output.answers.into_iter().rev().map(|answer| (text(answer.text), answer.is_error));
    let mut answers: Vec<_> = answers
        .take(LONGEST_LIST)
        .take_while(|(text, _)| {
            room = room.saturating_sub(text.len());
            room > 0
        })
        .collect();
    answers.reverse();
    (
        text(all),
        answers,
        output.cursor,
        missed,
        output.busy,
        word(output.state),
        exit_code(output.exit_code),
    )
}

/// The same options as Varlink's, by the same names.
pub(crate) fn options(given: HashMap<String, OwnedVariant>) -> Result<Options, Error> {
    let fields = given.into_iter().map(|(key, value)| (key, plain(&value)));
    serde_json::from_value(Value::Object(fields.collect()))
        .map_err(|error| Error::InvalidArgument(name(error)))
}

fn plain(value: &Variant<'_>) -> Value {
    match value {
        Variant::Bool(value) => json!(value),
        Variant::I32(value) => json!(value),
        Variant::U32(value) => json!(value),
        Variant::I64(value) => json!(value),
        Variant::U64(value) => json!(value),
        Variant::F64(value) => json!(value),
        Variant::Str(value) => json!(value.as_str()),
        Variant::Array(items) => items.iter().map(plain).collect(),
        // No option is a table, so this is refused by the option's own words.
        _ => json!({}),
    }
}
