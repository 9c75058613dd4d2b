//! The worker's own TLS, towards a route's host: whom it trusts, and the certificate that it shows.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, OnceLock};

use pinfold_policy::network::Host;
use pinfold_sys::lock;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::authority::provider;
use crate::denial::Denial;
use crate::limits::STEP_TIMEOUT;

/// In a certificate's subject, this comes before its common name.
const COMMON_NAME: [u8; 5] = [0x06, 0x03, 0x55, 0x04, 0x03];

pub(crate) struct Tls {
    trusted: Vec<u8>,
    /// `None` if there is no authority at all.
    usual: OnceLock<Option<Arc<Verifier>>>,
    /// Each of these registries has further authorities, which vouch for no other host.
    registries: Mutex<HashMap<Host, Option<Arc<Verifier>>>>,
}

impl Tls {
    /// `trusted` has the authorities, in PEM.
    pub(crate) fn new(trusted: Vec<u8>) -> Self {
        Self { trusted, usual: OnceLock::new(), registries: Mutex::default() }
    }

    /// Also trusts the `authorities`, in PEM, for this host.
    pub(crate) fn trust_for(&self, host: &Host, authorities: &[u8]) {
        let mut registries = lock(&self.registries);
        if !registries.contains_key(host) {
            registries.insert(host.clone(), Verifier::of(&[&self.trusted, authorities]));
        }
    }

    /// `identity` has a client's certificates and its key, in PEM.
    pub(crate) async fn secure(
        &self,
        stream: TcpStream,
        host: &Host,
        identity: Option<&str>,
    ) -> Result<TlsStream<TcpStream>, Denial> {
        let of_a_registry = lock(&self.registries).get(host).cloned();
        let usual = || self.usual.get_or_init(|| Verifier::of(&[&self.trusted])).clone();
        let handshake = async {
            let unknown = || io::Error::other(Error::from(CertificateError::UnknownIssuer));
            let verifier = of_a_registry.unwrap_or_else(usual).ok_or_else(unknown)?;
            let connector = TlsConnector::from(Arc::new(config(verifier, identity)?));
            let name = match host {
                Host::Name(name) => {
                    ServerName::try_from(name.to_string()).map_err(io::Error::other)?
                }
                Host::Address(address) => ServerName::from(*address),
            };
            tokio::time::timeout(STEP_TIMEOUT, connector.connect(name, stream)).await?
        };
        handshake.await.map_err(|error| {
            let fix = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                Some(Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::Other(_))) => {
                    ". The user can name its authority, or its own certificate, in SSL_CERT_FILE or in their own tool's settings"
                }
                _ => "",
            };
            Denial::unreachable(format!("no TLS with {host}: {error}{fix}"))
        })
    }
}

/// Says why a client's certificates and key, in PEM, cannot be used.
pub fn check_identity(pem: &str) -> io::Result<()> {
    let (chain, key) = read_identity(pem)?;
    rustls::sign::CertifiedKey::from_der(chain, key, &provider())
        .map(drop)
        .map_err(io::Error::other)
}

fn read_identity(pem: &str) -> io::Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
    let chain = CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect();
    let key = PrivateKeyDer::from_pem_slice(pem.as_bytes());
    Ok((chain, key.map_err(|_| io::Error::other("no private key in PEM was found"))?))
}

fn config(verifier: Arc<Verifier>, identity: Option<&str>) -> io::Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    match identity.map(read_identity).transpose()? {
        Some((chain, key)) => builder.with_client_auth_cert(chain, key).map_err(io::Error::other),
        None => Ok(builder.with_no_client_auth()),
    }
}

/// The usual checks, and as OpenSSL does, also a server whose own certificate is among the trusted ones.
#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl Verifier {
    fn of(bundles: &[&[u8]]) -> Option<Arc<Self>> {
        let trusted: Vec<_> =
            bundles.iter().flat_map(|pem| CertificateDer::pem_slice_iter(pem).flatten()).collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build();
        Some(Arc::new(Self { usual: usual.ok()?, trusted }))
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        status: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let error = match self.usual.verify_server_cert(own, intermediates, name, status, now) {
            Err(Error::InvalidCertificate(error)) if self.trusted.contains(own) => error,
            outcome => return outcome,
        };
        // `openssl req -x509` marks its certificate as an authority's. The dates are checked before either of these.
        let is_only_self_signed = match &error {
            CertificateError::Other(other) => {
                other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
            }
            other => matches!(other, CertificateError::NotValidForNameContext { .. }),
        };
        if !is_only_self_signed {
            return Err(error.into());
        }
        verify_server_name(&ParsedCertificate::try_from(own)?, name)
            .or_else(|error| has_only_this_common_name(own, name).then_some(()).ok_or(error))
            .map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

/// A certificate that lists no names goes by its common name.
fn has_only_this_common_name(certificate: &CertificateDer<'_>, name: &ServerName<'_>) -> bool {
    let Ok(certificate) = webpki::EndEntityCert::try_from(certificate) else { return false };
    let name = name.to_str();
    // After the field's id come the type of its text, its length, and the text.
    let is_the_name = |field: &[u8]| match field.strip_prefix(&COMMON_NAME) {
        Some([_, length, text @ ..]) => {
            usize::from(*length) == name.len() && text.eq_ignore_ascii_case(name.as_bytes())
        }
        _ => false,
    };
    certificate.valid_dns_names().next().is_none()
        && certificate.subject().windows(COMMON_NAME.len() + 2 + name.len()).any(is_the_name)
}
