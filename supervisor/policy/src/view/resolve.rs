//! Turning rules into the entries of a plan: each is judged by the entry that encloses it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Rank, View};
use crate::{Access, Bind, Content, Entry, Kind, Origin, Role};

impl View<'_> {
    /// The view, each entry after the one that encloses it.
    pub fn resolve(mut self) -> Vec<Entry> {
        self.hide_own_files();
        let never = self.hide_what_is_never_granted();

        let mut entries: Vec<Entry> = Vec::new();
        for (rank, entry) in std::mem::take(&mut self.rules).into_values() {
            let outer = entries.iter().rfind(|outer| entry.at.starts_with(&outer.at));
            // What a person named stays, to be refused. A rule that is dropped must not uncover it.
            let hidden = never.get(&entry.at).map(|entry| (Rank::Restricted, entry.clone()));
            let is_needed = |(rank, entry): &(Rank, Entry)| {
                self.is_needed(*rank, entry, outer.map(|outer| &outer.content))
            };
            if let Some((_, entry)) = [(rank, entry)].into_iter().chain(hidden).find(is_needed) {
                // Renaming a directory above it would leave it unguarded in the next session.
                self.pins.extend(entry.at.parent().map(Path::to_owned));
                entries.push(entry);
            }
        }
        self.insert_additions(&mut entries);
        for path in &self.pins {
            pin(path, &mut entries);
        }
        entries
    }

    pub(super) fn hide_own_files(&mut self) {
        let origin = Origin::Automatic("pinfold's own files");
        for found in self.places.own().filter_map(|path| self.fs_cache.resolve(path).ok()) {
            self.add_rule(
                &found.real,
                Rank::Restricted,
                Content::Hidden(found.status.kind),
                &origin,
            );
        }
    }

    /// Hides what the policy keeps from every session, which may lie in a system directory.
    pub(super) fn hide_what_is_never_granted(&mut self) -> BTreeMap<PathBuf, Entry> {
        let mut hidden = BTreeMap::new();
        for (path, file) in &self.places.never {
            let Ok(found) = self.fs_cache.resolve(path) else { continue };
            let origin = Some(Origin::File(file.clone()));
            let entry =
                Entry { at: path.clone(), content: Content::Hidden(found.status.kind), origin };
            self.rules.entry(path.clone()).or_insert((Rank::Restricted, entry.clone()));
            hidden.insert(path.clone(), entry);
        }
        hidden
    }

    fn is_needed(&self, rank: Rank, entry: &Entry, around: Option<&Content>) -> bool {
        let restricts = matches!(rank, Rank::Precaution | Rank::Restricted);
        let host: Option<&Bind> = match around {
            Some(Content::Link(_) | Content::Text(_)) => return false,
            Some(Content::Hidden(_)) => return rank == Rank::Granted,
            Some(Content::Host(bind)) if bind.role != Role::Home => Some(bind),
            _ => None,
        };
        match (&entry.content, host) {
            (Content::Host(bind), _) if bind.role == Role::Home => true,
            (Content::Host(bind), None) => !restricts || self.writable.contains(&bind.source),
            (Content::Hidden(_), None) => false,
            (_, None) => true,

            (Content::Hidden(_), Some(outer)) => entry.at.starts_with(&outer.source),
            (Content::Host(_), Some(outer)) if restricts => outer.access == Access::Write,
            (Content::Host(bind), Some(outer)) if rank == Rank::Granted => {
                // Within something writable, a grant to read needs a mount to be read-only. One from a command
                // needs it so that it can be listed and revoked.
                bind.access == Access::Write
                    || matches!(entry.origin, Some(Origin::Option(_)))
                    || outer.access == Access::Write
                    || outer.role == Role::System
                    || matches!(bind.kind, Kind::Socket | Kind::Device)
            }
            // Only what exists can be covered: nothing is ever made in a directory of the host's.
            (Content::Text(_), Some(outer)) => {
                (outer.role == Role::System || restricts)
                    && self.fs_cache.status(&entry.at).is_ok_and(|s| s.kind != Kind::Directory)
            }
            (Content::Scratch, Some(_)) => self
                .fs_cache
                .resolve(&entry.at)
                .is_ok_and(|found| found.hops.is_empty() && found.status.kind == Kind::Directory),
            (Content::Host(_) | Content::Link(_) | Content::EditableText(_), Some(_)) => false,
        }
    }
}

/// Pins `path`, and each directory above it, in the writable entry that holds it.
fn pin(path: &Path, entries: &mut [Entry]) {
    let Some(outer) = entries.iter_mut().rfind(|outer| path.starts_with(&outer.at)) else { return };
    if let Content::Host(bind) = &mut outer.content
        && bind.access == Access::Write
        && bind.role != Role::Home
        && let Ok(inner) = path.strip_prefix(&outer.at)
    {
        bind.pins.extend(inner.ancestors().filter(|p| !p.as_os_str().is_empty()).map(Into::into));
        bind.pins.sort();
        bind.pins.dedup();
    }
}
