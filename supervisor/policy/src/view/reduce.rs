//! A view for a machine that has no namespaces, where Landlock alone must hold it.
//!
//! Nothing can be mounted there. So each path is granted where it really is, a directory with
//! something hidden in it is granted piece by piece, and the rest is written out or linked to.

use std::path::{Path, PathBuf};

use crate::{
    Access, Bind, Content, Entry, FsCache, Kind, Origin, ProtectedPaths, Refusal, Role, SUPPLIED,
};

#[derive(Debug, Default)]
pub struct Reduction {
    /// Each is at its source. A hidden directory stands for one that can only be listed.
    pub grants: Vec<Entry>,
    /// Texts and links to make in the private home, by their relative paths.
    pub at_home: Vec<(PathBuf, Content)>,
    /// Texts and links to make in [`SUPPLIED`], by their relative paths.
    pub supplied: Vec<(PathBuf, Content)>,
    /// What would have been hidden or read-only, and lies in something writable.
    pub unguarded: Vec<PathBuf>,
}

impl Reduction {
    /// With `is_root`, what is private in `/etc` is left out: uid 0 owns the system's secrets, capabilities or not.
    pub fn of(
        view: &[Entry],
        is_root: bool,
        places: &ProtectedPaths,
        fs_cache: &FsCache<'_>,
    ) -> Result<Self, Refusal> {
        let binds = || view.iter().filter_map(|entry| Some((entry, entry.bind()?)));
        let is_writable = |path: &Path| {
            binds().any(|(_, bind)| {
                bind.access == Access::Write
                    && bind.role != Role::Home
                    && path.starts_with(&bind.source)
            })
        };
        // Each stands in the place of something of the host's. The system's own files are no secret.
        let covers = |entry: &Entry| match &entry.content {
            Content::Hidden(_) | Content::Scratch => true,
            Content::Host(bind) => bind.role == Role::Home,
            Content::Text(_) => binds()
                .any(|(_, bind)| bind.role != Role::System && entry.at.starts_with(&bind.source)),
            Content::Link(_) | Content::EditableText(_) => false,
        };
        // Nothing could be made in a directory that is granted piece by piece, so a writable one is granted whole.
        let hidden = view.iter().filter(|entry| covers(entry) && !is_writable(&entry.at));
        let mut holes: Vec<PathBuf> = hidden.map(|entry| entry.at.clone()).collect();
        if is_root {
            find_private(Path::new("/etc"), fs_cache, &mut holes);
        }
        let mut reduction = Self::default();
        for (index, entry) in view.iter().enumerate() {
            let bind = entry.bind();
            let guards = bind.map_or(covers(entry), forbids_writing);
            if guards && is_writable(&entry.at) {
                let is_vital =
                    places.is_own(&entry.at) || matches!(entry.content, Content::Text(_));
                if let Some(origin) =
                    entry.origin.as_ref().filter(|o| o.is_deliberate() || is_vital)
                {
                    return Err(Refusal::new(
                        format!(
                            "cannot guard {} ({origin}): that needs a namespace",
                            entry.at.display()
                        ),
                        "run where `pinfold doctor` finds namespaces, move it out of what the session writes, or leave that rule out",
                    ));
                }
                reduction.unguarded.push(entry.at.clone());
                continue;
            }
            if let Some(bind) = bind {
                reduction.grant(bind.clone(), &entry.origin, &holes, fs_cache);
            }
            reduction.place(&view[..index], entry);
        }
        Ok(reduction)
    }

    /// For Seatbelt, which can guard anything: only what is to be written out or linked to.
    pub fn with_grants(view: &[Entry], grants: Vec<Entry>) -> Self {
        let mut reduction = Self { grants, ..Self::default() };
        for (index, entry) in view.iter().enumerate() {
            reduction.place(&view[..index], entry);
        }
        reduction
    }

    fn place(&mut self, earlier: &[Entry], entry: &Entry) {
        let outer = earlier.iter().rfind(|outer| entry.at.starts_with(&outer.at));
        let home = outer.filter(|outer| outer.bind().is_some_and(|bind| bind.role == Role::Home));
        let content = entry
            .bind()
            .map_or(entry.content.clone(), |bind| Content::Link(bind.source.as_path().into()));
        if let Some(within) = home.and_then(|home| entry.at.strip_prefix(&home.at).ok()) {
            self.at_home.push((within.into(), content));
        } else if let Ok(within) = entry.at.strip_prefix(SUPPLIED) {
            self.supplied.push((within.into(), content));
        }
    }

    fn grant(
        &mut self,
        bind: Bind,
        origin: &Option<Origin>,
        holes: &[PathBuf],
        fs_cache: &FsCache<'_>,
    ) {
        let at = bind.source.clone();
        let origin = origin.clone();
        if bind.role == Role::Home || !holes.iter().any(|hole| hole.starts_with(&at) && *hole != at)
        {
            return self.grants.push(Entry { at, content: Content::Host(bind), origin });
        }
        for path in fs_cache
            .list(&at)
            .iter()
            .map(|(name, _)| at.join(name))
            .filter(|path| !holes.contains(path))
        {
            // Where a link leads is granted, or not, by itself.
            if let Some(status) =
                fs_cache.status(&path).ok().filter(|status| status.kind != Kind::Link)
            {
                let part = Bind {
                    source: path,
                    identity: status.identity,
                    kind: status.kind,
                    ..bind.clone()
                };
                self.grant(part, &origin, holes, fs_cache);
            }
        }
        self.grants.push(Entry { at, content: Content::Hidden(Kind::Directory), origin });
    }
}

/// Whether `bind` is there to keep the session from writing. A socket, a FIFO or a device that is
/// granted for reading can be written even on a read-only mount.
fn forbids_writing(bind: &Bind) -> bool {
    let is_stored = matches!(bind.kind, Kind::File | Kind::Directory);
    bind.access == Access::Read
        && (bind.role == Role::Personal || (bind.role == Role::Granted && is_stored))
}

/// Adds what lies in `directory` that not every user may read.
fn find_private(directory: &Path, fs_cache: &FsCache<'_>, found: &mut Vec<PathBuf>) {
    for (name, kind) in fs_cache.list(directory).iter().filter(|(_, kind)| *kind != Kind::Link) {
        let path = directory.join(name);
        match fs_cache.status(&path) {
            Ok(status) if status.mode & 0o004 == 0 => found.push(path),
            _ if *kind == Kind::Directory => find_private(&path, fs_cache, found),
            _ => {}
        }
    }
}
