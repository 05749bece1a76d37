//! The map of options that the functions on JSON and CSV take.

use std::collections::BTreeMap;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion_common::{Result, exec_err, not_impl_err};
use datafusion_expr::{ColumnarValue, ScalarFunctionArgs};
use weir_delta::Zone;

use crate::collections::types::{is_text, key_and_value_of};
use crate::udf::zone_of;

/// A kernel takes out those that it knows, and `finish` refuses the rest.
pub(crate) struct Options {
    /// Each option as written, and its value, by its name in lower case.
    given: BTreeMap<String, (String, String)>,
    pub(super) zone: Zone,
}

impl Options {
    /// Whether a call may end in such arguments.
    pub(super) fn fit(rest: &[DataType]) -> bool {
        let is_map = |kind| key_and_value_of(kind).is_some_and(|(key, value)| is_text(key) && is_text(value));
        rest.len() <= 1 && rest.iter().all(is_map)
    }

    pub(crate) fn of_pairs(pairs: &[(String, String)], zone: Zone) -> Self {
        Self { given: pairs.iter().map(|pair| (pair.0.to_lowercase(), pair.clone())).collect(), zone }
    }

    pub(super) fn of(call: &ScalarFunctionArgs, argument: usize) -> Result<Self> {
        let mut options = Self { given: BTreeMap::new(), zone: zone_of(call)? };
        let maps = match call.args.get(argument) {
            Some(ColumnarValue::Scalar(map)) => map.to_array()?,
            Some(ColumnarValue::Array(maps)) if !maps.is_empty() => maps.clone(),
            _ => return Ok(options),
        };
        let entries = maps.as_map().value(0);
        if maps.null_count() > 0 || maps.as_map().iter().flatten().any(|it| it != entries) {
            return exec_err!("the options must be a constant map");
        }
        let (names, values) =
            (cast(entries.column(0), &DataType::Utf8)?, cast(entries.column(1), &DataType::Utf8)?);
        for pair in names.as_string::<i32>().iter().zip(values.as_string::<i32>()) {
            let (Some(name), Some(value)) = pair else { return exec_err!("an option cannot be null") };
            options.given.insert(name.to_lowercase(), (name.into(), value.into()));
        }
        Ok(options)
    }

    pub(crate) fn text(&mut self, name: &str) -> Option<String> {
        self.given.remove(&name.to_lowercase()).map(|it| it.1)
    }

    pub(crate) fn flag(&mut self, name: &str, default: bool) -> Result<bool> {
        match self.text(name).map(|it| it.to_lowercase().parse()) {
            None => Ok(default),
            Some(Ok(value)) => Ok(value),
            Some(Err(_)) => exec_err!("the option {name} must be true or false"),
        }
    }

    /// Whether a malformed record is an error.
    pub(crate) fn fails_fast(&mut self) -> Result<bool> {
        match self.text("mode").map(|it| it.to_uppercase()).as_deref() {
            None | Some("PERMISSIVE") => Ok(false),
            Some("FAILFAST") => Ok(true),
            Some(other) => exec_err!("the mode must be PERMISSIVE or FAILFAST, and is {other}"),
        }
    }

    /// The position of the field that gets the text of a malformed record.
    pub(crate) fn corrupt_field(&mut self, kind: &DataType) -> Result<Option<usize>> {
        let name = self.text("columnNameOfCorruptRecord").unwrap_or_else(|| "_corrupt_record".into());
        let DataType::Struct(fields) = kind else { return Ok(None) };
        match fields.find(&name) {
            Some((_, field)) if !field.data_type().is_string() => {
                exec_err!("the field {name} must be a STRING")
            }
            found => Ok(found.map(|it| it.0)),
        }
    }

    pub(crate) fn finish(self) -> Result<()> {
        self.given.values().next().map_or(Ok(()), |(name, _)| not_impl_err!("the option {name}"))
    }
}
