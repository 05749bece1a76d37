//! Estimates of rows, distinct values and work, from the file index up through a plan.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, JoinType, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, FetchType, Join, LogicalPlan, TableScan};
use weir_delta::{FileIndex, Totals};

use super::join::as_join;
use super::selectivity::{narrow, number};
use super::table::DeltaTable;
use super::trace::{Key, below};

/// For a source that says nothing about itself.
const UNKNOWN_ROWS: f64 = 100_000.0;
/// For a file whose rows the log does not count.
const BYTES_PER_ROW: u64 = 50;
/// Work is counted in rows probed. These are the costs of hashing a row, and of reading one value.
const BUILD: f64 = 4.0;
const READ: f64 = 0.4;
/// What a filter that passes nothing saves of the work below it.
const SAVED: f64 = 0.95;

#[derive(Clone, Debug)]
pub(super) struct Estimate {
    pub(super) rows: f64,
    /// The rows of the largest table below, before any predicate.
    pub(super) base_rows: f64,
    pub(super) work: f64,
    pub(super) columns: Vec<Spread>,
}

/// What is known of one column.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spread {
    pub(super) distinct: f64,
    /// The distinct values before any predicate.
    pub(super) domain: f64,
    pub(super) range: Option<(f64, f64)>,
    /// The work that a filter on this column can reach.
    pub(super) reach: f64,
}

impl Spread {
    pub(super) fn unknown(rows: f64) -> Self {
        Self { distinct: rows.max(1.0), domain: rows.max(1.0), range: None, reach: 0.0 }
    }
}

/// The spread of the one column that `expr` is computed from.
pub(super) fn spread_of(expr: &Expr, schema: &DFSchema, columns: &[Spread]) -> Option<Spread> {
    let references = expr.column_refs();
    let column = references.iter().next().filter(|_| references.len() == 1)?;
    let spread = *columns.get(schema.maybe_index_of_column(column)?)?;
    Some(if Key::of(expr, schema).is_some() { spread } else { Spread { reach: 0.0, ..spread } })
}

impl Estimate {
    pub(super) fn key(&self, expr: &Expr, schema: &DFSchema) -> Spread {
        spread_of(expr, schema, &self.columns).unwrap_or(Spread::unknown(self.rows))
    }

    /// Bounds what no plan can exceed, and what no estimate should fall below.
    pub(super) fn settled(mut self) -> Self {
        self.rows = if self.rows.is_nan() { 1.0 } else { self.rows.clamp(1.0, 1e30) };
        self.columns.iter_mut().for_each(|column| column.distinct = column.distinct.clamp(1.0, self.rows));
        self
    }
}

/// What one side of a join does to the other. `keys` pair the build side's spreads with the probe side's.
pub(super) struct Meeting {
    /// The pairs of rows with equal keys.
    pub(super) pairs: f64,
    /// The share of the probe side that passes the build side's filters.
    pub(super) passing: f64,
    /// The work of the join and of both sides, less what the filters save.
    pub(super) work: f64,
}

pub(super) fn meet(build: &Estimate, probe: &Estimate, keys: &[(Spread, Spread)], filters: bool) -> Meeting {
    if keys.is_empty() {
        let pairs = build.rows * probe.rows;
        return Meeting { pairs, passing: 1.0, work: build.work + probe.work + BUILD * build.rows + pairs };
    }
    // Whether a predicate kept keys that the other side has or keys from the whole domain is unknown,
    // so take the middle.
    let values = |(a, b): &(Spread, Spread)| (a.distinct.max(b.distinct) * a.domain.max(b.domain)).sqrt();
    let widest = keys.iter().map(values).fold(1.0, f64::max);
    // The parts of a composite key are seldom independent.
    let combinations =
        keys.iter().map(values).product::<f64>().min(build.base_rows.min(probe.base_rows)).max(widest);
    let share = |key: &(Spread, Spread)| (key.0.distinct / values(key)).min(1.0);
    let passing = keys.iter().map(share).fold(1.0, f64::min);
    let saved = keys.iter().map(|key| key.1.reach * SAVED * (1.0 - share(key))).fold(0.0, f64::max);
    let (saved, probed) =
        if filters && saved > 0.0 { (saved, probe.rows * passing) } else { (0.0, probe.rows) };
    let pairs = build.rows * probe.rows / combinations;
    Meeting {
        pairs,
        passing,
        work: build.work + (probe.work - saved).max(0.0) + BUILD * build.rows + probed + pairs,
    }
}

/// The spreads of a join's keys: left, then right.
pub(super) fn join_keys(join: &Join, left: &Estimate, right: &Estimate) -> Vec<(Spread, Spread)> {
    join.on
        .iter()
        .map(|(a, b)| (left.key(a, join.left.schema()), right.key(b, join.right.schema())))
        .collect()
}

/// Whether the join drops the unmatched rows of its right side, so that its left side may filter it.
pub(super) fn may_filter_right(kind: JoinType, null_aware: bool) -> bool {
    use JoinType::*;
    matches!(kind, Inner | Left | LeftSemi | RightSemi | LeftAnti) && !null_aware
}

/// A join as it is written, and with its sides swapped.
pub(super) fn both_ways(join: &Join, left: &Estimate, right: &Estimate) -> [Meeting; 2] {
    let keys = join_keys(join, left, right);
    let swapped: Vec<_> = keys.iter().map(|&(a, b)| (b, a)).collect();
    [
        meet(left, right, &keys, may_filter_right(join.join_type, join.null_aware)),
        meet(right, left, &swapped, may_filter_right(join.join_type.swap(), join.null_aware)),
    ]
}

pub(crate) struct Estimator<'a> {
    state: &'a SessionState,
    /// Only these columns' statistics are worth parsing.
    telling: HashSet<String>,
}

impl<'a> Estimator<'a> {
    pub(crate) fn new(plan: &LogicalPlan, state: &'a SessionState) -> Result<Self> {
        let mut telling = HashSet::new();
        plan.apply(|node| {
            let mut used: Vec<Expr> = Vec::new();
            match node {
                LogicalPlan::Projection(it) => {
                    used.extend(
                        it.expr
                            .iter()
                            .zip(it.schema.fields())
                            .filter(|it| telling.contains(it.1.name()))
                            .map(|it| it.0.clone()),
                    );
                }
                LogicalPlan::Union(union) => {
                    let is_telling = |at: &usize| telling.contains(union.schema.field(*at).name());
                    for at in (0..union.schema.fields().len()).filter(is_telling) {
                        used.extend(
                            union.inputs.iter().map(|input| Expr::from(input.schema().qualified_field(at))),
                        );
                    }
                }
                LogicalPlan::Aggregate(it) => used = it.group_expr.clone(),
                LogicalPlan::Join(_) | LogicalPlan::Filter(_) | LogicalPlan::TableScan(_) => {
                    used = node.expressions()
                }
                _ => {}
            }
            telling.extend(used.iter().flat_map(Expr::column_refs).map(|column| column.name.clone()));
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(Self { state, telling })
    }

    /// The rows that `plan` is expected to give.
    pub(crate) fn rows(&self, plan: &LogicalPlan) -> f64 {
        self.whole(plan).rows
    }

    fn whole(&self, plan: &LogicalPlan) -> Estimate {
        self.node(plan, &plan.inputs().into_iter().map(|input| self.whole(input)).collect::<Vec<_>>())
    }

    /// The estimate for `plan`, given those for its inputs.
    pub(super) fn node(&self, plan: &LogicalPlan, inputs: &[Estimate]) -> Estimate {
        let mut estimate = match (plan, as_join(plan), inputs) {
            (LogicalPlan::TableScan(scan), ..) => return self.scan(scan).settled(),
            (_, Some(join), [left, right]) => joined(join, left, right),
            _ => other(plan, inputs),
        };
        estimate.columns.resize(plan.schema().fields().len(), Spread::unknown(estimate.rows));
        let below_work: f64 = inputs.iter().map(|input| input.work).sum();
        for (at, column) in estimate.columns.iter_mut().enumerate() {
            column.reach = 0.0;
            if self.telling.contains(plan.schema().field(at).name()) {
                let key = Key::of(&Expr::from(plan.schema().qualified_field(at)), plan.schema());
                let keys = key.map(|key| below(plan, &key, false)).unwrap_or_default();
                let reached: f64 = keys
                    .iter()
                    .filter_map(|(input, key)| Some(inputs[*input].columns.get(key.column)?.reach))
                    .sum();
                // A filter on one side of a join thins the join, and through the join's own filters the other side.
                let share = if inputs.len() == 2 && as_join(plan).is_some() {
                    (reached / below_work).max(0.5)
                } else {
                    reached / below_work
                };
                column.reach = if reached > 0.0 { estimate.work * share.min(1.0) } else { 0.0 };
            }
        }
        estimate.settled()
    }

    fn scan(&self, scan: &TableScan) -> Estimate {
        let width = scan.projected_schema.fields().len();
        let Some(table) = DeltaTable::of(scan) else {
            let rows = crate::catalog::known_rows(scan).map_or(UNKNOWN_ROWS, |rows| rows as f64);
            return Estimate {
                rows,
                base_rows: rows,
                work: rows,
                columns: vec![Spread::unknown(rows); width],
            };
        };
        let files = &table.snapshot.files;
        let base_rows = rows_in(files.totals());
        let test = table.test(&table.bind(&scan.filters, self.state).unwrap_or_default());
        let read_rows = rows_in(files.totals_of(&table.candidates(&test).members));
        let work = read_rows * READ * (width + scan.filters.len() + 1) as f64;

        let schema = DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema());
        let schema = schema.unwrap_or_else(|_| DFSchema::empty());
        let spread = |(at, field): (usize, &arrow::datatypes::FieldRef)| {
            let range = self.telling.contains(field.name()).then(|| range_of(files, at)).flatten();
            let values = match (range, field.data_type()) {
                (Some((min, max)), DataType::Decimal128(_, scale)) => {
                    (max - min) * 10f64.powi((*scale).into()) + 1.0
                }
                (Some((min, max)), kind) if !kind.is_floating() => max - min + 1.0,
                _ => base_rows,
            };
            let is_partition = table.snapshot.layout.partitions.contains(&at);
            let values = values.min(if is_partition { files.len() as f64 } else { base_rows });
            Spread { range, reach: work, ..Spread::unknown(values) }
        };
        let mut columns: Vec<Spread> = schema.fields().iter().enumerate().map(spread).collect();
        let rows = (base_rows * narrow(&scan.filters, &schema, &mut columns)).min(read_rows);
        if let Some(projection) = &scan.projection {
            columns = projection.iter().filter_map(|&at| columns.get(at).copied()).collect();
        }
        columns.resize(width, Spread::unknown(rows));
        Estimate { rows: scan.fetch.map_or(rows, |limit| rows.min(limit as f64)), base_rows, work, columns }
    }
}

pub(super) fn rows_in(files: Totals) -> f64 {
    files.rows as f64 + (files.uncounted_bytes.unwrap_or(0) / BYTES_PER_ROW) as f64
}

fn range_of(files: &FileIndex, column: usize) -> Option<(f64, f64)> {
    let [min, max] = files.extremes(column)?;
    number(&min).zip(number(&max)).filter(|(min, max)| (max - min).is_finite())
}

fn joined(join: &Join, left: &Estimate, right: &Estimate) -> Estimate {
    use JoinType::*;
    let [straight, swapped] = both_ways(join, left, right);
    let mut columns = [left.columns.as_slice(), &right.columns].concat();
    let both = join.left.schema().join(join.right.schema()).unwrap_or_else(|_| DFSchema::empty());
    let share = narrow(&join.filter, &both, &mut columns.clone());
    let pairs = straight.pairs * share;
    let matched = |side: &Estimate, passing: f64| (side.rows * passing).min(pairs);
    let (left_matched, right_matched) = (matched(left, swapped.passing), matched(right, straight.passing));
    let rows = match join.join_type {
        Inner => pairs,
        Left => pairs.max(left.rows),
        Right => pairs.max(right.rows),
        Full => pairs.max(left.rows).max(right.rows),
        LeftSemi => left_matched,
        RightSemi => right_matched,
        LeftAnti => (left.rows - left_matched).max(left.rows / 4.0),
        RightAnti => (right.rows - right_matched).max(right.rows / 4.0),
        LeftMark => left.rows,
        RightMark => right.rows,
    };
    if matches!(join.join_type, Inner | LeftSemi | RightSemi) {
        for ((a, b), spreads) in join.on.iter().zip(join_keys(join, left, right)) {
            for key in [a, b].into_iter().filter_map(|side| Key::of(side, &both)) {
                columns[key.column].distinct = spreads.0.distinct.min(spreads.1.distinct);
            }
        }
    }
    match join.join_type {
        LeftSemi | LeftAnti | LeftMark => columns.truncate(left.columns.len()),
        RightSemi | RightAnti | RightMark => columns = columns.split_off(left.columns.len()),
        Inner | Left | Right | Full => {}
    }
    Estimate {
        rows,
        base_rows: left.base_rows.max(right.base_rows),
        work: straight.work.min(swapped.work),
        columns,
    }
}

fn other(plan: &LogicalPlan, inputs: &[Estimate]) -> Estimate {
    let Some(input) = inputs.first() else {
        let rows = plan.max_rows().map_or(UNKNOWN_ROWS, |rows| rows as f64);
        return Estimate { rows, base_rows: rows, work: rows, columns: Vec::new() };
    };
    let mut estimate = input.clone();
    match plan {
        LogicalPlan::Projection(it) => {
            estimate.columns = it.expr.iter().map(|expr| input.key(expr, it.input.schema())).collect()
        }
        LogicalPlan::Filter(it) => {
            estimate.rows *= narrow([&it.predicate], it.input.schema(), &mut estimate.columns)
        }
        LogicalPlan::Aggregate(it) => {
            let groups =
                datafusion::logical_expr::utils::grouping_set_to_exprlist(&it.group_expr).unwrap_or_default();
            estimate.columns = groups.iter().map(|group| input.key(group, it.input.schema())).collect();
            estimate.rows =
                estimate.columns.iter().map(|column| column.distinct).product::<f64>().min(input.rows);
            estimate.base_rows =
                estimate.columns.iter().map(|column| column.domain).product::<f64>().min(input.base_rows);
            estimate.work += input.rows + BUILD * estimate.rows;
        }
        LogicalPlan::Union(_) => {
            for more in &inputs[1..] {
                estimate.rows += more.rows;
                estimate.base_rows += more.base_rows;
                estimate.work += more.work;
                for (column, other) in estimate.columns.iter_mut().zip(&more.columns) {
                    (column.distinct, column.domain) =
                        (column.distinct.max(other.distinct), column.domain.max(other.domain));
                }
            }
        }
        LogicalPlan::Limit(limit) => {
            if let Ok(FetchType::Literal(Some(rows))) = limit.get_fetch_type() {
                estimate.rows = estimate.rows.min(rows as f64);
            }
        }
        LogicalPlan::Sort(_) | LogicalPlan::Window(_) => estimate.work += BUILD * input.rows,
        LogicalPlan::SubqueryAlias(_) => {}
        _ => estimate.columns.clear(),
    }
    estimate
}
