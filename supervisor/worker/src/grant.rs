//! A host or a path that a user grants, and how it is kept for later sessions.

use std::path::{Path, PathBuf};

use pinfold_planner::ALLOWED_LATER;
use pinfold_policy::network::HostRule;
use pinfold_policy::os_text::OsText;
use pinfold_policy::{Access, Caller, CeilingRequest, FsCache, Refusal};
use pinfold_protocol::{Extent, Granted};
use pinfold_records::{Grant, Remembered, RepoState};
use pinfold_workspace::{HostFiles, without_dots};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Subject {
    Host(HostRule),
    /// The path is a real one.
    Path(PathBuf, Access),
}

/// What a user has typed for a grant. It may be a host or a path, and the path may be gone or have become a link.
pub(crate) struct Named {
    typed: PathBuf,
    real: PathBuf,
    exists: bool,
    rule: Option<HostRule>,
}

/// The grants for the later sessions of one project, or of all.
#[derive(Clone)]
pub(crate) struct LastingGrants {
    state: RepoState,
    /// `None` for those that hold everywhere.
    workspace: Option<PathBuf>,
}

impl Subject {
    /// `host`, `read` or `write`.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Host(_) => "host",
            Self::Path(_, Access::Read) => "read",
            Self::Path(_, Access::Write) => "write",
        }
    }

    pub(crate) fn name(&self) -> OsText {
        match self {
            Self::Host(rule) => rule.to_string().as_str().into(),
            Self::Path(path, _) => path.into(),
        }
    }

    pub(crate) fn ceiling_request(&self) -> CeilingRequest {
        match self {
            Self::Host(rule) => CeilingRequest::of_host(rule, ALLOWED_LATER),
            Self::Path(path, _) => CeilingRequest::of_path(path, ALLOWED_LATER),
        }
    }

    /// What the audit log is told of a grant to one session.
    pub(crate) fn audited(&self) -> Grant {
        self.audited_for(Extent::Session, None)
    }

    fn audited_for(&self, extent: Extent, workspace: Option<OsText>) -> Grant {
        match self {
            Self::Host(rule) => Grant::Host { host: rule.to_string(), workspace, extent },
            Self::Path(path, _) => {
                Grant::Path { path: path.into(), access: self.kind(), workspace, extent }
            }
        }
    }

    pub(crate) fn listed(&self, extent: Extent, session: Option<String>) -> Granted {
        Granted { id: self.name(), kind: self.kind().into(), extent, session }
    }
}

impl Named {
    /// Blocks.
    pub(crate) fn new(word: &Path, caller: &Caller) -> Self {
        let typed = without_dots(&caller.absolute(word, &caller.directory));
        let real = FsCache::new(&HostFiles).locate(&typed);
        Self {
            typed,
            exists: real.exists(),
            real,
            rule: word.to_str().and_then(|text| text.parse().ok()),
        }
    }

    pub(crate) fn is(&self, grant: &Subject) -> bool {
        match grant {
            Subject::Host(granted) => self.rule.as_ref().is_some_and(|it| {
                it == granted || (it.includes(granted) && !it.to_string().starts_with('*'))
            }),
            Subject::Path(path, _) => *path == self.typed || *path == self.real,
        }
    }

    pub(crate) fn is_within(&self, grant: &Subject) -> bool {
        match grant {
            Subject::Host(granted) => self.rule.as_ref().is_some_and(|it| granted.includes(it)),
            // A host's name also reads as a path under the current directory.
            Subject::Path(path, _) => {
                self.real.starts_with(path) && (self.rule.is_none() || self.exists)
            }
        }
    }
}

/// Each of these blocks.
impl LastingGrants {
    pub(crate) fn of_project(state: &RepoState, workspace: &Path) -> Self {
        Self { state: state.clone(), workspace: Some(workspace.into()) }
    }

    pub(crate) fn everywhere(caller: &Caller) -> Self {
        Self { state: RepoState::everywhere(caller, &FsCache::new(&HostFiles)), workspace: None }
    }

    pub(crate) fn workspace(&self) -> Option<&Path> {
        self.workspace.as_deref()
    }

    pub(crate) fn extent(&self) -> Extent {
        if self.workspace.is_some() { Extent::Project } else { Extent::Everywhere }
    }

    /// What one of these gives a session in the work tree `workspace` of the project with this `state`, if anything.
    pub(crate) fn given_in(
        &self,
        subject: &Subject,
        state: &RepoState,
        workspace: &Path,
    ) -> Option<Subject> {
        let Some(own) = self.workspace() else { return Some(subject.clone()) };
        (self.state.directory == state.directory).then(|| match subject {
            Subject::Path(path, access) => {
                Subject::Path(workspace.join(path.strip_prefix(own).unwrap_or(path)), *access)
            }
            Subject::Host(_) => subject.clone(),
        })
    }

    pub(crate) fn audited(&self, subject: &Subject) -> Grant {
        subject.audited_for(self.extent(), self.workspace().map(OsText::from))
    }

    pub(crate) fn list(&self) -> Result<Vec<Subject>, Refusal> {
        let remembered = self.state.load().map_err(|error| self.state.refusal(error))?;
        let top = self.workspace.clone().unwrap_or_default();
        let paths = remembered.allowed_paths.into_iter();
        let paths = paths.map(|(path, access)| Subject::Path(top.join(path.0), access));
        Ok(remembered.allowed_hosts.into_iter().map(Subject::Host).chain(paths).collect())
    }

    pub(crate) fn add(&self, subject: &Subject) -> Result<(), Refusal> {
        self.update(|remembered| match subject {
            Subject::Host(rule) => {
                remembered.declined_hosts.remove(rule);
                remembered.allowed_hosts.insert(rule.clone());
            }
            Subject::Path(path, access) => {
                let known = remembered.allowed_paths.entry(self.key_of(path)).or_insert(*access);
                *known = (*access).max(*known);
            }
        })
    }

    pub(crate) fn remove(&self, subject: &Subject) -> Result<(), Refusal> {
        self.update(|remembered| match subject {
            Subject::Host(rule) => remembered.allowed_hosts.retain(|known| known != rule),
            Subject::Path(path, _) => {
                remembered.allowed_paths.remove(&self.key_of(path));
            }
        })
    }

    fn key_of(&self, path: &Path) -> OsText {
        self.workspace().and_then(|top| path.strip_prefix(top).ok()).unwrap_or(path).into()
    }

    fn update(&self, change: impl FnOnce(&mut Remembered)) -> Result<(), Refusal> {
        self.state.update(change).map_err(|error| self.state.refusal(error))
    }
}
