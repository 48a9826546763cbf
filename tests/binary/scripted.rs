//! A server that plays scripted bytes at scripted times, and remembers what it was asked.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustls::pki_types::pem::PemObject;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

/// Milliseconds after the request, and what is written then.
pub type Writes = Vec<(u64, Vec<u8>)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Clean,
    /// The connection closes inside the body.
    Cut,
    /// The connection stays open.
    Hang,
}

#[derive(Clone)]
pub struct Script {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub writes: Writes,
    pub ending: Ending,
}

impl Script {
    pub fn of(content_type: &str, writes: Writes) -> Self {
        Self { status: 200, headers: vec![("content-type", content_type.into())], writes, ending: Ending::Clean }
    }

    pub fn events(writes: Writes) -> Self {
        Self::of("text/event-stream", writes)
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self { status, ..Self::of("application/json", vec![(0, body.to_string().into())]) }
    }

    pub fn ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}

#[derive(Clone, Debug)]
pub struct Asked {
    /// Such as `GET /v1/models`.
    pub line: String,
    /// With their names in lower case.
    pub headers: Vec<String>,
    /// A body that is not JSON is a text.
    pub body: Value,
}

pub struct Scripted {
    pub url: String,
    asked: Arc<Mutex<Vec<Asked>>>,
}

impl Scripted {
    /// A request with no script gets 404.
    pub fn start(answer: impl Fn(&Asked) -> Option<Script> + Send + Sync + 'static) -> Self {
        Self::listen(None, answer)
    }

    /// Plays one script to every POST, over TLS with a certificate from [`tls_file`]'s `ca`.
    pub fn posts_over_tls(script: Script) -> Self {
        #[expect(deprecated, reason = "it is the provider that the program uses")]
        let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let (cert, key) = (PemObject::from_pem_file(tls_file("cert")), PemObject::from_pem_file(tls_file("key")));
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![cert.unwrap()], key.unwrap()).unwrap();
        Self::listen(Some(config.into()), move |asked| asked.line.starts_with("POST").then(|| script.clone()))
    }

    fn listen(
        tls: Option<Arc<ServerConfig>>,
        answer: impl Fn(&Asked) -> Option<Script> + Send + Sync + 'static,
    ) -> Self {
        let (listener, scheme) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), if tls.is_some() { "https" } else { "http" });
        let server = Self { url: format!("{scheme}://{}", listener.local_addr().unwrap()), asked: Arc::default() };
        let (answer, log) = (Arc::new(answer), server.asked.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (answer, log, tls) = (answer.clone(), log.clone(), tls.clone());
                std::thread::spawn(move || {
                    stream.set_nodelay(true)?;
                    let mut stream: Box<dyn Duplex> = match tls {
                        Some(config) => Box::new(StreamOwned::new(ServerConnection::new(config).unwrap(), stream)),
                        None => Box::new(stream),
                    };
                    let asked = read(&mut stream)?;
                    log.lock().unwrap().push(asked.clone());
                    play(
                        stream,
                        &answer(&asked).unwrap_or_else(|| Script::json(404, json!({ "error": "no such route" }))),
                    )
                });
            }
        });
        server
    }

    /// Plays one script to every POST.
    pub fn posts(script: Script) -> Self {
        Self::start(move |asked| asked.line.starts_with("POST").then(|| script.clone()))
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.asked.lock().unwrap().clone()
    }
}

trait Duplex: Read + Write {}

impl<T: Read + Write> Duplex for T {}

pub fn tls_file(name: &str) -> String {
    format!("{}/tests/fixtures/tls/{name}.pem", env!("CARGO_MANIFEST_DIR"))
}

fn read(stream: impl Read) -> std::io::Result<Asked> {
    let mut reader = BufReader::new(stream);
    let mut head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let line = head.next().ok_or(std::io::ErrorKind::UnexpectedEof)?.trim_end_matches(" HTTP/1.1").to_owned();
    let headers: Vec<String> = head.collect();
    let mut body =
        vec![0; headers.iter().find_map(|header| header.strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok(Asked {
        line,
        headers,
        body: serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into()),
    })
}

fn play(mut stream: impl Duplex, script: &Script) -> std::io::Result<()> {
    let start = Instant::now();
    let headers: String = script.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    stream.write_all(
        format!("HTTP/1.1 {} X\r\nconnection: close\r\ntransfer-encoding: chunked\r\n{headers}\r\n", script.status)
            .as_bytes(),
    )?;
    for (at, bytes) in script.writes.iter().filter(|(_, bytes)| !bytes.is_empty()) {
        std::thread::sleep(Duration::from_millis(*at).saturating_sub(start.elapsed()));
        stream.write_all(&[format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())?;
    }
    match script.ending {
        Ending::Clean => stream.write_all(b"0\r\n\r\n"),
        Ending::Cut => Ok(()),
        Ending::Hang => stream.read(&mut [0]).map(drop),
    }
}

pub const DONE: &str = "data: [DONE]\n\n";

pub fn event(payload: Value) -> String {
    format!("data: {payload}\n\n")
}

pub fn delta(delta: Value) -> String {
    event(json!({ "id": "c1", "choices": [{ "index": 0, "delta": delta, "finish_reason": null }] }))
}

pub fn content(text: &str) -> String {
    delta(json!({ "content": text }))
}

pub fn finish(reason: &str) -> String {
    event(json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }] }))
}

pub fn usage(tokens: u32) -> String {
    event(json!({ "choices": [], "usage": { "prompt_tokens": 9, "completion_tokens": tokens } }))
}

pub fn at_once(parts: &[&str]) -> Writes {
    vec![(0, parts.concat().into())]
}
