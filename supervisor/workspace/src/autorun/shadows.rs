//! Guarding against a program that takes the place of a system one, in a directory that is on the caller's
//! PATH and that a session can write. A shell's prompt runs `git` by itself, and nobody chooses `ls`.

use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};

use pinfold_policy::os_text::{self, OsText};
use pinfold_policy::{Caller, FsCache, Kind};
use serde::{Deserialize, Serialize};

use super::walk::{Reach, Walk};
use super::{Route, Rule};
use crate::names::fold;

/// These are guarded wherever the real one is, if anywhere.
const VITAL: &str = "claude codex direnv gemini gh git hg jj mise pinfold sl ssh sudo";

/// An environment has its own of these, and that is what it is for. A version at the end does not count.
const USUALLY_INSTALLED: &str = "bun bundle bundler cmake corepack cpack ctest deno esbuild gem idle \
    ninja node npm npx pip pnpm pydoc pypy python pythonw ruff ty uv uvx yarn";

/// If the system's program is a script for one of these, a package manager put it there too.
const PACKAGED_LANGUAGES: [&str; 3] = ["node", "python", "ruby"];

const SYSTEM: [&str; 4] = ["/bin", "/sbin", "/usr", "/opt/homebrew"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ProgramDirectory {
    #[serde(with = "os_text")]
    pub(super) path: PathBuf,
    /// The system's directories that come after it on PATH.
    shadowed: Vec<OsText>,
}

/// The directories on the caller's PATH. A relative one is taken from each of `starts`.
pub(super) fn on_path(
    caller: &Caller,
    starts: [&Path; 2],
    fs_cache: &FsCache<'_>,
) -> Vec<ProgramDirectory> {
    let written: Vec<PathBuf> =
        caller.variable("PATH").into_iter().flat_map(std::env::split_paths).collect();
    // Conda's purpose is to bring its own `openssl`, `xz` and the like.
    let conda = caller.path_variable("CONDA_PREFIX").map(|prefix| prefix.join("bin"));
    let is_the_systems = |path: &&PathBuf| SYSTEM.iter().any(|top| path.starts_with(top));
    let mut directories = Vec::new();
    for (index, entry) in written.iter().enumerate() {
        let later = written[index + 1..].iter().filter(is_the_systems);
        let shadowed: Vec<OsText> =
            later.filter(|_| Some(entry) != conda.as_ref()).map(OsText::from).collect();
        for start in starts {
            let path = fs_cache.locate(&start.join(entry));
            if directories.iter().all(|known: &ProgramDirectory| known.path != path) {
                directories.push(ProgramDirectory { path, shadowed: shadowed.clone() });
            }
        }
    }
    directories
}

impl Walk<'_> {
    pub(super) fn visit_program_directories(&mut self) {
        for directory in &self.scope.program_directories {
            self.tree = directory.path.ancestors().find_map(|top| self.trees.get(top)).cloned();
            self.reach = Reach::Found(directory.path.clone());
            let Some(real) = self.follow(&directory.path) else { continue };
            let route: Route = self.urgent_route(Rule::Program);
            let mut names = self.inspector.recorded_names(&real);
            names.extend(self.list(&real).iter().map(|(name, _)| name.clone()));
            for name in names.iter().filter(|name| directory.is_shadowed_by(name)) {
                let path = real.join(name);
                if self.kind(&path) == Some(Kind::Directory) {
                    continue;
                }
                self.visit_file(&path, &route);
                // A link's target is replaced along with it, and is as much the program.
                if let Some(target) = self.follow(&path).filter(|target| *target != path) {
                    self.visit_file(&target, &Route { reach: Reach::Named(path), ..route.clone() });
                }
            }
        }
    }
}

impl ProgramDirectory {
    pub(super) fn is_shadowed_by(&self, name: &OsStr) -> bool {
        let folded = fold(name);
        let plain = folded.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
        let is_in = |words: &str, name: &str| words.split_ascii_whitespace().any(|it| it == name);
        if is_in(VITAL, &folded) {
            return true;
        }
        let mut programs = self.shadowed.iter().map(|directory| Path::new(&directory.0).join(name));
        !is_in(USUALLY_INSTALLED, plain)
            && programs.find(|path| path.is_file()).is_some_and(|path| !is_a_packages_script(&path))
    }
}

fn is_a_packages_script(program: &Path) -> bool {
    let mut start = Vec::new();
    let read = std::fs::File::open(program).and_then(|file| file.take(128).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    let interpreter = start.lines().next().and_then(|line| line.strip_prefix("#!"));
    read.is_ok()
        && interpreter.is_some_and(|line| PACKAGED_LANGUAGES.iter().any(|it| line.contains(it)))
}
