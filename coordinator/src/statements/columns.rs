//! Adds, drops, renames and alters columns. No data file is touched, so only what leaves them readable is allowed.

use arrow::datatypes::DataType;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use itertools::Itertools;
use serde_json::json;
use weir_delta::{Column, Layout, Metadata, Type, keys};

use crate::context::Context;
use crate::sql::{ColumnChange, Position};
use crate::write::{Target, is_derived, rule_using};

const TYPE_CHANGES: &str = "delta.typeChanges";

/// Returns the name of the operation.
pub(super) fn change(
    context: &Context,
    old: &Target,
    changes: &[(Vec<String>, ColumnChange)],
    metadata: &mut Metadata,
    cluster_by: &mut [Vec<String>],
) -> Result<&'static str> {
    let (mut columns, mut operation) = (old.layout.columns.clone(), "CHANGE COLUMN");
    for (path, change) in changes {
        let Some((name, parents)) = path.split_last() else { continue };
        let (shown, siblings) = (path.join("."), siblings(&mut columns, parents)?);
        let at = match (siblings.iter().position(|column| column.is_named(name)), change) {
            (_, ColumnChange::Add(column, _)) if !column.nullable || is_derived(column) => {
                return plan_err!(
                    "the new column {shown} is null in every row, so it cannot be NOT NULL or generated"
                );
            }
            (_, ColumnChange::Add(column, position)) => {
                let at = position.as_ref().map_or(Ok(siblings.len()), |it| place(siblings, it))?;
                siblings.insert(at, column.clone());
                operation = "ADD COLUMNS";
                continue;
            }
            (None, ColumnChange::Drop { if_exists: true }) => continue,
            (None, _) => return plan_err!("there is no column {shown}"),
            (Some(at), _) => at,
        };
        check_allowed(context, old, path, change)?;
        let (count, column) = (siblings.len(), &mut siblings[at]);
        match change {
            ColumnChange::Add(..) => {}
            ColumnChange::Nullable(nullable) => column.nullable = *nullable,
            ColumnChange::Comment(None) => drop(column.metadata.remove("comment")),
            ColumnChange::Comment(Some(text)) => drop(column.metadata.insert("comment".into(), json!(text))),
            ColumnChange::Retype(kind) if *kind == column.kind => {}
            ColumnChange::Retype(kind) => widen(old, column, kind)?,
            ColumnChange::Move(position) => {
                let column = siblings.remove(at);
                let at = place(siblings, position)?;
                siblings.insert(at, column);
            }
            ColumnChange::Drop { .. } if count == 1 => {
                return plan_err!("{shown} is the only column, so it cannot be dropped");
            }
            ColumnChange::Drop { .. } => {
                siblings.remove(at);
                operation = "DROP COLUMNS";
            }
            ColumnChange::Rename(new) => {
                column.name.clone_from(new);
                rename_elsewhere(path, new, metadata, cluster_by);
                operation = "RENAME COLUMN";
            }
        }
    }
    Layout::store(columns, metadata).map(|()| operation)
}

fn siblings<'a>(columns: &'a mut Vec<Column>, parents: &[String]) -> Result<&'a mut Vec<Column>> {
    parents.iter().try_fold(columns, |fields, name| {
        let fields = fields.iter_mut().find(|it| it.is_named(name)).and_then(|it| it.kind.fields_mut());
        fields.ok_or_else(|| plan_datafusion_err!("there is no struct column {}", parents.join(".")))
    })
}

fn place(siblings: &[Column], position: &Position) -> Result<usize> {
    let Position::After(name) = position else { return Ok(0) };
    Ok(1 + siblings
        .iter()
        .position(|it| it.is_named(name))
        .ok_or_else(|| plan_datafusion_err!("there is no column {name}"))?)
}

fn leads_to(path: &[String], other: &[String]) -> bool {
    path.len() <= other.len() && path.iter().zip(other).all(|(a, b)| a.to_lowercase() == b.to_lowercase())
}

fn check_allowed(context: &Context, old: &Target, path: &[String], change: &ColumnChange) -> Result<()> {
    let shown = path.join(".");
    let (done, needs_mapping) = match change {
        ColumnChange::Drop { .. } => ("dropped", true),
        ColumnChange::Rename(_) => ("renamed", true),
        ColumnChange::Retype(_) => ("given another type", false),
        _ => return Ok(()),
    };
    if needs_mapping && !old.metadata.configuration.maps_columns() {
        return plan_err!(
            "{shown} can be {done} only with column mapping: set the table property '{}' = 'name'",
            keys::COLUMN_MAPPING
        );
    }
    if let Some(rule) = rule_using(context, old, &path[0])? {
        return plan_err!("{shown} cannot be {done}, since {rule} depends on it");
    }
    let mut arranging = old
        .cluster_by()
        .into_iter()
        .chain(old.metadata.partition_columns.iter().map(|name| vec![name.clone()]));
    if matches!(change, ColumnChange::Drop { .. }) && arranging.any(|other| leads_to(path, &other)) {
        return plan_err!("{shown} cannot be dropped, since the table is partitioned or clustered by it");
    }
    Ok(())
}

fn rename_elsewhere(path: &[String], new: &str, metadata: &mut Metadata, cluster_by: &mut [Vec<String>]) {
    let rename = |other: &mut [String]| {
        if leads_to(path, other) {
            other[path.len() - 1] = new.into();
        }
    };
    cluster_by.iter_mut().for_each(|other| rename(other));
    metadata.partition_columns.iter_mut().for_each(|name| rename(std::slice::from_mut(name)));
    if let Some(list) = metadata.configuration.get(keys::STATS_COLUMNS) {
        let renamed = list.split(',').map(|entry| {
            let mut other = entry.trim().split('.').map(|name| name.replace('`', "")).collect_vec();
            rename(&mut other);
            other.iter().map(|name| crate::sql::quoted(name)).join(".")
        });
        metadata.configuration.insert(keys::STATS_COLUMNS, { renamed }.join(","));
    }
}

/// The changes of type that the protocol's type widening lists.
fn widen(table: &Target, column: &mut Column, kind: &Type) -> Result<()> {
    use DataType::*;
    let (from, to) =
        (column.query_type("UTC")?, Column { kind: kind.clone(), ..column.clone() }.query_type("UTC")?);
    let is_wider = match (&from, &to) {
        (Int8 | Int16 | Int32, _) if to.is_integer() => to.primitive_width() > from.primitive_width(),
        (Int8 | Int16 | Int32 | Float32, Float64) | (Date32, Timestamp(_, None)) => true,
        (Int8 | Int16 | Int32 | Int64, Decimal128(digits, scale)) => {
            *digits as i8 - scale >= if from == Int64 { 20 } else { 10 }
        }
        (Decimal128(digits, scale), Decimal128(more, finer)) => {
            finer >= scale && *more as i8 - finer >= *digits as i8 - scale
        }
        _ => false,
    };
    let name = &column.name;
    if !is_wider || is_derived(column) {
        return plan_err!(
            "the column {name} cannot change from {} to {kind}: only a type that holds every value will do",
            column.kind
        );
    }
    if !table.metadata.configuration.is_on(keys::TYPE_WIDENING) {
        return plan_err!(
            "the column {name} can be widened only with the table property '{}' = 'true'",
            keys::TYPE_WIDENING
        );
    }
    if let Some(changes) = column.metadata.entry(TYPE_CHANGES).or_insert(json!([])).as_array_mut() {
        changes.push(json!({"fromType": column.kind, "toType": kind}));
    }
    column.kind = kind.clone();
    Ok(())
}
