//! The managed hook through which Claude asks before every tool call.

use std::path::{Path, PathBuf};
use std::time::Duration;

use pinfold_policy::profile::Claude;
use pinfold_policy::{Origin, Refusal, Variables, View};
use semver::Version;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Object, merge};

const MANAGED: &str = "/etc/claude-code";

/// Claude merges these in the order of their names, after the administrator's main file.
const DROP_IN: &str = "managed-settings.d/zzz-pinfold.json";

/// This release added `onFailure`. An older one makes the call if the hook crashes or is killed.
const FIRST_TO_FAIL_CLOSED: Version = Version::new(2, 1, 295);

/// A project's `env` could use each to change the hook, or which managed settings are read.
const PINNED: [&str; 10] = [
    "BASH_ENV",
    "ENV",
    "GCONV_PATH",
    "LD_AUDIT",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "CLAUDE_CODE_SHELL_PREFIX",
    "CLAUDE_CODE_MANAGED_SETTINGS_PATH",
    "CLAUDE_CODE_REMOTE_SETTINGS_PATH",
    "CLAUDE_CODE_MOCK_REMOTE_SETTINGS",
];

pub(crate) struct Hook<'a> {
    /// In the session.
    pub(crate) program: &'a Path,
    /// Longer than it ever waits by itself.
    pub(crate) timeout: Duration,
    /// Tools that the model is not to be offered.
    pub(crate) absent: Vec<String>,
    pub(crate) command_timeout: Option<Duration>,
}

impl Hook<'_> {
    /// Adds it beside the administrator's settings. The profile's own hooks become managed ones, since no
    /// other runs: one could change a call's input after the call was judged.
    pub(crate) fn install(
        &self,
        profile: &Claude,
        variables: &Variables,
        view: &mut View<'_>,
    ) -> Result<(), Refusal> {
        check_that_files_count(profile, view)?;
        let origin = Origin::Automatic("the manifest's gate");
        // With `args`, no shell runs it.
        let hook = json!({ "type": "command", "command": self.program, "args": [], "timeout": self.timeout.as_secs(), "onFailure": "block" });
        let own = |name: &str| {
            variables
                .get(std::ffi::OsStr::new(name))
                .map(|value| value.to_string_lossy())
                .unwrap_or_default()
        };
        let mut env: Object =
            PINNED.iter().map(|name| ((*name).into(), own(name).into())).collect();
        // `@path` in a prompt, and a command in a skill, would come to no hook.
        env.insert("CLAUDE_CODE_DISABLE_ATTACHMENTS".into(), "1".into());
        if let Some(longest) = self.command_timeout {
            env.extend(
                ["BASH_DEFAULT_TIMEOUT_MS", "BASH_MAX_TIMEOUT_MS"]
                    .map(|name| (name.into(), longest.as_millis().to_string().into())),
            );
            env.insert("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS".into(), "1".into());
        }
        let mut hooks = json!(profile.hooks).as_object().cloned().unwrap_or_default();
        merge(
            &mut hooks,
            ["PreToolUse", "SessionStart"]
                .map(|event| (event.into(), json!([{ "hooks": [hook] }])))
                .into_iter()
                .collect(),
        );
        let settings = json!({
            "disableAllHooks": false, "allowManagedHooksOnly": true, "disableSkillShellExecution": true,
            "hooks": hooks, "env": env,
            "permissions": { "deny": self.absent },
        });
        view.add_system_file(&Path::new(MANAGED).join(DROP_IN), settings.to_string(), &origin);
        // Claude's copy of the server-managed settings, which an earlier session could have written.
        view.supply(&view.caller.home.join(".claude/remote-settings.json"), "{}", &origin);
        Ok(())
    }
}

/// Nothing is known of the hooks of another major version.
pub(crate) fn check_version(version: Option<&str>) -> Result<(), Refusal> {
    let first = FIRST_TO_FAIL_CLOSED;
    match version.and_then(|version| Version::parse(version).ok()) {
        Some(version) if version >= first && version.major == first.major => Ok(()),
        Some(version) => Err(Refusal::new(
            format!(
                "a manifest cannot be enforced: Claude {version} is not known to stop a call when its hook fails"
            ),
            format!("install Claude {first}, or a later {}.x", first.major),
        )),
        None => Err(Refusal::new(
            "a manifest cannot be enforced: Claude's version cannot be learnt",
            "check that `claude --version` prints it, and use a profile that extends `claude`",
        )),
    }
}

/// A helper's settings take the place of every file's.
fn check_that_files_count(profile: &Claude, view: &View<'_>) -> Result<(), Refusal> {
    let files = ["managed-settings.json", "managed-settings.d/*.json"]
        .map(|name| view.fs_cache.expand(&Path::new(MANAGED).join(name)));
    let written = files
        .iter()
        .flatten()
        .flat_map(|file| crate::object(&view.fs_cache.read(file).unwrap_or_default()))
        .map(|(key, _)| key);
    match written
        .chain(profile.managed_settings.keys().cloned())
        .any(|key| key.starts_with("policyHelper"))
    {
        true => Err(Refusal::new(
            "a manifest cannot be enforced: Claude's managed settings name a policyHelper",
            "ask your administrator to use files instead",
        )),
        false => Ok(()),
    }
}

/// What Claude gives the hook.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Input {
    hook_event_name: String,
    source: String,
    /// The conversation's.
    pub(crate) session_id: Option<String>,
    pub(crate) cwd: PathBuf,
    pub(crate) tool_name: String,
    pub(crate) tool_input: Value,
}

impl Input {
    pub(crate) fn is_start(&self) -> bool {
        self.hook_event_name == "SessionStart"
    }

    /// Whether its conversation begins here, with nothing said.
    pub(crate) fn is_new(&self) -> bool {
        self.is_start() && ["startup", "clear"].contains(&self.source.as_str())
    }
}

/// What the hook prints. The model is told the reason of a denial.
pub(crate) fn output(allowed: bool, reason: &str) -> Value {
    let decision = if allowed { "allow" } else { "deny" };
    json!({ "hookSpecificOutput": { "hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason } })
}
