//! Which files hold a repository's references, and which objects those name.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use pinfold_sys::Directory;
use rustix::fs::FileType;

use super::config;

/// In a git directory with the reftable format, this names the tables that count.
pub const TABLE_LIST: &str = "reftable/tables.list";

/// Git merges its tables long before the list is this long.
pub const LARGEST_TABLE_LIST: u64 = 64 << 10;

/// A million references take about a tenth of this.
const LARGEST_FILE: u64 = 1 << 30;

/// A session can make files without end. Git packs its references long before there are this many.
const MOST_FILES: usize = 200_000;

/// How a repository stores its objects and references, as its configuration says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Storage {
    pub has_sha256: bool,
    pub has_reftable: bool,
}

impl Storage {
    pub fn of(configuration: &[u8]) -> Self {
        let settings = config::parse(configuration).unwrap_or_default();
        let is = |name: &str, value: &[u8]| {
            let last = settings.iter().rfind(|setting| setting.is("extensions", name));
            last.is_some_and(|setting| setting.bytes() == value)
        };
        Self {
            has_sha256: is("objectformat", b"sha256"),
            has_reftable: is("refstorage", b"reftable"),
        }
    }
}

/// The names in a list of tables, without any that could lead out of their directory. Git would follow such a name.
pub fn table_names(list: &[u8]) -> impl Iterator<Item = &str> {
    let is_plain = |name: &&str| {
        name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it))
    };
    list.split(|&byte| byte == b'\n').filter_map(|line| str::from_utf8(line).ok()).filter(is_plain)
}

/// The regular files that hold references, relative to the git directory. No link is followed.
pub fn ref_files(git: &Path) -> io::Result<Vec<PathBuf>> {
    let top = Directory::open(git)?;
    let kind_of = |name: &str| {
        Ok::<_, io::Error>(top.stat(name.as_ref())?.map(|it| FileType::from_raw_mode(it.st_mode)))
    };
    let mut files = Vec::new();
    let mut pending = Vec::new();
    for name in ["HEAD", "packed-refs", "refs", "reftable"] {
        match kind_of(name)? {
            Some(FileType::RegularFile) => files.push(PathBuf::from(name)),
            Some(FileType::Directory) => pending.push(PathBuf::from(name)),
            _ => {}
        }
    }
    while let Some(within) = pending.pop() {
        let entries = match Directory::open(&git.join(&within)) {
            // Git removes a directory once it has packed the last reference in it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            opened => opened?.entries()?,
        };
        for (name, kind) in entries {
            match kind {
                FileType::Directory => pending.push(within.join(name)),
                FileType::RegularFile if !name.as_encoded_bytes().ends_with(b".lock") => {
                    files.push(within.join(name))
                }
                _ => {}
            }
        }
        if files.len() + pending.len() > MOST_FILES {
            return Err(io::Error::other("the repository has too many unpacked references"));
        }
    }
    files.sort_unstable();
    Ok(files)
}

/// The ids that `HEAD`, `packed-refs` or loose references name. It does not read a reftable.
pub fn ids_in(files: impl IntoIterator<Item = PathBuf>) -> BTreeSet<String> {
    let mut ids = BTreeSet::new();
    for file in files {
        // One that has gone was packed or removed meanwhile.
        let text = pinfold_sys::read_real(&file, LARGEST_FILE).unwrap_or_default();
        for line in text.split(|&byte| byte == b'\n') {
            let word = line.split(u8::is_ascii_whitespace).next().unwrap_or_default();
            ids.extend(str::from_utf8(word).ok().filter(|word| is_id(word)).map(String::from));
        }
    }
    ids
}

/// Whether `text` is a whole id of an object, as git prints one.
pub fn is_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64)
        && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
