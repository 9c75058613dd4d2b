//! Reading git's configuration as git would outside, and supplying the files that a session lacks.
//!
//! The caller's files are copied without their credentials. The system's and a repository's are in the view
//! already, so what they include is copied to the path that they name.

mod copying;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use pinfold_policy::secrets::certificates;
use pinfold_policy::{Kind, Resolved, View};

use super::conditions::Condition;
use super::found::{Found, LeftOut, Source};
use super::personal::NamedPatternFiles;
use super::repositories::Repository;
use super::way::{first_unseen, named_by};
use super::{IsAccepted, ORIGIN, Seen, Trust};
use crate::git::as_path;
use crate::git::config::{self, Setting};

/// Git's own limit is ten deep. This one also bounds how wide, for the caller's files and for each repository's.
const MOST_INCLUDES: usize = 32;

const NAMED_BY_THE_PROJECT: &str = "a file that a session can write names it for git";
const NOT_SAFE: &str = "git reads it, but it is hidden, lies among secrets, or is behind a link that a session could have made";
const NOT_GITS: &str = "git includes it, but it has none of git's settings";
const NOT_COPIED: &str = "the repository's git settings name it";

pub(super) struct Reader<'a, 'v> {
    pub(super) view: &'a mut View<'v>,
    pub(super) patterns: NamedPatternFiles,
    /// Includes for the session's overrides. Their conditions hold only through a link, in a file that is no copy.
    pub(super) through_links: Vec<Setting>,
    /// The certificates in each file that `http.sslCAInfo` names, in PEM.
    pub(super) authorities: String,
    workspace: Option<&'a Repository>,
    /// Whether the session can sign, through an SSH agent.
    ssh_signing: bool,
    is_accepted: IsAccepted<'a>,
    found: Found,
    includes: usize,
    copies: usize,
}

impl<'a, 'v> Reader<'a, 'v> {
    pub(super) fn new(
        view: &'a mut View<'v>,
        workspace: Option<&'a Repository>,
        ssh_signing: bool,
        is_accepted: IsAccepted<'a>,
    ) -> Self {
        Self {
            patterns: NamedPatternFiles::default(),
            view,
            through_links: Vec::new(),
            authorities: String::new(),
            workspace,
            ssh_signing,
            is_accepted,
            found: Found::default(),
            includes: 0,
            copies: 0,
        }
    }

    /// What has been read since the last call.
    pub(super) fn take_found(&mut self) -> Found {
        self.includes = 0;
        std::mem::take(&mut self.found)
    }

    pub(super) fn read_system(&mut self) {
        let file = Path::new("/etc/gitconfig");
        let Ok(found) = self.view.fs_cache.resolve(file) else { return };
        if self.view.shows(&found.real) {
            self.read_shown(file, &found, Source::new(Trust::Personal, true));
        }
    }

    /// Returns the settings that the session is to have of one of the caller's files.
    pub(super) fn copy_global(&mut self, file: &Path) -> Vec<Setting> {
        let Some(text) = self.view.read_for_copy(file) else { return Vec::new() };
        // In a repository of dotfiles, it is a link into the workspace.
        let is_theirs = !self.view.is_suspect(file)
            || (self.is_accepted)(&self.view.fs_cache.locate(file), Seen::Text(&text));
        let trust = if is_theirs { Trust::Personal } else { Trust::Project };
        let settings = self.parse(file, &text);
        self.copy(file, settings, Source::new(trust, true))
    }

    pub(super) fn read_repository(&mut self, repository: &Repository) {
        for file in [repository.common.join("config"), repository.own.join("config.worktree")] {
            let Ok(found) = self.view.fs_cache.resolve(&file) else { continue };
            let Ok(text) = self.view.fs_cache.read(&found.real) else { continue };
            let settings = config::parse(&text).unwrap_or_default();
            // Few repositories name anything, and the others' launches need not ask the guard.
            let is_theirs = found.hops.is_empty()
                && settings.iter().any(may_lead_outside)
                && (self.is_accepted)(&file, Seen::Text(&text));
            let trust = if is_theirs { Trust::Repository } else { Trust::Project };
            self.follow(&file, settings, Source::new(trust, false));
        }
    }

    fn parse(&self, file: &Path, text: &[u8]) -> Vec<Setting> {
        config::parse(text).unwrap_or_else(|| {
            let fix = "mend it; `git config --list` names the line";
            self.view.note_left_out(file, "it is not valid configuration", fix);
            Vec::new()
        })
    }

    /// Reads a file that the session has too.
    fn read_shown(&mut self, file: &Path, found: &Resolved, mut source: Source) {
        if self.view.is_tainted(found) {
            source.trust = Trust::Project;
        }
        let text = self.view.fs_cache.read(&found.real).unwrap_or_default();
        self.follow(file, config::parse(&text).unwrap_or_default(), source);
    }

    /// Supplies what the settings of a file name, where that file cannot be changed for the session.
    fn follow(&mut self, file: &Path, settings: Vec<Setting>, source: Source) {
        let source = Rc::new(Source { is_copied: false, ..source });
        for setting in settings {
            if !setting.is_include() {
                self.supply_what_is_named(&setting, &source);
                self.found.settings.push((setting, source.clone()));
                continue;
            }
            let Some((path, found, inner)) = self.included_by(&setting, file, &source) else {
                continue;
            };
            let conditions = inner.conditions.clone();
            let linked = self.condition_without_links(&setting, &inner);
            match self.include_in_place(&path, &found, inner) {
                Ok(()) => self.through_links.extend(linked.map(|it| include_if(it, &path))),
                Err(why) => {
                    self.found.left_out.push(LeftOut { path: self.unseen(&found), why, conditions })
                }
            }
        }
    }

    fn include_in_place(
        &mut self,
        path: &Path,
        found: &Resolved,
        source: Source,
    ) -> Result<(), &'static str> {
        let Some(at) = first_unseen(self.view, found) else {
            self.read_shown(path, found, source);
            return Ok(());
        };
        if source.trust == Trust::Project {
            return Err(NAMED_BY_THE_PROJECT);
        }
        if self.view.shows(&found.real) {
            // Only a link on the way is missing.
            self.view.show_if_safe(path, &ORIGIN);
            self.read_shown(path, found, source);
            return first_unseen(self.view, found).map_or(Ok(()), |_| Err(NOT_SAFE));
        }
        let copy = self.copy_included(path, found, source)?;
        self.view.supply(&at, config::render(&copy), &ORIGIN);
        Ok(())
    }

    /// For the settings other than hooks that name a file.
    fn supply_what_is_named(&mut self, setting: &Setting, source: &Source) {
        let is_certificates = setting.is("http", "sslcainfo");
        let is_template = setting.is("commit", "template") || setting.is("init", "templatedir");
        // Git says nothing when one of these is missing.
        let is_patterns =
            setting.is("core", "excludesfile") || setting.is("core", "attributesfile");
        if !is_certificates && !is_template && !is_patterns {
            return;
        }
        let path = named_by(setting.bytes(), Path::new(""), self.view.caller);
        if is_certificates {
            self.note_authorities(&self.view.caller.directory.join(&path), source);
        }
        if !path.is_absolute() {
            return;
        }
        if is_certificates && source.trust != Trust::Project {
            self.view.supply_certificates(&path, &path, &ORIGIN);
        } else if source.trust == Trust::Personal {
            self.view.show_if_safe(&path, &ORIGIN);
        } else if let Ok(found) = self.view.fs_cache.resolve(&path)
            && is_patterns
            && found.status.kind == Kind::File
            && let Some(path) = first_unseen(self.view, &found)
        {
            let conditions = source.conditions.clone();
            self.found.left_out.push(LeftOut { path, why: NOT_COPIED, conditions });
        }
    }

    fn note_authorities(&mut self, path: &Path, source: &Source) {
        let is_shown = self.view.shows(&self.view.fs_cache.locate(path));
        if is_shown || source.trust != Trust::Project {
            let pem = certificates(&self.view.read_for_copy(path).unwrap_or_default());
            if !self.authorities.contains(&pem) {
                self.authorities += &pem;
            }
        }
    }

    /// The file that an include in `file` names. `None` if there is none, which git passes over too.
    fn included_by(
        &mut self,
        setting: &Setting,
        file: &Path,
        source: &Source,
    ) -> Option<(PathBuf, Resolved, Source)> {
        let View { caller, fs_cache, .. } = *self.view;
        let mut inner = source.clone();
        match (setting.section.as_str(), &setting.subsection) {
            ("include", None) => {}
            ("includeif", Some(text)) => {
                inner.conditions.push(Condition::parse(text, &fs_cache.locate(file), &caller.home));
            }
            _ => return None,
        }
        let path = named_by(setting.bytes(), file.parent()?, caller);
        let found = fs_cache.resolve(&path).ok().filter(|found| found.status.kind == Kind::File)?;
        self.includes += 1;
        if self.includes == MOST_INCLUDES + 1 && first_unseen(self.view, &found).is_some() {
            let why = format!("only {MOST_INCLUDES} of git's included files are copied");
            self.view.note_left_out(&path, &why, "include fewer");
        }
        (self.includes <= MOST_INCLUDES).then_some((path, found, inner))
    }

    fn condition_without_links(&self, include: &Setting, inner: &Source) -> Option<Vec<u8>> {
        include.subsection.as_ref().and(inner.conditions.last())?.without_links(self.workspace?)
    }

    fn unseen(&self, found: &Resolved) -> PathBuf {
        first_unseen(self.view, found).unwrap_or_else(|| found.real.clone())
    }
}

impl Source {
    fn new(trust: Trust, is_global: bool) -> Self {
        Self { trust, conditions: Vec::new(), is_global, is_copied: false }
    }
}

fn include_if(condition: Vec<u8>, path: &Path) -> Setting {
    Setting::new("includeif", Some(condition), "path", path.as_os_str().as_bytes())
}

fn may_lead_outside(setting: &Setting) -> bool {
    let path = as_path(setting.bytes());
    let stays_within = path.is_relative()
        && !setting.bytes().starts_with(b"~")
        && !setting.bytes().starts_with(b":")
        && path.iter().all(|name| name != "..");
    setting.is_include()
        || setting.is("hook", "command")
        || setting.is("http", "sslcainfo")
        || (setting.is("core", "hookspath") && !stays_within)
}
