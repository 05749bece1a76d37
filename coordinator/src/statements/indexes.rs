//! `CREATE INDEX`, `DROP INDEX` and `SHOW INDEXES`.

use arrow::datatypes::DataType::{Int64, Utf8};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use itertools::Itertools;
use serde_json::json;
use weir_delta::{ColumnPath, Layout, Snapshot};
use weir_index::{Folder, Id, Index, Key, Manifest, Occasion};
use weir_spark_sql::{IndexChange, TableName};

use crate::answer::Reply;
use crate::context::Context;
use crate::indexes::{self, Builder};
use crate::write::column_path;

const MAX_NAME_CHARS: usize = 255;
/// Each costs every write some time and memory.
const MAX_INDEXES: usize = 32;

pub(super) async fn change(context: &Context, name: &TableName, change: &IndexChange) -> Result<Reply> {
    let (table, name) = (context.resolver().snapshot(name).await?, &name.to_string());
    table.check_upkeep("an index")?;
    let (builder, layout) = (Builder { context, name, table: &table }, &table.layout);
    match change {
        IndexChange::Create { name, column, if_not_exists } => {
            create(&builder, name, key_of(layout, column)?, *if_not_exists).await?
        }
        IndexChange::CreateOn(columns) => {
            let keys: Vec<Key> = columns.iter().map(|column| key_of(layout, column)).try_collect()?;
            for key in keys {
                let taken = context.lake().indexes().newest(&table).await?.manifest;
                let stem = format!("{}_index", layout.name_of(&key.path).replace('.', "_"));
                let free = indexes::free_name(&stem, |name| taken.indexes.iter().any(|it| it.is_named(name)));
                create(&builder, &free, key, true).await?;
            }
        }
        IndexChange::Drop { name: index, if_exists } => {
            if drop_those(context, &table, &|it| it.is_named(index)).await? == 0 && !if_exists {
                return plan_err!("{name} has no index {index}");
            }
        }
        IndexChange::DropOn(columns) => {
            let paths: Vec<_> = columns.iter().map(|column| path_of(layout, column)).try_collect()?;
            let is_meant =
                |it: &Index| paths.is_empty() || it.column(layout).is_some_and(|it| paths.contains(&it));
            drop_those(context, &table, &is_meant).await?;
        }
    }
    Ok(Reply::none())
}

pub(super) async fn show(context: &Context, name: &TableName) -> Result<Reply> {
    let table = context.resolver().snapshot(name).await?;
    let statuses = indexes::statuses(context.lake().indexes(), &table).await?;
    Reply::table(
        &[
            ("name", Utf8),
            ("column", Utf8),
            ("files_covered", Int64),
            ("files_not_covered", Int64),
            ("bytes", Int64),
        ],
        statuses
            .iter()
            .map(|it| json!([it.name, it.column, it.files_covered, it.files_not_covered, it.bytes])),
    )
}

/// The index appears only once it is built.
async fn create(builder: &Builder<'_>, name: &str, key: Key, if_not_exists: bool) -> Result<()> {
    let Builder { context, table, name: table_name } = *builder;
    if !(1..=MAX_NAME_CHARS).contains(&name.chars().count()) {
        return plan_err!("the name of an index takes 1 to {MAX_NAME_CHARS} characters");
    }
    let (cache, id) = (context.lake().indexes(), Id::random());
    // An index whose column is gone gives up its name.
    drop_those(context, table, &|it| it.is_named(name) && it.column(&table.layout).is_none()).await?;
    let is_wanted = |manifest: &Manifest| {
        let on_column = manifest.indexes.iter().find(|it| it.physical_path == key.physical_path);
        match (manifest.indexes.iter().find(|it| it.is_named(name)), on_column) {
            (Some(own), _) if own.id == id => Ok(false),
            (None, None) if manifest.indexes.len() < MAX_INDEXES => Ok(true),
            (None, None) => {
                plan_err!("{table_name} has {MAX_INDEXES} indexes, which is the most that a table can")
            }
            _ if if_not_exists => Ok(false),
            (Some(other), _) => plan_err!("an index {} of {table_name} already exists", other.name),
            (None, Some(other)) => {
                plan_err!(
                    "the column {} already has the index {}",
                    table.layout.name_of(&key.path),
                    other.name
                )
            }
        }
    };
    if !is_wanted(&cache.newest(table).await?.manifest)? {
        return Ok(());
    }
    let mut segments = builder.cover(&key, (0..table.files.len()).collect()).await?;
    for segment in segments.iter_mut().filter(|it| it.depth() > 1) {
        let files = segment.read_files(&Folder::of(&table.location)).await?;
        *segment = builder.merge(vec![segment.clone()], files).await?;
    }
    let latest =
        context.lake().latest(&table.location).await?.filter(|it| it.metadata.id == table.metadata.id);
    let latest =
        latest.ok_or_else(|| plan_datafusion_err!("{table_name} was dropped while it was indexed"))?;
    builder.keep(&segments);
    context.activity().sweep().await;
    let (physical_path, created) = (key.physical_path.clone(), chrono::Utc::now().timestamp_millis());
    let index = Index { id, name: name.into(), created, physical_path, segments };
    let add = |manifest: &mut Manifest| {
        if is_wanted(manifest)? {
            manifest.indexes.push(index.clone());
        }
        Ok(())
    };
    cache.update(table, &add).await?;
    cache.renew(table).await?;
    if latest.version > table.version {
        indexes::keep_up(context, table_name, &latest, Occasion::Optimize).await;
    }
    Ok(())
}

/// Returns how many there were.
async fn drop_those(
    context: &Context,
    table: &Snapshot,
    is_meant: &(dyn Fn(&Index) -> bool + Sync),
) -> Result<usize> {
    let before = context.lake().indexes().newest(table).await?;
    let dropped = before.manifest.indexes.iter().filter(|it| is_meant(it)).collect_vec();
    let remove = |manifest: &mut Manifest| {
        manifest.indexes.retain(|index| dropped.iter().all(|it| it.id != index.id));
        Ok(())
    };
    if !dropped.is_empty() {
        context.lake().indexes().update(table, &remove).await?;
        context.lake().indexes().renew(table).await?;
        before.folder.delete(dropped.iter().flat_map(|it| it.objects()).collect()).await?;
    }
    Ok(dropped.len())
}

fn path_of(layout: &Layout, names: &[String]) -> Result<ColumnPath> {
    column_path(layout, names)?.ok_or_else(|| plan_datafusion_err!("there is no column {}", names.join(".")))
}

fn key_of(layout: &Layout, names: &[String]) -> Result<Key> {
    Key::of(layout, &path_of(layout, names)?)
        .map_err(|problem| plan_datafusion_err!("an index cannot be on {}, which {problem}", names.join(".")))
}
