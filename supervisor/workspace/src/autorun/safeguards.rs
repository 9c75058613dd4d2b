//! Git's settings that run nothing, but with which the owner's next commit goes unsigned, or their next push,
//! fetch or `gc` destroys work.

use std::collections::{BTreeSet, HashSet};

use crate::git::config::Setting;
use crate::git::config_edit::{self, Key};

/// The keys whose change from `before` to `after` takes a safeguard away.
pub(super) fn weakened(before: &[Setting], after: &[Setting]) -> BTreeSet<Key> {
    let earlier = config_edit::by_key(before);
    let mut keys = BTreeSet::new();
    for (key, now) in config_edit::changed(&earlier, &config_edit::by_key(after)) {
        let was = earlier.get(&key).and_then(|settings| settings.last());
        // A key that is not set has the value of the user's global configuration, which may be the safe one.
        let is_weakened = match now.last() {
            Some(now) => is_safe(now) == Some(false) && was != Some(now),
            None => was.and_then(is_safe) == Some(true),
        };
        keys.extend(is_weakened.then_some(key));
    }
    keys.extend(new_overwriting(before, after).map(Key::of));
    keys
}

/// `None` if the key is no safeguard.
fn is_safe(setting: &Setting) -> Option<bool> {
    let value = setting.bytes();
    match (setting.section.as_str(), setting.name.as_str()) {
        ("commit" | "tag", "gpgsign")
        | ("core", "logallrefupdates")
        | ("extensions", "preciousobjects")
        | ("maintenance", "auto")
        | ("receive", "denydeletes" | "denynonfastforwards")
        | ("transfer", "fsckobjects") => Some(setting.is_true()),
        ("fetch", "prunetags") => Some(!setting.is_true()),
        ("gc", "pruneexpire" | "reflogexpire" | "reflogexpireunreachable") => {
            Some(value == b"never")
        }
        ("push", "default") => Some(value != b"matching"),
        ("receive", "denycurrentbranch") => Some(value == b"refuse" || value == b"true"),
        _ => None,
    }
}

/// What makes a remote overwrite references, unless it had that already, if only under an earlier name.
fn new_overwriting<'a>(
    before: &'a [Setting],
    after: &'a [Setting],
) -> impl Iterator<Item = &'a Setting> {
    let remotes = after.iter().filter(|setting| setting.section == "remote");
    let remotes: HashSet<_> = remotes.map(|setting| &setting.subsection).collect();
    let known = before.iter().filter(|setting| overwrites(setting)).map(|setting| {
        let remote = Some(&setting.subsection).filter(|remote| remotes.contains(remote));
        (remote, &setting.name, &setting.value)
    });
    let known: HashSet<_> = known.collect();
    let older: HashSet<_> = before.iter().map(|it| (&it.section, &it.subsection)).collect();
    after.iter().filter(|setting| overwrites(setting)).filter(move |setting| {
        let Setting { section, subsection, name, value } = setting;
        let is_renamed =
            !older.contains(&(section, subsection)) && known.contains(&(None, name, value));
        !is_renamed && !known.contains(&(Some(subsection), name, value))
    })
}

fn overwrites(setting: &Setting) -> bool {
    let value = String::from_utf8_lossy(setting.bytes());
    match (setting.section.as_str(), setting.name.as_str()) {
        ("remote", "fetch") => {
            value.split_once(':').is_some_and(|(_, local)| !local.starts_with("refs/remotes/"))
        }
        ("remote", "mirror" | "prunetags") => setting.is_true(),
        ("remote", "push") => value != "HEAD",
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::config::parse;

    const REMOTES: &str = "[remote \"a\"]\nurl = x\n[remote \"b\"]\nurl = y\nmirror\nfetch = +refs/notes/*:refs/notes/*\n";

    fn weakens(before: &str, after: &str) -> bool {
        let [before, after] = [before, after].map(|text| parse(text.as_bytes()).unwrap());
        !weakened(&before, &after).is_empty()
    }

    #[test]
    fn a_safeguard_may_be_added_and_not_taken_away() {
        for (safe, other) in [
            ("[transfer] fsckObjects = true", "[transfer] fsckObjects = 0"),
            ("[gc] pruneExpire = never", "[gc] pruneExpire = now"),
            ("[gc \"refs/stash\"] reflogExpire = never", "[gc \"refs/stash\"] reflogExpire = now"),
            ("[maintenance] auto = true", "[maintenance] auto = false"),
            ("[push] default = current", "[push] default = matching"),
        ] {
            assert!(weakens(safe, other) && weakens(safe, "") && weakens("", other), "{other}");
            assert!(!weakens(other, safe) && !weakens("", safe) && !weakens(other, ""), "{safe}");
        }
    }

    #[test]
    fn a_mirror_may_be_renamed_or_removed_and_no_other_remote_may_become_one() {
        assert!(!weakens(REMOTES, &REMOTES.replace("\"b\"", "\"c\"")) && !weakens(REMOTES, ""));
        assert!(weakens(REMOTES, &format!("{REMOTES}[remote \"a\"]\nmirror\n")));
        assert!(weakens(REMOTES, "[remote \"a\"]\nurl = x\nmirror\n"));
    }
}
