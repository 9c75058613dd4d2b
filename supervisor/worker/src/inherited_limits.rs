//! The hard limits and the niceness that the worker was started with, and cannot shed.

use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use pinfold_policy::Refusal;
use pinfold_protocol::Run;
use pinfold_protocol::limits::{is_lower, own_limits};
use pinfold_sys::limits::{RESOURCES, niceness};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};

/// The usual soft limit. A much larger one changes how the kernel lays out a program's memory.
const STACK: u64 = 8 << 20;

/// How often a worker that has a limit on its CPU time looks at how much is left.
const BETWEEN_CPU_CHECKS: Duration = Duration::from_millis(100);

/// The CPU time that is kept for stopping the sessions, unless that is more than a third of all.
const CPU_RESERVE: Duration = Duration::from_secs(2);

/// A user's other programs can easily use up a limit on processes that is below this.
const FEW_PROCESSES: u64 = 4096;

/// In the state directory: the last notice that was only about hard limits.
const LAST_NOTICE: &str = "limits-notice.txt";

/// The first client's soft limits must bind neither the worker nor later sessions. Call it before
/// making a user namespace, which keeps its maker's soft limit on processes as a ceiling.
pub(crate) fn reset_soft_limits() {
    for &(_, resource) in RESOURCES {
        let maximum = getrlimit(resource).maximum;
        let current = match resource {
            Resource::Core => Some(0),
            Resource::Stack => Some(maximum.map_or(STACK, |maximum| maximum.min(STACK))),
            _ => maximum,
        };
        // macOS refuses some values that are within the hard limit.
        let _ = setrlimit(resource, Rlimit { current, maximum });
    }
}

/// Tokio panics if it has no thread for blocking work and cannot start one, but queues the work if it
/// has any. So under a low limit on processes, one is started at once and none is given up.
pub(crate) fn build_runtime(builder: &mut Builder) -> std::io::Result<Runtime> {
    if !is_lower(getrlimit(Resource::Nproc).maximum, Some(FEW_PROCESSES)) {
        return builder.build();
    }
    let runtime = builder.thread_keep_alive(Duration::from_secs(u32::MAX.into())).build()?;
    drop(runtime.spawn_blocking(|| {}));
    Ok(runtime)
}

/// What a session asks for and this worker cannot give.
#[derive(Default)]
pub(crate) struct Shortfall {
    differences: Vec<String>,
    /// Whether more than a hard limit differs, so that it binds the command from its start.
    is_felt: bool,
}

impl Shortfall {
    pub(crate) fn of(run: &Run) -> Self {
        let mut shortfall = Self::default();
        let show = |limit: Option<u64>| limit.map_or("unlimited".into(), |limit| limit.to_string());
        for own in own_limits() {
            let (name, most) = (&own.name, show(own.hard));
            match run.limits.iter().find(|asked| asked.name == own.name) {
                Some(asked) if is_lower(own.hard, asked.soft) => {
                    shortfall.add(format!("{name} is {most}, not {}", show(asked.soft)), true);
                }
                Some(asked) if is_lower(own.hard, asked.hard) => {
                    shortfall
                        .add(format!("hard {name} is {most}, not {}", show(asked.hard)), false);
                }
                // No system sets these by default, so a program that named no limits expects none.
                None if own.hard.is_some()
                    && ["as", "cpu", "data", "fsize"].contains(&name.as_str()) =>
                {
                    shortfall.add(format!("{name} is {most}"), true);
                }
                _ => {}
            }
        }
        let asked = run.niceness.unwrap_or(0);
        if niceness() > asked {
            shortfall.add(format!("niceness is {}, not {asked}", niceness()), true);
        }
        shortfall
    }

    fn add(&mut self, difference: String, is_felt: bool) {
        self.differences.push(difference);
        self.is_felt |= is_felt;
    }

    /// On many machines a service's hard limits differ from a login's for good, so that alone is
    /// said only once. Blocks.
    pub(crate) fn notice(self, state: &Path) -> Option<String> {
        if self.differences.is_empty() {
            return None;
        }
        let notice = format!(
            "this session cannot have all of your limits, since its worker has tighter ones: {}\n  \
             raise them where the worker is started: in pinfold's systemd units, or for pinfoldd or the shell that started it",
            self.differences.join("; ")
        );
        if !self.is_felt {
            let path = state.join(LAST_NOTICE);
            if pinfold_sys::read_real(&path, notice.len() as u64)
                .is_ok_and(|last| last == notice.as_bytes())
            {
                return None;
            }
            // Without it, the notice is only given again.
            let _ = std::fs::write(path, &notice);
        }
        Some(notice)
    }
}

/// Names the worker's limit in a refusal whose cause is the error that the limit gives.
pub(crate) fn explain(refusal: &mut Refusal) {
    let suspects = [
        (Errno::EFBIG, Resource::Fsize, "-f"),
        (Errno::EMFILE, Resource::Nofile, "-n"),
        (Errno::EAGAIN, Resource::Nproc, "-u"),
        (Errno::ENOMEM, Resource::As, "-v"),
        (Errno::ENOMEM, Resource::Data, "-d"),
    ];
    for (error, resource, option) in suspects {
        let text = std::io::Error::from(error).to_string();
        if refusal.cause.contains(&text) && getrlimit(resource).maximum.is_some() {
            refusal.fix += &format!(
                "\n  or raise `ulimit -H {option}`: a worker has the hard limits that it was started with"
            );
        }
    }
}

/// At its hard limit on CPU time the kernel kills the worker. So at half of it the worker makes way for
/// a new one, and shortly before it this returns the notice with which the sessions are stopped.
pub(crate) async fn until_cpu_time_runs_out(make_way: impl FnOnce()) -> String {
    let Some(seconds) = getrlimit(Resource::Cpu).maximum else {
        return std::future::pending().await;
    };
    let limit = Duration::from_secs(seconds);
    until_cpu_time_reaches(limit / 2).await;
    make_way();
    until_cpu_time_reaches(limit - CPU_RESERVE.min(limit / 3)).await;
    format!(
        "the worker has nearly used up the `ulimit -t {seconds}` that it was started with, and stopped this session\n  \
         raise that limit, or set only the soft one: ulimit -S -t {seconds}"
    )
}

async fn until_cpu_time_reaches(mark: Duration) {
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
    loop {
        let used = getrusage(UsageWho::RUSAGE_SELF)
            .map_or(0, |usage| (usage.user_time() + usage.system_time()).num_milliseconds());
        let Some(left) = mark.checked_sub(Duration::from_millis(used.unsigned_abs())) else {
            return;
        };
        tokio::time::sleep(BETWEEN_CPU_CHECKS.max(left / cores)).await;
    }
}
