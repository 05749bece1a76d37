//! `SHOW CREATE TABLE`: the statement that makes a table or a view again.

use datafusion::common::Result;
use itertools::Itertools;
use weir_catalog::{Entry, View};
use weir_delta::{Column, Identity, Nested, Snapshot, TableKey, Type, keys};
use weir_spark_sql::{TableName, quoted, string_literal};

use crate::context::Context;

pub(super) async fn of(context: &Context, name: &TableName) -> Result<String> {
    let is_temporary = context.resolver().is_temporary_view(name);
    let full = match context.resolver().qualified(name)? {
        Some(it) if !is_temporary => context.resolver().name_of(it.catalog, it.schema, it.name),
        _ => name.clone(),
    };
    let lines = match context.resolver().entry(name).await? {
        Entry::View(view) => {
            let names =
                context.resolver().columns(name).await.unwrap_or_default().into_iter().map(|it| it.name);
            of_view(
                &full,
                context.resolver().scope().catalog,
                is_temporary,
                &view,
                if view.columns.is_empty() { names.collect() } else { view.columns.clone() },
            )
        }
        Entry::Table { snapshot, is_external } => {
            let has_location = is_external && !matches!(name, TableName::Path(_));
            of_table(&full, &snapshot, &context.resolver().keys(name, &snapshot).await, has_location)?
        }
    };
    Ok(lines.into_iter().flatten().map(|line| line + "\n").collect())
}

fn of_view(
    name: &TableName,
    session_catalog: &str,
    is_temporary: bool,
    view: &View,
    names: Vec<String>,
) -> Vec<Option<String>> {
    let column = |name: &String| {
        let words =
            [Some(identifier(name)), comment(view.column_comments.get(&name.to_lowercase()).map(|it| &**it))];
        words.into_iter().flatten().join(" ")
    };
    let has_list = !view.columns.is_empty() || !view.column_comments.is_empty();
    let list = block(names.iter().map(column).filter(|_| has_list)).unwrap_or_default();
    let is_elsewhere = matches!(name, TableName::Named { schema: Some(own), .. } if own.to_lowercase() != view.schema.to_lowercase());
    let catalog = (view.catalog != session_catalog).then_some(&view.catalog);
    let schema = catalog.into_iter().chain([&view.schema]).map(|it| quoted(it)).join(".");
    // After that, a name without its catalog would be another.
    let name = &match name {
        TableName::Named { catalog: None, schema: Some(own), name } if catalog.is_some() => {
            TableName::within(Some(session_catalog), own, name)
        }
        other => other.clone(),
    };
    vec![
        Some(format!("CREATE {}VIEW {}{list}", if is_temporary { "TEMPORARY " } else { "" }, name.to_sql())),
        comment(view.comment.as_deref()),
        properties(view.properties.iter().map(|(key, value)| (&**key, &**value))),
        (is_elsewhere || catalog.is_some())
            .then(|| format!("-- To be run after USE {}", schema.escape_debug())),
        Some(format!("AS {}", view.sql)),
    ]
}

fn of_table(
    name: &TableName,
    table: &Snapshot,
    table_keys: &[TableKey],
    has_location: bool,
) -> Result<Vec<Option<String>>> {
    let Snapshot { layout, metadata, .. } = table;
    let declared = metadata.configuration.declared();
    let checks = declared.iter().filter_map(|(key, sql)| {
        Some(format!("CONSTRAINT {} CHECK ({sql})", identifier(key.strip_prefix(keys::CONSTRAINT)?)))
    });
    let table_keys =
        table_keys.iter().map(|key| format!("CONSTRAINT {} {}", identifier(&key.name), key_sql(key)));
    let elements = layout.columns.iter().map(|it| column(it, " ")).chain(table_keys).chain(checks);
    let partitions = layout.partitions.iter().map(|&at| identifier(&layout.columns[at].name)).join(", ");
    let path = |names: Vec<String>| names.iter().map(|name| identifier(name)).join(".");
    let clustering = table.clustering()?.iter().map(|it| path(layout.names_of(it))).join(", ");
    // Spark takes a default only where its feature is asked for.
    let has_defaults = layout.columns.iter().any(|column| column.default_value().is_some());
    let feature = has_defaults.then_some(("delta.feature.allowColumnDefaults", "supported"));
    Ok(vec![
        Some(format!("CREATE TABLE {}{}", name.to_sql(), block(elements).unwrap_or_default())),
        Some("USING delta".into()),
        (!partitions.is_empty()).then(|| format!("PARTITIONED BY ({partitions})")),
        (!clustering.is_empty()).then(|| format!("CLUSTER BY ({clustering})")),
        comment(metadata.description.as_deref()),
        has_location.then(|| format!("LOCATION {}", literal(&table.location.to_string()))),
        properties(declared.iter().filter(|it| !it.0.starts_with(keys::CONSTRAINT)).chain(feature).sorted()),
    ])
}

pub(super) fn key_sql(key: &TableKey) -> String {
    let list = |names: &[String]| names.iter().map(|name| identifier(name)).join(", ");
    match &key.parent {
        None => format!("PRIMARY KEY ({})", list(&key.columns)),
        Some(parent) => format!(
            "FOREIGN KEY ({}) REFERENCES {} ({})",
            list(&key.columns),
            TableName::within(None, &parent.schema, &parent.table).to_sql(),
            list(&parent.columns)
        ),
    }
}

/// `separator` stands between the name and the type.
fn column(column: &Column, separator: &str) -> String {
    let identity = Identity::of(column).map(|Identity { start, step, allows_explicit_insert, .. }| {
        let when = if allows_explicit_insert { "BY DEFAULT" } else { "ALWAYS" };
        format!("GENERATED {when} AS IDENTITY (START WITH {start} INCREMENT BY {step})")
    });
    let words = [
        Some(format!("{}{separator}{}", identifier(&column.name), type_sql(&column.kind))),
        (!column.nullable).then(|| "NOT NULL".into()),
        column.generation().map(|sql| format!("GENERATED ALWAYS AS ({sql})")),
        identity,
        column.default_value().map(|sql| format!("DEFAULT {sql}")),
        comment(column.metadata_str("comment")),
    ];
    words.into_iter().flatten().join(" ")
}

fn type_sql(kind: &Type) -> String {
    match kind.nested() {
        None => kind.to_string().to_uppercase(),
        Some(Nested::Struct { fields }) => {
            format!("STRUCT<{}>", fields.iter().map(|it| column(it, ": ")).join(", "))
        }
        Some(Nested::Array { element_type, .. }) => format!("ARRAY<{}>", type_sql(element_type)),
        Some(Nested::Map { key_type, value_type, .. }) => {
            format!("MAP<{}, {}>", type_sql(key_type), type_sql(value_type))
        }
    }
}

/// A name that cannot be taken for the start of a constraint either.
fn identifier(name: &str) -> String {
    let is_keyword = ["constraint", "primary", "foreign", "unique"].contains(&&*name.to_lowercase());
    if is_keyword { format!("`{name}`") } else { quoted(name) }
}

/// A string in which no variable is filled in.
fn literal(text: &str) -> String {
    string_literal(text).replace("${", "\\${")
}

fn comment(text: Option<&str>) -> Option<String> {
    text.map(|text| format!("COMMENT {}", literal(text)))
}

fn properties<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Option<String> {
    block(pairs.map(|(key, value)| format!("{} = {}", literal(key), literal(value))))
        .map(|list| format!("TBLPROPERTIES{list}"))
}

/// A list in brackets with an item on each line, unless it has none.
fn block(mut items: impl Iterator<Item = String>) -> Option<String> {
    Some(items.join(",\n  ")).filter(|list| !list.is_empty()).map(|list| format!(" (\n  {list})"))
}
