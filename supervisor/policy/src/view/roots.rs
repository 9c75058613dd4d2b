//! A manifest's roots, as mounts.

use std::path::{Path, PathBuf};

use super::{Rank, View, bind};
use crate::{Access, Content, Kind, Origin, Refusal, Resolved, Role};

impl View<'_> {
    /// Each root is a path and what may be done there, which is nothing if it is `None`. `around` is the
    /// same for the workspace itself. Call it after the grants.
    pub fn add_roots(
        &mut self,
        workspace: &Path,
        around: Option<Access>,
        roots: &[(PathBuf, Option<Access>)],
        origin: &Origin,
    ) -> Result<(), Refusal> {
        let mut roots: Vec<(Resolved, Option<Access>)> = roots
            .iter()
            .filter_map(|(path, access)| Some((self.fs_cache.resolve(path).ok()?, *access)))
            .collect();
        // What holds the workspace is in `around`, and a session has a home and a `/tmp` of its own.
        roots.retain(|(found, _)| {
            let is_scratch = self
                .rules
                .get(&found.real)
                .is_some_and(|(_, entry)| matches!(entry.content, Content::Scratch));
            !workspace.starts_with(&found.real)
                && !self.caller.home.starts_with(&found.real)
                && !is_scratch
        });
        if around.is_none() {
            let kept: Vec<&Path> = roots
                .iter()
                .filter(|(_, access)| access.is_some())
                .map(|(found, _)| &*found.real)
                .collect();
            self.hide_all_but(workspace, &kept, origin);
        }
        for (found, access) in &roots {
            let outer = roots.iter().filter(|(outer, _)| {
                found.real != outer.real && found.real.starts_with(&outer.real)
            });
            let outer = outer.max_by_key(|(outer, _)| &outer.real).map(|(_, access)| *access);
            let is_inside = found.real.starts_with(workspace);
            let is_shown = (is_inside && outer.unwrap_or(around).is_some())
                || (outer.is_none() && self.shows(&found.real));
            match access {
                None => self.restrict(found, Content::Hidden(found.status.kind), origin),
                Some(Access::Read) if is_shown && self.is_writable(&found.real) => {
                    self.protect(found, origin)
                }
                Some(Access::Read) if is_shown => {}
                Some(Access::Write) if is_inside && outer.unwrap_or(around) == *access => {}
                Some(access) => {
                    self.writable.extend(
                        (*access == Access::Write && !is_inside).then(|| found.real.clone()),
                    );
                    self.grant(found, *access, origin)?;
                }
            }
        }
        Ok(())
    }

    /// Makes every file and directory of the host's read-only, but for the private home.
    pub fn forbid_writing(&mut self) {
        for (_, entry) in self.rules.values_mut() {
            if let Content::Host(bind) = &mut entry.content
                && bind.role != Role::Home
                && matches!(bind.kind, Kind::File | Kind::Directory)
            {
                bind.access = Access::Read;
            }
        }
    }

    /// Makes `found` read-only, unless it is already hidden.
    pub fn protect(&mut self, found: &Resolved, origin: &Origin) {
        if self.rules.get(&found.real).is_none_or(|(_, entry)| entry.bind().is_some()) {
            self.restrict(found, Content::Host(bind(found, Access::Read, Role::Personal)), origin);
        }
    }

    fn hide_all_but(&mut self, directory: &Path, kept: &[&Path], origin: &Origin) {
        for (name, kind) in
            self.fs_cache.list(directory).iter().filter(|(_, kind)| *kind != Kind::Link)
        {
            let path = directory.join(name);
            if !kept.iter().any(|kept| kept.starts_with(&path)) {
                self.add_rule(&path, Rank::Restricted, Content::Hidden(*kind), origin);
            } else if !kept.contains(&&*path) {
                self.hide_all_but(&path, kept, origin);
            }
        }
    }
}
