//! What each kind of statement does.

mod advice;
mod alter;
mod authorize;
mod bulk;
mod change;
mod clone;
mod columns;
mod convert;
mod copy;
mod create;
mod definition;
mod describe;
mod drop;
mod explain;
mod export;
mod functions;
mod grants;
mod idempotence;
mod indexes;
mod insert;
mod keys;
mod maintain;
mod parameter_types;
mod parameters;
mod rename;
mod restore;
mod session;
mod show;
mod template;
mod variables;
mod views;

use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use weir_spark_sql::{Binder, Parsed, Show, Spellings, Statement};

pub use self::bulk::Ingest;
pub(crate) use self::bulk::{execute_many, ingest};
pub(crate) use self::parameter_types::parameter_types;
pub(crate) use self::parameters::{in_order, parameter_rows};
pub(crate) use self::session::{use_catalog, use_schema};
use crate::activity::Monitor;
use crate::answer::{Answer, Reply};
use crate::context::Context;
use crate::panics::catch_panics;
use crate::session_state::SessionState;

/// Footers and heads of files that are asked for at once.
const CONCURRENT_READS: usize = 16;

/// What a statement may do to the session that it runs in.
#[derive(Clone, Copy)]
pub(crate) struct SessionAccess<'a> {
    pub(crate) state: &'a Mutex<SessionState>,
    pub(crate) monitor: &'a Monitor,
}

pub(crate) async fn execute(
    context: &Context,
    session: SessionAccess<'_>,
    parsed: &Parsed,
) -> Result<Answer> {
    run(context, session, &parsed.tree, &parsed.spellings).await
}

/// The schema of a statement that returns rows, though it is no query.
pub(crate) async fn result_schema(
    context: &Context,
    session: SessionAccess<'_>,
    parsed: &Parsed,
) -> Result<SchemaRef> {
    match parsed.tree {
        Statement::Explain { .. } => Ok(explain::reply(Vec::new())?.rows.schema()),
        Statement::Show(Show::Advice(_)) => Ok(advice::reply(Vec::new())?.rows.schema()),
        Statement::Vacuum { .. } => Ok(maintain::dry_run_reply([])?.rows.schema()),
        _ => Ok(execute(context, session, parsed).await?.schema),
    }
}

/// Boxed, since `EXPLAIN ANALYZE` runs a statement of its own.
fn run<'a>(
    context: &'a Context,
    session: SessionAccess<'a>,
    statement: &'a Statement,
    spellings: &'a Spellings,
) -> BoxFuture<'a, Result<Answer>> {
    let binder = context.resolver().binder(spellings);
    let reply = match statement {
        Statement::Query(query) => return query_answer(context, binder, query).boxed(),
        Statement::Explain { analyze, statement } => {
            explain::explain(context, session, statement, spellings, *analyze).boxed()
        }
        Statement::Set { name, value } => {
            async move { session::set(session.state, name.as_deref(), value.as_deref()) }.boxed()
        }
        Statement::Reset(name) => async move { session::reset(session.state, name.as_deref()) }.boxed(),
        Statement::Texts(change) => {
            async move { session.state.lock().change_texts(change).map(|()| Reply::none()) }.boxed()
        }
        Statement::Variables(change) => variables::change(context, binder, session.state, change).boxed(),
        Statement::Kill(id) => async move { session::kill(session.monitor, id) }.boxed(),
        Statement::Use(schema) => session::use_schema(context.catalogs(), session.state, schema).boxed(),
        Statement::UseCatalog(name) => {
            async move { session::use_catalog(context.catalogs(), session.state, name) }.boxed()
        }
        Statement::Show(show) => show::show(context, binder, session.monitor, show).boxed(),
        Statement::Describe { table, kind } => describe::describe(context, table, *kind).boxed(),
        Statement::CreateSchema { name, if_not_exists } => {
            create::schema(context, name, *if_not_exists).boxed()
        }
        Statement::CreateView(view) => views::create(context, session.state, view).boxed(),
        Statement::AlterView { name, change } => views::alter(context, session.state, name, change).boxed(),
        Statement::Rename { name, is_view, to } => {
            rename::rename(context, session.state, name, *is_view, to).boxed()
        }
        Statement::CreateFunction(function) => functions::create(context, session.state, function).boxed(),
        Statement::DropFunction { name, is_temporary, if_exists } => {
            functions::drop(context, session.state, name, *is_temporary, *if_exists).boxed()
        }
        Statement::CreateTable(table) => create::table(context, binder, table, None).boxed(),
        Statement::DropSchema { name, if_exists, cascade } => {
            drop::schema(context, name, *if_exists, *cascade).boxed()
        }
        Statement::Drop { name, is_view, if_exists, force } => {
            drop::relation(context, session.state, name, *is_view, *if_exists, *force).boxed()
        }
        Statement::Insert(insert) => insert::insert(context, binder, insert).boxed(),
        Statement::Change(change) => change::change(context, binder, change).boxed(),
        Statement::Alter { table, alteration } => {
            alter::alter(context, session.state, table, alteration).boxed()
        }
        Statement::CopyInto(copy) => copy::copy_into(context, binder, copy).boxed(),
        Statement::Export(export) => export::export(context, binder, export).boxed(),
        Statement::Restore { table, travel } => restore::restore(context, binder, table, travel).boxed(),
        Statement::Convert { name, partitioned_by, has_statistics } => {
            convert::convert(context, name, partitioned_by, *has_statistics).boxed()
        }
        Statement::NoOp(table) => {
            context.resolver().entry(table).map(|entry| entry.map(|_| Reply::none())).boxed()
        }
        Statement::Index { table, change } => indexes::change(context, table, change).boxed(),
        Statement::Grant(change) => grants::change(context, change).boxed(),
        Statement::Optimize(optimize) => maintain::optimize(context, binder, optimize).boxed(),
        Statement::Vacuum { table, hours, dry_run } => {
            maintain::vacuum(context, table, *hours, *dry_run).boxed()
        }
    };
    let checked = async move {
        authorize::authorize(context, statement).await?;
        Ok(idempotence::unless_repeated(context, session.state, statement, reply).await?.into())
    };
    checked.boxed()
}

async fn query_answer(
    context: &Context,
    binder: Binder<'_>,
    query: &datafusion::sql::sqlparser::ast::Query,
) -> Result<Answer> {
    let bound = binder.query(query.clone()).await?;
    Ok(answer_of(context, context.planner().optimize(&bound.plan)?, &bound.names))
}

/// The rows of an optimized plan, under these `names`.
pub(crate) fn answer_of(context: &Context, plan: LogicalPlan, names: &[String]) -> Answer {
    let (schema, runner) = (Answer::schema_for(names, plan.schema().inner()), context.runner().clone());
    let batches = stream::once(catch_panics(async move { runner.run(&plan, &Ok).await })).try_flatten();
    Answer::of_query(schema, batches.boxed(), context.zone())
}
