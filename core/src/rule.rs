//! Rules in an API's own language. The core stores their text and runs them on every write, whichever API makes it.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::value::{Encoded, RecordRef, Value};
use crate::{Error, Result};

/// An adapter registers one for each language that its rules are written in.
pub trait RuleCompiler: Send + Sync {
    fn language(&self) -> &'static str;

    /// The error says what is wrong with the source.
    fn compile(&self, source: &str) -> Result<Arc<dyn CompiledRule>, String>;
}

/// A rule implements the method for the place where it is used. Each must be a pure function of its arguments.
pub trait CompiledRule: Send + Sync {
    /// As a container's check: why `body` may not be stored over `previous`.
    fn check(&self, _body: RecordRef<'_>, _previous: Option<RecordRef<'_>>) -> Result<(), String> {
        Ok(())
    }

    /// As a container's layout: the body in the form in which it is stored, if that differs, or why it has none.
    fn fit(&self, _body: RecordRef<'_>) -> Result<Option<Encoded>, String> {
        Ok(None)
    }

    /// As the filter of an index or of an expiry: whether that covers the item.
    fn matches(&self, _body: RecordRef<'_>) -> bool {
        true
    }

    /// As a computed index: the item's terms, or why it cannot be indexed.
    fn terms(&self, _body: RecordRef<'_>) -> Result<Vec<Value>, String> {
        Ok(Vec::new())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Rule {
    pub language: String,
    pub source: String,
    #[serde(skip)]
    compiled: Option<Arc<dyn CompiledRule>>,
}

impl Rule {
    pub fn new(language: &str, source: impl Into<String>) -> Rule {
        Rule { language: language.into(), source: source.into(), compiled: None }
    }

    pub(crate) fn compile(&mut self, compilers: &[Arc<dyn RuleCompiler>]) -> Result<()> {
        let compiler = compilers.iter().find(|compiler| compiler.language() == self.language);
        let compiler = compiler.ok_or_else(|| Error::Invalid(format!("no API here speaks '{}'", self.language)))?;
        self.compiled = Some(compiler.compile(&self.source).map_err(Error::Invalid)?);
        Ok(())
    }

    pub(crate) fn compiled(&self) -> &dyn CompiledRule {
        self.compiled.as_deref().expect("the rules in a catalog are compiled")
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Rule) -> bool {
        self.language == other.language && self.source == other.source
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.language, self.source)
    }
}

/// A rule that every write to a container must pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub rule: Rule,
}
