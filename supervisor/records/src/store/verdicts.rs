//! What `doctor --claude` found, kept for each version of Claude.

use std::fs;

use pinfold_policy::Refusal;
use pinfold_protocol::Check;
use serde_json::{Value, json};

use super::Store;

const DIRECTORY: &str = "claude-verdicts.v1";
const LARGEST: u64 = 1 << 20;

impl Store {
    pub fn save_verdict(
        &self,
        version: &str,
        program_sha256: Option<&str>,
        checks: &[Check],
    ) -> Result<(), Refusal> {
        let name: String = version
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || ".-".contains(*c))
            .take(64)
            .collect();
        let verdict = json!({
            "version": version, "program_sha256": program_sha256, "time": pinfold_audit::now(),
            "ok": checks.iter().all(|check| check.ok), "checks": checks,
        });
        let directory = self.directory.join(DIRECTORY);
        let saved = fs::create_dir_all(&directory).and_then(|()| {
            fs::write(directory.join(format!("{name}.json")), format!("{verdict:#}\n"))
        });
        saved.map_err(|error| self.refusal(error))
    }

    /// What the user should hear, unless the Claude with this hash has been checked and has passed.
    /// The hash is at hand, where the version would have to be asked for.
    pub fn doubt_about(&self, program_sha256: Option<&str>) -> Option<String> {
        let files = fs::read_dir(self.directory.join(DIRECTORY)).into_iter().flatten().flatten();
        let mut verdicts = files.filter_map(|file| {
            serde_json::from_slice::<Value>(&crate::file::read_at_most(&file.path(), LARGEST).ok()?)
                .ok()
        });
        let what =
            match verdicts.find(|verdict| verdict["program_sha256"].as_str() == program_sha256) {
                Some(verdict) if verdict["ok"] == true => return None,
                Some(_) => "does not do all that headless sessions rely on",
                None => "has not been checked for what headless sessions rely on",
            };
        Some(format!("this version of Claude {what}\n  run: pinfold doctor --claude"))
    }
}
