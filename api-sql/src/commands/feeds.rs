//! Replies that show resources: one alone, or a page of a feed.

use std::sync::Arc;

use orrery_net::http::{Method, StatusCode};
use orrery_net::json;

use super::Call;
use crate::error::Result;
use crate::language::compile::Dialect;
use crate::query::{Page, Paging, Prepared, Statement};
use crate::resources::{Properties, text};
use crate::wire::{Kind, Reply, etag_matches, header};

impl Call<'_> {
    pub(super) fn show(&self, status: StatusCode, properties: &Properties) -> Result<Reply> {
        let etag = text(properties, "_etag");
        let is_known = self.method == Method::GET
            && self.options.if_none_match().text.is_some_and(|known| etag_matches(known, etag));
        let reply = if is_known {
            Reply::empty(StatusCode::NOT_MODIFIED)
        } else {
            Reply::new(status, serde_json::to_vec(properties)?)
        };
        Ok(reply.with(&header::ETAG, etag))
    }

    /// The query of a request that lists a feed.
    fn statement(&self) -> Result<Statement> {
        if self.method == Method::GET {
            Ok(Statement::everything())
        } else {
            Statement::read(self.body, self.options.content_type().text)
        }
    }

    /// Compiles that query; a long one on a thread that may block.
    pub(super) async fn prepare(&self, dialect: &Dialect) -> Result<Prepared> {
        const MAX_INLINE_BYTES: usize = 4 << 10;
        let prepare = || self.statement()?.prepare(dialect);
        if self.body.len() <= MAX_INLINE_BYTES { prepare() } else { self.store.blocking(prepare).await }
    }

    pub(super) fn paging(&self) -> Result<Paging> {
        Paging::new(self.options.continuation().text, self.options.page_size().parse()?)
    }

    /// Reads or queries a feed of resources other than items.
    pub(super) async fn list(&self, kind: Kind, owner_rid: &str, resources: Vec<Properties>) -> Result<Reply> {
        let resources: Arc<[_]> =
            resources.iter().map(|one| json::read_value(&serde_json::to_vec(one)?)).collect::<Result<_, _>>()?;
        let (query, paging) = (self.prepare(&Dialect::default()).await?, self.paging()?);
        let page = |_: &_| {
            feed(kind, owner_rid, |out| query.run_over(resources.clone(), &self.budget, &paging)?.write_page(out))
        };
        self.store.read(&self.budget, page).await
    }
}

/// `write_page` appends the page's array.
pub fn feed(kind: Kind, owner_rid: &str, write_page: impl FnOnce(&mut Vec<u8>) -> Result<Page>) -> Result<Reply> {
    let mut body = Vec::with_capacity(4096);
    [r#"{"_rid":""#, owner_rid, r#"",""#, kind.feed_name(), r#"":"#]
        .iter()
        .for_each(|part| body.extend_from_slice(part.as_bytes()));
    let Page { count, continuation } = write_page(&mut body)?;
    body.extend_from_slice(br#","_count":"#);
    json::write_integer(count, &mut body);
    body.push(b'}');
    Ok(Reply::ok(body).with(&header::ITEM_COUNT, count).with_optional(&header::CONTINUATION, continuation))
}
