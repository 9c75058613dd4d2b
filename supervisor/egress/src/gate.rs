//! What one session's connections share: its rules, its limits, and the decision on each.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::StatusCode;
use pinfold_policy::network::{Destination, Host, HostRule, Mode, Network, Permit};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::AbortHandle;

use crate::capture::Captured;
use crate::dial::Dialer;
use crate::quarantine::Contact;
use crate::refusals::Refusals;
use crate::{Interceptor, Quarantine, Route, Settings, SocketMaker, Witness, lock};

/// Further connections wait in the kernel's queue until one of these ends.
const MOST_CONNECTIONS: usize = 512;

/// How many of the worker's threads one session can keep waiting on a resolver, and on credentials.
const MOST_THREADS: usize = 8;

/// How many whole bodies the worker holds for one session.
const MOST_AMENDMENTS: usize = 4;

/// How long a client may take over the head of a request, or over its first TLS message.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// Keeps a lack of descriptors from becoming a busy loop.
const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(100);

pub(crate) struct Gate {
    pub(crate) network: Mutex<Network>,
    pub(crate) refusals: Mutex<Refusals>,
    pub(crate) captured: tokio::sync::Mutex<Captured>,
    pub(crate) dialer: Dialer,
    pub(crate) inside: SocketMaker,
    /// The value that `Proxy-Authorization` must have.
    pub(crate) login: Option<String>,
    pub(crate) quarantine: Option<Arc<Quarantine>>,
    pub(crate) interceptor: Option<Arc<dyn Interceptor>>,
    routes: Vec<Arc<Route>>,
    pub(crate) amendments: Arc<Semaphore>,
    connections: Arc<Semaphore>,
    threads: Arc<Semaphore>,
    secret_threads: Arc<Semaphore>,
    closed: watch::Sender<bool>,
}

/// How an allowed connection goes on.
pub(crate) enum Way {
    Direct(Permit),
    Brokered(Arc<Route>),
}

/// Why a connection does not go on, in words that the model can pass to its user.
#[derive(Debug)]
pub(crate) struct Denial {
    pub(crate) status: StatusCode,
    pub(crate) text: String,
}

impl Denial {
    pub(crate) fn forbidden(text: impl std::fmt::Display) -> Self {
        Self { status: StatusCode::FORBIDDEN, text: format!("pinfold: {text}") }
    }

    pub(crate) fn unreachable(text: impl std::fmt::Display) -> Self {
        Self { status: StatusCode::BAD_GATEWAY, text: format!("pinfold: {text}") }
    }

    pub(crate) fn malformed(text: impl std::fmt::Display) -> Self {
        Self { status: StatusCode::BAD_REQUEST, text: format!("pinfold: {text}") }
    }
}

/// A connection's place within the limit. It goes with the connection from task to task.
pub(crate) type Slot = Arc<OwnedSemaphorePermit>;

impl Gate {
    pub(crate) fn new(settings: Settings, inside: SocketMaker, witness: Witness) -> Self {
        Self {
            network: Mutex::new(settings.network),
            refusals: Mutex::new(Refusals::new(witness)),
            captured: tokio::sync::Mutex::default(),
            dialer: Dialer::new(settings.proxies, settings.trusted),
            inside,
            login: settings.login.map(|login| format!("Basic {}", BASE64_STANDARD.encode(login))),
            quarantine: settings.quarantine,
            interceptor: settings.interceptor,
            routes: settings.routes.into_iter().map(Arc::new).collect(),
            amendments: Arc::new(Semaphore::new(MOST_AMENDMENTS)),
            connections: Arc::new(Semaphore::new(MOST_CONNECTIONS)),
            threads: Arc::new(Semaphore::new(MOST_THREADS)),
            secret_threads: Arc::new(Semaphore::new(MOST_THREADS)),
            closed: watch::Sender::new(false),
        }
    }

    pub(crate) fn admit(&self, destination: &Destination) -> Result<Way, Denial> {
        let is_route = |route: &&Arc<Route>| {
            destination.port == 443
                && matches!(&destination.host, Host::Name(n) if *n == route.host)
        };
        let route = self.routes.iter().find(is_route);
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
        Ok(route.map_or(Way::Direct(permit), |route| Way::Brokered(route.clone())))
    }

    /// For a destination that is not the model's.
    pub(crate) fn check_quarantine(&self, destination: &Destination) -> Result<(), Denial> {
        let checked =
            self.quarantine.as_ref().map_or(Ok(()), |quarantine| quarantine.check(destination));
        checked.inspect_err(|_| lock(&self.refusals).witness(destination.to_string()))
    }

    pub(crate) fn enlist(
        &self,
        destination: &Destination,
        server: &TcpStream,
    ) -> Result<Option<Arc<Contact>>, Denial> {
        self.quarantine
            .as_ref()
            .map(|quarantine| quarantine.enlist(destination, server))
            .transpose()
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
        let gate = self.clone();
        self.spawn(async move {
            loop {
                let Ok((client, _)) = listener.accept().await else {
                    tokio::time::sleep(PAUSE_AFTER_FAULT).await;
                    continue;
                };
                let Ok(slot) = gate.connections.clone().acquire_owned().await else { return };
                let _ = client.set_nodelay(true);
                let slot = Arc::new(slot);
                let served = serve(gate.clone(), client, slot.clone());
                gate.spawn(async move { (served.await, slot) });
            }
        })
    }

    /// Runs `work` on a thread, within the session's share of them.
    pub(crate) async fn block_on<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        in_turn(&self.threads, work).await
    }

    /// The same with a share of its own, so that a slow renewal holds up no other host.
    pub(crate) async fn await_secret(
        &self,
        work: impl FnOnce() -> io::Result<String> + Send + 'static,
    ) -> io::Result<String> {
        in_turn(&self.secret_threads, work).await
    }

    pub(crate) fn close(&self) {
        self.closed.send_replace(true);
    }
}

async fn in_turn<T: Send + 'static>(
    turns: &Arc<Semaphore>,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let turn = turns.clone().acquire_owned().await;
    tokio::task::spawn_blocking(move || (work(), turn).0).await?
}
