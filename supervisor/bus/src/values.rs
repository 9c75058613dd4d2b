//! D-Bus's forms of the interface's values and errors.

use std::collections::HashMap;

use pinfold_policy::os_text::OsText;
use pinfold_policy::{Refusal, Span};
use pinfold_protocol::{
    Applied, Diff, Failure, FileChange, GitChange, Granted, Held, Output, Session, Turn, Undone,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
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

/// The patch, and how many of its bytes were cut off.
pub(crate) fn patch(Diff { patch, .. }: Diff) -> (String, u64) {
    let missed = patch.len() - patch.floor_char_boundary(LONGEST_TEXT);
    (text(patch), missed as u64)
}

/// The host or the path, its kind, its extent, and the session that has it.
pub(crate) type GrantRow = (String, String, String, String);

pub(crate) fn grants(grants: Vec<Granted>) -> Vec<GrantRow> {
    let row = |it: Granted| {
        (
            name(it.id.0.display()),
            name(it.kind),
            word(it.extent),
            name(it.session.unwrap_or_default()),
        )
    };
    grants.into_iter().take(LONGEST_LIST).map(row).collect()
}

/// A path, and what happens to it or why it is listed.
type PathRow = (String, String);

/// Id, time, commands, changes, hosts, and whether it is undone.
pub(crate) type TurnRow = (u32, String, Vec<String>, Vec<PathRow>, Vec<String>, bool);

/// The latest turns that fit in a reply, and how many earlier ones do not.
pub(crate) fn turns(turns: Vec<Turn>) -> (Vec<TurnRow>, u64) {
    let count = turns.len();
    let names = |texts: Vec<String>| texts.into_iter().take(LONGEST_LIST).map(name).collect();
    let row = |it: Turn| {
        (
            it.id,
            name(it.time),
            names(it.commands),
            changes(it.files, it.git),
            names(it.hosts),
            it.undone,
        )
    };
    let mut room = 4 * LONGEST_TEXT;
    let fits = |row: &TurnRow| {
        room = room.saturating_sub(json!(row).to_string().len());
        room > 0
    };
    let mut rows: Vec<TurnRow> = turns.into_iter().rev().map(row).take_while(fits).collect();
    rows.reverse();
    let missed = count - rows.len();
    (rows, missed as u64)
}

/// What changes, what is left as it is, and the notices.
pub(crate) type UndoneRow = (Vec<PathRow>, Vec<PathRow>, Vec<String>);

pub(crate) fn undone(Undone { files, git, conflicts, spared, notices, .. }: Undone) -> UndoneRow {
    let conflicts = conflicts.into_iter().map(|path| (name(path.0.display()), "conflict".into()));
    let left =
        conflicts.chain(spared.into_iter().map(|it| (name(it.id.0.display()), name(it.reason))));
    (
        changes(files, git),
        left.take(LONGEST_LIST).collect(),
        notices.into_iter().take(8).map(text).collect(),
    )
}

fn changes(files: Vec<FileChange>, git: Vec<GitChange>) -> Vec<PathRow> {
    let git = git.into_iter().map(|it| (it.id, it.what));
    let all = git.chain(files.into_iter().map(|it| (it.id, it.status)));
    all.take(LONGEST_LIST).map(|(path, what)| (name(path.0.display()), name(what))).collect()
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
            name(held.status),
            name(held.by),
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
pub(crate) fn options<T: DeserializeOwned>(
    given: HashMap<String, OwnedVariant>,
) -> Result<T, Error> {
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
