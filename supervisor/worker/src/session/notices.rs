//! What the user is told, and asked, about a session.

use pinfold_egress::Refused;
use pinfold_policy::network::HostRule;
use pinfold_policy::registries::Registry;
use pinfold_policy::{Enforced, Limits};
use pinfold_protocol::State;
use pinfold_sandbox::Limit;

use crate::job::Cause;

pub(crate) const MOST_ROWS: usize = 20;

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
            "the session reached its timeout of {timeout}, and was stopped\n  to give it longer, use --timeout"
        )),
        (Some(Cause::Guard), _) => {
            Some("ended the session: it kept changing what git runs outside it".into())
        }
        _ => (state == State::Lost)
            .then(|| "the session was lost: its init was killed from outside".into()),
    }
}

/// What `--allow-reduced` cost.
pub(super) fn reduced(enforced: &Enforced) -> Option<String> {
    // There, every session loses the same, and `doctor` and `inspect` say what.
    if crate::seatbelt::IS_USED {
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
    let fix = |rule: &HostRule| match is_off {
        _ if !is_possible(rule) => "the administrator's policy does not allow it".into(),
        true => format!("--network allowlist --allow-host {rule}"),
        false => format!("pinfold allow --always {rule}"),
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

pub(crate) fn table(rows: &[(String, String)]) -> String {
    let shown = &rows[..rows.len().min(MOST_ROWS)];
    let width = shown.iter().map(|(left, _)| left.chars().count()).max().unwrap_or(0).min(60);
    let mut table: String =
        shown.iter().map(|(left, right)| format!("\n  {left:width$}    {right}")).collect();
    if rows.len() > shown.len() {
        table += &format!("\n  and {} more", rows.len() - shown.len());
    }
    table
}
