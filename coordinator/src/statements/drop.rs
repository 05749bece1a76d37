//! `DROP TABLE`, `DROP VIEW` and `DROP SCHEMA`.

use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, not_impl_datafusion_err, plan_err};
use parking_lot::Mutex;
use url::Url;
use weir_catalog::{Catalogs, DEFAULT_SCHEMA, Place, Shelf};
use weir_delta::{Location, delete_table};
use weir_spark_sql::{SchemaName, TableName};

use crate::answer::Reply;
use crate::context::Context;
use crate::resolver::{Qualified, object};
use crate::session_state::SessionState;

pub(super) async fn relation(
    context: &Context,
    session: &Mutex<SessionState>,
    name: &TableName,
    is_view: bool,
    if_exists: bool,
    force: bool,
) -> Result<Reply> {
    if context.resolver().is_temporary_view(name) {
        Arc::make_mut(&mut session.lock().temporary_views).remove(&name.short().to_lowercase());
        return Ok(Reply::none());
    }
    let Some(table) = context.resolver().qualified(name)? else {
        return plan_err!("only a table with a name can be dropped");
    };
    if !force
        && !is_view
        && let Some(Place::Managed(folder)) = table.catalog.place(table.schema, table.name).await?
    {
        check_unborrowed(context.catalogs(), table.name, &folder, "dropped without FORCE", &[]).await?;
    }
    stored(context.catalogs(), table, is_view, if_exists).await?;
    context.catalogs().home().move_grants(&table.object(), None).await.map(|()| Reply::none())
}

/// Refuses to have something `done` to a folder with the data of an external table.
pub(super) async fn check_no_external(
    catalogs: &Catalogs,
    name: &str,
    folder: &Location,
    done: &str,
) -> Result<()> {
    match catalogs.external_within(folder).await? {
        Some(other) => {
            plan_err!("{name} cannot be {done}: its folder holds the data of the external table {other}")
        }
        None => Ok(()),
    }
}

/// Likewise for a folder with files that a shallow clone reads, unless that is among those `going_too`.
pub(super) async fn check_unborrowed(
    catalogs: &Catalogs,
    name: &str,
    folder: &Location,
    done: &str,
    going_too: &[Url],
) -> Result<()> {
    match catalogs.borrowers(folder).await?.iter().find(|it| !going_too.contains(it.location.url())) {
        Some(clone) => {
            plan_err!("{name} cannot be {done}: the shallow clone at {} reads its files", clone.location)
        }
        None => Ok(()),
    }
}

async fn stored(
    catalogs: &Catalogs,
    Qualified { catalog, schema, name }: Qualified<'_>,
    is_view: bool,
    if_exists: bool,
) -> Result<()> {
    match (catalog.place(schema, name).await?, is_view) {
        (None, _) if if_exists => {}
        (None, _) => {
            return plan_err!(
                "the {} {name} was not found in the schema {schema}",
                if is_view { "view" } else { "table" }
            );
        }
        (Some(Place::View(_)), true) | (Some(Place::External(_)), false) => {
            catalog.unregister(schema, name).await?
        }
        (Some(Place::Managed(location)), false) => {
            check_no_external(catalogs, name, &location, "dropped").await?;
            let schema_location = catalogs.warehouse(catalog, "DROP TABLE")?.schema_location(schema).await?;
            catalogs.lake().access().check(schema_location.url())?;
            delete_table(&location).await?;
            catalogs.forget_clone(&location).await?;
        }
        (Some(Place::Foreign(kind)), _) => return Err(undroppable(name, &kind)),
        (Some(_), true) => return plan_err!("{name} is a table: use DROP TABLE"),
        (Some(_), false) => return plan_err!("{name} is a view: use DROP VIEW"),
    }
    Ok(())
}

fn undroppable(name: &str, kind: &str) -> DataFusionError {
    not_impl_datafusion_err!("{name} is {kind}, and in Unity Catalog Weir drops only external Delta tables")
}

pub(super) async fn schema(
    context: &Context,
    name: &SchemaName,
    if_exists: bool,
    cascade: bool,
) -> Result<Reply> {
    let (catalogs, (catalog, name)) = (context.catalogs(), context.resolver().schema(Some(name))?);
    if name.eq_ignore_ascii_case(DEFAULT_SCHEMA) {
        return plan_err!("the schema {DEFAULT_SCHEMA} cannot be dropped");
    }
    if if_exists && !catalog.has_schema(name).await? {
        return Ok(Reply::none());
    }
    let (tables, functions) = (catalog.tables(name).await?, catalog.functions(name).await?);
    if let Some(held) = tables.first().map(|it| &it.0).or(functions.first()).filter(|_| !cascade) {
        return plan_err!("the schema {name} still holds {held}; add CASCADE to drop all that it holds too");
    }
    let mut folders = Vec::new();
    for (table, _) in &tables {
        match catalog.place(name, table).await? {
            Some(Place::Managed(folder)) => folders.push((table, folder.resolved()?)),
            Some(Place::Foreign(kind)) => return Err(undroppable(table, &kind)),
            _ => {}
        }
    }
    let going: Vec<Url> = folders.iter().map(|it| it.1.url().clone()).collect();
    for (table, folder) in &folders {
        check_unborrowed(catalogs, table, folder, "dropped", &going).await?;
    }
    for function in functions {
        catalogs
            .warehouse(catalog, "DROP FUNCTION")?
            .delete_record(Shelf::Functions(name), &function)
            .await?;
    }
    for (table, is_view) in tables {
        stored(catalogs, Qualified { catalog, schema: name, name: &table }, is_view, true).await?;
    }
    catalog.drop_schema(name).await?;
    catalogs.home().move_grants(&object(&[catalog.name(), name]), None).await.map(|()| Reply::none())
}
