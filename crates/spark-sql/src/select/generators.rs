//! `explode` and its kin, in `LATERAL VIEW`, in `FROM` and in a select list.

use arrow::datatypes::DataType;
use datafusion_common::{Column, NullHandling, Result, TableReference, UnnestOptions, plan_err};
use datafusion_expr::{self as logical, ExprSchemable, LogicalPlan, LogicalPlanBuilder, lit, when};
use datafusion_functions::core::expr_fn::get_field;
use datafusion_functions_nested::expr_fn::{array_length, map_keys, map_values, range};
use datafusion_sql::sqlparser::ast::*;
use itertools::Itertools;

use super::from::Scope;
use super::names::has_part;
use super::{Item, SelectPlanner};
use crate::generators::{GENERATOR, NAMES};
use crate::nodes::NoKeys;
use crate::plans::columns_of;
use crate::rewrite::literals::integer_of;
use crate::syntax::{arguments, call, reference, select_of, take};

const MAX_STACK_ROWS: i64 = 10_000;

impl Item {
    pub(super) fn generator(&self) -> Option<&Function> {
        let is_marked = |name: String| name.strip_prefix(GENERATOR).is_some_and(|it| NAMES.contains(&it));
        if let Expr::Function(call) = &self.expr {
            is_marked(call.name.to_string()).then_some(call)
        } else {
            None
        }
    }
}

/// A plan with more rows, and the new columns' default names and values.
type Generated = (LogicalPlan, Vec<(String, logical::Expr)>);

impl SelectPlanner<'_> {
    pub(super) fn lateral_view(
        &mut self,
        scope: Scope,
        mut call: Expr,
        is_outer: bool,
        table: Option<&Ident>,
        names: &[Ident],
    ) -> Result<Scope> {
        self.resolve_names(&mut call, &scope)?;
        let table = table.map_or_else(|| self.unique("generator"), |it| it.value.clone());
        let plan = self.generate(scope.plan.clone(), &call, is_outer, &table, names, |name| name.value)?.0;
        Ok(scope.extended(plan))
    }

    /// The input of `select`, with the rows of the generators among its `items`. These become plain columns.
    pub(super) fn apply_generators(
        &mut self,
        select: &mut Box<Select>,
        items: &mut Vec<Item>,
        mut input: LogicalPlan,
    ) -> Result<LogicalPlan> {
        if let Some(item) = items.iter().find(|item| item.names.len() != 1 && item.generator().is_none()) {
            return plan_err!("only a generator takes several names, not {}", item.expr);
        }
        if items.iter().all(|item| item.generator().is_none()) {
            return Ok(input);
        }
        let is_window = |part: &Expr| matches!(part, Expr::Function(call) if call.over.is_some());
        let is_late = |item: &Item| {
            self.has_aggregate(&item.expr) || (item.generator().is_some() && has_part(&item.expr, is_window))
        };
        if items.iter().any(is_late)
            || select.having.is_some()
            || !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
        {
            input = self.before_generators(select, items, input)?;
        }
        for item in std::mem::take(items) {
            if item.generator().is_none() {
                items.push(item);
                continue;
            }
            // The clauses of the `SELECT` must not find the new columns in place of those of its tables.
            let (table, mut serial) = (self.unique("generator"), 0..);
            let hidden = |_| format!("{table}_{}", serial.next().unwrap_or_default());
            let (plan, names) = self.generate(input, &item.expr, false, &table, &item.names, hidden)?;
            let columns = plan.schema().columns();
            items.extend(
                columns[columns.len() - names.len()..]
                    .iter()
                    .zip(names)
                    .map(|(it, name)| Item::new(reference(it), name)),
            );
            input = plan;
        }
        Ok(input)
    }

    /// Plans all of `select` but its generators, which follow its aggregates. Both arguments become what is left.
    fn before_generators(
        &mut self,
        select: &mut Box<Select>,
        items: &mut [Item],
        input: LogicalPlan,
    ) -> Result<LogicalPlan> {
        // Each item keeps its place, for `GROUP BY 1`.
        let (mut listed, mut values, mut taken) = (Vec::new(), Vec::new(), std::collections::HashSet::new());
        for item in items {
            let name = item
                .names
                .first()
                .filter(|name| item.generator().is_none() && taken.insert(name.value.clone()));
            let name = name.cloned().unwrap_or_else(|| Ident::new(self.unique("item")));
            match &mut item.expr {
                Expr::Function(Function { name: function, args: FunctionArguments::List(list), .. })
                    if function.to_string().starts_with(GENERATOR) =>
                {
                    listed.push(Item::new(Expr::value(Value::Null), name));
                    for argument in &mut list.args {
                        if let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = argument
                            && integer_of(value).is_none()
                        {
                            let name = Ident::new(self.unique("argument"));
                            values.push(Item::new(
                                std::mem::replace(value, Expr::Identifier(name.clone())),
                                name,
                            ));
                        }
                    }
                }
                value => {
                    listed.push(Item::new(take(value), name.clone()));
                    *value = Expr::Identifier(name);
                }
            }
        }
        let mut inner = std::mem::replace(select, select_of(Vec::new(), None));
        select.distinct = inner.distinct.take();
        self.finish(inner, [listed, values].concat(), input, Vec::new(), None)
    }

    /// `input` with the columns of `call` after its own, and their names. In the plan they are of `table`, and
    /// named by `stored`.
    fn generate(
        &mut self,
        input: LogicalPlan,
        call: &Expr,
        is_outer: bool,
        table: &str,
        names: &[Ident],
        mut stored: impl FnMut(Ident) -> String,
    ) -> Result<(LogicalPlan, Vec<Ident>)> {
        let name = if let Expr::Function(it) = call { it.name.to_string() } else { String::new() };
        let name = name.trim_start_matches(GENERATOR);
        let (Expr::Function(call), true) = (call, NAMES.contains(&name)) else {
            return plan_err!("LATERAL VIEW takes one of {}", NAMES.join(", "));
        };
        let kept = columns_of(&input);
        let (plan, columns) = self.rows_of(
            input,
            name,
            &arguments(call).unwrap_or_default(),
            is_outer || name.ends_with("_outer"),
        )?;
        let names: Vec<Ident> = match names.len() {
            0 => columns.iter().map(|(name, _)| self.made_name(name)).collect(),
            count if count == columns.len() => names.into(),
            count => {
                return plan_err!("{name} gives {} columns, but has {count} names for them", columns.len());
            }
        };
        let table = Some(TableReference::bare(table));
        let named = columns
            .into_iter()
            .zip(&names)
            .map(|((_, value), name)| value.alias_qualified(table.clone(), stored(name.clone())));
        let plan =
            LogicalPlanBuilder::from(plan).project(kept.into_iter().chain(named).collect_vec())?.build()?;
        self.shared.names.name_last(&plan, &names);
        Ok((plan, names))
    }

    fn rows_of(
        &mut self,
        input: LogicalPlan,
        name: &str,
        given: &[&Expr],
        is_outer: bool,
    ) -> Result<Generated> {
        let schema = input.schema().clone();
        let value = match (name, given) {
            ("stack", [rows, values @ ..]) if !values.is_empty() => {
                let Some(rows) = integer_of(rows).filter(|it| (1..=MAX_STACK_ROWS).contains(it)) else {
                    return plan_err!("stack starts with its number of rows, from 1 to {MAX_STACK_ROWS}");
                };
                let (rows, null) = (rows as usize, Expr::value(Value::Null));
                let width = values.len().div_ceil(rows);
                let cell = |row, column| values.get(row * width + column).map_or(&null, |it| *it).clone();
                let columns = (0..width)
                    .map(|column| (format!("col{column}"), (0..rows).map(|row| cell(row, column)).collect()));
                return self.stacked(input, columns.collect());
            }
            ("json_tuple", [_, _, ..]) => call(name, given.iter().copied().cloned().collect()),
            ("stack" | "json_tuple", _) => return plan_err!("{name} takes at least two arguments"),
            ("variant_explode" | "variant_explode_outer", [value]) => {
                call("weir_variant_explode", vec![(*value).clone()])
            }
            (_, [value]) => (*value).clone(),
            _ => return plan_err!("{name} takes one argument"),
        };
        let value = self.context.sql_to_expr(value, &schema)?;
        let kind = value.get_type(&schema)?;
        let mut lists = match (name.trim_end_matches("_outer"), &kind) {
            ("json_tuple", _) => {
                let staged = Column::from_name(self.unique("fields"));
                let columns = [columns_of(&input), vec![value.alias(&staged.name)]].concat();
                return Ok((
                    LogicalPlanBuilder::from(input).project(columns)?.build()?,
                    fields_of(&staged.into(), &kind)?,
                ));
            }
            ("inline" | "variant_explode", DataType::List(element))
                if matches!(element.data_type(), DataType::Struct(_))
                    && !weir_delta::is_variant(element.data_type()) =>
            {
                let (plan, columns) = self.unnested(input, vec![(String::new(), value)], is_outer)?;
                return Ok((plan, fields_of(&columns[0].1, element.data_type())?));
            }
            ("inline", _) => return plan_err!("{name} takes an array of structs"),
            (_, DataType::List(_)) => vec![("col".into(), value)],
            (_, DataType::Map(..)) => {
                vec![("key".into(), map_keys(value.clone())), ("value".into(), map_values(value))]
            }
            _ if weir_delta::is_variant(&kind) => {
                return plan_err!("{name} takes no VARIANT; use variant_explode");
            }
            _ => return plan_err!("{name} takes an array or a map"),
        };
        if name.starts_with("pos") {
            let positions =
                range(lit(0i64), logical::cast(array_length(lists[0].1.clone()), DataType::Int64), lit(1i64));
            lists.insert(
                0,
                ("pos".into(), logical::cast(positions, DataType::new_list(DataType::Int32, true))),
            );
        }
        self.unnested(input, lists, is_outer)
    }

    /// For each row of `input`, as many rows as each of `columns` has values.
    pub(super) fn stacked(
        &mut self,
        input: LogicalPlan,
        columns: Vec<(String, Vec<Expr>)>,
    ) -> Result<Generated> {
        let mut lists = Vec::new();
        for (name, values) in columns {
            lists.push((name, self.context.sql_to_expr(call("array", values), input.schema())?));
        }
        self.unnested(input, lists, false)
    }

    fn unnested(
        &self,
        input: LogicalPlan,
        lists: Vec<(String, logical::Expr)>,
        is_outer: bool,
    ) -> Result<Generated> {
        // Unnesting drops a column's table, so the lists get their names afterwards.
        let staged = lists.iter().map(|_| Column::from_name(self.unique("list"))).collect_vec();
        let (names, lists): (Vec<_>, Vec<_>) = lists.into_iter().unzip();
        let columns = [
            columns_of(&input),
            lists.into_iter().zip(&staged).map(|(list, it)| list.alias(&it.name)).collect(),
        ]
        .concat();
        let nulls = if is_outer { NullHandling::PreserveAndExpandEmpty } else { NullHandling::Drop };
        let plan = LogicalPlanBuilder::from(NoKeys::over(
            LogicalPlanBuilder::from(input).project(columns)?.build()?,
        )?)
        .unnest_columns_with_options(staged.clone(), UnnestOptions::new().with_null_handling(nulls))?;
        Ok((plan.build()?, names.into_iter().zip(staged.into_iter().map(logical::Expr::Column)).collect()))
    }
}

fn fields_of(value: &logical::Expr, kind: &DataType) -> Result<Vec<(String, logical::Expr)>> {
    let DataType::Struct(fields) = kind else { return Ok(Vec::new()) };
    // Arrow allows anything beneath a null struct.
    let field = |name: &String| {
        Ok((name.clone(), when(value.clone().is_not_null(), get_field(value.clone(), name.as_str())).end()?))
    };
    fields.iter().map(|it| field(it.name())).collect()
}
