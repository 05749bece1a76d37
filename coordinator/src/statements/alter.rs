//! `ALTER TABLE`.

use std::sync::Arc;

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use serde_json::json;
use weir_delta::{Layout, Mapping, Metadata, Snapshot, keys};

use crate::answer::Reply;
use crate::catalog::Relation;
use crate::context::Context;
use crate::sql::ColumnChange;
use crate::sql::{Alteration, TableName};
use crate::write::{Target, rules_of};

pub(super) async fn alter(
    context: &Arc<Context>,
    name: &TableName,
    alteration: &Alteration,
) -> Result<Reply> {
    let (old, base) = Target::open(context, name).await?;
    let (mut metadata, mut cluster_by) = (old.metadata.clone(), old.cluster_by());
    let properties = &mut metadata.configuration;
    let (operation, parameter) = match alteration {
        Alteration::Set(pairs) => {
            pairs.iter().try_for_each(|(key, value)| properties.set(key, value))?;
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
            if properties.get(&key).is_some() {
                return plan_err!("the constraint {name} already exists");
            }
            properties.insert(&key, sql.clone());
            ("ADD CONSTRAINT", ("expr", json!(sql)))
        }
        Alteration::DropConstraint { name, if_exists } => {
            if properties.remove(&format!("{}{name}", keys::CONSTRAINT)).is_none() && !if_exists {
                return plan_err!("there is no constraint {name}");
            }
            ("DROP CONSTRAINT", ("name", json!(name)))
        }
    };
    carry_over(&base, &mut metadata)?;
    let target = Target::define(&old.name, &old.location, Some(base), metadata, &cluster_by)?;
    let forbids_nulls = matches!(alteration, Alteration::Columns(all) if all.iter().any(|it| matches!(it.1, ColumnChange::Nullable(false))));
    if forbids_nulls || matches!(alteration, Alteration::AddConstraint { .. }) {
        let rows = LogicalPlanBuilder::from(Relation::from(old.scan(context)?).scan()?.plan);
        let checked =
            rules_of(context, &target)?.iter().try_fold(rows, |rows, rule| rows.filter(rule.enforced()))?;
        context.collect(&checked.aggregate(Vec::<Expr>::new(), [count(lit(1))])?.build()?).await?;
    }
    let mut transaction = target.transaction(operation)?;
    transaction.parameters.insert(parameter.0, parameter.1.to_string());
    target.commit(context, transaction).await?;
    Ok(Reply::none())
}

/// Keeps the files that are there readable under the new properties, or refuses those.
fn carry_over(base: &Snapshot, metadata: &mut Metadata) -> Result<()> {
    let (before, after) = (&base.metadata.configuration, &metadata.configuration);
    if after.is_on(keys::ROW_TRACKING) && !before.is_on(keys::ROW_TRACKING) && !base.files.is_empty() {
        return not_impl_err!("turning on {} for a table that has rows", keys::ROW_TRACKING);
    }
    if before.get(keys::MAX_COLUMN_ID).is_some() && after.get(keys::MAX_COLUMN_ID).is_none() {
        return plan_err!("{} cannot be unset", keys::MAX_COLUMN_ID);
    }
    match (base.layout.mapping, Layout::of(metadata)?.mapping) {
        (Mapping::None, Mapping::Name) => Layout::store(base.layout.pinned_columns()?, metadata),
        (before, after) if before != after => {
            plan_err!("{} can only change from none to name", keys::COLUMN_MAPPING)
        }
        _ => Ok(()),
    }
}
