//! The Bloom filters that other writers put into Parquet files.

use std::collections::HashMap;

use arrow::datatypes::{DataType, TimeUnit};
use futures::{StreamExt, stream};
use parquet::arrow::ParquetRecordBatchStreamBuilder;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::Type as Physical;
use parquet::bloom_filter::Sbbf;
use parquet::schema::types::ColumnDescriptor;
use weir_delta::{Equality, KeyValue};

use super::file::DataFile;

/// At the usual 1% of false matches, more keys than this let half of the row groups through.
const MAX_KEYS: usize = 64;
/// For all the filters of a file.
const MAX_BYTES: i64 = 16 << 20;
/// What a filter is taken to cost if the footer does not say: the most that Spark writes by default.
const USUAL_BYTES: i64 = 1 << 20;
const CONCURRENT_READS: usize = 8;

/// By row group and leaf column.
#[derive(Default)]
pub(super) struct BloomFilters(HashMap<(usize, usize), Sbbf>);

impl BloomFilters {
    /// Whether the keys are few, and are the very values that a file holds as `stored`.
    pub(super) fn can_answer(equality: &Equality, stored: &DataType) -> bool {
        use DataType::*;
        let is_bytes = |kind: &DataType| kind.is_string() || *kind == Binary;
        let is_alike = match (stored, equality.kind) {
            (Decimal128(_, scale), Decimal128(_, other)) => scale == other,
            (Date32, Date32) | (Timestamp(TimeUnit::Microsecond, _), Timestamp(..)) => true,
            (a, b) => a.is_signed_integer() && b.is_signed_integer() || is_bytes(a) && is_bytes(b),
        };
        is_alike && equality.count().is_some_and(|count| count <= MAX_KEYS)
    }

    /// Leaves out those that cannot be read, or cost more than their row group.
    pub(super) async fn load(
        file: &DataFile,
        footer: &ArrowReaderMetadata,
        mut wanted: Vec<(usize, usize)>,
    ) -> Self {
        let mut bytes = 0;
        wanted.retain(|&(group, leaf)| {
            let group = footer.metadata().row_group(group);
            let length = group.column(leaf).bloom_filter_length().map(i64::from);
            let pays = group.column(leaf).bloom_filter_offset().is_some()
                && length.is_none_or(|length| (1..=group.compressed_size().max(64 << 10)).contains(&length));
            bytes += if pays { length.unwrap_or(USUAL_BYTES) } else { 0 };
            pays && bytes <= MAX_BYTES
        });
        let read = |(group, leaf)| async move {
            let mut reader = ParquetRecordBatchStreamBuilder::new_with_metadata(file.clone(), footer.clone());
            let filter = reader.get_row_group_column_bloom_filter(group, leaf).await.ok()??;
            (filter.num_blocks() > 0).then_some(((group, leaf), filter))
        };
        let filters: Vec<_> =
            stream::iter(wanted).map(read).buffer_unordered(CONCURRENT_READS).collect().await;
        Self(filters.into_iter().flatten().collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A filter hashes a value's plain encoding, without the length of a string.
    pub(super) fn may_hold(
        &self,
        group: usize,
        leaf: usize,
        column: &ColumnDescriptor,
        equality: &Equality,
    ) -> bool {
        let Some(filter) = self.0.get(&(group, leaf)) else { return true };
        equality.keys(1).any(|key| match (key, column.physical_type()) {
            (KeyValue::Integer(key), Physical::INT32) => {
                i32::try_from(key).is_ok_and(|key| filter.check(&key))
            }
            (KeyValue::Integer(key), Physical::INT64) => {
                i64::try_from(key).is_ok_and(|key| filter.check(&key))
            }
            (KeyValue::Integer(key), Physical::FIXED_LEN_BYTE_ARRAY)
                if (1..=16).contains(&column.type_length()) =>
            {
                filter.check(&key.to_be_bytes()[16 - column.type_length() as usize..])
            }
            (KeyValue::Bytes(key), Physical::BYTE_ARRAY) => filter.check(key),
            _ => true,
        })
    }
}
