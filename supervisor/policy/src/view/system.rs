//! What every session sees of the system.

use std::path::{Path, PathBuf};

use super::{Rank, View, bind};
use crate::profile::Profile;
use crate::{Access, Content, Origin, Role};

const SCRATCH: [&str; 3] = ["/tmp", "/var/tmp", "/run"];

impl View<'_> {
    pub fn add_system(&mut self, profile: &Profile) {
        let caller = self.caller;
        let fs_cache = self.fs_cache;
        let root = Path::new("/");
        for (pattern, origin) in profile.each(|file| &file.system.read) {
            let paths = pattern.paths(caller, root, fs_cache);
            for found in paths.iter().filter_map(|path| fs_cache.resolve(path).ok()) {
                // What a person names is refused, and not dropped in silence.
                if found.real.parent().is_some()
                    && (origin.is_deliberate() || !self.places.is_never(&found.real))
                {
                    self.keep_spellings(&found, origin);
                    let bind = bind(&found, Access::Read, Role::System);
                    self.add_rule(&found.real, Rank::Offered, Content::Host(bind), origin);
                    self.system.push(found.real);
                }
            }
        }
        for (pattern, origin) in profile.each(|file| &file.system.copy) {
            for path in pattern.paths(caller, root, fs_cache) {
                // Root's worker could read more than root's session may.
                let public = fs_cache
                    .resolve(&path)
                    .is_ok_and(|f| f.status.mode & 0o004 != 0 && !self.places.is_never(&f.real));
                if public && let Some(content) = self.read_optional(&path) {
                    self.replace_system_file(&path, content, origin);
                }
            }
        }
        for (pattern, origin) in profile.each(|file| &file.system.hide) {
            for path in pattern.restricted_paths(caller, root, fs_cache) {
                self.hide_by_default(&path, origin);
            }
        }

        let origin = Origin::Automatic("each session has its own");
        for path in SCRATCH.map(PathBuf::from).into_iter().chain([self.runtime_directory()]) {
            self.add_rule(&path, Rank::Supplied, Content::Scratch, &origin);
        }
        // Older programs keep their sockets under this name for `/run`.
        if let Ok(found) = fs_cache.resolve(Path::new("/var/run"))
            && found.real == Path::new("/run")
        {
            self.keep_spellings(&found, &origin);
        }
        self.add_account();
    }

    /// The session's own `XDG_RUNTIME_DIR`.
    pub fn runtime_directory(&self) -> PathBuf {
        format!("/run/user/{}", self.caller.account.uid).into()
    }

    /// Shows `content` in the place of a file, or of a link to one, in a system directory.
    pub fn replace_system_file(&mut self, path: &Path, content: Vec<u8>, origin: &Origin) {
        if let (Some(directory), Some(name)) = (path.parent(), path.file_name()) {
            self.supply(&self.fs_cache.locate(directory).join(name), content, origin);
        }
    }

    /// A session cannot ask LDAP or sssd who its user is, so the files must say.
    fn add_account(&mut self) {
        let account = &self.caller.account;
        let uid = account.uid;
        let gid = account.gid;
        let home = self.caller.named_home.display();
        let shell = account.shell.display();
        let user =
            account.name.as_ref().map(|name| format!("{name}:x:{uid}:{gid}::{home}:{shell}\n"));
        let group = account.group.as_ref().map(|name| format!("{name}:x:{gid}:\n"));
        for (file, id, line) in [("/etc/passwd", uid, user), ("/etc/group", gid, group)] {
            let (Some(line), Ok(listed)) = (line, self.fs_cache.read(Path::new(file))) else {
                continue;
            };
            let id = id.to_string();
            let mut rows = listed.split(|&byte| byte == b'\n');
            if !rows.any(|row| row.split(|&byte| byte == b':').nth(2) == Some(id.as_bytes())) {
                let content = [line.into_bytes(), listed].concat();
                self.replace_system_file(
                    Path::new(file),
                    content,
                    &Origin::Automatic("your account"),
                );
            }
        }
    }
}
