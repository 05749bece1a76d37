//! What each kind of statement does.

mod alter;
mod change;
mod columns;
mod convert;
mod copy;
mod create;
mod describe;
mod drop;
mod explain;
mod insert;
mod maintain;
mod many;
mod once;
mod parameters;
mod restore;
mod session;
mod template;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

pub(crate) use many::{Ingest, execute_many, ingest};
pub(crate) use parameters::parameter_types;

use crate::Answer;
use crate::answer::Reply;
use crate::context::Context;
use crate::session::guarded;
use crate::sql::{Binder, Parsed, Spellings, Statement};

/// Footers and heads of files that are asked for at once.
const CONCURRENT_READS: usize = 16;

pub(crate) async fn execute(context: &Arc<Context>, parsed: &Parsed) -> Result<Answer> {
    run(context, &parsed.tree, &parsed.spellings).await
}

/// The schema of a statement that only tells.
pub(crate) async fn describe(context: &Arc<Context>, parsed: &Parsed) -> Result<SchemaRef> {
    match parsed.tree {
        Statement::Explain { .. } => Ok(explain::reply(Vec::new())?.rows.schema()),
        Statement::Show(crate::sql::Show::Advice(_)) => Ok(crate::advice::reply(Vec::new())?.rows.schema()),
        _ => Ok(execute(context, parsed).await?.schema),
    }
}

/// Boxed, since a query can ask for it.
pub(crate) fn describe_table<'a>(
    context: &'a Context,
    table: &'a crate::sql::TableName,
    kind: crate::sql::Description,
) -> BoxFuture<'a, Result<Reply>> {
    describe::describe(context, table, kind).boxed()
}

/// Boxed, since `EXPLAIN ANALYZE` runs a statement of its own.
fn run<'a>(
    context: &'a Arc<Context>,
    statement: &'a Statement,
    spellings: &'a Spellings,
) -> BoxFuture<'a, Result<Answer>> {
    let binder = Binder::new(context, spellings);
    let reply = match statement {
        Statement::Query(query) => return query_answer(context, binder, query).boxed(),
        Statement::Explain { analyze, statement } => {
            explain::explain(context, statement, spellings, *analyze).boxed()
        }
        Statement::Set { name, value } => {
            async { session::set(context, name.as_deref(), value.as_deref()) }.boxed()
        }
        Statement::Reset(name) => async { session::reset(context, name.as_deref()) }.boxed(),
        Statement::Kill(id) => async { session::kill(context, id) }.boxed(),
        Statement::Use(schema) => session::use_schema(context, schema).boxed(),
        Statement::Show(show) => describe::show(context, show).boxed(),
        Statement::Describe { table, kind } => describe_table(context, table, *kind),
        Statement::CreateSchema { name, if_not_exists } => {
            create::schema(context, name, *if_not_exists).boxed()
        }
        Statement::CreateView(view) => create::view(context, view).boxed(),
        Statement::CreateTable(table) => create::table(context, binder, table, None).boxed(),
        Statement::DropSchema { name, if_exists, cascade } => {
            drop::schema(context, name, *if_exists, *cascade).boxed()
        }
        Statement::Drop { name, is_view, if_exists } => {
            drop::relation(context, name, *is_view, *if_exists).boxed()
        }
        Statement::Insert(insert) => insert::insert(context, binder, insert).boxed(),
        Statement::Change(change) => change::change(context, binder, change).boxed(),
        Statement::Alter { table, alteration } => alter::alter(context, table, alteration).boxed(),
        Statement::CopyInto(copy) => copy::copy_into(context, binder, copy).boxed(),
        Statement::Restore { table, travel } => restore::restore(context, binder, table, travel).boxed(),
        Statement::Convert { name, partitioned_by, has_statistics } => {
            convert::convert(context, name, partitioned_by, *has_statistics).boxed()
        }
        Statement::Inert(table) => {
            context.entry(table, &context.schema).map(|entry| entry.map(|_| Reply::none())).boxed()
        }
        Statement::Optimize(optimize) => maintain::optimize(context, binder, optimize).boxed(),
        Statement::Vacuum { table, hours, dry_run } => {
            maintain::vacuum(context, table, *hours, *dry_run).boxed()
        }
    };
    once::unless_repeated(context, statement, reply).map(|reply| reply.map(Answer::from)).boxed()
}

async fn query_answer(
    context: &Arc<Context>,
    binder: Binder<'_>,
    query: &datafusion::sql::sqlparser::ast::Query,
) -> Result<Answer> {
    let bound = binder.query(query.clone()).await?;
    let (plan, context) = (context.optimize(&bound.plan)?, context.clone());
    let schema = Answer::schema_for(&bound.names, plan.schema().inner());
    let batches = stream::once(guarded(async move { context.run(&plan, &Ok).await })).try_flatten();
    Ok(Answer::of_query(schema, batches.boxed()))
}
