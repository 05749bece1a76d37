//! Adds and drops primary and foreign keys, and has them follow their columns.

use datafusion::common::{Result, plan_err};
use itertools::Itertools;
use weir_delta::{Layout, ParentKey, Properties, TableKey, keys};
use weir_spark_sql::{ColumnChange, KeyDefinition, TableName};

use crate::context::Context;
use crate::resolver::Qualified;

/// Adds a key to the `properties` of `table`, which has `layout`. Returns the key's name.
pub(super) async fn add(
    context: &Context,
    table: &TableName,
    layout: &Layout,
    definition: &KeyDefinition,
    properties: &mut Properties,
) -> Result<String> {
    let (mut all, columns) = (properties.table_keys()?, own_names(layout, &definition.columns)?);
    let parent = match &definition.parent {
        Some((parent, named)) => {
            let own = context.resolver().qualified(table)?;
            // A key stores no catalog, so that a warehouse may go by any name.
            let parent = &match (parent, own) {
                (TableName::Named { catalog: None, schema: Some(schema), name }, Some(own)) => {
                    context.resolver().name_of(own.catalog, schema, name)
                }
                _ => parent.clone(),
            };
            let Some(to @ Qualified { catalog, schema, name }) = context.resolver().qualified(parent)? else {
                return plan_err!("a foreign key refers to a table by its name, not by a path");
            };
            if own.is_some_and(|own| own.catalog.name() != catalog.name()) {
                return plan_err!(
                    "a foreign key refers to a table of its own catalog, and {parent} is in {}",
                    catalog.name()
                );
            }
            let is_own = own.is_some_and(|own| own.id() == to.id());
            let referred = if is_own {
                referred_columns(parent, layout, &all, named)?
            } else {
                let other = context.resolver().snapshot(parent).await?;
                referred_columns(parent, &other.layout, &other.metadata.configuration.table_keys()?, named)?
            };
            if referred.len() != columns.len() {
                return plan_err!(
                    "the foreign key has {} columns, but refers to {}",
                    columns.len(),
                    referred.len()
                );
            }
            let stored = catalog.tables(schema).await?.into_iter().map(|it| it.0);
            let table =
                stored.chain([table.short().into()]).find(|it| it.to_lowercase() == name.to_lowercase());
            Some(ParentKey { schema: schema.into(), table: table.unwrap_or(name.into()), columns: referred })
        }
        None if all.iter().any(|key| key.parent.is_none()) => {
            return plan_err!("{table} can have only one primary key");
        }
        None => {
            if let Some(column) = layout.columns.iter().find(|it| it.nullable && columns.contains(&it.name)) {
                return plan_err!("the column {} must be NOT NULL to be part of a primary key", column.name);
            }
            None
        }
    };
    let name = definition.name.clone().unwrap_or_else(|| {
        let stem = table.short().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        match &parent {
            Some(_) => format!("{stem}_{}_fk", columns.join("_")).to_lowercase(),
            None => format!("{stem}_pk").to_lowercase(),
        }
    });
    if all.iter().any(|key| key.name == name)
        || properties.get(&format!("{}{name}", keys::CONSTRAINT)).is_some()
    {
        return plan_err!("the constraint {name} already exists");
    }
    all.push(TableKey { name: name.clone(), columns, parent });
    properties.set_table_keys(&all).map(|()| name)
}

fn own_names(layout: &Layout, names: &[String]) -> Result<Vec<String>> {
    let positions: Vec<usize> = names.iter().map(|name| layout.find(name)).try_collect()?;
    if !positions.iter().all_unique() {
        return plan_err!("a key cannot have a column twice");
    }
    Ok(positions.into_iter().map(|at| layout.columns[at].name.clone()).collect())
}

fn referred_columns(
    parent: &TableName,
    layout: &Layout,
    keys: &[TableKey],
    named: &[String],
) -> Result<Vec<String>> {
    match keys.iter().find(|key| key.parent.is_none()) {
        _ if !named.is_empty() => own_names(layout, named),
        Some(primary) => own_names(layout, &primary.columns),
        None => plan_err!("{parent} has no primary key; name the columns that the foreign key refers to"),
    }
}

/// Whether `key` is the foreign key of `columns`, or without any the primary key.
pub(super) fn is_meant(key: &TableKey, columns: &[String]) -> bool {
    let lower = |names: &[String]| names.iter().map(|name| name.to_lowercase()).collect_vec();
    if key.parent.is_some() { lower(&key.columns) == lower(columns) } else { columns.is_empty() }
}

/// Returns the name of the key that was removed, if there was one.
pub(super) fn remove(
    properties: &mut Properties,
    is_meant: impl Fn(&TableKey) -> bool,
) -> Result<Option<String>> {
    let mut all = properties.table_keys()?;
    let Some(at) = all.iter().position(is_meant) else { return Ok(None) };
    let removed = all.remove(at);
    properties.set_table_keys(&all).map(|()| Some(removed.name))
}

/// A key is renamed and dropped with its column.
pub(super) fn follow(path: &[String], change: &ColumnChange, properties: &mut Properties) -> Result<()> {
    let ([column], Ok(mut all)) = (path, properties.table_keys()) else { return Ok(()) };
    let is_it = |name: &String| name.to_lowercase() == column.to_lowercase();
    match change {
        ColumnChange::Rename(new) => all
            .iter_mut()
            .flat_map(|key| &mut key.columns)
            .filter(|name| is_it(name))
            .for_each(|name| name.clone_from(new)),
        ColumnChange::Drop { .. } => all.retain(|key| !key.columns.iter().any(is_it)),
        ColumnChange::Nullable(true)
            if all.iter().any(|key| key.parent.is_none() && key.columns.iter().any(is_it)) =>
        {
            return plan_err!("{column} is part of the primary key, so it must stay NOT NULL");
        }
        _ => return Ok(()),
    }
    properties.set_table_keys(&all)
}
