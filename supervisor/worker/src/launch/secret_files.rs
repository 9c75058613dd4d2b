//! Telling the user which of the project's files a session sees with stand-ins.

use std::path::Path;

use pinfold_planner::{RequestContext, SessionSpec};
use pinfold_policy::os_text::OsText;
use pinfold_records::Remembered;
use pinfold_workspace::secret_files::{SecretFile, Shown};

use crate::diagnostics::OrLog;
use crate::table::table;

/// Each file is named once for each project. One that the session can read whole is named every time.
pub(super) fn notices(
    spec: &SessionSpec,
    context: &RequestContext,
    remembered: &Remembered,
) -> Vec<String> {
    let RequestContext { caller, workspace, repo_state, .. } = context;
    let key = |file: &SecretFile| {
        OsText::from(file.path.strip_prefix(workspace.root()).unwrap_or(&file.path))
    };
    let name = |file: &SecretFile| {
        let relative = file.path.strip_prefix(workspace.start()).ok();
        caller.show(
            relative
                .filter(|_| caller.directory.starts_with(workspace.root()))
                .unwrap_or(Path::new(&file.path)),
        )
    };
    let (whole, masked): (Vec<_>, Vec<_>) =
        spec.secret_files.iter().partition(|file| file.shown == Shown::Whole);
    let new: Vec<_> =
        masked.into_iter().filter(|file| !remembered.masked.contains_key(&key(file))).collect();

    let mut notices = Vec::new();
    if let Some(first) = new.first() {
        let how = |file: &SecretFile| match file.shown {
            Shown::Empty => "hidden whole, as no stand-ins can be put in it",
            _ => "stand-ins for its secrets",
        };
        let rows: Vec<_> = new.iter().map(|file| (name(file), how(file).into())).collect();
        notices.push(format!(
            "sessions in this project do not see the secrets in these files{}\n  your files are unchanged; to show one as it is: --read {}",
            table(&rows),
            name(first)
        ));
        let note = |remembered: &mut Remembered| {
            remembered.masked.extend(new.iter().map(|it| (key(it), it.format)))
        };
        repo_state.update(note).or_log("remember which files are masked");
    }
    if !whole.is_empty() {
        let names: Vec<String> = whole.into_iter().take(10).map(name).collect();
        notices.push(format!(
            "this session can have no mounts, so it can read the secrets in {}",
            names.join(", ")
        ));
    }
    notices
}
