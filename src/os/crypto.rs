//! The cryptography under TLS, for the client and the daemon's own routes alike.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

/// Also installs it as the process's default, without which reqwest panics.
pub fn crypto_provider() -> Arc<CryptoProvider> {
    CryptoProvider::get_default().cloned().unwrap_or_else(|| {
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but is small and needs only a C compiler"
        )]
        let ring = rustls::crypto::ring::default_provider();
        // An error means that another thread was first.
        let _ = ring.clone().install_default();
        Arc::new(ring)
    })
}
