//! Carries out a script's calls on its collection.

use std::sync::Arc;

use orrery_core::Transaction;
use orrery_net::json;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::collection::{Collection, PartitionKey};
use crate::error::{Error, Result};
use crate::items::{Action, ItemName, Operation};
use crate::mapping::{self, Document};
use crate::query::{Paging, Statement};
use crate::wire::{Kind, Link};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Call<'a> {
    kind: &'a str,
    link: String,
    #[serde(borrow)]
    body: Option<&'a RawValue>,
    page_size: Option<i64>,
    continuation: Option<String>,
    etag: Option<String>,
    if_none_match: Option<String>,
    disable_automatic_id_generation: Option<bool>,
}

/// The JSON for the call's callback. An error that the script could handle is part of that.
pub fn perform(
    transaction: &mut Transaction,
    collection: &Arc<Collection>,
    key: &PartitionKey,
    call: &str,
) -> Result<String> {
    let mut out = br#"{"result":"#.to_vec();
    match Call::read(call).and_then(|call| call.perform(transaction, collection, key, &mut out)) {
        Ok(()) => Ok(String::from_utf8(out).expect("JSON text is UTF-8")),
        Err(error) if error.ends_request() => Err(error),
        Err(error) => {
            Ok(serde_json::json!({"status": error.status().as_u16(), "message": error.message()}).to_string())
        }
    }
}

impl<'a> Call<'a> {
    fn read(text: &'a str) -> Result<Call<'a>> {
        Ok(serde_json::from_str(text)?)
    }

    fn perform(
        &self,
        transaction: &mut Transaction,
        collection: &Arc<Collection>,
        key: &PartitionKey,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let link = Link::parse(&self.link)?;
        if !collection.is_named_by(&link) {
            return Err(Error::bad_request("A script can reach only the container that it belongs to."));
        }
        if self.kind == "query" {
            let query = Statement::read(self.body()?, None)?.prepare(&collection.dialect)?;
            let paging = Paging::new(self.continuation.as_deref(), self.page_size)?;
            let page =
                query.run(transaction, collection, &collection.extent_of(key)?, &paging, false)?.write_page(out)?;
            if let Some(token) = page.continuation {
                out.extend_from_slice(br#","continuation":"#);
                json::write_string(&token, out);
            }
        } else {
            let (if_match, if_none_match) = (self.etag.as_deref(), self.if_none_match.as_deref());
            let operation = Operation { action: self.action(&link)?, key: Some(key), if_match, if_none_match };
            let outcome = operation.apply(transaction, collection)?;
            if outcome.shows_item() {
                Document::of(&outcome.item, &collection.home).write(out);
            } else {
                out.extend_from_slice(b"null");
            }
            out.extend_from_slice(br#","status":"#);
            json::write_integer(outcome.status.as_u16(), out);
        }
        out.push(b'}');
        Ok(())
    }

    fn action<'l>(&self, link: &'l Link<'_>) -> Result<Action<'l>> {
        let name = || match link.steps.get(2) {
            Some((Kind::Documents, _)) => Ok(ItemName::in_link(link)),
            _ => Err(Error::bad_request("The link does not name a document.")),
        };
        Ok(match self.kind {
            "read" => Action::Read(name()?),
            "delete" => Action::Delete(name()?),
            "replace" => Action::Replace(name()?, mapping::read_body(self.body()?)?),
            "upsert" => Action::Upsert(mapping::read_body(&self.body_with_id()?)?),
            _ => Action::Create(mapping::read_body(&self.body_with_id()?)?),
        })
    }

    fn body(&self) -> Result<&[u8]> {
        self.body
            .map(|body| body.get().as_bytes())
            .ok_or_else(|| Error::bad_request("The call needs a document or a query."))
    }

    /// Unlike a client's, a script's new document is given an id if it has none.
    fn body_with_id(&self) -> Result<Vec<u8>> {
        let body = json::read(self.body()?)?;
        let has_id = body.view().get("id").is_some_and(|id| id.as_str() != Some(""));
        if has_id || body.view().as_record().is_none() || self.disable_automatic_id_generation == Some(true) {
            return self.body().map(Vec::from);
        }
        let mut record = body.record().to_record();
        record.set("id", uuid::Uuid::new_v4().to_string());
        Ok(json::to_string(record.encode().view()).into())
    }
}
