//! The launch where there are no namespaces: Landlock and seccomp alone, and less is promised.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use nix::sys::prctl;
use pinfold_policy::{Access, Enforced, Entry, Identity, Kind, Plan, Reduced};
use pinfold_sys::open_real;
use rustix::fs::OFlags;

use super::landlock::{self, Grant, Rights};
use super::launcher::Prepared;
use super::view::DEVICES;
use super::{ProcessTree, privileges};
use crate::error::During;
use crate::init::Confined;
use crate::{LaunchError, Step, streams};

/// From these Landlock ABIs on, it covers TCP ports, and signals.
const PORTS: u32 = 4;
const SIGNALS: u32 = 6;

pub(super) fn confine(
    plan: &Plan,
    reduced: Reduced,
    prepared: &Prepared,
) -> Result<Confined, LaunchError> {
    // What the command's children leave behind becomes ours to end.
    prctl::set_child_subreaper(true).during(Step::Privileges)?;
    let mut grants =
        plan.view.iter().map(grant).collect::<io::Result<Vec<_>>>().during(Step::Directory)?;
    let kernel =
        DEVICES.map(|device| (device, Rights::Write)).into_iter().chain([("/proc", Rights::Read)]);
    for (path, rights) in kernel {
        let place = open_real(Path::new(path), OFlags::PATH).ok();
        grants.extend(place.map(|place| Grant {
            place,
            rights,
            is_directory: path == "/proc",
            sockets: false,
        }));
    }
    privileges::drop_all_but_the_bounding_set().during(Step::Privileges)?;
    let streams = streams::connect(&plan.streams).during(Step::Streams)?;
    let terminal =
        streams.terminal.as_ref().map(OwnedFd::try_clone).transpose().during(Step::Streams)?;
    grants.extend(terminal.map(|place| Grant {
        place,
        rights: Rights::Write,
        is_directory: false,
        sockets: false,
    }));
    let abi = landlock::restrict_alone(grants, reduced.proxy_port)?;
    prepared.filters.install_reduced(abi >= PORTS).during(Step::Seccomp)?;

    let mut lost = vec![
        "P1: it can tell which files exist, and see other processes' command lines",
        "P2: it can change the modes and times of your other files",
        "P3: git's hooks can be written, and a change to them is only held afterwards",
        "P7: it can kill its init, and then its processes outlive it, still confined",
    ];
    lost.insert(3, if abi >= PORTS { "P5: it can reach any host on one port, that of its proxy; what ignores the proxy has no network" } else { "P5 holds, but only because it has no network at all" });
    lost.insert(
        3,
        if abi >= SIGNALS {
            "P4: it can change the priority and the limits of your other processes"
        } else {
            "P4: it can signal your other processes"
        },
    );
    if abi < 3 {
        lost[1] = "P2: it can empty your other files, and change their modes and times";
    }
    let [layers, lost] = [vec!["capabilities", "seccomp", "landlock"], lost]
        .map(|all| all.into_iter().map(String::from).collect());
    Ok(Confined {
        enforced: Enforced { layers, landlock_abi: Some(abi), lost },
        streams,
        listeners: Vec::new(),
        process_tree: ProcessTree::Descendants,
        pid: None,
    })
}

fn grant(entry: &Entry) -> io::Result<Grant> {
    let place = open_real(&entry.at, OFlags::PATH)?;
    let Some(bind) = entry.bind() else {
        return Ok(Grant { place, rights: Rights::List, is_directory: true, sockets: false });
    };
    let found = rustix::fs::fstat(&place)?;
    if (Identity { device: found.st_dev, inode: found.st_ino }) != bind.identity {
        return Err(io::Error::other(format!("{} was replaced", entry.at.display())));
    }
    let rights = if bind.access == Access::Write { Rights::Write } else { Rights::Read };
    Ok(Grant { place, rights, is_directory: bind.kind == Kind::Directory, sockets: false })
}
