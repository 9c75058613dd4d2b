//! Serving a client that is attached to a job, and the questions that it is asked when a session ends.

use std::io;
use std::sync::Arc;

use pinfold_changes::guard::HeldChange;
use pinfold_policy::WindowSize;
use pinfold_protocol::Extent;
use pinfold_protocol::frame::Report;
use pinfold_records::Remembered;
use tokio::io::BufReader;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use crate::blocking::blocking;
use crate::diagnostics::OrLog;
use crate::grant::Subject;
use crate::held;
use crate::job::{ClientRelay, ClientRole};
use crate::session::{PendingPrompts, Session};

/// With more hosts than this to ask about, the user is only told.
const MOST_HOSTS: usize = 8;

/// A session can make skills without end. After this many questions, the user is told of the rest.
const MOST_GROUPS: usize = 50;

pub(crate) struct Attachment {
    pub(crate) role: ClientRole,
    /// `None` for a further command.
    pub(crate) session: Option<Arc<Session>>,
    /// That of a guest's terminal.
    pub(crate) size: Option<WindowSize>,
}

impl Attachment {
    pub(crate) async fn serve(
        self,
        reader: BufReader<OwnedReadHalf>,
        writer: OwnedWriteHalf,
    ) -> io::Result<()> {
        let mut client = ClientRelay::begin(self.role, reader, writer);
        if !client.role.is_owner() {
            client.arrive(self.size).await?;
        }
        let Some(status) = client.relay().await? else { return Ok(()) };
        // One client is asked: the owner, else the first to get here.
        if let Some(session) = self.session.filter(|_| !client.role.is_beside_the_owner()) {
            let pending_prompts = session.take_pending_prompts();
            if let Some(pending_prompts) = pending_prompts {
                ask_at_the_end(&session, &mut client, pending_prompts).await?;
            }
        }
        client.finish(status).await
    }
}

async fn ask_at_the_end(
    session: &Arc<Session>,
    client: &mut ClientRelay,
    pending_prompts: PendingPrompts,
) -> io::Result<()> {
    let PendingPrompts { mut held, kept, warnings, about_refusals } = pending_prompts;
    // The client has been sent these, and may die at a question.
    if !kept.is_empty() {
        cross_off(session, move |it| it.pending_notices.retain(|notice| !kept.contains(notice)))
            .await;
    }
    if !warnings.is_empty() {
        let id = session.records.id.to_string();
        cross_off(session, move |it| drop(it.pending_warnings.remove(&id))).await;
    }
    if !held.is_empty() {
        if client.role.attended {
            held = ask_about_changes(session, client, held).await?;
        }
        for notice in session.with_wording(|wording| wording.held(&held)) {
            client.tell(Report::Notice(notice)).await?;
        }
        cross_off(session, |it| it.has_unreported_holds = false).await;
    }
    if let Some(notice) = about_refusals {
        client.tell(Report::Notice(notice)).await?;
        if client.role.attended {
            offer_hosts(session, client).await?;
        }
    }
    Ok(())
}

/// Spares the next session from telling what this client has been told.
async fn cross_off(session: &Session, told: impl FnOnce(&mut Remembered) + Send + 'static) {
    let repo_state = session.repo_state.clone();
    blocking(move || repo_state.update(told))
        .await
        .or_log("cross off notices that have been given");
}

/// Returns the changes that stay held.
async fn ask_about_changes(
    session: &Arc<Session>,
    client: &mut ClientRelay,
    changes: Vec<HeldChange>,
) -> io::Result<Vec<HeldChange>> {
    // One key must not cost the user a secret.
    let (mut still_held, changes): (Vec<_>, Vec<_>) =
        changes.into_iter().partition(|change| change.spoils_secrets);
    let mut groups = held::groups(changes).into_iter();
    for group in groups.by_ref().take(MOST_GROUPS) {
        let (asker, shown) = (session.clone(), group.clone());
        let question =
            blocking(move || asker.with_wording(|wording| wording.question(&shown))).await;
        let (decider, decided) = (session.clone(), group.clone());
        match client.ask(question).await {
            Some(true) => match blocking(move || decider.keep(&decided)).await {
                Ok(None) => {}
                Ok(Some(notice)) => client.tell(Report::Notice(notice)).await?,
                Err(refusal) => {
                    client.tell(Report::Notice(refusal.to_string())).await?;
                    still_held.extend(group);
                }
            },
            Some(false) => {
                blocking(move || decider.decline_changes(&decided))
                    .await
                    .or_log("note a no to a held change");
                still_held.extend(group);
            }
            None => {
                still_held.extend(group);
                break;
            }
        }
    }
    still_held.extend(groups.flatten());
    Ok(still_held)
}

async fn offer_hosts(session: &Arc<Session>, client: &mut ClientRelay) -> io::Result<()> {
    let asker = session.clone();
    let rules = blocking(move || asker.worth_offering()).await;
    if rules.is_empty() || rules.len() > MOST_HOSTS {
        return Ok(());
    }
    let warning = "N is remembered for this project, and Ctrl-D leaves the question open";
    client.tell(Report::Notice(warning.into())).await?;
    for rule in &rules {
        let purpose = session.purpose_of(rule);
        let known = if purpose.is_empty() { purpose } else { format!(", {purpose},") };
        let saved =
            match client.ask(format!("Allow {rule}{known} in this workspace from now on?")).await {
                Some(true) => {
                    session.remember(&Subject::Host(rule.clone()), Extent::Project).await.map(drop)
                }
                Some(false) => session.decline(vec![rule.clone()]).await,
                None => break,
            };
        if let Err(refusal) = saved {
            client.tell(Report::Notice(refusal.to_string())).await?;
        }
    }
    Ok(())
}
