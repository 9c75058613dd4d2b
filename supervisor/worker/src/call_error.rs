//! Why a call gets no reply from this worker.

use pinfold_protocol::Failure;
use pinfold_records::Peer;

pub(crate) enum CallError {
    Failure(Failure),
    /// Another of the user's workers has the session.
    Elsewhere(Peer),
    /// The client has gone.
    Gone,
}

impl<T: Into<Failure>> From<T> for CallError {
    fn from(failure: T) -> Self {
        Self::Failure(failure.into())
    }
}
