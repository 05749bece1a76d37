//! Tables and views as the server describes them.

use std::collections::BTreeMap;

use datafusion_common::{Result, not_impl_err};
use serde::Deserialize;
use serde_json::{Value, json};
use weir_delta::{CATALOG_MANAGED, Layout, Nested, Type};

use crate::entry::{Origin, View};

#[derive(Deserialize)]
pub(super) struct Table {
    pub(super) name: String,
    pub(super) schema_name: Option<String>,
    pub(super) table_id: Option<String>,
    table_type: Option<String>,
    data_source_format: Option<String>,
    pub(super) storage_location: Option<String>,
    view_definition: Option<String>,
    comment: Option<String>,
    columns: Option<Vec<Column>>,
    properties: Option<BTreeMap<String, Option<String>>>,
    row_filter: Option<Value>,
}

#[derive(Deserialize)]
struct Column {
    name: String,
    position: Option<i64>,
    comment: Option<String>,
    mask: Option<Value>,
}

impl Table {
    pub(super) fn is_view(&self) -> bool {
        self.table_type.as_deref() == Some("VIEW")
    }

    pub(super) fn is_external(&self) -> bool {
        self.table_type.as_deref() == Some("EXTERNAL")
    }

    pub(super) fn is_catalog_managed(&self) -> bool {
        CATALOG_MANAGED.iter().any(|feature| self.property(&format!("delta.feature.{feature}")).is_some())
    }

    /// In words, such as "a managed table".
    pub(super) fn kind(&self) -> String {
        let kind = self.table_type.as_deref().unwrap_or("unknown").to_lowercase().replace('_', " ");
        match self.data_source_format.as_deref() {
            Some(format) if format != "DELTA" => format!("a table in the format {format}"),
            _ if kind.ends_with("view") || kind.ends_with("table") => format!("a {kind}"),
            _ => format!("{} {kind} table", if kind.starts_with(['e', 'u']) { "an" } else { "a" }),
        }
    }

    /// Refuses a table whose files do not hold the rows that the catalog means, as a Delta table.
    pub(super) fn check_readable(&self) -> Result<()> {
        let name = &self.name;
        if self.row_filter.is_some() || self.columns.iter().flatten().any(|it| it.mask.is_some()) {
            return not_impl_err!("{name} has a row filter or a column mask, which only Databricks applies");
        }
        if self.data_source_format.as_deref() != Some("DELTA") || self.storage_location.is_none() {
            return not_impl_err!(
                "{name} is {}, and Weir reads only Delta tables and views of a catalog",
                self.kind()
            );
        }
        match &self.storage_location {
            Some(url) if !url.contains("://") && !url.starts_with("file:") && !url.starts_with('/') => {
                not_impl_err!("{name} is stored at {url}, which only Databricks can reach")
            }
            _ => Ok(()),
        }
    }

    /// Spark and Databricks note in its properties what its text meant when it was made.
    pub(super) fn view(&self, holder: &str, catalog: &str, schema: &str) -> Result<View> {
        let Some(sql) = self.view_definition.clone() else {
            return not_impl_err!("the catalog does not show the text of the view {}", self.name);
        };
        let mut columns: Vec<&Column> = self.columns.iter().flatten().collect();
        columns.sort_by_key(|it| it.position);
        let comments = columns.iter().filter_map(|it| Some((it.name.to_lowercase(), it.comment.clone()?)));
        let numbered = |key: &str| -> Vec<_> {
            (0..).map_while(|at| self.property(&format!("view.{key}.{at}"))).collect()
        };
        let setting = |name: &str| self.property(&format!("view.sqlConfig.spark.sql.{name}"));
        let mut namespace = numbered("catalogAndNamespace.part").into_iter();
        Ok(View {
            sql,
            catalog: namespace.next().unwrap_or(catalog.into()),
            schema: namespace.next().unwrap_or(schema.into()),
            columns: columns.iter().map(|it| it.name.clone()).collect(),
            double_quotes_name: setting("ansi.doubleQuotedIdentifiers").is_some_and(|it| it == "true"),
            comment: self.comment.clone(),
            column_comments: comments.collect(),
            properties: self
                .properties
                .iter()
                .flatten()
                .filter_map(|(key, value)| Some((key.clone(), value.clone()?)))
                .collect(),
            owner: None,
            origin: Some(Box::new(Origin {
                holder: holder.into(),
                outputs: numbered("query.out.col"),
                zone: setting("session.timeZone"),
            })),
        })
    }

    fn property(&self, key: &str) -> Option<String> {
        self.properties.as_ref()?.get(key)?.clone()
    }
}

/// The columns of a new table, as the server takes them.
pub(super) fn columns_of(layout: &Layout) -> Vec<Value> {
    let describe = |(at, column): (usize, &weir_delta::Column)| {
        let word = match &column.kind {
            kind if kind.is_text() => "string",
            Type::Primitive(name) if name == "integer" => "int",
            Type::Primitive(name) if name == "void" => "null",
            Type::Primitive(name) => name.split('(').next().unwrap_or(name),
            Type::Nested(nested) => match **nested {
                Nested::Struct { .. } => "struct",
                Nested::Array { .. } => "array",
                Nested::Map { .. } => "map",
            },
        };
        let text = column.kind.to_string();
        let digits = text.strip_prefix("decimal(").and_then(|it| it.strip_suffix(')')?.split_once(','));
        let (precision, scale) = digits.map(|it| (it.0.parse::<u8>().ok(), it.1.parse::<u8>().ok())).unzip();
        json!({
            "name": column.name,
            "position": at,
            "type_name": word.to_uppercase(),
            "type_text": text,
            "type_json": json!(weir_delta::Column { kind: column.kind.without_lengths(), ..column.clone() }).to_string(),
            "type_precision": precision,
            "type_scale": scale,
            "nullable": column.nullable,
            "comment": column.metadata_str("comment"),
            "partition_index": layout.partitions.iter().position(|&it| it == at),
        })
    };
    layout.columns.iter().enumerate().map(describe).collect()
}
