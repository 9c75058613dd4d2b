//! A client's stay with a job, and the questions that it is asked when a session ends.

use std::io;
use std::sync::Arc;

use pinfold_changes::guard::HeldChange;
use pinfold_policy::WindowSize;
use pinfold_protocol::frame::Report;

use super::Session;
use super::ending::Aftermath;
use crate::connection::Connection;
use crate::job::{Attendance, Seat};
use crate::{Worker, blocking, held, lock};

/// With more hosts than this to ask about, the user is only told.
const MOST_HOSTS: usize = 8;

/// A session can make skills without end. After this many questions, the user is told of the rest.
const MOST_GROUPS: usize = 50;

pub(crate) struct Visit {
    pub(crate) seat: Seat,
    /// `None` for a further command.
    pub(crate) session: Option<Arc<Session>>,
    /// That of a guest's terminal.
    pub(crate) size: Option<WindowSize>,
}

impl Visit {
    pub(crate) async fn pay(self, connection: Connection) -> io::Result<()> {
        let mut client = Attendance::begin(self.seat, connection.reader, connection.writer);
        if !client.seat.is_owners() {
            client.arrive(self.size).await?;
        }
        let Some(status) = client.relay().await? else { return Ok(()) };
        // One client settles: the owner, else the first to get here.
        if let Some(session) = self.session.filter(|_| !client.seat.is_beside_the_owner()) {
            let aftermath = lock(&session.aftermath).take();
            if let Some(aftermath) = aftermath {
                settle(&connection.worker, &session, &mut client, aftermath).await?;
            }
        }
        client.finish(status).await
    }
}

async fn settle(
    worker: &Arc<Worker>,
    session: &Arc<Session>,
    client: &mut Attendance,
    aftermath: Aftermath,
) -> io::Result<()> {
    let Aftermath { mut held, kept, about_refusals } = aftermath;
    let has_held = !held.is_empty();
    if client.seat.attended {
        held = ask_about_changes(session, client, held).await?;
    }
    for notice in session.with_wording(|wording| wording.held(&held)) {
        client.tell(Report::Notice(notice)).await?;
    }
    if has_held || !kept.is_empty() {
        let repository = session.repository.clone();
        let _ = blocking(move || {
            repository.remember(|memory| {
                memory.untold.retain(|notice| !kept.contains(notice));
                memory.has_untold_holds &= !has_held;
            })
        })
        .await;
    }
    if let Some(notice) = about_refusals {
        client.tell(Report::Notice(notice)).await?;
        if client.seat.attended {
            offer_hosts(worker, session, client).await?;
        }
    }
    Ok(())
}

/// Returns the changes that stay held.
async fn ask_about_changes(
    session: &Arc<Session>,
    client: &mut Attendance,
    changes: Vec<HeldChange>,
) -> io::Result<Vec<HeldChange>> {
    let mut groups = held::groups(changes).into_iter();
    let mut still_held = Vec::new();
    for group in groups.by_ref().take(MOST_GROUPS) {
        let (asker, shown) = (session.clone(), group.clone());
        let question =
            blocking(move || asker.with_wording(|wording| wording.question(&shown))).await;
        match client.ask(question).await {
            Some(true) => {
                let (keeper, kept) = (session.clone(), group.clone());
                if let Err(refusal) = blocking(move || keeper.keep(&kept)).await {
                    client.tell(Report::Notice(refusal.to_string())).await?;
                    still_held.extend(group);
                }
            }
            Some(false) => still_held.extend(group),
            None => {
                still_held.extend(group);
                break;
            }
        }
    }
    still_held.extend(groups.flatten());
    Ok(still_held)
}

async fn offer_hosts(
    worker: &Arc<Worker>,
    session: &Arc<Session>,
    client: &mut Attendance,
) -> io::Result<()> {
    let (asker, judge) = (session.clone(), worker.clone());
    let rules = blocking(move || asker.worth_offering(&judge)).await;
    for rule in rules.iter().filter(|_| rules.len() <= MOST_HOSTS) {
        let registry = session.registries.iter().find(|registry| registry.rule == *rule);
        let known = registry
            .map(|registry| format!(", the registry in {},", registry.named_in))
            .unwrap_or_default();
        let saved =
            match client.ask(format!("Allow {rule}{known} in this workspace from now on?")).await {
                Some(true) => session.allow_always(worker, rule).await.map(drop),
                Some(false) => {
                    let (repository, rule) = (session.repository.clone(), rule.clone());
                    let decline =
                        move || repository.remember(|memory| memory.declined_hosts.extend([rule]));
                    blocking(decline).await.map_err(|error| session.repository.refusal(error))
                }
                None => break,
            };
        if let Err(refusal) = saved {
            client.tell(Report::Notice(refusal.to_string())).await?;
        }
    }
    Ok(())
}
