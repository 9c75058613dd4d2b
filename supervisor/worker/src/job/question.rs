//! A question for whoever is at a job's terminal, while the job runs.

use std::sync::Arc;

use pinfold_protocol::Extent;
use tokio::sync::mpsc;

use super::Job;

#[derive(Debug)]
pub(crate) struct Question {
    /// `None` if it cannot be asked on a terminal.
    pub(crate) text: Option<String>,
    /// For a client that cannot be asked: how else to answer.
    pub(crate) hint: String,
    /// Whether a yes can be for later sessions too.
    pub(crate) can_last: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    No,
    Yes(Extent),
}

/// What a client has made of a question.
#[derive(Clone, Copy)]
pub(super) enum Reply {
    Given(Answer),
    /// The person pressed Ctrl-C.
    Dismissed,
    /// It could not ask, as from the background.
    NotAsked,
}

/// Its number, and where the replies go. That is closed once the question is withdrawn.
pub(super) type Asked = (u64, Arc<Question>, mpsc::Sender<Reply>);

/// So many clients can each give their answer, or none, before the asker has read any.
const ROOM_FOR_ANSWERS: usize = 8;

impl Job {
    /// Waits for a client's answer, though none may be attached yet. Dropping this withdraws the question.
    pub(crate) async fn ask(&self, question: Question) -> Answer {
        let mut hint = Some(question.hint.clone());
        let mut replies = self.post(question);
        loop {
            match replies.recv().await {
                Some(Reply::Given(answer)) => return answer,
                Some(Reply::Dismissed) | None => return Answer::No,
                Some(Reply::NotAsked) => {
                    if let Some(hint) = hint.take() {
                        self.tell(hint);
                    }
                }
            }
        }
    }

    /// Like [`Self::ask`], but gives up once nobody is at a terminal.
    pub(crate) async fn ask_whoever_is_there(&self, question: Question) -> Option<Answer> {
        if !self.is_attended() {
            return None;
        }
        let mut replies = self.post(question);
        let mut progress = self.progress.subscribe();
        tokio::select! {
            biased;
            reply = replies.recv() => match reply? {
                Reply::Given(answer) => Some(answer),
                Reply::Dismissed | Reply::NotAsked => None,
            },
            _ = progress.wait_for(|progress| progress.attendants == 0) => None,
        }
    }

    /// Whether a person who could answer is at its terminal now.
    pub(crate) fn is_attended(&self) -> bool {
        self.progress.borrow().attendants > 0
    }

    fn post(&self, question: Question) -> mpsc::Receiver<Reply> {
        let (answer, answers) = mpsc::channel(ROOM_FOR_ANSWERS);
        self.progress.send_modify(|progress| {
            let number = progress.questions.last().map_or(1, |(last, ..)| last + 1);
            progress.questions.retain(|(.., answer)| !answer.is_closed());
            progress.questions.push((number, Arc::new(question), answer));
        });
        answers
    }

    /// The first that is still open, of those after the one with this number.
    pub(super) fn question_after(&self, last: u64) -> Option<Asked> {
        self.progress
            .borrow()
            .questions
            .iter()
            .find(|(number, _, answer)| *number > last && !answer.is_closed())
            .cloned()
    }
}
