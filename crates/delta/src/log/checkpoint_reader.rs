//! Reads the actions of a checkpoint, in each of the protocol's forms.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::datatypes::{Field, FieldRef, TimestampMicrosecondType};
use arrow::json::writer::{EncoderOptions, make_encoder};
use bytes::Bytes;
use datafusion_common::Result;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use itertools::Itertools;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use crate::actions::{Action, actions_in, malformed};
use crate::data_file::{LegacyCalendar, with_preferred_types};
use crate::storage::{Location, read_ranges};
use crate::types::map_leaves;

const BATCH_ROWS: usize = 4096;
const TAIL_BYTES: usize = 64 << 10;
/// A smaller file is fetched with one request.
const WHOLE_BYTES: u64 = 1 << 20;
pub(super) const PARSED_STATS: &str = "stats_parsed";

type Visitor<'a> = dyn FnMut(Action) -> Result<()> + Send + 'a;

/// Calls `visit` with at least the actions of `kinds`.
pub(super) async fn read_checkpoint(
    table: &Location,
    parts: &[ObjectMeta],
    kinds: &[&str],
    visit: &mut Visitor<'_>,
) -> Result<()> {
    let mut sidecars = Vec::new();
    let mut visit_or_defer = |action| match action {
        Action::Sidecar(sidecar) => {
            sidecars.push(sidecar.path);
            Ok(())
        }
        other => visit(other),
    };
    for part in parts {
        if part.location.extension() == Some("json") {
            let bytes = table.store().get(&part.location).await?.bytes().await?;
            for action in actions_in(&bytes) {
                visit_or_defer(action.map_err(malformed)?)?;
            }
        } else {
            read_parquet(table, part, &[kinds, &["sidecar"]].concat(), &mut visit_or_defer).await?;
        }
    }
    if !kinds.contains(&"add") && !kinds.contains(&"remove") {
        return Ok(());
    }
    for path in sidecars {
        // Sidecars always lie in this folder, also where the table was moved since an absolute
        // path was written.
        let name = path.rsplit('/').next().unwrap_or_default();
        let (_, path) = table.file(&format!("_delta_log/_sidecars/{name}"))?;
        read_parquet(table, &table.store().head(&path).await?, kinds, visit).await?;
    }
    Ok(())
}

async fn read_parquet(
    table: &Location,
    file: &ObjectMeta,
    kinds: &[&str],
    visit: &mut Visitor<'_>,
) -> Result<()> {
    let mut source = Source::open(table, file).await?;
    let footer = with_preferred_types(source.get_metadata(None).await?, false)?;
    let calendar = LegacyCalendar::of(footer.metadata());
    let leaves = footer.parquet_schema().columns().iter().positions(|leaf| match leaf.path().parts() {
        [kind, field, ..] if field.ends_with("_parsed") => {
            kind == "add" && field == PARSED_STATS && kinds.contains(&"add")
        }
        [kind, _, ..] => kinds.contains(&kind.as_str()),
        _ => false,
    });
    let mask = ProjectionMask::leaves(footer.parquet_schema(), leaves);
    let reader = ParquetRecordBatchStreamBuilder::new_with_metadata(source, footer);
    let mut batches = reader.with_projection(mask).with_batch_size(BATCH_ROWS).build()?;
    while let Some(batch) = batches.try_next().await? {
        for (field, column) in batch.schema().fields().iter().zip(batch.columns()) {
            if let Some(rows) = column.as_struct_opt().filter(|rows| rows.null_count() < rows.len()) {
                visit_rows(field.name(), rows, calendar.as_ref(), visit)?;
            }
        }
    }
    Ok(())
}

/// The rows pass through JSON, so that a checkpoint's actions are read just as a commit's are.
fn visit_rows(
    kind: &str,
    rows: &StructArray,
    calendar: Option<&LegacyCalendar>,
    visit: &mut Visitor,
) -> Result<()> {
    let (fields, columns): (Vec<FieldRef>, Vec<ArrayRef>) = rows
        .fields()
        .iter()
        .cloned()
        .zip(rows.columns().iter().cloned())
        .filter(|it| it.0.name() != PARSED_STATS)
        .unzip();
    let plain = StructArray::try_new_with_length(fields.into(), columns, rows.nulls().cloned(), rows.len())?;
    let parsed = rows.column_by_name(PARSED_STATS).map(|stats| trusted_stats(stats, calendar)).transpose()?;

    // A null partition value must keep its key.
    let (with_nulls, without_nulls) =
        (EncoderOptions::default().with_explicit_nulls(true), EncoderOptions::default());
    let field_of = |array: &dyn Array| Arc::new(Field::new("", array.data_type().clone(), true));
    let (field, stats_field) = (field_of(&plain), parsed.as_deref().map(field_of));
    let mut encoder = make_encoder(&field, &plain, &with_nulls)?;
    let stats_encoder =
        stats_field.as_ref().zip(parsed.as_ref()).map(|(field, it)| make_encoder(field, it, &without_nulls));
    let (mut stats_encoder, mut json) = (stats_encoder.transpose()?, Vec::new());
    // Some writers give each row every kind of action, with all its fields null.
    let is_there = |&row: &usize| plain.is_valid(row) && plain.columns().iter().any(|it| it.is_valid(row));
    for row in (0..rows.len()).filter(is_there) {
        json.clear();
        json.extend([b"{\"", kind.as_bytes(), b"\":"].into_iter().flatten());
        encoder.encode(row, &mut json);
        json.push(b'}');
        for action in actions_in(&json) {
            let mut action = action.map_err(malformed)?;
            if let (Action::Add(add), Some(stats)) = (&mut action, &mut stats_encoder)
                && add.stats.is_none()
                && !stats.is_null(row)
            {
                let mut text = Vec::new();
                stats.encode(row, &mut text);
                add.stats = String::from_utf8(text).ok();
            }
            visit(action)?;
        }
    }
    Ok(())
}

/// Logged timestamps are whole milliseconds. Finer digits come from a writer that read INT96 as nanoseconds,
/// which wrap around outside the years 1677 to 2262.
fn trusted_stats(stats: &ArrayRef, calendar: Option<&LegacyCalendar>) -> Result<ArrayRef> {
    let stats = calendar.map_or(Ok(stats.clone()), |calendar| calendar.rebase(stats))?;
    map_leaves(&stats, &mut |leaf| {
        let Some(micros) = leaf.as_primitive_opt::<TimestampMicrosecondType>() else {
            return Ok(leaf.clone());
        };
        let whole = micros.unary_opt::<_, TimestampMicrosecondType>(|it| (it % 1000 == 0).then_some(it));
        Ok(Arc::new(whole.with_data_type(leaf.data_type().clone())))
    })
}

enum Source {
    Whole(Bytes),
    Stored { store: Arc<dyn ObjectStore>, path: Path, size: u64 },
}

impl Source {
    async fn open(table: &Location, file: &ObjectMeta) -> Result<Self> {
        Ok(match file.size {
            ..=WHOLE_BYTES => Self::Whole(table.store().get(&file.location).await?.bytes().await?),
            size => Self::Stored { store: table.store().clone(), path: file.location.clone(), size },
        })
    }

    fn size(&self) -> u64 {
        match self {
            Self::Whole(bytes) => bytes.len() as u64,
            Self::Stored { size, .. } => *size,
        }
    }
}

impl AsyncFileReader for Source {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        async move { Ok(self.get_byte_ranges(vec![range]).await?.pop().unwrap_or_default()) }.boxed()
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, Result<Vec<Bytes>, ParquetError>> {
        async move {
            if ranges.iter().any(|range| range.start > range.end || range.end > self.size()) {
                return Err(ParquetError::EOF("the footer points past the end of the file".into()));
            }
            match self {
                Self::Whole(bytes) => {
                    Ok(ranges.iter().map(|it| bytes.slice(it.start as usize..it.end as usize)).collect())
                }
                Self::Stored { store, path, .. } => Ok(read_ranges(&**store, path, &ranges).await?),
            }
        }
        .boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        let (reader, size) = (ParquetMetaDataReader::new().with_prefetch_hint(Some(TAIL_BYTES)), self.size());
        async move { reader.load_and_finish(self, size).await.map(Arc::new) }.boxed()
    }
}
