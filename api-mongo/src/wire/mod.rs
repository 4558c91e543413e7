//! The wire protocol: messages, their compression, and BSON.

pub mod compression;
pub mod decode;
pub mod encode;
pub mod frame;
