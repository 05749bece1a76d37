//! `COPY INTO`. Each file that it loads is recorded in the same commit, as a `txn` action.

mod columns;
mod validate;

use datafusion::common::{Result, plan_err};
use itertools::Itertools;
use weir_delta::{Action, SetTransaction, Snapshot, keys, transaction_versions};
use weir_formats::{Listing, Options, Reader};
use weir_spark_sql::{Binder, CopyInto, Insert, Replace, with_spark_defaults};

use self::columns::{Fit, Matcher};
use super::{insert, template};
use crate::answer::Reply;
use crate::context::Context;
use crate::settings::Setting;
use crate::write::Target;

const FILES: &str = "__weir_files";

pub(super) async fn copy_into(context: &Context, binder: Binder<'_>, statement: &CopyInto) -> Result<Reply> {
    let (mut target, base) = Target::open(context, &statement.table).await?;
    let evolves = statement.evolves || context.settings().is_on(Setting::AutoMerge);
    let widens = evolves && target.metadata.configuration.is_on(keys::TYPE_WIDENING);
    let options = Options::new(with_spark_defaults(&statement.format, &statement.format_options));
    let reader = context.resolver().reader(
        &format!("FILEFORMAT = {}", statement.format.to_uppercase()),
        &statement.format,
        options,
    )?;
    let reader = if widens { reader.for_widening() } else { reader };
    let counts = |rows| match statement.validates {
        Some(_) => Ok(Reply::none()),
        None => Reply::counts(rows, &[("num_inserted_rows", rows), ("num_skipped_corrupt_files", 0)]),
    };
    let Some((ids, listing)) = new_files(context, statement, &base, &reader).await? else { return counts(0) };

    let is_nameless = reader.is_nameless() && statement.items.is_empty();
    let by_name = statement.columns.is_empty() && !statement.by_position && !is_nameless;
    let matcher =
        Matcher { context, statement, target: &target, by_name, evolves, widens, rescues: reader.rescues() };
    let source = context.resolver().survey(reader, listing).await?;
    if source.is_empty() && !source.has_data() {
        return counts(0);
    }
    let Fit { columns, targets, widened } = matcher.fit(&source.columns)?;
    target.widen(context, &widened)?;
    let binder = binder.with(FILES, context.resolver().relation_of(source.into_table_of(columns)?)?);
    let query =
        template::select(statement.items.clone(), template::table(FILES, &template::name(FILES)), None)?;
    let insert = Insert {
        table: statement.table.clone(),
        replace: Replace::Nothing,
        partition: Vec::new(),
        columns: targets,
        by_name,
        evolves,
        query: query.into(),
    };
    if let Some(rows) = statement.validates {
        return validate::validate(context, binder, &insert, target, rows).await;
    }
    let actions =
        ids.into_iter().map(|app_id| Action::SetTransaction(SetTransaction::permanent(app_id))).collect();
    counts(insert::insert_as(context, binder, &insert, (target, base), "COPY INTO", actions).await?.affected)
}

/// How the ids of a table's loaded files begin. A table that is replaced gets a new time of creation, and so forgets
/// what the old one loaded.
pub(super) fn load_prefix(table: &weir_delta::Metadata) -> String {
    format!("weir.copyInto/{}/", table.created_time.unwrap_or_default())
}

/// The files that the table has not loaded, if there are any, and the ids that record them.
async fn new_files(
    context: &Context,
    statement: &CopyInto,
    table: &Snapshot,
    reader: &Reader,
) -> Result<Option<(Vec<String>, Listing)>> {
    let (loaded, mut place, mut new) = (transaction_versions(table).await?, None, Vec::new());
    let prefix = load_prefix(&table.metadata);
    let resolver = context.resolver();
    for source in &statement.sources {
        let access = &resolver.file_access(source, resolver.scope()).await?;
        let Listing { folder, files } = reader.list(access, source).await?;
        let is_expected = !source.ends_with('/')
            && !source.contains(['*', '?', '[', '{'])
            && !folder.local_path().is_some_and(|it| it.is_dir());
        if files.is_empty()
            && is_expected
            && weir_formats::list(access, source, &Default::default()).await?.files.is_empty()
        {
            return plan_err!("there is no file at {source}");
        }
        let named =
            files.into_iter().map(|file| (format!("{prefix}{}", weir_formats::url_of(&folder, &file)), file));
        new.extend(named.filter(|(app_id, _)| statement.force || !loaded.contains_key(app_id)));
        place = Some(folder);
    }
    // The columns of folders are those below `FROM`, wherever `FILES` or `PATTERN` leads.
    let stated = context
        .lake()
        .access()
        .location(&statement.folder)
        .ok()
        .filter(|_| !statement.folder.contains(['*', '?', '[', '{']));
    let (ids, files): (Vec<_>, Vec<_>) = new.into_iter().unique_by(|it| it.0.clone()).unzip();
    Ok(stated.or(place).filter(|_| !files.is_empty()).map(|folder| (ids, Listing { folder, files })))
}
