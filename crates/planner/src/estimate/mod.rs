//! Estimates of rows, distinct values and cost, from the file index up through a plan.
//!
//! The unit of cost is the probing of one row in a hash table.

mod join_cost;
mod selectivity;
mod stats;

use std::collections::HashSet;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, JoinType, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, FetchType, Join, LogicalPlan, TableScan};
use weir_delta::{ColumnPath, PruningPredicate, Totals};

use self::join_cost::ROWS_PER_HIT;
use self::join_cost::{BUILD_COST, join_keys};
pub(crate) use self::join_cost::{cost_both_ways, hash_join_cost, may_filter_right};
use self::selectivity::number;
pub(crate) use self::selectivity::selectivity;
pub(crate) use self::stats::{ColumnStats, Estimate};
use crate::join::as_join;
use crate::tables::{DeltaTable, known_rows, series_rows};
use crate::trace::{TracedKey, keys_in_inputs};

/// For a source that says nothing about itself.
const UNKNOWN_ROWS: f64 = 100_000.0;
/// For a file whose rows the log does not count.
const BYTES_PER_ROW: u64 = 50;
/// Rows are seldom grouped by what is unique to each.
const ROWS_PER_GROUP: f64 = 2.0;
/// The cost of reading one value.
const READ_COST: f64 = 0.4;

pub(crate) struct Estimator<'a> {
    state: &'a SessionState,
    /// Only these columns' statistics are worth parsing.
    relevant: HashSet<String>,
}

impl<'a> Estimator<'a> {
    pub(crate) fn new(plan: &LogicalPlan, state: &'a SessionState) -> Result<Self> {
        let mut relevant = HashSet::new();
        plan.apply(|node| {
            let mut used: Vec<Expr> = Vec::new();
            match node {
                LogicalPlan::Projection(it) => {
                    used.extend(
                        it.expr
                            .iter()
                            .zip(it.schema.fields())
                            .filter(|it| relevant.contains(it.1.name()))
                            .map(|it| it.0.clone()),
                    );
                }
                LogicalPlan::Union(union) => {
                    let is_relevant = |at: &usize| relevant.contains(union.schema.field(*at).name());
                    for at in (0..union.schema.fields().len()).filter(is_relevant) {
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
            relevant.extend(used.iter().flat_map(Expr::column_refs).map(|column| column.name.clone()));
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(Self { state, relevant })
    }

    /// The rows that `plan` is expected to give.
    pub(crate) fn rows(&self, plan: &LogicalPlan) -> f64 {
        self.subtree(plan).rows
    }

    pub(crate) fn subtree(&self, plan: &LogicalPlan) -> Estimate {
        self.with_stored(plan, &|_| None)
    }

    /// The estimate for `plan`, if the nodes that `stored` has an estimate for are read from memory.
    pub(crate) fn with_stored<'e>(
        &self,
        plan: &LogicalPlan,
        stored: &dyn Fn(&LogicalPlan) -> Option<&'e Estimate>,
    ) -> Estimate {
        if let Some(estimate) = stored(plan) {
            let columns =
                estimate.columns.iter().map(|it| ColumnStats { prunable_cost: 0.0, ..*it }).collect();
            return Estimate { cost: estimate.rows, columns, ..*estimate };
        }
        let inputs: Vec<_> = plan.inputs().into_iter().map(|input| self.with_stored(input, stored)).collect();
        self.node(plan, &inputs)
    }

    /// The estimate for `plan`, given those for its inputs.
    pub(crate) fn node(&self, plan: &LogicalPlan, inputs: &[Estimate]) -> Estimate {
        let mut estimate = match (plan, as_join(plan), inputs) {
            (LogicalPlan::TableScan(scan), ..) => return self.scan(scan).clamped(),
            (_, Some(join), [left, right]) => joined(join, left, right),
            _ => other(plan, inputs),
        };
        estimate.columns.resize(plan.schema().fields().len(), ColumnStats::unknown(estimate.rows));
        let input_cost: f64 = inputs.iter().map(|input| input.cost).sum();
        for (at, column) in estimate.columns.iter_mut().enumerate() {
            column.prunable_cost = 0.0;
            if self.relevant.contains(plan.schema().field(at).name()) {
                let key = TracedKey::of(&Expr::from(plan.schema().qualified_field(at)), plan.schema());
                let keys = key.map(|key| keys_in_inputs(plan, &key, false)).unwrap_or_default();
                let prunable: f64 = keys
                    .iter()
                    .filter_map(|(input, key)| Some(inputs[*input].columns.get(key.column)?.prunable_cost))
                    .sum();
                // A filter on one side of a join shrinks the join, and through the join's own filters
                // the other side.
                let fraction = if inputs.len() == 2 && as_join(plan).is_some() {
                    (prunable / input_cost).max(0.5)
                } else {
                    prunable / input_cost
                };
                column.prunable_cost = if prunable > 0.0 { estimate.cost * fraction.min(1.0) } else { 0.0 };
            }
        }
        estimate.clamped()
    }

    fn scan(&self, scan: &TableScan) -> Estimate {
        let width = scan.projected_schema.fields().len();
        let Some(table) = DeltaTable::of(scan) else {
            let rows = known_rows(scan)
                .map(|rows| rows as f64)
                .or_else(|| series_rows(scan))
                .unwrap_or(UNKNOWN_ROWS);
            return Estimate {
                rows,
                base_rows: rows,
                cost: rows,
                columns: vec![ColumnStats::unknown(rows); width],
            };
        };
        let files = &table.snapshot.files;
        let base_rows = rows_in(files.totals());
        let pruning = table.pruning(&table.bind(&scan.filters, self.state).unwrap_or_default());
        let read_rows = rows_in(files.totals_of(&table.candidates(&pruning).members));
        let rows_per_key = |path: &ColumnPath| {
            let (index, key) = table.indexes.as_ref()?.on(table.layout(), path)?;
            index.segments_for(&key).next().map(|_| index.rows_per_key(base_rows))
        };
        let found_rows = rows_by_index(&pruning, &rows_per_key);
        let cost =
            read_rows.min(found_rows * ROWS_PER_HIT) * READ_COST * (width + scan.filters.len() + 1) as f64;

        let schema = DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema());
        let schema = schema.unwrap_or_else(|_| DFSchema::empty());
        let column_stats = |(at, field): (usize, &arrow::datatypes::FieldRef)| {
            let bounds = self.relevant.contains(field.name()).then(|| files.extremes(at)).flatten();
            let range = bounds.as_ref().and_then(range_of);
            let between = match (range, field.data_type()) {
                (Some((min, max)), DataType::Decimal128(_, scale)) => {
                    Some((max - min) * 10f64.powi((*scale).into()) + 1.0)
                }
                (Some((min, max)), kind) if !kind.is_floating() => Some(max - min + 1.0),
                _ => bounds.filter(|[min, max]| min == max && !min.is_null()).map(|_| 1.0),
            };
            let values = between.unwrap_or(base_rows);
            let is_partition = table.snapshot.layout.partitions.contains(&at);
            let values = values.min(if is_partition { files.len() as f64 } else { base_rows });
            let counted = rows_per_key(&at.into()).map(|rows| base_rows / rows);
            let values = values.min(counted.unwrap_or(values));
            ColumnStats {
                range,
                density: between.map(|between| values / between),
                prunable_cost: cost,
                is_indexed: counted.is_some(),
                ..ColumnStats::unknown(values)
            }
        };
        let mut columns: Vec<ColumnStats> = schema.fields().iter().enumerate().map(column_stats).collect();
        let rows = (base_rows * selectivity(&scan.filters, &schema, &mut columns)).min(read_rows);
        if let Some(projection) = &scan.projection {
            columns = projection.iter().filter_map(|&at| columns.get(at).copied()).collect();
        }
        columns.resize(width, ColumnStats::unknown(rows));
        Estimate { rows: scan.fetch.map_or(rows, |limit| rows.min(limit as f64)), base_rows, cost, columns }
    }
}

pub(crate) fn rows_in(files: Totals) -> f64 {
    files.rows as f64 + (files.uncounted_bytes.unwrap_or(0) / BYTES_PER_ROW) as f64
}

/// The rows that indexes find for `pruning`, which is infinity if they say nothing of it.
fn rows_by_index(pruning: &PruningPredicate, rows_per_key: &dyn Fn(&ColumnPath) -> Option<f64>) -> f64 {
    let of = |child| rows_by_index(child, rows_per_key);
    match pruning {
        PruningPredicate::All(children) => children.iter().map(of).fold(f64::INFINITY, f64::min),
        PruningPredicate::Any(children) => children.iter().map(of).sum(),
        leaf => leaf
            .as_equality()
            .and_then(|it| Some(rows_per_key(it.path)? * it.count()? as f64))
            .unwrap_or(f64::INFINITY),
    }
}

fn range_of([min, max]: &[ScalarValue; 2]) -> Option<(f64, f64)> {
    number(min).zip(number(max)).filter(|(min, max)| (max - min).is_finite())
}

fn joined(join: &Join, left: &Estimate, right: &Estimate) -> Estimate {
    use JoinType::*;
    let [straight, swapped] = cost_both_ways(join, left, right);
    let mut columns = [left.columns.as_slice(), &right.columns].concat();
    let both = join.left.schema().join(join.right.schema()).unwrap_or_else(|_| DFSchema::empty());
    let fraction = selectivity(&join.filter, &both, &mut columns.clone());
    let pairs = straight.pairs * fraction;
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
        for ((a, b), key_stats) in join.on.iter().zip(join_keys(join, left, right)) {
            for key in [a, b].into_iter().filter_map(|side| TracedKey::of(side, &both)) {
                columns[key.column].distinct = key_stats.0.distinct.min(key_stats.1.distinct);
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
        cost: straight.cost.min(swapped.cost),
        columns,
    }
}

fn other(plan: &LogicalPlan, inputs: &[Estimate]) -> Estimate {
    let Some(input) = inputs.first() else {
        let rows = plan.max_rows().map_or(UNKNOWN_ROWS, |rows| rows as f64);
        return Estimate { rows, base_rows: rows, cost: rows, columns: Vec::new() };
    };
    let mut estimate = input.clone();
    match plan {
        LogicalPlan::Projection(it) => {
            estimate.columns = it.expr.iter().map(|expr| input.key(expr, it.input.schema())).collect()
        }
        LogicalPlan::Filter(it) => {
            estimate.rows *= selectivity([&it.predicate], it.input.schema(), &mut estimate.columns)
        }
        LogicalPlan::Aggregate(it) => {
            let groups =
                datafusion::logical_expr::utils::grouping_set_to_exprlist(&it.group_expr).unwrap_or_default();
            estimate.columns = groups.iter().map(|group| input.key(group, it.input.schema())).collect();
            let combinations: f64 = estimate.columns.iter().map(|column| column.distinct).product();
            estimate.rows = combinations.min(input.rows / ROWS_PER_GROUP);
            estimate.base_rows = estimate
                .columns
                .iter()
                .map(|column| column.base_distinct)
                .product::<f64>()
                .min(input.base_rows);
            estimate.cost += input.rows + BUILD_COST * estimate.rows;
        }
        LogicalPlan::Union(_) => {
            for more in &inputs[1..] {
                estimate.rows += more.rows;
                estimate.base_rows += more.base_rows;
                estimate.cost += more.cost;
                for (column, other) in estimate.columns.iter_mut().zip(&more.columns) {
                    (column.distinct, column.base_distinct) =
                        (column.distinct.max(other.distinct), column.base_distinct.max(other.base_distinct));
                }
            }
        }
        LogicalPlan::Limit(limit) => {
            if let Ok(FetchType::Literal(Some(rows))) = limit.get_fetch_type() {
                estimate.rows = estimate.rows.min(rows as f64);
            }
        }
        LogicalPlan::Sort(_) | LogicalPlan::Window(_) => estimate.cost += BUILD_COST * input.rows,
        LogicalPlan::SubqueryAlias(_) => {}
        _ => estimate.columns.clear(),
    }
    estimate
}
