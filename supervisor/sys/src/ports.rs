//! The TCP ports on which this machine's programs listen.

use std::collections::BTreeSet;
use std::io;

#[cfg(target_os = "macos")]
pub fn listening_ports() -> io::Result<BTreeSet<u16>> {
    let listed = std::process::Command::new("/usr/sbin/netstat").args(["-anp", "tcp"]).output()?;
    Ok(String::from_utf8_lossy(&listed.stdout).lines().filter_map(port_in_netstats_line).collect())
}

#[cfg(target_os = "linux")]
pub fn listening_ports() -> io::Result<BTreeSet<u16>> {
    const LISTENING: &str = "0A";

    let table = std::fs::read_to_string("/proc/net/tcp")?
        + &std::fs::read_to_string("/proc/net/tcp6").unwrap_or_default();
    let port = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, ..] => u16::from_str_radix(local.rsplit(':').next()?, 16).ok(),
        _ => None,
    };
    Ok(table.lines().filter_map(port).collect())
}

#[cfg(any(target_os = "macos", test))]
fn port_in_netstats_line(line: &str) -> Option<u16> {
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, _, _, local, _, "LISTEN", ..] => local.rsplit('.').next()?.parse().ok(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_listener_counts() {
        let lines = [
            "tcp4  0  0  127.0.0.1.5432  *.*  LISTEN",
            "tcp46  0  0  *.3000  *.*  LISTEN",
            "tcp6  0  0  ::1.5432  ::1.50000  ESTABLISHED",
        ];
        assert_eq!(lines.map(super::port_in_netstats_line), [Some(5432), Some(3000), None]);
    }
}
