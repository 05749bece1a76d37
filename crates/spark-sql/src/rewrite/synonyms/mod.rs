//! Spark's functions that are other functions under another name, or with their arguments arranged otherwise.
//!
//! An entry is a call, and what it means. Each argument stands once, so that nested calls do not grow exponentially.
//! Names on the right are not replaced again.

mod aggregates;
mod collections;
mod dates;
mod ordered;
mod scalars;

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::LazyLock;

use datafusion_sql::sqlparser::ast::*;

use self::dates::PARTS;
pub(super) use self::scalars::as_call;
use super::calls::unchecked;
use crate::parser::parse_expression;
use crate::spellings::Spellings;
use crate::syntax::{arguments, call, substitute, text};

const TABLES: [(&[(&str, &str)], bool); 4] = [
    (scalars::SYNONYMS, false),
    (dates::SYNONYMS, false),
    (collections::SYNONYMS, false),
    (aggregates::SYNONYMS, true),
];

struct Synonym {
    /// Each is a name, or a value that the argument must be.
    parameters: Vec<Expr>,
    meaning: Expr,
    is_aggregate: bool,
}

static BY_NAME: LazyLock<HashMap<String, Vec<Synonym>>> = LazyLock::new(|| {
    let mut all: HashMap<_, Vec<_>> = HashMap::new();
    for (table, is_aggregate) in TABLES {
        for (call, meaning) in table {
            if let Some((name, parameters)) = call.split_once('(')
                && let (Some(Expr::Function(call)), Some(meaning)) =
                    (parsed(&format!("f({parameters}")), parsed(meaning))
            {
                let parameters = arguments(&call).unwrap_or_default().into_iter().cloned().collect();
                all.entry(name.into()).or_default().push(Synonym { parameters, meaning, is_aggregate });
            }
        }
    }
    all
});

fn parsed(text: &str) -> Option<Expr> {
    parse_expression(text).ok().map(|parsed| parsed.tree)
}

/// What `expr` stands for, if it is a synonym.
pub(crate) fn expand(expr: &Expr, spellings: &Spellings) -> Option<Expr> {
    let given = match expr {
        Expr::Function(given) => given,
        Expr::Lambda(lambda) => return collections::with_struct_body(lambda, spellings),
        Expr::Extract { field, expr, .. } => return part(field.to_string().trim_matches('\''), expr),
        Expr::RLike { negated, expr, pattern, .. } => {
            return Some(substitute(
                parsed(if *negated { "NOT regexp_like(a, b)" } else { "regexp_like(a, b)" })?,
                &[expr, pattern],
            ));
        }
        _ => return None,
    };
    let (name, values) = (given.name.to_string(), arguments(given)?);
    if let Some(meaning) = ordered::expand(&name, given, &values) {
        return Some(meaning);
    }
    let with_unit = |name, unit: &Ident| {
        Some(call(name, vec![text(unit.value.clone()), values[1].clone(), values[2].clone()]))
    };
    match (name.as_str(), &values[..]) {
        ("date_part" | "datepart", [Expr::Value(field), value]) => {
            return part(&field.value.clone().into_string()?, value);
        }
        ("date_part" | "datepart", [field, _]) if *unchecked(field) == Expr::value(Value::Null) => {
            return parsed("NULL::double");
        }
        ("timestampadd" | "dateadd" | "date_add", [Expr::Identifier(unit), _, _]) => {
            return with_unit("timestampadd", unit);
        }
        ("timestampdiff" | "datediff" | "date_diff", [Expr::Identifier(unit), _, _]) => {
            return with_unit("timestampdiff", unit);
        }
        ("schema_of_variant_agg", [value]) => {
            let Expr::Function(set) =
                call("collect_set", vec![call("weir_variant_schema", vec![(*value).clone()])])
            else {
                return None;
            };
            return Some(call("weir_merged_schemas", vec![Expr::Function(with_clauses(set, given))]));
        }
        ("map", _) if values.len() % 2 == 0 && !values.is_empty() => {
            let [keys, values] = [0, 1].map(|first| {
                call("make_array", values.iter().skip(first).step_by(2).copied().cloned().collect())
            });
            return Some(call("map_from_arrays", vec![keys, values]));
        }
        ("decode", [value, rest @ ..]) if rest.len() >= 2 => {
            let (pairs, default) = rest.as_chunks::<2>();
            let branch = |[search, result]: &[&Expr; 2]| CaseWhen {
                condition: Expr::IsNotDistinctFrom(Box::new((*value).clone()), Box::new((*search).clone())),
                result: (*result).clone(),
            };
            let Expr::Case { case_token, end_token, .. } = parsed("CASE WHEN a THEN b END")? else {
                return None;
            };
            // Spark's null is a string, which the other results are widened with.
            let else_result =
                default.first().map(|it| (*it).clone()).or_else(|| parsed("NULL::string")).map(Box::new);
            // The value is repeated for each branch, so it may not be a `decode` itself, or nested calls
            // would grow exponentially.
            let is_plain = visit_expressions(*value, |it| {
                if matches!(it, Expr::Case { .. }) {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            });
            return is_plain.is_continue().then(|| Expr::Case {
                case_token,
                end_token,
                operand: None,
                conditions: pairs.iter().map(branch).collect(),
                else_result,
            });
        }
        _ if let Some(meaning) = collections::expand(&name, &values, spellings) => return Some(meaning),
        _ => {}
    }
    let fits = |it: &&Synonym| {
        it.parameters.len() == values.len()
            && it
                .parameters
                .iter()
                .zip(&values)
                .all(|(own, given)| matches!(own, Expr::Identifier(_)) || own == *given)
    };
    let synonym = BY_NAME.get(&name)?.iter().find(fits)?;
    match substitute(synonym.meaning.clone(), &values) {
        Expr::Function(meant) if synonym.is_aggregate => Some(Expr::Function(with_clauses(meant, given))),
        meant => Some(meant),
    }
}

fn part(name: &str, value: &Expr) -> Option<Expr> {
    let (meaning, _) =
        PARTS.iter().find(|(_, names)| names.split(' ').any(|it| it.eq_ignore_ascii_case(name)))?;
    Some(substitute(parsed(meaning)?, &[value]))
}

fn with_clauses(mut meant: Function, given: &Function) -> Function {
    if let (FunctionArguments::List(own), FunctionArguments::List(list)) = (&mut meant.args, &given.args) {
        own.duplicate_treatment = list.duplicate_treatment;
    }
    let both = |left, right| Box::new(Expr::BinaryOp { left, op: BinaryOperator::And, right });
    Function {
        filter: meant.filter.take().into_iter().chain(given.filter.clone()).reduce(both),
        null_treatment: meant.null_treatment.or(given.null_treatment),
        over: given.over.clone(),
        within_group: given.within_group.clone(),
        ..meant
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_entry_parses() {
        let entries = || TABLES.iter().flat_map(|it| it.0);
        let all = entries().map(|it| it.1).chain(PARTS.iter().map(|it| it.0));
        assert_eq!(all.filter(|meaning| parsed(meaning).is_none()).collect::<Vec<_>>(), [""; 0]);
        assert_eq!(BY_NAME.values().flatten().count(), entries().count());
    }
}
