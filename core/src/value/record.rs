use super::{Encoded, RecordRef, Text, Value, ValueRef};

/// Ordered, named values. Look-up is linear, and finds the first field of a name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record(pub Vec<(Text, Value)>);

impl Record {
    pub const fn new() -> Record {
        Record(Vec::new())
    }

    pub fn with_capacity(fields: usize) -> Record {
        Record(Vec::with_capacity(fields))
    }

    pub fn view(&self) -> RecordRef<'_> {
        RecordRef::from(self.0.as_slice())
    }

    pub fn encode(&self) -> Encoded {
        ValueRef::Record(self.view()).encode()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|(field, _)| field == name)
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.position(name).map(|at| &self.0[at].1)
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Value> {
        self.position(name).map(|at| &mut self.0[at].1)
    }

    /// Appends without looking for a field of the same name.
    pub fn push(&mut self, name: impl Into<Text>, value: impl Into<Value>) {
        self.0.push((name.into(), value.into()));
    }

    /// Replaces the field in its place, or appends it.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        match self.get_mut(name) {
            Some(field) => *field = value.into(),
            None => self.push(name, value),
        }
    }

    pub fn with(mut self, name: impl Into<Text>, value: impl Into<Value>) -> Record {
        self.push(name, value);
        self
    }

    pub fn remove(&mut self, name: &str) -> Option<Value> {
        self.position(name).map(|at| self.0.remove(at).1)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &Value)> + ExactSizeIterator {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }
}

impl<N: Into<Text>> FromIterator<(N, Value)> for Record {
    fn from_iter<I: IntoIterator<Item = (N, Value)>>(fields: I) -> Record {
        Record(fields.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}

impl IntoIterator for Record {
    type Item = (Text, Value);
    type IntoIter = std::vec::IntoIter<(Text, Value)>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
