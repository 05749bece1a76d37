//! The SQL that a table's constraints and generated columns may use. Spark evaluates their text on every
//! write, and refuses a table with one that it cannot read, so whatever only DataFusion has is kept out.

mod operands;

use std::ops::ControlFlow;

use datafusion_common::{Result, plan_err};
use datafusion_sql::sqlparser::ast::*;
use datafusion_sql::sqlparser::tokenizer::Token;

pub use self::operands::check_portable_operands;
use crate::syntax::arguments;

/// Weir's functions that Delta on Spark takes in a generated column.
const IN_GENERATED: &str = "abs acos acosh add_months array array_contains array_distinct array_except \
    array_intersect array_join array_max array_min array_position array_remove array_repeat array_sort \
    array_union arrays_overlap arrays_zip ascii asin asinh assert_true atan atan2 atanh base64 bigint bin \
    bit_count bit_length boolean cardinality cbrt ceil ceiling char char_length character_length chr \
    coalesce concat concat_ws cos cosh cot crc32 date date_add date_diff date_format date_part date_sub \
    date_trunc dateadd datediff datepart day dayofmonth dayofweek dayofyear degrees double element_at elt \
    exp expm1 factorial find_in_set flatten float floor format_string from_unixtime from_utc_timestamp \
    get_json_object greatest hex hour hypot if ifnull initcap instr int isnan isnotnull isnull last_day \
    lcase least left len length levenshtein ln locate log log10 log2 lower lpad ltrim make_date \
    make_interval make_timestamp map map_entries map_from_arrays map_from_entries map_keys map_values md5 \
    minute mod month months_between named_struct nanvl negative next_day nullif nvl nvl2 octet_length \
    overlay parse_url pi pmod position pow power printf quarter radians regexp regexp_extract regexp_like \
    regexp_replace repeat replace reverse right rint rlike round rpad rtrim second sequence sha sha1 sha2 \
    shiftleft shiftright shiftrightunsigned sign signum sin sinh size slice sort_array soundex space split \
    sqrt str_to_map string struct substr substring substring_index tan tanh timestamp to_date to_json \
    to_timestamp to_timestamp_ntz to_unix_timestamp to_utc_timestamp translate trim trunc ucase unbase64 \
    unhex unix_timestamp upper weekday weekofyear xxhash64 year";

/// Those that it also takes in a constraint.
const IN_CONSTRAINTS: &str = "array_append array_compact array_prepend array_size bit_get \
    bitmap_bit_position bitmap_bucket_number bitmap_count btrim contains csc current_date current_timestamp \
    current_timezone date_from_unix_date dayname endswith equal_null get getbit is_valid_utf8 luhn_check \
    make_dt_interval make_valid_utf8 map_contains_key monthname now nullifzero quote raise_error \
    regexp_count regexp_extract_all regexp_instr regexp_substr sec split_part startswith timestamp_micros \
    timestamp_millis timestamp_seconds to_char try_divide try_element_at try_parse_url try_to_date \
    try_to_timestamp try_url_decode unix_date unix_micros unix_millis unix_seconds url_decode url_encode \
    width_bucket zeroifnull";

/// What Spark's `EXTRACT` takes.
const DATE_FIELDS: &str = "year y years yr yrs yearofweek quarter qtr month mon mons months week w weeks day d \
    days dayofweek dow dayofweek_iso dow_iso doy hour h hours hr hrs minute m min mins minutes second s sec \
    seconds secs";

/// `sql` is a generated column's expression if `is_generated`, and else a constraint.
pub fn check_portable_sql(sql: &str, is_generated: bool) -> Result<()> {
    let place = if is_generated { "a generated column" } else { "a constraint" };
    check(sql, place, |expr| is_in_spark(expr, is_generated))
}

/// A column's default may call any function of Spark's.
pub fn check_portable_default(sql: &str) -> Result<()> {
    check(sql, "a default", |expr| match expr {
        Expr::Function(call) => {
            let name = call.name.to_string();
            weir_spark_functions::reference::declaration(&name).is_some() && is_call_in_spark(&name, call)
        }
        other => is_in_spark(other, false),
    })
}

fn check(sql: &str, place: &str, is_portable: impl Fn(&Expr) -> bool) -> Result<()> {
    let refuse = |what: &dyn std::fmt::Display| {
        plan_err!("Spark takes no {what} in {place}, and would refuse to write to a table with `{sql}`")
    };
    // By the time of parsing, `//` looks like `DIV`.
    if crate::lexer::scan(sql)?.iter().any(|it| it.token == Token::DuckIntDiv) {
        return refuse(&"//");
    }
    let foreign = visit_expressions(&crate::parser::parse_expression(sql)?.tree, |expr| match expr {
        _ if is_portable(expr) => ControlFlow::Continue(()),
        Expr::Function(call) => ControlFlow::Break(format!("function {}", call.name)),
        other => ControlFlow::Break(format!("`{other}`")),
    });
    foreign.break_value().map_or(Ok(()), |what| refuse(&what))
}

fn is_in_spark(expr: &Expr, is_generated: bool) -> bool {
    use BinaryOperator::*;
    match expr {
        Expr::Identifier(_)
        | Expr::CompoundIdentifier(_)
        | Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::IsTrue(_)
        | Expr::IsNotTrue(_)
        | Expr::IsFalse(_)
        | Expr::IsNotFalse(_)
        | Expr::IsUnknown(_)
        | Expr::IsNotUnknown(_)
        | Expr::IsDistinctFrom(..)
        | Expr::IsNotDistinctFrom(..)
        | Expr::InList { .. }
        | Expr::Like { any: false, .. }
        | Expr::RLike { .. }
        | Expr::Position { .. }
        | Expr::Substring { .. }
        | Expr::Trim { .. }
        | Expr::Overlay { .. }
        | Expr::Nested(_)
        | Expr::Case { .. }
        | Expr::Tuple(_)
        | Expr::Struct { .. }
        | Expr::Named { .. }
        | Expr::Interval(_) => true,
        Expr::Extract { field, .. } => is_date_field(&field.to_string()),
        Expr::Between { .. } | Expr::ILike { any: false, .. } => !is_generated,
        Expr::CompoundFieldAccess { access_chain, .. } => {
            !access_chain.iter().any(|it| matches!(it, AccessExpr::Subscript(Subscript::Slice { .. })))
        }
        Expr::BinaryOp { op, .. } => matches!(
            op,
            Plus | Minus
                | Multiply
                | Divide
                | Modulo
                | DuckIntegerDivide
                | MyIntegerDivide
                | StringConcat
                | Gt
                | Lt
                | GtEq
                | LtEq
                | Spaceship
                | Eq
                | NotEq
                | And
                | Or
                | BitwiseOr
                | BitwiseAnd
                | BitwiseXor
                | PGBitwiseShiftLeft
                | PGBitwiseShiftRight
        ),
        Expr::UnaryOp { op, .. } => {
            matches!(
                op,
                UnaryOperator::Plus | UnaryOperator::Minus | UnaryOperator::Not | UnaryOperator::BitwiseNot
            )
        }
        Expr::Cast { kind, data_type, .. } => *kind != CastKind::SafeCast && is_type_in_spark(data_type),
        Expr::TypedString(it) => {
            matches!(
                it.data_type,
                DataType::Date | DataType::Timestamp(None, TimezoneInfo::None) | DataType::TimestampNtz(None)
            )
        }
        Expr::Value(it) => matches!(
            it.value,
            Value::Number(..)
                | Value::SingleQuotedString(_)
                | Value::HexStringLiteral(_)
                | Value::Boolean(_)
                | Value::Null
        ),
        Expr::Function(call) => {
            let name = call.name.to_string();
            let is_listed = |list: &str| list.split(' ').any(|it| it == name);
            (is_listed(IN_GENERATED) || (!is_generated && is_listed(IN_CONSTRAINTS)))
                && is_call_in_spark(&name, call)
        }
        _ => false,
    }
}

/// DataFusion's functions take some arguments that Spark's of the same name do not.
fn is_call_in_spark(name: &str, call: &Function) -> bool {
    let is_plain = call.filter.is_none()
        && call.over.is_none()
        && call.null_treatment.is_none()
        && call.within_group.is_empty()
        && !matches!(&call.args, FunctionArguments::List(it) if it.duplicate_treatment.is_some() || !it.clauses.is_empty());
    let text = |expr: &Expr| if let Expr::Value(it) = expr { it.value.clone().into_string() } else { None };
    let has_column = |expr: &Expr| {
        let is_column = |it: &Expr| matches!(it, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
        visit_expressions(expr, |it| {
            if is_column(it) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })
        .is_break()
    };
    is_plain
        && match (name, &arguments(call).unwrap_or_default()[..]) {
            ("round" | "sort_array", [_, option]) => !has_column(option),
            ("date_part" | "datepart", [field, _]) => text(field).is_some_and(|it| is_date_field(&it)),
            ("regexp_replace", [_, _, _, position]) => text(position).is_none() && !has_column(position),
            ("array_sort", [_, _, ..]) | ("regexp_like" | "array_position", [_, _, _, ..]) => false,
            ("to_timestamp" | "to_date" | "to_timestamp_ntz", [_, _, _, ..]) => false,
            _ => true,
        }
}

fn is_date_field(name: &str) -> bool {
    DATE_FIELDS.split(' ').any(|it| it.eq_ignore_ascii_case(name))
}

fn is_type_in_spark(kind: &DataType) -> bool {
    use DataType::*;
    match kind {
        Boolean | TinyInt(None) | SmallInt(None) | Int(None) | Integer(None) | BigInt(None) | Real => true,
        Float(ExactNumberInfo::None) | Double(ExactNumberInfo::None) | Decimal(_) | Dec(_) | Numeric(_) => {
            true
        }
        String(None) | Varchar(Some(_)) | Char(Some(_)) | Character(Some(_)) | Binary(None) => true,
        Date | Timestamp(None, TimezoneInfo::None) | TimestampNtz(None) => true,
        Array(ArrayElemTypeDef::AngleBracket(element)) => is_type_in_spark(element),
        Struct(fields, _) => fields.iter().all(|field| is_type_in_spark(&field.field_type)),
        Custom(name, _) => ["byte", "short", "long", "timestamp_ltz"].contains(&&*name.to_string()),
        _ => false,
    }
}

/// Whether Weir is known to give `sql` the very type that Spark does. A function's integer may be wider
/// here, and so may a computed decimal, while Spark makes a `DOUBLE` of most computed `FLOAT`s.
pub fn has_exact_type(sql: &str, kind: &arrow::datatypes::DataType) -> Result<bool> {
    let mut expr = crate::parser::parse_expression(sql)?.tree;
    while let Expr::Nested(inner) = expr {
        expr = *inner;
    }
    let is_plain = |expr: &Expr| {
        matches!(
            expr,
            Expr::Identifier(_)
                | Expr::CompoundIdentifier(_)
                | Expr::Value(_)
                | Expr::Nested(_)
                | Expr::BinaryOp {
                    op: BinaryOperator::Plus
                        | BinaryOperator::Minus
                        | BinaryOperator::Multiply
                        | BinaryOperator::Modulo,
                    ..
                }
        )
    };
    let is_arithmetic = visit_expressions(&expr, |it| {
        if is_plain(it) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    Ok(match expr {
        Expr::Cast { .. } | Expr::Identifier(_) | Expr::CompoundIdentifier(_) => true,
        _ if kind.is_decimal() || *kind == arrow::datatypes::DataType::Float32 => false,
        Expr::Value(_) => !kind.is_integer(),
        _ => is_arithmetic.is_continue() || !kind.is_integer() || *kind == arrow::datatypes::DataType::Int32,
    })
}
