//! Copies what is said in sessions to where Claude and its SDKs look outside.

use std::ffi::OsStr;
use std::fs::{DirBuilder, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::SystemTime;

use pinfold_sys::{Directory, lock, read_limited};

use super::ledger::{Carried, Ledger, TAIL};
use super::lines::{fit_to_leave, lacking_in, whole_lines};
use super::{Crossing, LARGEST, conversations_in, directory_name};

/// A file's size, and the seconds and nanoseconds of its last change.
pub(crate) type Version = (i128, i128, i128);

/// The most that one look deals with. Sparse files cost a session nothing, and its end waits for a look.
const MOST_FILES: usize = 5000;
const MOST_BYTES: i128 = 2 * LARGEST as i128;

impl Crossing {
    /// Returns whether anything had changed. One conversation that fails stops no other, and is tried again later.
    pub(super) fn carry_out_changes(&self) -> io::Result<bool> {
        let mut seen = lock(&self.seen);
        let mut changed = Vec::new();
        for place in self.places_inside()? {
            let Some(directory) = self.open_inside(&place)? else { continue };
            for name in conversations_in(&directory)? {
                let Some(stat) = directory.stat(name.as_ref())? else { continue };
                let version =
                    (stat.st_size.into(), stat.st_mtime.into(), stat.st_mtime_nsec.into());
                let path = Path::new(&place).join(&name);
                if seen.get(&path) != Some(&version) {
                    changed.push((path, version));
                }
            }
        }
        if changed.is_empty() {
            return Ok(false);
        }
        changed.sort_by_key(|(_, (size, ..))| *size);
        Ledger::update(&self.state, |ledger| {
            let mut result = Ok(true);
            let mut bytes = 0;
            for (count, (path, version)) in changed.into_iter().enumerate() {
                let carried = ledger.conversations.get(&*path.to_string_lossy());
                if carried.is_none_or(|carried| i128::from(carried.length) != version.0) {
                    bytes += version.0.min(LARGEST.into());
                }
                if count == MOST_FILES || bytes > MOST_BYTES {
                    return Err(io::Error::other("there are too many to copy at once"));
                }
                match self.carry_out_one(&path, ledger) {
                    Ok(()) => drop(seen.insert(path, version)),
                    Err(error) => {
                        result = Err(io::Error::other(format!("{}: {error}", path.display())));
                    }
                }
            }
            result
        })
    }

    /// Those of this project's own directories, and of the work trees that Claude makes. With any other name, a session
    /// could plant a conversation in another project.
    fn places_inside(&self) -> io::Result<Vec<String>> {
        let Some(own) = self.places.get() else { return Ok(Vec::new()) };
        let of_work_trees = directory_name(&self.main_checkout.join(".claude/worktrees/"));
        let Some(projects) = self.open_inside("")? else { return Ok(Vec::new()) };
        let directories = projects.entries()?.into_iter().filter(|(_, kind)| kind.is_dir());
        let names = directories.filter_map(|(name, _)| name.into_string().ok());
        Ok(names.filter(|name| own.contains(name) || name.starts_with(&of_work_trees)).collect())
    }

    /// `path` is relative to `projects`.
    pub(super) fn carry_out_one(&self, path: &Path, ledger: &mut Ledger) -> io::Result<()> {
        let (place, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
        let Some(directory) = self.open_inside(place)? else { return Ok(()) };
        let key = path.to_string_lossy().into_owned();
        let target = self.outside.join(path);
        let is_outside = target.try_exists()?;
        let carried = match ledger.conversations.get(&key) {
            Some(carried) => carried.clone(),
            // It is the user's own, and they have not named it.
            None if is_outside => return Ok(()),
            None => Carried::default(),
        };
        let Some(news) = News::read(&directory, name, &carried, is_outside)? else { return Ok(()) };
        ledger.conversations.insert(key.clone(), carried);
        append(&target, &news)?;
        ledger.conversations.insert(key, news.carried);
        Ok(())
    }
}

/// What a conversation has gained.
struct News {
    lines: Vec<u8>,
    /// Whether the lines are the whole file, of which some may be outside already.
    is_whole: bool,
    modified: SystemTime,
    carried: Carried,
}

impl News {
    fn read(
        directory: &Directory,
        name: &OsStr,
        carried: &Carried,
        is_outside: bool,
    ) -> io::Result<Option<Self>> {
        let mut file = directory.open_file(name)?;
        let status = file.metadata()?;
        if status.len() > LARGEST {
            return Err(io::Error::other(format!("it is larger than {} MiB", LARGEST >> 20)));
        }
        let mut tail = vec![0; carried.length.min(TAIL as u64) as usize];
        let tail_start = carried.length - tail.len() as u64;
        let has_only_grown = file.read_exact_at(&mut tail, tail_start).is_ok()
            && Carried::up_to(carried.length, &tail) == *carried;
        // So one that was removed outside comes back only if it goes on.
        if has_only_grown && status.len() == carried.length {
            return Ok(None);
        }
        let is_whole = !(has_only_grown && is_outside);
        let (start, known) = if is_whole { (0, 0) } else { (tail_start, tail.len()) };
        let mut content = Vec::new();
        file.seek(SeekFrom::Start(start))?;
        file.take(LARGEST).read_to_end(&mut content)?;
        content.truncate(memchr::memrchr(b'\n', &content).map_or(0, |last| last + 1));

        let new = whole_lines(content.get(known..).unwrap_or_default());
        let lines = new.filter_map(fit_to_leave).collect::<String>().into_bytes();
        let carried = Carried::up_to(start + content.len() as u64, &content);
        let modified = status.modified()?.min(SystemTime::now());
        Ok(Some(Self { lines, is_whole, modified, carried }))
    }
}

fn append(target: &Path, news: &News) -> io::Result<()> {
    if news.lines.is_empty() {
        return Ok(());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(target.parent().unwrap_or(target))?;
    let mut file = File::options().read(true).append(true).create(true).mode(0o600).open(target)?;
    let before = file.metadata()?;
    let mut last = [b'\n'];
    if let Some(end) = before.len().checked_sub(1) {
        file.read_exact_at(&mut last, end)?;
    }
    let lines = match news.is_whole {
        true => &lacking_in(&read_limited(file.try_clone()?, LARGEST)?, &news.lines),
        false => &news.lines,
    };
    // A line that was torn, as by a full disk, must not spoil the next.
    let separator: &[u8] = if last == *b"\n" { b"" } else { b"\n" };
    file.write_all(&[separator, lines].concat())?;
    // `--continue` goes by this time.
    let earlier = before.modified().ok().filter(|_| before.len() > 0);
    file.set_modified(earlier.map_or(news.modified, |earlier| earlier.max(news.modified)))
}
