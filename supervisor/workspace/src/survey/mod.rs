//! One look at a whole tree, for all that depends on what lies deep in it: auto-run files, files of
//! secrets, and hard links.
//!
//! A link that is made from outside changes nothing but the file's own status. So a launch must ask for
//! every file's. A session's end needs only names, and lists only the directories that have changed.

pub mod threads;

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use pinfold_policy::Identity;
use pinfold_sys::Directory;
use rustix::fs::{FileType, Stat};
use rustix::io::Errno;

use crate::autorun::Listed;
use crate::memo::{change_time, is_settled};
use crate::names::{fold, is_package_directory};
use crate::secret_files::Format;

/// The kernel takes no path this long, but a program can get there by steps, or through a link.
const PATH_MAX: usize = nix::libc::PATH_MAX as usize;

#[derive(Default)]
pub struct Survey {
    listed: Listed,
    directories: HashMap<OsString, Seen>,
    linked: Vec<Linked>,
    closed: Vec<PathBuf>,
    too_deep: Vec<PathBuf>,
    drafts: Vec<PathBuf>,
}

/// What is to be looked at. All its paths are real.
#[derive(Clone, Debug, Default)]
pub struct Extent {
    pub tops: Vec<PathBuf>,
    /// Directories beneath those that are left out.
    pub skipped: Vec<PathBuf>,
}

/// A file's own copy has a name that begins so, until it takes the file's place.
pub const DRAFT: &str = ".pinfold-copy-";

/// One name of a file that has several.
#[derive(Clone, Debug)]
pub struct Linked {
    pub path: PathBuf,
    pub identity: Identity,
    /// How many names the file has, anywhere.
    pub names: u64,
    /// When its status last changed, since 1970.
    pub changed: Duration,
}

/// What matters of one directory.
#[derive(Clone, Default)]
struct Seen {
    /// Its inode and change time. `None` if it could have changed again within the same tick.
    stamp: Option<(u64, Duration)>,
    /// Whether it has the name of an auto-run file, or is a repository.
    is_a_site: bool,
    directories: Vec<OsString>,
    links: Vec<OsString>,
    secret_files: Vec<(OsString, Format)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Region {
    Project,
    /// Only repositories are looked for here.
    Packages,
    /// Only git's configuration is looked for here.
    Git,
}

enum Purpose<'a> {
    Everything,
    /// A directory that was closed since this time is opened again: a session must hide nothing by `chmod`.
    Sites {
        earlier: Option<&'a Survey>,
        since: Duration,
    },
}

impl Survey {
    /// Looks at every file. It changes nothing.
    pub fn take(extent: &Extent, listed: &Listed) -> io::Result<Self> {
        Self::make(extent, listed, &Purpose::Everything)
    }

    /// Looks only for what [`Self::sites`] and [`Self::links`] return. `since` is when the sessions began.
    pub fn of_sites(
        extent: &Extent,
        listed: &Listed,
        earlier: Option<&Self>,
        since: Duration,
    ) -> io::Result<Self> {
        let earlier = earlier.filter(|earlier| earlier.listed == *listed);
        Self::make(extent, listed, &Purpose::Sites { earlier, since })
    }

    /// The directories that may have an auto-run file.
    pub fn sites(&self) -> impl Iterator<Item = &Path> {
        self.directories.iter().filter(|(_, seen)| seen.is_a_site).map(|(path, _)| Path::new(path))
    }

    /// The symbolic links in the project itself.
    pub fn links(&self) -> impl Iterator<Item = PathBuf> {
        let all = self.directories.iter();
        all.flat_map(|(path, seen)| seen.links.iter().map(move |name| Path::new(path).join(name)))
    }

    pub fn linked(&self) -> &[Linked] {
        &self.linked
    }

    pub fn secret_files(&self) -> impl Iterator<Item = (PathBuf, Format)> {
        self.directories.iter().flat_map(|(path, seen)| {
            seen.secret_files
                .iter()
                .map(move |(name, format)| (Path::new(path).join(name), *format))
        })
    }

    /// The user's own directories that could not be looked into. A session could open them.
    pub(crate) fn closed(&self) -> &[PathBuf] {
        &self.closed
    }

    /// The directories under which something lies whose path is too long to be named.
    pub(crate) fn too_deep(&self) -> &[PathBuf] {
        &self.too_deep
    }

    /// What a launch left that was killed as it gave files their own copies.
    pub fn drafts(&self) -> &[PathBuf] {
        &self.drafts
    }

    fn make(extent: &Extent, listed: &Listed, purpose: &Purpose<'_>) -> io::Result<Self> {
        let not_entered: HashSet<&OsStr> =
            extent.tops.iter().chain(&extent.skipped).map(|path| path.as_os_str()).collect();
        let mut tops: Vec<&PathBuf> = extent.tops.iter().collect();
        tops.sort();
        tops.dedup();
        let region = |top: &Path| {
            if top.iter().any(|name| name == ".git") { Region::Git } else { Region::Project }
        };
        let jobs = tops.into_iter().map(|top| (top.clone(), region(top))).collect();

        let visit =
            |(path, region): (PathBuf, Region), pending: &mut Vec<_>, part: &mut Part| match part
                .look(&path, region, listed, purpose)
            {
                Ok(None) => {}
                Ok(Some(seen)) => {
                    let inner = seen.directories.iter().map(|name| (name, region.within(name)));
                    let wanted = inner.filter(|(_, region)| purpose.enters(*region));
                    let jobs = wanted.map(|(name, region)| (path.join(name), region));
                    pending
                        .extend(jobs.filter(|(path, _)| !not_entered.contains(path.as_os_str())));
                    part.directories.push((path.into(), seen));
                }
                Err(error) => {
                    let path = pinfold_policy::printable(&path.to_string_lossy());
                    part.error =
                        Some(io::Error::new(error.kind(), format!("{path:.300}: {error}")));
                }
            };
        let mut survey = Self { listed: listed.clone(), ..Self::default() };
        // A top may be one file, which was granted by name.
        for top in extent.tops.iter().filter(|_| matches!(purpose, Purpose::Everything)) {
            survey
                .linked
                .extend(rustix::fs::lstat(top).ok().and_then(|stat| Linked::of(top, &stat)));
        }
        for mut part in threads::share(jobs, visit) {
            part.error.map_or(Ok(()), Err)?;
            survey.directories.extend(part.directories);
            survey.linked.append(&mut part.linked);
            survey.closed.append(&mut part.closed);
            survey.too_deep.append(&mut part.too_deep);
            survey.drafts.append(&mut part.drafts);
        }
        survey.too_deep.sort();
        survey.too_deep.dedup();
        Ok(survey)
    }
}

impl Purpose<'_> {
    fn enters(&self, region: Region) -> bool {
        matches!(self, Self::Everything) || region != Region::Git
    }
}

impl Region {
    fn within(self, name: &OsStr) -> Self {
        match self {
            _ if name == ".git" => Self::Git,
            Self::Project if is_package_directory(name) => Self::Packages,
            _ => self,
        }
    }
}

/// What one thread has found.
#[derive(Default)]
struct Part {
    directories: Vec<(OsString, Seen)>,
    linked: Vec<Linked>,
    closed: Vec<PathBuf>,
    too_deep: Vec<PathBuf>,
    drafts: Vec<PathBuf>,
    error: Option<io::Error>,
}

impl Part {
    /// `None` if there is nothing that a session could have used there.
    fn look(
        &mut self,
        path: &Path,
        region: Region,
        listed: &Listed,
        purpose: &Purpose<'_>,
    ) -> io::Result<Option<Seen>> {
        if let Purpose::Sites { earlier: Some(earlier), .. } = purpose
            && let Some(seen) = earlier.directories.get(path.as_os_str())
            && rustix::fs::lstat(path).is_ok_and(|stat| seen.stamp == Some(stamp_of(&stat)))
        {
            return Ok(Some(seen.clone()));
        }
        let has_statuses = matches!(purpose, Purpose::Everything);
        let mut read = |directory| self.read(path, &directory, region, listed, has_statuses);
        let seen = match Directory::open(path).and_then(&mut read) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                let is_own = |stat: &Stat| stat.st_uid == rustix::process::geteuid().as_raw();
                let Some(stat) = rustix::fs::lstat(path).ok().filter(is_own) else {
                    return Ok(None);
                };
                match purpose {
                    Purpose::Sites { since, .. } if change_time(&stat) >= *since => {
                        Directory::reclaim(path).and_then(read)
                    }
                    _ => {
                        self.closed.push(path.into());
                        return Ok(None);
                    }
                }
            }
            seen => seen,
        };
        match seen {
            // It has just gone or been replaced, or its server is away.
            Err(error)
                if matches!(
                    Errno::from_io_error(&error),
                    Some(
                        Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NOTCONN | Errno::STALE
                    )
                ) =>
            {
                Ok(None)
            }
            seen => seen.map(Some),
        }
    }

    fn read(
        &mut self,
        path: &Path,
        directory: &Directory,
        region: Region,
        listed: &Listed,
        has_statuses: bool,
    ) -> io::Result<Seen> {
        // This fails if the directory may be listed and not searched.
        let own = directory.stat(".".as_ref())?.ok_or(Errno::NOENT)?;
        let stamp = is_settled(change_time(&own)).then(|| stamp_of(&own));
        let mut seen = Seen { stamp, ..Seen::default() };
        let mut has_head = false;
        let mut has_objects = false;
        for (name, kind) in directory.entries()? {
            if name.as_encoded_bytes().starts_with(DRAFT.as_bytes()) {
                self.drafts.push(path.join(&name));
            } else if has_statuses
                && kind == FileType::RegularFile
                && let Some(stat) = directory.stat(&name)?.filter(|stat| stat.st_nlink > 1)
            {
                self.linked.extend(Linked::of(&path.join(&name), &stat));
            }
            if path.as_os_str().len() + 1 + name.len() >= PATH_MAX {
                // This leaves room for the longer paths by which a mount is made.
                let outer = path.ancestors().find(|it| it.as_os_str().len() <= PATH_MAX * 3 / 4);
                self.too_deep.extend(outer.map(PathBuf::from));
                // The next survey must come to this name again.
                seen.stamp = None;
                continue;
            }
            let folded = fold(&name);
            has_head |= folded == "head";
            has_objects |= folded == "objects" || folded == "commondir";
            seen.is_a_site |= match region {
                Region::Project => folded == ".git" || listed.has_top(&folded),
                Region::Packages => folded == ".git",
                Region::Git => false,
            };
            let format = match region {
                Region::Project => Format::of(path, &folded).or(Format::among_gits_files(&folded)),
                Region::Git => Format::among_gits_files(&folded),
                Region::Packages => None,
            };
            if kind == FileType::Directory {
                seen.directories.push(name);
                continue;
            }
            if kind == FileType::Symlink && region == Region::Project {
                seen.links.push(name.clone());
            }
            seen.secret_files.extend(format.map(|format| (name, format)));
        }
        // Git takes such a directory for a repository, whatever its name.
        let is_a_repository = has_head && has_objects;
        seen.is_a_site |= is_a_repository && region != Region::Git;
        // Any file may be called `config`, and so may a branch.
        seen.secret_files.retain(|(_, format)| is_a_repository || *format != Format::GitConfig);
        Ok(seen)
    }
}

impl Linked {
    /// `None` unless it is a regular file with several names.
    #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
    fn of(path: &Path, stat: &Stat) -> Option<Self> {
        (FileType::from_raw_mode(stat.st_mode).is_file() && stat.st_nlink > 1).then(|| Self {
            path: path.into(),
            identity: Identity { device: stat.st_dev as u64, inode: stat.st_ino },
            names: stat.st_nlink as u64,
            changed: change_time(stat),
        })
    }
}

fn stamp_of(stat: &Stat) -> (u64, Duration) {
    (stat.st_ino, change_time(stat))
}

/// The present, as [`Survey::of_sites`] and [`Linked`] count time.
pub fn now() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}
