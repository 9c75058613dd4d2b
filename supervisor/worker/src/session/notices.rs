//! What the user is told, and asked, about a session.

use pinfold_egress::{HandshakeFailure, Refused};
use pinfold_policy::network::{Host, HostRule};
use pinfold_policy::registries::Registry;
use pinfold_policy::{Enforced, Limits};
use pinfold_protocol::State;
use pinfold_sandbox::Limit;

use crate::job::Cause;
use crate::table::table;

/// A limit's name, and what the user is told when it is reached.
pub(super) fn limit(limit: Limit, limits: &Limits) -> (&'static str, Option<String>) {
    match limit {
        Limit::Memory => ("memory", limits.memory.map(|size| {
            format!("the session reached its memory limit of {size}, and the kernel killed a process\n  to give it more, use --memory")
        })),
        Limit::Pids => ("pids", limits.pids.map(|count| {
            format!("the session reached its limit of {count} processes and threads, and could not start another\n  to give it more, use --pids")
        })),
        // Being slowed is what this one is for.
        Limit::Cpus => ("cpus", None),
    }
}

/// Why a session ended, where its client would not know.
pub(super) fn ended(state: State, cause: Option<Cause>, limits: &Limits) -> Option<String> {
    match (cause, limits.timeout) {
        (Some(Cause::Timeout), Some(timeout)) => Some(format!(
            "the session reached its timeout of {timeout}, and was stopped\n  to give it longer, use --timeout, up to any limit that `pinfold policy check` shows"
        )),
        (Some(Cause::Guard), _) => {
            Some("ended the session: it kept changing what git runs outside it".into())
        }
        (Some(Cause::Mounts), _) => Some(
            "ended the session: it moved a directory above its project or a grant, so the files there could no longer be masked and guarded\n  your files are where they were; start it again".into(),
        ),
        _ => (state == State::Lost)
            .then(|| "the session was lost: its init was killed from outside".into()),
    }
}

/// What `--allow-reduced` cost.
pub(crate) fn reduced(enforced: &Enforced) -> Option<String> {
    // There, every session loses the same, and `doctor` and `inspect` say what.
    if pinfold_sandbox::IS_MACOS_BACK_END {
        return None;
    }
    if !enforced.lost.is_empty() {
        let lost = enforced.lost.join("\n  ");
        return Some(format!(
            "this session has no namespaces, as --allow-reduced permits, and loses these promises\n  {lost}"
        ));
    }
    enforced
        .landlock_abi
        .is_none()
        .then(|| "this session runs without Landlock, as --allow-reduced permits".into())
}

/// `offered` are registries that the user's own configuration names.
pub(super) fn refused(
    refused: &[Refused],
    offered: &[&Registry],
    is_off: bool,
    is_possible: &dyn Fn(&HostRule) -> bool,
) -> Option<String> {
    let count = match refused.len() {
        0 => return None,
        1 => "1 host was".into(),
        count => format!("{count} hosts were"),
    };
    let fix = |rule: &HostRule| {
        if !is_possible(rule) {
            "the administrator's policy does not allow it".into()
        } else if is_off {
            format!("--network allowlist --allow-host {rule}")
        } else {
            format!("pinfold allow --always {rule}")
        }
    };
    let rows: Vec<_> =
        refused.iter().map(|refused| (refused.what.clone(), fix(&refused.rule))).collect();
    let mut notice = format!("{count} refused in this session{}", table(&rows));
    if !offered.is_empty() && !is_off {
        let rows: Vec<_> = offered
            .iter()
            .map(|registry| (registry.named_in.clone(), fix(&registry.rule)))
            .collect();
        notice += &format!("\n  your own configuration names these registries{}", table(&rows));
    }
    Some(notice)
}

pub(super) fn failed_handshake(host: &Host, failure: HandshakeFailure) -> String {
    let trust = "add the authorities in $SSL_CERT_FILE to those that the program trusts";
    let (cause, fix) = match failure {
        HandshakeFailure::RejectedTheCertificate => ("it rejected pinfold's certificate", trust),
        HandshakeFailure::HungUp => {
            ("it hung up during the handshake, and may not trust pinfold's certificate", trust)
        }
        HandshakeFailure::NoHttp1 => ("it did not offer HTTP/1.1", "have the program use HTTP/1.1"),
    };
    format!(
        "a program could not reach {host}: {cause}\n  pinfold answers in that host's place, so that your login stays outside\n  {fix}"
    )
}
