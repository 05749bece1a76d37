//! The file index: a snapshot's files as Arrow columns.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::array::*;
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat, concat_batches, filter, filter_record_batch};
use arrow::datatypes::{Int64Type, UInt64Type};
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::Accumulator;
use datafusion_functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use parking_lot::Mutex;

use crate::actions::{Add, Strings, malformed};
use crate::partition;
use crate::pruning::{Bounds, ZoneMaps};
use crate::schema::{ColumnPath, Layout};
use crate::statistics::logged_bounds;

const PATH: usize = 0;
const SIZE: usize = 1;
const LIVE_ROWS: usize = 2;
const DELETED: usize = 3;
const STATS: usize = 4;
/// The rest of the `add` action, as JSON.
const REST: usize = 5;
const MODIFIED: usize = 6;

static SERIALS: AtomicU64 = AtomicU64::new(0);

/// A list of files. A column's statistics are parsed when a query first needs them, and then kept.
#[derive(Debug)]
pub struct FileIndex {
    serial: u64,
    layout: Arc<Layout>,
    /// The zone of the timestamp partition values that name none.
    zone: String,
    files: RecordBatch,
    sizes: UInt64Array,
    live_rows: UInt64Array,
    totals: OnceLock<Totals>,
    bounds: Mutex<HashMap<ColumnPath, Bounds>>,
    extremes: Mutex<HashMap<usize, Option<[ScalarValue; 2]>>>,
    /// These files in the zone that was last asked for.
    zoned: Mutex<Option<Arc<Self>>>,
}

#[derive(Default)]
pub(crate) struct FileIndexBuilder {
    paths: StringViewBuilder,
    sizes: UInt64Builder,
    live_rows: UInt64Builder,
    deleted: UInt64Builder,
    stats: StringViewBuilder,
    rests: StringViewBuilder,
    modified: Int64Builder,
}

impl FileIndexBuilder {
    pub(crate) fn len(&self) -> usize {
        self.sizes.len()
    }

    pub(crate) fn push(&mut self, mut add: Add) -> Result<()> {
        self.sizes.append_value(add.size);
        self.modified.append_value(add.modification_time);
        self.live_rows.append_option(add.rows().map(|rows| rows.saturating_sub(add.deleted_rows())));
        self.deleted.append_value(add.deleted_rows());
        self.paths.append_value(std::mem::take(&mut add.path));
        self.stats.append_option(add.stats.take());
        self.rests.append_value(serde_json::to_string(&add).map_err(malformed)?);
        Ok(())
    }

    pub(crate) fn finish(mut self, layout: Arc<Layout>, zone: &str) -> Result<FileIndex> {
        let builders: [&mut dyn ArrayBuilder; 7] = [
            &mut self.paths,
            &mut self.sizes,
            &mut self.live_rows,
            &mut self.deleted,
            &mut self.stats,
            &mut self.rests,
            &mut self.modified,
        ];
        let columns = builders.into_iter().enumerate().map(|(at, it)| (at.to_string(), it.finish(), true));
        Ok(FileIndex::of(layout, zone, RecordBatch::try_from_iter_with_nullable(columns)?, HashMap::new()))
    }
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
    pub fn new(layout: Arc<Layout>, zone: &str, adds: impl IntoIterator<Item = Result<Add>>) -> Result<Self> {
        let mut builder = FileIndexBuilder::default();
        for add in adds {
            builder.push(add?)?;
        }
        builder.finish(layout, zone)
    }

    fn of(layout: Arc<Layout>, zone: &str, files: RecordBatch, bounds: HashMap<ColumnPath, Bounds>) -> Self {
        let [sizes, live_rows] = [SIZE, LIVE_ROWS].map(|at| files.column(at).as_primitive().clone());
        Self {
            serial: SERIALS.fetch_add(1, Ordering::Relaxed),
            layout,
            zone: zone.into(),
            files,
            sizes,
            live_rows,
            totals: OnceLock::new(),
            bounds: Mutex::new(bounds),
            extremes: Mutex::default(),
            zoned: Mutex::default(),
        }
    }

    /// Tells this list from every other of the process, for caches of what follows from it.
    pub fn serial(&self) -> u64 {
        self.serial
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn zone(&self) -> &str {
        &self.zone
    }

    /// These files for a session in `zone`, unless that makes no difference.
    pub(crate) fn in_zone(&self, zone: &str) -> Option<Arc<Self>> {
        let has_instants =
            self.layout.partitions.iter().any(|&at| self.layout.columns[at].kind.is("timestamp"));
        if !has_instants || zone == self.zone {
            return None;
        }
        let mut zoned = self.zoned.lock();
        zoned.take_if(|index| index.zone != zone);
        let new = || Arc::new(Self::of(self.layout.clone(), zone, self.files.clone(), HashMap::new()));
        Some(zoned.get_or_insert_with(new).clone())
    }

    pub fn len(&self) -> usize {
        self.files.num_rows()
    }

    /// With room for the bounds that get parsed from it.
    pub(crate) fn memory_bytes(&self) -> u64 {
        self.files.get_array_memory_size() as u64 * 3 / 2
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

    /// With those that are deleted.
    pub fn stored_rows(&self, file: usize) -> Option<u64> {
        self.live_rows(file).map(|rows| rows.saturating_add(self.deleted_rows(file)))
    }

    pub fn modification_time(&self, file: usize) -> i64 {
        self.files.column(MODIFIED).as_primitive::<Int64Type>().value(file)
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
        let mut add: Add = serde_json::from_str(self.texts(REST).value(file)).map_err(malformed)?;
        // Gives each partition column its own key, even for a null, since the caller may write this action to
        // the log again.
        let entry = |&at: &usize| {
            let name = self.layout.columns[at].physical_name(self.layout.mapping);
            Ok((name.into(), partition::text_of(&self.layout, at, &add.partition_values)?.map(Into::into)))
        };
        add.partition_values = self.layout.partitions.iter().map(entry).collect::<Result<_>>()?;
        Ok(Add { path: self.path(file).into(), ..add })
    }

    /// Only the files that `kept` has.
    pub(crate) fn filtered(self, kept: BooleanBuffer) -> Result<Self> {
        let files = filter_record_batch(&self.files, &BooleanArray::new(kept, None))?;
        Ok(Self::of(self.layout, &self.zone, files, HashMap::new()))
    }

    /// This index without the files that `kept` leaves out, and with `added`, whose layout it takes.
    /// Parsed statistics carry over while the layout is the same.
    pub(crate) fn with_changes(&self, kept: BooleanBuffer, added: Self) -> Result<Self> {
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
        let parsed = if self.layout == added.layout { self.bounds.lock().clone() } else { HashMap::new() };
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
        Ok(Self::of(added.layout, &self.zone, files, bounds))
    }

    fn parse_bounds(&self, path: &ColumnPath) -> Option<Bounds> {
        #[derive(serde::Deserialize)]
        struct Partition {
            #[serde(rename = "partitionValues")]
            values: Strings,
        }
        let column = *self.layout.walk(path)?.last()?;
        if !self.layout.partitions.contains(&path.column) {
            return logged_bounds(self.texts(STATS), &self.layout.physical_path(path)?, column).ok();
        }
        let mut texts = StringViewBuilder::with_capacity(self.len());
        for rest in self.texts(REST) {
            let Partition { values } = serde_json::from_str(rest?).ok()?;
            texts.append_option(partition::text_of(&self.layout, path.column, &values).ok()?);
        }
        let values = partition::parse(&texts.finish(), column, &self.zone).ok()?;
        let is_valid = |file| values.is_valid(file) && !column.kind.is("void");
        let nulls =
            |file| if is_valid(file) { Some(0) } else { self.live_rows(file).map(|rows| rows.max(1)) };
        Some(Bounds {
            nulls: (0..self.len()).map(nulls).collect(),
            has_value: BooleanBuffer::collect_bool(self.len(), is_valid),
            min: values.clone(),
            max: values,
        })
    }

    fn texts(&self, column: usize) -> &StringViewArray {
        self.files.column(column).as_string_view()
    }
}

impl ZoneMaps for FileIndex {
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

/// Each commit adds a buffer to a column of views and leaves removed text behind, so without this a cached
/// index would only grow.
fn compacted(column: &ArrayRef) -> ArrayRef {
    match column.as_string_view_opt() {
        Some(views) if views.data_buffers().len() > 64 + views.len() / 512 => Arc::new(views.gc()),
        _ => column.clone(),
    }
}
