//! `CREATE VIEW` and `ALTER VIEW`.

use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use parking_lot::Mutex;
use weir_catalog::{Catalog, Content, Entry, Place, Record, Shelf, View, check_name};
use weir_spark_sql::{Alteration, ColumnChange, CreateView, IfExists, TableName, ViewChange};

use crate::answer::Reply;
use crate::context::Context;
use crate::resolver::Qualified;
use crate::session_state::SessionState;

const MAX_TEMPORARY_VIEWS: usize = 10_000;

pub(super) async fn create(
    context: &Context,
    session: &Mutex<SessionState>,
    statement: &CreateView,
) -> Result<Reply> {
    let CreateView { if_exists, is_temporary, columns, comment, properties, sql, .. } = statement;
    let Some(Qualified { catalog, schema, name }) = context.resolver().qualified(&statement.name)? else {
        return plan_err!("a view needs a name, not a path");
    };
    let comments = columns.iter().filter_map(|(name, comment)| Some((name.to_lowercase(), comment.clone()?)));
    let view = View {
        columns: columns.iter().map(|it| it.0.clone()).collect(),
        column_comments: comments.collect(),
        comment: comment.clone(),
        properties: properties.iter().cloned().collect(),
        ..of_query(context, sql)
    };
    let replaces = *if_exists == IfExists::Replace;
    check(context, replaces.then_some(&statement.name), &view, *is_temporary).await?;
    let is_stored = if *is_temporary {
        let mut state = session.lock();
        if state.temporary_views.len() >= MAX_TEMPORARY_VIEWS
            || !matches!(statement.name, TableName::Named { schema: None, .. })
        {
            return plan_err!(
                "a temporary view has no schema, and a session at most {MAX_TEMPORARY_VIEWS} of them"
            );
        }
        let is_free = replaces || !state.temporary_views.contains_key(&name.to_lowercase());
        if is_free {
            Arc::make_mut(&mut state.temporary_views).insert(name.to_lowercase(), view);
        }
        is_free
    } else {
        check_name(name)?;
        let (catalog, record) = (
            context.catalogs().warehouse(catalog, "CREATE VIEW")?,
            Record { name: name.into(), content: Content::View(view) },
        );
        catalog.schema_location(schema).await?;
        matches!(catalog.place(schema, name).await?, None | Some(Place::View(_)))
            && catalog.put(Shelf::Relations(schema), record, replaces).await?
    };
    if !is_stored && *if_exists != IfExists::Skip {
        return plan_err!("{name} already exists");
    }
    Ok(Reply::none())
}

pub(super) async fn alter(
    context: &Context,
    session: &Mutex<SessionState>,
    name: &TableName,
    change: &ViewChange,
) -> Result<Reply> {
    let resolver = context.resolver();
    let (Entry::View(mut view), Some(Qualified { catalog, schema, name: short })) =
        (resolver.entry(name).await?, resolver.qualified(name)?)
    else {
        return plan_err!("{name} is a table: use ALTER TABLE");
    };
    let is_temporary = resolver.is_temporary_view(name);
    match change {
        ViewChange::Query(sql) => {
            view = View { comment: view.comment, properties: view.properties, ..of_query(context, sql) };
            check(context, Some(name), &view, is_temporary).await?;
        }
        ViewChange::Notes(alteration) => change_notes(context, name, alteration, &mut view).await?,
    }
    if is_temporary {
        Arc::make_mut(&mut session.lock().temporary_views).insert(short.to_lowercase(), view);
    } else {
        let (catalog, shelf) =
            (context.catalogs().warehouse(catalog, "ALTER VIEW")?, Shelf::Relations(schema));
        let name = catalog.record(shelf, short).await?.map_or(short.into(), |record| record.name);
        catalog.put(shelf, Record { name, content: Content::View(view) }, true).await?;
    }
    Ok(Reply::none())
}

async fn change_notes(
    context: &Context,
    name: &TableName,
    alteration: &Alteration,
    view: &mut View,
) -> Result<()> {
    match alteration {
        Alteration::Comment(text) => view.comment.clone_from(text),
        Alteration::Set(pairs) => view.properties.extend(pairs.iter().cloned()),
        Alteration::Unset { keys, if_exists } => {
            if let Some(key) = keys.iter().find(|key| view.properties.remove(*key).is_none() && !if_exists) {
                return plan_err!("the view {name} has no property {key}; add IF EXISTS to pass over it");
            }
        }
        Alteration::Columns(changes) => {
            let columns = context.resolver().columns(name).await?;
            for (path, change) in changes {
                let column = path.join(".").to_lowercase();
                match change {
                    _ if !columns.iter().any(|it| it.is_named(&column)) => {
                        return plan_err!("there is no column {column}");
                    }
                    ColumnChange::Comment(Some(text)) => view.column_comments.insert(column, text.clone()),
                    _ => view.column_comments.remove(&column),
                };
            }
        }
        _ => return plan_err!("{name} is a view, not a table"),
    }
    Ok(())
}

fn of_query(context: &Context, sql: &str) -> View {
    View {
        sql: sql.into(),
        catalog: context.resolver().scope().catalog.into(),
        schema: context.resolver().scope().schema.into(),
        double_quotes_name: context.settings().double_quotes().are_names(),
        owner: Some(context.resolver().user()).filter(|it| !it.is_anonymous()).map(|it| it.name().into()),
        ..View::default()
    }
}

/// Refuses a view that cannot be bound, or that reads the one which it `replaces`.
async fn check(
    context: &Context,
    replaces: Option<&TableName>,
    view: &View,
    is_temporary: bool,
) -> Result<()> {
    if context.resolver().has_parameters() {
        return plan_err!("a view cannot have parameters");
    }
    // A stored view is checked as another session would see it: without this one's temporary views and variables.
    let resolver = if is_temporary {
        context.resolver().with_parameters(Vec::new())
    } else {
        context.resolver().without_session()
    };
    resolver.check_view(view, context.settings().double_quotes()).await?;
    match replaces {
        Some(name) if resolver.has_read_view(name, is_temporary)? => {
            plan_err!("the view {name} would refer to itself")
        }
        _ => Ok(()),
    }
}
