//! Aggregates that take an order from `WITHIN GROUP` or from an argument, or any number of arguments.
//! DataFusion takes no order in a window, so each becomes an aggregate that needs none.

use datafusion_sql::sqlparser::ast::*;

use super::{parsed, with_clauses};
use crate::rewrite::calls::unchecked;
use crate::syntax::{call, substitute, text};

pub(super) fn expand(name: &str, given: &Function, values: &[&Expr]) -> Option<Expr> {
    let aggregate = |meant: Expr| match meant {
        Expr::Function(meant) => {
            Some(Expr::Function(Function { within_group: Vec::new(), ..with_clauses(meant, given) }))
        }
        _ => None,
    };
    let is_distinct = matches!(&given.args, FunctionArguments::List(it) if it.duplicate_treatment == Some(DuplicateTreatment::Distinct));
    let descends = |key: &OrderByExpr| key.options.asc == Some(false);
    let ordered = |names: [&str; 2], key: &OrderByExpr| {
        let arguments = [&key.expr].into_iter().chain(values.iter().copied()).cloned().collect();
        aggregate(call(names[usize::from(descends(key))], arguments)).filter(|_| !is_distinct)
    };
    match (name, values, &given.within_group[..]) {
        ("mode", [], [key]) => ordered(["mode", "weir_mode_desc"], key),
        ("percentile_cont", [_], [key]) => ordered(["percentile", "weir_percentile_desc"], key),
        ("percentile_disc", [_], [key]) => {
            ordered(["weir_percentile_disc", "weir_percentile_disc_desc"], key)
        }
        // Distinct values have no order by anything else, so this is left to be refused.
        ("listagg" | "string_agg", [value, ..], keys)
            if is_distinct && keys.iter().any(|it| it.expr != *unchecked(value)) =>
        {
            None
        }
        // DataFusion's function keeps only the text.
        ("listagg" | "string_agg", [_, Expr::Value(delimiter)], keys)
            if matches!(delimiter.value, Value::SingleQuotedString(_))
                && given.over.is_none()
                && (keys.is_empty() || !is_distinct) =>
        {
            let mut meant = substitute(parsed("string_agg(a::string, b)")?, values);
            if let Expr::Function(Function { args: FunctionArguments::List(list), .. }) = &mut meant
                && !keys.is_empty()
            {
                list.clauses.push(FunctionArgumentClause::OrderBy(keys.to_vec()));
            }
            aggregate(meant)
        }
        ("listagg" | "string_agg", [value] | [value, _], keys) => {
            let row = row([*value].into_iter().chain(keys.iter().map(|it| &it.expr)));
            let delimiter = values.get(1).map_or(Expr::value(Value::Null), |it| (*it).clone());
            let flags =
                keys.iter().flat_map(|it| [descends(it), it.options.nulls_first.unwrap_or(!descends(it))]);
            let flags = flags.map(|it| Expr::value(Value::Boolean(it)));
            let rows = aggregate(call("collect_list", vec![row]))?;
            Some(call("weir_listagg", [rows, delimiter].into_iter().chain(flags).collect()))
        }
        ("max_by" | "min_by", [value, key], []) if given.over.is_some() => {
            let meaning =
                parsed(&format!("{}(a) FILTER (WHERE b IS NOT NULL)", name.trim_end_matches("_by")))?;
            let extreme = aggregate(substitute(meaning, &[&row([*key, *value].into_iter()), key]))?;
            Some(call("get_field", vec![extreme, text("1")]))
        }
        // For Spark, only the values whose squares are summed have to be distinct.
        ("regr_sxx", [other, value], []) | ("regr_syy", [value, other], []) if is_distinct => {
            aggregate(substitute(parsed("regr_sxx(0, a) FILTER (WHERE b IS NOT NULL)")?, &[value, other]))
        }
        ("count", [_, _, ..], []) | ("regr_count", [_, _], []) if name == "count" || is_distinct => {
            let both = |left, right| Expr::BinaryOp {
                left: Box::new(left),
                op: BinaryOperator::And,
                right: Box::new(right),
            };
            let present = values.iter().map(|it| Expr::IsNotNull(Box::new((*it).clone()))).reduce(both)?;
            let counted =
                if is_distinct { row(values.iter().copied()) } else { Expr::value(Value::Boolean(true)) };
            aggregate(substitute(parsed("count(CASE WHEN a THEN b END)")?, &[&present, &counted]))
                .filter(|_| values.len() <= MAX_COUNTED)
        }
        _ => None,
    }
}

/// Each value deepens the tree by a level.
const MAX_COUNTED: usize = 1000;

/// A struct whose fields are named by their positions.
fn row<'a>(values: impl Iterator<Item = &'a Expr>) -> Expr {
    call("named_struct", values.enumerate().flat_map(|(at, it)| [text(at.to_string()), it.clone()]).collect())
}
