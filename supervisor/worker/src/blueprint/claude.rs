//! What a session needs because its agent is Claude: a tier, an unattended start, and provisions.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use pinfold_claude::{Briefing, HELPER_STAND_IN, Setup, provision, tier};
use pinfold_policy::profile::Claude;
use pinfold_policy::secrets::has_login;
use pinfold_policy::{Refusal, Resolved, Variables, View};

use super::outside::Outside;
use super::{API_KEY, Site};

/// It is written last, and holds only the digest that its directory is named for.
const STAMP: &str = "stamp.v1";

/// Puts what the tier, the profile and an unattended start need before the caller's own arguments.
pub(super) fn direct(
    command: &mut Vec<OsString>,
    wanted: &Claude,
    setup: &Setup,
    unattended: bool,
    briefing: Briefing,
    variables: &mut Variables,
) -> Result<(), Refusal> {
    let (own, mut settings) = (command.split_off(1), provision::settings(wanted));
    let mut ours: Vec<OsString> = provision::arguments(wanted).collect();
    if let Some(tools) = &wanted.tools {
        ours.extend(tier::arguments(tools, &own)?);
        variables.extend(tier::VARIABLES.map(|(name, value)| (name.into(), value.into())));
        // The settings that name the helper are not loaded.
        if setup.key_helper().is_some() {
            variables.insert(API_KEY.into(), HELPER_STAND_IN.into());
        }
    } else if unattended {
        ours.extend(pinfold_claude::unattended_arguments(
            &own,
            setup.has_permission_mode(),
            &mut settings,
        ));
    }
    command.extend(pinfold_claude::confined_arguments(
        briefing.add_to([ours, own].concat()),
        &settings,
    ));
    Ok(())
}

/// Installs the profile's marketplaces and plugins, unless that has been done for the same ones.
/// Returns where they are.
pub(super) fn provision(
    site: &Site,
    wanted: &Claude,
    program: &Resolved,
    view: &View<'_>,
) -> Result<Option<PathBuf>, Refusal> {
    let (caller, fs_cache) = (&site.caller, view.fs_cache);
    if wanted.marketplaces.iter().any(|source| has_login(source)) {
        return Err(Refusal::new(
            "a marketplace's address has a login in it, which a session would see",
            "leave it out, and give git a credential helper",
        ));
    }
    let absolute = |source: &String| match source.starts_with("~/") {
        true => caller.absolute(Path::new(source), &caller.home).into(),
        false => OsString::from(source),
    };
    let sources: Vec<OsString> = wanted.marketplaces.iter().map(absolute).collect();
    let steps = provision::steps(wanted, &sources);
    if steps.is_empty() {
        return Ok(None);
    }
    let catalogues = sources.iter().map(Path::new).filter(|source| source.is_absolute());
    let catalogues: Vec<_> = catalogues
        .map(|source| fs_cache.read(&source.join(".claude-plugin/marketplace.json")).ok())
        .collect();
    let inputs = (&program.real, program.status.identity, &steps, catalogues);
    let digest = pinfold_audit::sha256(format!("{inputs:?}").as_bytes());
    let directory =
        fs_cache.locate(&caller.state_directory()).join("provisioned").join(&digest[..32]);
    let is_done = || fs::read(directory.join(STAMP)).is_ok_and(|stamp| stamp == digest.as_bytes());
    if is_done() {
        return Ok(Some(directory));
    }

    let state = |error: io::Error| site.repository.refusal(error);
    fs::create_dir_all(directory.with_file_name("")).map_err(state)?;
    let turn = File::create(directory.with_extension("lock")).map_err(state)?;
    turn.lock().map_err(state)?;
    if !is_done() {
        let _ = fs::remove_dir_all(&directory);
        fs::create_dir(&directory).map_err(state)?;
        for step in steps {
            let named =
                step.iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
            let mut claude = Outside::new(
                [vec![program.real.clone().into()], step].concat(),
                view,
                &site.repository,
            )?;
            claude.variables.insert("CLAUDE_CONFIG_DIR".into(), directory.clone().into());
            claude.variables.insert(tier::VARIABLES[1].0.into(), "1".into());
            claude.run().map_err(|error| {
                Refusal::new(
                    format!("cannot provision the profile's plugins: {error}"),
                    format!("to see why, run: claude {named}"),
                )
            })?;
        }
        fs::write(directory.join(STAMP), &digest).map_err(state)?;
    }
    fs_cache.invalidate();
    Ok(Some(directory))
}
