//! `ALTER TABLE`.

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use parking_lot::Mutex;
use serde_json::json;
use weir_catalog::Entry;
use weir_delta::{
    Column, ColumnMapping, Layout, Metadata, Properties, PruningPredicate, Snapshot, keys,
    normalized_partition_values,
};
use weir_spark_sql::{Alteration, ColumnChange, Relation, TableName, ViewChange};

use crate::answer::Reply;
use crate::context::Context;
use crate::session_state::SessionState;
use crate::write::{Target, constraints_of};

pub(super) async fn alter(
    context: &Context,
    session: &Mutex<SessionState>,
    name: &TableName,
    alteration: &Alteration,
) -> Result<Reply> {
    let is_comment = match alteration {
        Alteration::Columns(changes) => changes.iter().all(|it| matches!(it.1, ColumnChange::Comment(_))),
        other => matches!(other, Alteration::Comment(_)),
    };
    if is_comment && let Entry::View(_) = context.resolver().entry(name).await? {
        return super::views::alter(context, session, name, &ViewChange::Notes(alteration.clone())).await;
    }
    let (old, base) = Target::open(context, name).await?;
    let (mut metadata, mut cluster_by) = (old.metadata.clone(), old.cluster_by());
    let properties = &mut metadata.configuration;
    let (operation, parameter) = match alteration {
        Alteration::Set(pairs) => {
            for (key, value) in pairs {
                properties.set(key, value)?;
            }
            ("SET TBLPROPERTIES", ("properties", serde_json::Value::from_iter(pairs.iter().cloned())))
        }
        Alteration::Unset { keys, if_exists } => {
            if let Some(key) = keys.iter().find(|key| properties.remove(key).is_none() && !if_exists) {
                return plan_err!("the table {name} has no property {key}; add IF EXISTS to pass over it");
            }
            ("UNSET TBLPROPERTIES", ("properties", json!(keys)))
        }
        Alteration::ClusterBy(columns) => {
            cluster_by = columns.clone();
            ("CLUSTER BY", ("newClusteringColumns", json!(columns)))
        }
        Alteration::Columns(changes) => {
            let operation = super::columns::change(context, &old, changes, &mut metadata, &mut cluster_by)?;
            (
                operation,
                ("columns", json!(changes.iter().map(|(path, _)| path.join(".")).collect::<Vec<_>>())),
            )
        }
        Alteration::Comment(text) => {
            metadata.description.clone_from(text);
            ("SET TBLPROPERTIES", ("properties", json!({"comment": text})))
        }
        Alteration::AddConstraint { name, sql } => {
            let key = format!("{}{name}", keys::CONSTRAINT);
            if properties.get(&key).is_some() || properties.table_keys()?.iter().any(|it| it.name == *name) {
                return plan_err!("the constraint {name} already exists");
            }
            properties.insert(&key, sql.clone());
            ("ADD CONSTRAINT", ("expr", json!(sql)))
        }
        Alteration::DropConstraint { name, if_exists } => {
            if properties.remove(&format!("{}{name}", keys::CONSTRAINT)).is_none()
                && super::keys::remove(properties, |key| key.name == name.to_lowercase())?.is_none()
                && !if_exists
            {
                return plan_err!("there is no constraint {name}");
            }
            ("DROP CONSTRAINT", ("name", json!(name)))
        }
        Alteration::AddKey(key) => (
            "ADD CONSTRAINT",
            ("name", json!(super::keys::add(context, name, &old.layout, key, properties).await?)),
        ),
        Alteration::DropKey { columns, if_exists } => {
            let dropped = super::keys::remove(properties, |key| super::keys::is_meant(key, columns))?;
            if dropped.is_none() && !if_exists {
                return plan_err!("the table {name} has no such key");
            }
            ("DROP CONSTRAINT", ("name", json!(dropped)))
        }
    };
    if matches!(alteration, Alteration::Set(_) | Alteration::Unset { .. }) {
        carry_over(&base, &mut metadata)?;
    }
    let target = Target::define(&old.name, &old.location, Some(base.clone()), metadata, &cluster_by)?;
    target.check_portable(context, Some(&base))?;
    if matches!(alteration, Alteration::Set(pairs) if pairs.iter().any(|it| it.0.eq_ignore_ascii_case(keys::STATS_COLUMNS)))
    {
        target.check_stats_columns()?;
    }
    let forbids_nulls = matches!(alteration, Alteration::Columns(all) if all.iter().any(|it| matches!(it.1, ColumnChange::Nullable(false))));
    if forbids_nulls || matches!(alteration, Alteration::AddConstraint { .. }) {
        let rows = LogicalPlanBuilder::from(Relation::from(old.scan(context.zone())?).scan()?.plan);
        let checked = constraints_of(context, &target)?
            .iter()
            .try_fold(rows, |rows, constraint| rows.filter(constraint.enforced()))?;
        context.runner().collect(&checked.aggregate(Vec::<Expr>::new(), [count(lit(1))])?.build()?).await?;
    }
    let mut transaction = target.transaction(operation)?;
    transaction.parameters.insert(parameter.0, parameter.1.to_string());
    if let Some(files) = &outdated_partitions(&base, &target.layout)? {
        transaction.reads.push(PruningPredicate::ALWAYS);
        if !files.is_empty() {
            transaction.actions.extend(target.rewrite_each(context, &base, files).await?);
        }
    }
    target.commit(context, transaction).await?;
    Ok(Reply::none())
}

/// If a partition column has become a decimal or a timestamp, the files whose values are not
/// formatted as such.
///
/// The Delta kernel refuses a table with `1` for a `DECIMAL(12, 2)`. Logging the same file anew with `1.00`
/// would not do: Spark's `RESTORE` would keep that text, and then fail to read it as an `INT`.
fn outdated_partitions(base: &Snapshot, layout: &Layout) -> Result<Option<Vec<usize>>> {
    let pairs = base.layout.partitions.iter().zip(&layout.partitions);
    let pairs = pairs.map(|(&old, &new)| (&base.layout.columns[old].kind, &layout.columns[new]));
    let retyped = pairs.filter(|(old, new)| old.widens_to(&new.kind) && **old != new.kind).map(|it| it.1);
    let is_strict =
        |column: &&Column| column.query_type("UTC").is_ok_and(|it| it.is_decimal() || it.is_temporal());
    let names: Vec<_> =
        retyped.filter(is_strict).map(|column| column.physical_name(layout.mapping)).collect();
    if names.is_empty() {
        return Ok(None);
    }
    let mut files = Vec::new();
    for file in 0..base.files.len() {
        let add = base.files.add_without_stats(file)?;
        let due = normalized_partition_values(layout, &add)?;
        if names.iter().any(|name| add.partition_values.get(*name) != due.get(*name)) {
            files.push(file);
        }
    }
    Ok(Some(files))
}

/// Keeps the files that are there readable under the new properties, or refuses those.
fn carry_over(base: &Snapshot, metadata: &mut Metadata) -> Result<()> {
    let (before, after) = (&base.metadata.configuration, &metadata.configuration);
    if after.is_on(keys::ROW_TRACKING) && !before.is_on(keys::ROW_TRACKING) && !base.files.is_empty() {
        return not_impl_err!("turning on {} for a table that has rows", keys::ROW_TRACKING);
    }
    if let Some((key, _)) =
        before.iter().find(|(key, _)| Properties::is_bookkeeping(key) && after.get(key).is_none())
    {
        return plan_err!("{key} cannot be unset");
    }
    keep_files_mapped(&base.layout, metadata)
}

/// Lets `metadata` find its columns in files that were written under `layout`, or refuses its column mapping.
pub(super) fn keep_files_mapped(layout: &Layout, metadata: &mut Metadata) -> Result<()> {
    match (layout.mapping, Layout::of(metadata)?.mapping) {
        (ColumnMapping::None, ColumnMapping::Name) => Layout::store_mapped(layout.columns.clone(), metadata),
        (before, after) if before != after => {
            plan_err!("{} can only change from none to name", keys::COLUMN_MAPPING)
        }
        _ => Ok(()),
    }
}
