//! Judging a change to a file of git's configuration, key by key.

use std::collections::{BTreeSet, HashSet};
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use super::destinations::{is_an_address, is_push_default, subject_of};
use super::{Destinations, Scope, Verdict, safeguards};
use crate::git::config::{self, Setting};
use crate::git::config_edit::{self, Key, Keys};
use crate::git::{as_path, keys};

pub(super) fn judge(
    file: &Path,
    is_shared: bool,
    [before_text, after_text]: [&[u8]; 2],
    scope: &Scope,
    former: Option<&Destinations>,
) -> Verdict {
    let (Some(before), Some(after)) = (config::parse(before_text), config::parse(after_text))
    else {
        return Verdict::Held;
    };
    let is_submodule = file.iter().any(|part| part == "modules");
    // Safeguards count only in the owner's repository, since tools make mirrors and caches without them.
    let is_the_workspaces =
        is_shared || scope.repository.as_ref().is_some_and(|it| file.starts_with(&it.common));
    let known: HashSet<&Setting> = before.iter().collect();
    let keeps_push_default = Destinations::keeps_push_default(&before, &after, former);
    let weakened = safeguards::weakened(&before, &after);
    let redirected = Destinations::redirected(&before, &after, former);
    let is_guarded = |setting: &Setting| {
        if is_an_address(setting) && redirected.contains(&subject_of(setting)) {
            return true;
        }
        if is_the_workspaces && weakened.contains(&Key::of(setting)) {
            return true;
        }
        if keeps_push_default && is_push_default(setting) {
            return false;
        }
        // Git sets, changes and removes this as a submodule is added, moved or put away.
        if is_submodule && setting.is("core", "worktree") {
            return !known.contains(setting)
                && !is_submodule_tree(file, as_path(setting.bytes()), scope);
        }
        // In a bare repository, a relative path to hooks starts at the current directory.
        if setting.is("core", "bare") && file.iter().any(|part| part == ".git") {
            return setting.bytes() != b"false";
        }
        let is_new_way_out =
            |remote: &Path| !known.contains(setting) && scope.leads_to_unguarded(file, remote);
        // Fetching from a repository, as for a submodule, runs none of its hooks. Pushing does.
        let pushed_to = keys::local_repository(setting).filter(|_| setting.section != "submodule");
        keys::is_guarded(setting) || pushed_to.is_some_and(is_new_way_out)
    };
    // Their order counts too, since a later setting or include overrides an earlier one.
    let guarded_before: Vec<&Setting> = before.iter().filter(|it| is_guarded(it)).collect();
    let guarded_after: Vec<&Setting> = after.iter().filter(|it| is_guarded(it)).collect();
    if guarded_before == guarded_after {
        return Verdict::Passes;
    }
    // Keys such as `core.bare` make no sense without a work tree that was moved along with them.
    if guarded_after.iter().any(|it| it.is("core", "worktree") && !known.contains(it)) {
        return Verdict::Held;
    }
    let earlier = config_edit::by_key(&before);
    let mut harmless = config_edit::changed(&earlier, &config_edit::by_key(&after));
    let versions = |key: &Key, now: &[Setting]| {
        [earlier.get(key).map_or(&[][..], Vec::as_slice), now].concat()
    };
    let held = harmless.iter().flat_map(|(key, now)| versions(key, now)).filter(is_guarded);
    let held_whole = held_whole(held, &before, &after);
    harmless.retain(|key, now| {
        let is_held = |it: &Setting| is_guarded(it) || held_whole.contains(&subject_of(it));
        !versions(key, now).iter().any(is_held)
    });
    if harmless.is_empty() {
        return Verdict::Held;
    }
    config_edit::apply(before_text, &harmless).map_or(Verdict::Held, Verdict::Partly)
}

/// The remotes and branches that have a `held` setting, and the branches that follow such a remote. With half of
/// its settings, one would lead where nobody meant it to.
fn held_whole(
    held: impl Iterator<Item = Setting>,
    before: &[Setting],
    after: &[Setting],
) -> BTreeSet<String> {
    let is_of_a_place = |it: &Setting| it.section == "remote" || it.section == "branch";
    let of_places = held.filter(is_of_a_place);
    let mut subjects: BTreeSet<String> = of_places.map(|it| subject_of(&it)).collect();
    let follows_one = |it: &&Setting| {
        ((it.section == "branch" && is_an_address(it)) || is_push_default(it))
            && subjects.contains(&format!("remote.{}", it.bytes().escape_ascii()))
    };
    let followers: Vec<String> = after.iter().filter(follows_one).map(subject_of).collect();
    subjects.extend(followers);

    // A new one may be an old one under another name, so none is removed before that is decided.
    let [earlier, now] = [before, after].map(|settings| {
        settings.iter().filter(|it| is_of_a_place(it)).map(subject_of).collect::<BTreeSet<_>>()
    });
    if !subjects.is_subset(&earlier) {
        subjects.extend(earlier.difference(&now).cloned());
    }
    subjects
}

pub(super) fn only_removes(before: &[u8], after: &[u8]) -> bool {
    let (Some(before), Some(after)) = (config::parse(before), config::parse(after)) else {
        return false;
    };
    let known: HashSet<&Setting> = before.iter().collect();
    after.iter().all(|setting| !keys::is_guarded(setting) || known.contains(setting))
        && Destinations::redirected(&before, &after, None).is_empty()
        && safeguards::weakened(&before, &after).is_empty()
}

fn changes(before: &[u8], after: &[u8]) -> Option<Keys> {
    let before = config_edit::by_key(&config::parse(before)?);
    let after = config_edit::by_key(&config::parse(after)?);
    Some(config_edit::changed(&before, &after))
}

/// A line for each setting that differs, such as `core.pager = less`. `None` if git could not read one
/// of the texts.
pub fn changed_settings(before: &[u8], after: &[u8]) -> Option<Vec<String>> {
    let mut lines = Vec::new();
    for (key, settings) in changes(before, after)? {
        if settings.is_empty() {
            lines.push(format!("{key} is removed"));
        }
        for setting in settings {
            let value = setting.value.unwrap_or_else(|| b"true".into());
            lines.push(format!("{key} = {}", String::from_utf8_lossy(&value)));
        }
    }
    Some(lines)
}

/// The new `core.hooksPath`, if that is all that differs.
pub fn hooks_path(before: &[u8], after: &[u8]) -> Option<PathBuf> {
    let changes = changes(before, after)?;
    let setting = changes.values().next()?.last().filter(|_| changes.len() == 1)?;
    setting.is("core", "hookspath").then(|| as_path(setting.bytes()).into())
}

/// Whether `path`, from beside `file`, goes up and then down, through no link, to a submodule that
/// the session could write anyway.
fn is_submodule_tree(file: &Path, path: &Path, scope: &Scope) -> bool {
    let ups = path.components().take_while(|part| *part == Component::ParentDir).count();
    let Some(mut tree) = file.ancestors().nth(ups + 1).map(Path::to_owned) else { return false };
    for component in path.components().skip(ups) {
        let Component::Normal(name) = component else { return false };
        tree.push(name);
    }
    let is_submodule = match pinfold_sys::open_real_file(&tree.join(".git")) {
        Ok(_) => true,
        // It is being moved.
        Err(error) => error.kind() == ErrorKind::NotFound && !tree.exists(),
    };
    is_submodule && scope.exposes(&tree) && !tree.iter().any(|part| part == ".git")
}
