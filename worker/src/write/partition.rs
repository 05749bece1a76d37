//! A table partition's values as the log spells them, and the folder that its files go in.

use std::collections::BTreeMap;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use arrow::util::display::array_value_to_string;
use datafusion::common::{Result, exec_datafusion_err};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use weir_delta::{Layout, Mapping};

const UNSAFE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// Readers take values from the log, so a folder's name may be cut to fit the file system.
const MAX_FOLDER_BYTES: usize = 200;

/// The partition of the first row of `batch`: its values, and its folder as a path in the log.
pub(super) fn partition_of(
    layout: &Layout,
    batch: &RecordBatch,
) -> Result<(BTreeMap<String, Option<String>>, String)> {
    let (mut values, mut path) = (BTreeMap::new(), String::new());
    for &at in &layout.partitions {
        let name = layout.columns[at].physical_name(layout.mapping);
        let value =
            text_of(batch.column(at)).map_err(|error| error.context(format!("partition column {name}")))?;
        if layout.mapping == Mapping::None {
            let shown = value.as_deref().unwrap_or("__HIVE_DEFAULT_PARTITION__");
            let mut folder =
                format!("{}={}", utf8_percent_encode(name, UNSAFE), utf8_percent_encode(shown, UNSAFE));
            folder.truncate(MAX_FOLDER_BYTES);
            path += &(folder.replace('%', "%25") + "/");
        }
        values.insert(name.to_owned(), value);
    }
    Ok((values, path))
}

fn text_of(column: &dyn Array) -> Result<Option<String>> {
    if column.is_null(0) {
        return Ok(None);
    }
    let text = match column.data_type() {
        DataType::Timestamp(_, zone) => {
            let micros = column.as_primitive::<TimestampMicrosecondType>().value(0);
            let moment = chrono::DateTime::from_timestamp_micros(micros)
                .filter(|it| (0..=9999).contains(&chrono::Datelike::year(it)));
            let moment =
                moment.ok_or_else(|| exec_datafusion_err!("a timestamp is outside the years 0 to 9999"))?;
            moment
                .format(if zone.is_some() { "%Y-%m-%dT%H:%M:%S%.6fZ" } else { "%Y-%m-%d %H:%M:%S%.6f" })
                .to_string()
        }
        DataType::Binary => String::from_utf8(column.as_binary::<i32>().value(0).into())
            .map_err(|_| exec_datafusion_err!("a binary partition value must be UTF-8"))?,
        kind if kind.is_floating() => array_value_to_string(column, 0)?.replace("inf", "Infinity"),
        _ => array_value_to_string(column, 0)?,
    };
    Ok((!text.is_empty()).then_some(text))
}
