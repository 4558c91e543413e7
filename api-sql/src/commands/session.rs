//! Session tokens: `<range id>:-1#<log number>`, several joined by commas.

use orrery_core::partition::RangeId;
use orrery_core::{Container, Reader};
use orrery_net::http::StatusCode;
use orrery_net::json;

use super::Call;
use crate::collection::{Collection, Extent};
use crate::error::{Error, Result, substatus};
use crate::wire::{Options, Reply, header};

/// Says how far some ranges have come, and whose they are: clients drop a token otherwise.
pub fn set_session(reply: &mut Reply, collection: &Collection, heads: &[(RangeId, u64)]) {
    reply.set_text(&header::OWNER_NAME, &collection.name_header);
    reply.set_text(&header::OWNER_ID, &collection.rid_header);
    let Some((first_range, first_head)) = heads.first() else { return };
    reply.write_header(&header::RANGE_ID, |out| json::write_integer(*first_range, out));
    reply.write_header(&header::LSN, |out| json::write_integer(*first_head, out));
    reply.write_header(&header::SESSION_TOKEN, |out| {
        for (range, head) in heads {
            json::write_integer(*range, out);
            out.extend_from_slice(b":-1#");
            json::write_integer(*head, out);
            out.push(b',');
        }
        out.pop();
    });
}

/// Fails if the client has seen more of a range than the reader has.
pub fn check_session(options: &Options<'_>, reader: &Reader, container: &Container) -> Result<()> {
    let header = options.session_token();
    for token in header.text.into_iter().flat_map(|tokens| tokens.split(',')) {
        // In Direct mode the range is that of the address.
        let (range, progress) =
            token.trim().split_once(':').unwrap_or((options.range_id().text.unwrap_or_default(), token));
        let seen: i64 = progress.split('#').nth(1).unwrap_or(progress).parse().map_err(|_| header.invalid())?;
        if let Some(range) = range.parse().ok().and_then(|id| container.range(id))
            && seen > reader.head(container, range)? as i64
        {
            let error =
                Error::new(StatusCode::NOT_FOUND, "The read session is not available for the input session token.");
            return Err(error.with_substatus(substatus::SESSION_NOT_AVAILABLE));
        }
    }
    Ok(())
}

pub fn heads(reader: &Reader, container: &Container, extent: &Extent) -> Result<Vec<(RangeId, u64)>> {
    extent.ranges(container).map(|range| Ok((range.id, reader.head(container, range)?))).collect()
}

impl Call<'_> {
    /// Adds the present session token of the ranges in the extent.
    pub(super) async fn with_session(
        &self,
        mut reply: Reply,
        collection: &Collection,
        extent: &Extent,
    ) -> Result<Reply> {
        let heads = self.store.read(&self.budget, |reader| heads(reader, &collection.container, extent)).await?;
        set_session(&mut reply, collection, &heads);
        Ok(reply)
    }
}
