//! Session tokens: `<range id>:-1#<log number>`, several joined by commas.

use std::sync::atomic::Ordering::Relaxed;

use orrery_core::partition::RangeId;
use orrery_core::{Container, Reader};
use orrery_net::http::StatusCode;
use orrery_net::json;

use super::Call;
use crate::collection::{Collection, Extent};
use crate::error::{Error, Result, substatus};
use crate::wire::{Reply, header};

pub fn heads(reader: &Reader, container: &Container, extent: &Extent) -> Result<Vec<(RangeId, u64)>> {
    extent.ranges(container).map(|range| Ok((range.id, reader.head(container, range)?))).collect()
}

impl Call<'_> {
    /// Says how far some ranges have come, and whose they are: clients drop a token otherwise.
    pub(super) fn set_session(&self, reply: &mut Reply, collection: &Collection, heads: &[(RangeId, u64)]) {
        reply.set_text(&header::OWNER_NAME, &collection.name_header);
        reply.set_text(&header::OWNER_ID, &collection.rid_header);
        // The one range that is shown has no log, so its token promises nothing.
        let heads = if collection.hides_ranges() { &[(0, 0)] } else { heads };
        let Some((first_range, first_head)) = heads.first() else { return };
        reply.write_header(&header::RANGE_ID, |out| json::write_integer(*first_range, out));
        reply.write_header(&header::LSN, |out| json::write_integer(*first_head, out));
        reply.write_header(&header::SESSION_TOKEN, |out| {
            for (range, head) in heads {
                if *head > self.adapter.highest_issued_lsn.load(Relaxed) {
                    self.adapter.highest_issued_lsn.fetch_max(*head, Relaxed);
                }
                json::write_integer(*range, out);
                out.extend_from_slice(b":-1#");
                json::write_integer(*head, out);
                out.push(b',');
            }
            out.pop();
        });
    }

    /// Adds the present session token, if the extent lies in one range: the Java SDK takes no more at once.
    pub(super) async fn with_session(
        &self,
        mut reply: Reply,
        collection: &Collection,
        extent: &Extent,
    ) -> Result<Reply> {
        let heads = self.store.read(&self.budget, |reader| heads(reader, &collection.container, extent)).await?;
        self.set_session(&mut reply, collection, if heads.len() == 1 { &heads } else { &[] });
        Ok(reply)
    }

    /// Fails if the client claims to have seen more than there is.
    ///
    /// A token that was issued for another container passes. The Python SDK mixes up the sessions of containers whose
    /// writes return no body, and a reader here is never behind.
    pub(super) fn check_session(&self, reader: &Reader, container: &Container) -> Result<()> {
        let header = self.options.session_token();
        for token in header.text.into_iter().flat_map(|tokens| tokens.split(',')) {
            // In Direct mode the range is that of the address.
            let addressed = (self.options.range_id().text.unwrap_or_default(), token);
            let (range, progress) = token.trim().split_once(':').unwrap_or(addressed);
            let seen: i64 = progress.split('#').nth(1).unwrap_or(progress).parse().map_err(|_| header.invalid())?;
            if seen > self.adapter.highest_issued_lsn.load(Relaxed) as i64
                && let Some(range) = range.parse().ok().and_then(|id| container.range(id))
                && seen > reader.head(container, range)? as i64
            {
                let message = "The read session is not available for the input session token.";
                return Err(Error::new(StatusCode::NOT_FOUND, message).with_substatus(substatus::SESSION_NOT_AVAILABLE));
            }
        }
        Ok(())
    }
}
