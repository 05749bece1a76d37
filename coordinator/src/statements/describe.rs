//! `DESCRIBE`, and the facts of one table.

use datafusion::common::Result;
use datafusion::sql::sqlparser::ast::Query;
use itertools::Itertools;
use serde_json::{Value, json};
use weir_catalog::Entry;
use weir_delta::{Column, Nested, Type};
use weir_spark_sql::{Binder, Description, TableName};

use super::definition::key_sql;
use crate::answer::Reply;
use crate::context::Context;
use crate::resolver::{clustering_names, shown_type};

const COLUMNS: [&str; 3] = ["col_name", "data_type", "comment"];

pub(super) async fn describe(context: &Context, name: &TableName, kind: Description) -> Result<Reply> {
    match kind {
        Description::Columns | Description::Extended => {
            columns(context, name, kind == Description::Extended).await
        }
        Description::Detail => context.resolver().detail(name).await,
        Description::History { limit } => context.resolver().history(name, limit).await,
    }
}

pub(super) async fn query(context: &Context, binder: Binder<'_>, query: &Query) -> Result<Reply> {
    let bound = binder.query(query.clone()).await?;
    let plan = context.planner().analyze(bound.plan)?;
    let kinds = plan.schema().fields().iter().map(|field| shown_type(field.data_type()).to_string());
    Reply::texts(&COLUMNS, bound.names.iter().zip(kinds).map(|(name, kind)| json!([name, kind, null])))
}

async fn columns(context: &Context, name: &TableName, is_extended: bool) -> Result<Reply> {
    let (columns, entry) = (context.resolver().columns(name).await?, context.resolver().entry(name).await?);
    let row = |column: &Column| json!([column.name, column.kind.to_string(), column.metadata_str("comment")]);
    let mut sections: Vec<(&str, Vec<Value>)> = Vec::new();
    if let Entry::Table { snapshot, .. } = &entry {
        let clustering = clustering_names(snapshot)?.into_iter().map(|name| json!([name, "", ""]));
        sections.push((
            "# Partition Information",
            snapshot.layout.partitions.iter().map(|&at| row(&columns[at])).collect(),
        ));
        sections.push(("# Clustering Information", clustering.collect()));
    }
    if is_extended {
        let facts = [("Name", name.to_string())].into_iter().chain(facts(&entry));
        let defaults =
            columns.iter().filter_map(|it| Some(json!([it.name, it.kind.to_string(), it.default_value()?])));
        sections.push((
            "# Detailed Table Information",
            facts.map(|(fact, value)| json!([fact, value, ""])).collect(),
        ));
        sections.push(("# Column Default Values", defaults.collect()));
        if let Entry::Table { snapshot, .. } = &entry {
            let keys = context.resolver().keys(name, snapshot).await;
            sections.push((
                "# Constraints",
                keys.iter().map(|key| json!([key.name, key_sql(key), ""])).collect(),
            ));
        }
    }
    let sections = sections.into_iter().filter(|it| !it.1.is_empty());
    let sections = sections.flat_map(|(title, lines)| [json!([title, "", ""])].into_iter().chain(lines));
    Reply::texts(&COLUMNS, columns.iter().map(row).chain(sections))
}

fn facts(entry: &Entry) -> Vec<(&'static str, String)> {
    let listed = |pairs: Vec<(&str, &str)>| {
        format!("[{}]", pairs.iter().map(|(key, value)| format!("{key}={value}")).join(","))
    };
    match entry {
        Entry::View(view) => vec![
            ("Type", "VIEW".into()),
            ("View Text", view.sql.clone()),
            ("Comment", view.comment.clone().unwrap_or_default()),
            (
                "Table Properties",
                listed(view.properties.iter().map(|(key, value)| (&**key, &**value)).collect()),
            ),
        ],
        Entry::Table { snapshot, is_external } => vec![
            ("Type", if *is_external { "EXTERNAL" } else { "MANAGED" }.into()),
            ("Comment", snapshot.metadata.description.clone().unwrap_or_default()),
            ("Location", snapshot.location.to_string()),
            ("Provider", "delta".into()),
            ("Table Properties", listed(snapshot.metadata.configuration.iter().collect())),
        ],
    }
}

/// The text that `SHOW TABLE EXTENDED` has for a table. Tools parse it, so it has Spark's layout.
pub(super) async fn information(context: &Context, name: &TableName) -> String {
    let mut lines = Vec::new();
    if let TableName::Named { catalog: Some(catalog), schema: Some(schema), .. } = name {
        lines.extend([("Catalog", catalog.clone()), ("Database", schema.clone())]);
    }
    lines.push(("Table", name.short().into()));
    // One that cannot be read is still listed.
    if let Ok(entry) = context.resolver().entry(name).await {
        lines.extend(facts(&entry).into_iter().filter(|it| !it.1.is_empty()));
        if let Entry::Table { snapshot, .. } = entry {
            lines.push(("Statistics", format!("{} bytes", snapshot.files.bytes())));
            let partitions =
                snapshot.metadata.partition_columns.iter().map(|name| format!("`{name}`")).join(", ");
            lines.extend((!partitions.is_empty()).then(|| ("Partition Columns", format!("[{partitions}]"))));
        }
    }
    if let Ok(fields) = context.resolver().columns(name).await {
        lines.push(("Schema", format!("root\n{}", tree(&Nested::Struct { fields }.into(), " |"))));
    }
    lines.iter().map(|(fact, value)| format!("{fact}: {value}\n")).collect()
}

/// What lies within `kind`, as Spark's `printSchema` draws it.
fn tree(kind: &Type, indent: &str) -> String {
    let line = |(name, inner, is_nullable): (&str, &Type, bool)| {
        let word = match inner {
            Type::Primitive(word) => word,
            Type::Nested(nested) => match **nested {
                Nested::Struct { .. } => "struct",
                Nested::Array { .. } => "array",
                Nested::Map { .. } => "map",
            },
        };
        let nulls = match (kind.nested(), name) {
            (Some(Nested::Array { .. }), _) => format!(" (containsNull = {is_nullable})"),
            (Some(Nested::Map { .. }), "key") => String::new(),
            (Some(Nested::Map { .. }), _) => format!(" (valueContainsNull = {is_nullable})"),
            _ => format!(" (nullable = {is_nullable})"),
        };
        format!("{indent}-- {name}: {word}{nulls}\n{}", tree(inner, &format!("{indent}    |")))
    };
    kind.children().map(line).collect()
}
