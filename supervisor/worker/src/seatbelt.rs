//! A blueprint's profile for Seatbelt: to enforce on macOS, and to print on any platform.

use std::path::{Path, PathBuf};

use pinfold_egress::Publication;
use pinfold_policy::network::Mode;
use pinfold_policy::seatbelt::{Composed, Inputs, Seatbelt};
use pinfold_policy::{
    Access, Caller, Ceiling, CeilingRequest, Entry, FsCache, ProtectedPaths, Refusal, Variables,
};
use pinfold_protocol::socket::Sockets;
use pinfold_protocol::{Failure, Options, Verdict};
use pinfold_workspace::Workspace;

use crate::blueprint::{Blueprint, Site};
use crate::repository::Repository;

/// Whether sessions on this platform run under it.
pub(crate) const IS_USED: bool = cfg!(target_os = "macos");

/// Stands for the id of a session that is only explained.
const SESSION: &str = "SESSION";

/// A socket's path may have 103 bytes, which a directory among pinfold's state would use up.
pub(crate) fn temporary(caller: &Caller, session: &str) -> PathBuf {
    format!("/private/tmp/pinfold-{}/{session}", caller.account.uid).into()
}

/// Also returns the view as it is enforced. The profile has no network yet.
pub(crate) fn draw(
    blueprint: &Blueprint,
    site: &Site,
    [temporary, supplied]: [&Path; 2],
    fs_cache: &FsCache<'_>,
) -> Result<(Seatbelt, Vec<Entry>), Refusal> {
    let inputs = Inputs {
        view: &blueprint.view,
        profile: &blueprint.profile,
        caller: &site.caller,
        workspace: site.workspace.root(),
        start: site.workspace.start(),
        home: &site.repository.home(),
        temporary,
        supplied,
    };
    Seatbelt::draw(&inputs, fs_cache)
}

fn explained(
    blueprint: &Blueprint,
    site: &Site,
    fs_cache: &FsCache<'_>,
) -> Result<Seatbelt, Refusal> {
    let supplied = site.repository.directory.join("scratch").join(SESSION).join("supplied");
    let (seatbelt, _) =
        draw(blueprint, site, [&temporary(&site.caller, SESSION), &supplied], fs_cache)?;
    Ok(seatbelt)
}

/// The session listens on the host's own network, and Seatbelt cannot hold it to an address there.
pub(crate) fn port(publication: &Publication) -> Result<u16, Refusal> {
    // The session may connect to the port too, so nothing of the host's may have it.
    let (port, listeners) = (publication.port(), publication.listen()?);
    match listeners.iter().all(|on| on.local_addr().is_ok_and(|at| at.ip().is_unspecified())) {
        true => Ok(port),
        false => Err(Refusal::new(
            format!("cannot keep port {port} to one address: on macOS, the session chooses"),
            format!("to accept that, write --publish 0.0.0.0:{port}"),
        )),
    }
}

/// For programs of macOS's that would ignore `HOME` or `TMPDIR`.
pub(crate) fn add_variables(home: &Path, temporary: &Path, variables: &mut Variables) {
    let places = [
        ("CFFIXED_USER_HOME", home.to_owned()),
        ("CLANG_MODULE_CACHE_PATH", home.join("Library/Caches/clang")),
        ("CLAUDE_CODE_TMPDIR", temporary.to_owned()),
        // zsh's here-documents.
        ("TMPPREFIX", temporary.join("zsh")),
        // `git`, `cc` and `python3` in /usr/bin note here where the real programs are.
        ("xcrun_db", temporary.join("xcrun_db")),
    ];
    for (name, path) in places {
        variables.entry(name.into()).or_insert(path.into());
    }
}

/// Corrects what the view says of `path`, where Seatbelt is stricter.
pub(crate) fn qualify(
    verdict: Verdict,
    path: &Path,
    blueprint: &Blueprint,
    site: &Site,
    fs_cache: &FsCache<'_>,
) -> Result<Verdict, Refusal> {
    if !IS_USED || verdict.access.as_deref() != Some("write") {
        return Ok(verdict);
    }
    let (seatbelt, real) = (explained(blueprint, site, fs_cache)?, fs_cache.locate(path));
    let fix = Some(format!("make it, if it is absent; then --write {}", verdict.subject));
    let (access, reason) = match [Access::Read, Access::Write].map(|a| seatbelt.denies(a, &real)) {
        [true, _] => (None, "on macOS, an untracked .env file is denied, present or not"),
        [_, true] => (Some("read".into()), "on macOS, an auto-run file is read-only"),
        _ => return Ok(verdict),
    };
    Ok(Verdict { allowed: access.is_some(), access, reason: reason.into(), fix, ..verdict })
}

/// The profile of a session with these options, with this machine's paths. It needs no worker,
/// and changes nothing.
pub fn seatbelt_profile(
    caller: Caller,
    options: &Options,
    fs_cache: &FsCache<'_>,
) -> Result<Composed, Failure> {
    let is_in = |group: &str| pinfold_sys::is_in_group(group, &pinfold_sys::own_groups());
    let ceiling = Ceiling::parse(Ceiling::read(fs_cache)?, &caller.account, &is_in)?;
    let caller = Caller { assigned_state: ceiling.state.clone(), ..caller };
    let sockets = Sockets::new(caller.account.uid, |name| caller.variable(name).map(Into::into));
    let sockets: Vec<_> = sockets.places().iter().map(|path| caller.directory.join(path)).collect();
    let places = ProtectedPaths::new(&caller, &sockets, &ceiling, fs_cache);
    let named = options.workspace.as_ref().map(|path| Path::new(&path.0));
    let workspace = Workspace::find(named, &caller, &places, fs_cache)?;
    let repository = Repository::of(&workspace, &caller, fs_cache);
    let memory = repository.recall().map_err(|error| repository.refusal(error))?;
    let site =
        Site { caller, ceiling, workspace, repository, places, demand: CeilingRequest::default() };

    let blueprint = Blueprint::draw(&site, options, &[], &[], &memory, fs_cache)?;
    let mut seatbelt = explained(&blueprint, &site, fs_cache)?;
    // A session gets whichever port is free.
    seatbelt.proxy = (blueprint.egress.network.mode != Mode::Off).then_some(0);
    Ok(seatbelt.compose(&format!("io.pinfold.session.{SESSION}.in")))
}
