//! One connection, with one request in flight. It asks as libpq does: Bind, Describe, Execute and Sync in one write.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::BytesMut;
use postgres_protocol::IsNull;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::frame::{KEY, Server, Socket};

const COPY_PIECE_BYTES: usize = 64 << 10;

pub struct Client {
    socket: Socket,
    out: BytesMut,
    input: BytesMut,
    /// The last answer's values as text, with `|` after each and a line for each row.
    rows: Vec<u8>,
    pub tag: String,
}

impl Client {
    pub async fn connect(server: &Server) -> Result<Client> {
        // PostgreSQL listens a moment before it takes sessions.
        for _ in 0..50 {
            if let Ok(client) = Client::sign_in(server).await {
                return Ok(client);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Client::sign_in(server).await
    }

    async fn sign_in(server: &Server) -> Result<Client> {
        let (out, input, rows, tag) = Default::default();
        let mut socket = server.connect_plainly().await?;
        if server.tls.is_some() {
            let mut request = BytesMut::new();
            frontend::ssl_request(&mut request);
            socket.write_all(&request).await?;
            ensure!(socket.read_u8().await? == b'S', "the server refused TLS");
        }
        let mut client = Client { socket: server.secure(socket).await?, out, input, rows, tag };
        let user = if server.role.is_orrery() { "citus" } else { "postgres" };
        frontend::startup_message([("user", user)], &mut client.out)?;
        let mut scram = ScramSha256::new(KEY.as_bytes(), ChannelBinding::unsupported());
        loop {
            match client.receive().await? {
                (b'R', step) if step[3] == 10 => {
                    frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), &mut client.out)?
                }
                (b'R', step) if step[3] == 11 => {
                    scram.update(&step[4..])?;
                    frontend::sasl_response(scram.message(), &mut client.out)?;
                }
                (b'Z', _) => return Ok(client),
                _ => {}
            }
        }
    }

    /// Connects, and prepares the one statement that [`Client::execute`] runs.
    pub async fn prepared(server: &Server, statement: &str) -> Result<Client> {
        let mut client = Client::connect(server).await?;
        frontend::parse("s", statement, [], &mut client.out)?;
        frontend::sync(&mut client.out);
        client.answer().await?;
        Ok(client)
    }

    pub async fn execute(&mut self, parameters: &[&str]) -> Result<&[u8]> {
        let text = |value: &&str, out: &mut BytesMut| {
            out.extend_from_slice(value.as_bytes());
            Ok(IsNull::No)
        };
        frontend::bind("", "s", [], parameters, text, [], &mut self.out).ok().context("cannot bind")?;
        frontend::describe(b'P', "", &mut self.out)?;
        frontend::execute("", 0, &mut self.out)?;
        frontend::sync(&mut self.out);
        self.answer().await
    }

    pub async fn query(&mut self, statements: &str) -> Result<&[u8]> {
        frontend::query(statements, &mut self.out)?;
        self.answer().await
    }

    pub async fn copy(&mut self, table: &str, csv: &[u8]) -> Result<()> {
        frontend::query(&format!("COPY {table} FROM STDIN (FORMAT csv)"), &mut self.out)?;
        ensure!(self.receive().await?.0 == b'G', "the server did not start a COPY");
        for piece in csv.chunks(COPY_PIECE_BYTES) {
            frontend::CopyData::new(piece)?.write(&mut self.out);
            self.socket.write_all_buf(&mut self.out).await?;
        }
        frontend::copy_done(&mut self.out);
        self.answer().await.map(drop)
    }

    async fn answer(&mut self) -> Result<&[u8]> {
        self.rows.clear();
        loop {
            match self.receive().await? {
                (b'Z', _) => return Ok(&self.rows),
                (b'C', tag) => self.tag.replace_range(.., str::from_utf8(&tag[..tag.len() - 1])?),
                (b'D', row) => {
                    let mut rest = &row[2..];
                    while let Some((length, after)) = rest.split_first_chunk() {
                        let (value, after) = after.split_at(i32::from_be_bytes(*length).max(0) as usize);
                        self.rows.extend_from_slice(value);
                        self.rows.push(b'|');
                        rest = after;
                    }
                    self.rows.push(b'\n');
                }
                _ => {}
            }
        }
    }

    async fn receive(&mut self) -> Result<(u8, BytesMut)> {
        self.socket.write_all_buf(&mut self.out).await?;
        self.socket.flush().await?;
        loop {
            let length =
                self.input.first_chunk().map(|[_, length @ ..]: &[u8; 5]| 1 + u32::from_be_bytes(*length) as usize);
            if let Some(length) = length.filter(|length| *length <= self.input.len()) {
                let mut message = self.input.split_to(length);
                match (message[0], message.split_off(5)) {
                    (b'E', report) => bail!("{}", String::from_utf8_lossy(&report).replace('\0', " ")),
                    message => return Ok(message),
                }
            }
            self.input.reserve(8 << 10);
            ensure!(self.socket.read_buf(&mut self.input).await? > 0, "the server closed the connection");
        }
    }
}
