//! Making the directories, the files and the proxy's socket of a session that has no namespaces.

use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use pinfold_egress::{PROXY, Publication};
use pinfold_planner::{HostLayout, Platform, SessionDirectories, replace_bytes};
use pinfold_policy::network::{Destination, Host, Mode, Network};
use pinfold_policy::{Access, Content, Entry, FsCache, Plan, Reduced, Refusal};
use pinfold_records::SessionId;
use pinfold_sys::Directory;
use rustix::fs::{AtFlags, FileType};

use super::admit::Admitted;
use crate::diagnostics::Fault;
use crate::session::TemporaryDirectories;

/// Without a namespace, root's session is still the owner of root's files.
pub(super) const LOST_BY_ROOT: &str = "as root: it can read root's private files in /opt and /usr, and open any of root's files to others by changing its mode; run as another user";

/// The socket of a session's proxy on the host's network.
pub(super) struct Proxy {
    pub(super) listener: TcpListener,
    /// The `USER:PASSWORD` that keeps others from it.
    pub(super) login: String,
}

/// Makes what the layout names, and gives `plan` its grants in the place of its view.
pub(super) fn make_files(
    admitted: &Admitted,
    layout: &HostLayout,
    platform: Platform,
    plan: &mut Plan,
    fs_cache: &FsCache<'_>,
) -> Result<TemporaryDirectories, Refusal> {
    let HostLayout { directories, reduction, .. } = layout;
    let context = admitted.context();
    let state = |error: io::Error| context.repo_state.refusal(error);
    if let Some(parent) = directories.temporary.parent().filter(|parent| *parent != directories.own)
    {
        pinfold_sys::make_private_directory(parent, context.caller.account.uid).map_err(|why| {
            Refusal::new(format!("cannot use {}: {why}", parent.display()), "have it removed")
        })?;
    }
    let temporary = claim_directories(admitted, platform);

    // In a session with namespaces, these links would lead to themselves.
    let made = reduction.at_home.iter().map(|(path, _)| path.into());
    context.repo_state.update(|remembered| remembered.mount_points.extend(made)).map_err(state)?;
    plan.view = reduction.grants.clone();
    for (directory, access) in
        [(&directories.temporary, Access::Write), (&directories.supplied, Access::Read)]
    {
        std::fs::create_dir_all(directory).map_err(state)?;
        fs_cache.invalidate();
        plan.view.push(Entry::private(&fs_cache.resolve(directory).map_err(state)?, access));
    }
    for (root, items) in [
        (&context.repo_state.home(), &reduction.at_home),
        (&directories.supplied, &reduction.supplied),
    ] {
        for (path, content) in items {
            make(root, path, content, directories).map_err(state)?;
        }
    }
    Ok(temporary)
}

/// Listens for the session's proxy, and tells `plan` which ports the session may use.
pub(super) fn open_network(
    admitted: &Admitted,
    layout: &HostLayout,
    plan: &mut Plan,
) -> Result<Proxy, Refusal> {
    let network = &admitted.spec().network;
    let failed = |error| Fault::new("listen for the session", error);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(failed)?;
    let address = listener.local_addr().map_err(failed)?;
    let login = format!(
        "pinfold:{}{}",
        SessionId::new().map_err(failed)?,
        SessionId::new().map_err(failed)?
    );
    let (usual, own) = (PROXY.to_string(), format!("{login}@{address}"));
    for value in plan.command.environment.values_mut() {
        value.0 =
            OsString::from_vec(replace_bytes(value.0.as_bytes(), usual.as_bytes(), own.as_bytes()));
    }

    let port = (network.rules.mode != Mode::Off).then_some(address.port());
    // Nothing can connect to port 0.
    plan.reduced = Some(Reduced { proxy_port: port.unwrap_or(0) });
    plan.seatbelt = layout.seatbelt.clone();
    if let Some(seatbelt) = &mut plan.seatbelt {
        seatbelt.proxy = port;
        seatbelt.ports = network.publications.iter().map(free_port).collect::<Result<_, _>>()?;
        if seatbelt.opens_localhost() {
            seatbelt.closed_ports = ports_of_others(address.port(), &network.rules)?;
        }
    }
    Ok(Proxy { listener, login })
}

/// The local ports that are in use, and that the session was not allowed.
fn ports_of_others(own: u16, rules: &Network) -> Result<Vec<u16>, Refusal> {
    // A list without our own port would lack others too.
    let listed = pinfold_sys::listening_ports().ok().filter(|ports| ports.contains(&own));
    let listed = listed.ok_or_else(|| {
        Refusal::new(
            "cannot use the `localhost` add-on: `netstat` does not say which ports are in use",
            "leave it out, and name each port with --publish 0.0.0.0:PORT",
        )
    })?;
    let is_allowed = |port| rules.decide(&Destination { host: Host::localhost(), port }).is_some();
    Ok(listed.into_iter().filter(|&port| port != own && !is_allowed(port)).collect())
}

/// On macOS the session listens on the host's own network, and Seatbelt cannot hold it to an address there.
fn free_port(publication: &Publication) -> Result<u16, Refusal> {
    let port = publication.port();
    // The session may connect to the port too, so nothing of the host's may have it.
    let listeners = publication.listen()?;
    if listeners.iter().all(|on| on.local_addr().is_ok_and(|at| at.ip().is_unspecified())) {
        return Ok(port);
    }
    Err(Refusal::new(
        format!("cannot keep port {port} to one address: on macOS, the session chooses"),
        format!("to accept that, write --publish 0.0.0.0:{port}"),
    ))
}

fn claim_directories(admitted: &Admitted, platform: Platform) -> TemporaryDirectories {
    let context = admitted.context();
    let of = |id: &SessionId| {
        let SessionDirectories { own, temporary, .. } =
            SessionDirectories::of(context, id.as_str(), platform);
        vec![own, temporary]
    };
    TemporaryDirectories::claim(
        admitted.id(),
        &SessionDirectories::all(context),
        of,
        admitted.store(),
    )
}

/// Puts a text or a link at `path` under `root`, where an earlier session may have left anything.
fn make(
    root: &Path,
    path: &Path,
    content: &Content,
    directories: &SessionDirectories,
) -> io::Result<()> {
    let (Some(parents), Some(name), Content::Text(_) | Content::Link(_)) =
        (path.parent(), path.file_name(), content)
    else {
        return Ok(());
    };
    let mut at = root.to_owned();
    let mut directory = Directory::reclaim(root)?;
    for parent in parents {
        if directory
            .stat(parent)?
            .is_none_or(|found| FileType::from_raw_mode(found.st_mode) != FileType::Directory)
        {
            // Another session may be doing the same. If there is no directory after this, the next step fails.
            let _ = directory.remove(parent);
            let _ = directory.create_directory(parent, 0o700);
        }
        at.push(parent);
        directory = Directory::reclaim(&at)?;
    }
    // An empty one was a mount point. One with something in it is someone's work, and stays.
    if rustix::fs::unlinkat(&directory, name, AtFlags::REMOVEDIR)
        == Err(rustix::io::Errno::NOTEMPTY)
    {
        return Ok(());
    }
    match content {
        Content::Text(text) => {
            let mode = if text.0.as_bytes().starts_with(b"#!") { 0o700 } else { 0o600 };
            directory.replace(name, &directories.relocate(text.0.as_bytes()), mode)
        }
        Content::Link(target) if directory.read_link(name).is_ok_and(|found| found == target.0) => {
            Ok(())
        }
        Content::Link(target) => {
            // There may be nothing to remove. If something stays, the link cannot be made.
            let _ = directory.remove(name);
            directory.create_link(name, Path::new(&target.0))
        }
        _ => Ok(()),
    }
}
