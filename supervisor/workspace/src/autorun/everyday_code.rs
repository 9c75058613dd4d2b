//! Telling the project's own sources, tests and build products from the tooling around them.
//!
//! A hook that runs the tests runs all of the project, and its owner means it to. To guard that would hold
//! every edit. This goes by names alone, since a session could forge any other sign.

use std::ffi::OsStr;
use std::path::Path;

/// These count at any depth.
const SOURCES: [&str; 2] = ["dist", "src"];
const TESTS: [&str; 5] = ["__tests__", "e2e", "spec", "test", "tests"];

/// These count at the top of the work tree, as does a directory with the project's own name.
const AT_THE_TOP: [&str; 5] = ["app", "build", "lib", "out", "target"];

/// A file at the top with one of these stems is where the application starts.
const ENTRY_POINTS: [&str; 3] = ["app", "index", "main"];

/// These hold tooling wherever they are, as does a directory whose name begins with a dot.
const TOOLING: [&str; 7] = ["bin", "ci", "hooks", "mcp", "script", "scripts", "tools"];

/// Whether `path`, which `named_by` leads to, is what a session is there to change. Both are in `top`.
pub(super) fn is_everyday_code(path: &Path, named_by: &Path, top: &Path) -> bool {
    let Ok(within) = path.strip_prefix(top) else { return false };
    if path.extension().is_some_and(|ending| ending == "sh") {
        return false;
    }
    let directories: Vec<&OsStr> = within.parent().into_iter().flatten().collect();
    let plain = |name: &OsStr| name.to_string_lossy().to_lowercase().replace('-', "_");
    let is_at_the_top = match directories.first() {
        Some(first) => {
            is_in(&AT_THE_TOP, first)
                || is_in(&SOURCES, first)
                || top.file_name().is_some_and(|project| plain(project) == plain(first))
        }
        None => path.file_stem().is_some_and(|stem| is_in(&ENTRY_POINTS, stem)),
    };
    // A tool may have a `src` of its own, in which its files import each other.
    let shared = directories.iter().zip(named_by.strip_prefix(top).unwrap_or(named_by));
    let shared = shared.take_while(|(own, other)| *own == other).count();
    is_at_the_top
        || directories[shared..].iter().any(|name| is_in(&SOURCES, name))
        || is_a_test(path, top)
}

/// Whether a `module` belongs to the same tool as its `importer`, which runs in `project`. Any other is the
/// application's, whatever its directory is called.
pub(super) fn is_part_of_the_tool(
    module: &Path,
    importer: &Path,
    project: Option<&Path>,
    top: &Path,
) -> bool {
    let (Ok(within), Some(beside)) = (module.strip_prefix(top), importer.parent()) else {
        return true;
    };
    // All of a project lies beneath a script at its top.
    let is_near = if beside == top || Some(beside) == project {
        module.parent() == Some(beside)
    } else {
        module.starts_with(beside)
    };
    let is_tooling =
        |name: &OsStr| is_in(&TOOLING, name) || name.as_encoded_bytes().starts_with(b".");
    is_near || within.parent().into_iter().flatten().any(is_tooling)
}

pub(super) fn is_a_test(path: &Path, top: &Path) -> bool {
    let Ok(within) = path.strip_prefix(top) else { return false };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.rsplit_once('.').map_or(&*name, |(stem, _)| stem);
    within.parent().into_iter().flatten().any(|directory| is_in(&TESTS, directory))
        || matches!(stem, "conftest" | "test" | "tests")
        || stem.starts_with("test_")
        || [".spec", ".test", "_test"].iter().any(|ending| stem.ends_with(ending))
}

fn is_in(names: &[&str], name: &OsStr) -> bool {
    names.iter().any(|known| name == *known)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tooling_is_told_from_the_projects_own_code() {
        let top = Path::new("/my-app");
        for (path, named_by, expected) in [
            ("src/a.js", "scripts/lint.js", true),
            ("src/a.js", "src/server.js", true),
            ("packages/a/src/b.ts", "scripts/lint.js", true),
            ("my_app/cli.py", "check.py", true),
            ("lib/a.test.js", "package.json", true),
            ("build/check", "Makefile", true),
            ("tests/run.sh", "Makefile", false),
            ("scripts/build/a.js", "package.json", false),
            ("tools/mcp/src/b.ts", "tools/mcp/src/a.ts", false),
            ("index.js", "package.json", true),
            ("build.js", "package.json", false),
        ] {
            assert_eq!(
                is_everyday_code(&top.join(path), &top.join(named_by), top),
                expected,
                "{path}"
            );
        }
    }

    #[test]
    fn an_import_that_leaves_its_tool_is_the_applications() {
        let top = Path::new("/p");
        for (module, importer, expected) in [
            ("lint/rules/a.js", "lint/run.js", true),
            ("rules.js", "check.js", true),
            ("tools/a.py", ".claude/hooks/b.py", true),
            ("routes/a.js", "server.js", false),
            ("shop/models.py", "scripts/check.py", false),
            ("web/pages/a.js", "web/check.js", false),
        ] {
            let project = top.join("web");
            let found =
                is_part_of_the_tool(&top.join(module), &top.join(importer), Some(&project), top);
            assert_eq!(found, expected, "{module}");
        }
    }
}
