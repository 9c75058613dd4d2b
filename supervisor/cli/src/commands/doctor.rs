//! `pinfold doctor` shows what this machine can enforce, and for root, whether every agent on it is confined.

use pinfold_policy::Refusal;
use pinfold_protocol::{Diagnose, Failure};
use serde_json::json;

use crate::connect::call;
use crate::enforcement::Mode;
use crate::enforcement::coverage::Coverage;
use crate::output::{Output, table};

/// The exit statuses besides 0.
const NOT_READY: u8 = 1;
const NOT_COVERED: u8 = 2;

pub(super) fn run(
    claude: bool,
    self_test: bool,
    require_coverage: bool,
    output: &Output,
) -> Result<u8, Failure> {
    let is_root = rustix::process::geteuid().is_root();
    if require_coverage && !is_root {
        return Err(Refusal::new(
            "only root can tell whether this machine is covered",
            "run it with sudo",
        )
        .into());
    }
    let (diagnosis, _) = call(|context| Diagnose { context: Some(context), claude, self_test })?;
    let served = if diagnosis.daemon {
        "through pinfoldd"
    } else {
        "with a worker of your own, and no daemon"
    };
    let mut rows =
        vec![["ok".into(), "pinfold".into(), format!("{}, {served}", diagnosis.version)]];
    for check in &diagnosis.checks {
        let mark = if check.ok {
            "ok"
        } else if check.essential {
            "FAIL"
        } else {
            "gap"
        };
        let hash = diagnosis
            .policy_sha256
            .iter()
            .filter(|_| check.id == "policy")
            .map(|hash| format!("SHA-256 {hash}"));
        let mut lines = check
            .finding
            .lines()
            .map(String::from)
            .chain(hash)
            .chain(check.fix.iter().map(|fix| format!("fix: {fix}")));
        rows.push([mark.into(), check.id.clone(), lines.next().unwrap_or_default()]);
        rows.extend(lines.map(|line| [String::new(), String::new(), line]));
    }
    let is_ready = diagnosis.checks.iter().all(|check| check.ok || !check.essential);
    let mut whole = json!(diagnosis);
    whole["ok"] = is_ready.into();
    let coverage = (is_root && !self_test).then(Coverage::examine);
    if let Some(coverage) = &coverage {
        whole["coverage"] = json!(coverage);
        rows.extend(coverage.rows());
    }
    output.print(whole, &table(rows))?;
    let is_wanting = |it: Coverage| !it.covered && (require_coverage || it.mode != Mode::Off);
    Ok(match (is_ready, coverage.is_some_and(is_wanting)) {
        (false, _) => NOT_READY,
        (true, true) => NOT_COVERED,
        (true, false) => 0,
    })
}
