//! What a session is shown in the place of a toolchain's file that may hold a secret.
//!
//! An empty file would send npm and pip to the public registry, and Maven and NuGet stop at one.

use crate::ini::{self, Line};
use crate::registries::WITHHELD;
use crate::secret_files::{has_private_key, holds_secret, line_holds_secret};
use crate::secrets::{self, has_login, looks_like_credential, without_logins};

/// Besides the registries, these decide where packages come from.
const SOURCE_SETTINGS: [&str; 4] = ["cafile", "cert", "find-links", "trusted-host"];

/// Maven and NuGet keep their logins in these elements.
const LOGIN_ELEMENTS: [&str; 5] =
    ["servers", "proxies", "packageSourceCredentials", "apikeys", "clientCertificates"];

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Cleaned {
    Unchanged,
    Copy(String),
    Nothing,
}

/// For a file that is known by its `name`, in lower case, as a place for secrets.
pub(super) fn of_secrets(name: &str, content: &[u8]) -> Cleaned {
    let (text, ..) = encoding_rs::UTF_8.decode(content);
    let copy = match name {
        "npmrc" | ".npmrc" => sources_only(ini::npm(&text)),
        "pip.conf" => sources_only(ini::pip(&text)),
        "settings.xml" => xml(&text, "settings"),
        "nuget.config" => xml(&text, "configuration"),
        // Its name is that of a file of variables, but Go cannot fetch a module without it.
        "go.env" => return of_settings(name, content),
        _ => String::new(),
    };
    if copy.as_bytes() == content {
        Cleaned::Unchanged
    } else if copy.is_empty() {
        Cleaned::Nothing
    } else {
        Cleaned::Copy(copy)
    }
}

/// For a file that only its content can tell from a harmless one.
pub(super) fn of_settings(name: &str, content: &[u8]) -> Cleaned {
    let (text, ..) = encoding_rs::UTF_8.decode(content);
    if has_private_key(&text) {
        return Cleaned::Nothing;
    }
    let holds_one = match name {
        _ if name.ends_with(".pem") => false,
        // It lists packages, whose names may look like those of secrets.
        "project.assets.json" => text.lines().any(has_login),
        _ if is_script_of_variables(name) => text.lines().any(sets_a_secret),
        _ => holds_secret(content),
    };
    if !holds_one {
        return Cleaned::Unchanged;
    }
    let mut copy = String::new();
    for line in text.lines().filter(|line| !is_comment(line)) {
        if !(is_script_of_variables(name) && sets_a_secret(line)) {
            copy.extend([&without_logins(line), "\n"]);
        }
    }
    if holds_secret(copy.as_bytes()) { Cleaned::Nothing } else { Cleaned::Copy(copy) }
}

/// Returns an installed `npmrc` or `pip.conf` with only its sources, switches and numbers.
fn sources_only(lines: Vec<Line<'_>>) -> String {
    let mut copy = String::new();
    for line in lines {
        match line {
            Line::Section(name) => copy.extend(["[", name, "]\n"]),
            Line::Setting { name, start, values } if is_source_or_plain(&name, &values) => {
                let values: Vec<String> = values.into_iter().map(without_tokens).collect();
                copy.extend([start, &values.join("\n    "), "\n"]);
            }
            Line::Setting { .. } => {}
        }
    }
    copy
}

fn is_source_or_plain(name: &str, values: &[&str]) -> bool {
    if ["registry", "index", "index-url"].iter().any(|end| name.ends_with(end)) {
        return values.iter().all(|value| value.is_empty() || value.contains("://"));
    }
    let is_login = name.starts_with("//")
        || name.contains("_auth")
        || ["otp", "username"].contains(&name)
        || looks_like_credential(name);
    let is_plain = |value: &&str| value.parse::<bool>().is_ok() || value.parse::<u16>().is_ok();
    !is_login && (SOURCE_SETTINGS.contains(&name) || values.iter().all(is_plain))
}

fn without_tokens(value: &str) -> String {
    // A path or a host's name may well hold a hash.
    let is_judged = |word: &str| word.contains("://") || !word.contains(['/', '.']);
    let value = without_logins(value);
    let words = value
        .split(' ')
        .map(|word| if is_judged(word) && secrets::holds_secret(word) { WITHHELD } else { word });
    words.collect::<Vec<_>>().join(" ")
}

pub(super) fn is_script_of_variables(name: &str) -> bool {
    matches!(name, "activate" | "activate.csh" | "activate.fish")
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with('#')
}

/// A launch reads these scripts for every environment, so the lines that set nothing are passed over.
fn sets_a_secret(line: &str) -> bool {
    (line.contains('=') || line.trim_start().starts_with("set")) && line_holds_secret(line)
}

/// Leaves out comments and logins. If a secret is still there, only the `root` element is kept.
fn xml(text: &str, root: &str) -> String {
    // The declaration may name another encoding than the copy's.
    let mut copy = without_spans(&without_spans(text, "<!--", "-->"), "<?", "?>");
    for element in LOGIN_ELEMENTS {
        copy = without_spans(&copy, &format!("<{element}>"), &format!("</{element}>"));
    }
    let copy: String = copy.split_inclusive(['\n', '<', '"']).map(without_logins).collect();
    let has_logins = LOGIN_ELEMENTS.iter().any(|element| copy.contains(&format!("</{element}")));
    let is_whole =
        copy.trim_start().starts_with('<') && copy.trim_end().ends_with(&format!("</{root}>"));
    let has_odd_value = copy.split(['<', '>']).skip(2).step_by(2).any(secrets::holds_secret);
    if is_whole && !has_logins && !has_odd_value && !holds_secret(copy.as_bytes()) {
        copy
    } else {
        format!("<{root}/>\n")
    }
}

/// A span that is never closed runs to the end.
fn without_spans(text: &str, open: &str, close: &str) -> String {
    let mut kept = String::new();
    let mut rest = text;
    while let Some((before, inside)) = rest.split_once(open) {
        kept.push_str(before);
        rest = inside.split_once(close).map_or("", |(_, after)| after);
    }
    kept + rest
}

#[cfg(test)]
mod tests {
    use super::{Cleaned, of_secrets, of_settings};

    #[test]
    fn a_copy_keeps_the_registry_and_loses_the_login() {
        let mirror = "<mirrors><mirror><url>https://example.com/</url></mirror></mirrors>";
        let maven = format!(
            "<?xml version='1.0'?><settings><!-- old --><servers><server><password>x</password>\
             </server></servers>{mirror}</settings>"
        );
        let source =
            r#"<packageSources><add key="a" value="https://example.com/"/></packageSources>"#;
        let nuget = format!(
            r#"<configuration>{}<apikeys><add key="a" value="x"/></apikeys></configuration>"#,
            source.replace("//", "//me:x@")
        );
        for (name, text, expected) in [
            ("npmrc", "registry=https://example.com/\n_auth=x", "registry=https://example.com/\n"),
            ("settings.xml", &maven, &format!("<settings>{mirror}</settings>")),
            ("settings.xml", "<settings><a.token>x</a.token></settings>", "<settings/>\n"),
            ("nuget.config", &nuget, &format!("<configuration>{source}</configuration>")),
            ("nuget.config", "x", "<configuration/>\n"),
        ] {
            assert_eq!(of_secrets(name, text.as_bytes()), Cleaned::Copy(expected.into()));
        }
        assert_eq!(of_secrets(".env", b"A=x"), Cleaned::Nothing);
        assert_eq!(of_secrets("go.env", b"GOPROXY=https://example.com"), Cleaned::Unchanged);
        assert_eq!(of_secrets(".npmrc", b""), Cleaned::Unchanged);
    }

    #[test]
    fn settings_are_changed_only_if_they_hold_a_secret() {
        assert_eq!(of_settings("activate", b"export A=1\n"), Cleaned::Unchanged);
        assert_eq!(
            of_settings("activate", b"export A=1\nexport API_TOKEN=x\n"),
            Cleaned::Copy("export A=1\n".into())
        );
        assert_eq!(of_settings("config.json", br#"{"port": 1}"#), Cleaned::Unchanged);
        assert_eq!(of_settings("config.json", br#"{"password": "x"}"#), Cleaned::Nothing);
        assert_eq!(of_settings("a.pem", b"-----BEGIN CERTIFICATE-----"), Cleaned::Unchanged);
        assert_eq!(of_settings("a.pem", b"-----BEGIN PRIVATE KEY-----"), Cleaned::Nothing);
    }
}
