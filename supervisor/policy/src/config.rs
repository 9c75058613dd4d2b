//! The user's `config.toml`: settings that belong to no one session.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;

use crate::profile::PathPattern;
use crate::{Caller, FsCache, Refusal, Size, Span, document};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub records: Retention,
    pub checkpoints: CheckpointRetention,
    claude: Unattended,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Unattended {
    trusted_roots: Vec<PathPattern>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// How long after its end a session is kept.
    pub keep: Span,
    /// Past this, the oldest sessions go sooner.
    pub total: Size,
    /// The most that one transcript holds.
    pub transcript: Size,
}

impl Default for Retention {
    fn default() -> Self {
        let keep = Span(Duration::from_secs(30 * 24 * 60 * 60));
        Self { keep, total: Size(4 << 30), transcript: Size(1 << 30) }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CheckpointRetention {
    /// How long after the last of them a session's checkpoints are kept.
    pub keep: Span,
    /// Past this, the oldest go sooner. No one session's take more.
    pub total: Size,
}

impl Default for CheckpointRetention {
    fn default() -> Self {
        Self { keep: Retention::default().keep, total: Size(20 << 30) }
    }
}

impl Config {
    /// Whether an unattended Claude may take the real path `workspace` for trusted.
    pub fn trusts(&self, workspace: &Path, caller: &Caller, fs_cache: &FsCache<'_>) -> bool {
        let mut roots = self
            .claude
            .trusted_roots
            .iter()
            .flat_map(|root| root.paths(caller, &caller.home, fs_cache));
        roots.any(|root| workspace.starts_with(fs_cache.locate(&root)))
    }

    pub fn load(caller: &Caller, fs_cache: &FsCache<'_>) -> Result<Self, Refusal> {
        let path = caller.config_directory().join("config.toml");
        let name = caller.show(&path);
        match fs_cache.read(&path) {
            Ok(bytes) => document::parse(&name, &bytes),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(Self::default())
            }
            Err(error) => Err(document::unreadable(&name, error, |error| {
                Refusal::new(
                    format!("cannot read {name}: {error}"),
                    "make it readable, or remove it",
                )
            })),
        }
    }
}
