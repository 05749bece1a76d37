//! `OPTIMIZE`, `REORG` and `VACUUM`.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{DataType, Field};
use datafusion::common::{DFSchema, Result, plan_err};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde_json::json;
use weir_catalog::no_table_at;
use weir_delta::{PruningPredicate, Snapshot, ZoneMaps, keys, read_footer, unreferenced_files};
use weir_error::ErrorClass;
use weir_index::Occasion;
use weir_spark_sql::{Binder, Optimize, TableName};

use crate::answer::Reply;
use crate::context::Context;
use crate::indexes;
use crate::settings::Setting;
use crate::write::{Compaction, CompactionSummary, Target, commit_now};

/// A run in several batches may leave a small file in each, which a further round merges.
const MAX_ROUNDS: usize = 3;
/// Further rounds for files that were lost to other commits. From the second on, each takes fewer at a time.
const MAX_RETRIES: usize = 4;
const NO_VORDER: &str = "Weir does not V-Order: the files were compacted without it.";

pub(super) async fn optimize(context: &Context, binder: Binder<'_>, statement: &Optimize) -> Result<Reply> {
    let (mut target, mut snapshot) = Target::open(context, &statement.table).await?;
    snapshot.check_upkeep(if statement.purge { "REORG" } else { "OPTIMIZE" })?;
    if !target.clustering.is_empty() && !statement.zorder_by.is_empty() {
        return plan_err!(
            "{} is clustered, so it takes no ZORDER BY; use ALTER TABLE .. CLUSTER BY",
            target.name
        );
    }
    let zorder_by = target.ordering_columns("ZORDER BY", &statement.zorder_by)?;
    let pruning = partition_pruning(context, &binder, statement, &snapshot)?;
    let is_adaptive = context.settings().is_on(Setting::Adaptive)
        || target.metadata.configuration.get(keys::ADAPTIVE_TARGET).is_some();
    if is_adaptive && target.update_adaptive_target(context.settings(), snapshot.files.bytes())? {
        commit_now(context, target.transaction("SET TBLPROPERTIES")?).await?;
        (target, snapshot) = reopen(context, &target).await?;
    }
    let names =
        |paths: &[Vec<String>]| json!(paths.iter().map(|path| path.join(".")).collect_vec()).to_string();
    let mut compaction = Compaction {
        sizes: target.sizes(context.settings(), Setting::OptimizeTarget, Some(Setting::OptimizeMinimum))?,
        cluster_by: [zorder_by, target.clustering.clone()].concat(),
        is_full: statement.full,
        is_auto: false,
        is_purge: statement.purge,
        max_files: None,
        parameters: [
            (
                "predicate",
                json!(statement.predicate.iter().map(ToString::to_string).collect_vec()).to_string(),
            ),
            ("zOrderBy", names(&statement.zorder_by)),
            ("clusterBy", names(&target.cluster_by())),
        ]
        .into(),
    };
    let chosen = |snapshot: &Snapshot| pruning.prune(&*snapshot.files).set_indices().collect_vec();
    let definition = target.metadata.clone();
    let considered = chosen(&snapshot).len();
    let files = if statement.purge {
        unpurged(context, &snapshot, chosen(&snapshot)).await?
    } else {
        chosen(&snapshot)
    };
    let mut summary = compaction.compact(context, &target, &snapshot, files).await?;
    if statement.purge && summary.lost > 0 {
        return Err(ErrorClass::Conflict
            .error("conflict with a concurrent commit, which removed a file that was being purged"));
    }
    let skipped = considered - summary.removed.len() - summary.lost;
    let (mut batches, mut lost, mut rounds, mut retries) = (summary.batches, summary.lost, 1, 0);
    // What `FULL` has rewritten it would rewrite again.
    compaction.is_full &= summary.removed.is_empty();
    loop {
        if statement.purge {
            break;
        } else if lost > 0 && retries < MAX_RETRIES {
            context.activity().take_turn().await;
            compaction.max_files = (retries > 0).then(|| (compaction.max_files.unwrap_or(lost) / 4).max(2));
            retries += 1;
        } else if batches > 1 && rounds < MAX_ROUNDS && compaction.max_files.is_none() {
            rounds += 1;
        } else {
            break;
        }
        (target, snapshot) = reopen(context, &target).await?;
        if target.metadata != definition {
            break;
        }
        let more = compaction.compact(context, &target, &snapshot, chosen(&snapshot)).await?;
        (batches, lost) = (more.batches, more.lost);
        compaction.is_full &= more.removed.is_empty();
        summary.added.extend(more.added);
        summary.removed.extend(more.removed);
        summary.bins += more.bins;
        summary.batches += more.batches;
    }
    let occasion = if statement.purge { Occasion::Erase } else { Occasion::Optimize };
    indexes::keep_up(context, &target.name, &snapshot, occasion).await;
    metrics(&target, &summary, considered, skipped, statement.vorder.then_some(NO_VORDER))
}

/// Those of `files` that still hold deleted rows or dropped columns.
async fn unpurged(context: &Context, snapshot: &Snapshot, files: Vec<usize>) -> Result<Vec<usize>> {
    let layout = &snapshot.layout.with_tracked(&snapshot.metadata);
    let check = |file: usize| async move {
        let add = snapshot.files.add_without_stats(file)?;
        context.lake().access().check_file(&snapshot.location, &add)?;
        let is_due = add.deleted_rows() > 0
            || (snapshot.metadata.configuration.maps_columns()
                && read_footer(&snapshot.location, &add).await?.holds_dropped(layout));
        Ok(is_due.then_some(file))
    };
    stream::iter(files)
        .map(check)
        .buffered(super::CONCURRENT_READS)
        .try_filter_map(futures::future::ok)
        .try_collect()
        .await
}

async fn reopen(context: &Context, target: &Target) -> Result<(Target, Arc<Snapshot>)> {
    let snapshot = context
        .lake()
        .latest(&target.location)
        .await?
        .ok_or_else(|| no_table_at(&target.location))?
        .in_zone(context.zone());
    Ok((Target::of(&target.name, &snapshot)?, snapshot))
}

fn partition_pruning(
    context: &Context,
    binder: &Binder,
    statement: &Optimize,
    snapshot: &Snapshot,
) -> Result<PruningPredicate> {
    let Some(predicate) = &statement.predicate else { return Ok(PruningPredicate::ALWAYS) };
    let schema = DFSchema::try_from(snapshot.layout.schema(context.zone())?)?;
    let predicate = binder.expression(predicate.clone(), &schema, &snapshot.layout)?;
    for column in predicate.column_refs() {
        if snapshot.files.constant(snapshot.layout.find(&column.name)?).is_none() {
            return plan_err!(
                "the WHERE of OPTIMIZE takes only partition columns, and {} is not one",
                column.name
            );
        }
    }
    Ok(PruningPredicate::may_hold(&context.planner().physical_expr(predicate, &schema)?, schema.inner()))
}

fn metrics(
    target: &Target,
    summary: &CompactionSummary,
    considered: usize,
    skipped: usize,
    note: Option<&str>,
) -> Result<Reply> {
    let count = |name: &str| Field::new(name, DataType::Int64, true);
    let sizes = |name: &str| {
        let fields = vec![
            count("min"),
            count("max"),
            Field::new("avg", DataType::Float64, true),
            count("totalFiles"),
            count("totalSize"),
        ];
        Field::new_struct(name, fields, true)
    };
    let describe = |sizes: &[u64]| {
        let total: u64 = sizes.iter().sum();
        let average = total as f64 / sizes.len().max(1) as f64;
        json!({"min": sizes.iter().min(), "max": sizes.iter().max(), "avg": average, "totalFiles": sizes.len(), "totalSize": total})
    };
    let (fields, values): (Vec<_>, Vec<_>) = [
        (count("numFilesAdded"), json!(summary.added.len())),
        (count("numFilesRemoved"), json!(summary.removed.len())),
        (sizes("filesAdded"), describe(&summary.added)),
        (sizes("filesRemoved"), describe(&summary.removed)),
        (count("partitionsOptimized"), json!(summary.partitions)),
        (count("numBins"), json!(summary.bins)),
        (count("numBatches"), json!(summary.batches)),
        (count("totalConsideredFiles"), json!(considered)),
        (count("totalFilesSkipped"), json!(skipped)),
    ]
    .into_iter()
    .unzip();
    let values = serde_json::Value::from_iter(fields.iter().map(Field::name).zip(values));
    let mut columns = vec![("path", DataType::Utf8), ("metrics", DataType::Struct(fields.into()))];
    columns.extend(note.map(|_| ("note", DataType::Utf8)));
    Reply::table(&columns, [json!([target.location.to_string(), values, note])])
}

pub(super) async fn vacuum(
    context: &Context,
    name: &TableName,
    hours: Option<f64>,
    dry_run: bool,
) -> Result<Reply> {
    let (target, snapshot) = Target::open(context, name).await?;
    snapshot.check_upkeep("VACUUM")?;
    let own = target.metadata.configuration.file_retention()?;
    let retention = hours.map_or(own, |hours| Duration::from_secs_f64(hours * 3600.0));
    if retention < own && context.settings().is_on(Setting::RetentionCheck) {
        return plan_err!(
            "{name} keeps removed files for {} hours, and running statements may need them. To delete them sooner, \
             set spark.databricks.delta.retentionDurationCheck.enabled = false",
            own.as_secs_f64() / 3600.0
        );
    }
    context.activity().set_step("listing files".into());
    let mut files = unreferenced_files(&snapshot, retention).await?;
    // By name, since a clone may reach the folder by another path.
    let mut borrowed = HashSet::new();
    for url in context.catalogs().borrowers(&target.location).await?.into_iter().flat_map(|it| it.files) {
        borrowed.extend(target.location.file(url.as_str())?.1.filename().map(str::to_owned));
    }
    files.retain(|file| !file.filename().is_some_and(|name| borrowed.contains(name)));
    if dry_run {
        let root = target.location.root().as_ref().len();
        return dry_run_reply(
            files.iter().sorted().map(|file| format!("{}{}", target.location, &file.as_ref()[root..])),
        );
    }
    let count = files.len();
    context.activity().set_step(format!("deleting {count} files"));
    target.location.storage().delete(files).await?;
    indexes::vacuum(context, &target.name, &snapshot, retention).await?;
    // Listing uploads takes a permission of its own, which a catalog never grants.
    if target.location.lease().is_none()
        && let Err(error) =
            target.location.storage().remove_unfinished(target.location.root(), retention).await
    {
        tracing::warn!(
            table = target.name,
            error = weir_error::public_text(&error),
            "unfinished uploads could not be removed"
        );
    }
    Reply::table(
        &[("path", DataType::Utf8), ("num_deleted_files", DataType::Int64)],
        [json!([target.location.to_string(), count])],
    )
}

pub(super) fn dry_run_reply(paths: impl IntoIterator<Item = String>) -> Result<Reply> {
    Reply::texts(&["path"], paths.into_iter().map(|path| json!([path])))
}
