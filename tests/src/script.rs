//! Running a shell script to its end, and waiting for events.
//!
//! The portable tests compile this file too, so it must build on macOS and use nothing else of
//! this crate's.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

/// This is what a guard keeps from the session.
pub const SECRET: &str = "canary-5d1e8b";

/// Only a test that is failing waits this long.
pub(crate) const DEADLINE: Duration = Duration::from_secs(60);

/// If this is set, the tests of load run at their full size.
pub(crate) const FULL_LOAD: &str = "PINFOLD_TEST_FULL_LOAD";

/// Returns `quick` as a rule, and `full` under `tests/run --load`.
pub fn scaled(quick: usize, full: usize) -> usize {
    if std::env::var_os(FULL_LOAD).is_some() { full } else { quick }
}

/// Waits for the event that `happened` looks for.
#[track_caller]
pub fn wait_until(what: &str, happened: impl FnMut() -> bool) {
    let deadline = DEADLINE * scaled(1, 10) as u32;
    assert!(happens_within(deadline, happened), "still waiting until {what}");
}

/// Waits for an event for at most `limit`, and returns whether it came.
pub fn happens_within(limit: Duration, mut happened: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !happened() {
        if began.elapsed() >= limit {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}

/// A script's exit status, and what it printed.
#[derive(Debug)]
pub struct Done {
    pub code: i32,
    pub out: String,
    pub err: String,
}

/// Runs `script` under `shell -e`.
#[track_caller]
pub(crate) fn run(shell: Command, script: &str) -> Done {
    run_and_watch(shell, script, |_, _| {})
}

/// Runs a script that must succeed, and returns what it printed.
#[track_caller]
pub(crate) fn ok(shell: Command, script: &str) -> String {
    let done = run(shell, script);
    assert_eq!(done.code, 0, "{script}\n{}\n{}", done.out, done.err);
    done.out
}

/// Like [`run`], but keeps calling `watch` with the shell and its standard output until it ends.
#[track_caller]
pub(crate) fn run_and_watch(
    mut shell: Command,
    script: &str,
    mut watch: impl FnMut(&mut Child, &File),
) -> Done {
    // Output goes to files, so that what the script leaves running cannot block the test.
    let out = tempfile::tempfile().unwrap();
    let err = tempfile::tempfile().unwrap();
    shell.stdout(out.try_clone().unwrap()).stderr(err.try_clone().unwrap());
    let mut child = shell.args(["-ec", script]).spawn().unwrap();
    wait_until(&format!("this ends: {script}"), || {
        watch(&mut child, &out);
        child.try_wait().unwrap().is_some()
    });
    let code = child.wait().unwrap().code().unwrap_or(-1);
    Done { code, out: printed(&out), err: printed(&err) }
}

/// Returns the text in `file`. It does not move the file's position, which the script shares.
pub(crate) fn printed(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    let mut filled = 0;
    while let length @ 1.. = file.read_at(&mut bytes[filled..], filled as u64).unwrap() {
        filled += length;
    }
    String::from_utf8_lossy(&bytes[..filled]).trim_end().to_owned()
}
