//! Printing the Seatbelt profile of a session, on any platform.

use std::path::Path;

use pinfold_agent::Agents;
use pinfold_policy::network::Mode;
use pinfold_policy::seatbelt::Composed;
use pinfold_policy::{Caller, FsCache, Refusal};
use pinfold_protocol::{Failure, Options};

use crate::context::{RequestContext, read_ceiling};
use crate::plan::plan;
use crate::request::{Machine, Platform, Request};
use crate::spec::Isolation;

/// The profile of a session with these options, with this machine's paths.
pub fn seatbelt_profile(
    caller: Caller,
    options: &Options,
    agents: Agents,
    fs_cache: &FsCache<'_>,
) -> Result<Composed, Failure> {
    let ceiling = read_ceiling(&caller.account, fs_cache)?;
    let caller = Caller { assigned_state: ceiling.state.clone(), ..caller };
    let named = options.workspace.as_ref().map(|path| Path::new(&path.0));
    let context = RequestContext::find(caller, ceiling, named, None, false, fs_cache)?;
    let request = Request::without_a_command(options);
    let spec = plan(&context, request, Machine { agents, platform: Platform::MacOs }, fs_cache)?;
    let seatbelt = match spec.isolation {
        Isolation::NoNamespaces(layout) => layout.seatbelt,
        Isolation::Direct { .. } | Isolation::Review => None,
    };
    let mut seatbelt = seatbelt
        .ok_or_else(|| Refusal::new("that session has no Seatbelt profile", "report this"))?;
    // A session gets whichever port is free.
    seatbelt.proxy = (spec.network.rules.mode != Mode::Off).then_some(0);
    Ok(seatbelt.compose(&format!("io.pinfold.session.{}.in", request.session_id)))
}
