//! SELECT, INSERT, UPDATE, DELETE and batches.

use orrery_core::query::Comparison;

use super::Parser;
use crate::error::{Error, Result};
use crate::language::ast::*;
use crate::language::lexer::Kind;
use crate::wire::request::BatchKind;

impl Parser<'_> {
    pub(super) fn select(&mut self) -> Result<Select> {
        self.expect("select")?;
        Ok(Select {
            json: self.modifier("json"),
            distinct: self.modifier("distinct"),
            selectors: self.selectors()?,
            table: self.expect("from")?.qualified_name()?,
            relations: self.after(&["where"], Self::relations)?.unwrap_or_default(),
            group_by: self.after(&["group", "by"], |parser| parser.separated(",", Self::selector))?.unwrap_or_default(),
            order_by: self.after(&["order", "by"], |parser| parser.separated(",", Self::ordering))?.unwrap_or_default(),
            per_partition_limit: self.after(&["per", "partition", "limit"], Self::whole_number)?,
            limit: self.after(&["limit"], Self::whole_number)?,
            allow_filtering: self.eat_all(&["allow", "filtering"]),
        })
    }

    /// Takes a keyword that could also be the name of the first selected column.
    fn modifier(&mut self, keyword: &str) -> bool {
        let next = self.peek_at(1);
        let is_column = ["from", "as", ",", ".", "+", "/", "%"].iter().any(|follower| next.is(follower));
        !is_column && self.eat(keyword)
    }

    pub(super) fn selectors(&mut self) -> Result<Vec<(Term, Option<String>)>> {
        if self.eat("*") {
            return Ok(Vec::new());
        }
        self.separated(",", |parser| Ok((parser.selector()?, parser.after(&["as"], Self::name)?)))
    }

    fn ordering(&mut self) -> Result<(String, Direction)> {
        let column = self.name()?;
        let nearest = self.after(&["ann", "of"], Self::term)?;
        let descending = !self.eat("asc") && self.eat("desc");
        let direction = match (nearest, descending) {
            (Some(_), true) => return Err(Error::invalid("Descending ANN ordering is not supported")),
            (Some(vector), false) => Direction::NearestTo(vector),
            (None, true) => Direction::Descending,
            (None, false) => Direction::Ascending,
        };
        Ok((column, direction))
    }

    fn whole_number(&mut self) -> Result<Term> {
        if let Some(marker) = self.marker()? {
            return Ok(marker);
        }
        let mismatch = self.peek_at(usize::from(self.peek().is("-"))).kind != Kind::Integer;
        let constant = if mismatch { None } else { self.constant() };
        constant.map(Term::Constant).ok_or_else(|| self.unexpected())
    }

    pub(super) fn relations(&mut self) -> Result<Vec<Relation>> {
        self.separated("and", Self::relation)
    }

    fn relation(&mut self) -> Result<Relation> {
        let is_columns = self.peek_at(2).is(",") || self.peek_at(2).is(")");
        if (!is_columns || self.peek_at(1).is("(")) && self.eat("(") {
            let relation = self.nested(Self::relation)?;
            self.expect(")")?;
            return Ok(relation);
        }
        let subject = if self.eat("token") {
            Subject::Token(self.parenthesized(Self::name)?)
        } else if self.eat_all(&["cosmos_changefeed_start_time", "(", ")"]) {
            Subject::ChangeFeedStart
        } else if self.peek().is("(") {
            Subject::Columns(self.parenthesized(Self::name)?)
        } else if self.peek_at(1).is(".") {
            return Err(self.skip().unexpected());
        } else {
            Subject::Cell(self.cell()?)
        };
        let is_whole = matches!(subject, Subject::Cell(Cell { part: Part::Whole, .. }));
        if is_whole && self.eat_all(&["is", "not"]) {
            self.expect("null")?;
            return Ok(Relation { subject, operator: Operator::IsNot, value: Term::Null });
        }
        if is_whole && self.eat("like") {
            return Ok(Relation { subject, operator: Operator::Like, value: self.term()? });
        }
        let takes_in = is_whole || matches!(subject, Subject::Columns(_));
        self.test(subject, takes_in)
    }

    /// The operator and value that follow a subject.
    fn test(&mut self, subject: Subject, takes_in: bool) -> Result<Relation> {
        let is_whole = matches!(subject, Subject::Cell(Cell { part: Part::Whole, .. }));
        if takes_in && self.eat("in") {
            let value = match self.marker()? {
                Some(marker) => marker,
                None => Term::Tuple(self.expect("(")?.until(")", Self::term)?),
            };
            return Ok(Relation { subject, operator: Operator::In, value });
        }
        let operator = if is_whole && self.eat("contains") {
            if self.eat("key") { Operator::ContainsKey } else { Operator::Contains }
        } else {
            let comparison = Comparison::ALL.into_iter().find(|comparison| self.eat(comparison.symbol()));
            Operator::Compare(comparison.ok_or_else(|| self.unexpected())?)
        };
        if matches!(subject, Subject::Columns(_)) && !["(", "?", ":"].iter().any(|start| self.peek().is(start)) {
            return Err(self.unexpected());
        }
        Ok(Relation { subject, operator, value: self.term()? })
    }

    fn cell(&mut self) -> Result<Cell> {
        let column = self.name()?;
        let part = if self.eat("[") {
            let key = self.term()?;
            self.expect("]")?;
            Part::Element(key)
        } else {
            self.after(&["."], Self::name)?.map_or(Part::Whole, Part::Field)
        };
        Ok(Cell { column, part })
    }

    pub(super) fn modify(&mut self) -> Result<Modify> {
        if self.eat("insert") {
            return self.insert();
        }
        let (table, using, action) = if self.eat("update") {
            (self.qualified_name()?, self.using(true)?, Action::Update(self.expect("set")?.assignments()?))
        } else {
            self.expect("delete")?;
            let cells = if self.peek().is("from") { Vec::new() } else { self.separated(",", Self::cell)? };
            (self.expect("from")?.qualified_name()?, self.using(false)?, Action::Delete(cells))
        };
        let relations = self.expect("where")?.relations()?;
        Ok(Modify { table, action, using, relations, condition: self.after(&["if"], Self::condition)? })
    }

    fn insert(&mut self) -> Result<Modify> {
        let table = self.expect("into")?.qualified_name()?;
        let action = if self.eat("json") {
            let json = match self.marker()? {
                Some(marker) => marker,
                None => {
                    let text = self.take(Kind::String, "JSON text")?.unquoted().into();
                    Term::Constant(Constant { kind: ConstantKind::String, text })
                }
            };
            let default_unset = !self.eat_all(&["default", "null"]) && self.eat_all(&["default", "unset"]);
            Action::InsertJson { json, default_unset }
        } else {
            Action::Insert(self.parenthesized(Self::name)?, self.expect("values")?.parenthesized(Self::term)?)
        };
        let condition = self.eat_all(&["if", "not", "exists"]).then_some(Condition::NotExists);
        Ok(Modify { table, action, using: self.using(true)?, relations: Vec::new(), condition })
    }

    fn using(&mut self, takes_ttl: bool) -> Result<Using> {
        let mut using = Using::default();
        if self.eat("using") {
            self.separated("and", |parser| {
                let option = if takes_ttl && parser.eat("ttl") {
                    &mut using.ttl
                } else {
                    parser.expect("timestamp")?;
                    &mut using.timestamp
                };
                *option = Some(parser.whole_number()?);
                Ok(())
            })?;
        }
        Ok(using)
    }

    fn assignments(&mut self) -> Result<Vec<Assignment>> {
        let assignments = self.separated(",", Self::assignment)?;
        let mut replaces = foldhash::HashMap::default();
        for Assignment { cell, verb, .. } in &assignments {
            let is_replacement = *verb == Verb::Set && cell.part == Part::Whole;
            if replaces.insert(&cell.column, is_replacement).is_some_and(|earlier| earlier || is_replacement) {
                return Err(Error::syntax(format!("Multiple incompatible setting of column {}", cell.column)));
            }
        }
        Ok(assignments)
    }

    fn assignment(&mut self) -> Result<Assignment> {
        let cell = self.cell()?;
        let is_whole = cell.part == Part::Whole;
        let verb = if is_whole && self.eat("+=") {
            Verb::Add
        } else if is_whole && self.eat("-=") {
            Verb::Subtract
        } else if self.expect("=")?.column_at(0).is_some() && is_whole {
            self.same_column(&cell)?;
            if self.eat("-") { Verb::Subtract } else { self.expect("+").map(|_| Verb::Add)? }
        } else {
            Verb::Set
        };
        let value = self.term()?;
        if is_whole && verb == Verb::Set && self.eat("+") {
            self.same_column(&cell)?;
            return Ok(Assignment { cell, verb: Verb::Prepend, value });
        }
        Ok(Assignment { cell, verb, value })
    }

    fn same_column(&mut self, cell: &Cell) -> Result<()> {
        if self.name_at(0).as_ref() != Some(&cell.column) {
            return Err(self.error("Only expressions of the form X = X + <value> or X = <value> + X are supported"));
        }
        self.skip();
        Ok(())
    }

    fn condition(&mut self) -> Result<Condition> {
        let is_column = self.peek_at(1).kind == Kind::Symbol && !self.peek_at(1).is(";");
        if !is_column && self.eat("exists") {
            return Ok(Condition::Exists);
        }
        let test = |parser: &mut Self| parser.cell().and_then(|cell| parser.test(Subject::Cell(cell), true));
        self.separated("and", test).map(Condition::Holds)
    }

    pub(super) fn batch(&mut self) -> Result<Batch> {
        let kind = if self.expect("begin")?.eat("unlogged") {
            BatchKind::Unlogged
        } else if self.eat("counter") {
            BatchKind::Counter
        } else {
            BatchKind::Logged
        };
        let mut batch = Batch { kind, using: self.expect("batch")?.using(true)?, statements: Vec::new() };
        while !self.eat("apply") {
            batch.statements.push(self.modify()?);
            self.eat(";");
        }
        self.expect("batch")?;
        Ok(batch)
    }
}
