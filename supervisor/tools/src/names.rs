//! What a setting is for, by its name. Tools spell one name in many ways, so only its letters count.

use pinfold_policy::secret_files::is_secret_name;
use pinfold_policy::secrets::may_be_secret;

const REGISTRIES: [&str; 10] = [
    "registry",
    "registryserver",
    "index",
    "indexurl",
    "findlinks",
    "goproxy",
    "sources",
    "distserver",
    "repourl",
    "mirror",
];

const AUTHORITIES: [&str; 5] = ["cafile", "cafilepath", "cainfo", "cacert", "cacerts"];

const CLIENT_CERTIFICATES: [&str; 4] = ["certfile", "certfilepath", "clientcert", "otp"];

/// Caches, and the places that a tool installs to.
const PLACES: [&str; 11] = [
    "cache",
    "dir",
    "folder",
    "globalconfig",
    "gobin",
    "gopath",
    "home",
    "localrepository",
    "logfile",
    "prefix",
    "tmp",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Meaning {
    Registry,
    Authorities,
    Proxy,
    Place,
    Secret,
    Other,
}

pub(crate) fn meaning(name: &str) -> Meaning {
    let lower = name.to_ascii_lowercase();
    let letters: String = lower.chars().filter(char::is_ascii_alphabetic).collect();
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| letters.ends_with(ending));
    let last_word = lower.rsplit(['_', '-', '.']).next().unwrap_or_default();
    if ends_with(&REGISTRIES) || lower.starts_with("bundle_mirror__") {
        Meaning::Registry
    } else if ends_with(&CLIENT_CERTIFICATES) {
        Meaning::Secret
    } else if ends_with(&AUTHORITIES) || last_word == "cert" {
        Meaning::Authorities
    } else if letters != "gonoproxy" && is_a_proxy(&letters) {
        Meaning::Proxy
    // `GOPRIVATE` and the like hold names, and a private key has `key` in its name too.
    } else if may_be_secret(&lower.replace("private", ""), "") || is_secret_name(name) {
        Meaning::Secret
    } else if ends_with(&PLACES) {
        Meaning::Place
    } else {
        Meaning::Other
    }
}

fn is_a_proxy(letters: &str) -> bool {
    ["proxy", "proxyhost", "proxyhosts", "proxyport", "proxyuser"]
        .iter()
        .any(|ending| letters.ends_with(ending))
}

/// A name as it is spelt within a variable's.
pub(crate) fn in_a_variable(name: &str) -> String {
    name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

#[cfg(test)]
mod tests {
    use super::{Meaning, meaning};

    #[test]
    fn each_tools_spelling_is_understood() {
        for (expected, names) in [
            (
                Meaning::Registry,
                "@private-keys:registry npmRegistryServer UV_INDEX GOPROXY :sources",
            ),
            (Meaning::Authorities, "cafile httpsCaFilePath cert BUNDLE_SSL_CA_CERT"),
            (Meaning::Proxy, "https-proxy noproxy httpProxy systemProp.https.proxyHost"),
            (Meaning::Place, "cache UV_CACHE_DIR localRepository GOMODCACHE"),
            (Meaning::Secret, "_auth npmAuthIdent client-cert gpr.key passphrase private-key"),
            (Meaning::Other, "GOPRIVATE GONOPROXY init-author-name ignore-scripts authenticate"),
        ] {
            for name in names.split(' ') {
                assert_eq!(meaning(name), expected, "{name}");
            }
        }
    }
}
