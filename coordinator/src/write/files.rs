//! Writes the rows of a plan into a table's folder, and returns the `add` actions.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{Column, lit};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};
use itertools::Itertools;
use weir_delta::{Add, Layout, Snapshot, TargetSizes, keys};
use weir_error::ErrorClass;
use weir_formats::TextOutput;
use weir_index::{Id, Key};
use weir_planner::{DeltaTable, SelectedFile, is_streamed};
use weir_spark_sql::Relation;
use weir_worker::{Batches, Bin, Grouping, Step, StepExec, Write, WriteOutput, delete_files};

use super::small_files::files_to_merge;
use super::{Constraint, Target};
use crate::context::Context;
use crate::settings::Setting;

/// The tag with the target size that a file was written for.
pub(super) const TARGET_TAG: &str = "OPTIMIZE_TARGET_SIZE";
/// How much a table partition sends to one writer before it moves on to another, in memory and as a multiple
/// of the target size.
const TARGETS_PER_BIN: u64 = 8;

/// Rows that are only copied are read in UTC, where no two local times in partition values are one instant.
pub(super) const COPY_ZONE: &str = "UTC";

type Physical = Arc<dyn ExecutionPlan>;

/// How rows reach their writers.
pub(super) enum Distribution {
    /// Each partition of the plan writes its own rows.
    Direct,
    /// Likewise, with the rows of each bin together. These are the bins' row counts.
    Binned(BTreeMap<u64, u64>),
    /// Shuffled by the bins that this step gives them.
    Assigned(Bin, Vec<Arc<dyn PhysicalExpr>>),
    /// Shuffled by the bin, and sorted by the cell and rank, that follow the table's columns.
    Ranked,
    /// All go to one writer.
    Single,
}

#[derive(Clone)]
pub(crate) struct Writer<'a> {
    pub(super) context: &'a Context,
    pub(super) target: &'a Target,
    pub(super) layout: Arc<Layout>,
    pub(super) folder: &'a str,
    pub(super) sizes: TargetSizes,
    pub(super) constraints: Vec<Constraint>,
    /// The format of an export, unless that is Parquet.
    pub(super) text: Option<TextOutput>,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(
        context: &'a Context,
        target: &'a Target,
        constraints: Vec<Constraint>,
    ) -> Result<Self> {
        let sizes = target.sizes(context.settings(), Setting::BinSize, None)?;
        Ok(Self {
            context,
            target,
            layout: target.layout.clone(),
            folder: "",
            sizes,
            constraints,
            text: None,
        })
    }

    /// Writes new rows. `plan` has the table's columns.
    pub(crate) async fn insert(&self, plan: &LogicalPlan) -> Result<Vec<Add>> {
        let (settings, is_partitioned) = (self.context.settings(), !self.layout.partitions.is_empty());
        let is_clustered = !self.target.clustering.is_empty();
        let by_default =
            if is_partitioned { settings.is_on(Setting::OptimizePartitioned) } else { is_clustered };
        let is_optimized = settings.flag(Setting::OptimizeWrite).or(self
            .target
            .metadata
            .configuration
            .flag(keys::OPTIMIZE_WRITE));
        let is_optimized = is_optimized.unwrap_or(by_default);
        let optimized = self.context.planner().optimize(plan)?;
        // Clustering reads its input twice, first for a sample.
        if is_optimized && is_clustered && !optimized.exists(|node| Ok(is_streamed(node)))? {
            return self.cluster(plan, &self.target.clustering, None).await;
        }
        let is_ordered = is_sorted(&optimized);
        let distribution =
            if is_optimized && !is_ordered { self.by_partition() } else { Distribution::Direct };
        let files = without_bins(self.run(&optimized, distribution).await?);
        if is_optimized { self.merge_small_files(files, is_ordered).await } else { Ok(files) }
    }

    /// Rewrites each of `bins`, whose files are of one table partition, in order and with no shuffle.
    pub(super) async fn rewrite_bins(
        &self,
        source: &Arc<Snapshot>,
        bins: &[Vec<usize>],
    ) -> Result<Vec<(u64, Add)>> {
        let numbered = || (0..).zip(bins);
        let selected_files = numbered()
            .flat_map(|(bin, files)| files.iter().map(move |&file| SelectedFile { file, bin, rows: None }));
        let rows =
            |files: &[usize]| files.iter().map(|&file| source.files.live_rows(file)).sum::<Option<u64>>();
        let known = numbered().filter_map(|(bin, files)| Some((bin, rows(files)?))).collect();
        let table =
            DeltaTable::new(&self.target.name, &Arc::new(source.with_layout(&self.layout)), COPY_ZONE)?
                .with_files(selected_files.collect())
                .binned();
        let scan = Relation::from(table).scan()?.plan;
        let mut columns = scan.schema().columns();
        columns.drain(self.layout.columns.len()..columns.len() - 1);
        let plan = datafusion::logical_expr::LogicalPlanBuilder::from(scan)
            .project(columns.into_iter().map(datafusion::prelude::col))?;
        let unchecked = Self { constraints: Vec::new(), ..self.clone() };
        let files = unchecked
            .run(&self.context.planner().optimize(&plan.build()?)?, Distribution::Binned(known))
            .await?;
        check_rows(rows(&bins.concat()), files.iter().map(|(_, add)| add))?;
        Ok(files)
    }

    /// Merges the undersized files that several writers left. If `is_ordered`, it merges only neighbours.
    pub(super) async fn merge_small_files(&self, files: Vec<Add>, is_ordered: bool) -> Result<Vec<Add>> {
        let staged = Arc::new(Snapshot::unlogged(&self.target.location, &self.layout, COPY_ZONE, &files)?);
        let mut bins = Vec::new();
        for members in (0..files.len()).into_group_map_by(|&file| staged.partition_of(file)).into_values() {
            let sizes = members.iter().map(|&file| files[file].size).collect_vec();
            let chosen = files_to_merge(&sizes, self.sizes.target, is_ordered)
                .into_iter()
                .map(|at| members[at])
                .collect_vec();
            if !chosen.is_empty() {
                bins.push(chosen);
            }
        }
        if bins.is_empty() {
            return Ok(files);
        }
        let joined = without_bins(self.rewrite_bins(&staged, &bins).await?);
        let replaced: HashSet<usize> = bins.into_iter().flatten().collect();
        let (replaced, kept): (Vec<_>, Vec<_>) =
            files.into_iter().enumerate().partition(|(at, _)| replaced.contains(at));
        self.discard(replaced.iter().map(|(_, add)| add).collect()).await;
        Ok(kept.into_iter().map(|(_, add)| add).chain(joined).collect())
    }

    /// Deletes files that were never committed. What it misses is left to `VACUUM`.
    pub(super) async fn discard(&self, files: Vec<&Add>) {
        let files = self.context.activity().leftovers.lock().take(files.iter().map(|add| add.path.as_str()));
        delete_files(files).await
    }

    /// Runs the writers on an optimized plan. The files come with their bins, and in order within each.
    pub(super) async fn run(
        &self,
        plan: &LogicalPlan,
        distribution: Distribution,
    ) -> Result<Vec<(u64, Add)>> {
        let (grouping, bin_rows) = match &distribution {
            Distribution::Binned(rows) => (Grouping::Bins, rows.clone()),
            Distribution::Assigned(Bin::Curve { .. }, _) | Distribution::Ranked => {
                (Grouping::SortedBins, BTreeMap::new())
            }
            Distribution::Direct | Distribution::Assigned(..) | Distribution::Single => {
                (Grouping::Partitions, BTreeMap::new())
            }
        };
        let (indexes, keys): (Vec<_>, Vec<_>) = self.indexed_keys().await.into_iter().unzip();
        let write =
            Arc::new(Step::Write(Write { grouping, bin_rows, keys: keys.clone(), ..self.step() }.into()));
        let is_single = matches!(distribution, Distribution::Single);
        let is_shuffled = matches!(distribution, Distribution::Assigned(..) | Distribution::Ranked);
        let assigner = if let Distribution::Assigned(bin, keys) = distribution {
            Some((Arc::new(Step::Bin(bin)), keys))
        } else {
            None
        };
        // These nodes go on after optimization, which could move a check to rows that are never written.
        let finish = |plan: Physical| {
            let mut plan = self.with_checks(plan)?;
            if is_single && plan.output_partitioning().partition_count() > 1 {
                let partitions = self.context.planner().partitions();
                plan =
                    Arc::new(RepartitionExec::try_new(plan, Partitioning::Hash(vec![lit(0)], partitions))?);
            }
            if let Some((step, keys)) = &assigner {
                plan = StepExec::plan(step.clone(), keys.clone(), plan);
            }
            if is_shuffled {
                let at = self.layout.columns.len();
                let mut keys = self.partition_columns();
                keys.push(Arc::new(Column::new(plan.schema().field(at).name(), at)));
                let partitions = self.context.planner().partitions();
                plan = Arc::new(RepartitionExec::try_new(plan, Partitioning::Hash(keys, partitions))?);
            }
            Ok(StepExec::plan(write.clone(), Vec::new(), plan))
        };

        let mut files = Vec::new();
        for output in self.context.runner().write(plan, &finish).await? {
            match output {
                WriteOutput::File { add, bin } => files.push((bin, self.tagged(*add))),
                WriteOutput::Keys { key, run } => self
                    .context
                    .activity()
                    .new_keys
                    .lock()
                    .push(((indexes[key], keys[key].domain.clone()), run)),
                WriteOutput::End { .. } => {}
            }
        }
        files.sort_by_key(|(bin, _)| *bin);
        Ok(files)
    }

    /// Each index that is to cover the new files, with its key.
    async fn indexed_keys(&self) -> Vec<(Id, Key)> {
        let Some(base) = self.target.base.as_ref().filter(|_| self.folder.is_empty()) else {
            return Vec::new();
        };
        let indexes = self.context.lake().indexes().recent(base).await;
        let all = indexes.iter().flat_map(|it| &it.manifest.indexes);
        all.filter_map(|index| Some((index.id, index.key(&self.layout)?))).collect()
    }

    /// The rows of an optimized plan, which fails where a write would.
    pub(crate) async fn checked(&self, plan: &LogicalPlan) -> Result<Batches> {
        self.context.runner().run(plan, &|plan| self.with_checks(plan)).await
    }

    fn with_checks(&self, plan: Physical) -> Result<Physical> {
        let schema = super::constraints::unchecked_schema(self.context, &self.layout)?;
        self.constraints.iter().try_fold(plan, |plan, constraint| {
            let check = self.context.planner().physical_expr(constraint.enforced(), &schema)?;
            Ok(Arc::new(FilterExec::try_new(check, plan)?) as Physical)
        })
    }

    pub(super) fn step(&self) -> Write {
        Write {
            location: self.target.location.handle(),
            folder: self.folder.into(),
            layout: self.layout.clone(),
            properties: self.target.metadata.configuration.clone(),
            text: self.text.clone(),
            target_bytes: self.sizes.target,
            grouping: Grouping::Partitions,
            bin_rows: BTreeMap::new(),
            keys: Vec::new(),
        }
    }

    /// Each table partition goes to few writers.
    pub(super) fn by_partition(&self) -> Distribution {
        let bytes = self.sizes.target.saturating_mul(TARGETS_PER_BIN) as usize;
        Distribution::Assigned(Bin::ByPartition { bytes }, self.partition_columns())
    }

    fn tagged(&self, mut add: Add) -> Add {
        if self.sizes.is_from_table {
            add.tags.get_or_insert_default().insert(TARGET_TAG.into(), Some(self.sizes.target.to_string()));
        }
        add
    }

    fn partition_columns(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        self.layout
            .partitions
            .iter()
            .map(|&at| Arc::new(Column::new(&self.layout.columns[at].name.to_lowercase(), at)) as _)
            .collect()
    }
}

pub(super) fn without_bins(files: Vec<(u64, Add)>) -> Vec<Add> {
    files.into_iter().map(|(_, add)| add).collect()
}

pub(crate) fn rows_in<'a>(files: impl IntoIterator<Item = &'a Add>) -> u64 {
    files.into_iter().filter_map(Add::rows).sum()
}

/// The last guard against a lost or doubled row, wherever the log says how many there must be.
pub(super) fn check_rows<'a>(expected: Option<u64>, files: impl IntoIterator<Item = &'a Add>) -> Result<()> {
    match (expected, rows_in(files)) {
        (Some(expected), written) if written != expected => {
            let counts = format!("{written} rows where the log calls for {expected}");
            Err(ErrorClass::Damaged.error(format!("a rewrite gave {counts}; nothing was committed")))
        }
        _ => Ok(()),
    }
}

pub(super) fn is_sorted(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Sort(_) => true,
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Limit(_) => {
            plan.inputs().into_iter().all(is_sorted)
        }
        _ => false,
    }
}
