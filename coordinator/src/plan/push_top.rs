//! Tells a scan under `ORDER BY .. LIMIT` that only its best rows are wanted.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::{SortOptions, sort_to_indices};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan, Sort};
use weir_delta::{Bounds, FileIndex};
use weir_worker::Top;

use super::trace::{Key, with_input};
use super::{DeltaTable, Pick};

/// Beyond this, keeping track of the best keys costs more than it is likely to save.
const MAX_ROWS: usize = 100_000;

pub(super) fn push_top(plan: LogicalPlan) -> Result<LogicalPlan> {
    let pushed = plan.transform_down(|node| {
        if let LogicalPlan::Sort(sort @ Sort { fetch: Some(rows @ 1..=MAX_ROWS), .. }) = &node
            && let Some(first) = sort.expr.first()
            && let Some(key) = Key::of(crate::sql::without_added_zero(&first.expr), sort.input.schema())
            && let Some(input) = push(
                &sort.input,
                &key,
                Top { rows: *rows, descending: !first.asc, nulls_first: first.nulls_first },
            )?
        {
            return Ok(Transformed::yes(LogicalPlan::Sort(Sort { input: Arc::new(input), ..sort.clone() })));
        }
        Ok(Transformed::no(node))
    });
    Ok(pushed?.data)
}

/// Every row that the scan returns must reach the sort, so only renaming may lie between them.
fn push(plan: &LogicalPlan, key: &Key, top: Top) -> Result<Option<LogicalPlan>> {
    let (input, key) = match plan {
        LogicalPlan::SubqueryAlias(alias) => (&alias.input, Some(key.clone())),
        LogicalPlan::Projection(it) => (&it.input, key.through(&it.expr[key.column], it.input.schema())),
        LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
            let is_usable =
                |table: &DeltaTable| table.probes.is_empty() && weir_filter::is_key_type(&key.kind);
            let Some(mut table) = DeltaTable::of(scan).filter(is_usable) else { return Ok(None) };
            let expr: Expr = key.on(&scan.projected_schema);
            table.top = Some((top, expr));
            return Ok(Some(table.put_in(scan)));
        }
        _ => return Ok(None),
    };
    let Some(key) = key else { return Ok(None) };
    push(input, &key, top)?.map(|input| with_input(plan, 0, input)).transpose()
}

/// A key that at least `top.rows` rows are sure to be as good as, going by the log alone.
pub(super) fn worst_key(top: &Top, bounds: &Bounds, files: &FileIndex) -> Option<ArrayRef> {
    // A float may be NaN whatever its bounds say, and a logged string maximum is only a prefix.
    let worst = if top.descending { &bounds.min } else { &bounds.max };
    (!worst.data_type().is_floating()).then_some(())?;
    let order =
        sort_to_indices(worst, Some(SortOptions { descending: top.descending, nulls_first: false }), None)
            .ok()?;
    let mut sure = 0;
    let last =
        order.values().iter().map(|&file| file as usize).take_while(|&file| worst.is_valid(file)).find(
            |&file| {
                let nulls = if top.nulls_first {
                    Some(0)
                } else {
                    bounds.nulls.is_valid(file).then(|| bounds.nulls.value(file))
                };
                sure +=
                    files.live_rows(file).zip(nulls).map_or(0, |(rows, nulls)| rows.saturating_sub(nulls));
                sure >= top.rows as u64
            },
        );
    Some(worst.slice(last?, 1))
}

/// Puts the files that may hold the best keys first.
pub(super) fn best_first(top: &Top, bounds: &Bounds, files: &mut [Pick]) -> Result<()> {
    let best = if top.descending { &bounds.max } else { &bounds.min };
    let ranks = weir_delta::ranks(best, top.descending)?;
    let has_null = bounds.has_null();
    let leads = |file| if top.nulls_first { has_null.value(file) } else { bounds.has_value.value(file) };
    files.sort_by_key(|pick| (!leads(pick.file), ranks[pick.file]));
    Ok(())
}
