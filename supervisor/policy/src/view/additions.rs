//! Adding a file to a system directory, where nothing can be made.
//!
//! The nearest directory that exists is shown entry by entry instead, and the file beside them.

use std::path::Path;

use super::View;
use crate::os_text::OsText;
use crate::{Bind, Content, Entry, Kind, Origin};

impl View<'_> {
    /// Shows `content` at `path`, whatever the host has there and whatever is granted or hidden.
    pub fn add_system_file(&mut self, path: &Path, content: String, origin: &Origin) {
        let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else { return };
        let at = self.fs_cache.locate(directory).join(name);
        let content = Content::Text(OsText(content.into()));
        self.additions.push(Entry { at, content, origin: Some(origin.clone()) });
    }

    pub(super) fn insert_additions(&self, entries: &mut Vec<Entry>) {
        for addition in &self.additions {
            entries.retain(|entry| !entry.at.starts_with(&addition.at));
            let outer = entries.iter().rfind(|outer| addition.at.starts_with(&outer.at)).cloned();
            let exists = |path: &&Path| self.fs_cache.status(path).is_ok();
            if let Some((outer, nearest)) = outer.zip(addition.at.ancestors().find(exists))
                && nearest != addition.at
            {
                self.unfold(nearest, &outer, entries);
            }
            entries.push(addition.clone());
            entries.sort_by(|one, other| one.at.cmp(&other.at));
        }
    }

    fn unfold(&self, directory: &Path, outer: &Entry, entries: &mut Vec<Entry>) {
        let Some(whole) = outer.bind() else { return };
        let entry = |at: &Path, content: Content| Entry {
            at: at.into(),
            content,
            origin: outer.origin.clone(),
        };
        entries.retain(|entry| entry.at != directory);
        if outer.at != directory {
            entries.push(entry(directory, Content::Hidden(Kind::Directory)));
        }
        for source in self.fs_cache.list(directory).iter().map(|(name, _)| directory.join(name)) {
            let Ok(status) = self.fs_cache.status(&source) else { continue };
            let content = match status.kind {
                _ if entries.iter().any(|entry| entry.at == source) => None,
                Kind::Link => self
                    .fs_cache
                    .link_target(&source)
                    .ok()
                    .map(|target| Content::Link(OsText(target.into()))),
                Kind::File | Kind::Directory => Some(Content::Host(Bind {
                    source: source.clone(),
                    identity: status.identity,
                    kind: status.kind,
                    ..whole.clone()
                })),
                Kind::Device | Kind::Fifo | Kind::Socket => None,
            };
            entries.extend(content.map(|content| entry(&source, content)));
        }
    }
}
