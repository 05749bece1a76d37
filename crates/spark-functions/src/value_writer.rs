//! Values as text for files, spelled as `to_csv` and `to_json` spell them.

use arrow::array::{ArrayRef, StringViewArray};
use datafusion_common::Result;
use weir_delta::Zone;

use crate::json::json_texts;
use crate::records::{Formats, Options};

pub struct ValueWriter {
    formats: Formats,
    skips_nulls: bool,
}

impl ValueWriter {
    /// `options` are those of `to_json`.
    pub fn new(options: &[(String, String)], zone: Zone) -> Result<Self> {
        let mut options = Options::of_pairs(options, zone);
        let formats = Formats::take_from(&mut options)?;
        let skips_nulls = options.flag("ignoreNullFields", true)?;
        options.finish().map(|()| Self { formats, skips_nulls })
    }

    /// Nested values become JSON.
    pub fn texts(&self, values: &ArrayRef) -> Result<StringViewArray> {
        match values.data_type().is_nested() {
            true => json_texts(values, &self.formats, self.skips_nulls),
            false => self.formats.write(values),
        }
    }
}
