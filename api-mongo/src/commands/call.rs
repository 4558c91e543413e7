//! A command as its handler sees it, and the arguments that any command may carry.

use std::time::Duration;

use bson::{RawBsonRef, RawDocument};
use orrery_core::value::{Record, Value};

use super::access::Access;
use super::{Command, explain_absence};
use crate::collection::Namespace;
use crate::error::{Error, Result, bail, error};
use crate::language::arguments::Arguments;
use crate::language::collation::Collation;
use crate::language::types::{AsBson, Bson};
use crate::state::{Client, Server, SessionId};
use crate::wire::decode::{self, MAX_DEPTH};
use crate::wire::encode::{BsonWriter, MAX_DOCUMENT_BYTES};
use crate::wire::frame::{Message, split_documents};

/// A command may be a little larger than a document, so that it can carry one.
const MAX_COMMAND_BYTES: usize = MAX_DOCUMENT_BYTES + (16 << 10);

pub struct Call<'a> {
    pub server: &'a Server,
    pub client: &'a mut Client,
    pub request: Request<'a>,
    /// The command's own arguments.
    pub arguments: Arguments,
    pub access: Access<'a>,
    /// The open document of the reply.
    pub reply: &'a mut BsonWriter,
    /// Set when a cursor is left open.
    pub has_more: bool,
}

impl Call<'_> {
    /// The collection that the command's first field names.
    pub fn namespace(&self) -> Result<Namespace> {
        match self.request.subject.as_str() {
            Some(name) if !name.is_empty() => Ok(Namespace::new(self.request.database, name)),
            _ => bail!(InvalidNamespace, "Invalid collection name: {}", self.request.subject.bson()),
        }
    }
}

pub fn collation(arguments: &mut Arguments) -> Result<Option<Collation>> {
    arguments.optional::<Record>("collation")?.filter(|spec| !spec.is_empty()).map(Collation::parse).transpose()
}

pub struct Request<'a> {
    pub(super) command: Command,
    pub database: &'a str,
    /// The value of the command's first field.
    pub subject: Value,
    /// The documents of an insert, or the statements of an update or a delete, still as BSON.
    pub batch: Option<Vec<&'a RawDocument>>,
    pub session: Option<SessionId>,
    pub transaction_number: Option<i64>,
    pub is_in_transaction: bool,
    pub starts_transaction: bool,
    pub time_limit: Option<Duration>,
    pub read_concern: Option<ReadConcern>,
    /// Whether its reads must see all that its session has.
    pub is_causal: bool,
    pub has_write_concern: bool,
    /// The write is made all the same, as on a replica set with too few members.
    pub unmet_write_concern: Option<Error>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ReadConcern {
    Available,
    Local,
    Majority,
    Linearizable,
    Snapshot(Option<u64>),
}

impl<'a> Request<'a> {
    pub fn parse(message: &Message<'a>) -> Result<(Request<'a>, Arguments)> {
        if message.body.as_bytes().len() > MAX_COMMAND_BYTES {
            bail!(BSONObjectTooLarge, "the command is larger than {MAX_COMMAND_BYTES} bytes");
        }
        let mut fields = message.body.iter();
        let (name, subject) =
            fields.next().transpose()?.ok_or_else(|| error!(CommandNotFound, "no such command: ''"))?;
        let command = Command::named(name.as_str()).ok_or_else(|| match explain_absence(name.as_str()) {
            Some(reason) => error!(CommandNotSupported, "{name} is not supported: {reason}"),
            None => error!(CommandNotFound, "no such command: '{name}'"),
        })?;
        let mut request = Request {
            command,
            database: message.legacy_database.unwrap_or_default(),
            subject: decode::value(subject, MAX_DEPTH)?,
            batch: None,
            session: None,
            transaction_number: None,
            is_in_transaction: false,
            starts_transaction: false,
            time_limit: None,
            read_concern: None,
            is_causal: false,
            has_write_concern: false,
            unmet_write_concern: None,
        };
        let mut arguments = Record::new();
        for field in fields {
            let (name, value) = field?;
            if !request.take_shared(name.as_str(), value)? {
                arguments.push(name.as_str(), decode::value(value, MAX_DEPTH)?);
            }
        }
        for (name, section) in &message.sequences {
            let documents = split_documents(section)?;
            if Some(*name) == request.batch_name() {
                request.batch = Some(documents);
            } else {
                let records =
                    documents.into_iter().map(|document| decode::record(document, MAX_DEPTH).map(Value::from));
                arguments.push(*name, records.collect::<Result<Vec<_>>>()?);
            }
        }
        if request.database.is_empty() {
            bail!(40571, "OP_MSG requests require a $db argument");
        }
        Ok((request, Arguments::new(command.name(), arguments)))
    }

    pub fn batch_name(&self) -> Option<&'static str> {
        match self.command {
            Command::Insert => Some("documents"),
            Command::Update => Some("updates"),
            Command::Delete => Some("deletes"),
            _ => None,
        }
    }

    /// Takes the field if it is not the command's own.
    fn take_shared(&mut self, name: &str, value: RawBsonRef<'a>) -> Result<bool> {
        let mistyped = || error!(TypeMismatch, "BSON field '{name}' is the wrong type");
        let options = |owner| {
            Ok::<_, Error>(Arguments::new(owner, decode::record(value.as_document().ok_or_else(mistyped)?, MAX_DEPTH)?))
        };
        match name {
            "$db" => self.database = value.as_str().ok_or_else(mistyped)?,
            "lsid" => {
                let id = value.as_document().and_then(|session| session.get_binary("id").ok()?.bytes.try_into().ok());
                self.session = Some(id.ok_or_else(mistyped)?);
            }
            "txnNumber" => {
                self.transaction_number = Some(value.as_i64().or(value.as_i32().map(i64::from)).ok_or_else(mistyped)?)
            }
            "autocommit" if value.as_bool() == Some(false) => self.is_in_transaction = true,
            "startTransaction" if value.as_bool() == Some(true) => self.starts_transaction = true,
            "autocommit" | "startTransaction" => {
                bail!(InvalidOptions, "Specifying {name} with this value is not allowed.")
            }
            "maxTimeMS" => match decode::value(value, MAX_DEPTH)?.bson().whole_i32() {
                Some(millis @ 0..) => self.time_limit = (millis > 0).then(|| Duration::from_millis(millis as u64)),
                _ => bail!(BadValue, "maxTimeMS must be a whole number from 0 to {}", i32::MAX),
            },
            "readConcern" => {
                let mut concern = options("readConcern")?;
                self.is_causal = concern.take("afterClusterTime").is_some();
                self.read_concern = Some(read_concern(concern)?);
            }
            "writeConcern" => {
                (self.has_write_concern, self.unmet_write_concern) = (true, write_concern(options("writeConcern")?)?)
            }
            "apiVersion" if value.as_str() != Some("1") => bail!(APIVersionError, "API version must be \"1\""),
            "apiStrict" if value.as_bool() == Some(true) && !self.command.is_stable() => {
                let name = self.command.name();
                bail!(APIStrictError, "Provided apiStrict:true, but the command {name} is not in API Version 1.")
            }
            "$clusterTime" | "$readPreference" | "comment" | "apiVersion" | "apiStrict" | "apiDeprecationErrors" => {}
            _ if Some(name) == self.batch_name() => {
                let elements = value.as_array().ok_or_else(mistyped)?.into_iter();
                self.batch =
                    Some(elements.map(|element| element?.as_document().ok_or_else(mistyped)).collect::<Result<_>>()?);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn read_concern(mut options: Arguments) -> Result<ReadConcern> {
    options.ignore(&["provenance"]);
    let concern = match (options.optional::<String>("level")?.as_deref(), options.take("atClusterTime").as_ref().bson())
    {
        (Some("snapshot"), Bson::Timestamp(time)) => ReadConcern::Snapshot(Some(time)),
        (Some("snapshot"), Bson::Missing) => ReadConcern::Snapshot(None),
        (Some("linearizable"), Bson::Missing) => ReadConcern::Linearizable,
        (Some("local"), Bson::Missing) => ReadConcern::Local,
        (Some("available"), Bson::Missing) => ReadConcern::Available,
        (None | Some("majority"), Bson::Missing) => ReadConcern::Majority,
        (Some(level), Bson::Missing) => bail!(FailedToParse, "readConcern.level '{level}' is not a valid level"),
        _ => bail!(InvalidOptions, "atClusterTime must be a timestamp, and needs the level 'snapshot'"),
    };
    options.finish_with(72).map(|()| concern)
}

/// The account's durability applies to every write, whatever it asks for.
fn write_concern(mut options: Arguments) -> Result<Option<Error>> {
    options.ignore(&["j", "fsync", "wtimeout", "provenance"]);
    let unmet = match options.take("w").as_ref().bson() {
        Bson::Missing | Bson::String("majority") => None,
        Bson::String(mode) => Some(error!(
            UnknownReplWriteConcern,
            "No write concern mode named '{mode}' found in replica set configuration"
        )),
        members => match members.whole() {
            Some(0 | 1) => None,
            Some(2..=50) => Some(error!(UnsatisfiableWriteConcern, "Not enough data-bearing nodes")),
            _ => bail!(FailedToParse, "w has to be a string, or a number from 0 to 50"),
        },
    };
    options.finish().map(|()| unmet)
}
