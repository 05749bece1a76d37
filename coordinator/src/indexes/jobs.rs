//! The plans that make segments: of a table's files, or of other segments.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, ident};
use itertools::Itertools;
use serde_json::json;
use weir_delta::{Add, Column, Layout, Snapshot};
use weir_index::{CoveredFile, Folder, Id, Key, MAX_SEGMENT_ENTRIES, Merge, Places, Run, Segment};
use weir_planner::{DeltaTable, SelectedFile};
use weir_proto::NewFile;
use weir_spark_sql::Relation;
use weir_worker::{FILE, IndexJob, ROW, Step, StepExec, WriteIndex, WriteOutput};

use crate::context::Context;

/// The files of one plan, whose names travel within it.
const MAX_FILES: usize = 1 << 16;
/// A smaller merge is not worth a second job.
const JOB_ENTRIES: u64 = 1 << 19;

/// What it makes is deleted when the statement ends, unless it is [kept](Self::keep).
pub(crate) struct Builder<'a> {
    pub(crate) context: &'a Context,
    pub(crate) name: &'a str,
    pub(crate) table: &'a Snapshot,
}

impl Builder<'_> {
    /// Segments for `files`, with a part for each time that a writer's memory was full.
    pub(crate) async fn cover(&self, key: &Key, files: Vec<usize>) -> Result<Vec<Segment>> {
        let (mut segments, mut batch, mut rows, all) = (Vec::new(), Vec::new(), 0u64, &self.table.files);
        for (at, &file) in files.iter().enumerate() {
            batch.push(file);
            rows = rows.saturating_add(all.stored_rows(file).unwrap_or(all.sizes()[file] / 8));
            if rows >= MAX_SEGMENT_ENTRIES || batch.len() == MAX_FILES || at + 1 == files.len() {
                self.context.activity().set_step(format!(
                    "indexed {} of {} files",
                    at + 1 - batch.len(),
                    files.len()
                ));
                segments.extend(self.cover_batch(key, &std::mem::take(&mut batch)).await?);
                rows = 0;
            }
        }
        Ok(segments)
    }

    async fn cover_batch(&self, key: &Key, files: &[usize]) -> Result<Option<Segment>> {
        let Snapshot { layout, files: all, .. } = self.table;
        // Another version of the table may have the file without its deletion vector.
        let whole = files.iter().map(|&file| all.add(file).map(|add| Add { deletion_vector: None, ..add }));
        let root = ident(layout.columns[key.path.column].name.to_lowercase());
        let values = key.path.fields.iter().fold(root, |outer, name| outer.field(name));
        let job = IndexJob::Cover(files.iter().map(|&file| Places::id(all, file)).collect());
        let columns = vec![ident(FILE), ident(ROW), values.alias("key")];
        let run = self.run(job, layout, &whole.collect::<Result<Vec<_>>>()?, columns).await?;
        if run.files.is_empty() { Ok(None) } else { self.segment(&key.domain, run).await.map(Some) }
    }

    /// One segment with what `inputs` have of `files`, which must not be empty.
    pub(crate) async fn merge(&self, inputs: Vec<Segment>, files: Vec<CoveredFile>) -> Result<Segment> {
        self.context.activity().set_step("merging the segments of an index".into());
        let output = self.segment(&inputs[0].domain, Run { files, parts: Vec::new() }).await?;
        let entries = inputs.iter().map(Segment::entries).fold(0, u64::saturating_add);
        let jobs = (entries / JOB_ENTRIES).clamp(1, self.context.runner().parallelism() as u64);
        // A scan deals the jobs out to the workers, as files of one row that it has no need to open.
        let stats = Some(json!({"numRecords": 1}).to_string());
        let add =
            |job: u64| Add { path: job.to_string(), size: 1 << 30, stats: stats.clone(), ..Add::default() };
        let layout = Layout { columns: vec![Column::new("job", &DataType::Int64)?], ..Layout::default() };
        let merge = IndexJob::Merge(Merge { inputs, output: output.clone(), jobs: jobs as usize });
        let run =
            self.run(merge, &layout.into(), &(0..jobs).map(add).collect_vec(), vec![ident(FILE)]).await?;
        Ok(output.with_parts(run.parts))
    }

    pub(crate) async fn segment(&self, domain: &str, run: Run) -> Result<Segment> {
        let (id, location) = (Id::random(), &self.table.location);
        self.context
            .activity()
            .leftovers
            .lock()
            .extend([NewFile { table: location.handle(), path: id.path() }]);
        Segment::create(&Folder::of(location), id, domain, run).await
    }

    /// For segments that a manifest is about to list.
    pub(crate) fn keep<'a>(&self, segments: impl IntoIterator<Item = &'a Segment>) {
        let paths = segments.into_iter().flat_map(Segment::objects).map(Id::path).collect_vec();
        self.context.activity().leftovers.lock().take(paths.iter().map(String::as_str));
    }

    /// Gives `job` these `columns` of `files`, each file whole and in order.
    async fn run(
        &self,
        job: IndexJob,
        layout: &Arc<Layout>,
        files: &[Add],
        columns: Vec<Expr>,
    ) -> Result<Run> {
        let (location, zone) = (&self.table.location, self.context.zone());
        let own_bins = (0..files.len()).map(|file| SelectedFile { file, bin: file as u64, rows: None });
        let table =
            DeltaTable::new(self.name, &Snapshot::unlogged(location, layout, zone, files)?.into(), zone)?;
        let scan = Relation::from(table.with_files(own_bins.collect()).binned()).scan()?.plan;
        let plan =
            self.context.planner().optimize(&LogicalPlanBuilder::from(scan).project(columns)?.build()?)?;
        let step = Arc::new(Step::Index(WriteIndex { location: location.handle(), job }.into()));
        let mut all = Run::default();
        for output in self
            .context
            .runner()
            .write(&plan, &|plan| Ok(StepExec::plan(step.clone(), Vec::new(), plan)))
            .await?
        {
            if let WriteOutput::Keys { run, .. } = output {
                all.append(run);
            }
        }
        Ok(all)
    }
}
