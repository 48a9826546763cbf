//! Targets behind TLS: what is timed apart, client certificates, and servers that offer only HTTP/2.

use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};

use crate::fixture::*;
use crate::scripted::tls_file;
use crate::support::{Server, run};

/// A TLS front that passes bytes on to a plain server. It ends when dropped.
pub struct Front {
    pub url: String,
    _runtime: tokio::runtime::Runtime,
}

#[derive(Clone, Copy, Default)]
pub struct Manner {
    handshake_delay: Duration,
    wants_certificate: bool,
    /// It then answers by itself.
    only_http2: bool,
}

impl Front {
    pub fn of(server: &Server, manner: Manner) -> Self {
        #[expect(deprecated, reason = "it is the provider that the program uses")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(PemObject::from_pem_file(tls_file("ca")).unwrap()).unwrap();
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let clients = if manner.wants_certificate { clients } else { clients.allow_unauthenticated() };
        let (cert, key) = (PemObject::from_pem_file(tls_file("cert")), PemObject::from_pem_file(tls_file("key")));
        let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let config = config.with_client_cert_verifier(clients.build().unwrap());
        let mut config = config.with_single_cert(vec![cert.unwrap()], key.unwrap()).unwrap();
        config.alpn_protocols = vec![if manner.only_http2 { "h2" } else { "http/1.1" }.into()];

        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let (acceptor, behind) = (tokio_rustls::TlsAcceptor::from(Arc::new(config)), server.url.replace("http://", ""));
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(socket, acceptor.clone(), behind.clone(), manner));
            }
        });
        Self { url, _runtime: runtime }
    }
}

async fn serve(socket: TcpStream, acceptor: tokio_rustls::TlsAcceptor, behind: String, manner: Manner) -> Option<()> {
    socket.set_nodelay(true).ok()?;
    tokio::time::sleep(manner.handshake_delay).await;
    let mut stream = acceptor.accept(socket).await.ok()?;
    if manner.only_http2 {
        let events =
            "data: {\"choices\":[{\"delta\":{\"content\":\"Two\"},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n";
        let routes = axum::Router::new().fallback(async move || ([("content-type", "text/event-stream")], events));
        let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
        return server.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)).await.ok();
    }
    tokio::io::copy_bidirectional(&mut stream, &mut TcpStream::connect(behind).await.ok()?).await.ok().map(drop)
}

fn once(front: &Front, target_keys: &str, flags: &[&str]) -> Value {
    let (folder, url, ca) = (Folder::new(), &front.url, tls_file("ca"));
    let target = format!("[targets.t]\nurl = '{url}'\nca_file = '{ca}'\nbackend = 'vllm'\nmodel = 'simulated-model'");
    let config = folder.write("c.toml", &format!("{target}\n{target_keys}"));
    run(&[&["probe", "--config", &config, "--once", "--format", "json"], flags].concat()).json()["requests"][0].take()
}

#[test]
fn a_slow_handshake_is_no_part_of_ttft_for_text_or_a_websocket() {
    let server = simulator(&["--rtf", "0.001"]);
    let front = Front::of(&server, Manner { handshake_delay: Duration::from_millis(800), ..Manner::default() });
    for flags in [&["--workload", "json-flat"][..], &["--websocket"]] {
        let record = once(&front, "", flags);
        assert!(record["tls_handshake_seconds"].as_f64() > Some(0.7) && record["connect_seconds"].is_f64(), "{record}");
        assert_near(&record["ttft_seconds"], 0.0, 0.6);
    }
}

#[test]
fn a_client_certificate_is_shown_and_its_lack_is_a_tls_failure() {
    let server = simulator(&[]);
    let front = Front::of(&server, Manner { wants_certificate: true, ..Manner::default() });
    let identity = format!("cert_file = '{}'\nkey_file = '{}'", tls_file("cert"), tls_file("key"));
    assert_eq!(once(&front, &identity, &["--workload", "json-flat"])["conformance"], "valid");
    assert_eq!(once(&front, "", &["--workload", "json-flat"])["outcome"], "tls");
}

#[test]
fn a_server_that_offers_only_http2_is_probed() {
    let front = Front::of(&simulator(&[]), Manner { only_http2: true, ..Manner::default() });
    assert_eq!(once(&front, "", &["--workload", "text"])["text"], "Two");
}
