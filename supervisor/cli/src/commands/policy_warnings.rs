//! What is likely a mistake in a policy that is valid.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::unistd::{Group, User};
use pinfold_policy::{Ceiling, Named, POLICY, printable};

/// Editors and package managers leave files with these endings.
const BACKUPS: [&str; 6] = ["~", ".bak", ".dpkg-dist", ".dpkg-old", ".rpmnew", ".rpmsave"];

pub(super) fn about_its_content(ceiling: &Ceiling) -> Vec<String> {
    let is_a_user = |name: &str| matches!(User::from_name(name), Ok(Some(_)));
    let is_a_group = |name: &str| matches!(Group::from_name(name), Ok(Some(_)));
    let unknown = ceiling.named.iter().filter_map(|(file, named)| {
        let (kind, name, is_known) = match named {
            Named::User(name) => ("user", name, is_a_user(name)),
            Named::Group(name) => ("group", name, is_a_group(name)),
        };
        let hint = if is_a_group(name) { "; it is a group's name" } else { "" };
        (!is_known && name.parse::<u32>().is_err()).then(|| {
            format!("{file} names `{}`, which is no {kind} on this machine{hint}", printable(name))
        })
    });
    let above = ceiling.default_hosts_above_it().map(|(host, file)| {
        format!("[defaults] allows {host}, and the `hosts` of {file} do not, so no session with a network can start")
    });
    unknown.chain(above).collect()
}

/// For the policy that is installed.
pub(super) fn about_its_files(ceiling: &Ceiling) -> Vec<String> {
    let mut warnings = Vec::new();
    for (name, _) in &ceiling.files {
        let is_closed = |path: &&Path| {
            let needed = |is_directory| if is_directory { 0o001 } else { 0o004 };
            path.metadata().is_ok_and(|status| status.mode() & needed(status.is_dir()) == 0)
        };
        warnings.extend(Path::new(name).ancestors().find(is_closed).map(|path| {
            format!(
                "{} is not readable by every user, and whoever cannot read it can start no session",
                path.display()
            )
        }));
    }
    for entry in Path::new(POLICY[1]).read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_a_backup = name.starts_with('.') || BACKUPS.iter().any(|end| name.ends_with(end));
        if !Ceiling::is_policy(&entry.path()) && !is_a_backup {
            warnings.push(format!(
                "{}/{} is ignored, since its name does not end in .toml",
                POLICY[1],
                printable(&name)
            ));
        }
    }
    warnings.dedup();
    warnings
}
