//! A request's consistency level, and session tokens.
//!
//! A token is `<range id>:<version>#<log number>`, several joined by commas. The version names the account and its
//! generation; -1 leaves them open. Where several regions write, `#<region id>=<log number>` follows for each region:
//! the session has seen that region's own writes up to there.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use orrery_core::partition::{HashRange, RangeId};
use orrery_core::region::{Consistency, Progress, RegionId, Vintage};
use orrery_core::{Container, Reader};
use orrery_net::http::{Method, StatusCode};
use orrery_net::json;

use super::Call;
use super::documents::Target;
use crate::collection::{Collection, Extent};
use crate::error::{Error, Result, substatus};
use crate::wire::{Reply, header};

pub fn heads(reader: &Reader, container: &Container, extent: &Extent) -> Result<Vec<(RangeId, u64)>> {
    extent.ranges(container).map(|range| Ok((range.id, reader.head(container, range)?))).collect()
}

struct Token {
    /// In Direct mode it is left to the request's address.
    range: Option<RangeId>,
    version: Option<u64>,
    /// How far the session has seen the log, or the writes of any other region.
    seen: u64,
    /// The same for the writes of the region that it has been sent to.
    seen_here: u64,
}

impl Token {
    fn parse(text: &str, here: Option<RegionId>) -> Option<Token> {
        // Some clients write -1 for none.
        let number = |text: &str| text.parse::<i64>().ok().filter(|it| *it >= -1).map(|it| u64::try_from(it).ok());
        let (range, progress) = text.split_once(':').map_or((None, text), |(range, rest)| (Some(range), rest));
        let (version, numbers) = progress.split_once('#').unwrap_or(("-1", progress));
        let mut numbers = numbers.split('#');
        let mut token = Token {
            range: range.map(str::parse).transpose().ok()?,
            version: number(version)?,
            seen: number(numbers.next()?)?.unwrap_or(0),
            seen_here: 0,
        };
        for entry in numbers {
            let (region, lsn) = entry.split_once('=')?;
            let is_here = here.map(u32::from) == Some(region.parse().ok()?);
            let seen = if is_here { &mut token.seen_here } else { &mut token.seen };
            *seen = number(lsn)?.unwrap_or(0).max(*seen);
        }
        Some(token)
    }

    /// A range that was split off carries on its parent's numbers.
    fn covers(&self, range: &HashRange) -> bool {
        self.range.is_none_or(|id| range.id == id || range.parents.contains(&id))
    }
}

fn not_available(reason: &str) -> Error {
    let message = format!("The read session is not available for the input session token. {reason}");
    Error::new(StatusCode::NOT_FOUND, message).with_substatus(substatus::SESSION_NOT_AVAILABLE)
}

fn raise(highest: &AtomicU64, lsn: u64) {
    if lsn > highest.load(Relaxed) {
        highest.fetch_max(lsn, Relaxed);
    }
}

impl Call<'_> {
    pub(super) fn consistency(&self) -> Consistency {
        self.budget.caller().reading.asked().unwrap_or_else(|| self.store.regions().consistency())
    }

    /// A request may weaken the account's level.
    pub(super) fn take_consistency(&self) -> Result<()> {
        let Some(asked) = self.options.consistency().parse::<Consistency>()? else { return Ok(()) };
        let most = self.store.regions().consistency();
        if asked > most {
            let message = "A request cannot ask for a stronger consistency level than the account's";
            return Err(Error::bad_request(format!("{message}, {}.", most.name())));
        }
        self.budget.caller().reading.ask_for(asked);
        Ok(())
    }

    fn only_reads(&self) -> bool {
        [Method::GET, Method::HEAD].contains(&self.method) || self.lists()
    }

    fn progress(&self, container: &Container, range: &HashRange) -> Result<Option<Progress>> {
        Ok(self.store.regions().progress(self.budget.caller().endpoint, container, range)?)
    }

    /// Says how far some ranges have come, and whose they are: clients drop a token otherwise.
    pub(super) fn set_session(&self, reply: &mut Reply, collection: &Collection, heads: &[(RangeId, u64)]) {
        reply.set_text(&header::OWNER_NAME, &collection.name_header);
        reply.set_text(&header::OWNER_ID, &collection.rid_header);
        // The one range that is shown has no log, so its token promises nothing.
        let heads = if collection.hides_ranges() { &[(0, 0)] } else { heads };
        let Some((first_range, first_head)) = heads.first() else { return };
        let (container, version) = (&collection.container, self.store.regions().session_version());
        let shows_item = !reply.body.is_empty() && reply.header(&header::ETAG).is_some();
        reply.write_header(&header::RANGE_ID, |out| json::write_integer(*first_range, out));
        reply.write_header(&header::LSN, |out| json::write_integer(*first_head, out));
        reply.write_header(&header::SESSION_TOKEN, |out| {
            for (range, head) in heads {
                raise(&collection.highest_issued_lsn, *head);
                if !shows_item {
                    raise(&self.adapter.highest_stray_lsn, *head);
                }
                json::write_integer(*range, out);
                out.push(b':');
                json::write_integer(version, out);
                out.push(b'#');
                match container.range(*range).and_then(|range| self.progress(container, range).ok()?) {
                    Some(progress) => write_progress(&progress, out),
                    None => json::write_integer(*head, out),
                }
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
        // The reply is settled, so this look must neither wait for other regions nor fail for them.
        let reading = &self.budget.caller().reading;
        reading.ask_for(Consistency::Session);
        // A write's region may have lost its role meanwhile, and not have received the write yet.
        if !self.only_reads() {
            reading.ask_for_latest();
        }
        let heads = self.store.read(&self.budget, |reader| heads(reader, &collection.container, extent)).await;
        // Any other error would tell the client that nothing was written.
        let has_written = reply.status.is_success() && !self.only_reads();
        let heads =
            heads.map_err(|error| if has_written { orrery_core::Error::OutcomeUnknown.into() } else { error })?;
        self.set_session(&mut reply, collection, if heads.len() == 1 { &heads } else { &[] });
        Ok(reply)
    }

    /// Fails if the client has seen more than the reader does.
    pub(super) fn check_session(&self, reader: &Reader, target: &Target) -> Result<()> {
        let is_behind = self.budget.caller().reading.was_behind();
        self.check_tokens(target, is_behind, |range| Ok(reader.head(&target.collection.container, range)?))
    }

    /// What is seen to before a request runs. Where several regions write, a write too must follow its session.
    pub(super) fn join_session(&self, target: &Target) -> Result<()> {
        let container = &target.collection.container;
        if self.options.session_token().text.is_none() {
            return Ok(());
        } else if target.collection.hides_ranges() {
            // Its tokens promise nothing, so only the latest data is sure to meet them.
            self.budget.caller().reading.ask_for_latest();
            return Ok(());
        } else if self.only_reads() || self.progress(container, &container.ranges[0])?.is_none() {
            return Ok(());
        }
        self.check_tokens(target, true, |range| Ok(self.progress(container, range)?.map_or(u64::MAX, |it| it.received)))
    }

    /// Even a token that is not the account's gets the status after which SDKs forget it.
    fn check_tokens(&self, target: &Target, is_behind: bool, head: impl Fn(&HashRange) -> Result<u64>) -> Result<()> {
        let (header, Collection { container, highest_issued_lsn, .. }) =
            (self.options.session_token(), &*target.collection);
        let Some(tokens) = header.text else { return Ok(()) };
        let here = self.progress(container, &container.ranges[0])?.map(|progress| progress.region);
        for text in tokens.split(',') {
            let token = Token::parse(text.trim(), here).ok_or_else(|| header.invalid())?;
            let vintage = token.version.map_or(Vintage::Current, |version| self.store.regions().vintage(version));
            // The Python SDK mixes up the sessions of containers whose replies have shown no item.
            let may_be_stray = token.seen <= self.adapter.highest_stray_lsn.load(Relaxed);
            if vintage == Vintage::Foreign {
                return Err(not_available("This account has not issued it."));
            } else if !may_be_stray && !container.ranges.iter().any(|range| token.covers(range)) {
                return Err(not_available("The container has no such range."));
            }
            let is_met = may_be_stray || token.seen <= highest_issued_lsn.load(Relaxed) || vintage == Vintage::Earlier;
            if is_met && !is_behind || self.consistency() != Consistency::Session {
                continue;
            }
            for range in target.extent(self)?.ranges(container).filter(|range| token.covers(range)) {
                let written = self.progress(container, range)?.map_or(u64::MAX, |progress| progress.written);
                let head = head(range)?;
                if token.seen > head || token.seen_here > written.max(head) {
                    return Err(not_available("This region has not come that far."));
                }
            }
        }
        Ok(())
    }
}

fn write_progress(progress: &Progress, out: &mut Vec<u8>) {
    json::write_integer(progress.received, out);
    for region in &progress.regions {
        out.push(b'#');
        json::write_integer(u32::from(*region), out);
        out.push(b'=');
        json::write_integer(if *region == progress.region { progress.written } else { progress.received }, out);
    }
}
