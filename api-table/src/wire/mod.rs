//! The wire format: URLs, headers, OData JSON, multipart batches and XML. Nothing here touches the store.

pub mod batch;
pub mod continuation;
pub mod entity;
pub mod format;
pub mod reply;
pub mod request;
pub mod resource;
pub mod xml;
