//! The settings of the user's tools, copied for a session without their secrets.
//!
//! The profile says where each tool's files and variables are. A module in `formats` reads one kind of file,
//! and `reader` judges each setting in it. What that finds of registries and their logins goes to the
//! worker. Like `pinfold-policy`, this crate makes no system call. It is apart so that `pinfoldd` links no
//! YAML or XML.

mod authorities;
mod credential;
mod files;
mod formats;
mod found;
mod installs;
mod logins;
mod names;
mod netrc;
mod reader;
mod tree;
mod values;
mod variables;

use std::path::PathBuf;

use pinfold_policy::network::HostName;
use pinfold_policy::profile::Profile;
use pinfold_policy::registries::{Login, Registry};
use pinfold_policy::{Origin, Variables, View};

use crate::found::Found;
use crate::reader::Context;

const ORIGIN: Origin = Origin::Automatic("your tools' settings, without their secrets");

/// What the planner has decided of the session.
pub struct Session<'a> {
    /// The private home, as the session names it.
    pub home: PathBuf,
    /// The private home, as the host does.
    pub private_home: PathBuf,
    pub is_online: bool,
    /// Whether the profile has any route, the model's included.
    pub has_routes: bool,
    /// The variables that the planner sets or keeps back itself.
    pub handled: &'a [&'a str],
    /// The hosts for which the profile has a route, each with the stand-in that the route expects.
    pub routes: &'a [(HostName, String)],
}

/// What the user's settings name. None of it allows a host.
pub struct Carried {
    pub registries: Vec<Registry>,
    pub logins: Vec<Login>,
    pub authorities: Vec<Authority>,
}

/// A file of certificate authorities that a setting names.
pub struct Authority {
    /// Where the session finds its copy, if it does not read the original.
    pub at: Option<PathBuf>,
    pub pem: String,
    /// Whether no session could have written it, or the setting that names it.
    pub is_own: bool,
}

/// Supplies the copies in `view`, and adds to the session's `variables`.
pub fn carry(
    view: &mut View<'_>,
    profile: &Profile,
    session: &Session<'_>,
    variables: &mut Variables,
) -> Carried {
    let tools = profile.tools();
    let mut context = Context { view, session, variables, found: Found::default() };
    for tool in tools.values() {
        files::copy_all(&mut context, tool);
        variables::pass(&mut context, tool);
    }
    installs::redirect(&mut context, &tools);
    logins::complete(&mut context, &tools);
    context.add_authorities_of_originals();
    let Found { registries, logins, authorities, .. } = context.found;
    Carried { registries, logins, authorities }
}
