//! `CLONE`: a table with the definition and the rows of one version of another, and a history of its own.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Result, not_impl_err, plan_err};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde_json::json;
use weir_delta::{
    Action, Add, FileKey, Location, Metadata, PruningPredicate, Snapshot, keys, read_deletion_vector,
    transactions, write_deletion_vectors,
};
use weir_proto::NewFile;
use weir_spark_sql::{Binder, CloneOf, CreateTable};

use super::copy::load_prefix;
use crate::answer::Reply;
use crate::context::Context;
use crate::resolver::time_travel;
use crate::write::Target;

/// The columns of the result, and the same metrics' names in the log.
const METRICS: [(&str, &str); 6] = [
    ("source_table_size", "sourceTableSize"),
    ("source_num_of_files", "sourceNumOfFiles"),
    ("num_removed_files", "numRemovedFiles"),
    ("num_copied_files", "numCopiedFiles"),
    ("removed_files_size", "removedFilesSize"),
    ("copied_files_size", "copiedFilesSize"),
];
/// Names the table and the file that a file is a copy of, so that the next deep clone need not copy it again.
const ORIGIN_TAG: &str = "weirClonedFrom";
const CONCURRENT_COPIES: usize = 8;
/// Deletion vectors that are in memory at once, and share a file.
const VECTORS_AT_ONCE: usize = 256;

/// `metadata` is that of a table at `location` without columns.
pub(super) async fn clone(
    context: &Context,
    binder: Binder<'_>,
    statement: &CreateTable,
    of: &CloneOf,
    location: &Location,
    base: Option<Arc<Snapshot>>,
    metadata: Metadata,
) -> Result<Reply> {
    let mut source = context.resolver().snapshot(&of.source).await?;
    if source.location.resolved()?.url() == location.resolved()?.url() {
        return plan_err!("{} cannot be cloned onto itself; RESTORE brings back an old version", of.source);
    }
    if of.is_shallow && (source.location.lease().is_some() || location.lease().is_some()) {
        return not_impl_err!(
            "SHALLOW CLONE to or from Unity Catalog, whose credentials hold for one table's folder; use DEEP CLONE"
        );
    }
    let newest = source.version;
    if let Some((key, value)) = &of.travel {
        source = time_travel(&source, binder.travel(key, *value.clone())?).await?;
    }
    let target = define(statement, &source, location, base.clone(), metadata)?;

    // The clone numbers its rows anew. Ids that the files hold are in columns whose names it does not know.
    let unnumbered = |file| {
        Ok(Add {
            data_change: true,
            base_row_id: None,
            default_row_commit_version: None,
            ..source.files.add(file)?
        })
    };
    let files: Vec<Add> = (0..source.files.len()).map(unnumbered).collect::<Result<_>>()?;
    files.iter().try_for_each(context.lake().access().file_checker(&source.location))?;
    if source.version < newest {
        super::restore::check_present(context, &source, &files, "cloned").await?;
    }
    let mut old: HashMap<FileKey, Add> = HashMap::new();
    for (base, file) in base.iter().flat_map(|base| (0..base.files.len()).map(move |file| (base, file))) {
        let add = base.files.add_without_stats(file)?;
        old.insert(FileKey::of(location, &add), add);
    }
    let mut transaction = target.transaction("CLONE")?;
    let (files, copied) = if of.is_shallow {
        let urls: Vec<_> = files.iter().map(|add| add.urls(&source.location)).flatten_ok().try_collect()?;
        context.catalogs().note_clone(location, &source.location, &urls).await?;
        (files.into_iter().map(|add| add.lent_to(&source.location, location)).try_collect()?, Vec::new())
    } else {
        let (theirs, own) = (load_prefix(&source.metadata), load_prefix(&target.metadata));
        for mut seen in transactions(&source).await? {
            seen.app_id =
                seen.app_id.strip_prefix(&theirs).map(|file| own.clone() + file).unwrap_or(seen.app_id);
            transaction.actions.push(Action::SetTransaction(seen));
        }
        copy_files(context, &source, files, location, &old).await?
    };

    for add in files {
        let is_there = old.remove(&FileKey::of(location, &add)).is_some_and(|old| {
            old.partition_values == add.partition_values
                && (old.base_row_id.is_some() || !target.protocol.has("rowTracking"))
        });
        transaction.actions.extend((!is_there).then_some(Action::Add(add)));
    }
    let removed = old.into_values().sorted_by(|a, b| a.path.cmp(&b.path)).collect_vec();
    transaction.actions.extend(removed.iter().map(|add| add.removal(true)));
    if !transaction.actions.iter().any(|action| matches!(action, Action::Metadata(_))) {
        transaction.actions.push(Action::Metadata(target.metadata.clone()));
    }
    transaction.reads.push(PruningPredicate::ALWAYS);
    transaction.parameters.extend([
        ("source", of.source.to_string()),
        ("sourceVersion", source.version.to_string()),
        ("isShallow", of.is_shallow.to_string()),
    ]);
    let metrics = [
        source.files.bytes(),
        source.files.len() as u64,
        removed.len() as u64,
        copied.len() as u64,
        removed.iter().map(|add| add.size).sum(),
        copied.iter().sum(),
    ];
    transaction.metrics.extend(METRICS.map(|it| it.1).into_iter().zip(metrics));
    target.commit(context, transaction).await?;
    Reply::table(&METRICS.map(|it| (it.0, DataType::Int64)), [json!(metrics)])
}

fn define(
    statement: &CreateTable,
    source: &Snapshot,
    location: &Location,
    base: Option<Arc<Snapshot>>,
    empty: Metadata,
) -> Result<Target> {
    let mut metadata = Metadata {
        schema_string: source.metadata.schema_string.clone(),
        partition_columns: source.metadata.partition_columns.clone(),
        configuration: source.metadata.configuration.declared(),
        ..empty.clone()
    };
    if let Some(last) = source.metadata.configuration.get(keys::MAX_COLUMN_ID) {
        metadata.configuration.insert(keys::MAX_COLUMN_ID, last.into());
    }
    metadata.keep_permanent_properties(&empty);
    source.protocol.ask_for(&mut metadata.configuration);
    for (key, value) in &statement.properties {
        metadata.configuration.set(key, value)?;
    }
    super::alter::keep_files_mapped(&source.layout, &mut metadata)?;
    let cluster_by = source.clustering()?.iter().map(|path| source.layout.names_of(path)).collect_vec();
    let target = Target::define(&statement.name.to_string(), location, base, metadata, &cluster_by)?;
    target.check_copy_of(source)?;
    if statement.properties.iter().any(|it| it.0.eq_ignore_ascii_case(keys::STATS_COLUMNS)) {
        target.check_stats_columns()?;
    }
    Ok(target)
}

/// Returns `files` as those of the table at `to`, and the size of each that its `old` files had no copy of.
async fn copy_files(
    context: &Context,
    source: &Snapshot,
    files: Vec<Add>,
    to: &Location,
    old: &HashMap<FileKey, Add>,
) -> Result<(Vec<Add>, Vec<u64>)> {
    let known: HashMap<&str, &Add> = old
        .values()
        .filter(|add| is_within(to, add))
        .filter_map(|add| Some((add.tag(ORIGIN_TAG)?, add)))
        .collect();
    let leave =
        |path: String| context.activity().leftovers.lock().extend([NewFile { table: to.handle(), path }]);
    let (mut pairs, mut copies) = (Vec::new(), Vec::new());
    for add in files {
        let (url, origin) =
            (source.location.resolve(&add.path)?, format!("{}/{}", source.metadata.id, add.path));
        let earlier = known
            .get(&*origin)
            .filter(|it| (it.size, it.modification_time) == (add.size, add.modification_time));
        let path = earlier.map_or_else(|| new_path(&source.location, &add), |earlier| earlier.path.clone());
        if earlier.is_none() {
            copies.push((url, add.size, path.clone()));
        }
        let mut copy = Add { path, ..add.clone() };
        copy.tags.get_or_insert_default().insert(ORIGIN_TAG.into(), Some(origin));
        pairs.push((add.deletion_vector.is_some().then_some(add), copy));
    }
    let sizes = copies.iter().map(|it| it.1).collect_vec();
    context.activity().set_step(format!("copying {} files", sizes.len()));
    let copy = |(url, size, path): (url::Url, u64, String)| async move {
        leave(path.clone());
        to.copy_in(&source.location, &url, size, &path).await
    };
    stream::iter(copies).map(copy).buffer_unordered(CONCURRENT_COPIES).try_collect::<()>().await?;

    let (mut done, mut with_vectors) = (Vec::new(), Vec::new());
    for (original, copy) in pairs {
        match original {
            Some(original) => with_vectors.push((original, copy)),
            None => done.push(copy),
        }
    }
    for some in with_vectors.chunks(VECTORS_AT_ONCE) {
        let read = |at: usize| async move {
            read_deletion_vector(&source.location, &some[at].0).await.map(|rows| (some[at].1.clone(), rows))
        };
        let vectors =
            stream::iter(0..some.len()).map(read).buffered(super::CONCURRENT_READS).try_collect().await?;
        for add in write_deletion_vectors(to, vectors).await? {
            add.urls(to)?.into_iter().skip(1).for_each(|vector| leave(vector.into()));
            done.push(add);
        }
    }
    Ok((done, sizes))
}

/// Whether the log of `table` names `add` by a plain path within its own folder.
fn is_within(table: &Location, add: &Add) -> bool {
    table.resolve(&add.path).is_ok_and(|url| url.as_str().starts_with(table.url().as_str()))
        && !add.path.starts_with('/')
        && !add.path.contains(":/")
        && !add.path.contains("../")
}

/// A name that no file has, in a folder like that of `add`.
fn new_path(source: &Location, add: &Add) -> String {
    let folder = add.path.rfind('/').filter(|_| is_within(source, add)).map_or("", |end| &add.path[..=end]);
    format!("{folder}part-{}.weir.parquet", uuid::Uuid::new_v4())
}
