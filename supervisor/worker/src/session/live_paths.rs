//! Showing a running session a further path.
//!
//! The steps are a launch's, in the same order: plan, admit, record, separate hard links, begin the guard and the
//! checkpoints, and only then mount.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use pinfold_planner::{
    RequestContext, SessionSpec, grafts_to_grant, granted_paths, has_access, is_replaced,
    writable_roots,
};
use pinfold_policy::os_text::OsText;
use pinfold_policy::profile::Profile;
use pinfold_policy::{Access, Content, FsCache, Graft, Plan, Refusal};
use pinfold_protocol::{Context, Options};
use pinfold_records::AuditEvent;
use pinfold_sandbox::GraftError;
use pinfold_sys::lock;
use pinfold_workspace::HostFiles;
use pinfold_workspace::secret_files::MASKED;

use super::{NotGranted, Session, hard_links};
use crate::blocking::blocking;
use crate::diagnostics::OrLog;
use crate::grant::Subject;
use crate::job::Cause;
use crate::table::table;

/// What a session was asked for with, so that it can be planned again.
pub(crate) struct FirstRequest {
    pub(crate) profile: Profile,
    pub(crate) context: Context,
    pub(crate) options: Options,
    pub(crate) command: Vec<OsText>,
    pub(crate) passed: Vec<String>,
    /// Whether its first client has a person who could answer a question.
    pub(crate) is_attended: bool,
}

/// A grant that is allowed and on record, and only has to be mounted.
struct Prepared {
    grafts: Vec<Graft>,
    notices: Vec<String>,
}

impl Session {
    /// `spelling` must still lead to `real`.
    pub(super) async fn add_path(
        self: &Arc<Self>,
        spelling: &Path,
        real: &Path,
        access: Access,
    ) -> Result<Vec<String>, NotGranted> {
        let _one_at_a_time = self.state.changing_paths.lock().await;
        let (session, path) = (self.clone(), real.to_owned());
        if blocking(move || session.has_access(&path, access)).await {
            return Ok(self.about_lasting_write_access(real, access).into_iter().collect());
        }
        let (session, spelling, path) = (self.clone(), spelling.to_owned(), real.to_owned());
        let Prepared { grafts, notices } =
            blocking(move || session.prepare(&spelling, &path, access)).await?;
        if access == Access::Write {
            self.catch_up().await;
        }
        let (session, path) = (self.clone(), real.to_owned());
        blocking(move || {
            let mut grafts = grafts.iter();
            let mounted = grafts.next().map(|graft| session.mount(graft)).transpose();
            mounted.map_err(|error| session.needs_a_restart(&path, access, &error.to_string()))?;
            for link in grafts {
                session.mount(link).or_log("make a link to a granted path");
            }
            Ok::<_, NotGranted>(())
        })
        .await?;
        // The new masks are watched from then on.
        self.check_now().await;
        Ok(notices)
    }

    /// Whether the session has the file that is now at the real path `path` on the host. Blocks.
    pub(super) fn has_access(&self, path: &Path, access: Access) -> bool {
        let (plan, fs_cache) = (self.plan(), FsCache::new(&HostFiles));
        has_access(&plan, path, access)
            && !plan.entry_for(path).is_some_and(|entry| is_replaced(entry, &fs_cache))
            && !lock(&self.state.masked_late).contains(path)
    }

    /// A grant to read does not take back a grant to write, although the user may expect that.
    fn about_lasting_write_access(&self, real: &Path, asked: Access) -> Option<String> {
        let is_granted_for_writing = granted_paths(&self.plan())
            .any(|(path, access)| path == real && access == Access::Write);
        (asked == Access::Read && is_granted_for_writing).then(|| {
            let (id, name) = (&self.records.id, self.caller.show(real));
            format!("session {id} can still write {name}\n  to stop that, first run: pinfold revoke {name}")
        })
    }

    /// Mounts what is now at the path of a granted file. The caller holds `changing_paths`. Blocks.
    pub(super) fn grant_again(&self, real: &Path, access: Access) -> Result<(), NotGranted> {
        let Prepared { grafts, .. } = self.prepare(real, real, access)?;
        let mounted = grafts.iter().try_for_each(|graft| self.mount(graft));
        mounted.map_err(|error| self.needs_a_restart(real, access, &error.to_string()))
    }

    /// Blocks.
    fn prepare(
        &self,
        spelling: &Path,
        real: &Path,
        access: Access,
    ) -> Result<Prepared, NotGranted> {
        let fs_cache = FsCache::new(&HostFiles);
        let restart = |why: &str| self.needs_a_restart(real, access, why);
        let plan = self.plan();
        if let Some(why) = self.why_paths_are_fixed() {
            return Err(restart(why));
        }
        if self.first_request.options.review && real.starts_with(&self.workspace) {
            return Err(restart("it works on a private copy of the project"));
        }
        let subject = Subject::Path(real.into(), access);
        let mut notices = self.judge(&subject.ceiling_request())?;
        let (context, spec) =
            self.plan_again(granted_paths(&plan), Some((spelling.into(), access)), &fs_cache)?;
        let found = fs_cache.resolve(spelling).ok().filter(|found| found.real == real);
        let found = found.ok_or_else(|| restart("it has just been replaced"))?;
        let mut grafts =
            grafts_to_grant(&found, access, &spec, &plan, &fs_cache).map_err(restart)?;
        if let Some(graft) = grafts.first() {
            self.kept_outside.prepare_for(graft, &plan, &self.caller, &fs_cache).map_err(|why| {
                let (id, name) = (&self.records.id, self.caller.show(real));
                Refusal::new(
                    format!("session {id} cannot be given {name}: {why}"),
                    "grant only the part that it needs, or move that file and start the session again",
                )
            })?;
        }
        self.records.write_or_refuse(AuditEvent::Grant(subject.audited()))?;

        let Some(graft) = grafts.first_mut() else { return Ok(Prepared { grafts, notices }) };
        if graft.entries.iter().any(|it| it.bind().is_some_and(|it| it.access == Access::Write)) {
            notices.extend(self.prepare_for_writing(graft, &context, &spec, &fs_cache)?);
        }
        notices.extend(self.about_masks(graft));
        self.note_mount_points(&grafts).or_log("note the private home's mount points");
        Ok(Prepared { grafts, notices })
    }

    /// Why it can be given no further path, if so.
    pub(super) fn why_paths_are_fixed(&self) -> Option<&'static str> {
        if self.plan().reduced.is_some() {
            Some("it has no mounts of its own")
        } else if self.gate.is_some() {
            Some("its manifest says which paths it has")
        } else {
            (self.workspace_now() != self.workspace).then_some("its project has been renamed")
        }
    }

    /// The workspace as a launch would find it now. Blocks.
    pub(super) fn context_now(&self, fs_cache: &FsCache<'_>) -> Result<RequestContext, Refusal> {
        let workspace = OsText::from(&self.workspace);
        self.services.find_workspace(&self.first_request.context, Some(&workspace), fs_cache)
    }

    /// The session as a launch would plan it now, with the `earlier` grants and a `new` one. Blocks.
    pub(super) fn plan_again(
        &self,
        earlier: impl Iterator<Item = (PathBuf, Access)>,
        new: Option<(PathBuf, Access)>,
        fs_cache: &FsCache<'_>,
    ) -> Result<(RequestContext, SessionSpec), Refusal> {
        let FirstRequest { options, command, passed, .. } = &self.first_request;
        let mut options = Options { read: Vec::new(), write: Vec::new(), ..options.clone() };
        // One that has gone since is no reason to refuse this one.
        let still_there =
            |(path, _): &(PathBuf, Access)| fs_cache.resolve(path).is_ok_and(|it| it.real == *path);
        for (path, access) in earlier.filter(still_there).chain(new) {
            let list = if access == Access::Write { &mut options.write } else { &mut options.read };
            list.push(OsText(path.into()));
        }
        let context = self.context_now(fs_cache)?;
        let request = pinfold_planner::Request {
            command,
            passed,
            is_running: true,
            ..pinfold_planner::Request::without_a_command(&options)
        };
        let spec = pinfold_planner::plan(&context, request, self.services.machine(false), fs_cache);
        Ok((context, spec.map_err(pinfold_protocol::Failure::into_refusal)?))
    }

    fn prepare_for_writing(
        &self,
        graft: &mut Graft,
        context: &RequestContext,
        spec: &SessionSpec,
        fs_cache: &FsCache<'_>,
    ) -> Result<Vec<String>, Refusal> {
        let state = |error| self.repo_state.refusal(error);
        self.repo_state.note_writable(&spec.newly_writable).map_err(state)?;
        self.records.note_writable(&writable_roots(&graft.entries))?;
        let mut new = Plan { view: std::mem::take(&mut graft.entries), ..Plan::default() };
        let notices =
            hard_links::separate(&self.services, &self.caller, &spec.survey, &[], &mut new)?;
        self.keep_out_of_git(spec.git_masks.clone().among(&new.view), &new);
        graft.entries = new.view;
        let scope = spec.scope(&self.plan().with(graft).view, context, fs_cache);
        let widened = self.guard.widen(&scope, spec.survey.clone());
        widened.map_err(|error| error.downcast::<Refusal>().unwrap_or_else(state))?;
        Ok(notices)
    }

    fn about_masks(&self, graft: &Graft) -> Option<String> {
        let masked = graft.entries.iter().filter(|entry| entry.origin == Some(MASKED));
        let rows: Vec<_> =
            masked.map(|entry| (self.caller.show(&entry.at), "read-only".into())).collect();
        (!rows.is_empty())
            .then(|| format!("the session does not see the secrets in these files{}", table(&rows)))
    }

    /// A later launch removes those that it does not need.
    fn note_mount_points(&self, grafts: &[Graft]) -> std::io::Result<()> {
        let is_on_the_home = |graft: &&Graft| {
            graft.outer.as_ref().is_some_and(|outer| {
                outer.at == self.caller.home && matches!(outer.content, Content::Host(_))
            })
        };
        let tops = grafts.iter().filter(is_on_the_home).filter_map(|graft| graft.entries.first());
        let points: Vec<OsText> = tops
            .filter_map(|top| Some(top.at.strip_prefix(&self.caller.home).ok()?.into()))
            .collect();
        self.repo_state.update(|remembered| remembered.mount_points.extend(points))
    }

    /// Blocks.
    pub(super) fn mount(&self, graft: &Graft) -> std::io::Result<()> {
        let launcher = self.services.launcher().map_err(std::io::Error::other)?;
        launcher.add_graft(&self.job.init, graft).map_err(|error| match error {
            GraftError::NothingChanged(why) => std::io::Error::other(why),
            GraftError::Unfinished(why) => {
                self.job.end(Cause::Mounts, Duration::ZERO);
                std::io::Error::other(why)
            }
        })?;
        let mut plan = lock(&self.plan);
        *plan = Arc::new(plan.with(graft));
        Ok(())
    }

    fn needs_a_restart(&self, path: &Path, access: Access, why: &str) -> NotGranted {
        let name = self.caller.show(path);
        let option = if access == Access::Write { "--write" } else { "--read" };
        NotGranted::OnlyAtTheStart(Refusal::new(
            format!(
                "session {} cannot be given {name} while it runs: {}",
                self.records.id,
                pinfold_policy::printable(why)
            ),
            format!("start it again with {option} {name}"),
        ))
    }
}
