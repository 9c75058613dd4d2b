//! The guard: no change to an auto-run file stays on the host without its owner's consent, and no change
//! of the owner's is taken for a session's.
//!
//! Where it can, a session works on a private layer (`layers`), and the host's files are the user's alone.
//! Elsewhere the host's file is compared with the record (`check`), and the kernel is asked who changed it
//! (`author`). A session's change passes if it is harmless (`judge`), and is otherwise held (`held`).

pub mod accepted;
mod applying;
mod author;
mod check;
mod compare;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod held;
mod hold;
mod host;
mod judge;
mod layers;
mod lifetime;
mod look;
mod masking;
mod mounts;
mod passing;
mod past_runs;
mod places;
mod record;
mod record_file;
mod refresh;
mod run;
mod sites;
mod state;
mod tips;
mod version_1;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use pinfold_sys::{Directory, lock};
use pinfold_workspace::autorun::{Layer, Scope};
use pinfold_workspace::{Survey, secret_files};

pub(crate) use self::applying::Applying;
use self::author::Attribution;
pub use self::author::{Activity, Author, Witness, Writers};
use self::check::Occasion;
pub use self::held::{HeldChange, HeldChanges, KeepError, Preview};
pub use self::mounts::{Mount, add_mounts};
pub use self::places::Places;
use self::state::State;
pub(crate) use self::state::gone_by;
use crate::node::Time;
use crate::{FileId, Git};

/// What the guard needs to know of a session that is about to start.
pub struct Beginning<'a> {
    /// The repository's directory in pinfold's state.
    pub repository: &'a Path,
    pub id: &'a str,
    /// The workspace and its repository. If one of them is renamed, the guard follows it.
    pub directories: Vec<PathBuf>,
    pub scope: Scope,
    /// What the tree held just now.
    pub survey: Arc<Survey>,
    pub layers: Vec<Layer>,
    /// The files whose copies in the layers have stand-ins for their secrets.
    pub masked: Vec<(PathBuf, secret_files::Format)>,
    /// If this layer's directory is absent, an empty one is made for as long as sessions run.
    pub layer_to_make: Option<PathBuf>,
    pub git: Option<Git>,
    pub witness: Option<Arc<dyn Witness>>,
}

/// One session's part in the guard.
pub struct Guard {
    repository: PathBuf,
    id: String,
    directories: Vec<Directory>,
    /// What the session can change, and what that held when it last grew.
    reach: Mutex<(Arc<Scope>, Arc<Survey>)>,
    witness: Option<Arc<dyn Witness>>,
    /// It is locked for as long as the session runs.
    session_file: File,
    pub(crate) session_path: PathBuf,
    /// What was last changed before this time, no session that is still running has planted.
    pub(crate) run_began: Time,
    /// The empty directories that are on the host only while sessions run.
    pub(crate) mount_points: Vec<PathBuf>,
}

/// What the user should be told after a check.
#[derive(Default)]
pub struct Report {
    pub held: Vec<HeldChange>,
    /// Files whose earlier content comes back once the disk has room.
    pub awaiting_room: Vec<PathBuf>,
    /// What could not be checked or held. The next launch tries again.
    pub faults: Vec<io::Error>,
}

pub struct Checked {
    /// The changes here are those that git could have run, which were taken off the host at once.
    pub report: Report,
    /// The places where a change calls for another check.
    pub watched: Places,
    /// Whether another is needed soon, even if nothing changes.
    pub is_unfinished: bool,
}

impl Guard {
    /// Settles what lost sessions have left. It must come before anything reads the workspace to plan a
    /// session. `directories` are where the workspace and its repository are now.
    pub fn recover(repository: &Path, directories: &[PathBuf]) -> io::Result<Report> {
        if !State::has_run(repository)? && !version_1::has_record(repository)? {
            return Ok(Report::default());
        }
        let mut state = State::open(repository, directories)?;
        state.import_version_1(repository)?;
        state.end_lost_sessions()
    }

    /// Records the session's auto-run files, and brings its layers up to date. Returns their mounts.
    pub fn begin(beginning: Beginning<'_>) -> io::Result<(Self, Vec<Mount>)> {
        let directories = beginning.directories.iter().map(|path| Directory::open(path));
        let directories = directories.collect::<io::Result<_>>()?;
        let mut state = State::open(beginning.repository, &beginning.directories)?;
        let (session_file, _) = state.begin_session(&beginning)?;
        let mounts = state.mounts_of(beginning.id);
        let Beginning { repository, id, scope, survey, witness, .. } = beginning;
        let guard = Self {
            repository: repository.into(),
            id: id.into(),
            directories,
            reach: Mutex::new((scope.into(), survey)),
            witness,
            session_file,
            session_path: state.session_file(id),
            run_began: state.run.began,
            mount_points: state.run.mount_points.iter().map(|(path, ())| path.into()).collect(),
        };
        Ok((guard, mounts))
    }

    /// Whoever sees the session's last process go writes a byte here, in case the worker is gone by then.
    /// Any later change is then known to be the user's.
    pub fn session_file(&self) -> BorrowedFd<'_> {
        self.session_file.as_fd()
    }

    /// Notes that the session is still running. It stands in for the byte above after a power cut.
    pub fn note_running(&self) -> io::Result<()> {
        self.session_file.set_modified(SystemTime::now())
    }

    /// Who has written a file at `path`, as far as the kernel has said.
    pub fn author_of(&self, path: &Path) -> Author {
        let activity = self.witness.as_ref().and_then(|witness| witness.activity(path, None));
        activity.and_then(|it| it.changed_by.author()).unwrap_or(Author::Unknown)
    }

    /// The witness, if it says who made a change and hears every session of the repository.
    pub fn naming_witness(&self) -> Option<Arc<dyn Witness>> {
        let witness = self.witness.as_ref().filter(|witness| witness.names_authors())?;
        let attribution = Attribution { witness: Some(&**witness), since: 0, ended_by: None };
        let state = State::open(&self.repository, &self.paths()).ok()?;
        attribution.naming_witness(&state).map(|_| witness.clone())
    }

    /// What the session can change.
    pub fn scope(&self) -> Arc<Scope> {
        lock(&self.reach).0.clone()
    }

    /// Records the auto-run files of `more`, before the session is let write there. `survey` has all of that.
    pub fn widen(&self, more: &Scope, survey: Arc<Survey>) -> io::Result<()> {
        let mut state = self.open()?;
        let mut scope = Scope::clone(&self.scope());
        scope.widen(more);
        state.widen_session(&self.id, &scope, &survey, self.witness.as_deref())?;
        *lock(&self.reach) = (scope.into(), survey);
        Ok(())
    }

    /// Where the workspace is now.
    pub fn workspace(&self) -> Option<PathBuf> {
        self.directories.first()?.path().ok()
    }

    /// Checks the files while the session runs. `remount` puts back the mounts that have dropped, and
    /// returns whether all of the layers' are now in place.
    pub fn check(&self, remount: &mut dyn FnMut() -> bool) -> io::Result<Checked> {
        let mut state = self.open()?;
        let witness = self.witness.as_deref();
        // This is left until now so that a short session does not pay for it.
        if let Some(witness) = witness {
            let scope = self.scope();
            witness.watch_trees(&scope.extent().tops, scope.listed());
        }
        let attribution = state.attribution(witness, None);
        let mount_points = state.mount_points();
        let are_mounted = remount();
        let (outcome, _) = state.check(Occasion::Periodic, attribution, None);
        state.update_seals(&mount_points, are_mounted.then_some(&self.id));
        let held = state.describe(|held| outcome.held.contains(&held.number));
        state.save()?;
        state.sweep_if_due()?;
        let report = Report { held, awaiting_room: outcome.awaiting_room, faults: outcome.faults };
        Ok(Checked { report, watched: outcome.watched, is_unfinished: outcome.is_unfinished })
    }

    /// Settles the session's changes. Its processes must all be gone.
    pub fn end(&self) -> io::Result<Report> {
        // If what follows fails, the session counts as lost from this moment, and the next launch tries again.
        let ended = std::os::unix::fs::FileExt::write_all_at(&self.session_file, b"\n", 0);
        ended.or_else(|_| self.note_running())?;
        let report = self.open().and_then(|mut state| {
            let ids = std::slice::from_ref(&self.id);
            let survey = lock(&self.reach).1.clone();
            state.end_sessions(ids, self.witness.as_deref(), None, Some(&survey))
        });
        self.session_file.unlock()?;
        report
    }

    /// Runs `work` while no other session of the repository can start, and tells it whether this is the
    /// only one.
    pub fn while_none_starts<T>(&self, work: impl FnOnce(bool) -> io::Result<T>) -> io::Result<T> {
        work(self.open()?.run.sessions.len() == 1)
    }

    pub fn held_changes(&self) -> io::Result<HeldChanges> {
        HeldChanges::open(&self.repository, &self.paths())
    }

    fn open(&self) -> io::Result<State> {
        let state = State::open(&self.repository, &self.paths())?;
        if !state.run.sessions.iter().any(|session| session.id == self.id) {
            return Err(io::Error::other("their record was removed while the session ran"));
        }
        Ok(state)
    }

    fn paths(&self) -> Vec<PathBuf> {
        self.directories.iter().filter_map(|directory| directory.path().ok()).collect()
    }
}

/// What each layer's path leads to on the host, at one moment.
type MountPoints = crate::path_map::PathMap<Option<FileId>>;
