//! `ALTER TABLE .. RENAME TO` and `ALTER VIEW .. RENAME TO`.

use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use parking_lot::Mutex;
use weir_catalog::{Catalog, Place, Record, Shelf, check_name};
use weir_delta::{Location, Rename};
use weir_spark_sql::TableName;

use super::drop::{check_no_external, check_unborrowed};
use crate::answer::Reply;
use crate::context::Context;
use crate::resolver::{Qualified, object};
use crate::session_state::SessionState;

pub(super) async fn rename(
    context: &Context,
    session: &Mutex<SessionState>,
    old: &TableName,
    is_view: bool,
    new: &TableName,
) -> Result<Reply> {
    let (
        Some(Qualified { catalog, schema, name }),
        TableName::Named { catalog: new_catalog, schema: new_schema, name: new_name },
    ) = (context.resolver().qualified(old)?, new)
    else {
        return plan_err!("only a table with a name can be renamed, and only to a name");
    };
    if context.resolver().is_temporary_view(old) {
        let views = &mut session.lock().temporary_views;
        if new_schema.is_some() || views.contains_key(&new_name.to_lowercase()) {
            return plan_err!("the temporary view {name} needs a new name that is free, and has no schema");
        }
        let views = Arc::make_mut(views);
        let view = views.remove(&name.to_lowercase());
        views.extend(view.map(|view| (new_name.to_lowercase(), view)));
        return Ok(Reply::none());
    }
    check_name(new_name)?;
    if new_catalog.as_ref().is_some_and(|it| it.to_lowercase() != catalog.name()) {
        return plan_err!("{old} cannot be renamed into another catalog; DEEP CLONE copies a table there");
    }
    let (catalog, new_schema) =
        (context.catalogs().warehouse(catalog, "RENAME TO")?, new_schema.as_deref().unwrap_or(schema));
    let folder = catalog.schema_location(new_schema).await?.child(new_name)?;
    let is_respelled =
        (schema.to_lowercase(), name.to_lowercase()) == (new_schema.to_lowercase(), new_name.to_lowercase());
    let taken = || plan_err!("{new_name} already exists in the schema {new_schema}");
    match (catalog.place(schema, name).await?, catalog.place(new_schema, new_name).await?) {
        (None, _) => {
            return context.resolver().entry(old).await.and_then(|_| plan_err!("{old} was not found"));
        }
        (Some(Place::View(_)), _) if !is_view => return plan_err!("{name} is a view: use ALTER VIEW"),
        (Some(Place::Managed(_) | Place::External(_)), _) if is_view => {
            return plan_err!("{name} is a table: use ALTER TABLE");
        }
        (Some(Place::Managed(from)), _) if from.url() == folder.url() => return taken(),
        (Some(Place::Managed(from)), None) => move_folder(context, old, &from, &folder).await?,
        // In an object store, that may be this table after a rename that was cut off.
        (Some(Place::Managed(from)), Some(Place::Managed(to)))
            if is_respelled || to.local_path().is_none() && to.url() == folder.url() =>
        {
            move_folder(context, old, &from, &folder).await?
        }
        (Some(_), Some(_)) if !is_respelled => return taken(),
        (Some(_), _) => {
            let Some(record) = catalog.record(Shelf::Relations(schema), name).await? else {
                return plan_err!("{old} was dropped while this statement ran");
            };
            let _committing = context.activity().commit_lock.lock().await;
            let record = Record { name: new_name.clone(), ..record };
            if !catalog.put(Shelf::Relations(new_schema), record, is_respelled).await? {
                return taken();
            }
            if !is_respelled {
                catalog.delete_record(Shelf::Relations(schema), name).await?;
            }
        }
    }
    if !is_respelled {
        let [old, new] = [[schema, name], [new_schema, new_name]]
            .map(|[schema, name]| object(&[catalog.name(), schema, name]));
        context.catalogs().home().move_grants(&old, Some(&new)).await?;
    }
    Ok(Reply::none())
}

async fn move_folder(context: &Context, name: &TableName, from: &Location, to: &Location) -> Result<()> {
    let (catalogs, table) = (context.catalogs(), context.resolver().snapshot(name).await?);
    context.lake().access().check_table(to)?;
    check_no_external(catalogs, name.short(), from, "renamed").await?;
    check_unborrowed(catalogs, name.short(), from, "renamed", &[]).await?;
    catalogs.note_move(from, to).await?;
    context.activity().set_step("moving files".into());
    let rename = Rename::prepare(&table, to).await?;
    let _committing = context.activity().commit_lock.lock().await;
    rename.finish().await?;
    catalogs.forget_clone(from).await
}
