//! One client's connection: its messages in order, its prepared statements and its portals.
//!
//! Replies gather in one buffer, which is sent when no whole message is waiting to be read. So all that leads up to a
//! Sync is answered in one write.

use std::io;
use std::sync::Arc;

use foldhash::HashMap;
use orrery_core::value::Text;
use pgwire::messages::extendedquery::{CloseComplete, ParseComplete, PortalSuspended};
use pgwire::messages::startup::{BackendKeyData, ParameterStatus, SecretKey};

use crate::commands::cursor::Cursor;
use crate::commands::{Prepared, Request, Session};
use crate::error::{Error, Field, Result, bail, error, not_supported, require};
use crate::language::check::{Command, Control};
use crate::language::parse;
use crate::settings::Settings;
use crate::types::{Datum, Type, binary, text};
use crate::wire::response::{Encoding, Formats, Tag, describe, put, put_directly, report};
use crate::wire::{Decoder, Link, MAX_MESSAGE_BYTES};
use crate::{PostgresAdapter, auth};

const CANCEL_REQUEST: i32 = 80_877_102;
const JSON_OID: u32 = 114;
/// Longer text is parsed on a thread that may block.
const MAX_INLINE_TEXT_BYTES: usize = 16 << 10;
/// For one connection.
const MAX_PREPARED_TEXT_BYTES: usize = 128 << 20;
const STATEMENT_OVERHEAD_BYTES: usize = 2 << 10;
const MAX_PORTALS: usize = 1000;

struct Statement {
    /// Kept in place of its tree, which is far larger, to plan it again when the schema changes.
    text: Box<str>,
    prepared: Arc<Prepared>,
    /// Its RowDescription for the formats that were last asked for. Some clients ask with every run.
    description: Option<(Formats, Arc<[u8]>)>,
}

struct Portal {
    statement: Text,
    prepared: Arc<Prepared>,
    parameters: Vec<Datum>,
    formats: Formats,
    cursor: Option<Box<Cursor>>,
}

struct Connection {
    session: Session,
    link: Link,
    statements: HashMap<Text, Statement>,
    prepared_text_bytes: usize,
    portals: HashMap<Text, Portal>,
    /// What the client has been told.
    reported: Arc<Settings>,
    /// After an error in the extended protocol.
    skips_until_sync: bool,
}

/// Keeps a session within reach of cancel requests.
struct Registration<'a>(&'a PostgresAdapter, i32);

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.0.sessions.lock().remove(&self.1);
    }
}

/// Unless it `may_sign_in`, a client may only cancel.
pub async fn serve(
    adapter: &PostgresAdapter,
    orrery_net::Connection { stream, peer }: orrery_net::Connection,
    may_sign_in: bool,
) -> io::Result<()> {
    let mut link = Link::new(stream);
    let start = async {
        let first = link.receive_first(auth::MAX_SIGN_IN_BYTES).await?;
        let mut first = Decoder(&first);
        match first.int()? {
            CANCEL_REQUEST => {
                cancel(adapter, first.int()?, first.int()?);
                Ok(None)
            }
            version if may_sign_in => auth::sign_in(adapter, &peer, version, first, &mut link).await.map(Some),
            _ => {
                bail!(INVALID_AUTHORIZATION, "connect with sslmode=require, or start the server with --allow-plaintext")
            }
        }
    };
    let settings = match Box::pin(start).await {
        Ok(Some(settings)) => settings,
        Ok(None) => return Ok(()),
        Err(error) => return link.close(error).await,
    };
    let (process_id, secret) = (settings.process_id, rand::random());
    settings.reported().for_each(|(name, value)| put(&mut link.out, ParameterStatus::new(name.into(), value.into())));
    put(&mut link.out, BackendKeyData::new(process_id, SecretKey::I32(secret)));
    let session = Session::new(adapter, peer, settings);
    adapter.sessions.lock().insert(process_id, (secret, session.running.clone()));
    let _registration = Registration(adapter, process_id);
    let (reported, (statements, prepared_text_bytes, portals, skips_until_sync)) =
        (session.settings.clone(), Default::default());
    let mut connection =
        Connection { session, link, statements, prepared_text_bytes, portals, reported, skips_until_sync };
    match connection.run().await {
        Ok(()) => Ok(()),
        Err(error) => connection.link.close(error).await,
    }
}

fn cancel(adapter: &PostgresAdapter, process_id: i32, given: i32) {
    let sessions = adapter.sessions.lock();
    let session = sessions
        .get(&process_id)
        .filter(|(secret, _)| orrery_net::constant_time_eq(&secret.to_be_bytes(), &given.to_be_bytes()));
    session.and_then(|(_, running)| running.lock().clone()).iter().for_each(orrery_core::Budget::cancel);
}

fn no_statement(name: &str) -> Error {
    error!(INVALID_STATEMENT_NAME, "prepared statement \"{name}\" does not exist")
}

fn no_portal(name: &str) -> Error {
    error!(INVALID_CURSOR_NAME, "portal \"{name}\" does not exist")
}

fn formats(message: &mut Decoder<'_>) -> Result<Formats> {
    let count = message.short()?;
    let format = |_| match message.short()? {
        code @ (0 | 1) => Ok(code == 1),
        code => bail!(INVALID_PARAMETER, "unsupported format code: {code}"),
    };
    (0..count).map(format).collect::<Result<_>>().map(Formats)
}

impl Connection {
    /// An error ends the connection.
    async fn run(&mut self) -> Result<()> {
        self.ready()?;
        loop {
            let (letter, body) = self.link.receive(MAX_MESSAGE_BYTES).await?;
            let message = Decoder(&body);
            let handled = match letter {
                b'X' => return self.link.flush().await,
                b'S' => self.session.end_implicit().await,
                // What is left of a COPY that failed.
                b'd' | b'c' | b'f' => Ok(()),
                _ if self.skips_until_sync => Ok(()),
                b'B' => self.bind(message).await,
                b'E' => self.execute(message).await,
                b'D' => self.describe(message).await,
                b'P' => Box::pin(self.parse(message)).await,
                b'Q' => Box::pin(self.simple_query(message)).await,
                b'C' => self.close(message),
                b'H' => self.link.flush().await,
                b'F' => Err(not_supported("the function call protocol")),
                _ => bail!(PROTOCOL_VIOLATION, "invalid frontend message type {letter}"),
            };
            let ends_query = letter == b'S' || matches!(letter, b'Q' | b'F') && !self.skips_until_sync;
            if let Err(error) = handled {
                if self.link.is_broken {
                    return Err(error);
                }
                report(&mut self.link.out, "ERROR", &error);
                self.session.fail();
                self.skips_until_sync = true;
            }
            if ends_query {
                self.ready()?;
            }
        }
    }

    fn ready(&mut self) -> Result<()> {
        let (status, settings) = (self.session.status(), &self.session.settings);
        if !Arc::ptr_eq(settings, &self.reported) {
            let changed = settings.reported().zip(self.reported.reported()).filter(|(now, before)| now != before);
            changed.for_each(|((name, value), _)| {
                put(&mut self.link.out, ParameterStatus::new(name.into(), value.into()))
            });
            self.reported = settings.clone();
        }
        if status == b'I' {
            self.portals.clear();
        }
        self.skips_until_sync = false;
        put_directly(&mut self.link.out, b'Z', |out| {
            out.push(status);
            Ok(())
        })
    }

    async fn statements_in(&self, text: &str) -> Result<Vec<parse::Parsed>> {
        let parse = || parse::statements(text, &self.session.store().budget());
        if text.len() <= MAX_INLINE_TEXT_BYTES { parse() } else { self.session.store().blocking(parse).await }
    }

    async fn simple_query(&mut self, mut message: Decoder<'_>) -> Result<()> {
        let (text, formats) = (message.string()?, Formats::default());
        self.forget("");
        let statements = self.statements_in(text).await?;
        if statements.is_empty() {
            return Tag("", None).write(&mut self.link.out);
        }
        let count = statements.len();
        for (statement, number) in statements.into_iter().zip(1..) {
            let prepared =
                self.session.prepare(Some(&statement), None, text.len() / count > MAX_INLINE_TEXT_BYTES).await?;
            drop(statement);
            if let Some(columns) = &prepared.plan.columns {
                describe(&mut self.link.out, Some(columns), &formats);
            }
            self.run_whole(Request {
                prepared: &prepared,
                parameters: &[],
                encoding: Encoding::Rows(&formats),
                is_last: number == count,
            })
            .await?;
            if self.link.out.len() >= crate::wire::FLUSH_BYTES {
                self.link.flush().await?;
            }
        }
        Ok(())
    }

    async fn run_whole(&mut self, request: Request<'_>) -> Result<()> {
        let tag = self.session.execute(request, &mut self.link).await?;
        match &request.prepared.plan.command {
            Command::Control(Control::Deallocate(Some(name))) => self.forget(name).ok_or_else(|| no_statement(name))?,
            Command::Control(Control::Deallocate(None) | Control::DiscardAll) => {
                (self.statements, self.prepared_text_bytes) = Default::default()
            }
            Command::Control(Control::Commit | Control::Rollback) => self.portals.clear(),
            _ => {}
        }
        tag.write(&mut self.link.out)
    }

    fn forget(&mut self, name: &str) -> Option<()> {
        self.prepared_text_bytes -= self.statements.remove(name)?.text.len() + STATEMENT_OVERHEAD_BYTES;
        Some(())
    }

    async fn plan(&mut self, text: &str, types: &[Type]) -> Result<Arc<Prepared>> {
        let statements = self.statements_in(text).await?;
        require!(statements.len() <= 1, SYNTAX_ERROR, "cannot insert multiple commands into a prepared statement");
        self.session.prepare(statements.first(), Some(types), text.len() > MAX_INLINE_TEXT_BYTES).await
    }

    async fn parse(&mut self, mut message: Decoder<'_>) -> Result<()> {
        let (name, text, count) = (message.string()?, message.string()?, message.short()?);
        let declared = |_| match message.int()? as u32 {
            0 => Ok(Type::Unknown),
            JSON_OID => Ok(Type::Jsonb),
            oid => Type::from_oid(oid)
                .filter(|of| *of != Type::Any)
                .ok_or_else(|| not_supported(&format!("a parameter of the type with oid {oid}"))),
        };
        let types: Vec<Type> = (0..count).map(declared).collect::<Result<_>>()?;
        self.forget("");
        require!(
            !self.statements.contains_key(name),
            DUPLICATE_STATEMENT,
            "prepared statement \"{name}\" already exists"
        );
        let bytes = self.prepared_text_bytes + text.len() + STATEMENT_OVERHEAD_BYTES;
        require!(bytes <= MAX_PREPARED_TEXT_BYTES, PROGRAM_LIMIT, "this connection has too many prepared statements");
        let prepared = self.plan(text, &types).await?;
        self.statements.insert(name.into(), Statement { text: text.into(), prepared, description: None });
        self.prepared_text_bytes = bytes;
        put(&mut self.link.out, ParseComplete::new());
        Ok(())
    }

    /// The statement's plan, made again if the schema has changed.
    async fn current(&mut self, name: &str) -> Result<Arc<Prepared>> {
        let statement = self.statements.get(name).ok_or_else(|| no_statement(name))?;
        let old = statement.prepared.clone();
        if Arc::ptr_eq(&old.schema, self.session.schema()) {
            return Ok(old);
        }
        let text = statement.text.clone();
        let new = Box::pin(self.plan(&text, &old.plan.parameters)).await?;
        require!(
            new.plan.columns == old.plan.columns,
            FEATURE_NOT_SUPPORTED,
            "cached plan must not change result type"
        );
        self.statements.get_mut(name).into_iter().for_each(|statement| statement.prepared = new.clone());
        Ok(new)
    }

    async fn bind(&mut self, mut message: Decoder<'_>) -> Result<()> {
        let (name, statement) = (message.string()?, message.string()?);
        let prepared = self.current(statement).await?;
        let (given, count, types) = (formats(&mut message)?, usize::from(message.short()?), &prepared.plan.parameters);
        let needed = types.len();
        require!(
            count == needed,
            PROTOCOL_VIOLATION,
            "bind message supplies {count} parameters, but prepared statement \"{statement}\" requires {needed}"
        );
        require!(
            given.0.len() <= 1 || given.0.len() == count,
            PROTOCOL_VIOLATION,
            "bind message has the wrong number of parameter formats"
        );
        let (scene, mut parameters) = (self.session.scene(), Vec::with_capacity(count));
        let environment = scene.environment(&[]);
        for (at, of) in types.iter().enumerate() {
            let value = match message.value()? {
                None => Ok(Datum::Null),
                Some(bytes) if given.is_binary(at) => binary::read(bytes, *of, &environment),
                Some(bytes) => text::utf8(bytes).and_then(|given| text::parse(given, *of, &environment)),
            };
            parameters.push(value.map_err(|error| error.with(Field::Context, format!("parameter ${}", at + 1)))?);
        }
        let (formats, columns) = (formats(&mut message)?, prepared.plan.columns.as_ref());
        let fits = formats.0.len() <= 1 || columns.is_none_or(|columns| columns.len() == formats.0.len());
        require!(fits, PROTOCOL_VIOLATION, "bind message has the wrong number of result formats");
        require!(
            name.is_empty() || !self.portals.contains_key(name),
            DUPLICATE_CURSOR,
            "cursor \"{name}\" already exists"
        );
        require!(
            self.portals.len() < MAX_PORTALS,
            PROGRAM_LIMIT,
            "a transaction may have {MAX_PORTALS} portals at most"
        );
        self.portals
            .insert(name.into(), Portal { statement: statement.into(), prepared, parameters, formats, cursor: None });
        put_directly(&mut self.link.out, b'2', |_| Ok(()))
    }

    async fn describe(&mut self, mut message: Decoder<'_>) -> Result<()> {
        match (message.byte()?, message.string()?) {
            (b'S', name) => {
                let prepared = self.current(name).await?;
                // pgwire's own message has room for only a tenth of the parameters that a statement may have.
                put_directly(&mut self.link.out, b't', |out| {
                    out.extend((prepared.plan.parameters.len() as u16).to_be_bytes());
                    out.extend(prepared.plan.parameters.iter().flat_map(|of| of.oid().to_be_bytes()));
                    Ok(())
                })?;
                describe(&mut self.link.out, prepared.plan.columns.as_deref(), &Formats::default());
            }
            (b'P', name) => {
                let (portal, out) = (self.portals.get(name).ok_or_else(|| no_portal(name))?, &mut self.link.out);
                let statement =
                    self.statements.get_mut(&portal.statement).filter(|it| Arc::ptr_eq(&it.prepared, &portal.prepared));
                match statement.map(|statement| &mut statement.description) {
                    Some(Some((formats, description))) if formats.0 == portal.formats.0 => {
                        out.extend_from_slice(description)
                    }
                    kept => {
                        let start = out.len();
                        describe(out, portal.prepared.plan.columns.as_deref(), &portal.formats);
                        kept.into_iter().for_each(|kept| *kept = Some((portal.formats.clone(), out[start..].into())));
                    }
                }
            }
            (kind, _) => bail!(PROTOCOL_VIOLATION, "invalid DESCRIBE message subtype {kind}"),
        }
        Ok(())
    }

    async fn execute(&mut self, mut message: Decoder<'_>) -> Result<()> {
        let (name, most) = (message.string()?, u64::try_from(message.int()?).ok().filter(|rows| *rows > 0));
        let (name, mut portal) = self.portals.remove_entry(name).ok_or_else(|| no_portal(name))?;
        let Portal { prepared, parameters, formats, cursor, .. } = &mut portal;
        if cursor.is_none() && (most.is_none() || prepared.plan.columns.is_none()) {
            // With its Sync in sight, a statement outside a block is a transaction of its own.
            let is_last = self.link.peek() == Some(b'S');
            return self.run_whole(Request { prepared, parameters, encoding: Encoding::Rows(formats), is_last }).await;
        }
        let cursor = match cursor {
            Some(cursor) => cursor,
            none => none.insert(Box::new(Box::pin(self.session.open_cursor(prepared, parameters, formats)).await?)),
        };
        match Box::pin(self.session.fetch(cursor, most.unwrap_or(u64::MAX), &mut self.link)).await? {
            Some(tag) => tag.write(&mut self.link.out)?,
            None => put(&mut self.link.out, PortalSuspended::new()),
        }
        self.portals.insert(name, portal);
        Ok(())
    }

    fn close(&mut self, mut message: Decoder<'_>) -> Result<()> {
        match (message.byte()?, message.string()?) {
            (b'S', name) => _ = self.forget(name),
            (b'P', name) => _ = self.portals.remove(name),
            (kind, _) => bail!(PROTOCOL_VIOLATION, "invalid CLOSE message subtype {kind}"),
        }
        put(&mut self.link.out, CloseComplete::new());
        Ok(())
    }
}
