//! Values as Java prints them, which is what the console shows and what `asString()` returns.

use std::fmt::{self, Display, Formatter};

use super::{Bytecode, Instruction, Metrics, Object, Predicate};

/// A property's value is cut to this many characters.
const PROPERTY_VALUE_CHARS: usize = 20;

fn joined<T: Display>(f: &mut Formatter<'_>, separator: &str, items: impl IntoIterator<Item = T>) -> fmt::Result {
    for (index, item) in items.into_iter().enumerate() {
        write!(f, "{}{item}", if index == 0 { "" } else { separator })?;
    }
    Ok(())
}

fn enclosed<T: Display>(
    f: &mut Formatter<'_>,
    [open, close]: [&str; 2],
    items: impl IntoIterator<Item = T>,
) -> fmt::Result {
    f.write_str(open)?;
    joined(f, ", ", items)?;
    f.write_str(close)
}

/// Java writes `1.0`, and outside 0.001 to 10,000,000 it writes `1.0E7`.
fn floating<F: fmt::Debug + fmt::LowerExp + Into<f64> + Copy>(f: &mut Formatter<'_>, number: F) -> fmt::Result {
    let double: f64 = number.into();
    if double.is_infinite() {
        return f.write_str(if double > 0.0 { "Infinity" } else { "-Infinity" });
    }
    let scientific = format!("{number:e}");
    match scientific.split_once('e') {
        Some((digits, exponent)) if double != 0.0 && !(1e-3..1e7).contains(&double.abs()) => {
            write!(f, "{digits}{}E{exponent}", if digits.contains('.') { "" } else { ".0" })
        }
        _ => write!(f, "{number:?}"),
    }
}

impl Display for Object {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Object::Null => f.write_str("null"),
            Object::Bool(flag) => flag.fmt(f),
            Object::Byte(byte) => byte.fmt(f),
            Object::Short(short) => short.fmt(f),
            Object::Int(int) => int.fmt(f),
            Object::Long(long) => long.fmt(f),
            Object::Float(float) => floating(f, *float),
            Object::Double(double) => floating(f, *double),
            Object::BigInt(big) => big.fmt(f),
            Object::Decimal(decimal) => decimal.fmt(f),
            Object::Char(character) => character.fmt(f),
            Object::String(text) => text.fmt(f),
            Object::Binary(bytes) => enclosed(f, ["[", "]"], bytes.iter().map(|byte| *byte as i8)),
            Object::Uuid(uuid) => uuid.fmt(f),
            Object::DateTime(date) => date.fmt(f),
            Object::Duration(duration) => duration.fmt(f),
            Object::List(_) | Object::Set(_) => enclosed(f, ["[", "]"], self.unfolded().iter()),
            Object::Bag(bag) => enclosed(f, ["{", "}"], bag.iter().map(|(member, count)| format!("{member}={count}"))),
            Object::Map(_) | Object::Tree(_) => enclosed(f, ["{", "}"], self.unfolded().iter()),
            Object::Entry(entry) => write!(f, "{}={}", entry[0], entry[1]),
            Object::Path(path) => enclosed(f, ["path[", "]"], &path.objects),
            Object::Vertex(_) => f.write_str("a vertex"),
            Object::Edge(_) => f.write_str("an edge"),
            Object::Element(element) => match &element.ends {
                None => write!(f, "v[{}]", element.id),
                Some([from, to]) => write!(f, "e[{}][{}-{}->{}]", element.id, from.id, element.label, to.id),
            },
            Object::Property(property) => {
                let mut value = property.value.to_string();
                if value.chars().count() > PROPERTY_VALUE_CHARS {
                    value = value.chars().take(PROPERTY_VALUE_CHARS - 3).chain("...".chars()).collect();
                }
                write!(f, "{}[{}->{value}]", if property.id.is_some() { "vp" } else { "p" }, property.key)
            }
            Object::Subgraph(graph) => {
                write!(f, "graph[vertices:{} edges:{}]", graph.vertices.len(), graph.edges.len())
            }
            Object::Token(token) => f.write_str(token.name()),
            Object::Predicate(predicate) => predicate.contents.fmt(f),
            Object::Traversal(bytecode) => bytecode.contents.fmt(f),
            Object::Strategy(strategy) => strategy.name.fmt(f),
            Object::Metrics(metrics) => metrics.fmt(f),
        }
    }
}

impl Display for Predicate {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Predicate::Compare(comparison, value) => write!(f, "{}({value})", format!("{comparison:?}").to_lowercase()),
            Predicate::Within(members) => write!(f, "within({members})"),
            Predicate::Text(test, part, passes) => write!(f, "{}{test:?}({part})", if *passes { "" } else { "not" }),
            Predicate::Regex(regex, passes) => write!(f, "{}({regex})", if *passes { "regex" } else { "notRegex" }),
            Predicate::TypeOf(token) => write!(f, "typeOf({})", token.name()),
            Predicate::Not(inner) => write!(f, "not({inner})"),
            Predicate::And(parts) => enclosed(f, ["and(", ")"], parts),
            Predicate::Or(parts) => enclosed(f, ["or(", ")"], parts),
        }
    }
}

impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        enclosed(f, ["(", ")"], &self.args)
    }
}

impl Display for Bytecode {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_bound { "g" } else { "__" })?;
        self.sources.iter().chain(&self.steps).try_for_each(|instruction| write!(f, ".{instruction}"))
    }
}

impl Display for Metrics {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "Traversal Metrics")?;
        writeln!(f, "{:<50} {:>12} {:>11} {:>15} {:>8}", "Step", "Count", "Traversers", "Time (ms)", "% Dur")?;
        writeln!(f, "{}", "=".repeat(100))?;
        for step in &self.steps {
            let (millis, percent) = (step.time.as_secs_f64() * 1e3, self.percent(step));
            let (name, elements, traversers) = (&step.name, step.elements, step.traversers);
            writeln!(f, "{name:<50.50} {elements:>12} {traversers:>11} {millis:>15.3} {percent:>8.2}")?;
        }
        write!(f, "{:>50} {:>12} {:>11} {:>15.3} {:>8}", ">TOTAL", "-", "-", self.time().as_secs_f64() * 1e3, "-")
    }
}
