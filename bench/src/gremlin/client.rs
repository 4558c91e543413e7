//! Bytecode in GraphBinary over a WebSocket, as the drivers send it by default.

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::*;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::frame::{KEY, Server, Socket, item::Field};

const MIME_TYPE: &str = "application/vnd.graphbinary-v1.0";

const INT: u8 = 0x01;
const LONG: u8 = 0x02;
const STRING: u8 = 0x03;
const DOUBLE: u8 = 0x07;
const LIST: u8 = 0x09;
const MAP: u8 = 0x0a;
const BYTECODE: u8 = 0x15;
const ORDER: u8 = 0x1a;
const P: u8 = 0x1e;
const SCOPE: u8 = 0x1f;
const T: u8 = 0x20;
const TRAVERSER: u8 = 0x21;
const BOOLEAN: u8 = 0x27;

/// An encoded value.
#[derive(Clone)]
pub struct Arg(Vec<u8>);

fn sized(text: &str) -> Vec<u8> {
    [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat()
}

impl Arg {
    fn typed(code: u8, content: &[u8]) -> Arg {
        Arg([&[code, 0], content].concat())
    }

    fn counted(code: u8, count: usize, parts: impl IntoIterator<Item = Arg>) -> Arg {
        let mut arg = Arg::typed(code, &(count as u32).to_be_bytes());
        parts.into_iter().for_each(|part| arg.0.extend(part.0));
        arg
    }

    pub fn list(items: Vec<Arg>) -> Arg {
        Arg::counted(LIST, items.len(), items)
    }

    pub fn map(entries: Vec<(&str, Arg)>) -> Arg {
        Arg::counted(MAP, entries.len(), entries.into_iter().flat_map(|(key, value)| [key.into(), value]))
    }

    pub fn id() -> Arg {
        Arg::typed(T, &Arg::from("id").0)
    }

    pub fn descending() -> Arg {
        Arg::typed(ORDER, &Arg::from("desc").0)
    }

    pub fn at_least(bound: i32) -> Arg {
        Arg::typed(P, &[&sized("gte")[..], &1_u32.to_be_bytes(), &Arg::from(bound).0].concat())
    }

    /// A property as `valueMap()` gives it.
    pub fn entry(key: &str, value: Field) -> Vec<u8> {
        [Arg::from(key).0, Arg::list(vec![value.into()]).0].concat()
    }

    pub fn local() -> Arg {
        Arg::typed(SCOPE, &Arg::from("local").0)
    }
}

impl From<&str> for Arg {
    fn from(text: &str) -> Arg {
        Arg::typed(STRING, &sized(text))
    }
}

impl From<i32> for Arg {
    fn from(int: i32) -> Arg {
        Arg::typed(INT, &int.to_be_bytes())
    }
}

impl From<i64> for Arg {
    fn from(long: i64) -> Arg {
        Arg::typed(LONG, &long.to_be_bytes())
    }
}

impl From<f64> for Arg {
    fn from(double: f64) -> Arg {
        Arg::typed(DOUBLE, &double.to_be_bytes())
    }
}

impl From<Field> for Arg {
    fn from(field: Field) -> Arg {
        match field {
            Field::Bool(value) => Arg::typed(BOOLEAN, &[value.into()]),
            Field::Int(value) => value.into(),
            Field::Float(value) => value.into(),
            Field::Text(value) => value.into(),
        }
    }
}

#[derive(Clone, Default)]
pub struct Traversal {
    steps: u32,
    bytes: Vec<u8>,
}

impl Traversal {
    pub fn step<const N: usize>(mut self, name: &str, args: [Arg; N]) -> Traversal {
        self.steps += 1;
        self.bytes.extend(sized(name));
        self.bytes.extend((N as u32).to_be_bytes());
        args.into_iter().for_each(|arg| self.bytes.extend(arg.0));
        self
    }
}

impl From<Traversal> for Arg {
    fn from(traversal: Traversal) -> Arg {
        Arg::typed(BYTECODE, &[&traversal.steps.to_be_bytes()[..], &traversal.bytes, &[0; 4]].concat())
    }
}

pub struct Client {
    socket: BufReader<Socket>,
    requests: u128,
}

impl Client {
    pub async fn connect(server: &Server) -> Result<Client> {
        let mut client = Client { socket: BufReader::new(server.connect().await?), requests: 0 };
        let upgrade = "GET /gremlin HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
            Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";
        client.socket.write_all(upgrade.as_bytes()).await?;
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            ensure!(client.socket.read_line(&mut head).await? > 0, "the server closed the connection");
        }
        ensure!(head.starts_with("HTTP/1.1 101"), "the server refused the upgrade: {head}");
        client.submit(Traversal::default().step("inject", [0.into()])).await?;
        Ok(client)
    }

    /// The results as text, in which the entries of a map are sorted.
    pub async fn submit(&mut self, traversal: Traversal) -> Result<Vec<String>> {
        let mut results = Vec::new();
        self.exchange(traversal, |body| Reader(body).results(&mut results)).await?;
        Ok(results)
    }

    /// Gives `read` each message that has results, from after its status.
    pub async fn exchange(&mut self, traversal: Traversal, mut read: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.requests += 1;
        self.send("bytecode", vec![("gremlin", traversal.into()), ("aliases", Arg::map(vec![("g", "g".into())]))])
            .await?;
        loop {
            let message = self.receive().await?;
            let mut reader = Reader(message.get(18..).context("a short response")?);
            let code = reader.count()?;
            let text = if reader.take::<1>()? == [0] { reader.text()? } else { String::new() };
            match code {
                200 | 206 => read(reader.0)?,
                204 => {}
                407 => {
                    let sasl = BASE64_STANDARD.encode(format!("\0localhost\0{KEY}"));
                    self.send("authentication", vec![("sasl", sasl.as_str().into())]).await?;
                }
                _ => bail!("status {code}: {text}"),
            }
            if matches!(code, 200 | 204) {
                return Ok(());
            }
        }
    }

    async fn send(&mut self, op: &str, args: Vec<(&str, Arg)>) -> Result<()> {
        let head = [&[MIME_TYPE.len() as u8], MIME_TYPE.as_bytes(), &[0x81], &self.requests.to_be_bytes()].concat();
        let payload = [&head, &sized(op), &sized("traversal"), &Arg::map(args).0[2..]].concat();
        let length = match payload.len() {
            short @ ..126 => vec![0x80 | short as u8],
            medium @ ..0x1_0000 => [&[0xfe], &(medium as u16).to_be_bytes()[..]].concat(),
            long => [&[0xff], &(long as u64).to_be_bytes()[..]].concat(),
        };
        // A mask of zeros leaves the payload as it is.
        self.socket.write_all(&[&[0x82], &length[..], &[0; 4], &payload].concat()).await?;
        Ok(self.socket.flush().await?)
    }

    async fn receive(&mut self) -> Result<Vec<u8>> {
        ensure!(self.socket.read_u8().await? == 0x82, "the frame is not a whole binary message");
        let length = match self.socket.read_u8().await? {
            126 => self.socket.read_u16().await?.into(),
            127 => self.socket.read_u64().await?,
            short => short.into(),
        };
        let mut message = vec![0; length as usize];
        self.socket.read_exact(&mut message).await?;
        Ok(message)
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.0.split_off(..N).context("a short response")?.try_into()?)
    }

    fn count(&mut self) -> Result<usize> {
        Ok(u32::from_be_bytes(self.take()?) as usize)
    }

    fn text(&mut self) -> Result<String> {
        let length = self.count()?;
        Ok(str::from_utf8(self.0.split_off(..length).context("a short response")?)?.to_owned())
    }

    fn results(&mut self, results: &mut Vec<String>) -> Result<()> {
        for _attributes_then_metadata in 0..2 {
            (0..2 * self.count()?).try_for_each(|_| self.skip_atom())?;
        }
        ensure!(self.take()? == [LIST, 0], "the results are not a list");
        for _ in 0..self.count()? {
            ensure!(self.take()? == [TRAVERSER, 0], "a result is not a traverser");
            let bulk = u64::from_be_bytes(self.take()?);
            results.extend(std::iter::repeat_n(self.value()?, bulk as usize));
        }
        Ok(())
    }

    fn skip_atom(&mut self) -> Result<()> {
        let length = match self.take()? {
            [STRING, 0] => self.count()?,
            [LONG | DOUBLE, 0] => 8,
            other => bail!("an attribute has the unexpected type {other:x?}"),
        };
        self.0.split_off(..length).map(drop).context("a short response")
    }

    fn value(&mut self) -> Result<String> {
        Ok(match self.take()? {
            [INT, 0] => i32::from_be_bytes(self.take()?).to_string(),
            [LONG, 0] => i64::from_be_bytes(self.take()?).to_string(),
            [DOUBLE, 0] => f64::from_be_bytes(self.take()?).to_string(),
            [STRING, 0] => self.text()?,
            [MAP, 0] => {
                let entries = (0..self.count()?).map(|_| Ok(self.value()? + "=" + &self.value()?));
                let mut entries = entries.collect::<Result<Vec<_>>>()?;
                entries.sort();
                entries.join(",")
            }
            other => bail!("a result has the unexpected type {other:x?}"),
        })
    }
}
