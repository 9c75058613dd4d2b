//! Bringing to the host what a session did in a layer, as far as it may pass with no question.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pinfold_workspace::autorun::{
    Format, Layer, LayerKind, OnConflict, Route, Rule, Scope, Verdict,
};

use super::check::{Check, Occasion};
use super::judge::Case;
use super::layers::Edit;
use super::look::DIRECTORY;
use super::record::{Held, Known, Record, Stage, file_of};
use super::tips;
use crate::node::{self, Found, nanoseconds};
use crate::path_map::PathMap;
use crate::writer::remove_directory;
use crate::{Change, Node};

/// A file that is gone or empty may be in the middle of being written, and so may one with a name such as Claude's
/// `settings.json.tmp.12.ab34`. It passes once it has stayed so.
const TO_FINISH_A_WRITE: Duration = Duration::from_millis(300);

/// A held change of which all or a part passes.
struct Passing {
    number: u64,
    change: Change,
    /// What the rest of the change starts from, if there is a rest.
    rest_from: Option<Option<Node>>,
}

impl Check<'_> {
    pub(super) fn pass_changes(&mut self, layer: &Layer) -> io::Result<()> {
        let mut passing = Vec::new();
        for index in self.due_for_judging(layer) {
            let held = self.state.record.held[index].clone();
            match self.judge_held(&held)? {
                Some(passes) => passing.push(passes),
                None if held.stage == Stage::Unjudged => {
                    self.state.record.held[index].stage = Stage::Untold
                }
                None => {}
            }
        }
        if passing.is_empty() {
            return Ok(());
        }
        let is_config = layer.kind == LayerKind::GitConfig;
        let all = passing.iter().map(|it| it.change.clone()).filter(|it| it.before != it.after);
        if self.state.write_host(all.collect()).is_err() {
            passing.retain(|passes| self.pass_alone(&passes.change));
        }
        for Passing { change, .. } in passing.iter().filter(|_| !is_config) {
            self.state.record.note_replaced(&change.path, change.before.clone());
        }
        self.outcome.has_passed_a_route |= !passing.is_empty();
        let passed: HashSet<u64> =
            passing.iter().filter(|it| it.rest_from.is_none()).map(|it| it.number).collect();
        self.state.record.held.retain(|held| !passed.contains(&held.number));
        for Passing { number, rest_from, .. } in passing {
            if let Some(before) = rest_from
                && let Some(held) =
                    self.state.record.held.iter_mut().find(|held| held.number == number)
            {
                held.before = before;
                held.stage = Stage::Untold;
            }
        }
        Ok(())
    }

    /// The indices of the held changes that are to be judged now.
    fn due_for_judging(&mut self, layer: &Layer) -> Vec<usize> {
        let is_end = self.occasion != Occasion::Periodic;
        let settled_before = node::now() - nanoseconds(TO_FINISH_A_WRITE);
        let mut due = Vec::new();
        let mut removals = Vec::new();
        for (index, held) in self.state.record.held.iter().enumerate() {
            if held.is_superseded || !layer.covers(&held.path) {
                continue;
            }
            let is_blank =
                held.after.as_ref().is_none_or(|it| it.blob().is_some_and(|blob| blob.size == 0));
            let is_a_draft =
                held.path.file_name().is_some_and(|it| it.to_string_lossy().contains(".tmp."));
            match held.stage {
                Stage::Unjudged
                    if (is_blank || is_a_draft) && !is_end && held.time > settled_before =>
                {
                    self.outcome.is_unfinished = true;
                }
                Stage::Unjudged => due.push(index),
                Stage::Untold | Stage::Listed if held.after.is_none() => removals.push(index),
                _ => {}
            }
        }
        // Git removes a file before it moves `HEAD` to the commit that explains why.
        if !removals.is_empty() && (is_end || self.have_references_moved(layer)) {
            due.append(&mut removals);
        }
        due
    }

    fn have_references_moved(&mut self, layer: &Layer) -> bool {
        let run = &mut self.state.run;
        let repositories = run.scopes.iter().filter_map(|scope| scope.repository.as_ref());
        let now: String =
            repositories.filter_map(|it| Some(tips::fingerprint(it).ok()?.0)).collect();
        let has_moved = run.judged_references.get(&layer.path) != Some(&now);
        run.judged_references.insert(&layer.path, now);
        has_moved
    }

    /// `None` if nothing of it passes.
    fn judge_held(&mut self, held: &Held) -> io::Result<Option<Passing>> {
        // Such a file is written in place, which would show under a name that it has gained elsewhere.
        let is_shared = self.state.run.uses_layer(&held.path)
            && Found::at(&held.path)?.is_some_and(|found| found.stat.st_nlink > 1);
        if held.spoils_secrets || is_shared {
            return Ok(None);
        }
        let (before, after) = (held.before.as_ref(), held.after.as_ref());
        let (passing, is_whole) = match route_of(&self.routes, &self.state.run.scopes, &held.path) {
            None => (held.after.clone(), true),
            Some(route) => {
                let case = Case { path: &held.path, before, after, route: &route };
                match self.judge.verdict(self.state, case) {
                    Verdict::Passes => (held.after.clone(), true),
                    Verdict::Held => return Ok(None),
                    verdict => (self.state.passing_part(&verdict, case)?, false),
                }
            }
        };
        let host = file_of(self.state.record.files.get(&held.path));
        let versions = [before, host.as_ref(), passing.as_ref()];
        let Some(merged) = self.state.merge(held.format, versions, OnConflict::Fail)? else {
            return Ok(None);
        };
        // A merge gives content that nobody has judged yet.
        if merged != passing
            && merged != host
            && let Some(route) = route_of(&self.routes, &self.state.run.scopes, &held.path)
        {
            let case = Case {
                path: &held.path,
                before: host.as_ref(),
                after: merged.as_ref(),
                route: &route,
            };
            if self.judge.verdict(self.state, case) != Verdict::Passes {
                return Ok(None);
            }
        }
        let is_git_config = held.format == Format::GitConfig;
        let change = Change { is_git_config, ..Change::new(held.path.clone(), host, merged) };
        Ok(Some(Passing { number: held.number, change, rest_from: (!is_whole).then_some(passing) }))
    }

    /// Returns whether it was written. One that was not stays held, and is tried again at the next check.
    fn pass_alone(&mut self, change: &Change) -> bool {
        change.before == change.after || self.state.write_host(vec![change.clone()]).is_ok()
    }

    /// An empty directory runs nothing. But among guarded files, one is made only for a file that passes.
    pub(super) fn pass_directories(&mut self, index: usize, edits: &[Edit]) -> io::Result<()> {
        let is_directory =
            |known: &Option<Known>| known.as_ref().is_some_and(|it| it.node.is_directory());
        let mut made = Vec::new();
        for Edit { path, was, now, .. } in
            edits.iter().filter(|it| is_directory(&it.was) != is_directory(&it.now))
        {
            let private = &mut self.state.record.layers[index];
            private.new_directories.set(path, is_directory(now).then_some(()));
            private.removed_directories.set(path, is_directory(was).then_some(()));
            if is_directory(now)
                && route_of(&self.routes, &self.state.run.scopes, path).is_none()
                && Found::at(path)?.is_none()
            {
                made.push(Change::new(path.clone(), None, Some(DIRECTORY)));
            }
        }
        // A directory that cannot be made now is made along with the first file in it.
        let _ = self.state.write_host(made);

        let Record { layers, files, held, .. } = &mut self.state.record;
        let private = &mut layers[index];
        private.new_directories.retain(|path, ()| !files.contains(path));
        let removed: Vec<PathBuf> =
            private.removed_directories.iter().rev().map(|(path, ())| path.into()).collect();
        for path in removed {
            if remove_directory(&path).is_ok() {
                files.remove(&path);
            }
            if !held.iter().any(|held| held.after.is_none() && held.path.starts_with(&path)) {
                private.removed_directories.remove(&path);
            }
        }
        Ok(())
    }
}

/// `None` if the path is not guarded. A file or a link in the place of a directory above a guarded path
/// is guarded too.
pub(super) fn route_of(routes: &PathMap<Route>, scopes: &[Scope], path: &Path) -> Option<Route> {
    let own = routes.nearest(path).map(|(_, route)| route.clone());
    own.or_else(|| scopes.iter().find_map(|scope| scope.route_to(path))).or_else(|| {
        let (_, beneath) = routes.beneath(path).next()?;
        Some(Route { rule: Rule::Exact, ..beneath.clone() })
    })
}
