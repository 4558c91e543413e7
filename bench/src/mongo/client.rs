//! A MongoDB wire client: OP_MSG and SCRAM-SHA-256.

use std::num::NonZeroU32;

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use bson::{Binary, RawArray, RawBsonRef, RawDocument, RawDocumentBuf, raw::cstr, rawdoc, spec::BinarySubtype};
use ring::{digest, hmac, pbkdf2};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::frame::{
    KEY, Role, Server, Socket,
    item::{Field, Item, Size, append},
};

pub const DATABASE: &str = "bench";
const OP_MSG: u32 = 2013;
/// The header, the flags, and the kind of the first section.
const PREAMBLE_BYTES: usize = 21;

pub struct Client {
    pub role: Role,
    pub size: Size,
    socket: Socket,
    output: Vec<u8>,
    input: Vec<u8>,
}

impl Client {
    /// Signs in to Orrery. mongod runs without access control, which is its faster setting.
    pub async fn connect(server: &Server) -> Result<Client> {
        let mut client = Client::connect_anonymously(server).await?;
        if server.role.is_orrery() {
            client.sign_in().await?;
        }
        Ok(client)
    }

    pub async fn connect_anonymously(server: &Server) -> Result<Client> {
        Ok(Client {
            role: server.role,
            size: Size::MEDIUM,
            socket: server.connect().await?,
            output: Vec::new(),
            input: Vec::new(),
        })
    }

    /// Runs a command in the benchmark's database, and returns its reply if it succeeded.
    pub async fn run(&mut self, command: RawDocumentBuf) -> Result<&RawDocument> {
        self.run_in(DATABASE, command).await
    }

    pub async fn run_in(&mut self, database: &str, command: RawDocumentBuf) -> Result<&RawDocument> {
        self.begin(database, command);
        self.exchange().await
    }

    /// The documents of a `find` or `aggregate` whose answer fits one batch.
    pub async fn documents(&mut self, command: RawDocumentBuf) -> Result<Vec<&RawDocument>> {
        let batch: &RawArray = self.run(command).await?.get_document("cursor")?.get_array("firstBatch")?;
        batch.into_iter().map(|document| document?.as_document().context("not a document")).collect()
    }

    /// Inserts items, and waits for the journal.
    pub async fn insert(&mut self, collection: &str, items: impl Iterator<Item = u64>) -> Result<()> {
        self.begin(DATABASE, rawdoc! { "insert": collection, "writeConcern": journaled() });
        self.output.push(1);
        let mut count = 0;
        with_length(&mut self.output, |out| {
            out.extend_from_slice(b"documents\0");
            for number in items {
                write_item(Item(number), self.size, out);
                count += 1;
            }
        });
        let reply = self.exchange().await?;
        ensure!(number(reply, "n")? == f64::from(count), "not all were inserted: {}", show(reply));
        Ok(())
    }

    /// The last reply as it came over the wire.
    pub fn last_reply(&self) -> &[u8] {
        &self.input
    }

    fn begin(&mut self, database: &str, mut command: RawDocumentBuf) {
        command.append(cstr!("$db"), database);
        self.output.clear();
        self.output.extend([0, 1, 0, OP_MSG, 0].map(u32::to_le_bytes).as_flattened());
        self.output.push(0);
        self.output.extend_from_slice(command.as_bytes());
    }

    async fn exchange(&mut self) -> Result<&RawDocument> {
        let length = self.output.len() as u32;
        self.output[..4].copy_from_slice(&length.to_le_bytes());
        self.socket.write_all(&self.output).await?;
        self.socket.flush().await?;
        self.input.clear();
        while self.input.first_chunk().is_none_or(|length| self.input.len() < u32::from_le_bytes(*length) as usize) {
            self.input.reserve(4096);
            ensure!(self.socket.read_buf(&mut self.input).await? > 0, "the server closed the connection");
        }
        let reply = RawDocument::from_bytes(self.input.get(PREAMBLE_BYTES..).context("a short reply")?)?;
        ensure!(number(reply, "ok")? == 1.0 && reply.get("writeConcernError")?.is_none(), "{}", show(reply));
        Ok(reply)
    }

    async fn sign_in(&mut self) -> Result<()> {
        let payload = |text: String| Binary { subtype: BinarySubtype::Generic, bytes: text.into_bytes() };
        let first = "n=localhost,r=benchmarkbenchmarkbenchmark";
        let start = rawdoc! {
            "saslStart": 1, "mechanism": "SCRAM-SHA-256", "payload": payload(format!("n,,{first}")),
            "options": { "skipEmptyExchange": true },
        };
        let reply = self.run_in("admin", start).await?;
        let conversation = reply.get_i32("conversationId")?;
        let challenge = str::from_utf8(reply.get_binary("payload")?.bytes)?;
        let part = |name: &str| challenge.split(',').find_map(|part| part.strip_prefix(name)).context("bad challenge");

        let mut salted = [0; 32];
        let (rounds, salt): (NonZeroU32, _) = (part("i=")?.parse()?, STANDARD.decode(part("s=")?)?);
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, rounds, &salt, KEY.as_bytes(), &mut salted);
        let sign = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes());
        let client_key = sign(&salted, "Client Key");
        let last = format!("c=biws,r={}", part("r=")?);
        let stored_key = digest::digest(&digest::SHA256, client_key.as_ref());
        let signature = sign(stored_key.as_ref(), &format!("{first},{challenge},{last}"));
        let proof: Vec<u8> = client_key.as_ref().iter().zip(signature.as_ref()).map(|(key, mask)| key ^ mask).collect();

        let answer = payload(format!("{last},p={}", STANDARD.encode(proof)));
        self.run_in("admin", rawdoc! { "saslContinue": 1, "conversationId": conversation, "payload": answer }).await?;
        Ok(())
    }
}

pub fn journaled() -> RawDocumentBuf {
    rawdoc! { "w": 1, "j": true }
}

/// A field of any numeric type.
pub fn number(document: &RawDocument, name: &str) -> Result<f64> {
    match document.get(name)? {
        Some(RawBsonRef::Double(value)) => Ok(value),
        Some(RawBsonRef::Int32(value)) => Ok(value.into()),
        Some(RawBsonRef::Int64(value)) => Ok(value as f64),
        _ => anyhow::bail!("no number '{name}' in {}", show(document)),
    }
}

pub fn show(document: &RawDocument) -> String {
    bson::Document::try_from(document).map_or_else(|error| error.to_string(), |document| document.to_string())
}

/// The item as BSON.
pub fn encode(item: Item, size: Size) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(1100);
    write_item(item, size, &mut bytes);
    bytes
}

fn write_item(item: Item, size: Size, out: &mut Vec<u8>) {
    let write_text = |out: &mut Vec<u8>, name: &str, text: &str| {
        append(out, &["\x02", name, "\0"]);
        out.extend_from_slice(&(text.len() as u32 + 1).to_le_bytes());
        append(out, &[text, "\0"]);
    };
    let write_atom = |out: &mut Vec<u8>, kind: &str, name: &str, bytes: &[u8]| {
        append(out, &[kind, name, "\0"]);
        out.extend_from_slice(bytes);
    };
    with_length(out, |out| {
        write_text(out, "_id", &item.id());
        for (name, field) in item.fields(size) {
            match field {
                Field::Bool(value) => write_atom(out, "\x08", name, &[value.into()]),
                Field::Int(value) => write_atom(out, "\x10", name, &value.to_le_bytes()),
                Field::Float(value) => write_atom(out, "\x01", name, &value.to_le_bytes()),
                Field::Text(value) => write_text(out, name, value),
            }
        }
        out.push(0);
    });
}

/// Writes a length that counts itself and what `write` adds.
fn with_length(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    write(out);
    let length = (out.len() - start) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}
