//! Rows: items of a container with a schema.

use std::sync::Arc;

use crate::catalog::Container;
use crate::item::Draft;
use crate::schema::Schema;
use crate::value::{Instant, Record};
use crate::{Item, Key, Result, Transaction};

/// Stores a whole body that came without write times. It has the columns' types and its id.
pub(crate) fn put_whole(
    transaction: &mut Transaction,
    container: &Arc<Container>,
    key: &Key,
    stored: Option<Item>,
    body: Record,
) -> Result<Item> {
    transaction.write(container, key, stored, Draft::of(body.view()))
}

/// Deletes a live row for a caller that gave no write time.
pub(crate) fn delete_whole(transaction: &mut Transaction, container: &Arc<Container>, stored: Item) -> Result<()> {
    transaction.erase(container, stored)
}

/// The row as it reads at `now`, which is past its `decays_at`. It is hidden if nothing in it lives.
pub(crate) fn without_expired(_schema: &Schema, stored: &Item, _now: Instant) -> Item {
    stored.redrafted(Draft { hidden: true, sidecar: stored.sidecar(), ..Draft::of(stored.body()) })
}

/// Rewrites or erases a stored row whose `decays_at` has come, so that it is no longer due.
pub(crate) fn sweep(transaction: &mut Transaction, container: &Arc<Container>, stored: Item) -> Result<()> {
    transaction.erase(container, stored)
}
