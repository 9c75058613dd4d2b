//! What an agent may be doing on its model's word. With nothing open, it waits for its model or its user.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use pinfold_egress::MOST_OPEN_CALLS;
use pinfold_model::ToolCall;

/// A call that has had no result for this long will get none.
const LONGEST_CALL: Duration = Duration::from_secs(2 * 60 * 60);

#[derive(Default)]
pub(crate) struct OpenCalls {
    open: VecDeque<Open>,
    /// The ids of the calls that were last taken for interrupted.
    abandoned: Vec<String>,
}

struct Open {
    answer: u64,
    /// The tool's name, if this is a call.
    tool: Option<String>,
    until: Until,
    since: Instant,
}

#[derive(PartialEq, Eq)]
enum Until {
    ItsResult(String),
    /// More calls may come in the same answer.
    TheAnswerEnds,
    /// The call has no id, or only starts another agent.
    TheNextRequest,
    /// The answer has no calls to go by, so anything in it may be acted on.
    TheNextPrompt,
}

/// What a request has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Closed {
    Nothing,
    /// The agent may have finished with it long ago.
    AStaleEntry,
    /// The agent has just finished with it.
    ACall,
}

impl OpenCalls {
    pub(crate) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Whether one call is open, and nothing else.
    pub(crate) fn has_only_one(&self) -> bool {
        self.open.len() == 1
            && matches!(self.open[0].until, Until::ItsResult(_) | Until::TheNextRequest)
    }

    /// Whether nothing is written while a call of `tool` waits. The calls of one answer write one after another, but
    /// those of another answer are another agent's.
    pub(crate) fn are_held_up_by(&self, tool: &str) -> bool {
        self.open.iter().any(|open| open.tool.as_deref() == Some(tool))
            && !self.are_of_several_agents()
    }

    pub(crate) fn are_of_several_agents(&self) -> bool {
        self.open.iter().any(|open| open.answer != self.open[0].answer)
    }

    pub(crate) fn has_no_call(&self) -> bool {
        self.open.iter().all(|open| open.until == Until::TheNextPrompt)
    }

    pub(crate) fn begin_answer(&mut self, answer: u64, is_opaque: bool) {
        self.add(answer, None, if is_opaque { Until::TheNextPrompt } else { Until::TheAnswerEnds });
    }

    pub(crate) fn add_call(&mut self, answer: u64, call: &ToolCall) {
        let id = call.id.clone().filter(|_| !call.only_waits());
        self.add(
            answer,
            Some(call.tool.clone()),
            id.map_or(Until::TheNextRequest, Until::ItsResult),
        );
    }

    pub(crate) fn end_answer(&mut self, answer: u64, is_broken: bool) {
        self.open.retain(|open| open.answer != answer || open.until != Until::TheAnswerEnds);
        for open in self.open.iter_mut().filter(|open| is_broken && open.answer == answer) {
            open.until = Until::TheNextRequest;
        }
    }

    /// `results` are the ids of the calls whose results the request brings.
    pub(crate) fn close(&mut self, results: &[String]) -> Closed {
        let has_run_after_all = self.abandoned.iter().any(|id| results.contains(id));
        let mut closed = if has_run_after_all { Closed::ACall } else { Closed::Nothing };
        // Some gateways number the calls of each conversation alike, so one result ends only one call.
        let mut unused = results.to_vec();
        let mut take =
            |id: &String| unused.iter().position(|it| it == id).map(|at| unused.swap_remove(at));
        self.open.retain(|open| {
            let ends = match &open.until {
                Until::ItsResult(id) if take(id).is_some() => Closed::ACall,
                Until::TheNextRequest => Closed::ACall,
                Until::TheNextPrompt => Closed::AStaleEntry,
                _ if open.since.elapsed() > LONGEST_CALL => Closed::AStaleEntry,
                _ => Closed::Nothing,
            };
            closed = closed.max(ends);
            ends == Closed::Nothing
        });
        closed
    }

    /// For a request that follows its user's input, brings no result, and offers tools. Unless it starts another
    /// agent, it is a new prompt: the user has interrupted the calls, and then cleared or rewound the conversation.
    pub(crate) fn abandon(&mut self) -> Closed {
        let closed = self.close(&[]);
        if closed == Closed::ACall || self.open.is_empty() {
            return closed;
        }
        let id_of =
            |open: Open| if let Until::ItsResult(id) = open.until { Some(id) } else { None };
        self.abandoned = self.open.drain(..).filter_map(id_of).collect();
        Closed::AStaleEntry
    }

    fn add(&mut self, answer: u64, tool: Option<String>, until: Until) {
        self.open.push_back(Open { answer, tool, until, since: Instant::now() });
        if self.open.len() > MOST_OPEN_CALLS {
            self.open.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_an_answer(calls: &[(Option<&str>, &str)], is_broken: bool) -> OpenCalls {
        let mut open = OpenCalls::default();
        open.begin_answer(1, false);
        for (id, tool) in calls {
            let call =
                ToolCall { id: id.map(String::from), tool: (*tool).into(), command: String::new() };
            open.add_call(1, &call);
        }
        open.end_answer(1, is_broken);
        open
    }

    #[test]
    fn a_call_that_waits_holds_up_only_its_own_answer() {
        let mut open = after_an_answer(&[(Some("a"), "Bash"), (Some("b"), "Write")], false);
        assert!(open.are_held_up_by("Write") && !open.are_held_up_by("Edit"));
        open.begin_answer(2, false);
        assert!(!open.are_held_up_by("Write"));
    }

    #[test]
    fn a_request_on_the_side_does_not_end_a_running_command() {
        let mut open = after_an_answer(&[(Some("a"), "Bash"), (Some("b"), "Bash")], false);
        assert_eq!(open.close(&[]), Closed::Nothing);
        assert_eq!(open.close(&["a".into()]), Closed::ACall);
        assert!(open.has_only_one());
        assert_eq!(open.close(&["b".into()]), Closed::ACall);
        assert!(open.is_empty());
    }

    #[test]
    fn a_new_prompt_ends_an_interrupted_command_and_another_agents_start_does_not() {
        let mut open = after_an_answer(&[(Some("a"), "Bash"), (Some("b"), "Agent")], false);
        assert_eq!(open.abandon(), Closed::ACall);
        assert!(open.has_only_one());
        assert_eq!(open.abandon(), Closed::AStaleEntry);
        assert!(open.is_empty());
        assert_eq!(open.close(&["b".into()]), Closed::Nothing);
        assert_eq!(open.close(&["a".into()]), Closed::ACall);
    }

    #[test]
    fn one_result_ends_one_of_two_calls_with_its_id() {
        let mut open = after_an_answer(&[(Some("a"), "Bash"), (Some("a"), "Bash")], false);
        assert_eq!(open.close(&["a".into()]), Closed::ACall);
        assert!(open.has_only_one());
    }

    #[test]
    fn a_call_that_no_result_will_name_soon_ends_with_the_next_request() {
        for (call, is_broken) in
            [((None, "Bash"), false), ((Some("a"), "Agent"), false), ((Some("a"), "Bash"), true)]
        {
            let mut open = after_an_answer(&[call], is_broken);
            assert!(!open.is_empty());
            assert_eq!(open.close(&[]), Closed::ACall);
            assert!(open.is_empty());
        }
    }

    #[test]
    fn an_answer_without_calls_leaves_nothing_open_unless_it_is_opaque() {
        assert!(after_an_answer(&[], false).is_empty());
        let mut open = OpenCalls::default();
        open.begin_answer(1, true);
        open.end_answer(1, false);
        assert_eq!(open.close(&[]), Closed::AStaleEntry);
    }
}
