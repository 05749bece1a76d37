//! Paths into structs, arrays and JSON, in the forms that DataFusion plans.

use std::ops::ControlFlow;

use datafusion_common::{Result, not_impl_err};
use datafusion_sql::sqlparser::ast::*;
use datafusion_sql::sqlparser::tokenizer::{Location, Span};

use crate::spellings::Spellings;
use crate::syntax::{Step, binary, field_of, name_from, take, text, walk};

/// The operator that follows the path on its right into a string of JSON or a variant, once it is known which.
pub(crate) const COLON: &str = "__weir_colon";

pub(super) fn normalize(expr: &mut Expr, spellings: &Spellings) -> Result<()> {
    match expr {
        Expr::CompoundFieldAccess { root, access_chain } => join_root(root, access_chain),
        // DataFusion finds a parameter only by its plain name.
        Expr::Lambda(LambdaFunction { params, body, .. }) => walk(&mut **body, |part| {
            if let Expr::CompoundFieldAccess { root, access_chain } = part {
                join_root(root, access_chain);
            }
            if let Expr::CompoundIdentifier(path) = part
                && params.iter().any(|it| it.name.value == path[0].value)
            {
                *part = field_of(name_from(&path[..1]), &path[1..]);
            }
            Ok(Step::Into)
        })?,
        Expr::JsonAccess { .. } => replace_colons(expr, spellings)?,
        Expr::Cast { data_type, .. } => spell_fields(data_type, spellings),
        _ => {}
    }
    Ok(())
}

/// Makes one name of the names that a path starts with. DataFusion takes a later one only as a string.
fn join_root(root: &mut Expr, chain: &mut Vec<AccessExpr>) {
    let name_of = |access: &AccessExpr| {
        if let AccessExpr::Dot(Expr::Identifier(name)) = access { Some(name.clone()) } else { None }
    };
    if let Expr::Identifier(first) = root {
        let path: Vec<_> = [first.clone()].into_iter().chain(chain.iter().map_while(name_of)).collect();
        chain.drain(..path.len() - 1);
        *root = name_from(&path);
    }
    for access in chain {
        if let Some(name) = name_of(access) {
            *access = AccessExpr::Dot(text(name.value));
        }
    }
}

/// From the inside out, since the keys of a path are found in the text by where its value ends.
fn replace_colons(expr: &mut Expr, spellings: &Spellings) -> Result<()> {
    let replaced = visit_expressions_mut(expr, |part| {
        let Expr::JsonAccess { value, path } = part else { return ControlFlow::Continue(()) };
        let mut place = value.span().end;
        let path =
            json_path(path, &mut place, spellings).map_or_else(ControlFlow::Break, ControlFlow::Continue)?;
        let path = Expr::Value(Value::SingleQuotedString(path).with_span(Span::new(place, place)));
        *part = Expr::Nested(binary(take(value), BinaryOperator::Custom(COLON.into()), path).into());
        ControlFlow::Continue(())
    });
    replaced.break_value().map_or(Ok(()), Err)
}

/// The name of a column that is such a path: its last key, as in Spark.
pub(super) fn last_key(expr: &Expr, spellings: &Spellings) -> Option<Ident> {
    let Expr::JsonAccess { value, path } = expr else { return None };
    let (mut place, mut last) = (value.span().end, None);
    for step in &path.path {
        match step {
            JsonPathElem::Dot { key, .. } => {
                let start = spellings.next(place, key).map_or(place, |it| *it.0);
                place = Location::new(start.line, start.column + 1);
                last = Some(Ident::with_quote_and_span('`', Span::new(start, place), key));
            }
            JsonPathElem::Bracket { key } | JsonPathElem::ColonBracket { key } => {
                if let Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(key), span }) = key {
                    last = Some(Ident::with_quote_and_span('`', *span, key.to_lowercase()));
                }
            }
        }
    }
    last
}

/// The parser keeps no place of a key. So each is the next such word from `place` on, which moves past it.
fn json_path(path: &JsonPath, place: &mut Location, spellings: &Spellings) -> Result<String> {
    let mut joined = String::new();
    for step in &path.path {
        match step {
            JsonPathElem::Dot { key, .. } => {
                let typed = spellings.next(*place, key).map_or(key, |(start, typed)| {
                    *place = Location::new(start.line, start.column + 1);
                    typed
                });
                joined += if joined.is_empty() { "" } else { "." };
                match key.chars().all(|c| c.is_alphanumeric() || c == '_') {
                    true => joined += typed,
                    false => joined += &format!("`{}`", typed.replace('`', "``")),
                }
            }
            JsonPathElem::Bracket { key: key @ (Expr::Value(_) | Expr::Wildcard(_)) }
            | JsonPathElem::ColonBracket { key: key @ (Expr::Value(_) | Expr::Wildcard(_)) } => {
                joined += &format!("[{key}]");
            }
            _ => return not_impl_err!("the JSON path {path}; use get_json_object"),
        }
    }
    Ok(joined)
}

/// The names of fields keep their letter case.
fn spell_fields(kind: &mut DataType, spellings: &Spellings) {
    match kind {
        DataType::Array(ArrayElemTypeDef::AngleBracket(element)) => spell_fields(element, spellings),
        DataType::Map(key, value) => {
            spell_fields(key, spellings);
            spell_fields(value, spellings);
        }
        DataType::Struct(fields, _) => {
            for field in fields {
                field.field_name =
                    field.field_name.take().map(|name| Ident::with_quote('`', spellings.of(&name)));
                spell_fields(&mut field.field_type, spellings);
            }
        }
        _ => {}
    }
}
