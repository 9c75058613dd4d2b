//! Taint: a session that has heard from any host but its model's loses its way out.
//!
//! The connection that taints it may finish, or nothing could ever be fetched. It is closed before the
//! model can learn what it brought.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use pinfold_policy::network::Destination;
use rustix::net::Shutdown;
use tokio::net::TcpStream;
use tokio::sync::watch;

use crate::denial::Denial;

#[derive(Default)]
pub struct Quarantine(watch::Sender<State>);

#[derive(Default)]
struct State {
    /// Once set, it stays.
    tainted_by: Option<String>,
    /// Why no further connection is made.
    barred: Option<&'static str>,
    /// A second descriptor for each open connection, by which it can be cut.
    open: BTreeMap<u64, OwnedFd>,
    made: u64,
}

const TAINTED: &str =
    "this session has taken in untrusted content, so its manifest closes the network";

impl State {
    fn check(&self, destination: &Destination) -> Result<(), Denial> {
        self.barred.map_or(Ok(()), |why| {
            Err(Denial::forbidden(format!("{destination} was refused: {why}")))
        })
    }

    fn bar(&mut self, spared: Option<u64>) {
        self.barred.get_or_insert(TAINTED);
        for (_, socket) in self.open.extract_if(.., |number, _| Some(*number) != spared) {
            // This fails only if the connection has already ended.
            let _ = rustix::net::shutdown(socket, Shutdown::Both);
        }
    }
}

impl Quarantine {
    /// Makes one that never lets anything out, for this reason.
    pub fn closed(why: &'static str) -> Self {
        Self(watch::Sender::new(State { barred: Some(why), ..State::default() }))
    }

    /// If `by` has yet to fetch what it taints with, one more host may answer.
    pub fn taint(&self, by: &str, has_yet_to_fetch: bool) {
        self.0.send_modify(|state| {
            if state.tainted_by.is_none() {
                state.tainted_by = Some(by.into());
                if !has_yet_to_fetch {
                    state.bar(None);
                }
            }
        });
    }

    pub fn tainted_by(&self) -> Option<String> {
        self.0.borrow().tainted_by.clone()
    }

    pub async fn until_tainted(&self) {
        // This fails only once the sender is gone, and `self` holds it.
        let _ = self.0.subscribe().wait_for(|state| state.tainted_by.is_some()).await;
    }

    /// Ends whatever a tainted session was still allowed to finish.
    pub fn seal(&self) {
        self.0.send_if_modified(|state| {
            if state.tainted_by.is_some() {
                state.bar(None);
            }
            false
        });
    }

    pub(crate) fn check(&self, destination: &Destination) -> Result<(), Denial> {
        self.0.borrow().check(destination)
    }

    pub(crate) fn track(
        self: &Arc<Self>,
        destination: &Destination,
        server: &TcpStream,
    ) -> Result<Arc<TrackedConnection>, Denial> {
        let socket = server.as_fd().try_clone_to_owned().map_err(Denial::unreachable)?;
        let mut number = Ok(0);
        self.0.send_modify(|state| {
            number = state.check(destination).map(|()| {
                state.made += 1;
                state.open.insert(state.made, socket);
                state.made
            });
        });
        Ok(Arc::new(TrackedConnection {
            quarantine: self.clone(),
            destination: destination.clone(),
            number: number?,
        }))
    }
}

/// One open connection to a host that is not the model's.
pub(crate) struct TrackedConnection {
    quarantine: Arc<Quarantine>,
    destination: Destination,
    number: u64,
}

impl TrackedConnection {
    /// Call it before the first of the host's bytes is passed on.
    pub(crate) fn on_reply(&self) -> Result<(), Denial> {
        let mut verdict = Ok(());
        self.quarantine.0.send_modify(|state| {
            if state.open.contains_key(&self.number) {
                state.tainted_by.get_or_insert_with(|| self.destination.to_string());
                state.bar(Some(self.number));
            } else {
                verdict = state.check(&self.destination);
            }
        });
        verdict
    }
}

impl Drop for TrackedConnection {
    fn drop(&mut self) {
        self.quarantine.0.send_modify(|state| drop(state.open.remove(&self.number)));
    }
}
