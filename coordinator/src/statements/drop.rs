//! `DROP TABLE`, `DROP VIEW` and `DROP SCHEMA`.

use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use parking_lot::Mutex;
use url::Url;
use weir_catalog::{Catalog, DEFAULT_SCHEMA, Place, Shelf};
use weir_delta::{Location, delete_table};
use weir_spark_sql::TableName;

use crate::answer::Reply;
use crate::context::Context;
use crate::session_state::SessionState;

pub(super) async fn relation(
    context: &Context,
    session: &Mutex<SessionState>,
    name: &TableName,
    is_view: bool,
    if_exists: bool,
    force: bool,
) -> Result<Reply> {
    let TableName::Named { schema, name } = name else {
        return plan_err!("only a table with a name can be dropped");
    };
    if schema.is_none()
        && Arc::make_mut(&mut session.lock().temporary_views).remove(&name.to_lowercase()).is_some()
    {
        return Ok(Reply::none());
    }
    let (catalog, schema) = (context.catalog(), schema.as_deref().unwrap_or(context.resolver().schema()));
    if !force
        && !is_view
        && let Some(Place::Managed(folder)) = catalog.place(schema, name).await?
    {
        check_unborrowed(catalog, name, &folder, "dropped without FORCE", &[]).await?;
    }
    stored(catalog, schema, name, is_view, if_exists).await
}

/// Refuses to have something `done` to a folder with the data of an external table.
pub(super) async fn check_no_external(
    catalog: &Catalog,
    name: &str,
    folder: &Location,
    done: &str,
) -> Result<()> {
    match catalog.external_within(folder).await? {
        Some(other) => {
            plan_err!("{name} cannot be {done}: its folder holds the data of the external table {other}")
        }
        None => Ok(()),
    }
}

/// Likewise for a folder with files that a shallow clone reads, unless that is among those `going_too`.
pub(super) async fn check_unborrowed(
    catalog: &Catalog,
    name: &str,
    folder: &Location,
    done: &str,
    going_too: &[Url],
) -> Result<()> {
    match catalog.borrowers(folder).await?.iter().find(|it| !going_too.contains(it.location.url())) {
        Some(clone) => {
            plan_err!("{name} cannot be {done}: the shallow clone at {} reads its files", clone.location)
        }
        None => Ok(()),
    }
}

async fn stored(
    catalog: &Catalog,
    schema: &str,
    name: &str,
    is_view: bool,
    if_exists: bool,
) -> Result<Reply> {
    match (catalog.place(schema, name).await?, is_view) {
        (None, _) if if_exists => {}
        (None, _) => {
            return plan_err!(
                "the {} {name} was not found in the schema {schema}",
                if is_view { "view" } else { "table" }
            );
        }
        (Some(Place::View(_)), true) | (Some(Place::External(_)), false) => {
            catalog.delete_record(Shelf::Relations(schema), name).await?
        }
        (Some(Place::Managed(location)), false) => {
            check_no_external(catalog, name, &location, "dropped").await?;
            catalog.access().check(catalog.schema_location(schema).await?.url())?;
            delete_table(&location).await?;
            catalog.forget_clone(&location).await?;
        }
        (Some(_), true) => return plan_err!("{name} is a table: use DROP TABLE"),
        (Some(_), false) => return plan_err!("{name} is a view: use DROP VIEW"),
    }
    Ok(Reply::none())
}

pub(super) async fn schema(context: &Context, name: &str, if_exists: bool, cascade: bool) -> Result<Reply> {
    let catalog = context.catalog();
    if name.eq_ignore_ascii_case(DEFAULT_SCHEMA) {
        return plan_err!("the schema {DEFAULT_SCHEMA} cannot be dropped");
    }
    if if_exists && catalog.schema_folder(name).await?.is_none() {
        return Ok(Reply::none());
    }
    let (schema_location, tables) = (catalog.schema_location(name).await?, catalog.tables(name).await?);
    let functions = catalog.records(Shelf::Functions(name)).await?;
    if let Some(held) =
        tables.first().map(|it| &it.0).or(functions.first().map(|it| &it.name)).filter(|_| !cascade)
    {
        return plan_err!("the schema {name} still holds {held}; add CASCADE to drop all that it holds too");
    }
    let mut folders = Vec::new();
    for (table, _) in tables.iter().filter(|it| !it.1) {
        if let Some(Place::Managed(folder)) = catalog.place(name, table).await? {
            folders.push((table, folder.resolved()?));
        }
    }
    let going: Vec<Url> = folders.iter().map(|it| it.1.url().clone()).collect();
    for (table, folder) in &folders {
        check_unborrowed(catalog, table, folder, "dropped", &going).await?;
    }
    for function in functions {
        catalog.delete_record(Shelf::Functions(name), &function.name).await?;
    }
    for (table, is_view) in tables {
        stored(catalog, name, &table, is_view, true).await?;
    }
    catalog.delete_record(Shelf::Schemas, name).await?;
    // The folder stays if it holds anything that is no table.
    if let Some(folder) = schema_location.local_path() {
        let _ = std::fs::remove_dir(folder);
    }
    schema_location.storage().delete_folder_markers(vec![schema_location.root().clone()]).await?;
    Ok(Reply::none())
}
