//! `INSERT`, in the forms that add rows and those that replace some.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, binary_expr, ident, lit};
use datafusion::sql::sqlparser::ast;
use itertools::Itertools;
use serde_json::json;
use weir_catalog::Privilege;
use weir_delta::{Action, Add, Column, Layout, PruningPredicate, Snapshot};
use weir_spark_sql::{Binder, BoundQuery, Insert, Replace};

use super::change::find_deleted;
use crate::answer::Reply;
use crate::context::Context;
use crate::settings::Setting;
use crate::write::{
    Constraint, RowChanges, Target, Writer, assign, constraints_of, default_syntax, is_default, rows_in,
    shield, storable_columns, store_values,
};

/// What a value is taken to need on disk, to guess the size of a table that is not written yet.
const VALUE_BYTES: f64 = 4.0;

pub(super) async fn insert(context: &Context, binder: Binder<'_>, statement: &Insert) -> Result<Reply> {
    let (target, base) = Target::open(context, &statement.table).await?;
    insert_as(context, binder, statement, (target, base), "WRITE", Vec::new()).await
}

/// The rows of an insert as the table's columns, and the conditions of its `PARTITION` clause. `target` gains the
/// columns that it may.
pub(super) async fn new_rows(
    context: &Context,
    binder: Binder<'_>,
    statement: &Insert,
    target: &mut Target,
) -> Result<(LogicalPlan, Vec<Expr>)> {
    if statement.evolves || context.settings().is_on(Setting::AutoMerge) {
        let before = target.layout.clone();
        evolve(context, binder.clone(), statement, target).await?;
        if target.layout.columns != before.columns {
            context.resolver().require(&[Privilege::Select], &statement.table).await?;
        }
    }
    if target.layout.columns.is_empty() {
        return plan_err!(
            "{} has no columns yet: add some, or let the statement merge its schema",
            target.name
        );
    }
    let schema = DFSchema::try_from(target.layout.schema(context.zone())?)?;
    let mut values: Vec<Option<Expr>> = vec![None; schema.fields().len()];
    let mut within = Vec::new();
    for (name, value) in &statement.partition {
        let at = target.layout.find(name)?;
        if !target.layout.partitions.contains(&at) {
            return plan_err!("{name} is not a partition column of {}", target.name);
        }
        if let Some(value) = value {
            let value = binder.constant(value.clone(), Some(schema.field(at).data_type()))?;
            let value =
                ScalarValue::try_from_array(&target.layout.columns[at].kind.padded(&value.to_array()?)?, 0)?;
            let value = if value.try_as_str() == Some(Some("")) {
                ScalarValue::try_from(value.data_type())?
            } else {
                value
            };
            within.push(binary_expr(
                ident(schema.field(at).name()),
                Operator::IsNotDistinctFrom,
                lit(value.clone()),
            ));
            values[at] = Some(lit(value));
        }
    }
    let rows = source(binder, statement, target, &schema, &mut values).await?;
    Ok((assign(context, &target.layout, &rows.plan, values, Vec::new())?, within))
}

/// An insert that the log shows as `operation`, and whose commit also has `actions`.
pub(super) async fn insert_as(
    context: &Context,
    binder: Binder<'_>,
    statement: &Insert,
    (mut target, base): (Target, Arc<Snapshot>),
    operation: &'static str,
    actions: Vec<Action>,
) -> Result<Reply> {
    let (plan, within) = new_rows(context, binder.clone(), statement, &mut target).await?;
    let schema = DFSchema::try_from(target.layout.schema(context.zone())?)?;
    let mut constraints = constraints_of(context, &target)?;

    let is_dynamic =
        context.settings().text(Setting::OverwriteMode) == "dynamic" && !target.layout.partitions.is_empty();
    let replaced = match &statement.replace {
        Replace::Nothing => None,
        Replace::Overwrite => Some(within.into_iter().reduce(Expr::and).unwrap_or(lit(true))),
        Replace::Where(predicate) => {
            let holds = binder.expression(*predicate.clone(), &schema, &target.layout)?;
            constraints.push(Constraint { holds: holds.clone(), name: format!("REPLACE WHERE {predicate}") });
            Some(holds)
        }
    };
    if replaced.is_some() {
        target.check_removable()?;
    }

    let numbered = target.with_identity_values(plan.clone())?;
    let (mut transaction, added) = match replaced {
        None => (
            target.transaction(operation)?,
            Writer::new(context, &target, constraints)?.insert(&numbered).await?,
        ),
        Some(_) if is_dynamic && matches!(statement.replace, Replace::Overwrite) => {
            let added = Writer::new(context, &target, constraints)?.insert(&numbered).await?;
            let mut transaction = target.transaction("WRITE")?;
            let (files, pruning) = same_partitions(context, &base, &added, &schema)?;
            transaction.reads.push(pruning);
            transaction.actions.extend(removals(&base, files)?);
            (transaction, added)
        }
        Some(everything) if everything == lit(true) => {
            let added = write_whole_table(context, &mut target, &numbered, constraints).await?;
            let mut transaction = target.transaction("WRITE")?;
            transaction.reads.push(PruningPredicate::ALWAYS);
            transaction.actions.extend(removals(&base, 0..base.files.len())?);
            (transaction, added)
        }
        Some(predicate) => {
            let mut transaction = target.transaction("WRITE")?;
            transaction
                .parameters
                .extend([("mode", "Overwrite".into()), ("predicate", predicate.to_string())]);
            let changes = RowChanges {
                inserts: vec![plan],
                ..find_deleted(context, &target, &base, predicate, &mut transaction).await?
            };
            let count =
                Writer::new(context, &target, constraints)?.apply(&base, changes, &mut transaction).await?;
            transaction.metrics.insert("numOutputRows", count);
            target.commit(context, transaction).await?;
            return Reply::counts(count, &[("num_inserted_rows", count)]);
        }
    };
    let count = rows_in(&added);
    let mode = if matches!(statement.replace, Replace::Nothing) { "Append" } else { "Overwrite" };
    transaction.parameters.extend([
        ("mode", mode.into()),
        ("partitionBy", json!(target.metadata.partition_columns).to_string()),
    ]);
    transaction.metrics.extend([
        ("numFiles", added.len() as u64),
        ("numOutputRows", count),
        ("numOutputBytes", added.iter().map(|it| it.size).sum()),
    ]);
    target.advance_identity_marks(context, &mut transaction, count)?;
    transaction.actions.extend(added.into_iter().map(Action::Add).chain(actions));
    target.commit(context, transaction).await?;
    Reply::counts(count, &[("num_inserted_rows", count)])
}

/// Adds the columns that the query has and the table lacks: by name, or those past the last by position.
async fn evolve(
    context: &Context,
    binder: Binder<'_>,
    statement: &Insert,
    target: &mut Target,
) -> Result<()> {
    if matches!(*statement.query.body, ast::SetExpr::Values(_)) && statement.columns.is_empty() {
        return Ok(());
    }
    let known = |name: &String| target.layout.find(name).is_ok();
    if !statement.columns.is_empty() && statement.columns.iter().all(known) {
        return Ok(());
    }
    let mut rows = binder.query(*statement.query.clone()).await?;
    let open = target
        .layout
        .columns
        .iter()
        .filter(|column| !is_fixed(statement, column))
        .map(|column| column.name.clone())
        .collect_vec();
    let given = if statement.columns.is_empty() && !statement.by_name { &open } else { &statement.columns };
    for (name, given) in rows.names.iter_mut().zip(given) {
        name.clone_from(given);
    }
    target.evolve(context, storable_columns(context, &rows, &target.layout)?)
}

/// Writes all the rows that a table will have, and evaluates its adaptive target.
pub(super) async fn write_whole_table(
    context: &Context,
    target: &mut Target,
    plan: &LogicalPlan,
    constraints: Vec<Constraint>,
) -> Result<Vec<Add>> {
    if !context.settings().is_on(Setting::Adaptive) {
        return Writer::new(context, target, constraints)?.insert(plan).await;
    }
    let (optimized, mut guess) = (context.planner().optimize(plan)?, target.clone());
    let values = context.planner().estimate_rows(&optimized)? * target.layout.columns.len() as f64;
    guess.update_adaptive_target(context.settings(), (values * VALUE_BYTES) as u64)?;
    let added = Writer::new(context, &guess, constraints)?.insert(plan).await?;
    target.update_adaptive_target(context.settings(), added.iter().map(|add| add.size).sum())?;
    Ok(added)
}

/// The columns that rows of `width` values go to by position. They may leave out those that the table computes.
pub(super) fn positions(statement: &Insert, layout: &Layout, width: usize) -> Result<Vec<usize>> {
    if !statement.columns.is_empty() {
        return statement.columns.iter().map(|name| layout.find(name)).collect();
    }
    let open = layout.columns.iter().positions(|column| !is_fixed(statement, column)).collect_vec();
    let plain = open.iter().copied().filter(|&at| !layout.columns[at].is_derived()).collect_vec();
    Ok(if width == plain.len() { plain } else { open })
}

/// Whether the `PARTITION` clause gives `column` its value.
fn is_fixed(statement: &Insert, column: &Column) -> bool {
    statement.partition.iter().any(|(name, value)| value.is_some() && column.is_named(name))
}

/// Plans the statement's query, and puts its columns among the `values` of the table's.
async fn source(
    mut binder: Binder<'_>,
    statement: &Insert,
    target: &Target,
    schema: &DFSchema,
    values: &mut [Option<Expr>],
) -> Result<BoundQuery> {
    let find_all =
        |names: &[String]| names.iter().map(|name| target.layout.find(name)).collect::<Result<Vec<_>>>();
    let by_position = |width: usize| positions(statement, &target.layout, width);
    let mismatch = |wanted: usize, given: usize| {
        plan_err!("the insert into {} needs {wanted} values in each row, but has {given}", target.name)
    };

    let (mut query, mut computed) = (statement.query.clone(), Vec::new());
    if let ast::SetExpr::Values(list) = &mut *query.body
        && !statement.by_name
    {
        let positions = by_position(list.rows.first().map_or(0, |row| row.content.len()))?;
        if let Some(row) = list.rows.iter().find(|row| row.content.len() != positions.len()) {
            return mismatch(positions.len(), row.content.len());
        }
        for (place, &at) in positions.iter().enumerate() {
            let column = &target.layout.columns[at];
            let mut defaults = list
                .rows
                .iter_mut()
                .map(|row| &mut row.content[place])
                .filter(|it| is_default(it))
                .collect_vec();
            if !defaults.is_empty() {
                let default = default_syntax(column)?;
                defaults.iter_mut().for_each(|value| value.clone_from(&default));
            }
            computed.extend((defaults.len() == list.rows.len() && column.is_derived()).then_some(at));
        }
        list.rows.iter_mut().flat_map(|row| &mut row.content).for_each(shield);
        let fields = positions
            .iter()
            .enumerate()
            .map(|(at, &column)| Field::new(at.to_string(), schema.field(column).data_type().clone(), true));
        binder = binder.with_values_schema(Arc::new(Schema::new(fields.collect_vec()).try_into()?));
    }
    let mut rows = binder.query(*query).await?;
    let positions = if statement.by_name { find_all(&rows.names)? } else { by_position(rows.names.len())? };
    if positions.len() != rows.names.len() {
        return mismatch(positions.len(), rows.names.len());
    }
    rows.plan =
        store_values(rows.plan, &positions.iter().map(|&at| &target.layout.columns[at]).collect_vec())?;
    for (at, column) in positions.into_iter().zip(rows.plan.schema().columns()) {
        if values[at].replace(Expr::Column(column)).is_some() {
            return plan_err!("the column {} is given twice", target.layout.columns[at].name);
        }
    }
    for at in computed {
        values[at] = None;
    }
    Ok(rows)
}

fn removals(base: &Snapshot, files: impl IntoIterator<Item = usize>) -> Result<Vec<Action>> {
    files.into_iter().map(|file| Ok(base.files.add_without_stats(file)?.removal(true))).collect()
}

/// The files of `base` in the partitions of `added`, and a pruning predicate that passes every file of
/// those partitions.
fn same_partitions(
    context: &Context,
    base: &Snapshot,
    added: &[Add],
    schema: &DFSchema,
) -> Result<(Vec<usize>, PruningPredicate)> {
    let new = Snapshot::unlogged(&base.location, &base.layout, context.zone(), added)?;
    let partitions: HashSet<Vec<ScalarValue>> = (0..added.len()).map(|file| new.partition_of(file)).collect();
    let is_in = |values: &Vec<ScalarValue>| {
        let equal = |(&at, value): (&usize, &ScalarValue)| {
            let same = binary_expr(
                ident(schema.field(at).name()),
                Operator::IsNotDistinctFrom,
                lit(value.cast_to(schema.field(at).data_type())?),
            );
            Ok(PruningPredicate::may_hold(&context.planner().physical_expr(same, schema)?, schema.inner()))
        };
        base.layout.partitions.iter().zip(values).map(equal).collect::<Result<_>>().map(PruningPredicate::All)
    };
    let pruning = PruningPredicate::Any(partitions.iter().map(is_in).try_collect()?);
    Ok((
        (0..base.files.len()).filter(|&file| partitions.contains(&base.partition_of(file))).collect(),
        pruning,
    ))
}
