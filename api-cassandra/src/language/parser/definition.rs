//! CREATE, ALTER, DROP and DESCRIBE.

use super::Parser;
use crate::error::{Error, Result, refuse};
use crate::language::ast::*;
use crate::language::lexer::Kind;

impl Parser<'_> {
    fn object_kind(&mut self) -> Option<ObjectKind> {
        const KEYWORDS: [(&[&str], ObjectKind); 9] = [
            (&["keyspace"], ObjectKind::Keyspace),
            (&["schema"], ObjectKind::Keyspace),
            (&["table"], ObjectKind::Table),
            (&["columnfamily"], ObjectKind::Table),
            (&["materialized", "view"], ObjectKind::View),
            (&["index"], ObjectKind::Index),
            (&["type"], ObjectKind::Type),
            (&["function"], ObjectKind::Function),
            (&["aggregate"], ObjectKind::Aggregate),
        ];
        KEYWORDS.into_iter().find(|(keywords, _)| self.eat_all(keywords)).map(|(_, kind)| kind)
    }

    /// The kind of object that a statement changes, which must be one that can exist.
    fn changed_kind(&mut self) -> Result<ObjectKind> {
        match self.object_kind() {
            Some(ObjectKind::Function | ObjectKind::Aggregate) => refuse!("User-defined functions are not supported"),
            Some(kind) => Ok(kind),
            None if self.eat_all(&["or", "replace"]) => refuse!("User-defined functions are not supported"),
            None if self.eat("trigger") => refuse!("Triggers are not supported"),
            None if self.eat_any(&["role", "user"]) => refuse!("Roles are not supported: sign in with the account key"),
            None => Err(self.unexpected()),
        }
    }

    fn object_name(&mut self, kind: ObjectKind) -> Result<QualifiedName> {
        if kind != ObjectKind::Keyspace {
            return self.qualified_name();
        }
        let name = self.keyspace_name()?;
        Ok(QualifiedName { keyspace: Some(name.clone()), name })
    }

    fn if_exists(&mut self) -> bool {
        self.eat_all(&["if", "exists"])
    }

    fn if_not_exists(&mut self) -> bool {
        self.eat_all(&["if", "not", "exists"])
    }

    pub(super) fn create(&mut self) -> Result<Definition> {
        let custom = self.eat_all(&["custom", "index"]);
        let kind = if custom { ObjectKind::Index } else { self.changed_kind()? };
        let lenient = self.if_not_exists();
        if kind == ObjectKind::Index {
            let (name, index) = self.index(custom)?;
            return Ok(Definition { kind, name, lenient, edit: Edit::CreateIndex(index) });
        }
        let name = self.object_name(kind)?;
        let edit = match kind {
            ObjectKind::Keyspace => Edit::CreateKeyspace(self.expect("with")?.properties()?),
            ObjectKind::Table => Edit::CreateTable(self.table()?),
            ObjectKind::View => Edit::CreateView(self.view()?),
            _ => Edit::CreateType(self.members(|parser| Ok((parser.name()?, parser.type_name()?)))?),
        };
        Ok(Definition { kind, name, lenient, edit })
    }

    /// Definitions in parentheses, among which a spare comma is allowed.
    fn members<T>(&mut self, mut rule: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut members = vec![rule(self.expect("(")?)?];
        while self.eat(",") {
            if !self.peek().is(",") && !self.peek().is(")") {
                members.push(rule(self)?);
            }
        }
        self.expect(")")?;
        Ok(members)
    }

    fn table(&mut self) -> Result<TableDefinition> {
        let (mut columns, mut primary_keys) = (Vec::new(), Vec::new());
        self.members(|parser| {
            if let Some(key) = parser.after(&["primary", "key"], Self::primary_key)? {
                primary_keys.push(key);
                return Ok(());
            }
            let column = parser.column()?;
            if parser.eat_all(&["primary", "key"]) {
                primary_keys.push(PrimaryKey { partition: vec![column.name.clone()], clustering: Vec::new() });
            }
            columns.push(column);
            Ok(())
        })?;
        Ok(TableDefinition { columns, primary_keys, layout: self.layout()? })
    }

    fn column(&mut self) -> Result<ColumnDefinition> {
        let column =
            ColumnDefinition { name: self.name()?, type_name: self.type_name()?, is_static: self.eat("static") };
        if self.eat("masked") {
            refuse!("Masked columns are not supported: the one account may read everything");
        }
        Ok(column)
    }

    fn primary_key(&mut self) -> Result<PrimaryKey> {
        self.expect("(")?;
        let partition = if self.peek().is("(") { self.parenthesized(Self::name)? } else { vec![self.name()?] };
        let clustering = self.after(&[","], |parser| parser.separated(",", Self::name))?.unwrap_or_default();
        self.expect(")")?;
        Ok(PrimaryKey { partition, clustering })
    }

    fn layout(&mut self) -> Result<Layout> {
        let mut layout = Layout::default();
        let order =
            |parser: &mut Self| Ok((parser.name()?, parser.eat("desc") || parser.expect("asc").map(|_| false)?));
        if self.eat("with") {
            self.separated("and", |parser| {
                if parser.eat_all(&["compact", "storage"]) {
                    layout.compact = true;
                } else if parser.eat_all(&["clustering", "order", "by"]) {
                    layout.clustering_order.extend(parser.parenthesized(order)?);
                } else {
                    parser.property(&mut layout.properties)?;
                }
                Ok(())
            })?;
        }
        Ok(layout)
    }

    fn properties(&mut self) -> Result<Properties> {
        let mut properties = Vec::new();
        self.separated("and", |parser| parser.property(&mut properties))?;
        Ok(properties)
    }

    fn property(&mut self, properties: &mut Properties) -> Result<()> {
        let name = self.name()?;
        let value = if self.expect("=")?.eat("{") {
            let mut entries = Vec::new();
            self.until("}", |parser| {
                let key = parser.constant_text()?;
                let value = parser
                    .expect(":")?
                    .constant_text()
                    .map_err(|_| parser.error(&format!("Invalid property value for '{key}'")))?;
                define(&mut entries, key, value)
            })?;
            Property::Map(entries)
        } else {
            Property::Text(self.constant_text().or_else(|_| self.name())?)
        };
        define(properties, name, value)
    }

    fn constant_text(&mut self) -> Result<String> {
        self.constant().map(|constant| constant.text).ok_or_else(|| self.unexpected())
    }

    fn view(&mut self) -> Result<ViewDefinition> {
        Ok(ViewDefinition {
            selectors: self.expect("as")?.expect("select")?.selectors()?,
            base: self.expect("from")?.qualified_name()?,
            relations: self.after(&["where"], Self::relations)?.unwrap_or_default(),
            primary_key: self.expect("primary")?.expect("key")?.primary_key()?,
            layout: self.layout()?,
        })
    }

    fn index(&mut self, custom: bool) -> Result<(QualifiedName, IndexDefinition)> {
        let name = (!self.peek().is("on")).then(|| self.name()).transpose()?;
        let table = self.expect("on")?.qualified_name()?;
        let targets = self.expect("(")?.until(")", Self::index_target)?;
        let class = self.after(&["using"], |parser| Ok(parser.take(Kind::String, "a class")?.unquoted().into()))?;
        let properties = self.after(&["with"], Self::properties)?.unwrap_or_default();
        Ok((table, IndexDefinition { name, custom, targets, class, properties }))
    }

    fn index_target(&mut self) -> Result<(String, Option<IndexedPart>)> {
        let parts = [IndexedPart::Full, IndexedPart::Keys, IndexedPart::Values, IndexedPart::Entries];
        let part = parts.into_iter().find(|part| self.eat_all(&[&part.to_string(), "("]));
        let column = self.name()?;
        if part.is_some() {
            self.expect(")")?;
        }
        Ok((column, part))
    }

    pub(super) fn alter(&mut self) -> Result<Definition> {
        if self.peek().is("index") {
            return Err(self.unexpected());
        }
        let (kind, lenient) = (self.changed_kind()?, self.if_exists());
        let name = self.object_name(kind)?;
        let has_members = matches!(kind, ObjectKind::Table | ObjectKind::Type);
        let edit = if has_members && self.eat("add") {
            Edit::Add { lenient: self.if_not_exists(), columns: self.one_or_several(Self::column)? }
        } else if has_members && self.eat("rename") {
            let renaming = |parser: &mut Self| Ok((parser.name()?, parser.expect("to")?.name()?));
            Edit::Rename { lenient: self.if_exists(), names: self.separated("and", renaming)? }
        } else if has_members && self.eat("alter") {
            refuse!("Altering the types of columns and fields is not supported")
        } else if kind == ObjectKind::Table && self.eat_all(&["drop", "compact", "storage"]) {
            refuse!("DROP COMPACT STORAGE is not supported")
        } else if kind == ObjectKind::Table && self.eat("drop") {
            let micros = |parser: &mut Self| parser.constant_text()?.parse().map_err(|_| parser.unexpected());
            Edit::DropColumns {
                lenient: self.if_exists(),
                names: self.one_or_several(Self::name)?,
                timestamp: self.after(&["using", "timestamp"], micros)?,
            }
        } else if kind != ObjectKind::Type && self.eat("with") {
            Edit::SetProperties(self.properties()?)
        } else {
            return Err(self.unexpected());
        };
        Ok(Definition { kind, name, lenient, edit })
    }

    fn one_or_several<T>(&mut self, rule: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.peek().is("(") { self.parenthesized(rule) } else { Ok(vec![rule(self)?]) }
    }

    pub(super) fn drop(&mut self) -> Result<Definition> {
        let (kind, lenient) = (self.changed_kind()?, self.if_exists());
        Ok(Definition { kind, name: self.object_name(kind)?, lenient, edit: Edit::Drop })
    }

    pub(super) fn describe(&mut self) -> Result<Describe> {
        let (full, only) = (self.eat_all(&["full", "schema"]), self.eat_all(&["only", "keyspace"]));
        let is_qualifier = self.peek_at(1).is(".");
        let subject = if full || self.eat("schema") {
            Described::Schema { full }
        } else if only || self.eat("keyspace") {
            Described::Keyspace { name: self.name_at(0).map(|_| self.name()).transpose()?, only }
        } else if is_qualifier {
            Described::Any(self.qualified_name()?)
        } else if self.eat("cluster") {
            Described::Cluster
        } else if self.eat("keyspaces") {
            Described::Keyspaces
        } else if self.eat_any(&["tables", "columnfamilies"]) {
            Described::All(ObjectKind::Table)
        } else if self.eat("types") {
            Described::All(ObjectKind::Type)
        } else if self.eat("functions") {
            Described::All(ObjectKind::Function)
        } else if self.eat("aggregates") {
            Described::All(ObjectKind::Aggregate)
        } else if let Some(kind) = self.object_kind() {
            Described::One(kind, self.qualified_name()?)
        } else {
            Described::Any(self.qualified_name()?)
        };
        Ok(Describe { subject, with_internals: self.eat_all(&["with", "internals"]) })
    }
}

fn define<T>(properties: &mut Vec<(String, T)>, name: String, value: T) -> Result<()> {
    const MAX_PROPERTIES: usize = 256;
    if properties.iter().any(|(earlier, _)| *earlier == name) {
        return Err(Error::syntax(format!("Multiple definition for property {name}")));
    }
    if properties.len() == MAX_PROPERTIES {
        return Err(Error::syntax(format!("At most {MAX_PROPERTIES} properties can be given")));
    }
    properties.push((name, value));
    Ok(())
}
