//! The file index: a snapshot's files as Arrow columns.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arrow::array::*;
use arrow::buffer::BooleanBuffer;
use arrow::compute::{CastOptions, cast_with_options, concat, concat_batches, filter, filter_record_batch};
use arrow::datatypes::{DataType, UInt64Type};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err};
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::Accumulator;
use itertools::Itertools;
use parking_lot::Mutex;

use crate::actions::{Add, malformed};
use crate::schema::{ColumnPath, Layout};
use crate::skipping::{Bounds, Ranges};
use crate::statistics::logged_bounds;

const PATH: usize = 0;
const SIZE: usize = 1;
const LIVE_ROWS: usize = 2;
const DELETED: usize = 3;
const STATS: usize = 4;
/// The rest of the `add` action, as JSON.
const REST: usize = 5;
/// From here on, the text of each partition column.
const PARTITIONS: usize = 6;

/// A list of files. A column's statistics are parsed when a query first needs them, and then kept.
#[derive(Debug)]
pub struct FileIndex {
    layout: Arc<Layout>,
    files: RecordBatch,
    sizes: UInt64Array,
    live_rows: UInt64Array,
    totals: OnceLock<Totals>,
    bounds: Mutex<HashMap<ColumnPath, Bounds>>,
    extremes: Mutex<HashMap<usize, Option<[ScalarValue; 2]>>>,
}

/// Sums over some files.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub bytes: u64,
    /// The live rows of the files whose rows the log counts.
    pub rows: u64,
    /// The bytes of the other files, if there are any.
    pub uncounted_bytes: Option<u64>,
}

impl FileIndex {
    pub fn new(layout: Arc<Layout>, adds: impl IntoIterator<Item = Result<Add>>) -> Result<Self> {
        let [mut paths, mut stats, mut rests] = [(); 3].map(|()| StringViewBuilder::new());
        let [mut sizes, mut rows, mut deleted] = [(); 3].map(|()| UInt64Builder::new());
        let mut partitions = layout.partitions.iter().map(|&at| (at, StringViewBuilder::new())).collect_vec();
        for add in adds {
            let mut add = add?;
            sizes.append_value(add.size);
            rows.append_option(add.rows().map(|rows| rows.saturating_sub(add.deleted_rows())));
            deleted.append_value(add.deleted_rows());
            for (column, values) in &mut partitions {
                values.append_option(partition_text(&layout, *column, &add));
            }
            paths.append_value(std::mem::take(&mut add.path));
            stats.append_option(add.stats.take());
            rests.append_value(serde_json::to_string(&add).map_err(malformed)?);
        }
        let mut builders: Vec<&mut dyn ArrayBuilder> =
            vec![&mut paths, &mut sizes, &mut rows, &mut deleted, &mut stats, &mut rests];
        builders.extend(partitions.iter_mut().map(|(_, values)| values as &mut dyn ArrayBuilder));
        let columns = builders.into_iter().enumerate().map(|(at, it)| (at.to_string(), it.finish(), true));
        Ok(Self::of(layout, RecordBatch::try_from_iter_with_nullable(columns)?, HashMap::new()))
    }

    fn of(layout: Arc<Layout>, files: RecordBatch, bounds: HashMap<ColumnPath, Bounds>) -> Self {
        let [sizes, live_rows] = [SIZE, LIVE_ROWS].map(|at| files.column(at).as_primitive().clone());
        Self {
            layout,
            files,
            sizes,
            live_rows,
            totals: OnceLock::new(),
            bounds: Mutex::new(bounds),
            extremes: Mutex::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.files.num_rows()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn path(&self, file: usize) -> &str {
        self.texts(PATH).value(file)
    }

    pub fn sizes(&self) -> &[u64] {
        self.sizes.values()
    }

    pub fn bytes(&self) -> u64 {
        self.totals().bytes
    }

    pub fn totals(&self) -> Totals {
        *self.totals.get_or_init(|| self.sum(0..self.len()))
    }

    pub fn totals_of(&self, files: &BooleanBuffer) -> Totals {
        if files.count_set_bits() == self.len() { self.totals() } else { self.sum(files.set_indices()) }
    }

    fn sum(&self, files: impl Iterator<Item = usize>) -> Totals {
        let mut totals = Totals::default();
        for file in files {
            let size = self.sizes()[file];
            totals.bytes = totals.bytes.saturating_add(size);
            match self.live_rows(file) {
                Some(rows) => totals.rows = totals.rows.saturating_add(rows),
                None => {
                    totals.uncounted_bytes = Some(totals.uncounted_bytes.unwrap_or(0).saturating_add(size))
                }
            }
        }
        totals
    }

    /// The least and the greatest of a column's bounds. They are null if no file has any.
    pub fn extremes(&self, column: usize) -> Option<[ScalarValue; 2]> {
        let find = || {
            let Bounds { min, max, .. } = self.bounds(&column.into())?;
            let (mut least, mut greatest) = (
                MinAccumulator::try_new(min.data_type()).ok()?,
                MaxAccumulator::try_new(max.data_type()).ok()?,
            );
            least.update_batch(&[min]).and(greatest.update_batch(&[max])).ok()?;
            Some([least.evaluate().ok()?, greatest.evaluate().ok()?])
        };
        self.extremes.lock().entry(column).or_insert_with(find).clone()
    }

    /// The file's rows that are not deleted, if the log says.
    pub fn live_rows(&self, file: usize) -> Option<u64> {
        self.live_rows.is_valid(file).then(|| self.live_rows.value(file))
    }

    pub fn deleted_rows(&self, file: usize) -> u64 {
        self.files.column(DELETED).as_primitive::<UInt64Type>().value(file)
    }

    pub fn add(&self, file: usize) -> Result<Add> {
        let stats = self.texts(STATS);
        Ok(Add {
            stats: stats.is_valid(file).then(|| stats.value(file).into()),
            ..self.add_without_stats(file)?
        })
    }

    pub fn add_without_stats(&self, file: usize) -> Result<Add> {
        let rest = serde_json::from_str(self.texts(REST).value(file)).map_err(malformed)?;
        Ok(Add { path: self.path(file).into(), ..rest })
    }

    /// This index without the files that `kept` leaves out, and with `added`. Parsed statistics carry over.
    pub(crate) fn advanced(&self, kept: BooleanBuffer, added: &Self) -> Result<Self> {
        let kept = BooleanArray::new(kept, None);
        let joined = concat_batches(
            self.files.schema_ref(),
            [&filter_record_batch(&self.files, &kept)?, &added.files],
        )?;
        let files = RecordBatch::try_new(joined.schema(), joined.columns().iter().map(compacted).collect())?;

        let join =
            |old: &dyn Array, new: &dyn Array| concat(&[&filter(old, &kept)?, new]).map(|it| compacted(&it));
        let flags = |bounds: &Bounds| BooleanArray::new(bounds.has_value.clone(), None);
        let mut bounds = HashMap::new();
        let parsed = self.bounds.lock().clone();
        for (path, old) in parsed {
            let Some(new) = added.bounds(&path) else { continue };
            let joined = Bounds {
                min: join(&old.min, &new.min)?,
                max: join(&old.max, &new.max)?,
                nulls: join(&old.nulls, &new.nulls)?.as_primitive().clone(),
                has_value: join(&flags(&old), &flags(&new))?.as_boolean().values().clone(),
            };
            bounds.insert(path, joined);
        }
        Ok(Self::of(self.layout.clone(), files, bounds))
    }

    fn parse_bounds(&self, path: &ColumnPath) -> Option<Bounds> {
        let kind = self.layout.walk(path)?.last()?.query_type("UTC").ok()?;
        let Some(at) = self.layout.partitions.iter().position(|column| *column == path.column) else {
            return logged_bounds(self.texts(STATS), &self.layout.physical_path(path)?, &kind).ok();
        };
        let values = parse_partition(self.texts(PARTITIONS + at), &kind).ok()?;
        let nulls =
            |file| if values.is_valid(file) { Some(0) } else { self.live_rows(file).map(|rows| rows.max(1)) };
        Some(Bounds {
            nulls: (0..self.len()).map(nulls).collect(),
            has_value: BooleanBuffer::collect_bool(self.len(), |file| values.is_valid(file)),
            min: values.clone(),
            max: values,
        })
    }

    fn texts(&self, column: usize) -> &StringViewArray {
        self.files.column(column).as_string_view()
    }
}

impl Ranges for FileIndex {
    fn count(&self) -> usize {
        self.len()
    }

    fn bounds(&self, path: &ColumnPath) -> Option<Bounds> {
        let mut parsed = self.bounds.lock();
        if !parsed.contains_key(path) {
            parsed.insert(path.clone(), self.parse_bounds(path)?);
        }
        parsed.get(path).cloned()
    }

    fn constant(&self, column: usize) -> Option<ArrayRef> {
        self.layout
            .partitions
            .contains(&column)
            .then(|| self.bounds(&column.into()))
            .flatten()
            .map(|it| it.min)
    }
}

/// Each commit adds a buffer to a column of views, and leaves removed text behind.
fn compacted(column: &ArrayRef) -> ArrayRef {
    match column.as_string_view_opt() {
        Some(views) if views.data_buffers().len() > 64 + views.len() / 512 => Arc::new(views.gc()),
        _ => column.clone(),
    }
}

/// The value of each partition column of a file, as an array of one row, by the column's position.
pub fn partition_values(layout: &Layout, add: &Add) -> Result<HashMap<usize, ArrayRef>> {
    let value = |&at: &usize| {
        let column = &layout.columns[at];
        let text = StringViewArray::from(vec![partition_text(layout, at, add)]);
        let value = parse_partition(&text, &column.query_type("UTC")?).map_err(|error| {
            exec_datafusion_err!("{} has a bad value for {}: {error}", add.path, column.name)
        })?;
        Ok((at, value))
    };
    layout.partitions.iter().map(value).collect()
}

/// The protocol makes an empty string null, whatever the type.
fn partition_text<'a>(layout: &Layout, column: usize, add: &'a Add) -> Option<&'a str> {
    let name = layout.columns[column].physical_name(layout.mapping);
    let in_any_case =
        || add.partition_values.iter().find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1);
    add.partition_values.get(name).or_else(in_any_case)?.as_deref().filter(|text| !text.is_empty())
}

fn parse_partition(texts: &StringViewArray, kind: &DataType) -> Result<ArrayRef> {
    if let DataType::Decimal128(precision, scale) = kind {
        // Spark writes small decimals with an exponent, which a cast does not read.
        use arrow::compute::kernels::cast_utils::parse_decimal;
        let parse = |text| parse_decimal::<arrow::datatypes::Decimal128Type>(text, *precision, *scale);
        let values: Decimal128Array = texts.iter().map(|text| text.map(parse).transpose()).try_collect()?;
        return Ok(Arc::new(values.with_data_type(kind.clone())));
    }
    Ok(cast_with_options(texts, kind, &CastOptions { safe: false, ..Default::default() })?)
}
