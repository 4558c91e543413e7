//! What a command gives the filters and expressions in it.

use std::sync::Arc;

use orrery_core::Budget;
use orrery_core::value::{Record, Text, Value};

use super::collation::Collation;
use super::document::Document;
use super::expression::{Expression, check_variable_name};
use super::types::{date, now_millis};
use crate::error::{Result, bail};

/// A name, and a value that may be missing.
type Variable = (Text, Option<Value>);

#[derive(Clone, Default)]
pub struct Context {
    pub collation: Collation,
    /// Absent in a stored rule, which outlives the command that made it.
    pub budget: Option<Budget>,
    /// The value of `$$NOW`. Without one it is read from the clock each time.
    now_millis: Option<i64>,
    /// Variables whose values are known before parsing, the innermost last. They become constants.
    variables: Option<Arc<[Variable]>>,
}

impl Context {
    pub fn new(collation: Collation, budget: Budget) -> Context {
        Context { collation, budget: Some(budget), now_millis: Some(now_millis()), variables: None }
    }

    pub fn collated(collation: Collation) -> Context {
        Context { collation, ..Context::default() }
    }

    /// Adds the variables of a command's `let`.
    pub fn with_let(mut self, definitions: &Record) -> Result<Context> {
        for definition in definitions.0.chunks(1) {
            let definition = Definitions::parse(&Record(definition.to_vec()), &self)?;
            if definition.0.iter().any(|(_, expression)| expression.reads_document()) {
                bail!(4890500, "Command let Expression tried to access a field, but this is not allowed");
            }
            self = self.bind(&definition, &Record::new().into())?;
        }
        Ok(self)
    }

    /// Adds variables, with the values that they have for `document`.
    pub fn bind(&self, definitions: &Definitions, document: &Document) -> Result<Context> {
        let mut variables = self.variables.as_deref().unwrap_or_default().to_vec();
        for (name, expression) in &definitions.0 {
            variables.push((name.clone(), expression.evaluate(document)?.into_value()));
        }
        Ok(Context { variables: Some(variables.into()), ..self.clone() })
    }

    /// Adds variables that have no values yet, to check what uses them.
    pub fn declare(&self, definitions: &Definitions) -> Context {
        let known = self.variables.as_deref().unwrap_or_default().iter().cloned();
        let declared = definitions.0.iter().map(|(name, _)| (name.clone(), None));
        Context { variables: Some(known.chain(declared).collect()), ..self.clone() }
    }

    pub fn with_variable(&self, name: &str, value: Value) -> Context {
        let known = self.variables.as_deref().unwrap_or_default().iter().cloned();
        Context { variables: Some(known.chain([(name.into(), Some(value))]).collect()), ..self.clone() }
    }

    pub fn has_variables(&self) -> bool {
        self.variables.is_some()
    }

    /// Nothing for an unknown variable; `Some(None)` for one whose value is missing.
    pub fn variable(&self, name: &str) -> Option<Option<Value>> {
        if name == "NOW" {
            return self.now_millis.map(|millis| Some(date(millis)));
        }
        self.variables.as_deref()?.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.clone())
    }

    /// Stops work that has run out of time, or was killed.
    #[inline]
    pub fn tick(&self) -> Result<()> {
        self.budget.as_ref().map_or(Ok(()), |budget| Ok(budget.tick()?))
    }

    /// Like [`Context::tick`], for a step that may be slow in itself.
    pub fn check(&self) -> Result<()> {
        self.budget.as_ref().map_or(Ok(()), |budget| Ok(budget.check()?))
    }
}

/// The `let` of a stage: variables that take their values from each document.
#[derive(Default)]
pub struct Definitions(Vec<(Text, Expression)>);

impl Definitions {
    pub fn parse(spec: &Record, context: &Context) -> Result<Definitions> {
        let definitions = spec.iter().map(|(name, value)| {
            check_variable_name(name)?;
            Ok((name.into(), Expression::parse(value, context)?))
        });
        definitions.collect::<Result<_>>().map(Definitions)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
