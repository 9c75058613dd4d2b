//! Before a session starts: the one conversation that its user has named, and the project's memory.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use pinfold_audit::sha256;
use pinfold_sys::{Directory, read_limited};

use super::ledger::{Carried, Ledger};
use super::lines::{Entry, lacking_in, whole_lines};
use super::{Crossing, LARGEST, conversations_in, directory_name, if_there};
use crate::command_line::CommandLine;

const RESUME: [&str; 2] = ["-r", "--resume"];

/// Claude looks at this much of the start of a conversation to list it.
const HEAD: u64 = 64 << 10;

/// So many conversations are asked where they were held.
const MOST_SAMPLED: usize = 64;

const LARGEST_NOTE: u64 = 4 << 20;

/// The conversation that a command line names.
pub(crate) enum Wanted {
    /// By its id or its title.
    Named(String),
    /// On a screen, Claude passes over those that a program has held.
    Newest {
        is_interactive: bool,
    },
    FromAList,
}

impl Wanted {
    pub(crate) fn by(line: &CommandLine<'_>) -> Option<Self> {
        if line.has(&["-c", "--continue"]) {
            return Some(Self::Newest { is_interactive: line.is_interactive() });
        }
        let named = line.values(&RESUME).pop().map(|it| Self::Named(it.to_string_lossy().into()));
        named.or(line.has(&RESUME).then_some(Self::FromAList))
    }
}

impl Crossing {
    /// Claude gives `app/api` and `app-api` one directory. Its conversations say where each was held.
    pub(super) fn other_project_of_the_same_name(&self) -> Option<String> {
        let other_than = |place: &PathBuf| {
            let name = directory_name(place);
            let directory = self.outside.join(&name).canonicalize().ok()?;
            let names = conversations_in(&Directory::open(&directory).ok()?).ok()?;
            let held_in = |name: &String| {
                whole_lines(&head_of(&directory.join(name))).find_map(|line| Entry::of(line)?.cwd)
            };
            let mut places = names.iter().take(MOST_SAMPLED).filter_map(held_in);
            // One that is gone is this project's earlier name.
            places.find(|it| {
                Path::new(it) != place
                    && directory_name(it.as_ref()) == name
                    && Path::new(it).is_dir()
            })
        };
        BTreeSet::from([&self.start, &self.main_checkout]).into_iter().find_map(other_than)
    }

    /// Returns a notice, if the user might expect more than came.
    pub(super) fn bring_in_conversation(&self, wanted: &Wanted) -> io::Result<Option<String>> {
        // The newest may be one that a lost session has left. What fails here is told at the session's end.
        let _ = self.carry_out_changes();
        // Claude finds one by its id from any directory of the project.
        if let Wanted::Named(id) = wanted
            && uuid::Uuid::try_parse(id).is_ok()
        {
            let name = format!("{id}.jsonl");
            let mut places = self.places.get().into_iter().flatten();
            let place = places.find(|place| self.outside.join(place).join(&name).is_file());
            return place.map(|place| self.copy_in(place, &name)).transpose().map(|_| None);
        }
        let place = directory_name(&self.start);
        let outside = self.outside.join(&place);
        let Some(directory) = if_there(outside.canonicalize())? else { return Ok(None) };
        let mut names = conversations_in(&Directory::open(&directory)?)?;
        let modified =
            |name: &String| directory.join(name).metadata().and_then(|it| it.modified()).ok();
        names.sort_by_cached_key(|name| std::cmp::Reverse(modified(name)));

        let found = match wanted {
            Wanted::Named(title) => {
                names.iter().find(|name| has_title(&directory.join(name), title))
            }
            Wanted::Newest { is_interactive } => names
                .iter()
                .find(|name| !is_interactive || !was_held_by_a_program(&directory.join(name))),
            Wanted::FromAList => {
                let inside =
                    self.open_inside(&place)?.map(|it| conversations_in(&it)).transpose()?;
                let inside: BTreeSet<String> = inside.into_iter().flatten().collect();
                return Ok(names.iter().any(|name| !inside.contains(name)).then(|| {
                    "Claude's list has only the conversations that sessions have had\n  \
                     for one from outside, use --continue, or --resume with its id or title"
                        .into()
                }));
            }
        };
        found.map(|name| self.copy_in(&place, name)).transpose()?;
        Ok(None)
    }

    fn copy_in(&self, place: &str, name: &str) -> io::Result<()> {
        Ledger::update(&self.state, |ledger| {
            let path = Path::new(place).join(name);
            // The user has named it, so what only the session's copy has now goes out.
            let key = format!("{place}/{name}");
            ledger.conversations.entry(key.clone()).or_default();
            if_there(self.carry_out_one(&path, ledger))?;
            let theirs = read_limited(File::open(self.outside.join(&path))?, LARGEST)?;
            let inside = self.create_inside(place)?;
            let earlier = if_there(inside.read(name.as_ref(), LARGEST))?.unwrap_or_default();
            let is_complete = lacking_in(&earlier, &theirs).is_empty();
            // Another session may be adding to it, so it is only made the newest.
            if is_complete && earlier.ends_with(b"\n") {
                return inside.open_file(name.as_ref())?.set_modified(SystemTime::now());
            }
            // Claude goes on from the last line, and only the file outside has both sides' in their order.
            let content = if is_complete {
                whole_lines(&earlier).collect::<Vec<_>>().concat()
            } else {
                [whole_lines(&theirs).collect::<Vec<_>>().concat(), lacking_in(&theirs, &earlier)]
                    .concat()
            };
            // This also makes it the newest.
            inside.replace(name.as_ref(), &content, 0o600)?;
            let carried = Carried::up_to(content.len() as u64, &content);
            ledger.conversations.insert(key, carried);
            Ok(())
        })
    }

    /// Where both sides have changed a file, the session's version gains the lines that it lacks.
    pub(super) fn bring_in_memory(&self) -> io::Result<()> {
        let place = Path::new(&directory_name(&self.main_checkout)).join("memory");
        let outside = self.outside.join(&place);
        let listing = if_there(fs::read_dir(&outside))?.into_iter().flatten().flatten();
        let files = listing.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        let mut names: BTreeSet<String> =
            files.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        Ledger::update(&self.state, |ledger| {
            names.extend(ledger.memory.keys().cloned());
            for name in names {
                let file = if_there(File::open(outside.join(&name)))?;
                let theirs = file.map(|file| read_limited(file, LARGEST_NOTE)).transpose()?;
                let (now, before) = (theirs.as_deref().map(sha256), ledger.memory.get(&name));
                if now.as_ref() == before {
                    continue;
                }
                let inside = self.create_inside(&place)?;
                let own = if_there(inside.read(name.as_ref(), LARGEST_NOTE)).map_err(|error| {
                    let path = self.private_home.join(super::PROJECTS).join(&place).join(&name);
                    io::Error::other(format!("{}: {error}", path.display()))
                })?;
                let is_as_it_came = own.as_deref().map(sha256).as_ref() == before;
                match (theirs, own) {
                    (Some(theirs), Some(own)) if !is_as_it_came => {
                        inside.replace(name.as_ref(), &joined(&own, &theirs), 0o600)?;
                    }
                    (Some(theirs), _) => inside.replace(name.as_ref(), &theirs, 0o600)?,
                    (None, _) if is_as_it_came => inside.remove(name.as_ref())?,
                    (None, _) => {}
                }
                ledger.memory.remove(&name);
                ledger.memory.extend(now.map(|hash| (name, hash)));
            }
            Ok(())
        })
    }
}

pub(super) fn joined(own: &[u8], theirs: &[u8]) -> Vec<u8> {
    let [own, theirs] = [own, theirs].map(|text| [text.trim_ascii_end(), b"\n"].concat());
    [own.clone(), lacking_in(&own, &theirs)].concat()
}

fn has_title(path: &Path, title: &str) -> bool {
    let content = File::open(path).and_then(|file| read_limited(file, LARGEST)).unwrap_or_default();
    let titles =
        whole_lines(&content).filter(|line| line.starts_with(br#"{"type":"custom-title""#));
    titles
        .last()
        .and_then(Entry::of)
        .is_some_and(|entry| entry.custom_title.as_deref() == Some(title))
}

fn was_held_by_a_program(path: &Path) -> bool {
    memchr::memmem::find(&head_of(path), br#""entrypoint":"sdk-"#).is_some()
}

/// It is empty if the file cannot be read.
fn head_of(path: &Path) -> Vec<u8> {
    let mut head = Vec::new();
    let read = File::open(path).and_then(|file| file.take(HEAD).read_to_end(&mut head));
    read.map(|_| head).unwrap_or_default()
}
