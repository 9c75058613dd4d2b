//! The entries that a spare init mounts before there is a plan.
//!
//! Most of a view is the same from one session to the next: the system's directories, the links among
//! them, and the places in memory. None of those holds anything of the user's.

use pinfold_policy::{Access, Content, Entry, Role};
use serde::{Deserialize, Serialize};

/// Entries in the order of a view.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Premounted(pub(super) Vec<Entry>);

impl Premounted {
    /// Takes the entries of `view` that could be mounted ahead. Each is in a directory of pinfold's, so the host
    /// cannot make it fall off meanwhile.
    pub(in crate::linux) fn of(view: &[Entry]) -> Self {
        let mut premounted = Vec::new();
        let mut closed = Vec::new();
        for entry in view {
            let is_plain = match &entry.content {
                Content::Host(bind) => bind.role == Role::System && bind.access == Access::Read,
                Content::Scratch | Content::Link(_) => true,
                Content::Text(_) | Content::EditableText(_) | Content::Hidden(_) => false,
            };
            let can_premount = is_plain && !closed.iter().any(|outer| entry.at.starts_with(outer));
            if can_premount {
                premounted.push(entry.clone());
            }
            if !can_premount || entry.content != Content::Scratch {
                closed.push(&entry.at);
            }
        }
        Self(premounted)
    }

    pub(in crate::linux) fn shared_with(&self, other: &Self) -> Self {
        Self(self.0.iter().filter(|entry| other.has(entry)).cloned().collect())
    }

    /// What is left to mount of `view`. `None` if that would not give the very same view.
    pub(in crate::linux) fn rest_of<'a>(&self, view: &'a [Entry]) -> Option<Vec<&'a Entry>> {
        let (placed, rest): (Vec<&Entry>, Vec<&Entry>) =
            view.iter().partition(|entry| self.has(entry));
        let is_all = placed.len() == self.0.len()
            && placed.iter().zip(&self.0).all(|(one, other)| is_same(one, other));
        let covers = |outer: &&Entry| self.0.iter().any(|entry| entry.at.starts_with(&outer.at));
        (is_all && !rest.iter().any(covers)).then_some(rest)
    }

    fn has(&self, entry: &Entry) -> bool {
        self.0.iter().any(|own| is_same(own, entry))
    }
}

fn is_same(one: &Entry, other: &Entry) -> bool {
    one.at.as_os_str() == other.at.as_os_str() && one.content == other.content
}

#[cfg(test)]
mod tests {
    use pinfold_policy::{Bind, Identity, Kind};

    use super::*;

    fn entry(at: &str, content: Content) -> Entry {
        Entry { at: at.into(), content, origin: None }
    }

    fn host(at: &str, role: Role, inode: u64) -> Entry {
        let source = at.into();
        let identity = Identity { device: 1, inode };
        let kind = Kind::Directory;
        let access = Access::Read;
        let pins = Vec::new();
        entry(at, Content::Host(Bind { source, identity, kind, access, role, pins, layer: None }))
    }

    fn usual() -> Vec<Entry> {
        vec![
            host("/etc", Role::System, 2),
            entry("/etc/hosts", Content::Text("".into())),
            host("/home/me", Role::Home, 3),
            entry("/home/me/cache", Content::Scratch),
            entry("/run", Content::Scratch),
            entry("/run/user/1", Content::Scratch),
            host("/var/lib/dpkg", Role::System, 4),
        ]
    }

    fn places<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> String {
        entries.into_iter().map(|entry| entry.at.to_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn nothing_of_the_users_is_mounted_ahead() {
        let view = usual();
        let premounted = Premounted::of(&usual());
        assert_eq!(places(&premounted.0), "/etc /run /run/user/1 /var/lib/dpkg");
        assert_eq!(
            places(premounted.rest_of(&view).unwrap()),
            "/etc/hosts /home/me /home/me/cache"
        );
    }

    #[test]
    fn it_serves_only_a_view_that_has_all_of_it_uncovered() {
        let serves = |change: fn(&mut Vec<Entry>)| {
            let mut view = usual();
            change(&mut view);
            Premounted::of(&usual()).rest_of(&view).is_some()
        };
        assert!(serves(|view| view.push(host("/var/lib/dpkg/info", Role::Granted, 5))));
        assert!(!serves(|view| drop(view.pop())));
        assert!(!serves(|view| view[0] = host("/etc", Role::System, 5)));
        assert!(!serves(|view| view[0] = host("/etc", Role::Granted, 2)));
        assert!(!serves(|view| view.insert(6, host("/var", Role::Granted, 5))));
        assert!(!serves(|view| view.push(entry("/run", Content::Hidden(Kind::Directory)))));
    }
}
