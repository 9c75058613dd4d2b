//! Merging neighbouring lines that each set a variable, as those of a `.env` do, name by name.

use std::collections::HashMap;

use super::OnConflict;

/// `ours`, with the changes from `base` to `theirs`. `None` if they conflict, if some line is no assignment,
/// or if one version sets a name twice.
pub(super) fn merge<'a>(
    versions: [&[&'a str]; 3],
    on_conflict: OnConflict,
) -> Option<Vec<&'a str>> {
    let [base_lines, our_lines, their_lines] = versions;
    let [base, ours, theirs] = [by_name(base_lines)?, by_name(our_lines)?, by_name(their_lines)?];
    let have_they_changed = |name: &str| theirs.get(name) != base.get(name);
    let conflicts = |name: &&str| {
        have_they_changed(name)
            && ours.get(name) != base.get(name)
            && ours.get(name) != theirs.get(name)
    };
    if on_conflict != OnConflict::TakeTheirs && base.keys().chain(theirs.keys()).any(conflicts) {
        return None;
    }

    // A line may use a variable that is set above it. So a new one goes before the line that follows it in theirs.
    let mut new_before: HashMap<&str, Vec<&str>> = HashMap::new();
    let mut new_lines = Vec::new();
    for line in their_lines {
        let name = name_of(line)?;
        if ours.contains_key(name) {
            new_before.insert(name, std::mem::take(&mut new_lines));
        } else if have_they_changed(name) {
            new_lines.push(*line);
        }
    }
    let mut merged = Vec::new();
    for line in our_lines {
        let name = name_of(line)?;
        merged.extend(new_before.remove(name).unwrap_or_default());
        merged.extend(if have_they_changed(name) { theirs.get(name) } else { Some(line) });
    }
    merged.extend(new_lines);
    Some(merged)
}

fn by_name<'a>(lines: &[&'a str]) -> Option<HashMap<&'a str, &'a str>> {
    let named = lines.iter().map(|line| Some((name_of(line)?, *line)));
    named.collect::<Option<HashMap<_, _>>>().filter(|by_name| by_name.len() == lines.len())
}

fn name_of(line: &str) -> Option<&str> {
    let (name, _) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    let name = name.trim_end();
    let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "_-.".contains(it));
    (is_plain && !name.is_empty()).then_some(name)
}

#[cfg(test)]
mod tests {
    use crate::autorun::{Format, OnConflict};

    fn merged(versions: [&str; 3], on_conflict: OnConflict) -> Option<String> {
        let texts = versions.map(|text| text.replace(' ', "\n") + "\n");
        let [base, ours, theirs] = texts.each_ref().map(String::as_bytes);
        let merged = Format::Lines.merge(base, ours, theirs, on_conflict)?;
        Some(String::from_utf8(merged).unwrap().trim_end().replace('\n', " "))
    }

    #[test]
    fn neighbours_that_set_different_names_do_not_conflict() {
        let merged = |versions| merged(versions, OnConflict::Fail);
        assert_eq!(merged(["A=1 B=1", "A=2 B=1", "A=1 B=2"]).unwrap(), "A=2 B=2");
        assert_eq!(merged(["A=1 B=1", "A=2 B=1", "A=1 N=1 B=$N"]).unwrap(), "A=2 N=1 B=$N");
        assert_eq!(merged(["A=1 B=1", "A=2 B=1", "A=1"]).unwrap(), "A=2");
        assert_eq!(merged(["A=1 B=1", "A=2 B=2", "A=1"]), None);
        assert_eq!(merged(["A=1 run", "A=2 run", "A=1 walk"]), None);
        assert_eq!(merged(["A=1 A=1", "A=2 A=1", "A=3 A=3"]), None);
    }

    #[test]
    fn force_replaces_only_the_names_that_conflict() {
        let versions = ["A=1 B=2", "A=7 MINE=1 B=9", "A=5 B=2"];
        assert_eq!(merged(versions, OnConflict::Fail), None);
        assert_eq!(merged(versions, OnConflict::TakeTheirs).unwrap(), "A=5 MINE=1 B=9");
    }
}
