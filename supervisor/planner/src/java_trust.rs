//! A trust store for Maven and Gradle that has the worker's authority.
//!
//! Java reads no variable that names a file of authorities. Without this, it could not reach a host for
//! which the worker ends TLS because some other tool has a login there.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use pinfold_policy::{Refusal, Resolved, SUPPLIED, Variables, View};
use sha1::{Digest, Sha1};

use crate::ca_bundle::{self, ORIGIN};

/// With `JAVA_TOOL_OPTIONS`, every run of Java would print a line.
const VARIABLES: [&str; 2] = ["MAVEN_OPTS", "GRADLE_OPTS"];

const BUILD_FILES: [&str; 4] = ["pom.xml", "gradlew", "build.gradle", "build.gradle.kts"];

const OPTION: &str = "-Djavax.net.ssl.trustStore";

/// A store of certificates needs a password only to be checked for damage. This is the JDK's own.
const PASSWORD: &str = "changeit";

/// In a JKS file, a certificate follows this type and four bytes of length.
const JKS_TYPE: &[u8] = b"\x00\x05X.509";

/// In a PKCS #12 file with no password, a certificate follows this identifier and two headers.
const PKCS12_TYPE: &[u8] = b"\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01";

/// Gives the session the store, if the caller builds with Java. It has the authorities that Java trusts outside,
/// which are returned in PEM, or if those cannot be read, the `usual` ones.
pub(crate) fn add(
    view: &mut View<'_>,
    usual: &[u8],
    variables: &mut Variables,
) -> Result<String, Refusal> {
    let java = uses_a_build_tool(view).then(|| find_java(view));
    let Some(java) = java.flatten() else { return Ok(String::new()) };
    let store = named_store(variables).or_else(|| {
        let home = java.real.ancestors().nth(2)?;
        let stores = ["lib/security/cacerts", "jre/lib/security/cacerts"].map(|it| home.join(it));
        stores.into_iter().find(|path| view.fs_cache.resolve(path).is_ok())
    });
    let store = store.and_then(|path| view.fs_cache.resolve(&path).ok());
    let content = store.as_ref().and_then(|found| view.read_for_copy(&found.real));
    let of_java = certificates_in(&content.unwrap_or_default());

    let mut certificates = from_pem(&ca_bundle::own_authority()?);
    if of_java.is_empty() {
        certificates.extend(from_pem(&String::from_utf8_lossy(usual)));
    }
    certificates.extend(of_java.iter().cloned());
    let at = Path::new(SUPPLIED).join("authorities.jks");
    view.supply(&at, key_store(&certificates), &ORIGIN);
    let options = format!("{OPTION}={} {OPTION}Password={PASSWORD} {OPTION}Type=jks", at.display());
    for name in VARIABLES {
        // Of two values for a property, Java takes the later.
        let value = variables.entry(name.into()).or_default();
        let separator = if value.is_empty() { "" } else { " " };
        value.push(OsString::from(format!("{separator}{options}")));
    }

    // A session must not choose whom the worker gives real credentials to.
    let is_own = store.is_some_and(|found| !view.was_ever_tainted(&found));
    Ok(of_java.iter().filter(|_| is_own).map(|der| to_pem(der)).collect())
}

/// The store is large, so a launch pays for it only where it is likely to be read.
fn uses_a_build_tool(view: &View<'_>) -> bool {
    let caller = view.caller;
    let own = [caller.home.join(".m2"), caller.directory_for("GRADLE_USER_HOME", ".gradle")];
    let mut signs = own.into_iter().chain(BUILD_FILES.map(|name| caller.directory.join(name)));
    signs.any(|path| view.fs_cache.status(&path).is_ok())
}

fn find_java(view: &View<'_>) -> Option<Resolved> {
    let named = view.caller.path_variable("JAVA_HOME").map(|home| home.join("bin"));
    let mut directories = named.into_iter().chain(view.caller.search_path());
    directories.find_map(|directory| view.fs_cache.resolve(&directory.join("java")).ok())
}

/// The store that the caller's own options name.
fn named_store(variables: &Variables) -> Option<PathBuf> {
    let names = VARIABLES.into_iter().chain(["JAVA_OPTS", "JAVA_TOOL_OPTIONS"]);
    let values = names.filter_map(|name| variables.get(&OsString::from(name))?.to_str());
    let mut words = values.flat_map(str::split_whitespace);
    words.find_map(|word| Some(word.strip_prefix(OPTION)?.strip_prefix('=')?.into()))
}

/// The certificates, in DER, that a store holds unencrypted.
fn certificates_in(store: &[u8]) -> Vec<Vec<u8>> {
    let mut found = Vec::new();
    for (kind, gap) in [(JKS_TYPE, 4), (PKCS12_TYPE, 8)] {
        for at in memchr::memmem::find_iter(store, kind) {
            let rest = store.get(at + kind.len() + gap..).unwrap_or_default();
            // A certificate is a sequence whose length takes two bytes.
            if let [0x30, 0x82, high, low, ..] = *rest {
                let length = 4 + usize::from(u16::from_be_bytes([high, low]));
                found.extend(rest.get(..length).map(Vec::from));
            }
        }
    }
    found
}

/// Writes a JKS file, which every version of Java reads.
fn key_store(certificates: &[Vec<u8>]) -> Vec<u8> {
    const MAGIC_AND_VERSION: [u8; 8] = [0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2];
    const TRUSTED_CERTIFICATE: [u8; 4] = [0, 0, 0, 2];
    const NO_DATE: [u8; 8] = [0; 8];
    const DIGEST_SALT: &[u8] = b"Mighty Aphrodite";

    let mut store = Vec::from(MAGIC_AND_VERSION);
    store.extend((certificates.len() as u32).to_be_bytes());
    for (number, certificate) in certificates.iter().enumerate() {
        let alias = number.to_string();
        store.extend(TRUSTED_CERTIFICATE);
        store.extend((alias.len() as u16).to_be_bytes());
        store.extend([alias.as_bytes(), &NO_DATE, JKS_TYPE].concat());
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend(certificate);
    }
    let password: Vec<u8> = PASSWORD.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let digest = Sha1::new().chain_update(password).chain_update(DIGEST_SALT).chain_update(&store);
    store.extend(digest.finalize());
    store
}

fn from_pem(pem: &str) -> Vec<Vec<u8>> {
    // Between the dashes are a line's label, then a body, then a label, and so on.
    let bodies = pem.split("-----").skip(2).step_by(4);
    let joined = bodies.map(|body| body.split_whitespace().collect::<String>());
    joined.filter_map(|body| BASE64_STANDARD.decode(body).ok()).collect()
}

fn to_pem(der: &[u8]) -> String {
    let body = BASE64_STANDARD.encode(der);
    format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_reads_back_and_one_that_is_cut_short_gives_what_is_whole() {
        let certificate = from_pem(&ca_bundle::own_authority().unwrap()).remove(0);
        assert_eq!(from_pem(&to_pem(&certificate)), std::slice::from_ref(&certificate));
        let store = key_store(&[certificate.clone(), certificate.clone()]);
        assert_eq!(certificates_in(&store), [certificate.clone(), certificate.clone()]);
        for length in 0..store.len() {
            assert!(certificates_in(&store[..length]).iter().all(|found| *found == certificate));
        }
    }
}
