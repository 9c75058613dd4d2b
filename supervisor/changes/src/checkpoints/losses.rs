//! What a session has destroyed that git could not bring back.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use pinfold_workspace::autorun::Repository;
use pinfold_workspace::git::refs::is_id;
use pinfold_workspace::git::{Tracked, TrackedFile};

use super::course::{Courses, net};
use super::coverage::is_small;
use super::git_parts::Part;
use super::listing::{Entry, Item, Reason};
use super::references::{STASH, STASH_LOG, Value};
use super::report::short_name;
use super::setting::Setting;
use super::timeline::Timeline;
use super::trees::{Difference, Trees};
use crate::git::{Mirror, Runner, ids_in, is_same_as_blob};
use crate::ignored::Ignored;
use crate::{Blob, Git, Node};

/// So many files are compared with git's index, and so many references are given to git.
const MOST_FILES: usize = 2000;
const MOST_REFERENCES: usize = 20;
const LARGEST_COMPARED: u64 = 16 << 20;

#[derive(Default)]
pub struct Losses {
    /// Each is a phrase, such as `2 commits of main`.
    pub history: Vec<String>,
    /// Files that git did not have: untracked ones that are gone, and uncommitted changes that were thrown away.
    pub work: Vec<PathBuf>,
    /// What was removed or overwritten, and is in no checkpoint either.
    pub uncovered: Vec<PathBuf>,
    /// What the user saved between two turns and the later one threw away, each with that turn.
    pub later_work: Vec<(PathBuf, u32)>,
}

impl Losses {
    pub(super) fn of(
        timeline: &Timeline,
        trees: &Trees<'_>,
        courses: &Courses,
    ) -> io::Result<Self> {
        let files = net(&courses.files);
        let references = net(&courses.references);
        let (interrupted, turns) = overwritten_between_turns(courses);
        let is_dear = |entry: &Entry| entry.left_out().is_some_and(|it| it != Reason::IgnoredCache);
        let uncovered = files.iter().filter(|it| it.before.as_ref().is_some_and(is_dear));
        let mut losses = Self {
            uncovered: uncovered
                .map(|it| it.path.clone())
                .chain(emptied(timeline, trees)?)
                .collect(),
            ..Self::default()
        };
        if files.is_empty() && references.is_empty() && interrupted.is_empty() {
            return Ok(losses);
        }
        let scratch = tempfile::tempdir_in(timeline.shelf.directory())?;
        let finder = Finder { timeline, trees, scratch: scratch.path() };
        losses.history = finder.commits(&references);
        losses.history.extend(finder.repositories(&files, &references)?);
        let is_stashed = references.iter().any(|it| it.path.ends_with(STASH) && it.after.is_some());
        losses.work = finder.work(&files, &files, is_stashed)?;
        let later = finder.work(&interrupted, &files, is_stashed)?.into_iter();
        losses.later_work =
            later.filter_map(|path| turns.get(&path).map(|turn| (path, *turn))).collect();
        Ok(losses)
    }
}

/// From the last version of each file that someone else saved between two turns, to what the turns made of it.
fn overwritten_between_turns(courses: &Courses) -> (Vec<Difference>, HashMap<PathBuf, u32>) {
    let each = courses.files.iter().filter_map(|(path, course)| {
        let (before, turn) = course.overwritten.clone()?;
        let difference = Difference { path: path.clone(), before, after: course.last().clone() };
        Some((difference, (path.clone(), turn)))
    });
    each.unzip()
}

/// The directories that were too large to cover, and no longer are.
fn emptied(timeline: &Timeline, trees: &Trees<'_>) -> io::Result<Vec<PathBuf>> {
    let Some(first) = timeline.log.steps.first() else { return Ok(Vec::new()) };
    let large = Item::LeftOut { reason: Reason::IgnoredAndLarge, is_directory: true };
    let is_restamped = |before: &Option<Entry>, after: &Option<Entry>| {
        let both = before.as_ref().zip(after.as_ref());
        both.is_some_and(|(before, after)| before.item == large && before.stamp != after.stamp)
    };
    let restamped = trees.differences_by(first.tree, timeline.last_tree()?, is_restamped)?;
    Ok(restamped.into_iter().map(|it| it.path).filter(|path| is_small(path)).collect())
}

/// How many of the commits that the reference `name` had, at `id`, are on none now. One that was amended or rebased
/// lives on in a commit with the same author and date.
fn count_dropped(git: &Runner, name: &Path, id: &str) -> io::Result<usize> {
    let authors = |range: &[&OsStr]| {
        let list = ["log", "--no-show-signature", "--format=%at %ae"].map(OsStr::new);
        let printed = git.run(&[&list, range, &["--".as_ref()]].concat())?;
        io::Result::Ok(
            String::from_utf8_lossy(&printed).lines().map(String::from).collect::<Vec<_>>(),
        )
    };
    let dropped = authors(&[id, "--not", "--all"].map(OsStr::new))?;
    if dropped.is_empty() {
        return Ok(0);
    }
    // This fails if the reference is gone.
    let new = authors(&[name.as_ref(), "--not".as_ref(), id.as_ref()]).unwrap_or_default();
    let mut unmatched: HashMap<String, usize> = HashMap::new();
    for author in dropped {
        *unmatched.entry(author).or_default() += 1;
    }
    for author in new {
        unmatched.entry(author).and_modify(|count| *count = count.saturating_sub(1));
    }
    Ok(unmatched.values().sum())
}

struct Finder<'a> {
    timeline: &'a Timeline,
    trees: &'a Trees<'a>,
    scratch: &'a Path,
}

impl Finder<'_> {
    /// What shows without asking git.
    fn repositories(
        &self,
        files: &[Difference],
        references: &[Difference<Value>],
    ) -> io::Result<Vec<String>> {
        let mut lost = Vec::new();
        let mut objects = 0;
        let mut is_repacked = false;
        let ids = |log: &Value| ids_in(log.as_deref().unwrap_or_default()).collect::<HashSet<_>>();
        let mut logs_in_tables = references.iter().filter(|it| it.path.ends_with(STASH_LOG));
        let mut has_lost_a_stash = logs_in_tables
            .any(|it| it.after.is_none() || !ids(&it.before).is_subset(&ids(&it.after)));
        for Difference { path, before, after } in files {
            let name = || path.strip_prefix(self.timeline.workspace()).unwrap_or(path).display();
            let place = self.trees.setting.place_of(path);
            if path.ends_with(".git")
                && before.as_ref().is_some_and(Entry::is_directory)
                && after.is_none()
            {
                lost.push(format!("the repository {}", name()));
            } else if place.is_some_and(|it| it.part == Part::Object && !it.is_of_the_tables(path))
            {
                is_repacked |= before.is_none() && path.extension().is_some_and(|it| it == "pack");
                objects += usize::from(before.as_ref().is_some_and(|it| !it.is_directory()));
            } else if place.is_some() && path.ends_with(STASH_LOG) {
                let [before, after] = [self.stashes(before)?, self.stashes(after)?];
                has_lost_a_stash |= !before.is_subset(&after);
            }
        }
        lost.extend(has_lost_a_stash.then(|| "a stash".into()));
        if lost.is_empty() && objects > 0 && !is_repacked {
            lost.push(format!("{objects} of git's objects"));
        }
        Ok(lost)
    }

    /// The second word of each line of the log is a stash's id.
    fn stashes(&self, log: &Option<Entry>) -> io::Result<HashSet<Vec<u8>>> {
        let text = self.trees.content(log.as_ref(), LARGEST_COMPARED)?.unwrap_or_default();
        let lines = text.split(|&byte| byte == b'\n');
        Ok(lines.filter_map(|line| Some(line.split(|&byte| byte == b' ').nth(1)?.into())).collect())
    }

    /// The commits that the workspace's branches and tags had, and that none has now.
    fn commits(&self, references: &[Difference<Value>]) -> Vec<String> {
        let Some(repository) = &self.trees.setting.scope.repository else { return Vec::new() };
        let former = references.iter().filter_map(|Difference { path, before, .. }| {
            let name = path.strip_prefix(&repository.common).ok()?;
            let id = str::from_utf8(before.as_ref()?).ok().filter(|id| is_id(id))?;
            (name.starts_with("refs/heads") || name.starts_with("refs/tags")).then_some((name, id))
        });
        let former: Vec<_> = former.take(MOST_REFERENCES).collect();
        if former.is_empty() {
            return Vec::new();
        }
        let git = Git::or_the_systems(self.trees.setting.git.as_ref());
        let Ok(git) = git else { return Vec::new() };
        let runner = self.mirror(repository).map(|mirror| mirror.runner(&git));
        let lost = |(name, id): (&Path, &str)| {
            let counted = runner.as_ref().ok().and_then(|git| count_dropped(git, name, id).ok());
            let name = short_name(name);
            match counted {
                Some(0) => None,
                Some(1) => Some(format!("1 commit of {name}")),
                Some(count) => Some(format!("{count} commits of {name}")),
                // Git cannot read the repository any more.
                None => Some(format!("the history of {name}")),
            }
        };
        former.into_iter().filter_map(lost).collect()
    }

    fn mirror(&self, repository: &Repository) -> io::Result<Mirror> {
        let place = tempfile::tempdir_in(self.scratch)?.keep().join("git");
        let mirror = Mirror::create(&place, Mirror::storage_of(repository)?)?;
        mirror.borrow_objects(&[&repository.common.join("objects")])?;
        mirror.copy_references(repository).map(|()| mirror)
    }

    /// Those of `candidates` whose earlier content is gone. `files` is all that the session changed.
    fn work(
        &self,
        candidates: &[Difference],
        files: &[Difference],
        is_stashed: bool,
    ) -> io::Result<Vec<PathBuf>> {
        let content = |entry: &Option<Entry>| entry.as_ref()?.item.content();
        let moved: HashSet<Blob> = files.iter().filter_map(|it| content(&it.after)).collect();
        let replaced = candidates.iter().filter(|it| {
            content(&it.before).is_some_and(|blob| !moved.contains(&blob))
                && !self.trees.setting.is_a_git_directory(&it.path)
        });
        let replaced: Vec<&Difference> = replaced.collect();
        if replaced.is_empty() || (is_stashed && self.has_stashed_untracked_files()) {
            return Ok(Vec::new());
        }
        let tracked = self.tracked_at_the_start()?;
        let workspace = self.timeline.workspace();
        let mut ignored = Ignored::new(workspace);
        let mut work = Vec::new();
        for (count, Difference { path, before, after }) in replaced.into_iter().enumerate() {
            let is_lost = match path.strip_prefix(workspace).ok().and_then(|it| tracked.file(it)) {
                // Builds remove what lies in an ignored directory all the time.
                None => after.is_none() && ignored.around(path, false).is_none_or(|it| it == path),
                Some(staged) if count < MOST_FILES && !is_stashed => {
                    (after.is_none() || self.is_staged(after, staged)? == Some(true))
                        && self.is_staged(before, staged)? == Some(false)
                }
                Some(_) => false,
            };
            work.extend(is_lost.then(|| path.clone()));
        }
        Ok(work)
    }

    /// Git keeps those in a third parent of the stash.
    fn has_stashed_untracked_files(&self) -> bool {
        let Setting { scope, git, .. } = self.trees.setting;
        let (Some(repository), Ok(git)) = (&scope.repository, Git::or_the_systems(git.as_ref()))
        else {
            return false;
        };
        let question = ["rev-parse", "--verify", "--quiet", "refs/stash^3"];
        self.mirror(repository).is_ok_and(|mirror| mirror.runner(&git).run(&question).is_ok())
    }

    fn tracked_at_the_start(&self) -> io::Result<Tracked> {
        let (Some(repository), Some(first)) =
            (&self.trees.setting.scope.repository, self.timeline.log.steps.first())
        else {
            return Ok(Tracked::default());
        };
        let listing = self.trees.entry_at(first.tree, &repository.own)?.and_then(|it| it.listing());
        for entry in
            listing.map(|it| self.trees.entries(it)).transpose()?.as_deref().unwrap_or_default()
        {
            let is_needed = entry.name.0 == "index"
                || entry.name.0.as_encoded_bytes().starts_with(b"sharedindex.");
            if let Some(blob) = entry.item.content().filter(|_| is_needed) {
                self.trees.store.copy_to(
                    blob,
                    &File::options()
                        .read(true)
                        .write(true)
                        .create(true)
                        .truncate(true)
                        .open(self.scratch.join(&entry.name.0))?,
                )?;
            }
        }
        Ok(Tracked::read(&self.scratch.join("index")))
    }

    /// `None` if that cannot be told.
    fn is_staged(&self, entry: &Option<Entry>, staged: &TrackedFile) -> io::Result<Option<bool>> {
        let Some(Entry { item: Item::File { mode, blob }, .. }) = *entry else { return Ok(None) };
        if blob.size > LARGEST_COMPARED {
            return Ok(None);
        }
        let open = || {
            let copy = tempfile::tempfile_in(self.scratch)?;
            self.trees.store.copy_to(blob, &copy).map(|_| copy)
        };
        is_same_as_blob(&Node::File { mode, blob }, &open, staged.mode, &hex::encode(&staged.id))
            .map(Some)
    }
}
