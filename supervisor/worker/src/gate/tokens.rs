//! The calls that a session's owner has been asked about, and the token that a yes makes.
//!
//! A request and its token are the worker's, and on record. They outlast the hook, so a call that is
//! made again finds the answer that came too late for it.

use std::sync::{Arc, Mutex};

use pinfold_manifest::Decision;
use pinfold_planner::APPROVAL_LAPSE;
use pinfold_policy::Refusal;
use pinfold_sys::lock;

use super::GateContext;
use crate::approvals::{Draft, Patience, Request, State, describe};

pub(super) struct AskedCall {
    request: Arc<Request>,
    /// The hash of all that it is bound to.
    binding: String,
    tainted: bool,
}

/// The calls that are pending or approved.
#[derive(Default)]
pub(super) struct Tokens(Mutex<Vec<Arc<AskedCall>>>);

impl Tokens {
    fn with_open<T>(&self, work: impl FnOnce(&mut Vec<Arc<AskedCall>>) -> T) -> T {
        let mut open = lock(&self.0);
        open.retain(|call| call.request.is_pending() || call.is_approved());
        work(&mut open)
    }

    /// Spends the token for this very call, and returns its id. One that was given for the same action
    /// with other arguments, and that no call waits for, is void: the call has drifted.
    pub(super) fn spend(&self, binding: &str, action: Option<&str>) -> Option<String> {
        self.with_open(|open| {
            let tokens = open.iter().filter(|call| call.is_approved());
            let spent = tokens.clone().find(|token| token.binding == binding);
            // Each call that waits holds its own.
            let has_drifted = |token: &&Arc<AskedCall>| {
                Some(&*token.request.draft.action) == action && Arc::strong_count(token) == 1
            };
            for token in tokens.filter(|token| spent.is_none() && has_drifted(token)).chain(spent) {
                token.request.void();
            }
            spent.map(|token| token.request.id.clone())
        })
    }

    pub(super) fn void_those_from_before_the_taint(&self) {
        self.with_open(|open| {
            for call in open.iter().filter(|call| !call.tainted) {
                call.request.void();
            }
        });
    }

    /// The request for this call. A new one is given to `record`. Calls come here one at a time.
    pub(super) fn request(
        &self,
        context: &GateContext,
        binding: String,
        tainted: bool,
        tool: &str,
        decision: &Decision,
        record: impl FnOnce(&str) -> Result<(), Refusal>,
    ) -> Result<Arc<AskedCall>, Refusal> {
        let known =
            self.with_open(|open| open.iter().find(|call| call.binding == binding).cloned());
        if let Some(known) = known {
            return Ok(known);
        }
        let action = decision.action.clone().unwrap_or_default();
        let draft = Draft {
            text: describe(&action, tool, &decision.arguments),
            name: action.clone(),
            opening: "the manifest asks you about ",
            question: format!("Approve this {action}?"),
            summary: format!("Approve {action} in {}?", context.caller.show(&context.workspace)),
            can_last: false,
            tool: tool.into(),
            action,
            rule: decision.rule.clone(),
            arguments: decision.arguments.clone(),
        };
        let request = context.approvals.add(draft, record)?;
        let call = Arc::new(AskedCall { request, binding, tainted });
        self.with_open(|open| open.push(call.clone()));
        Ok(call)
    }
}

impl AskedCall {
    fn is_approved(&self) -> bool {
        matches!(self.request.state(), State::Approved(_, then) if then.elapsed() < APPROVAL_LAPSE)
    }

    /// Returns when the call is to be decided again, or with what the model is told of a no.
    pub(super) async fn wait(&self, context: &GateContext) -> Result<(), &'static str> {
        match context.approvals.wait(&self.request, Patience::UntilItLapses).await {
            State::Rejected => Err("The user rejected this call."),
            State::Pending => {
                Err("This call needs the user's approval, and nobody gave it within five minutes.")
            }
            State::Approved(..) | State::Void => Ok(()),
        }
    }
}
