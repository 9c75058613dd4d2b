//! Which profile a session has: the one that is named or fits, the fleet's defaults, the add-ons,
//! and the project's own file.

use std::path::Path;

use pinfold_policy::os_text::OsText;
use pinfold_policy::profile::{Catalog, PROJECT_FILE, PathPattern, Profile, Project};
use pinfold_policy::{CeilingRequest, FsCache, Refusal};
use pinfold_protocol::Options;
use pinfold_records::Remembered;

use crate::context::RequestContext;

pub(crate) struct Selection {
    pub(crate) profile: Profile,
    /// Whether the project's file applies in full.
    pub(crate) is_trusted: bool,
    pub(crate) notice: Option<String>,
    /// These are about rules that do nothing, and each is given once.
    pub(crate) notices_once: Vec<String>,
}

pub(crate) fn select_profile(
    context: &RequestContext,
    options: &Options,
    program: Option<&OsText>,
    remembered: &Remembered,
    fs_cache: &FsCache<'_>,
) -> Result<Selection, Refusal> {
    let RequestContext { caller, ceiling, workspace, .. } = context;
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
        .is_some_and(|project| remembered.trusted.contains(&pinfold_audit::sha256(&project.bytes)));
    let objection = context.judge(&CeilingRequest::of_project_trust(), fs_cache).err();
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
    let below_the_top = workspace.start().ancestors().take_while(|it| *it != workspace.root());
    let unread =
        below_the_top.map(|it| it.join(PROJECT_FILE)).filter(|it| fs_cache.status(it).is_ok());
    let mut notices_once: Vec<String> = unread
        .map(|path| format!("{} is not read\n  only the one at the top of the workspace is, so move its rules there", caller.show(&path)))
        .collect();
    let Some(mut project) = project else {
        return Ok(Selection { profile, is_trusted: is_named, notice: None, notices_once });
    };
    notices_once.extend(about_unmatched(&project.unmatched));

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
    Ok(Selection { profile, is_trusted, notice, notices_once })
}

fn about_unmatched(patterns: &[PathPattern]) -> Option<String> {
    const MOST_NAMED: usize = 10;

    let named: Vec<String> =
        patterns.iter().take(MOST_NAMED).map(|it| format!("{:.100}", it.to_string())).collect();
    (!named.is_empty()).then(|| {
        format!(
            "these rules in {PROJECT_FILE} match nothing now: {}\n  a path starts at the workspace, with no slash before it, and `*` stays within one name",
            named.join(", ")
        )
    })
}
