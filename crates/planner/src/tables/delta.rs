//! A Delta table, or plain files, as DataFusion's planner sees it.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, Result, internal_datafusion_err, not_impl_err};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, LogicalPlan, TableProviderFilterPushDown, TableScan, TableType};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use datafusion::physical_plan::ExecutionPlan;
use weir_delta::{Column, LINEAGE, Layout, MonotonicExpr, PruningPredicate, Snapshot};
use weir_formats::{FileTable, Reading};
use weir_index::Indexes;
use weir_spark_sql::Relation;
use weir_worker::{Probe, Scan, ScanExec, TopK};

use super::{Candidates, FileListing, Scans, SelectedFile, scan_cost_bytes, top_k};
use crate::no_filter::NoFilterReason;

/// The scan cost that is worth one more partition, and one more worker.
const PARTITION_BYTES: u64 = 2 << 20;
const TASK_BYTES: u64 = 16 << 20;

/// What a reader holds of each column, roughly: a page, and a dictionary.
const PAGE_BYTES: u64 = 128 << 10;

/// What the partitions of a scan may hold together, and how wide rows have proved to be.
pub(crate) struct ScanMemory {
    pub(crate) bytes: u64,
    pub(crate) row_bytes: u64,
}

impl ScanMemory {
    /// How many can read this many `columns` at once.
    fn partitions(&self, columns: usize) -> usize {
        (self.bytes / (PAGE_BYTES * columns.max(1) as u64 + 3 * self.row_bytes)).max(1) as usize
    }
}

/// A scan with this many files gets as many partitions, however small they are.
pub(crate) struct MinScanPartitions(pub(crate) usize);

#[derive(Clone, Debug)]
pub struct DeltaTable {
    name: String,
    pub(crate) snapshot: Arc<Snapshot>,
    zone: String,
    reading: Arc<Reading>,
    pub(crate) indexes: Option<Indexes>,
    /// The columns that queries see: the table's own, or all those of [`Scan::schema`].
    schema: SchemaRef,
    full_schema: SchemaRef,
    selected_files: Option<Arc<Vec<SelectedFile>>>,
    is_binned: bool,
    pub(crate) probes: Vec<(Probe, Expr)>,
    pub(crate) top: Option<(TopK, Expr)>,
    pub(crate) no_filter: Option<NoFilterReason>,
}

impl DeltaTable {
    pub fn new(name: &str, snapshot: &Arc<Snapshot>, zone: &str) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            snapshot: snapshot.in_zone(zone),
            zone: zone.into(),
            reading: Arc::default(),
            indexes: None,
            schema: snapshot.layout.schema(zone)?,
            full_schema: Scan::schema(&snapshot.layout, zone)?,
            selected_files: None,
            is_binned: false,
            probes: Vec::new(),
            top: None,
            no_filter: None,
        })
    }

    pub fn of_files(FileTable { snapshot, reading, .. }: FileTable, zone: &str) -> Result<Self> {
        Ok(Self { reading: reading.into(), ..Self::new(&snapshot.location.to_string(), &snapshot, zone)? })
    }

    /// With the column [`LINEAGE`] as its last, unless it shows more than the table's own.
    pub(super) fn with_lineage(mut self) -> Option<Self> {
        let mut layout = Layout::clone(self.layout());
        if layout.columns.last().is_some_and(Column::is_lineage) {
            return Some(self);
        }
        (self.schema != self.full_schema && layout.find(LINEAGE).is_err()).then_some(())?;
        layout.columns.push(Column::lineage(!matches!(*self.reading, Reading::Text(_))));
        (self.schema, self.full_schema) =
            (layout.schema(&self.zone).ok()?, Scan::schema(&layout, &self.zone).ok()?);
        Some(Self { snapshot: Arc::new(self.snapshot.with_layout(&layout.into())), ..self })
    }

    /// Shows each row's file, position and bin as columns.
    pub fn with_metadata_columns(self) -> Self {
        Self { schema: self.full_schema.clone(), ..self }
    }

    pub fn with_indexes(self, indexes: Option<Indexes>) -> Self {
        Self { indexes, ..self }
    }

    /// Reads only the selected files.
    pub fn with_files(self, selected_files: Vec<SelectedFile>) -> Self {
        Self { selected_files: Some(Arc::new(selected_files)), ..self }
    }

    /// Keeps the files of each bin together and in order. They must lie together among the selected files.
    pub fn binned(self) -> Self {
        Self { is_binned: true, ..self.with_metadata_columns() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn location(&self) -> &weir_delta::Location {
        &self.snapshot.location
    }

    pub fn layout(&self) -> &Arc<Layout> {
        &self.snapshot.layout
    }

    pub fn column_names(&self) -> Vec<String> {
        self.snapshot.layout.columns.iter().map(|column| column.name.clone()).collect()
    }

    /// The table that `scan` reads, if it is a Delta table.
    pub fn of(scan: &TableScan) -> Option<Self> {
        source_as_provider(&scan.source).ok()?.downcast_ref::<Self>().cloned()
    }

    /// Equal for tables that give the same rows for the same scan. `None` if it reads only some of its files.
    pub(crate) fn identity(&self) -> Option<(*const Snapshot, SchemaRef)> {
        let is_whole = self.selected_files.is_none() && self.probes.is_empty() && self.top.is_none();
        is_whole.then(|| (Arc::as_ptr(&self.snapshot), self.schema.clone()))
    }

    /// `scan`, reading this table.
    pub(crate) fn into_plan(self, scan: &TableScan) -> LogicalPlan {
        LogicalPlan::TableScan(TableScan { source: provider_as_source(Arc::new(self)), ..scan.clone() })
    }

    /// Keeps the files in which all of `predicates` may hold.
    pub(crate) fn pruning(&self, predicates: &[Arc<dyn PhysicalExpr>]) -> PruningPredicate {
        PruningPredicate::All(
            predicates
                .iter()
                .map(|predicate| PruningPredicate::may_hold(predicate, &self.full_schema))
                .collect(),
        )
    }

    /// The files that pass `pruning`.
    pub(crate) fn candidates(&self, pruning: &PruningPredicate) -> Candidates {
        let passed = pruning.prune(&*self.snapshot.files);
        match &self.selected_files {
            Some(selected_files) => Candidates::from_list(
                selected_files.iter().filter(|selected| passed.value(selected.file)).cloned().collect(),
                passed.len(),
            ),
            None => Candidates::from_mask(passed),
        }
    }

    pub(crate) fn bind<'a>(
        &self,
        expressions: impl IntoIterator<Item = &'a Expr>,
        session: &dyn Session,
    ) -> Result<Vec<Arc<dyn PhysicalExpr>>> {
        let (schema, context) =
            (DFSchema::try_from(self.full_schema.clone())?, PhysicalPlanningContext::default());
        let bind = |expr: &Expr| {
            create_physical_expr(&unnormalize_col(expr.clone()), &schema, session.execution_props(), &context)
        };
        expressions.into_iter().map(bind).collect()
    }

    /// Refuses to read a column of a type that Weir lacks.
    fn check_types(&self, projection: Option<&Vec<usize>>, filters: &[Expr]) -> Result<()> {
        for (at, field) in self.schema.fields().iter().enumerate() {
            let is_tested = || filters.iter().flat_map(Expr::column_refs).any(|it| it.name == *field.name());
            if let Some(kind) = weir_delta::lacking_type(field.data_type())
                && (projection.is_none_or(|it| it.contains(&at)) || is_tested())
            {
                return not_impl_err!("the type {kind} of the column {} of {}", field.name(), self.name);
            }
        }
        Ok(())
    }

    /// The first files that together have `rows` rows.
    fn enough_for(&self, rows: usize) -> Candidates {
        let (index, mut before) = (&self.snapshot.files, 0);
        let is_needed = |&file: &usize| {
            let is_needed = before < rows as u64;
            before = before.saturating_add(index.live_rows(file).unwrap_or(0));
            is_needed
        };
        Candidates::from_list(
            (0..index.len()).take_while(is_needed).map(SelectedFile::from).collect(),
            index.len(),
        )
    }
}

impl From<DeltaTable> for Relation {
    fn from(table: DeltaTable) -> Self {
        Self { names: table.column_names(), provider: Arc::new(table) }
    }
}

#[async_trait]
impl TableProvider for DeltaTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::{Exact, Unsupported};
        // One without a column stays above, where the optimizer drops it, or all that lies below it.
        let is_for_scan = |filter: &Expr| filter.any_column_refs() && !filter.is_volatile();
        Ok(filters.iter().map(|filter| if is_for_scan(filter) { Exact } else { Unsupported }).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let index = &self.snapshot.files;
        self.check_types(projection, filters)?;
        let predicates = self.bind(filters, session)?;
        let keys = self.bind(self.probes.iter().map(|(_, key)| key), session)?;
        let top_key = self.bind(self.top.iter().map(|(_, key)| key), session)?;
        let pruning = self.pruning(&predicates);
        let mut files = self.candidates(&pruning);
        let returns_whole_files = predicates.is_empty() && keys.is_empty() && self.selected_files.is_none();
        let (mut exact_rows, matching) = (None, files.count());
        match (self.top.as_ref().zip(top_key.first()), limit) {
            (Some(((top, _), key)), _) => {
                if let Some(bounds) =
                    MonotonicExpr::of(key, &self.full_schema).and_then(|monotonic| monotonic.bounds(&**index))
                {
                    let worst = top_k::worst_key(top, &bounds, index).filter(|_| returns_whole_files);
                    let passed = worst
                        .map_or(PruningPredicate::ALWAYS, |worst| top.pruning(key, &self.full_schema, &worst))
                        .prune(&**index);
                    let mut selected_files = files.among(&passed);
                    top_k::best_first(top, &bounds, &mut selected_files)?;
                    files = Candidates::from_list(selected_files, index.len());
                }
            }
            (_, Some(limit)) if returns_whole_files => files = self.enough_for(limit),
            _ if returns_whole_files => {
                exact_rows = Some(index.totals()).filter(|it| it.uncounted_bytes.is_none()).map(|it| it.rows)
            }
            _ => {}
        }

        let (totals, count) = (index.totals_of(&files.members), files.count() as u64);
        let cost = scan_cost_bytes(totals.bytes, totals.rows);
        let parallelism = |unit: u64| count.min(2).max(cost / unit).max(count / 16).max(1) as usize;
        let least =
            session.config().get_extension::<MinScanPartitions>().map_or(1, |it| it.0.min(count as usize));
        let scans = session
            .config()
            .get_extension::<Scans>()
            .ok_or_else(|| internal_datafusion_err!("no list of scans"))?;
        let mut scans = scans.0.lock();
        let most = session
            .config()
            .get_extension::<ScanMemory>()
            .map_or(usize::MAX, |it| it.partitions(projection.map_or(self.schema.fields().len(), Vec::len)));
        let scan = Scan {
            id: scans.len() as u32,
            table: self.name.clone(),
            table_id: self.snapshot.logged_id().map(Into::into),
            location: self.snapshot.location.handle(),
            layout: self.snapshot.layout.clone(),
            zone: self.zone.clone(),
            reading: self.reading.clone(),
            columns: projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect()),
            probes: self.probes.iter().map(|(probe, _)| *probe).collect(),
            top: self.top.as_ref().map(|(top, _)| *top),
            limit,
            is_binned: self.is_binned,
            partitions: parallelism(PARTITION_BYTES)
                .max(least)
                .min(session.config().target_partitions())
                .min(most),
            tasks: parallelism(TASK_BYTES),
            exact_rows: exact_rows.map(|rows| rows as usize),
        };
        scans.push(FileListing {
            table: self.name.clone(),
            snapshot: self.snapshot.clone(),
            schema: self.full_schema.clone(),
            pruning,
            is_selected: self.selected_files.is_some(),
            is_limited: files.count() < matching,
            is_count: scan.columns.is_empty()
                && limit.is_none()
                && keys.is_empty()
                && self.no_filter.is_none(),
            indexes: self.indexes.clone(),
            files,
            probes: scan.probes.iter().copied().zip(keys.iter().cloned()).collect(),
            partitions: scan.partitions,
            is_binned: self.is_binned,
            wants_bounds: scan.top.is_some(),
            no_filter: self.no_filter,
        });
        Ok(Arc::new(ScanExec::new(scan, [keys, top_key, predicates].concat())?))
    }
}
