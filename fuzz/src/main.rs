//! Feeds libFuzzer's inputs to the parser that `WEIR_FUZZ` names. An error is fine; a panic, a hang or a value
//! that does not read back is not. `scripts/fuzz` builds and runs it.
//!
//! For a function, the first line of an input is the text, and the rest is the pattern or the path.

#![no_main]

use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, TimeUnit};
use datafusion_common::config::ConfigOptions;
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::type_coercion::functions::fields_with_udf;
use datafusion_expr::{ReturnFieldArgs, ScalarFunctionArgs};
use weir_spark_functions::intervals::{CALENDAR, DAY_TIME, YEAR_MONTH};
use weir_spark_sql::{DoubleQuotes, TextChange, Variables, parse, statements_of, substitute};

const ZONE: &str = "America/New_York";

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("WEIR_FUZZ").unwrap_or_default());
static OPTIONS: LazyLock<Arc<ConfigOptions>> = LazyLock::new(|| {
    let mut options = ConfigOptions::new();
    options.execution.time_zone = Some(ZONE.into());
    Arc::new(options)
});

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (text, pattern) = input.split_once('\n').unwrap_or((input, ""));
    match PARSER.as_str() {
        "statements" => drop(statements(input)),
        "casts" => casts(input),
        "date-patterns" => date_patterns(text, pattern),
        "number-patterns" => number_patterns(text, pattern),
        "json-paths" => json_paths(text, pattern),
        other => unreachable!("WEIR_FUZZ names no parser: {other}"),
    }
});

fn statements(script: &str) -> Result<()> {
    let mut variables = Variables::default();
    variables.change_texts(&TextChange::Set { name: "a".into(), text: "it's".into() })?;
    variables.set_value("b", "t".into())?;
    for (_, sql) in &statements_of(script)? {
        let quotes = if sql.len() % 2 == 0 { DoubleQuotes::LikelyNames } else { DoubleQuotes::LikelyStrings };
        parse(&substitute(sql, &variables, true)?, quotes)?;
    }
    Ok(())
}

/// A value that was read has a text that reads as the same value.
fn casts(text: &str) {
    let cast = |value, kind: &DataType| call("weir_try_cast", vec![value, ScalarValue::try_from(kind)?]);
    let [local, instant] = [None, Some(ZONE.into())].map(|zone| Timestamp(TimeUnit::Microsecond, zone));
    let numbers = [Int8, Int64, Float32, Float64, Decimal128(5, 2), Decimal128(38, 10)];
    for kind in numbers.iter().chain(&[Boolean, Date32, local, CALENDAR, DAY_TIME, YEAR_MONTH]) {
        if let Ok(value) = cast(text.into(), kind) {
            let again = cast(value.clone(), &Utf8View).and_then(|text| cast(text, kind));
            assert_eq!(again.ok(), Some(value), "{text:?} as {kind}");
        }
    }
    // An hour that comes twice has one text.
    drop(cast(text.into(), &instant).and_then(|value| cast(value, &Utf8View)));
    for units in ["DAY", "HOUR TO MINUTE", "MINUTE TO SECOND", "SECOND"] {
        drop(call("weir_day_time", vec![text.into(), units.into(), true.into()]));
    }
}

fn date_patterns(text: &str, pattern: &str) {
    let read = |name| call(name, vec![text.into(), pattern.into()]);
    drop(read("weir_read_local_time"));
    let times = [-62_135_596_800_000_000, 1_709_258_709_123_456, i64::MAX / 2];
    let times = times.map(|it| ScalarValue::TimestampMicrosecond(Some(it), Some("UTC".into())));
    for time in times.into_iter().chain(read("weir_read_time")) {
        drop(call("date_format", vec![time, pattern.into()]));
    }
}

fn number_patterns(text: &str, pattern: &str) {
    drop(call("to_number", vec![text.into(), pattern.into()]));
    let decimal = ScalarValue::Decimal128(Some(text.parse::<i64>().unwrap_or(-123_456).into()), 20, 3);
    for number in [decimal, text.parse().unwrap_or(0.5f64).into(), text.parse().unwrap_or(7i64).into()] {
        drop(call("to_char", vec![number.clone(), pattern.into()]));
        drop(call("format_number", vec![number.clone(), pattern.into()]));
        drop(call("format_string", vec![pattern.into(), number, text.into()]));
    }
}

fn json_paths(json: &str, path: &str) {
    for name in ["get_json_object", "weir_json_path", "json_tuple"] {
        drop(call(name, vec![json.into(), path.into()]));
    }
    if let Ok(variant) = call("parse_json", vec![json.into()]) {
        drop(call("variant_get", vec![variant.clone(), path.into(), "string".into()]));
        drop(call("schema_of_variant", vec![variant]));
    }
    // Any bytes, as a damaged file may hold them.
    let parts = [path, json].map(|it| ScalarValue::Binary(Some(it.into())).to_array());
    if let [Ok(metadata), Ok(value)] = parts {
        let variant =
            arrow::array::StructArray::new(weir_delta::variant_fields(), vec![metadata, value], None);
        drop(call("to_json", vec![ScalarValue::Struct(variant.into())]));
    }
    drop(call("schema_of_json", vec![json.into()]));
    drop(call(
        "from_json",
        vec![json.into(), "a INT, b ARRAY<STRUCT<c: DATE, d: MAP<STRING, DOUBLE>>>".into()],
    ));
    drop(call("from_json", vec![json.into(), path.into()]));
}

fn call(name: &str, values: Vec<ScalarValue>) -> Result<ScalarValue> {
    let function = weir_spark_functions::named(name);
    assert!(function.is_ok(), "there is no function {name}");
    let function = function?;
    let given: Vec<_> = values.iter().map(|it| Arc::new(Field::new("", it.data_type(), true))).collect();
    let arg_fields = fields_with_udf(&given, &*function)?;
    let values = values.iter().zip(&arg_fields).map(|(value, field)| value.cast_to(field.data_type()));
    let values = values.collect::<Result<Vec<_>>>()?;
    let scalar_arguments: Vec<_> = values.iter().map(Some).collect();
    let return_field = function.return_field_from_args(ReturnFieldArgs {
        arg_fields: &arg_fields,
        scalar_arguments: &scalar_arguments,
    })?;
    let args = values.into_iter().map(Into::into).collect();
    let call = ScalarFunctionArgs {
        args,
        arg_fields,
        number_rows: 1,
        return_field,
        config_options: OPTIONS.clone(),
    };
    ScalarValue::try_from_array(&function.invoke_with_args(call)?.into_array(1)?, 0)
}
