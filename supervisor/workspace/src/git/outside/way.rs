//! The way from a path to its file, as far as a session can go it.

use std::path::{Path, PathBuf};

use pinfold_policy::{Caller, Resolved, View};

use crate::git::as_path;
use crate::without_dots;

/// The path in a setting. A relative one starts at `base`.
pub(super) fn named_by(value: &[u8], base: &Path, caller: &Caller) -> PathBuf {
    let path = as_path(value.strip_prefix(b":(optional)").unwrap_or(value));
    let own = caller.account.name.as_ref().zip(caller.account.home.as_ref());
    own.and_then(|(name, home)| Some(home.join(path.strip_prefix(format!("~{name}")).ok()?)))
        .unwrap_or_else(|| caller.absolute(path, base))
}

/// The first path on the way to `found` at which a session has nothing. `None` if it reaches the file.
pub(super) fn first_unseen(view: &View<'_>, found: &Resolved) -> Option<PathBuf> {
    let is_seen = |link: &Path, spelling: &Path| {
        let mut beneath = spelling.ancestors().take_while(|path| path.starts_with(link));
        view.shows(link) || beneath.any(|path| view.has_rule_at(path))
    };
    match found.hops.iter().find(|hop| !is_seen(&hop.link, &hop.spelling)) {
        Some(hop) => Some(without_dots(&hop.spelling)),
        None => (!view.shows(&found.real)).then(|| found.real.clone()),
    }
}

/// Whether a rule hides `path`, or it lies among what each session has for itself. Git's files must put
/// nothing there.
pub(super) fn is_closed(view: &View<'_>, path: &Path) -> bool {
    let is_open_space = |rule: &Path| {
        rule == view.caller.home || ["/tmp", "/var/tmp", "/run"].iter().any(|it| rule == *it)
    };
    let nearest = path.ancestors().find(|above| view.has_rule_at(above));
    nearest.is_some_and(|rule| !view.shows(rule) && !is_open_space(rule))
        || [pinfold_policy::SUPPLIED, "/proc", "/dev"].iter().any(|own| path.starts_with(own))
}
