//! The user's `config.toml`: settings that belong to no one session.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};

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
    #[serde(deserialize_with = "with_its_unit")]
    pub keep: Span,
    /// Past this, the oldest sessions go sooner.
    #[serde(deserialize_with = "with_its_unit")]
    pub total: Size,
    /// The most that one transcript holds.
    #[serde(deserialize_with = "with_its_unit")]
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
    #[serde(deserialize_with = "with_its_unit")]
    pub keep: Span,
    /// Past this, the oldest go sooner. No one session's take more.
    #[serde(deserialize_with = "with_its_unit")]
    pub total: Size,
}

impl Default for CheckpointRetention {
    fn default() -> Self {
        Self { keep: Retention::default().keep, total: Size(20 << 30) }
    }
}

/// A bare number counts seconds or bytes. Whoever writes a small one means days or gigabytes, and would lose their records.
fn with_its_unit<'de, D: Deserializer<'de>, T: DeserializeOwned>(from: D) -> Result<T, D::Error> {
    const SMALLEST_BARE: f64 = 3600.0;

    let value = toml::Value::deserialize(from)?;
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    if text.trim().parse().is_ok_and(|number: f64| number > 0.0 && number < SMALLEST_BARE) {
        return Err(D::Error::custom(format!("give {text} its unit, as in \"30d\" or \"20G\"")));
    }
    value.try_into().map_err(|error: toml::de::Error| D::Error::custom(error.message()))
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
