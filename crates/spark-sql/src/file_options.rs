//! The options of plain files, where Spark's own syntax names them.

/// Spark takes the first line of a CSV file for a row, and every value for text, unless it is told otherwise.
pub fn with_spark_defaults(format: &str, options: &[(String, String)]) -> Vec<(String, String)> {
    let defaults = ["header", "inferschema"]
        .into_iter()
        .filter(|_| format == "csv")
        .map(|key| (key.into(), "false".into()));
    let all: std::collections::BTreeMap<_, _> =
        defaults.chain(options.iter().map(|(key, value)| (key.to_lowercase(), value.clone()))).collect();
    all.into_iter().collect()
}

/// Spark writes no header, puts a backslash before a quote, and leaves out the nulls of JSON.
pub(crate) fn with_spark_output_defaults(
    format: &str,
    options: Vec<(String, String)>,
) -> Vec<(String, String)> {
    let defaults: &[_] = match format {
        "csv" => &[("header", "false"), ("escape", "\\")],
        "json" => &[("ignoreNullFields", "true")],
        _ => &[],
    };
    defaults.iter().map(|&(key, value)| (key.into(), value.into())).chain(options).collect()
}
