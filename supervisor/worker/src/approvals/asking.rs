//! Putting a request before its user, on the terminal and on the desktop.

use std::sync::Arc;
use std::time::Duration;

use pinfold_bus::Desktop;
use pinfold_protocol::Extent;
use tokio::time::{timeout, timeout_at};

use super::{Queue, Request, State};
use crate::blocking::blocking;
use crate::job::{Answer, Question};

/// Nobody can consent to what has scrolled away, or to what a notification has cut off.
const ON_A_TERMINAL: (usize, usize) = (200, 16 << 10);
const IN_A_NOTIFICATION: (usize, usize) = (5, 300);

/// A notification does not show that anyone is at the machine, so a connection waits for it only this long.
const FOR_A_NOTIFICATION: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Patience {
    UntilItLapses,
    WhileSomeoneIsAsked,
}

impl Queue {
    /// Asks, until `request` is answered here or elsewhere.
    pub(crate) async fn wait(self: &Arc<Self>, request: &Request, patience: Patience) -> State {
        let mut state = request.state.subscribe();
        let answered = async { drop(state.wait_for(|state| *state != State::Pending).await) };
        let asking = async {
            let Some((answer, by)) = self.ask(request, patience).await else { return };
            let (queue, id) = (self.clone(), request.id.clone());
            // If another answer came first, that counts. If this cannot be audited, the request goes on waiting.
            let _ = blocking(move || queue.answer(&id, answer, by)).await;
            std::future::pending().await
        };
        let settled = async {
            tokio::select! {
                () = answered => {}
                () = asking => {}
            }
        };
        // If it lapses, it is still pending.
        let _ = timeout_at(request.deadline, settled).await;
        request.state()
    }

    /// The first answer, and where it came from. `None` once patience has run out.
    async fn ask(&self, request: &Request, patience: Patience) -> Option<(Answer, &'static str)> {
        let question = self.question(request);
        let on_the_terminal = async {
            match patience {
                Patience::UntilItLapses => Some(self.job.ask(question).await),
                Patience::WhileSomeoneIsAsked => self.job.ask_whoever_is_there(question).await,
            }
        };
        let on_the_desktop = async {
            match patience {
                Patience::WhileSomeoneIsAsked if !self.job.is_attended() => {
                    timeout(FOR_A_NOTIFICATION, self.notify(request)).await.ok().flatten()
                }
                _ => self.notify(request).await,
            }
        };
        let has_a_terminal = self.job.is_attended();
        tokio::pin!(on_the_terminal, on_the_desktop);
        tokio::select! {
            answer = &mut on_the_terminal => match answer {
                Some(answer) => Some((answer, "terminal")),
                None if has_a_terminal => None,
                None => on_the_desktop.await.map(|answer| (answer, "desktop")),
            },
            answer = &mut on_the_desktop => match answer {
                Some(answer) => Some((answer, "desktop")),
                None => on_the_terminal.await.map(|answer| (answer, "terminal")),
            },
        }
    }

    /// How to answer from another terminal.
    pub(crate) fn hint(&self, Request { id, draft, .. }: &Request) -> String {
        format!(
            "{} waits for your approval\n  read it with `pinfold approvals {}`, then: pinfold approve {id}",
            draft.name, self.records.id
        )
    }

    fn question(&self, request: &Request) -> Question {
        let draft = &request.draft;
        Question {
            text: fits(&draft.text, ON_A_TERMINAL)
                .then(|| format!("{}{}\n{}", draft.opening, draft.text, draft.question)),
            hint: self.hint(request),
            can_last: draft.can_last,
        }
    }

    /// `None` if no button is pressed. The notification goes when this is dropped.
    async fn notify(&self, Request { draft, .. }: &Request) -> Option<Answer> {
        let address = self.bus_address.clone()?;
        let mut buttons = vec![(["reject", "Reject"], Answer::No)];
        let mut body = format!("Read it with: pinfold approvals {}", self.records.id);
        if fits(&draft.text, IN_A_NOTIFICATION) {
            body.clone_from(&draft.text);
            if draft.can_last {
                buttons.push((["allow", "Allow"], Answer::Yes(Extent::Session)));
                buttons.push((["always", "Always allow here"], Answer::Yes(Extent::Project)));
            } else {
                buttons.push((["approve", "Approve"], Answer::Yes(Extent::Session)));
            }
        }
        let summary = draft.summary.clone();
        let labels: Vec<_> = buttons.iter().map(|(label, _)| *label).collect();
        let (_wanted, moot) = tokio::sync::oneshot::channel::<()>();
        let pressed = tokio::spawn(async move {
            Desktop::connect(&address).await?.ask(&summary, &body, &labels, moot).await
        });
        let pressed = pressed.await.ok()??;
        buttons.into_iter().find(|([key, _], _)| *key == pressed).map(|(_, answer)| answer)
    }
}

fn fits(text: &str, (lines, bytes): (usize, usize)) -> bool {
    text.len() <= bytes && text.lines().count() <= lines
}
