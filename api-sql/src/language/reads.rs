//! Which fields of an item a query reads. A query that needs few can be served from cached columns.

use orrery_core::identity::ID;

use super::program::{Block, Expr, JoinSource};

impl Block {
    /// The stored top-level names; nothing if the whole item is needed.
    pub fn fields_read(&self) -> Option<Vec<String>> {
        let mut names = Vec::new();
        self.collect_fields(&mut names)?;
        names.sort_unstable();
        names.dedup();
        Some(names.into_iter().map(str::to_owned).collect())
    }

    fn collect_fields<'q>(&'q self, names: &mut Vec<&'q str>) -> Option<()> {
        self.joins.iter().try_for_each(|join| match &join.source {
            JoinSource::Value(source) => source.collect_fields(names),
            JoinSource::Results(inner) => inner.collect_fields(names),
        })?;
        let grouped = self
            .grouping
            .iter()
            .flat_map(|grouping| grouping.keys.iter().chain(grouping.aggregates.iter().map(|(_, argument)| argument)));
        let mut all =
            grouped.chain(&self.filter).chain(self.order.iter().map(|key| &key.value)).chain([&self.projection]);
        all.try_for_each(|value| value.collect_fields(names))
    }
}

impl Expr {
    fn collect_fields<'q>(&'q self, names: &mut Vec<&'q str>) -> Option<()> {
        let operands: Vec<&Expr> = match self {
            Expr::Document => return None,
            Expr::Subquery(_, block) => return block.collect_fields(names),
            Expr::Field(path) => return path.0.first().map(|name| names.push(name)),
            Expr::Id => {
                names.push(ID);
                Vec::new()
            }
            Expr::Constant(_) | Expr::System(_) | Expr::DocumentNumber | Expr::Variable(_) | Expr::Grouped { .. } => {
                Vec::new()
            }
            Expr::Computed(_, operand) | Expr::Unary(_, operand) | Expr::InConstants(operand, _) => vec![operand],
            Expr::Index(left, right) | Expr::Binary(_, left, right) => vec![left, right],
            Expr::Array(list)
            | Expr::Logical(_, list)
            | Expr::Call { arguments: list, .. }
            | Expr::UserCall(_, list) => list.iter().collect(),
            Expr::Object(fields) => fields.iter().map(|(_, field)| field).collect(),
            Expr::Conditional(operands) | Expr::Between(operands) => operands.iter().collect(),
            Expr::In(needle, list) => list.iter().chain([&**needle]).collect(),
        };
        operands.into_iter().try_for_each(|operand| operand.collect_fields(names))
    }
}
