//! Running what a plan needs before it can be complete: reading the keychain, and installing plugins.

use std::fs::{self, File};
use std::io::{self, ErrorKind};

use pinfold_agent::Provisioning;
use pinfold_planner::{HostCommand, Preparation};
use pinfold_policy::Refusal;
use pinfold_records::Stores;

use super::admit::Admitted;
use crate::host_command::{self, Runnable};

#[derive(Default)]
pub(super) struct Prepared {
    /// What each of the keychain's commands printed.
    pub(super) keychain: Vec<Option<String>>,
    pub(super) notice: Option<String>,
}

pub(super) fn run(admitted: &Admitted, stores: &Stores) -> Result<Prepared, Refusal> {
    let Preparation { keychain, provisioning } = &admitted.spec().preparation;
    if let Some((provisioning, commands)) = provisioning {
        provision(admitted, provisioning, commands, stores)?;
    }
    let mut prepared = Prepared::default();
    for command in keychain {
        let item = Runnable::check(command, stores).and_then(|it| super::keychain::read(&it));
        prepared.keychain.push(item.unwrap_or_else(|error| {
            let fix =
                host_command::fix_for(&error, "run `security unlock-keychain`, and start again");
            prepared.notice.get_or_insert(format!(
                "the session goes without what is in your keychain: {error}\n  {fix}"
            ));
            None
        }));
    }
    Ok(prepared)
}

fn provision(
    admitted: &Admitted,
    provisioning: &Provisioning,
    commands: &[HostCommand],
    stores: &Stores,
) -> Result<(), Refusal> {
    let Provisioning { directory, digest, steps, .. } = provisioning;
    let state = |error: io::Error| admitted.context().repo_state.refusal(error);
    let stamp = directory.join(Preparation::STAMP);
    fs::create_dir_all(directory.with_file_name("")).map_err(state)?;
    let turn = File::create(directory.with_extension("lock")).map_err(state)?;
    turn.lock().map_err(state)?;
    // Another launch may have done it while we waited.
    if pinfold_sys::read_real(&stamp, digest.len() as u64)
        .is_ok_and(|stamp| stamp == digest.as_bytes())
    {
        return Ok(());
    }
    match fs::remove_dir_all(directory) {
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(state(error)),
        _ => fs::create_dir(directory).map_err(state)?,
    }
    let program = admitted.spec().agent.as_ref().map_or("", |it| it.agent.program());
    for (command, step) in commands.iter().zip(steps) {
        let printed = Runnable::check(command, stores).and_then(|it| host_command::run(&it));
        printed.map_err(|error| {
            let arguments =
                step.iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
            Refusal::new(
                format!("cannot provision the profile's plugins: {error}"),
                host_command::fix_for(&error, &format!("to see why, run: {program} {arguments}")),
            )
        })?;
    }
    fs::write(stamp, digest).map_err(state)
}
