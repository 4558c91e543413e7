//! Faults in query text, with Azure's codes and the place where each was found.

use std::fmt;

use serde_json::json;

/// A stretch of the query text, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub code: &'static str,
    pub span: Span,
    pub message: String,
}

pub type Checked<T> = Result<T, Diagnostic>;

impl Diagnostic {
    pub fn new(code: &'static str, span: Span, message: impl Into<String>) -> Self {
        Self { code, span, message: message.into() }
    }

    /// The JSON text that Azure puts in the message of a 400. Positions count UTF-16 units, as its do.
    pub fn report(&self, text: &str) -> String {
        let position = |offset: usize| text.get(..offset).map_or(offset, |before| before.encode_utf16().count());
        let location = json!({"start": position(self.span.start), "end": position(self.span.end)});
        json!({"errors": [{"severity": "Error", "location": location, "code": self.code, "message": self.message}]})
            .to_string()
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at position {}: {}", self.code, self.span.start, self.message)
    }
}
