//! Which of the caller's variables a session gets.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::profile::Profile;
use crate::secrets::looks_like_credential;
use crate::{Caller, Refusal, Variables, printable};

const LOADER_PREFIXES: [&str; 6] =
    ["LD_", "DYLD_", "GCONV_PATH", "GLIBC_TUNABLES", "NODE_OPTIONS", "BASH_ENV"];

/// Why a variable is not passed unless it is asked for deliberately.
pub fn objection(name: &str) -> Option<&'static str> {
    if looks_like_credential(name) {
        Some("looks like a credential")
    } else if steers_a_loader(name) {
        Some("decides what code programs load")
    } else {
        None
    }
}

pub fn steers_a_loader(name: &str) -> bool {
    LOADER_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

pub(crate) fn is_name(name: &str) -> bool {
    let fits = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
    !name.is_empty() && name.chars().all(fits)
}

/// The session's variables: what the profile allows, then `--env`, then `--secret-env`.
/// The `brokered` ones never pass, whoever asks.
pub fn select(
    caller: &Caller,
    profile: &Profile,
    env: &[&OsStr],
    secret_env: &[&OsStr],
    brokered: &[&str],
) -> Result<Variables, Refusal> {
    let mut required = profile.each(|file| &file.env.require);
    if let Some((name, origin)) =
        required.find(|(name, _)| caller.variable(name.as_str()).is_none())
    {
        let name = name.as_str();
        return Err(Refusal::new(
            format!("{origin} needs {name}, which is not set"),
            format!("export {name} first"),
        ));
    }
    let mut chosen = Variables::new();
    for (name, value) in &caller.variables {
        let Some(text) = name.to_str().filter(|name| !brokered.contains(name)) else { continue };
        let passes = profile.each(|file| &file.env.pass).any(|(rule, _)| rule.matches(text));
        let secret = profile.each(|file| &file.env.secret).any(|(rule, _)| rule.matches(text));
        if secret || (passes && objection(text).is_none()) {
            chosen.insert(name.clone(), value.clone());
        }
    }
    for ((name, value), _) in profile.each(|file| &file.env.set) {
        chosen.insert(name.as_str().into(), value.into());
    }
    for request in env {
        let (name, value) = split(request, "--env")?;
        if let Some(why) = objection(name) {
            return Err(Refusal::new(
                format!("--env will not pass {name}: it {why}"),
                format!("to give it to the session all the same, use --secret-env {name}"),
            ));
        }
        let value = value.or_else(|| caller.variables.get(OsStr::new(name)).cloned());
        chosen.extend(value.map(|value| (name.into(), value)));
    }
    for request in secret_env {
        let (name, value) = secret(request, caller, brokered)?;
        chosen.insert(name.into(), value);
    }
    for (name, origin) in profile.each(|file| &file.env.decisive) {
        let name = name.as_str();
        if caller.variable(name).is_some() && !chosen.contains_key(OsStr::new(name)) {
            return Err(Refusal::new(
                format!(
                    "{name} chooses where the agent sends your work, and {origin} does not broker that"
                ),
                format!("unset it; or pass it with --env {name}, and allow its host"),
            ));
        }
    }
    Ok(chosen)
}

fn secret<'a>(
    request: &'a OsStr,
    caller: &Caller,
    brokered: &[&str],
) -> Result<(&'a str, OsString), Refusal> {
    let (name, written) = split(request, "--secret-env")?;
    let (why, fix) = match caller.variables.get(OsStr::new(name)) {
        _ if written.is_some() => (
            "other users can read a value on the command line",
            format!("export {name}, and use --secret-env {name}"),
        ),
        _ if brokered.contains(&name) => (
            "this profile brokers it, so the session gets a stand-in",
            "leave the option out: the stand-in works in its place".into(),
        ),
        None => ("it is not set", format!("export {name} first")),
        Some(value) => return Ok((name, value.clone())),
    };
    Err(Refusal::new(format!("--secret-env will not pass {name}: {why}"), fix))
}

/// Splits `NAME` or `NAME=VALUE`.
fn split<'a>(request: &'a OsStr, option: &str) -> Result<(&'a str, Option<OsString>), Refusal> {
    let mut parts = request.as_bytes().splitn(2, |&byte| byte == b'=');
    let name = parts.next().unwrap_or_default();
    let value = parts.next().map(|value| OsStr::from_bytes(value).to_owned());
    match str::from_utf8(name) {
        Ok(name) if is_name(name) => Ok((name, value)),
        _ => Err(Refusal::new(
            format!("`{}` is not a variable's name", printable(&String::from_utf8_lossy(name))),
            format!("write {option} NAME, with letters, digits and underscores"),
        )),
    }
}
