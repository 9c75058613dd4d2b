//! Each kind of file, read as its tool reads it and written again without comments or secrets.

pub(crate) mod bundler;
pub(crate) mod cargo;
mod go;
mod maven;
mod mercurial;
pub(crate) mod npm;
mod pip;
mod properties;
mod script;
pub(crate) mod uv;
pub(crate) mod yarn;

use pinfold_policy::profile::SettingsFormat;
use pinfold_policy::registries::WITHHELD;

use crate::reader::Reader;
use crate::text::Unusable;
use crate::tree::{Node, toml, yaml};

pub(crate) fn copy(
    format: SettingsFormat,
    reader: &mut Reader<'_, '_, '_>,
    text: &str,
) -> Result<String, Unusable> {
    Ok(match format {
        SettingsFormat::Bundler => yaml::write(&bundler::clean(reader, yaml::parse(text)?)),
        SettingsFormat::Cargo => toml::write(&cargo::clean(reader, toml::parse(text)?)),
        SettingsFormat::Go => go::copy(reader, text),
        SettingsFormat::GradleScript => script::copy(reader, text, "//")?,
        SettingsFormat::Maven => maven::copy(reader, text)?,
        SettingsFormat::Mercurial => mercurial::copy(reader, text),
        SettingsFormat::Npm => npm::copy(reader, text),
        SettingsFormat::Pip => pip::copy(reader, text),
        SettingsFormat::Properties => properties::copy(reader, text),
        SettingsFormat::Rustup => {
            let mut settings = toml::parse(text)?.cleaned(reader);
            // After each install it would try to replace its own program, which is read-only.
            settings.set("auto_self_update", Node::Text("disable".into()));
            toml::write(&settings)
        }
        SettingsFormat::Shell => script::copy(reader, text, "#")?,
        SettingsFormat::Toml => toml::write(&toml::parse(text)?.cleaned(reader)),
        SettingsFormat::Uv => toml::write(&uv::clean(reader, toml::parse(text)?)),
        SettingsFormat::Yaml => yaml::write(&yaml::parse(text)?.cleaned(reader)),
        SettingsFormat::Yarn => yaml::write(&yarn::clean(reader, yaml::parse(text)?)),
        SettingsFormat::YarnClassic => yarn::copy_classic(reader, text),
    })
}

/// What a session finds in the place of a file that cannot be copied. With no file at all, the tool would
/// go to its public registry.
pub(crate) fn dead_end(format: SettingsFormat, why: &str) -> String {
    let sentence = format!("pinfold could not copy this file: {why}");
    match format {
        SettingsFormat::Bundler => format!("---\nBUNDLE_MIRROR__ALL: \"{WITHHELD}\"\n"),
        SettingsFormat::Go => format!("GOPROXY={WITHHELD}\n"),
        SettingsFormat::Npm => format!("registry={WITHHELD}\n"),
        SettingsFormat::Pip => format!("[global]\nindex-url = {WITHHELD}\n"),
        SettingsFormat::Properties => format!("# {sentence}\n"),
        SettingsFormat::Shell => format!("echo '{sentence}' >&2\n"),
        SettingsFormat::Yaml => format!(":sources:\n- {WITHHELD}\nregistry: {WITHHELD}\n"),
        SettingsFormat::YarnClassic => format!("registry \"{WITHHELD}\"\n"),
        // These tools stop at a line that they cannot read, and show it.
        SettingsFormat::Cargo
        | SettingsFormat::GradleScript
        | SettingsFormat::Maven
        | SettingsFormat::Mercurial
        | SettingsFormat::Rustup
        | SettingsFormat::Toml
        | SettingsFormat::Uv
        | SettingsFormat::Yarn => sentence + "\n",
    }
}
