//! Responses: batches of results, and the statuses that carry none.

use std::time::Duration;

use uuid::Uuid;

use super::{Driver, Envelope, Format, Json, Message, graphbinary, graphson};
use crate::error::{Error, Fault};
use crate::object::Object;

const SUCCESS: i32 = 200;
const NO_CONTENT: i32 = 204;
const PARTIAL_CONTENT: i32 = 206;
const AUTHENTICATE: i32 = 407;

/// A batch ends early at this size, to stay well under the 10 MiB that drivers accept in one message.
const MAX_BATCH_BYTES: usize = 1 << 20;

/// What a request has used so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub charge: f64,
    pub time: Duration,
}

/// As .NET writes one.
fn time_span(time: Duration) -> String {
    let (seconds, ticks) = (time.as_secs(), time.subsec_nanos() / 100);
    format!("{:02}:{:02}:{:02}.{ticks:07}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// Everything in a response but its results.
pub(super) struct Head<'a> {
    pub id: Option<Uuid>,
    pub code: i32,
    pub message: &'a str,
    pub attributes: &'a [(&'static str, Object)],
}

/// Encoded results that fill one response.
#[derive(Debug, Default)]
pub struct Batch {
    pub(super) count: u32,
    pub(super) bytes: Vec<u8>,
}

/// Writes the responses to one request.
#[derive(Clone, Debug)]
pub struct Responder {
    format: Format,
    is_text: bool,
    id: Option<Uuid>,
    is_script: bool,
    is_cosmos: bool,
    driver: Driver,
    activity_id: Uuid,
    /// What earlier responses have already reported.
    reported: Cost,
}

impl Responder {
    pub fn new(request: &Envelope, is_cosmos: bool, driver: Driver) -> Responder {
        let format = match request.format {
            Format::Json(json) if is_cosmos => Format::Json(Json { is_typed: false, ..json }),
            format => format,
        };
        let (is_text, id, is_script) = (request.is_text, request.id, request.op != "bytecode");
        Responder {
            format,
            is_text,
            id,
            is_script,
            is_cosmos,
            driver,
            activity_id: Uuid::new_v4(),
            reported: Cost::default(),
        }
    }

    /// An empty stream of results for this request.
    pub fn results(&self, batch_size: u32) -> Results {
        let Responder { format, is_script, driver, .. } = *self;
        Results { format, is_script, driver, batch_size, open: Batch::default() }
    }

    /// Asks the client to sign in.
    pub fn challenge(&self) -> Message {
        self.write(&Head { id: self.id, code: AUTHENTICATE, message: "", attributes: &[] }, None)
    }

    pub fn batch(&mut self, batch: &Batch, is_last: bool, cost: Cost) -> Message {
        // Cosmos DB answers an empty result with 200, which is also the only way that Python gets to see the charge.
        let is_empty = batch.count == 0 && !self.is_cosmos;
        let code = match (is_last, is_empty) {
            (false, _) => PARTIAL_CONTENT,
            (true, true) => NO_CONTENT,
            (true, false) => SUCCESS,
        };
        let attributes = self.attributes(if is_last { SUCCESS } else { PARTIAL_CONTENT }.into(), cost);
        self.write(&Head { id: self.id, code, message: "", attributes: &attributes }, Some(batch).filter(|_| !is_empty))
    }

    pub fn failure(&mut self, error: &Error, cost: Cost) -> Message {
        let status = error.status(self.is_script);
        let message = match self.is_cosmos {
            false => error.to_string(),
            true => format!(
                "\n\nActivityId : {}\nExceptionType : {}\nExceptionMessage : {error}\n",
                self.activity_id, status.cosmos_exception
            ),
        };
        let mut attributes = self.attributes(status.cosmos_code, cost).to_vec();
        match error.fault() {
            Fault::Throttled { retry_after } => attributes.extend([
                ("x-ms-substatus-code", Object::Long(3200)),
                ("x-ms-retry-after-ms", time_span(retry_after).as_str().into()),
            ]),
            Fault::PartitionFull => attributes.push(("x-ms-substatus-code", Object::Long(1014))),
            _ => {}
        }
        self.write(&Head { id: self.id, code: status.code, message: &message, attributes: &attributes }, None)
    }

    fn attributes(&mut self, cosmos_code: i64, cost: Cost) -> [(&'static str, Object); 6] {
        let before = std::mem::replace(&mut self.reported, cost);
        let millis = |time: Duration| Object::Double(time.as_micros() as f64 / 1e3);
        [
            ("x-ms-status-code", Object::Long(cosmos_code)),
            ("x-ms-activity-id", self.activity_id.hyphenated().encode_lower(&mut Uuid::encode_buffer())[..].into()),
            ("x-ms-request-charge", Object::Double(((cost.charge - before.charge) * 100.0).round() / 100.0)),
            ("x-ms-total-request-charge", Object::Double(cost.charge)),
            ("x-ms-server-time-ms", millis(cost.time.saturating_sub(before.time))),
            ("x-ms-total-server-time-ms", millis(cost.time)),
        ]
    }

    fn write(&self, head: &Head, batch: Option<&Batch>) -> Message {
        let mut out = Vec::with_capacity(512 + batch.map_or(0, |batch| batch.bytes.len()));
        match self.format {
            Format::Binary | Format::BinaryStrings => {
                graphbinary::Writer::new(&mut out, self.driver.reads_offsets).response(head, batch)
            }
            Format::Json(json) => {
                graphson::Writer::new(&mut out, json, self.driver.reads_offsets).response(head, batch)
            }
        }
        Message { is_text: self.is_text, payload: out.into() }
    }
}

/// Encodes results as they are found, and cuts them into batches.
pub struct Results {
    format: Format,
    is_script: bool,
    driver: Driver,
    batch_size: u32,
    open: Batch,
}

impl Results {
    /// Whether a result says how often it occurs. If not, it has to be added that many times.
    pub fn carries_bulk(&self) -> bool {
        !self.is_script
    }

    /// Whether the results show anything of an element but its id and label.
    pub fn shows_properties(&self) -> bool {
        match self.format {
            Format::Binary => !self.driver.needs_bare_elements,
            Format::BinaryStrings => false,
            Format::Json(_) => true,
        }
    }

    /// Adds a detached result. Returns the batch before it, if that was full: a batch is only known not to be the last
    /// once another result has come.
    pub fn add(&mut self, result: &Object, bulk: u64) -> Option<Batch> {
        let is_full = self.open.count >= self.batch_size || self.open.bytes.len() >= MAX_BATCH_BYTES;
        let full = is_full.then(|| std::mem::take(&mut self.open));
        let (bulk, out) = (self.carries_bulk().then_some(bulk), &mut self.open.bytes);
        match self.format {
            Format::Binary => graphbinary::Writer::new(out, self.driver.reads_offsets).result(result, bulk),
            Format::BinaryStrings => {
                graphbinary::Writer::new(out, self.driver.reads_offsets).result(&result.to_string().into(), bulk)
            }
            Format::Json(json) => graphson::Writer::new(out, json, self.driver.reads_offsets).result(result, bulk),
        }
        self.open.count += 1;
        full
    }

    pub fn finish(self) -> Batch {
        self.open
    }
}

impl Batch {
    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }
}
