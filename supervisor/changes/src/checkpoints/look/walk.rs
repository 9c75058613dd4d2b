//! Asking for the status of every covered file, and comparing it with the earlier checkpoint's.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pinfold_policy::os_text::OsText;
use pinfold_sys::{Directory, lock};
use pinfold_workspace::survey::threads;
use rustix::fs::{FileType, Mode, Stat, fchmod, fstat};
use rustix::io::Errno;

use super::watch::{HeardIn, Listening};
use super::{Look, Occasion, Unread, Visited};
use crate::Blob;
use crate::blob::BLOCK;
use crate::checkpoints::coverage::Context;
use crate::checkpoints::git_parts::is_passing;
use crate::checkpoints::listing::{self, Entry, Item, Reason};
use crate::node::{self, Found, Stamp, Time, is_absent, naming, permissions};

/// What its owner needs of a directory to look into it.
const TO_LIST: u32 = 0o500;

struct Walk<'a> {
    look: &'a Look<'a>,
    began: Time,
    numbers: AtomicUsize,
    /// The directories that have an entry which is a top of its own, or which no session can change.
    with_exceptions: HashSet<&'a Path>,
    reopened: Mutex<Reopened>,
}

/// A directory that is yet to be visited.
struct Job {
    visited: Visited,
    stamp: Stamp,
    earlier: Option<Blob>,
    /// Its own stamp shows that no entry has come or gone.
    has_same_names: bool,
    /// Whether an entry that the kernel has reported nothing of is taken to be unchanged.
    is_glanced_at: bool,
    context: Context,
}

/// What is known of one name in a directory, with its entry in the earlier checkpoint.
enum Status<'e> {
    Gone,
    Trusted(&'e Entry),
    Found(Stat, Option<&'e Entry>),
}

/// Directories that a session had closed with `chmod`, each with that mode. They are closed again when this is
/// dropped.
#[derive(Default)]
pub(super) struct Reopened(Vec<(PathBuf, u32)>);

/// The first directory that it returns is the list of the tops.
pub(super) fn walk(look: &Look<'_>, earlier: Vec<Entry>) -> (io::Result<Vec<Visited>>, Reopened) {
    let walk = Walk {
        look,
        began: node::now(),
        numbers: AtomicUsize::new(1),
        with_exceptions: look.setting.exceptions().filter_map(Path::parent).collect(),
        reopened: Mutex::default(),
    };
    let visited = walk.visit_all(&earlier);
    (visited, std::mem::take(&mut *lock(&walk.reopened)))
}

impl Walk<'_> {
    fn visit_all(&self, earlier: &[Entry]) -> io::Result<Vec<Visited>> {
        let mut jobs = Vec::new();
        let mut tops = Visited::new(PathBuf::new(), 0, None);
        for (name, path) in self.look.setting.tops() {
            let Some(Found { directory, name: own, stat }) = Found::at(path)? else { continue };
            let found = (&directory, own, &stat);
            let before = listing::find(earlier, &name);
            let job = self.add(&mut tops, &Context::of_the_tops(), OsText(name), found, before);
            let is_a_glance = self.look.manner.listening.and_then(Listening::glanced_at).is_some();
            jobs.extend(
                job.map(|job| Job { is_glanced_at: is_a_glance && job.is_the_same(before), ..job }),
            );
        }
        let visit = |job: Job, jobs: &mut Vec<Job>, gathered: &mut Vec<io::Result<Visited>>| {
            let path = job.visited.path.clone();
            gathered.push(self.visit(job, jobs).map_err(|error| naming(&path, error)));
        };
        let visited = threads::share_sparing(self.look.manner.spared_cores, jobs, visit);
        [Ok(tops)].into_iter().chain(visited.into_iter().flatten()).collect()
    }

    fn visit(&self, job: Job, jobs: &mut Vec<Job>) -> io::Result<Visited> {
        let Job { mut visited, stamp, earlier, has_same_names, is_glanced_at, mut context } = job;
        let heard = self.look.manner.listening.and_then(|it| it.heard_in(&visited.path));
        let before = match earlier.map(|listing| listing::load(self.look.store, listing)) {
            // Another session's listings only save time, and may have expired.
            Some(Err(_)) if self.look.occasion == Occasion::First => None,
            loaded => loaded.transpose()?,
        };
        let has_same_names = has_same_names && before.is_some();
        let earlier = earlier.filter(|_| before.is_some());
        let before = before.unwrap_or_default();

        let is_trusted = |name: &OsStr| is_glanced_at && !heard.is_some_and(|it| it.concerns(name));

        let listed = Directory::open(&visited.path).and_then(|directory| {
            if let Some(listening) = self.look.manner.listening {
                listening.enter(&directory, &visited.path, has_same_names);
            }
            // A name may have come since the first stamp, and before the watch.
            let now = Stamp::of(&fstat(&directory)?);
            visited.has_moved = now.inode() != stamp.inode();
            let mut names: Vec<OsText> = if has_same_names && now == stamp {
                before.iter().map(|entry| entry.name.clone()).collect()
            } else {
                directory.entries()?.into_iter().map(|(name, _)| OsText(name)).collect()
            };
            names.sort_unstable();
            let statuses = names.iter().map(|name| match listing::find(&before, &name.0) {
                Some(earlier) if is_trusted(&name.0) && !visited.has_moved => {
                    Ok(Status::Trusted(earlier))
                }
                earlier => Ok(directory
                    .stat(&name.0)?
                    .map_or(Status::Gone, |stat| Status::Found(stat, earlier))),
            });
            Ok((statuses.collect::<io::Result<Vec<_>>>()?, names, directory))
        });
        let (statuses, names, directory) = match listed {
            Ok(listed) => listed,
            Err(error) if is_absent(&error) => return Ok(Visited { has_moved: true, ..visited }),
            Err(error) if is_out_of_reach(&error) => {
                return Ok(Visited { entries: None, ..visited });
            }
            Err(error) => return Err(error),
        };

        let has_entry = |wanted: &str| names.binary_search(&wanted.into()).is_ok();
        context.enter(&visited.path, has_entry);
        for (name, status) in names.iter().zip(statuses) {
            match status {
                Status::Gone => {}
                Status::Trusted(earlier) => {
                    visited.entries.get_or_insert_default().push(earlier.clone())
                }
                Status::Found(stat, earlier) => {
                    let found = (&directory, name.0.as_os_str(), &stat);
                    let job = self.add(&mut visited, &context, name.clone(), found, earlier);
                    // A directory that has itself changed may be another, or may have been away.
                    let is_on_the_way =
                        |heard: &HeardIn| is_glanced_at && !heard.has_changed(&name.0);
                    jobs.extend(job.map(|job| Job {
                        is_glanced_at: heard.is_some_and(is_on_the_way) && job.is_the_same(earlier),
                        ..job
                    }));
                }
            }
        }
        let is_unchanged = visited.unread.is_empty() && visited.entries.as_ref() == Some(&before);
        Ok(Visited { listing: earlier.filter(|_| is_unchanged), ..visited })
    }

    /// Gives `visited` its next entry. Returns the job of visiting that, if it is a directory that is covered.
    fn add(
        &self,
        visited: &mut Visited,
        context: &Context,
        name: OsText,
        (directory, own_name, stat): (&Directory, &OsStr, &Stat),
        earlier: Option<&Entry>,
    ) -> Option<Job> {
        let Visited { path: outer, number, entries: Some(entries), unread, .. } = visited else {
            return None;
        };
        let mut job = None;
        let stamp = Stamp::of(stat);
        let is_settled = stamp.settles_at() < self.began;
        let mut entry = Entry { name, stamp, is_settled, item: Item::Passing };
        let path = || self.look.path_of(outer, &entry);
        let is_an_exception = || self.look.setting.exceptions().any(|it| it == path());
        let kind = FileType::from_raw_mode(stat.st_mode);
        let mode = permissions(stat);
        let size = stat.st_size as u64;
        let is_unchanged = earlier.is_some_and(|it| it.is_settled && it.stamp == stamp);
        // What a session finds left out stays so. Otherwise it would seem to have made it.
        let left_out = earlier
            .filter(|it| {
                self.look.occasion != Occasion::First && it.is_directory() == kind.is_dir()
            })
            .and_then(Entry::left_out);

        entry.item = match kind {
            _ if context.is_gits && is_passing(own_name) => Item::Passing,
            _ if self.with_exceptions.contains(outer.as_path()) && is_an_exception() => {
                Item::Passing
            }
            FileType::Directory => {
                let path = path();
                let known = earlier.and_then(|earlier| match earlier.item {
                    Item::Directory { listing, coverage, .. } => Some((listing, coverage)),
                    _ => None,
                });
                let coverage = match (left_out, known) {
                    (Some(reason), _) => Err(reason),
                    // Nor can a session hide its changes behind a rule of its own.
                    (_, Some((_, coverage))) if self.look.occasion != Occasion::First => {
                        Ok(coverage)
                    }
                    _ => context.of_directory(&path),
                };
                match coverage {
                    Err(reason) => Item::LeftOut { reason, is_directory: true },
                    Ok(coverage) => {
                        self.reopen(directory, own_name, stat, &path);
                        let context =
                            context.within(coverage, self.look.setting.is_a_git_directory(&path));
                        let within = Some((*number, entries.len()));
                        let earlier = known.map(|(listing, _)| listing);
                        let visited =
                            Visited::new(path, self.numbers.fetch_add(1, Relaxed), within);
                        job = Some(Job {
                            visited,
                            stamp,
                            earlier,
                            has_same_names: is_unchanged,
                            is_glanced_at: false,
                            context,
                        });
                        Item::Directory {
                            mode,
                            listing: earlier.unwrap_or_else(listing::empty),
                            coverage,
                        }
                    }
                }
            }
            FileType::RegularFile => {
                let stored = earlier.filter(|it| it.item.content().is_some_and(|it| self.has(it)));
                let is_too_large = context.may_leave_out(size)
                    && (stored.is_none() || !is_unchanged || self.look.occasion == Occasion::First)
                    && !context.covers_file(&path(), size);
                if let Some(reason) = left_out.or(is_too_large.then_some(Reason::IgnoredAndLarge)) {
                    Item::LeftOut { reason, is_directory: false }
                } else if let Some(stored) =
                    stored.filter(|it| self.stands(it, is_unchanged, context, stat))
                {
                    entry = stored.clone();
                    entry.item
                } else {
                    let room =
                        if size <= BLOCK { size } else { size.min(stat.st_blocks as u64 * 512) };
                    unread.push(Unread { position: entries.len(), mode, size, room });
                    stored.map_or(Item::Passing, |stored| stored.item.clone())
                }
            }
            FileType::Symlink => match earlier.filter(|_| is_unchanged).map(|it| &it.item) {
                Some(link @ Item::Link(_)) => link.clone(),
                // It has gone again if it cannot be read.
                _ => directory
                    .read_link(own_name)
                    .map_or(Item::Passing, |it| Item::Link((&it).into())),
            },
            _ => Item::Special,
        };
        entries.push(entry);
        job
    }

    /// What this session has stored is there. What another has may have expired.
    fn has(&self, content: Blob) -> bool {
        self.look.occasion != Occasion::First || self.look.store.contains(content)
    }

    /// Whether a file need not be read again.
    fn stands(&self, earlier: &Entry, is_unchanged: bool, context: &Context, stat: &Stat) -> bool {
        if self.look.occasion == Occasion::BeforeUndoing {
            return is_unchanged && !matches!(earlier.item, Item::Index { .. });
        }
        // Git touches a pack whenever it is given an object that is already there. A pack's name stands for
        // its content, so the stored one stays the right one. The entry keeps its old stamp, and an undo checks.
        let is_a_touched_pack = || {
            context.is_gits
                && earlier.name.0.as_encoded_bytes().ends_with(b".pack")
                && earlier.stamp.inode() == stat.st_ino
                && earlier.item.content().is_some_and(|it| it.size == stat.st_size as u64)
        };
        is_unchanged || is_a_touched_pack()
    }

    /// A session must not hide a change by `chmod`. What was closed before it began stays closed.
    fn reopen(&self, directory: &Directory, name: &OsStr, stat: &Stat, path: &Path) {
        let mode = permissions(stat);
        if mode & TO_LIST != TO_LIST
            && self.look.occasion != Occasion::First
            && directory.restore_access(name, Mode::from_raw_mode(TO_LIST as _)).is_ok()
        {
            lock(&self.reopened).0.push((path.into(), mode));
        }
    }
}

impl Job {
    /// Whether `earlier` is an entry for this very directory.
    fn is_the_same(&self, earlier: Option<&Entry>) -> bool {
        earlier.is_some_and(|it| it.stamp.inode() == self.stamp.inode())
    }
}

impl Visited {
    fn new(path: PathBuf, number: usize, within: Option<(usize, usize)>) -> Self {
        Self {
            path,
            number,
            within,
            entries: Some(Vec::new()),
            listing: None,
            unread: Vec::new(),
            has_moved: false,
        }
    }
}

impl Drop for Reopened {
    fn drop(&mut self) {
        for (path, mode) in self.0.iter().rev() {
            // If this fails, its owner may list it, which is the lesser harm.
            let _ = Directory::open(path).and_then(|directory| {
                let stat = fstat(&directory)?;
                if permissions(&stat) == mode | TO_LIST {
                    let taken = Mode::from_raw_mode((TO_LIST & !mode) as _);
                    fchmod(directory, Mode::from_raw_mode(stat.st_mode) - taken)?;
                }
                Ok(())
            });
        }
    }
}

/// It is closed to this user, too deep for any path to name, or its server is away.
pub(super) fn is_out_of_reach(error: &io::Error) -> bool {
    error.kind() == ErrorKind::PermissionDenied
        || matches!(
            Errno::from_io_error(error),
            Some(Errno::NAMETOOLONG | Errno::NOTCONN | Errno::STALE)
        )
}
