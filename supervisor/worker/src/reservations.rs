//! Each starting or running session's hold on its name and its conversation, and its count against the policy.

use std::sync::{Arc, Mutex};

use pinfold_policy::Refusal;
use pinfold_records::{Record, Store, check_name};
use pinfold_sys::lock;

#[derive(Default)]
pub(crate) struct Reservations {
    claims: Arc<Mutex<Vec<Claim>>>,
}

/// What no two running sessions may share.
#[derive(Clone, PartialEq)]
pub(crate) struct Claim {
    pub(crate) name: Option<String>,
    pub(crate) conversation: Option<String>,
}

/// It lasts until it is dropped.
pub(crate) struct Reservation {
    claim: Claim,
    among: Arc<Mutex<Vec<Claim>>>,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut claims = lock(&self.among);
        if let Some(at) = claims.iter().position(|claim| *claim == self.claim) {
            claims.swap_remove(at);
        }
    }
}

impl Reservations {
    /// Makes a reservation, if `judge` has nothing against it. With `count`, that is told how many sessions
    /// there would then be. Blocks.
    pub(crate) fn reserve<T>(
        &self,
        claim: Claim,
        store: &Store,
        count: bool,
        judge: impl FnOnce(Option<usize>) -> Result<T, Refusal>,
    ) -> Result<(Reservation, T), Refusal> {
        let Claim { name, conversation } = &claim;
        name.as_deref().map(check_name).transpose()?;
        let elsewhere = if count || name.is_some() || conversation.is_some() {
            store.running_elsewhere()
        } else {
            Vec::new()
        };
        let elsewhere: Vec<Claim> = (elsewhere.into_iter())
            .map(|Record { start, .. }| Claim {
                name: start.name,
                conversation: start.conversation.map(|conversation| conversation.id),
            })
            .collect();
        let mut claims = lock(&self.claims);
        let taken = || elsewhere.iter().chain(&*claims);
        if conversation.is_some() && taken().any(|other| other.conversation == *conversation) {
            return Err(Refusal::new(
                "that conversation is still going on",
                "wait for its turn to end, or stop it",
            ));
        }
        if let Some(name) = name.as_ref().filter(|_| taken().any(|other| other.name == *name)) {
            return Err(Refusal::new(
                format!("a session named `{name}` is already running"),
                format!("choose another name, or end that one: pinfold stop {name}"),
            ));
        }
        let judged = judge(count.then_some(elsewhere.len() + claims.len() + 1))?;
        claims.push(claim.clone());
        Ok((Reservation { claim, among: self.claims.clone() }, judged))
    }
}
