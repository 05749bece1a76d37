//! `INTERSECT ALL` and `EXCEPT ALL`, which DataFusion plans as if rows came only once.

use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{Expr, ExprFunctionExt, Join, LogicalPlan, LogicalPlanBuilder, ident};

const COPIES: [&str; 2] = ["__weir_left_copy", "__weir_right_copy"];

/// Numbers the copies of each row on both sides, so that each pairs off with at most one.
pub(super) fn count_copies(plan: LogicalPlan) -> Result<LogicalPlan> {
    // Before the optimizer has run, only a set operation makes such a join.
    let LogicalPlan::Join(
        join @ Join {
            join_type: JoinType::LeftSemi | JoinType::LeftAnti,
            null_equality: NullEquality::NullEqualsNull,
            ..
        },
    ) = &plan
    else {
        return Ok(plan);
    };
    if matches!(*join.left, LogicalPlan::Distinct(_))
        || join.schema.has_column_with_unqualified_name(COPIES[0])
    {
        return Ok(plan);
    }
    let (lefts, rights): (Vec<_>, Vec<_>) = join.on.iter().cloned().unzip();
    let numbered = |side: &LogicalPlan, keys, name| {
        LogicalPlanBuilder::from(side.clone())
            .window([row_number().partition_by(keys).build()?.alias(name)])?
            .build()
    };
    let (left, right) = (numbered(&join.left, lefts, COPIES[0])?, numbered(&join.right, rights, COPIES[1])?);
    let on = join.on.iter().cloned().chain([COPIES.map(ident).into()]).collect();
    let paired = Join::try_new(
        left.into(),
        right.into(),
        on,
        None,
        join.join_type,
        join.join_constraint,
        join.null_equality,
        false,
    )?;
    LogicalPlanBuilder::from(LogicalPlan::Join(paired))
        .project(join.schema.columns().into_iter().map(Expr::Column))?
        .build()
}
