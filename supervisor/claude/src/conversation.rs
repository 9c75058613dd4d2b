//! The arguments for a conversation's first turn, and for every later one.

use pinfold_agent::{Conversation, Turn};
use pinfold_policy::Refusal;

const EFFORTS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];

/// The prompts go by standard input, where one that starts with `-` is no option.
const STREAM: [&str; 4] =
    ["-p", "--input-format=stream-json", "--output-format=stream-json", "--verbose"];

pub(crate) fn arguments(conversation: &Conversation, turn: Turn) -> Result<Vec<String>, Refusal> {
    let which = match turn {
        Turn::OwnCommand => return choices(conversation),
        Turn::First => format!("--session-id={}", conversation.id),
        Turn::Resumed => format!("--resume={}", conversation.id),
    };
    Ok(STREAM.map(String::from).into_iter().chain([which]).chain(choices(conversation)?).collect())
}

/// Claude itself would only warn of a bad one.
fn choices(conversation: &Conversation) -> Result<Vec<String>, Refusal> {
    let refuse = |what: &str, fix: &str| Err(Refusal::new(format!("that is not {what}"), fix));
    if conversation.effort.as_deref().is_some_and(|effort| !EFFORTS.contains(&effort)) {
        return refuse("an effort", &format!("use one of {}", EFFORTS.join(", ")));
    }
    if conversation.model.as_ref().is_some_and(|model| {
        model.is_empty() || model.contains(|c: char| c.is_whitespace() || c.is_control())
    }) {
        return refuse("a model's name", "use an alias such as `sonnet`, or a whole name");
    }
    if conversation.max_turns == Some(0)
        || conversation.max_budget_usd.is_some_and(|budget| !budget.is_finite() || budget <= 0.0)
    {
        return refuse(
            "a limit that anything can be done in",
            "give a number above 0, or leave it out",
        );
    }
    let choices = [
        conversation.model.as_ref().map(|model| format!("--model={model}")),
        conversation.effort.as_ref().map(|effort| format!("--effort={effort}")),
        conversation.max_turns.map(|turns| format!("--max-turns={turns}")),
        conversation.max_budget_usd.map(|budget| format!("--max-budget-usd={budget}")),
    ];
    Ok(choices.into_iter().flatten().collect())
}
