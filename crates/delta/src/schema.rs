//! A table's columns as a whole: which partition it, and how files name them.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datafusion_common::{Result, plan_err};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;
use weir_error::ErrorClass;

use crate::actions::{Metadata, malformed};
use crate::properties::{Properties, keys};
use crate::types::{Column, ColumnMapping, ID, Nested, PHYSICAL_NAME, Type};

/// Spark takes a name with one of these only under column mapping.
const MAPPED_CHARS: [char; 10] = [' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '='];

/// What it takes to read or write a table's files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub columns: Vec<Column>,
    /// Positions in `columns`.
    pub partitions: Vec<usize>,
    pub mapping: ColumnMapping,
}

/// A column, or a field of a struct within one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ColumnPath {
    pub column: usize,
    pub fields: Vec<String>,
}

impl From<usize> for ColumnPath {
    fn from(column: usize) -> Self {
        Self { column, fields: Vec::new() }
    }
}

impl Layout {
    pub fn of(metadata: &Metadata) -> Result<Self> {
        let fields = parse_columns(&metadata.schema_string)?;
        let mapping = match metadata.configuration.get(keys::COLUMN_MAPPING).map(str::to_lowercase).as_deref()
        {
            None | Some("none") => ColumnMapping::None,
            Some("name") => ColumnMapping::Name,
            Some("id") => ColumnMapping::Id,
            Some(other) => {
                return plan_err!("{} must be none, name or id, not '{other}'", keys::COLUMN_MAPPING);
            }
        };
        let mut layout = Self { columns: fields, partitions: Vec::new(), mapping };
        let find = |name: &String| {
            let by_physical_name = layout.columns.iter().position(|it| it.physical_name(mapping) == name);
            layout
                .find(name)
                .or_else(|error| by_physical_name.ok_or(error.context("the table's partition columns")))
        };
        layout.partitions = metadata.partition_columns.iter().map(find).try_collect()?;
        Ok(layout)
    }

    /// Makes these the columns of `metadata`. Under column mapping, new ones get ids and physical names.
    /// The first name that needs column mapping turns it on.
    pub fn store(mut columns: Vec<Column>, metadata: &mut Metadata) -> Result<()> {
        if !metadata.configuration.maps_columns() && Self::needs_mapping(&columns) {
            let before =
                Some(&*metadata.schema_string).filter(|it| !it.is_empty()).map(parse_columns).transpose()?;
            if !before.as_deref().is_some_and(Self::needs_mapping) {
                metadata.configuration.insert(keys::COLUMN_MAPPING, "name".into());
                pin_names(&mut columns, |name| before.is_some() && !name.contains(MAPPED_CHARS))?;
            }
        }
        let mut last_id = metadata.configuration.parse(keys::MAX_COLUMN_ID).unwrap_or(0);
        let is_mapped = metadata.configuration.maps_columns();
        visit_structs(&mut columns, &mut |fields| {
            let mut names = HashSet::new();
            for field in fields {
                if !names.insert(field.name.to_lowercase()) {
                    return plan_err!("two columns are named {}", field.name);
                }
                if is_mapped && !field.metadata.contains_key(ID) {
                    last_id += 1i64;
                    field.metadata.insert(ID.into(), json!(last_id));
                    let fresh = || json!(format!("col-{}", uuid::Uuid::new_v4()));
                    field.metadata.entry(PHYSICAL_NAME).or_insert_with(fresh);
                }
            }
            Ok(())
        })?;
        if is_mapped {
            metadata.configuration.insert(keys::MAX_COLUMN_ID, last_id.to_string());
        }
        for column in &mut columns {
            column.put_lengths();
        }
        metadata.schema_string =
            serde_json::to_string(&Nested::Struct { fields: columns }).map_err(malformed)?;
        Ok(())
    }

    /// Turns on column mapping for `columns`, which files already hold under their present names.
    pub fn store_mapped(mut columns: Vec<Column>, metadata: &mut Metadata) -> Result<()> {
        metadata.configuration.insert(keys::COLUMN_MAPPING, "name".into());
        pin_names(&mut columns, |_| true)?;
        Self::store(columns, metadata)
    }

    /// Gives each of `columns`, which replace these, the id and the physical name of the one with its name
    /// and type. Spark does so too, and otherwise reads nulls for the deleted rows in the change feed.
    pub fn pass_mapping_to(&self, columns: &mut [Column]) {
        fn inherit(new: &mut Column, old: &Column) {
            for key in [ID, PHYSICAL_NAME] {
                new.metadata.extend(old.metadata.get(key).map(|value| (key.into(), value.clone())));
            }
            inherit_within(&mut new.kind, &old.kind);
        }
        fn inherit_within(new: &mut Type, old: &Type) {
            match new.fields_mut() {
                Some(fields) => {
                    for (new, old) in fields.iter_mut().zip(old.fields()) {
                        inherit(new, old);
                    }
                }
                None => {
                    for (new, old) in new.children_mut().into_iter().zip(old.children()) {
                        inherit_within(new, old.1);
                    }
                }
            }
        }
        let shape = |column: &Column| column.kind.without_lengths().to_string().to_lowercase();
        for new in columns {
            if let Some(old) =
                self.columns.iter().find(|old| old.is_named(&new.name) && shape(old) == shape(new))
            {
                inherit(new, old);
            }
        }
    }

    /// Whether a column or a field has a name that Spark takes only under column mapping.
    pub fn needs_mapping(columns: &[Column]) -> bool {
        let mut all = columns.iter().chain(columns.iter().flat_map(|column| column.kind.all_fields()));
        all.any(|it| it.name.contains(MAPPED_CHARS))
    }

    /// The position of the column `name`, in any letter case.
    pub fn find(&self, name: &str) -> Result<usize> {
        self.columns.iter().position(|column| column.is_named(name)).map_or_else(
            || {
                let names = self.columns.iter().map(|column| &column.name).join(", ");
                plan_err!("there is no column {name}; the columns are {names}")
            },
            Ok,
        )
    }

    /// The columns as queries see them: names in lower case, and timestamps in `zone`.
    pub fn schema(&self, zone: &str) -> Result<SchemaRef> {
        let field = |column: &Column| -> Result<Field> {
            Ok(Field::new(column.name.to_lowercase(), column.query_type(zone)?, column.nullable))
        };
        Ok(Arc::new(Schema::new(self.columns.iter().map(field).collect::<Result<Fields>>()?)))
    }

    /// The positions of the columns that files hold. The protocol leaves out `void` ones.
    pub fn data_columns(&self) -> impl Iterator<Item = usize> {
        (0..self.columns.len())
            .filter(|&at| !self.partitions.contains(&at) && !self.columns[at].kind.is("void"))
    }

    /// The columns as new files hold them.
    pub fn file_fields(&self) -> Result<Vec<Field>> {
        let field = |at: usize| {
            let column = &self.columns[at];
            let field = column.field("UTC", Some(self.mapping))?;
            Ok(if *field.data_type() == DataType::Utf8 {
                field.with_data_type(DataType::Utf8View)
            } else {
                field
            })
        };
        self.data_columns().map(field).collect()
    }

    /// The columns along `path`, outermost first.
    pub fn walk(&self, path: &ColumnPath) -> Option<Vec<&Column>> {
        let mut steps = vec![self.columns.get(path.column)?];
        for name in &path.fields {
            let &last = steps.last()?;
            steps.push(last.kind.fields().iter().find(|field| field.is_named(name))?);
        }
        Some(steps)
    }

    /// Every column and struct field that is not itself a struct, in schema order.
    pub fn leaves(&self) -> Vec<ColumnPath> {
        fn gather(column: &Column, path: ColumnPath, leaves: &mut Vec<ColumnPath>) {
            for field in column.kind.fields() {
                let mut inner = path.clone();
                inner.fields.push(field.name.clone());
                gather(field, inner, leaves);
            }
            if column.kind.fields().is_empty() {
                leaves.push(path);
            }
        }
        let mut leaves = Vec::new();
        for (at, column) in self.columns.iter().enumerate() {
            gather(column, at.into(), &mut leaves);
        }
        leaves
    }

    /// The columns that new files get statistics for.
    pub fn stats_columns(&self, properties: &Properties) -> Vec<ColumnPath> {
        let mut leaves = self.leaves();
        leaves.retain(|leaf| {
            !self.partitions.contains(&leaf.column) && self.columns[leaf.column].tracked().is_none()
        });
        if let Some(listed) = properties.listed_stats_columns() {
            leaves.retain(|leaf| {
                let steps = self.walk(leaf).unwrap_or_default();
                let leads_here = |path: &Vec<String>| {
                    path.len() <= steps.len()
                        && steps.iter().zip(path).all(|(step, name)| step.is_named(name))
                };
                listed.iter().any(leads_here)
            });
        } else if let Ok(count) =
            usize::try_from(properties.parse::<i64>(keys::INDEXED_COLUMNS).unwrap_or(32))
        {
            leaves.truncate(count);
        }
        leaves
    }

    /// The names by which files and statistics know `path`.
    pub fn physical_path(&self, path: &ColumnPath) -> Option<Vec<&str>> {
        Some(self.walk(path)?.into_iter().map(|column| column.physical_name(self.mapping)).collect())
    }

    pub fn names_of(&self, path: &ColumnPath) -> Vec<String> {
        self.walk(path).unwrap_or_default().iter().map(|column| column.name.clone()).collect()
    }

    /// The names of `path`, joined by dots.
    pub fn name_of(&self, path: &ColumnPath) -> String {
        self.names_of(path).join(".")
    }
}

impl Metadata {
    /// Carries over the properties that must outlive a definition. Otherwise column ids would be used twice, and
    /// commit times would go back to those of files.
    pub fn keep_permanent_properties(&mut self, before: &Self) {
        let last_id = [&*self, before].map(|it| it.configuration.parse::<i64>(keys::MAX_COLUMN_ID));
        if let Some(id) = last_id.into_iter().flatten().max() {
            self.configuration.insert(keys::MAX_COLUMN_ID, id.to_string());
        }
        for (key, value) in
            before.configuration.iter().filter(|it| it.0.to_lowercase().contains("incommittimestamp"))
        {
            self.configuration.insert(key, value.into());
        }
    }
}

fn parse_columns(schema: &str) -> Result<Vec<Column>> {
    fn read_type(kind: &mut Type) {
        kind.normalize_name();
        for child in kind.children_mut() {
            read_type(child);
        }
        for field in kind.fields_mut().into_iter().flatten() {
            field.take_lengths();
        }
    }
    let mut root = Type::Nested(serde_json::from_str(schema).map_err(malformed)?);
    read_type(&mut root);
    root.fields_mut()
        .map(std::mem::take)
        .map_or_else(|| Err(ErrorClass::Damaged.error("the table's schema is not a struct")), Ok)
}

/// Makes the names for which `is_stored` holds the physical ones. Ids and names from an earlier mapping
/// are discarded.
fn pin_names(columns: &mut [Column], is_stored: impl Fn(&str) -> bool) -> Result<()> {
    visit_structs(columns, &mut |fields| {
        for field in fields.iter_mut().filter(|field| is_stored(&field.name)) {
            field.metadata.remove(ID);
            field.metadata.insert(PHYSICAL_NAME.into(), json!(field.name));
        }
        Ok(())
    })
}

fn visit_structs(fields: &mut [Column], visit: &mut dyn FnMut(&mut [Column]) -> Result<()>) -> Result<()> {
    fn descend(kind: &mut Type, visit: &mut dyn FnMut(&mut [Column]) -> Result<()>) -> Result<()> {
        if let Some(fields) = kind.fields_mut() {
            visit(fields)?;
        }
        for child in kind.children_mut() {
            descend(child, visit)?;
        }
        Ok(())
    }
    visit(fields)?;
    for field in fields {
        descend(&mut field.kind, visit)?;
    }
    Ok(())
}
