//! Writes rows as CSV or as JSON Lines.

use std::pin::Pin;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringViewArray, StructArray};
use async_compression::tokio::write::{BzEncoder, GzipEncoder, ZstdEncoder};
use datafusion_common::{Result, plan_datafusion_err, plan_err};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use weir_delta::Column;
use weir_delta::text::zone_named;
use weir_spark_functions::ValueWriter;

use crate::options::Options;
use crate::text::DELIMITERS;

/// Spark's own patterns end at milliseconds.
pub const TIME_PATTERNS: [(&str, &str); 2] = [
    ("timestampFormat", "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXXXX"),
    ("timestampNTZFormat", "yyyy-MM-dd'T'HH:mm:ss.SSSSSS"),
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CsvOutput {
    delimiter: String,
    /// Values with these are quoted too, for readers that guess the delimiter.
    other_delimiters: String,
    quote: char,
    escape: char,
    null_value: String,
    has_header: bool,
    quotes_all: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TextOutput {
    /// Nothing stands for JSON.
    csv: Option<CsvOutput>,
    compression: Compression,
    /// As `to_json` takes them.
    value_options: Vec<(String, String)>,
    zone: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Compression {
    None,
    Gzip,
    Zstd,
    Bzip2,
}

impl Default for CsvOutput {
    fn default() -> Self {
        Self {
            delimiter: ",".into(),
            other_delimiters: String::new(),
            quote: '"',
            escape: '"',
            null_value: String::new(),
            has_header: true,
            quotes_all: false,
        }
    }
}

impl CsvOutput {
    /// Adds a line. Quotes tell the empty string from NULL.
    pub fn write<'a>(&self, values: impl IntoIterator<Item = Option<&'a str>>, out: &mut String) {
        for (at, value) in values.into_iter().enumerate() {
            out.push_str(if at == 0 { "" } else { &self.delimiter });
            let is_special = |c: char| {
                c == self.quote
                    || c == '\n'
                    || c == '\r'
                    || self.delimiter.contains(c)
                    || self.other_delimiters.contains(c)
            };
            match value {
                None => out.push_str(&self.null_value),
                Some(text)
                    if self.quotes_all
                        || text.trim().is_empty()
                        || text == self.null_value
                        || text.contains(is_special) =>
                {
                    out.push(self.quote);
                    for next in text.chars() {
                        out.extend((next == self.quote || next == self.escape).then_some(self.escape));
                        out.push(next);
                    }
                    out.push(self.quote);
                }
                Some(text) => out.push_str(text),
            }
        }
        out.push('\n');
    }
}

impl TextOutput {
    /// `format` is `csv` or `json`. Without the option, the ending of `path` names the compression.
    pub fn new(format: &str, options: &mut Options, path: &str, zone: &str) -> Result<Self> {
        use Compression::*;
        let choices =
            [("none", None), ("uncompressed", None), ("gzip", Gzip), ("zstd", Zstd), ("bzip2", Bzip2)];
        let path = path.to_lowercase();
        let endings = [(".gz", Gzip), (".gzip", Gzip), (".zst", Zstd), (".zstd", Zstd), (".bz2", Bzip2)];
        let by_name = endings.into_iter().find(|it| path.ends_with(it.0)).map(|it| it.1);
        let compression = options.choice("compression", &choices)?.or(by_name).unwrap_or(None);
        let mut value_options = TIME_PATTERNS
            .map(|(name, it)| (name.into(), options.take(&[name]).unwrap_or(it.into())))
            .to_vec();
        value_options.extend(
            ["dateFormat", "timeZone"].into_iter().filter_map(|it| Some((it.into(), options.take(&[it])?))),
        );
        let skips_nulls = format == "json" && options.flag(&["ignoreNullFields"])? == Some(true);
        value_options.push(("ignoreNullFields".into(), skips_nulls.to_string()));
        let mut csv = || {
            let usual = CsvOutput::default();
            let quote = options.character("quote")?.flatten().map_or(usual.quote, char::from);
            Result::<_>::Ok(CsvOutput {
                delimiter: options.delimiter()?.unwrap_or(if path.contains(".tsv") {
                    "\t".into()
                } else {
                    usual.delimiter
                }),
                other_delimiters: DELIMITERS.concat(),
                quote,
                escape: options.character("escape")?.flatten().map_or(quote, char::from),
                null_value: options.take(&["null_value", "null", "nullstr"]).unwrap_or_default(),
                has_header: options.flag(&["header"])?.unwrap_or(true),
                quotes_all: options.flag(&["quoteAll"])?.unwrap_or(false),
            })
        };
        let output = Self {
            csv: (format == "csv").then(&mut csv).transpose()?,
            compression,
            value_options,
            zone: zone.into(),
        };
        if output.csv.as_ref().is_some_and(|it| {
            it.null_value.contains(&it.delimiter) || it.null_value.contains([it.quote, '\n', '\r'])
        }) {
            return plan_err!("nullValue can hold no delimiter, quote or end of a line");
        }
        output.values().map(|_| output)
    }

    pub fn check(&self, columns: &[Column]) -> Result<()> {
        match columns.iter().find(|it| self.csv.is_some() && it.kind.is("binary")) {
            Some(column) => {
                plan_err!("CSV cannot hold the bytes of {0}; write base64({0}) or hex({0})", column.name)
            }
            None => Ok(()),
        }
    }

    /// How the name of a file ends. One with Spark's escapes is named as Spark's are, which is how Weir knows them.
    pub fn ending(&self) -> String {
        let format =
            self.csv.as_ref().map_or(".json", |it| if it.escape == '\\' { "-c000.csv" } else { ".csv" });
        let compression = match self.compression {
            Compression::None => "",
            Compression::Gzip => ".gz",
            Compression::Zstd => ".zst",
            Compression::Bzip2 => ".bz2",
        };
        [format, compression].concat()
    }

    fn values(&self) -> Result<ValueWriter> {
        let zone = zone_named(&self.zone)
            .ok_or_else(|| plan_datafusion_err!("there is no time zone {}", self.zone))?;
        ValueWriter::new(&self.value_options, zone)
    }
}

/// One file.
pub struct TextWriter {
    csv: Option<CsvOutput>,
    values: ValueWriter,
    pending: String,
    sent_bytes: usize,
    sink: Pin<Box<dyn AsyncWrite + Send>>,
}

impl TextWriter {
    pub fn new<'a>(
        output: &TextOutput,
        names: impl IntoIterator<Item = &'a str>,
        sink: impl AsyncWrite + Send + 'static,
    ) -> Result<Self> {
        let mut pending = String::new();
        if let Some(csv) = output.csv.as_ref().filter(|it| it.has_header) {
            csv.write(names.into_iter().map(Some), &mut pending);
        }
        let sink: Pin<Box<dyn AsyncWrite + Send>> = match output.compression {
            Compression::None => Box::pin(sink),
            Compression::Gzip => Box::pin(GzipEncoder::new(sink)),
            Compression::Zstd => Box::pin(ZstdEncoder::new(sink)),
            Compression::Bzip2 => Box::pin(BzEncoder::new(sink)),
        };
        Ok(Self { csv: output.csv.clone(), values: output.values()?, pending, sent_bytes: 0, sink })
    }

    pub fn write(&mut self, batch: RecordBatch) -> Result<()> {
        let Some(csv) = &self.csv else {
            for object in &self.values.texts(&(Arc::new(StructArray::from(batch)) as ArrayRef))? {
                self.pending.extend([object.unwrap_or_default(), "\n"]);
            }
            return Ok(());
        };
        let columns: Vec<StringViewArray> =
            batch.columns().iter().map(|it| self.values.texts(it)).try_collect()?;
        for row in 0..batch.num_rows() {
            csv.write(columns.iter().map(|it| it.is_valid(row).then(|| it.value(row))), &mut self.pending);
        }
        Ok(())
    }

    /// The text that has been sent, and that which has not, both before compression.
    pub fn bytes(&self) -> (usize, usize) {
        (self.sent_bytes, self.pending.len())
    }

    pub async fn send(&mut self) -> Result<()> {
        let text = std::mem::take(&mut self.pending);
        self.sent_bytes += text.len();
        Ok(self.sink.write_all(text.as_bytes()).await?)
    }

    pub async fn finish(&mut self) -> Result<()> {
        self.send().await?;
        Ok(self.sink.shutdown().await?)
    }
}
