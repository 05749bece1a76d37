//! The functions that take variants, and `to_variant_object`.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int32Array, StringViewArray, StructArray};
use arrow::datatypes::{DataType, Field, Fields};
use datafusion_common::{Result, exec_datafusion_err, exec_err, plan_err};
use datafusion_expr::{ScalarFunctionArgs, ScalarUDF};
use weir_delta::{is_variant, variant_type};

use crate::cast::Caster;
use crate::collections::lists::Lists;
use crate::collections::types::{is_text, list_of};
use crate::json::{Step, colon_steps};
use crate::records::parse_schema;
use crate::rows::Memo;
use crate::udf::{arrays, public_udf, scalar_udf, zone_of};
use crate::variant::{Content, Node, Schema, Variants, check_source, check_target, nodes_of, of_values};

pub(crate) fn all() -> Vec<Arc<ScalarUDF>> {
    vec![
        getter("variant_get", true),
        getter("try_variant_get", false),
        to_object(),
        colon_path(),
        of_variant("is_variant_null", DataType::Boolean, |nodes| {
            Ok(Arc::new(nodes.iter().map(|it| Some(it.is_some_and(Node::is_null))).collect::<BooleanArray>()))
        }),
        of_variant("schema_of_variant", DataType::Utf8View, |nodes| schemas(nodes, |it| Ok(it.to_string()))),
        // `schema_of_variant_agg` merges the set of these.
        of_variant("weir_variant_schema", DataType::Utf8View, |nodes| {
            schemas(nodes, |it| serde_json::to_string(&it).map_err(|error| exec_datafusion_err!("{error}")))
        }),
        merged_schemas(),
        of_variant("weir_variant_explode", list_of(DataType::Struct(member_fields())), members),
    ]
}

fn is_taken(kind: &DataType) -> bool {
    is_variant(kind) || kind.is_null()
}

fn of_variant(
    name: &'static str,
    result: DataType,
    kernel: fn(&[Option<Node>]) -> Result<ArrayRef>,
) -> Arc<ScalarUDF> {
    let typing = move |given: &[DataType]| {
        matches!(given, [it] if is_taken(it)).then(|| (vec![variant_type()], result.clone()))
    };
    public_udf(name, typing, move |call| Ok(kernel(&nodes_of(&arrays(&call)?[0]))?.into())).build()
}

fn to_object() -> Arc<ScalarUDF> {
    let typing = |given: &[DataType]| {
        matches!(given, [it] if it.is_nested() && !is_variant(it)).then(|| (given.to_vec(), variant_type()))
    };
    public_udf("to_variant_object", typing, |call| Ok(of_values(&arrays(&call)?[0], true)?.into()))
        .refined(|given, _| check_source(&given[0], true).map(|()| None))
        .build()
}

fn getter(name: &'static str, is_strict: bool) -> Arc<ScalarUDF> {
    let typing = |given: &[DataType]| {
        let fits = matches!(given, [value, texts @ ..] if is_taken(value) && (1..=2).contains(&texts.len()) && texts.iter().all(is_text));
        fits.then(|| ([&[variant_type(), DataType::Utf8View], &given[2..]].concat(), variant_type()))
    };
    public_udf(name, typing, move |call| Ok(get(&call, dollar_steps, is_strict)?.into()))
        .refined(|_, constants| match constants.get(2).map(|it| it.and_then(|it| it.try_as_str()?)) {
            None => Ok(None),
            Some(Some(text)) => parse_schema(text).and_then(|kind| check_target(&kind).map(|()| Some(kind))),
            Some(None) => plan_err!("the type must be a string literal"),
        })
        .build()
}

/// `value:a.b[0]`. Unlike in a string of JSON, a key's letter case counts.
fn colon_path() -> Arc<ScalarUDF> {
    let typing = |given: &[DataType]| {
        matches!(given, [it, _] if is_variant(it))
            .then(|| (vec![variant_type(), DataType::Utf8View], variant_type()))
    };
    scalar_udf("weir_variant_path", typing, |call| Ok(get(&call, colon_steps, true)?.into()))
}

fn get(call: &ScalarFunctionArgs, parse: fn(&str) -> Result<Vec<Step>>, is_strict: bool) -> Result<ArrayRef> {
    let (variants, paths) =
        (call.args[0].to_array(call.number_rows)?, call.args[1].to_array(call.number_rows)?);
    let (mut memo, mut found) = (Memo::default(), Vec::new());
    for (mut node, path) in nodes_of(&variants).into_iter().zip(paths.as_string_view()) {
        let Some(path) = path else {
            found.push(None);
            continue;
        };
        for step in memo.get(path, parse)? {
            node = match (node.map(Node::content).transpose()?, step) {
                (_, Step::Every) => {
                    return exec_err!("a path into a VARIANT takes no [*]; use variant_explode");
                }
                (Some(Content::Object(members)), Step::Key(key) | Step::Name(key)) => members.get(key)?,
                (Some(Content::Array(items)), Step::Index(at)) => items.at(*at)?,
                _ => None,
            };
        }
        found.push(node);
    }
    Caster { zone: zone_of(call)?, is_strict }.variants(&found, call.return_type())
}

/// A path such as `$.a['b c'][0]`.
fn dollar_steps(path: &str) -> Result<Vec<Step>> {
    let parse = || {
        let (mut rest, mut steps) = (path.strip_prefix('$')?, Vec::new());
        while !rest.is_empty() {
            let quote =
                rest.strip_prefix('[').and_then(|it| it.chars().next()).filter(|it| ['\'', '"'].contains(it));
            let step;
            (step, rest) = if let Some(quote) = quote {
                let (key, after) = rest[2..].split_once(quote)?;
                (Step::Key(key.into()), after.strip_prefix(']')?)
            } else if let Some(after) = rest.strip_prefix('[') {
                let (digits, after) =
                    after.split_once(']').filter(|it| it.0.bytes().all(|it| it.is_ascii_digit()))?;
                (Step::Index(digits.parse().ok()?), after)
            } else {
                let after = rest.strip_prefix('.')?;
                let (key, after) = after.split_at(after.find(['.', '[']).unwrap_or(after.len()));
                (Step::Key(Some(key).filter(|it| !it.is_empty())?.into()), after)
            };
            steps.push(step);
        }
        Some(steps)
    };
    parse().ok_or_else(|| {
        exec_datafusion_err!("'{path:.200}' is not a path into a VARIANT, such as $.a['b'][0]")
    })
}

fn schemas(nodes: &[Option<Node>], text: fn(Schema) -> Result<String>) -> Result<ArrayRef> {
    let texts = nodes.iter().map(|node| node.map(|it| Schema::of(it).and_then(text)).transpose());
    Ok(Arc::new(texts.collect::<Result<StringViewArray>>()?))
}

fn merged_schemas() -> Arc<ScalarUDF> {
    let typing = |given: &[DataType]| {
        (given.len() == 1).then(|| (vec![list_of(DataType::Utf8View)], DataType::Utf8View))
    };
    scalar_udf("weir_merged_schemas", typing, |call| {
        let (sets, mut merged) = (Lists::of(&arrays(&call)?[0])?, Vec::new());
        for span in sets.spans() {
            let mut all = Schema::Void;
            for text in span.unwrap_or_default().map(|at| sets.values.as_string_view().value(at)) {
                let read = serde_json::from_str(text)
                    .or_else(|_| exec_err!("a VARIANT is nested too deeply for schema_of_variant_agg"));
                all = all.merged(read?);
            }
            merged.push(all.to_string());
        }
        Ok((Arc::new(StringViewArray::from(merged)) as ArrayRef).into())
    })
}

fn member_fields() -> Fields {
    let fields = [("pos", DataType::Int32), ("key", DataType::Utf8View), ("value", variant_type())];
    fields.into_iter().map(|(name, kind)| Field::new(name, kind, true)).collect()
}

/// The rows of `variant_explode`, as an array for each variant.
fn members(nodes: &[Option<Node>]) -> Result<ArrayRef> {
    let (mut keys, mut values, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
    for node in nodes {
        let own = match node.map(Node::content).transpose()? {
            Some(Content::Object(members)) => {
                members.entries()?.into_iter().map(|(key, it)| (Some(key), it)).collect()
            }
            Some(Content::Array(items)) => items.values()?.into_iter().map(|it| (None, it)).collect(),
            _ => Vec::new(),
        };
        lengths.push(own.len());
        keys.extend(own.iter().map(|it| it.0));
        values.extend(own.iter().map(|it| Some(it.1)));
    }
    let positions = Int32Array::from_iter_values(lengths.iter().flat_map(|count| 0..*count as i32));
    let columns: Vec<ArrayRef> =
        vec![Arc::new(positions), Arc::new(StringViewArray::from(keys)), Variants::of(&values)?];
    let rows = Arc::new(StructArray::try_new(member_fields(), columns, None)?);
    Lists::new(lengths, rows, None)?.finish(&list_of(DataType::Struct(member_fields())))
}
