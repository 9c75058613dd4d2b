//! The certificate authority under which the worker ends TLS for a route's host.
//!
//! Its key exists only in this process's memory, and only sessions are told to trust it.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, LazyLock, Mutex};

use pinfold_policy::network::Host;
use pinfold_sys::lock;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;

static AUTHORITY: LazyLock<Result<CertifiedIssuer<'static, KeyPair>, rcgen::Error>> =
    LazyLock::new(|| {
        let mut parameters = named("pinfold: this user's sessions only", Vec::new())?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        CertifiedIssuer::self_signed(parameters, KeyPair::generate()?)
    });

static SERVERS: Mutex<BTreeMap<Host, Arc<ServerConfig>>> = Mutex::new(BTreeMap::new());

/// Returns the certificate in PEM.
pub fn authority_certificate() -> io::Result<String> {
    Ok(authority()?.pem())
}

pub(crate) fn server_config(host: &Host) -> io::Result<Arc<ServerConfig>> {
    if let Some(config) = lock(&SERVERS).get(host) {
        return Ok(config.clone());
    }
    let key = KeyPair::generate().map_err(io::Error::other)?;
    let name = host.to_string().trim_matches(['[', ']']).to_owned();
    let mut parameters = named("pinfold", vec![name]).map_err(io::Error::other)?;
    parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    // Python insists on it.
    parameters.use_authority_key_identifier_extension = true;
    let certificate = parameters.signed_by(&key, authority()?).map_err(io::Error::other)?;
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_no_client_auth()
        .with_single_cert(
            vec![certificate.into()],
            PrivateKeyDer::Pkcs8(key.serialize_der().into()),
        )
        .map_err(io::Error::other)?;
    config.alpn_protocols = vec![b"http/1.1".into()];
    let config = Arc::new(config);
    lock(&SERVERS).insert(host.clone(), config.clone());
    Ok(config)
}

pub(crate) fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

fn authority() -> io::Result<&'static CertifiedIssuer<'static, KeyPair>> {
    AUTHORITY.as_ref().map_err(|error| io::Error::other(error.to_string()))
}

fn named(common_name: &str, hosts: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
    let mut parameters = CertificateParams::new(hosts)?;
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    Ok(parameters)
}
