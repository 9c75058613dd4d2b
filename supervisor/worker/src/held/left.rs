//! What the user is told of what sessions have left in their private home.

use std::io;
use std::path::{Path, PathBuf};

use pinfold_changes::left::{Left, PrivateHome};
use pinfold_policy::{Caller, printable};

use super::Wording;
use crate::table::table;

impl Wording<'_> {
    /// `../NAME` for what lies beside the project, else its whole path.
    pub(crate) fn name_of_left(&self, path: &Path) -> PathBuf {
        let beside = self.workspace.parent().and_then(|parent| path.strip_prefix(parent).ok());
        beside.map_or(path.into(), |beside| Path::new("..").join(beside))
    }

    pub(crate) fn show_left(&self, path: &Path) -> String {
        self.caller.show(&self.name_of_left(path))
    }

    /// As one word of a command that the user may copy.
    pub(crate) fn argument_for_left(&self, path: &Path) -> String {
        self.argument(&self.name_of_left(path))
    }

    pub(crate) fn left(&self, left: &[Left]) -> Option<String> {
        let (what, it, fix) = match left {
            [] => return None,
            [only] => ("this is", "it", self.argument_for_left(&only.path)),
            _ => ("these are", "one", "PATH".into()),
        };
        let rows: Vec<_> =
            left.iter().map(|left| (self.show_left(&left.path), left.kind.name().into())).collect();
        Some(format!(
            "{what} in the session's private home, and not among your own files{}\n  sessions in this project go on seeing what is there\n  move {it} to its real place with `pinfold keep {fix}`, or remove it with `pinfold drop {fix}`",
            table(&rows)
        ))
    }
}

pub(crate) fn has_more(home: &PrivateHome, caller: &Caller) -> String {
    format!(
        "the private home has more files than pinfold lists\n  they are in {}",
        caller.show(&home.directory)
    )
}

pub(crate) fn unlisted(error: &io::Error, home: &PrivateHome, caller: &Caller) -> String {
    format!(
        "cannot check what was left in the private home: {}\n  it is in {}; do not prune git's work trees until you have looked",
        printable(&error.to_string()),
        caller.show(&home.directory)
    )
}
