//! The hook that an agent's managed settings run before a prompt or a tool call, inside a session or not.

use std::io::{self, Write};
use std::process::ExitCode;

use pinfold_audit::wire::Keeper;
use pinfold_policy::{Ceiling, FsCache};
use pinfold_records::AuditEvent;
use pinfold_workspace::HostFiles;

use super::{HOOK, Mode, processes};

/// With this status an agent blocks the prompt or the call, and shows what is on standard error.
const BLOCK: u8 = 2;

/// Returns `None` if the program was not started as the hook.
pub(crate) fn run_if_called() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    arguments.next().filter(|first| first == HOOK)?;
    // An agent takes it for a failure if it cannot write all of its input.
    let _ = io::copy(&mut io::stdin().lock(), &mut io::sink());
    if pinfold_sys::is_in_a_session() {
        return Some(ExitCode::SUCCESS);
    }
    // A mode that only a later version knows fails closed.
    let refuses = arguments.next().is_none_or(|mode| mode != Mode::Report.name());
    let agent = arguments.next().map_or("claude".into(), |it| it.to_string_lossy().into_owned());
    Some(judge(refuses, agent))
}

fn judge(refuses: bool, agent: String) -> ExitCode {
    let account = pinfold_workspace::account();
    let uid = account.uid;
    // Most policies name no group, and looking them up may be slow.
    let groups =
        std::cell::LazyCell::new(|| pinfold_sys::current_groups(uid, &pinfold_sys::own_groups()));
    let is_in = |group: &str| pinfold_sys::is_in_group(group, &groups);
    let policy = Ceiling::read(&FsCache::new(&HostFiles))
        .and_then(|files| Ceiling::parse(files, &account, &is_in));
    let is_exempt = policy.as_ref().is_ok_and(Ceiling::allows_unconfined);
    let outcome = match (is_exempt, refuses) {
        (true, _) => "exempt",
        (false, true) => "refused",
        (false, false) => "reported",
    };
    let caller = processes::caller();
    let event = AuditEvent::Unconfined {
        user: account.name,
        agent: agent.clone(),
        pid: caller.as_ref().map(|process| process.pid),
        program: caller.map(|process| process.program.to_string_lossy().into_owned()),
        directory: std::env::current_dir().ok().map(|path| path.to_string_lossy().into_owned()),
        outcome,
    };
    // Without the daemon the verdict still holds, and `pinfold doctor` tells root that nothing is recorded.
    let _ =
        Keeper::connect(&super::audit_socket()).and_then(|daemon| daemon.append(&event.now(None)));
    if is_exempt || !refuses {
        return ExitCode::SUCCESS;
    }

    let command =
        if agent == "claude" { "pinfold claude".into() } else { format!("pinfold run -- {agent}") };
    let mut message = format!(
        "pinfold: on this machine, {agent} works only in a session\n  start it with: {command}\n  \
         in an SDK or an editor, give the shim as its program; `man pinfold-shim` has the path"
    );
    if std::env::var_os("PINFOLD_SESSION").is_some() {
        message += "\n  if this is a session, it began before pinfold was upgraded: start it again";
    }
    if let Err(broken) = policy {
        message += &format!("\n  nobody is exempt, since the policy is broken: {}", broken.cause);
    }
    // The status blocks it, even if the reason cannot be written.
    let _ = writeln!(io::stderr(), "{message}");
    ExitCode::from(BLOCK)
}
