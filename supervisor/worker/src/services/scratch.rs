//! `--scratch TASK`: a private workspace for a task that has no project.

use std::path::PathBuf;

use pinfold_policy::{Caller, Refusal};

/// Makes the task's directory, or finds it as its last turn left it. Its name is a hash, so that no
/// task's id can steer the path.
pub(super) fn workspace(task: &str, caller: &Caller) -> Result<PathBuf, Refusal> {
    if task.is_empty() {
        return Err(Refusal::new(
            "the task's id is empty",
            "give --scratch one that no other task has",
        ));
    }
    let root = caller.directory_for("XDG_DATA_HOME", ".local/share").join("pinfold/scratch");
    let directory = root.join(pinfold_audit::sha256(task.as_bytes()));
    for path in [&root, &directory] {
        pinfold_sys::make_private_directory(path, caller.account.uid).map_err(|why| {
            Refusal::new(
                format!("cannot use {} for a task: {why}", caller.show(path)),
                "remove it, or make it a directory of yours with mode 0700",
            )
        })?;
    }
    Ok(directory)
}
