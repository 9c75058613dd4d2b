//! `pinfold inspect` shows one session in full.

use pinfold_policy::os_text::OsText;
use pinfold_protocol::{Failure, Inspect, Inspected};
use serde_json::json;

use super::ps::state;
use crate::connect::call;
use crate::output::{Output, table};

pub(super) fn run(session: String, output: &Output) -> Result<(), Failure> {
    let (inspected, _) = call(|context| Inspect { context: Some(context), session })?;
    let mut whole = json!(inspected.session);
    whole["plan"] = json!(inspected.plan);
    whole["refused"] = json!(inspected.refused);
    whole["held"] = json!(inspected.held);
    output.print(whole, &describe(&inspected))?;
    Ok(())
}

fn describe(Inspected { session, plan, refused, held }: &Inspected) -> String {
    let mut rows: Vec<[String; 2]> = Vec::new();
    let mut add = |label: &str, values: &[String]| {
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        rows.extend(labels.zip(values).map(|(label, value)| [label.into(), value.clone()]));
    };
    let paths = |paths: &[OsText]| {
        paths.iter().map(|path| path.0.display().to_string()).collect::<Vec<_>>()
    };
    let because =
        session.reason.as_ref().map(|reason| format!(", by {reason}")).unwrap_or_default();
    let abi = session.enforced.landlock_abi.map(|abi| format!(" (ABI {abi})")).unwrap_or_default();
    let timeout = session.limits.timeout.map(|timeout| format!("the timeout of {timeout}"));
    add("id", std::slice::from_ref(&session.id));
    add("name", session.name.as_slice());
    add("state", &[state(session) + &because]);
    add("command", &[session.command.join(" ")]);
    add("workspace", &paths(std::slice::from_ref(&session.workspace)));
    add("profile", std::slice::from_ref(&session.profile));
    if let Some(manifest) = &session.manifest {
        add(
            "manifest",
            &[
                format!("{}{}", manifest.id, if manifest.simulate { ", simulated" } else { "" }),
                manifest.sha256.clone(),
            ],
        );
        add("tainted by", manifest.tainted_by.as_slice());
    }
    add("review", session.review.as_slice());
    add("conversation", session.conversation.as_slice());
    add("started", std::slice::from_ref(&session.started));
    add("ended", session.ended.as_slice());
    add("enforced", &[session.enforced.layers.join(", ") + &abi]);
    add("lost", &session.enforced.lost);
    add("limits", &[session.limits.of_the_kernel(), Vec::from_iter(timeout)].concat());
    add("reached", &session.limits_reached);
    add("transcript", &paths(std::slice::from_ref(&session.transcript.path)));
    if let Some(plan) = plan {
        add("network", &[plan.network.to_string()]);
        add("hosts", &plan.hosts);
        add("refused", refused);
        add("held", held);
        add("writes", &paths(&plan.write));
        add("hidden", &paths(&plan.hidden));
        add("reads", &paths(&plan.read));
    }
    add(
        "notices",
        &session
            .notices
            .iter()
            .flat_map(|notice| notice.lines())
            .map(String::from)
            .collect::<Vec<_>>(),
    );
    table(rows)
}
