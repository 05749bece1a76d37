//! Plans a `FROM` clause, join by join.
//!
//! The key of `JOIN .. USING` is one column, but DataFusion takes either side's, whatever the kind of join. So
//! the sides that do not give the key get a hidden name for it, and the plain name finds what is left.

use datafusion_common::{Column, Result, TableReference, not_impl_err, plan_err};
use datafusion_expr::{self as logical, LogicalPlan, LogicalPlanBuilder};
use datafusion_sql::sqlparser::ast::*;
use itertools::Itertools;
use weir_delta::LINEAGE;

use super::SelectPlanner;
use crate::generators::is_generator;
use crate::plans::columns_of;
use crate::syntax::{alias, binary, call, derived, number, query_of, reference, select_all, table_alias};

pub(super) struct Scope {
    pub(super) plan: LogicalPlan,
    /// What `*` stands for.
    pub(super) visible: Vec<Column>,
    /// The keys that only their table's name finds, each with its column in the plan.
    pub(super) hidden: Vec<(String, Column)>,
}

impl From<LogicalPlan> for Scope {
    fn from(plan: LogicalPlan) -> Self {
        let mut visible = plan.schema().columns();
        visible.retain(|it| it.name != LINEAGE);
        Self { visible, plan, hidden: Vec::new() }
    }
}

impl Scope {
    /// With a plan that has the columns of this one, and more after them.
    pub(super) fn extended(mut self, plan: LogicalPlan) -> Self {
        self.visible.extend(plan.schema().columns().into_iter().skip(self.plan.schema().fields().len()));
        Self { plan, ..self }
    }

    fn take_key(&mut self, name: &str, side: &str) -> Result<Column> {
        match self.visible.iter().positions(|it| it.name == name).collect_vec()[..] {
            [at] => Ok(self.visible.remove(at)),
            [] => plan_err!("the {side} side of the join has no column {name}"),
            _ => plan_err!("the {side} side of the join has more than one column {name}"),
        }
    }

    fn visible_rows(self) -> Result<LogicalPlan> {
        if self.hidden.is_empty() && self.visible.len() == self.plan.schema().fields().len() {
            return Ok(self.plan);
        }
        LogicalPlanBuilder::from(self.plan)
            .project(self.visible.into_iter().map(logical::Expr::Column))?
            .build()
    }
}

impl SelectPlanner<'_> {
    /// As in Spark, a comma binds as tightly as `JOIN`.
    pub(super) fn from(&mut self, tables: Vec<TableWithJoins>, views: Vec<LateralView>) -> Result<Scope> {
        let mut scope = None;
        for TableWithJoins { relation, joins } in tables {
            let mut joined = match scope {
                Some(left) => self.join(left, relation, JoinOperator::CrossJoin(JoinConstraint::None))?,
                None => self.factor(relation)?,
            };
            for join in joins {
                joined = self.join(joined, join.relation, join.join_operator)?;
            }
            scope = Some(joined);
        }
        let mut scope = scope.map_or_else(one_row, Ok)?;
        for LateralView { lateral_view, lateral_view_name, lateral_col_alias, outer } in views {
            let table = lateral_view_name.0.last().and_then(ObjectNamePart::as_ident);
            scope = self.lateral_view(scope, lateral_view, outer, table, &lateral_col_alias)?;
        }
        Ok(scope)
    }

    pub(super) fn factor(&mut self, mut factor: TableFactor) -> Result<Scope> {
        if let Some((generator, table)) = generator_in(&factor) {
            return self.table_generator(one_row()?, generator, false, table);
        }
        let sample = match &mut factor {
            TableFactor::Table { sample, .. } | TableFactor::Derived { sample, .. } => sample.take(),
            _ => None,
        };
        let column_names = column_aliases(&factor);
        let (plan, name) = match factor {
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                return self.from(vec![*table_with_joins], Vec::new());
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                (self.from(vec![*table_with_joins], Vec::new())?.visible_rows()?, alias)
            }
            TableFactor::Pivot { table, aggregate_functions, value_column, value_source, alias, .. } => {
                let input = self.factor(*table)?.visible_rows()?;
                (self.pivot(input, aggregate_functions, value_column, value_source)?, alias)
            }
            TableFactor::Unpivot { table, value, name, columns, null_inclusion, alias } => {
                let input = self.factor(*table)?.visible_rows()?;
                let keeps_nulls = null_inclusion == Some(NullInclusion::IncludeNulls);
                (self.unpivot(input, value, name, columns, keeps_nulls)?, alias)
            }
            TableFactor::Derived { subquery, alias: None, .. } => (
                self.context.plan(derived(*subquery, Some(alias(Ident::new(self.unique("subquery"))))))?,
                None,
            ),
            other => (self.context.plan(other)?, None),
        };
        let plan = match name {
            Some(name) => {
                let table_with_joins =
                    Box::new(TableWithJoins { relation: self.relation_of(plan), joins: Vec::new() });
                self.context.plan(TableFactor::NestedJoin { table_with_joins, alias: Some(name) })?
            }
            None => plan,
        };
        if !column_names.is_empty() {
            self.shared.names.name_last(&plan, &column_names);
        }
        match sample {
            Some(TableSampleKind::BeforeTableAlias(it) | TableSampleKind::AfterTableAlias(it)) => {
                self.sample(plan, *it)
            }
            None => Ok(plan),
        }
        .map(Scope::from)
    }

    fn sample(&mut self, plan: LogicalPlan, sample: TableSample) -> Result<LogicalPlan> {
        let TableSample {
            modifier: _,
            name: None,
            quantity: Some(quantity),
            seed: None,
            bucket: None,
            offset: None,
        } = sample
        else {
            return not_impl_err!("TABLESAMPLE other than (n ROWS) or (n PERCENT)");
        };
        let (mut select, mut limit) = (select_all(self.relation_of(plan)), None);
        match (quantity.unit, quantity.value.to_string().parse::<f64>()) {
            (Some(TableSampleUnit::Rows), _) => limit = Some(quantity.value),
            (Some(TableSampleUnit::Percent), Ok(percent @ 0.0..=100.0)) => {
                select.selection =
                    Some(binary(call("random", Vec::new()), BinaryOperator::Lt, number(percent / 100.0)));
            }
            _ => return plan_err!("TABLESAMPLE takes a number of ROWS, or from 0 to 100 PERCENT"),
        }
        let limit_clause = Some(LimitClause::LimitOffset { limit, offset: None, limit_by: Vec::new() });
        self.context.plan(derived(Query { limit_clause, ..query_of(SetExpr::Select(select)) }, None))
    }

    fn table_generator(
        &mut self,
        left: Scope,
        call: Expr,
        is_outer: bool,
        table: Option<TableAlias>,
    ) -> Result<Scope> {
        let columns = table.iter().flat_map(|it| &it.columns).map(|it| it.name.clone()).collect_vec();
        self.lateral_view(left, call, is_outer, table.as_ref().map(|it| &it.name), &columns)
    }

    fn join(&mut self, mut left: Scope, mut relation: TableFactor, operator: JoinOperator) -> Result<Scope> {
        let (kind, constraint) = JoinKind::of(operator)?;
        if let Some((generator, table)) = generator_in(&relation) {
            let condition = match constraint {
                JoinConstraint::None => None,
                JoinConstraint::On(it) if it == Expr::value(Value::Boolean(true)) => None,
                JoinConstraint::On(it) if kind == JoinKind::Inner => Some(it),
                _ => return not_impl_err!("this join with a generator; put it in a LATERAL subquery"),
            };
            if !matches!(kind, JoinKind::Inner | JoinKind::Left) {
                return plan_err!("a generator can only be joined by an inner or a left join");
            }
            let mut scope = self.table_generator(left, generator, kind == JoinKind::Left, table)?;
            if let Some(mut condition) = condition {
                self.resolve_names(&mut condition, &scope)?;
                let condition = self.context.sql_to_expr(condition, scope.plan.schema())?;
                scope.plan = LogicalPlanBuilder::from(scope.plan).filter(condition)?.build()?;
            }
            return Ok(scope);
        }
        if let TableFactor::Derived { lateral: true, alias: name @ None, .. } = &mut relation {
            *name = Some(alias(Ident::new(self.unique("subquery"))));
        }
        if matches!(relation, TableFactor::Derived { lateral: true, .. } | TableFactor::UNNEST { .. }) {
            let mut condition = match constraint {
                JoinConstraint::On(condition) => Some(condition),
                JoinConstraint::None => None,
                _ => return not_impl_err!("a LATERAL join that is NATURAL or has USING; use ON"),
            };
            left.reveal_keys(&mut relation);
            left.reveal_keys(&mut condition);
            let column_names = column_aliases(&relation);
            let plan = self.joined(left.plan.clone(), relation, kind, condition)?;
            if plan.schema().fields().len() == left.plan.schema().fields().len() + column_names.len() {
                self.shared.names.name_last(&plan, &column_names);
            }
            return Ok(left.extended(plan));
        }

        let mut right = self.factor(relation)?;
        let (keys, condition) = match constraint {
            JoinConstraint::On(condition) => (Vec::new(), Some(condition)),
            JoinConstraint::None => (Vec::new(), None),
            JoinConstraint::Using(names) => {
                (names.iter().filter_map(|it| Some(it.0.last()?.as_ident()?.value.clone())).collect(), None)
            }
            JoinConstraint::Natural => {
                let names = left.visible.iter().map(|it| it.name.clone());
                (names.filter(|name| right.visible.iter().any(|it| it.name == *name)).collect(), None)
            }
        };
        let pairs: Vec<[Column; 2]> =
            keys.iter().map(|key| self.pair(&mut left, &mut right, key, kind)).try_collect()?;
        let equalities = pairs.iter().map(|[a, b]| binary(reference(a), BinaryOperator::Eq, reference(b)));
        let mut condition = condition.or(equalities.reduce(|a, b| binary(a, BinaryOperator::And, b)));
        for side in [&left, &right] {
            side.reveal_keys(&mut condition);
        }
        super::names::reveal_lineage(&mut condition, &[&left, &right])?;
        let mut plan = self.joined(left.plan, self.relation_of(right.plan), kind, condition)?;

        let (mut visible, mut merged) = (Vec::new(), Vec::new());
        let table = TableReference::bare(self.unique("using"));
        for (name, [left, right]) in keys.iter().zip(pairs) {
            visible.push(match kind {
                JoinKind::Right | JoinKind::RightSemi | JoinKind::RightAnti => right,
                JoinKind::Full => {
                    let either = self.context.sql_to_expr(
                        call("coalesce", vec![reference(&left), reference(&right)]),
                        plan.schema(),
                    )?;
                    merged.push(either.alias_qualified(Some(table.clone()), name));
                    Column::new(Some(table.clone()), name)
                }
                _ => left,
            });
        }
        if !merged.is_empty() {
            let columns = [columns_of(&plan), merged].concat();
            plan = LogicalPlanBuilder::from(plan).project(columns)?.build()?;
        }
        let mut hidden = [left.hidden, right.hidden].concat();
        visible.extend([left.visible, right.visible].concat());
        if !matches!(kind, JoinKind::Inner | JoinKind::Left | JoinKind::Right | JoinKind::Full) {
            visible.retain(|column| plan.schema().has_column(column));
            hidden.retain(|(_, column)| plan.schema().has_column(column));
        }
        Ok(Scope { plan, visible, hidden })
    }

    /// The two sides' columns for the key `name`.
    fn pair(&self, left: &mut Scope, right: &mut Scope, name: &str, kind: JoinKind) -> Result<[Column; 2]> {
        let is_from_right = matches!(kind, JoinKind::Right | JoinKind::RightSemi | JoinKind::RightAnti);
        let key = |scope: &mut Scope, side, is_hidden: bool| {
            let own = scope.take_key(name, side)?;
            if !is_hidden {
                return Ok(own);
            }
            let hidden = Column::new(own.relation.clone(), self.unique(name));
            let columns = scope.plan.schema().columns().into_iter().map(|it| match it == own {
                true => logical::Expr::Column(it).alias_qualified(hidden.relation.clone(), &hidden.name),
                false => logical::Expr::Column(it),
            });
            scope.plan = LogicalPlanBuilder::from(scope.plan.clone()).project(columns)?.build()?;
            scope.hidden.push((name.into(), hidden.clone()));
            Result::<_>::Ok(hidden)
        };
        Ok([
            key(left, "left", is_from_right || kind == JoinKind::Full)?,
            key(right, "right", !is_from_right)?,
        ])
    }

    fn joined(
        &mut self,
        left: LogicalPlan,
        relation: TableFactor,
        kind: JoinKind,
        on: Option<Expr>,
    ) -> Result<LogicalPlan> {
        let join_operator = match (kind, on) {
            (JoinKind::Inner, None) => JoinOperator::CrossJoin(JoinConstraint::None),
            (_, on) => kind.operator()(JoinConstraint::On(on.unwrap_or(Expr::value(Value::Boolean(true))))),
        };
        let joins = vec![Join { relation, global: false, join_operator }];
        let table_with_joins = Box::new(TableWithJoins { relation: self.relation_of(left), joins });
        self.context.plan(TableFactor::NestedJoin { table_with_joins, alias: None })
    }
}

/// The names in an alias such as `t(a, b)`.
fn column_aliases(factor: &TableFactor) -> Vec<Ident> {
    table_alias(factor).iter().flat_map(|it| &it.columns).map(|it| it.name.clone()).collect()
}

fn one_row() -> Result<Scope> {
    LogicalPlanBuilder::empty(true).build().map(Scope::from)
}

/// The call and the alias of a generator that stands in `FROM`.
fn generator_in(factor: &TableFactor) -> Option<(Expr, Option<TableAlias>)> {
    let (name, arguments, alias) = match factor {
        TableFactor::Table { name, args: Some(given), alias, .. } => (name, &given.args, alias),
        TableFactor::Function { name, args, alias, .. } => (name, args, alias),
        _ => return None,
    };
    let value = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(it))
        | FunctionArg::Named { arg: FunctionArgExpr::Expr(it), .. } => Some(it.clone()),
        _ => None,
    };
    is_generator(name).then(|| {
        Some((call(&name.to_string(), arguments.iter().map(value).collect::<Option<_>>()?), alias.clone()))
    })?
}

#[derive(Clone, Copy, PartialEq)]
enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    LeftSemi,
    LeftAnti,
    RightSemi,
    RightAnti,
}

impl JoinKind {
    fn of(operator: JoinOperator) -> Result<(Self, JoinConstraint)> {
        use JoinOperator::*;
        Ok(match operator {
            Join(on) | Inner(on) | CrossJoin(on) => (Self::Inner, on),
            Left(on) | LeftOuter(on) => (Self::Left, on),
            Right(on) | RightOuter(on) => (Self::Right, on),
            FullOuter(on) => (Self::Full, on),
            Semi(on) | LeftSemi(on) => (Self::LeftSemi, on),
            Anti(on) | LeftAnti(on) => (Self::LeftAnti, on),
            RightSemi(on) => (Self::RightSemi, on),
            RightAnti(on) => (Self::RightAnti, on),
            CrossApply | OuterApply => return not_impl_err!("APPLY; use a LATERAL join"),
            AsOf { .. } => return not_impl_err!("ASOF JOIN"),
            StraightJoin(_) | ArrayJoin | LeftArrayJoin | InnerArrayJoin => {
                return not_impl_err!("this kind of join");
            }
        })
    }

    fn operator(self) -> fn(JoinConstraint) -> JoinOperator {
        match self {
            Self::Inner => JoinOperator::Inner,
            Self::Left => JoinOperator::Left,
            Self::Right => JoinOperator::Right,
            Self::Full => JoinOperator::FullOuter,
            Self::LeftSemi => JoinOperator::LeftSemi,
            Self::LeftAnti => JoinOperator::LeftAnti,
            Self::RightSemi => JoinOperator::RightSemi,
            Self::RightAnti => JoinOperator::RightAnti,
        }
    }
}
