//! Plans the operators and functions whose operands are dates, timestamps or intervals.

use arrow::datatypes::DataType::{self, Date32, Float64, Int32, Null, Timestamp, Utf8View};
use arrow::datatypes::TimeUnit;
use datafusion_common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion_expr::planner::RawBinaryExpr;
use datafusion_expr::{Expr, ExprSchemable, cast, lit};
use datafusion_sql::sqlparser::ast::BinaryOperator::{self, *};
use weir_spark_functions::intervals::{CALENDAR, DAY_TIME, Units, YEAR_MONTH, is_interval};
use weir_spark_functions::{self as functions, type_name};

use crate::analyzer::temporal::{as_days, cast_by_units, units_of, unknown_units};
use crate::rewrite::intervals::{NEGATE, OVERLOAD};

fn kind(expr: &Expr, schema: &DFSchema) -> DataType {
    expr.get_type(schema).unwrap_or(Null)
}

fn call<const N: usize>(name: &str, arguments: [Expr; N]) -> Result<Expr> {
    Ok(functions::named(name)?.call(arguments.into()))
}

/// The meaning of `raw`, if it is one of the operators that `rewrite::intervals` puts in.
pub(super) fn marked(raw: &mut RawBinaryExpr, schema: &DFSchema, zone: &str) -> Result<Option<Expr>> {
    Ok(match &raw.op {
        Custom(name) if name == NEGATE => Some(negated(std::mem::take(&mut raw.left), schema)),
        Custom(name) if name == OVERLOAD => {
            Some(overload(&raw.left, schema, zone)?.unwrap_or_else(|| std::mem::take(&mut raw.left)))
        }
        _ => None,
    })
}

fn negated(value: Expr, schema: &DFSchema) -> Expr {
    match is_interval(&kind(&value, schema)) {
        true => functions::checked_negation().call(vec![value]),
        false => Expr::Negative(Box::new(value)),
    }
}

fn overload(expr: &Expr, schema: &DFSchema, zone: &str) -> Result<Option<Expr>> {
    let given = match expr {
        Expr::Alias(it) => return overload(&it.expr, schema, zone),
        Expr::ScalarFunction(given) => given,
        other => return cast_by_units(other, schema),
    };
    let is_counted = |it: &Expr| [YEAR_MONTH, DAY_TIME].contains(&kind(it, schema));
    let count = |it: &Expr| Result::<_>::Ok(cast(call("weir_count", [it.clone()])?, Float64));
    let tried = |op, left: &Expr, right: &Expr| arithmetic([left, right], &op, "weir_try_", schema, zone);
    Ok(Some(match (given.name(), &given.args[..]) {
        ("abs", [value]) if is_counted(value) => call("weir_interval_abs", [value.clone()])?,
        ("negative", [value]) if is_counted(value) => negated(value.clone(), schema),
        ("sign" | "signum", [value]) if is_counted(value) => call("signum", [count(value)?])?,
        ("signum", [Expr::Cast(it)]) if is_counted(&it.expr) => call("signum", [count(&it.expr)?])?,
        ("width_bucket", [value, low, high, buckets])
            if is_counted(value) && [low, high].iter().all(|it| kind(it, schema) == kind(value, schema)) =>
        {
            call("width_bucket", [count(value)?, count(low)?, count(high)?, buckets.clone()])?
        }
        ("div", [left, right]) => return tried(DuckIntegerDivide, left, right),
        ("try_add", [left, right]) => return tried(Plus, left, right),
        ("try_subtract", [left, right]) => return tried(Minus, left, right),
        ("try_multiply", [left, right]) => return tried(Multiply, left, right),
        ("try_divide", [left, right]) => return tried(Divide, left, right),
        _ => return Ok(None),
    }))
}

/// The meaning of `raw`, if DataFusion would give it another. It may instead change the operands.
pub(super) fn binary(raw: &mut RawBinaryExpr, schema: &DFSchema, zone: &str) -> Result<Option<Expr>> {
    let is_comparison = matches!(raw.op, Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship);
    if is_comparison || matches!(raw.op, Plus | Minus | Modulo) {
        let is_number = |other: &Expr| kind(other, schema).is_numeric();
        if let Some(days) = as_days(&raw.left).filter(|_| is_number(&raw.right)) {
            raw.left = days;
        } else if let Some(days) = as_days(&raw.right).filter(|_| is_number(&raw.left)) {
            raw.right = days;
        }
    }
    if is_comparison {
        let [left, right] = [&raw.left, &raw.right].map(|it| kind(it, schema));
        let is_apart = |a: &DataType, b: &DataType| {
            (is_interval(a) && b.is_numeric()) || (*a == YEAR_MONTH && *b == DAY_TIME)
        };
        if is_apart(&left, &right) || is_apart(&right, &left) {
            return plan_err!("{} cannot be compared with {}", type_name(&left), type_name(&right));
        }
    }
    if !matches!(raw.op, Plus | Minus | Multiply | Divide | DuckIntegerDivide) {
        return Ok(None);
    }
    arithmetic([&raw.left, &raw.right], &raw.op, "weir_", schema, zone)
}

/// `prefix` chooses between the functions that fail and those that give null.
fn arithmetic(
    sides: [&Expr; 2],
    op: &BinaryOperator,
    prefix: &str,
    schema: &DFSchema,
    zone: &str,
) -> Result<Option<Expr>> {
    let kinds = sides.map(|it| kind(it, schema));
    let is_time = |it: &DataType| matches!(it, Date32 | Timestamp(..));
    // A statement is also planned before its parameters have values, and types.
    let is_unbound = |it: &&Expr| matches!(it, Expr::Placeholder(it) if it.field.is_none());
    if !kinds.iter().any(|it| is_time(it) || is_interval(it)) {
        return Ok(None);
    }
    if let Some(at) = sides.iter().position(is_unbound) {
        let other = sides[1 - at].clone();
        return Ok(match (op, &kinds[1 - at]) {
            (Plus | Minus, Date32) => Some(call("date_add", [other, cast(sides[at].clone(), Int32)])?),
            (Plus | Minus, Timestamp(..)) => Some(other),
            _ => None,
        });
    }
    let rank = |it: &DataType| match op {
        Plus => (is_time(it), it.is_string(), is_interval(it)),
        _ => (false, false, is_interval(it) && *op == Multiply),
    };
    let order = if rank(&kinds[1]) > rank(&kinds[0]) { [1, 0] } else { [0, 1] };
    let ([left, right], [own, other]) = (order.map(|at| sides[at].clone()), order.map(|at| &kinds[at]));

    let moment = Timestamp(TimeUnit::Microsecond, Some(zone.into()));
    let apply = |name: &str, left, right| call(&format!("{prefix}{name}"), [left, right]);
    let shifted =
        |start, step| apply(if *op == Plus { "interval_add" } else { "interval_subtract" }, start, step);
    let is_loose = |it: &DataType| it.is_null() || it.is_string();
    let is_like_time = |it: &DataType| is_time(it) || is_loose(it);
    Ok(Some(match (op, own) {
        (Plus | Minus, Date32) if other.is_integer() => {
            call(if *op == Plus { "date_add" } else { "date_sub" }, [left, cast(right, Int32)])?
        }
        (Plus | Minus, Date32) if is_interval(other) && has_time_of_day(&right, schema)? => {
            shifted(cast(left, moment), right)?
        }
        (Plus | Minus, _) if is_interval(other) && own.is_string() && *other != YEAR_MONTH => {
            cast(shifted(cast(left, moment), right)?, Utf8View)
        }
        (Plus | Minus, Null) if is_interval(other) => lit(ScalarValue::try_from(other)?),
        (Plus | Minus, _) if is_interval(own) && other.is_null() => lit(ScalarValue::try_from(own)?),
        (Plus | Minus, _) if is_interval(other) && (is_time(own) || is_interval(own)) => {
            shifted(left, right)?
        }
        (Plus, _) if other.is_null() => {
            lit(ScalarValue::try_from(if *own == Date32 { &moment } else { own })?)
        }
        (Minus, _) if kinds.iter().all(|it| *it == Date32 || is_loose(it)) => {
            call("weir_date_difference", [left, right])?
        }
        (Minus, _) if kinds.iter().all(is_like_time) => apply("time_difference", left, right)?,
        (Multiply | Divide, _)
            if is_interval(own) && *own != CALENDAR && (other.is_numeric() || is_loose(other)) =>
        {
            apply(if *op == Multiply { "interval_multiply" } else { "interval_divide" }, left, right)?
        }
        (DuckIntegerDivide, _) if is_interval(own) && own == other => {
            call("weir_interval_div", [left, right])?
        }
        _ => {
            let op = if *op == DuckIntegerDivide { "DIV".into() } else { op.to_string() };
            return plan_err!("there is no operator {} {op} {}", type_name(&kinds[0]), type_name(&kinds[1]));
        }
    }))
}

/// Whether adding it to a date gives a timestamp.
fn has_time_of_day(step: &Expr, schema: &DFSchema) -> Result<bool> {
    match (step.as_literal(), kind(step, schema)) {
        (Some(ScalarValue::IntervalMonthDayNano(Some(it))), _) => Ok(it.nanoseconds != 0),
        (_, DataType::Duration(_)) => {
            units_of(step, schema).map_or_else(unknown_units, |it| Ok(it != Units::DAYS))
        }
        _ => Ok(false),
    }
}
