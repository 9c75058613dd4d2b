//! How a session joins the guard, and how it leaves, in order or by being lost.

use std::fs::File;
use std::io;
use std::time::Duration;

use pinfold_workspace::Survey;
use pinfold_workspace::autorun::{Route, Scope};

use super::author::Attribution;
use super::check::{Check, Occasion, Outcome};
use super::record::Stage;
use super::run::{Run, Session};
use super::state::State;
use super::tips::Changed;
use super::{Beginning, Report, Witness};
use crate::node::{self, TICK, Time, nanoseconds};
use crate::path_map::PathMap;
use crate::state_file;
use crate::tree::remove_tree;

/// A running session's worker notes the time whenever a guarded file changes. So if nobody saw a session
/// go, a change that came this long after the last note came after the session.
pub(super) const TO_NOTICE_A_CHANGE: Duration = Duration::from_millis(500);

impl State {
    /// Returns the session's file, locked, and why each path is guarded.
    pub(super) fn begin_session(
        &mut self,
        beginning: &Beginning<'_>,
    ) -> io::Result<(File, PathMap<Route>)> {
        // A new session must not take the room that is kept for holding the running ones' changes.
        self.may_use_reserve = false;
        let begun = self.join(beginning);
        self.may_use_reserve = true;
        begun
    }

    fn join(&mut self, beginning: &Beginning<'_>) -> io::Result<(File, PathMap<Route>)> {
        if self.run.sessions.is_empty() {
            self.begin_run(beginning)?;
        }
        for directory in &beginning.directories {
            self.locate(directory);
        }
        let file = state_file::open_lock(&self.session_file(beginning.id))?;
        file.lock()?;

        // What a running session has planted at one of these must be judged, and not taken for the user's.
        self.note_sites(&beginning.scope, &beginning.survey);
        for (path, format) in &beginning.masked {
            self.run.masked.insert(path, *format);
        }
        let witness = beginning.witness.as_deref();
        let attribution = self.attribution(witness, None);
        let running = self.run.scopes.clone();
        let mount_points = self.mount_points();
        let mut check = Check::new(self, Occasion::Periodic, attribution);
        check.is_first_of_a_run = running.is_empty();
        for scope in &running {
            check.walk(scope);
        }
        check.state.update_seals(&mount_points, None);
        // It joins only now, so that what happened before is judged by the sessions that were there.
        let seals = check.state.prepare_layers(beginning)?;
        let run = &mut check.state.run;
        let session = Session {
            id: beginning.id.into(),
            scope: run.add_scope(beginning.scope.clone()),
            began: node::now(),
            witness: witness.map(|witness| witness.id().into()),
            seals,
        };
        run.sessions.push(session);
        if !running.contains(&beginning.scope) {
            check.walk_new(&beginning.scope);
        }
        let (mut outcome, routes) = check.finish();
        self.leave_out_empty_layers();

        let begun =
            outcome.faults.pop().map_or(Ok(()), Err).and_then(|()| self.check_all_is_kept());
        let begun = begun.and_then(|()| self.check_all_is_masked(&beginning.masked));
        if let Err(error) = begun.and_then(|()| self.save()) {
            self.run.remove_sessions(&[beginning.id.into()]);
            self.remove_mount_points();
            // The first error is the one to report. A failure here only leaves work to be done again.
            let _ = state_file::remove(&self.session_file(beginning.id)).and_then(|()| self.save());
            return Err(error);
        }
        Ok((file, routes))
    }

    /// Gives a running session a `scope` that covers more, as if a session with that had joined.
    pub(super) fn widen_session(
        &mut self,
        id: &str,
        scope: &Scope,
        survey: &Survey,
        witness: Option<&dyn Witness>,
    ) -> io::Result<()> {
        self.note_sites(scope, survey);
        let attribution = self.attribution(witness, None);
        let running = self.run.scopes.clone();
        let mut check = Check::new(self, Occasion::Periodic, attribution);
        for scope in &running {
            check.walk(scope);
        }
        let run = &mut check.state.run;
        let wider = run.add_scope(scope.clone());
        for session in run.sessions.iter_mut().filter(|session| session.id == id) {
            session.scope = wider;
        }
        check.walk_new(scope);
        let (mut outcome, _) = check.finish();
        self.save()?;
        outcome.faults.pop().map_or(Ok(()), Err).and_then(|()| self.check_all_is_kept())
    }

    /// For the first of the sessions that will run together.
    fn begin_run(&mut self, beginning: &Beginning<'_>) -> io::Result<()> {
        self.run = Run { began: node::now(), git: beginning.git.clone(), ..Run::default() };
        remove_tree(&self.directory.join("scratch"))?;
        self.make_reserve();
        self.tidy_layers(beginning)?;
        if let Some(repository) = &beginning.scope.repository {
            // If they cannot be read, the earlier tips stand, and a change from a newer commit is held.
            let _ = self.update_tips(repository, Changed::BetweenSessions);
        }
        Ok(())
    }

    /// A session does not start unless the earlier content of every guarded file could come back.
    fn check_all_is_kept(&self) -> io::Result<()> {
        let unsure = self.record.files.iter().filter(|(_, known)| known.stamp.is_none());
        for (path, known) in unsure {
            if known.node.blob().is_some_and(|blob| !self.store.renew(blob)) {
                return Err(node::naming(path, io::ErrorKind::StorageFull.into()));
            }
        }
        Ok(())
    }

    /// Call it before looking at any file: each event up to here is then for a change that will be seen.
    pub(super) fn attribution<'w>(
        &mut self,
        witness: Option<&'w dyn Witness>,
        ended_by: Option<Time>,
    ) -> Attribution<'w> {
        let since = witness.map(|witness| {
            let position = witness.position();
            self.run.positions.insert(witness.id().into(), position).unwrap_or(position)
        });
        Attribution { witness, since: since.unwrap_or(0), ended_by }
    }

    /// Checks every running session's files. At an end, that is done against the `earlier` survey.
    pub(super) fn check(
        &mut self,
        occasion: Occasion,
        attribution: Attribution<'_>,
        earlier: Option<&Survey>,
    ) -> (Outcome, PathMap<Route>) {
        let (mut first, routes) = self.check_once(occasion, attribution, earlier);
        if !first.has_passed_a_route {
            return (first, routes);
        }
        // A new remote, say, may be a repository in the workspace, whose hooks the first walk did not see.
        let (mut second, routes) = self.check_once(occasion, attribution, earlier);
        second.held.append(&mut first.held);
        second.is_unfinished |= second.has_passed_a_route;
        (second, routes)
    }

    fn check_once(
        &mut self,
        occasion: Occasion,
        attribution: Attribution<'_>,
        earlier: Option<&Survey>,
    ) -> (Outcome, PathMap<Route>) {
        let found = if occasion == Occasion::Periodic { Ok(()) } else { self.find_sites(earlier) };
        let scopes = self.run.scopes.clone();
        let mut check = Check::new(self, occasion, attribution);
        check.note_fault(found);
        for scope in &scopes {
            check.walk(scope);
        }
        check.finish()
    }

    pub(super) fn end_lost_sessions(&mut self) -> io::Result<Report> {
        let (ids, times): (Vec<String>, Vec<Time>) = self.lost_sessions()?.into_iter().unzip();
        if ids.is_empty() {
            return Ok(Report::default());
        }
        if ids.len() < self.run.sessions.len() {
            // The running sessions' own checks know more of who changes what. These stay until one ends.
            self.run.remove_sessions(&ids);
            self.run.has_lost_a_session = true;
            self.save()?;
            ids.iter().try_for_each(|id| state_file::remove(&self.session_file(id)))?;
            return Ok(Report::default());
        }
        self.end_sessions(&ids, None, times.into_iter().max(), None)
    }

    /// `ended_by` is the time by which the sessions were gone, if that was a while ago.
    pub(super) fn end_sessions(
        &mut self,
        ids: &[String],
        witness: Option<&dyn Witness>,
        ended_by: Option<Time>,
        earlier: Option<&Survey>,
    ) -> io::Result<Report> {
        let (ending, others): (Vec<&Session>, Vec<&Session>) =
            self.run.sessions.iter().partition(|session| ids.contains(&session.id));
        // What was changed before these began is a session's that still runs, and stays until that ends.
        let began = ending.iter().map(|session| session.began).min().unwrap_or(0);
        let since = if others.is_empty() || self.run.has_lost_a_session { 0 } else { began };
        let attribution = self.attribution(witness, ended_by);
        let mount_points = self.mount_points();
        let (outcome, routes) = self.check(Occasion::End { since }, attribution, earlier);
        self.update_seals(&mount_points, None);
        self.conclude(ids, since, outcome, &routes)
    }

    /// Lets the sessions leave, unless their last check has failed.
    pub(super) fn conclude(
        &mut self,
        ids: &[String],
        since: Time,
        outcome: Outcome,
        routes: &PathMap<Route>,
    ) -> io::Result<Report> {
        let is_news = |held: &super::record::Held| {
            held.stage != Stage::Told && held.time >= since - nanoseconds(TICK)
        };
        let held = self.tell_of(is_news);
        if outcome.faults.is_empty() {
            self.note_new_tips(ids);
            self.run.remove_sessions(ids);
            if self.run.sessions.is_empty() {
                self.with_room(|| self.note_past_run())?;
                self.end_run(routes);
            }
        }
        self.save()?;
        if outcome.faults.is_empty() {
            ids.iter().try_for_each(|id| state_file::remove(&self.session_file(id)))?;
            self.sweep_if_due()?;
        }
        Ok(Report { held, awaiting_room: outcome.awaiting_room, faults: outcome.faults })
    }

    fn note_new_tips(&mut self, ending: &[String]) {
        let sessions = self.run.sessions.iter().filter(|session| ending.contains(&session.id));
        let scopes = sessions.map(|session| &self.run.scopes[session.scope]);
        let written = scopes
            .filter_map(|scope| scope.repository.clone().filter(|it| scope.exposes(&it.common)));
        for repository in written.collect::<Vec<_>>() {
            // This fails where the session has wrecked the repository, which then has no tips to note.
            let _ = self.update_tips(&repository, Changed::DuringSessions);
        }
    }

    fn end_run(&mut self, routes: &PathMap<Route>) {
        self.remove_mount_points();
        self.record.destinations.retain(|path, destinations| {
            destinations.forget_branches();
            routes.contains(path)
        });
        let layers = &self.record.layers;
        self.record.files.retain(|path, known| {
            known.awaits_room
                || routes.nearest(path).is_some()
                || (known.node.is_directory() && routes.beneath(path).next().is_some())
                || layers.iter().any(|it| it.layer.covers(path))
        });
    }
}
