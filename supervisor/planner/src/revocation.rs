//! From a path that is taken from a running session to the mounts that do that.
//!
//! The grant's mount is covered and not removed, since that would uncover its masks for whoever still has it open.
//! The session may have made links there, and could so steer a new plan. So a new plan only says what to hide, and
//! what the other grants show. Any other file comes back only if the session had that very file at its start.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use pinfold_policy::{Access, Bind, Content, Entry, FsCache, Graft, Kind, Plan, REVOKED, Role};
use pinfold_workspace::secret_files::MASKED;

use crate::live_grant::{granted_paths, is_replaced, is_writable, without_replaced_grants};

pub struct Revocation<'a> {
    path: &'a Path,
    granted: &'a Bind,
    /// The session's plan, without the mounts that must not outlast the grant.
    remaining: Plan,
    /// Whatever keeps something beneath the path from the session now.
    masks: Vec<Entry>,
    fs_cache: &'a FsCache<'a>,
}

type Entries = BTreeMap<PathBuf, Entry>;

impl<'a> Revocation<'a> {
    /// `None` if the session with this `plan` has no mount at `path`. `masked_late` are the files with a mask that
    /// the plan does not show.
    pub fn of(
        path: &'a Path,
        plan: &'a Plan,
        masked_late: impl Iterator<Item = PathBuf>,
        fs_cache: &'a FsCache<'a>,
    ) -> Option<Self> {
        let granted = plan.view.iter().find(|entry| entry.at == path)?.bind()?;
        let mut remaining = without_replaced_grants(plan, path, fs_cache);
        // What is written to a layer can pass to the host. Those of the workspace go with its mount.
        remaining.view.retain(|entry| !(entry.at.starts_with(path) && is_a_layer(entry)));
        let emptied = |at| Entry { at, content: Content::Hidden(Kind::File), origin: Some(MASKED) };
        let mut masks: Vec<Entry> = plan.view.iter().filter_map(as_a_mask).collect();
        masks.extend(masked_late.map(emptied));
        masks.retain(|mask| mask.at.starts_with(path) && mask.at != path);
        Some(Self { path, granted, remaining, masks, fs_cache })
    }

    /// Whether the user has removed or renamed it in a directory that the session has. No mount is at the path then.
    pub fn is_gone(&self) -> bool {
        let is_absent =
            self.fs_cache.status(self.path).is_err_and(|it| it.kind() == ErrorKind::NotFound);
        is_absent && self.outer().is_some_and(|outer| !is_replaced(outer, self.fs_cache))
    }

    /// Makes the path look empty.
    pub fn covering(&self) -> Graft {
        self.graft(vec![self.cover()])
    }

    /// The entry through which the session has the host's directory above the path, if it has that.
    pub fn outer(&self) -> Option<&Entry> {
        let outer = self.remaining.entry_for(self.path.parent()?)?;
        let is_in_place = |bind: &Bind| bind.source == outer.at && bind.layer.is_none();
        outer.bind_unless_home().is_some_and(is_in_place).then_some(outer)
    }

    /// Whether the session could write the path without the grant, so that its mount can stay. `replanned` is the
    /// session as it would be planned without the grant.
    pub fn changes_nothing(&self, replanned: &Plan) -> bool {
        self.outer().is_some_and(is_writable)
            && replanned
                .entry_for(self.path)
                .is_some_and(|it| it.at != self.path && is_writable(it))
    }

    /// Leaves the session what it would have there without the grant. `first` is its plan at its start.
    pub fn restoring(&self, first: &Plan, replanned: &Plan) -> Graft {
        let mut entries = match self.outer() {
            Some(outer) => self.through(outer, first, replanned),
            None => self.as_at_the_start(first),
        };
        let others: Vec<PathBuf> = granted_paths(&self.remaining)
            .filter(|(other, access)| self.is_beneath(other) && *access == Access::Read)
            .map(|(other, _)| other)
            .collect();
        let is_another = |entry: &&Entry| others.iter().any(|other| entry.at.starts_with(other));
        let of_others = replanned.view.iter().filter(is_another).map(without_write_access);
        entries.extend(of_others.map(|entry| (entry.at.clone(), entry)));

        // What is masked now stays so. The new plan may have missed it, since its search has a limit.
        for mask in &self.masks {
            let nearest = mask.at.ancestors().find_map(|path| entries.get(path));
            let is_there = self.fs_cache.status(&mask.at).is_ok();
            if is_there && nearest.is_some_and(|entry| entry.bind().is_some()) {
                entries.insert(mask.at.clone(), mask.clone());
            }
        }
        self.graft(entries.into_values().collect())
    }

    /// The path as it looks through the directory around it.
    fn through(&self, outer: &Entry, first: &Plan, replanned: &Plan) -> Entries {
        let private_copy = first.view.iter().find(|it| it.at == self.path && is_a_layer(it));
        let top = match (private_copy, replanned.entry_for(self.path)) {
            (Some(copy), _) if self.granted.kind == Kind::File && is_writable(outer) => {
                Some(copy.clone())
            }
            (_, Some(entry)) if entry.at == self.path && entry.bind().is_none() => as_a_mask(entry),
            (None, Some(entry)) if entry.bind_unless_home().is_some() && !is_a_layer(entry) => {
                self.read_only(outer)
            }
            _ => None,
        };
        let top = top.unwrap_or_else(|| self.cover());
        let is_shown = top.bind().is_some();
        let beneath = replanned.view.iter().filter(|it| is_shown && self.is_beneath(&it.at));
        beneath.filter_map(as_a_mask).chain([top]).map(|entry| (entry.at.clone(), entry)).collect()
    }

    fn read_only(&self, outer: &Entry) -> Option<Entry> {
        let found = self.fs_cache.resolve(self.path).ok().filter(|it| it.real == self.path)?;
        let entry = Entry::showing(self.path, &found, Access::Read, outer.bind()?.role);
        Some(Entry { origin: Some(REVOKED), ..entry })
    }

    /// What the session could read there at its start with no grant, such as a hook's script or a directory on PATH.
    /// Each mount is of the very file that it had then, or the graft fails.
    fn as_at_the_start(&self, first: &Plan) -> Entries {
        let grants: Vec<PathBuf> = granted_paths(first).map(|(path, _)| path).collect();
        let is_ungranted = |entry: &&Entry| !grants.iter().any(|it| entry.at.starts_with(it));
        let within = first.view.iter().filter(|entry| entry.at.starts_with(self.path));
        let within = within.filter(is_ungranted).map(without_write_access);
        [self.cover()].into_iter().chain(within).map(|entry| (entry.at.clone(), entry)).collect()
    }

    fn cover(&self) -> Entry {
        let content = Content::Hidden(self.granted.kind);
        Entry { at: self.path.into(), content, origin: Some(REVOKED) }
    }

    fn is_beneath(&self, path: &Path) -> bool {
        path.starts_with(self.path) && path != self.path
    }

    fn graft(&self, entries: Vec<Entry>) -> Graft {
        Graft::onto(&self.remaining, entries).replacing(self.granted)
    }
}

fn is_a_layer(entry: &Entry) -> bool {
    entry.bind().is_some_and(|bind| bind.role == Role::Layer)
}

/// A read-only entry that keeps from a session what `entry` keeps from it, if that is anything.
fn as_a_mask(entry: &Entry) -> Option<Entry> {
    let content = match &entry.content {
        Content::Hidden(_) | Content::Text(_) => entry.content.clone(),
        Content::Scratch => Content::Hidden(Kind::Directory),
        // These are private copies with stand-ins.
        Content::Host(bind) if entry.origin == Some(MASKED) => Content::Hidden(bind.kind),
        Content::Link(_) if entry.origin == Some(MASKED) => Content::Hidden(Kind::File),
        _ => return None,
    };
    Some(Entry { content, ..entry.clone() })
}

/// What a session could write is hidden, and not just left out, since the host's own files may lie beneath it.
fn without_write_access(entry: &Entry) -> Entry {
    let content = match &entry.content {
        Content::Host(bind) if bind.access == Access::Write || bind.layer.is_some() => {
            Content::Hidden(bind.kind)
        }
        Content::Scratch => Content::Hidden(Kind::Directory),
        Content::EditableText(text) => Content::Text(text.clone()),
        other => other.clone(),
    };
    Entry { content, ..entry.clone() }
}
