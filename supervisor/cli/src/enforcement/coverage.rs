//! Root's answer to "does every agent on this machine run in a session?"

use std::path::Path;
use std::time::{Duration, SystemTime};

use nix::unistd::User;
use pinfold_audit::Log;
use pinfold_policy::{Account, Ceiling, FsCache};
use pinfold_workspace::HostFiles;
use serde::Serialize;

use super::{Installed, Mode, READ, RUN, codex, processes, unsound_part};
use crate::output::counted;

const LOGS: &str = "/var/log/pinfold";

const RECENT_DAYS: u64 = 7;

#[derive(Serialize)]
pub(crate) struct Coverage {
    /// Whether there is no gap.
    pub(crate) covered: bool,
    pub(crate) mode: Mode,
    codex_mode: Mode,
    gaps: Vec<Gap>,
    running: Vec<Running>,
    recent_days: u64,
    recent: Vec<Recent>,
}

#[derive(Serialize)]
struct Gap {
    id: &'static str,
    finding: String,
    fix: String,
}

#[derive(Serialize)]
struct Running {
    /// Its process id.
    id: u32,
    user: String,
    uid: u32,
    agent: &'static str,
    program: String,
    directory: Option<String>,
    exempt: bool,
}

#[derive(Serialize)]
struct Recent {
    /// The user's number.
    id: u32,
    user: String,
    count: u64,
    last: String,
    exempt: bool,
}

impl Coverage {
    pub(crate) fn examine() -> Self {
        let installed = Installed::read();
        let running: Vec<Running> = processes::unconfined().into_iter().map(describe).collect();
        let mut gaps = Vec::new();
        let mut add =
            |id, finding: String, fix: &str| gaps.push(Gap { id, finding, fix: fix.into() });
        if installed.mode != Mode::Refuse {
            add("mode", "Claude may run outside a session".into(), "pinfold enforce refuse");
        }
        let codex_mode = codex::installed_mode();
        if installed.mode == Mode::Refuse && codex_mode != Mode::Refuse {
            add("codex_mode", "Codex may run outside a session".into(), "pinfold enforce refuse");
        }
        if let Some((file, program)) = &installed.hook {
            let for_codex =
                (codex_mode != Mode::Off).then_some((Path::new(codex::REQUIREMENTS), READ));
            for (path, right) in [(&**file, READ), (program, RUN)].into_iter().chain(for_codex) {
                if let Some(part) = unsound_part(path, right) {
                    let finding = format!(
                        "the hook needs {}, which is missing, closed to users, or not root's alone",
                        part.display()
                    );
                    add("hook", finding, "mend its owner and mode, and run pinfold enforce again");
                }
            }
        }
        if let Some(file) = installed.disabled_by {
            add(
                "hooks_disabled",
                format!("{} turns every hook off", file.display()),
                "take disableAllHooks out of it",
            );
        }
        if !super::is_the_daemon_listening() {
            add("daemon", "pinfoldd is not running, so nothing is recorded".into(), "start it");
        }
        if let count @ 1.. = running.iter().filter(|it| !it.exempt).count() {
            let finding = format!("{} outside any session", counted(count as u64, "agent"));
            add("running", finding, "ask their users to start them with pinfold");
        }
        let (recent, unread) = recent();
        for uid in unread {
            add(
                "log",
                format!("the audit log of user {uid} cannot be read"),
                &format!("pinfold audit verify --user {uid}"),
            );
        }
        Self {
            covered: gaps.is_empty(),
            mode: installed.mode,
            codex_mode,
            gaps,
            running,
            recent_days: RECENT_DAYS,
            recent,
        }
    }

    /// For the table that `doctor` prints.
    pub(crate) fn rows(&self) -> Vec<[String; 3]> {
        let verdict =
            if self.covered { "this machine is covered" } else { "this machine is not covered" };
        let modes = format!(
            "the mode is {} for Claude and {} for Codex",
            self.mode.name(),
            self.codex_mode.name()
        );
        let mark = if self.covered { "ok" } else { "gap" };
        let mut lines = Vec::new();
        for Gap { finding, fix, .. } in &self.gaps {
            lines.extend([finding.clone(), format!("fix: {fix}")]);
        }
        let note = |is_exempt: bool| if is_exempt { " (exempt)" } else { "" };
        for Running { id, user, program, directory, exempt, .. } in &self.running {
            let place = directory.as_ref().map(|it| format!(" in {it}")).unwrap_or_default();
            lines.push(format!(
                "now: {user}{} runs {program}{place}, as process {id}",
                note(*exempt)
            ));
        }
        for Recent { user, count, last, exempt, .. } in &self.recent {
            let events = counted(*count, "unconfined event");
            lines.push(format!(
                "in {RECENT_DAYS} days: {user}{} has {events}, the last at {last:.19}Z",
                note(*exempt)
            ));
        }
        let first = [mark.into(), "coverage".into(), format!("{verdict}; {modes}")];
        let rest = lines.into_iter().map(|line| [String::new(), String::new(), line]);
        [first].into_iter().chain(rest).collect()
    }
}

fn describe((agent, process): (&'static str, processes::Process)) -> Running {
    let (user, exempt) = name_and_exemption(process.uid);
    Running {
        id: process.pid,
        user,
        uid: process.uid,
        agent,
        program: process.program.to_string_lossy().into(),
        directory: process.directory.map(|path| path.to_string_lossy().into()),
        exempt,
    }
}

fn name_and_exemption(uid: u32) -> (String, bool) {
    let Ok(Some(user)) = User::from_uid(uid.into()) else { return (uid.to_string(), false) };
    let groups = pinfold_sys::groups_of(&user);
    let is_in = |group: &str| pinfold_sys::is_in_group(group, &groups);
    let account = crate::accounts::account_of(user);
    let policy = Ceiling::read(&FsCache::new(&HostFiles))
        .and_then(|files| Ceiling::parse(files, &account, &is_in));
    let Account { name, .. } = account;
    (name.unwrap_or_default(), policy.is_ok_and(|policy| policy.allows_unconfined()))
}

/// Each user's recent events, and the users whose logs cannot be read.
fn recent() -> (Vec<Recent>, Vec<u32>) {
    let since = SystemTime::now() - Duration::from_secs(RECENT_DAYS * 24 * 60 * 60);
    let since = humantime::format_rfc3339_micros(since).to_string();
    let names = std::fs::read_dir(LOGS).into_iter().flatten().flatten();
    let mut uids: Vec<u32> = names.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
    uids.sort_unstable();
    let (mut recent, mut unread) = (Vec::new(), Vec::new());
    for uid in uids {
        let (mut count, mut last) = (0, String::new());
        let note = |record: pinfold_audit::Record| {
            if record.time >= since && record.event.get("kind").is_some_and(|it| it == "unconfined")
            {
                count += 1;
                last = record.time;
            }
        };
        let log = Log::new(Path::new(LOGS).join(uid.to_string()), uid);
        if log.snapshot().and_then(|snapshot| snapshot.verify(note)).is_err() {
            unread.push(uid);
        }
        if count > 0 {
            let (user, exempt) = name_and_exemption(uid);
            recent.push(Recent { id: uid, user, count, last, exempt });
        }
    }
    (recent, unread)
}
