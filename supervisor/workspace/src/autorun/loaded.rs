//! Showing a session what one of its user's own scripts goes on to load.
//!
//! The script's directory may hold anything, so only its imports and its installed packages are shown.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pinfold_policy::{Kind, Origin, View};

use super::commands::{Import, imports_of};
use super::imported_modules::{javascript_files, python_files};

/// Each costs a mount.
const MOST_MODULES: usize = 300;

/// `script` is a real path. Returns whether it has followed every import.
pub fn show_what_it_loads(script: &Path, origin: &Origin, view: &mut View<'_>) -> bool {
    let top = script.parent().unwrap_or(script);
    if script.extension().is_none_or(|ending| ending != "py") {
        show_node_packages(top, origin, view);
    }
    let mut shown = BTreeSet::from([script.to_owned()]);
    let mut pending = vec![script.to_owned()];
    while let Some(file) = pending.pop() {
        if view.was_ever_suspect(&file) {
            continue;
        }
        let text = view.fs_cache.read(&file).unwrap_or_default();
        let imports = imports_of(&file, &text);
        for path in
            imports.iter().flat_map(|it| candidates(it, &file, top, view)).collect::<Vec<_>>()
        {
            let found = view.fs_cache.resolve(&path).ok().filter(|it| it.status.kind == Kind::File);
            if found.is_some_and(|found| !view.shows(&found.real) && shown.insert(found.real)) {
                pending.extend(view.show_if_safe(&path, origin));
            }
            if shown.len() > MOST_MODULES {
                return false;
            }
        }
    }
    true
}

/// If `program` is in a virtual environment's `bin`, shows that environment's packages.
pub fn show_its_environment(program: &Path, origin: &Origin, view: &mut View<'_>) {
    let Some(top) = program.parent().and_then(Path::parent) else { return };
    if view.show_if_safe(&top.join("pyvenv.cfg"), origin).is_some() {
        for name in ["lib", "lib64", "bin/python", "bin/python3"] {
            view.show_if_safe(&top.join(name), origin);
        }
    }
}

fn show_node_packages(directory: &Path, origin: &Origin, view: &mut View<'_>) {
    let has = |directory: &Path, name: &str| view.fs_cache.status(&directory.join(name)).is_ok();
    let nearest = |name: &str| Some(directory.ancestors().find(|it| has(it, name))?.join(name));
    for path in ["package.json", "node_modules"].map(nearest).into_iter().flatten() {
        view.show_if_safe(&path, origin);
    }
}

/// The files that an import in `file` may mean. Python looks for a plain name in `top`.
fn candidates(import: &Import, file: &Path, top: &Path, view: &View<'_>) -> Vec<PathBuf> {
    let beside = file.parent().unwrap_or(file);
    match import {
        Import::JavaScript(path) => javascript_files(&beside.join(path)),
        Import::Python { level, module, names } => {
            let root = level.checked_sub(1).map_or(Some(top), |up| beside.ancestors().nth(up));
            let is_a_directory = |path: &Path| {
                view.fs_cache.resolve(path).is_ok_and(|it| it.status.kind == Kind::Directory)
            };
            root.map(|root| python_files(root, module, names, is_a_directory)).unwrap_or_default()
        }
    }
}
