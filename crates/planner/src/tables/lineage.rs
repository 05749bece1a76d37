//! Gives a table, or a view of one table's rows, the hidden column that tells where each row is stored.

use std::sync::Arc;

use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use weir_delta::LINEAGE;
use weir_spark_sql::{BoundQuery, Relation};

use super::DeltaTable;

/// `relation` with [`LINEAGE`] as its last column, if each of its rows is a row of a file.
pub fn with_lineage(relation: &Relation) -> Option<Relation> {
    if let Some(table) = relation.provider.downcast_ref::<DeltaTable>() {
        return table.clone().with_lineage().map(Into::into);
    }
    let plan = passed_up(&*relation.provider.get_logical_plan()?)?;
    Relation::of_plan(BoundQuery { plan, names: [&relation.names[..], &[LINEAGE.into()]].concat() }).ok()
}

fn passed_up(plan: &LogicalPlan) -> Option<LogicalPlan> {
    let below = |input: &LogicalPlan| passed_up(input).map(LogicalPlanBuilder::from);
    let built = match plan {
        LogicalPlan::TableScan(scan) if scan.projection.is_none() && scan.filters.is_empty() => {
            let table = provider_as_source(Arc::new(DeltaTable::of(scan)?.with_lineage()?));
            LogicalPlanBuilder::scan(scan.table_name.clone(), table, None)
        }
        LogicalPlan::SubqueryAlias(named) => below(&named.input)?.alias(named.alias.clone()),
        LogicalPlan::Filter(filter) => below(&filter.input)?.filter(filter.predicate.clone()),
        LogicalPlan::Projection(list) => {
            let input = below(&list.input)?;
            let last = Expr::Column(input.schema().columns().pop()?);
            input.project(list.expr.iter().cloned().chain([last]))
        }
        _ => return None,
    };
    built.ok()?.build().ok()
}
