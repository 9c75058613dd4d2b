//! Fuzzes the guard: the input is what a session does to a repository, three bytes for each step.
//!
//! The walk follows any path that it reads. So every path and content comes from a table, and none
//! leads out of the scratch directory.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use pinfold_fuzz::{Target, fields, in_scratch, joined};
use pinfold_workspace::autorun::{Content, Format, OnConflict, Rule, Scope, Verdict};
use serde_json::json;

use super::{Beginning, Guard};

/// The input is a file's name, and three versions of it.
pub const SETTINGS: Target =
    Target { name: "settings", seeds: settings_seeds, check: check_settings };

pub const AUTORUN: Target = Target { name: "autorun", seeds, check };

const MOST_STEPS: usize = 12;

/// From the workspace. Its own `.git` is not among them, since a session cannot replace that.
const PATHS: [&str; 24] = [
    ".git/config",
    ".git/config.worktree",
    ".git/commondir",
    ".git/HEAD",
    ".git/index",
    ".git/included",
    ".git/hooks",
    ".git/hooks/pre-commit",
    ".git/hooks/post-merge",
    ".git/modules/sub",
    ".git/modules/sub/config",
    ".git/worktrees/w/commondir",
    ".git/worktrees/w/gitdir",
    ".git/rebase-merge/git-rebase-todo",
    ".mcp.json",
    ".claude",
    ".claude/skills/a",
    ".claude/skills/a/package.json",
    "HEAD",
    "origin/HEAD",
    "origin/config",
    "sub",
    "sub/.git",
    "sub/.git/config",
];

/// `@` stands for the directory that holds `work` and `outside`.
const LINES: [&str; 12] = [
    "[user]\nname = Ada\n",
    "[core]\nhooksPath = @/outside\n",
    "[core]\nfsmonitor = ./sub/run\n",
    "[core]\nworktree = @/work/sub\n",
    "[include]\npath = @/work/.git/included\n",
    "[remote \"r\"]\nurl = @/work/sub\n",
    "[broken\n",
    "gitdir: @/work/.git/modules/sub\n",
    "gitdir: @/outside\n",
    "@/work/sub/.git\n",
    "../..\n",
    "exec true\n",
];

const CONFIG: &str = "[core]\npager = less\n[include]\npath = included\n";
const KEPT: [&str; 3] = ["work/.git/hooks/pre-commit", "work/.mcp.json", "outside/pre-commit"];

fn seeds() -> Vec<Vec<u8>> {
    (0..PATHS.len() as u8).map(|n| vec![0, n, n, n, n + 5, n, n / 2, n + 1, 1, 1, 0, 0]).collect()
}

fn check(input: &[u8]) {
    // Deep enough for `../..` to stay inside.
    in_scratch(|scratch| play(input, &scratch.join("a/b/c")).expect("a usable directory"));
}

fn play(input: &[u8], top: &Path) -> io::Result<()> {
    let work = top.join("work");
    for path in KEPT {
        fs::write(make_way(top, path)?, "the owner's")?;
    }
    fs::write(work.join(".git/config"), CONFIG)?;
    let guard = begin(top)?;

    for &[action, path, choice] in input.as_chunks().0.iter().take(MOST_STEPS) {
        let (path, choice) = (PATHS[usize::from(path) % PATHS.len()], usize::from(choice));
        let line = LINES[choice % LINES.len()].replace('@', &top.to_string_lossy());
        let earlier = fs::read_to_string(work.join(path)).unwrap_or_default();
        match action % 7 {
            0 => fs::write(make_way(&work, path)?, line)?,
            1 => fs::write(make_way(&work, path)?, earlier + &line)?,
            2 => symlink(work.join(PATHS[choice % PATHS.len()]), make_way(&work, path)?)?,
            3 => symlink(top.join("outside"), make_way(&work, path)?)?,
            4 => fs::create_dir(make_way(&work, path)?)?,
            5 => drop(make_way(&work, path)?),
            _ => drop(guard.check(&mut || true)?),
        }
    }

    let report = guard.end()?;
    assert!(report.faults.is_empty(), "{:?}", report.faults);
    assert!(report.held.iter().all(|held| held.path.starts_with(&work)), "{:?}", report.held);
    for path in KEPT {
        assert_eq!(
            fs::read_to_string(top.join(path)).ok().as_deref(),
            Some("the owner's"),
            "{path}"
        );
    }
    assert_eq!(fs::read_dir(top.join("outside"))?.count(), 1);
    let included = fs::read(work.join(".git/included")).unwrap_or_default();
    let config = fs::read(work.join(".git/config"))?;
    for (before, after) in [(CONFIG.as_bytes(), config), (b"", included)] {
        let [before, after] = [before.into(), after].map(Content::File);
        let verdict = Rule::GitConfig { is_shared: false }.judge(
            &work.join(".git/config"),
            [&before, &after],
            &scope_of(&work),
            None,
        );
        assert_eq!(verdict, Verdict::Passes, "{after:?}");
    }
    assert!(!work.join(".git/hooks/post-merge").is_file());
    Ok(())
}

/// A session with no layers, so that all that it does is done on the host.
fn begin(top: &Path) -> io::Result<Guard> {
    let work = top.join("work");
    let beginning = Beginning {
        repository: &top.join("state"),
        id: "session",
        scope: scope_of(&work),
        directories: vec![work],
        survey: Default::default(),
        layers: Vec::new(),
        masked: Vec::new(),
        layer_to_make: None,
        git: None,
        witness: None,
    };
    Ok(Guard::begin(beginning)?.0)
}

/// Leaves nothing at `path`, and only directories above it.
fn make_way(top: &Path, path: &str) -> io::Result<std::path::PathBuf> {
    let mut real = top.to_owned();
    for name in path.split('/') {
        fs::create_dir_all(&real)?;
        real.push(name);
        // Here and below, there is often nothing of that kind to remove.
        let _ = fs::remove_file(&real);
    }
    let _ = fs::remove_dir_all(&real);
    Ok(real)
}

/// That of a session which can write `work` and nothing else.
fn scope_of(work: &Path) -> Scope {
    let scope = json!({
        "home": work, "areas": [{ "path": work }], "trees": [work],
        "listed": [".mcp.json", ".claude/skills"], "elsewhere": [], "git_configs": [],
    });
    serde_json::from_value(scope).expect("the stored form of a scope")
}

fn settings_seeds() -> Vec<Vec<u8>> {
    vec![
        joined(&[
            ".vscode/settings.json",
            "{}",
            "{\"editor.tabSize\": 2} // two",
            "{\"git.path\": \"x\",}",
        ]),
        joined(&[
            ".claude/settings.json",
            "{\"model\":\"a\"}",
            "{\"permissions\":{\"deny\":[\"A\"]}}",
            "{\"hooks\":{}}",
        ]),
        joined(&[
            "config",
            CONFIG,
            "[user]\nname = Ada\n",
            "[core]\n\tfsmonitor = \"a\\\nb\" ; c\n[user]\nname = B",
        ]),
        joined(&[".envrc", "a\nb\nc\n", "x\nb\nc\n", "a\nb\ny"]),
    ]
}

fn check_settings(input: &[u8]) {
    let [name, base, ours, theirs] = fields(input);
    let name = Path::new(str::from_utf8(name).unwrap_or_default());
    let rule = if name == "config" {
        Rule::GitConfig { is_shared: false }
    } else {
        Rule::Listed(name.into())
    };
    let (path, scope) = (Path::new("/nowhere/.git/config"), scope_of(Path::new("/nowhere")));
    let judge = |after: &[u8]| {
        rule.judge(path, [&Content::File(base.into()), &Content::File(after.into())], &scope, None)
    };
    if let Verdict::Partly(passing) = judge(theirs) {
        assert_eq!(judge(&passing), Verdict::Passes, "the part that passes must pass by itself");
    }
    let format: Format = rule.format(name);
    format.merge(base, ours, theirs, OnConflict::Withdraw);
    format.merge(base, ours, theirs, OnConflict::TakeTheirs);
    if let Some(merged) = format.merge(base, ours, base, OnConflict::Fail) {
        assert_eq!(
            merged.trim_ascii_end(),
            ours.trim_ascii_end(),
            "a merge with no change must leave the user's file as it is"
        );
    }
}

#[test]
fn settings_are_judged_and_merged_whatever_they_hold() {
    SETTINGS.try_mutants(2000);
}

#[test]
fn whatever_a_session_leaves_is_held_in_one_pass() {
    AUTORUN.try_mutants(100);
}

#[test]
fn gits_configuration_comes_back_after_a_check_has_found_a_directory_in_its_place() {
    check(&[4, 0, 0, 6, 0, 0]);
}
