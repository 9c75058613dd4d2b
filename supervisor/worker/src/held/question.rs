//! The question that decides one group of held changes.

use pinfold_changes::guard::{Author, HeldChange};
use pinfold_policy::printable;

use super::Wording;
use super::notice::name_of;

/// More than this would scroll away, so the question names the files instead.
const LONGEST_DIFF: usize = 8 << 10;

impl Wording<'_> {
    pub(crate) fn question(&self, group: &[HeldChange]) -> String {
        let name = self.show(name_of(group));
        let what = match group {
            [_] => format!("{name}, which runs"),
            _ => format!("{} files for {name}, which run", group.len()),
        };
        let opening = if group.iter().all(|change| change.author == Author::Session) {
            let did = if let [only] = group { only.status() } else { "changed" };
            format!("the session {did} {what} outside it")
        } else {
            format!("you or the session changed {what} outside it")
        };
        let body = self.diffs(group).unwrap_or_else(|| {
            let paths: Vec<_> = group.iter().map(|change| change.path.clone()).collect();
            let command = format!("pinfold held --diff {}", self.argument(name_of(group)));
            format!("{}\n  This is too long to show here. To read it first, answer no and use: {command}", self.list(&paths))
        });
        let these = if group.len() == 1 { "this change" } else { "these changes" };
        format!("{opening}{body}\nKeep {these}?")
    }

    /// `None` if they do not fit. Hook managers write one script under many names, which is shown once.
    fn diffs(&self, group: &[HeldChange]) -> Option<String> {
        let mut text = String::new();
        let mut left: Vec<&HeldChange> = group.iter().collect();
        while let Some(&first) = left.first() {
            let same = left.extract_if(.., |other| other.is_the_same_edit_as(first));
            let names: Vec<String> = same.map(|change| self.show(&change.path)).collect();
            if group.len() > 1 {
                text += &format!("\n  {} ({})", names.join(", "), first.status());
            }
            for line in lines_of(first) {
                text += &format!("\n    {}", printable(&line.replace('\t', "    ")));
            }
            if text.len() > LONGEST_DIFF {
                return None;
            }
        }
        Some(text)
    }
}

/// The settings that it changes, or its patch without the lines that only repeat its name.
fn lines_of(change: &HeldChange) -> Vec<String> {
    if let Some(settings) = change.settings().filter(|settings| !settings.is_empty()) {
        return settings;
    }
    let patch = change.patch(change.path.file_name().unwrap_or_default().as_ref());
    let lines: Vec<&str> = patch.split_terminator('\n').collect();
    let (header, hunks) =
        lines.split_at(lines.iter().position(|line| line.starts_with("@@")).unwrap_or(lines.len()));
    let says_more = |line: &&&str| {
        !["diff ", "index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start))
    };
    header.iter().filter(says_more).chain(hunks).map(|&line| line.into()).collect()
}
