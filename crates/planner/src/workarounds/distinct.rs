//! The aggregates of DataFusion's that pay no heed to `DISTINCT`.

use datafusion::logical_expr::Expr;

/// How the names begin of the aggregates of pairs. They ignore it even where one of the two is a constant.
const OF_PAIRS: [&str; 3] = ["corr", "covar", "regr_"];

/// Whether DataFusion would count duplicates in a `DISTINCT` call of the aggregate `name`.
pub(crate) fn ignores_distinct(name: &str, arguments: &[Expr]) -> bool {
    OF_PAIRS.iter().any(|it| name.starts_with(it))
        || arguments.iter().filter(|it| !is_constant(it)).count() > 1
}

pub(crate) fn is_constant(expr: &Expr) -> bool {
    !expr.any_column_refs() && !expr.is_volatile()
}
