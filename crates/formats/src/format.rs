//! How to read the files of a scan. This travels to the workers within a plan.

use datafusion_common::{Result, plan_datafusion_err, plan_err};
use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use crate::options::Options;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Reading {
    #[default]
    Delta,
    /// Parquet files whose types need not be those of the table.
    Parquet,
    Text(TextFormat),
    /// One row for each piece of a file, which says what that holds.
    Survey(TextFormat),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TextFormat {
    pub(crate) syntax: Syntax,
    encoding: String,
    /// Whether a file is said to have records of several lines, so that no line is taken for the start of one.
    pub(crate) is_multiline: bool,
    pub(crate) mode: Mode,
    /// The column for what fits no other.
    pub(crate) rescued: Option<String>,
    /// The column for the text of a bad row, if the mode keeps such rows.
    pub(crate) corrupt: Option<String>,
    pub(crate) values: ValueOptions,
    /// Whether a survey of CSV looks at the values, and not only at the records.
    pub(crate) surveys_types: bool,
    /// The fields of a record, if a schema says.
    pub(crate) declared_width: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Syntax {
    Csv(CsvOptions),
    Json,
    Lines,
    WholeText,
}

/// What becomes of a bad row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Mode {
    Fail,
    Keep,
    Drop,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CsvOptions {
    pub(crate) delimiter: Option<String>,
    pub(crate) quote: Option<u8>,
    /// Without one, each file shows whether it has a backslash for it.
    pub(crate) escape: Option<u8>,
    pub(crate) comment: Option<u8>,
    pub(crate) has_header: bool,
    pub(crate) skip_rows: u64,
    pub(crate) null_value: String,
    pub(crate) trims_start: bool,
    pub(crate) trims_end: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ValueOptions {
    pub(crate) date: Option<String>,
    pub(crate) timestamp: Option<String>,
    pub(crate) local_timestamp: Option<String>,
    pub(crate) locale: Option<String>,
    pub(crate) zone: String,
}

impl TextFormat {
    pub(crate) fn new(format: &str, options: &mut Options, zone: &str) -> Result<Self> {
        let syntax = match format {
            "csv" => Syntax::Csv(CsvOptions::new(options)?),
            "json" => Syntax::Json,
            "text" if options.flag(&["wholeText"])? == Some(true) => Syntax::WholeText,
            "text" => Syntax::Lines,
            _ => return plan_err!("there is no format {format}; there are parquet, csv, json and text"),
        };
        let modes = [("FAILFAST", Mode::Fail), ("PERMISSIVE", Mode::Keep), ("DROPMALFORMED", Mode::Drop)];
        let mode = options.choice("mode", &modes)?.unwrap_or(Mode::Fail);
        let evolutions = [("none", None), ("rescue", Some("_rescued_data"))];
        let implied = options.choice("schemaEvolutionMode", &evolutions)?.flatten();
        let corrupt =
            options.take(&["columnNameOfCorruptRecord"]).unwrap_or_else(|| "_corrupt_record".into());
        options.choice("lineSep", &[("\n", ()), ("\r\n", ()), ("\r", ())])?;
        let format = Self {
            syntax,
            encoding: options.take(&["encoding", "charset"]).unwrap_or_else(|| "utf-8".into()),
            is_multiline: options.flag(&["multiLine"])?.unwrap_or(false),
            mode,
            rescued: options
                .take(&["rescuedDataColumn"])
                .or(implied.map(Into::into))
                .filter(|it| !it.is_empty()),
            corrupt: (mode == Mode::Keep).then_some(corrupt),
            values: ValueOptions {
                date: options.take(&["dateFormat"]),
                timestamp: options.take(&["timestampFormat"]),
                local_timestamp: options.take(&["timestampNTZFormat"]),
                locale: options.take(&["locale"]),
                zone: options.take(&["timeZone"]).unwrap_or_else(|| zone.into()),
            },
            surveys_types: true,
            declared_width: None,
        };
        format.encoding().map(|_| format)
    }

    pub(crate) fn encoding(&self) -> Result<&'static Encoding> {
        Encoding::for_label(self.encoding.as_bytes())
            .ok_or_else(|| plan_datafusion_err!("there is no encoding {}", self.encoding))
    }

    pub(crate) fn csv(&self) -> Option<&CsvOptions> {
        if let Syntax::Csv(options) = &self.syntax { Some(options) } else { None }
    }
}

impl CsvOptions {
    fn new(options: &mut Options) -> Result<Self> {
        let (delimiter, quote) = (options.delimiter()?, options.character("quote")?.unwrap_or(Some(b'"')));
        if delimiter.as_ref().zip(quote).is_some_and(|(text, quote)| text.as_bytes().contains(&quote)) {
            return plan_err!("delimiter cannot hold the quote");
        }
        Ok(Self {
            delimiter,
            quote,
            escape: options.character("escape")?.and_then(|it| it.or(quote)),
            comment: options.character("comment")?.flatten(),
            has_header: options.flag(&["header"])?.unwrap_or(true),
            skip_rows: options.parsed(&["skip_rows", "skip"], "a number of lines")?.unwrap_or(0),
            null_value: options.take(&["null_value"]).unwrap_or_default(),
            trims_start: options.flag(&["ignoreLeadingWhiteSpace"])?.unwrap_or(false),
            trims_end: options.flag(&["ignoreTrailingWhiteSpace"])?.unwrap_or(false),
        })
    }
}
