//! What a Mac can enforce, found by trying it.

use pinfold_policy::profile::Catalog;
use pinfold_policy::seatbelt::{Inputs, Seatbelt};
use pinfold_policy::{Caller, FsCache, Plan, Reduced, Refusal};
use pinfold_protocol::Check;
use pinfold_sandbox::Launcher;

use super::{check, limits, probe, ready, run};

/// Fails unless the system can be read, the home cannot, and `/tmp` cannot be written.
const PROBE: &str = r#"/bin/ls /usr/bin >/dev/null && ! /bin/ls "$0" && ! test -w /private/tmp"#;

pub(super) fn confinement(
    launcher: &Launcher,
    caller: &Caller,
    fs_cache: &FsCache<'_>,
) -> Vec<Check> {
    let tried = plan(caller, fs_cache).and_then(|plan| Ok((ready(launcher, &plan)?, plan)));
    let (first, plan) = match tried {
        Ok(both) => both,
        Err(refusal) => return vec![check("confinement", true, Err(refusal))],
    };
    let gaps = Refusal::new(first.enforced.lost.join("\n"), "use Linux where one of these matters");
    let mut checks =
        vec![check("confinement", true, run(&first)), check("promises", false, Err(gaps))];
    checks.extend(limits(launcher, &plan));
    checks
}

/// It has every part that a session of Claude's has, so each is compiled.
fn plan(caller: &Caller, fs_cache: &FsCache<'_>) -> Result<Plan, Refusal> {
    let plan = probe(PROBE, caller, fs_cache)?;
    // It is never made.
    let nowhere =
        &*pinfold_planner::SessionDirectories::temporary_on_macos(caller.account.uid, "doctor");
    let inputs = Inputs {
        view: &plan.view,
        profile: &Catalog::profiles(caller, fs_cache).load("claude".as_ref())?,
        caller,
        workspace: nowhere,
        start: nowhere,
        home: nowhere,
        temporary: nowhere,
        supplied: nowhere,
    };
    let (mut seatbelt, view) = Seatbelt::new(&inputs, fs_cache)?;
    seatbelt.proxy = Some(1);
    Ok(Plan { view, seatbelt: Some(seatbelt), reduced: Some(Reduced { proxy_port: 1 }), ..plan })
}
