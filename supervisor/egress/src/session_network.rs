//! What one session's connections share: its rules, its limits, and the decision on each.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use pinfold_policy::network::{Destination, HostRule, Mode, Network, Permit};
use pinfold_sys::lock;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};
use tokio::task::AbortHandle;

use crate::captured_names::CapturedNames;
use crate::denial::Denial;
use crate::dial::{Dialed, Dialer, Purpose};
use crate::handshake::Handshakes;
use crate::interceptor::Interceptor;
use crate::limits::{BlockingPool, MOST_AMENDMENTS, MOST_CONNECTIONS};
use crate::observer::Observer;
use crate::quarantine::{Quarantine, TrackedConnection};
use crate::refusals::{Refusals, Witness};
use crate::route::Route;
use crate::settings::{Settings, SocketMaker};
use crate::tls::Tls;
use crate::waiting::{self, WaitingConnection};

/// This keeps a lack of descriptors from becoming a busy loop.
const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(100);

pub(crate) struct SessionNetwork {
    pub(crate) network: Mutex<Network>,
    pub(crate) refusals: Mutex<Refusals>,
    /// A notice for each registry's login that has been rejected.
    pub(crate) rejected_logins: Mutex<BTreeSet<String>>,
    pub(crate) handshakes: Handshakes,
    pub(crate) captured: tokio::sync::Mutex<CapturedNames>,
    pub(crate) dialer: Dialer,
    pub(crate) tls: Tls,
    pub(crate) inside: SocketMaker,
    /// The value that `Proxy-Authorization` must have.
    pub(crate) login: Option<String>,
    pub(crate) quarantine: Option<Arc<Quarantine>>,
    pub(crate) interceptor: Option<Arc<dyn Interceptor>>,
    pub(crate) observer: Arc<Observer>,
    routes: Vec<Arc<Route>>,
    waiting: mpsc::UnboundedSender<WaitingConnection>,
    /// The rules that have been taken back. Their listeners stay.
    pub(crate) revoked: Mutex<Vec<HostRule>>,
    pub(crate) has_published: AtomicBool,
    pub(crate) amendments: Semaphore,
    connections: Arc<Semaphore>,
    /// These make sockets in the session's network.
    pub(crate) threads: BlockingPool,
    /// Credentials have threads of their own, so that a slow renewal holds up no other host.
    pub(crate) secret_threads: BlockingPool,
    closed: watch::Sender<bool>,
}

/// How an allowed connection goes on.
pub(crate) enum Admission {
    Direct(Permit),
    Brokered(Arc<Route>),
}

/// A connection's place within the limit. It goes with the connection from task to task.
#[derive(Clone)]
pub(crate) struct Slot {
    _permit: Arc<OwnedSemaphorePermit>,
    client_port: u16,
}

impl Slot {
    pub(crate) fn new(permit: OwnedSemaphorePermit, client_port: u16) -> Self {
        Self { _permit: Arc::new(permit), client_port }
    }
}

impl SessionNetwork {
    pub(crate) fn new(settings: Settings, inside: SocketMaker, witness: Witness) -> Self {
        Self {
            network: Mutex::new(settings.network),
            rejected_logins: Mutex::default(),
            refusals: Mutex::new(Refusals::new(witness)),
            handshakes: Handshakes::default(),
            captured: tokio::sync::Mutex::default(),
            dialer: Dialer::new(settings.proxies),
            tls: Tls::new(settings.trusted),
            inside,
            login: settings.login.map(|login| format!("Basic {}", BASE64_STANDARD.encode(login))),
            quarantine: settings.quarantine,
            interceptor: settings.interceptor,
            observer: settings.observer,
            routes: settings.routes.into_iter().map(Arc::new).collect(),
            waiting: settings.waiting,
            revoked: Mutex::default(),
            has_published: AtomicBool::new(false),
            amendments: Semaphore::new(MOST_AMENDMENTS),
            connections: Arc::new(Semaphore::new(MOST_CONNECTIONS)),
            threads: BlockingPool::new(),
            secret_threads: BlockingPool::new(),
            closed: watch::Sender::new(false),
        }
    }

    /// Decides on a connection, once the session's user has had the chance to allow it.
    pub(crate) async fn admit(
        &self,
        destination: &Destination,
        slot: &Slot,
    ) -> Result<Admission, Denial> {
        let could_be_allowed = {
            let network = lock(&self.network);
            network.mode != Mode::Off && network.decide(destination).is_none()
        };
        if could_be_allowed {
            self.check_quarantine(destination)?;
            waiting::hold(&self.waiting, destination.clone(), slot.client_port).await;
        }
        self.decide(destination)
    }

    fn decide(&self, destination: &Destination) -> Result<Admission, Denial> {
        let route = self.routes.iter().find(|route| route.serves(destination));
        if route.is_none_or(|route| !route.is_model) {
            self.check_quarantine(destination)?;
        }
        let (permit, mode) = {
            let network = lock(&self.network);
            (network.decide(destination), network.mode)
        };
        lock(&self.refusals).attempted(destination, permit.is_some());
        let Some(permit) = permit else {
            return Err(Denial::forbidden(match mode {
                Mode::Off => format!("{destination} was refused: this session has --network off"),
                _ => format!(
                    "{destination} is not allowed in this session. To allow it, the user can run \
                     this in another terminal: pinfold allow {}",
                    HostRule::from(destination)
                ),
            }));
        };
        Ok(route.map_or(Admission::Direct(permit), |route| Admission::Brokered(route.clone())))
    }

    /// With no `permit`, the destination is the caller's own choice, and may be anywhere.
    pub(crate) async fn dial(
        &self,
        destination: &Destination,
        permit: Option<&Permit>,
        purpose: Purpose,
    ) -> Result<Dialed, Denial> {
        self.dialer.dial(destination, permit, purpose, &self.refusals).await
    }

    /// Call it only for a destination that is not the model's.
    pub(crate) fn check_quarantine(&self, destination: &Destination) -> Result<(), Denial> {
        let checked =
            self.quarantine.as_ref().map_or(Ok(()), |quarantine| quarantine.check(destination));
        checked.inspect_err(|_| lock(&self.refusals).report(destination.to_string()))
    }

    pub(crate) fn track(
        &self,
        destination: &Destination,
        server: &TcpStream,
    ) -> Result<Option<Arc<TrackedConnection>>, Denial> {
        self.quarantine.as_ref().map(|quarantine| quarantine.track(destination, server)).transpose()
    }

    /// Runs `task` until it ends or the session does.
    pub(crate) fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) -> AbortHandle {
        let mut closed = self.closed.subscribe();
        let task = async move {
            tokio::select! {
                _ = task => {}
                _ = closed.wait_for(|closed| *closed) => {}
            }
        };
        tokio::spawn(task).abort_handle()
    }

    /// Gives each connection on `listener` to `serve`.
    pub(crate) fn accept<Served: Future<Output: Send> + Send + 'static>(
        self: &Arc<Self>,
        listener: TcpListener,
        serve: impl Fn(Arc<Self>, TcpStream, Slot) -> Served + Send + 'static,
    ) -> AbortHandle {
        let session = self.clone();
        self.spawn(async move {
            loop {
                let Ok((client, from)) = listener.accept().await else {
                    tokio::time::sleep(PAUSE_AFTER_FAULT).await;
                    continue;
                };
                let Ok(permit) = session.connections.clone().acquire_owned().await else { return };
                // Only speed depends on this.
                let _ = client.set_nodelay(true);
                let slot = Slot::new(permit, from.port());
                let served = serve(session.clone(), client, slot.clone());
                session.spawn(async move { (served.await, slot) });
            }
        })
    }

    pub(crate) fn close(&self) {
        self.closed.send_replace(true);
    }
}
