//! `pinfold profile`: reading profiles, with no worker and no session.

use std::collections::BTreeMap;
use std::path::Path;

use pinfold_policy::os_text::OsText;
use pinfold_policy::profile::{Catalog, Profile};
use pinfold_policy::{Caller, FsCache, Refusal};
use pinfold_protocol::{Failure, Options};
use pinfold_workspace::HostFiles;
use serde_json::json;

use crate::arguments::ProfileQuery;
use crate::output::Output;

pub(super) fn run(action: ProfileQuery) -> Result<(), Failure> {
    let fs_cache = FsCache::new(&HostFiles);
    let account = pinfold_workspace::account();
    let directory = crate::connect::current_directory()?;
    let caller = Caller::new(account, std::env::vars_os().collect(), directory, &fs_cache)?;
    let catalogs = [
        ("profile", Catalog::profiles(&caller, &fs_cache)),
        ("add-on", Catalog::add_ons(&caller, &fs_cache)),
    ];
    let [(_, profiles), (_, add_ons)] = &catalogs;
    let is_add_on = |name: &Path| {
        let has = |catalog: &Catalog<'_>| {
            catalog.list().iter().any(|listed| Path::new(&listed.name) == name)
        };
        has(add_ons) && !has(profiles)
    };
    let load = |name: &Path| if is_add_on(name) { add_ons.load(name) } else { profiles.load(name) };
    match action {
        ProfileQuery::List { output } => list(&catalogs, &caller, &output)?,
        ProfileQuery::Show { profile, seatbelt: true, workspace, output } => {
            let workspace = workspace.map(OsText);
            let options = if is_add_on(Path::new(&profile)) {
                Options { with: vec![OsText(profile)], workspace, ..Options::default() }
            } else {
                Options { profile: Some(OsText(profile)), workspace, ..Options::default() }
            };
            let composed = pinfold_planner::seatbelt_profile(
                caller.clone(),
                &options,
                pinfold_worker::AGENTS,
                &fs_cache,
            )?;
            let parameters: BTreeMap<_, _> =
                composed.parameters().map(|(name, value)| (name, OsText::from(value))).collect();
            let whole = json!({ "profile": composed.text, "parameters": parameters });
            output.print(whole, &composed.to_string())?;
        }
        ProfileQuery::Show { profile, output, .. } => {
            let unprintable =
                |error| Refusal::new(format!("cannot print the profile: {error}"), "read its file");
            let whole = load(Path::new(&profile))?.flattened().map_err(unprintable)?;
            output.print(&whole, &toml::to_string_pretty(&whole).map_err(unprintable)?)?;
        }
        ProfileQuery::Check { profiles: named, output } => {
            let mut checked: Vec<Profile> =
                named.iter().map(|name| load(Path::new(name))).collect::<Result<_, _>>()?;
            for (_, catalog) in catalogs.iter().filter(|_| named.is_empty()) {
                for listed in catalog.list() {
                    checked.push(catalog.load(Path::new(&listed.name))?);
                }
            }
            let rows = checked.iter().map(|profile| json!({ "id": profile.name, "valid": true }));
            let words: Vec<String> =
                checked.iter().map(|profile| format!("{}: valid", profile.name)).collect();
            output.print(rows.collect::<Vec<_>>(), &words.join("\n"))?;
        }
    }
    Ok(())
}

fn list(catalogs: &[(&str, Catalog<'_>)], caller: &Caller, output: &Output) -> Result<(), Refusal> {
    let mut rows = Vec::new();
    let mut words = Vec::new();
    for (kind, catalog) in catalogs {
        for listed in catalog.list() {
            let source = listed.path.map_or_else(|| "built in".into(), |path| caller.show(&path));
            let description = match catalog.load(Path::new(&listed.name)) {
                Ok(profile) => profile.description().unwrap_or_default().to_owned(),
                Err(refusal) => format!("broken: {}", refusal.cause),
            };
            words.push(
                format!("{:12} {kind:8} {source:10} {description}", listed.name)
                    .trim_end()
                    .to_owned(),
            );
            rows.push(json!({ "id": listed.name, "kind": kind, "source": source, "description": description }));
        }
    }
    output.print(rows, &words.join("\n"))
}
