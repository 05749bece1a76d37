//! Spark's functions on JSON text.

mod infer;
mod paths;
mod read;
mod tree;
mod variants;
mod write;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, ListBuilder, StringViewBuilder, StructArray};
use arrow::datatypes::{DataType, Field};
use datafusion_common::exec_err;
use datafusion_expr::ScalarUDF;

pub(crate) use self::paths::{Step, colon_steps};
pub use self::tree::Json;
use self::tree::Syntax;
pub use self::variants::of_json as variants_of_json;
pub(crate) use self::write::json_texts;
use crate::collections::types::{is_text, list_of};
use crate::records::{parse_schema, reader_udf, writer_udf};
use crate::rows::ArgType::Text;
use crate::rows::{Memo, row_udf_with_state};
use crate::udf::{arrays, scalar_udf};

pub(crate) fn all() -> Vec<Arc<ScalarUDF>> {
    vec![
        row_udf_with_state("get_json_object", &[Text, Text], 0, |row, memo: &mut Memo<_>| {
            let steps = memo.get(row.text(1), |path| Ok(paths::spark_steps(path)))?;
            Ok(steps.as_ref().and_then(|steps| paths::spark_extract(&lenient(row.text(0))?, steps)))
        }),
        row_udf_with_state("weir_json_path", &[Text, Text], 0, |row, memo: &mut Memo<_>| {
            let steps = memo.get(row.text(1), paths::colon_steps)?;
            Ok(lenient(row.text(0)).and_then(|json| paths::colon_extract(&json, steps)))
        }),
        inspecting("json_array_length", DataType::Int32, |all| {
            let length =
                |json| if let Some(Json::Array(items)) = json { Some(items.len() as i32) } else { None };
            Arc::new(all.map(length).collect::<Int32Array>())
        }),
        inspecting("json_object_keys", list_of(DataType::Utf8View), |all| {
            let mut lists = ListBuilder::new(StringViewBuilder::new());
            for json in all {
                match json {
                    Some(Json::Object(members)) => lists.append_value(members.iter().map(|it| Some(&it.0))),
                    _ => lists.append_null(),
                }
            }
            Arc::new(lists.finish())
        }),
        json_tuple(),
        variants::parser("parse_json", true),
        variants::parser("try_parse_json", false),
        reader_udf("from_json", |schema| read::checked(parse_schema(schema)?), read::from_json),
        // `from_json(text, schema_of_json(sample))`, whose type is needed before constants are folded.
        reader_udf(
            "weir_from_json_like",
            |sample| read::checked(infer::usual_type(sample)?),
            read::from_json,
        ),
        writer_udf("to_json", DataType::is_nested, write::to_json),
        writer_udf("schema_of_json", DataType::is_string, infer::schema_of_json),
    ]
}

fn lenient(text: &str) -> Option<Json<'_>> {
    Json::parse(text, Syntax::FOR_PATHS)
}

/// A function of one text, which its kernel gets parsed.
fn inspecting(
    name: &'static str,
    result: DataType,
    kernel: fn(&mut dyn Iterator<Item = Option<Json>>) -> ArrayRef,
) -> Arc<ScalarUDF> {
    let typing = move |given: &[DataType]| {
        matches!(given, [text] if is_text(text)).then(|| (vec![DataType::Utf8View], result.clone()))
    };
    scalar_udf(name, typing, move |call| {
        Ok(kernel(&mut arrays(&call)?[0].as_string_view().iter().map(|text| lenient(text?))).into())
    })
}

/// Gives one struct, with a field for each key.
fn json_tuple() -> Arc<ScalarUDF> {
    let typing = |given: &[DataType]| {
        let fields = (1..given.len()).map(|at| Field::new(format!("c{}", at - 1), DataType::Utf8View, true));
        let is_fine = given.len() > 1 && given.iter().all(is_text);
        is_fine.then(|| (vec![DataType::Utf8View; given.len()], DataType::Struct(fields.collect())))
    };
    scalar_udf("json_tuple", typing, |call| {
        let DataType::Struct(fields) = call.return_type() else {
            return exec_err!("json_tuple gives a struct");
        };
        let columns = arrays(&call)?;
        let mut outputs: Vec<_> = columns[1..]
            .iter()
            .map(|keys| (keys.as_string_view().iter(), StringViewBuilder::new()))
            .collect();
        for text in columns[0].as_string_view() {
            let json = text.and_then(lenient);
            let members = if let Some(Json::Object(members)) = &json { &members[..] } else { &[] };
            for (keys, values) in &mut outputs {
                let key = keys.next().flatten();
                let found = members.iter().rfind(|(name, value)| Some(&**name) == key && !value.is_null());
                values.append_option(found.map(|it| it.1.text()));
            }
        }
        let values = outputs.iter_mut().map(|it| Arc::new(it.1.finish()) as ArrayRef).collect();
        Ok((Arc::new(StructArray::try_new(fields.clone(), values, None)?) as ArrayRef).into())
    })
}
