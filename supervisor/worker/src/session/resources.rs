//! What only the task that supervises a session has a use for. It is all given up when the session ends.

use std::net::TcpListener;
use std::sync::Arc;

use pinfold_agent::{Conversations, Editor};
use pinfold_egress::WaitingConnection;
use pinfold_policy::Variables;
use pinfold_workspace::IndexWatch;
use tokio::sync::mpsc;

use super::learn::AccessLog;
use super::review::ReviewCopy;
use super::temporary::TemporaryDirectories;
use crate::reservations::Reservation;

pub(crate) struct Resources {
    pub(crate) reservation: Reservation,
    pub(crate) review: Option<ReviewCopy>,
    pub(crate) temporary: Option<TemporaryDirectories>,
    pub(crate) cache_layers: Option<TemporaryDirectories>,
    pub(crate) index_watch: IndexWatch,
    pub(crate) signing: super::SigningWatch,
    pub(crate) conversations: Option<Arc<dyn Conversations>>,
    pub(crate) access_log: Option<AccessLog>,
    pub(crate) gate_listener: Option<TcpListener>,
    pub(crate) ask_listener: Option<TcpListener>,
    /// Its connections to new hosts, if they may wait for a question.
    pub(crate) waiting_connections: Option<mpsc::UnboundedReceiver<WaitingConnection>>,
    /// Where its stand-ins for the desktop's programs call, and the variables for the real ones.
    pub(crate) desktop_listener: Option<(TcpListener, Variables)>,
    /// Where its agent looks for an editor, and the editors that may be the one.
    pub(crate) editor_listener: Option<(TcpListener, Vec<Editor>)>,
    /// Text that is on its screen if the agent asks for trust with nobody there.
    pub(crate) trust_prompt: Option<&'static str>,
}
