//! Where git fetches from and pushes to. A session may add a remote, but one that exists must stay where
//! it is, or its owner's next push goes to a stranger.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::git::config::Setting;

/// Beyond this many, a new one is held. To forget an old one would let a session redirect it.
const MOST_REMEMBERED: usize = 10_000;

/// This comes before what a branch names, if that is no remote of the same file.
const BY_NAME: &str = "named ";

/// The addresses of each remote, submodule and branch, by a name such as `remote.origin`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Destinations(BTreeMap<String, BTreeSet<String>>);

impl Destinations {
    pub(super) fn of(settings: &[Setting]) -> Self {
        let mut all: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        let (of_branches, others): (Vec<_>, Vec<_>) =
            settings.iter().filter(|it| is_an_address(it)).partition(|it| it.section == "branch");
        for setting in others {
            let address = format!("{} {}", setting.name, setting.bytes().escape_ascii());
            all.entry(subject_of(setting)).or_default().insert(address);
        }
        // A branch goes where its remote does, so a remote may be renamed.
        let digests = digests_of_remotes(&all);
        let mut branches: BTreeMap<String, [Option<String>; 2]> = BTreeMap::new();
        for setting in of_branches {
            let remote = setting.bytes().escape_ascii().to_string();
            let place = digests.get(&remote).cloned().unwrap_or(format!("{BY_NAME}{remote}"));
            let [fetch, push] = branches.entry(subject_of(setting)).or_default();
            *(if setting.name == "remote" { fetch } else { push }) = Some(place);
        }
        // Tools set and remove the two keys one by one, so each stands for the other.
        for (subject, [fetch, push]) in branches {
            let fetch = fetch.or(push.clone()).unwrap_or_default();
            let push = push.unwrap_or(fetch.clone());
            all.insert(subject, [format!("fetch {fetch}"), format!("push {push}")].into());
        }
        Self(all)
    }

    /// What has been removed is remembered, since removing a remote and adding it again changes its address.
    pub fn update(&mut self, now: &Self) {
        self.0.extend(now.0.clone());
    }

    /// Branches come and go for as long as a project lives.
    pub fn forget_branches(&mut self) {
        self.0.retain(|subject, _| !subject.starts_with("branch."));
    }

    /// The subjects that lead elsewhere in `after` than they did in `before`, or else in `former`.
    pub(super) fn redirected(
        before: &[Setting],
        after: &[Setting],
        former: Option<&Self>,
    ) -> BTreeSet<String> {
        let before = Self::of(before);
        let is_full = former.is_some_and(|former| former.0.len() > MOST_REMEMBERED);
        // Git renames a remote first and its branches afterwards, which in between name a remote that is gone.
        let digests = former.map(|former| digests_of_remotes(&former.0)).unwrap_or_default();
        let as_it_led = |addresses: &BTreeSet<String>| -> BTreeSet<String> {
            let through_gone = |address: &String| {
                let (key, remote) = address.split_once(BY_NAME)?;
                Some(format!("{key}{}", digests.get(remote)?))
            };
            addresses.iter().map(|it| through_gone(it).unwrap_or_else(|| it.clone())).collect()
        };
        let has_moved = |(subject, now): &(String, BTreeSet<String>)| {
            let earlier = before.0.get(subject).or_else(|| former?.0.get(subject));
            earlier.map_or(is_full, |earlier| earlier != now && as_it_led(earlier) != *now)
        };
        Self::of(after).0.into_iter().filter(has_moved).map(|(subject, _)| subject).collect()
    }

    /// Whether `remote.pushDefault` leads to the same addresses in both, as it does when its remote is renamed.
    pub(super) fn keeps_push_default(
        before: &[Setting],
        after: &[Setting],
        former: Option<&Self>,
    ) -> bool {
        let addresses = |settings: &[Setting], former: Option<&Self>| {
            let name = settings.iter().rfind(|it| is_push_default(it))?.bytes();
            let name = Some(name.escape_ascii().to_string()).filter(|it| is_only_a_name(it))?;
            let remote = format!("remote.{name}");
            Self::of(settings).0.remove(&remote).or_else(|| former?.0.get(&remote).cloned())
        };
        // An included file may set it too, and then the order of the two decides.
        !before.iter().chain(after).any(Setting::is_include)
            && addresses(before, former)
                .is_some_and(|earlier| Some(earlier) == addresses(after, None))
    }
}

/// One word for all the addresses of each remote, by its name. Many branches may name a remote that has many.
fn digests_of_remotes(all: &BTreeMap<String, BTreeSet<String>>) -> BTreeMap<String, String> {
    let digest = |addresses: &BTreeSet<String>| {
        hex::encode(Sha256::digest(Vec::from_iter(addresses.iter().map(String::as_str)).join("\n")))
    };
    let of_remote = |(subject, addresses): (&String, _)| {
        let name = subject.strip_prefix("remote.").filter(|name| is_only_a_name(name))?;
        Some((name.to_owned(), digest(addresses)))
    };
    all.iter().filter_map(of_remote).collect()
}

/// Git takes a remote's name for its address if it finds no other. So a name that could lead out of the
/// project says nothing of where the remote is.
fn is_only_a_name(name: &str) -> bool {
    !name.starts_with(['/', '.', '~']) && !name.contains(':') && !name.contains("..")
}

pub(super) fn is_an_address(setting: &Setting) -> bool {
    matches!(
        (setting.section.as_str(), setting.name.as_str()),
        ("remote", "url" | "pushurl") | ("submodule", "url") | ("branch", "remote" | "pushremote")
    )
}

pub(super) fn is_push_default(setting: &Setting) -> bool {
    setting.is("remote", "pushdefault") && setting.subsection.is_none()
}

pub(super) fn subject_of(setting: &Setting) -> String {
    let name = setting.subsection.as_deref().unwrap_or_default();
    format!("{}.{}", setting.section, name.escape_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::config::parse;

    const BEFORE: &str =
        "[remote \"a\"]\nurl = x\n[remote \"b\"]\nurl = y\n[branch \"m\"]\nremote = a\n";

    fn redirected(before: &str, after: &str, former: &str) -> Vec<String> {
        let [before, after, former] =
            [before, after, former].map(|it| parse(it.as_bytes()).unwrap());
        Destinations::redirected(&before, &after, Some(&Destinations::of(&former)))
            .into_iter()
            .collect()
    }

    #[test]
    fn only_what_exists_or_existed_can_be_redirected() {
        let with = |more: &str| redirected(BEFORE, &format!("{BEFORE}{more}"), "");
        assert_eq!(with("[remote \"b\"]\npushurl = z"), ["remote.b"]);
        assert_eq!(with("[branch \"m\"]\npushRemote = b"), ["branch.m"]);
        assert_eq!(redirected("", "[remote \"b\"]\nurl = z", BEFORE), ["remote.b"]);

        assert!(with("[remote \"c\"]\nurl = z\n[branch \"n\"]\nremote = c").is_empty());
        assert!(
            redirected(BEFORE, &BEFORE.replace("\"a\"", "\"c\"").replace("= a", "= c"), "")
                .is_empty()
        );
        assert!(redirected(BEFORE, "", "").is_empty());
        assert!(with("[branch \"m\"]\npushRemote = a").is_empty());
        assert!(redirected(BEFORE, &BEFORE.replace("remote = a", "pushRemote = a"), "").is_empty());
    }

    #[test]
    fn a_branch_may_not_swap_where_it_fetches_and_where_it_pushes() {
        let before = format!("{BEFORE}pushRemote = b\n");
        let after = format!("{}pushRemote = a\n", BEFORE.replace("= a", "= b"));
        assert_eq!(redirected(&before, &after, ""), ["branch.m"]);
    }

    #[test]
    fn a_branch_takes_the_same_room_however_many_addresses_its_remote_has() {
        let urls: String = (0..100).map(|number| format!("url = {number}\n")).collect();
        let text = format!("{BEFORE}[remote \"a\"]\n{urls}");
        assert_eq!(Destinations::of(&parse(text.as_bytes()).unwrap()).0["branch.m"].len(), 2);
    }

    #[test]
    fn a_remote_may_not_be_renamed_to_an_address() {
        let before = format!("{BEFORE}[remote]\npushDefault = a\n");
        for (name, passes) in
            [("c/d", true), ("/x.git", false), ("host:x", false), ("a/../..", false)]
        {
            let after = before
                .replace("\"a\"", &format!("\"{name}\""))
                .replace("= a", &format!("= {name}"));
            assert_eq!(redirected(&before, &after, "").is_empty(), passes, "{name}");
            let [before, after] = [&before, &after].map(|it| parse(it.as_bytes()).unwrap());
            assert_eq!(Destinations::keeps_push_default(&before, &after, None), passes, "{name}");
        }
    }

    #[test]
    fn the_default_for_pushes_may_not_move_past_an_include() {
        let (default, include) = ("[remote]\npushDefault = a\n", "[include]\npath = other\n");
        let [before, after] = [[BEFORE, default, include], [BEFORE, include, default]]
            .map(|parts| parse(parts.concat().as_bytes()).unwrap());
        assert!(!Destinations::keeps_push_default(&before, &after, None));
    }

    #[test]
    fn a_rename_may_be_seen_when_it_is_half_done() {
        let half_done = BEFORE.replace("\"a\"", "\"c\"");
        assert!(redirected(&half_done, &half_done.replace("= a", "= c"), BEFORE).is_empty());
        assert_eq!(redirected(&half_done, &half_done.replace("= a", "= b"), BEFORE), ["branch.m"]);
    }
}
