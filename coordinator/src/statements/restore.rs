//! `RESTORE`: a new version with the files and the definition of an old one.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::Expr;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::ObjectStoreExt;
use serde_json::json;
use weir_delta::{Action, Add, FileKey, Identity, Layout, Ownership, PruningPredicate, Snapshot};
use weir_index::Occasion;
use weir_spark_sql::{Binder, TableName};

use crate::answer::Reply;
use crate::context::Context;
use crate::indexes;
use crate::resolver::time_travel;
use crate::write::{Target, commit_now};

/// The columns of the result, and the same metrics' names in the log.
const METRICS: [(&str, &str); 6] = [
    ("table_size_after_restore", "tableSizeAfterRestore"),
    ("num_of_files_after_restore", "numOfFilesAfterRestore"),
    ("num_removed_files", "numRemovedFiles"),
    ("num_restored_files", "numRestoredFiles"),
    ("removed_files_size", "removedFilesSize"),
    ("restored_files_size", "restoredFilesSize"),
];

pub(super) async fn restore(
    context: &Context,
    binder: Binder<'_>,
    name: &TableName,
    (key, value): &(String, Box<Expr>),
) -> Result<Reply> {
    let (now, latest) = Target::open(context, name).await?;
    now.check_removable()?;
    if let Ownership::Catalog(..) = latest.location.ownership() {
        return not_impl_err!("RESTORE of a managed table; do it through its catalog");
    }
    let old = time_travel(&latest, binder.travel(key, *value.clone())?).await?;
    let (removed, restored) = (only_in(&latest, &old)?, only_in(&old, &latest)?);
    check_present(context, &old, &restored, "restored").await?;

    let (mut metadata, mut columns) = (old.metadata.clone(), old.layout.columns.clone());
    metadata.keep_permanent_properties(&latest.metadata);
    for column in &mut columns {
        let is_same = |later: &&weir_delta::Column| {
            later.physical_name(latest.layout.mapping) == column.physical_name(old.layout.mapping)
        };
        if let Some(later) = latest.layout.columns.iter().find(is_same) {
            Identity::keep_high_water_mark(column, later);
        }
    }
    if columns != old.layout.columns {
        Layout::store(columns, &mut metadata)?;
    }
    let target = Target::define(
        &now.name,
        &now.location,
        Some(latest.clone()),
        metadata,
        &Target::of(&now.name, &old)?.cluster_by(),
    )?;
    target.check_clustering(Some(&latest))?;
    let bytes = |files: &[Add]| files.iter().map(|add| add.size).sum();
    let metrics = [
        old.files.bytes(),
        old.files.len() as u64,
        removed.len() as u64,
        restored.len() as u64,
        bytes(&removed),
        bytes(&restored),
    ];
    let mut transaction = target.transaction("RESTORE")?;
    transaction.parameters.insert("version", old.version.to_string());
    transaction.metrics.extend(METRICS.map(|it| it.1).into_iter().zip(metrics));
    transaction.reads.push(PruningPredicate::ALWAYS);
    transaction.actions.extend(removed.iter().map(|add| add.removal(true)));
    transaction.actions.extend(restored.into_iter().map(|add| Action::Add(Add { data_change: true, ..add })));
    let _committing = context.activity().commit_lock.lock().await;
    commit_now(context, transaction).await?;
    indexes::keep_up(context, &target.name, &latest, Occasion::Optimize).await;
    Reply::table(&METRICS.map(|it| (it.0, DataType::Int64)), [json!(metrics)])
}

/// The files of `these` that `others` lacks, or has with other rows deleted.
fn only_in(these: &Snapshot, others: &Snapshot) -> Result<Vec<Add>> {
    let known = (0..others.files.len())
        .map(|file| others.files.add_without_stats(file).map(|add| FileKey::of(&others.location, &add)));
    let known: HashSet<_> = known.try_collect()?;
    let is_new = |add: &Add| !known.contains(&FileKey::of(&these.location, add));
    (0..these.files.len()).map(|file| these.files.add(file)).filter_ok(is_new).collect()
}

/// Refuses files of an `old` version that are gone. `done` is what was to happen to that version.
pub(super) async fn check_present(
    context: &Context,
    old: &Snapshot,
    files: &[Add],
    done: &str,
) -> Result<()> {
    let check = |at: usize| async move {
        context.lake().access().check_file(&old.location, &files[at])?;
        for file in files[at].urls(&old.location)? {
            let (store, path) = old.location.file(file.as_str())?;
            match store.head(&path).await {
                Err(object_store::Error::NotFound { .. }) => {
                    return plan_err!(
                        "version {} cannot be {done}: its file {file} is missing, as after VACUUM",
                        old.version
                    );
                }
                other => other?,
            };
        }
        Ok(())
    };
    stream::iter(0..files.len()).map(check).buffered(super::CONCURRENT_READS).try_collect().await
}
