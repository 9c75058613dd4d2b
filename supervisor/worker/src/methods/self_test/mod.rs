//! `doctor --self-test`, and the checks of the promises before a Mac's first session.

mod bench;
mod trials;

use std::sync::Arc;

use pinfold_policy::Refusal;
use pinfold_protocol::{Check, Context};
use pinfold_sandbox::IS_MACOS_BACK_END;
use tokio::sync::Mutex;

use self::bench::{Bench, Verdict};
use self::trials::Trial;
use super::VERSION;
use crate::blocking::blocking;
use crate::call_error::CallError;
use crate::diagnostics::OrLog;
use crate::worker::Worker;

/// In the state directory, this names the system on which the promises last held.
const PASSED_ON: &str = "self-test.v1";

const MACOS_VERSION: &str = "/System/Library/CoreServices/SystemVersion.plist";

pub(super) async fn report(
    worker: &Arc<Worker>,
    context: Context,
) -> Result<Vec<Check>, CallError> {
    let system = Check {
        id: "system".into(),
        ok: true,
        essential: false,
        finding: format!(
            "{}{}",
            system(),
            if worker.services.account.uid == 0 { ", as root" } else { "" }
        ),
        fix: None,
    };
    let tried = try_each(worker, &context, trials::all()).await?;
    let checks = tried.into_iter().map(|(trial, verdict)| {
        let (ok, essential, more) = match verdict {
            Verdict::Passed => (true, trial.is_a_promise(), String::new()),
            Verdict::Failed(why) => (false, trial.is_a_promise(), format!("\nnot so: {why}")),
            Verdict::NotTried(why) => (false, false, format!("\nnot tried: {why}")),
        };
        Check {
            id: trial.id.clone(),
            ok,
            essential,
            finding: format!("{}{more}", trial.says),
            fix: None,
        }
    });
    Ok([system].into_iter().chain(checks).collect())
}

/// Nobody has run the back end for macOS before its users, and Apple changes Seatbelt without notice. So the promises
/// are tried once on each version. Returns a notice if they were tried now.
pub(super) async fn before_the_first_session(
    worker: &Arc<Worker>,
    context: &Context,
) -> Result<Option<String>, CallError> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

    if !IS_MACOS_BACK_END {
        return Ok(None);
    }
    let _turn = ONE_AT_A_TIME.lock().await;
    let (services, asked) = (worker.services.clone(), context.clone());
    let store = blocking(move || services.store(Some(&asked))).await?;
    let (stamp, now) =
        (store.directory.join(PASSED_ON), format!("pinfold {VERSION} on {}\n", system()));
    if std::fs::read(&stamp).is_ok_and(|passed| passed == now.as_bytes()) {
        return Ok(None);
    }
    let mut notice =
        String::from("the sandbox's promises were tried on this version of macOS, and none failed");
    let tried = try_each(worker, context, trials::all().filter(|it| it.is_a_promise())).await?;
    if tried.iter().all(|(_, verdict)| matches!(verdict, Verdict::NotTried(_))) {
        return Err(Refusal::new(
            "will not start, since no promise could be tried on this system",
            "check that /var/tmp has room",
        )
        .into());
    }
    for (trial, verdict) in tried {
        match verdict {
            Verdict::Passed => {}
            Verdict::NotTried(why) => notice += &format!("\n  {} was not tried: {why}", trial.id),
            Verdict::Failed(why) => {
                return Err(Refusal::new(
                    format!("will not start, since {} fails on this system: {why}", trial.id),
                    "run `pinfold doctor --self-test`, and put what it prints in a bug report",
                )
                .into());
            }
        }
    }
    let noted = std::fs::create_dir_all(&store.directory).and_then(|()| std::fs::write(stamp, now));
    noted.or_log("note that the promises hold");
    Ok(Some(notice))
}

async fn try_each(
    worker: &Arc<Worker>,
    context: &Context,
    trials: impl Iterator<Item = &'static Trial>,
) -> Result<Vec<(&'static Trial, Verdict)>, CallError> {
    let bench = Bench::set_up(worker, context).await?;
    let mut tried = Vec::new();
    for trial in trials {
        tried.push((trial, bench.judge(trial).await));
    }
    bench.clear().await;
    Ok(tried)
}

fn system() -> String {
    let kernel = rustix::system::uname();
    let [name, release, machine] =
        [kernel.sysname(), kernel.release(), kernel.machine()].map(|it| it.to_string_lossy());
    let plist = std::fs::read_to_string(MACOS_VERSION).unwrap_or_default();
    let value = |key: &str| plist.split(key).nth(1)?.split("<string>").nth(1)?.split('<').next();
    let macos = value(">ProductVersion<").zip(value(">ProductBuildVersion<"));
    let macos =
        macos.map(|(version, build)| format!("macOS {version} ({build}), ")).unwrap_or_default();
    format!("{macos}{name} {release}, {machine}")
}
