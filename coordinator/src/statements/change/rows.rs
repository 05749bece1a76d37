//! Plans the rows that an `UPDATE` or `INSERT` clause makes.

use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::functions::core::expr_fn::{get_field, named_struct};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit};
use datafusion::sql::sqlparser::ast;
use itertools::Itertools;
use weir_delta::{Column, ColumnPath, Identity, Tracked};
use weir_planner::DeltaTable;
use weir_spark_sql::{Clause, Effect};
use weir_worker::{FILE, ROW};

use super::structs::{check_fields, keeping_other_fields};
use super::{ChangePlanner, Side, conditions, template};
use crate::settings::Setting;
use crate::write::{assign, is_default};

impl ChangePlanner<'_> {
    /// The new rows of clause number `at`. For an update, `table` has just the rows that the clause changes,
    /// and each new row is followed by the old one's row id if it has one, its file and its position.
    pub(super) async fn new_rows(
        &self,
        side: Side,
        clauses: &[Clause],
        at: usize,
        table: DeltaTable,
    ) -> Result<LogicalPlan> {
        let (layout, is_update) = (&self.target.layout, side != Side::OnlyInSource);
        let (paths, mut selected): (Vec<_>, Vec<_>) =
            self.assignments(&clauses[at].effect)?.into_iter().unzip();
        let defaults = self.take_defaults(&paths, &mut selected)?;
        let tracked = if is_update { self.target.metadata.tracked_columns() } else { Vec::new() };
        if is_update {
            let names =
                layout.columns.iter().chain(&tracked).map(|column| column.name.as_str()).chain([FILE, ROW]);
            selected.extend(names.map(|name| template::column(&self.statement.alias, name)));
        }
        let needs_source = self.source.is_some() && side != Side::OnlyInTarget;
        let condition = template::is_first(&conditions(clauses), at).filter(|_| needs_source);
        let plan = self.query(selected, needs_source.then_some(side), table, condition).await?;

        let mut columns = plan.schema().columns().into_iter().map(Expr::Column);
        let mut assigned = paths.into_iter().zip(columns.by_ref()).collect_vec();
        let old = columns.by_ref().take(layout.columns.len()).collect_vec();
        for (path, value) in &mut assigned {
            let Some(column) = layout.walk(path).and_then(|mut steps| steps.pop()) else { continue };
            let given = value.get_type(plan.schema())?;
            check_fields(&layout.name_of(path), &column.kind, &given, self.evolves())?;
            if let (Effect::Star, Some(old)) = (&clauses[at].effect, old.get(path.column)) {
                *value = keeping_other_fields(&column.kind, old.clone(), value.clone(), &given)?;
            }
        }
        let mut values = Vec::new();
        for (at, column) in layout.columns.iter().enumerate() {
            let own = assigned
                .iter()
                .filter(|(path, _)| path.column == at)
                .map(|(path, value)| (&path.fields[..], value))
                .collect_vec();
            let old = old.get(at).cloned();
            if is_update && !own.is_empty() && Identity::of(column).is_some() {
                return plan_err!("the identity column {} cannot be updated", column.name);
            }
            let is_left_to_table = defaults.contains(&at) || own.is_empty() && column.generation().is_some();
            values.push(with_fields(column, old, &own)?.filter(|_| !is_left_to_table));
        }
        // An updated row keeps its id, and takes the version of its new file.
        let kept = tracked.iter().zip(columns.by_ref()).map(|(column, old)| match column.tracked() {
            Some(Tracked::RowId) => old.alias(column.name.to_lowercase()),
            _ => lit(ScalarValue::Int64(None)).alias(column.name.to_lowercase()),
        });
        let mut extra = kept.collect_vec();
        extra.extend(columns.zip([FILE, ROW]).map(|(origin, name)| origin.alias(name)));
        assign(self.context, layout, &plan, values, extra)
    }

    /// The columns that are assigned `DEFAULT`, which becomes `NULL` among `values`. A column of that name comes first.
    fn take_defaults(&self, paths: &[ColumnPath], values: &mut [ast::Expr]) -> Result<Vec<usize>> {
        let in_source = self.source.iter().flat_map(|source| &source.rows.relation.names);
        let mut names = self.target.layout.columns.iter().map(|column| &column.name).chain(in_source);
        let (is_column, mut columns) = (names.any(|name| name.eq_ignore_ascii_case("default")), Vec::new());
        for (path, value) in paths.iter().zip(values).filter(|(_, value)| is_default(value) && !is_column) {
            if !path.fields.is_empty() {
                return plan_err!(
                    "the field {} has no default; only a column can",
                    self.target.layout.name_of(path)
                );
            }
            *value = ast::Expr::value(ast::Value::Null);
            columns.push(path.column);
        }
        Ok(columns)
    }

    fn evolves(&self) -> bool {
        self.source.is_some() && (self.statement.evolves || self.context.settings().is_on(Setting::AutoMerge))
    }

    fn assignments(&self, effect: &Effect) -> Result<Vec<(ColumnPath, ast::Expr)>> {
        let layout = &self.target.layout;
        match (effect, &self.source) {
            (Effect::Set(given), _)
                if given.iter().any(|(path, _)| path.is_empty()) && given.len() != layout.columns.len() =>
            {
                plan_err!("INSERT needs {} values, but has {}", layout.columns.len(), given.len())
            }
            (Effect::Set(given), _) => given
                .iter()
                .enumerate()
                .map(|(at, (names, value))| Ok((self.path(names, at)?, value.clone())))
                .collect(),
            (Effect::Star, Some(source)) => {
                let from_source = |(at, column): (usize, &Column)| match source
                    .rows
                    .relation
                    .names
                    .iter()
                    .any(|name| column.is_named(name))
                {
                    true => Some(Ok((at.into(), template::column(&source.alias, &column.name)))),
                    false if column.is_derived() || self.evolves() => None,
                    false => Some(plan_err!("* needs the column {} in the source too", column.name)),
                };
                layout.columns.iter().enumerate().filter_map(from_source).collect()
            }
            _ => Ok(Vec::new()),
        }
    }

    /// The column or field that `names` leads to, with or without the target's alias. No names stand for
    /// column `position`.
    fn path(&self, names: &[String], position: usize) -> Result<ColumnPath> {
        let layout = &self.target.layout;
        let names = match names {
            [alias, rest @ ..] if !rest.is_empty() && alias.to_lowercase() == self.statement.alias.value => {
                rest
            }
            all => all,
        };
        let Some((column, fields)) = names.split_first() else { return Ok(position.into()) };
        let path = ColumnPath { column: layout.find(column)?, fields: fields.into() };
        if layout.walk(&path).is_none() {
            return plan_err!("there is no column {}", names.join("."));
        }
        Ok(path)
    }
}

/// The value `old` of `column` after `assigned`, which are values for itself or for fields within it.
fn with_fields(column: &Column, old: Option<Expr>, assigned: &[(&[String], &Expr)]) -> Result<Option<Expr>> {
    match assigned {
        [] => return Ok(old),
        [([], value)] => return Ok(Some((*value).clone())),
        _ if assigned.iter().any(|(path, _)| path.is_empty()) => {
            return plan_err!("the column {} is assigned twice", column.name);
        }
        _ => {}
    }
    let mut arguments = Vec::new();
    for field in column.kind.fields() {
        let inner = assigned
            .iter()
            .filter(|(path, _)| field.is_named(&path[0]))
            .map(|(path, value)| (&path[1..], *value))
            .collect_vec();
        let value = with_fields(field, old.clone().map(|old| get_field(old, field.name.as_str())), &inner)?;
        arguments.extend([lit(&field.name), value.unwrap_or(lit(ScalarValue::Null))]);
    }
    Ok(Some(named_struct(arguments)))
}
