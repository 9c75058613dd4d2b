//! Certificate authorities: the company's, and for a session with routes, the worker's own.

use std::path::{Path, PathBuf};

use pinfold_policy::secrets::certificates;
use pinfold_policy::{Caller, FsCache, Origin, Refusal, SUPPLIED, Variables, View};
use pinfold_tools::Authority;

use crate::settings::Settings;

pub(crate) const ORIGIN: Origin = Origin::Automatic("the certificate authorities that you trust");

/// Node adds this file to the authorities that it comes with, and parses it at each start. So it gets no bundle.
const NODE: &str = "NODE_EXTRA_CA_CERTS";

/// Each names a file of authorities for some programs.
pub(crate) const VARIABLES: [&str; 9] = [
    "SSL_CERT_FILE",
    NODE,
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "NIX_SSL_CERT_FILE",
];

/// On macOS, the worker keeps the authorities that the keychain trusts in this file of the state directory.
pub const KEYCHAIN_AUTHORITIES: &str = "keychain-authorities.pem";

/// These are for Debian and Alpine, for Fedora, for SUSE and for macOS.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// Gives the session its authorities, with those that its tools' settings name. Returns those that the
/// worker trusts for every route, in PEM.
pub(crate) fn add(
    view: &mut View<'_>,
    settings: &Settings<'_>,
    has_routes: bool,
    of_tools: &[Authority],
    of_git: &str,
    variables: &mut Variables,
) -> Result<Vec<u8>, Refusal> {
    let (caller, fs_cache) = (view.caller, view.fs_cache);
    let named = |name: &str| fs_cache.resolve(&caller.directory.join(settings.get(name)?)).ok();
    let mut files: Vec<PathBuf> = Vec::new();
    let mut for_node = String::new();
    if let Some(directory) = named("SSL_CERT_DIR").filter(|found| !view.is_tainted(found)) {
        view.show_if_safe(&directory.real, &ORIGIN);
        if has_routes && !directory.real.starts_with("/etc/ssl") {
            files.extend(
                fs_cache.list(&directory.real).iter().map(|(name, _)| directory.real.join(name)),
            );
        }
        variables.insert("SSL_CERT_DIR".into(), directory.real.into());
    }
    for (name, found) in VARIABLES.into_iter().filter_map(|name| Some((name, named(name)?))) {
        let mut inside = found.real.clone();
        if !view.is_system(&found.real) && !view.is_writable(&found.real) {
            inside = Path::new(SUPPLIED).join(format!("{name}.pem"));
            view.supply_certificates(&inside, &found.real, &ORIGIN);
        }
        variables.insert(name.into(), inside.into());
        if name == NODE && has_routes {
            let pem = if view.is_tainted(&found) {
                view.read_for_copy(&found.real)
            } else {
                view.read_optional(&found.real)
            };
            for_node = certificates(&pem.unwrap_or_default());
        }
        // A session must not choose whom the worker gives real credentials to.
        files.extend((!view.is_tainted(&found)).then_some(found.real));
    }
    if !has_routes {
        return Ok(Vec::new());
    }

    files.extend(system_bundle(fs_cache));
    files.sort();
    files.dedup();
    let of_the_keychain =
        fs_cache.read(&caller.state_directory().join(KEYCHAIN_AUTHORITIES)).unwrap_or_default();
    let trusted: String = files
        .iter()
        .filter_map(|file| view.read_optional(file))
        .chain([of_the_keychain.clone()])
        .map(|pem| certificates(&pem))
        .collect();
    let own = own_authority()?;
    // A tool's setting takes the place of the variables, or they take its place.
    let mut whole = own.clone() + &trusted;
    for authority in of_tools {
        if let Some(at) = &authority.at {
            view.append_to_supplied(at, own.as_bytes());
        }
        // A setting often names the system's own bundle.
        if !trusted.ends_with(&authority.pem) {
            whole.push_str(&authority.pem);
        }
    }
    // GIT_SSL_CAINFO wins over `http.sslCAInfo`.
    whole.push_str(of_git);
    let bundle = Path::new(SUPPLIED).join("authorities.pem");
    view.supply(&bundle, whole, &ORIGIN);
    variables.extend(VARIABLES.map(|name| (name.into(), bundle.clone().into())));
    // These settings do not pass, and outside they give Node the system's authorities.
    let options = settings.get("NODE_OPTIONS").unwrap_or_default();
    let uses_the_systems = settings.get("NODE_USE_SYSTEM_CA").is_some()
        || ["--use-system-ca", "--use-openssl-ca"].iter().any(|it| options.contains(it));
    if !uses_the_systems {
        let further = Path::new(SUPPLIED).join("further-authorities.pem");
        view.supply(&further, own + &for_node + &certificates(&of_the_keychain), &ORIGIN);
        variables.insert(NODE.into(), further.into());
    }
    Ok(trusted.into())
}

fn system_bundle(fs_cache: &FsCache<'_>) -> Option<PathBuf> {
    SYSTEM_BUNDLES.iter().find_map(|path| Some(fs_cache.resolve(Path::new(path)).ok()?.real))
}

/// The system's file of authorities, and those that the caller's variables name, if each has a certificate.
pub fn files_of_authorities(caller: &Caller, fs_cache: &FsCache<'_>) -> Vec<PathBuf> {
    let named =
        VARIABLES.iter().filter_map(|name| Some(caller.directory.join(caller.variable(name)?)));
    let mut files: Vec<PathBuf> = named.chain(system_bundle(fs_cache)).collect();
    files.sort();
    files.dedup();
    files.retain(|file| fs_cache.read(file).is_ok_and(|pem| !certificates(&pem).is_empty()));
    files
}

/// The certificate of the worker's own authority, in PEM.
pub(crate) fn own_authority() -> Result<String, Refusal> {
    pinfold_egress::authority_certificate().map_err(|error| {
        Refusal::new(
            format!("cannot make a certificate authority: {error}"),
            "check that this machine can give random numbers",
        )
    })
}
