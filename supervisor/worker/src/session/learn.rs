//! `--learn`: noting the paths that a session asks for, and saying at its end what would allow them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use pinfold_policy::{Access, FsCache, GrantSuggester, ProtectedPaths, Refusal, Suggestions};
use pinfold_sandbox::Preparing;
use pinfold_workspace::HostFiles;

use super::Session;
use crate::lock;

const MOST_PROPOSED: usize = 40;

/// Each with the most that was asked of it.
pub(super) type Asked = Arc<Mutex<BTreeMap<PathBuf, Access>>>;

pub(super) struct Pupil {
    pub(super) asked: Asked,
    pub(super) places: ProtectedPaths,
}

#[cfg(not(target_os = "linux"))]
pub(super) fn watch(_: &Preparing<'_>, _: Vec<PathBuf>) -> Result<Asked, Refusal> {
    Err(Refusal::new("--learn needs seccomp", "use `pinfold why`"))
}

/// Call it before the session is ready. A thread of its own then hears of each path, until it ends.
/// Those under `shown` are of no interest.
#[cfg(target_os = "linux")]
pub(super) fn watch(preparing: &Preparing<'_>, shown: Vec<PathBuf>) -> Result<Asked, Refusal> {
    /// What a session can have the worker keep, in bytes.
    const MOST_NOTED: usize = 8 << 20;

    let (asked, mut room) = (Asked::default(), MOST_NOTED);
    let noted = asked.clone();
    preparing.watch(move |path: PathBuf, access: Access| {
        let (mut noted, is_plain) = (lock(&noted), path.iter().all(|name| name != ".."));
        if !(is_plain && shown.iter().any(|shown| path.starts_with(shown)))
            && noted.get(&path) < Some(&access)
            && room > 0
        {
            room = room.saturating_sub(path.as_os_str().len() + size_of::<PathBuf>());
            noted.insert(path, access);
        }
    })?;
    Ok(asked)
}

impl Pupil {
    /// The lines for a profile. Blocks.
    pub(super) fn report(&self, session: &Session) -> String {
        let fs_cache = FsCache::new(&HostFiles);
        let teacher = GrantSuggester {
            plan: &session.plan,
            workspace: &session.workspace,
            caller: &session.caller,
            places: &self.places,
            fs_cache: &fs_cache,
        };
        let Suggestions { grants, withheld } =
            teacher.lesson(std::mem::take(&mut lock(&self.asked)));
        let paths = |wanted: Access| {
            grants
                .iter()
                .filter(|(_, access)| **access == wanted)
                .map(|(path, _)| session.caller.show(path))
                .collect()
        };
        let mut hosts: Vec<String> =
            session.worth_mentioning().iter().map(|refused| refused.rule.to_string()).collect();
        hosts.dedup();
        let lines =
            table("files", [("read", paths(Access::Read)), ("write", paths(Access::Write))])
                + &table("network", [("allow", hosts)]);
        let secrets = if withheld > 0 {
            format!("\n# left out: {withheld} that may hold secrets, or run outside")
        } else {
            String::new()
        };
        match lines.is_empty() {
            true => format!("the session missed nothing that a profile should give it{secrets}"),
            false => format!(
                "these lines in a profile would allow what the session asked for; none has been granted{lines}{secrets}"
            ),
        }
    }
}

fn table<const N: usize>(name: &str, keys: [(&str, Vec<String>); N]) -> String {
    let line = |(key, values): &(&str, Vec<String>)| {
        let quoted: Vec<String> = values
            .iter()
            .take(MOST_PROPOSED)
            .map(|value| serde_json::json!(value).to_string())
            .collect();
        let more = values
            .len()
            .checked_sub(MOST_PROPOSED + 1)
            .map(|more| format!("  # and {} more", more + 1));
        format!("\n{key} = [{}]{}", quoted.join(", "), more.unwrap_or_default())
    };
    let lines: String = keys.iter().filter(|(_, values)| !values.is_empty()).map(line).collect();
    if lines.is_empty() { lines } else { format!("\n[{name}]{lines}") }
}
