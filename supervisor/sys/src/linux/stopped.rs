//! Finding out from `/proc` whether a worker has been stopped by a signal.

use std::fs;
use std::io;

/// Every process that can be seen, of any user.
pub(crate) fn processes() -> io::Result<Vec<i32>> {
    let entries = fs::read_dir("/proc")?.flatten();
    Ok(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

/// Whether `pid` is a worker of this user's, and is stopped. A number that came from another PID
/// namespace may name any process here, which is why more than its state is checked.
pub fn is_stopped_worker(pid: i32) -> bool {
    let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let field = |name: &str| {
        let value = status.lines().find_map(|line| line.strip_prefix(name));
        value.and_then(|value| value.split_whitespace().next()).unwrap_or_default()
    };
    // A tracer's stop is `t`, and a worker under strace is often in it while it works.
    let is_stopped = field("State:") == "T";
    let is_ours = field("Uid:").parse() == Ok(rustix::process::getuid().as_raw());
    // The launcher and the inits are forks, and have the worker's command line.
    let is_fork = ["pinfold-launch", "pinfold-init"].contains(&field("Name:"));
    if !is_stopped || !is_ours || is_fork {
        return false;
    }
    let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let line = String::from_utf8_lossy(&line);
    let mut words = line.split('\0');
    words.next().is_some_and(|program| program.contains("pinfold"))
        && words.next() == Some("worker")
}
