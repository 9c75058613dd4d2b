//! Copying a file of git's configuration for a session, without its credentials.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use pinfold_policy::secrets::{has_login, looks_like_credential};
use pinfold_policy::{Resolved, SUPPLIED};

use super::{NAMED_BY_THE_PROJECT, NOT_COPIED, NOT_GITS, NOT_SAFE, Reader, include_if};
use crate::git::config::{self, Setting};
use crate::git::outside::found::{LeftOut, Source};
use crate::git::outside::way::{is_closed, named_by};
use crate::git::outside::{ORIGIN, Trust};
use crate::git::{as_path, keys};

impl Reader<'_, '_> {
    /// Returns the settings for the copy of `file`, and supplies what they name.
    pub(super) fn copy(
        &mut self,
        file: &Path,
        settings: Vec<Setting>,
        source: Source,
    ) -> Vec<Setting> {
        let source = Rc::new(Source { is_copied: true, ..source });
        let mut kept = Vec::new();
        for setting in settings.into_iter().filter(travels) {
            if setting.is_include() {
                kept.extend(self.copy_include(&setting, file, &source));
            } else {
                kept.extend(self.copy_setting(setting.clone(), file, &source));
                self.found.settings.push((setting, source.clone()));
            }
        }
        kept
    }

    /// The includes that take the place of `setting` in a copy.
    fn copy_include(&mut self, setting: &Setting, file: &Path, source: &Source) -> Vec<Setting> {
        let Some((path, found, inner)) = self.included_by(setting, file, source) else {
            return Vec::new();
        };
        let conditions = inner.conditions.clone();
        let linked = self.condition_without_links(setting, &inner);
        let is_shown = self.view.shows(&found.real);
        // A file in the workspace may yet be masked, so only the caller's own word gets it copied.
        let copy = match source.trust {
            Trust::Project => Err(NAMED_BY_THE_PROJECT),
            Trust::Repository if is_shown => Err(NOT_COPIED),
            _ => self.copy_included(&path, &found, inner.clone()),
        };
        let at = match copy {
            Ok(copy) => {
                self.copies += 1;
                let at = Path::new(SUPPLIED).join(format!("gitconfig-{}", self.copies));
                self.view.supply(&at, config::render(&copy), &ORIGIN);
                at
            }
            Err(_) if is_shown => {
                self.read_shown(&found.real, &found, inner);
                found.real
            }
            Err(why) => {
                self.found.left_out.push(LeftOut { path: found.real, why, conditions });
                return Vec::new();
            }
        };
        let written = setting.subsection.as_deref().zip(conditions.last());
        let condition = written.map(|(text, condition)| condition.for_a_copy(text));
        let include = Setting::new(&setting.section, condition, "path", at.as_os_str().as_bytes());
        [include].into_iter().chain(linked.map(|it| include_if(it, &at))).collect()
    }

    pub(super) fn copy_included(
        &mut self,
        path: &Path,
        found: &Resolved,
        mut source: Source,
    ) -> Result<Vec<Setting>, &'static str> {
        if source.trust != Trust::Personal && is_closed(self.view, &found.real) {
            return Err(NOT_SAFE);
        }
        let text = self.view.read_for_copy(path).ok_or(NOT_SAFE)?;
        let settings = self.parse(path, &text);
        let is_gits = |setting: &Setting| keys::is_gits_section(&setting.section);
        if source.trust != Trust::Personal && !settings.is_empty() && !settings.iter().any(is_gits)
        {
            return Err(NOT_GITS);
        }
        if self.view.is_tainted(found) {
            source.trust = Trust::Project;
        }
        Ok(self.copy(path, settings, source))
    }

    /// `None` if the copy goes without it.
    fn copy_setting(
        &mut self,
        mut setting: Setting,
        file: &Path,
        source: &Source,
    ) -> Option<Setting> {
        let named = as_path(setting.bytes());
        let is_absolute = named.is_absolute() || named.starts_with("~");
        let path = named_by(setting.bytes(), file.parent().unwrap_or(file), self.view.caller);
        let is_personal = source.trust == Trust::Personal && source.is_global;
        match (setting.section.as_str(), setting.name.as_str()) {
            (_, "gpgsign" | "forcesignannotated") if !self.ssh_signing && setting.is_true() => {
                return None;
            }
            // Given a public key, ssh-keygen asks the agent.
            ("user", "signingkey")
                if is_absolute && self.ssh_signing && !setting.bytes().ends_with(b".pub") =>
            {
                setting.value = Some([setting.bytes(), b".pub"].concat());
            }
            ("core", "excludesfile") if is_personal => {
                self.patterns.ignore.push((path, source.conditions.clone()));
                return None;
            }
            ("core", "attributesfile") if is_absolute && is_personal => {
                self.patterns.attributes.push((path, source.conditions.clone()));
                return None;
            }
            _ => self.supply_what_is_named(&setting, source),
        }
        Some(setting)
    }
}

/// Whether a setting holds no credential.
fn travels(setting: &Setting) -> bool {
    let name = setting.name.as_str();
    let secret = match setting.section.as_str() {
        "credential" | "imap" | "sendemail" => true,
        "http" => !matches!(name, "postbuffer" | "version" | "sslcainfo" | "sslverify"),
        "alias" | "interactive" | "trailer" => false,
        _ => name != "signingkey" && (looks_like_credential(name) || name.ends_with("pass")),
    };
    let texts = [setting.subsection.as_deref().unwrap_or_default(), setting.bytes()];
    !secret
        && !keys::has_an_unusual_login(setting)
        && !texts.into_iter().any(|text| has_login(&String::from_utf8_lossy(text)))
}
