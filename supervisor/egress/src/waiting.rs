//! Holding a connection while the session's user is asked about its host.

use pinfold_policy::network::Destination;
use tokio::sync::{mpsc, oneshot};

/// A connection that no rule allows. It waits until this is dropped, and is then decided again.
pub struct WaitingConnection {
    pub destination: Destination,
    /// The port of the program that made it, in the session.
    pub client_port: u16,
    _release: oneshot::Sender<()>,
}

/// Returns once whoever is behind `to` has let the connection go, which is at once if nobody is.
pub(crate) async fn hold(
    to: &mpsc::UnboundedSender<WaitingConnection>,
    destination: Destination,
    client_port: u16,
) {
    let (_release, released) = oneshot::channel();
    if to.send(WaitingConnection { destination, client_port, _release }).is_ok() {
        // Nothing is ever sent, so the error is the release.
        let _ = released.await;
    }
}
