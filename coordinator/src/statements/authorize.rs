//! What each kind of statement asks of a restricted user, beyond `SELECT` on what it reads.

use datafusion::common::Result;
use weir_catalog::Privilege::{self, Define, Modify, Select};
use weir_spark_sql::{Replace, Statement, TableName};

use crate::context::Context;
use crate::resolver::object;

pub(super) async fn authorize(context: &Context, statement: &Statement) -> Result<()> {
    use Statement::*;
    let resolver = context.resolver();
    let Some(rights) = resolver.rights().await? else { return Ok(()) };
    let on_table = |name| resolver.require(&[Modify, Select], name);
    match statement {
        Query(_)
        | Explain { .. }
        | Show(_)
        | Describe { .. }
        | NoOp(_)
        | Set { .. }
        | Reset(_)
        | Texts(_) => Ok(()),
        Variables(_) | Use(_) | UseCatalog(_) | Kill(_) => Ok(()),
        CreateView(it) if it.is_temporary => Ok(()),
        CreateFunction(it) if it.is_temporary => Ok(()),
        DropFunction { is_temporary: true, .. } => Ok(()),
        Drop { name, .. } | Rename { name, .. } | AlterView { name, .. }
            if resolver.is_temporary_view(name) =>
        {
            Ok(())
        }

        Insert(it) => resolver.require(needs_of(&it.replace), &it.table).await,
        Change(it) => on_table(&it.table).await,
        Optimize(it) => on_table(&it.table).await,
        CopyInto(it) => on_table(&it.table).await,
        Alter { table, .. } | Index { table, .. } | Restore { table, .. } | Vacuum { table, .. } => {
            on_table(table).await
        }

        CreateTable(it) if it.location.is_some() => Err(rights.refusal("give a table a LOCATION")),
        CreateTable(it) => check_definer(context, &it.name).await,
        CreateView(it) => check_definer(context, &it.name).await,
        Drop { force: true, .. } => Err(rights.refusal("drop with FORCE")),
        Drop { name, .. } | AlterView { name, .. } => check_definer(context, name).await,
        Rename { name, to, .. } => {
            check_definer(context, name).await?;
            let (Some(old), TableName::Named { schema, name, .. }) = (resolver.qualified(name)?, to) else {
                return Err(rights.refusal("rename to a path"));
            };
            rights
                .check(Define, &object(&[old.catalog.name(), schema.as_deref().unwrap_or(old.schema), name]))
        }
        CreateSchema { name, .. } | DropSchema { name, .. } => {
            let (catalog, schema) = resolver.schema(Some(name))?;
            rights.check(Define, &object(&[catalog.name(), schema]))
        }

        // Another's view could call it, and so lend it that one's rights.
        CreateFunction(_) | DropFunction { .. } => Err(rights.refusal("make or drop a stored function")),
        Export(_) => Err(rights.refusal("export to files")),
        Convert { .. } => Err(rights.refusal("convert files")),
        Grant(_) => Err(rights.refusal("grant or revoke")),
    }
}

/// Adding rows tells nothing of those that are there.
pub(super) fn needs_of(replace: &Replace) -> &'static [Privilege] {
    if let Replace::Nothing = replace { &[Modify] } else { &[Modify, Select] }
}

/// For making, replacing, renaming or dropping `name`.
pub(super) async fn check_definer(context: &Context, name: &TableName) -> Result<()> {
    match (context.resolver().rights().await?, context.resolver().qualified(name)?) {
        (None, _) => Ok(()),
        (Some(rights), Some(table)) => rights.check(Define, &table.object()),
        (Some(rights), None) => Err(rights.refusal("make or drop a table by its path")),
    }
}
