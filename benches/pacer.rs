//! A chat server that writes each token at a known time, and records when it really did, for `end_to_end.py`.
//!
//! Each connection has its own thread, so no request waits for another. One port takes both plain HTTP and TLS.
//! `GET /truth` returns the record and resets it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use clap::Parser;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};

const TLS_HANDSHAKE: u8 = 0x16;

#[derive(Parser)]
struct Options {
    #[arg(long)]
    listen: SocketAddr,
    #[arg(long)]
    ttft_ms: u32,
    #[arg(long)]
    itl_ms: u32,
}

#[derive(Default, serde::Serialize)]
struct Truth {
    requests: u64,
    tokens: u64,
    ttft_sum_ms: f64,
    tpot_sum_ms: f64,
}

struct Pacer {
    options: Options,
    tls: Arc<rustls::ServerConfig>,
    truth: Mutex<Truth>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    #[expect(deprecated, reason = "it is the provider that the program uses")]
    let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let mut tls = builder.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(
        vec![CertificateDer::from_pem_slice(include_bytes!("../tests/fixtures/tls/cert.pem"))?],
        PrivateKeyDer::from_pem_slice(include_bytes!("../tests/fixtures/tls/key.pem"))?,
    )?;
    tls.alpn_protocols = vec![b"http/1.1".into()];
    let pacer = Arc::new(Pacer { options: Options::parse(), tls: tls.into(), truth: Mutex::default() });
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind(pacer.options.listen)?;
    // The usual backlog of 128 would add a retransmission of one second to a burst of connections.
    let listener = socket.listen(16_384)?;
    eprintln!("listening on http://{}", listener.local_addr()?);
    loop {
        let (socket, pacer) = (listener.accept().await?.0.into_std()?, pacer.clone());
        std::thread::Builder::new().stack_size(256 << 10).spawn(move || pacer.accept(socket))?;
    }
}

impl Pacer {
    fn accept(&self, socket: TcpStream) -> io::Result<()> {
        let mut first = [0];
        socket.set_nonblocking(false)?;
        socket.set_nodelay(true)?;
        socket.peek(&mut first)?;
        if first != [TLS_HANDSHAKE] {
            return self.serve(socket);
        }
        let tls = rustls::ServerConnection::new(self.tls.clone()).map_err(io::Error::other)?;
        self.serve(rustls::StreamOwned::new(tls, socket))
    }

    fn serve(&self, stream: impl Read + Write) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        while let Some((path, body)) = read_request(&mut stream)? {
            let (status, reply) = match path.as_str() {
                "/v1/chat/completions" => {
                    self.stream(stream.get_mut(), Instant::now(), &serde_json::from_slice(&body)?)?;
                    continue;
                }
                "/v1/models" => ("200 OK", json!({"data": [{"id": "simulated-model", "owned_by": "vllm"}]})),
                "/truth" => {
                    ("200 OK", json!(std::mem::take(&mut *self.truth.lock().unwrap_or_else(PoisonError::into_inner))))
                }
                _ => ("404 Not Found", json!({"error": {"message": "no such route"}})),
            };
            let reply = reply.to_string();
            let head =
                format!("HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {}", reply.len());
            stream.get_mut().write_all(format!("{head}\r\n\r\n{reply}").as_bytes())?;
        }
        Ok(())
    }

    /// The answer is always an object with the one string `text`.
    fn stream(&self, out: &mut impl Write, received: Instant, request: &Value) -> io::Result<()> {
        let limit = ["max_completion_tokens", "max_tokens"].iter().find_map(|key| request[key].as_u64());
        let tokens = limit.unwrap_or(64).clamp(2, 100_000) as u32;
        out.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")?;
        let [open, word, close] = [(r#"{\"text\":\""#, "null"), (" word", "null"), (r#"\"}"#, r#""stop""#)]
            .map(|(text, finish)| event(&format!(r#"[{{"index":0,"delta":{{"content":"{text}"}},"logprobs":null,"finish_reason":{finish},"token_ids":null}}]"#)));
        let (mut first, mut last) = (None, received);
        for index in 0..tokens {
            let due = received + Duration::from_millis((self.options.ttft_ms + self.options.itl_ms * index).into());
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            last = Instant::now();
            let token = match first {
                None => &open,
                Some(_) if index + 1 == tokens => &close,
                Some(_) => &word,
            };
            first.get_or_insert(last);
            out.write_all(token.as_bytes())?;
        }
        let (first, mut truth) = (first.unwrap_or(last), self.truth.lock().unwrap_or_else(PoisonError::into_inner));
        truth.requests += 1;
        truth.tokens += u64::from(tokens);
        truth.ttft_sum_ms += (first - received).as_secs_f64() * 1e3;
        truth.tpot_sum_ms += (last - first).as_secs_f64() * 1e3 / f64::from(tokens - 1);
        drop(truth);
        let usage = event(&format!(
            r#"[],"usage":{{"prompt_tokens":32,"completion_tokens":{tokens},"total_tokens":{}}}"#,
            tokens + 32
        ));
        out.write_all(format!("{usage}{}0\r\n\r\n", chunk("[DONE]")).as_bytes())
    }
}

fn read_request(reader: &mut impl BufRead) -> io::Result<Option<(String, Vec<u8>)>> {
    let (mut line, mut length, mut body) = (String::new(), 0, Vec::new());
    reader.read_line(&mut line)?;
    let Some(path) = line.split(' ').nth(1).map(str::to_owned) else { return Ok(None) };
    while line.len() > 2 {
        line.clear();
        reader.read_line(&mut line)?;
        if let Some(value) = line.to_ascii_lowercase().strip_prefix("content-length:") {
            length = value.trim().parse().map_err(io::Error::other)?;
        }
    }
    reader.take(length).read_to_end(&mut body)?;
    Ok(Some((path, body)))
}

/// With the fields that vLLM sends, so that it is as long.
fn event(choices: &str) -> String {
    let fields =
        r#""id":"chatcmpl-5f1c0a9e7b3d4e62a8c4d19f0b7e2c31","object":"chat.completion.chunk","created":1798190000"#;
    chunk(&format!(r#"{{{fields},"model":"simulated-model","choices":{choices}}}"#))
}

fn chunk(data: &str) -> String {
    format!("{:x}\r\ndata: {data}\n\n\r\n", data.len() + "data: \n\n".len())
}
