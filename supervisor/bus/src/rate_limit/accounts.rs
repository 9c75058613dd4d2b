//! Whose each connection is, and how much the bus holds for it unread.
//!
//! `dbus-daemon` counts a message against its sender until it is read, and past 127 MiB takes nothing
//! more from that sender. A caller who never read would so stop the replies to everyone.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::join_all;
use pinfold_sys::{RateLimiter, lock};
use zbus::Connection;
use zbus::fdo::{DBusProxy, StatsProxy};
use zbus::names::{OwnedUniqueName, UniqueName};

/// The first is less, so that one stopped subscriber leaves room for its user's other programs.
const MOST_FOR_A_CONNECTION: usize = 16 << 20;
const MOST_FOR_A_USER: usize = 24 << 20;

/// Further room, in which to say that there is none.
const FOR_REFUSALS: usize = 1 << 20;

/// Asking the bus holds up every reply, so each user gets only so much of it.
const FOR_A_QUESTION: Duration = Duration::from_millis(2);
const BURST: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
struct Account {
    /// `None` if it had gone before the bus was asked.
    uid: Option<u32>,
    /// What the bus last said, and all that was sent since.
    unread: usize,
    /// Events that it had no room for, and has not been told of.
    missed: u64,
}

#[derive(Debug)]
pub(super) struct Accounts {
    /// A connection of its own, since the other waits for these answers.
    bus: Connection,
    open: Mutex<HashMap<OwnedUniqueName, Account>>,
    questions: RateLimiter,
}

impl Accounts {
    pub(super) fn new(bus: Connection) -> Self {
        Self { bus, open: Mutex::default(), questions: RateLimiter::new(BURST) }
    }

    /// Opens its account, the first time.
    pub(super) async fn user_of(&self, name: &UniqueName<'_>) -> Option<u32> {
        if let Some(known) = self.change(name, |account| account.uid) {
            return known;
        }
        let bus = DBusProxy::new(&self.bus).await.ok()?;
        let uid = bus.get_connection_unix_user(name.as_ref().into()).await.ok();
        lock(&self.open).insert(name.to_owned().into(), Account { uid, ..Account::default() });
        uid
    }

    pub(super) fn close(&self, name: &str) {
        lock(&self.open).remove(name);
    }

    /// Counts `size` as sent to it, if it has the room. Returns whether it has.
    pub(super) async fn charge(&self, name: &UniqueName<'_>, size: usize) -> bool {
        if self.take_room(name, size, 0) {
            return true;
        }
        if let Some(uid) = self.change(name, |account| account.uid).flatten() {
            self.recount(uid).await;
        }
        self.take_room(name, size, 0)
    }

    pub(super) fn charge_refusal(&self, name: &UniqueName<'_>, size: usize) -> bool {
        self.take_room(name, size, FOR_REFUSALS)
    }

    pub(super) fn note_missed(&self, name: &UniqueName<'_>, events: u64) {
        self.change(name, |account| account.missed = account.missed.saturating_add(events));
    }

    pub(super) fn take_missed(&self, name: &UniqueName<'_>) -> u64 {
        self.change(name, |account| std::mem::take(&mut account.missed)).unwrap_or(0)
    }

    fn take_room(&self, name: &UniqueName<'_>, size: usize, further: usize) -> bool {
        let mut open = lock(&self.open);
        let Some(uid) = open.get(name.as_str()).map(|account| account.uid) else { return false };
        let of_user: usize = open.values().filter(|it| it.uid == uid).map(|it| it.unread).sum();
        let fits = |account: &&mut Account| {
            account.unread + size <= MOST_FOR_A_CONNECTION + further
                && of_user + size <= MOST_FOR_A_USER + further
        };
        open.get_mut(name.as_str()).filter(fits).map(|account| account.unread += size).is_some()
    }

    /// A bus that does not say is taken to hold nothing. `dbus-broker` has quotas of its own.
    async fn recount(&self, uid: u32) {
        let names: Vec<OwnedUniqueName> = (lock(&self.open).iter())
            .filter(|(_, account)| account.uid == Some(uid) && account.unread > 0)
            .map(|(name, _)| name.clone())
            .collect();
        if !self.questions.admits(uid, FOR_A_QUESTION * names.len() as u32) {
            return;
        }
        let Ok(bus) = StatsProxy::new(&self.bus).await else { return };
        let ask = async |name: &OwnedUniqueName| {
            let stats = bus.get_connection_stats(name.as_ref().into()).await;
            let held = stats.ok().and_then(|stats| stats.outgoing_bytes()).unwrap_or(0);
            self.change(name, |account| account.unread = held as usize);
        };
        join_all(names.iter().map(ask)).await;
    }

    fn change<T>(&self, name: &UniqueName<'_>, how: impl FnOnce(&mut Account) -> T) -> Option<T> {
        lock(&self.open).get_mut(name.as_str()).map(how)
    }
}
