//! Plans of SQL over tables that exist only as statistics.

mod join_order;
mod lake;
mod shapes;
mod tracing;

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;
use weir_error::SERIAL_MARK;
use weir_spark_sql::{Binder, DoubleQuotes, NameScope, Statement, parse};

use self::lake::Lake;
use crate::join::PlannedJoin;
use crate::plan_joins::plan_joins;
use crate::{DeltaTable, JoinOptions, Planner};

const OPTIONS: JoinOptions = JoinOptions {
    makes_filters: true,
    broadcast_bytes: 64 << 20,
    hash_bytes: 4 << 30,
    overflowed: Vec::new(),
};

/// The optimized plan of `sql`, with its joins and runtime filters decided.
fn plan(lake: &Lake, sql: &str, options: &JoinOptions) -> LogicalPlan {
    let planner = Planner::new(Arc::default(), "UTC", crate::Rewrites::All).for_statement(
        None,
        2,
        crate::Ambition { large_rows: 50_000 },
    );
    let (parsed, context) =
        (parse(sql, DoubleQuotes::Names).unwrap(), planner.sql_context(Vec::new(), Default::default()));
    let Statement::Query(query) = parsed.tree else { panic!("{sql} is no query") };
    let binder = Binder::new(&context, lake, NameScope::new("weir", "default"), &parsed.spellings);
    let bound = futures::executor::block_on(binder.query(*query)).unwrap();
    plan_joins(planner.optimize(&bound.plan).unwrap(), options, planner.state()).unwrap()
}

/// The joins, unions, aggregates and scans of `plan`, as a tree. A join's build side comes first.
fn outline(plan: &LogicalPlan) -> String {
    let mut inputs = plan.inputs();
    let line = match (plan, PlannedJoin::of(plan)) {
        (_, Some(join)) => {
            inputs.rotate_left(usize::from(join.builds_right));
            // The right key of `USING` has a hidden suffix.
            let plain = |key: &Expr| key.to_string().split(SERIAL_MARK).take(1).join("");
            let filter_keys = join
                .filter_keys
                .iter()
                .map(|(id, key)| format!(", filter {id} from {}", plain(key)))
                .join("");
            format!("{} join by {:?}{filter_keys}", join.join.join_type, join.method)
        }
        (LogicalPlan::TableScan(scan), _) => {
            let probes = DeltaTable::of(scan).unwrap().probes;
            let probes =
                probes.iter().map(|(probe, key)| format!(", filter {} on {key}", probe.filter)).join("");
            format!("Scan {}{probes}", scan.table_name)
        }
        (LogicalPlan::Union(_), _) => "Union".into(),
        (LogicalPlan::Aggregate(_), _) => "Aggregate".into(),
        _ => return inputs.into_iter().map(outline).join("\n"),
    };
    [line].into_iter().chain(inputs.into_iter().map(outline)).join("\n").replace('\n', "\n  ")
}

/// The columns that runtime filters apply to, in order of their names.
fn filtered_columns(plan: &LogicalPlan) -> Vec<String> {
    let mut columns = Vec::new();
    let gathered = plan.apply(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            let probes = DeltaTable::of(scan).unwrap().probes;
            columns.extend(probes.iter().flat_map(|(_, key)| key.column_refs()).map(|it| it.flat_name()));
        }
        Ok(TreeNodeRecursion::Continue)
    });
    gathered.unwrap();
    columns.into_iter().sorted().dedup().collect()
}
