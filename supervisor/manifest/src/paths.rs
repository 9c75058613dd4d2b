//! Where a path leads, and what the roots say of that place.

use std::path::{Component, Path, PathBuf};

use crate::call::Situation;
use crate::enums::Access;
use crate::problem::quote;
use crate::schema::{Root, Roots};

/// Linux's PATH_MAX.
const LONGEST: usize = 4096;

pub(crate) fn absolute(text: &str, base: &Path, home: &Path) -> PathBuf {
    match Path::new(text).strip_prefix("~") {
        Ok(rest) => home.join(rest),
        Err(_) => base.join(text),
    }
}

/// Removes `.` and `..`, taking each `..` from wherever `before_climbing` says that it starts.
fn walk(path: &Path, before_climbing: &dyn Fn(&Path) -> PathBuf) -> PathBuf {
    let mut reached = PathBuf::from("/");
    for part in path.components() {
        match part {
            Component::Normal(name) => reached.push(name),
            Component::ParentDir => {
                reached = before_climbing(&reached);
                reached.pop();
            }
            _ => {}
        }
    }
    reached
}

fn tidy(path: &Path) -> PathBuf {
    walk(path, &Path::to_path_buf)
}

/// Where the kernel would arrive by a path that a manifest gives.
pub(crate) fn place(text: &str, situation: &Situation) -> PathBuf {
    follow(&absolute(text, situation.workspace, situation.home), situation)
}

fn follow(path: &Path, situation: &Situation) -> PathBuf {
    let resolve = |path: &Path| tidy(&(situation.resolve)(path));
    resolve(&walk(path, &resolve))
}

/// Where a path that a call gives leads, unless that is in doubt.
pub(crate) fn locate(text: &str, cwd: &Path, situation: &Situation) -> Result<PathBuf, String> {
    let refuse = |why: &str| Err(format!("the path {} {why}", quote(text)));
    let path = absolute(text, &situation.workspace.join(cwd), situation.home);
    if path.as_os_str().len() > LONGEST || text.contains('\0') {
        return refuse("is not one that a file can have");
    }
    // Claude trims a path before it opens it, and JavaScript counts U+FEFF as a space.
    if text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}') != text {
        return refuse("begins or ends with a space");
    }
    // Claude drops `link/..` unread, where the programs that it starts follow the link first.
    let written = tidy(&path);
    let reached = follow(&path, situation);
    if path.components().any(|it| it == Component::ParentDir)
        && follow(&written, situation) != reached
    {
        return refuse("climbs out of a link; give it without `..`");
    }
    if is_a_process_link(&written) || is_a_process_link(&reached) {
        return refuse("goes through a process's own links; name the file itself");
    }
    Ok(reached)
}

/// Such a link can lead anywhere, and to where cannot be seen from outside the session.
fn is_a_process_link(path: &Path) -> bool {
    let parts: Vec<_> = path.iter().skip(1).take(3).map(|it| it.to_str().unwrap_or("")).collect();
    matches!(
        parts[..],
        ["proc", _, "root" | "cwd" | "fd" | "task" | "map_files"] | ["dev", "fd" | "stdin", ..]
    )
}

/// The directories that a glob names before its first wildcard. It can match nothing outside them.
pub(crate) fn fixed_part(pattern: &str) -> Result<&str, String> {
    let wild = pattern.find(['*', '?', '[', '{', '(', '!', '\\']).unwrap_or(pattern.len());
    let (fixed, rest) = pattern.split_at(pattern[..wild].rfind('/').map_or(0, |slash| slash + 1));
    let climbs = rest.split(['/', '{', '}', ',']).any(|part| part == "..");
    let restarts = fixed.is_empty() && ["{/", ",/", "{~", ",~"].iter().any(|it| rest.contains(it));
    if climbs || restarts {
        let fix = "give the directory as `path`";
        return Err(format!("the pattern {} could leave its directory; {fix}", quote(pattern)));
    }
    Ok(fixed)
}

/// What the roots say of one place.
pub(crate) struct Standing<'a> {
    pub(crate) access: Access,
    /// The rule that says so, unless the default does.
    pub(crate) root: Option<&'a Root>,
    pub(crate) taints: bool,
}

impl Roots {
    /// A search also reads all below `path`, so it asks and taints as the roots there do. A Deny
    /// root below does not stop it, if a mount hides that one.
    pub(crate) fn at(&self, path: &Path, searches: bool, situation: &Situation) -> Standing<'_> {
        let places: Vec<_> = self.rules.iter().map(|it| (place(&it.path, situation), it)).collect();
        let above = places.iter().filter(|(place, _)| path.starts_with(place));
        let below = places.iter().filter(|(place, _)| searches && place.starts_with(path));
        let longest = above.clone().max_by_key(|(place, it)| (place.iter().count(), it.access));
        let mut root = longest.map(|(_, root)| *root);
        if root.map_or(self.default, |root| root.access) < Access::Ask {
            root = below.clone().map(|it| it.1).find(|it| it.access == Access::Ask).or(root);
        }
        let mut denied = below.clone().filter(|(_, it)| it.access == Access::Deny);
        root = denied.find(|(place, _)| (situation.is_exposed)(place)).map(|it| it.1).or(root);
        Standing {
            access: root.map_or(self.default, |root| root.access),
            root,
            taints: above.map(|it| it.1).any(|root| root.taint_source)
                || below.map(|it| it.1).any(|it| it.taint_source && it.access != Access::Deny),
        }
    }
}
