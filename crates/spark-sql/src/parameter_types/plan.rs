//! What a bound query says about its parameters: each is like what it is compared with, or stored in.

use arrow::datatypes::DataType;
use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_common::{DFSchema, Result};
use datafusion_expr::expr::{Between, BinaryExpr, Case, InList, InSubquery, ScalarFunction};
use datafusion_expr::utils::merge_schema;
use datafusion_expr::{Expr, ExprSchemable, LogicalPlan, Operator};

use super::ParameterTypes;

/// Parts of the names of functions whose arguments have the type of their result.
const CHOICES: [&str; 6] = ["coalesce", "nvl", "ifnull", "nullif", "greatest", "least"];

impl ParameterTypes {
    /// `wanted` are the types that the plan's columns are stored in, where they are.
    pub fn read_plan(&mut self, plan: &LogicalPlan, wanted: &[Option<DataType>]) -> Result<()> {
        for (at, kind) in wanted.iter().enumerate() {
            kind.iter().for_each(|kind| self.expect_column(plan, at, kind));
        }
        let visit = |node: &LogicalPlan| {
            if let LogicalPlan::Union(union) = node {
                for (at, field) in
                    union.inputs.iter().flat_map(|input| input.schema().fields().iter().enumerate())
                {
                    self.expect_column(node, at, field.data_type());
                }
            }
            let schema = merge_schema(&node.inputs());
            let mut reader = Reader { types: self, node, schema: &schema };
            node.apply_expressions(|expr| {
                if matches!(node, LogicalPlan::Filter(_)) {
                    reader.expect(expr, &DataType::Boolean);
                }
                expr.apply(|expr| {
                    reader.read(expr);
                    Ok(TreeNodeRecursion::Continue)
                })
            })
        };
        plan.apply_with_subqueries(visit).map(drop)
    }

    /// Follows the column `at` of `plan` to the parameters that it comes from.
    fn expect_column(&mut self, plan: &LogicalPlan, at: usize, kind: &DataType) {
        let (inputs, schema) = (plan.inputs(), merge_schema(&plan.inputs()));
        let mut reader = Reader { types: self, node: plan, schema: &schema };
        match plan {
            LogicalPlan::Projection(it) => {
                it.expr.get(at).into_iter().for_each(|expr| reader.expect(expr, kind))
            }
            LogicalPlan::Values(it) => {
                it.values.iter().filter_map(|row| row.get(at)).for_each(|expr| reader.expect(expr, kind))
            }
            LogicalPlan::Union(_) | LogicalPlan::SubqueryAlias(_) => {
                inputs.into_iter().for_each(|input| self.expect_column(input, at, kind))
            }
            _ => plan
                .schema()
                .columns()
                .get(at)
                .into_iter()
                .for_each(|it| reader.expect(&it.clone().into(), kind)),
        }
    }
}

/// Reads the expressions of one node.
struct Reader<'a> {
    types: &'a mut ParameterTypes,
    node: &'a LogicalPlan,
    /// Of its inputs.
    schema: &'a DFSchema,
}

impl Reader<'_> {
    fn read(&mut self, expr: &Expr) {
        use Operator::*;
        match expr {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
                And | Or => [left, right].into_iter().for_each(|side| self.expect(side, &DataType::Boolean)),
                _ => self.alike([&**left, right]),
            },
            Expr::Not(inner) => self.expect(inner, &DataType::Boolean),
            Expr::Between(Between { expr, low, high, .. }) => self.alike([&**expr, low, high]),
            Expr::InList(InList { expr, list, .. }) => self.alike([&**expr].into_iter().chain(list)),
            Expr::InSubquery(InSubquery { expr, subquery, .. }) => subquery
                .subquery
                .schema()
                .fields()
                .iter()
                .take(1)
                .for_each(|it| self.expect(expr, it.data_type())),
            Expr::Case(Case { expr: operand, when_then_expr: branches, .. }) => {
                let conditions = branches.iter().map(|it| &*it.0);
                match operand {
                    Some(operand) => self.alike([&**operand].into_iter().chain(conditions)),
                    None => conditions.for_each(|it| self.expect(it, &DataType::Boolean)),
                }
                self.alike(choices_of(expr));
            }
            Expr::ScalarFunction(ScalarFunction { args, .. }) => {
                match args.first().and_then(|it| self.type_of(it)) {
                    Some(DataType::List(element)) => {
                        args[1..].iter().for_each(|it| self.expect(it, element.data_type()))
                    }
                    Some(kind) if kind.is_nested() => {}
                    // Arithmetic and comparisons may have become calls by now.
                    _ => self.alike(args),
                }
            }
            Expr::Placeholder(it) => self.types.likely.extend(
                it.field
                    .iter()
                    .map(|field| (it.id.clone(), field.data_type().clone()))
                    .filter(|it| !it.1.is_null()),
            ),
            _ => {}
        }
    }

    /// Its type, unless that is only a guess about a parameter.
    fn type_of(&self, expr: &Expr) -> Option<DataType> {
        expr.get_type(self.schema)
            .ok()
            .filter(|kind| !kind.is_null() && !matches!(expr, Expr::Placeholder(_)))
    }

    fn alike<'e>(&mut self, all: impl IntoIterator<Item = &'e Expr>) {
        let all: Vec<_> = all.into_iter().collect();
        let has_parameter =
            |it: &Expr| it.exists(|it| Ok(matches!(it, Expr::Placeholder(_)))).unwrap_or(true);
        let surest = all.iter().filter(|it| !has_parameter(it)).chain(&all).find_map(|it| self.type_of(it));
        if let Some(kind) = surest {
            all.into_iter().for_each(|expr| self.expect(expr, &kind));
        }
    }

    fn expect(&mut self, expr: &Expr, kind: &DataType) {
        match expr {
            Expr::Placeholder(it) => self.types.note(&it.id, kind),
            Expr::Alias(it) => self.expect(&it.expr, kind),
            Expr::Cast(it) => self.expect(&it.expr, it.field.data_type()),
            Expr::Negative(inner) => self.expect(inner, kind),
            Expr::BinaryExpr(it) if it.op.is_numerical_operators() && kind.is_numeric() => {
                [&it.left, &it.right].into_iter().for_each(|side| self.expect(side, kind))
            }
            Expr::Column(column) if self.type_of(expr).is_none() => {
                for input in self.node.inputs() {
                    input
                        .schema()
                        .maybe_index_of_column(column)
                        .inspect(|&at| self.types.expect_column(input, at, kind));
                }
            }
            _ => choices_of(expr).into_iter().for_each(|choice| self.expect(choice, kind)),
        }
    }
}

/// The values of which `expr` gives one.
fn choices_of(expr: &Expr) -> Vec<&Expr> {
    match expr {
        Expr::Case(it) => it.when_then_expr.iter().map(|it| &*it.1).chain(it.else_expr.as_deref()).collect(),
        Expr::ScalarFunction(it) if CHOICES.iter().any(|name| it.name().contains(name)) => {
            it.args.iter().collect()
        }
        _ => Vec::new(),
    }
}
