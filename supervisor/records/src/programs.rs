//! The hashes of the programs that sessions run, remembered for as long as each file is unchanged.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, UNIX_EPOCH};

use pinfold_sys::lock;
use pinfold_transcript::Seal;

const FILE: &str = "programs.v1.txt";

/// A smaller program is hashed sooner than the file is read.
const WORTH_SAVING: u64 = 1 << 20;

/// A repository could hold a sparse program of any size.
const LARGEST: u64 = 2 << 30;

/// Past this many, all are forgotten.
const MOST: usize = 1024;

/// Each line has under 200 bytes.
const LARGEST_CACHE: u64 = 1 << 20;

/// A file that was changed within one tick of the kernel's clock could change again unseen.
const SETTLED: Duration = Duration::from_millis(50);

pub(crate) struct Programs {
    file: PathBuf,
    known: Mutex<HashMap<String, String>>,
}

impl Programs {
    pub(crate) fn new(state: &Path) -> Self {
        Self { file: state.join(FILE), known: Mutex::default() }
    }

    pub(crate) fn hash(&self, program: &File) -> Option<String> {
        let status = program.metadata().ok().filter(|s| s.is_file() && s.len() <= LARGEST)?;
        let (key, is_large) = (key(&status), status.len() >= WORTH_SAVING);
        if let Some(hash) = lock(&self.known).get(&key) {
            return Some(hash.clone());
        }
        let saved = is_large
            .then(|| crate::file::read_at_most(&self.file, LARGEST_CACHE).ok())
            .flatten()
            .unwrap_or_default();
        let saved = String::from_utf8_lossy(&saved);
        let recalled =
            saved.lines().find_map(|line| line.strip_prefix(&key).filter(|hash| hash.len() == 64));
        let changed = Duration::new(status.ctime() as u64, status.ctime_nsec() as u32);
        let is_settled =
            UNIX_EPOCH.elapsed().is_ok_and(|now| now > changed.saturating_add(SETTLED));
        let hash = recalled.map(String::from).or_else(|| Some(Seal::of(program).ok()?.sha256))?;
        if is_settled {
            let mut known = lock(&self.known);
            if known.len() >= MOST {
                known.clear();
            }
            if is_large && recalled.is_none() {
                let is_full = saved.lines().count() >= MOST;
                let file = File::options()
                    .create(true)
                    .write(true)
                    .append(!is_full)
                    .truncate(is_full)
                    .open(&self.file);
                // It is only a cache.
                let _ =
                    file.and_then(|mut file| file.write_all(format!("\n{key}{hash}").as_bytes()));
            }
            known.insert(key, hash.clone());
        }
        Some(hash)
    }
}

/// No process can set a file's change time.
fn key(status: &Metadata) -> String {
    let (device, inode, size) = (status.dev(), status.ino(), status.len());
    format!("{device} {inode} {size} {}.{:09} ", status.ctime(), status.ctime_nsec())
}
