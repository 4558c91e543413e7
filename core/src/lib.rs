//! The store under every Orrery API. It knows no wire format, no query language and no API.
//!
//! Start at [`Store`], which runs reads and transactions, and at [`value`], which is what they read and write.

pub mod backup;
mod budget;
mod bytes;
mod caller;
pub mod catalog;
pub mod charge;
pub mod check;
pub mod engine;
mod error;
mod expiry;
pub mod feed;
pub mod graph;
pub mod identity;
pub mod index;
mod item;
mod key;
pub mod load;
pub mod partition;
pub mod query;
pub mod region;
pub mod row;
mod rule;
pub mod schema;
pub mod slow;
mod stamp;
mod store;
pub mod throughput;
mod transaction;
pub mod value;

pub use budget::{Attendance, Budget, Memory, Usage};
pub use bytes::ByteRange;
pub use caller::Caller;
pub use catalog::{Catalog, CatalogEdit, Container, Database};
pub use engine::Committed;
pub use engine::embedded::{Durability, OpenError};
pub use error::{Error, Result};
pub use expiry::{AfterField, AfterWrite, Expiry};
pub use item::Item;
pub use key::{Key, Partition};
pub use rule::{Check, CompiledRule, Rule, RuleCompiler};
pub use stamp::{Clock, Stamp};
pub use store::{CopyStage, Loader, Store, StoreOptions};
pub use transaction::{MAX_ITEM_BYTES, Reader, RefusedLoad, Savepoint, Transaction};
