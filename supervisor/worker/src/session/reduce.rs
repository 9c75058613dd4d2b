//! Laying out a session that has no namespaces, in directories of the host's: a reduced one on
//! Linux, and every one on macOS.

use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use pinfold_egress::PROXY;
use pinfold_policy::network::Mode;
use pinfold_policy::seatbelt::Seatbelt;
use pinfold_policy::{Access, Content, Entry, FsCache, Reduced, Reduction, Refusal, SUPPLIED};
use pinfold_sys::Directory;
use rustix::fs::{AtFlags, FileType};

use crate::blueprint::{Blueprint, Site, make_private};
use crate::records::{SessionId, Store};
use crate::seatbelt;

/// Without a namespace, root's session is still the owner of root's files.
pub(super) const LOST_BY_ROOT: &str = "as root: it can read root's private files in /opt and /usr, and open any of root's files to others by changing its mode; run as another user";

/// A session's temporary directories. Dropping it removes them.
pub(super) struct Scratch(Vec<PathBuf>);

impl Drop for Scratch {
    fn drop(&mut self) {
        self.0.iter().for_each(|directory| drop(std::fs::remove_dir_all(directory)));
    }
}

/// What a session has in the place of namespaces.
#[derive(Default)]
pub(super) struct LaidOut {
    pub(super) reduced: Option<Reduced>,
    pub(super) seatbelt: Option<Seatbelt>,
    pub(super) scratch: Option<Scratch>,
    pub(super) proxy: Option<TcpListener>,
}

/// Changes the blueprint to suit, and adds the listener for its proxy.
pub(super) fn lay_out(
    blueprint: &mut Blueprint,
    site: &Site,
    id: &SessionId,
    store: &Store,
    fs_cache: &FsCache<'_>,
) -> Result<LaidOut, Refusal> {
    if let Some(feature) = blueprint.needs_mounts {
        return Err(Refusal::new(
            format!("{feature} needs mounts, and this session can have none"),
            "run on Linux, where `pinfold doctor` finds namespaces",
        ));
    }
    let state = |error: io::Error| site.repository.refusal(error);
    let all = site.repository.directory.join("scratch");
    let directories = |id: &SessionId| {
        let apart = seatbelt::IS_USED.then(|| seatbelt::temporary(&site.caller, id.as_str()));
        (all.join(id.as_str()), apart)
    };
    let (own, apart) = directories(id);
    if let Some(parent) = apart.as_deref().and_then(Path::parent) {
        make_private(parent, site.caller.account.uid).map_err(|why| {
            Refusal::new(format!("cannot use {}: {why}", parent.display()), "have it removed")
        })?;
    }
    let scratch_of = |(own, apart)| Scratch([own].into_iter().chain::<Option<_>>(apart).collect());
    let left = std::fs::read_dir(&all).into_iter().flatten().flatten();
    left.filter_map(|entry| SessionId::parse(entry.file_name().to_str()?))
        .filter(|id| store.read(id).is_ok_and(|record| record.end.is_some()))
        .for_each(|id| drop(scratch_of(directories(&id))));

    let (scratch, home) = (scratch_of(directories(id)), site.repository.home());
    let (temporary, supplied) = (apart.unwrap_or_else(|| own.join("tmp")), own.join("supplied"));
    let (reduction, mut seatbelt) = reduce(blueprint, site, [&temporary, &supplied], fs_cache)?;
    let moved = |text: &[u8]| replace(text, SUPPLIED.as_bytes(), supplied.as_os_str().as_bytes());
    blueprint.view = reduction.grants;
    // In a session with namespaces, these links would lead to themselves.
    let made = reduction.at_home.iter().map(|(path, _)| path.into());
    site.repository.remember(|memory| memory.mount_points.extend(made)).map_err(state)?;
    for (directory, access) in [(&temporary, Access::Write), (&supplied, Access::Read)] {
        std::fs::create_dir_all(directory).map_err(state)?;
        fs_cache.invalidate();
        blueprint.view.push(Entry::private(&fs_cache.resolve(directory).map_err(state)?, access));
    }
    for (root, items) in [(&home, reduction.at_home), (&supplied, reduction.supplied)] {
        items
            .into_iter()
            .try_for_each(|(path, content)| make(root, &path, content, &moved))
            .map_err(state)?;
    }

    let proxy = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .and_then(|proxy| Ok((proxy.local_addr()?, proxy)));
    let (address, proxy) = proxy.map_err(|error| {
        Refusal::new(format!("cannot listen for the session: {error}"), "try again")
    })?;
    let password = [SessionId::new().map_err(state)?, SessionId::new().map_err(state)?]
        .map(String::from)
        .concat();
    let exposed = format!("pinfold:{password}@{address}");
    blueprint.egress.login = Some(format!("pinfold:{password}"));
    blueprint.variables.retain(|name, _| !name.eq_ignore_ascii_case("NO_PROXY"));
    for value in blueprint.variables.values_mut() {
        let text =
            replace(&moved(value.as_bytes()), PROXY.to_string().as_bytes(), exposed.as_bytes());
        *value = OsString::from_vec(text);
    }
    let places = [("HOME", &home), ("TMPDIR", &temporary), ("XDG_RUNTIME_DIR", &temporary)];
    blueprint.variables.extend(places.map(|(name, path)| (name.into(), path.into())));

    if seatbelt.is_some() {
        seatbelt::add_variables(&home, &temporary, &mut blueprint.variables);
    } else {
        // They speak of what is hidden.
        blueprint.notices.retain(|notice| !notice.contains(" is hidden, "));
    }
    let unguarded: Vec<String> =
        reduction.unguarded.iter().take(10).map(|path| site.caller.show(path)).collect();
    if !unguarded.is_empty() {
        blueprint.notices.push(format!("this session can read and write {}", unguarded.join(", ")));
    }
    let port = (blueprint.egress.network.mode != Mode::Off).then_some(address.port());
    seatbelt.iter_mut().for_each(|seatbelt| seatbelt.proxy = port);
    // Nothing can connect to port 0.
    let reduced = Some(Reduced { proxy_port: port.unwrap_or(0) });
    Ok(LaidOut { reduced, seatbelt, scratch: Some(scratch), proxy: Some(proxy) })
}

/// `own` are the directories for its temporary files, and for those that it is supplied.
fn reduce(
    blueprint: &mut Blueprint,
    site: &Site,
    own: [&Path; 2],
    fs_cache: &FsCache<'_>,
) -> Result<(Reduction, Option<Seatbelt>), Refusal> {
    if seatbelt::IS_USED {
        let (mut seatbelt, grants) = seatbelt::draw(blueprint, site, own, fs_cache)?;
        let ports = blueprint.publications.drain(..).map(|wanted| seatbelt::port(&wanted));
        seatbelt.ports = ports.collect::<Result<_, _>>()?;
        return Ok((Reduction::with_grants(&blueprint.view, grants), Some(seatbelt)));
    }
    if !blueprint.publications.is_empty() {
        return Err(no_ports());
    }
    let is_root = site.caller.account.uid == 0;
    Ok((Reduction::of(&blueprint.view, is_root, &site.places, fs_cache)?, None))
}

pub(super) fn no_ports() -> Refusal {
    if seatbelt::IS_USED {
        return Refusal::new(
            "on macOS, a session cannot be given a port once it has started",
            "start one with --publish 0.0.0.0:PORT",
        );
    }
    Refusal::new(
        "a session with no namespaces cannot listen on a port",
        "run where `pinfold doctor` finds namespaces",
    )
}

/// Puts a text or a link at `path` under `root`, where an earlier session may have left anything.
fn make(
    root: &Path,
    path: &Path,
    content: Content,
    moved: &dyn Fn(&[u8]) -> Vec<u8>,
) -> io::Result<()> {
    let (Some(parents), Some(name), Content::Text(_) | Content::Link(_)) =
        (path.parent(), path.file_name(), &content)
    else {
        return Ok(());
    };
    let (mut at, mut directory) = (root.to_owned(), Directory::reclaim(root)?);
    for parent in parents {
        if directory
            .stat(parent)?
            .is_none_or(|found| FileType::from_raw_mode(found.st_mode) != FileType::Directory)
        {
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
            directory.replace(name, &moved(text.0.as_bytes()), mode)
        }
        Content::Link(target) if directory.read_link(name).is_ok_and(|found| found == target.0) => {
            Ok(())
        }
        Content::Link(target) => {
            let _ = directory.remove(name);
            directory.create_link(name, Path::new(&target.0))
        }
        _ => Ok(()),
    }
}

fn replace(text: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let (mut replaced, mut from) = (Vec::new(), 0);
    for at in memchr::memmem::find_iter(text, old) {
        replaced.extend([&text[from..at], new].concat());
        from = at + old.len();
    }
    [&replaced, &text[from..]].concat()
}
