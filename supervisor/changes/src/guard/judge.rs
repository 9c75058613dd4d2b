//! Whether a session's change to an auto-run file passes to the host with no question.
//!
//! It does if its rule finds it harmless, or if the content comes from a commit that the user had.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::profile::{PROJECT_FILE, Project};
use pinfold_workspace::autorun::{Content, Repository, Route, Rule, Verdict, WorkTree};

use super::record::file_of;
use super::state::State;
use crate::git::{Ancestry, History, Mirror, Runner};
use crate::{Git, Node};

/// It starts git when that is first needed, and keeps it for the further changes of one check.
#[derive(Default)]
pub(super) struct Judge {
    users_history: Option<Reader>,
    whole_history: Option<Reader>,
    /// The directories that had auto-run files, and are no longer there.
    gone_sites: Option<Vec<PathBuf>>,
    /// Where each file of those has been moved to. One file cannot have become several.
    moves: HashMap<PathBuf, PathBuf>,
}

struct Reader {
    history: History,
    _scratch: tempfile::TempDir,
}

/// One change to a file or a link.
#[derive(Clone, Copy)]
pub(super) struct Case<'a> {
    pub(super) path: &'a Path,
    pub(super) before: Option<&'a Node>,
    pub(super) after: Option<&'a Node>,
    pub(super) route: &'a Route,
}

impl Judge {
    pub(super) fn verdict(&mut self, state: &State, case: Case<'_>) -> Verdict {
        let Case { path, before, after, route } = case;
        let Some(scope) = state.run.scopes.iter().find(|scope| scope.current().exposes(path))
        else {
            return Verdict::Held;
        };
        if after.is_some_and(|after| state.record.was_replaced(path, after))
            || self.has_moved(state, case)
        {
            return Verdict::Passes;
        }
        // What cannot be read cannot be shown to be harmless, so each error here holds the change.
        let verdict = match (state.content(before), state.content(after)) {
            // Not even a commit of the user's excuses this, since what was hidden is usually in none.
            (Ok(before), Ok(after))
                if path.ends_with(PROJECT_FILE) && shows_more(&before, &after) =>
            {
                return Verdict::Held;
            }
            (Ok(before), Ok(after)) => {
                let former = state.record.destinations.get(path);
                route.rule.judge(path, [&before, &after], scope, former)
            }
            _ => Verdict::Held,
        };
        let Some(tree) = route.tree.as_ref().filter(|_| verdict != Verdict::Passes) else {
            return verdict;
        };
        let Some(within) = path.strip_prefix(&tree.top).ok().filter(|it| can_be_tracked(it)) else {
            return verdict;
        };
        // Claude copies the workspace's local settings into each work tree that it makes.
        let original = scope.workspace().join(within);
        let copy = state.record.layer_over(&original).and_then(|it| it.copies.get(&original));
        let mut originals = state.record.files.get(&original).into_iter().chain(copy);
        let blob = after.and_then(Node::blob);
        let is_a_copy = tree.top != scope.workspace()
            && tree
                .git
                .as_ref()
                .zip(scope.repository.as_ref())
                .is_some_and(|(git, it)| git.starts_with(&it.common))
            && matches!(route.rule, Rule::Listed(_))
            && before.is_none()
            && originals.any(|it| blob.is_some() && it.on_disk().blob() == blob);
        let is_users = is_a_copy
            || scope.repository.as_ref().is_some_and(|repository| {
                self.is_from_a_commit(state, repository, tree, within, case).unwrap_or(false)
            });
        if is_users { Verdict::Passes } else { verdict }
    }

    /// Whether it is an accepted file that has only come along with its directory, as when a package is renamed.
    fn has_moved(&mut self, state: &State, Case { path, before, after, .. }: Case<'_>) -> bool {
        let sites = &state.run.sites;
        let gone = self.gone_sites.get_or_insert_with(|| {
            sites
                .iter()
                .map(|(site, ())| site)
                .filter(|it| !it.exists())
                .map(PathBuf::from)
                .collect()
        });
        let is_a_workspace = |site: &Path| state.run.scopes.iter().any(|it| it.workspace() == site);
        let around =
            path.ancestors().skip(1).filter(|it| sites.contains(it) && !is_a_workspace(it));
        let tails = around.filter_map(|site| path.strip_prefix(site).ok());
        let mut origins = tails.flat_map(|tail| gone.iter().map(move |site| site.join(tail)));
        before.is_none()
            && after.is_some()
            && origins.any(|origin| {
                file_of(state.record.files.get(&origin)).as_ref() == after
                    && self.moves.entry(origin).or_insert_with(|| path.into()) == path
            })
    }

    fn is_from_a_commit(
        &mut self,
        state: &State,
        repository: &Repository,
        tree: &WorkTree,
        within: &Path,
        case: Case<'_>,
    ) -> io::Result<bool> {
        if let Some(after) = case.after {
            return self.is_committed(state, repository, within, after);
        }
        // Every commit lacks an untracked file, and the first one lacks nearly all. So a removal passes
        // only if the file was committed, and the session has gone to a commit that lacks it.
        let Some((before, own)) = case.before.zip(tree.git.clone()) else { return Ok(false) };
        if !own.starts_with(&repository.common)
            || !self.is_committed(state, repository, within, before)?
        {
            return Ok(false);
        }
        let scratch = state.scratch()?;
        let (mirror, runner) = mirror_of(state, repository, scratch.path())?;
        mirror.copy_references(&Repository { own, common: repository.common.clone() })?;
        let runner = runner.with("GIT_DIR", mirror.own());
        let head = runner.ask(&["rev-parse", "--quiet", "--verify", "HEAD"])?;
        match (head.and_then(|id| id.0.into_string().ok()), &mut self.users_history) {
            (Some(head), Some(reader)) => reader.history.explains_absence(within, &head),
            _ => Ok(false),
        }
    }

    fn is_committed(
        &mut self,
        state: &State,
        repository: &Repository,
        within: &Path,
        node: &Node,
    ) -> io::Result<bool> {
        let open = || state.store.open(node.blob().ok_or(io::ErrorKind::InvalidInput)?);
        let users = history(&mut self.users_history, state, repository, || state.users_ancestry())?;
        if users.has(within, node, &open)? {
            return Ok(true);
        }
        if !node.blob().is_some_and(|blob| state.record.tips.is_users_content(blob)) {
            return Ok(false);
        }
        let all_tips = || {
            Ok(Ancestry {
                tips: state.read_tips(repository)?.into_iter().collect(),
                ..Ancestry::default()
            })
        };
        history(&mut self.whole_history, state, repository, all_tips)?.has(within, node, &open)
    }
}

fn shows_more(before: &Content, after: &Content) -> bool {
    match (before, after) {
        (Content::File(before), Content::File(after)) => Project::shows_more(before, after),
        (Content::File(before), _) => Project::shows_more(before, b""),
        _ => false,
    }
}

fn can_be_tracked(within: &Path) -> bool {
    within.iter().all(|name| name != ".git")
}

fn history<'r>(
    slot: &'r mut Option<Reader>,
    state: &State,
    repository: &Repository,
    tips: impl FnOnce() -> io::Result<Ancestry>,
) -> io::Result<&'r mut History> {
    let reader = match slot.take() {
        Some(reader) => reader,
        None => {
            let scratch = state.scratch()?;
            let (mirror, runner) = mirror_of(state, repository, scratch.path())?;
            mirror.borrow_objects(&[&repository.common.join("objects")])?;
            Reader { history: History::open(&runner, tips()?)?, _scratch: scratch }
        }
    };
    Ok(&mut slot.insert(reader).history)
}

fn mirror_of(state: &State, repository: &Repository, at: &Path) -> io::Result<(Mirror, Runner)> {
    let mirror = Mirror::create(at, Mirror::storage_of(repository)?)?;
    let runner = mirror.runner(&Git::or_the_systems(state.run.git.as_ref())?);
    Ok((mirror, runner))
}
