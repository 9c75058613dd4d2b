//! The settings of the user's tools, copied for a session without their secrets.
//!
//! The profile says where each tool's files and variables are. A module in `formats` reads one kind of file,
//! and `reader` judges each setting in it. What that finds of registries and their logins goes to the
//! worker. Like `pinfold-policy`, this crate makes no system call. It is apart so that `pinfoldd` links no
//! YAML or XML.

mod authorities;
mod context;
mod credential;
mod files;
mod formats;
mod found;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod gateways;
mod installs;
mod logins;
mod names;
mod netrc;
mod reader;
mod text;
mod tree;
mod values;
mod variables;

use pinfold_policy::profile::Profile;
use pinfold_policy::registries::{Login, Registry};
use pinfold_policy::{Variables, View};

use crate::context::Context;
pub use crate::context::Session;
pub use crate::found::Authority;
use crate::found::Found;

/// What the user's settings name. None of it allows a host.
pub struct Carried {
    pub registries: Vec<Registry>,
    pub logins: Vec<Login>,
    pub authorities: Vec<Authority>,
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
    let Found { registries, logins, authorities, with_a_secret_url, .. } = context.found;
    if let Some(named_in) = with_a_secret_url
        && view.leave_out_caches()
    {
        view.add_notice(format!(
            "the session goes without your caches: a registry's URL in {named_in} has a secret, which they may have recorded\n  \
             move it to the tool's setting for logins, and clean its cache"
        ));
    }
    Carried { registries, logins, authorities }
}
