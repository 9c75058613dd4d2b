//! Finding the commits and tags that a session has made without a signature.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use pinfold_sys::Directory;
use pinfold_workspace::autorun::Repository;
use pinfold_workspace::git::Unsigned;
use pinfold_workspace::git::refs::is_id;

use super::{Git, Mirror, Runner};
use crate::node::{Found, TICK, Time, change_time, nanoseconds};

/// More than this many are not counted.
const MOST_COMMITS: &str = "--max-count=1000";

/// Where a session's git has written, on the host. Under review that is not the repository itself.
pub struct Written {
    pub references: Repository,
    /// The directories of objects that it has added to.
    pub objects: Vec<PathBuf>,
}

#[derive(Default)]
pub struct NotSigned {
    /// Their ids, the newest first.
    pub commits: Vec<String>,
    pub tags: Vec<String>,
}

struct Commit {
    id: String,
    committer: Vec<u8>,
}

impl NotSigned {
    /// Those that have been made since `began`. Git is run only if there are new objects. Its files go in `scratch`.
    pub fn since(
        began: SystemTime,
        wanted: &Unsigned,
        written: &Written,
        git: Option<&Git>,
        scratch: &Path,
    ) -> io::Result<Self> {
        // The kernel's clock for files is up to half of this behind.
        let began = began.duration_since(UNIX_EPOCH).unwrap_or_default().saturating_sub(TICK / 2);
        if !written.objects.iter().any(|objects| has_changed(objects, nanoseconds(began))) {
            return Ok(Self::default());
        }
        let directory = tempfile::tempdir_in(scratch)?;
        let mirror = Mirror::create(directory.path(), Mirror::storage_of(&wanted.repository)?)?;
        let own_objects = wanted.repository.common.join("objects");
        let objects = written.objects.iter().chain([&own_objects]).map(PathBuf::as_path);
        mirror.borrow_objects(&Vec::from_iter(objects))?;
        mirror.copy_references(&written.references)?;
        let runner = mirror.runner(&Git::or_the_systems(git)?);

        // Git's times are whole seconds. A loose object says more exactly when it was made.
        let is_older = |id: &str| {
            let made = written.objects.iter().chain([&own_objects]).find_map(|objects| {
                let path = objects.join(id.get(..2)?).join(id.get(2..)?);
                Some(change_time(&Found::at(&path).ok()??.stat))
            });
            made.is_some_and(|made| made < nanoseconds(began))
        };
        let mut found = Self::default();
        if wanted.commits {
            found.commits = own_commits(&runner, began.as_secs(), wanted.email.as_deref())?;
            found.commits.retain(|id| !is_older(id));
        }
        if wanted.tags {
            let tags = unsigned_tags(&runner, began.as_secs())?.into_iter();
            found.tags = tags.filter(|(id, _)| !is_older(id)).map(|(_, name)| name).collect();
        }
        Ok(found)
    }
}

/// Whether a file has been added to `objects`, or to one of the directories that git keeps in it.
fn has_changed(objects: &Path, since: Time) -> bool {
    let Ok(directory) = Directory::open(objects) else { return false };
    let mut names = (0..=u8::MAX).map(|byte| format!("{byte:02x}")).chain(["pack".into()]);
    names.any(|name| {
        directory.stat(name.as_ref()).is_ok_and(|it| it.is_some_and(|it| change_time(&it) >= since))
    })
}

/// One that a remote has, and that has another committer, was fetched.
fn own_commits(runner: &Runner, since: u64, email: Option<&[u8]>) -> io::Result<Vec<String>> {
    let everywhere = ["--exclude=refs/stash", "--exclude=refs/notes/*", "--all"];
    let mut commits = unsigned_commits(runner, since, &everywhere)?;
    let is_anothers = |commit: &Commit| Some(&*commit.committer) != email;
    if commits.iter().any(is_anothers) {
        let remotes = unsigned_commits(runner, since, &["--remotes"])?.into_iter();
        let fetched: HashSet<String> = remotes.filter(is_anothers).map(|it| it.id).collect();
        commits.retain(|commit| !fetched.contains(&commit.id));
    }
    Ok(commits.into_iter().map(|commit| commit.id).collect())
}

fn unsigned_commits(runner: &Runner, since: u64, tips: &[&str]) -> io::Result<Vec<Commit>> {
    let since = format!("--max-age={since}");
    let printed = runner.run(&[&["rev-list", "--header", MOST_COMMITS, &since], tips].concat())?;
    let read = |text: &[u8]| {
        let mut header = text.split(|&byte| byte == b'\n').take_while(|line| !line.is_empty());
        let id = str::from_utf8(header.next()?).ok().filter(|id| is_id(id))?;
        let committer = header.find(|line| line.starts_with(b"committer "))?;
        let committer = committer.split(|byte| b"<>".contains(byte)).nth(1)?;
        let is_signed = header.any(|line| line.starts_with(b"gpgsig"));
        (!is_signed).then(|| Commit { id: id.into(), committer: committer.into() })
    };
    Ok(printed.split(|&byte| byte == 0).filter_map(read).collect())
}

/// The id and the name of each annotated one.
fn unsigned_tags(runner: &Runner, since: u64) -> io::Result<Vec<(String, String)>> {
    let format = "--format=%(objectname) %(taggerdate:unix) \
        %(if)%(contents:signature)%(then)signed%(else)plain%(end) %(refname:lstrip=2)";
    let printed = runner.run(&["for-each-ref", format, "refs/tags"])?;
    let read = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [id, time, "plain", name] if time.parse().is_ok_and(|time: u64| time >= since) => {
            Some((id.into(), name.into()))
        }
        _ => None,
    };
    Ok(String::from_utf8_lossy(&printed).lines().filter_map(read).collect())
}
