//! `pinfold policy check` reads the administrator's policy, with no worker.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use nix::unistd::User;
use pinfold_policy::{Ceiling, FsCache, Refusal};
use pinfold_workspace::HostFiles;
use serde_json::json;

use super::policy_warnings;
use crate::accounts::account_of;
use crate::arguments::PolicyAction;
use crate::output::{say_all, table};

pub(super) fn run(
    PolicyAction::Check { files, user, output }: PolicyAction,
) -> Result<(), Refusal> {
    let is_installed = files.is_empty();
    let files = if is_installed {
        Ceiling::read(&FsCache::new(&HostFiles))?
    } else {
        files.iter().map(|path| read(path)).collect::<Result<_, Refusal>>()?
    };
    let account = user
        .as_deref()
        .map(find_user)
        .transpose()?
        .map_or_else(pinfold_workspace::account, account_of);
    let groups = pinfold_sys::current_groups(account.uid, &pinfold_sys::own_groups());
    let is_in = |group: &str| pinfold_sys::is_in_group(group, &groups);
    let has =
        |group: &str| user.is_none() && pinfold_sys::is_in_group(group, &pinfold_sys::own_groups());
    let ceiling = Ceiling::parse_for_a_process(files, &account, &is_in, &has)?;
    let names: Vec<&String> = ceiling.files.iter().map(|(name, _)| name).collect();
    let settings = ceiling.in_effect();
    let sha256 = ceiling.sha256();
    let mut warnings = policy_warnings::about_its_content(&ceiling);
    if is_installed {
        warnings.extend(policy_warnings::about_its_files(&ceiling));
    }
    say_all(&warnings);

    let mut words: Vec<String> = (names.iter())
        .map(|name| {
            format!(
                "{name}: valid{}",
                if ceiling.report_only.contains(name) { ", report-only" } else { "" }
            )
        })
        .collect();
    words.push(
        sha256.as_ref().map_or("there is no policy".into(), |hash| format!("SHA-256 {hash}")),
    );
    if !ceiling.may_use_the_daemon() {
        words.push("this user may not use pinfoldd".into());
    }
    words.extend(
        ceiling.state.iter().map(|state| format!("this user's state is in {}", state.display())),
    );
    words.push(table(
        settings.iter().map(|(key, value, file)| [format!("{key} = {value}"), format!("# {file}")]),
    ));
    let settings = settings
        .iter()
        .map(|(key, value, file)| json!({ "id": key, "value": value, "file": file }));
    let whole = json!({
        "valid": true, "files": names, "report_only": ceiling.report_only, "sha256": sha256, "warnings": warnings,
        "may_use_the_daemon": ceiling.may_use_the_daemon(), "state": ceiling.state, "ceiling": settings.collect::<Vec<_>>(),
    });
    output.print(whole, words.join("\n").trim_end())?;
    Ok(())
}

/// Returns the file's name and content. It may be a pipe.
fn read(path: &Path) -> Result<(String, Vec<u8>), Refusal> {
    let name = path.display().to_string();
    match File::open(path)
        .and_then(|file| pinfold_sys::read_limited(file, pinfold_policy::LARGEST_DOCUMENT as u64))
    {
        Ok(bytes) => Ok((name, bytes)),
        Err(error) if error.kind() == ErrorKind::FileTooLarge => Err(too_large(&name)),
        Err(error) => Err(Refusal::new(format!("cannot read {name}: {error}"), "check its path")),
    }
}

fn too_large(name: &str) -> Refusal {
    let fix = "check that this is the right file; a policy is usually a few kilobytes";
    Refusal::new(format!("{name} is larger than 1 MiB"), fix)
}

fn find_user(user: &str) -> Result<User, Refusal> {
    let found = user
        .parse::<u32>()
        .map_or_else(|_| User::from_name(user), |uid| User::from_uid(uid.into()));
    found.ok().flatten().ok_or_else(|| {
        Refusal::new(format!("there is no user `{user}`"), "give an account's name or number")
    })
}
