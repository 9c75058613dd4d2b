//! Fuzzes the readers of the tasks and the scripts that auto-run files name.

use std::collections::BTreeSet;
use std::path::Path;

use pinfold_fuzz::{Target, fields, joined, texts};
use serde_json::Value;

use super::commands::{self, Import, Named, Places};
pub use super::recipes::fuzz::RECIPES;
use super::{Verdict, package_scripts};

/// The input is two versions of a `package.json`.
pub const PACKAGE_SCRIPTS: Target =
    Target { name: "package-scripts", seeds: manifests, check: check_manifests };

pub const NAMED_SCRIPTS: Target =
    Target { name: "named-scripts", seeds: scripts, check: check_script };

fn manifests() -> Vec<Vec<u8>> {
    let before = r#"{"scripts": {"lint": "a", "check:b": "c", "dev": "d"}}"#;
    let versions = [
        r#"{"version": 2, "scripts": {"lint": "a", "check:b": "c", "dev": "e"}}"#,
        r#"{"version": 2, "scripts": {"lint": "b", "check:c": "c", "prelint": "d"}}"#,
        r#"{"scripts": {"lint": "a", "check:b": "c"}, "scripts": {"l\u0069nt": "b"}, "a": [1]}"#,
    ];
    versions.iter().map(|after| joined(&[before, after])).collect()
}

/// Whatever reaches the host has the guarded scripts as they were, to a reader that is not the guard's.
fn check_manifests(input: &[u8]) {
    let [before, after] = fields(input);
    let names: BTreeSet<String> = ["lint", "prelint", "check:*"].map(String::from).into();
    let live = match package_scripts::judge(&names, before, after) {
        Verdict::Held => return,
        Verdict::Passes => after.to_vec(),
        Verdict::Partly(passing) => passing,
    };
    let guarded = |text: &[u8]| {
        let manifest: Value = serde_json::from_slice(text).ok()?;
        let mut scripts = manifest["scripts"].as_object().cloned().unwrap_or_default();
        scripts.retain(|name, _| names.contains(name) || name.starts_with("check:"));
        Some(scripts)
    };
    if let (Some(before), Some(live)) = (guarded(before), guarded(&live)) {
        assert_eq!(before, live);
    }
    assert_eq!(package_scripts::judge(&names, before, &live), Verdict::Passes);
}

fn scripts() -> Vec<Vec<u8>> {
    texts(&[
        "cd \"$(dirname \"$0\")/..\" && npm run lint -w a | tee b; . ./c.sh # d\ncat <<E\nf\nE\n",
        "make -C a -f b c; just --justfile d e; env A=1 sh -c './f `g`'; npx concurrently 'npm:h'",
        "import a from './a'; /* b */ require(\"../c\"); await import(`./${d}`)",
        "from . import (a as b,\n  c) # d\nimport e.f, g; from ..h import \\\n i\nif j: import k",
    ])
}

/// No later text hides a script that is named before it. It runs even if the rest is not valid.
fn check_script(input: &[u8]) {
    let places =
        Places { project: Some("/p".as_ref()), beside: "/p".as_ref(), home: "/h".as_ref() };
    let after = |start: &str| [start.as_bytes(), input].concat();
    // A file that is beyond a limit refuses the launch.
    if let Ok(named) = commands::in_file(Path::new("a.sh"), &after("./first.sh\n"), places) {
        let is_first = |it: &Named| matches!(it, Named::File(path) if path == "/p/first.sh");
        assert!(named.iter().any(is_first), "{named:?}");
    }
    // Imports are searched for, so the text before one does not hide it either.
    let around = [input, b"\nrequire('./first')\n", input].concat();
    let imports = commands::imports_of(Path::new("a.js"), &around);
    assert!(imports.contains(&Import::JavaScript("./first".into())), "{imports:?}");

    let imports = commands::imports_of(Path::new("a.py"), &after("import first\n"));
    assert!(imports.contains(&Import::Python {
        level: 0,
        module: "first".into(),
        names: Vec::new()
    }));
    for import in imports {
        let Import::Python { module, names, .. } = import else { panic!("{import:?}") };
        assert!(names.iter().chain([&module]).all(|name| !name.contains(['/', '\0'])));
    }
}

#[test]
fn no_change_to_a_guarded_script_passes() {
    PACKAGE_SCRIPTS.try_mutants(3000);
}

#[test]
fn no_text_hides_a_script_that_is_named_beside_it() {
    NAMED_SCRIPTS.try_mutants(2000);
}
