//! A cgroup for each session that has limits.
//!
//! It is made in the cgroup that was given to the worker. A worker that was given none asks systemd
//! for a scope around this one session, so that its other sessions depend on no service manager.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pinfold_policy::Limits;
use pinfold_sys::linux::cgroup;
use zbus::Variant;

use crate::error::During;
use crate::{Init, LaunchError, Limit, Step};

const PREFIX: &str = "session-";

/// The kernel's default period for a CPU quota, in microseconds.
const PERIOD: u32 = 100_000;

/// `pids.max` takes no larger number.
const MOST_PIDS: u32 = 4 << 20;

/// How long systemd may take to make a scope, and how often we look.
const INIT_TIMEOUT: (Duration, Duration) = (Duration::from_secs(25), Duration::from_millis(2));

/// A session's limits, in force. Drop it once its processes are gone.
#[derive(Debug)]
pub struct Limiter {
    cgroup: PathBuf,
    /// With a limit on memory: the cgroup above the one that we were given, and its count of kills at the start.
    outer_kills: Option<(PathBuf, u64)>,
}

impl Limiter {
    /// Call it before the command starts, on a blocking thread of a Tokio runtime.
    pub fn impose(init: &Init, session: &str, limits: &Limits) -> Result<Self, LaunchError> {
        if !cgroup::has_controllers() {
            return Err(Step::Limits.failed("this machine has no cgroup v2 controllers"));
        }
        let pid = init.pid.ok_or_else(|| Step::Limits.failed("/proc does not show the session"))?;
        let tree =
            cgroup::delegated().map_or_else(|| scope(session, pid), Ok).during(Step::Limits)?;
        let made = cgroup::child(&tree, &format!("{PREFIX}{session}")).during(Step::Limits)?;
        let outer = tree.parent().filter(|_| limits.memory.is_some());
        let outer_kills = outer.map(|outer| (outer.into(), kills_in(outer)));
        let limiter = Self { cgroup: made, outer_kills };
        let entered = cgroup::write(&limiter.cgroup, "cgroup.procs", pid);
        let imposed = entered.and_then(|()| cgroup::enable_controllers(&tree));
        // A cgroup cannot be removed with the init in it.
        imposed
            .and_then(|()| limiter.set(limits))
            .inspect_err(|_| init.kill())
            .during(Step::Limits)?;
        Ok(limiter)
    }

    fn set(&self, limits: &Limits) -> io::Result<()> {
        let set = |file: &str, value: String| {
            cgroup::write(&self.cgroup, file, value).map_err(|error| match error.kind() {
                ErrorKind::NotFound => io::Error::other(format!("you were given no {file}")),
                _ => error,
            })
        };
        if let Some(memory) = limits.memory {
            set("memory.max", memory.0.to_string())?;
            // Or a runaway would only move to swap, and take the machine down all the same.
            if self.cgroup.join("memory.swap.max").exists() {
                set("memory.swap.max", "0".into())?;
            }
        }
        if let Some(pids) = limits.pids {
            // The init is not one of the user's.
            set("pids.max", pids.get().saturating_add(1).min(MOST_PIDS).to_string())?;
        }
        if let Some(cpus) = limits.cpus {
            let quota = u64::from(cpus.hundredths()) * u64::from(PERIOD / 100);
            set("cpu.max", format!("{quota} {PERIOD}"))?;
        }
        Ok(())
    }

    /// The limits that the session has run into so far.
    pub fn reached(&self) -> Vec<Limit> {
        let counters = [
            (Limit::Memory, "memory.events", "oom "),
            (Limit::Pids, "pids.events", "max "),
            (Limit::Cpus, "cpu.stat", "nr_throttled "),
        ];
        let is_reached =
            |(limit, file, key): &(Limit, &str, &str)| match count(&self.cgroup.join(file), key) {
                Some(count) => count > 0,
                None => matches!(limit, Limit::Memory) && self.has_outer_kill(),
            };
        counters.into_iter().filter(is_reached).map(|(limit, ..)| limit).collect()
    }

    /// Out of memory, the kernel may kill the init too. Systemd then removes the empty scope with its counters, and
    /// only the cgroup above it still shows the kill.
    fn has_outer_kill(&self) -> bool {
        self.outer_kills.as_ref().is_some_and(|(outer, before)| kills_in(outer) > *before)
    }
}

/// These include the kills in the cgroups below it.
fn kills_in(cgroup: &Path) -> u64 {
    count(&cgroup.join("memory.events"), "oom_kill ").unwrap_or(0)
}

/// `None` if the file has no line that starts with `key`, or is gone.
fn count(file: &Path, key: &str) -> Option<u64> {
    fs::read_to_string(file).ok()?.lines().find_map(|line| line.strip_prefix(key)?.parse().ok())
}

impl Drop for Limiter {
    fn drop(&mut self) {
        // If it still has processes, the next worker removes it.
        let _ = fs::remove_dir(&self.cgroup);
    }
}

/// Call it as a worker starts, while root's still has its capabilities.
pub(super) fn prepare() {
    let is_root = rustix::process::geteuid().is_root();
    if is_root && cgroup::delegated().is_none() && !Path::new("/run/systemd/system").exists() {
        // If this fails, a session that asks for a limit is told.
        let _ = cgroup::delegate(0, 0);
    }
    // A worker that was killed left its sessions' cgroups. One that has processes cannot be removed.
    let left = cgroup::delegated().and_then(|tree| fs::read_dir(tree).ok());
    for entry in left.into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX) {
            let _ = fs::remove_dir(entry.path());
        }
    }
}

/// Has systemd put `pid` in a cgroup of its own, and leave what is below that to us.
fn scope(session: &str, pid: u32) -> io::Result<PathBuf> {
    let unit = format!("pinfold-{session}.scope");
    let bus = match rustix::process::geteuid().as_raw() {
        0 => "unix:path=/run/dbus/system_bus_socket".into(),
        uid => format!("unix:path=/run/user/{uid}/bus"),
    };
    let properties: Vec<(&str, Variant<'_>)> = vec![
        ("Description", format!("Pinfold session {session}").into()),
        ("PIDs", vec![pid].into()),
        ("Delegate", true.into()),
        ("CollectMode", "inactive-or-failed".into()),
    ];
    let others: Vec<(&str, Vec<(&str, Variant<'_>)>)> = Vec::new();
    let call = async {
        let bus = zbus::connection::Builder::address(&*bus).method_timeout(INIT_TIMEOUT.0);
        let name = "org.freedesktop.systemd1";
        let path = "/org/freedesktop/systemd1";
        let manager = format!("{name}.Manager");
        let body = (&unit, "fail", properties, others);
        let bus = bus.build().await?;
        bus.call_method(Some(name), path, Some(&*manager), "StartTransientUnit", &body).await
    };
    tokio::runtime::Handle::current()
        .block_on(call)
        .map_err(|error| io::Error::other(format!("systemd gave no cgroup: {error}")))?;

    let began = Instant::now();
    while began.elapsed() < INIT_TIMEOUT.0 {
        match cgroup::of(&pid.to_string())? {
            scope if scope.ends_with(&unit) => return Ok(scope),
            _ => std::thread::sleep(INIT_TIMEOUT.1),
        }
    }
    Err(io::Error::other(format!("systemd did not start {unit}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kill_is_known_after_systemd_has_removed_the_scope() {
        let slice = tempfile::tempdir().unwrap();
        let set = |kills: u64| {
            fs::write(slice.path().join("memory.events"), format!("oom 9\noom_kill {kills}\n"))
                .unwrap()
        };
        let limiter = Limiter {
            cgroup: slice.path().join("scope/session"),
            outer_kills: Some((slice.path().into(), 3)),
        };
        set(3);
        assert!(limiter.reached().is_empty());
        set(4);
        assert!(matches!(limiter.reached()[..], [Limit::Memory]));

        // While its own counters are there, a neighbour's kill does not count.
        fs::create_dir_all(&limiter.cgroup).unwrap();
        fs::write(limiter.cgroup.join("memory.events"), "oom 0\n").unwrap();
        assert!(limiter.reached().is_empty());
    }
}
