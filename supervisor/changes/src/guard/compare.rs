//! What a check does about one path of the host's.

use std::io;
use std::path::Path;
use std::time::Duration;

use pinfold_workspace::autorun::{OnConflict, Reach, Route, Rule, Verdict, WorkTree};

use super::author::Evidence;
use super::check::{Check, Occasion};
use super::hold::Hold;
use super::judge::Case;
use super::record::{Known, file_of};
use super::run::Pending;
use super::{Author, version_1};
use crate::node::{self, Found, TICK, Time, change_time, nanoseconds};
use crate::tree::Scanned;

/// The kernel tells of a write just after it has made it, and the writer may be paused in between.
const FOR_AN_EVENT_TO_ARRIVE: Duration = Duration::from_millis(50);

/// At a session's end, a file up to this size is read whatever its stamp says.
const ALWAYS_READ: u64 = 64 << 10;

impl Check<'_> {
    /// `entry` is what the host has at `path`.
    pub(super) fn compare(
        &mut self,
        path: &Path,
        entry: Option<&Scanned<'_>>,
        route: &Route,
    ) -> io::Result<()> {
        let is_recorded = self.state.record.files.contains(path);
        if is_recorded
            && !self.accepts_new_paths
            && !self.state.run.is_from_version_1
            && self.is_newly_guarded(path)
        {
            // It may be on record as an unguarded file that passed from a layer, which nobody has judged.
            self.state.record.files.remove(path);
        }
        let recorded = self.state.record.files.get(path);
        let pending = self.state.run.pending.get(path);
        let now = match entry {
            Some(entry) if self.may_hide_a_write(entry) => self.state.look(entry, &[])?,
            Some(entry) => {
                self.state.look(entry, &[recorded, pending.and_then(|it| it.known.as_ref())])?
            }
            None => None,
        };
        if now.as_ref() == recorded {
            return Ok(());
        }
        if now.is_none() && recorded.is_some_and(|known| known.awaits_room) {
            self.to_restore.insert(path.into());
            return Ok(());
        }
        if file_of(now.as_ref()) == file_of(recorded) {
            self.state.record.files.set(path, now);
            return Ok(());
        }
        let changed_at =
            entry.map_or_else(|| removed_at(path), |entry| Ok(change_time(entry.stat)))?;
        match self.attribute(path, now, changed_at, route)? {
            Some(change) if route.rule.grows() => {
                self.state.run.pending.insert(path, change);
                self.undecided.insert(path.into());
                Ok(())
            }
            Some(change) => self.decide(path, change, route),
            None => Ok(()),
        }
    }

    /// Call it once the walks are over.
    pub(super) fn decide_the_rest(&mut self) {
        for path in std::mem::take(&mut self.undecided) {
            let change = self.state.run.pending.get(&path).cloned();
            let Some(change) = change else { continue };
            // A directory that has taken the file's place has no route of its own.
            let route = self.routes.get(&path).cloned().unwrap_or(Route {
                rule: Rule::Exact,
                is_urgent: false,
                tree: None,
                reach: Reach::Fixed,
            });
            let decided = self.decide(&path, change, &route);
            self.note_fault(decided);
            self.outcome.has_passed_a_route |= !self.state.run.pending.contains(&path);
        }
    }

    /// A write through a mapping changes no time if its page is dirty already, and on tmpfs may never do.
    fn may_hide_a_write(&self, entry: &Scanned<'_>) -> bool {
        self.occasion != Occasion::Periodic
            && (entry.stat.st_size as u64 <= ALWAYS_READ
                || !self.is_older_than_the_run(change_time(entry.stat)))
            && !self.state.record.layer_over(entry.path).is_some_and(|private| {
                self.state.run.sessions.iter().all(|session| {
                    session.seals.get(&private.layer.path).is_some_and(|seal| !seal.was_broken)
                })
            })
    }

    /// Whether no earlier check of this run has looked at the path.
    fn is_newly_guarded(&self, path: &Path) -> bool {
        let guarded = &self.state.run.guarded;
        guarded.nearest(path).is_none() && guarded.beneath(path).next().is_none()
    }

    fn is_older_than_the_run(&self, time: Time) -> bool {
        time < self.state.run.began - nanoseconds(TICK)
    }

    /// A file keeps its times when a directory above it is renamed. That matters where its name alone makes it
    /// run, since it would have been found at the start had it been there.
    fn may_have_been_moved(&self, path: &Path, route: &Route) -> bool {
        let git = route.tree.as_ref().and_then(|tree| tree.git.as_ref());
        if !matches!(route.reach, Reach::Found(_)) && !git.is_some_and(|git| path.starts_with(git))
        {
            return false;
        }
        let can_be_renamed = |directory: &&Path| {
            let scopes = &self.state.run.scopes;
            directory.parent().is_some_and(|outer| scopes.iter().any(|it| it.exposes(outer)))
        };
        path.ancestors().skip(1).take_while(can_be_renamed).any(|directory| {
            let found = Found::at(directory).ok().flatten();
            found.is_none_or(|found| !self.is_older_than_the_run(change_time(&found.stat)))
        })
    }

    /// Accepts what the user did. Returns the change, if some of it is not theirs.
    fn attribute(
        &mut self,
        path: &Path,
        now: Option<Known>,
        changed_at: Time,
        route: &Route,
    ) -> io::Result<Option<Pending>> {
        let pending = self.state.run.pending.get(path).cloned();
        if let Some(pending) = &pending
            && file_of(pending.known.as_ref()) == file_of(now.as_ref())
        {
            return Ok(Some(Pending { known: now, ..pending.clone() }));
        }
        let Some(author) = self.author_of(path, now.as_ref(), changed_at, route) else {
            return Ok(None);
        };
        let change = |author| Pending { known: now.clone(), author, time: changed_at };
        match (author, pending) {
            (Author::User, None) => self.accept_users(path, now.clone(), route),
            (Author::User, Some(pending)) => {
                // They saved over a change that was not theirs. Theirs is what differs from that.
                let [planted, saved, accepted] =
                    [pending.known.as_ref(), now.as_ref(), self.state.record.files.get(path)]
                        .map(file_of);
                let versions = [&planted, &saved, &accepted].map(Option::as_ref);
                match self.state.merge(route.rule.format(path), versions, OnConflict::Withdraw)? {
                    Some(users) if users != saved => {
                        self.accept_users(path, users.map(Known::unread), route);
                        return Ok(Some(change(pending.author)));
                    }
                    None if now.is_some() => return Ok(Some(change(Author::Unknown))),
                    _ => self.accept_users(path, now.clone(), route),
                }
            }
            (author, Some(pending)) if pending.author != author => {
                return Ok(Some(change(Author::Unknown)));
            }
            (author, _) => return Ok(Some(change(author))),
        }
        Ok(None)
    }

    /// `None` if that is not for this check to say.
    fn author_of(
        &mut self,
        path: &Path,
        now: Option<&Known>,
        changed_at: Time,
        route: &Route,
    ) -> Option<Author> {
        let run = &self.state.run;
        let recorded = self.state.record.files.get(path);
        let is_first_sight = if run.is_from_version_1 {
            let was_read_only = !run.scopes.iter().any(|scope| scope.exposes(path));
            let was_left_out =
                matches!(route.reach, Reach::Named(_)) || version_1::was_left_out(path);
            recorded.is_none() && (was_read_only || was_left_out)
        } else {
            self.is_newly_guarded(path)
        };
        let is_old = self.is_older_than_the_run(changed_at);
        // An earlier session may have planted it where no route led yet.
        let predates_sessions = || {
            is_old
                && !self.state.was_during_a_run(changed_at)
                && !self.may_have_been_moved(path, route)
        };
        if is_first_sight
            && (self.accepts_new_paths
                || run.is_from_version_1
                || now.is_none()
                || predates_sessions())
        {
            return Some(Author::User);
        }
        if let Some(is_applied) = self.applied {
            return is_applied(path).then_some(Author::Session);
        }
        let evidence = Evidence {
            path,
            changed_at,
            is_removal: now.is_none(),
            has_other_names: now.into_iter().chain(recorded).any(|known| known.has_other_names),
            is_first_sight,
        };
        if let Some(author) = self.attribution.author(self.state, &evidence) {
            return Some(author);
        }
        // A file that the user's new setting or link names is their choice.
        let is_in_a_workspace =
            |tree: &WorkTree| run.scopes.iter().any(|scope| scope.workspace() == tree.top);
        let is_newly_named = recorded.is_none()
            && (is_first_sight || is_old)
            && !matches!(route.reach, Reach::Found(_));
        if self.user_changed_a_route
            && is_newly_named
            && route.tree.as_ref().is_none_or(is_in_a_workspace)
        {
            return Some(Author::User);
        }
        let is_fresh = node::now() - changed_at < nanoseconds(FOR_AN_EVENT_TO_ARRIVE);
        if is_fresh && !self.has_waited && self.attribution.naming_witness(self.state).is_some() {
            self.has_waited = true;
            std::thread::sleep(FOR_AN_EVENT_TO_ARRIVE);
            return Some(self.attribution.author(self.state, &evidence).unwrap_or(Author::Unknown));
        }
        Some(Author::Unknown)
    }

    fn accept_users(&mut self, path: &Path, now: Option<Known>, route: &Route) {
        let node = file_of(now.as_ref());
        if !self.accepts_new_paths {
            if let Some(witness) = self.attribution.witness {
                witness.confirm_users_change(path);
            }
            self.user_changed_a_route |= node.is_some();
            if let Some(blob) =
                node.and_then(|node| node.blob()).filter(|_| !route.rule.is_for_git_config())
            {
                self.state.record.tips.note_users_content(blob);
            }
        }
        self.state.record.replaced.retain(|(other, _)| other.0 != path.as_os_str());
        self.state.record.files.set(path, now);
        self.state.run.pending.remove(path);
    }

    /// Lets a change pass, has it held, or leaves it pending.
    fn decide(&mut self, path: &Path, change: Pending, route: &Route) -> io::Result<()> {
        let before = file_of(self.state.record.files.get(path));
        let after = file_of(change.known.as_ref());
        let is_settled_now = match self.occasion {
            Occasion::End { since } => change.time >= since - nanoseconds(TICK),
            Occasion::Periodic => false,
        };
        // A file that is gone or empty runs nothing, and may be in the middle of being written.
        let is_blank =
            after.as_ref().is_none_or(|node| node.blob().is_some_and(|blob| blob.size == 0));
        if is_settled_now || (route.is_urgent && !is_blank) {
            let case = Case { path, before: before.as_ref(), after: after.as_ref(), route };
            let verdict = self.judge.verdict(self.state, case);
            if verdict == Verdict::Passes {
                if !route.rule.is_for_git_config() {
                    self.state.record.note_replaced(path, before);
                }
                self.state.record.files.set(path, change.known);
                self.state.run.pending.remove(path);
                return Ok(());
            }
            if is_settled_now || !self.only_removes(case) {
                let replacement = self.state.passing_part(&verdict, case)?;
                let hold =
                    Hold { found: after, replacement, author: change.author, route: route.clone() };
                self.queue_hold(path, hold);
            }
        }
        self.state.run.pending.insert(path, change);
        self.still_pending.insert(path.into());
        Ok(())
    }

    fn only_removes(&self, case: Case<'_>) -> bool {
        match (self.state.content(case.before), self.state.content(case.after)) {
            (Ok(before), Ok(after)) => case.route.rule.only_removes(&before, &after),
            _ => false,
        }
    }
}

/// When the nearest directory above an absent path last changed. It was removed no later.
fn removed_at(path: &Path) -> io::Result<Time> {
    for directory in path.ancestors().skip(1).filter(|it| it.parent().is_some()) {
        if let Some(found) = Found::at(directory)? {
            return Ok(change_time(&found.stat));
        }
    }
    Ok(node::now())
}
