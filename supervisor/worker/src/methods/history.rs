//! `history`, and `diff` for a session with checkpoints.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_changes::checkpoints::{Detail, Reason, Report, Timeline};
use pinfold_policy::Refusal;
use pinfold_protocol::{Diff, FileChange, GetDiff, GetHistory, History, Remark, Turn};
use pinfold_records::turns::{self, Fact, Line};

use super::past_session::{OpenTimeline, PastSession, file_change, git_changes, name};
use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::worker::Worker;

/// A turn lists so many files. `diff` has the rest.
const MOST_FILES: usize = 1000;

pub(super) async fn get(worker: &Arc<Worker>, request: GetHistory) -> Result<History, CallError> {
    let session = PastSession::find(worker, request.context, request.session).await?;
    Ok(blocking(move || history_of(&session)).await?)
}

fn history_of(session: &PastSession) -> Result<History, Refusal> {
    let mut history = History { session: session.id().into(), ..History::default() };
    let mut turns = recorded_turns(session, &mut history.notices)?;
    let Some(OpenTimeline { timeline, mut notices, .. }) = session.open()? else {
        let Refusal { cause, fix } = session.why_it_has_none();
        history.notices.push(format!("{cause}, so no files are listed\n  {fix}"));
        return Ok(History { turns: turns.into_values().collect(), ..history });
    };
    history.notices.append(&mut notices);
    history.notices.extend(about_company(&timeline));
    let workspace = timeline.workspace();
    let start_of = |turn: &Turn| Some((turn.id, humantime::parse_rfc3339(&turn.time).ok()?));
    let starts: Vec<_> =
        turns.values().filter(|it| !it.commands.is_empty()).filter_map(start_of).collect();
    let changes = timeline.history(&starts).map_err(|error| session.unreadable(&error))?;
    for (number, changed) in changes.turns {
        let other_files = files(&changed.users, workspace);
        let other_git = git_changes(&changed.users, workspace);
        if number == 0 {
            history.other_files = other_files;
            history.other_git = other_git;
            continue;
        }
        let time = humantime::format_rfc3339_millis(changed.time).to_string();
        let turn = turns.entry(number).or_insert(Turn { id: number, time, ..Turn::default() });
        turn.files = files(&changed.own, workspace);
        turn.more_files = changed.own.files.len() - turn.files.len();
        turn.git = git_changes(&changed.own, workspace);
        turn.other_files = other_files;
        turn.other_git = other_git;
        turn.undone = changed.is_undone;
    }
    let remark = |(path, reason): &(PathBuf, Reason)| Remark {
        id: name(path, workspace),
        reason: reason.words().into(),
    };
    Ok(History {
        checkpoints: true,
        turns: turns.into_values().collect(),
        left_out: changes.left_out.iter().map(remark).collect(),
        ..history
    })
}

pub(super) fn about_company(timeline: &Timeline) -> Option<String> {
    let company: Vec<&str> = timeline.company().collect();
    let (first, others) = company.split_first()?;
    let who = match others.len() {
        0 => format!("session {first}"),
        count => format!("session {first} and {count} more"),
    };
    Some(format!(
        "{who} ran in this repository at the same time, and may have made some of these changes\n  `pinfold history {first}` shows what it did"
    ))
}

/// The turns with their commands and hosts.
fn recorded_turns(
    session: &PastSession,
    notices: &mut Vec<String>,
) -> Result<BTreeMap<u32, Turn>, Refusal> {
    let lines =
        turns::read(&session.record.directory).map_err(|error| session.store.refusal(error))?;
    let mut turns = BTreeMap::new();
    for Line { turn: id, time, fact } in lines {
        let turn = turns.entry(id).or_insert(Turn { id, time: time.clone(), ..Turn::default() });
        match fact {
            Fact::Command(command) => {
                // A host may have been reached long before the turn began.
                if turn.commands.is_empty() {
                    turn.time = time;
                }
                turn.commands.push(command);
            }
            Fact::Host(host) => turn.hosts.push(host),
            Fact::Full {} => notices
                .push(format!("there was no room for the commands and hosts after turn {id}")),
        }
    }
    Ok(turns)
}

fn files(report: &Report, workspace: &Path) -> Vec<FileChange> {
    report.files.iter().take(MOST_FILES).map(|file| file_change(file, workspace)).collect()
}

pub(super) fn diff(session: &PastSession, request: &GetDiff) -> Result<Diff, Refusal> {
    let OpenTimeline { timeline, .. } = session.require_checkpoints()?;
    if let Some(turn) = request.turn {
        check_turn(session, &timeline, turn)?;
    }
    let detail = if request.brief { Detail::Lines } else { Detail::Patches };
    let report = timeline.diff(request.turn, &session.locate(&timeline, &request.paths), detail);
    let report = report.map_err(|error| session.unreadable(&error))?;
    let workspace = timeline.workspace();
    Ok(Diff {
        files: report.files.iter().map(|file| file_change(file, workspace)).collect(),
        git: git_changes(&report, workspace),
        patch: report.files.iter().map(|file| file.patch.as_str()).collect(),
        ..Diff::default()
    })
}

pub(super) fn check_turn(
    session: &PastSession,
    timeline: &Timeline,
    turn: u32,
) -> Result<(), Refusal> {
    let recorded = recorded_turns(session, &mut Vec::new())?.into_keys().next_back();
    let last = recorded
        .max(timeline.last_turn().map_err(|error| session.unreadable(&error))?)
        .unwrap_or(1);
    if (1..=last).contains(&turn) {
        return Ok(());
    }
    let id = session.id();
    Err(Refusal::new(
        format!("session {id} has no turn {turn}"),
        format!("give one from 1 to {last}; `pinfold history {id}` lists them"),
    ))
}
