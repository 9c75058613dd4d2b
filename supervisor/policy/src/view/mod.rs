//! Building a session's view of the files, rule by rule.

mod additions;
mod caches;
mod copies;
mod grants;
mod masks;
mod reduce;
mod resolve;
mod roots;
mod system;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

pub use self::masks::Mask;
pub use self::reduce::Reduction;
use crate::os_text::OsText;
use crate::{
    Access, Bind, Caller, Content, Entry, FsCache, Kind, Origin, ProtectedPaths, Resolved, Role,
};

/// Where a session finds the files that pinfold writes for it.
pub const SUPPLIED: &str = "/run/pinfold-session";

/// When two rules name one path, the rank that is later in this list wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// It is shown for convenience.
    Offered,
    /// It is made by pinfold.
    Supplied,
    /// It is hidden or read-only, unless someone names it.
    Precaution,
    Granted,
    /// It is hidden or read-only, whoever names it.
    Restricted,
}

pub struct View<'a> {
    pub caller: &'a Caller,
    pub fs_cache: &'a FsCache<'a>,
    pub(crate) places: &'a ProtectedPaths,
    rules: BTreeMap<PathBuf, (Rank, Entry)>,
    pins: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    /// What earlier sessions of the user's could write.
    written: &'a [PathBuf],
    system: Vec<PathBuf>,
    /// Files for system directories, which the host may not have.
    additions: Vec<Entry>,
    notices: RefCell<BTreeSet<String>>,
    notices_once: RefCell<BTreeSet<String>>,
    /// What the session may do in the directories that it works in.
    pub work: Access,
}

impl<'a> View<'a> {
    pub fn new(
        caller: &'a Caller,
        fs_cache: &'a FsCache<'a>,
        places: &'a ProtectedPaths,
        written: &'a [PathBuf],
    ) -> Self {
        Self {
            caller,
            fs_cache,
            places,
            rules: BTreeMap::new(),
            pins: Vec::new(),
            writable: Vec::new(),
            written,
            system: Vec::new(),
            additions: Vec::new(),
            notices: RefCell::default(),
            notices_once: RefCell::default(),
            work: Access::Write,
        }
    }

    /// The real paths of the host's that the session can write.
    pub fn writable(&self) -> &[PathBuf] {
        &self.writable
    }

    /// Those of them that a person named, as with `--write`.
    pub fn granted_for_writing(&self) -> Vec<&Path> {
        let is_granted = |root: &&PathBuf| {
            let bind = self.rules.get(*root).and_then(|(_, entry)| entry.bind());
            bind.is_some_and(|bind| bind.role == Role::Granted)
        };
        self.writable.iter().filter(is_granted).map(PathBuf::as_path).collect()
    }

    pub fn is_writable(&self, real: &Path) -> bool {
        self.writable.iter().any(|root| real.starts_with(root))
    }

    /// Whether the host's real path `real` is in the view so far.
    pub fn shows(&self, real: &Path) -> bool {
        let nearest = real.ancestors().find_map(|path| self.rules.get(path));
        nearest.is_some_and(
            |(_, entry)| matches!(&entry.content, Content::Host(bind) if bind.role != Role::Home),
        )
    }

    /// Whether some session could have written `found`, or a link on the way to it.
    pub fn is_tainted(&self, found: &Resolved) -> bool {
        let mut route = found.hops.iter().map(|hop| &hop.link).chain([&found.real]);
        route.any(|path| self.is_writable(path) || self.places.is_own(path))
            || (self.escaping_link(found).is_some() && !self.is_system(&found.real))
    }

    /// Like [`Self::is_tainted`], but also for what only an earlier session could write.
    pub fn was_ever_tainted(&self, found: &Resolved) -> bool {
        let mut route = found.hops.iter().map(|hop| &hop.link).chain([&found.real]);
        self.is_tainted(found)
            || route.any(|path| self.written.iter().any(|root| path.starts_with(root)))
    }

    /// Whether a profile or the administrator's policy keeps the real path `real` from the session.
    pub fn is_kept_back(&self, real: &Path) -> bool {
        let hides = |path: &Path| {
            matches!(
                self.rules.get(path),
                Some((Rank::Restricted, Entry { content: Content::Hidden(_), .. }))
            )
        };
        self.places.is_never(real) || real.ancestors().any(hides)
    }

    pub fn is_system(&self, real: &Path) -> bool {
        self.system.iter().any(|root| real.starts_with(root))
            && !real.starts_with(&self.caller.home)
    }

    /// Shows a directory that the session works in. Even if this session only reads it, another
    /// may write it, so it counts as writable.
    pub fn add_work(&mut self, found: &Resolved, origin: &Origin) {
        self.writable.push(found.real.clone());
        let bind = bind(found, self.work, Role::Personal);
        self.add_rule(&found.real, Rank::Granted, Content::Host(bind), origin);
    }

    /// Puts the private directory `found` in the place of the home directory.
    pub fn add_home(&mut self, found: &Resolved) {
        let origin = Origin::Automatic("the session's private home");
        let bind = bind(found, Access::Write, Role::Home);
        self.add_rule(&self.caller.home, Rank::Restricted, Content::Host(bind), &origin);
        if let Ok(home) = self.fs_cache.resolve(&self.caller.named_home) {
            self.keep_spellings(&home, &origin);
        }
    }

    /// Shows `path` read-only, if it exists and is safe to show. Returns its real path, unless
    /// it lies where the session can write: nothing there is a reason to show more.
    pub fn show_if_safe(&mut self, path: &Path, origin: &Origin) -> Option<PathBuf> {
        let found = self.safe_to_show(path)?;
        self.keep_spellings(&found, origin);
        if self.is_writable(&found.real) {
            return None;
        }
        if !self.is_system(&found.real) {
            self.show(&found.real, &found, origin);
        }
        Some(found.real)
    }

    /// Like [`Self::show_if_safe`], but shows it at another path.
    pub fn show_if_safe_at(&mut self, at: &Path, path: &Path, origin: &Origin) -> Option<PathBuf> {
        let found = self.safe_to_show(path)?;
        if self.is_writable(&found.real) {
            // A second mount would go round whatever is hidden in the first.
            self.add_rule(at, Rank::Offered, Content::Link((&found.real).into()), origin);
        } else {
            self.show(at, &found, origin);
        }
        Some(found.real)
    }

    /// Shows one of pinfold's own programs at `at`.
    pub fn supply_program(&mut self, at: &Path, found: &Resolved, origin: &Origin) {
        self.show(at, found, origin);
    }

    /// Shows a directory among pinfold's own files, read-only.
    pub fn show_own(&mut self, path: &Path, origin: &Origin) {
        if let Ok(found) = self.fs_cache.resolve(path) {
            self.add_rule(
                &found.real,
                Rank::Granted,
                Content::Host(bind(&found, Access::Read, Role::Personal)),
                origin,
            );
        }
    }

    /// Reads a file of the caller's in order to pass some of it on, if that is safe.
    pub fn read_for_copy(&self, path: &Path) -> Option<Vec<u8>> {
        self.read_optional(&self.safe_to_show(path)?.real)
    }

    /// Whether a session could have written the file at `path`. Such a file may be copied, but must
    /// never choose what the worker runs, trusts or shows.
    pub fn is_suspect(&self, path: &Path) -> bool {
        self.fs_cache.resolve(path).is_ok_and(|found| self.is_tainted(&found))
    }

    /// Shows at `at` the certificates in the caller's file `path`, and nothing else of it.
    pub fn supply_certificates(&mut self, at: &Path, path: &Path, origin: &Origin) {
        if let Some(pem) = self.read_for_copy(path) {
            self.supply(at, crate::secrets::certificates(&pem), origin);
        }
    }

    /// Shows a read-only file with this content.
    pub fn supply(&mut self, at: &Path, content: impl Into<Vec<u8>>, origin: &Origin) {
        let text = OsText(OsString::from_vec(content.into()));
        self.add_rule(at, Rank::Supplied, Content::Text(text), origin);
    }

    /// Adds to the end of the file that is supplied at `at`. Returns whether there is one.
    pub fn append_to_supplied(&mut self, at: &Path, content: &[u8]) -> bool {
        let Some((_, Entry { content: Content::Text(text), .. })) = self.rules.get_mut(at) else {
            return false;
        };
        text.0.push(OsStr::from_bytes(content));
        true
    }

    /// Shows `content` at `at` and hides the host's `secret`, whatever has been granted.
    pub fn stand_in(
        &mut self,
        at: &Path,
        content: Option<Vec<u8>>,
        secret: &Path,
        origin: &Origin,
    ) {
        if let Ok(found) = self.fs_cache.resolve(secret) {
            self.add_rule(
                &found.real,
                Rank::Restricted,
                Content::Hidden(found.status.kind),
                origin,
            );
        }
        if let Some(content) = content {
            self.cover(at, content, origin);
        }
    }

    /// Shows `content` at `at`, whatever has been granted.
    pub fn cover(&mut self, at: &Path, content: impl Into<Vec<u8>>, origin: &Origin) {
        let text = Content::Text(OsText(OsString::from_vec(content.into())));
        self.add_rule(at, Rank::Restricted, text, origin);
    }

    /// What the session finds in the file at the real path `real`: its cover, or else the host's content if that is shown.
    pub fn content_seen_at(&self, real: &Path) -> Option<Vec<u8>> {
        match self.rules.get(real) {
            Some((Rank::Restricted, Entry { content: Content::Text(text), .. })) => {
                Some(text.0.as_bytes().into())
            }
            _ if self.shows(real) => self.fs_cache.read(real).ok(),
            _ => None,
        }
    }

    /// Hides `path` unless someone grants it by name. Returns whether it is now hidden.
    pub fn hide_by_default(&mut self, path: &Path, origin: &Origin) -> bool {
        self.fs_cache.resolve(path).is_ok_and(|found| {
            self.add_rule(&found.real, Rank::Precaution, Content::Hidden(found.status.kind), origin)
        })
    }

    /// Shows `content` at the real path `path`, unless someone grants that by name. Returns whether it does.
    pub fn mask_by_default(&mut self, path: &Path, content: Vec<u8>, origin: &Origin) -> bool {
        let text = Content::Text(OsText(OsString::from_vec(content)));
        self.add_rule(path, Rank::Precaution, text, origin)
    }

    /// Whether some rule names exactly this real path.
    pub fn has_rule_at(&self, path: &Path) -> bool {
        self.rules.contains_key(path)
    }

    /// Makes `found` read-only unless someone grants it by name. Returns whether it now is.
    pub fn protect_by_default(&mut self, found: &Resolved, origin: &Origin) -> bool {
        let bind = bind(found, Access::Read, Role::Personal);
        self.add_rule(&found.real, Rank::Precaution, Content::Host(bind), origin)
    }

    /// Keeps the real path `path` from being renamed or removed.
    pub fn pin(&mut self, path: &Path) {
        self.pins.push(path.into());
    }

    fn safe_to_show(&self, path: &Path) -> Option<Resolved> {
        self.fs_cache.resolve(path).ok().filter(|found| {
            matches!(found.status.kind, Kind::Directory | Kind::File)
                && self.escaping_link(found).is_none()
                && !self.places.is_never(&found.real)
                && (self.is_system(&found.real) || self.places.may_offer(&found.real))
        })
    }

    /// A link that some session could have made, and that leads out of what it could write.
    fn escaping_link<'r>(&self, found: &'r Resolved) -> Option<&'r Path> {
        let escapes = |link: &&Path| {
            let mut roots = self.writable.iter().chain(self.written);
            roots.any(|root| link.starts_with(root) && !found.real.starts_with(root))
        };
        found.hops.iter().map(|hop| hop.link.as_path()).find(escapes)
    }

    fn show(&mut self, at: &Path, found: &Resolved, origin: &Origin) {
        let personal = found.real.starts_with(&self.caller.home);
        let bind = bind(found, Access::Read, if personal { Role::Personal } else { Role::System });
        self.add_rule(at, Rank::Offered, Content::Host(bind), origin);
    }

    /// Makes each spelling by which `found` was reached lead to it in the session too.
    fn keep_spellings(&mut self, found: &Resolved, origin: &Origin) {
        for hop in &found.hops {
            if !hop.spelling.components().any(|part| part == Component::ParentDir) {
                self.add_rule(
                    &hop.spelling,
                    Rank::Offered,
                    Content::Link((&found.real).into()),
                    origin,
                );
            }
        }
    }

    /// Returns whether this rule is the one that now applies at `at`.
    fn add_rule(&mut self, at: &Path, rank: Rank, content: Content, origin: &Origin) -> bool {
        // A rule that makes a file read-only gives no permission to read it, since a repository can
        // ask for such a rule.
        let hides =
            rank == Rank::Precaution && matches!(content, Content::Hidden(_) | Content::Text(_));
        let yields = |entry: &Entry| {
            hides
                && entry
                    .bind()
                    .is_some_and(|bind| bind.access == Access::Read && bind.role == Role::Personal)
        };
        if self.rules.get(at).is_some_and(|(existing, entry)| *existing > rank && !yields(entry)) {
            return false;
        }
        let entry = Entry { at: at.into(), content, origin: Some(origin.clone()) };
        self.rules.insert(at.into(), (rank, entry));
        true
    }
}

pub(crate) fn bind(found: &Resolved, access: Access, role: Role) -> Bind {
    let identity = found.status.identity;
    let kind = found.status.kind;
    Bind { source: found.real.clone(), identity, kind, access, role, pins: Vec::new(), layer: None }
}
