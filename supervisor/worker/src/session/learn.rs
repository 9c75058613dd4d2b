//! `--learn`: noting the paths that a session asks for, and saying at its end what would allow them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use pinfold_policy::{Access, FsCache, GrantSuggester, ProtectedPaths, Refusal, Suggestions};
use pinfold_sandbox::Preparing;
use pinfold_sys::lock;
use pinfold_workspace::HostFiles;

use super::Session;

const MOST_PROPOSED: usize = 40;

/// The paths that a session has asked for.
pub(crate) struct AccessLog {
    /// Each has the most that was asked of it.
    asked: Arc<Mutex<BTreeMap<PathBuf, Access>>>,
    protected: ProtectedPaths,
}

impl AccessLog {
    #[cfg(not(all(target_os = "linux", not(feature = "macos-stand-in"))))]
    pub(crate) fn start(
        _: &Preparing<'_>,
        _: Vec<PathBuf>,
        _: ProtectedPaths,
    ) -> Result<Self, Refusal> {
        Err(Refusal::new("--learn needs seccomp", "use `pinfold why`"))
    }

    /// Call it before the session is ready. A thread of its own then hears of each path, until it ends.
    /// Those under `shown` are of no interest.
    #[cfg(all(target_os = "linux", not(feature = "macos-stand-in")))]
    pub(crate) fn start(
        preparing: &Preparing<'_>,
        shown: Vec<PathBuf>,
        protected: ProtectedPaths,
    ) -> Result<Self, Refusal> {
        /// A session can have the worker keep this many bytes.
        const MOST_NOTED: usize = 8 << 20;

        let log = Self { asked: Arc::default(), protected };
        let asked = log.asked.clone();
        let mut room = MOST_NOTED;
        preparing.watch(move |path: PathBuf, access: Access| {
            let is_shown = path.iter().all(|name| name != "..")
                && shown.iter().any(|shown| path.starts_with(shown));
            let mut asked = lock(&asked);
            if !is_shown && asked.get(&path) < Some(&access) && room > 0 {
                room = room.saturating_sub(path.as_os_str().len() + size_of::<PathBuf>());
                asked.insert(path, access);
            }
        })?;
        Ok(log)
    }

    /// The lines for a profile. Blocks.
    pub(super) fn report(&self, session: &Session) -> String {
        let fs_cache = FsCache::new(&HostFiles);
        let suggester = GrantSuggester {
            plan: &session.plan(),
            workspace: &session.workspace,
            caller: &session.caller,
            places: &self.protected,
            fs_cache: &fs_cache,
        };
        let Suggestions { grants, withheld } =
            suggester.suggest(std::mem::take(&mut lock(&self.asked)));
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
        if lines.is_empty() {
            return format!("the session missed nothing that a profile should give it{secrets}");
        }
        format!(
            "these lines in a profile would allow what the session asked for; none has been granted{lines}{secrets}"
        )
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
