//! Adds, drops, renames and alters columns. No data file is touched, so only what leaves them
//! readable is allowed.

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use serde_json::json;
use weir_delta::{Column, ColumnPath, Layout, Metadata, Nested, Type, keys};
use weir_spark_sql::{ColumnChange, Position};

use crate::context::Context;
use crate::write::{Target, check_default, constraint_using};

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
        let (path, within) = path.split_at(own_length(&columns, path, change));
        let Some((name, parents)) = path.split_last() else { continue };
        let reshapes =
            matches!(change, ColumnChange::Add(..) | ColumnChange::Drop { .. } | ColumnChange::Move(_));
        let whole = parents.first().and_then(|name| columns.iter().find(|it| it.is_named(name)));
        if let Some(Column { name, .. }) = whole.filter(|it| reshapes && it.default_value().is_some()) {
            return plan_err!(
                "the default of {name} gives its fields by position; ALTER COLUMN {name} DROP DEFAULT first"
            );
        }
        let (shown, siblings) = (path.join("."), siblings(&mut columns, parents)?);
        let at = match (siblings.iter().position(|column| column.is_named(name)), change) {
            (_, ColumnChange::Add(column, _)) if !column.nullable || column.is_derived() => {
                return plan_err!(
                    "the new column {shown} is null in every row, so it cannot be NOT NULL or generated"
                );
            }
            (_, ColumnChange::Add(column, _)) if column.default_value().is_some() => {
                return plan_err!(
                    "the new column {shown} is null in every row, so it cannot have a default yet; \
                     add it, then ALTER COLUMN {shown} SET DEFAULT for later rows"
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
        super::keys::follow(path, change, &mut metadata.configuration)?;
        let (count, column) = (siblings.len(), &mut siblings[at]);
        match change {
            ColumnChange::Add(..) => {}
            ColumnChange::Nullable(nullable) => column.nullable = *nullable,
            ColumnChange::Comment(None) => {
                column.metadata.remove("comment");
            }
            ColumnChange::Comment(Some(text)) => {
                column.metadata.insert("comment".into(), json!(text));
            }
            ColumnChange::Default(_) if !parents.is_empty() => {
                return plan_err!("the field {shown} cannot have a default; only a column can");
            }
            ColumnChange::Default(sql) => {
                column.set_default_value(sql.clone());
                check_default(context, column)?;
            }
            ColumnChange::Retype(kind) => retype(old, column, within, kind)?,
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
    if operation == "DROP COLUMNS" {
        forget_missing_stats_columns(&Layout { columns: columns.clone(), ..Layout::default() }, metadata);
    }
    Layout::store(columns, metadata).map(|()| operation)
}

fn forget_missing_stats_columns(layout: &Layout, metadata: &mut Metadata) {
    let Some(mut listed) = metadata.configuration.listed_stats_columns() else { return };
    let path_of = |names: &[String]| {
        Some(ColumnPath { column: layout.find(&names[0]).ok()?, fields: names[1..].into() })
    };
    listed.retain(|names| path_of(names).is_some_and(|path| layout.walk(&path).is_some()));
    metadata.configuration.list_stats_columns(&listed);
}

/// How much of `path` names a column or a field. The rest of a new type's path leads into its arrays and maps.
fn own_length(columns: &[Column], path: &[String], change: &ColumnChange) -> usize {
    let Some(mut kind) =
        path.first().and_then(|name| columns.iter().find(|it| it.is_named(name))).map(|it| &it.kind)
    else {
        return path.len();
    };
    let mut length = 1;
    for (at, name) in path.iter().enumerate().skip(1) {
        let Some((_, inner, _)) = kind.children().find(|it| it.0.to_lowercase() == name.to_lowercase())
        else {
            return path.len();
        };
        length = if kind.fields().is_empty() { length } else { at + 1 };
        kind = inner;
    }
    if matches!(change, ColumnChange::Retype(_)) { length } else { path.len() }
}

/// The fields of the struct at `parents`, which lead into an array by `element`, and into a map by `key` or `value`.
fn siblings<'a>(columns: &'a mut Vec<Column>, parents: &[String]) -> Result<&'a mut Vec<Column>> {
    fn field<'a>(fields: &'a mut [Column], name: &str) -> Option<&'a mut Type> {
        fields.iter_mut().find(|it| it.is_named(name)).map(|it| &mut it.kind)
    }
    let Some((first, rest)) = parents.split_first() else { return Ok(columns) };
    let step = |kind: &'a mut Type, name: &String| match kind.fields() {
        [] => kind.part_mut(name),
        _ => field(kind.fields_mut()?, name),
    };
    let kind = field(columns, first).and_then(|kind| rest.iter().try_fold(kind, step));
    let hint = match kind.as_ref().and_then(|kind| kind.nested()) {
        Some(Nested::Array { .. }) => "; add .element to reach the structs of an array",
        Some(Nested::Map { .. }) => "; add .key or .value to reach the structs of a map",
        _ => "",
    };
    kind.and_then(Type::fields_mut)
        .ok_or_else(|| plan_datafusion_err!("there is no struct column {}{hint}", parents.join(".")))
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
    if let Some(constraint) = constraint_using(context, old, &path[0])? {
        return plan_err!("{shown} cannot be {done}, since {constraint} depends on it");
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
    for other in cluster_by.iter_mut() {
        rename(other);
    }
    for name in &mut metadata.partition_columns {
        rename(std::slice::from_mut(name));
    }
    if let Some(mut listed) = metadata.configuration.listed_stats_columns() {
        for other in &mut listed {
            rename(other);
        }
        metadata.configuration.list_stats_columns(&listed);
    }
}

/// `within` are the steps from the column to the type that changes: `element`, `key` or `value`.
fn retype(table: &Target, column: &mut Column, within: &[String], kind: &Type) -> Result<()> {
    let (within, is_derived) = (within.join(".").to_lowercase(), column.is_derived());
    let name = [&*column.name, &within].join(".");
    let mut whole = column.kind.clone();
    let (name, mut old) = (name.trim_end_matches('.'), &mut whole);
    for step in within.split_terminator('.') {
        old = old.part_mut(step).ok_or_else(|| plan_datafusion_err!("there is no column {name}"))?;
    }
    if old == kind || kind.loosens(old) {
        *old = kind.clone();
        column.kind = whole;
        return Ok(());
    }
    if !old.widens_to(kind) || is_derived {
        return plan_err!(
            "the column {name} cannot change from {old} to {kind}: only a type that holds every value will do"
        );
    }
    if !table.metadata.configuration.is_on(keys::TYPE_WIDENING) {
        return plan_err!(
            "the column {name} can be widened only with the table property '{}' = 'true'",
            keys::TYPE_WIDENING
        );
    }
    *old = kind.clone();
    column.widen_to(&whole);
    Ok(())
}
