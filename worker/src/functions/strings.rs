//! Spark's functions on strings that no library has with Spark's meaning.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewBuilder};
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::logical_expr::ScalarUDF;
use regex::Regex;

use super::{arrays, function};

pub(super) fn all() -> Vec<Arc<ScalarUDF>> {
    let typing =
        |given: &[DataType]| (given.len() == 3).then(|| (vec![DataType::Utf8View; 3], DataType::Utf8View));
    vec![function("regexp_replace", typing, |call| Ok(regexp_replace(&arrays(&call)?)?.into()))]
}

fn regexp_replace(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let [texts, patterns, replacements] = [0, 1, 2].map(|at| arguments[at].as_string_view());
    let mut results = StringViewBuilder::with_capacity(arguments[0].len());
    let mut compiled: Option<(&str, Regex, String)> = None;
    for row in itertools::izip!(texts, patterns, replacements) {
        let (Some(text), Some(pattern), Some(replacement)) = row else {
            results.append_null();
            continue;
        };
        let (_, regex, template) = match &mut compiled {
            Some(last) if last.0 == replacement && last.1.as_str() == pattern => last,
            other => {
                let regex =
                    Regex::new(pattern).map_err(|error| exec_datafusion_err!("regexp_replace: {error}"))?;
                other.insert((replacement, regex, template_of(replacement)))
            }
        };
        results.append_value(regex.replace_all(text, template.as_str()));
    }
    Ok(Arc::new(results.finish()))
}

/// Java's replacement syntax in Rust's: `$1x` is group 1 and an `x`, and a backslash quotes.
fn template_of(replacement: &str) -> String {
    let (mut template, mut chars) = (String::new(), replacement.chars().peekable());
    while let Some(next) = chars.next() {
        match (next, chars.next_if(|after| next == '\\' || (next == '$' && after.is_ascii_digit()))) {
            ('\\', Some('$')) => template.push_str("$$"),
            ('$', Some(group)) => template.extend(['$', '{', group, '}']),
            (_, quoted) => template.push(quoted.unwrap_or(next)),
        }
    }
    template
}
