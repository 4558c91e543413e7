//! Which WHERE clauses are allowed, and which of their tests narrow the keys that are read rather than filter rows.

use std::ops::Range;

use orrery_core::schema::ColumnType;

use super::test::{Operand, Target, Test};
use crate::catalog::settings::IndexSettings;
use crate::catalog::{Role, Table};
use crate::error::{Error, Result, invalid, refuse, require};
use crate::language::ast::{Cell, Joined, Operator, Part, Relation, Subject};
use crate::language::check::Checker;
use crate::language::expression::Expr;
use crate::language::types::{self, Cql};

/// The tests of a WHERE clause, each kind in the order of its columns.
#[derive(Default)]
pub struct Restrictions {
    /// An equality or `IN` for each partition key column, or none.
    pub partition: Vec<Test>,
    pub tokens: Vec<Test>,
    /// Equalities and `IN`s on the first clustering columns, then any bounds on the next.
    pub clustering: Vec<Test>,
    pub filters: Vec<Test>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Select { allow_filtering: bool },
    Insert,
    Update,
    Delete,
    View,
}

impl Purpose {
    pub fn keyword(self) -> &'static str {
        match self {
            Purpose::Insert => "INSERT",
            Purpose::Update => "UPDATE",
            Purpose::Delete => "DELETE",
            _ => "SELECT",
        }
    }

    fn is_write(self) -> bool {
        matches!(self, Purpose::Insert | Purpose::Update | Purpose::Delete)
    }

    fn allows_filtering(self) -> bool {
        matches!(self, Purpose::Select { allow_filtering: true } | Purpose::View)
    }
}

fn needs_filtering() -> Error {
    invalid!(
        "Cannot execute this query as it might involve data filtering and thus may have unpredictable performance. \
         If you want to execute this query despite the performance unpredictability, use ALLOW FILTERING"
    )
}

/// Checks each relation, by itself and against those before it.
pub fn check_relations<'r>(
    checker: &mut Checker<'_>,
    relations: impl IntoIterator<Item = &'r Relation>,
    purpose: Purpose,
) -> Result<Vec<Test>> {
    const MAX_RELATIONS: usize = 1024;
    let mut tests: Vec<Test> = Vec::new();
    for relation in relations {
        require!(tests.len() < MAX_RELATIONS, "A WHERE clause may have at most {MAX_RELATIONS} relations");
        check_relation(checker.table, relation, purpose)?;
        if relation.operator != Operator::IsNot {
            let mut test = Test::check(checker, relation)?;
            let folding = indexes_for(checker.table, &test, test.columns.start).next().map(IndexSettings::folding);
            test.folding = folding.unwrap_or_default();
            tests.iter().try_for_each(|earlier| check_pair(checker.table, earlier, &test))?;
            check_clustering_order(checker.table, &tests, &test, purpose)?;
            tests.push(test);
        }
    }
    Ok(tests)
}

fn check_relation(table: &Table, relation: &Relation, purpose: Purpose) -> Result<()> {
    let (operator, symbol) = (relation.operator, relation.operator.symbol());
    let is_contains = matches!(operator, Operator::Contains | Operator::ContainsKey);
    require!(!(is_contains && purpose.is_write()), "Cannot use {} with {symbol}", purpose.keyword());
    require!(operator != Operator::NOT_EQUAL, "Unsupported \"!=\" relation: {relation}");
    let Subject::Cell(Cell { column: name, part }) = &relation.subject else { return Ok(()) };
    let column_type = table.column(name)?.column_type();
    match (operator, part, column_type) {
        (Operator::IsNot, ..) if purpose == Purpose::View => {}
        (Operator::IsNot, ..) => refuse!("Unsupported restriction: {relation}"),
        (_, _, ColumnType::Record { shape, frozen: false }) if !is_contains => {
            check_ordered(column_type, operator)?;
            refuse!("Non-frozen UDT column '{name}' ({}) cannot be restricted by any relation", shape.name)
        }
        (Operator::Like, ..) => {
            refuse!("LIKE restriction is only supported on properly indexed columns. {relation} is not valid.")
        }
        (_, Part::Element(_), ColumnType::Map { frozen: true, .. }) => {
            refuse!("Map-entry equality predicates on frozen map column {name} are not supported")
        }
        (Operator::EQUAL, Part::Element(_), ColumnType::Map { .. }) => {}
        (_, Part::Element(_), ColumnType::Map { .. }) => refuse!("Only EQ relations are supported on map entries"),
        (_, Part::Element(_), _) => refuse!("Column {name} cannot be used as a map"),
        _ if column_type.is_multi_cell() && !is_contains => {
            refuse!("Collection column '{name}' ({}) cannot be restricted by a '{symbol}' relation", Cql(column_type))
        }
        _ => check_ordered(column_type, operator)?,
    }
    Ok(())
}

pub fn check_ordered(column_type: &ColumnType, operator: Operator) -> Result<()> {
    let is_unordered = operator.is_slice() && types::mentions_duration(column_type);
    require!(
        !is_unordered,
        "Slice restrictions are not supported on duration columns, or on others containing durations"
    );
    Ok(())
}

/// Two tests of one column must be its two bounds, or both ask what it contains.
fn check_pair(table: &Table, earlier: &Test, later: &Test) -> Result<()> {
    let shared = earlier.columns.start.max(later.columns.start);
    let is_token = |test: &Test| matches!(test.target, Target::Token);
    if shared >= earlier.columns.end.min(later.columns.end)
        || is_token(earlier) != is_token(later)
        || (earlier.is_contains() && later.is_contains())
    {
        return Ok(());
    }
    let name = &table.columns[shared].name;
    require!(
        !earlier.is_contains(),
        "Collection column {name} can only be restricted by CONTAINS, CONTAINS KEY, or map-entry equality"
    );
    require!(
        earlier.operator != Operator::EQUAL,
        "{name} cannot be restricted by more than one relation if it includes an Equal"
    );
    require!(
        earlier.operator != Operator::In,
        "{name} cannot be restricted by more than one relation if it includes a IN"
    );
    require!(
        later.operator.is_slice(),
        "Column \"{name}\" cannot be restricted by both an equality and an inequality relation"
    );
    require!(
        earlier.columns.start == later.columns.start,
        "Column \"{name}\" cannot be restricted by two inequalities not starting with the same column"
    );
    require!(
        earlier.operator.is_lower_bound() != later.operator.is_lower_bound(),
        "More than one restriction was found for the {} bound on {name}",
        if later.operator.is_lower_bound() { "start" } else { "end" }
    );
    Ok(())
}

/// Nothing may follow a range of clustering values, unless it filters or uses an index.
fn check_clustering_order(table: &Table, earlier: &[Test], test: &Test, purpose: Purpose) -> Result<()> {
    let clustering = table.positions(Role::Clustering);
    let others = || earlier.iter().filter(|other| clustering.contains(&other.columns.start));
    let Some(last) = others().max_by_key(|other| other.columns.start) else { return Ok(()) };
    if !clustering.contains(&test.columns.start)
        || purpose.allows_filtering()
        || (!purpose.is_write() && is_indexed(table, test))
    {
        return Ok(());
    }
    let (kind, following, preceding) = if last.operator.is_slice() && test.columns.start > last.columns.start {
        ("Clustering", test.columns.start, last.columns.start)
    } else if test.operator.is_slice() && test.columns.start < last.columns.start {
        let next = others().map(|other| other.columns.start).filter(|start| *start > test.columns.start).min();
        ("PRIMARY KEY", next.unwrap_or(last.columns.start), test.columns.start)
    } else {
        return Ok(());
    };
    let (following, preceding) = (&table.columns[following].name, &table.columns[preceding].name);
    refuse!(
        "{kind} column \"{following}\" cannot be restricted (preceding column \"{preceding}\" is restricted \
         by a non-EQ relation)"
    )
}

/// The indexes that answer the test for one of its columns.
pub fn indexes_for<'t>(table: &'t Table, test: &'t Test, position: usize) -> impl Iterator<Item = &'t IndexSettings> {
    let column = &table.columns[position];
    let is_usable = match test.target {
        Target::Token => false,
        Target::Tuple => test.operator == Operator::EQUAL,
        _ => true,
    };
    table.settings.indexes.iter().filter(move |index| {
        let is_entry = matches!(test.target, Target::Element(_));
        is_usable && index.field == column.stored.name && index.supports(column.column_type(), test.operator, is_entry)
    })
}

fn is_indexed(table: &Table, test: &Test) -> bool {
    test.columns.clone().any(|position| indexes_for(table, test, position).next().is_some())
}

/// Whether one plain index answers the only test, or storage-attached indexes answer them all.
fn indexes_answer(table: &Table, tests: &[&Test]) -> bool {
    let columns =
        || tests.iter().flat_map(|test| test.columns.clone().map(move |position| indexes_for(table, test, position)));
    columns().all(|mut indexes| indexes.any(|index| index.class.is_some()))
        || (columns().count() == 1 && columns().all(|mut indexes| indexes.next().is_some()))
}

fn names(table: &Table, positions: impl Iterator<Item = usize>) -> String {
    Joined(&positions.map(|position| &table.columns[position].name).collect::<Vec<_>>()).to_string()
}

fn untested(tests: &[Test], positions: Range<usize>) -> impl Iterator<Item = usize> {
    positions.filter(|position| !tests.iter().any(|test| test.columns.contains(position)))
}

impl Restrictions {
    /// Sorts the tests by their use, without judging them.
    pub fn new(table: &Table, mut tests: Vec<Test>) -> Restrictions {
        tests.sort_by_key(|test| test.columns.start);
        let tokens = tests.extract_if(.., |test| matches!(test.target, Target::Token)).collect();
        let key_len = table.partition().len();
        let is_exact = |test: &Test| matches!(test.operator, Operator::EQUAL | Operator::In) && !test.is_contains();
        let names_partition =
            tests.iter().filter(|test| test.columns.start < key_len && is_exact(test)).count() == key_len;
        let partition = tests.extract_if(.., |test| names_partition && test.columns.start < key_len).collect();
        let (mut next, end) = (key_len, table.key().len());
        let narrows = |test: &mut Test| {
            let narrows = test.columns.start == next && next < end && !test.is_contains();
            if narrows && is_exact(test) {
                next = test.columns.end;
            }
            narrows
        };
        let clustering = tests.extract_if(.., narrows).collect();
        Restrictions { partition, tokens, clustering, filters: tests }
    }

    pub fn all(&self) -> impl Iterator<Item = &Test> {
        self.partition.iter().chain(&self.tokens).chain(&self.clustering).chain(&self.filters)
    }

    pub fn restricts(&self, table: &Table, role: Role) -> bool {
        self.all().any(|test| table.columns[test.columns.start].role == role)
    }

    pub fn has_equality_on(&self, position: usize) -> bool {
        let is_equality =
            |test: &&Test| test.operator == Operator::EQUAL && matches!(test.target, Target::Column | Target::Tuple);
        self.all().filter(is_equality).any(|test| test.columns.contains(&position))
    }

    /// Whether each clustering column has an equality or `IN`.
    pub fn names_rows(&self, table: &Table) -> bool {
        self.clustering.last().map_or(table.clustering().is_empty(), |last| {
            !last.operator.is_slice() && last.columns.end == table.key().len()
        })
    }

    pub fn partition_markers(&self) -> Vec<u16> {
        let marker = |test: &Test| match &test.operand {
            Operand::Each(values) if let [Expr::Marker(index)] = values[..] => Some(index as u16),
            _ => None,
        };
        self.partition.iter().map(marker).collect::<Option<_>>().unwrap_or_default()
    }

    fn filters_on(&self, table: &Table, role: Role) -> bool {
        self.filters.iter().any(|test| table.columns[test.columns.start].role == role)
    }

    fn check_no_gap(&self, table: &Table) -> Result<()> {
        let Some(stray) = self.filters.iter().find(|test| table.columns[test.columns.start].role == Role::Clustering)
        else {
            return Ok(());
        };
        require!(
            !stray.is_contains(),
            "Clustering columns can only be restricted with CONTAINS with a secondary index or filtering"
        );
        let missing = self.clustering.last().map_or(table.partition().len(), |last| last.columns.end);
        let (stray, missing) = (&table.columns[stray.columns.start].name, &table.columns[missing].name);
        refuse!(
            "PRIMARY KEY column \"{stray}\" cannot be restricted as preceding column \"{missing}\" is not restricted"
        )
    }

    /// Applies a SELECT's rules, and returns whether it reads through an index.
    pub fn check_select(&self, table: &Table, allow_filtering: bool, is_nearest: bool) -> Result<bool> {
        let has_index = is_nearest || self.all().any(|test| is_indexed(table, test));
        if !allow_filtering && !has_index {
            if self.filters_on(table, Role::Partition) {
                return Err(needs_filtering());
            }
            self.check_no_gap(table)?;
        }
        let uses_index = has_index && (is_nearest || self.partition.is_empty() || !self.filters.is_empty());
        require!(
            !uses_index || self.partition.iter().all(|test| test.operator == Operator::EQUAL),
            "Select on indexed columns and with IN clause for the PRIMARY KEY are not supported"
        );
        let is_tuple_slice = |test: &Test| matches!(test.target, Target::Tuple) && test.operator.is_slice();
        // Cassandra filters by all the clustering tests as soon as it filters by one, or starts from an index.
        let starts_in_index = self.tokens.is_empty() || self.clustering.iter().any(|test| is_indexed(table, test));
        let filters_clustering =
            self.filters_on(table, Role::Clustering) || (uses_index && self.partition.is_empty() && starts_in_index);
        let filtered: Vec<_> =
            self.filters.iter().chain(self.clustering.iter().filter(|_| filters_clustering)).collect();
        require!(
            !self.filters.iter().any(is_tuple_slice),
            "Multi-column slice restrictions cannot be used for filtering."
        );
        let is_answered = if filtered.is_empty() {
            !self.partition.is_empty() || self.clustering.is_empty()
        } else {
            indexes_answer(table, &filtered)
        };
        if allow_filtering || is_answered { Ok(uses_index) } else { Err(needs_filtering()) }
    }

    /// Applies the rules of an INSERT, UPDATE or DELETE.
    pub fn check_write(&self, table: &Table, purpose: Purpose, only_statics: bool) -> Result<()> {
        let keyword = purpose.keyword();
        require!(self.tokens.is_empty(), "The token function cannot be used in WHERE clauses for {keyword} statements");
        if self.partition.is_empty() {
            let missing = names(table, untested(&self.filters, table.positions(Role::Partition)));
            require!(missing.is_empty(), "Some partition key parts are missing: {missing}");
            refuse!(
                "Only EQ and IN relation are supported on the partition key (unless you use the token() \
                 function) for {keyword} statements"
            );
        }
        let restricts_clustering = self.restricts(table, Role::Clustering);
        require!(
            !(only_statics && restricts_clustering),
            "Invalid restrictions on clustering columns since the {keyword} statement modifies only static columns"
        );
        if purpose != Purpose::Delete {
            let has_slice =
                self.all().any(|test| test.operator.is_slice() && table.columns[test.columns.start].is_key());
            require!(
                !has_slice,
                "Slice restrictions are not supported on the clustering columns in {keyword} statements"
            );
            // A row of a compact table may leave out its last clustering columns.
            if !(only_statics || (table.settings.compact && restricts_clustering)) {
                let named_end = self.clustering.last().map_or(table.partition().len(), |last| last.columns.end);
                let missing = names(table, untested(&self.filters, named_end..table.key().len()));
                require!(missing.is_empty(), "Some clustering keys are missing: {missing}");
            }
        }
        self.check_no_gap(table)?;
        let strays = names(table, self.filters.iter().map(|test| test.columns.start));
        require!(strays.is_empty(), "Non PRIMARY KEY columns found in where clause: {strays} ");
        Ok(())
    }
}
