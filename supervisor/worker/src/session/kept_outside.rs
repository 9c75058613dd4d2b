//! What the worker runs or reads outside for a session, and the keys that it keeps from it.
//!
//! No later grant may reach these. Planning the session again does not show that: a plan just leaves out whatever its
//! session could change, while the worker goes on using what the first plan had.

use std::path::{Path, PathBuf};

use pinfold_agent::WITH_STAND_INS;
use pinfold_planner::{SessionSpec, has_access, writable_roots};
use pinfold_policy::{Access, Caller, FsCache, Graft, Plan};

use crate::host_command::RepeatedCommands;

pub(crate) struct KeptOutside {
    commands: RepeatedCommands,
    /// The caller's git, and client certificates.
    used_files: Vec<PathBuf>,
    files_with_keys: Vec<PathBuf>,
}

impl KeptOutside {
    pub(crate) fn new(spec: &SessionSpec, commands: RepeatedCommands) -> Self {
        let covers = spec.view.iter().filter(|entry| entry.origin == Some(WITH_STAND_INS));
        let mut files_with_keys: Vec<PathBuf> = covers.map(|cover| cover.at.clone()).collect();
        let mut used_files: Vec<PathBuf> =
            spec.git.iter().map(|git| git.program().into()).collect();
        for client in spec.network.routes.iter().filter_map(|it| it.client_certificate.as_ref()) {
            used_files.extend([client.certificate.clone(), client.key.clone()]);
            files_with_keys.push(client.key.clone());
        }
        Self { commands, used_files, files_with_keys }
    }

    /// Prepares for the `graft` in the session with this `plan`. The error says why it must not have that. Blocks.
    pub(super) fn prepare_for(
        &self,
        graft: &Graft,
        plan: &Plan,
        caller: &Caller,
        fs_cache: &FsCache<'_>,
    ) -> Result<(), String> {
        let after = plan.with(graft);
        let is_new = |path: &Path, access| {
            has_access(&after, path, access) && !has_access(plan, path, access)
        };
        if let Some(file) = self.files_with_keys.iter().find(|file| is_new(file, Access::Read)) {
            return Err(format!("it would see the real keys in {}", caller.show(file)));
        }
        let mut roots = writable_roots(&graft.entries);
        roots.retain(|root| is_new(root, Access::Write));
        // The monitor grants a replaced file again, and must not wait for a command to end.
        if roots.is_empty() {
            return Ok(());
        }
        let used = |path: &Path| {
            format!("it could change {}, which pinfold uses outside", caller.show(path))
        };
        match self.used_files.iter().find(|file| fs_cache.leads_into(&roots, file)) {
            Some(file) => Err(used(file)),
            None => self.commands.exclude(&roots, fs_cache).map_err(|path| used(&path)),
        }
    }
}
