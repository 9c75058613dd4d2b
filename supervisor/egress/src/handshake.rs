//! Ending a client's TLS at a route, and noting the clients for which that fails.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::sync::Mutex;

use pinfold_policy::network::Host;
use pinfold_sys::lock;
use rustls::server::Acceptor;
use rustls::{AlertDescription, Error};
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::server::TlsStream;

use crate::authority;
use crate::http::Stream;
use crate::route::Route;

/// Why a client could not use a route. Its own error does not mention Pinfold, so the user must be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HandshakeFailure {
    RejectedTheCertificate,
    /// Node does this when it rejects a certificate, and so does any client that no longer needs the connection.
    HungUp,
    NoHttp1,
}

/// How one session's handshakes went. It has only the hosts of routes, so it stays small.
#[derive(Default)]
pub(crate) struct Handshakes {
    failed: Mutex<BTreeSet<(Host, HandshakeFailure)>>,
    succeeded: Mutex<BTreeSet<Host>>,
}

impl Handshakes {
    pub(crate) async fn accept<S: Stream>(
        &self,
        route: &Route,
        client: S,
    ) -> io::Result<TlsStream<S>> {
        let host = &route.destination.host;
        // A client that goes before its hello has seen no certificate.
        let hello = LazyConfigAcceptor::new(Acceptor::default(), client).await?;
        let accepted = hello.into_stream(authority::server_config(host)?).await;
        match accepted.as_ref().map_err(HandshakeFailure::of) {
            Ok(_) => lock(&self.succeeded).extend([host.clone()]),
            // An agent connects to its model ahead of need, and may exit meanwhile.
            Err(Some(HandshakeFailure::HungUp)) if route.is_model => {}
            Err(failure) => lock(&self.failed).extend(failure.map(|it| (host.clone(), it))),
        }
        accepted
    }

    /// A hang-up counts only at a host that no client got through to.
    pub(crate) fn failures(&self) -> BTreeSet<(Host, HandshakeFailure)> {
        let mut failed = lock(&self.failed).clone();
        let succeeded = lock(&self.succeeded);
        failed.retain(|(host, it)| *it != HandshakeFailure::HungUp || !succeeded.contains(host));
        failed
    }
}

impl HandshakeFailure {
    fn of(error: &io::Error) -> Option<Self> {
        use AlertDescription::{BadCertificate, CertificateUnknown, UnknownCA};
        if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) {
            return Some(Self::HungUp);
        }
        match error.get_ref()?.downcast_ref()? {
            Error::AlertReceived(BadCertificate | CertificateUnknown | UnknownCA) => {
                Some(Self::RejectedTheCertificate)
            }
            Error::NoApplicationProtocol => Some(Self::NoHttp1),
            _ => None,
        }
    }
}
