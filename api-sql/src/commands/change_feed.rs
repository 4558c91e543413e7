//! The change feed of one range, or of part of one. Its continuation is the ETag, a quoted log number.
//!
//! A page never ends within a commit, since all the changes of a commit have one number.

use std::time::{SystemTime, UNIX_EPOCH};

use orrery_core::feed::{Changes, Event};
use orrery_core::partition::HashRange;
use orrery_core::region::Consistency;
use orrery_core::value::{Instant, Record, Value};
use orrery_core::{Item, Reader, Stamp};
use orrery_net::http::StatusCode;
use orrery_net::json;

use super::Call;
use super::documents::Target;
use super::feeds::feed;
use crate::auth::parse_date;
use crate::collection::{Collection, Extent, range_gone};
use crate::error::{Error, Result};
use crate::mapping::{Document, shown_id};
use crate::query::{MAX_PAGE_BYTES, Page};
use crate::resources::paths;
use crate::wire::{Kind, Options, Reply, header};

#[derive(Clone, Copy)]
enum Start {
    Beginning,
    Now,
    After(u64),
    Time(Instant),
}

impl Start {
    fn of(options: &Options<'_>) -> Result<Start> {
        let (etag, time) = (options.if_none_match(), options.if_modified_since());
        match (etag.text.map(|etag| etag.trim_matches('"')), time.text) {
            (Some("*"), _) => Ok(Start::Now),
            (Some(number), _) => number.parse().map(Start::After).map_err(|_| etag.invalid()),
            (None, None) => Ok(Start::Beginning),
            (None, Some(date)) => {
                let since_1970 =
                    |date: SystemTime| date.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
                Ok(Start::Time(Instant::from_millis(parse_date(date).map(since_1970).ok_or_else(|| time.invalid())?)))
            }
        }
    }
}

struct Feed<'a> {
    reader: &'a Reader,
    collection: &'a Collection,
    extent: &'a Extent,
    range: &'a HashRange,
    start: Start,
    head: u64,
    page_size: usize,
    /// The rows of the page so far, each followed by a comma.
    rows: Vec<u8>,
    count: usize,
}

pub async fn read(call: &Call<'_>, target: &Target) -> Result<Reply> {
    let (collection, mode) = (&*target.collection, call.options.feed_mode());
    let has_all_versions = mode.is("Full-Fidelity Feed");
    if !has_all_versions && !mode.is("Incremental Feed") {
        return Err(mode.invalid());
    }
    let extent = target.extent(call)?;
    let range = match extent.ranges(&collection.container).collect::<Vec<_>>()[..] {
        [] => {
            let named = collection.named_range(&call.options)?.filter(|_| !collection.hides_ranges());
            named.unwrap_or(&collection.container.ranges[0])
        }
        [only] => only,
        _ if collection.hides_ranges() => {
            return Err(Error::bad_request(
                "The change feed of a CQL table with several physical partitions is read by key, or through CQL.",
            ));
        }
        _ if extent.is_whole() && call.options.end_hash().text.is_none() => {
            return Err(Error::bad_request(
                "The change feed of a container with several ranges is read by range, feed range or key.",
            ));
        }
        _ => return Err(range_gone()),
    };
    let (start, page_size) = (Start::of(&call.options)?, call.paging()?.size());
    call.budget.caller().reading.ask_for(call.consistency().max(Consistency::ConsistentPrefix));
    let reading = call.store.read(&call.budget, |reader| {
        // A split since the request was routed would hide the changes that went to the children.
        reader.catalog().current(&collection.container)?.range(range.id).ok_or_else(range_gone)?;
        let head = reader.head(&collection.container, range)?;
        let start = match start {
            Start::After(position) => Start::After(reader.lsn_at(&collection.container, range, position)?),
            start => start,
        };
        let mut page =
            Feed { reader, collection, extent: &extent, range, start, head, page_size, rows: vec![b'['], count: 0 };
        let last = if has_all_versions {
            page.all_versions()?
        } else {
            page.latest_versions(call.options.feed_format().text.is_some())?
        };
        let mut reply = page.into_reply()?.with(&header::ETAG, format_args!("\"{}\"", reader.position_of(last)));
        call.set_session(&mut reply, collection, &[(range.id, head)]);
        Ok(reply)
    });
    reading.await
}

fn metadata(lsn: u64, time: Stamp, operation: &str) -> Record {
    Record::new().with("lsn", lsn as i64).with("crts", time.time().seconds()).with("operationType", operation)
}

impl Feed<'_> {
    fn is_full(&self) -> bool {
        self.count >= self.page_size || self.rows.len() >= MAX_PAGE_BYTES
    }

    fn lsn_before(&self, time: Instant) -> Result<u64> {
        Ok(self.reader.lsn_before(&self.collection.container, self.range, Stamp::at(time))?)
    }

    /// Fills the page with each live item once, and returns the number to go on after. The Java SDK's processor asks for the
    /// items wrapped as changes.
    fn latest_versions(&mut self, as_changes: bool) -> Result<u64> {
        let container = &self.collection.container;
        let log_start = container.history_start(self.reader.now()).time();
        let (mut last, since) = match self.start {
            Start::Now => return Ok(self.head),
            Start::Beginning => (0, None),
            Start::After(lsn) => (lsn, None),
            Start::Time(time) if time > log_start => (self.lsn_before(time)?, None),
            // The log cannot place so early a time, but each item knows its own.
            Start::Time(time) => (0, Some(time)),
        };
        for item in self.reader.latest_versions(container, self.range, last)? {
            let item = item?;
            if item.lsn() != last && self.is_full() {
                return Ok(last);
            }
            last = item.lsn();
            if self.extent.contains(&item) && since.is_none_or(|since| item.version().time() >= since) {
                self.write_latest(&item, as_changes);
            }
        }
        Ok(self.head.max(last))
    }

    /// Fills the page with every change, and returns the number to go on after.
    fn all_versions(&mut self) -> Result<u64> {
        let mut last = match self.start {
            Start::Now => return Ok(self.head),
            Start::Beginning => self.lsn_before(Instant::from_millis(0))?,
            Start::After(lsn) => lsn,
            Start::Time(time) => self.lsn_before(time)?,
        };
        let mut commits = self.reader.changes(&self.collection.container, self.range, last)?;
        while !self.is_full()
            && let Some(changes) = commits.next().transpose()?
        {
            last = changes.lsn;
            changes.events.iter().for_each(|event| self.write_event(&changes, event));
        }
        Ok(last)
    }

    fn write_latest(&mut self, item: &Item, as_change: bool) {
        if as_change {
            let operation = if item.is_first_version() { "create" } else { "replace" };
            return self.write_change(Some(item), None, metadata(item.lsn(), item.version(), operation));
        }
        self.write_item(item);
        self.rows.pop();
        self.rows.extend_from_slice(br#","_lsn":"#);
        json::write_integer(item.lsn(), &mut self.rows);
        self.end_row();
    }

    fn write_event(&mut self, changes: &Changes, Event { before, after, expired, .. }: &Event) {
        let Some(item) = after.as_ref().or(before.as_ref()).filter(|item| self.extent.contains(item)) else { return };
        let operation = match (before, after) {
            (None, _) => "create",
            (_, None) => "delete",
            _ => "replace",
        };
        let mut metadata = metadata(changes.lsn, changes.time, operation);
        before.iter().for_each(|before| metadata.push("previousImageLSN", before.lsn() as i64));
        if after.is_none() {
            let names = self.collection.key_paths.iter().map(|path| paths::show(path)[1..].to_owned());
            let key: Record = names
                .zip(self.collection.key_of(item.body()).0)
                .filter_map(|(name, value)| Some((name, value?)))
                .collect();
            metadata = metadata
                .with("timeToLiveExpired", *expired)
                .with("id", shown_id(item.id()).into_value())
                .with("partitionKey", key);
        }
        self.write_change(after.as_ref(), before.as_ref(), metadata);
    }

    fn write_change(&mut self, after: Option<&Item>, before: Option<&Item>, metadata: Record) {
        self.rows.extend_from_slice(br#"{"current":"#);
        match after {
            Some(after) => self.write_item(after),
            None => self.rows.extend_from_slice(b"{}"),
        }
        if let Some(before) = before {
            self.rows.extend_from_slice(br#","previous":"#);
            self.write_item(before);
        }
        self.rows.extend_from_slice(br#","metadata":"#);
        json::write(Value::Record(metadata).view(), &mut self.rows);
        self.end_row();
    }

    fn write_item(&mut self, item: &Item) {
        Document::of(item, &self.collection.home).write(&mut self.rows);
    }

    fn end_row(&mut self) {
        self.rows.extend_from_slice(b"},");
        self.count += 1;
    }

    fn into_reply(self) -> Result<Reply> {
        if self.count == 0 {
            return Ok(Reply::empty(StatusCode::NOT_MODIFIED));
        }
        feed(Kind::Documents, &self.collection.rid_header, |out| {
            out.extend(self.rows);
            json::close(b']', out);
            Ok(Page { count: self.count, continuation: None })
        })
    }
}
