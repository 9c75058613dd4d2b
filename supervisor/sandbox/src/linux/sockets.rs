//! Finding which of a session's programs has made a connection. The init does this, since only it has the
//! session's `/proc`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// The worker is waiting, and a session can have any number of descriptors.
const LONGEST_SEARCH: Duration = Duration::from_millis(300);

/// The name that the program with this local TCP port gives itself.
pub(crate) fn program_at(port: u16) -> Option<String> {
    let began = Instant::now();
    let is_in_time = || began.elapsed() < LONGEST_SEARCH;
    let tables = ["/proc/self/net/tcp", "/proc/self/net/tcp6"].into_iter().flat_map(File::open);
    let rows = tables.flat_map(|table| BufReader::new(table).lines().map_while(Result::ok));
    let socket = rows.take_while(|_| is_in_time()).find_map(|row| socket_in(&row, port))?;
    let processes = fs::read_dir("/proc").ok()?.flatten().map(|entry| entry.path());
    let owner = processes.take_while(|_| is_in_time()).find(|process| {
        let descriptors = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
        descriptors
            .take_while(|_| is_in_time())
            .any(|it| it.path().read_link().is_ok_and(|to| to == socket))
    })?;
    Some(String::from_utf8_lossy(fs::read(owner.join("comm")).ok()?.trim_ascii_end()).into())
}

/// A row has the local address and port in its second field, and the socket's inode in its tenth.
fn socket_in(row: &str, port: u16) -> Option<PathBuf> {
    let fields: Vec<&str> = row.split_whitespace().collect();
    let (_, local) = fields.get(1)?.rsplit_once(':')?;
    let inode = fields.get(9).filter(|inode| **inode != "0")?;
    (u16::from_str_radix(local, 16) == Ok(port)).then(|| format!("socket:[{inode}]").into())
}
