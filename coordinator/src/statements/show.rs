//! `SHOW`.

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::{cast, take};
use arrow::datatypes::DataType::{Boolean, Utf8};
use datafusion::common::{Result, ScalarValue, exec_err, plan_err};
use datafusion::sql::sqlparser::ast::Expr;
use itertools::Itertools;
use serde_json::json;
use weir_catalog::Entry;
use weir_delta::{Properties, Snapshot, ZoneMaps};
use weir_spark_functions::reference;
use weir_spark_sql::{Binder, SchemaName, Show, TableName};

use super::{definition, describe, functions};
use crate::activity::Monitor;
use crate::answer::Reply;
use crate::context::Context;

pub(super) async fn show(
    context: &Context,
    binder: Binder<'_>,
    monitor: &Monitor,
    what: &Show,
) -> Result<Reply> {
    match what {
        Show::Advice(table) => super::advice::show(context, monitor, table.as_ref()).await,
        Show::Indexes(table) => super::indexes::show(context, table).await,
        Show::Grants { user, on } => super::grants::show(context, user.as_deref(), on).await,
        Show::Query(query) => describe::query(context, binder, query).await,
        Show::Definition(table) => {
            Reply::texts(&["createtab_stmt"], [json!([definition::of(context, table).await?])])
        }
        Show::Partitions { table, values } => {
            partitions(context, &binder, &*context.resolver().snapshot(table).await?, values)
        }
        Show::Columns(table) => Reply::texts(
            &["col_name"],
            context.resolver().columns(table).await?.iter().map(|it| json!([it.name])),
        ),
        Show::TableFacts { schema, pattern } => {
            let mut rows = Vec::new();
            let catalog = context.resolver().schema(schema.as_ref())?.0.name();
            for (schema, name, is_temporary) in tables(context, schema, pattern, false).await? {
                let table = if is_temporary {
                    TableName::bare(&name)
                } else {
                    TableName::within(Some(catalog), schema, &name)
                };
                rows.push(json!([schema, name, is_temporary, describe::information(context, &table).await]));
            }
            Reply::table(
                &[("database", Utf8), ("tableName", Utf8), ("isTemporary", Boolean), ("information", Utf8)],
                rows,
            )
        }
        Show::Catalogs { pattern } => {
            let names = context.resolver().visible_catalogs().await?.into_iter().map(|it| it.name());
            Reply::texts(&["catalog"], names.filter(|name| is_like(name, pattern)).map(|name| json!([name])))
        }
        Show::Schemas { catalog, pattern } => {
            let names =
                context.resolver().visible_schemas(context.resolver().catalog(catalog.as_deref())?).await?;
            Reply::texts(
                &["databaseName"],
                names.iter().filter(|name| is_like(name, pattern)).map(|name| json!([name])),
            )
        }
        Show::Tables { schema, pattern, only_views } => {
            let columns = [
                ("database", Utf8),
                (if *only_views { "viewName" } else { "tableName" }, Utf8),
                ("isTemporary", Boolean),
            ];
            Reply::table(
                &columns,
                tables(context, schema, pattern, *only_views).await?.iter().map(|row| json!(row)),
            )
        }
        Show::Functions { schema, pattern, has_built_in, has_users } => {
            let mut all =
                if *has_users { functions::of_users(context, schema.as_ref()).await? } else { Vec::new() };
            all.extend(reference::names().filter(|_| *has_built_in).map(|it| (it.into(), it.into())));
            let shown = all.into_iter().filter(|it| is_like(&it.0, pattern)).map(|it| it.1);
            Reply::texts(&["function"], shown.sorted().map(|it| json!([it])))
        }
        Show::Function { name, is_extended } => {
            let lines = functions::describe(context, name, *is_extended).await?;
            Reply::texts(&["function_desc"], lines.into_iter().map(|it| json!([it])))
        }
        Show::Properties { table, key } => {
            let mut all = Properties::default();
            match context.resolver().entry(table).await? {
                Entry::View(view) => {
                    view.properties.into_iter().for_each(|(key, value)| all.insert(&key, value))
                }
                Entry::Table { snapshot, .. } => {
                    all = snapshot.metadata.configuration.clone();
                    all.insert("delta.minReaderVersion", snapshot.protocol.min_reader_version.to_string());
                    all.insert("delta.minWriterVersion", snapshot.protocol.min_writer_version.to_string());
                }
            }
            match key {
                Some(key) => Reply::texts(&["key", "value"], [json!([key, all.get(key)])]),
                None => Reply::texts(&["key", "value"], all.iter().map(|pair| json!(pair))),
            }
        }
    }
}

/// Spark's patterns: `*` for any text, and `|` between alternatives.
fn is_like(name: &str, pattern: &Option<String>) -> bool {
    let matches = |part: &str| {
        let pattern = part.trim().to_lowercase().split(['*', '%']).map(glob::Pattern::escape).join("*");
        glob::Pattern::new(&pattern).is_ok_and(|it| it.matches(&name.to_lowercase()))
    };
    pattern.as_ref().is_none_or(|pattern| pattern.split('|').any(matches))
}

/// The names in a schema and the temporary views: each after its schema, and with whether it is temporary.
async fn tables<'a>(
    context: &'a Context,
    schema: &'a Option<SchemaName>,
    pattern: &Option<String>,
    only_views: bool,
) -> Result<Vec<(&'a str, String, bool)>> {
    let (catalog, schema) = context.resolver().schema(schema.as_ref())?;
    let stored =
        context.resolver().visible_in(catalog, schema).await?.into_iter().filter(|it| it.1 || !only_views);
    let temporary = context.resolver().temporary_views().keys().sorted().map(|name| ("", name.clone(), true));
    Ok(stored
        .map(|it| (schema, it.0, false))
        .chain(temporary)
        .filter(|row| is_like(&row.1, pattern))
        .collect())
}

/// A row for each partition that has the `wanted` values, with a column for each partition column.
fn partitions(
    context: &Context,
    binder: &Binder,
    table: &Snapshot,
    wanted: &[(String, Option<Expr>)],
) -> Result<Reply> {
    let Snapshot { layout, files, .. } = table;
    if layout.partitions.is_empty() {
        return plan_err!("the table is not partitioned");
    }
    let mut fixed = Vec::new();
    for (name, value) in wanted {
        let at = layout.find(name)?;
        let (Some(place), column) = (layout.partitions.iter().position(|it| *it == at), &layout.columns[at])
        else {
            return plan_err!("{name} is not a partition column");
        };
        if let Some(value) = value {
            let value = binder.constant(value.clone(), Some(&column.query_type(context.zone())?))?;
            fixed.push((place, ScalarValue::try_from_array(&column.kind.padded(&value.to_array()?)?, 0)?));
        }
    }
    let is_same =
        |own: &ScalarValue, value: &ScalarValue| value.cast_to(&own.data_type()).is_ok_and(|it| it == *own);
    let chosen: UInt64Array = (0..files.len())
        .map(|file| (table.partition_of(file), file as u64))
        .unique_by(|it| it.0.clone())
        .filter(|(own, _)| {
            fixed.iter().all(|(place, value)| own.get(*place).is_some_and(|own| is_same(own, value)))
        })
        .sorted_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(std::cmp::Ordering::Equal))
        .map(|it| it.1)
        .collect();
    let mut columns: Vec<(&str, ArrayRef, bool)> = Vec::new();
    for (at, column) in layout.partitions.iter().map(|&at| (at, &layout.columns[at])) {
        let Some(values) = files.constant(at) else {
            return exec_err!(
                "the log has a value for the partition column {} that is no {}",
                column.name,
                column.kind
            );
        };
        let kind = if column.kind.is_text() { Utf8 } else { column.query_type(context.zone())? };
        columns.push((&column.name, cast(&take(&values, &chosen, None)?, &kind)?, true));
    }
    Ok(Reply { rows: RecordBatch::try_from_iter_with_nullable(columns)?, affected: 0 })
}
