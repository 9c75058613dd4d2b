//! Showing the programs on the caller's PATH, with what they need and without their tokens.

mod cleaning;
mod interpreter;
mod search;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use self::search::Shown;
use crate::profile::Profile;
use crate::{Kind, Origin, Resolved, SUPPLIED, View};

const ORIGIN: Origin = Origin::Automatic("a toolchain on your PATH");

/// What the programs in `PREFIX/bin` expect to find in `PREFIX`.
const BESIDE: [&str; 6] = ["lib", "lib64", "libexec", "include", "pyvenv.cfg", "ssl/cacert.pem"];

/// These are shown too, where the prefix belongs to one toolchain alone. `~/.local/share` is everybody's.
const BESIDE_IF_DEDICATED: [&str; 5] = ["share", "conf", "release", "pkg/tool", "go.env"];

/// Go compiles its standard library from the source in its own directory.
const BESIDE_GO: [&str; 5] = ["VERSION", "src", "pkg", "api", "misc"];

struct Finder<'a, 'v> {
    view: &'a mut View<'v>,
    /// The rows of `toolchains.needs` that have not applied yet.
    needs: Vec<(PathBuf, Vec<PathBuf>)>,
    /// The real paths of `toolchains.private`.
    private: Vec<PathBuf>,
    shown: Shown,
}

impl View<'_> {
    /// Shows the toolchains on the caller's PATH, and the install that `agent` belongs to.
    pub fn add_toolchains(&mut self, profile: &Profile, agent: Option<&Resolved>) {
        let caller = self.caller;
        let fs_cache = self.fs_cache;
        let root = Path::new("/");
        let mut needs = Vec::new();
        for ((place, needed), _) in profile.each(|file| &file.toolchains.needs) {
            for place in place.paths(caller, root, fs_cache) {
                let Ok(place) = fs_cache.resolve(&place) else { continue };
                let needed = needed.iter().flat_map(|path| path.paths(caller, root, fs_cache));
                needs.push((place.real, needed.collect()));
            }
        }
        let private = profile.each(|file| &file.toolchains.private);
        let private = private.flat_map(|(pattern, _)| pattern.paths(caller, root, fs_cache));
        let private = private.filter_map(|path| fs_cache.resolve(&path).ok());
        // Only in the private home can a session make anything beside what is mounted.
        let private = private.filter(|it| it.hops.is_empty() && it.real.starts_with(&caller.home));
        let private = private.map(|found| found.real).collect();
        let mut finder = Finder { view: self, needs, private, shown: Shown::default() };
        for directory in caller.search_path().filter(|directory| !is_windows_drive(directory)) {
            finder.add_path_directory(&directory);
        }
        if let Some(agent) = agent {
            finder.add_program(&agent.real);
        }
        for (pattern, _) in profile.each(|file| &file.toolchains.always) {
            for path in pattern.listed_paths(caller, fs_cache) {
                finder.add_unlisted(&path);
            }
        }
        finder.add_interpreters(profile);
        let shown = finder.shown;
        search::hide_secrets(self, profile, &shown);
        self.add_wrappers(profile);
    }

    /// The directory that comes first on the session's PATH, if the profile has `[arguments]`.
    pub fn wrappers(profile: &Profile) -> Option<PathBuf> {
        profile.last(|file| file.arguments.keys().next()).map(|_| Path::new(SUPPLIED).join("bin"))
    }

    fn add_wrappers(&mut self, profile: &Profile) {
        let Some(directory) = Self::wrappers(profile) else { return };
        let quoted = |word: &str| format!("'{}'", word.replace('\'', r"'\''"));
        for ((name, arguments), origin) in profile.each(|file| &file.arguments) {
            let mut candidates = self.caller.search_path().map(|directory| directory.join(name));
            let program = candidates
                .find(|path| self.fs_cache.resolve(path).is_ok_and(|f| f.status.is_executable()));
            if let Some(program) =
                program.as_deref().and_then(Path::to_str).filter(|_| !name.contains('/'))
            {
                let words: Vec<String> = [program]
                    .into_iter()
                    .chain(arguments.iter().map(String::as_str))
                    .map(quoted)
                    .collect();
                self.supply(
                    &directory.join(name),
                    format!("#!/bin/sh\nexec {} \"$@\"\n", words.join(" ")),
                    origin,
                );
            }
        }
    }
}

impl Finder<'_, '_> {
    fn add_path_directory(&mut self, directory: &Path) {
        let Some(real) = self.add_bin(directory) else { return };
        for (name, _) in self.view.fs_cache.list(&real).iter().filter(|e| e.1 == Kind::Link) {
            self.add_program(&real.join(name));
        }
    }

    /// Shows a part of a toolchain that PATH does not lead to.
    fn add_unlisted(&mut self, path: &Path) {
        if path.ends_with("bin") {
            return self.add_path_directory(path);
        }
        let real = self.view.show_if_safe(path, &ORIGIN);
        self.shown.toolchains.extend(real.filter(|real| !self.view.is_system(real)));
    }

    /// Shows a directory of programs. Returns its real path, if it is the caller's and is new.
    fn add_bin(&mut self, directory: &Path) -> Option<PathBuf> {
        let found = self.view.fs_cache.resolve(directory).ok()?;
        if found.status.kind != Kind::Directory {
            return None;
        }
        let is_a_link = |(name, kind): &(OsString, Kind)| *kind == Kind::Link || is_hidden(name);
        if self.private.contains(&found.real)
            && !self.view.is_tainted(&found)
            && self.view.fs_cache.list(&found.real).iter().all(is_a_link)
        {
            // Each link is shown by itself, with the program that it leads to.
            self.add_needs(&found.real);
            return Some(found.real);
        }
        let real = self.view.show_if_safe(directory, &ORIGIN)?;
        self.add_needs(&real);
        if self.view.is_system(&real) || !self.shown.program_directories.insert(real.clone()) {
            return None;
        }
        if let Some(prefix) = real.parent().filter(|_| real.ends_with("bin")) {
            self.add_prefix(prefix);
        }
        Some(real)
    }

    fn add_prefix(&mut self, prefix: &Path) {
        let home = &self.view.caller.home;
        // A `bin` at the top of the home or of a project says nothing of its neighbours.
        if prefix == home || self.view.fs_cache.status(&prefix.join(".git")).is_ok() {
            return;
        }
        let shared = prefix == self.view.fs_cache.locate(&home.join(".local"));
        let dedicated = if shared { &[][..] } else { &BESIDE_IF_DEDICATED };
        let has = |name: &&str| self.view.fs_cache.status(&prefix.join(name)).is_ok();
        // A GOPATH has a `src` and a `pkg` too, with the user's projects.
        let is_go = !shared && ["pkg/tool", "VERSION"].iter().all(has);
        let of_go = if is_go { &BESIDE_GO[..] } else { &[] };
        for path in BESIDE.iter().chain(dedicated).chain(of_go).map(|name| prefix.join(name)) {
            if self.view.fs_cache.resolve(&path).is_ok_and(|found| found.real.starts_with(prefix)) {
                self.view.show_if_safe(&path, &ORIGIN);
            }
        }
        self.shown.toolchains.insert(prefix.into());
    }

    /// Shows a program that lives elsewhere than the link to it.
    fn add_program(&mut self, path: &Path) {
        let Ok(found) = self.view.fs_cache.resolve(path) else { return };
        if !found.status.is_executable() || self.view.show_if_safe(path, &ORIGIN).is_none() {
            return;
        }
        self.add_needs(&found.real);
        let packages = found.real.ancestors().find(|path| path.ends_with("node_modules"));
        if let Some(packages) = packages {
            self.view.show_if_safe(packages, &ORIGIN);
            if !self.view.is_system(packages) {
                let above = found.real.ancestors().skip(1);
                let own = above.take_while(|path| path.starts_with(packages));
                self.shown.toolchains.extend(own.map(Path::to_owned));
            }
        } else if let Some(bin) = found.real.parent().filter(|parent| parent.ends_with("bin")) {
            // A virtual environment's interpreter is a link to yet another install.
            self.add_path_directory(bin);
        }
    }

    fn add_needs(&mut self, real: &Path) {
        let applying: Vec<_> = self.needs.extract_if(.., |row| real.starts_with(&row.0)).collect();
        for path in applying.into_iter().flat_map(|(_, needed)| needed) {
            let real = self.view.fs_cache.locate(&path);
            if !self.private.contains(&real) {
                self.shown.toolchains.extend(self.view.show_if_safe(&path, &ORIGIN));
                continue;
            }
            // The search for secrets knows where installs are by the names above them.
            self.shown.toolchains.extend(real.ancestors().take(2).map(Path::to_owned));
            for (name, _) in self.view.fs_cache.list(&real).iter() {
                if !is_hidden(name) {
                    self.shown.toolchains.extend(self.view.show_if_safe(&real.join(name), &ORIGIN));
                }
            }
        }
    }
}

/// Such names are a version manager's locks and notes, which it must be able to write.
fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

/// WSL puts dozens of these on PATH. They are slow to read, and nothing in them runs in a session.
fn is_windows_drive(path: &Path) -> bool {
    path.strip_prefix("/mnt").is_ok_and(|rest| rest.iter().next().is_some_and(|d| d.len() == 1))
}
