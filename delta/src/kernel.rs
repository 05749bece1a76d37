//! What the Delta kernel does for Weir: replaying a whole log, and writing checkpoints.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, not_impl_datafusion_err};
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::scan::StatsOptions;
use delta_kernel::{Engine, EngineData, Error, SnapshotRef};
use delta_kernel_engine::DefaultEngineBuilder;
use delta_kernel_engine::executor::tokio::TokioMultiThreadExecutor;
use itertools::Itertools;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Stamp;
use crate::actions::{Add, Metadata, Protocol, malformed};
use crate::index::FileIndex;
use crate::location::Location;
use crate::schema::Layout;
use crate::snapshot::Snapshot;

/// The kernel recurses as deep as a schema nests. Only the pages that are touched take memory.
const STACK_BYTES: usize = 64 << 20;
/// Log files that are opened ahead on an object store. Each takes some megabytes, and the kernel would open 1,000.
const FILES_AHEAD: NonZeroUsize = NonZeroUsize::new(32).unwrap();

/// Runs blocking kernel code against the store of `location`.
///
/// The allocator keeps pages for a thread until it ends, so this takes a new one. Each thread of a pool
/// would come to hold what a checkpoint needs.
pub(crate) async fn run<T: Send + 'static>(
    location: &Location,
    work: impl FnOnce(&Location, &dyn Engine) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (runtime, location) = (tokio::runtime::Handle::current(), location.clone());
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().name("delta-kernel".into()).stack_size(STACK_BYTES).spawn(move || {
        let _entered = runtime.enter();
        let executor = Arc::new(TokioMultiThreadExecutor::new(runtime.clone()));
        let ahead = if location.local_path().is_some() { NonZeroUsize::MIN } else { FILES_AHEAD };
        let engine = DefaultEngineBuilder::new(location.store().clone()).with_task_executor(executor);
        drop(sender.send(work(&location, &engine.with_buffer_size(ahead).build())));
    })?;
    receiver
        .await
        .map_err(|_| exec_datafusion_err!("the Delta log could not be read: the kernel panicked"))?
}

/// Replays the log up to `version`, or to its end.
pub(crate) async fn replay(location: &Location, version: Option<u64>) -> Result<Snapshot> {
    let snapshot = replay_as_spelled(location, version).await?;
    let absolute =
        (0..snapshot.files.len()).filter(|&file| is_absolute(snapshot.files.path(file))).collect_vec();
    if absolute.is_empty() {
        return Ok(snapshot);
    }
    // The kernel matches a removal to its file by spelling, but `/t/a` and `file:/t/a` are one file.
    let removals = actions::<crate::Remove>(&snapshot, "remove").await?.into_iter();
    let removals: HashMap<_, _> =
        removals.filter_map(|it| Some((location.resolve(&it.path).ok()?, it))).collect();
    let mut gone = Vec::new();
    for file in absolute {
        let add = snapshot.files.add_without_stats(file)?;
        let is_later = |it: &&crate::Remove| {
            it.path != add.path
                && it.deletion_vector == add.deletion_vector
                && it.deletion_timestamp.is_none_or(|time| time >= add.modification_time)
        };
        gone.extend(removals.get(&location.resolve(&add.path)?).filter(is_later).map(|_| add.removal(true)));
    }
    snapshot.advanced(gone)
}

pub(crate) fn is_absolute(path: &str) -> bool {
    path.starts_with('/') || path.starts_with("file:")
}

async fn replay_as_spelled(location: &Location, version: Option<u64>) -> Result<Snapshot> {
    run(location, move |location, engine| {
        let loaded = load(location, engine, version)?;
        let protocol: Protocol = convert(loaded.table_configuration().protocol())?;
        protocol.check_readable()?;
        let metadata: Metadata = convert(loaded.table_configuration().metadata())?;
        let layout = Arc::new(Layout::of(&metadata)?);
        let mut domains = std::collections::BTreeMap::new();
        if protocol.has("domainMetadata") {
            for domain in loaded.get_domain_metadatas_internal(engine, None).map_err(failed)?.into_values() {
                domains.insert(domain.domain().to_owned(), domain.configuration().to_owned());
            }
        }

        #[derive(Deserialize)]
        struct ScanRow {
            #[serde(rename = "fileConstantValues", default)]
            constants: Add,
            path: String,
            size: u64,
            #[serde(rename = "modificationTime", default)]
            modified: i64,
            stats: Option<String>,
            #[serde(rename = "deletionVector")]
            deletion_vector: Option<crate::DeletionVector>,
        }
        // The kernel scans no table without columns, and such a table has no files.
        let is_json = metadata.configuration.flag(crate::keys::JSON_STATS) != Some(false);
        let stats = if is_json { StatsOptions::json_only() } else { StatsOptions::all() };
        let scan = (!layout.columns.is_empty())
            .then(|| loaded.clone().scan_builder().with_stats(stats).build())
            .transpose()
            .map_err(failed)?;
        let batches =
            scan.iter().map(|scan| scan.scan_metadata(engine)).flatten_ok().map(|batch| batch?).map(
                |batch| {
                    rows::<ScanRow>(
                        batch.and_then(|batch| batch.scan_files.apply_selection_vector()).map_err(failed)?,
                    )
                },
            );
        let adds = batches.flatten_ok().map_ok(
            |ScanRow { constants, path, size, modified, stats, deletion_vector }| Add {
                path,
                size,
                modification_time: modified,
                stats,
                deletion_vector,
                ..constants
            },
        );
        Ok(Snapshot {
            location: location.clone(),
            version: loaded.version(),
            files: Arc::new(FileIndex::new(layout.clone(), adds)?),
            timestamp: loaded.get_timestamp(engine).unwrap_or_default(),
            metadata,
            protocol,
            layout,
            domains,
            stamp: None,
        })
    })
    .await
}

/// The version that each application has reached.
pub async fn stamps(snapshot: &Snapshot) -> Result<HashMap<String, i64>> {
    let newest_first: Vec<Stamp> = actions(snapshot, "txn").await?;
    Ok(newest_first.into_iter().rev().map(|stamp| (stamp.app_id, stamp.version)).collect())
}

/// Every action of one kind since the last checkpoint, and those that the checkpoint retains.
pub(crate) async fn actions<T: DeserializeOwned + Send + 'static>(
    snapshot: &Snapshot,
    kind: &'static str,
) -> Result<Vec<T>> {
    let version = snapshot.version;
    run(&snapshot.location, move |location, engine| {
        let loaded = load(location, engine, Some(version))?;
        let schema = delta_kernel::actions::get_commit_schema().project(&[kind]).map_err(failed)?;
        let batches = loaded.log_segment().read_actions(engine, schema).map_err(failed)?;
        let rows = batches.map(|batch| rows::<HashMap<String, T>>(batch.map_err(failed)?.actions));
        rows.flatten_ok().filter_map_ok(|mut row| row.remove(kind)).collect()
    })
    .await
}

pub(crate) async fn checkpoint(location: &Location, version: u64) -> Result<()> {
    run(location, move |location, engine| {
        load(location, engine, Some(version))?.checkpoint(engine, None).map(drop).map_err(failed)
    })
    .await
}

fn load(location: &Location, engine: &dyn Engine, version: Option<u64>) -> Result<SnapshotRef> {
    let builder = delta_kernel::Snapshot::builder_for(location.url().as_str());
    match version {
        Some(version) => builder.at_version(version).build(engine),
        None => builder.build(engine),
    }
    .map_err(failed)
}

fn rows<T: DeserializeOwned>(data: Box<dyn EngineData>) -> Result<Vec<T>> {
    let batch = RecordBatch::from(ArrowEngineData::try_from_engine_data(data).map_err(failed)?);
    let mut writer = arrow::json::LineDelimitedWriter::new(Vec::new());
    writer.write(&batch)?;
    serde_json::Deserializer::from_slice(&writer.into_inner()).into_iter().try_collect().map_err(malformed)
}

fn convert<T: DeserializeOwned>(action: &impl serde::Serialize) -> Result<T> {
    serde_json::to_value(action).and_then(serde_json::from_value).map_err(malformed)
}

pub(crate) fn failed(error: Error) -> DataFusionError {
    match error {
        Error::Backtraced { source, .. } => failed(*source),
        Error::ObjectStore(error) => error.into(),
        Error::Unsupported(message) => not_impl_datafusion_err!("{message}"),
        other => exec_datafusion_err!("{other}"),
    }
}
