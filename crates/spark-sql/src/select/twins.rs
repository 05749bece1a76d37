//! Tells apart aggregates that differ only in a cast, which DataFusion would give one name and then refuse.

use std::collections::HashMap;

use datafusion_common::Result;
use datafusion_sql::sqlparser::ast::*;

use super::{Item, SelectPlanner};
use crate::syntax::{Step, binary, number, take, walk};

impl SelectPlanner<'_> {
    /// Each twin after the first gets a `FILTER` of its own that always holds.
    pub(super) fn name_twins(
        &self,
        select: &mut Select,
        items: &mut [Item],
        order: &mut Vec<OrderByExpr>,
    ) -> Result<()> {
        let mut known = HashMap::<String, Vec<Expr>>::new();
        let mut mark = |expr: &mut Expr| {
            if !self.is_aggregate(expr) {
                return Ok(Step::Into);
            }
            let twins = known.entry(without_casts(expr.clone())?.to_string()).or_default();
            let at = twins.iter().position(|it| it == expr).unwrap_or_else(|| {
                twins.push(expr.clone());
                twins.len() - 1
            });
            if let (Expr::Function(call), 1..) = (expr, at) {
                let own = binary(number(at), BinaryOperator::Eq, number(at));
                let both = |own, given| binary(Expr::Nested(given), BinaryOperator::And, own);
                call.filter = Some(Box::new(call.filter.take().into_iter().fold(own, both)));
            }
            Ok(Step::Over)
        };
        for item in items {
            walk(&mut item.expr, &mut mark)?;
        }
        walk(&mut select.having, &mut mark)?;
        walk(&mut select.qualify, &mut mark)?;
        walk(order, &mut mark)
    }
}

fn without_casts(mut expr: Expr) -> Result<Expr> {
    walk(&mut expr, |part| {
        while let Expr::Cast { expr: inner, .. } = part {
            *part = take(inner);
        }
        Ok(Step::Into)
    })?;
    Ok(expr)
}
