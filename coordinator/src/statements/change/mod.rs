//! `MERGE`, `UPDATE` and `DELETE`.
//!
//! A first query [`find`]s the rows that each clause changes, reading only the columns that decide
//! it. Then a query for each clause makes the new [`rows`], and the writer replaces the touched files.

mod find;
mod rebase;
mod rows;
mod structs;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::sql::sqlparser::ast::{self, Ident, JoinOperator, TableFactor, TableWithJoins};
use weir_delta::{Snapshot, Transaction};
use weir_planner::DeltaTable;
use weir_spark_sql::{Binder, Change, Clause, Effect};

pub(super) use self::find::find_deleted;
use super::template;
use crate::answer::Reply;
use crate::context::Context;
use crate::settings::Setting;
use crate::write::{Materialized, RowChanges, Target, Writer, constraints_of, storable_columns};

const TARGET: &str = "__weir_target";
const SOURCE: &str = "__weir_source";

/// Which rows a group of clauses is about.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    /// Target rows with their source rows, or all target rows if there is no source.
    Matched,
    OnlyInTarget,
    OnlyInSource,
}

struct ChangePlanner<'a> {
    context: &'a Context,
    binder: Binder<'a>,
    statement: &'a Change,
    target: &'a Target,
    source: Option<Source<'a>>,
    /// Whether what happens to a row depends on no other row of the target.
    is_by_row: AtomicBool,
}

struct Source<'a> {
    rows: &'a Materialized,
    alias: Ident,
    on: &'a ast::Expr,
}

pub(super) async fn change(context: &Context, binder: Binder<'_>, statement: &Change) -> Result<Reply> {
    let statement = &binder.with_settled_qualifiers(statement)?;
    let (target, base) = Target::open(context, &statement.table).await?;
    if statement.matched.len() + statement.not_matched_by_source.len() > 0 {
        target.check_removable()?;
    }
    let writer = Writer::new(context, &target, constraints_of(context, &target)?)?;
    let Some((source, on)) = &statement.source else {
        return ChangePlanner {
            context,
            binder,
            statement,
            target: &target,
            source: None,
            is_by_row: true.into(),
        }
        .run(&base, &writer)
        .await;
    };
    context.activity().set_step("reading the source".into());
    let query =
        template::select(Vec::new(), TableWithJoins { relation: source.clone(), joins: Vec::new() }, None)?;
    let query = binder.clone().query(ast::Query { with: statement.with.clone(), ..query }).await?;
    let is_by_row = (rebase::reads_of(&query.plan, &target.location)? == 0).into();
    let rows = writer.materialize(query).await?;
    let alias = match source {
        TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => {
            Some(&alias.name)
        }
        TableFactor::Table { name, .. } => name.0.last().and_then(|part| part.as_ident()),
        _ => None,
    };
    let source = Some(Source { rows: &rows, alias: alias.cloned().unwrap_or(template::name(SOURCE)), on });
    let merge = async {
        let mut target = target.clone();
        if statement.evolves || context.settings().is_on(Setting::AutoMerge) {
            let mut columns = storable_columns(context, &rows.relation.scan()?, &target.layout)?;
            columns.retain(|column| assigns(statement, column));
            target.evolve(context, columns)?;
        }
        let writer = Writer::new(context, &target, constraints_of(context, &target)?)?;
        let binder = binder.with(SOURCE, rows.relation.clone());
        ChangePlanner { context, binder, statement, target: &target, source, is_by_row }
            .run(&base, &writer)
            .await
    };
    let reply = merge.await;
    writer.release(&rows).await;
    reply
}

/// Whether a clause that has a source row gives a value to a column of this name.
fn assigns(statement: &Change, column: &weir_delta::Column) -> bool {
    statement.matched.iter().chain(&statement.not_matched).any(|clause| match &clause.effect {
        Effect::Star => true,
        Effect::Set(given) => {
            given.iter().any(|(path, _)| path.iter().take(2).any(|name| column.is_named(name)))
        }
        Effect::Delete => false,
    })
}

impl ChangePlanner<'_> {
    async fn run(&self, base: &Arc<Snapshot>, writer: &Writer<'_>) -> Result<Reply> {
        let Change { operation, matched, .. } = self.statement;
        let mut transaction = self.target.transaction(operation)?;
        let predicate = self
            .source
            .as_ref()
            .map(|source| source.on)
            .or(matched.first().and_then(|it| it.condition.as_ref()));
        transaction.parameters.insert(
            "predicate",
            serde_json::json!(Vec::from_iter(predicate.map(ToString::to_string))).to_string(),
        );
        self.context.activity().set_step("finding the rows".into());
        let changes = match self.plain_delete() {
            Some(predicate) => {
                find_deleted(self.context, self.target, base, predicate, &mut transaction).await?
            }
            None => self.changes().await?,
        };
        let updated = changes.updated.len();
        let deleted = changes.deleted.len()
            + changes.dropped.iter().filter_map(|&file| base.files.live_rows(file)).sum::<u64>();
        self.context.activity().set_step("writing files".into());
        let mut touched = changes.deleted.clone();
        touched.add(&changes.updated);
        let inserted = writer.apply(base, changes, &mut transaction).await?;
        self.record_metrics(&mut transaction, [updated, deleted, inserted]);
        self.commit(base, transaction, touched).await?;
        let counts =
            [("num_updated_rows", updated), ("num_deleted_rows", deleted), ("num_inserted_rows", inserted)];
        Reply::counts(updated + deleted + inserted, if self.source.is_some() { &counts } else { &[] })
    }

    /// The condition of a `DELETE` without subqueries, which the log may decide for whole files.
    fn plain_delete(&self) -> Option<datafusion::logical_expr::Expr> {
        let ([Clause { condition, effect: Effect::Delete }], None) =
            (&self.statement.matched[..], &self.source)
        else {
            return None;
        };
        let Some(condition) = condition else { return Some(datafusion::logical_expr::lit(true)) };
        let schema = self.target.layout.schema(self.context.zone()).ok()?;
        let schema = DFSchema::try_from_qualified_schema(
            datafusion::common::TableReference::bare(&*self.statement.alias.value),
            &schema,
        )
        .ok()?;
        let predicate = datafusion::logical_expr::expr_rewriter::unnormalize_col(
            self.binder.expression(condition.clone(), &schema, &self.target.layout).ok()?,
        );
        self.context.planner().physical_expr(predicate.clone(), &schema).is_ok().then_some(predicate)
    }

    async fn changes(&self) -> Result<RowChanges> {
        let (mut changes, full_scan) =
            (RowChanges::default(), self.target.tracked().scan(self.context.zone())?.with_metadata_columns());
        let sides = [
            (Side::Matched, &self.statement.matched),
            (Side::OnlyInTarget, &self.statement.not_matched_by_source),
        ];
        // Planned first, so that a mistake in a clause is an error whether or not a row meets it.
        for (side, clauses) in sides {
            for at in (0..clauses.len()).filter(|&at| !matches!(clauses[at].effect, Effect::Delete)) {
                self.new_rows(side, clauses, at, full_scan.clone()).await?;
            }
        }
        for at in 0..self.statement.not_matched.len() {
            changes.inserts.push(
                self.new_rows(Side::OnlyInSource, &self.statement.not_matched, at, full_scan.clone()).await?,
            );
        }
        for (side, clauses) in
            sides.into_iter().filter(|(_, clauses)| !clauses.is_empty()).collect::<Vec<_>>()
        {
            for (at, positions) in self.find(side, clauses, full_scan.clone()).await?.into_iter().enumerate()
            {
                if matches!(clauses[at].effect, Effect::Delete) {
                    changes.deleted.add(&positions);
                } else if positions.len() > 0 {
                    let changed = full_scan
                        .clone()
                        .with_files(positions.selected_files(weir_proto::split::Rows::Only)?);
                    changes.updates.push(self.new_rows(side, clauses, at, changed).await?);
                    changes.updated.add(&positions);
                }
            }
        }
        Ok(changes)
    }

    /// Plans `SELECT values` over the rows of `side`, with `table` as the target.
    async fn query(
        &self,
        values: Vec<ast::Expr>,
        side: Option<Side>,
        table: DeltaTable,
        condition: Option<ast::Expr>,
    ) -> Result<datafusion::logical_expr::LogicalPlan> {
        let target = template::table(TARGET, &self.statement.alias);
        let from = match self.source.as_ref().zip(side) {
            None => target,
            Some((Source { alias, on, .. }, side)) => match (side, template::table(SOURCE, alias)) {
                (Side::Matched, source) => template::join(target, JoinOperator::Inner, source, on),
                (Side::OnlyInTarget, source) => template::join(target, JoinOperator::LeftAnti, source, on),
                (Side::OnlyInSource, source) => template::join(source, JoinOperator::LeftAnti, target, on),
            },
        };
        let query = ast::Query {
            with: self.statement.with.clone(),
            ..template::select(template::items(values), from, condition)?
        };
        let plan = self.binder.clone().with(TARGET, table.into()).query(query).await?.plan;
        self.is_by_row.fetch_and(rebase::reads_of(&plan, &self.target.location)? <= 1, Ordering::Relaxed);
        if self.source.is_some() && plan.inputs().into_iter().any(is_nondeterministic) {
            return plan_err!(
                "the conditions of a MERGE must be deterministic; compute random values in its source"
            );
        }
        Ok(plan)
    }

    fn record_metrics(&self, transaction: &mut Transaction, counts: [u64; 3]) {
        match &self.source {
            Some(source) => {
                transaction.metrics.extend(
                    ["numTargetRowsUpdated", "numTargetRowsDeleted", "numTargetRowsInserted"]
                        .into_iter()
                        .zip(counts),
                );
                transaction.metrics.insert("numSourceRows", source.rows.rows);
            }
            None if self.statement.operation == "UPDATE" => {
                transaction.metrics.extend([("numUpdatedRows", counts[0])])
            }
            None => transaction.metrics.extend([("numDeletedRows", counts[1])]),
        }
        transaction.metrics.insert("numReruns", self.context.activity().progress().reruns);
    }
}

/// A `MERGE` evaluates its conditions more than once. If the answers differed, rows would be lost or doubled.
fn is_nondeterministic(plan: &datafusion::logical_expr::LogicalPlan) -> bool {
    let mut found = false;
    let look = plan.apply_with_subqueries(|node| {
        found |= node.expressions().iter().any(|expr| expr.is_volatile());
        Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
    });
    found || look.is_err()
}

fn conditions(clauses: &[Clause]) -> Vec<Option<ast::Expr>> {
    clauses.iter().map(|clause| clause.condition.clone()).collect()
}
