//! Showing the interpreter behind a project's virtual environment.
//!
//! A session can write the environment, and so aim its link anywhere. The link therefore only chooses
//! among the installs that the profile lists.

use std::path::{Path, PathBuf};

use super::{Finder, ORIGIN};
use crate::profile::Profile;

const ENVIRONMENTS: [&str; 2] = [".venv", "venv"];

impl Finder<'_, '_> {
    pub(super) fn add_interpreters(&mut self, profile: &Profile) {
        // One install is enough, without the rest of its version manager's.
        self.needs.clear();
        let caller = self.view.caller;
        let workspace = self.view.writable().first().cloned();
        let upwards = caller.directory.ancestors().take_while(|path| self.view.is_writable(path));
        let mut projects: Vec<PathBuf> = upwards.map(Path::to_owned).chain(workspace).collect();
        projects.dedup();
        for project in projects {
            for name in ENVIRONMENTS {
                self.add_interpreter(profile, &project.join(name));
            }
        }
    }

    fn add_interpreter(&mut self, profile: &Profile, environment: &Path) {
        let caller = self.view.caller;
        let fs_cache = self.view.fs_cache;
        let Ok(found) = fs_cache.resolve(&environment.join("bin/python")) else { return };
        if !found.status.is_executable()
            || self.view.is_system(&found.real)
            || self.view.is_writable(&found.real)
        {
            return;
        }
        // The way may pass through several installs, as through uv's link for a minor version.
        let on_the_way: Vec<&Path> =
            found.hops.iter().map(|hop| &*hop.link).chain([&*found.real]).collect();
        for (pattern, _) in profile.each(|file| &file.toolchains.interpreters) {
            for install in pattern.paths(caller, Path::new("/"), fs_cache) {
                let bin = install.join("bin");
                let Ok(programs) = fs_cache.resolve(&bin) else { continue };
                let is_passed = |path: &&Path| path.parent() == Some(&programs.real);
                if on_the_way.iter().any(is_passed) && !self.view.was_ever_tainted(&programs) {
                    self.add_path_directory(&bin);
                    self.view.show_if_safe(&install.join("lib"), &ORIGIN);
                }
            }
        }
        if !self.view.shows(&found.real) {
            self.view.tell_once(format!(
                "sessions do not see the interpreter of {}, which is {}\n  \
                 if you installed it there, list its install under `toolchains.interpreters` in a profile",
                caller.show(environment),
                caller.show(&found.real)
            ));
        }
    }
}
