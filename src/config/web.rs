//! Prometheus's web-config file: TLS, client certificates and basic auth.
//!
//! A key that is not understood is an error, since ignoring it could leave a door open.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::http::{HeaderName, HeaderValue};
use figment::Figment;
use figment::providers::Serialized;
use figment::value::Dict;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde::Deserialize;

use super::ConfigError;
use super::document::{Syntax, parse};
use super::error::{Key, Origin};
use super::values::Text;
use crate::model::{Access, Secret};
use crate::os::{crypto_provider, read_text_file};

const FILE_LIMIT: u64 = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Raw {
    tls_server_config: Option<RawTls>,
    http_server_config: Option<RawHttp>,
    basic_auth_users: Option<BTreeMap<String, Text>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RawTls {
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    client_auth_type: Option<String>,
    client_ca_file: Option<PathBuf>,
    min_version: Option<String>,
    max_version: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RawHttp {
    headers: BTreeMap<String, Text>,
    /// Accepted, but only HTTP/1.1 is ever offered.
    #[serde(rename = "http2")]
    _http2: bool,
}

pub fn read_web_config(path: &Path) -> Result<Access, ConfigError> {
    let text = read_text_file(path, FILE_LIMIT).map_err(|error| ConfigError(error.to_string()))?;
    let written: Dict = parse(path, &text, Syntax::Yaml)?;
    let origin = Origin { file: Some((path.into(), text)), ..Origin::default() };
    let at = origin.root();
    let raw: Raw = Figment::from(Serialized::defaults(written)).extract().map_err(|error| at.refused(&error))?;
    let user = |(name, hash): (String, Text)| match hash.0.parse::<bcrypt::HashParts>() {
        Ok(_) => Ok((name, Secret::new(&hash.0))),
        Err(_) => {
            Err(at.field("basic_auth_users").field(&name).invalid("must be a bcrypt hash, as from `htpasswd -nB`"))
        }
    };
    let header = |(name, value): (String, Text)| {
        let header = HeaderName::try_from(&name).ok().zip(HeaderValue::try_from(value.0).ok());
        header.ok_or_else(|| {
            at.field("http_server_config").field("headers").field(&name).invalid("is not a valid header")
        })
    };
    Ok(Access {
        tls: raw.tls_server_config.map(|raw| tls(&raw, &at.field("tls_server_config"))).transpose()?,
        users: raw.basic_auth_users.into_iter().flatten().map(user).collect::<Result<_, _>>()?,
        headers: raw
            .http_server_config
            .into_iter()
            .flat_map(|http| http.headers)
            .map(header)
            .collect::<Result<_, _>>()?,
        files: origin.also_read.take().into_iter().chain([path.into()]).collect(),
    })
}

fn tls(raw: &RawTls, at: &Key<'_>) -> Result<Arc<ServerConfig>, ConfigError> {
    let read = |field, file: &Option<PathBuf>| {
        at.read(field, file.as_ref().ok_or_else(|| at.invalid(format!("it needs {field}")))?, FILE_LIMIT)
    };
    let certificates = |field, file| {
        let found = CertificateDer::pem_slice_iter(read(field, file)?.1.as_bytes()).collect::<Result<Vec<_>, _>>();
        found.ok().filter(|found| !found.is_empty()).ok_or_else(|| at.field(field).invalid("holds no PEM certificate"))
    };
    let versions: &[_] = match (raw.min_version.as_deref(), raw.max_version.as_deref()) {
        (Some("TLS13"), None | Some("TLS13")) => &[&rustls::version::TLS13],
        (None | Some("TLS10" | "TLS11" | "TLS12"), Some("TLS12")) => &[&rustls::version::TLS12],
        (None | Some("TLS10" | "TLS11" | "TLS12"), None | Some("TLS13")) => rustls::DEFAULT_VERSIONS,
        _ => return Err(at.invalid("min_version and max_version must allow TLS12 or TLS13")),
    };
    let builder = ServerConfig::builder_with_provider(crypto_provider()).with_protocol_versions(versions);
    let builder = builder.map_err(|error| at.invalid(error))?;
    let verifier = match raw.client_auth_type.as_deref() {
        None | Some("NoClientCert") if raw.client_ca_file.is_none() => WebPkiClientVerifier::no_client_auth(),
        Some(kind @ ("RequireAndVerifyClientCert" | "VerifyClientCertIfGiven")) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates("client_ca_file", &raw.client_ca_file)?);
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), crypto_provider());
            let verifier = if kind == "VerifyClientCertIfGiven" { verifier.allow_unauthenticated() } else { verifier };
            verifier.build().map_err(|error| at.field("client_ca_file").invalid(error))?
        }
        _ => return Err(at.field("client_auth_type").invalid("with client_ca_file it must be RequireAndVerifyClientCert or VerifyClientCertIfGiven, and else NoClientCert")),
    };
    let key = PrivateKeyDer::from_pem_slice(read("key_file", &raw.key_file)?.1.as_bytes());
    let key = key.map_err(|_| at.field("key_file").invalid("holds no unencrypted PEM key"))?;
    let config =
        builder.with_client_cert_verifier(verifier).with_single_cert(certificates("cert_file", &raw.cert_file)?, key);
    config.map(Arc::new).map_err(|error| at.invalid(format!("cert_file and key_file cannot be used: {error}")))
}
