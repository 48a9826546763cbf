//! Checks a server's chain of certificates once for a burst of connections.
//!
//! A chain with a P-384 signature costs as much CPU as a hundred tokens. Each handshake still proves that the server
//! holds the certificate's key.

use std::sync::{Arc, Mutex, PoisonError};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, Error, SignatureScheme};

#[derive(Debug)]
pub struct OnceASecond {
    inner: Arc<dyn ServerCertVerifier>,
    last_accepted: Mutex<Option<Question>>,
}

/// All that a verdict depends on. Certificates tell time in whole seconds.
#[derive(Debug, PartialEq)]
struct Question {
    chain: Vec<Vec<u8>>,
    name: ServerName<'static>,
    ocsp: Vec<u8>,
    second: u64,
}

impl OnceASecond {
    pub fn new(inner: Arc<dyn ServerCertVerifier>) -> Self {
        Self { inner, last_accepted: Mutex::default() }
    }
}

impl ServerCertVerifier for OnceASecond {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let chain = [certificate].into_iter().chain(intermediates).map(|der| der.to_vec()).collect();
        let question = Some(Question { chain, name: name.to_owned(), ocsp: ocsp.into(), second: now.as_secs() });
        let mut last_accepted = self.last_accepted.lock().unwrap_or_else(PoisonError::into_inner);
        if *last_accepted != question {
            self.inner.verify_server_cert(certificate, intermediates, name, ocsp, now)?;
            *last_accepted = question;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.inner.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.inner.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.inner.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use rustls::pki_types::pem::PemObject;

    #[test]
    fn an_accepted_chain_vouches_for_no_other_name_time_or_chain() {
        let [ca, cert] =
            [include_str!("../../tests/fixtures/tls/ca.pem"), include_str!("../../tests/fixtures/tls/cert.pem")]
                .map(|pem| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap());
        let verifier = OnceASecond::new(super::super::tls::trusting(vec![ca.clone()]).unwrap());
        let accepts = |certificate, name: &str, time| {
            verifier.verify_server_cert(certificate, &[], &name.try_into().unwrap(), &[], time).is_ok()
        };
        let (now, long_ago) = (UnixTime::now(), UnixTime::since_unix_epoch(Duration::ZERO));
        for (certificate, name, time) in
            [(&cert, "example.org", now), (&cert, "localhost", long_ago), (&ca, "localhost", now)]
        {
            assert!(accepts(&cert, "localhost", now));
            assert!(!accepts(certificate, name, time) && !accepts(certificate, name, time));
        }
    }
}
