//! What the self-test tries. `profiles/self-test.toml` has the scripts, and says what each field means.

use std::sync::LazyLock;

use pinfold_sandbox::IS_MACOS_BACK_END;
use serde::Deserialize;

pub(super) static FILE: LazyLock<File> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../../../profiles/self-test.toml"))
        .expect("the built-in self-test is valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    pub(super) set_up: String,
    pub(super) policy: String,
    trial: Vec<Trial>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Trial {
    pub(super) id: String,
    pub(super) says: String,
    only_on: Option<Platform>,
    pub(super) expect: Expect,
    pub(super) script: String,
    pub(super) meanwhile: Option<String>,
    pub(super) proof: Option<String>,
    pub(super) policy: Option<String>,
    #[serde(default)]
    pub(super) with: Vec<String>,
    #[serde(default)]
    pub(super) undo: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Expect {
    Works,
    OnlyOutside,
    OnlyInside,
    Refused,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Platform {
    Linux,
    MacOs,
}

impl Trial {
    pub(super) fn is_a_promise(&self) -> bool {
        self.id.starts_with('P')
    }
}

/// Those for this platform.
pub(super) fn all() -> impl Iterator<Item = &'static Trial> {
    FILE.trial.iter().filter(|trial| match trial.only_on {
        Some(Platform::Linux) => !IS_MACOS_BACK_END,
        Some(Platform::MacOs) => cfg!(target_os = "macos"),
        None => true,
    })
}
