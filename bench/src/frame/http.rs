//! A small keep-alive HTTP/1.1 client, which costs less than the servers that it measures.

use std::{ops::Range, time::SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use ring::hmac;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{KEY, Server, Socket, item::append};

pub struct Client {
    /// The time of connecting, for the date header. A run is far shorter than the skew that servers allow.
    pub date: String,
    signer: hmac::Key,
    host: String,
    socket: Socket,
    output: Vec<u8>,
    input: Vec<u8>,
    chunks: Vec<u8>,
}

pub struct Response<'a> {
    pub status: u16,
    pub head: &'a [u8],
    pub body: &'a [u8],
}

impl<'a> Response<'a> {
    pub fn header(&self, name: &str) -> Option<&'a str> {
        let mut headers = str::from_utf8(self.head).ok()?.lines().filter_map(|line| line.split_once(':'));
        headers.find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    pub fn expect(self, statuses: &[u16]) -> Result<Response<'a>> {
        ensure!(statuses.contains(&self.status), "status {}: {}", self.status, String::from_utf8_lossy(self.body));
        Ok(self)
    }

    pub fn contains(&self, text: &[u8]) -> bool {
        // Preparing a search for a long text would cost more than the request.
        let start = &text[..text.len().min(8)];
        memchr::memmem::find_iter(self.body, start).any(|at| self.body[at..].starts_with(text))
    }

    /// The number that follows each `marker` in a JSON body.
    pub fn numbers_after(&self, marker: &str) -> Result<Vec<f64>> {
        let number = |at: usize| {
            let mut words = self.body[at + marker.len()..].split(|byte| b" \n:,[]}".contains(byte));
            let word = str::from_utf8(words.find(|word| !word.is_empty()).unwrap_or_default())?;
            word.parse().with_context(|| format!("{word:?} is not a number"))
        };
        memchr::memmem::find_iter(self.body, marker).map(number).collect()
    }
}

impl Client {
    pub async fn connect(server: &Server) -> Result<Client> {
        Ok(Client {
            date: httpdate::fmt_http_date(SystemTime::now()),
            signer: hmac::Key::new(hmac::HMAC_SHA256, &STANDARD.decode(KEY)?),
            host: format!("127.0.0.1:{}", server.port),
            socket: server.connect().await?,
            output: Vec::new(),
            input: Vec::new(),
            chunks: Vec::new(),
        })
    }

    /// The base64 HMAC-SHA256 of `text` under the account key.
    pub fn sign(&self, text: &[u8]) -> String {
        STANDARD.encode(hmac::sign(&self.signer, text))
    }

    /// Sends a request, with the client's date as `x-ms-date`.
    pub async fn send<'h>(
        &mut self,
        method: &str,
        path: &str,
        headers: impl IntoIterator<Item = &'h (&'h str, &'h str)>,
        body: &[u8],
    ) -> Result<Response<'_>> {
        let out = &mut self.output;
        out.clear();
        append(out, &[method, " ", path, " HTTP/1.1\r\nHost: ", &self.host, "\r\nx-ms-date: ", &self.date, "\r\n"]);
        headers.into_iter().for_each(|(name, value)| append(out, &[name, ": ", value, "\r\n"]));
        if method != "GET" {
            append(out, &["Content-Length: ", itoa::Buffer::new().format(body.len()), "\r\n"]);
        }
        out.extend_from_slice(b"\r\n");
        out.extend_from_slice(body);
        self.socket.write_all(out).await?;
        self.socket.flush().await?;
        self.receive().await
    }

    /// As it came over the wire.
    pub fn last_reply(&self) -> &[u8] {
        &self.input
    }

    async fn receive(&mut self) -> Result<Response<'_>> {
        self.input.clear();
        let (status, head_bytes, body_bytes) = loop {
            self.fill(self.input.len() + 1).await?;
            if let Some(head) = parse_head(&self.input)? {
                break head;
            }
        };
        let body = if let Some(bytes) = body_bytes {
            self.fill(head_bytes + bytes).await?;
            &self.input[head_bytes..]
        } else {
            self.chunks.clear();
            let mut chunk = self.chunk(head_bytes).await?;
            while !chunk.is_empty() {
                self.chunks.extend_from_slice(&self.input[chunk.clone()]);
                chunk = self.chunk(chunk.end + 2).await?;
            }
            &self.chunks
        };
        Ok(Response { status, head: &self.input[..head_bytes], body })
    }

    async fn chunk(&mut self, at: usize) -> Result<Range<usize>> {
        loop {
            let parsed = httparse::parse_chunk_size(&self.input[at..]).map_err(|_| anyhow!("bad chunk size"))?;
            if let httparse::Status::Complete((skipped, bytes)) = parsed {
                let chunk = at + skipped..at + skipped + bytes as usize;
                self.fill(chunk.end + 2).await?;
                return Ok(chunk);
            }
            self.fill(self.input.len() + 1).await?;
        }
    }

    async fn fill(&mut self, bytes: usize) -> Result<()> {
        while self.input.len() < bytes {
            self.input.reserve(4096);
            ensure!(self.socket.read_buf(&mut self.input).await? > 0, "the server closed the connection");
        }
        Ok(())
    }
}

/// The status, the length of the head, and that of the body unless it comes in chunks.
fn parse_head(input: &[u8]) -> Result<Option<(u16, usize, Option<usize>)>> {
    let mut headers = [const { std::mem::MaybeUninit::uninit() }; 64];
    let mut response = httparse::Response::new(&mut []);
    let parsed =
        httparse::ParserConfig::default().parse_response_with_uninit_headers(&mut response, input, &mut headers);
    let httparse::Status::Complete(head_bytes) = parsed? else { return Ok(None) };
    let mut body_bytes = Some(0);
    for header in response.headers {
        if header.name.eq_ignore_ascii_case("content-length") {
            body_bytes = Some(str::from_utf8(header.value)?.parse()?);
        } else if header.name.eq_ignore_ascii_case("transfer-encoding") {
            body_bytes = None;
        }
    }
    Ok(Some((response.code.unwrap_or_default(), head_bytes, body_bytes)))
}
