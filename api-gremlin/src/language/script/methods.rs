//! The methods of traversals, elements and plain values.

use super::interpreter::{Interpreter, Receiver, TransactionStep};
use super::statics;
use crate::error::{Error, Result};
use crate::language::plan;
use crate::language::traversal::combine;
use crate::object::{Bytecode, Instruction, Object, Predicate, Set, Text, Token, number};

fn bound(steps: impl Into<Vec<Instruction>>) -> Bytecode {
    Bytecode { is_bound: true, ..Bytecode::anonymous(steps) }
}

fn no_method(receiver: &Object, call: &Instruction) -> Error {
    let (name, count) = (&call.name, call.args.len());
    Error::invalid(format!(
        "A value of type {} has no method {name}() that takes {count} arguments",
        receiver.type_name()
    ))
}

impl Interpreter<'_, '_> {
    /// Calls a method. `variable` names the receiver, if it is a variable.
    pub(super) fn call(&mut self, receiver: Receiver, call: Instruction, variable: Option<&Text>) -> Result<Receiver> {
        match receiver {
            Receiver::Traversal(bytecode) => self.traversal_method(bytecode, call, variable),
            Receiver::Value(Object::Traversal(bytecode)) => {
                self.traversal_method(bytecode.contents.clone(), call, variable)
            }
            Receiver::Value(
                element @ (Object::Vertex(_) | Object::Edge(_) | Object::Element(_) | Object::Property(_)),
            ) => self.element_method(element, call),
            Receiver::Value(value) => self.value_method(value, &call, variable).map(Receiver::Value),
            Receiver::Namespace(namespace) if namespace == statics::TRANSACTION => {
                let step = match call.name.as_str() {
                    "begin" | "open" => TransactionStep::Begin,
                    "commit" => TransactionStep::Commit,
                    "rollback" | "close" => TransactionStep::Rollback,
                    name => return Err(Error::invalid(format!("Unknown method tx().{name}()"))),
                };
                match self.transaction_step.replace(step) {
                    None | Some(TransactionStep::Begin) if step == TransactionStep::Begin => Ok(statics::source()),
                    None | Some(TransactionStep::Begin) => Ok(Receiver::Value(Object::Null)),
                    Some(earlier) if earlier == step => Ok(Receiver::Value(Object::Null)),
                    Some(_) => Err(Error::invalid("One script cannot end a transaction and then use another")),
                }
            }
            Receiver::Namespace(namespace) if namespace == statics::GRAPH && call.name == "addVertex" => {
                match call.args.len() {
                    1 => self.only(&bound([Instruction::new("addV", call.args)])),
                    _ => self.only(&bound(with_properties(vec![Instruction::new("addV", [])], &call.args))),
                }
            }
            Receiver::Namespace(namespace) => statics::method(&namespace, call),
        }
    }

    fn only(&mut self, bytecode: &Bytecode) -> Result<Receiver> {
        self.collect(bytecode, 1)?.pop().map(Receiver::Value).ok_or_else(no_more_results)
    }

    fn traversal_method(
        &mut self,
        mut bytecode: Bytecode,
        call: Instruction,
        variable: Option<&Text>,
    ) -> Result<Receiver> {
        let is_source = bytecode.is_bound && bytecode.steps.is_empty();
        let most = match (call.name.as_str(), call.args.as_slice()) {
            ("tx", []) => return Ok(Receiver::Namespace(statics::TRANSACTION.into())),
            ("toString", []) => return Ok(Receiver::Value(bytecode.to_string().into())),
            ("iterate", []) => {
                self.traverse(&bytecode, &mut |_, _, _| Ok(true))?;
                variable.inspect(|variable| self.keep_results(variable, Vec::new()));
                return Ok(Receiver::Value(Vec::new().into()));
            }
            ("next" | "hasNext" | "tryNext", []) => 1,
            ("next", [count]) if let Some(count @ 0..) = count.as_i64() => count as u64,
            ("toList" | "toSet" | "toBulkSet" | "size", []) => u64::MAX,
            (name, _) if is_source && name.starts_with("with") => {
                bytecode.sources.push(call);
                return Ok(Receiver::Traversal(bytecode));
            }
            (name, _) => {
                if !plan::is_step(name) {
                    return Err(crate::language::steps::unknown(name));
                }
                bytecode.steps.push(call);
                return Ok(Receiver::Traversal(bytecode));
            }
        };
        let mut results = self.collect(&bytecode, if variable.is_some() { u64::MAX } else { most })?;
        if let Some(variable) = variable {
            let left = if call.name == "hasNext" {
                results.clone()
            } else {
                results.split_off(results.len().min(most as usize))
            };
            self.keep_results(variable, left);
        }
        Ok(Receiver::Value(match call.name.as_str() {
            "next" if call.args.is_empty() => results.pop().ok_or_else(no_more_results)?,
            "hasNext" => (!results.is_empty()).into(),
            "toSet" => Set::from_iter(results).into(),
            "size" => number::integer(results.len() as i64, 32),
            _ => results.into(),
        }))
    }

    /// TinkerPop's structure API, done as traversals from the element.
    fn element_method(&mut self, element: Object, call: Instruction) -> Result<Receiver> {
        let from_element =
            |steps: Vec<Instruction>| bound([vec![Instruction::new("inject", [element.clone()])], steps].concat());
        let step = |name| vec![Instruction::new(name, call.args.clone())];
        match (call.name.as_str(), call.args.as_slice()) {
            ("id" | "label" | "key" | "value", []) | ("property", [_, _, ..]) => {
                self.only(&from_element(step(&call.name)))
            }
            ("value", [_]) => self.only(&from_element(step("values"))),
            ("property", [_]) => self.only(&from_element(step("properties"))),
            ("outVertex", []) => self.only(&from_element(step("outV"))),
            ("inVertex", []) => self.only(&from_element(step("inV"))),
            ("values" | "properties", _) => Ok(Receiver::Traversal(from_element(step(&call.name)))),
            ("vertices", [Object::Token(_), ..]) => Ok(Receiver::Traversal(from_element(step("to")))),
            ("edges", [Object::Token(_), ..]) => Ok(Receiver::Traversal(from_element(step("toE")))),
            ("keys", []) => {
                let keys = from_element(vec![Instruction::new("properties", []), Instruction::new("key", [])]);
                Ok(Receiver::Value(Set::from_iter(self.collect(&keys, u64::MAX)?).into()))
            }
            ("addEdge", [label, to, properties @ ..]) => {
                let steps = vec![Instruction::new("addE", [label.clone()]), Instruction::new("to", [to.clone()])];
                self.only(&from_element(with_properties(steps, properties)))
            }
            ("remove", []) => self.collect(&from_element(step("drop")), 1).map(|_| Receiver::Value(Object::Null)),
            _ => self.value_method(element, &call, None).map(Receiver::Value),
        }
    }

    fn value_method(&mut self, value: Object, call: &Instruction, variable: Option<&Text>) -> Result<Object> {
        let length = value.as_str().map_or(value.size(), |text| text.encode_utf16().count() as u64);
        Ok(match (&value, call.name.as_str(), call.args.as_slice()) {
            (Object::Predicate(predicate), "negate", []) => predicate.contents.clone().negated().into(),
            (Object::Predicate(_), "and" | "or", [other]) => {
                Predicate::named(&call.name, &[value.clone(), other.clone()])?.into()
            }
            (Object::Strategy(_), "create", []) => value,
            (Object::Strategy(strategy), setting, args) => {
                let mut strategy = strategy.contents.clone();
                let given = match args {
                    [] => true.into(),
                    [only] => only.clone(),
                    several => several.to_vec().into(),
                };
                strategy.settings.insert(if setting == "reservedKeys" { "keys" } else { setting }.into(), given);
                strategy.into()
            }
            (_, "toString", []) => self.graph.detach(&value, false)?.to_string().into(),
            (_, "size" | "length", []) => number::integer(length as i64, 32),
            (_, "isEmpty", []) => (length == 0).into(),
            (_, "toList", []) => value.unfolded().into_owned().into(),
            (_, "toSet", []) => Set::from_iter(value.unfolded().into_owned()).into(),
            (_, "asType", [class]) => as_type(&value, class)?,
            (Object::String(text), "toUpperCase", []) => text.to_uppercase().into(),
            (Object::String(text), "toLowerCase", []) => text.to_lowercase().into(),
            (Object::String(text), "contains", [Object::String(part)]) => text.contains(part.as_str()).into(),
            (Object::Map(map), "containsKey", [key]) => map.contains_key(key).into(),
            (Object::Map(map), "keySet", []) => map.keys().cloned().collect::<Set>().into(),
            (Object::Map(map), "values", []) => map.values().cloned().collect(),
            (Object::Path(path), "objects", []) => path.objects.clone().into(),
            (Object::List(_) | Object::Set(_), "add", [member]) if let Some(variable) = variable => {
                self.assign(variable, combine(Token::AddAll, value, &vec![member.clone()].into())?);
                true.into()
            }
            (_, "contains", [member]) => value.unfolded().iter().any(|held| held.equals(member)).into(),
            (_, "get", [index]) => self.index(value, index)?,
            (_, "first", []) => self.index(value, &0.into())?,
            (_, "last", []) => self.index(value, &(-1).into())?,
            // `tryNext()` gives a list of at most one, which stands in for Java's `Optional`.
            (Object::List(list), "isPresent", []) => (!list.is_empty()).into(),
            (Object::List(list), "get", []) => list.first().cloned().ok_or_else(no_more_results)?,
            (Object::List(list), "orElse", [other]) => list.first().unwrap_or(other).clone(),
            _ => return Err(no_method(&value, call)),
        })
    }

    /// `value.name`
    pub(super) fn member(&mut self, value: Object, name: &Text) -> Result<Object> {
        match (&value, name.as_str()) {
            (Object::Map(_), _) => self.index(value, &name.clone().into()),
            (Object::Entry(entry), "key" | "value") => Ok(entry[usize::from(name == "value")].clone()),
            (_, "id" | "label" | "key" | "value") => {
                self.element_method(value, Instruction::new(name, []))?.into_value()
            }
            _ => Err(Error::invalid(format!("A value of type {} has no property {name}", value.type_name()))),
        }
    }

    /// `value[index]`. A negative index counts from the end.
    pub(super) fn index(&mut self, value: Object, index: &Object) -> Result<Object> {
        if let Some(map) = value.as_map() {
            return Ok(map.get(index).cloned().into());
        }
        let Some((members, at)) = value.members().zip(index.as_i64()) else {
            return Err(Error::runtime(format!("A value of type {} cannot be indexed by {index}", value.type_name())));
        };
        let at = usize::try_from(if at < 0 { at + members.len() as i64 } else { at });
        Ok(at.ok().and_then(|at| members.get(at)).cloned().into())
    }
}

/// Adds a `property()` for each key and value.
fn with_properties(mut steps: Vec<Instruction>, keys_and_values: &[Object]) -> Vec<Instruction> {
    steps.extend(keys_and_values.chunks(2).map(|pair| Instruction::new("property", pair)));
    steps
}

/// `value as Class`
fn as_type(value: &Object, class: &Object) -> Result<Object> {
    let target = match class.as_str().unwrap_or_default() {
        "Set" => return Ok(Set::from_iter(value.unfolded().into_owned()).into()),
        "List" => return Ok(value.unfolded().into_owned().into()),
        "byte" | "Byte" => Token::ByteType,
        "short" | "Short" => Token::ShortType,
        "int" | "Integer" => Token::IntType,
        "long" | "Long" => Token::LongType,
        "float" | "Float" => Token::FloatType,
        "double" | "Double" => Token::DoubleType,
        "BigInteger" => Token::BigIntType,
        "BigDecimal" => Token::BigDecimalType,
        _ => return Err(Error::invalid(format!("A value cannot be converted to {class}"))),
    };
    number::cast(&value.as_str().and_then(number::parse).unwrap_or_else(|| value.clone()), target)
}

fn no_more_results() -> Error {
    Error::runtime("NoSuchElementException: the traversal has no more results")
}
