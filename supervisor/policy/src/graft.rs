//! Changing the view of a session that is running.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Access, Bind, Content, Entry, Identity, Kind, Origin, Plan, Role};

/// Marks what is at a path once its grant has been revoked. Such an entry shows no more than the one around it.
pub const REVOKED: Origin = Origin::Automatic("a grant that was revoked");

/// Landlock never lets a session write under these, whatever is mounted there later.
const NEVER_WRITABLE_LATER: [&str; 12] = [
    "/bin", "/dev", "/etc", "/gnu", "/lib", "/lib32", "/lib64", "/libx32", "/nix", "/sbin", "/sys",
    "/usr",
];

/// Further mounts for a running session, which cover whatever it had at their top.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Graft {
    /// The first is the top, and the others lie beneath it.
    pub entries: Vec<Entry>,
    /// The mounts beneath the top in which the session works. They stay as they are, and so do its processes'
    /// current directories.
    pub kept: Vec<Entry>,
    /// The granted mounts beneath the top that it covers, and that the session could have moved aside. No revoke
    /// could reach one that is elsewhere by now, so each must still be in its place.
    pub covered: Vec<Entry>,
    /// The entry that the top lies in. With none, that is the session's root.
    pub outer: Option<Entry>,
    /// If the top is to cover a mount, the file that this must be of.
    pub replaces: Option<Identity>,
}

impl Graft {
    pub fn onto(plan: &Plan, mut entries: Vec<Entry>) -> Self {
        let top = entries.first().map(|top| top.at.clone()).unwrap_or_default();
        let outer_of = plan.outer_entries();
        let mut kept: Vec<Entry> = Vec::new();
        let mut covered = Vec::new();
        for entry in plan.view.iter().filter(|entry| entry.at.starts_with(&top) && entry.at != top)
        {
            let is_in_a_kept = kept.iter().any(|outer| entry.at.starts_with(&outer.at));
            let Some(bind) = entry.bind().filter(|_| !is_in_a_kept) else { continue };
            let is_worked_in =
                bind.access == Access::Write || plan.command.directory.starts_with(&entry.at);
            if is_worked_in && entry.origin != Some(REVOKED) {
                kept.push(entry.clone());
            } else if bind.role == Role::Granted
                && outer_of(entry).and_then(Entry::bind_unless_home).is_none()
            {
                covered.push(entry.clone());
            }
        }
        entries.retain(|entry| !kept.iter().any(|kept| entry.at.starts_with(&kept.at)));
        let outer = top.parent().and_then(|parent| plan.entry_for(parent)).cloned();
        Self { entries, kept, covered, outer, replaces: None }
    }

    /// For a top that is to cover the `earlier` grant of the same path.
    pub fn replacing(self, earlier: &Bind) -> Self {
        // A session cannot move a mount in a directory of the host's, but the kernel drops it when the user
        // replaces its file, as many editors do.
        Self { replaces: (!self.is_in_a_hosts_directory()).then_some(earlier.identity), ..self }
    }

    /// Whether the top lies in a directory of the user's, in which pinfold makes nothing.
    pub fn is_in_a_hosts_directory(&self) -> bool {
        self.outer.as_ref().and_then(Entry::bind_unless_home).is_some()
    }
}

impl Plan {
    /// The plan of the session once `graft` is mounted in it.
    pub fn with(&self, graft: &Graft) -> Self {
        let mut plan = self.clone();
        let is_covered = |entry: &Entry| {
            graft.entries.first().is_some_and(|top| entry.at.starts_with(&top.at))
                && !graft.kept.iter().any(|kept| entry.at.starts_with(&kept.at))
        };
        plan.view.retain(|entry| !is_covered(entry));
        plan.view.extend(graft.entries.iter().cloned());
        plan.view.sort_by(|one, other| one.at.cmp(&other.at));
        plan
    }

    /// The mounts that have covers on them, and that lie in a directory which the session can rename.
    pub fn movable(&self) -> impl Iterator<Item = (&Entry, Identity)> {
        let outer_of = self.outer_entries();
        let lies_deep_in_its_own = move |entry: &&Entry| {
            let parent = entry.at.parent().unwrap_or(&entry.at);
            outer_of(entry).filter(|outer| outer.at != parent).is_some_and(|outer| {
                outer.content == Content::Scratch
                    || outer.bind().is_some_and(|it| it.role == Role::Home)
            })
        };
        let covers: Vec<_> = self.covers().collect();
        let has_covers =
            move |entry: &&Entry| covers.iter().any(|(_, cover)| cover.at.starts_with(&entry.at));
        let directories = self.view.iter().filter(|it| {
            it.bind().is_some_and(|it| it.kind == Kind::Directory && it.layer.is_none())
        });
        directories
            .filter(lies_deep_in_its_own)
            .filter(has_covers)
            .filter_map(|it| Some((it, it.bind()?.identity)))
    }

    /// Whether Landlock would let the session write what is mounted at `path` after its start. That needs a
    /// rule on a directory above it.
    pub fn can_become_writable(&self, path: &Path) -> bool {
        let allows_writing = |entry: &Entry| {
            entry.content == Content::Scratch
                || entry.bind().is_some_and(|bind| bind.access == Access::Write)
        };
        let mut above = self.view.iter().filter(|it| path.starts_with(&it.at) && it.at != path);
        let top = path.ancestors().skip(1).find(|top| top.parent() == Some(Path::new("/")));
        above.any(allows_writing) || top.is_some_and(|top| self.has_rule_to_write_under(top))
    }

    /// Whether Landlock allows writing under a directory at the top, where only the mounts then forbid it. A
    /// read-only mount does not stop a write to a FIFO or a device.
    pub fn has_rule_to_write_under(&self, top: &Path) -> bool {
        let is_only_kept_by_landlock = |entry: &Entry| {
            entry.at.starts_with(top)
                && entry.bind().is_some_and(|bind| {
                    bind.access == Access::Read && matches!(bind.kind, Kind::Fifo | Kind::Device)
                })
        };
        !NEVER_WRITABLE_LATER.iter().any(|closed| top == *closed)
            && !self.view.iter().any(is_only_kept_by_landlock)
    }
}
