//! From a path that is taken from a running session to the mounts that do that.
//!
//! The grant's mount is covered and not removed, since that would uncover its masks for whoever still has it open.
//! The session is not planned again either: it may have made links there, and could so choose what it keeps.

use std::collections::BTreeMap;
use std::path::Path;

use pinfold_policy::{Access, Bind, Content, Entry, Graft, Kind, Plan};

use crate::ALLOWED_LATER;

pub struct Revocation<'a> {
    path: &'a Path,
    granted: &'a Bind,
    plan: &'a Plan,
}

impl<'a> Revocation<'a> {
    /// `None` if the session with this `plan` has no mount at `path`.
    pub fn of(path: &'a Path, plan: &'a Plan) -> Option<Self> {
        let granted = plan.view.iter().find(|entry| entry.at == path)?.bind()?;
        Some(Self { path, granted, plan })
    }

    /// The entry that hides the path.
    pub fn cover(&self) -> Entry {
        let content = Content::Hidden(self.granted.kind);
        Entry { at: self.path.into(), content, origin: Some(ALLOWED_LATER) }
    }

    /// Makes the path look empty.
    pub fn covering(&self) -> Graft {
        self.graft(vec![self.cover()])
    }

    /// Gives back what the session could read there in its `earlier` view, such as a hook's script or a directory
    /// on PATH. Each mount is of the very file that it had then, or the graft fails.
    pub fn restoring(&self, earlier: &[&Entry]) -> Graft {
        let within = earlier.iter().filter(|entry| entry.at.starts_with(self.path));
        let mut entries = BTreeMap::from([(self.path, self.as_seen_through_its_parent(earlier))]);
        entries.extend(within.map(|entry| (entry.at.as_path(), without_write_access(entry))));

        // What has been masked since stays so.
        let beneath =
            self.plan.view.iter().filter(|it| it.at.starts_with(self.path) && it.at != self.path);
        for mask in beneath.filter(|it| matches!(it.content, Content::Hidden(_) | Content::Text(_)))
        {
            let nearest = mask.at.ancestors().find_map(|path| entries.get(path));
            if nearest.is_some_and(|entry| entry.bind().is_some()) {
                entries.insert(&mask.at, mask.clone());
            }
        }
        self.graft(entries.into_values().collect())
    }

    /// The path itself, as it looked through the entry that it lay in.
    fn as_seen_through_its_parent(&self, earlier: &[&Entry]) -> Entry {
        let outer = earlier.iter().filter(|entry| self.path.starts_with(&entry.at));
        let outer = outer.max_by_key(|entry| &entry.at).map(|entry| without_write_access(entry));
        match outer.as_ref().and_then(|outer| outer.bind().filter(|bind| bind.source == outer.at)) {
            Some(outer) => {
                let bind = Bind {
                    access: Access::Read,
                    role: outer.role,
                    pins: Vec::new(),
                    ..self.granted.clone()
                };
                Entry { at: self.path.into(), content: Content::Host(bind), origin: None }
            }
            None => self.cover(),
        }
    }

    fn graft(&self, entries: Vec<Entry>) -> Graft {
        Graft { replaces: Some(self.granted.identity), ..Graft::onto(self.plan, entries) }
    }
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
