//! Conversations and memory, between the user's own Claude directory and the private home.
//!
//! A session never sees the user's directory. What crosses is copied, and a file outside is only ever added to.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod inward;
mod ledger;
mod lines;
mod outward;
mod renames;

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use pinfold_agent::Conversations;
use pinfold_sys::Directory;

pub(crate) use self::inward::Wanted;

const PROJECTS: &str = ".claude/projects";

/// A larger conversation does not cross.
const LARGEST: u64 = 256 << 20;

/// Claude cuts a longer name, and adds a hash.
const LONGEST_NAME: usize = 200;

pub(crate) struct Crossing {
    /// The real path of `projects` in the user's own Claude directory.
    pub(crate) outside: PathBuf,
    pub(crate) private_home: PathBuf,
    /// The repository's directory in pinfold's state.
    pub(crate) state: PathBuf,
    pub(crate) main_checkout: PathBuf,
    pub(crate) start: PathBuf,
    pub(crate) wanted: Option<Wanted>,
    /// The size and time of each conversation when it was last looked at.
    pub(crate) seen: Mutex<HashMap<PathBuf, outward::Version>>,
    /// The names under `projects` for the directories in which this project's sessions have started, this one's
    /// first. Until they are known, nothing goes out.
    pub(crate) places: OnceLock<Vec<String>>,
}

impl Conversations for Crossing {
    fn bring_in(&self) -> io::Result<Option<String>> {
        if let Some(other) = self.other_project_of_the_same_name() {
            return Ok(Some(format!(
                "no conversation or memory crosses: Claude files this directory's with those of {}\n  rename one of the two",
                pinfold_policy::printable(&other)
            )));
        }
        let known = self.follow_a_rename()?;
        let places = [&self.start].into_iter().chain(&known).map(|place| directory_name(place));
        self.places.get_or_init(|| places.collect());
        // A fault in one must not keep the others out.
        let gathered = self.gather_later_lines();
        let memory = self.bring_in_memory();
        let notice =
            self.wanted.as_ref().map(|wanted| self.bring_in_conversation(wanted)).transpose()?;
        gathered.and(memory).map(|()| notice.flatten())
    }

    fn carry_out(&self) -> io::Result<bool> {
        self.carry_out_changes()
    }
}

impl Crossing {
    /// A directory under `projects` in the private home, if it is there. No link is followed.
    fn open_inside(&self, name: impl AsRef<Path>) -> io::Result<Option<Directory>> {
        if_there(Directory::open(&self.private_home.join(PROJECTS).join(name)))
    }

    fn create_inside(&self, name: impl AsRef<Path>) -> io::Result<Directory> {
        let mut path = self.private_home.clone();
        for part in &Path::new(PROJECTS).join(name) {
            let parent = Directory::open(&path)?;
            if parent.stat(part)?.is_none() {
                parent.create_directory(part, 0o700)?;
            }
            path.push(part);
        }
        Directory::open(&path)
    }
}

fn if_there<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// The name of the directory in which Claude keeps the conversations that were held in `place`.
fn directory_name(place: &Path) -> String {
    let units: Vec<u16> = place.to_string_lossy().encode_utf16().collect();
    let plain = |unit: &u16| u8::try_from(*unit).ok().filter(u8::is_ascii_alphanumeric);
    let name: String = units.iter().map(|unit| plain(unit).map_or('-', char::from)).collect();
    if name.len() <= LONGEST_NAME {
        return name;
    }
    let hash =
        units.iter().fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add((*unit).into()));
    let rests =
        std::iter::successors(Some(hash.unsigned_abs()), |rest| (*rest >= 36).then_some(rest / 36));
    let digits: Vec<char> = rests.filter_map(|rest| char::from_digit(rest % 36, 36)).collect();
    format!("{}-{}", &name[..LONGEST_NAME], digits.iter().rev().collect::<String>())
}

/// The names of the conversations' files in a directory.
fn conversations_in(directory: &Directory) -> io::Result<Vec<String>> {
    let is_one = |name: &String| {
        name.strip_suffix(".jsonl")
            .is_some_and(|id| id.len() == 36 && uuid::Uuid::try_parse(id).is_ok())
    };
    let files = directory.entries()?.into_iter().filter(|(_, kind)| kind.is_file());
    Ok(files.filter_map(|(name, _)| name.into_string().ok()).filter(is_one).collect())
}
