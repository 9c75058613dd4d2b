//! Which profile a session has: the one that is named or fits, the fleet's defaults, the add-ons,
//! and the project's own file.

use std::path::Path;

use pinfold_policy::os_text::OsText;
use pinfold_policy::profile::{Catalog, PROJECT_FILE, Profile, Project};
use pinfold_policy::{CeilingRequest, FsCache, Refusal};
use pinfold_protocol::Options;

use super::Site;
use crate::repository::Memory;

pub(super) struct Choice {
    pub(super) profile: Profile,
    /// Whether the project's file has all its say.
    pub(super) is_trusted: bool,
    pub(super) notice: Option<String>,
}

pub(super) fn choose(
    site: &Site,
    options: &Options,
    program: Option<&OsText>,
    memory: &Memory,
    fs_cache: &FsCache<'_>,
) -> Result<Choice, Refusal> {
    let Site { caller, ceiling, workspace, .. } = site;
    let profiles = Catalog::profiles(caller, fs_cache);
    let mut profile = match &options.profile {
        Some(named) if !options.profile_sources.is_empty() => {
            profiles.reload(named.0.to_string_lossy().into(), &options.profile_sources)?
        }
        Some(named) => profiles.load(Path::new(&named.0))?,
        None => profiles.for_program(Path::new(&program.cloned().unwrap_or_default().0))?,
    };
    let is_named =
        profile.paths().any(|path| fs_cache.locate(path) == workspace.root().join(PROJECT_FILE));
    let project = if is_named { None } else { Project::read(workspace.root(), caller, fs_cache)? };
    let was_trusted = project
        .as_ref()
        .is_some_and(|project| memory.trusted.contains(&pinfold_audit::sha256(&project.bytes)));
    let objection = ceiling
        .judge(
            &CeilingRequest { project_trust: true, ..CeilingRequest::default() },
            caller,
            fs_cache,
        )
        .err();
    let is_trusted = was_trusted && objection.is_none();
    if let Some(parent) = project.as_ref().and_then(Project::extends)
        && is_trusted
        && options.profile.is_none()
        && profile.name == "base"
    {
        profile = profiles.load(Path::new(parent))?;
    }
    profile.add_defaults(ceiling);
    for add_on in &options.with {
        profile.add(Catalog::add_ons(caller, fs_cache).load(Path::new(&add_on.0))?);
    }
    let Some(mut project) = project else {
        return Ok(Choice { profile, is_trusted: is_named, notice: None });
    };

    let left = if is_trusted {
        Vec::new()
    } else {
        project.tighten_only(&profile, ceiling, workspace.root(), caller, fs_cache)
    };
    profile.add_project(project);
    let fix = objection
        .map_or("read the file, and if you agree: pinfold profile trust".into(), |refusal| {
            refusal.cause
        });
    let notice = (!left.is_empty()).then(|| {
        format!(
            "{PROJECT_FILE} is not trusted, so these do not apply: {}\n  {fix}",
            left.join(", ")
        )
    });
    Ok(Choice { profile, is_trusted, notice })
}
