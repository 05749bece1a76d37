//! Writes of many rows from a client: a statement with many rows of parameters, and bulk ingest.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast;
use weir_planner::in_memory;
use weir_spark_sql::{
    CreateTable, IfExists, Insert, Parsed, Relation, Replace, Spellings, Statement, TableName,
};
use weir_worker::{Batches, Handover};

use super::authorize::{authorize, check_definer, needs_of};
use super::idempotence::unless_repeated;
use super::{SessionAccess, parameter_rows, template};
use crate::answer::Reply;
use crate::context::Context;
use crate::resolver::Qualified;
use crate::write::{Target, with_storable_uploads};

const ROWS: &str = "__weir_rows";

/// Runs a change for each row of `parameters`, and commits once.
pub(crate) async fn execute_many(
    context: &Context,
    session: SessionAccess<'_>,
    parsed: &Parsed,
    parameters: &[RecordBatch],
) -> Result<Reply> {
    authorize(context, &parsed.tree).await?;
    unless_repeated(context, session.state, &parsed.tree, change_many(context, session, parsed, parameters))
        .await
}

async fn change_many(
    context: &Context,
    session: SessionAccess<'_>,
    parsed: &Parsed,
    parameters: &[RecordBatch],
) -> Result<Reply> {
    let table = match &parsed.tree {
        Statement::Insert(insert) if matches!(insert.replace, Replace::Nothing) => {
            let is_union = |column: &arrow::array::ArrayRef| {
                matches!(column.data_type(), arrow::datatypes::DataType::Union(..))
            };
            if let Some(insert) = as_one_insert(insert)?
                .filter(|_| !parameters.iter().flat_map(RecordBatch::columns).any(is_union))
            {
                let given = parameters
                    .iter()
                    .flat_map(|batch| batch.schema_ref().fields().iter())
                    .take(parsed.parameters.len());
                let fields = given
                    .enumerate()
                    .map(|(at, field)| Field::new(format!("${}", at + 1), field.data_type().clone(), true));
                let rows = in_memory(&Schema::new(fields.collect::<Vec<_>>()), parameters.into())?;
                return super::insert::insert(
                    context,
                    context.resolver().binder(&parsed.spellings).with(ROWS, rows),
                    &insert,
                )
                .await;
            }
            &insert.table
        }
        Statement::Change(change) => &change.table,
        _ => return plan_err!("only INSERT INTO, UPDATE, DELETE and MERGE take several rows of parameters"),
    };
    let (staged, mut affected) = (Arc::default(), 0);
    for row in parameter_rows(parameters) {
        affected +=
            super::execute(&context.for_row(row?, &staged), session, parsed).await?.affected.unwrap_or(0);
    }
    let staged = staged.lock().take();
    if let Some((transaction, snapshot)) = staged {
        Target::of(&table.to_string(), &snapshot)?.commit(context, transaction).await?;
    }
    Reply::counts(affected, &[])
}

/// Turns `INSERT .. VALUES (?, ..)` into an insert from the table of parameters.
fn as_one_insert(insert: &Insert) -> Result<Option<Insert>> {
    let ast::SetExpr::Values(list) = &*insert.query.body else { return Ok(None) };
    let ([row], []) = (&list.rows[..], &insert.partition[..]) else { return Ok(None) };
    let (mut values, alias) = (row.content.clone(), template::name(ROWS));
    let flow = ast::visit_expressions_mut(&mut values, |expr| {
        match expr {
            ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(name), .. }) => {
                *expr = template::column(&alias, name)
            }
            ast::Expr::Identifier(_) | ast::Expr::Subquery(_) => return ControlFlow::Break(()),
            _ => {}
        }
        ControlFlow::Continue(())
    });
    let query = Box::new(template::select(template::items(values), template::table(ROWS, &alias), None)?);
    Ok(flow.is_continue().then(|| Insert { query, ..insert.clone() }))
}

/// Where a stream of rows is to go.
pub struct Ingest {
    pub table: TableName,
    pub may_create: bool,
    /// `None` appends to the table that is there.
    pub if_exists: Option<IfExists>,
}

/// Writes `batches` in one commit. They can be read only once, so a conflict is not retried.
pub(crate) async fn ingest(
    context: &Context,
    ingest: Ingest,
    schema: SchemaRef,
    batches: Batches,
) -> Result<Reply> {
    let spellings = Spellings::default();
    let upload = Handover::new(schema.clone());
    upload.put(batches);
    let rows = Relation::of_provider(Arc::new(StreamingTable::try_new(schema, vec![upload])?))?;
    let binder = context.resolver().binder(&spellings).with(ROWS, rows.clone());
    let Some(Qualified { catalog, schema, name }) = context.resolver().qualified(&ingest.table)? else {
        return plan_err!("an ingest needs a table's name");
    };
    context.resolver().require(needs_of(&Replace::Nothing), &ingest.table).await?;
    let exists = catalog.place(schema, name).await?.is_some();
    if !exists && !ingest.may_create {
        return plan_err!("the table {name} was not found");
    }

    if exists && ingest.if_exists.is_none() {
        let query =
            Box::new(template::select(Vec::new(), template::table(ROWS, &template::name(ROWS)), None)?);
        let insert = Insert {
            table: ingest.table.clone(),
            replace: Replace::Nothing,
            partition: Vec::new(),
            columns: Vec::new(),
            by_name: true,
            evolves: false,
            query,
        };
        return super::insert::insert(context, binder, &insert).await;
    }
    check_definer(context, &ingest.table).await?;
    let create = CreateTable::named(ingest.table.clone(), ingest.if_exists.unwrap_or(IfExists::Fail));
    super::create::table(context, binder, &create, Some(with_storable_uploads(context, rows.scan()?)?)).await
}
