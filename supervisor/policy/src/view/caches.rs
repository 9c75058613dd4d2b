//! The user's package caches. A tool must be able to write its cache, so each gets a layer that takes the writes.

use std::path::Path;

use super::{Rank, View, bind};
use crate::profile::Profile;
use crate::{Access, Bind, Content, Kind, Refusal, Role};

impl View<'_> {
    /// Each cache's layer is a directory in `layers`. Call it once all that is hidden or masked has its rule.
    pub fn add_caches(&mut self, profile: &Profile, layers: &Path) -> Result<(), Refusal> {
        let caller = self.caller;
        if caller.account.uid == 0 && profile.each(|file| &file.files.caches).next().is_some() {
            return Err(Refusal::new(
                "a session of root's cannot have a layer over its caches",
                "leave out --with caches, or run as another user",
            ));
        }
        for (index, (patterns, origin)) in profile.each(|file| &file.files.caches).enumerate() {
            let mut paths =
                patterns.iter().filter_map(|pattern| pattern.as_a_tool_reads_it(caller));
            let Some(path) = paths.next() else { continue };
            let at = paths.next_back().unwrap_or(path.clone());
            if self.fs_cache.status(&path).is_err() || self.shows(&at) {
                continue;
            }
            // A cover is put on a file by its own path, so a second way to that file would go round it.
            let is_plain = |real: &Path| {
                !self.is_writable(real)
                    && !self.is_kept_back(real)
                    && !self.rules.keys().any(|other| other.starts_with(real))
                    && !self.places.never.iter().any(|(never, _)| never.starts_with(real))
            };
            let found = self
                .safe_to_show(&path)
                .filter(|it| it.status.kind == Kind::Directory && is_plain(&it.real));
            let Some(found) = found else {
                self.note_left_out(
                    &path,
                    "it holds or lies in a place with rules of its own",
                    "move the cache",
                );
                continue;
            };
            let name = index.to_string();
            let layered = Bind {
                layer: Some(layers.join(name).as_path().into()),
                ..bind(&found, Access::Read, Role::Personal)
            };
            self.add_rule(&at, Rank::Offered, Content::Host(layered), origin);
        }
        Ok(())
    }

    /// Takes back what [`Self::add_caches`] has added. Returns whether that was anything.
    pub fn leave_out_caches(&mut self) -> bool {
        let before = self.rules.len();
        self.rules.retain(|_, (_, entry)| !entry.bind().is_some_and(Bind::is_a_cache));
        self.rules.len() < before
    }
}
