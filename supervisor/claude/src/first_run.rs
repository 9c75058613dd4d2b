//! The private home's `.claude.json`, prepared so that Claude asks nothing that the user has
//! already answered. Whether to trust a folder stays theirs to say: here, outside, or in `trusted_roots`.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::time::Duration;

use pinfold_sys::Directory;
use serde_json::Value;

use crate::{Object, edit, extend_list};

const FILE: &str = ".claude.json";
const LARGEST: u64 = 64 << 20;

/// The servers that were put there by us, so that one that the user has removed goes away.
const CARRIED: &str = "pinfoldCarriedServers";

const PREFERENCES: [&str; 9] = [
    "autoCompactEnabled",
    "bypassPermissionsModeAccepted",
    "diffTool",
    "editorMode",
    "hasAcknowledgedCostThreshold",
    "oauthAccount",
    "preferredNotifChannel",
    "theme",
    "verbose",
];

const PROJECT_ANSWERS: [&str; 5] = [
    "allowedTools",
    "disabledMcpServers",
    "disabledMcpjsonServers",
    "enabledMcpjsonServers",
    "hasClaudeMdExternalIncludesApproved",
];

const TRUSTED: &str = "hasTrustDialogAccepted";

/// Marks trust that came from `trusted_roots`, and so lasts only while that says so.
const VOUCHED: &str = "pinfoldVouched";

/// On Claude's screen while it asks.
pub(crate) const TRUST_PROMPT: &str = "Yes, I trust this folder";

/// Claude's own lock is a directory. A session can hold it for ever, so we wait only this long.
const LOCK: &str = ".claude.json.lock";
const PATIENCE: (u32, Duration) = (100, Duration::from_millis(5));

/// With nothing of the user's, it is for a tier.
pub(crate) struct FirstRun(pub(crate) Option<Own>);

pub(crate) struct Own {
    preferences: Object,
    workspace: String,
    answers: Object,
    trusted: bool,
    /// The user's, then the project's.
    servers: [Object; 2],
}

impl Own {
    pub(crate) fn new(state: &Value, workspace: &Path, servers: [Object; 2]) -> Self {
        let pick = |from: &Value, keys: &[&str]| -> Object {
            keys.iter().filter_map(|&key| Some((key.into(), from.get(key)?.clone()))).collect()
        };
        let workspace = workspace.to_string_lossy().into_owned();
        let project = &state["projects"][&workspace];
        let (preferences, answers) = (pick(state, &PREFERENCES), pick(project, &PROJECT_ANSWERS));
        Self { preferences, answers, trusted: project[TRUSTED] == true, workspace, servers }
    }
}

impl FirstRun {
    /// `home` is the private home, where an earlier session may have left anything at all.
    /// Returns whether Claude will take the workspace for trusted.
    pub(crate) fn apply(
        &self,
        home: &Directory,
        stand_in_key: Option<&str>,
        vouched: bool,
    ) -> io::Result<bool> {
        let plan = || {
            let earlier = read(home);
            let mut state = earlier.clone().unwrap_or_default();
            // Claude gives these variables to all that it starts, whichever settings it was told to load.
            state.remove("env");
            self.0.iter().for_each(|own| own.prepare(&mut state, stand_in_key, vouched));
            (earlier, state)
        };
        let (earlier, mut state) = plan();
        if earlier.as_ref() != Some(&state) {
            let _lock = Lock::take(home);
            let (name, earlier);
            (name, (earlier, state)) = (OsStr::new(FILE), plan());
            // What cannot be read may still be someone's work.
            if earlier.is_none()
                && let Some(found) = home.stat(name)?
            {
                home.rename(
                    name,
                    home,
                    OsStr::new(&format!(
                        "{FILE}.pinfold-moved-{}-{}",
                        found.st_ino, found.st_ctime
                    )),
                )?;
            }
            home.replace(name, &serde_json::to_vec(&state)?, 0o600)?;
        }
        Ok(self.0.as_ref().is_none_or(|own| state["projects"][&own.workspace][TRUSTED] == true))
    }
}

impl Own {
    pub(crate) fn prepare(&self, state: &mut Object, stand_in_key: Option<&str>, vouched: bool) {
        state.insert("hasCompletedOnboarding".into(), true.into());
        state.extend(self.preferences.clone());
        if let Some(key) = stand_in_key {
            // Claude knows a key by its last 20 characters.
            let end = key.get(key.len().saturating_sub(20)..).unwrap_or(key);
            edit(state, "customApiKeyResponses", |keys| {
                extend_list(keys, "approved", [end.into()])
            });
        }
        let [user_servers, project_servers] = self.servers.clone();
        replace_servers(state, user_servers);
        edit(state, "projects", |projects| {
            edit(projects, &self.workspace, |project| {
                for (key, answer) in self.answers.clone() {
                    project.entry(key).or_insert(answer);
                }
                if project.remove(VOUCHED).is_some() {
                    project.remove(TRUSTED);
                }
                project.extend(self.trusted.then(|| (TRUSTED.into(), true.into())));
                if vouched && project.get(TRUSTED).is_none_or(|answer| answer != true) {
                    project.extend([TRUSTED, VOUCHED].map(|key| (key.into(), true.into())));
                }
                replace_servers(project, project_servers);
            });
        });
    }
}

/// `None` if there is something that cannot be understood.
fn read(home: &Directory) -> Option<Object> {
    match home.read(OsStr::new(FILE), LARGEST) {
        Ok(bytes) if bytes.is_empty() => Some(Object::new()),
        Ok(bytes) => crate::json::parse_object(&bytes),
        Err(error) => (error.kind() == io::ErrorKind::NotFound).then(Object::new),
    }
}

struct Lock<'a>(&'a Directory);

impl<'a> Lock<'a> {
    fn take(home: &'a Directory) -> Option<Self> {
        let is_taken = |_: &u32| {
            home.create_directory(OsStr::new(LOCK), 0o700)
                .inspect_err(|_| std::thread::sleep(PATIENCE.1))
                .is_ok()
        };
        (0..PATIENCE.0).find(is_taken).map(|_| Self(home))
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        // Claude takes over a lock that has gone stale.
        let _ = rustix::fs::unlinkat(self.0, LOCK, rustix::fs::AtFlags::REMOVEDIR);
    }
}

fn replace_servers(scope: &mut Object, servers: Object) {
    let earlier =
        scope.insert(CARRIED.into(), servers.keys().cloned().collect()).unwrap_or_default();
    edit(scope, "mcpServers", |all| {
        all.retain(|name, _| {
            !earlier.as_array().is_some_and(|names| names.iter().any(|n| n == name))
        });
        all.extend(servers);
    });
}
