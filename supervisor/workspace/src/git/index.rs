//! The little that pinfold needs from git's index: nested repositories, which files are tracked, and
//! whether what is staged has changed.
//!
//! A session writes the index, so it is read as a stream, in bounded memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::as_path;
use crate::memo::Memo;
use crate::secret_files::Format;

/// The lengths of ids: SHA-1, then SHA-256.
const ID_LENGTHS: [usize; 2] = [20, 32];

const KIND_BITS: u32 = 0o170_000;
const GITLINK: u32 = 0o160_000;
const HAS_MORE_FLAGS: u16 = 0x4000;
const NAME_LENGTH_BITS: u16 = 0x0fff;
const LONGEST_NAME: u64 = 1 << 13;
const MOST_NAMES: usize = 1 << 16;
/// Two million files have fewer.
const MOST_BYTES_OF_NAMES: usize = 256 << 20;
const MOST_EXTENSIONS: usize = 32;

static SUMMARIES: Memo<Arc<Summary>> = Memo::new();

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Summary {
    /// Where `git status` enters another repository, relative to the work tree.
    pub(crate) gitlinks: Vec<PathBuf>,
    /// The id of each file whose name says that it may hold secrets.
    secret_files: BTreeMap<PathBuf, Vec<u8>>,
    /// The tracked names at the top of the work tree.
    pub(crate) top_files: BTreeSet<OsString>,
    /// Whether git might find a gitlink in it that this does not list.
    pub(crate) incomplete: bool,
    /// Whether most of it is in another file.
    is_split: bool,
}

impl Summary {
    /// Whether exactly this text is staged at `path`, with or without the line ends of Windows.
    pub(crate) fn has_secret_file(&self, path: &Path, text: &[u8]) -> bool {
        let Some(id) = self.secret_files.get(path) else { return false };
        let is_the_text = |text: &[u8]| {
            let blob = [format!("blob {}\0", text.len()).as_bytes(), text].concat();
            *id == *Sha1::digest(&blob) || *id == *Sha256::digest(&blob)
        };
        is_the_text(text)
            || is_the_text(String::from_utf8_lossy(text).replace("\r\n", "\n").as_bytes())
    }
}

/// Reads the index at a real path. One that is absent lists nothing.
pub(crate) fn summarize(path: &Path) -> Arc<Summary> {
    let read = || {
        // The index does not say how long its ids are, and the configuration that does can change.
        let scans = ID_LENGTHS.into_iter().filter_map(|id_length| {
            let mut scan = Scan::new(id_length, None);
            scan.file_and_base(path).ok().map(|()| scan.summary)
        });
        let whole = scans.reduce(|mut one, other| {
            one.gitlinks.extend(other.gitlinks);
            one
        });
        Ok(Arc::new(whole.unwrap_or(Summary { incomplete: true, ..Summary::default() })))
    };
    let summary =
        pinfold_sys::open_real_file(path).and_then(|file| SUMMARIES.get(file.as_fd(), read));
    match summary {
        Ok(summary) if summary.is_split || summary.incomplete => read().unwrap_or(summary),
        Ok(summary) => summary,
        Err(error) => Arc::new(Summary {
            incomplete: error.kind() != io::ErrorKind::NotFound,
            ..Summary::default()
        }),
    }
}

/// A hash of what is staged. Git rewrites the file whenever it has merely looked at the work tree.
pub fn staged(path: &Path) -> Option<[u8; 32]> {
    ID_LENGTHS.into_iter().find_map(|id_length| {
        let mut scan = Scan::new(id_length, Some(Sha256::new()));
        scan.file_and_base(path).ok().and(scan.staged).map(|staged| staged.finalize().into())
    })
}

/// Every file in an index, in the order of the names' bytes.
#[derive(Default)]
pub struct Tracked {
    files: Vec<TrackedFile>,
    bytes_of_names: usize,
}

pub struct TrackedFile {
    name: Box<[u8]>,
    pub mode: u32,
    pub id: Box<[u8]>,
}

impl Tracked {
    /// An index that is absent or cannot be read tracks nothing.
    pub fn read(path: &Path) -> Self {
        let read = ID_LENGTHS.into_iter().find_map(|id_length| {
            let mut scan = Scan::new(id_length, None);
            scan.tracked = Some(Self::default());
            scan.file_and_base(path).ok().and(scan.tracked)
        });
        let mut tracked = read.unwrap_or_default();
        tracked.files.sort_by(|one, other| one.name.cmp(&other.name));
        tracked
    }

    /// `path` starts at the top of the work tree.
    pub fn file(&self, path: &Path) -> Option<&TrackedFile> {
        let name = path.as_os_str().as_encoded_bytes();
        self.first_from(name).filter(|file| *file.name == *name)
    }

    pub fn has_files_in(&self, directory: &Path) -> bool {
        let prefix = [directory.as_os_str().as_encoded_bytes(), b"/"].concat();
        self.first_from(&prefix).is_some_and(|file| file.name.starts_with(&prefix))
    }

    fn first_from(&self, name: &[u8]) -> Option<&TrackedFile> {
        self.files.get(self.files.partition_point(|file| *file.name < *name))
    }

    fn add(&mut self, name: &[u8], mode: u32, id: &[u8]) -> io::Result<()> {
        self.bytes_of_names += name.len() + id.len();
        if self.bytes_of_names > MOST_BYTES_OF_NAMES {
            return Err(invalid());
        }
        self.files.push(TrackedFile { name: name.into(), mode, id: id.into() });
        Ok(())
    }
}

/// For each of some paths in the work tree, a hash of what is staged at it or within it.
pub(crate) type Fingerprints = BTreeMap<PathBuf, [u8; 32]>;

/// An entry counts for the nearest of `watched`. Returns `None` if the index cannot be read.
pub(crate) fn fingerprints<'a>(
    path: &Path,
    watched: impl Iterator<Item = &'a Path>,
) -> Option<Fingerprints> {
    let nothing_staged: Fingerprints = watched.map(|path| (path.into(), [0; 32])).collect();
    if path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
        return Some(nothing_staged);
    }
    ID_LENGTHS.into_iter().find_map(|id_length| {
        let mut scan = Scan::new(id_length, None);
        scan.fingerprints = nothing_staged.clone();
        scan.file_and_base(path).ok().map(|()| scan.fingerprints)
    })
}

struct Scan {
    id_length: usize,
    /// A split index can turn an entry of its base into a gitlink without repeating its name.
    every_name: bool,
    summary: Summary,
    staged: Option<Sha256>,
    fingerprints: Fingerprints,
    tracked: Option<Tracked>,
}

fn invalid() -> io::Error {
    io::ErrorKind::InvalidData.into()
}

impl Scan {
    fn new(id_length: usize, staged: Option<Sha256>) -> Self {
        Self {
            id_length,
            every_name: false,
            summary: Summary::default(),
            staged,
            fingerprints: Fingerprints::new(),
            tracked: None,
        }
    }

    fn file_and_base(&mut self, path: &Path) -> io::Result<()> {
        let open = |path: &Path| pinfold_sys::open_real_file(path).map(BufReader::new);
        let mut index = open(path)?;
        self.entries(&mut index)?;
        // Extensions follow, then a checksum.
        let end = index
            .get_ref()
            .metadata()?
            .len()
            .checked_sub(self.id_length as u64)
            .ok_or_else(invalid)?;
        for _ in 0..MOST_EXTENSIONS {
            if index.stream_position()? == end {
                return Ok(());
            }
            let (signature, mut length) =
                (bytes::<4>(&mut index)?, u32::from_be_bytes(bytes(&mut index)?));
            if &signature == b"link" {
                let id = &mut [0; 32][..self.id_length];
                index.read_exact(id)?;
                length = length.checked_sub(id.len() as u32).ok_or_else(invalid)?;
                let name = hex::encode(&id);
                if id.iter().any(|&byte| byte != 0) {
                    self.entries(&mut open(&path.with_file_name(format!("sharedindex.{name}")))?)?;
                }
                self.summary.is_split = true;
            }
            index.seek_relative(length.into())?;
        }
        Err(invalid())
    }

    fn entries(&mut self, index: &mut impl BufRead) -> io::Result<()> {
        let (signature, version) = (bytes::<4>(index)?, u32::from_be_bytes(bytes(index)?));
        if &signature != b"DIRC" {
            return Err(invalid());
        }
        let mut name = Vec::new();
        for _ in 0..u32::from_be_bytes(bytes(index)?) {
            // Ten numbers, of which the seventh is the mode; the id; then the flags.
            let fixed = &mut [0; 40 + 32][..40 + self.id_length];
            index.read_exact(fixed)?;
            let mode = u32::from_be_bytes([fixed[24], fixed[25], fixed[26], fixed[27]]);
            let flags = u16::from_be_bytes(bytes(index)?);
            let mut length = fixed.len() + 2;
            let mut more = [0; 2];
            if flags & HAS_MORE_FLAGS != 0 {
                index.read_exact(&mut more)?;
                length += more.len();
            }
            let kept = match version {
                4 => name.len().saturating_sub(varint(index)?),
                _ => 0,
            };
            name.truncate(kept);
            // Git goes by the length in the flags, unless it is too large for them.
            match usize::from(flags & NAME_LENGTH_BITS) {
                whole if whole < NAME_LENGTH_BITS.into() => {
                    name.resize(whole.checked_sub(kept).ok_or_else(invalid)? + kept + 1, 0);
                    index.read_exact(&mut name[kept..])?;
                }
                _ => drop(index.take(LONGEST_NAME).read_until(0, &mut name)?),
            }
            // A hole in a file reads as endless entries with no mode.
            if mode == 0 || name.pop() != Some(0) || name.len() as u64 >= LONGEST_NAME {
                return Err(invalid());
            }
            if version != 4 {
                index.read_exact(&mut [0; 7][..7 - (length + name.len()) % 8])?;
            }
            if let Some(staged) = &mut self.staged {
                [&fixed[24..28], &fixed[40..], &flags.to_be_bytes(), &more, &name, &[0]]
                    .iter()
                    .for_each(|part| staged.update(part));
            }
            if let Some(tracked) = &mut self.tracked {
                tracked.add(&name, mode, &fixed[40..])?;
            }
            self.add_to_fingerprint(&name, mode, &fixed[40..]);
            self.note(&name, mode, &fixed[40..])?;
        }
        Ok(())
    }

    fn add_to_fingerprint(&mut self, name: &[u8], mode: u32, id: &[u8]) {
        // The paths are in order, so the last one that holds the entry is the nearest. This runs for
        // every entry, and comparing bytes is much quicker than comparing components.
        let nearest = self.fingerprints.iter_mut().rfind(|(path, _)| {
            let rest = name.strip_prefix(path.as_os_str().as_encoded_bytes());
            matches!(rest, Some([] | [b'/', ..]))
        });
        if let Some((_, fingerprint)) = nearest {
            let hash = Sha256::digest([&mode.to_be_bytes(), id, name].concat());
            // A split index moves entries between its two files, so their order must not matter.
            for (byte, other) in fingerprint.iter_mut().zip(hash) {
                *byte ^= other;
            }
        }
    }

    fn note(&mut self, name: &[u8], mode: u32, id: &[u8]) -> io::Result<()> {
        let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
        let is_gitlink = mode & KIND_BITS == GITLINK;
        if name.is_empty() {
            self.every_name |= is_gitlink;
            return Ok(());
        }
        let is_for_a_summary = self.tracked.is_none();
        if is_for_a_summary
            && Format::of_path(as_path(name)).is_some()
            && self.summary.secret_files.len() < MOST_NAMES
        {
            self.summary.secret_files.insert(as_path(name).into(), id.into());
        }
        if !name.contains(&b'/') && self.summary.top_files.len() < MOST_NAMES {
            self.summary.top_files.insert(as_path(name).into());
        }
        if is_gitlink || self.every_name {
            // Git never writes such a name, but follows one that it finds.
            let strays =
                name.split(|&byte| byte == b'/').any(|part| matches!(part, b"" | b".." | b".git"));
            if (strays && is_gitlink) || self.summary.gitlinks.len() == MOST_NAMES {
                return Err(invalid());
            }
            self.summary.gitlinks.push(as_path(name).into());
        }
        Ok(())
    }
}

fn bytes<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}

/// Seven bits a byte, most significant first; each further byte also adds one.
fn varint(from: &mut impl Read) -> io::Result<usize> {
    let mut number: usize = 0;
    loop {
        let [byte] = bytes(from)?;
        number |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Ok(number);
        }
        number = number.saturating_add(1).saturating_mul(0x80);
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn repository(init: &str, then: &str) -> (tempfile::TempDir, PathBuf) {
        let top = tempfile::tempdir().unwrap();
        let script = format!(
            "git init -q {init}; mkdir a; echo 1 >.env; : >.env.empty; echo 2 >a/.env; echo 3 >a/long-name
             git add .; id=$(git hash-object .env)
             git update-index --add --cacheinfo 160000,$id,a/nested; : >later; git add -N later; {then}"
        );
        let mut shell = Command::new("sh");
        let shell = shell.args(["-ec", &script]).current_dir(&top).env("HOME", top.path());
        assert!(shell.status().unwrap().success());
        let index = top.path().canonicalize().unwrap().join(".git/index");
        (top, index)
    }

    #[test]
    fn every_form_of_index_is_read() {
        for (init, then) in [
            ("", ""),
            ("", "git update-index --index-version 4"),
            ("", "git update-index --split-index"),
            ("--object-format=sha256", ""),
            ("--object-format=sha256", "git update-index --index-version 4"),
        ] {
            let (_top, index) = repository(init, then);
            let summary = summarize(&index);
            assert!(summary.gitlinks.contains(&"a/nested".into()), "{init} {then}");
            let has = |text: &str| summary.has_secret_file("a/.env".as_ref(), text.as_bytes());
            assert!(has("2\n") && has("2\r\n") && !has("1\n"), "{init} {then}");
        }
    }

    #[test]
    fn a_gitlink_that_replaces_an_entry_of_a_split_index_is_found() {
        let replace = "git -c splitIndex.maxPercentChange=100 update-index --cacheinfo 160000,$id,a/long-name";
        let (_top, index) = repository("", &format!("git update-index --split-index; {replace}"));
        assert!(summarize(&index).gitlinks.contains(&"a/long-name".into()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..Default::default() })]
        #[test]
        fn no_index_yields_more_than_it_holds(version in 2..5_u8, rest in any::<Vec<u8>>()) {
            let index = [b"DIRC", &[0, 0, 0, version, 255, 255, 255, 255][..], &rest].concat();
            let mut scan = Scan { every_name: true, ..Scan::new(20, None) };
            prop_assert!(scan.entries(&mut index.as_slice()).is_err());
            prop_assert!(scan.summary.gitlinks.len() <= rest.len() / 62);
        }
    }
}
