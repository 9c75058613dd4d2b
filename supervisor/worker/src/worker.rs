//! One user's worker, as the methods see it.

use std::path::PathBuf;
use std::sync::Arc;

use crate::activity::Activity;
use crate::registry::Registry;
use crate::replacement::{OwnProgram, ReplaceableSocket};
use crate::reservations::Reservations;
use crate::services::Services;
use crate::shutdown::Shutdown;

pub(crate) struct Worker {
    pub(crate) services: Arc<Services>,
    pub(crate) sessions: Registry,
    pub(crate) reservations: Reservations,
    pub(crate) shutdown: Shutdown,
    /// `None` if the socket is the daemon's or a service manager's.
    pub(crate) replaceable: Option<ReplaceableSocket>,
    /// Counts the clients that watch all events. Each is also one of the services' activities.
    pub(crate) watchers: Activity,
    pub(crate) program: Option<OwnProgram>,
    /// For root's worker under the daemon, the directory in which the other users' workers listen.
    pub(crate) other_users: Option<PathBuf>,
}

impl Worker {
    /// Returns once a new worker has taken this one's socket, or would run a new program. It looks whenever a client
    /// comes or goes, as the one that replaces a worker does once, so there is no need to poll.
    pub(crate) async fn until_replaced(&self) {
        let is_current = || {
            self.replaceable.as_ref().is_none_or(ReplaceableSocket::is_in_place)
                && !self.program.as_ref().is_some_and(OwnProgram::is_upgraded)
        };
        let mut changes = self.services.activity.changes();
        while is_current() && changes.changed().await.is_ok() {}
    }

    /// Has the next client start a new worker, if clients start them.
    pub(crate) fn make_way(&self) {
        if let Some(socket) = &self.replaceable {
            socket.give_up(&self.services.activity);
        }
    }
}
