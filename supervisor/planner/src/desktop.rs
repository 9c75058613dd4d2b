//! A session's stand-ins for the desktop's programs, which ask the worker for an image or to open a link.

use std::path::Path;

use pinfold_policy::{Access, Caller, Entry, FsCache, Role, SUPPLIED, Variables};
use pinfold_protocol::desktop::PROGRAMS;

use crate::program::own_program;
use crate::spec::SessionSpec;

/// No session can write any of these.
const PATH: &str = "/usr/local/bin:/usr/bin:/bin:/run/current-system/sw/bin";
const PASSED: [&str; 8] = [
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "HOME",
    "LANG",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_CURRENT_DESKTOP",
    "XDG_RUNTIME_DIR",
];

/// Gives the session its stand-ins, if the caller has a desktop. Returns the variables for the real programs.
pub(crate) fn add_stand_ins(
    spec: &mut SessionSpec,
    caller: &Caller,
    fs_cache: &FsCache<'_>,
) -> Option<Variables> {
    caller.variable("WAYLAND_DISPLAY").or(caller.variable("DISPLAY"))?;
    let program = own_program(fs_cache).ok()?;
    let directory = Path::new(SUPPLIED).join("desktop");
    let role = if program.real.starts_with(&caller.home) { Role::Personal } else { Role::System };
    spec.view.extend(
        PROGRAMS.map(|name| Entry::showing(&directory.join(name), &program, Access::Read, role)),
    );
    spec.view.sort_by(|one, other| one.at.cmp(&other.at));
    let path = spec.variables.entry("PATH".into()).or_default();
    *path = [directory.as_os_str(), path].join(":".as_ref());
    spec.variables.insert("BROWSER".into(), directory.join(PROGRAMS[0]).into());
    let passed =
        PASSED.iter().filter_map(|name| Some((name.into(), caller.variable(name)?.into())));
    Some(passed.chain([("PATH".into(), PATH.into())]).collect())
}
