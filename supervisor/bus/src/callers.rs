//! The bus's clients: who each is, their share of the bridge, and which of them hear signals.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use nix::unistd::{User, getegid, geteuid};
use pinfold_policy::Refusal;
use pinfold_protocol::{Context, Failure, Method, WatchEvents};
use pinfold_sys::lock;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use zbus::Connection;
use zbus::fdo::DBusProxy;
use zbus::message::Header;
use zbus::names::OwnedUniqueName;
use zbus::object_server::SignalEmitter;

use crate::PATH;
use crate::connector::{Caller, Connector, Replies};
use crate::service::announce;
use crate::values::Error;

/// How many calls and subscriptions one user may have in hand. Further ones are refused at once.
const MOST_AT_ONCE: usize = 64;

/// Between a worker's end and watching the next.
const PAUSE: Duration = Duration::from_millis(200);

/// What all of one user's clients may have of the bridge.
#[derive(Clone)]
struct Share {
    places: Arc<Semaphore>,
    long_reply: Arc<tokio::sync::Mutex<()>>,
}

impl Default for Share {
    fn default() -> Self {
        Self { places: Arc::new(Semaphore::new(MOST_AT_ONCE)), long_reply: Arc::default() }
    }
}

struct Client {
    caller: Caller,
    /// Whether it hears signals. Dropping this tells all that works for the client that it has gone.
    listens: watch::Sender<bool>,
}

pub(crate) struct Callers {
    pub(crate) connector: Connector,
    clients: Mutex<HashMap<OwnedUniqueName, Client>>,
    shares: Mutex<HashMap<u32, Share>>,
}

/// One call's turn.
pub(crate) struct Turn<'a> {
    callers: &'a Arc<Callers>,
    bus: &'a Connection,
    name: OwnedUniqueName,
    caller: Caller,
    listens: watch::Receiver<bool>,
    place: OwnedSemaphorePermit,
}

impl Callers {
    pub(crate) fn new(connector: Connector) -> Self {
        Self { connector, clients: Mutex::default(), shares: Mutex::default() }
    }

    pub(crate) async fn admit<'a>(
        self: &'a Arc<Self>,
        bus: &'a Connection,
        header: &Header<'_>,
    ) -> Result<Turn<'a>, Error> {
        let name: OwnedUniqueName =
            header.sender().ok_or(zbus::Error::MissingField)?.to_owned().into();
        if !lock(&self.clients).contains_key(&name) {
            let caller = self.identify(bus, &name).await?;
            lock(&self.clients)
                .entry(name.clone())
                .or_insert(Client { caller, listens: watch::Sender::new(false) });
            // Had it gone meanwhile, nothing would ever say so again.
            if !DBusProxy::new(bus)
                .await?
                .name_has_owner(name.as_ref().into())
                .await
                .unwrap_or(false)
            {
                lock(&self.clients).remove(&name);
            }
        }
        let clients = lock(&self.clients);
        let client = clients.get(&name).ok_or(Failure::Unanswered)?;
        let place = self.share_of(client.caller.uid).places.try_acquire_owned();
        let place = place.map_err(|_| {
            Error::Busy(format!("you have {MOST_AT_ONCE} calls and subscriptions in hand"))
        })?;
        Ok(Turn {
            callers: self,
            bus,
            name,
            caller: client.caller.clone(),
            listens: client.listens.subscribe(),
            place,
        })
    }

    fn share_of(&self, uid: u32) -> Share {
        lock(&self.shares).entry(uid).or_default().clone()
    }

    async fn identify(&self, bus: &Connection, name: &OwnedUniqueName) -> Result<Caller, Error> {
        let credentials =
            DBusProxy::new(bus).await?.get_connection_credentials(name.as_ref().into()).await;
        let credentials = credentials.map_err(zbus::Error::from)?;
        let uid = credentials.unix_user_id().ok_or(zbus::Error::MissingField)?;
        if matches!(self.connector, Connector::Own { .. }) && uid != geteuid().as_raw() {
            return Err(Failure::from(Refusal::new(
                "this is another user's bus",
                "use the system bus",
            ))
            .into());
        }
        let groups = credentials.unix_group_ids().map(|groups| groups.to_vec()).unwrap_or_default();
        let account = tokio::task::spawn_blocking(move || User::from_uid(uid.into())).await;
        let gid = account.ok().and_then(Result::ok).flatten().map(|user| user.gid.as_raw());
        let gid = gid.or(groups.first().copied()).unwrap_or(uid);
        Ok(Caller { uid, gid, groups, long_reply: self.share_of(uid).long_reply })
    }

    /// Forgets each client that leaves. On a session bus, it also sends every event to everyone.
    pub(crate) async fn follow(self: &Arc<Self>, bus: &Connection) -> zbus::Result<()> {
        let mut changes = DBusProxy::new(bus).await?.receive_name_owner_changed().await?;
        if matches!(self.connector, Connector::Own { .. }) {
            let uid = geteuid().as_raw();
            let long_reply = self.share_of(uid).long_reply;
            let own = Caller { uid, gid: getegid().as_raw(), groups: Vec::new(), long_reply };
            tokio::spawn(self.clone().relay(
                own,
                None,
                SignalEmitter::new(bus, PATH)?.into_owned(),
            ));
        }
        while let Some(change) = changes.next().await {
            if let Ok(change) = change.args()
                && change.new_owner().is_none()
            {
                lock(&self.clients).retain(|name, _| name.as_str() != change.name().as_str());
            }
        }
        Ok(())
    }

    async fn watch(&self, caller: &Caller) -> Result<Replies, Failure> {
        let mut events = self.connector.call(caller, &WatchEvents::default()).await?;
        events.next::<WatchEvents>().await.map(|_| events)
    }

    /// Turns one user's events into signals, through one worker after another.
    async fn relay(
        self: Arc<Self>,
        caller: Caller,
        mut watched: Option<Replies>,
        to: SignalEmitter<'static>,
    ) {
        let mut pause = PAUSE;
        loop {
            if watched.is_none() {
                watched = self.watch(&caller).await.ok();
            }
            // A worker that cannot be had is not asked for five times a second.
            pause = if watched.is_some() { PAUSE } else { (pause * 2).min(PAUSE * 300) };
            while let Some(events) = &mut watched {
                match events.next::<WatchEvents>().await {
                    Ok((happened, _)) => drop(announce(&to, happened).await),
                    Err(_) => watched = None,
                }
            }
            tokio::time::sleep(pause).await;
        }
    }
}

impl Turn<'_> {
    pub(crate) async fn call<M: Method>(
        &self,
        parameters: impl FnOnce(Option<Context>) -> M,
    ) -> Result<M::Reply, Error> {
        Ok(self.start(parameters).await?.next::<M>().await?.0)
    }

    /// For a call that may wait long: it is dropped when the client goes.
    pub(crate) async fn patiently<M: Method>(
        &self,
        parameters: impl FnOnce(Option<Context>) -> M,
    ) -> Result<M::Reply, Error> {
        let mut replies = self.start(parameters).await?;
        tokio::select! {
            reply = replies.next::<M>() => Ok(reply?.0),
            () = gone(self.listens.clone()) => Err(Failure::Unanswered.into()),
        }
    }

    pub(crate) async fn start<M: Method>(
        &self,
        parameters: impl FnOnce(Option<Context>) -> M,
    ) -> Result<Replies, Error> {
        let connector = &self.callers.connector;
        Ok(connector.call(&self.caller, &parameters(connector.context())).await?)
    }

    /// From its return on, the client is sent its user's signals, addressed to it alone.
    pub(crate) async fn subscribe(self) -> Result<(), Error> {
        if *self.listens.borrow() || matches!(self.callers.connector, Connector::Own { .. }) {
            return Ok(());
        }
        let events = self.callers.watch(&self.caller).await?;
        if lock(&self.callers.clients)
            .get(&self.name)
            .is_none_or(|client| client.listens.send_replace(true))
        {
            return Ok(());
        }
        let to = SignalEmitter::new(self.bus, PATH)?
            .set_destination(self.name.into_inner().into())
            .into_owned();
        let relay = self.callers.clone().relay(self.caller, Some(events), to);
        let listens = self.listens;
        let place = self.place;
        tokio::spawn(async move {
            tokio::select! {
                () = relay => {}
                () = gone(listens) => drop(place),
            }
        });
        Ok(())
    }
}

async fn gone(mut client: watch::Receiver<bool>) {
    while client.changed().await.is_ok() {}
}
