//! Merging two changes to one file: key by key where it holds settings, and otherwise line by line.

use std::path::Path;

use serde::{Deserialize, Serialize};
use similar::{MergeResolution, TextMerge};

use super::json_merge::Versions;
use super::{assignments, withdrawal};
use crate::git::config::{self, Setting};
use crate::git::config_edit::{self, Key};

/// Comparing lines can take time that grows with the square of their number.
const MOST_MERGED_LINES: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    GitConfig,
    Json,
    Lines,
}

/// What happens where both sides changed the same key or lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnConflict {
    Fail,
    /// For taking a session's change out of a file that the user has saved over it. The base is the session's
    /// version, ours is the user's, and theirs is the one from before both. Ours wins, unless it may still
    /// hold a part of the session's change: then the merge fails.
    Withdraw,
    TakeTheirs,
}

impl Format {
    /// Goes by the name alone, which does not tell git's configuration.
    pub fn of(path: &Path) -> Self {
        let extension = path.extension().unwrap_or_default();
        if ["json", "jsonc", "code-workspace"].iter().any(|it| extension.eq_ignore_ascii_case(it)) {
            return Self::Json;
        }
        Self::Lines
    }

    /// `ours`, with the changes from `base` to `theirs`.
    pub fn merge(
        self,
        base: &[u8],
        ours: &[u8],
        theirs: &[u8],
        on_conflict: OnConflict,
    ) -> Option<Vec<u8>> {
        if self == Self::GitConfig {
            return merge_git_config(base, ours, theirs, on_conflict);
        }
        if self == Self::Json
            && let Some(versions) = Versions::read(base, ours, theirs)
        {
            return versions.merge(on_conflict);
        }
        merge_lines(base, ours, theirs, on_conflict)
    }
}

fn merge_git_config(
    base: &[u8],
    ours_text: &[u8],
    theirs: &[u8],
    on_conflict: OnConflict,
) -> Option<Vec<u8>> {
    let keys = |text| Some(config_edit::by_key(&config::parse(text)?));
    let base = keys(base)?;
    let our_changes = config_edit::changed(&base, &keys(ours_text)?);
    let mut their_changes = config_edit::changed(&base, &keys(theirs)?);
    let disagree = |(key, theirs)| our_changes.get(key).is_some_and(|ours| ours != theirs);
    if on_conflict == OnConflict::Fail && their_changes.iter().any(disagree) {
        return None;
    }
    let may_keep_planted = |(key, saved): (&Key, &Vec<Setting>)| {
        their_changes.get(key).is_some_and(|accepted| {
            let planted = base.get(key).map_or(&[][..], Vec::as_slice);
            withdrawal::may_be_an_edit_of_planted([planted, saved, accepted].map(values_of))
        })
    };
    if on_conflict == OnConflict::Withdraw && our_changes.iter().any(may_keep_planted) {
        return None;
    }
    their_changes
        .retain(|key, _| on_conflict == OnConflict::TakeTheirs || !our_changes.contains_key(key));
    config_edit::apply(ours_text, &their_changes)
}

fn values_of(settings: &[Setting]) -> String {
    settings.iter().map(|it| String::from_utf8_lossy(it.bytes()) + "\n").collect()
}

fn merge_lines(
    base: &[u8],
    ours: &[u8],
    theirs: &[u8],
    on_conflict: OnConflict,
) -> Option<Vec<u8>> {
    let as_text = |bytes| {
        let text = str::from_utf8(bytes).ok()?;
        (!text.contains('\0') && text.split(['\n', '\r']).count() <= MOST_MERGED_LINES)
            .then_some(text)
    };
    let versions @ [base, ours, theirs] = [as_text(base)?, as_text(ours)?, as_text(theirs)?];
    let merge = TextMerge::from_lines(base, ours, theirs);
    let mut merged = String::new();
    for region in merge.regions() {
        let base: Vec<&str> = region.base_range().filter_map(|n| merge.base_line(n)).collect();
        let ours: Vec<&str> = region.ours_range().filter_map(|n| merge.ours_line(n)).collect();
        let theirs: Vec<&str> =
            region.theirs_range().filter_map(|n| merge.theirs_line(n)).collect();
        let lines = match region.resolution() {
            MergeResolution::Theirs => theirs,
            MergeResolution::Conflict => match side_by_side(&base, &ours, &theirs) {
                Some(lines) => lines,
                None if on_conflict == OnConflict::Withdraw => {
                    withdrawal::users_lines(&base, ours, &theirs)?
                }
                None => assignments::merge([&base, &ours, &theirs], on_conflict)
                    .or((on_conflict == OnConflict::TakeTheirs).then_some(theirs))?,
            },
            _ => ours,
        };
        for line in lines {
            if !merged.is_empty() && !merged.ends_with(['\n', '\r']) {
                merged.push('\n');
            }
            merged.push_str(line);
        }
    }
    if on_conflict == OnConflict::Withdraw && withdrawal::keeps_a_planted_line(versions, &merged) {
        return None;
    }
    Some(merged.into_bytes())
}

/// Lines that one side added next to the other side's change do not conflict with it.
fn side_by_side<'a>(
    base: &[&'a str],
    ours: &[&'a str],
    theirs: &[&'a str],
) -> Option<Vec<&'a str>> {
    [(theirs, ours), (ours, theirs)].into_iter().find_map(|(extended, changed)| {
        let after = extended.strip_prefix(base).map(|added| [changed, added].concat());
        after.or_else(|| extended.strip_suffix(base).map(|added| [added, changed].concat()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::autorun::json;

    fn merged(format: Format, [base, ours, theirs]: [&str; 3]) -> Option<String> {
        let [base, ours, theirs] = [base, ours, theirs].map(str::as_bytes);
        format.merge(base, ours, theirs, OnConflict::Fail).map(|it| String::from_utf8(it).unwrap())
    }

    #[test]
    fn changes_to_different_keys_or_lines_are_both_kept() {
        let lines = |versions| merged(Format::Lines, versions);
        assert_eq!(lines(["a\n", "a\nours", "a\ntheirs\n"]).unwrap(), "a\nours\ntheirs\n");
        assert_eq!(lines(["a\nb\n", "a\nb\nours\n", "a\n"]).unwrap(), "a\nours\n");
        assert_eq!(lines(["a\n", "b\n", "c\n"]), None);

        let json = |versions| merged(Format::Json, versions);
        let both = json([r#"{"l": [1]}"#, r#"{/* c */ "l": [1, 2]}"#, r#"{"l": [3], "k": 1}"#]);
        let both = both.unwrap();
        assert!(both.contains("/* c */"), "{both}");
        assert_eq!(json::parse(both.as_bytes(), true), json::parse(br#"{"l":[3,2],"k":1}"#, true));
        assert_eq!(json(["{}", r#"{"k": 1}"#, r#"{"k": 2}"#]), None);

        let git = |versions| merged(Format::GitConfig, versions);
        assert_eq!(git(["", "[a]\nb=1\n", "[a]\nc=2\n"]).unwrap(), "[a]\nb=1\n\tc = 2\n");
        assert_eq!(git(["", "[a]\nb=1\n", "[a]\nb=2\n"]), None);
    }
}
