//! A conversation with an agent that has no screen: what is asked of it, and what it answers.

use pinfold_protocol::Answer;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Conversation {
    /// The agent's own id for it.
    pub id: String,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub max_turns: Option<u32>,
    pub max_budget_usd: Option<f64>,
}

impl Conversation {
    /// Returns `earlier`, with what this one sets in its place.
    pub fn after(self, earlier: Self) -> Self {
        Self {
            id: earlier.id,
            model: self.model.or(earlier.model),
            effort: self.effort.or(earlier.effort),
            max_turns: self.max_turns.or(earlier.max_turns),
            max_budget_usd: self.max_budget_usd.or(earlier.max_budget_usd),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    First,
    Resumed,
    /// The caller has given a command of their own, which only gets the model and the limits.
    OwnCommand,
}

pub trait StreamReader: Send + Sync {
    /// Takes the next bytes of output, and returns the messages that they complete.
    fn read(&mut self, bytes: &[u8]) -> Vec<Message>;
}

pub enum Message {
    /// The end of a turn. `end` is where its message ends within the bytes that were just read.
    Answer { end: usize, answer: Answer },
    /// The agent has tools that its tier does not. This is what its user is told.
    OutsideItsTier(String),
}
