//! The value that a variable has for the agent, which the worker must go by too.

use std::ffi::{OsStr, OsString};

use pinfold_agent::Setup;
use pinfold_policy::{Caller, Variables};

pub(crate) struct Settings<'a> {
    pub(crate) caller: &'a Caller,
    pub(crate) setup: Option<&'a dyn Setup>,
    /// The variables that were chosen for the session, before the worker's own were added.
    pub(crate) chosen: Variables,
}

impl Settings<'_> {
    /// An agent's settings win over its environment. An empty value counts as none.
    pub(crate) fn get(&self, name: &str) -> Option<String> {
        let given = self
            .chosen
            .get(OsStr::new(name))
            .map(OsString::as_os_str)
            .or(self.caller.variable(name));
        let set = self.setup.and_then(|setup| setup.variable(name));
        set.or(given.and_then(OsStr::to_str)).filter(|value| !value.is_empty()).map(String::from)
    }
}
