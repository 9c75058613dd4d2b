//! Visiting the files that an import may load.
//!
//! Each name that the interpreter would try is guarded, present or not, since a new file could take the
//! place of the one that it finds today.

use std::path::{Path, PathBuf};

use pinfold_policy::Kind;

use super::Rule;
use super::commands::Import;
use super::named_scripts::Origin;
use super::walk::Walk;

const JAVASCRIPT_ENDINGS: [&str; 7] = ["js", "mjs", "cjs", "ts", "tsx", "jsx", "node"];

/// TypeScript is imported by the name that it has once it is compiled.
const COMPILED_FROM: [(&str, &str); 4] =
    [("js", "ts"), ("js", "tsx"), ("mjs", "mts"), ("cjs", "cts")];

impl Walk<'_> {
    /// `origin` is that of the modules: it names the script that imports them.
    pub(super) fn note_import(&mut self, import: &Import, origin: &Origin) {
        let Some(beside) = origin.named_by.parent() else { return };
        let paths = match import {
            Import::JavaScript(path) => javascript_files(&beside.join(path)),
            Import::Python { level: 0, module, names } => {
                let roots = origin.python_roots.iter();
                roots.flat_map(|root| self.python_files(root, module, names)).collect()
            }
            Import::Python { level, module, names } => {
                let Some(package) = beside.ancestors().nth(level - 1) else { return };
                let mut paths = self.python_files(package, module, names);
                paths.push(package.join("__init__.py"));
                paths
            }
        };
        for path in paths {
            self.note_script(path, origin);
        }
    }

    /// A package beside a script is the application's. But a new one would take the place of the standard
    /// module, or the installed one, that the script imports today.
    pub(super) fn guard_against_a_new_package(&mut self, real: &Path, origin: &Origin) {
        let root = real.parent().and_then(Path::parent);
        if real.ends_with("__init__.py")
            && origin.python_roots.first().is_some_and(|first| Some(&**first) == root)
            && !self.is_guarded_whole(real)
        {
            self.guard_file(real, &origin.route(Rule::NotNew));
        }
    }

    fn python_files(&mut self, root: &Path, module: &str, names: &[String]) -> Vec<PathBuf> {
        python_files(root, module, names, |package| {
            let real = self.follow_for(package, false);
            real.is_some_and(|real| self.kind(&real) == Some(Kind::Directory))
        })
    }
}

pub(super) fn python_files(
    root: &Path,
    module: &str,
    names: &[String],
    mut is_a_directory: impl FnMut(&Path) -> bool,
) -> Vec<PathBuf> {
    let files_of = |module: &Path| [module.with_extension("py"), module.join("__init__.py")];
    let mut files = Vec::new();
    let mut package = root.to_owned();
    for part in module.split('.').filter(|part| !part.is_empty()) {
        package.push(part);
        files.extend(files_of(&package));
        if !is_a_directory(&package) {
            return files;
        }
    }
    files.extend(names.iter().flat_map(|name| files_of(&package.join(name))));
    files
}

pub(super) fn javascript_files(path: &Path) -> Vec<PathBuf> {
    let ending = path.extension().and_then(|ending| ending.to_str()).unwrap_or_default();
    // It is data, and is most often `package.json`.
    if ending == "json" {
        return Vec::new();
    }
    let mut files = vec![path.to_owned()];
    if JAVASCRIPT_ENDINGS.contains(&ending) || matches!(ending, "mts" | "cts") {
        let sources = COMPILED_FROM.iter().filter(|(compiled, _)| *compiled == ending);
        files.extend(sources.map(|(_, source)| path.with_extension(source)));
        return files;
    }
    for ending in JAVASCRIPT_ENDINGS {
        files
            .extend([path.with_added_extension(ending), path.join("index").with_extension(ending)]);
    }
    files
}
