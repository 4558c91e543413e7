//! Resource ids. SDKs parse them, so the layout is Azure's. The text is padded base64 with `-` for `/`.
//!
//! | Resource | Bytes |
//! |---|---|
//! | offer | the low 3 of its owner's id |
//! | database | its id |
//! | container, user | the database, then its id, with the top bit set for a container |
//! | a child of either | the owner, then a little-endian number whose top nibble is the child's type |

use std::fmt;

use base64::Engine;
use base64::alphabet::Alphabet;
use base64::engine::{GeneralPurpose, general_purpose::PAD};
use compact_str::CompactString;
use orrery_core::catalog::Container;

use super::Kind;

const BASE64: GeneralPurpose = match Alphabet::new("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+-") {
    Ok(alphabet) => GeneralPurpose::new(&alphabet, PAD),
    Err(_) => panic!("the alphabet has 64 distinct characters"),
};
const CONTAINER_BIT: u32 = 1 << 31;
const TYPE_SHIFT: u32 = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rid {
    bytes: [u8; 16],
    length: usize,
}

impl Rid {
    pub fn from_bytes(bytes: &[u8]) -> Option<Rid> {
        matches!(bytes.len(), 3 | 4 | 8 | 16).then(|| Rid { bytes: [0; 16], length: 0 }.followed_by(bytes))
    }

    pub fn parse(text: &str) -> Option<Rid> {
        let mut bytes = [0; 18];
        let length = BASE64.decode_slice(text, &mut bytes).ok()?;
        Rid::from_bytes(&bytes[..length])
    }

    pub fn offer(owner_id: u32) -> Rid {
        Rid { length: 3, ..Rid::database(owner_id & 0xff_ffff) }
    }

    pub fn database(id: u32) -> Rid {
        Rid { bytes: [0; 16], length: 0 }.followed_by(&id.to_le_bytes())
    }

    pub fn container(container: &Container) -> Rid {
        Rid::database(container.database_id).followed_by(&(container.id | CONTAINER_BIT).to_be_bytes())
    }

    #[inline]
    pub fn child(self, kind: Kind, number: u64) -> Rid {
        let type_code = match kind {
            Kind::Users => return self.followed_by(&(number as u32).to_be_bytes()),
            Kind::Ranges => 5,
            Kind::Functions => 6,
            Kind::Triggers => 7,
            Kind::Procedures => 8,
            _ => 0,
        };
        self.followed_by(&(number | type_code << TYPE_SHIFT).to_le_bytes())
    }

    #[inline]
    fn followed_by(mut self, bytes: &[u8]) -> Rid {
        self.bytes[self.length..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len();
        self
    }

    /// This rid or its ancestor at a level: 1 for the database, 2 for the container or user, 3 for their child.
    pub fn at_level(self, level: usize) -> Option<Rid> {
        Rid::from_bytes(self.bytes[..self.length].get(..2 << level)?)
    }

    /// The id of the database that this is, or is in.
    pub fn database_id(self) -> Option<u32> {
        Some(u32::from_le_bytes(*self.bytes[..self.length].first_chunk()?))
    }

    /// The id of the container that this is, or is in.
    pub fn container_id(self) -> Option<u32> {
        u32::from_be_bytes(*self.bytes.get(4..self.length)?.first_chunk()?).checked_sub(CONTAINER_BIT)
    }

    pub fn child_number(self) -> Option<u64> {
        Some(u64::from_le_bytes(*self.bytes.get(8..self.length)?.first_chunk()?))
    }

    #[inline]
    pub fn text(self) -> CompactString {
        let mut text = [0; 24];
        let length = BASE64.encode_slice(&self.bytes[..self.length], &mut text).expect("16 bytes take 24 characters");
        CompactString::from_utf8(&text[..length]).expect("base64 is text")
    }
}

impl fmt::Display for Rid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text())
    }
}
