//! Fields as a reply's writer needs them: text stays bytes, since checking it again costs a tenth of a large read.

use super::view::Backing;
use super::{RecordRef, ValueRef, encoding};

/// UTF-8 that has not been checked since it was stored.
#[derive(Clone, Copy)]
pub struct RawText<'a>(pub(super) &'a [u8]);

impl<'a> RawText<'a> {
    #[inline]
    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn as_str(self) -> &'a str {
        str::from_utf8(self.0).expect("stored text is UTF-8")
    }
}

impl<'a> From<&'a str> for RawText<'a> {
    #[inline]
    fn from(text: &'a str) -> RawText<'a> {
        RawText(text.as_bytes())
    }
}

#[derive(Clone, Copy)]
pub enum RawValue<'a> {
    Text(RawText<'a>),
    Other(ValueRef<'a>),
}

impl<'a> RawValue<'a> {
    pub fn view(self) -> ValueRef<'a> {
        match self {
            RawValue::Text(text) => ValueRef::String(text.as_str()),
            RawValue::Other(value) => value,
        }
    }
}

impl<'a> From<ValueRef<'a>> for RawValue<'a> {
    #[inline]
    fn from(value: ValueRef<'a>) -> RawValue<'a> {
        value.as_str().map_or(RawValue::Other(value), |text| RawValue::Text(text.into()))
    }
}

impl<'a> RecordRef<'a> {
    #[inline]
    pub fn raw_fields(mut self) -> impl Iterator<Item = (RawText<'a>, RawValue<'a>)> {
        std::iter::from_fn(move || match &mut self.0 {
            Backing::Encoded([]) => None,
            Backing::Encoded(bytes) => Some(encoding::take_raw_field(bytes)),
            Backing::Owned(fields) => {
                fields.split_off_first().map(|(name, value)| (name.as_str().into(), value.view().into()))
            }
        })
    }
}
