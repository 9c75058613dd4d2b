//! `pinfold enforce` puts a hook in the agents' managed settings, takes it out, or prints it.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use pinfold_claude::enforcement as claude;
use pinfold_policy::Refusal;
use serde_json::json;

use crate::arguments::{EnforceOptions, ManagedAgent};
use crate::enforcement::{
    HOOK, Installed, Mode, RUN, codex, is_the_daemon_listening, unsound_part,
};
use crate::output::{print, say};

pub(super) fn run(
    EnforceOptions { mode, print: printed, output }: EnforceOptions,
) -> Result<(), Refusal> {
    let program =
        std::env::current_exe().ok().and_then(|path| path.into_os_string().into_string().ok());
    let program = program
        .ok_or_else(|| Refusal::new("cannot find pinfold's own program", "install it again"))?;
    let for_claude = match mode {
        Mode::Off => json!({}),
        _ => claude::settings(&program, &[HOOK, mode.name(), "claude"], mode == Mode::Refuse),
    };
    match printed {
        Some(ManagedAgent::Claude) => return print(format!("{for_claude:#}")).map(drop),
        Some(ManagedAgent::Codex) => {
            return print(codex::with_mode("", mode, &program)?.trim_end()).map(drop);
        }
        None if !rustix::process::geteuid().is_root() => {
            return Err(Refusal::new(
                "only root can change what is enforced",
                "run it with sudo, or add --print",
            ));
        }
        None if mode != Mode::Off => check_program(Path::new(&program))?,
        None => {}
    }

    // Codex's file is the administrator's too. A fault in it must not keep anyone locked out of Claude.
    let drop_in = claude::drop_in();
    let requirements = Path::new(codex::REQUIREMENTS);
    let for_codex = match fs::read_to_string(requirements) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(failure(requirements, &error)),
        read => codex::with_mode(&read.unwrap_or_default(), mode, &program),
    };
    if mode != Mode::Off {
        for_codex.as_ref().map_err(Refusal::clone)?;
    }
    store(&drop_in, &if mode == Mode::Off { String::new() } else { format!("{for_claude:#}\n") })?;
    store(requirements, &for_codex?)?;

    tell_what_weakens(mode);
    let words = match mode {
        Mode::Off => "Claude and Codex may run outside a session, and that is not recorded",
        Mode::Report => "each prompt of a Claude or Codex outside a session is now recorded",
        Mode::Refuse => "a Claude or Codex outside a session is now refused, and recorded",
    };
    output.print(json!({ "mode": mode, "files": [drop_in, requirements] }), words)
}

fn check_program(program: &Path) -> Result<(), Refusal> {
    unsound_part(program, RUN).map_or(Ok(()), |path| {
        Err(Refusal::new(
            format!(
                "will not have every user run {}: {} is not root's alone, or is closed to them",
                program.display(),
                path.display()
            ),
            "install the package, and use its pinfold",
        ))
    })
}

fn tell_what_weakens(mode: Mode) {
    let installed = Installed::read();
    if let Some((file, _)) = installed.hook.filter(|_| installed.mode > mode) {
        say(&format!(
            "{} still has the mode {}\n  take pinfold's hook out of it",
            file.display(),
            installed.mode.name()
        ));
    }
    if mode == Mode::Off {
        return;
    }
    if let Some(file) = installed.disabled_by {
        say(&format!(
            "this does nothing for Claude while {} turns every hook off\n  take disableAllHooks out of it",
            file.display()
        ));
    }
    if !is_the_daemon_listening() {
        say("nothing is recorded while pinfoldd is not running\n  start it");
    }
}

/// Replaces the file in one step, since an agent refuses to start on half of one. With no `text`, removes it.
fn store(path: &Path, text: &str) -> Result<(), Refusal> {
    // A tool that manages the machine's configuration may have made it a link.
    let path = &path.canonicalize().unwrap_or(path.into());
    let directory = path.parent().unwrap_or(path);
    let write = || -> io::Result<()> {
        if fs::read(path).unwrap_or_default() == text.as_bytes() {
            return Ok(());
        }
        if text.is_empty() {
            fs::remove_file(path)?;
            // Those that hold anything else stay.
            let ours = directory.ancestors().take_while(|it| it.components().count() > 2).take(2);
            ours.for_each(|directory| drop(fs::remove_dir(directory)));
            return Ok(());
        }
        rustix::process::umask(0o022.into());
        fs::create_dir_all(directory)?;
        let mut draft = tempfile::NamedTempFile::new_in(directory)?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().set_permissions(Permissions::from_mode(0o644))?;
        draft.as_file().sync_all()?;
        draft.persist(path).map(drop).map_err(|failed| failed.error)
    };
    write().map_err(|error| failure(path, &error))
}

fn failure(path: &Path, error: &io::Error) -> Refusal {
    Refusal::new(
        format!("cannot change {}: {error}", path.display()),
        "mend or remove it, and run this again",
    )
}
