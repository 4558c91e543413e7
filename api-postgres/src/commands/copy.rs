//! COPY. A small load is one ordinary transaction; a large one goes through [`super::staging`].

use orrery_core::value::{Encoded, ValueRef};
use orrery_core::{Budget, Clock, Container};
use pgwire::messages::copy::{CopyDone, CopyInResponse, CopyOutResponse};

use super::staging::{Batch, Loader, insert_all};
use super::{Request, Session};
use crate::error::{Error, Field, Result, bail, error, excerpt, require};
use crate::execute::write::checked_body;
use crate::language::check::{CopyFormat, CopyIn};
use crate::language::expression::Frame;
use crate::language::plan::{Node, OutputColumn};
use crate::types::cast::{self, Coercion};
use crate::types::{Datum, Modifier, Row, text};
use crate::wire::copy::{Fields, Lines, write_line};
use crate::wire::response::{Encoding, Tag, put, put_directly};
use crate::wire::{Decoder, Link, MAX_MESSAGE_BYTES};

/// An empty table has nothing to copy, so staging soon pays.
const STAGE_EMPTY_TABLE_BYTES: usize = 4 << 20;
/// What a transaction holds for each row, beyond two copies of its body.
const ROW_OVERHEAD_BYTES: usize = 400;
/// So much is read between two chances for other clients.
const PIECE_BYTES: usize = 64 << 10;

impl Session {
    pub(super) async fn copy_out(
        &mut self,
        node: &Node,
        columns: &[OutputColumn],
        format: &CopyFormat,
        request: Request<'_>,
        budget: &Budget,
        link: &mut Link,
    ) -> Result<Tag> {
        put(&mut link.out, CopyOutResponse::new(0, columns.len() as i16, vec![0; columns.len()]));
        if format.has_header {
            let name = |at: usize, out: &mut Vec<u8>| {
                out.extend_from_slice(columns[at].name.as_bytes());
                Ok(true)
            };
            put_directly(&mut link.out, b'd', |out| {
                write_line(&CopyFormat { always_quoted: Vec::new(), ..format.clone() }, columns.len(), name, out)
            })?;
        }
        let rows =
            self.read(node, columns, Request { encoding: Encoding::Copy(format), ..request }, budget, link).await?;
        put(&mut link.out, CopyDone::new());
        Ok(Tag("COPY", Some(rows)))
    }

    pub(super) async fn copy_in(
        &mut self,
        copy: &CopyIn,
        request: Request<'_>,
        budget: &Budget,
        link: &mut Link,
    ) -> Result<Tag> {
        self.check_may_write("COPY FROM")?;
        budget.caller().check_may_write()?;
        let (scene, store, table) = (self.scene(), self.store().clone(), &copy.table);
        let environment = scene.environment(request.parameters);
        let mut parser = Parser {
            copy,
            frame: Frame::new(&environment),
            clock: store.clock(),
            row: Row::nulls(table.columns.len()),
            scratch: Vec::new(),
        };
        let (mut lines, mut rows, mut skips_header) = (Lines::default(), 0, copy.format.has_header);
        let (mut held, mut memory, mut loader, stage_at) =
            (Batch::new(), budget.memory(), None::<Loader>, self.stage_at(copy, budget).await?);
        put(&mut link.out, CopyInResponse::new(0, copy.targets.len() as i16, vec![0; copy.targets.len()]));
        link.flush().await?;
        let (mut data, mut is_complete) = (bytes::Bytes::new(), false);
        while !is_complete {
            if data.is_empty() {
                (data, is_complete) = receive(link).await?.map_or((data, true), |more| (more, false));
            } else {
                tokio::task::yield_now().await;
            }
            lines.push(&data.split_to(data.len().min(PIECE_BYTES)));
            loop {
                let next = lines.number + 1;
                let in_line = |error: Error| error.with(Field::Context, format!("COPY {}, line {next}", table.name()));
                let Some((line, number)) = lines.next(&copy.format, is_complete).map_err(in_line)? else { break };
                if std::mem::take(&mut skips_header) {
                    continue;
                }
                let body = parser.body(line, number)?;
                rows += 1;
                match &mut loader {
                    Some(loader) => loader.push(number, body),
                    None => {
                        memory.grow(body.as_bytes().len() + ROW_OVERHEAD_BYTES).map(|()| held.push((number, body)))?
                    }
                }
            }
            if loader.is_none() && memory.used_bytes() > stage_at {
                let same = |_: &_, item: &orrery_core::Item| Ok(ValueRef::Record(item.body()).encode());
                let loader =
                    loader.insert(self.rewrite(table, Container::clone(&table.container), budget, same).await?);
                for (number, body) in std::mem::take(&mut held) {
                    loader.push(number, body);
                    if loader.is_full() {
                        self.send_batch(loader, budget).await?;
                    }
                }
                memory.shrink(memory.used_bytes());
            }
            match &mut loader {
                Some(loader) if loader.is_full() => self.send_batch(loader, budget).await?,
                _ => {}
            }
        }
        match loader {
            Some(loader) => self.finish_loading(loader, budget).await?,
            None => self.in_transaction(budget, |transaction| insert_all(transaction, table, &held, &scene)).await?,
        }
        self.block.iter_mut().for_each(|block| block.forget_writes());
        Ok(Tag("COPY", Some(rows)))
    }

    /// How much of a load is held before it is staged. Staging copies the table's rows and fails if others write to it
    /// meanwhile, so a table that has any waits for as long as the memory allows.
    async fn stage_at(&self, copy: &CopyIn, budget: &Budget) -> Result<usize> {
        if !copy.table.is_native() || !self.may_stage() {
            return Ok(usize::MAX);
        }
        let stats = self.store().read(&self.store().budget(), |reader| reader.stats(&copy.table.container)).await?;
        let most = budget.memory_limit_bytes() / 2;
        Ok(if stats.items == 0 { most.min(STAGE_EMPTY_TABLE_BYTES) } else { most })
    }
}

/// The next data, or nothing at its end.
async fn receive(link: &mut Link) -> Result<Option<bytes::Bytes>> {
    loop {
        match link.receive(MAX_MESSAGE_BYTES).await? {
            (b'd', data) => return Ok(Some(data)),
            (b'c', _) => return Ok(None),
            (b'f', reason) => bail!(QUERY_CANCELED, "COPY from stdin failed: {}", Decoder(&reason).string()?),
            (b'H' | b'S', _) => {}
            (letter, _) => bail!(PROTOCOL_VIOLATION, "unexpected message type 0x{letter:02X} during COPY from stdin"),
        }
    }
}

struct Parser<'a> {
    copy: &'a CopyIn,
    frame: Frame<'a>,
    clock: &'a Clock,
    row: Row,
    scratch: Vec<u8>,
}

impl Parser<'_> {
    fn body(&mut self, line: &[u8], number: u64) -> Result<Encoded> {
        let (CopyIn { table, targets, defaults, format }, environment) = (self.copy, self.frame.environment);
        let context = |error: Error, part: &str, text: &[u8]| {
            let text = excerpt(&String::from_utf8_lossy(text));
            error.with(Field::Context, format!("COPY {}, line {number}{part}: \"{text}\"", table.name()))
        };
        let in_line = |error: Error| context(error, "", line);
        let mut fields = Fields { format, rest: Some(line) };
        for (at, place) in targets.iter().enumerate() {
            let column = &table.columns[*place];
            let rest = fields
                .rest
                .ok_or_else(|| in_line(error!(BAD_COPY_FORMAT, "missing data for column \"{}\"", column.name)))?;
            self.row.0[*place] = match fields.next(rest, at, &mut self.scratch).map_err(in_line)? {
                None => Datum::Null,
                Some(field) => {
                    let mut value = text::utf8(field).and_then(|field| text::parse(field, column.of, environment));
                    if column.modifier != Modifier::None {
                        value = value.and_then(|value| cast::modify(value, column.modifier, Coercion::Assignment));
                    }
                    value.map_err(|error| context(error, &format!(", column {}", column.name), field))?
                }
            };
        }
        let mut finish = || {
            require!(fields.rest.is_none(), BAD_COPY_FORMAT, "extra data after last expected column");
            for (place, default) in defaults {
                self.row.0[*place] = default.evaluate(&[], &self.frame)?;
            }
            checked_body(table, &self.row, None, self.clock, environment)
        };
        finish().map_err(in_line)
    }
}
