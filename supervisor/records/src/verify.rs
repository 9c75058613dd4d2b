//! Reading the audit logs back, and holding them against the transcripts and the records.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, ErrorKind};

use pinfold_audit::{Record, Snapshot};
use pinfold_policy::Refusal;
use pinfold_protocol::Verified;
use pinfold_transcript::Seal;
use serde::Deserialize;

use crate::audit_event::Sealed;
use crate::id::SessionId;
use crate::log_owner::LogOwner;
use crate::store::Store;

/// The logs that a user has: the daemon's if it answers, and their own. `owner` is for root, who
/// can read what the daemon keeps for anyone.
fn logs(store: &Store, own: u32, owner: Option<u32>) -> Result<Vec<(LogOwner, Snapshot)>, Refusal> {
    store.recover();
    let (auditor, uid) = (&store.auditor, owner.unwrap_or(own));
    let kept = auditor.daemon.ask(|daemon| daemon.snapshot(uid));
    if uid != own && kept.is_none() {
        return Err(Refusal::new(
            "only pinfoldd has other users' logs, and it is not running",
            "start it",
        ));
    }
    let own = (uid == own).then(|| auditor.own.snapshot());
    let logs = [(LogOwner::Daemon, kept), (LogOwner::Worker, own)].into_iter();
    logs.filter_map(|(log_owner, log)| Some(log?.map(|log| (log_owner, log)).map_err(unreadable)))
        .collect()
}

fn unreadable(error: io::Error) -> Refusal {
    Refusal::new(format!("cannot read the audit log: {error}"), "check who you are, and its modes")
}

/// Gives `visit` each record of the logs, in order. Blocks.
pub fn read_audit_log(
    store: &Store,
    own: u32,
    owner: Option<u32>,
    mut visit: impl FnMut(Record),
) -> Result<(), Refusal> {
    logs(store, own, owner)?
        .into_iter()
        .try_for_each(|(_, log)| log.verify(&mut visit).map(drop).map_err(unreadable))
}

/// What one log says of the sessions.
#[derive(Default)]
struct LogSummary {
    named: BTreeSet<String>,
    /// By path.
    transcripts: BTreeMap<std::ffi::OsString, (String, Seal)>,
}

impl LogSummary {
    fn take(&mut self, record: &Record, pruned: &mut BTreeSet<String>) {
        let event = &record.event;
        let sessions = event.get("sessions").and_then(|ids| Vec::<String>::deserialize(ids).ok());
        pruned.extend(sessions.unwrap_or_default());
        let Some(session) = event.get("session").and_then(|id| id.as_str()) else { return };
        self.named.insert(session.into());
        let further = event.get("further").and_then(|list| list.as_array()).into_iter().flatten();
        for Sealed { path, seal } in
            event.get("transcript").into_iter().chain(further).flat_map(Sealed::deserialize)
        {
            self.transcripts.entry(path.0).or_insert((session.into(), seal));
        }
    }
}

/// Checks the chains, and the transcripts against their hashes. Blocks.
pub fn verify_audit_log(store: &Store, own: u32, owner: Option<u32>) -> Result<Verified, Refusal> {
    let is_own = owner.is_none_or(|uid| uid == own);
    // Before the logs are read, so that a session that ends meanwhile is not missed in them.
    store.recover();
    let running = store.running();
    let ended = store.all().into_iter().filter(|id| is_own && !running.contains(id));
    let mut ended: Vec<(SessionId, LogOwner)> = ended
        .filter_map(|id| {
            store
                .read(&id)
                .ok()
                .filter(|record| record.end.is_some())
                .map(|record| (id, record.start.audit))
        })
        .collect();

    let (mut verified, mut pruned, mut transcripts) =
        (Verified::default(), BTreeSet::new(), BTreeMap::new());
    for (log_owner, log) in logs(store, own, owner)? {
        let (place, mut summary) = (log.place.clone(), LogSummary::default());
        let findings =
            log.verify(|record| summary.take(&record, &mut pruned)).map_err(unreadable)?;
        let mut faults = findings.faults;
        let unnamed = ended
            .extract_if(.., |(_, kept_by)| *kept_by == log_owner)
            .filter(|(id, _)| !summary.named.contains(id.as_str()));
        let unnamed: Vec<_> = unnamed.collect();
        if let Some((id, _)) = unnamed.first().filter(|_| findings.is_from_the_start) {
            faults.push(format!(
                "it lacks {} of the sessions on record, such as {id}",
                unnamed.len()
            ));
        }
        verified.records += findings.records;
        verified.faults.extend(faults.into_iter().map(|fault| format!("{place}: {fault}")));
        verified.logs.extend((findings.records > 0).then_some(place));
        transcripts.append(&mut summary.transcripts);
    }
    if !ended.is_empty() {
        verified.notices.push(format!(
            "{} sessions were not checked: pinfoldd has their log, and is not running",
            ended.len()
        ));
    }
    if !is_own {
        verified
            .notices
            .push("the transcripts were not checked: only their owner can read them".into());
        return Ok(verified);
    }
    for (path, (session, seal)) in transcripts {
        let what = match File::open(&path).and_then(|file| Seal::of(&file)) {
            Ok(found) if (&found.sha256, found.size) == (&seal.sha256, seal.size) => None,
            Ok(_) => Some("was changed".into()),
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Some(format!("cannot be read: {error}"))
            }
            Err(_) if pruned.contains(&session) => continue,
            Err(_) => Some("was removed, and not by pinfold".into()),
        };
        verified.transcripts += 1;
        verified.faults.extend(
            what.map(|what| format!("{}: the transcript of {session} {what}", path.display())),
        );
    }
    Ok(verified)
}
