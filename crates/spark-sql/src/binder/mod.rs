//! Resolves the tables of a query, and has DataFusion turn it into a logical plan.

mod arguments;
mod context;
mod operators;
mod padding;
mod provider;
mod qualifiers;
mod sql_functions;
mod table_finder;
mod temporal;
mod variants;

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{
    DFSchema, DFSchemaRef, ParamValues, Result, ScalarValue, TableReference, not_impl_err, plan_err,
};
use datafusion_expr::planner::RelationPlanner;
use datafusion_expr::{Expr, ExprSchemable, lit};
use datafusion_sql::planner::{PlannerContext, SqlToRel};
use datafusion_sql::sqlparser::ast::{self, VisitMut};
use futures::future::join_all;
use itertools::Itertools;
use weir_delta::Layout;

pub use self::context::{SqlContext, parser_options};
pub use self::padding::declared_types;
use self::table_finder::TableFinder;
use crate::allowed::{self, is_internal};
use crate::analyzer::coerce;
use crate::lacking;
use crate::lexer::{TIMESTAMP, VERSION, travel_suffix};
use crate::names::TableName;
use crate::plans::subquery_of;
use crate::relation::{BoundQuery, Relation};
use crate::resolver::{NameScope, Resolver, TimeTravel};
use crate::rewrite::{Rewriter, pipes};
use crate::select::{self, Selects};
use crate::spellings::Spellings;
use crate::sql_functions::SqlCalls;
use crate::syntax::table_names;

/// Tables that are looked up side by side, since each takes a round trip. Table functions may run plans, and take turns.
const TABLES_AT_ONCE: usize = 32;

#[derive(Clone)]
pub struct Binder<'a> {
    context: &'a SqlContext,
    resolver: &'a dyn Resolver,
    scope: NameScope<'a>,
    spellings: &'a Spellings,
    relations: HashMap<TableReference, Relation>,
    sql_calls: SqlCalls,
    values_schema: Option<DFSchemaRef>,
    relation_planners: Vec<Arc<dyn RelationPlanner>>,
}

impl<'a> Binder<'a> {
    pub fn new(
        context: &'a SqlContext,
        resolver: &'a dyn Resolver,
        scope: NameScope<'a>,
        spellings: &'a Spellings,
    ) -> Self {
        Self {
            context,
            resolver,
            scope,
            spellings,
            relations: HashMap::new(),
            sql_calls: SqlCalls::default(),
            values_schema: None,
            relation_planners: Vec::new(),
        }
    }

    /// Makes `name` stand for `relation`.
    pub fn with(mut self, name: &str, relation: Relation) -> Self {
        self.relations.insert(TableReference::bare(name), relation);
        self
    }

    /// Casts each value of a `VALUES` list to its column of `schema`, not to the others in the list.
    pub fn with_values_schema(self, schema: DFSchemaRef) -> Self {
        Self { values_schema: Some(schema), ..self }
    }

    pub async fn query(mut self, mut query: ast::Query) -> Result<BoundQuery> {
        pipes::expand(&mut query)?;
        allowed::check(&query, self.spellings)?;
        self.sql_calls.functions = self.find_functions(&query).await?;
        let mut sql_calls = std::mem::take(&mut self.sql_calls);
        self.rewriter(&query, &mut sql_calls).run(&mut query)?;
        self.sql_calls = sql_calls;
        self.settle_qualifiers(&mut query)?;
        let mut tables = TableFinder::new(self.spellings);
        if let ControlFlow::Break(error) = query.visit(&mut tables) {
            return Err(error);
        }
        let unknown = tables.found.into_iter().unique_by(|it| it.0.clone());
        let unknown = unknown.filter(|it| !self.relations.contains_key(&it.0)).collect_vec();
        for wave in
            unknown.chunk_by(|a, b| a.2.is_none() && b.2.is_none()).flat_map(|it| it.chunks(TABLES_AT_ONCE))
        {
            let found = join_all(
                wave.iter().map(|(_, name, arguments)| self.find(name, arguments.clone())).collect_vec(),
            )
            .await;
            for ((reference, ..), relation) in wave.iter().zip(found) {
                self.relations.insert(reference.clone(), relation?);
            }
        }
        if crate::lineage::is_asked_for(&query) {
            for (_, relation) in self.relations.iter_mut().filter(|it| !tables.renamed.contains(it.0)) {
                if let Some(extended) = self.resolver.with_lineage(relation) {
                    *relation = extended;
                }
            }
        }
        let selects = Arc::new(Selects::new(self.spellings, &self.relations));
        self.relation_planners = vec![selects.clone()];
        select::mark(&mut query);

        let statement = ast::Statement::Query(Box::new(query));
        let mut plan = SqlToRel::new(&self)
            .sql_statement_to_plan_with_context(statement, &mut self.planner_context())?;
        let names = selects.names.of_all(&plan);
        if !self.context.parameters.is_empty() {
            plan = plan.with_param_values(self.context.parameters.clone())?;
        }
        let plan = padding::in_plan(select::unmarked(plan)?, self.resolver)?;
        let plan = self.sql_calls.inline(plan)?;
        variants::check(&plan).map(|()| BoundQuery { plan, names })
    }

    /// Plans an expression that has no subquery. `schema` starts with the columns of `layout`.
    pub fn expression(&self, mut expr: ast::Expr, schema: &DFSchema, layout: &Layout) -> Result<Expr> {
        allowed::check(&expr, self.spellings)?;
        self.spellings.guessed_strings(&expr).check(schema)?;
        self.rewriter(&expr, &mut SqlCalls::default()).run(&mut expr)?;
        self.plan_expression(expr, schema, layout)
    }

    fn rewriter<'r>(&'r self, tree: &impl ast::Visit, sql_calls: &'r mut SqlCalls) -> Rewriter<'r> {
        Rewriter {
            spellings: self.spellings,
            variables: &self.context.variables,
            resolver: self.resolver,
            is_foreign: self.scope.foreign_to.is_some(),
            sql_calls,
            tables: table_names(tree),
            are_values_named: self.values_schema.is_some(),
            serial: 0,
        }
    }

    /// `expr` is rewritten.
    fn plan_expression(&self, expr: ast::Expr, schema: &DFSchema, layout: &Layout) -> Result<Expr> {
        let expr = SqlToRel::new(self).sql_to_expr(expr, schema, &mut self.planner_context())?;
        let expr = padding::in_expression(with_parameters(expr, &self.context.parameters)?, schema, layout)?;
        coerce(SqlCalls::inline_expression(expr)?, schema, self.context.zone())
    }

    /// The value of an expression that has no columns.
    pub fn constant(&self, expr: ast::Expr, kind: Option<&DataType>) -> Result<ScalarValue> {
        self.value_of(self.expression(expr, &DFSchema::empty(), &Layout::default())?, kind)
    }

    /// Likewise for an argument of a table, which was rewritten with its query.
    fn argument(&self, expr: ast::Expr, kind: Option<&DataType>) -> Result<ScalarValue> {
        self.value_of(self.plan_expression(expr, &DFSchema::empty(), &Layout::default())?, kind)
    }

    fn value_of(&self, expr: Expr, kind: Option<&DataType>) -> Result<ScalarValue> {
        if expr.exists(|it| Ok(subquery_of(it).is_some()))? {
            return not_impl_err!("a subquery in place of a constant; put its value in a variable");
        }
        self.context.evaluate(if let Some(kind) = kind {
            expr.cast_to(kind, &DFSchema::empty())?
        } else {
            expr
        })
    }

    fn planner_context(&self) -> PlannerContext {
        let field = |value: &ScalarValue| Some(Arc::new(Field::new("", value.data_type(), true)));
        let mut context = PlannerContext::new()
            .with_prepare_param_data_types(self.context.parameters.iter().map(field).collect());
        context.set_table_schema(self.values_schema.clone());
        context
    }

    async fn find(&self, name: &TableName, arguments: Option<Vec<ast::FunctionArg>>) -> Result<Relation> {
        let Some(arguments) = arguments else {
            let found = self.resolver.table(name, None, self.scope).await;
            // A folder's own name may end so too, and comes first.
            if let (Err(_), TableName::Path(path)) = (&found, name)
                && let Some((path, suffix)) = path.rsplit_once('@')
                && let Some((key, value)) = travel_suffix(suffix)
            {
                let travel = self.travel_to(key, value.into())?;
                return self.resolver.table(&TableName::Path(path.into()), Some(travel), self.scope).await;
            }
            return found;
        };
        if !arguments.iter().any(is_travel)
            && let Some(source) = self.resolver.sql_function(name, self.scope).await?
        {
            return Relation::of_plan(
                self.bind_table_function(&name.short().to_lowercase(), &source, Some(arguments)).await?,
            );
        }
        if lacking::is_function(name.short()) && !arguments.iter().any(is_travel) {
            return not_impl_err!("Spark's function {name}");
        }
        let mut values = Vec::new();
        for argument in arguments {
            use ast::{FunctionArg::*, FunctionArgExpr::Expr as Value};
            values.push(match argument {
                Named { name, arg: Value(value), .. }
                | ExprNamed { name: ast::Expr::Identifier(name), arg: Value(value), .. } => {
                    (Some(name.value), value)
                }
                Unnamed(Value(ast::Expr::BinaryOp { left, op: ast::BinaryOperator::Eq, right })) => {
                    (Some(left.to_string()), *right)
                }
                Unnamed(Value(value)) => (None, value),
                other => return plan_err!("{name} cannot take {other}"),
            });
        }
        if let [(Some(key), value)] = &values[..]
            && [VERSION, TIMESTAMP].contains(&&**key)
        {
            return self
                .resolver
                .table(name, Some(self.travel_to(key, self.argument(value.clone(), None)?)?), self.scope)
                .await;
        }
        let values = values.into_iter().map(|(key, value)| Ok((key, self.argument(value, None)?)));
        let arguments = values.collect::<Result<_>>()?;
        self.resolver.table_function(&name.short().to_lowercase(), arguments, self.scope).await
    }

    /// The meaning of the argument that `VERSION AS OF` or `TIMESTAMP AS OF` turned into.
    pub fn travel(&self, key: &str, value: ast::Expr) -> Result<TimeTravel> {
        self.travel_to(key, self.constant(value, None)?)
    }

    fn travel_to(&self, key: &str, value: ScalarValue) -> Result<TimeTravel> {
        let moment = DataType::Timestamp(TimeUnit::Microsecond, Some(self.context.zone().into()));
        match self.value_of(lit(value), Some(if key == VERSION { &DataType::UInt64 } else { &moment }))? {
            ScalarValue::UInt64(Some(version)) => Ok(TimeTravel::Version(version)),
            ScalarValue::TimestampMicrosecond(Some(micros), _) => {
                Ok(TimeTravel::Millis(micros.div_euclid(1000)))
            }
            _ => plan_err!("AS OF cannot take NULL"),
        }
    }
}

/// Does for a lone expression what binding parameters does for a plan.
fn with_parameters(expr: Expr, parameters: &[ScalarValue]) -> Result<Expr> {
    let bound = expr.transform_up(|expr| match &expr {
        Expr::Placeholder(it) => Ok(Transformed::yes(lit(ParamValues::from(parameters.to_vec())
            .get_placeholders_with_values(&it.id)?
            .value))),
        _ => Ok(Transformed::no(expr)),
    });
    Ok(bound?.data)
}

/// Time travel reaches the binder as a table's argument, under an internal name.
fn is_travel(argument: &ast::FunctionArg) -> bool {
    matches!(argument, ast::FunctionArg::Named { name, .. } if is_internal(&name.value))
}
