//! `CONVERT TO DELTA`: a log for a folder of Parquet files, which stay as they are.

use std::collections::BTreeMap;

use datafusion::common::{Result, plan_err};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::ObjectMeta;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use weir_delta::{
    Action, Add, Column, Layout, Location, Metadata, NULL_FOLDER, Type, is_delta_table, merge_columns,
    normalized_partition_values, read_footer,
};
use weir_spark_sql::TableName;

use crate::answer::Reply;
use crate::context::Context;
use crate::write::{Target, commit_now};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'/').remove(b'=');

pub(super) async fn convert(
    context: &Context,
    name: &TableName,
    partitioned_by: &[Column],
    has_statistics: bool,
) -> Result<Reply> {
    let location = match context.resolver().qualified(name)? {
        None => context.lake().access().location(name.short())?,
        Some(it) => context
            .catalogs()
            .warehouse(it.catalog, "CONVERT TO DELTA")?
            .schema_location(it.schema)
            .await?
            .child(it.name)?,
    };
    context.lake().access().check_table(&location)?;
    if is_delta_table(&location).await? {
        return Ok(Reply::none());
    }
    let files = weir_formats::list(context.lake().access(), location.url().as_str(), &Default::default())
        .await?
        .files;
    let mut adds: Vec<Add> =
        files.iter().map(|file| add_of(&location, file, partitioned_by)).try_collect()?;
    if adds.is_empty() {
        return plan_err!("there is no Parquet file at {location}");
    }
    // Footers are read once for the columns and once for the statistics, since all of them may not
    // fit in memory.
    let footers = |adds: Vec<Add>| {
        let read = |add: Add| async { read_footer(&location, &add).await.map(|footer| (add, footer)) };
        stream::iter(adds).map(read).buffered(super::CONCURRENT_READS)
    };
    let (mut columns, mut each) = (Vec::new(), footers(adds.clone()));
    while let Some((add, footer)) = each.try_next().await? {
        let mut own = footer.columns()?;
        own.retain(|column| !partitioned_by.iter().any(|it| it.is_named(&column.name)));
        merge_columns(&mut columns, own.clone());
        if let Some((column, other)) = clash(&own, &columns) {
            return plan_err!(
                "the column {} is of type {} in {}, but {other} in another file",
                column.name,
                column.kind,
                add.path
            );
        }
    }
    let mut metadata = Metadata {
        partition_columns: partitioned_by.iter().map(|it| it.name.clone()).collect(),
        ..Metadata::default()
    };
    let columns = [&columns, partitioned_by].concat();
    let store = if Layout::needs_mapping(&columns) { Layout::store_mapped } else { Layout::store };
    store(columns, &mut metadata)?;
    let target = Target::define(&name.to_string(), &location, None, metadata, &[])?;
    for add in &mut adds {
        add.partition_values = normalized_partition_values(&target.layout, add)?;
        let is_null = |column: &&Column| add.partition_values.get(&column.name).is_none_or(Option::is_none);
        if let Some(column) = partitioned_by.iter().filter(|column| !column.nullable).find(is_null) {
            return plan_err!("{} breaks the NOT NULL constraint on {}", add.path, column.name);
        }
    }
    if has_statistics {
        let described = footers(adds).map(|read| {
            read.and_then(|(add, footer)| {
                Ok(Add {
                    stats: Some(footer.statistics(&target.layout, &target.metadata.configuration)?),
                    ..add
                })
            })
        });
        adds = described.try_collect().await?;
    }
    let mut transaction = target.transaction("CONVERT")?;
    transaction.metrics.insert("numConvertedFiles", adds.len() as u64);
    transaction.actions.extend(adds.into_iter().map(Action::Add));
    let _committing = context.activity().commit_lock.lock().await;
    commit_now(context, transaction).await.map(|_| Reply::none())
}

fn add_of(table: &Location, file: &ObjectMeta, partitioned_by: &[Column]) -> Result<Add> {
    let relative = file
        .location
        .prefix_match(table.root())
        .into_iter()
        .flatten()
        .map(|part| part.as_ref().to_owned())
        .collect_vec();
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let given = relative.iter().rev().skip(1).rev().filter_map(|part| part.split_once('=')).collect_vec();
    if given.len() != partitioned_by.len()
        || !given.iter().zip(partitioned_by).all(|((name, _), column)| column.is_named(&decoded(name)))
    {
        let names = given.iter().map(|it| it.0).join(", ");
        return plan_err!(
            "{} lies in the partition columns ({names}); PARTITIONED BY must give just these, with their types",
            relative.join("/")
        );
    }
    let value = |text: &str| (text != NULL_FOLDER).then(|| decoded(text));
    let partition_values: BTreeMap<_, _> = partitioned_by
        .iter()
        .zip(given)
        .map(|(column, (_, text))| (column.name.clone(), value(text)))
        .collect();
    Ok(Add {
        path: utf8_percent_encode(&relative.join("/"), ESCAPED).to_string(),
        partition_values,
        size: file.size,
        modification_time: file.last_modified.timestamp_millis(),
        data_change: true,
        ..Add::default()
    })
}

/// A column or a field of `own` that has another type in `merged`, and that type.
fn clash<'a>(own: &'a [Column], merged: &'a [Column]) -> Option<(&'a Column, &'a Type)> {
    own.iter().find_map(|column| match &merged.iter().find(|it| it.is_named(&column.name))?.kind {
        other if *other == column.kind => None,
        other if other.fields().is_empty() || column.kind.fields().is_empty() => Some((column, other)),
        other => clash(column.kind.fields(), other.fields()),
    })
}
