//! What a query's text says about its parameters.

use std::convert::Infallible;
use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use datafusion_sql::sqlparser::ast::*;
use weir_spark_functions::reference;

use super::{MOMENT, ParameterTypes};
use crate::lexer::{TIMESTAMP, VERSION};
use crate::syntax::arguments;
use crate::types::primitive_type;

impl ParameterTypes {
    /// Also takes out of `query` what could not be bound without values. It is no longer fit to run.
    pub fn read_syntax(&mut self, query: &mut Query) {
        let ControlFlow::Continue(()) = VisitMut::visit(query, &mut Reader(self));
    }

    /// The parameter that `expr` is.
    pub fn name_in(expr: &Expr) -> Option<&str> {
        match expr {
            Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Minus, expr: inner } => {
                Self::name_in(inner)
            }
            Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) => Some(name),
            _ => None,
        }
    }
}

struct Reader<'a>(&'a mut ParameterTypes);

impl Reader<'_> {
    fn note(&mut self, expr: &Expr, kind: &DataType) {
        ParameterTypes::name_in(expr).inspect(|name| self.0.note(name, kind));
    }

    fn suspect(&mut self, expr: &Expr, kind: DataType) {
        if let Some(name) = ParameterTypes::name_in(expr) {
            self.0.likely.entry(name.into()).or_insert(kind);
        }
    }

    fn pair(&mut self, tested: &Expr, condition: &Expr) {
        let first = visit_expressions(condition, |it| {
            ParameterTypes::name_in(it)
                .map_or(ControlFlow::Continue(()), |name| ControlFlow::Break(name.to_owned()))
        });
        self.0.twins.extend(ParameterTypes::name_in(tested).map(String::from).zip(first.break_value()));
    }

    fn call(&mut self, call: &Function) {
        let Some((declared, given)) = reference::declaration(&call.name.to_string()).zip(arguments(call))
        else {
            return;
        };
        for (at, argument) in given.iter().enumerate() {
            let parameters = declared.parameters_at(at, given.len());
            let kind = match parameters.first().and_then(|it| it.kinds.first()).copied() {
                Some("STRING") => DataType::Utf8,
                Some("BINARY") => DataType::Binary,
                Some("BOOLEAN") => DataType::Boolean,
                Some("INT") => DataType::Int32,
                Some("BIGINT" | "INTEGER") => DataType::Int64,
                Some("DOUBLE" | "NUMBER") => DataType::Float64,
                Some("DATE") => DataType::Date32,
                Some("TIMESTAMP" | "TIMESTAMP_NTZ") => MOMENT,
                _ => continue,
            };
            self.note(argument, &kind);
        }
    }
}

impl VisitorMut for Reader<'_> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        let counts = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                [limit.as_ref(), offset.as_ref().map(|it| &it.value)]
            }
            _ => [None, None],
        };
        counts.into_iter().flatten().for_each(|count| self.note(count, &DataType::Int64));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Infallible> {
        let TableFactor::Table { name, args: all @ Some(_), .. } = table else {
            return ControlFlow::Continue(());
        };
        let mut is_travel = false;
        for argument in all.iter_mut().flat_map(|it| &mut it.args) {
            match argument {
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. }
                    if [VERSION, TIMESTAMP].contains(&&*name.value)
                        && ParameterTypes::name_in(value).is_some() =>
                {
                    self.note(value, if name.value == VERSION { &DataType::Int64 } else { &MOMENT });
                    is_travel = true;
                }
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value))
                    if ["range", "table_changes"].contains(&&*name.to_string())
                        && ParameterTypes::name_in(value).is_some() =>
                {
                    self.note(value, &DataType::Int64);
                    *value = Expr::value(Value::Number("1".into(), false));
                }
                _ => {}
            }
        }
        all.take_if(|_| is_travel);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        use BinaryOperator::{Minus, Multiply, Or, Plus, StringConcat};
        let is_step = |it: &Expr| matches!(it, Expr::Interval(_));
        let mut simpler = None;
        match &*expr {
            Expr::Function(call) => self.call(call),
            Expr::Cast { expr: value, data_type, .. }
                if let Ok(Some(kind)) = primitive_type(data_type, "UTC") =>
            {
                self.note(value, &kind)
            }
            Expr::Like { pattern, .. } | Expr::ILike { pattern, .. } | Expr::RLike { pattern, .. } => {
                self.note(pattern, &DataType::Utf8)
            }
            Expr::Substring { substring_from, substring_for, .. } => [substring_from, substring_for]
                .into_iter()
                .flatten()
                .for_each(|it| self.note(it, &DataType::Int32)),
            Expr::Extract { expr: value, .. } => self.note(value, &MOMENT),
            Expr::BinaryOp { left, op, right } => {
                for (own, other) in [(left, right), (right, left)] {
                    match op {
                        Or if let Expr::IsNull(tested) = &**own => self.pair(tested, other),
                        StringConcat => self.note(own, &DataType::Utf8),
                        Multiply if is_step(other) => self.note(own, &DataType::Int64),
                        // It is a date or a timestamp, like whatever the sum is compared with.
                        Plus | Minus if is_step(other) && ParameterTypes::name_in(own).is_some() => {
                            self.suspect(own, MOMENT);
                            simpler = Some(Expr::clone(own));
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
        if let Some(simpler) = simpler {
            *expr = simpler;
        }
        ControlFlow::Continue(())
    }
}
