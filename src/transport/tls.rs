//! A target's TLS settings: whom it trusts, and its client certificate.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustls::client::danger::ServerCertVerifier;
use rustls::client::{Resumption, WebPkiServerVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use crate::model::Replica;
use crate::os::{crypto_provider, read_text_file};

const PEM_LIMIT: u64 = 1 << 20;
/// A target has one server name, and rustls keeps eight tickets for each.
const SESSIONS_KEPT: usize = 32;

/// `None` if none of the replica's URLs is https: plain HTTP must work on a machine that has no certificates at all.
pub fn client_config(replica: &Replica) -> Result<Option<ClientConfig>, String> {
    let tls = &replica.target.tls;
    let builder = ClientConfig::builder_with_provider(crypto_provider()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?;
    let verifier = match &tls.ca_file {
        Some(path) => trusting(certificates(path)?)
            .map_err(|error| format!("{} holds a certificate that cannot be used: {error}", path.display()))?,
        None if replica.urls().all(|url| url.scheme() == "http") => return Ok(None),
        None => system_verifier()?,
    };
    // This is how rustls takes any verifier that it has not built itself, the platform's too.
    let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
    let mut config = match &tls.identity_files {
        None => builder.with_no_client_auth(),
        Some((cert, key)) => {
            let unusable = || {
                format!("{} and {} must hold a PEM certificate and its unencrypted key", cert.display(), key.display())
            };
            let private = PrivateKeyDer::from_pem_slice(pem(key)?.as_bytes()).map_err(|_| unusable())?;
            builder.with_client_auth_cert(certificates(cert)?, private).map_err(|_| unusable())?
        }
    };
    config.resumption = Resumption::in_memory_sessions(SESSIONS_KEPT);
    Ok(Some(config))
}

/// The same settings, offering these protocols.
pub fn offering(config: &ClientConfig, protocols: &[&str]) -> ClientConfig {
    let mut config = config.clone();
    config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
    config
}

fn pem(path: &Path) -> Result<String, String> {
    read_text_file(path, PEM_LIMIT).map_err(|error| error.to_string())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let found = CertificateDer::pem_slice_iter(pem(path)?.as_bytes()).collect::<Result<Vec<_>, _>>();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| format!("{} holds no PEM certificate", path.display()))
}

fn trusting(authorities: Vec<CertificateDer<'static>>) -> anyhow::Result<Arc<dyn ServerCertVerifier>> {
    let mut roots = RootCertStore::empty();
    authorities.into_iter().try_for_each(|certificate| roots.add(certificate))?;
    Ok(WebPkiServerVerifier::builder_with_provider(roots.into(), crypto_provider()).build()?)
}

/// The system's authorities, read once however many targets there are.
fn system_verifier() -> Result<Arc<dyn ServerCertVerifier>, String> {
    static SHARED: OnceLock<Arc<dyn ServerCertVerifier>> = OnceLock::new();
    if let Some(shared) = SHARED.get() {
        return Ok(shared.clone());
    }
    let verifier = rustls_platform_verifier::Verifier::new(crypto_provider())
        .map_err(|error| format!("{error}; install ca-certificates, or set the target's ca_file"))?;
    Ok(SHARED.get_or_init(|| Arc::new(verifier)).clone())
}
