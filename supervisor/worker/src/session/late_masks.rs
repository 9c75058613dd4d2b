//! Masking the files of secrets that the user makes or moves while a session runs. All of this blocks.
//!
//! Such a mask is read-only, since the session has no copy of the file to work on. A new path that the profile hides is
//! hidden in the same way.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pinfold_changes::FileId;
use pinfold_changes::guard::Author;
use pinfold_planner::granted_paths;
use pinfold_policy::os_text::OsText;
use pinfold_policy::{Access, Content, Entry, FsCache, Kind, Origin, Plan, Role};
use pinfold_sys::lock;
use pinfold_workspace::secret_files::{self, Format};
use pinfold_workspace::{GitMasks, HostFiles};

use super::Session;

/// Each edit in place costs a further mount. After this many, sessions go on seeing the last masked version.
const MOST_UPDATES: usize = 256;

/// A command in the background can make files that pass for the user's, and each mask delays the guard's check.
const MOST_FILES: usize = 256;

pub(super) struct LateMasks {
    /// The directories of the files that were masked at the start. A session cannot rename these.
    in_place: Vec<(PathBuf, FileId)>,
    /// Those of them that the user has since moved.
    moved: Vec<FileId>,
    files: HashMap<PathBuf, Late>,
    /// How many files it has ever taken on.
    taken: usize,
    /// Those in grants for reading count apart, so that another session cannot use up the workspace's share.
    taken_in_grants: usize,
    updates: usize,
}

/// How a file is kept from the session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cover {
    Mask(Format),
    Hidden,
}

struct Late {
    cover: Cover,
    /// The inode and the change time of the version that is masked.
    version: Option<(u64, i64, i64)>,
    /// The file that has a mask on it. The mask drops when the file is replaced.
    covered: Option<FileId>,
}

impl LateMasks {
    pub(super) fn new(session: &Session) -> Self {
        let parents = session.secret_files.iter().filter_map(|file| file.path.parent());
        let in_place = parents.filter_map(|path| Some((path.into(), FileId::at(path)?))).collect();
        Self {
            in_place,
            moved: Vec::new(),
            files: HashMap::new(),
            taken: 0,
            taken_in_grants: 0,
            updates: 0,
        }
    }

    /// Whether a masked file's directory has left its place since this was last asked.
    pub(super) fn has_one_moved(&mut self) -> bool {
        let known = self.moved.len();
        let gone = self.in_place.extract_if(.., |(path, id)| FileId::at(path) != Some(*id));
        self.moved.extend(gone.map(|(_, id)| id));
        self.moved.len() > known
    }

    /// Takes on the user's new files among `found`. Returns those that may be theirs, and that stay as they are.
    pub(super) fn find(
        &mut self,
        session: &Session,
        found: Vec<(PathBuf, Cover)>,
    ) -> Vec<(PathBuf, Cover)> {
        // Whatever comes in the place of one that the user has removed is judged anew.
        self.files.retain(|path, _| path.symlink_metadata().is_ok());
        let (plan, workspace) = (session.plan(), session.workspace_now());
        let mut taken = Vec::new();
        let mut unmasked = Vec::new();
        for (name, cover) in found {
            // A mask shows most of its file, so a link must not choose one that the session cannot see.
            let is_in_sight = |real: &PathBuf| *real == name || real.starts_with(&workspace);
            let Some(path) = name.canonicalize().ok().filter(is_in_sight) else { continue };
            let inside = session.path_inside(&path);
            let is_known = self.files.contains_key(&path)
                || (plan.reduced.is_some()
                    && session.secret_files.iter().any(|it| it.path == inside));
            let is_needed = || match cover {
                Cover::Mask(format) => secret_files::needs_a_mask(&path, format),
                Cover::Hidden => true,
            };
            if is_known || !is_plain(&inside, &plan) || !is_needed() {
                continue;
            }
            let author = match self.author_of(session, &path, &workspace) {
                _ if is_read_only(&inside, &plan) => Author::User,
                // If the session has made a link with such a name, the user's edit to its target must not hide that.
                _ if cover == Cover::Hidden && name != path => {
                    self.author_of(session, &name, &workspace)
                }
                Author::Unknown => self.author_of(session, &name, &workspace),
                author => author,
            };
            match author {
                Author::User if plan.reduced.is_none() && self.taken < MOST_FILES => {
                    self.taken += 1;
                    self.files.insert(path, Late { cover, version: None, covered: None });
                    taken.push(inside);
                }
                Author::User | Author::Unknown => unmasked.push((path, cover)),
                Author::Session => {}
            }
        }
        for (path, format) in self.new_in_grants_for_reading(&plan) {
            let cover = Cover::Mask(format);
            if self.taken_in_grants < MOST_FILES {
                self.taken_in_grants += 1;
                self.files.insert(path, Late { cover, version: None, covered: None });
            } else {
                unmasked.push((path, cover));
            }
        }
        if !taken.is_empty() {
            session.keep_out_of_git(GitMasks::of_files(taken, &session.workspace, &plan), &plan);
        }
        unmasked
    }

    /// The session cannot have written these.
    fn new_in_grants_for_reading(&self, plan: &Plan) -> BTreeMap<PathBuf, Format> {
        let fs_cache = FsCache::new(&HostFiles);
        let is_unmasked = |path: &Path| is_read_only(path, plan) && !self.files.contains_key(path);
        let by_a_profile = plan.view.iter().filter(|entry| {
            matches!(entry.origin, Some(Origin::File(_)))
                && entry.bind().is_some_and(|bind| bind.role == Role::Granted)
        });
        let tops =
            granted_paths(plan).map(|(top, _)| top).chain(by_a_profile.map(|it| it.at.clone()));
        let tops = tops.filter(|_| plan.reduced.is_none());
        tops.flat_map(|top| secret_files::search_read_grant(&top, &fs_cache, &is_unmasked).0)
            .collect()
    }

    fn author_of(&self, session: &Session, path: &Path, workspace: &Path) -> Author {
        if path.parent().and_then(FileId::at).is_some_and(|id| self.moved.contains(&id)) {
            return Author::User;
        }
        match session.guard.author_of(path) {
            Author::Unknown if lock(&session.state.pauses).has_changed_in_one(path, workspace) => {
                Author::User
            }
            author => author,
        }
    }

    /// Masks the present version of each file. Returns those that had a new one, and whether it is masked.
    pub(super) fn cover(&mut self, session: &Session) -> Vec<(PathBuf, Cover, bool)> {
        let Ok(launcher) = &session.services.launcher else { return Vec::new() };
        // The user may have granted one since.
        let plan = session.plan();
        self.files.retain(|path, _| is_plain(&session.path_inside(path), &plan));
        let mut covered = Vec::new();
        for (path, late) in &mut self.files {
            let Ok(status) = path.symlink_metadata() else { continue };
            let version = Some((status.ino(), status.ctime(), status.ctime_nsec()));
            if std::mem::replace(&mut late.version, version) == version {
                continue;
            }
            let id = FileId::at(path);
            // Without a time of birth, a new file with the same inode would pass for the old one.
            if id.is_some() && id == late.covered && status.created().is_ok() {
                if self.updates == MOST_UPDATES || late.cover == Cover::Hidden {
                    continue;
                }
                self.updates += 1;
            }
            let content = match late.cover {
                Cover::Mask(format) => {
                    let text = pinfold_sys::read_real(path, secret_files::LARGEST_MASKED)
                        .unwrap_or_default();
                    Content::Text(OsText(OsString::from_vec(shown(format, &text))))
                }
                Cover::Hidden if status.is_dir() => Content::Hidden(Kind::Directory),
                Cover::Hidden => Content::Hidden(Kind::File),
            };
            let entry = Entry { at: session.path_inside(path), content, origin: None };
            let is_masked = launcher.add_cover(&session.job.init, &entry).unwrap_or(false);
            late.covered = id.filter(|_| is_masked);
            covered.push((path.clone(), late.cover, is_masked));
        }
        let masked = self.files.iter().filter(|(_, late)| late.covered.is_some());
        *lock(&session.state.masked_late) = masked.map(|(path, _)| path.clone()).collect();
        covered
    }

    /// The directories in which a change can make one of these masks drop.
    pub(super) fn directories(&self) -> impl Iterator<Item = PathBuf> {
        self.files.keys().filter_map(|path| path.parent().map(Path::to_owned))
    }
}

/// Whether `path` lies in a directory that the session can only read.
pub(super) fn is_read_only(path: &Path, plan: &Plan) -> bool {
    let bind = plan.entry_for(path).and_then(Entry::bind_unless_home);
    bind.is_some_and(|it| it.access == Access::Read && it.kind == Kind::Directory)
}

/// Whether the session sees the host's file at `path` as it sees any other.
fn is_plain(path: &Path, plan: &Plan) -> bool {
    let is_denied = plan.seatbelt.as_ref().is_some_and(|it| it.denies(Access::Read, path));
    let entry = plan.entry_for(path).filter(|entry| entry.at != path);
    !is_denied && entry.and_then(Entry::bind).is_some_and(|bind| bind.role != Role::Layer)
}

/// An agent reads a file before it edits it, and the kernel's refusal would not say why.
fn shown(format: Format, text: &[u8]) -> Vec<u8> {
    let mut shown = format.mask(text);
    if matches!(format, Format::Dotenv | Format::Shell) {
        shown.extend(b"\n# Pinfold shows this file with stand-ins for its secrets, and read-only until the session is restarted.\n");
    }
    shown
}
