//! `table_changes`: a table's change data feed.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use weir_catalog::Entry;
use weir_delta::{
    Add, ChangeFeed, ChangedRows, Column, FEED_COLUMNS, Layout, Location, Snapshot, changes, history,
};
use weir_planner::{DeltaTable, SelectedFile};
use weir_proto::split::Rows;
use weir_spark_sql::{BoundQuery, NameScope, Relation, parse_table_name};

use super::NameResolver;

pub(super) async fn table_changes(
    resolver: &NameResolver,
    arguments: &[(Option<String>, ScalarValue)],
    scope: NameScope<'_>,
) -> Result<Relation> {
    let (name, start, end) = match arguments {
        [(_, name), (_, start), rest @ ..] if rest.len() < 2 => {
            (name.to_string(), start, rest.first().map(|it| &it.1))
        }
        _ => {
            return plan_err!(
                "table_changes takes a table's name, a first version or time, and perhaps a last"
            );
        }
    };
    let Entry::Table { snapshot, .. } = resolver.entry_in(&parse_table_name(&name)?, scope).await? else {
        return plan_err!("{name} is a view, which has no changes");
    };
    let first = version_of(resolver, &snapshot, start, true).await?;
    let last = match end {
        Some(end) => version_of(resolver, &snapshot, end, false).await?,
        None => snapshot.version,
    };
    if first > last.min(snapshot.version) {
        return plan_err!(
            "there are no changes from version {first} to {last}: the newest version is {}",
            snapshot.version
        );
    }
    let allow = |add: &Add| resolver.catalogs.lake().access().check_file(&snapshot.location, add);
    let ChangeFeed { layout, files } = changes(&snapshot, first..=last.min(snapshot.version), &allow).await?;
    let (unlabelled, labelled) = files.into_iter().partition(|it| it.kind.is_some());
    let [unlabelled, labelled] = [(unlabelled, &FEED_COLUMNS[..]), (labelled, &FEED_COLUMNS[1..])]
        .map(|(files, constants)| scan(resolver, &name, &snapshot.location, &layout, files, constants));
    let names =
        layout.columns.iter().map(|it| it.name.as_str()).chain(FEED_COLUMNS).map(Into::into).collect();
    Relation::of_plan(BoundQuery {
        plan: LogicalPlanBuilder::from(unlabelled?).union(labelled?)?.build()?,
        names,
    })
}

/// A time stands for the first commit from then on if `is_start`, and else for the last until then.
async fn version_of(
    resolver: &NameResolver,
    latest: &Snapshot,
    value: &ScalarValue,
    is_start: bool,
) -> Result<u64> {
    let moment = DataType::Timestamp(TimeUnit::Microsecond, Some(resolver.zone().into()));
    let micros =
        match value.cast_to(if value.data_type().is_integer() { &DataType::UInt64 } else { &moment })? {
            ScalarValue::UInt64(Some(version)) => return Ok(version),
            ScalarValue::TimestampMicrosecond(Some(micros), _) => micros,
            _ => return plan_err!("table_changes cannot take NULL"),
        };
    let (commits, millis) = (history(latest, usize::MAX).await?, micros.div_euclid(1000));
    match if is_start {
        commits.iter().rfind(|it| it.timestamp >= millis)
    } else {
        commits.iter().find(|it| it.timestamp <= millis)
    } {
        Some(commit) => Ok(commit.version),
        None => {
            plan_err!("the table has no commit at or {} that time", if is_start { "after" } else { "before" })
        }
    }
}

/// Reads `files` as a table with the feed's columns, of which `constants` are partition columns.
fn scan(
    resolver: &NameResolver,
    name: &str,
    table: &Location,
    layout: &Layout,
    files: Vec<ChangedRows>,
    constants: &[&str],
) -> Result<LogicalPlan> {
    let mut layout = layout.clone();
    // A row may be older than a `NOT NULL`, and the optimizer would then fold `IS NULL` to false.
    for column in &mut layout.columns {
        column.nullable = true;
    }
    let kinds =
        [DataType::Utf8, DataType::Int64, DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))];
    for (name, kind) in FEED_COLUMNS.into_iter().zip(kinds) {
        if constants.contains(&name) {
            layout.partitions.push(layout.columns.len());
        }
        layout.columns.push(Column::new(name, &kind)?);
    }
    let (mut adds, mut selected_files) = (Vec::new(), Vec::new());
    for ChangedRows { mut file, kind, rows, version, timestamp } in files {
        let time = chrono::DateTime::from_timestamp_millis(timestamp).map(|it| it.to_rfc3339());
        file.partition_values.extend(FEED_COLUMNS.map(String::from).into_iter().zip([
            kind.map(Into::into),
            Some(version.to_string()),
            time,
        ]));
        let rows = rows.map(|rows| SelectedFile::encode(&rows).map(Rows::Only)).transpose()?;
        selected_files.push(SelectedFile { file: adds.len(), bin: 0, rows });
        adds.push(file);
    }
    let snapshot = Arc::new(Snapshot::unlogged(table, &Arc::new(layout), resolver.zone(), &adds)?);
    Ok(Relation::from(DeltaTable::new(name, &snapshot, resolver.zone())?.with_files(selected_files))
        .scan()?
        .plan)
}
