//! The session whose tools' settings are being copied.

use std::ffi::OsStr;
use std::path::PathBuf;

use pinfold_policy::network::HostName;
use pinfold_policy::{Origin, Variables, View};

use crate::found::Found;

pub(crate) const ORIGIN: Origin = Origin::Automatic("your tools' settings, without their secrets");

/// What the planner has decided of the session.
pub struct Session<'a> {
    /// The private home, as the session names it.
    pub home: PathBuf,
    /// The private home, as the host does.
    pub private_home: PathBuf,
    /// Without them, no file of the system's can be replaced.
    pub has_mounts: bool,
    pub is_online: bool,
    /// Whether the profile has any route, the model's included.
    pub has_routes: bool,
    /// The variables that the planner sets or keeps back itself.
    pub handled: &'a [&'a str],
    /// The hosts for which the profile has a route, each with the stand-in that the route expects.
    pub routes: &'a [(HostName, String)],
}

/// What every step works on.
pub(crate) struct Context<'a, 'v> {
    pub(crate) view: &'a mut View<'v>,
    pub(crate) session: &'a Session<'a>,
    pub(crate) variables: &'a mut Variables,
    pub(crate) found: Found,
}

impl Context<'_, '_> {
    /// Whether the session has this variable, or a stand-in for it.
    pub(crate) fn has_variable(&self, name: &str) -> bool {
        self.variables.contains_key(OsStr::new(name)) || self.session.handled.contains(&name)
    }

    pub(crate) fn callers_variable(&self, name: &str) -> Option<&str> {
        self.view.caller.variable(name)?.to_str()
    }
}
