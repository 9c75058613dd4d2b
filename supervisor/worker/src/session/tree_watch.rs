//! Surveying the tree again while a session runs, for the hard links and the secrets that the user adds to it.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use pinfold_policy::{FsCache, printable};
use pinfold_sys::lock;
use pinfold_workspace::survey::Extent;
use pinfold_workspace::{HostFiles, Survey, survey};

use super::late_masks::{Cover, LateMasks, is_read_only};
use super::{Session, hard_links};

/// The tree is looked at this often, unless that would take more than a hundredth of the time.
const BETWEEN_LOOKS: Duration = Duration::from_secs(5);
const PAUSE_FOR_EACH_SECOND: u32 = 100;

/// All of its methods block.
pub(super) struct TreeWatch {
    due: Instant,
    pub(super) masks: LateMasks,
}

/// A key and a notice. The user gets one notice for each key, which is the file's path, or that with a suffix.
type Notice = (PathBuf, String);

impl Session {
    /// Returns once what the user has added to the tree so far is masked or has its own copy.
    pub(super) async fn survey_now(&self) {
        self.state.is_a_survey_wanted.store(true, SeqCst);
        self.check_now().await;
    }

    /// An agent may read files as soon as it has a prompt: Claude backs up those that it has edited, and
    /// attaches those that the prompt names. So each line of input waits for a survey.
    pub(super) async fn survey_before_each_line(self: Arc<Self>) {
        let mut lines = self.job.hold_lines();
        while let Some(line) = lines.recv().await {
            self.survey_now().await;
            drop(line);
        }
    }
}

impl TreeWatch {
    pub(super) fn new(session: &Session) -> Self {
        Self { due: Instant::now() + BETWEEN_LOOKS, masks: LateMasks::new(session) }
    }

    pub(super) fn check(&mut self, session: &Session) -> Vec<Notice> {
        let mut notices = Vec::new();
        let is_wanted = session.state.is_a_survey_wanted.swap(false, SeqCst);
        if (self.masks.has_one_moved() || is_wanted || Instant::now() >= self.due)
            && let Err(error) = self.look(session, &mut notices)
        {
            let error = printable(&error.to_string());
            let notice =
                format!("cannot look for new hard links and secrets in the workspace: {error}");
            notices.push((session.repo_state.directory.clone(), notice));
        }
        for (path, cover, is_covered) in self.masks.cover(session) {
            let name = session.caller.show(&path);
            let (key, what) = match (cover, is_covered) {
                (Cover::Mask(_), true) => (
                    "masked",
                    "gained secrets or moved after the session's start, and was masked, read-only\n  if the session was at work just then, it could read the file for a moment",
                ),
                (Cover::Mask(_), false) => (
                    "unmasked",
                    "gained secrets after the session's start, and masking it failed\n  the session can read them until it ends",
                ),
                (Cover::Hidden, true) => (
                    "masked",
                    "came after the session's start, and is now hidden, as `files.hide` says\n  if the session was at work just then, it could read it for a moment",
                ),
                (Cover::Hidden, false) => (
                    "unmasked",
                    "came after the session's start, and hiding it failed\n  the session can read it until it ends",
                ),
            };
            notices.push((path.join(key), format!("{name} {what}")));
        }
        notices
    }

    fn look(&mut self, session: &Session, notices: &mut Vec<Notice>) -> io::Result<()> {
        let began = Instant::now();
        let survey = self.find_secrets(session, notices);
        self.due = began + BETWEEN_LOOKS.max(began.elapsed() * PAUSE_FOR_EACH_SECOND);
        notices.extend(hard_links::separate_while_running(session, &survey?)?);
        Ok(())
    }

    fn find_secrets(&mut self, session: &Session, notices: &mut Vec<Notice>) -> io::Result<Survey> {
        let began_at = survey::now();
        let mut scope = Arc::unwrap_or_clone(session.guard.scope());
        scope.relocate(&|path| session.path_on_the_host(path));
        let survey = Survey::take(&scope.extent(), scope.listed())?;
        let plan = session.plan();
        let mut files: Vec<_> = survey.secret_files().collect();
        // The guard's scope has only what the session can write.
        if is_read_only(&session.workspace, &plan) {
            let extent = Extent { tops: vec![session.workspace_now()], skipped: Vec::new() };
            files.extend(Survey::take(&extent, scope.listed())?.secret_files());
        }
        let fix = if plan.reduced.is_some() && plan.seatbelt.is_none() {
            "a reduced session masks nothing, so keep your own secrets elsewhere"
        } else {
            "if they are yours, the session could read them; a restart masks them"
        };
        let fs_cache = FsCache::new(&HostFiles);
        let hidden = session.first_request.profile.hidden_in(
            &session.workspace_now(),
            &session.caller,
            &fs_cache,
        );
        if hidden.is_none() {
            let notice = "the patterns in `files.hide` cover too many names to be searched, so what you add under them now is not hidden\n  restart the session after you add such a file";
            notices.push((session.repo_state.directory.join("hidden"), notice.into()));
        }
        let found = hidden.into_iter().flatten().map(|path| (path, Cover::Hidden));
        let found =
            found.chain(files.into_iter().map(|(path, format)| (path, Cover::Mask(format))));
        for (path, cover) in self.masks.find(session, found.collect()) {
            let name = session.caller.show(&path);
            let notice = match cover {
                Cover::Mask(_) => format!(
                    "{name} gained secrets after the session's start, and was not masked, as the session may have written them\n  {fix}"
                ),
                Cover::Hidden => format!(
                    "{name} came after the session's start, and was not hidden, as the session may have made it\n  if it is yours, the session could read it; a restart hides it"
                ),
            };
            notices.push((path, notice));
        }
        lock(&session.state.pauses).forget_before(began_at);
        Ok(survey)
    }
}
