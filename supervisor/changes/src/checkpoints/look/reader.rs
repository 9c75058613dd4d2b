//! Storing the files that the walk has found to be new or changed.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pinfold_policy::Size;
use pinfold_sys::Directory;
use pinfold_workspace::git::staged;
use pinfold_workspace::survey::threads;
use rustix::fs::{Mode, fchmod, fstat};

use super::walk::is_out_of_reach;
use super::{Look, Occasion, Unread, Visited};
use crate::Blob;
use crate::blob::BLOCK;
use crate::checkpoints::git_parts::Part;
use crate::checkpoints::listing::{Entry, Item, Reason};
use crate::node::{Stamp, is_absent, naming, split};

/// How many files of one directory a thread takes at once.
const AT_ONCE: usize = 64;

/// Opening a file takes about as long as copying this many bytes.
const COST_OF_A_FILE: u64 = 16 << 10;

struct Reader<'a> {
    look: &'a Look<'a>,
    /// A large file of any other size is surely new to the store.
    known_sizes: HashSet<u64>,
    room: AtomicU64,
    done: AtomicU64,
    total: u64,
}

pub(super) fn read(look: &Look<'_>, visited: &mut [Visited]) -> io::Result<()> {
    let unread = || visited.iter().flat_map(|directory| &directory.unread);
    let has_large_files = unread().any(|file| file.size > BLOCK);
    let reader = Reader {
        look,
        known_sizes: if has_large_files { look.store.large_sizes()? } else { HashSet::new() },
        room: look.room.into(),
        done: 0.into(),
        total: unread().map(cost).sum(),
    };
    // Later on, a large file that does not fit is left out, so that the others are still covered.
    let is_needed = |file: &&Unread| match look.occasion {
        Occasion::First => reader.is_new(file),
        Occasion::Later => file.size <= BLOCK,
        Occasion::BeforeUndoing => false,
    };
    let needed: u64 = unread().filter(is_needed).map(|file| file.room).sum();
    if needed > look.room {
        return Err(no_room(needed, look.room));
    }

    let jobs = visited.iter().enumerate().flat_map(|(index, directory)| {
        directory.unread.chunks(AT_ONCE).map(move |files| (index, directory, files))
    });
    let visit = |(index, directory, files), _: &mut Vec<_>, gathered: &mut Vec<_>| {
        gathered.push(reader.read_some(directory, files).map(|entries| (index, entries)));
    };
    for read in threads::share(jobs.collect(), visit).into_iter().flatten().collect::<Vec<_>>() {
        let (index, read) = read?;
        if let Some(entries) = &mut visited[index].entries {
            for (position, entry) in read {
                entries[position] = entry;
            }
        }
    }
    Ok(())
}

impl Reader<'_> {
    fn read_some(&self, visited: &Visited, files: &[Unread]) -> io::Result<Vec<(usize, Entry)>> {
        let entries = visited.entries.as_deref().unwrap_or_default();
        let mut directory = None;
        let mut read = Vec::new();
        for file in files {
            let mut entry = entries[file.position].clone();
            let path = self.look.path_of(&visited.path, &entry);
            let (parent, name) = split(&path)?;
            // Tops that are files each have a parent of their own.
            let opened = match directory.take().filter(|_| visited.within.is_some()) {
                Some(directory) => Ok(directory),
                None => Directory::open(parent),
            };
            let stored = opened.and_then(|opened| {
                let opened = self.open(directory.insert(opened), name, file, &mut entry)?;
                self.store(&opened, &path, file, &entry.item)
            });
            entry.item = match stored {
                Ok(item) => item,
                // It has just gone, or is no file any more.
                Err(error) if is_absent(&error) || error.kind() == ErrorKind::InvalidInput => {
                    Item::Passing
                }
                Err(error) if is_out_of_reach(&error) => left_out(Reason::Unreadable),
                Err(error) => return Err(naming(&path, error)),
            };
            // A change's author is told by the stamp from before the file was made readable.
            let earlier = &entries[file.position];
            if self.look.occasion == Occasion::Later && entry.item != earlier.item {
                entry = Entry { item: entry.item, ..earlier.clone() };
            }
            read.push((file.position, entry));
            let done = self.done.fetch_add(cost(file), Relaxed) + cost(file);
            if let Some(progress) = self.look.manner.progress {
                progress((done / COST_OF_A_FILE) as usize, (self.total / COST_OF_A_FILE) as usize);
            }
        }
        Ok(read)
    }

    /// A session must not hide a change by `chmod`, so such a file is readable for a moment.
    fn open(
        &self,
        directory: &Directory,
        name: &OsStr,
        file: &Unread,
        entry: &mut Entry,
    ) -> io::Result<File> {
        if file.mode & 0o400 != 0 || self.look.occasion == Occasion::First {
            return directory.open_file(name);
        }
        directory.restore_access(name, Mode::RUSR)?;
        let opened = directory.open_file(name)?;
        fchmod(&opened, Mode::from_raw_mode(fstat(&opened)?.st_mode) - Mode::RUSR)?;
        // Otherwise each look would do this again.
        entry.stamp = Stamp::of(&fstat(&opened)?);
        entry.is_settled = true;
        Ok(opened)
    }

    fn store(&self, opened: &File, path: &Path, file: &Unread, earlier: &Item) -> io::Result<Item> {
        let Look { setting, occasion, .. } = self.look;
        let Unread { mode, .. } = *file;
        let is_an_index = path.ends_with("index")
            && setting.place_of(path).is_some_and(|it| it.part == Part::Index);
        let staged = is_an_index.then(|| staged_in(opened, path)).flatten();
        if let Item::Index { blob, staged: before, .. } = *earlier
            && Some(before) == staged
            && *occasion != Occasion::BeforeUndoing
        {
            return Ok(Item::Index { mode, blob, staged: before });
        }
        Ok(match (self.store_content(opened, file)?, staged) {
            (None, _) => left_out(Reason::NoRoom),
            (Some(blob), Some(staged)) => Item::Index { mode, blob, staged },
            (Some(blob), None) => Item::File { mode, blob },
        })
    }

    /// `None` if there is no room for it.
    fn store_content(&self, opened: &File, file: &Unread) -> io::Result<Option<Blob>> {
        let Look { store, occasion, .. } = self.look;
        if file.size <= BLOCK {
            return store.add(opened).map(Some);
        }
        if !self.is_new(file)
            && let blob = Blob::of(opened)?
            && store.contains(blob)
        {
            return Ok(Some(blob));
        }
        match self.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(file.room)) {
            Ok(_) => store.add_copy(opened).map(Some),
            Err(_) if *occasion == Occasion::First => Err(no_room(self.total, self.look.room)),
            Err(_) => Ok(None),
        }
    }

    fn is_new(&self, file: &Unread) -> bool {
        file.size <= BLOCK || !self.known_sizes.contains(&file.size)
    }
}

/// `None` too if git has just put another index in the place of the one that is open.
fn staged_in(opened: &File, path: &Path) -> Option<[u8; 32]> {
    let staged = staged(path)?;
    (fstat(opened).ok()?.st_ino == rustix::fs::lstat(path).ok()?.st_ino).then_some(staged)
}

fn cost(file: &Unread) -> u64 {
    COST_OF_A_FILE + file.room
}

fn left_out(reason: Reason) -> Item {
    Item::LeftOut { reason, is_directory: false }
}

fn no_room(needed: u64, room: u64) -> io::Error {
    let [needed, room] = [needed, room].map(|bytes| Size(bytes).roughly());
    io::Error::new(
        ErrorKind::StorageFull,
        format!("it would take {needed}, and there is room for {room}"),
    )
}
