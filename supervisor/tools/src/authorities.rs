//! The files of certificate authorities that settings name. A session gets only their certificates.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pinfold_policy::SUPPLIED;
use pinfold_policy::secrets::certificates;

use crate::context::{Context, ORIGIN};
use crate::found::{Authority, NamedByOriginal};

impl Context<'_, '_> {
    /// Also returns whether no session could have written the file.
    pub(crate) fn read_authorities(&self, path: &Path) -> Option<(Vec<u8>, bool)> {
        let view = &self.view;
        let found = view.fs_cache.resolve(path).ok().filter(|it| !view.is_kept_back(&it.real))?;
        Some((view.read_for_copy(path)?, !view.was_ever_tainted(&found)))
    }

    /// Returns the path of the copy, unless `pem` has no certificate.
    pub(crate) fn supply_authorities(&mut self, pem: &[u8], is_own: bool) -> Option<String> {
        let pem = Some(certificates(pem)).filter(|pem| !pem.is_empty())?;
        let known = &mut self.found.authorities;
        let at = match known.iter_mut().find(|known| known.pem == pem) {
            Some(same) => {
                same.is_own |= is_own;
                same.at.clone()?
            }
            None => {
                let at = Path::new(SUPPLIED).join(format!("authorities-{}.pem", known.len() + 1));
                self.add_authority(Some(at.clone()), pem, is_own);
                at
            }
        };
        Some(at.display().to_string())
    }

    /// Makes sure that an original setting finds its file. Call it once the logins are known.
    pub(crate) fn add_authorities_of_originals(&mut self) {
        let has_logins = self.found.logins.iter().any(|login| login.tls);
        let ends_a_registrys_tls = has_logins || !self.session.routes.is_empty();
        let mut named = std::mem::take(&mut self.found.named_by_originals);
        named.sort_by_key(|it| !it.is_own);
        let mut seen = BTreeSet::new();
        for NamedByOriginal { path, is_own } in named {
            let real = self.view.fs_cache.locate(&path);
            if !seen.insert(real.clone()) {
                continue;
            }
            let at = if !self.view.shows(&path) && !self.view.shows(&real) {
                Some(path.clone())
            } else if ends_a_registrys_tls && self.view.is_system(&real) {
                // For some tools no variable adds to this file, so the worker's authority must go in it.
                Some(real)
            } else if has_logins || self.session.has_routes {
                None
            } else {
                continue;
            };
            if let Some((pem, is_own_file)) = self.read_authorities(&path) {
                self.add_authority(at, certificates(&pem), is_own && is_own_file);
            }
        }
    }

    fn add_authority(&mut self, at: Option<PathBuf>, pem: String, is_own: bool) {
        if let Some(at) = &at {
            self.view.supply(at, pem.as_str(), &ORIGIN);
        }
        self.found.authorities.push(Authority { at, pem, is_own });
    }
}
