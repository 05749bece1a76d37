//! `CREATE FUNCTION`, `DROP FUNCTION`, `SHOW FUNCTIONS` and `DESCRIBE FUNCTION`.

use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use itertools::Itertools;
use parking_lot::Mutex;
use weir_catalog::{Content, Function, Record, Shelf, Warehouse, check_name};
use weir_spark_functions::reference;
use weir_spark_sql::{
    CreateFunction, FunctionBody, FunctionSource, IfExists, NameScope, Resolver, SchemaName, Spellings,
    TableName, parse_function,
};

use crate::answer::Reply;
use crate::context::Context;
use crate::session_state::SessionState;

const MAX_TEMPORARY_FUNCTIONS: usize = 10_000;

/// The warehouse and the schema of a function, unless it is temporary.
fn place<'a>(
    context: &'a Context,
    name: &'a TableName,
    is_temporary: bool,
) -> Result<Option<(&'a Warehouse, &'a str)>> {
    match context.resolver().qualified(name)? {
        None => plan_err!("a function needs a name, not a path"),
        Some(_) if is_temporary && matches!(name, TableName::Named { schema: None, .. }) => Ok(None),
        Some(_) if is_temporary => plan_err!("a temporary function has no schema"),
        Some(it) => {
            check_name(it.name)?;
            Ok(Some((context.catalogs().warehouse(it.catalog, "a function")?, it.schema)))
        }
    }
}

pub(super) async fn create(
    context: &Context,
    session: &Mutex<SessionState>,
    statement: &CreateFunction,
) -> Result<Reply> {
    let CreateFunction { name, if_exists, is_temporary, sql } = statement;
    let (place, name, quotes) =
        (place(context, name, *is_temporary)?, name.short(), context.settings().double_quotes());
    if context.resolver().has_parameters() {
        return plan_err!("a function cannot have the parameters of a statement");
    }
    let NameScope { catalog, schema, .. } = context.resolver().scope();
    let source = FunctionSource {
        sql: sql.clone(),
        catalog: catalog.into(),
        schema: schema.into(),
        quotes,
        is_temporary: *is_temporary,
    };
    // A stored one is checked as another session would see it.
    let (shared, spellings) = (context.resolver().without_session(), Spellings::default());
    let resolver = if *is_temporary { context.resolver() } else { &shared };
    context.planner().analyze(resolver.binder(&spellings).check_function(name, &source).await?.plan)?;

    let function = Function {
        sql: source.sql,
        catalog: source.catalog,
        schema: source.schema,
        double_quotes_name: quotes.are_names(),
    };
    let replaces = *if_exists == IfExists::Replace;
    let is_stored = if let Some((warehouse, schema)) = place {
        warehouse.schema_location(schema).await?;
        let record = Record { name: name.into(), content: Content::Function(function) };
        warehouse.put(Shelf::Functions(schema), record, replaces).await?
    } else {
        let mut state = session.lock();
        let (all, name) = (Arc::make_mut(&mut state.temporary_functions), name.to_lowercase());
        if all.len() >= MAX_TEMPORARY_FUNCTIONS {
            return plan_err!("a session may have at most {MAX_TEMPORARY_FUNCTIONS} temporary functions");
        }
        (replaces || !all.contains_key(&name)).then(|| all.insert(name, function)).is_some()
    };
    if !is_stored && *if_exists != IfExists::Skip {
        return plan_err!("the function {name} already exists");
    }
    Ok(Reply::none())
}

pub(super) async fn drop(
    context: &Context,
    session: &Mutex<SessionState>,
    name: &TableName,
    is_temporary: bool,
    if_exists: bool,
) -> Result<Reply> {
    match (place(context, name, is_temporary)?, name.short()) {
        (None, name)
            if Arc::make_mut(&mut session.lock().temporary_functions)
                .remove(&name.to_lowercase())
                .is_some() => {}
        (Some((warehouse, schema)), name)
            if warehouse.record(Shelf::Functions(schema), name).await?.is_some() =>
        {
            warehouse.delete_record(Shelf::Functions(schema), name).await?
        }
        _ if if_exists => {}
        (None, name) => return plan_err!("there is no temporary function {name}"),
        (Some((_, schema)), name) => {
            return plan_err!("the function {name} was not found in the schema {schema}");
        }
    }
    Ok(Reply::none())
}

/// The names of the functions that users made, each with the name that `SHOW FUNCTIONS` gives it.
pub(super) async fn of_users(
    context: &Context,
    schema: Option<&SchemaName>,
) -> Result<Vec<(String, String)>> {
    let (catalog, schema) = context.resolver().schema(schema)?;
    catalog.check_schema(schema).await?;
    let is_seen = context.resolver().visibility().await?(&[catalog.name(), schema]);
    let stored = catalog.functions(schema).await?.into_iter().filter(|_| is_seen);
    let temporary = context.resolver().temporary_functions().keys().map(|it| (it.clone(), it.clone()));
    Ok(stored
        .map(|name| (name.clone(), format!("{}.{schema}.{name}", catalog.name())))
        .chain(temporary)
        .collect())
}

/// The lines of `DESCRIBE FUNCTION`.
pub(super) async fn describe(context: &Context, name: &TableName, is_extended: bool) -> Result<Vec<String>> {
    if let TableName::Named { schema: None, name, .. } = name
        && let name = name.to_lowercase()
        && let Some(declared) = reference::declaration(&name)
    {
        let usage = format!("Usage: {} - {}", declared.usage(&name).join("; "), declared.summary);
        let more = [format!("Family: {}", declared.family), format!("Names: {}", declared.names.join(", "))];
        return Ok([format!("Function: {name}"), usage]
            .into_iter()
            .chain(more.into_iter().filter(|_| is_extended))
            .collect());
    }
    let resolver = context.resolver();
    let Some(source) = resolver.sql_function(name, resolver.scope()).await? else {
        return plan_err!("there is no function {name}");
    };
    let parsed = parse_function(&source.sql, source.quotes)?;
    let inputs =
        parsed.tree.parameters.iter().map(|it| format!("{} {}", parsed.spellings.of(&it.name), it.kind));
    let columns = resolver
        .columns_of(&resolver.binder(&parsed.spellings).check_function(name.short(), &source).await?)?;
    let is_table = matches!(parsed.tree.body, FunctionBody::Table { .. });
    let results = columns.iter().map(|it| {
        let kind = it.kind.to_string().to_uppercase();
        if is_table { format!("{} {kind}", it.name) } else { kind }
    });
    let mut facts = vec![
        ("Function", name.to_string()),
        ("Type", if is_table { "TABLE" } else { "SCALAR" }.into()),
        ("Input", inputs.collect_vec().join(", ")),
        ("Returns", results.collect_vec().join(", ")),
    ];
    if is_extended {
        facts.extend(
            parsed.tree.comment.map(|it| ("Comment", it)).into_iter().chain([("Definition", source.sql)]),
        );
    }
    Ok(facts.into_iter().map(|(fact, value)| format!("{fact}: {value}")).collect())
}
