//! Taking a running session's checkpoints.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use pinfold_policy::os_text::OsText;
use pinfold_sys::lock;
use pinfold_workspace::autorun::Scope;
use pinfold_workspace::secret_files::Format;

use super::git_parts::Part;
use super::listing::{Entry, Reason};
use super::log::{self, Author, Line, Step};
use super::look::{Listening, Manner, Occasion, Progress, Watch};
use super::setting::Setting;
use super::shelf::{self, Shelf};
use super::timeline::{ALIVE, Timeline};
use super::trees::Difference;
use crate::guard::Guard;
use crate::tree::remove_tree;
use crate::{Git, Store, state_file};

pub struct Recorder {
    repository: PathBuf,
    id: String,
    /// How many bytes its checkpoints may add to the store.
    allowance: u64,
    marker: File,
    /// The store as the last checkpoint left it, since the index of a large one takes long to read.
    store: Mutex<Option<Store>>,
    watch: Mutex<Option<Watch>>,
    is_for_an_agent: bool,
}

/// How a checkpoint finds what has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// It asks for the status of every file.
    Whole,
    /// It goes by the kernel's reports, if the recorder has them all. A change that the kernel does not report is
    /// found by the next whole one, and still counts as this one's.
    Glance,
}

/// What one checkpoint has found.
#[derive(Default)]
pub struct Taken {
    /// Whether a turn has changed anything.
    pub is_the_turns: bool,
    /// The files that it has changed. Git's objects and notes are not among them.
    pub changed: Vec<PathBuf>,
    /// Whether anyone has written a file with a name that files of secrets have.
    pub may_have_new_secrets: bool,
    /// What is left out from now on.
    pub left_out: Vec<(PathBuf, Reason)>,
}

impl Recorder {
    /// `repository` is the repository's directory in pinfold's state. No file of the project is read yet.
    pub fn begin(
        repository: &Path,
        id: &str,
        guard: &Guard,
        git: Option<Git>,
        allowance: u64,
    ) -> io::Result<Self> {
        let setting = Setting::new(&guard.scope(), git, guard.run_began, &guard.mount_points);
        let recorder = Self::with_setting(repository, id, setting, allowance)?;
        // Without it, whatever was written since a lost session's last checkpoint counts as its user's.
        let _ = fs::hard_link(&guard.session_path, recorder.directory().join(ALIVE));
        Ok(recorder)
    }

    pub(super) fn with_setting(
        repository: &Path,
        id: &str,
        setting: Setting,
        allowance: u64,
    ) -> io::Result<Self> {
        let marker = state_file::open_lock(&shelf::marker(repository, id))?;
        marker.lock()?;
        let recorder = Self {
            repository: repository.into(),
            id: id.into(),
            allowance,
            marker,
            store: Mutex::default(),
            watch: Mutex::default(),
            is_for_an_agent: false,
        };
        fs::create_dir_all(recorder.directory())?;
        recorder.append(&Line::Setting(setting.into()))?;
        Ok(recorder)
    }

    /// Whether the repository has had a checkpoint before, so that the first of this session costs little.
    pub fn has_earlier_ones(&self) -> bool {
        shelf::has_latest(&self.repository)
    }

    /// An agent starts during the first checkpoint, which then leaves it a core. It also needs many more, so this
    /// prepares for [`Depth::Glance`] where the system allows.
    pub fn for_an_agent(self) -> Self {
        Self { watch: Mutex::new(Watch::open()), is_for_an_agent: true, ..self }
    }

    /// `workspace` is where that is now, here and below.
    pub fn take_first(&self, workspace: &Path, progress: Progress<'_>) -> io::Result<()> {
        let mut running = Vec::new();
        for other in shelf::unfinished_sessions(&self.repository) {
            if !shelf::is_running(&self.repository, &other)? {
                // Another session's trouble is no reason to refuse this one. It is told to whoever opens that.
                let _ = Timeline::open(&self.repository, &other, workspace);
            } else if other != self.id {
                running.push(other);
            }
        }
        let mut timeline = self.open(workspace)?;
        running.iter().try_for_each(|other| timeline.meet(other))?;
        self.while_listening(&mut timeline, Depth::Whole, |timeline, listening| {
            let spared_cores = usize::from(self.is_for_an_agent);
            let manner = Manner { progress: Some(progress), listening, spared_cores };
            let tree = timeline.look(Occasion::First, self.allowance, manner)?;
            let added = timeline.shelf.store.added();
            timeline.log.add(Line::Step(Step { added, ..Step::now(tree, Author::User) }))
        })?;
        timeline.share_last_tree()
    }

    /// What has changed since the last checkpoint is `by`'s, unless `author_of` names another for its path.
    ///
    /// The guard has just taken a change to each of `reverted` off the host. That shows here only if an earlier
    /// checkpoint caught the change. Otherwise, what shows is the part that the guard has let pass.
    ///
    /// If the turn does nothing but edit files, they are `edited`.
    pub fn take(
        &self,
        workspace: &Path,
        depth: Depth,
        by: Author,
        author_of: &dyn Fn(&Path) -> Option<Author>,
        reverted: &[&Path],
        edited: &[PathBuf],
    ) -> io::Result<Taken> {
        let mut timeline = self.open(workspace)?;
        let by_the_guard = timeline.changed_since_the_first(reverted)?;
        let author_of = |it: &Difference| match author_of(&it.path) {
            None | Some(Author::Turn(_)) if by_the_guard.contains(it.path.as_path()) => {
                Some(Author::Pinfold)
            }
            // To read it, the checkpoint has just changed its mode, which the kernel reports as the user's doing.
            Some(Author::Both(turn)) if it.after.as_ref().is_some_and(Entry::is_closed) => {
                Some(Author::Turn(turn))
            }
            author => author,
        };
        let changes = self.while_listening(&mut timeline, depth, |timeline, listening| {
            timeline.advance(by, self.allowance, listening, &author_of)
        })?;
        let mut taken = Taken::default();
        for (Difference { path, before, after }, author) in changes {
            let [was_left_out, is_left_out] = [&before, &after].map(|it| it.as_ref()?.left_out());
            taken.left_out.extend(
                is_left_out.filter(|_| was_left_out.is_none()).map(|it| (path.clone(), it)),
            );
            taken.may_have_new_secrets |= after.is_some() && Format::of_path(&path).is_some();
            taken.is_the_turns |= author.turn().is_some();
            if let Some(turn) = author.turn().filter(|_| edited.contains(&path)) {
                let name = timeline.log.setting.lasting_name(&path);
                timeline.log.add(Line::Edited(turn, OsText(name.into())))?;
            }
            let part = timeline.log.setting.place_of(&path).map(|place| place.part);
            let is_a_file = [before, after].iter().flatten().any(|it| it.listing().is_none());
            if is_a_file && !matches!(part, Some(Part::Object | Part::Note)) {
                taken.changed.extend(author.turn().map(|_| path));
            }
        }
        Ok(taken)
    }

    /// Covers all of `scope` from now on. Call it just after a checkpoint, and before the session can write more.
    pub fn widen(&self, workspace: &Path, scope: &Scope, by: Author) -> io::Result<()> {
        let mut timeline = self.open(workspace)?;
        let earlier = timeline.log.setting.clone();
        timeline.log.add(Line::Setting(earlier.widened(scope).into()))?;
        let author_of = |it: &Difference| (!earlier.covers(&it.path)).then_some(Author::Pinfold);
        self.while_listening(&mut timeline, Depth::Whole, |timeline, listening| {
            timeline.advance(by, self.allowance, listening, &author_of).map(drop)
        })
    }

    /// Notes whose the changes from now on are, in case the session is lost before the next checkpoint.
    pub fn expect(&self, author: Author) -> io::Result<()> {
        self.append(&Line::Next(author))
    }

    /// Call it after the last checkpoint.
    pub fn end(&self, workspace: &Path) -> io::Result<Timeline> {
        lock(&self.watch).take();
        let mut timeline = self.open(workspace)?;
        timeline.end()?;
        self.marker.unlock()?;
        timeline.share_last_tree().map(|()| timeline)
    }

    /// For a session that has no first checkpoint. What it has stored goes with the next sweep.
    pub fn abandon(&self) -> io::Result<()> {
        remove_tree(&self.directory())?;
        state_file::remove(&shelf::marker(&self.repository, &self.id))
    }

    /// `take` adds a checkpoint to the timeline.
    fn while_listening<T>(
        &self,
        timeline: &mut Timeline,
        depth: Depth,
        take: impl FnOnce(&mut Timeline, Option<&Listening<'_>>) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut watch = lock(&self.watch);
        let (earlier, setting) = (timeline.last_tree().ok(), &timeline.log.setting);
        let listening =
            watch.as_mut().map(|it| it.listen(earlier, setting, depth == Depth::Glance));
        let taken = take(timeline, listening.as_ref())?;
        let tree = timeline.last_tree()?;
        *watch = watch.take().and_then(|it| it.after(tree, &timeline.log.setting));
        *lock(&self.store) = Some(timeline.shelf.store.clone());
        Ok(taken)
    }

    fn open(&self, workspace: &Path) -> io::Result<Timeline> {
        let earlier = lock(&self.store).take();
        Timeline::as_it_is(Shelf::open_again(&self.repository, earlier)?, &self.id, workspace)?
            .ok_or_else(|| io::Error::other("the checkpoints were removed while the session ran"))
    }

    fn append(&self, line: &Line) -> io::Result<()> {
        log::append(&self.directory().join(log::FILE), line)
    }

    fn directory(&self) -> PathBuf {
        shelf::session_directory(&self.repository, &self.id)
    }
}
