//! Rows in the order of a computed index, which is how a container is read under a second primary key.

use crate::catalog::Container;
use crate::charge::Work;
use crate::key::MAX_TERM_BYTES;
use crate::value::{ValueRef, ordered};
use crate::{ByteRange, Error, Item, Reader, Result};

impl Reader {
    /// The live rows whose terms, which are bytes, lie in `terms`.
    ///
    /// Long terms are cut, so rows come in runs that share a cut term. The runs are in order. The caller orders each
    /// run, and checks its rows against the range.
    pub fn rows_by_term(
        &self,
        container: &Container,
        index: &str,
        terms: &ByteRange,
        reverse: bool,
    ) -> Result<impl Iterator<Item = Result<Vec<Item>>> + use<>> {
        let container = self.catalog().current(container)?;
        let index = container.index(index).filter(|index| index.is_ready());
        let index = index.ok_or_else(|| Error::Unavailable("the index is still being built".into()))?;
        let cut = |term: &[u8]| {
            let mut bytes = Vec::new();
            ordered::write(ValueRef::Bytes(term), &index.classes, &mut bytes);
            bytes.truncate(MAX_TERM_BYTES);
            bytes
        };
        let upper = terms.end.as_ref().map_or(ByteRange::ALL, |end| ByteRange::to_prefix(&cut(end), true));
        let keys = upper.intersect(&ByteRange::from_prefix(&cut(&terms.start), true)).under(&index.id.to_be_bytes());

        // A view is read by its own partition key, so it costs as little as one partition. It may lie in any range.
        self.visit_hashes(container, &ByteRange::ALL)?;
        self.budget().pay(Work::Query { ranges: None });
        let view = self.view(container, true);
        let mut entries = view.entries(&keys, reverse).peekable();
        let mut next_run = move || {
            let Some(first) = entries.next().transpose()? else { return Ok(None) };
            let container = &view.container;
            let mut run = vec![first];
            while let Some(entry) = entries.next_if(|entry| {
                entry.as_ref().is_ok_and(|entry| entry.split(container).0 == run[0].split(container).0)
            }) {
                run.push(entry?);
            }
            let order_keys: Vec<_> = run.iter().map(|entry| entry.split(container).1).collect();
            let mut rows = Vec::with_capacity(run.len());
            for stored in view.get_many(&order_keys, usize::MAX)?.into_iter().flatten() {
                view.budget.tick()?;
                view.budget.pay(Work::ItemExamined { bytes: stored.size_bytes() });
                rows.extend(view.visible(stored)?);
            }
            Ok(Some(rows))
        };
        Ok(std::iter::from_fn(move || next_run().transpose()))
    }
}
