//! `pinfold ps` lists sessions.

use std::path::Path;
use std::time::SystemTime;

use pinfold_protocol::{Failure, ListSessions, Session, State};

use crate::connect::call;
use crate::output::{Output, say_all, table};

/// Of a longer command, `ps` shows the start.
const WIDEST_COMMAND: usize = 60;

pub(super) fn run(all: bool, output: &Output) -> Result<(), Failure> {
    let (listed, _) = call(|context| ListSessions { context: Some(context), all })?;
    say_all(&listed.notices);
    let own = rustix::process::geteuid().as_raw();
    let has_others = listed.sessions.iter().any(|session| session.uid != own);
    let home = std::env::home_dir().filter(|_| !has_others);
    let now = SystemTime::now();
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
    output.print(&listed.sessions, &table([heading].into_iter().chain(rows)))?;
    Ok(())
}

fn name_of(uid: u32) -> String {
    nix::unistd::User::from_uid(uid.into())
        .ok()
        .flatten()
        .map_or_else(|| uid.to_string(), |user| user.name)
}

pub(super) fn state(session: &Session) -> String {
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
