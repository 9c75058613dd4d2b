//! `pinfold audit`: verifying the log, printing it, and watching it grow.

use pinfold_policy::{Refusal, printable};
use pinfold_protocol::{Failure, ReadAudit, VerifyAudit, WatchEvents};
use serde_json::{Value, json};

use crate::arguments::{AuditAction, Whose};
use crate::connect::call;
use crate::output::{Output, counted, json, print, say, say_all};

/// The fields that a line shows, if the event has them. `--json` has the rest.
const SHOWN: [&str; 32] = [
    "outcome",
    "turn",
    "verdict",
    "tool",
    "rule",
    "request",
    "approved",
    "arguments",
    "state",
    "exit_code",
    "reason",
    "name",
    "command",
    "directory",
    "workspace",
    "agent",
    "grants",
    "host",
    "addresses",
    "path",
    "access",
    "extent",
    "action",
    "subjects",
    "paths",
    "more",
    "cause",
    "limit",
    "by",
    "sessions",
    "what",
    "count",
];

pub(super) fn run(action: AuditAction) -> Result<u8, Failure> {
    match action {
        AuditAction::Verify { whose, output } => verify(uid_of(whose)?, &output),
        AuditAction::Show { session, whose, output } => {
            show(session, uid_of(whose)?, &output).map(|()| 0)
        }
        AuditAction::Watch { session, output } => {
            let (_, mut client) = call(|context| WatchEvents { context: Some(context), session })?;
            while let Some(happened) = client.more::<WatchEvents>()? {
                if happened.missed > 0 {
                    say(&format!(
                        "missed {}\n  `pinfold audit show` has them",
                        counted(happened.missed, "event")
                    ));
                }
                let Some(event) = happened.event.map(Value::Object) else { continue };
                if !print(if output.json { json(&event, false) } else { line(&event) })? {
                    break;
                }
            }
            Ok(0)
        }
    }
}

fn uid_of(Whose { user }: Whose) -> Result<Option<u32>, Refusal> {
    let find = |user: String| {
        let named = || Some(nix::unistd::User::from_name(&user).ok()??.uid.as_raw());
        let unknown =
            || Refusal::new(format!("there is no user `{user}`"), "give a name or a number");
        user.parse().ok().or_else(named).ok_or_else(unknown)
    };
    if user.is_none() && rustix::process::geteuid().is_root() {
        say("this is root's own log; for another user's, add --user NAME");
    }
    user.map(find).transpose()
}

fn verify(uid: Option<u32>, output: &Output) -> Result<u8, Failure> {
    let (verified, _) = call(|context| VerifyAudit { context: Some(context), uid })?;
    say_all(&verified.notices);
    let checked = format!(
        "{} and {}",
        counted(verified.records, "record"),
        counted(verified.transcripts, "transcript")
    );
    let verdict = match verified.faults.len() {
        0 => format!("{checked} are intact"),
        count => format!("{} in {checked}", counted(count as u64, "fault")),
    };
    let words: Vec<String> =
        verified.faults.iter().chain([&verdict]).map(|line| printable(line)).collect();
    let mut whole = json!(verified);
    whole["intact"] = verified.faults.is_empty().into();
    output.print(whole, &words.join("\n"))?;
    Ok(u8::from(!verified.faults.is_empty()))
}

/// Each record is printed as it arrives: there may be hundreds of megabytes.
fn show(session: Option<String>, uid: Option<u32>, output: &Output) -> Result<(), Failure> {
    let (first, mut client) = call(|context| ReadAudit { context: Some(context), session, uid })?;
    let mut batch = Some(first);
    let mut before = '[';
    while let Some(next) = batch {
        for mut record in next.records {
            record["id"] = record["hash"].clone();
            let text = if output.json {
                format!("{}{}", std::mem::replace(&mut before, ','), json(&record, false))
            } else {
                line(&record["event"])
            };
            if !print(text)? {
                return Ok(());
            }
        }
        batch = client.more::<ReadAudit>()?;
    }
    if output.json {
        print(if before == '[' { "[]" } else { "]" })?;
    }
    Ok(())
}

fn line(event: &Value) -> String {
    fn word(value: &Value) -> String {
        match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            Value::Array(items) => items.iter().map(word).collect::<Vec<_>>().join(" "),
            other => other.to_string(),
        }
    }
    let [time, session, kind] = ["time", "session", "kind"].map(|field| word(&event[field]));
    let fields = SHOWN
        .iter()
        .map(|field| (field, word(&event[field])))
        .filter(|(_, value)| !value.is_empty())
        .filter(|(field, value)| **field != "more" || value != "0");
    // A session's start has a program too, and its command says the same.
    let program = (kind == "unconfined").then(|| (&"program", word(&event["program"])));
    let details: String =
        fields.chain(program).map(|(field, value)| format!("  {field}: {value}")).collect();
    printable(&format!("{time:.19}Z  {session:12}  {kind:8}{details}"))
}
