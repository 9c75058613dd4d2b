//! `ps`, `inspect`, `send`, `wait`, `stop` and `prune`: one call each.

use std::io::Read;
use std::path::Path;
use std::time::SystemTime;

use pinfold_policy::os_text::OsText;
use pinfold_policy::{Refusal, Size};
use pinfold_protocol::varlink::LARGEST_REQUEST;
use pinfold_protocol::{
    Failure, Inspect, Inspected, ListSessions, Prune, REFUSED, SendPrompt, Session, State,
    Terminate, Wait,
};
use serde_json::json;

use crate::arguments::{Output, SessionAction, Which};
use crate::connect::call;
use crate::say::{say, table};
use crate::{logs, run};

/// Of a longer command, `ps` shows the start.
const WIDEST_COMMAND: usize = 60;

pub(crate) fn act(action: SessionAction) -> Result<u8, Failure> {
    match action {
        SessionAction::Ps { all, output } => list(all, &output)?,
        SessionAction::Inspect { which: Which { session }, output } => {
            let (inspected, _) = call(|context| Inspect { context: Some(context), session })?;
            let mut whole = json!(inspected.session);
            (whole["plan"], whole["refused"]) = (json!(inspected.plan), json!(inspected.refused));
            whole["held"] = json!(inspected.held);
            output.give(whole, &describe(&inspected))?;
        }
        SessionAction::Logs(options) => logs::print(options)?,
        SessionAction::Attach { which, detach_key } => {
            return run::attach(which.session, detach_key);
        }
        SessionAction::Exec { which, command } => return run::exec(which.session, command),
        SessionAction::Send { which: Which { session }, text, no_enter, close } => {
            let enter = Some(text.is_some() && !no_enter);
            let text = if text.is_none() && !close { Some(standard_input()?) } else { text };
            call(|context| SendPrompt { context: Some(context), session, text, enter, close })?;
        }
        SessionAction::Wait { which, output } => return wait(&which.session, &output),
        SessionAction::Stop { which: Which { session }, grace, output } => {
            let (stopped, _) = call(|context| Terminate {
                context: Some(context),
                session,
                grace_seconds: grace,
            })?;
            stopped.session.notices.iter().for_each(|notice| say(notice));
            output.give(stopped.session, "")?;
        }
        SessionAction::Prune { older_than, output } => {
            let (pruned, _) = call(|context| Prune { context: Some(context), older_than })?;
            let words = format!(
                "removed {}, {}",
                counted(pruned.sessions.len() as u64, "session"),
                roughly(pruned.bytes)
            );
            output.give(
                pruned.sessions.iter().map(|id| json!({ "id": id })).collect::<Vec<_>>(),
                &words,
            )?;
        }
    }
    Ok(0)
}

fn standard_input() -> Result<String, Refusal> {
    let mut text = String::new();
    let read = std::io::stdin().take(LARGEST_REQUEST as u64).read_to_string(&mut text);
    read.map(|_| text).map_err(|error| {
        Refusal::new(
            format!("cannot send the standard input: {error}"),
            "for anything but text, use `pinfold attach`",
        )
    })
}

fn wait(wanted: &str, output: &Output) -> Result<u8, Failure> {
    let wait = || {
        call(|context| Wait { context: Some(context), session: wanted.into(), wait_seconds: None })
    };
    let session = match wait() {
        // The next worker finds out what became of it.
        Err(Failure::Unanswered) => wait(),
        answered => answered,
    };
    let session = session?.0.session;
    session.notices.iter().for_each(|notice| say(notice));
    if session.state == State::Lost {
        say(&format!(
            "session {0} was lost with its worker\n  `pinfold logs {0}` shows how far it got",
            session.id
        ));
    }
    output.give(&session, "")?;
    Ok(session.exit_code.unwrap_or(REFUSED))
}

fn list(all: bool, output: &Output) -> Result<(), Failure> {
    let (listed, _) = call(|context| ListSessions { context: Some(context), all })?;
    listed.notices.iter().for_each(|notice| say(notice));
    let own = rustix::process::geteuid().as_raw();
    let has_others = listed.sessions.iter().any(|session| session.uid != own);
    let (home, now) = (std::env::home_dir().filter(|_| !has_others), SystemTime::now());
    let user = |name: String| if has_others { name } else { String::new() };
    let row = |session: &Session| {
        let workspace = Path::new(&session.workspace.0);
        let in_home = home.as_ref().and_then(|home| workspace.strip_prefix(home).ok());
        let mut command = session.command.join(" ");
        if let Some((cut, _)) = command.char_indices().nth(WIDEST_COMMAND) {
            command.replace_range(cut.., "…");
        }
        [
            session.id.clone(),
            if has_others { name_of(session.uid) } else { String::new() },
            session.name.clone().unwrap_or_else(|| "-".into()),
            state(session)
                + if session.review.as_deref() == Some("undecided") { ", to review" } else { "" },
            ago(&session.started, now),
            in_home.map_or_else(
                || workspace.display().to_string(),
                |rest| format!("~/{}", rest.display()),
            ),
            command,
        ]
    };
    let mut heading =
        ["ID", "", "NAME", "STATE", "STARTED", "WORKSPACE", "COMMAND"].map(String::from);
    heading[1] = user("USER".into());
    let rows = listed.sessions.iter().filter(|_| !output.json).map(row);
    output.give(&listed.sessions, &table([heading].into_iter().chain(rows)))?;
    Ok(())
}

fn name_of(uid: u32) -> String {
    nix::unistd::User::from_uid(uid.into())
        .ok()
        .flatten()
        .map_or_else(|| uid.to_string(), |user| user.name)
}

fn state(session: &Session) -> String {
    match (session.state, session.exit_code) {
        (State::Running, _) => {
            session.attention.as_ref().map_or("running".into(), |what| format!("running ({what})"))
        }
        (State::Exited, Some(code)) => format!("exited ({code})"),
        (State::Stopped, Some(code)) => format!("stopped ({code})"),
        _ => "lost".into(),
    }
}

fn ago(time: &str, now: SystemTime) -> String {
    let Ok(then) = humantime::parse_rfc3339(time) else { return time.into() };
    match now.duration_since(then).unwrap_or_default().as_secs() {
        seconds @ ..60 => format!("{seconds}s ago"),
        seconds @ 60..3600 => format!("{}m ago", seconds / 60),
        seconds @ 3600..172_800 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}

pub(crate) fn counted(count: u64, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

fn roughly(bytes: u64) -> String {
    match bytes {
        ..10_240 => format!("{bytes} bytes"),
        10_240..10_485_760 => Size(bytes >> 10 << 10).to_string(),
        _ => Size(bytes >> 20 << 20).to_string(),
    }
}

fn describe(Inspected { session, plan, refused, held }: &Inspected) -> String {
    let mut rows: Vec<[String; 2]> = Vec::new();
    let mut add = |label: &str, values: &[String]| {
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        rows.extend(labels.zip(values).map(|(label, value)| [label.into(), value.clone()]));
    };
    let paths = |paths: &[OsText]| {
        paths.iter().map(|path| path.0.display().to_string()).collect::<Vec<_>>()
    };
    let because =
        session.reason.as_ref().map(|reason| format!(", by {reason}")).unwrap_or_default();
    let abi = session.enforced.landlock_abi.map(|abi| format!(" (ABI {abi})")).unwrap_or_default();
    let timeout = session.limits.timeout.map(|timeout| format!("the timeout of {timeout}"));
    add("id", std::slice::from_ref(&session.id));
    add("name", session.name.as_slice());
    add("state", &[state(session) + &because]);
    add("command", &[session.command.join(" ")]);
    add("workspace", &paths(std::slice::from_ref(&session.workspace)));
    add("profile", std::slice::from_ref(&session.profile));
    if let Some(manifest) = &session.manifest {
        add(
            "manifest",
            &[
                format!("{}{}", manifest.id, if manifest.simulate { ", simulated" } else { "" }),
                manifest.sha256.clone(),
            ],
        );
        add("tainted by", manifest.tainted_by.as_slice());
    }
    add("review", session.review.as_slice());
    add("conversation", session.conversation.as_slice());
    add("started", std::slice::from_ref(&session.started));
    add("ended", session.ended.as_slice());
    add("enforced", &[session.enforced.layers.join(", ") + &abi]);
    add("lost", &session.enforced.lost);
    add("limits", &[session.limits.of_the_kernel(), Vec::from_iter(timeout)].concat());
    add("reached", &session.limits_reached);
    add("transcript", &paths(std::slice::from_ref(&session.transcript.path)));
    if let Some(plan) = plan {
        add("network", &[plan.network.to_string()]);
        add("hosts", &plan.hosts);
        add("refused", refused);
        add("held", held);
        add("writes", &paths(&plan.write));
        add("hidden", &paths(&plan.hidden));
        add("reads", &paths(&plan.read));
    }
    add(
        "notices",
        &session
            .notices
            .iter()
            .flat_map(|notice| notice.lines())
            .map(String::from)
            .collect::<Vec<_>>(),
    );
    table(rows)
}
