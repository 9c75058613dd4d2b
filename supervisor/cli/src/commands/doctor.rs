//! `pinfold doctor` shows what this machine can enforce.

use pinfold_protocol::{Diagnose, Failure};
use serde_json::json;

use crate::connect::call;
use crate::output::{Output, table};

pub(super) fn run(claude: bool, output: &Output) -> Result<u8, Failure> {
    let (diagnosis, _) = call(|context| Diagnose { context: Some(context), claude })?;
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
    output.print(whole, &table(rows))?;
    Ok(u8::from(!is_ready))
}
