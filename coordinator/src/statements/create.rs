//! `CREATE SCHEMA` and `CREATE TABLE`.

use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::Expr;
use futures::TryStreamExt;
use itertools::Itertools;
use serde_json::json;
use weir_catalog::{Entry, NewTable, Place, check_name, no_table_at};
use weir_delta::{Action, Column, Layout, Location, Metadata, Properties, PruningPredicate, Snapshot, keys};
use weir_spark_sql::{Binder, BoundQuery, CreateTable, IfExists, SchemaName, TableName};

use crate::answer::Reply;
use crate::context::Context;
use crate::resolver::Qualified;
use crate::write::{Target, assign, check_default, constraints_of, rows_in, with_checked_generation};

pub(super) async fn schema(context: &Context, name: &SchemaName, if_not_exists: bool) -> Result<Reply> {
    let (catalog, name) = context.resolver().schema(Some(name))?;
    check_name(name)?;
    let is_reserved = ["information_schema", "system"].contains(&&*name.to_lowercase());
    if (is_reserved || !catalog.create_schema(name).await?) && !if_not_exists {
        return plan_err!("the schema {name} already exists");
    }
    Ok(Reply::none())
}

/// Takes its rows from `rows` if given, and else from the statement's query.
pub(super) async fn table(
    context: &Context,
    binder: Binder<'_>,
    statement: &CreateTable,
    rows: Option<BoundQuery>,
) -> Result<Reply> {
    let Some(Destination { location, unregistered }) = destination(context, statement).await? else {
        return Ok(Reply::none());
    };
    let base = context.lake().latest(&location).await?.map(|snapshot| context.resolver().pin(snapshot));
    let rows = match (rows, &statement.query) {
        (None, Some(query)) => Some(binder.clone().query(*query.clone()).await?),
        (rows, _) => rows,
    };
    let reply = match &base {
        Some(existing) if statement.if_exists != IfExists::Replace => register_existing(
            statement,
            existing,
            rows.is_some() || statement.like.is_some() || statement.clone.is_some(),
        )?,
        _ if let Some(clone) = &statement.clone => {
            let metadata = new_metadata(statement, &location, base.as_ref()).await?;
            super::clone::clone(context, binder, statement, clone, &location, base, metadata).await?
        }
        _ if let Some(source) = &statement.like => {
            let (statement, inherited) = like(context, statement, source).await?;
            write(context, &statement, &inherited, &location, base, None).await?
        }
        // Without columns, a table of the warehouse waits for a load that merges its schema.
        None if rows.is_none()
            && statement.columns.is_empty()
            && (statement.location.is_some() || !statement.partitioned_by.is_empty()) =>
        {
            return Err(no_table_at(&location).context("a new table needs columns or a query"));
        }
        _ => write(context, statement, &Properties::default(), &location, base, rows).await?,
    };
    if let Some(Qualified { catalog, schema, name }) = unregistered
        && !catalog.register(schema, name, &location).await?
        && statement.if_exists == IfExists::Fail
    {
        return plan_err!("the table {name} already exists");
    }
    Ok(reply)
}

/// Where a table is to be.
struct Destination<'a> {
    location: Location,
    /// The name to register it under, if it is a new external table.
    unregistered: Option<Qualified<'a>>,
}

/// `None` if the table exists, and the statement is content with that.
async fn destination<'a>(
    context: &'a Context,
    statement: &'a CreateTable,
) -> Result<Option<Destination<'a>>> {
    let taken = || match statement.if_exists {
        IfExists::Skip => Ok(None),
        _ => plan_err!("the table {} already exists", statement.name),
    };
    let replaces = statement.if_exists == IfExists::Replace;
    let Some(qualified @ Qualified { catalog, schema, name }) =
        context.resolver().qualified(&statement.name)?
    else {
        let location = context.lake().access().location(statement.name.short())?;
        let is_free = replaces || !weir_delta::is_delta_table(&location).await?;
        return if is_free { Ok(Some(Destination { location, unregistered: None })) } else { taken() };
    };
    match catalog.place(schema, name).await? {
        Some(_) if statement.if_exists == IfExists::Skip => Ok(None),
        Some(Place::View(_)) => plan_err!("{name} already exists, as a view"),
        Some(Place::Foreign(kind)) => {
            plan_err!("{name} already exists, as {kind}, which Weir does not replace")
        }
        Some(Place::Managed(location) | Place::External(location)) if replaces => {
            context.lake().access().check_table(&location)?;
            let given = statement.location.as_deref().map(Location::parse).transpose()?;
            if given.is_some_and(|given| given.url() != location.url()) {
                return plan_err!(
                    "the table {name} is at {location}, and cannot be replaced at another location"
                );
            }
            Ok(Some(Destination { location, unregistered: None }))
        }
        Some(_) => taken(),
        None => {
            check_name(name)?;
            let NewTable { location, is_external } =
                catalog.new_table(schema, name, statement.location.as_deref()).await?;
            Ok(Some(Destination { location, unregistered: is_external.then_some(qualified) }))
        }
    }
}

/// Gives a name to a table that is already at the statement's `LOCATION`.
fn register_existing(statement: &CreateTable, existing: &Snapshot, has_rows: bool) -> Result<Reply> {
    let shape = |columns: &[Column]| {
        columns
            .iter()
            .map(|it| (it.name.to_lowercase(), it.kind.without_lengths().to_string().to_lowercase()))
            .collect_vec()
    };
    let lower = |names: &[String]| names.iter().map(|name| name.to_lowercase()).collect_vec();
    let is_same = (statement.columns.is_empty()
        || shape(&statement.columns) == shape(&existing.layout.columns))
        && (statement.partitioned_by.is_empty()
            || lower(&statement.partitioned_by) == lower(&existing.metadata.partition_columns))
        && statement
            .properties
            .iter()
            .all(|(key, value)| existing.metadata.configuration.get(key) == Some(value));
    if has_rows || !is_same || statement.location.is_none() {
        return plan_err!(
            "a Delta table already exists at {}, and differs from this one; use CREATE OR REPLACE",
            existing.location
        );
    }
    Ok(Reply::none())
}

/// `statement` with the definition of `source` spelled out, and the properties that it takes over.
async fn like(
    context: &Context,
    statement: &CreateTable,
    source: &TableName,
) -> Result<(CreateTable, Properties)> {
    let mut statement =
        CreateTable { columns: context.resolver().columns(source).await?, ..statement.clone() };
    statement.columns.iter_mut().for_each(Column::forget_history);
    let Entry::Table { snapshot, .. } = context.resolver().entry(source).await? else {
        return Ok((statement, Properties::default()));
    };
    let layout = &snapshot.layout;
    statement.partitioned_by = layout.partitions.iter().map(|&at| layout.columns[at].name.clone()).collect();
    statement.cluster_by = snapshot.clustering()?.iter().map(|path| layout.names_of(path)).collect();
    statement.comment = statement.comment.or(snapshot.metadata.description.clone());
    Ok((statement, snapshot.metadata.configuration.declared()))
}

/// That of a table without columns, if one may take the place of `base` at `location`.
async fn new_metadata(
    statement: &CreateTable,
    location: &Location,
    base: Option<&Arc<Snapshot>>,
) -> Result<Metadata> {
    let mut metadata = Metadata { description: statement.comment.clone(), ..Metadata::default() };
    match base {
        Some(base) => {
            Target::of(&statement.name.to_string(), base)?.check_removable()?;
            metadata.id = base.metadata.id.clone();
            metadata.keep_permanent_properties(&base.metadata);
        }
        None => check_unused(location).await?,
    }
    Ok(metadata)
}

async fn write(
    context: &Context,
    statement: &CreateTable,
    inherited: &Properties,
    location: &Location,
    base: Option<Arc<Snapshot>>,
    rows: Option<BoundQuery>,
) -> Result<Reply> {
    let (name, mut metadata) =
        (statement.name.to_string(), new_metadata(statement, location, base.as_ref()).await?);
    let mapping = base.as_ref().and_then(|base| base.metadata.configuration.get(keys::COLUMN_MAPPING));
    for (key, value) in mapping.map(|mode| (keys::COLUMN_MAPPING, mode)).into_iter().chain(inherited.iter()) {
        metadata.configuration.insert(key, value.into());
    }
    for (key, value) in &statement.properties {
        match key.starts_with(keys::CONSTRAINT) {
            true => metadata.configuration.insert(key, value.clone()),
            false => metadata.configuration.set(key, value)?,
        }
    }
    let columns = match &rows {
        Some(rows) if statement.columns.is_empty() => context.resolver().columns_of(rows)?,
        Some(rows) if rows.names.len() != statement.columns.len() => {
            return plan_err!(
                "the table has {} columns, but the query gives {}",
                statement.columns.len(),
                rows.names.len()
            );
        }
        _ => statement.columns.clone(),
    };
    let mut columns = with_checked_generation(context, columns)?;
    let primary =
        statement.keys.iter().filter(|key| key.parent.is_none()).flat_map(|key| &key.columns).collect_vec();
    for column in &mut columns {
        column.nullable &= !primary.iter().any(|name| column.is_named(name));
        check_default(context, column)?;
    }
    if let Some(base) = base.as_ref().filter(|base| base.metadata.configuration.maps_columns())
        && base.metadata.configuration.get(keys::COLUMN_MAPPING)
            == metadata.configuration.get(keys::COLUMN_MAPPING)
    {
        base.layout.pass_mapping_to(&mut columns);
    }
    Layout::store(columns, &mut metadata)?;
    let layout = Layout::of(&metadata)?;
    // A foreign key may refer to the primary key beside it.
    for key in statement.keys.iter().sorted_by_key(|key| key.parent.is_some()).collect_vec() {
        super::keys::add(context, &statement.name, &layout, key, &mut metadata.configuration).await?;
    }
    let own_name = |name: &String| {
        layout.find(name).map(|at| layout.columns[at].name.clone()).map_err(|it| it.context("PARTITIONED BY"))
    };
    metadata.partition_columns = statement.partitioned_by.iter().map(own_name).try_collect()?;
    let mut target = Target::define(&name, location, base.clone(), metadata, &statement.cluster_by)?;
    let constraints = constraints_of(context, &target)?;
    target.check_portable(context, None)?;
    target.check_stats_columns()?;

    let mut added = Vec::new();
    if let Some(rows) = &rows {
        let values =
            rows.plan.schema().columns().into_iter().map(|column| Some(Expr::Column(column))).collect();
        let plan =
            target.with_identity_values(assign(context, &target.layout, &rows.plan, values, Vec::new())?)?;
        added = super::insert::write_whole_table(context, &mut target, &plan, constraints).await?;
    }
    let operation = match (statement.if_exists == IfExists::Replace, rows.is_some()) {
        (false, false) => "CREATE TABLE",
        (false, true) => "CREATE TABLE AS SELECT",
        (true, false) => "CREATE OR REPLACE TABLE",
        (true, true) => "CREATE OR REPLACE TABLE AS SELECT",
    };
    let mut transaction = target.transaction(operation)?;
    let count = rows_in(&added);
    transaction.parameters.insert("partitionBy", json!(target.metadata.partition_columns).to_string());
    transaction.parameters.insert(
        "clusterBy",
        json!(target.cluster_by().iter().map(|path| path.join(".")).collect_vec()).to_string(),
    );
    transaction.metrics.extend([
        ("numFiles", added.len() as u64),
        ("numOutputRows", count),
        ("numOutputBytes", added.iter().map(|it| it.size).sum()),
    ]);
    if let Some(base) = &base {
        if !transaction.actions.iter().any(|action| matches!(action, Action::Metadata(_))) {
            transaction.actions.push(Action::Metadata(target.metadata.clone()));
        }
        transaction.reads.push(PruningPredicate::ALWAYS);
        for file in 0..base.files.len() {
            transaction.actions.push(base.files.add_without_stats(file)?.removal(true));
        }
    }
    target.advance_identity_marks(context, &mut transaction, count)?;
    transaction.actions.extend(added.into_iter().map(Action::Add));
    target.commit(context, transaction).await?;
    if rows.is_some() { Reply::counts(count, &[("num_inserted_rows", count)]) } else { Ok(Reply::none()) }
}

/// `DROP TABLE` and `VACUUM` delete what is in a table's folder, so it must hold nothing of value.
async fn check_unused(location: &Location) -> Result<()> {
    let is_foreign = |name: &str| !weir_delta::may_be_leftover(name);
    let (log, mut files) = (location.child("_delta_log")?, location.store().list(Some(location.root())));
    while let Some(file) = files.try_next().await? {
        let is_late_commit =
            file.location.prefix_matches(log.root()) && file.location.extension() == Some("json");
        if is_late_commit || location.storage().may_mark_folder(&file) {
            continue;
        }
        // A log that has just appeared is another statement's, and this one's commit will conflict with it.
        if file.location.filename().is_some_and(is_foreign) && !weir_delta::is_delta_table(location).await? {
            return plan_err!("{location} is not empty and is not a Delta table: it holds {}", file.location);
        }
    }
    Ok(())
}
