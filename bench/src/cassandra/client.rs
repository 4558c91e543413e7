//! Just enough of the native protocol, version 4, to run prepared statements one at a time.

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::frame::{KEY, Role, Server, Socket, item::Field};

const HEADER_BYTES: usize = 9;
const LOCAL_ONE: [u8; 2] = [0, 10];

const ERROR: u8 = 0x00;
const STARTUP: u8 = 0x01;
const AUTHENTICATE: u8 = 0x03;
const QUERY: u8 = 0x07;
const PREPARE: u8 = 0x09;
const EXECUTE: u8 = 0x0a;
const BATCH: u8 = 0x0d;
const AUTH_RESPONSE: u8 = 0x0f;

/// The values for one run of a statement, already encoded.
#[derive(Default)]
pub struct Values {
    count: u16,
    bytes: Vec<u8>,
}

impl Values {
    pub fn with(mut self, value: impl AsRef<[u8]>) -> Values {
        self.count += 1;
        put_bytes(&mut self.bytes, value.as_ref());
        self
    }

    pub fn int(self, value: u64) -> Values {
        self.with((value as i32).to_be_bytes())
    }

    pub fn field(self, field: Field) -> Values {
        match field {
            Field::Bool(value) => self.with([value.into()]),
            Field::Int(value) => self.with(value.to_be_bytes()),
            Field::Float(value) => self.with(value.to_be_bytes()),
            Field::Text(value) => self.with(value),
        }
    }

    /// As they come back in a row.
    pub fn as_cells(&self) -> &[u8] {
        &self.bytes
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.count.to_be_bytes());
        out.extend(&self.bytes);
    }
}

#[derive(Default)]
pub struct Page<'a> {
    pub rows: u64,
    pub cells: &'a [u8],
    pub paging_state: Option<&'a [u8]>,
}

impl<'a> Page<'a> {
    /// One cell of each row. None may be null.
    pub fn column(&self, place: usize, columns: usize) -> Result<Vec<&'a [u8]>> {
        let mut input = Input(self.cells);
        let cells = (0..self.rows as usize * columns).map(|_| input.bytes()).collect::<Result<Vec<_>>>()?;
        Ok(cells.into_iter().skip(place).step_by(columns).collect())
    }
}

/// A connection with one prepared statement.
pub struct Client {
    socket: Socket,
    /// With its length.
    statement: Vec<u8>,
    request: Vec<u8>,
    reply: Vec<u8>,
}

impl Client {
    pub async fn connect(server: &Server, statement: &str) -> Result<Client> {
        let mut client =
            Client { socket: server.connect().await?, statement: vec![0, 0], request: Vec::new(), reply: Vec::new() };
        if server.role == Role::Floor {
            return Ok(client);
        }
        client.exchange(STARTUP, |out| out.extend(b"\0\x01\0\x0bCQL_VERSION\0\x053.0.0")).await?;
        if client.reply[4] == AUTHENTICATE {
            client.exchange(AUTH_RESPONSE, |out| put_bytes(out, format!("\0localhost\0{KEY}").as_bytes())).await?;
        }
        let mut prepared = client.exchange(PREPARE, |out| put_bytes(out, statement.as_bytes())).await?;
        prepared.int()?;
        let id = prepared.short_bytes()?;
        client.statement = [&(id.len() as u16).to_be_bytes(), id].concat();
        Ok(client)
    }

    pub async fn query(&mut self, text: &str) -> Result<()> {
        let body = |out: &mut Vec<u8>| {
            put_bytes(out, text.as_bytes());
            out.extend(LOCAL_ONE.into_iter().chain([0]));
        };
        self.exchange(QUERY, body).await.map(drop)
    }

    /// Asks for no metadata, as the Java and Go drivers do.
    pub async fn execute(&mut self, values: &Values, page_size: u32, paging_state: Option<&[u8]>) -> Result<Page<'_>> {
        let statement = self.statement.clone();
        let body = |out: &mut Vec<u8>| {
            out.extend(statement.into_iter().chain(LOCAL_ONE).chain([if paging_state.is_some() {
                0x0f
            } else {
                0x07
            }]));
            values.write(out);
            out.extend(page_size.to_be_bytes());
            paging_state.iter().for_each(|state| put_bytes(out, state));
        };
        self.exchange(EXECUTE, body).await?.page()
    }

    /// Runs the statement once for each of the values, in an unlogged batch.
    pub async fn batch(&mut self, rows: impl ExactSizeIterator<Item = Values>) -> Result<()> {
        let statement = self.statement.clone();
        let body = |out: &mut Vec<u8>| {
            out.extend([1].into_iter().chain((rows.len() as u16).to_be_bytes()));
            for values in rows {
                out.push(1);
                out.extend(&statement);
                values.write(out);
            }
            out.extend(LOCAL_ONE.into_iter().chain([0]));
        };
        self.exchange(BATCH, body).await.map(drop)
    }

    pub fn last_reply(&self) -> &[u8] {
        &self.reply
    }

    async fn exchange(&mut self, opcode: u8, body: impl FnOnce(&mut Vec<u8>)) -> Result<Input<'_>> {
        self.request.clear();
        self.request.extend([4, 0, 0, 0, opcode, 0, 0, 0, 0]);
        body(&mut self.request);
        let length = (self.request.len() - HEADER_BYTES) as u32;
        self.request[5..HEADER_BYTES].copy_from_slice(&length.to_be_bytes());
        self.socket.write_all(&self.request).await?;
        self.socket.flush().await?;

        self.reply.clear();
        while self
            .reply
            .get(5..HEADER_BYTES)
            .is_none_or(|length| Input(length).int().is_ok_and(|length| self.reply.len() < HEADER_BYTES + length))
        {
            self.reply.reserve(64 << 10);
            ensure!(self.socket.read_buf(&mut self.reply).await? > 0, "the server closed the connection");
        }
        let mut input = Input(&self.reply[HEADER_BYTES..]);
        input.skip_extras(self.reply[1])?;
        if self.reply[4] == ERROR {
            bail!("error {:#x}: {}", input.int()?, String::from_utf8_lossy(input.short_bytes()?));
        }
        Ok(input)
    }
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u32).to_be_bytes());
    out.extend(bytes);
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).context("the reply ends early")
    }

    fn int(&mut self) -> Result<usize> {
        Ok(u32::from_be_bytes(self.take(4)?.try_into()?) as usize)
    }

    fn short(&mut self) -> Result<usize> {
        Ok(u16::from_be_bytes(self.take(2)?.try_into()?).into())
    }

    fn short_bytes(&mut self) -> Result<&'a [u8]> {
        self.short().and_then(|length| self.take(length))
    }

    fn bytes(&mut self) -> Result<&'a [u8]> {
        self.int().and_then(|length| self.take(length))
    }

    /// Warnings, and the custom payload.
    fn skip_extras(&mut self, flags: u8) -> Result<()> {
        for _ in 0..if flags & 0x08 != 0 { self.short()? } else { 0 } {
            self.short_bytes()?;
        }
        for _ in 0..if flags & 0x04 != 0 { self.short()? } else { 0 } {
            self.short_bytes().and_then(|_| self.bytes())?;
        }
        Ok(())
    }

    /// Any metadata must be of one table, and of types without parameters.
    fn page(mut self) -> Result<Page<'a>> {
        const ROWS: usize = 2;
        if self.int()? != ROWS {
            return Ok(Page::default());
        }
        let (flags, columns) = (self.int()?, self.int()?);
        let paging_state = (flags & 0x02 != 0).then(|| self.bytes()).transpose()?;
        if flags & 0x04 == 0 {
            self.short_bytes().and_then(|_| self.short_bytes())?;
            (0..columns).try_for_each(|_| self.short_bytes().and_then(|_| self.short()).map(drop))?;
        }
        Ok(Page { rows: self.int()? as u64, cells: self.0, paging_state })
    }
}
