//! The machine's processes, and which of them are agents outside any session.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use pinfold_policy::profile::OTHER_AGENTS;

/// An agent that is a script runs as one of these, with its own path as the first argument.
const INTERPRETERS: [&str; 3] = ["bun", "node", "python"];

const SHELLS: [&str; 5] = ["bash", "dash", "fish", "sh", "zsh"];

#[derive(Clone)]
pub(super) struct Process {
    pub(super) pid: u32,
    parent: u32,
    pub(super) uid: u32,
    /// As the kernel reports it.
    pub(super) program: PathBuf,
    first_argument: PathBuf,
    pub(super) directory: Option<PathBuf>,
}

/// The agent that has started this hook, perhaps through a shell.
pub(super) fn caller() -> Option<Process> {
    let parent = read(std::os::unix::process::parent_id())?;
    if SHELLS.contains(&parent.name()) { read(parent.parent) } else { Some(parent) }
}

/// Each with the name of its agent. Those that an agent has started itself are left out.
pub(super) fn unconfined() -> Vec<(&'static str, Process)> {
    let all: HashMap<u32, Process> = list().into_iter().map(|it| (it.pid, it)).collect();
    let parent = |process: &&Process| all.get(&process.parent);
    let mut found = Vec::new();
    for process in all.values() {
        let Some(agent) = process.agent() else { continue };
        // What pinfold starts is in a session, or renews a login. The list was not read at one moment, so it may
        // have a circle.
        let mut above = std::iter::successors(parent(&process), parent).take(all.len());
        let is_its_own = parent(&process).and_then(Process::agent) == Some(agent);
        if !is_its_own && !above.any(|it| it.name() == "pinfold") {
            found.push((agent, process.clone()));
        }
    }
    found.sort_by_key(|(_, process)| process.pid);
    found
}

impl Process {
    fn name(&self) -> &str {
        let name = self.program.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        name.trim_end_matches(" (deleted)")
    }

    fn agent(&self) -> Option<&'static str> {
        let is_a_script = INTERPRETERS.iter().any(|it| self.name().starts_with(it));
        let path = if is_a_script { &self.first_argument } else { Path::new(self.name()) };
        // Claude's own installer names each copy for its version.
        let is_claudes = self.program.parent().is_some_and(|it| it.ends_with("claude/versions"))
            || ["claude-code/cli.js", "claude-agent-sdk/cli.js"]
                .iter()
                .any(|it| path.ends_with(it));
        let name = if is_claudes { "claude" } else { path.file_stem()?.to_str()? };
        OTHER_AGENTS.into_iter().chain(["claude"]).find(|agent| *agent == name)
    }
}

#[cfg(target_os = "linux")]
fn list() -> Vec<Process> {
    let names = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    names.filter_map(|entry| read(entry.file_name().to_str()?.parse().ok()?)).collect()
}

/// `None` if it has ended, or is the kernel's.
#[cfg(target_os = "linux")]
fn read(pid: u32) -> Option<Process> {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    let place = Path::new("/proc").join(pid.to_string());
    let status = std::fs::read(place.join("status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let number = |key: &str| {
        status
            .lines()
            .find_map(|line| line.strip_prefix(key))?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    };
    let words = std::fs::read(place.join("cmdline")).unwrap_or_default();
    let first = words.split(|byte| *byte == 0).skip(1).find(|word| !word.starts_with(b"-"));
    Some(Process {
        pid,
        parent: number("PPid:")?,
        uid: number("Uid:")?,
        program: place.join("exe").read_link().ok()?,
        first_argument: OsStr::from_bytes(first.unwrap_or_default()).into(),
        directory: place.join("cwd").read_link().ok(),
    })
}

#[cfg(target_os = "macos")]
fn list() -> Vec<Process> {
    from_ps(&["-ax"])
}

#[cfg(target_os = "macos")]
fn read(pid: u32) -> Option<Process> {
    from_ps(&["-p", &pid.to_string()]).pop()
}

/// It gives no directory, and no argument that could be told from the program's path.
#[cfg(target_os = "macos")]
fn from_ps(selection: &[&str]) -> Vec<Process> {
    let mut ps = std::process::Command::new("/bin/ps");
    let printed = ps.args(selection).args(["-o", "pid=,ppid=,uid=,comm="]).output();
    let parse = |line: &str| {
        let mut words = line.split_whitespace();
        let mut number = || words.next()?.parse().ok();
        let (pid, parent, uid) = (number()?, number()?, number()?);
        let program = words.collect::<Vec<_>>().join(" ").into();
        Some(Process { pid, parent, uid, program, first_argument: PathBuf::new(), directory: None })
    };
    String::from_utf8_lossy(&printed.map(|it| it.stdout).unwrap_or_default())
        .lines()
        .filter_map(parse)
        .collect()
}
