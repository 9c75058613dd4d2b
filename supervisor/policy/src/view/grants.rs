//! The paths that a person named: `[files]` in a profile, `--read` and `--write`.

use std::path::{Path, PathBuf};

use super::{Rank, View, bind};
use crate::profile::{PathPattern, Profile, ProfileFile};
use crate::{Access, Content, Entry, Kind, Origin, Refusal, Resolved, Role};

type Named = Vec<(PathBuf, Origin)>;

impl View<'_> {
    /// Adds the profile's `[files]`, and the absolute paths given to `--read` and `--write`.
    /// Returns what the user should be told.
    pub fn add_grants(
        &mut self,
        profile: &Profile,
        workspace: &Path,
        read: &[PathBuf],
        write: &[PathBuf],
    ) -> Result<Vec<String>, Refusal> {
        let caller = self.caller;
        let fs_cache = self.fs_cache;
        let named = |list: fn(&ProfileFile) -> &Vec<PathPattern>,
                     paths_of: &dyn Fn(&PathPattern) -> Vec<PathBuf>| {
            let mut named = Named::new();
            for (pattern, origin) in profile.each(list) {
                named.extend(paths_of(pattern).into_iter().map(|path| (path, origin.clone())));
            }
            named
        };
        let listed = |list| named(list, &|it| it.paths(caller, workspace, fs_cache));
        let restricted = |list| named(list, &|it| it.restricted_paths(caller, workspace, fs_cache));
        let typed = |paths: &[PathBuf], option: &'static str| -> Named {
            paths.iter().map(|path| (path.clone(), Origin::Option(option))).collect()
        };

        let write = self.find([listed(|f| &f.files.write), typed(write, "--write")].concat())?;
        let read = self.find([listed(|f| &f.files.read), typed(read, "--read")].concat())?;
        self.writable.extend(write.iter().map(|(found, _)| found.real.clone()));
        for (grants, access) in [(&read, Access::Read), (&write, Access::Write)] {
            for (found, origin) in grants {
                self.grant(found, access, origin)?;
            }
        }
        let scratch = listed(|file| &file.files.scratch);
        for (found, origin) in self.find(restricted(|file| &file.files.protect))? {
            // A rule that makes a file read-only gives no permission to read it.
            if scratch.iter().any(|(path, _)| *path == found.real) {
                continue;
            }
            let granted = self.rules.get(&found.real).and_then(|(_, entry)| entry.bind());
            let role = granted
                .map(|bind| bind.role)
                .filter(|role| *role == Role::Granted && found.status.kind == Kind::File);
            let bind = bind(&found, Access::Read, role.unwrap_or(Role::Personal));
            self.restrict(&found, Content::Host(bind), &origin);
        }
        for (found, origin) in self.find(restricted(|file| &file.files.hide))? {
            if workspace.starts_with(&found.real) || caller.home.starts_with(&found.real) {
                return Err(Refusal::new(
                    format!(
                        "cannot hide {} ({origin}): the session needs it",
                        caller.show(&found.real)
                    ),
                    "name the files or directories within it that should be hidden",
                ));
            }
            self.restrict(&found, Content::Hidden(found.status.kind), &origin);
        }
        for (path, origin) in scratch {
            self.add_rule(&path, Rank::Supplied, Content::Scratch, &origin);
        }
        for ((pattern, text), origin) in profile.each(|file| &file.files.supply) {
            for path in pattern.paths(caller, workspace, fs_cache) {
                // Anywhere else, its mount point would be made on the host.
                let climbs = path.iter().any(|part| part == "..");
                if climbs || !path.starts_with(&caller.home) || self.is_writable(&path) {
                    return Err(Refusal::new(
                        format!(
                            "cannot supply {pattern} ({origin}): it is not in the private home"
                        ),
                        "name a file under ~/, outside the workspace and all that is writable",
                    ));
                }
                self.supply(&path, text.as_str(), origin);
            }
        }
        // A profile is written for many workspaces, so only the option is worth a notice.
        let typed_reads = read.iter().filter(|(_, origin)| matches!(origin, Origin::Option(_)));
        Ok(typed_reads.filter_map(|(found, _)| self.notice_if_still_writable(found)).collect())
    }

    /// Adds one grant of an absolute path.
    pub fn add_grant(
        &mut self,
        path: &Path,
        access: Access,
        origin: &Origin,
    ) -> Result<Resolved, Refusal> {
        let found = self.find_one(path, origin)?;
        self.grant(&found, access, origin)?;
        self.writable.extend((access == Access::Write).then(|| found.real.clone()));
        Ok(found)
    }

    /// The real paths of those that a person has named.
    pub fn directories_granted_for_reading(&self) -> Vec<PathBuf> {
        let is_one = |entry: &&Entry| {
            entry.origin.as_ref().is_some_and(Origin::is_deliberate)
                && entry.bind().is_some_and(|bind| {
                    (bind.role, bind.access, bind.kind)
                        == (Role::Granted, Access::Read, Kind::Directory)
                })
        };
        self.rules.values().map(|(_, entry)| entry).filter(is_one).map(|it| it.at.clone()).collect()
    }

    fn notice_if_still_writable(&self, found: &Resolved) -> Option<String> {
        let entry = self.writable_entry_at(&found.real)?;
        let path = self.caller.show(&found.real);
        let origin = entry.origin.as_ref()?;
        let fix = match origin {
            Origin::Automatic(_) => "set `files.read_only_workspace` in a profile",
            _ => "take away the grant to write it",
        };
        Some(format!(
            "{path} stays writable in spite of --read ({origin})\n  to make it read-only, {fix}"
        ))
    }

    /// The entry for exactly this path, if it lets the session write.
    fn writable_entry_at(&self, path: &Path) -> Option<&Entry> {
        let (_, entry) = self.rules.get(path)?;
        entry.bind().is_some_and(|bind| bind.access == Access::Write).then_some(entry)
    }

    /// An absent path is skipped if a built-in profile names it, and refused if a person does.
    fn find(&self, named: Named) -> Result<Vec<(Resolved, Origin)>, Refusal> {
        let mut found = Vec::new();
        for (path, origin) in named {
            match self.find_one(&path, &origin) {
                Ok(resolved) => found.push((resolved, origin)),
                Err(_) if !origin.is_deliberate() => {}
                Err(refusal) => return Err(refusal),
            }
        }
        Ok(found)
    }

    fn find_one(&self, path: &Path, origin: &Origin) -> Result<Resolved, Refusal> {
        self.fs_cache.resolve(path).map_err(|error| {
            let why = match error.kind() {
                std::io::ErrorKind::NotFound => "it does not exist".into(),
                _ => error.to_string(),
            };
            Refusal::new(
                format!("cannot use {} ({origin}): {why}", self.caller.show(path)),
                "correct the path, or create it first",
            )
        })
    }

    pub(super) fn grant(
        &mut self,
        found: &Resolved,
        access: Access,
        origin: &Origin,
    ) -> Result<(), Refusal> {
        if let Some((why, fix)) = self.objection(found, access) {
            let path = self.caller.show(&found.real);
            return Err(Refusal::new(format!("cannot grant {path} ({origin}): {why}"), fix));
        }
        if access == Access::Read {
            // Otherwise the session could change what the path holds by replacing a link on the way.
            self.pins.extend(found.hops.iter().map(|hop| hop.link.clone()));
        }
        // Where one path is granted both ways, writing wins.
        if access == Access::Write || self.writable_entry_at(&found.real).is_none() {
            let bind = bind(found, access, Role::Granted);
            self.add_rule(&found.real, Rank::Granted, Content::Host(bind), origin);
        }
        self.keep_spellings(found, origin);
        Ok(())
    }

    fn objection(&self, found: &Resolved, access: Access) -> Option<(String, &'static str)> {
        const NARROWER: &str = "name the files or directories that the session needs";
        let path = &found.real;
        if let Some(link) = self.escaping_link(found) {
            let link = self.caller.show(link);
            let why =
                format!("it is reached through {link}, a link that a session could have made");
            return Some((why, "if that is the place you mean, name it by that real path"));
        }
        if let Some(why) = self.places.objection_to_grant(path) {
            return Some((why.into(), NARROWER));
        }
        // What exists is hidden. What does not, the session could make.
        let could_plant =
            |own: &PathBuf| own.starts_with(path) && self.fs_cache.status(own).is_err();
        if access == Access::Write && self.places.own_directories().any(could_plant) {
            return Some(("pinfold's own configuration belongs in it".into(), NARROWER));
        }
        None
    }

    /// The links on the way are pinned too, or the next session would find the rule aimed elsewhere.
    pub(super) fn restrict(&mut self, found: &Resolved, content: Content, origin: &Origin) {
        self.pins.extend(found.hops.iter().map(|hop| hop.link.clone()));
        self.add_rule(&found.real, Rank::Restricted, content, origin);
    }
}
