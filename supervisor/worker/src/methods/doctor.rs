//! What this machine can enforce, found by trying it.

mod seatbelt;

use std::num::NonZeroU32;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::sync::Arc;

use pinfold_policy::profile::Catalog;
use pinfold_policy::{
    Caller, Ceiling, CeilingRequest, CheckpointRetention, Command, Config, FsCache, Limits, Plan,
    ProtectedPaths, Reduced, Refusal, Size, View,
};
use pinfold_protocol::{Check, Diagnose, Diagnosis};
use pinfold_records::{LogOwner, SessionId, Store};
use pinfold_sandbox::{Event, Launcher, Limiter, Ready};
use pinfold_workspace::HostFiles;

use super::{agent_test, self_test};
use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::diagnostics;
use crate::worker::Worker;

/// From this Landlock ABI on, it covers sockets that have a path.
const SOCKETS: u32 = 9;

/// Fails unless the home is out of sight, the system is read-only and a filter is in force.
const PROBE: &str =
    r#"! test -e "$0" && ! test -w /etc/passwd && grep -q '^Seccomp:.2' /proc/self/status"#;

/// Without an `essential` one, no session starts in full.
fn check(id: &str, essential: bool, outcome: Result<String, Refusal>) -> Check {
    let (ok, finding, fix) = match outcome {
        Ok(finding) => (true, finding, None),
        Err(Refusal { cause, fix }) => (false, cause, Some(fix)),
    };
    Check { id: id.into(), ok, essential, finding, fix }
}

pub(super) async fn diagnose(
    worker: &Arc<Worker>,
    request: Diagnose,
) -> Result<Diagnosis, CallError> {
    let for_the_agent =
        request.claude.then(|| worker.services.context(request.context.clone(), None));
    let for_itself =
        request.self_test.then(|| worker.services.context(request.context.clone(), None));
    let examined = worker.clone();
    let mut diagnosis = blocking(move || examine(&examined, request)).await?;
    if for_the_agent.is_some() {
        diagnosis.checks.retain(|check| check.essential);
    }
    if let Some(context) = for_itself {
        // The other checks name the user's paths, and this report is for sharing.
        diagnosis.checks = self_test::report(worker, context).await?;
    }
    if let Some(context) = for_the_agent {
        diagnosis.checks.extend(agent_test::run(worker, context).await?);
    }
    Ok(diagnosis)
}

/// This and all below it block.
fn examine(worker: &Worker, request: Diagnose) -> Result<Diagnosis, Refusal> {
    let fs_cache = FsCache::new(&HostFiles);
    let ceiling = worker.services.ceiling(&fs_cache);
    let context = worker.services.context(request.context, None);
    let caller = worker.services.caller(&context, &fs_cache)?;
    let policy = worker
        .services
        .judge(&CeilingRequest::of_nothing(), &caller)
        .and(ceiling.as_ref().map_err(Refusal::clone))
        .map(|ceiling| {
            let names: Vec<&str> = ceiling.files.iter().map(|(name, _)| name.as_str()).collect();
            if names.is_empty() { "there is none".into() } else { names.join(", ") }
        });
    let mut checks = vec![check("policy", true, policy)];
    match &worker.services.launcher {
        Ok(launcher) if pinfold_sandbox::IS_MACOS_BACK_END => {
            checks.extend(seatbelt::confinement(launcher, &caller, &fs_cache));
        }
        Ok(launcher) => checks.extend(confinement(launcher, &caller, &fs_cache)),
        Err(refusal) => checks.push(check("confinement", true, Err(refusal.clone()))),
    }
    let store = worker.services.store(Some(&context))?;
    checks.push(check(
        "records",
        true,
        store.try_writing().map(|()| caller.show(&store.directory)),
    ));
    checks.push(check("checkpoints", false, checkpoints(&store, &caller, &fs_cache)));
    checks.push(check("authorities", false, authorities(&caller, &fs_cache)));
    checks.push(check("journal", false, journal()));
    let log = diagnostics::file()
        .map_or("journalctl -t pinfold-worker".into(), |file| caller.show(&file));
    checks.push(check("log", false, Ok(log)));
    let policy_sha256 = ceiling.ok().as_ref().and_then(Ceiling::sha256);
    Ok(Diagnosis {
        version: super::VERSION.into(),
        daemon: worker.services.log_owner == LogOwner::Daemon,
        policy_sha256,
        checks,
    })
}

fn confinement(launcher: &Launcher, caller: &Caller, fs_cache: &FsCache<'_>) -> Vec<Check> {
    let ready = |plan: &Plan| ready(launcher, plan);
    let (plan, first) = match probe(PROBE, caller, fs_cache)
        .and_then(|plan| ready(&plan).map(|first| (plan, first)))
    {
        Ok(both) => both,
        Err(refusal) => {
            let command = Command { directory: "/".into(), ..Command::default() };
            let reduced = ready(&Plan {
                command,
                reduced: Some(Reduced { proxy_port: 1 }),
                ..Plan::default()
            });
            let reduced = reduced.map(|ready| {
                format!("--allow-reduced works, with less\n{}", ready.enforced.lost.join("\n"))
            });
            return vec![
                check("confinement", true, Err(refusal)),
                check("reduced", false, reduced),
            ];
        }
    };
    let mut checks =
        vec![check("confinement", true, run(&first)), check("landlock", true, landlock(&first))];
    if first.enforced.landlock_abi.is_some_and(|abi| abi < SOCKETS) {
        let gap = Refusal::new(
            "a socket that the host listens on in a workspace can be reached",
            "use Linux 7.1 or later",
        );
        checks.push(check("sockets", false, Err(gap)));
    }
    checks.extend(limits(launcher, &plan));
    checks
}

fn ready(launcher: &Launcher, plan: &Plan) -> Result<Ready, Refusal> {
    Ok(launcher.prepare(plan, launcher.head_start())?.ready()?)
}

fn limits(launcher: &Launcher, plan: &Plan) -> [Check; 3] {
    let limits = [
        ("memory", Limits { memory: Some(Size(64 << 20)), ..Limits::default() }),
        ("pids", Limits { pids: NonZeroU32::new(64), ..Limits::default() }),
        ("cpus", Limits { cpus: "1".parse().ok(), ..Limits::default() }),
    ];
    limits.map(|(name, limits)| {
        let imposed = ready(launcher, plan).and_then(|Ready { init, .. }| {
            let id = SessionId::new().map(String::from).unwrap_or_default();
            let limiter = Limiter::impose(&init, &id, &limits);
            init.kill();
            Ok(limiter.map(|_| format!("--{name} is enforced by a cgroup"))?)
        });
        check(name, false, imposed)
    })
}

/// A session that sees only the system.
fn probe(script: &str, caller: &Caller, fs_cache: &FsCache<'_>) -> Result<Plan, Refusal> {
    let places = ProtectedPaths::new(caller, &[], &Ceiling::default(), fs_cache);
    let mut view = View::new(caller, fs_cache, &places, &[]);
    view.add_system(&Catalog::profiles(caller, fs_cache).load(Path::new("base"))?);
    let command = Command {
        program: "/bin/sh".into(),
        arguments: vec!["-c".into(), script.into(), caller.home.as_path().into()],
        environment: caller
            .variable("PATH")
            .map(|path| ("PATH".into(), path.into()))
            .into_iter()
            .collect(),
        directory: "/".into(),
        ..Command::default()
    };
    Ok(Plan { command, view: view.resolve(), allow_reduced: true, ..Plan::default() })
}

fn run(ready: &Ready) -> Result<String, Refusal> {
    ready.init.go(None)?;
    match ready.init.next_event() {
        Some(Event::Exited(0)) => Ok(ready.enforced.layers.join(", ")),
        _ => Err(Refusal::new(
            "a trial session was not confined as planned",
            "check your `base` profile, or report this",
        )),
    }
}

fn landlock(ready: &Ready) -> Result<String, Refusal> {
    ready.enforced.landlock_abi.map(|abi| format!("ABI {abi}")).ok_or_else(|| {
        Refusal::new(
            "the kernel has none",
            "use Linux 5.19 or later with `landlock` in its lsm= option, or pass --allow-reduced",
        )
    })
}

fn checkpoints(store: &Store, caller: &Caller, fs_cache: &FsCache<'_>) -> Result<String, Refusal> {
    let CheckpointRetention { keep, total } = Config::load(caller, fs_cache)?.checkpoints;
    let used = Size(store.size_of_checkpoints()).roughly();
    Ok(format!("they take {used} of at most {total}, and are kept for {keep}"))
}

fn authorities(caller: &Caller, fs_cache: &FsCache<'_>) -> Result<String, Refusal> {
    let files = pinfold_planner::files_of_authorities(caller, fs_cache);
    if files.is_empty() {
        return Err(Refusal::new(
            "no certificate authorities were found, so no agent can reach its model",
            "install the package ca-certificates, or name a file of them in SSL_CERT_FILE",
        ));
    }
    Ok(files.iter().map(|file| caller.show(file)).collect::<Vec<_>>().join(", "))
}

fn journal() -> Result<String, Refusal> {
    if cfg!(target_os = "macos") {
        return Ok("audit records go to the unified log too".into());
    }
    match UnixDatagram::unbound().and_then(|socket| socket.connect("/run/systemd/journal/socket")) {
        Ok(()) => Ok("audit records go to it too".into()),
        Err(_) => Err(Refusal::new(
            "journald is not running, so the audit log has no second copy",
            "ship the log's files instead",
        )),
    }
}
