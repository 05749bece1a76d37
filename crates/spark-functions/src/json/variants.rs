//! Makes variants of JSON.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;
use datafusion_common::{Result, exec_err};
use datafusion_expr::ScalarUDF;
use parquet_variant::{ObjectFieldBuilder, Variant, VariantBuilderExt};
use weir_delta::variant_type;
use weir_error::ErrorClass;

use super::tree::{Json, Syntax};
use crate::collections::types::is_text;
use crate::udf::{arrays, public_udf};
use crate::variant::{Variants, check_keys, decimal, integer};

const MAX_DIGITS: usize = 38;

pub(super) fn parser(name: &'static str, is_strict: bool) -> Arc<ScalarUDF> {
    let typing = |given: &[DataType]| {
        matches!(given, [it] if is_text(it)).then(|| (vec![DataType::Utf8View], variant_type()))
    };
    let body = move |call| {
        let texts = &arrays(&call)?[0];
        let texts = texts.as_string_view();
        let documents: Vec<_> = texts.iter().map(|text| Json::parse(text?, Syntax::STRICT)).collect();
        if let Some((Some(text), _)) =
            texts.iter().zip(&documents).find(|it| is_strict && it.0.is_some() && it.1.is_none())
        {
            return exec_err!("'{text:.200}' is not JSON; try_parse_json gives null for it");
        }
        let documents: Vec<_> = documents.iter().map(Option::as_ref).collect();
        Ok(of_json(&documents, is_strict)?.into())
    };
    public_udf(name, typing, body).build()
}

/// A value that no variant can hold is null, unless `is_strict`.
pub fn of_json(values: &[Option<&Json>], is_strict: bool) -> Result<ArrayRef> {
    let mut column = Variants::new();
    for json in values {
        match json.map(|json| column.push_built(|out| append_json(json, out))) {
            Some(Ok(())) => {}
            Some(Err(error)) if is_strict || ErrorClass::of(&error) == ErrorClass::Exhausted => {
                return Err(error);
            }
            _ => column.push(None)?,
        }
    }
    column.finish()
}

fn append_json(json: &Json, out: &mut impl VariantBuilderExt) -> Result<()> {
    match json {
        Json::Null => out.append_value(Variant::Null),
        Json::Boolean(truth) => out.append_value(*truth),
        Json::Integer(digits) | Json::Float(digits) => out.append_value(number(digits)?),
        Json::Text(text) => out.append_value(&**text),
        Json::Array(items) => {
            let mut list = out.try_new_list()?;
            items.iter().try_for_each(|item| append_json(item, &mut list))?;
            list.finish();
        }
        Json::Object(members) => {
            check_keys(members.iter().map(|it| &*it.0))?;
            let mut object = out.try_new_object()?;
            for (key, value) in members {
                append_json(value, &mut ObjectFieldBuilder::new(key, &mut object))?;
            }
            object.finish();
        }
    }
    Ok(())
}

/// As in Spark: an integer if it fits, else a decimal if it has no exponent and fits, else a double.
fn number(text: &str) -> Result<Variant<'static, 'static>> {
    if let Ok(value) = text.parse() {
        return Ok(integer(value));
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    match format!("{whole}{fraction}").parse::<i128>() {
        Ok(units) if fraction.len() <= MAX_DIGITS && units.unsigned_abs() < 10u128.pow(MAX_DIGITS as u32) => {
            decimal(units, fraction.len() as u8)
        }
        _ => text.parse().map(Variant::Double).or_else(|_| exec_err!("{text:.100} is no number")),
    }
}
